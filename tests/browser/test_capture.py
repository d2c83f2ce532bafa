"""Real Chromium against pages served on loopback."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from scripted_agent import DEMO_SITE, demo_site
from sites import served

import webmcp_stats as ws
from webmcp_stats.capturing.address import Address
from webmcp_stats.cli import main

PASSWORD, TOKEN = "correct-horse", "battery-staple"
AWKWARD = """<!doctype html><meta charset="utf-8"><p>Seen</p><p hidden>Unseen</p><script type="module">
const add = (name, execute, annotations = { readOnlyHint: true }, inputSchema = undefined) =>
  document.modelContext.registerTool({ name, description: "A tool.", execute, annotations, inputSchema });
const change = (name) => async () => (await fetch(`/changed/${name}`), "done");
await new Promise((resolve) => setTimeout(resolve, 150));
add("a_hangs", () => new Promise(() => {}));
add("b_spins", () => { for (;;); });
add("c_throws", () => { throw new Error("boom"); });
add("d_leaves", () => { location.href = "/bare.html"; return new Promise(() => {}); });
add("endless", ({ cursor = "" }) => ({ items: [1], nextCursor: cursor + "x" }));
add("from_one", ({ page = 1 }) => ({ page, totalPages: 2, text: "t" }));
add("exact", () => '{ "spaced" :  1.0, "text": "é😀" }');
add("e_half", () => "a😀".slice(0, 2));
add("here", () => location.href);
add("needs", () => 1, undefined, { type: "object", anyOf: [{ required: ["a"] }, { required: ["b"] }] });
add("unhinted", change("unhinted"), {});
add("quoted", change("quoted"), { readOnlyHint: "false" });
add("torn", change("torn"), { readOnlyHint: true, consequentialHint: true });
add("wanted", change("wanted"), {});
</script>"""


@pytest.fixture(scope="module")
def demo_url():
    with demo_site() as site:
        yield site.url


@pytest.fixture(scope="module")
def demo(chromium, demo_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    urls = [f"{demo_url}/{page}" for page in ("", "about.html", "posts/starter.html")]
    options = ["-o", str(folder), "--inputs", str(DEMO_SITE / "inputs.toml"), "--no-sandbox"]
    ran = CliRunner().invoke(main, ["capture", *urls, *options])
    assert ran.exit_code == 0, ran.output
    assert "Skipped subscribe: not marked read-only" in ran.stderr
    return folder


@pytest.fixture(scope="module")
def awkward(chromium, tmp_path_factory):
    output, pages = tmp_path_factory.mktemp("awkward"), {"/": AWKWARD, "/bare.html": "<p>No tools</p>"}
    with served(pages, PASSWORD) as site, pytest.warns(ws.ResultWarning, match="bare.html"):
        url = site.url.replace("//", f"//me:{PASSWORD}@")
        urls = [f"{url}/?q=1&access_token={TOKEN}", f"{url}/bare.html"]
        options = {"inputs": {"unhinted": {}}, "allow": "wanted", "timeout": 2, "max_pages": 3}
        data = ws.capture(urls, output, sandbox=False, **options)
    return data, site.asked, output


def test_each_page_has_its_own_tools(demo, demo_url):
    tools = ws.load(demo).tools.groupby("url")["tool"].agg(list)
    assert tools[f"{demo_url}/posts/starter.html"] == ["get_post", "get_related_posts"]
    assert tools[f"{demo_url}/"] == ["export_posts", "search_posts", "subscribe"]
    assert ws.catalog(ws.load(demo))["saved_share"].between(0.3, 0.9).all()


def test_pages_are_followed_to_the_end(demo):
    pages = ws.load(demo).payloads.query("tool == 'get_post'")["result"]
    markdown = (DEMO_SITE / "posts" / "starter.md").read_text(encoding="utf-8")
    assert len(pages) == 2
    assert "".join(json.loads(page)["markdown"] for page in pages) == markdown


def test_a_capture_gates_ci(demo):
    ran = CliRunner().invoke(main, ["audit", str(demo), "--budget", "*=1500", "--unit", "chars", "--format", "json"])
    assert ran.exit_code == 1
    assert [row["tool"] for row in json.loads(ran.stdout) if not row["ok"]] == ["export_posts"]


def test_lint_finds_the_sites_faults_and_no_others(demo):
    failed = ws.lint(ws.load(demo)).query("not ok")
    assert failed[["tool", "check"]].to_numpy().tolist() == [
        ["get_related_posts", "ranking"],
        ["get_site_info", "hints"],
    ]


def test_channels_measure_what_the_site_serves(demo):
    result = ws.channels(ws.load(demo), "get_post").set_index("channel")
    assert result["requests"].to_dict() == {"html": 1, "text": 1, "markdown": 1, "tool": 2}
    assert result.loc["html", "bytes"] == (DEMO_SITE / "posts" / "starter.html").stat().st_size
    assert result.loc["markdown", "bytes"] == (DEMO_SITE / "posts" / "starter.md").stat().st_size
    assert result.loc["html", "tokens_ratio"] == result.loc["html", "tokens"] / result.loc["tool", "tokens"]


def test_only_read_only_and_allowed_tools_are_called(awkward):
    data, asked, _ = awkward
    assert [path for path in asked if path.startswith("/changed")] == ["/changed/wanted"]
    assert data.tools.dropna(subset="skipped")["tool"].tolist() == ["needs", "quoted", "torn", "unhinted"]


def test_failures_are_recorded_and_later_tools_still_run(awkward):
    calls = awkward[0].payloads.query("channel == 'tool'").set_index("tool")
    failures = {"a_hangs": "timed out", "b_spins": "timed out", "c_throws": "threw", "d_leaves": "navigated"}
    failures["e_half"] = "no result"
    assert calls["status"].head(5).to_dict() == failures
    assert calls.loc["c_throws", "error"] == "Error: boom"
    assert calls.loc["endless", "status"].tolist() == ["ok", "ok", "more pages"]
    assert calls.loc["from_one", "arguments"].tolist() == ["{}", '{"page":2}']
    assert ws.audit(awkward[0], {"*": 999}).query("not ok")["tool"].tolist() == list(failures)


def test_text_is_kept_exactly(awkward):
    payloads = awkward[0].payloads
    assert payloads.query("tool == 'exact'")["result"].item() == '{ "spaced" :  1.0, "text": "é😀" }'
    assert payloads.query("channel == 'text'")["result"].tolist() == ["Seen", "No tools"]
    assert "markdown" not in set(payloads["channel"])


def test_secrets_in_a_url_are_used_but_not_recorded(awkward):
    _, asked, output = awkward
    text = (output / "capture.json").read_text(encoding="utf-8")
    assert f"/?q=1&access_token={TOKEN}" in asked
    assert "/?q=1&access_token=[redacted]" in text
    assert PASSWORD not in text
    assert TOKEN not in text


def test_the_cap_on_calls_inside_a_running_event_loop(chromium, demo_url, demo, tmp_path):
    (tmp_path / "capture.json").write_bytes((demo / "capture.json").read_bytes())
    (tmp_path / "notes.txt").write_text("mine")

    async def in_a_notebook():
        return ws.capture(f"{demo_url}/posts/crust.html", tmp_path, max_calls=1, timeout=2, sandbox=False)

    data = asyncio.run(in_a_notebook())
    assert data.payloads.query("channel == 'tool'")["status"].tolist() == ["ok", "not called", "not called"]
    assert not ws.audit(data, {"*": 999})["ok"].any()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capture.json", "notes.txt"]


@pytest.mark.parametrize(
    ("page", "options", "message"),
    [
        ("posts/", {"timeout": 0.2}, "No WebMCP tools appeared"),
        (f"gone.html?key={TOKEN}", {}, r"key=\[redacted\] answered with HTTP 404"),
        ("", {"inputs": {"serch_posts": {}}}, "Did you mean 'search_posts'"),
    ],
)
def test_a_capture_that_fails_writes_nothing(chromium, demo_url, tmp_path, page, options, message):
    with pytest.raises(ws.Error, match=message):
        ws.capture(f"{demo_url}/{page}", tmp_path / "out", sandbox=False, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_browser_is_named(monkeypatch, demo_url, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("WEBMCP_STATS_CHROMIUM", raising=False)
    with pytest.raises(ws.OptionError, match="No Chromium was found"):
        ws.capture(demo_url, tmp_path)
    monkeypatch.setenv("WEBMCP_STATS_CHROMIUM", "no-such-browser")
    with pytest.raises(ws.OptionError, match="'no-such-browser' was not found"):
        ws.capture(demo_url, tmp_path)


def test_a_file_of_the_users_is_not_replaced(demo_url, tmp_path):
    (tmp_path / "capture.json").write_text("{}")
    with pytest.raises(ws.DataError, match="not replaced"):
        ws.capture(demo_url, tmp_path)
    assert (tmp_path / "capture.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("toml", "message"),
    [("query = 'x'", "in a table"), ("[search", "as TOML"), ("[a]\nday = 2026-01-01", "not JSON")],
)
def test_bad_inputs_name_their_file(demo_url, tmp_path, toml, message):
    (tmp_path / "in.toml").write_text(toml)
    with pytest.raises(ws.DataError, match=rf"in\.toml.*{message}"):
        ws.capture(demo_url, tmp_path, inputs=tmp_path / "in.toml")


@pytest.mark.parametrize(
    "url", ["localhost:8000", "file:///page.html", f"me:{PASSWORD}@host/", f"http://me:{PASSWORD}/x@host/"]
)
def test_what_is_not_a_web_page_is_refused_without_its_password(url):
    with pytest.raises(ws.OptionError, match="not a valid URL") as raised:
        Address.parse(url)
    assert PASSWORD not in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"pages": 3}, "pages"),
        ({"pages": [{"url": "u", "tools": [{}], "calls": []}]}, "name"),
    ],
)
def test_a_damaged_capture_is_refused(tmp_path, change, message):
    record = {"format": "webmcp-stats-capture", "version": 1, "pages": []} | change
    (tmp_path / "capture.json").write_text(json.dumps(record))
    with pytest.raises(ws.DataError, match=rf"(?s)capture\.json.*{message}"):
        ws.load(tmp_path)


def test_pages_are_followed_by_an_offset_parameter_and_inside_a_data_object(chromium, tmp_path):
    page = """<!doctype html><script>
    const add = (name, properties, execute) => document.modelContext.registerTool({
      name, description: "A tool.", execute, annotations: { readOnlyHint: true },
      inputSchema: { type: "object", properties },
    });
    add("by_offset", { offset: {} }, ({ offset = 0 }) => ({ items: [offset, offset + 1], hasMore: offset < 4 }));
    add("in_data", { page: {} }, ({ page = 1 }) => ({ data: { items: [page], page, totalPages: 2 } }));
    </script>"""
    with served({"/": page}) as site:
        calls = ws.capture(site.url, tmp_path, timeout=1, sandbox=False).payloads.dropna(subset="tool")
    assert calls["arguments"].tolist() == ["{}", '{"offset":2}', '{"offset":4}', "{}", '{"page":2}']
    assert set(calls["status"]) == {"ok"}
