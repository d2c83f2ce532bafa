"""List the files of a record on Zenodo, figshare or Dataverse."""

import mimetypes
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from webmcp_stats.errors import DataError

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
