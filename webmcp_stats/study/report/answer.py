"""The report's opening paragraph: what the primary table compares, on which runs, and what limits its answer."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from webmcp_stats.results.inclusion import is_set
from webmcp_stats.results.rounding import Labels, heading, label
from webmcp_stats.results.row_runs import RunFinder, label_text
from webmcp_stats.results.sentences import MOST_NAMED, beyond_plan_warning
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.coverage import counted_and_named, coverage, missing_labels, task_source
from webmcp_stats.study.result_rows import cell_key_columns, in_order
from webmcp_stats.study.stopping import progress_sentences
from webmcp_stats.wording import counted, listed

_MOST_DESCRIBED = 4
_TERMS = {
    r"\bruns?\b": "A run is one attempt by an agent at one task.",
    r"\b(arms?|baseline)\b": "An arm is one of the alternatives being compared.",
    r"tasks like these": "A result “for tasks like these” treats the tasks as a sample, and extends to similar ones.",
    r"\btypical task": "The value for a typical task is the geometric mean over the tasks.",
    r"\bCI\b|\binterval": "A confidence interval (CI) is the range of true values that are consistent with the runs.",
    r"\bsignificant": "A statistically significant change is unlikely to be due to chance, but it may still be small.",
    r"\bcorrection\b": "A correction allows for the number of tests that were made.",
}


class Setup(NamedTuple):
    """`arms` pairs the name of each arm with its description. `baseline` is None unless there is exactly one."""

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
        others = _with_role(treatments, "treatment", names) or counted(len(treatments), f"other {on}")
        opening = f"We compared {others} with {_with_role(baselines, 'baseline', names)}"
    elif len(arms) > 1:
        opening = f"We {'compared' if 'on' in result else 'measured'} {counted_and_named(arms, on, names)}"
    else:
        opening = "We measured the agent"
    other_labels = [column for column in ("task", "model") if column != on]
    covered = listed([text for column in other_labels if (text := coverage(runs, column, spec))])
    sentences = [
        f"{opening}{covered and f' on {covered}'}, in {counted(len(runs), 'run')}.",
        task_source(runs, names),
        *missing_labels(runs, [column for column in dict.fromkeys([on, *other_labels]) if column in runs]),
        _different_models(runs, on),
        _passes(runs, on, arms, names) if constant(result, "metric") not in ("passed", None) else "",
        _caps(runs, on, names),
        _left_out(contents.answer[0], excluded),
        _progress(contents),
        _separate_rows(result, on, names),
    ]
    descriptions = spec.descriptions.get(on, {}) if len(arms) <= _MOST_DESCRIBED else {}
    described = [(label(arm, names), descriptions[str(arm)]) for arm in arms if descriptions.get(str(arm))]
    baseline = label(baselines[0], names) if len(baselines) == 1 else None
    return Setup(" ".join(filter(None, sentences)) if len(runs) else "", described, baseline)


def terms(sentences: Iterable[str]) -> list[str]:
    """Explain the terms that these sentences use, since the tables that would explain them come later."""
    text = " ".join(sentences)
    return [meaning for term, meaning in _TERMS.items() if re.search(term, text)]


def plan_warnings(contents: Contents) -> list[str]:
    """A warning for the tables that use more repeats than were planned."""
    tables_of: dict[str, list[str]] = {}
    for name, table in contents.tables.items():
        if warning := beyond_plan_warning(table.result):
            tables_of.setdefault(warning, []).append(name)
    return [f"{contents.by_number(names)}: {warning}" for warning, names in tables_of.items()]


def _with_role(arms: list[Any], role: str, labels: Labels) -> str:
    """Such as "new (the treatment)", since the tables use those terms. It is empty if the arms are too many to name."""
    if len(arms) > MOST_NAMED:
        return ""
    names = listed([label(arm, labels) for arm in arms])
    return f"the {names}" if names.lower() == role else f"{names} (the {role}{'s' if len(arms) > 1 else ''})"


def _different_models(runs: pd.DataFrame, on: str) -> str:
    if on == "model" or on not in runs:
        return ""
    pairs = runs[[on, "model"]].dropna().drop_duplicates()
    arms_per_model, n_arms = pairs["model"].astype(object).value_counts(), pairs[on].nunique()
    if (arms_per_model == n_arms).all():
        return ""
    if (arms_per_model == n_arms).any():
        return "Some models were not run in every arm."
    return "No model was run in every arm, so a difference between arms may be due to their models."


def _passes(runs: pd.DataFrame, on: str, arms: list[Any], labels: Labels) -> str:
    """A saving in tokens means little if the runs failed, so the opening always gives each arm's passes."""
    graded = runs[runs["passed"].notna() & ~is_set(runs, "replayed")]
    if graded.empty or not 2 <= len(arms) <= MOST_NAMED:
        return ""
    arm_of_run = graded[on].astype(object).map(label_text)
    verdicts = {label(arm, labels): graded["passed"][arm_of_run == label_text(arm)] for arm in arms}
    counts = [f"{each.sum():,} of {len(each):,} in {name}" for name, each in verdicts.items() if len(each)]
    ungraded = listed([name for name, each in verdicts.items() if each.empty])
    return f"Of the graded runs, {listed(counts)} passed." + (ungraded and f" No run in {ungraded} was graded.")


