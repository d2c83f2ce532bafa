"""Compare conditions, or models, in each cell."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons import findings
from webmcp_stats.analyses.comparisons.lost_runs import check_lost_runs
from webmcp_stats.analyses.comparisons.procedure import Choices, Family, read_comparisons
from webmcp_stats.errors import warn
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns
from webmcp_stats.results.declaration import Analysis
from webmcp_stats.results.estimate_fields import COMPARISON, change_column, has_any, interruption_columns
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, has_values
from webmcp_stats.results.option_checks import metric_names, resampling
from webmcp_stats.results.pairing import Comparisons, Treatments
from webmcp_stats.results.runs import FEW_TASKS, Runs
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.stats.contrast import PooledTest, Scope, Statistic
from webmcp_stats.stats.corrections import Correction
from webmcp_stats.stats.ranks import Alternative
from webmcp_stats.stats.samples import Floats
from webmcp_stats.wording import listed, some_of

BY = Default(("task", "model"))


@declared
def compare(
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
    """Test whether a metric differs between arms in each cell, and say by how much.

    A cell of one task compares medians, by the exact Mann-Whitney test with ties, or rates, by Fisher's exact
    test. In a cell of several tasks the task is the unit, and one paired t statistic gives the typical task's
    change, its interval and its p. Tasks are paired by name, and by model too where the arms share models.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    baseline : optional
        A value of column `on`. Without it, every pair of arms is compared.
    treatment : optional
        One or several other values of that column. Without it, every other arm is compared with the baseline.
    metric : str or list of str
        Any numeric or true/false column. Several give a block of rows each.
    on : str
        The column that names the arms. With "model", the default `by` is task and condition.
    by : str or list of str
        The columns that make a cell. Leave out "task" to pool the tasks. The default leaves out the model if the
        arms ran different models.
    include : {"completed", "passed", "all"}
        Which runs count. "completed" leaves out only infrastructure errors.
    statistic : {"typical", "mean"}
        "typical" is the median in one task and the geometric mean over several, for which a few zeros are raised to
        their task's smallest positive value. It is the mean for `score`, and with negative values or many zeros.
        "mean" estimates and tests the change in the mean, which is the change in the bill.
    cluster : str, optional
        A column that groups related tasks, such as their site. The group is then the unit, and the default `by`
        pools the tasks.
    scope : {"similar-tasks", "these-tasks"}
        What a cell of several tasks is about. "similar-tasks" treats the tasks as a sample, so the answer carries over
        to other tasks like them. "these-tasks" is about this fixed suite, in which only the repeats are random. It has
        more power, needs at least 3 repeats, and makes the default `by` pool the tasks.
    weights : str, optional
        A numeric column weighs the runs. A text column gives each of its groups the same weight. The default `by` then
        pools the tasks.
    planned_repeats : int, optional
        The most repeats that you will run. You may then call this after every repeat and stop whenever you like,
        because p and the intervals allow for all the looks. Only repeats that are complete for every task count.
    alternative : {"two-sided", "greater", "less"}
        "greater" asks whether the treatment is higher. Intervals are always two-sided.
    correction : {None, "holm", "discrete-holm", "bonferroni", "hochberg", "bh", "by"}
        One call is one family, with all its cells, metrics and pairs of arms.
    alpha : float
        A cell is significant where its adjusted p is at most this.
    margin : float, optional
        The change that matters, as a fraction of the baseline. Gives each cell a verdict.
    test : {"paired-t", "signed-rank", "stratified"}
        For cells of several tasks. The two rank tests report the medians of the pooled runs. Their p is missing
        if the design would make false positives more frequent than `alpha`.
    confidence : float
        The level of the intervals.
    resamples, seed : int
        Of the bootstrap. Small cells are enumerated, and ignore both.

    Returns
    -------
    DataFrame
        A row for each metric, pair of arms and cell. `statistic` names what `estimate_baseline` and
        `estimate_treatment` are. `difference` and `change` compare those, and `mean_change` the means; each has
        `_low` and `_high`. `change_confidence` is the level that the interval really has. Then come `p`,
        `p_adjusted`, `significant` and `verdict`, and the counts of runs, tasks, and lost, capped and disrupted runs.
        `depends_on_lost_runs` marks a cell in which one arm lost more runs to errors than the other, and whose
        conclusion does not survive the "lost runs" row of `sensitivity`. For `passed`, `difference_from_limits` is the
        part of the difference that comes from runs that failed at a cap.

        `scope` records the scope, and `weighted_by` any weights. With `planned_repeats`, `look` is the number of
        complete repeats, `look_alpha` the nominal level that it is tested at, and `repeats_beyond_plan` any excess.

    Warns
    -----
    ResultWarning
        If no outcome could have made any cell significant, or if more repeats were run than planned.

    References
    ----------
    .. [1] Mann and Whitney (1947). On a test of whether one of two random variables is stochastically larger
       than the other. Annals of Mathematical Statistics 18, 50-60.
    .. [2] Student (1908). The probable error of a mean. Biometrika 6, 1-25.
    .. [3] Fieller (1954). Some problems in interval estimation. Journal of the Royal Statistical Society B 16,
       175-185.
    .. [4] Hall (1988). On symmetric bootstrap confidence intervals. Journal of the Royal Statistical Society B
       50, 35-45.
    .. [5] Bonett and Price (2012). Adjusted Wald confidence interval for a difference of binomial proportions
       based on paired data. Journal of Educational and Behavioral Statistics 37, 479-488.
    .. [6] MacKinnon, Nielsen and Webb (2023). Fast and reliable jackknife and bootstrap methods for
       cluster-robust inference. Journal of Applied Econometrics 38, 671-694.
    .. [7] Price and Bonett (2004). An improved confidence interval for a linear function of binomial proportions.
       Computational Statistics and Data Analysis 45, 449-456.
    .. [8] Jennison and Turnbull (2000). Group Sequential Methods with Applications to Clinical Trials, chapters 7
       and 9.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.compare(ws.example(), "baseline", "delta-rerun", correction="discrete-holm", margin=0.04)
    >>> result.loc[result["significant"], ["task", "model", "p_adjusted", "verdict"]]
           task              model  p_adjusted verdict
    0  discover   claude-haiku-4-5    0.047619  within
    2  discover  openai/gpt-6-luna    0.047619  within
    7  traverse      glm-5.3-flash    0.047619  within
    >>> pooled = ws.compare(ws.example("windtunnel"), "cu-claude", "wm-claude", by="model")
    >>> pooled[["change", "change_low", "change_high", "mean_change"]].round(3)
       change  change_low  change_high  mean_change
    0  -0.884      -0.913       -0.846       -0.929
    """
    how = resampling(confidence, resamples, seed)
    choices = Choices(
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
    comparisons, choices = read_comparisons(data, baseline, treatment, metric_names(metric), on, by, choices)
    family = Family.of(comparisons.batches(include), choices, keeps_contrasts=correction == "discrete-holm")
    columns, best_p = family.corrected(choices)
    columns |= check_lost_runs(family, comparisons.batches(include), columns, choices)
    if choices.look is None or choices.look.repeats == choices.look.planned:
        _warn_if_futile(columns, best_p, comparisons, choices)
    return family.table(columns | _family_columns(family, choices), choices)


def _family_columns(family: Family, choices: Choices) -> ResultColumns:
    """Give rows that were corrected together one name, so that a stack of results can tell its families apart."""
    if choices.correction == "none":
        return {"family_id": None, "family_size": np.nan}
    p = family.columns["p"]
    tests = family.keys.assign(**family.names, include=choices.include, correction=choices.correction, p=p)
    digest = hashlib.sha256(tests.to_csv(float_format="%.6g").encode())
    return {"family_id": f"family-{digest.hexdigest()[:8]}", "family_size": np.count_nonzero(~np.isnan(p))}


def _warn_if_futile(columns: ResultColumns, best_p: Floats, comparisons: Comparisons, choices: Choices) -> None:
    runs, is_tested = comparisons.runs, ~np.isnan(columns["p"])
    pooled_by = [name for name in runs.by if name not in ("task", "suite")]
    if not is_tested.any():
        message = _why_untested(columns, runs, comparisons.metrics)
    elif (np.maximum(columns["n_baseline"], columns["n_treatment"])[is_tested] == 1).all():
        advice = f"pair the tasks with by={pooled_by!r}, or repeat each run" if "task" in runs.by else "repeat each run"
        notes = Notes.after(columns["notes"])
        notes.add(is_tested, f"one run per arm: {advice}")
        columns["notes"] = notes.column
        message = f"Every comparison has one run per arm, so none can be significant. Instead, {advice}."
    elif choices.alpha < np.nanmin(best_p) and (columns["p_min"] < 1).any():
        message = (
            f"This design cannot reach significance{choices.under}: the smallest possible p is "
            f"{np.nanmin(best_p):.2g}, and alpha is {choices.alpha:g}. Use `plan` to find how many runs are needed."
        )
        if "task" in runs.by and runs.cells.keys["task"].nunique() > FEW_TASKS:
            message += f" To test all the tasks together, pass by={pooled_by!r}."
    else:
        return
    warn(message)


def _why_untested(columns: ResultColumns, runs: Runs, metrics: Sequence[str]) -> str:
    if (columns["tasks"] > 0).any():
        return "No comparison could be tested. The `notes` column says why."
    has_value = runs.frame[list(metrics)].notna().any(axis=1).to_numpy()
    if lacking := [repr(name) for arm, name in enumerate(runs.arm_names) if not has_value[runs.arm == arm].any()]:
        example = ", such as metric='passed'" if "passed" not in metrics and has_values(runs.frame, "passed") else ""
        cause = f"no run of {some_of(lacking)} records {listed(metrics)}"
        return f"Nothing was tested, because {cause}. Choose another metric{example}."
    if "model" in runs.by and runs.frame["model"].nunique() > 1:
        others = [name for name in runs.by if name != "model"]
        return f"No row has runs of both arms. If the arms ran different models, compare them with by={others!r}."
    return "No row has runs of both arms, so nothing was tested. Check `by`, `include` and the metric."


def _table(result: pd.DataFrame) -> list[str]:
    sizes = ["tasks"] if has_any(result, "tasks", above=1) else []
    sizes += ["n_baseline", *interruption_columns(result)]
    tests = ["p"] if constant(result, "correction") == "none" else ["p", "p_adjusted"]
    return [*sizes, "estimate_baseline", "estimate_treatment", change_column(result), *tests, "verdict"]


ANALYSIS = Analysis(
    title="The comparison",
    statistic="median",
    columns=COMPARISON,
    table=_table,
    caption=findings.caption,
    findings=findings.findings,
    methods=findings.methods,
    figures=("comparison", "tasks", "distribution"),
)
