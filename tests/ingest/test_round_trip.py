"""Whatever the names, the ties and the layout, the runs written are the runs read, or there is a reason to ask."""

import json
import warnings
from collections import Counter, defaultdict

import pandas as pd
import pytest
from formats.logs import lines, values
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import webmcp_stats as ws

NAMES = [
    "max",
    "total",
    "summary",
    "raw",
    "settings",
    "1.10",
    "1.1",
    "old",
    "mean",
    "sum",
    "config",
    "data",
    "n",
    "007",
]
FIELDS = ("condition", "task", "tokens", "passed")
_RUN = st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES), st.sampled_from([100, 200, 300]), st.booleans())
_TASK_OF_AN_ARM = st.tuples(_RUN, st.integers(1, 3)).map(lambda pair: [pair[0]] * pair[1])
RUNS = st.lists(_TASK_OF_AN_ARM, min_size=1, max_size=6).map(lambda groups: [run for each in groups for run in each])
WRITERS = {
    "csv": lambda records: pd.DataFrame(records).to_csv(index=False),
    "tsv": lambda records: pd.DataFrame(records).to_csv(index=False, sep="\t"),
    "json": json.dumps,
    "jsonl": lines,
}
# Where each run goes. Its file leaves out the condition if the path names it.
LAYOUTS = [
    "all.{ending}",
    "{condition}.{ending}",
    "{condition}/results.{ending}",
    "{condition}/{task}.{ending}",
    "{condition}/seed{repeat}.{ending}",
    "{condition}/{number}.json",
    "{condition}/runs/{number}.json",
    "{condition}/{task}/run_{number}/result.json",
]


def write_runs(folder, runs, layout, ending, fields=FIELDS):
    files, repeats = defaultdict(list), Counter()
    for number, run in enumerate(runs):
        record = dict(zip(FIELDS, run, strict=True))
        repeats[run[:2]] += 1
        path = folder / layout.format(**record, number=number, repeat=repeats[run[:2]], ending=ending)
        files[path].append({name: record[name] for name in fields if f"{{{name}}}" not in layout or name == "task"})
    for path, records in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(records[0]) if "{number}" in layout else WRITERS[ending](records))


def read_runs(source, *fields, **options):
    with warnings.catch_warnings(action="error", category=ws.ResultWarning):
        return Counter(values(ws.load(source, **options).runs, *fields))


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=20)
@given(runs=RUNS, ending=st.sampled_from(list(WRITERS)), fields=st.sampled_from([FIELDS, FIELDS[:3]]))
def test_the_runs_written_are_the_runs_read(tmp_path_factory, layout, runs, ending, fields):
    assume(all(condition != task for condition, task, *_ in runs))  # such a folder is the task's: see below
    folder = tmp_path_factory.mktemp("study")
    write_runs(folder, runs, layout, ending, fields)
    written = Counter(run[: len(fields)] for run in runs)
    doubts, options = possible_doubts(runs, layout, ending), {}
    while True:
        try:
            assert read_runs(folder, *fields, **options) == written
            return
        except ws.DataError as error:
            raised = [words for words in doubts if words in str(error)]
            assert raised, f"these runs can be read in only one way, but the loader said: {error}"
            options |= doubts.pop(raised[0])


def possible_doubts(runs, layout, ending):
    """The words of each question that these runs give a reason for, with the option that the question names."""
    doubts, has_many_runs = {}, "{number}" not in layout
    conditions, tasks, cells = ({run[part] for run in runs} for part in (0, 1, slice(2)))
    if "{condition}" in layout and len(conditions) > 1:
        if len(cells) == len(tasks) > 2:
            doubts["no two of them share a task"] = {"columns": {"condition": None}}
        elif len(cells) == len(conditions) > 2 and len(tasks) > 1:
            doubts["each of them has only one task"] = {"columns": {"condition": None}}
    results = {(run[0], run[1:3]) for run in runs}
    if "{condition}" in layout and has_many_runs and len(results) > len({result for _, result in results}):
        doubts |= dict.fromkeys(["very same values", "a backup or a checkpoint"], {"duplicates": "keep"})  # noqa: RUF024
    if has_many_runs and (conditions | tasks) & {"total", "sum", "mean", "max"}:
        doubts["format='table'"] = {"format": "table"}
    return doubts


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@settings(max_examples=8)
@given(runs=RUNS, ending=st.sampled_from(list(WRITERS)))
def test_a_named_part_is_the_condition_whatever_it_is_called(tmp_path_factory, layout, runs, ending):
    folder = tmp_path_factory.mktemp("study")
    write_runs(folder, runs, layout, ending)
    pattern = f"{{condition}}.{ending}" if "/" not in layout else "{condition}/"
    assert read_runs(f"{folder}/{pattern}", *FIELDS) == Counter(runs)


@settings(max_examples=25)
@given(first=RUNS, second=RUNS, layouts=st.tuples(*[st.sampled_from(LAYOUTS[1:])] * 2))
def test_adding_files_changes_no_other_files_labels(tmp_path_factory, first, second, layouts):
    folder = tmp_path_factory.mktemp("study")
    try:
        write_runs(folder / "may", first, layouts[0], "csv")
        before = read_runs(folder, "source", *FIELDS)
        write_runs(folder / "june", second, layouts[1], "csv")
        after = read_runs(folder, "source", *FIELDS)
    except ws.DataError as error:
        assert "Name the parts of the path" in str(error)
        return
    assert {run: count for run, count in after.items() if run[0].startswith("may/")} == before
    conditions = [{run[1] for run in after if run[0].startswith(month)} for month in ("may", "june")]
    assert conditions[0].isdisjoint(conditions[1])


def test_a_folder_that_has_the_name_of_one_of_its_tasks_is_asked_about(write, tmp_path):
    for number, task in enumerate(["max", "find"]):
        write(f"max/{number}.json", {"task": task, "tokens": 5})
    with pytest.raises(ws.DataError, match=r"max/0\.json and max/1\.json.*\{condition\}"):
        ws.load(tmp_path)
