"""Streaming into a store: again, in parallel, and from the command line."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from dask.distributed import Client
from formats import logs
from formats.logs import assert_same, study_record, values
from hypothesis import given, settings
from hypothesis import strategies as st

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.dataset import store as store_module
from webmcp_stats.loading.assembling import assembly, reading, schedule


@pytest.fixture
def folder(write, tmp_path):
    for number in range(6):
        write(f"in/old/runs/{number}.json", study_record(number))
    write("in/log.json", logs.inspect_log([logs.inspect_sample()]))
    write("in/more.csv", "task,tokens,site\na,1,shop\n")
    write("in/package.json", {"name": "site"})
    return tmp_path / "in"


@pytest.fixture
def opened(monkeypatch):
    """The paths of the files that are read."""
    paths, read = [], reading._read_file
    monkeypatch.setattr(reading, "_read_file", lambda file, *rest: paths.append(file.path) or read(file, *rest))
    return paths


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a few files take the way of very many: several batches, on disk, in several row groups."""
    monkeypatch.setattr(reading, "BATCH_FILES", 2)
    monkeypatch.setattr(schedule, "BATCH_FILES", 2)
    monkeypatch.setattr(assembly, "_MEMORY_BYTES", 0)
    monkeypatch.setattr(store_module, "_ROW_GROUP_BYTES", 20_000)


def test_ingest_stores_what_load_gives(folder, tmp_path, small_pieces):
    assert_same(ws.ingest(folder, tmp_path / "store"), ws.load(folder))


def test_ingesting_again_reads_only_what_changed_and_drops_what_is_gone(folder, write, opened, small_pieces):
    store = folder / "store"  # inside its own source
    ws.ingest(folder, store)
    opened.clear()
    ws.ingest(folder, store)
    assert opened == []

    edited = folder / "old/runs/2.json"
    before = edited.stat()
    edited.write_text(edited.read_text().replace("112", "999"))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    write("in/old/runs/9.json", study_record(9))
    (folder / "old/runs/4.json").unlink()
    (folder / "more.csv").unlink()
    data = ws.ingest(folder, store)
    assert opened == ["old/runs/2.json", "old/runs/9.json"]
    assert values(data.runs, "tokens") == [120, 110, 111, 999, 113, 115, 119]
    assert "site" not in data.columns("runs")


def test_other_options_or_a_damaged_store_mean_reading_everything(folder, tmp_path, opened):
    store = tmp_path / "store"
    ws.ingest(folder, store)
    assert values(ws.ingest(folder, store, columns={"suite": "site"}).runs, "suite")[1] == "shop"
    (store / "calls.parquet").write_bytes(b"rotten")
    assert len(ws.ingest(folder, store, columns={"suite": "site"}).calls) == 6
    assert opened.count("log.json") == 3


def test_a_trial_is_read_again_when_its_trajectory_changes(write, tmp_path):
    write("job/sort__a/result.json", logs.harbor_trial())
    for steps in (1, 2):
        write("job/sort__a/agent/trajectory.json", logs.atif([logs.atif_step(1)] * steps))
        assert len(ws.ingest(tmp_path / "job", tmp_path / "store").turns) == steps


_CONTENTS = [
    None,
    "{broken",
    logs.lines([study_record(1)]),
    logs.lines([study_record(1), study_record(2, seed=7)]),
    logs.lines([study_record(1, costUsd=2, seed="random")]),
    logs.lines([{"tools": [{"name": "search"}]}]),
]


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(_CONTENTS)), min_size=2, max_size=4))
def test_any_history_gives_the_store_of_a_fresh_ingest(tmp_path_factory, history):
    home = tmp_path_factory.mktemp("history")
    (home / "in").mkdir()
    (home / "in/z.csv").write_text("task,tokens\nz,1\n")
    for changes in history:
        for name, content in changes.items():
            (home / f"in/{name}.jsonl").unlink(missing_ok=True)
            if content is not None:
                (home / f"in/{name}.jsonl").write_text(content)
        data = ws.ingest({"all": home / "in"}, home / "store", on_error="skip", duplicates="drop")
    assert_same(data, ws.load({"all": home / "in"}, on_error="skip", duplicates="drop"))


def test_an_ingest_that_reads_nothing_still_warns(write, tmp_path, opened):
    path = write("runs.csv", "task,tokens\na,1\nb,5\nTotal,6\n")
    for _ in range(2):
        with pytest.warns(ws.ResultWarning, match="row 4"):
            ws.ingest(path, tmp_path / "store")
    assert opened == ["runs.csv"]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_column_gets_its_type_back_when_the_odd_file_is_gone(write, tmp_path, ending):
    for name, steps in {"a": 3, "b": "timeout"}.items():
        write(f"in/{name}.{ending}", f"tokens,steps\n1,{steps}\n" if ending == "csv" else {"tokens": 1, "steps": steps})
    ws.ingest(tmp_path / "in", tmp_path / "store")
    (tmp_path / f"in/b.{ending}").unlink()
    assert values(ws.ingest(tmp_path / "in", tmp_path / "store").runs, "steps") == [3]


def test_executors_give_the_same_store(folder, write, tmp_path, small_pieces):
    expected = ws.load(folder)
    with ThreadPoolExecutor(2) as threads:
        assert_same(ws.ingest(folder, tmp_path / "threads", executor=threads), expected)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(n_workers=1, threads_per_worker=2, **options) as client:
        assert_same(ws.ingest(folder, tmp_path / "dask", executor=client.get_executor()), expected)
        write("in/cut.json", "{")
        with pytest.raises(ws.DataError, match=r"cut\.json"):
            ws.ingest(folder, tmp_path / "dask", executor=client.get_executor())


def run(*arguments):
    return CliRunner().invoke(main, ["ingest", *map(str, arguments)])


def test_the_command_names_maps_and_shows(write, tmp_path):
    old, new = write("a=1.csv", "case,tokens\nx,1\n"), write("b.csv", "case,tokens\nx,2\n")
    result = run(f"old={old}", f"new={new}", "--columns", "task=case", "--format", "table", "-o", tmp_path / "store")
    assert result.exit_code == 0
    assert "Dataset of 2 runs: 2 conditions, 1 task" in result.stdout
    assert values(ws.load(tmp_path / "store").runs, "condition", "task") == [("old", "x"), ("new", "x")]
    assert "Name every source or none" in run(f"old={old}", new, "-o", tmp_path / "store").stderr


@pytest.mark.filterwarnings("default::webmcp_stats.ResultWarning")
def test_bad_input_exits_2_and_writes_nothing(folder, write, tmp_path):
    write("in/cut.json", "{")
    result = run(folder, "-o", tmp_path / "new/store")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "cut.json: it is not valid JSON" in result.stderr
    assert list(tmp_path.iterdir()) == [folder]

    result = run(folder, "-o", tmp_path / "new/store", "--on-error", "skip")
    assert result.exit_code == 0
    assert "cut.json: it is not valid JSON" in result.stderr
