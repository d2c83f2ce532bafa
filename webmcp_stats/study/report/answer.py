"""Say in plain words what the primary table compares, and on what."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from webmcp_stats.results.inclusion import is_set
from webmcp_stats.results.rounding import Labels, heading, label
from webmcp_stats.results.row_runs import RunFinder, label_text
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.result_rows import cell_key_columns, in_order
from webmcp_stats.wording import counted, listed

_MOST_NAMED = 5
_MOST_DESCRIBED = 4
_TERMS = {
    r"\barms?\b": "An arm is one of the things that are compared.",
    r"\bCI\b": "A confidence interval (CI) is the range of true values that fit the runs.",
    r"\bsignificant": "A significant change is one that chance alone would seldom give; it may still be small.",
    r"\bcorrection\b": "A correction allows for the number of tests that were made.",
}


class Setup(NamedTuple):
    """`arms` pairs the name of each arm with its description. `baseline` is None unless there is just one."""

    text: str
    arms: list[tuple[str, str]]
    baseline: str | None


def setup(contents: Contents, runs: pd.DataFrame, excluded: pd.DataFrame, finder: RunFinder) -> Setup:
    spec, result = contents.spec, contents.tables[contents.answer[0]].result
    runs, names = runs.take(finder.of_result(result)), spec.labels
    on = constant(result, "on") or "condition"
    baselines, treatments = (_distinct(result.get(role, ())) for role in ("baseline", "treatment"))
    arms = _distinct([*baselines, *treatments]) or in_order(runs.get(on, ()), spec.order.get(on, ()))

    if len(baselines) == 1 and treatments:
        others = _some(treatments, names) or counted(len(treatments), f"other {on}")
        opening = f"We compared {others} with {label(baselines[0], names)}"
    elif len(arms) > 1:
        opening = f"We {'compared' if 'on' in result else 'measured'} {_counted_and_named(arms, on, names)}"
    else:
        opening = "We measured the agent"
    scopes = [
        _counted_and_named(values, column, names)
        for column in ("task", "model")
        if column != on
        and runs[column].notna().all()
        and (values := in_order(runs[column], spec.order.get(column, ())))
    ]
    scope = f" on {listed(scopes)}" if scopes else ""
    sentences = [f"{opening}{scope}, in {counted(len(runs), 'run')}.", _cells(result, names)]
    if constant(result, "metric") not in ("passed", None):
        sentences.insert(1, _passes(runs, on, arms, names))
    sentences[-1:-1] = [_caps(runs, on, names), _left_out(contents.answer[0], excluded), _still_to_run(contents)]

    descriptions = spec.descriptions.get(on, {}) if len(arms) <= _MOST_DESCRIBED else {}
    described = [(label(arm, names), descriptions[str(arm)]) for arm in arms if descriptions.get(str(arm))]
    baseline = label(baselines[0], names) if len(baselines) == 1 else None
    return Setup(" ".join(filter(None, sentences)) if len(runs) else "", described, baseline)


def terms(sentences: Iterable[str]) -> list[str]:
    """Explain the terms that these sentences use, since the tables that would explain them come later."""
    text = " ".join(sentences)
    return [meaning for term, meaning in _TERMS.items() if re.search(term, text)]


def _passes(runs: pd.DataFrame, on: str, arms: list[Any], labels: Labels) -> str:
    """A saving means little if the runs that made it failed."""
    graded = runs[runs["passed"].notna() & ~is_set(runs, "replayed")]
    if graded.empty or not 2 <= len(arms) <= _MOST_NAMED:
        return ""
    arm_of_run = graded[on].astype(object).map(label_text)
    verdicts = {label(arm, labels): graded["passed"][arm_of_run == label_text(arm)] for arm in arms}
    counts = [f"{each.sum():,} of {len(each):,} in {name}" for name, each in verdicts.items()]
    return f"Of the graded runs, {listed(counts)} passed."


def _caps(runs: pd.DataFrame, on: str, labels: Labels) -> str:
    """Nor does it mean much if a cap cut the runs short."""
    capped = runs[is_set(runs, "limit")]
    if capped.empty:
        return ""
    per_arm = capped[on].value_counts(sort=False).loc[lambda counts: counts > 0] if on in capped else pd.Series()
    where = listed([f"{count:,} in {label(arm, labels)}" for arm, count in per_arm.items()])
    detail = f" ({where})" if 0 < len(per_arm) <= _MOST_NAMED else ""
    return f"A cap on turns, time or tokens stopped {counted(len(capped), 'run')}{detail}."


def _left_out(table: str, excluded: pd.DataFrame) -> str:
    count = len(
        {run_id for run_id, tables in zip(excluded["run_id"], excluded["tables"], strict=True) if table in tables}
    )
    return f"The estimates leave out {counted(count, 'run')}, as the section on the data explains." if count else ""


def _still_to_run(contents: Contents) -> str:
    spec = contents.spec
    if spec.run is None:
        return ""
    planned = len(spec.conditions) * len(spec.tasks) * len(spec.run.models) * spec.run.repeats
    made = int((~is_set(contents.prepared.unselected.read("runs", ["error"]), "error")).sum())
    if made >= planned:
        return ""
    return f"The experiment is unfinished: only {made:,} of its {planned:,} planned runs have been completed."


def _cells(result: pd.DataFrame, labels: Labels) -> str:
    by = cell_key_columns(result)
    if not by or len(result[by].drop_duplicates()) < 2:
        return ""
    return f"A cell is {listed([f'one {heading(name, labels).lower()}' for name in by])}."


def _distinct(values: Iterable[Any]) -> list[Any]:
    return [value for value in dict.fromkeys(values) if not pd.isna(value)]


def _some(values: list[Any], labels: Labels) -> str:
    """The values by name, or nothing if they are too many to read."""
    return listed([label(value, labels) for value in values]) if len(values) <= _MOST_NAMED else ""


def _counted_and_named(values: list[Any], noun: str, labels: Labels) -> str:
    names = _some(values, labels)
    return counted(len(values), noun) + (f" ({names})" if names else "")
