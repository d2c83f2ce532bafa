"""Fetch an https or doi: address into a cache. No other part of loading uses the network."""

import hashlib
import json
import mimetypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

import platformdirs
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from webmcp_stats import __version__
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.loading.files.file import file_kind
from webmcp_stats.parsing import limits
from webmcp_stats.progress import progress

FIGSHARE_API = "https://api.figshare.com/v2"
_FIGSHARE_FILES_IN_ARTICLE = 10  # an article's own record lists no more files than this
_FIGSHARE_PAGE_SIZE = 1000  # the most that the API allows
_FIGSHARE_MOST_PAGES = 100
_ZENODO_PAGE = re.compile(r"/records?/(\d+)/?")
_FIGSHARE_PAGE = re.compile(r"/articles/.+/(\d{5,})(/\d{1,3})?/?")
_DATAVERSE_PAGE = re.compile(r".*/(citation|dataset\.xhtml)")


class RemoteFile(NamedTuple):
    """`checksum` is written like "md5:0cc175b9"."""

    name: str
    url: str
    checksum: str | None


def record_files(doi: str, landing_page: str, get_json: Callable[[str], Any]) -> list[RemoteFile]:
    """Many institutions host these repositories, so each is recognised by the path of its page and not by the host."""
    page = urlsplit(landing_page)
    try:
        if record := _ZENODO_PAGE.fullmatch(page.path):
            files = _zenodo(get_json(urljoin(landing_page, f"/api/records/{record[1]}")))
        elif article := _FIGSHARE_PAGE.fullmatch(page.path):
            version = re.search(r"\.v(\d+)$", doi)
            path = f"articles/{article[1]}" + (f"/versions/{version[1]}" if version else "")
            files = _figshare(f"{FIGSHARE_API}/{path}", get_json)
        elif _DATAVERSE_PAGE.fullmatch(page.path):
            api = urljoin(landing_page, "/api")
            files = _dataverse(get_json(f"{api}/datasets/:persistentId/?persistentId=doi:{quote(doi)}"), api)
        else:
            raise DataError(
                f"it leads to {page.hostname}{page.path}, which is not a record on Zenodo, figshare or Dataverse. "
                "Give the address of the file itself."
            )
        return [RemoteFile(name.strip("/"), str(url), checksum and checksum.lower()) for name, url, checksum in files]
    except (DataError, OSError):
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DataError(
            f"the reply from {page.hostname} is not a list of a record's files. "
            "Try again later, or give the address of the file itself."
        ) from None


def _zenodo(record: Any) -> Iterator[RemoteFile]:
    for file in record["files"]:
        yield RemoteFile(file["key"], file["links"]["self"], file["checksum"])


def _figshare(address: str, get_json: Callable[[str], Any]) -> Iterator[RemoteFile]:
    article = get_json(address)
    folders, files = article.get("folder_structure") or {}, article["files"]
    for file in files if len(files) < _FIGSHARE_FILES_IN_ARTICLE else _figshare_pages(address, get_json):
        checksum = f"md5:{file['computed_md5']}" if file.get("computed_md5") else None
        yield RemoteFile(f"{folders.get(str(file['id']), '')}/{file['name']}", file["download_url"], checksum)


def _figshare_pages(address: str, get_json: Callable[[str], Any]) -> list[Any]:
    """Ask for pages until one brings no new file, since a server may return fewer files than were asked for."""
    files: dict[object, Any] = {}
    for page in range(1, _FIGSHARE_MOST_PAGES + 1):
        listed = {file["id"]: file for file in get_json(f"{address}/files?page={page}&page_size={_FIGSHARE_PAGE_SIZE}")}
        if listed.keys() <= files.keys():
            return list(files.values())
        files |= listed
    raise DataError(f"it has more than the limit of {_FIGSHARE_MOST_PAGES} pages of files. Download them yourself.")


def _dataverse(dataset: Any, api: str) -> Iterator[RemoteFile]:
    for entry in dataset["data"]["latestVersion"]["files"]:
        file = entry["dataFile"]
        name, url = file["filename"], f"{api}/access/datafile/{file['id']}"
        # Dataverse turns a table into a .tab file, but the checksum that it lists is the original's.
        if media_type := file.get("originalFileFormat"):
            ending = mimetypes.guess_extension(media_type) or ""
            name, url = file.get("originalFileName") or name.removesuffix(".tab") + ending, f"{url}?format=original"
        checksum = file.get("checksum") or {"type": "MD5", "value": file["md5"]}
        algorithm = checksum["type"].replace("-", "")
        yield RemoteFile(f"{entry.get('directoryLabel') or ''}/{name}", url, f"{algorithm}:{checksum['value']}")


DOI_RESOLVER = "https://doi.org"
# Five tries, over 14 seconds or as long as the server asks. A host that cannot be reached gets only two.
RETRY = Retry(
    total=4,
    connect=1,
    status_forcelist=[429, *range(500, 600)],
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)
_DOI = re.compile(r"(?:doi:|https?://(?:dx\.)?doi\.org/)\s*(10\.\S+?)/?", re.IGNORECASE)
_CHECKSUM = re.compile(r"(md5|sha1|sha256|sha512)[=:]([0-9a-f]+)", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TIMEOUT_S = 30
_MOST_LISTING_BYTES = 256 << 20
_BY_HAND = "download it yourself and give its path"


def download(address: str) -> list[tuple[str, Path]]:
    """The name and the cached copy of each file at the address. A name may start with folders, as in old/runs.json."""
    cache = Path(os.environ.get("WEBMCP_STATS_CACHE") or platformdirs.user_cache_dir("webmcp-stats")).resolve()
    shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", address)  # what is left out may be a password or a token
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with _session() as session:
            doi = _DOI.fullmatch(address)
            files = _record(session, doi[1], cache) if doi else [_single_file(address)]
            copies = []
            for file in files:
                shown = f"{file.name} of doi:{doi[1]}" if doi else shown
                copies.append((file.name, _fetch(session, file, cache)))
            return copies
    except OptionError:
        raise
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot fetch {shown}: {_cause(error)}") from None


def _session() -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"webmcp-stats/{__version__}"  # Zenodo throttles the default one
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=RETRY))
    return session


