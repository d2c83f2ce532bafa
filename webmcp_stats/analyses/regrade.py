"""Grade recorded runs again, with the user's own checks."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from webmcp_stats.errors import DataError, OptionError, check_choice
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.grading_rules import Rule, check_rule, follows_rule
from webmcp_stats.results.inclusion import errored
from webmcp_stats.results.inputs import Data, column_names, has_values, numbers
from webmcp_stats.results.rounding import Labels
from webmcp_stats.results.sentences import findings_by_arm
from webmcp_stats.results.shared_fields import MEANING
from webmcp_stats.results.tool_calls import RUN_NAMES, runs_and_steps
from webmcp_stats.results.tool_responses import run_id_column
from webmcp_stats.wording import counted

RunRecord: TypeAlias = dict[str, Any]
Check: TypeAlias = Callable[[RunRecord, list[RunRecord], Any], bool | None]

_IDENTITY = (*RUN_NAMES, "run_id")
_CARRIED = ("error", "replayed", "tokens", "cost_usd")  # so that the other analyses can take the result
_CALL_COLUMNS = ("tool", "arguments", "result", "result_chars", "is_error", "duration_s")


@declared
def regrade(data: Data, checks: Mapping[str, Check | Rule]) -> pd.DataFrame:
    """Apply named checks to every run, and compare the new verdicts with the recorded ones.

    A run passes if it passes every check that applies to it. A run with an infrastructure error,
    or to which no check applies, keeps its recorded verdict.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per call: ``run_id``, ``tool``, ``result`` and its run's columns.
    checks : dict
        Maps names to functions or rules. A function takes ``(run, calls, response)``: the run's columns as a
        dict, its calls as a list of dicts, and its final response. It returns True, False, or None where it
        does not apply. A rule, which a study.toml can hold, is a dict: ``answer`` is text that the final
        response must contain, ``result`` text that some call's result must contain, ``tool`` the tool that
        must be called (and give that result), ``page`` text that the run's column ``final_page`` must
        contain, and ``task`` the only task that the rule applies to.

    Returns
    -------
    DataFrame
        A row for each run, with the columns that identify it, its ``error``, ``replayed``, ``tokens`` and ``cost_usd``,
        and a column for each check. ``passed`` and ``score`` (the share of checks passed) are the new verdicts,
        ``passed_before`` and ``score_before`` the recorded ones, and ``flipped`` marks a change. The result also has
        ``method`` and ``notes``, and can be passed as data to `pass_rates` and `compare`.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.regrade(ws.example(), {"brief": lambda run, calls, response: len(calls) <= 7})
    >>> result.query("flipped and not passed")[["condition", "task", "tokens"]].to_numpy().tolist()
    [['delta-rerun', 'extract', 113806]]
    """
    if not isinstance(checks, Mapping) or not checks:
        raise OptionError("checks should map names to functions or rules, such as {'cites': {'answer': 'doi'}}.")
    runs, calls = runs_and_steps(data, "calls", column_names(data), _CALL_COLUMNS)
    if runs.empty:
        raise DataError("The data has no runs to regrade.")
    functions = {name: _as_function(name, check, runs, calls) for name, check in checks.items()}
    has_error = errored(runs)
    verdicts = _verdicts(functions, runs, calls, np.flatnonzero(~has_error).tolist())
    applied = verdicts.notna().any(axis=1)
    passed_before, score_before = pd.Series(numbers(runs, "passed")), pd.Series(numbers(runs, "score"))
    passed = verdicts.min(axis=1).where(applied, passed_before)

    notes = Notes(len(runs))
    notes.add(has_error, "the run was not regraded, because it had an infrastructure error")
    notes.add(~applied.to_numpy() & ~has_error, "the run was not regraded, because no check applies to it")
    identity = [name for name in _IDENTITY if has_values(runs, name)]
    columns = {
        "passed_before": passed_before.astype("boolean"),
        "passed": passed.astype("boolean"),
        "score_before": score_before,
        "score": verdicts.mean(axis=1).where(applied, score_before),
        "flipped": (passed - passed_before).abs() == 1,
        "method": "passed: a run must pass every check that applies; score: the share of those checks that it passes",
        "notes": notes.column,
    }
    for name in sorted({*columns, *MEANING, *_IDENTITY, *_CARRIED}.intersection(checks)):
        raise OptionError(f"A check cannot be named {name!r}: the result has a column of that name. Rename it.")
    carried = {name: runs[name] for name in _CARRIED if has_values(runs, name)}
    by_check = {name: verdicts[name].astype("boolean") for name in checks}
    # Run ids are long, so they label the rows only if the other columns do not tell the runs apart.
    names = [name for name in identity if name != "run_id"]
    names = names if names and find_cells(runs, names).size == len(runs) else identity
    result = result_table(runs[names], {**run_id_column(runs, names), **carried, **by_check, **columns})
    return result.take(np.argsort(find_cells(runs, identity).codes)).reset_index(drop=True)


def _verdicts(checks: Mapping[str, Check], runs: pd.DataFrame, calls: pd.DataFrame, graded: list[int]) -> pd.DataFrame:
    """A column per check: 1, 0, or NaN where it does not apply."""
    run_records, call_records = _records(runs), _records(calls.reindex(columns=_CALL_COLUMNS))
    for call in call_records:
        call["arguments"] = parsed(call["arguments"])
    spans = list(pairwise(np.searchsorted(calls["run"], np.arange(len(runs) + 1))))
    # If a condition records answers, a run without one did not answer. Otherwise its answer is unknown.
    with_answers = {run.get("condition") for run in run_records if run.get("final_response") is not None}

    verdicts = np.full((len(runs), len(checks)), np.nan)
    for row in graded:
        run = run_records[row]
        response = (run.get("final_response") or "") if run.get("condition") in with_answers else None
        for column, (name, check) in enumerate(checks.items()):
            verdicts[row, column] = _verdict(name, check, run, call_records[slice(*spans[row])], response)
    for name in np.array(list(checks))[np.isnan(verdicts).all(axis=0)].tolist():
        raise OptionError(f"Check {name!r} applies to no run. It must return True or False for at least one.")
    return pd.DataFrame(verdicts, columns=list(checks))


def _verdict(name: str, check: Check, run: RunRecord, calls: list[RunRecord], response: str | None) -> float:
    try:
        verdict = check(run, calls, response)
    except Exception as error:
        hint = " The logs have no final responses for this condition." if response is None else ""
        raise DataError(
            f"Check {name!r} failed on run {run['run_id']!r}: {type(error).__name__}: {error}.{hint}"
        ) from error
    if verdict is not None and not isinstance(verdict, bool | np.bool_):
        raise OptionError(f"Check {name!r} returned a {type(verdict).__name__}. Return True, False or None.")
    return np.nan if verdict is None else float(verdict)


def _records(table: pd.DataFrame) -> list[RunRecord]:
    names, plain = list(table.columns), table.astype(object).where(table.notna(), None)
    return [dict(zip(names, row, strict=True)) for row in plain.to_numpy().tolist()]


def _as_function(name: str, check: Check | Rule, runs: pd.DataFrame, calls: pd.DataFrame) -> Check:
    if callable(check):
        return check
    check_rule(name, check)
    for key, table in (("task", runs), ("tool", calls)):
        if key in check:
            known = table.reindex(columns=[key])[key].dropna().astype(str).unique()
            check_choice(f"{key} in check {name!r}", check[key], sorted(known))
    return partial(follows_rule, check)


def _describe_arm(rows: pd.DataFrame, _labels: Labels) -> str:
    passed, flipped = rows["passed"], rows["passed"][rows["flipped"]]
    text = f"{passed.sum():,} of {counted(passed.count(), 'run')} passed under the new checks"
    if not rows["passed_before"].count():
        return f"{text}."
    if flipped.empty:
        return f"{text}, and no verdict changed."
    return f"{text}. {counted((~flipped).sum(), 'run')} changed from pass to fail, and {flipped.sum():,} the other way."


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


ANALYSIS = Analysis(
    title="Runs graded again",
    statistic="verdict",
    columns={
        "run_id": Field("Run"),
        "error": Field("Error"),
        "replayed": Field("Replayed"),
        "tokens": Field("Tokens"),
        "cost_usd": Field("Cost (USD)"),
        "passed_before": Field("Passed before"),
        "passed": Field("Passed"),
        "score_before": Field("Score before"),
        "score": Field("Score", "The score is the share of the checks that a run passes."),
        "flipped": Field("Verdict changed"),
    },
    table=("passed_before", "passed", "flipped"),
    caption=lambda *_: "Each run's verdict under the new checks",
    findings=_findings,
    methods=lambda _: ["Runs were graded again, and a run passed if it passed every check that applied to it."],
)
