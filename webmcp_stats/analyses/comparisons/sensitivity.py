"""Repeat a comparison under each other reasonable choice."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons import findings
from webmcp_stats.analyses.comparisons.compare import BY
from webmcp_stats.analyses.comparisons.lost_runs import LOST_RUNS, is_flipped, with_lost_runs
from webmcp_stats.analyses.comparisons.procedure import Choices, Family, given_significance, read_comparisons, verdicts
from webmcp_stats.progress import progress
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.estimate_fields import COMPARISON, change_column
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names, has_values
from webmcp_stats.results.metadata import row_names, subject
from webmcp_stats.results.option_checks import metric_names, resampling
from webmcp_stats.results.pairing import CellBatch, Comparisons, Treatments
from webmcp_stats.results.rounding import Labels
from webmcp_stats.results.sentences import MOST_FINDINGS
from webmcp_stats.results.shared_fields import CORRECTIONS, constant
from webmcp_stats.stats.contrast import Contrast, PooledTest, Scope, Statistic
from webmcp_stats.stats.corrections import Correction
from webmcp_stats.stats.influence import Omissions
from webmcp_stats.stats.ranks import Alternative
from webmcp_stats.wording import counted, some_of

AS_GIVEN = "as given"
_CHOICE_NAMES = {
    AS_GIVEN: "original analysis",
    "completed runs": "all completed runs",
    "passed runs": "passing runs only",
    "all runs": "errors included",
    LOST_RUNS: "errors as worst case",
    "mean": "means compared",
    "typical": "typical values compared",
    **{code: f"{name} correction" for code, name in CORRECTIONS.items() if code != "none"},
    "leave one out, highest p": "one left out (highest p)",
    "leave one out, lowest p": "one left out (lowest p)",
    "leave one out, verdict": "one left out (verdict)",
}
_LEFT_OUT = (
    "“One left out” drops a single run, or a whole task or cluster where tasks are pooled. It drops the one that gives "
    "the highest p or the lowest p"
)
_CHOICE_MEANINGS = {
    "completed runs": "“All completed runs” counts passes and failures, but not runs with an infrastructure error.",
    "all runs": "“Errors included” adds the runs that ended in an infrastructure error.",
    LOST_RUNS: "“Errors as worst case” gives each run with an infrastructure error the worst value of its task.",
    "typical": "A typical value is the median within one task, and the geometric mean over several.",
}
_INTERVALS = [
    f"{name}{end}" for name in ("change", "difference", "effect") for end in ("", "_low", "_high", "_confidence")
]
_KEPT = (
    *("n_baseline", "n_treatment", "n_unpaired", "tasks", "statistic", *_INTERVALS),
    *("mean_change", "mean_change_low", "mean_change_high", "test_name", "resamples", "resampling_seed"),
    *("p", "p_adjusted", "correction", "significant", "verdict"),
)


@declared
def sensitivity(
    data: Data,
    baseline: object = None,
    treatment: Treatments = None,
    *,
    metric: Names = "tokens",
    on: str = "condition",
    by: Names = BY,
    include: Include = "completed",
    statistic: Statistic = "typical",
    cluster: str | None = None,
    scope: Scope = "similar-tasks",
    weights: str | None = None,
    planned_repeats: int | None = None,
    alternative: Alternative = "two-sided",
    correction: Correction | None = None,
    alpha: float = 0.05,
    margin: float | None = None,
    test: PooledTest = "paired-t",
    confidence: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Run `compare` as given, then again with one choice changed at a time, and mark the conclusions that flip.

    The choices are which runs count, the other statistic, each correction, and leaving out the run that raises p
    most, that lowers it most, or that changes the verdict. A cell of several tasks leaves out a task, or a cluster.

    The choice "lost runs" counts each run that was lost to an error at the highest value of its task in either arm,
    because the costliest runs are the likeliest to time out. For `score` it takes the lowest value, and for `passed`
    it counts the run as a failure.

    Parameters
    ----------
    data, baseline, treatment, metric, on, by, include, statistic, cluster, scope, weights, planned_repeats, \
alternative, correction, alpha, margin, test, confidence, resamples, seed
        As in `compare`.

    Returns
    -------
    DataFrame
        A row for each cell and `choice`, with the change, the test and the verdict as in `compare`. `flipped` marks
        a row whose significance, significant direction or verdict differs from that of "as given".

    References
    ----------
    .. [1] Steegen, Tuerlinckx, Gelman and Vanpaemel (2016). Increasing transparency through a multiverse
       analysis. Perspectives on Psychological Science 11, 702-712.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.sensitivity(ws.example(), "baseline", "delta-rerun")
    >>> cell = result.query("task == 'extract' and model == 'claude-haiku-4-5'")
    >>> cell.set_index("choice").loc[["as given", "passed runs"], "p"].round(3).tolist()
    [0.032, 0.016]
    """
    how = resampling(confidence, resamples, seed)
    given = Choices(
        include,
        statistic,
        cluster,
        how,
        alternative,
        correction or "none",
        alpha,
        margin,
        test,
        scope,
        weights,
        planned_repeats,
    )
    comparisons, given = read_comparisons(data, baseline, treatment, metric_names(metric), on, by, given)
    batches = list(comparisons.batches(include))
    family = Family.of(batches, given)
    reference = family.corrected(given)[0]
    tables = [
        family.table(_against(reference, name, columns), choices)
        for name, choices, columns in progress(_variants(comparisons, batches, family, given), "Trying", unit="choices")
    ]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _variants(
    comparisons: Comparisons, batches: list[CellBatch], family: Family, given: Choices
) -> Iterator[tuple[str, Choices, ResultColumns]]:
    def variant(name: str, choices: Choices, family: Family) -> tuple[str, Choices, ResultColumns]:
        return name, choices, family.corrected(choices)[0]

    yield variant(AS_GIVEN, given, family)

    can_select_passes = has_values(comparisons.runs.frame, "passed") and "passed" not in comparisons.metrics
    for include in get_args(Include):
        if include != given.include and (include != "passed" or can_select_passes):
            choices, others = replace(given, include=include), list(comparisons.batches(include))
            is_same = all(
                np.array_equal(a.selected.kept, b.selected.kept) for a, b in zip(others, batches, strict=True)
            )
            yield variant(f"{include} runs", choices, family if is_same else Family.of(others, choices))

    has_losses = any(batch.selected.measured.lost.any() for batch in batches)
    yield variant(LOST_RUNS, given, Family.of(map(with_lost_runs, batches), given) if has_losses else family)

    if not all(batch.selected.measured.is_binary for batch in batches):
        choices = replace(given, statistic="mean" if given.statistic == "typical" else "typical", test="paired-t")
        yield variant(choices.statistic, choices, Family.of(batches, choices))

    for correction in get_args(Correction):
        if correction != given.correction:
            name = "no correction" if correction == "none" else correction
            yield variant(name, replace(given, correction=correction), family)

    trimmed = [
        _leave_one_out(batch, whole, given) for batch, whole in zip(batches, family.contrasts, strict=True) if whole
    ]
    for name in trimmed[0]:
        one_fewer = Family.of([each_batch[name] for each_batch in trimmed], given)
        yield f"leave one out, {name}", given, one_fewer.corrected(given, among=family)[0]


