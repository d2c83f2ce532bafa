"""The conversation stays in step with its runs, and only traces read it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from formats.logs import tau_record, values
from paper.studies import grid

import webmcp_stats as ws
from webmcp_stats.dataset.store import Store


def write_log(folder, name, tasks):
    def chat(task):
        return [{"role": "user", "content": f"ask {name} {task}"}, {"role": "assistant", "content": "ok"}]

    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps([tau_record(task, traj=chat(task)) for task in tasks]))
    return folder / f"{name}.json"


def prompts(data):
    """Each run's condition and task, with the prompt that its id leads to."""
    joined = data.messages.query("role == 'user'").merge(data.runs, on="run_id", how="outer")
    return sorted(values(joined, "condition", "task", "text"))


def expected(**tasks):
    return [(name, str(task), f"ask {name} {task}") for name in tasks for task in tasks[name]]


def test_messages_follow_their_runs(tmp_path):
    old, new = (ws.load(write_log(tmp_path, name, [1, 2])) for name in ("old", "new"))
    both = ws.load([old, new])
    assert prompts(both) == expected(new=[1, 2], old=[1, 2])
    both.save(tmp_path / "store")
    for data in (both, ws.load(tmp_path / "store")):
        kept = data.where(task="2").relabel(run_id={"old/2/1": "x"})
        kept.save(tmp_path / "kept")
        assert prompts(ws.load(tmp_path / "kept")) == expected(new=[2], old=[2])
        assert "ask old 2" in str(kept.trace("x"))
        data.runs = data.runs[data.runs["condition"] == "old"]
        assert prompts(data) == expected(old=[1, 2])


def test_ingesting_again_keeps_messages_in_step(tmp_path):
    folder, store = tmp_path / "logs", tmp_path / "store"
    gone, _, _ = (write_log(folder, name, [1, 2]) for name in "abc")
    with ThreadPoolExecutor(2) as pool:
        assert prompts(ws.ingest(folder, store, executor=pool)) == expected(a=[1, 2], b=[1, 2], c=[1, 2])
    gone.unlink()
    write_log(folder, "b", [3])
    assert prompts(ws.ingest(folder, store)) == expected(b=[3], c=[1, 2])


def test_a_store_has_a_file_of_messages_only_if_it_has_any(tmp_path):
    data, store = ws.load(write_log(tmp_path, "a", [1])), tmp_path / "store"
    data.save(store)
    assert json.loads((store / "webmcp-stats.json").read_text())["version"] == 1
    shutil.copytree(store, tmp_path / "damaged", ignore=shutil.ignore_patterns("messages.parquet"))
    with pytest.raises(ws.DataError, match=r"messages\.parquet: it is missing"):
        ws.load(tmp_path / "damaged")
    data.messages = data.messages.head(0)
    data.save(store)
    assert not (store / "messages.parquet").exists()
    (store / "messages.parquet").write_text("the user's own file")
    with pytest.raises(ws.DataError, match=r"also holds messages\.parquet"):
        data.save(store)


def test_a_store_from_before_messages_has_none():
    data = ws.load(Path(__file__).parents[1] / "ingest/store-format-1")
    assert len(data.read("messages", ["text"])) == len(data.head("messages")) == len(data.messages) == 0
    assert "Run " in str(data.trace(data.runs["run_id"][0]))


@pytest.mark.parametrize("show_responses", [False, True])
def test_only_traces_read_the_text(tmp_path, monkeypatch, show_responses):
    runs = grid(3, condition=["old", "new"], task=["a", "b"])
    runs = runs.assign(run_id=[f"r{row}" for row in runs.index])
    ids = runs[["run_id"]]
    data = ws.Dataset(runs=runs, calls=ids.assign(tool="find"), messages=ids.assign(role="user", text="private words"))
    data.save(tmp_path / "store")
    study = f'title = "T"\nshow_responses = {str(show_responses).lower()}\ndata.source = "store"\nlabels.old = "Old"\n'
    study += 'tables.main = { analysis = "compare", baseline = "old", treatment = "new" }'
    (tmp_path / "study.toml").write_text(study)
    reads, opened = [], Store._opened

    def spy(store, table, is_read_whole=False):
        reads.append((table, is_read_whole))
        return opened(store, table, is_read_whole)

    stored = ws.load(tmp_path / "store")
    monkeypatch.setattr(Store, "_opened", spy)
    ws.summarize(stored.where(task="a"))
    ws.tool_use(stored)
    assert reads and "messages" not in dict(reads)
    ws.Study(tmp_path).build(tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*.*") if b"private words" in path.read_bytes()]
    assert [path.name for path in files] == ["report.html"] * show_responses


def chats(**steps_by_run):
    """A run for each keyword. A step is "role: text", or the name of a tool."""
    messages, calls = [], []
    for run, steps in steps_by_run.items():
        for step in steps:
            made = sum(call[0] == run for call in calls)
            if ": " in step:
                messages.append((run, *step.split(": "), made))
            else:
                calls.append((run, step))
    return ws.Dataset(
        runs=pd.DataFrame({"run_id": run, "tool_calls": sum(x == run for x, _ in calls)} for run in steps_by_run),
        calls=pd.DataFrame(calls, columns=["run_id", "tool"]),
        messages=pd.DataFrame(messages, columns=["run_id", "role", "text", "calls_before"]),
    )


def test_two_conversations_stand_side_by_side():
    first = ["user: Hi", "agent: Size?", "user: L", "find", "agent: Found"]
    second = ["user: Hi", "reasoning: Hm", "agent: Colour?", "user: Red", "agent: Sorry"]
    text = chats(a=first, b=second).trace("a", "b").to_text(width=140)
    assert "only the first run makes this call. Their conversations differ from message 2 on." in text
    rows = [tuple(map(str.strip, line.split("|"))) for line in text.splitlines() if line.startswith("    ")]
    assert {("Hi", "Hi"), ("", "Hm"), ("Size?", "Colour?"), ("L", "Red"), ("Found", "Sorry")} <= set(rows)


def test_messages_without_a_place_follow_their_turns():
    data = ws.Dataset(
        runs=pd.DataFrame({"run_id": ["r"]}),
        calls=pd.DataFrame({"run_id": "r", "tool": ["T1", "T2"], "turn": [1, 2]}),
        messages=pd.DataFrame({"run_id": "r", "text": ["M1", "M2", "M3", "M4"], "turn": [None, 1, None, 2]}),
    )
    shown = str(data.trace("r"))
    assert sorted(["M1", "M2", "M3", "M4", "T1", "T2"], key=shown.index) == ["M1", "M2", "T1", "M3", "M4", "T2"]


def test_messages_stay_text_and_can_be_left_out():
    odd = "<img src=x></pre>{{ 1 }}\x1b[31m"
    data = chats(a=[f"{odd}: {odd}", f"user: {odd * 99}", "find"], b=[f"environment: {odd}"])
    data.messages = data.messages.assign(agent=odd)
    for trace in (data.trace("a"), data.trace("a", "b")):
        assert "<img" not in trace.to_html() and "&lt;img src=x&gt;" in trace.to_html()
        assert "\x1b" not in trace.to_html() + str(trace)
        assert "img" not in trace.to_html(responses=False)
        assert "The text of the conversation is left out here." in trace.to_html(responses=False)
