"""Downloads, against a loopback server that answers as the repositories do."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import webmcp_stats as ws
from webmcp_stats.loading.finding import downloads

OLD, NEW = b"task,tokens\na,900\nb,800\n", b"task,tokens\na,700\n"
DOI = "10.5072/FK2/ABC"
DATAVERSE_API = f"/api/datasets/:persistentId/?persistentId=doi:{DOI}"


class Handler(BaseHTTPRequestHandler):
    """A path's reply is a body, JSON, or (status, headers, body). A list gives one reply after another."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.agents.add(self.headers["User-Agent"])
        reply = self.server.replies.get(self.path, (404, {}, b""))
        reply = reply.pop(0) if isinstance(reply, list) else reply
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.replies, httpd.requests, httpd.agents = {}, [], set()
        httpd.url, httpd.cache = f"http://127.0.0.1:{httpd.server_port}", tmp_path / "cache"
        monkeypatch.setenv("WEBMCP_STATS_CACHE", str(httpd.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "DOI_RESOLVER", httpd.url)
        monkeypatch.setattr(downloads, "RETRY", downloads.RETRY.new(backoff_factor=0))
        monkeypatch.setattr(downloads, "FIGSHARE_API", f"{httpd.url}/v2")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def md5(content):
    return hashlib.md5(content).hexdigest()


def lands_on(server, page, doi=DOI):
    server.replies[f"/{doi}"] = (302, {"Location": page}, b"")


def tokens_by_condition(data):
    return data.runs.groupby("condition")["tokens"].sum().to_dict()


def test_a_download_is_checked_and_cached(server, capfd):
    server.replies["/runs.csv?download=1"] = OLD
    address = f"{server.url}/runs.csv?download=1#sha256={hashlib.sha256(OLD).hexdigest()}"
    assert ws.load(address).runs["tokens"].tolist() == ws.load(address).runs["tokens"].tolist() == [900, 800]
    assert len(server.requests) == 1
    next(server.cache.iterdir()).write_bytes(NEW)
    assert len(ws.load(address).runs) == 2
    assert capfd.readouterr() == ("", "")


def test_a_busy_server_is_asked_again(server):
    server.replies["/runs.csv"] = [(429, {"Retry-After": "0"}, b""), (502, {}, b""), (500, {}, b""), OLD]
    assert len(ws.load(f"{server.url}/runs.csv").runs) == 2


@pytest.mark.parametrize(
    ("reply", "message", "n_requests"),
    [
        ((404, {}, b""), "answered 404 Not Found. Check the address", 1),
        ((403, {}, b""), "needs a login", 1),
        ((503, {}, b""), "answered 503 .* try again later", 5),
        ((202, {}, b"wait"), "answered 202 .* not a file", 1),
        (b"", "an empty reply", 1),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page, not a data file", 1),
        ((200, {"Content-Length": 999}, OLD), "the connection failed", 1),
    ],
)
def test_a_bad_reply_says_why_and_is_not_kept(server, reply, message, n_requests):
    server.replies["/runs.csv?token=private"] = reply
    with pytest.raises(ws.DataError, match=rf"/runs\.csv: .*{message}") as error:
        ws.load(f"{server.url}/runs.csv?token=private")
    assert "private" not in str(error.value)
    assert (len(server.requests), list(server.cache.iterdir())) == (n_requests, [])


def test_a_wrong_checksum_and_a_size_over_the_limit(server, monkeypatch):
    server.replies["/runs.csv"] = OLD
    with pytest.raises(ws.DataError, match="does not match its checksum"):
        ws.load(f"{server.url}/runs.csv#md5={md5(NEW)}")
    monkeypatch.setattr(downloads.limits, "UNPACKED_BYTES", 5)
    with pytest.raises(ws.DataError, match="larger than the limit"):
        ws.load(f"{server.url}/runs.csv")
    assert not list(server.cache.iterdir())


def test_plain_http_needs_a_checksum(server, monkeypatch):
    monkeypatch.setattr(downloads, "_LOOPBACK", ())
    server.replies["/runs.csv"] = OLD
    with pytest.raises(ws.OptionError, match="Use https"):
        ws.load(f"{server.url}/runs.csv")
    assert not server.requests
    assert len(ws.load(f"{server.url}/runs.csv#md5={md5(OLD)}").runs) == 2


def test_a_redirect_to_plain_http_needs_a_checksum(server, monkeypatch):
    monkeypatch.setattr(downloads, "_can_be_altered", lambda url: "plain" in url)
    server.replies |= {"/runs.csv": (302, {"Location": "/plain.csv"}, b""), "/plain.csv": OLD}
    with pytest.raises(ws.DataError, match="leads to plain http"):
        ws.load(f"{server.url}/runs.csv")


def test_zenodo(server):
    lands_on(server, "/records/7")
    files = []
    for name, content in {"old.csv": OLD, "new.csv": NEW, "paper.pdf": b"%PDF"}.items():
        path = f"/api/records/7/files/{name}/content"
        server.replies[path] = content
        files.append({"key": name, "checksum": f"md5:{md5(content)}", "links": {"self": server.url + path}})
    server.replies["/api/records/7"] = [(429, {}, b""), {"files": files}]
    assert tokens_by_condition(ws.load(f"doi:{DOI}")) == {"old": 1700, "new": 700}
    assert server.agents == {f"webmcp-stats/{ws.__version__}"}
    assert not [path for path in server.requests if "paper.pdf" in path]
    server.replies.clear()
    assert len(ws.load(f"doi:{DOI}").runs) == 3


def test_dataverse_keeps_folders_and_gives_original_files(server):
    lands_on(server, f"/dataset.xhtml?persistentId=doi:{DOI}")
    ingested = {"filename": "runs.tab", "originalFileFormat": "text/csv"}
    old = ingested | {"id": 1, "originalFileName": "runs.csv", "md5": md5(OLD)}
    new = ingested | {"id": 2, "checksum": {"type": "SHA-1", "value": hashlib.sha1(NEW).hexdigest()}}
    files = [{"directoryLabel": "old", "dataFile": old}, {"directoryLabel": "new", "dataFile": new}]
    server.replies |= {
        DATAVERSE_API: {"data": {"latestVersion": {"files": files}}},
        "/api/access/datafile/1?format=original": OLD,
        "/api/access/datafile/2?format=original": NEW,
    }
    data = ws.load(f"doi:{DOI}")
    assert tokens_by_condition(data) == {"old": 1700, "new": 700}
    assert data.sources["path"].tolist() == ["new/runs.csv", "old/runs.csv"]


@pytest.mark.parametrize(("suffix", "path"), [("", "articles/1234567"), (".v2", "articles/1234567/versions/2")])
def test_figshare_lists_more_files_than_an_article_shows(server, suffix, path):
    lands_on(server, "/articles/dataset/2026/1234567", f"10.5072/m9.1234567{suffix}")
    files = [{"id": n, "name": f"arm{n}.csv", "download_url": f"{server.url}/files/{n}"} for n in range(14)]
    server.replies |= {f"/files/{n}": f"task,tokens\nfind,{100 + n}\n".encode() for n in range(14)}
    server.replies[f"/v2/{path}"] = {"files": files[:10]}
    for page, listed in enumerate([files[:10], files[10:], []], 1):
        server.replies[f"/v2/{path}/files?page={page}&page_size=1000"] = json.dumps(listed).encode()
    assert sorted(ws.load(f"doi:10.5072/m9.1234567{suffix}").runs["tokens"]) == list(range(100, 114))


def test_figshare_gives_the_version_that_the_doi_names(server):
    lands_on(server, "/articles/dataset/2026/1234567/2", "10.5072/m9.1234567.v2")
    file = {"id": 1, "name": "runs.csv", "computed_md5": md5(OLD), "download_url": f"{server.url}/files/1"}
    server.replies |= {"/v2/articles/1234567/versions/2": {"files": [file]}, "/files/1": OLD}
    assert len(ws.load("doi:10.5072/m9.1234567.v2").runs) == 2
    next(path for path in server.cache.iterdir() if not path.suffix).unlink()
    server.replies["/files/1"] = NEW
    with pytest.raises(ws.DataError, match=r"runs\.csv of doi:.* does not match its checksum"):
        ws.load("doi:10.5072/m9.1234567.v2")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"", "not a list of a record's files"),
        (b"<html>Are you a robot?</html>", "not a list of a record's files"),
        (b"[]", "not a list of a record's files"),
        ({"files": None}, "not a list of a record's files"),
        ({"files": [{"key": 7, "checksum": "", "links": {"self": ""}}]}, "not a list of a record's files"),
        ({"files": []}, "lists no files"),
        ({"files": [{"key": "a.pdf", "checksum": "", "links": {"self": ""}}]}, r"holds runs \(a\.pdf\)"),
        ((410, {}, b""), "answered 410"),
    ],
)
def test_an_odd_record(server, reply, message):
    lands_on(server, "/records/7")
    server.replies["/api/records/7"] = reply
    with pytest.raises(ws.DataError, match=f"Cannot fetch doi:{DOI}: .*{message}"):
        ws.load(f"doi:{DOI}")
    assert not list(server.cache.iterdir())


def test_a_doi_that_is_unknown_or_leads_elsewhere(server):
    with pytest.raises(ws.DataError, match="answered 404"):
        ws.load(f"doi:{DOI}")
    lands_on(server, "/journal/paper")
    with pytest.raises(ws.DataError, match="not a record on Zenodo, figshare or Dataverse"):
        ws.load(f"doi:{DOI}")