def _leave_one_out(batch: CellBatch, whole: Contrast, given: Choices) -> dict[str, CellBatch]:
    """Without the run or task that raises p most, that lowers it most, and one that changes the verdict if any does."""

    def uncorrected_verdicts(contrast: Contrast) -> np.ndarray:
        return given_significance(verdicts(contrast, given.margin), contrast.tails.p(given.alternative) <= given.alpha)

    omissions = Omissions.of(whole)
    trials = replace(whole, arms=omissions.trials)
    p = trials.tails.p(given.alternative)
    scores = {"highest p": -p, "lowest p": p}
    if given.margin is not None:
        scores["verdict"] = (uncorrected_verdicts(trials) == uncorrected_verdicts(whole)[omissions.cell]).astype(float)
    return {
        name: batch._replace(selected=batch.selected.only(omissions.lowest(score))) for name, score in scores.items()
    }


def _against(reference: ResultColumns, name: str, columns: ResultColumns) -> ResultColumns:
    """A variant's columns, with how its conclusions differ from the reference's."""
    was, now = reference["significant"], columns["significant"]
    turned = was & now & (reference["difference"] * columns["difference"] < 0)
    other_verdict = reference["verdict"] != columns["verdict"]
    notes = Notes(len(was))
    notes.add(was & ~now, "the change is no longer significant")
    notes.add(now & ~was, "the change becomes significant")
    notes.add(turned, "the change is significant in the other direction")
    notes.add_each(other_verdict, "the verdict is {} instead of {}".format, columns["verdict"], reference["verdict"])
    has_notes = columns["notes"] != ""
    notes.add(has_notes, columns["notes"][has_notes])
    return {
        "choice": name,
        **{kept: columns[kept] for kept in _KEPT},
        "flipped": is_flipped(reference, columns),
        "method": columns["method"],
        "notes": notes.column,
    }