def _cause(error: Exception) -> str:
    """What went wrong, without the text of a `requests` error, which holds the whole address."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status, advice = error.response.status_code, "Check the address."
        if status in RETRY.status_forcelist:
            advice = "It did so on every try, so try again later."
        elif status in (401, 403):
            advice = f"If it needs a login, {_BY_HAND}."
        elif status < 400:
            advice = f"That is not a file, so {_BY_HAND}."
        return f"the server answered {status} {error.response.reason}. {advice}"
    if isinstance(error, requests.RequestException):
        return f"the connection failed ({type(error).__name__}). Try again, or {_BY_HAND}."
    return str(error)


def _can_be_altered(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "http" and parts.hostname not in _LOOPBACK


def _single_file(address: str) -> RemoteFile:
    url, _, fragment = address.partition("#")
    checksum = _CHECKSUM.fullmatch(fragment)
    if fragment and not checksum:
        raise OptionError(f"#{fragment} is not a checksum. End the address with #sha256=... or #md5=...")
    if _can_be_altered(url) and not checksum:
        raise OptionError("Plain http can be altered on the way. Use https, or end the address with #sha256=...")
    name = unquote(urlsplit(url).path).rstrip("/").removesuffix("/content").rpartition("/")[2]
    return RemoteFile(name or "download", url, checksum and f"{checksum[1]}:{checksum[2]}".lower())


def _record(session: requests.Session, doi: str, cache: Path) -> list[RemoteFile]:
    """The readable files of a record. The list is kept, so that a rerun needs no network."""
    kept = cache / f"{_cache_name(doi)}.files.json"
    try:
        return [RemoteFile(*entry) for entry in json.loads(kept.read_bytes())]
    except (OSError, ValueError, TypeError):
        pass
    # Only the landing page's address is needed, so it may well turn a program away.
    with session.get(f"{DOI_RESOLVER}/{doi}", stream=True, timeout=_TIMEOUT_S) as landing:
        if not landing.history:
            landing.raise_for_status()
    listed = record_files(doi, landing.url, partial(_get_json, session))
    if not listed:
        raise DataError(f"its record lists no files. If they are restricted or under embargo, {_BY_HAND}.")
    files = sorted(file for file in listed if file_kind(file.name) not in (None, "text"))
    if not files:
        names = ", ".join(file.name for file in listed[:10])
        raise DataError(f"none of its files is of a kind that holds runs ({names}).")
    kept.write_bytes(json.dumps(files).encode())
    return files


def _get_json(session: requests.Session, url: str) -> Any:
    return json.loads(b"".join(_chunks(session, url, _MOST_LISTING_BYTES, is_checked=False)))


def _chunks(session: requests.Session, url: str, most_bytes: int, is_checked: bool) -> Iterator[bytes]:
    """The body of a reply, a megabyte at a time. `is_checked` says that the caller has a checksum for it."""
    with session.get(url, stream=True, timeout=_TIMEOUT_S) as response:
        if response.status_code != 200:
            raise requests.HTTPError(response=response)
        if not is_checked and any(_can_be_altered(step.url) for step in (*response.history, response)):
            raise DataError(f"it leads to plain http, which can be altered on the way. Give a checksum, or {_BY_HAND}.")
        size = 0
        for chunk in progress(response.iter_content(1 << 20), "Downloading", unit="MB"):
            if (size := size + len(chunk)) > most_bytes:
                raise DataError(f"it is larger than the limit of {most_bytes / 2**30:g} GiB.")
            yield chunk


def _cache_name(address: str) -> str:
    """No name that a server gives is used on disk."""
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:32]


def _fetch(session: requests.Session, file: RemoteFile, cache: Path) -> Path:
    """A download enters the cache only once it is whole and has passed its checks."""
    path = cache / _cache_name(file.url)
    if path.exists() and not _fault(path, file.checksum):
        return path
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        arriving = Path(folder, "download")
        with arriving.open("wb") as output:
            output.writelines(_chunks(session, file.url, limits.UNPACKED_BYTES, is_checked=bool(file.checksum)))
        if fault := _fault(arriving, file.checksum):
            raise DataError(fault)
        return arriving.replace(path)


def _fault(path: Path, checksum: str | None) -> str | None:
    with path.open("rb") as file:
        if checksum:
            algorithm, _, expected = checksum.partition(":")
            if hashlib.file_digest(file, algorithm).hexdigest() == expected:
                return None
            file.seek(0)
        start = file.read(1024)
    if not start:
        return "the server sent an empty reply. Check the address, or try again."
    if _WEB_PAGE.match(start):
        return "the server sent a web page, not a data file. Give the address of the raw file, or the record's doi:."
    return checksum and "the download does not match its checksum, and was deleted. Check the checksum, or try again."
