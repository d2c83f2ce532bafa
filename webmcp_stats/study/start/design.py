"""Guess from a user's runs what their study should measure and compare."""

import re
from typing import Any, NamedTuple

import pandas as pd

from webmcp_stats.analysis.shared.columns import has_values, take
from webmcp_stats.analysis.shared.inclusion import INCLUSION_COLUMNS, select_runs
from webmcp_stats.analysis.shared.runs import suites_share_task_names
from webmcp_stats.dataset import Dataset
from webmcp_stats.errors import DataError
from webmcp_stats.schema import TABLES

_OUR_METRICS = ("tokens", "cost_usd", "duration_s", "score", "passed", "tool_calls", "output_tokens", "input_tokens")
# A column is a label or a setting, and no measurement, if one of these is the last word of its name.
_WORDS_OF_LABELS = {
    *("id", "ids", "uid", "uuid", "key", "index", "idx", "no", "nr", "num", "number", "row", "line", "unnamed"),
    *("run", "trial", "attempt", "epoch", "iteration", "iter", "rep", "replicate", "sample", "batch", "fold", "seed"),
    *("timestamp", "date", "year", "at", "version", "port", "pid", "code", "temperature"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BASELINE_WORDS = re.compile(r"(?i)(?:^|[^a-z])(?:base|baseline|control|before|old|original|off|without)(?:$|[^a-z])")
_MOST_TREATMENTS = 3
_MOST_CELLS = 16
_FEWEST_RUNS_THAT_CAN_DIFFER = 4
_FEWEST_TASKS_THAT_CAN_DIFFER = 6


class Guess(NamedTuple):
    """`on` names the arms, and is None where there is only one. `by` makes the cells within each arm.

    `treatments` are the arms to compare with the `baseline`. Where there are none, several arms are ranked.
    """

    metric: str
    on: str | None
    by: list[str]
    arms: list[str]
    baseline: str | None
    treatments: list[str]
    has_verdicts: bool
    has_spending: bool
    has_traces: bool


def guess_design(data: Dataset) -> Guess:
    numeric = [str(name) for name in data.head("runs").select_dtypes(["number", "bool"])]
    texts = [name for name in data.columns("runs") if name not in (*numeric, *TABLES["runs"])]
    runs = take(data, [*numeric, *texts, "condition", "model", "suite", "task", *INCLUSION_COLUMNS])
    runs = runs[select_runs(runs, "completed").kept]
    metric = _metric(runs, numeric)
    has_verdicts = has_values(runs, "passed")
    has_spending = has_verdicts and any(runs[name].notna().all() for name in ("cost_usd", "tokens"))

    runs = runs[runs[metric].notna()]
    varying = [name for name in (*_own_arm_column(runs, texts), "condition", "model") if runs[name].nunique() > 1]
    on = next((name for name in varying if _shares_tasks(runs, name)), None)
    by = [name for name in varying if name != on and (on is None or runs.groupby(name)[on].nunique().max() > 1)]
    task = ["suite", "task"] if suites_share_task_names(runs) else ["task"]
    if _is_worth_a_cell_per_task(runs, task, by, on):
        by = [*task, *by]
    arms = sorted(runs[on].dropna().unique(), key=lambda arm: (not _BASELINE_WORDS.search(arm), arm)) if on else []
    treatments = _treatments(runs, on, by, arms) if on else []
    return Guess(
        metric=metric,
        on=on,
        by=by,
        arms=arms,
        baseline=arms[0] if treatments else None,
        treatments=treatments,
        has_verdicts=has_verdicts,
        has_spending=has_spending,
        has_traces=any(len(data.read(table, [])) for table in ("calls", "turns")),
    )


def _shares_tasks(runs: pd.DataFrame, name: str) -> bool:
    """Whether some task was run under two values of a column. If none was, the column describes the tasks."""
    return not runs["task"].notna().any() or bool(runs.groupby("task")[name].nunique().max() > 1)


def _own_arm_column(runs: pd.DataFrame, texts: list[str]) -> list[str]:
    """A column of the user's, such as `mode`, that has an arm named like a baseline where `condition` has none."""

    def names_arms(name: str) -> bool:
        values = runs[name].dropna().astype(str)
        is_few = len(values) == len(runs) and 1 < len(arms := values.unique()) <= 1 + _MOST_TREATMENTS
        return is_few and any(map(_BASELINE_WORDS.search, arms)) and _shares_tasks(runs, name)

    return [] if names_arms("condition") else list(filter(names_arms, texts))[:1]


def _metric(runs: pd.DataFrame, numeric: list[str]) -> str:
    """The first of our metrics, or else of the user's, that most runs of every condition have; or the commonest."""
    theirs = [name for name in numeric if name not in TABLES["runs"] and not _is_label(name, runs[name].dropna())]
    candidates = [name for name in (*_OUR_METRICS, *theirs) if has_values(runs, name)]
    if "passed" in candidates and "score" in candidates and runs["score"].dropna().isin([0, 1]).all():
        candidates.remove("score")  # it only repeats the verdict
    if not candidates:
        raise DataError(
            "No completed run has a measurement, such as tokens, a cost, a score or a verdict. "
            "Say which of your columns holds one, as in --columns score=rating."
        )
    is_known = runs[candidates].notna()
    shares = is_known.groupby(runs["condition"], dropna=False).mean()
    return next((name for name in candidates if shares[name].min() > 0.5), str(is_known.sum().idxmax()))


def _is_label(name: str, values: "pd.Series[Any]") -> bool:
    """Whether a column of numbers is an id or a setting: by its name, or because it is constant or counts the rows."""
    if {word.lower() for word in _WORD.findall(name)[-1:]} & _WORDS_OF_LABELS or values.nunique() < 2:
        return True
    if values.dtype.kind == "b" or (values % 1 != 0).any():
        return False
    counts = values.value_counts()
    return bool(len(counts) > 2 and counts.nunique() == 1 and values.max() - values.min() == len(counts) - 1)


def _is_worth_a_cell_per_task(runs: pd.DataFrame, task: list[str], by: list[str], on: str | None) -> bool:
    """Many tasks, or few repeats of enough tasks, say more when they are pooled."""
    tasks = runs.groupby(task).ngroups
    if tasks < 2 or runs.groupby([*task, *by]).ngroups > _MOST_CELLS:
        return False
    repeats = runs.groupby([*task, *by, *([on] if on else [])]).size().median()
    return bool(repeats >= _FEWEST_RUNS_THAT_CAN_DIFFER or (tasks < _FEWEST_TASKS_THAT_CAN_DIFFER and repeats > 1))


def _treatments(runs: pd.DataFrame, on: str, by: list[str], arms: list[str]) -> list[str]:
    """The arms that share a cell and a task with the first, if that is one of two or is named like a baseline."""
    if len(arms) > 2 and (len(arms) > 1 + _MOST_TREATMENTS or not _BASELINE_WORDS.search(arms[0])):
        return []
    unit = runs.groupby(list(dict.fromkeys(["task", *by])), dropna=False).ngroup()
    sharing = set(runs.loc[unit.isin(unit[runs[on].isin(arms[:1])]), on].dropna())
    return [arm for arm in arms[1:] if arm in sharing]