def _table(result: pd.DataFrame) -> list[str]:
    return ["choice", "n_baseline", change_column(result), "p_adjusted", "significant", "verdict", "flipped"]


def _explain_choices(result: pd.DataFrame) -> str:
    """Say what the alternative analyses in the result do, unless their names are enough."""
    choices = set(result["choice"])
    sentences = ["Each alternative changes one choice of the original analysis."]
    sentences += [meaning for choice, meaning in _CHOICE_MEANINGS.items() if choice in choices]
    if any(str(choice).startswith("leave one out") for choice in choices):
        sentences.append(_LEFT_OUT + ", or one that changes the verdict" * ("leave one out, verdict" in choices) + ".")
    return " ".join(sentences)


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    given = result[result["choice"] == AS_GIVEN] if "choice" in result else result
    statistic = constant(given, "statistic")
    return (
        f"{subject(result, labels)}: the change{f' in the {statistic}' if statistic else ''} under alternative analyses"
    )


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    names, flips = pd.Series(row_names(result, labels), result.index), result["flipped"].astype(bool)
    comparisons, flipped = counted(names.nunique(), "comparison"), names[flips].unique().tolist()
    if not flipped:
        yield Finding(
            "The conclusions stay the same under every alternative analysis that was tried.", result.index.tolist()
        )
        return
    text = f"In {len(flipped):,} of {comparisons}, the conclusion depends on the analysis: {some_of(flipped)}."
    text = text if names.nunique() > 1 else "The conclusion depends on how the runs are analysed."
    yield Finding(text, result.index[flips].tolist())
    actions = result.loc[flips, "choice"].map(_as_action)
    for action in actions.value_counts(sort=False).nlargest(MOST_FINDINGS - 1).index:
        rows = actions.index[actions == action]
        where = f" for {some_of(names[rows].unique().tolist())}" if names.nunique() > 1 else ""
        yield Finding(f"{action} changes the conclusion{where}.", rows.tolist())


_ACTIONS = {
    "all runs": "Including the runs that ended in an error",
    "completed runs": "Counting all completed runs",
    "passed runs": "Counting only the runs that passed",
    "mean": "Comparing means",
    "typical": "Comparing typical values instead of means",
}


def _as_action(choice: str) -> str:
    if choice in CORRECTIONS or choice == "no correction":
        return "A different correction for multiple tests"
    if choice == LOST_RUNS:
        return "Assuming a poor result for each run that was lost to an error"
    if choice.startswith("leave one out"):
        return "Leaving out a single run or task"
    return _ACTIONS[choice]


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield from findings.methods(result[result["choice"] == AS_GIVEN])
    yield (
        "The comparison was repeated with one choice changed at a time: the runs included, the statistic, the "
        "correction, leaving out the most influential run or task, and giving each run that was lost to an error the "
        "worst value of its task."
    )


ANALYSIS = Analysis(
    title="The comparison under alternative analyses",
    statistic="median",
    columns={
        **COMPARISON,
        "choice": Field("Analysis", spelled_out=_CHOICE_NAMES, names_row=True, footnote=_explain_choices),
        "flipped": Field(
            "Conclusion changes",
            "The conclusion changes if the significance, direction or verdict differs from the original analysis.",
        ),
        # `choice` already says how these differ.
        "include": Field("Runs"),
        "correction": Field("Correction"),
        "statistic": Field("Statistic"),
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("sensitivity",),
)
