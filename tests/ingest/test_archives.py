"""Archives, downloads, and the limits on both."""

import gzip
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from functools import partial

import pytest
from formats.logs import assert_same, study_record, values, zipped

import webmcp_stats as ws
from webmcp_stats.parsing import limits

MEMBERS = {
    "study-1.0/README.md": "# Study",
    "study-1.0/docs/old/runs/1.json": study_record(),
    "study-1.0/docs/new/runs/1.json": study_record(),
    "__MACOSX/study-1.0/docs/new/runs/._1.json": "junk",
}


def tarred(members, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            raw, member = json.dumps(content).encode(), tarfile.TarInfo(name)
            member.size = len(raw)
            if content is None:
                member.type, member.linkname, member.size = tarfile.SYMTYPE, "../outside.json", 0
            archive.addfile(member, io.BytesIO(raw))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [("s.zip", zipped), ("s.tar.gz", tarred), ("s.tar", partial(tarred, mode="w")), ("download", tarred)],
)
def test_an_archive_reads_as_its_folder_does(write, name, pack):
    data = ws.load(write(name, pack(MEMBERS)))
    assert values(data.runs, "condition", "source") == [
        (condition, f"study-1.0/docs/{condition}/runs/1.json") for condition in ("new", "old")
    ]
    assert len(data.sources) == 3


def test_several_archives_are_several_conditions(write, tmp_path):
    for name in ("old", "new"):
        write(f"{name}.zip", zipped({"1.json": study_record(), "2.json": study_record(2)}))
    assert values(ws.load(tmp_path / "*.zip").runs, "condition") == ["new", "new", "old", "old"]


def test_named_parts_reach_into_an_archive(write):
    runs = ws.load(write("s.zip", zipped(MEMBERS)) / "*/{suite}/{condition}/").runs
    assert values(runs, "suite", "condition") == [("docs", "new"), ("docs", "old")]


def test_brackets_inside_strings_count_towards_no_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "JSON_CONTAINERS", 50)
    assert len(ws.load(write("a.json", {"tokens": 1, "final_response": '{"[' * 99})).runs) == 1


def test_a_zip_of_too_many_members_is_refused_before_they_are_listed(write, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 9)  # as with many members, it gets a Zip64 end record
    path = write("a.zip", zipped(dict.fromkeys(map(str, range(99)), "")))
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 50)
    monkeypatch.delattr(zipfile, "ZipFile")
    with pytest.raises(ws.DataError, match="limit of 50 members"):
        ws.ingest(path, tmp_path / "store")
    assert list(tmp_path.iterdir()) == [path]


def test_a_zipped_store_opens(write, tmp_path, example):
    example.save(tmp_path / "store")
    members = {f"runs.parquet/{path.name}": path.read_bytes() for path in (tmp_path / "store").iterdir()}
    assert_same(ws.load(write("store.zip", zipped(members))), example)


def test_member_names_never_decide_where_we_write(write, tmp_path):
    write("a/b/outside.json", study_record(9))
    members = {"../../../up.json": study_record(1), f"{tmp_path}/absolute.json": study_record(2), "link.json": None}
    before = {write("a/b/s.tar", tarred(members, "w")), *tmp_path.rglob("*")}
    data = ws.ingest(tmp_path / "a/b/s.tar", tmp_path / "a/b/store")
    assert sorted(data.runs["repeat"]) == [1, 2]
    assert {path for path in tmp_path.rglob("*") if "store" not in path.parts} == before


def test_a_tar_that_ends_between_members_is_an_error(write):
    whole = tarred({"1.json": {"tokens": 1}, "2.json": {"tokens": 2}}, "w")
    with pytest.raises(ws.DataError, match=r"s\.tar: .*ends early"):
        ws.load(write("s.tar", whole[:1024]))


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        ("FILE_BYTES", "a.json", " " * 99_999 + "{}", "limit of .* for one file"),
        ("FILE_BYTES", "a.json.gz", gzip.compress(b" " * 999), "limit of .* for one file"),
        ("UNPACKED_BYTES", "a.zip", zipped({"a.md": "x" * 99}), "unpacks to more than"),
        ("UNPACKED_BYTES", "a.tgz", tarred({"a.md": "x" * 99}), "unpacks to more than"),
        ("ARCHIVE_MEMBERS", "a.zip", zipped(dict.fromkeys(map(str, range(99)), "")), "limit of 50 members"),
        ("JSON_CONTAINERS", "a.json", [{}] * 99, "limit of 50 objects and lists"),
        ("COLUMNS", "a.json", {"tokens": 1} | dict.fromkeys(map(str, range(99)), 1), "50 different fields"),
        ("CELLS", "a.json", '{"a":' * 100_000, "nested deeper than the limit"),
    ],
    ids=["file", "gzip", "zip", "tar", "members", "objects", "columns", "nesting"],
)
def test_input_past_a_limit_is_refused(write, monkeypatch, limit, name, content, message):
    monkeypatch.setattr(limits, limit, 50)
    with pytest.raises(ws.DataError, match=message):
        ws.load(write(name, content))


def test_huge_input_is_refused_without_being_held(write, tmp_path):
    with write("sparse.json", "").open("wb") as file:
        file.truncate(5 << 30)
    write("bomb.jsonl.gz", gzip.compress(bytes(16 << 20)) * 32)
    lying = bytearray(zipped({"header.json": "{}"}))
    at = lying.rindex(b"PK\1\2") + 24
    lying[at : at + 4] = (4 << 28).to_bytes(4, "little")
    write("bomb.eval", bytes(lying))
    script = """
import sys, tracemalloc, webmcp_stats as ws
load = ws.load
tracemalloc.start()
try:
    load(sys.argv[1])
except ws.DataError as error:
    print(str(error).count("the limit of"), tracemalloc.get_traced_memory()[1] < 50e6)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == ["3", "True"]