def _caps(runs: pd.DataFrame, on: str, labels: Labels) -> str:
    """Say which arms had runs that a cap stopped, and how many of the failures those runs make up."""
    runs = runs[~is_set(runs, "replayed")]
    is_capped, is_failed = is_set(runs, "limit"), runs["passed"].eq(False).fillna(False).to_numpy(bool)
    if not is_capped.any():
        return ""
    per_arm = runs[on][is_capped].astype(object).value_counts(sort=False, dropna=False) if on in runs else pd.Series()
    where = ""
    if len(per_arm) == 1 and runs[on].nunique() > 1:
        where = f"{', all' if is_capped.sum() > 1 else ''} in {label(per_arm.index[0], labels)}"
    elif 1 < len(per_arm) <= MOST_NAMED:
        where = f" ({listed([f'{count:,} in {label(arm, labels)}' for arm, count in per_arm.items()])})"
    text = f"A cap on turns, time or tokens stopped {counted(is_capped.sum(), 'run')}{where}."
    if failed_at_cap := (is_capped & is_failed).sum():
        text += f" Of the {counted(is_failed.sum(), 'failed run')}, {failed_at_cap:,} reached a cap."
    if passed_at_cap := (is_capped & runs["passed"].eq(True).fillna(False).to_numpy(bool)).sum():
        text += f" {counted(passed_at_cap, 'capped run')} still passed."
    return text


def _left_out(table: str, excluded: pd.DataFrame) -> str:
    count = len(
        {run_id for run_id, tables in zip(excluded["run_id"], excluded["tables"], strict=True) if table in tables}
    )
    return f"The estimates leave out {counted(count, 'run')}; the Data section gives the reasons." if count else ""


def _progress(contents: Contents) -> str:
    spec = contents.spec
    table = contents.tables.get(spec.run.stop_on) if spec.run and spec.run.stop_on else None
    return " ".join(progress_sentences(spec, contents.prepared.unselected, None if table is None else table.result))


def _separate_rows(result: pd.DataFrame, on: str, labels: Labels) -> str:
    by = cell_key_columns(result)
    if by in ([], [on]) or len(result[by].drop_duplicates()) < 2:
        return ""
    nouns = listed([heading(name, labels).lower() for name in by])
    return f"Results are given for each {'combination of ' if len(by) > 1 else ''}{nouns}."


def _distinct(values: Iterable[Any]) -> list[Any]:
    return [value for value in dict.fromkeys(values) if not pd.isna(value)]
