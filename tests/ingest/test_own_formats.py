"""The format in docs/formats.md, given to `load` and through an entry point."""

import hashlib
import re
import sys

import pytest
from formats.logs import values
from samples import ROOT

import webmcp_stats as ws
from webmcp_stats.formats import known_formats

DOCUMENTED = re.search(
    r"```python\n(from webmcp_stats.formats .*?)```", (ROOT / "docs/formats.md").read_text("utf-8"), re.S
)
LOG = "shopbot 2\nfind PASS 1200 search,open\nbuy FAIL 3400 search\n"


@pytest.fixture
def shopbot(write, tmp_path, monkeypatch):
    """The documented format as an installed module, and a folder with its log and a table."""
    write("site/shopbot.py", DOCUMENTED[1])
    write("logs/old.log", LOG)
    write("logs/new.csv", "task,tokens\nfind,900\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield __import__("shopbot")
    del sys.modules["shopbot"]
    known_formats._registered.cache_clear()


def assert_is_read(data):
    assert values(data.runs, "condition", "task", "passed", "tokens") == [
        ("new", "find", None, 900),
        ("old", "find", True, 1200),
        ("old", "buy", False, 3400),
    ]
    assert values(data.calls, "position", "tool") == [(1, "search"), (2, "open"), (1, "search")]
    assert values(data.sources, "format") == ["table", "shopbot"]
    assert data.sources["sha256"].notna().all()


def test_a_format_that_is_given_reads_the_files_that_it_recognises(shopbot, tmp_path):
    assert_is_read(ws.load(tmp_path / "logs", format=shopbot.Shopbot()))
    assert_is_read(ws.ingest(tmp_path / "logs", tmp_path / "store", format=shopbot.Shopbot()))


def test_an_entry_point_registers_a_format(shopbot, write, tmp_path):
    write("site/shopbot-1.dist-info/METADATA", "Name: shopbot\nVersion: 1\n")
    write("site/shopbot-1.dist-info/entry_points.txt", "[webmcp_stats.formats]\nshopbot = shopbot:Shopbot\n")
    known_formats._registered.cache_clear()
    assert_is_read(ws.load(tmp_path / "logs"))
    assert len(ws.load(tmp_path / "logs/old.log", format="shopbot").runs) == 2


def test_its_bad_values_and_its_own_faults_name_the_file(shopbot, write, tmp_path):
    write("logs/a.log", LOG.replace("1200", "lots"))
    write("logs/b.log", LOG + "short line\n")
    with pytest.raises(
        ws.DataError, match=r"(?s)a\.log: field 'tokens': 'lots'.*b\.log: it is not laid out as shopbot"
    ):
        ws.load(tmp_path / "logs", format=shopbot.Shopbot())
    with pytest.warns(ws.ResultWarning, match="skipped"):
        data = ws.load(tmp_path / "logs", format=shopbot.Shopbot(), on_error="skip")
    assert values(data.calls.merge(data.runs, on="run_id"), "source") == ["old.log"] * 3


def test_a_changed_format_makes_ingest_read_again(shopbot, write, tmp_path):
    ws.ingest(tmp_path / "logs", tmp_path / "store", format=shopbot.Shopbot())
    write("site/shopbot.py", DOCUMENTED[1].replace('"task": task', '"task": task.upper()'))
    del sys.modules["shopbot"]
    data = ws.ingest(tmp_path / "logs", tmp_path / "store", format=__import__("shopbot").Shopbot())
    assert values(data.runs, "task") == ["find", "FIND", "BUY"]


def test_anything_else_is_refused(tmp_path):
    with pytest.raises(ws.OptionError, match=r"should be a webmcp_stats\.formats\.Format"):
        ws.load(tmp_path, format=object())


@pytest.mark.parametrize("rows", [3, 500_000])
def test_a_source_has_the_hash_of_its_bytes_whatever_its_size(write, rows):
    path = write("runs.csv", "task,tokens\n" + "search,1200\n" * rows)
    assert ws.load(path).sources["sha256"].item() == hashlib.sha256(path.read_bytes()).hexdigest()
