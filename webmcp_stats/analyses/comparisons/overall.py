"""Give one change over every task and model."""

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons import findings
from webmcp_stats.analyses.comparisons.lost_runs import check_lost_runs
from webmcp_stats.analyses.comparisons.procedure import Choices, Family, read_comparisons
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import ResultColumns, stack
from webmcp_stats.results.declaration import Analysis, Field
from webmcp_stats.results.estimate_fields import COMPARISON, change_column, interruption_columns
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names, as_list
from webmcp_stats.results.option_checks import metric_names, resampling
from webmcp_stats.results.pairing import CellBatch, Selected, Treatments
from webmcp_stats.stats.arms import combined
from webmcp_stats.stats.contrast import Scope, Statistic


@declared
def overall(
    data: Data,
    baseline: object = None,
    treatment: Treatments = None,
    *,
    metric: Names = "tokens",
    on: str = "condition",
    by: Names = (),
    include: Include = "completed",
    statistic: Statistic = "typical",
    cluster: str | None = None,
    scope: Scope = "similar-tasks",
    weights: str | None = None,
    planned_repeats: int | None = None,
    confidence: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """The typical task's change over every task and model, with its interval and its p.

    This is the paired procedure of `compare`, with the tasks pooled. Tasks weigh equally, and so do the models
    within a task. Where a row has one task and several models, as with by="task", the model is the unit.

    Parameters
    ----------
    data, baseline, treatment, metric, on, include, statistic, cluster, scope, weights, planned_repeats, \
confidence, resamples, seed
        As in `compare`.
    by : str or list of str
        Gives a change for each value of these columns, such as each model or each tier of tasks.

    Returns
    -------
    DataFrame
        The columns of `compare`, but for those of a correction and a verdict. It adds `ratio`, which is the change
        plus 1, with `_low` and `_high`, and counts the `models` and the `cells`, which are the pairs of a task and a
        model, with `cells_lower` and `cells_higher`.

    References
    ----------
    .. [1] Student (1908). The probable error of a mean. Biometrika 6, 1-25.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.overall(ws.example(), "baseline", "delta-rerun")[["cells", "ratio"]].round(3)
       cells  ratio
    0      9  1.023
    """
    choices = Choices(
        include,
        statistic,
        cluster,
        resampling(confidence, resamples, seed),
        alpha=1 - confidence,
        scope=scope,
        weights=weights,
        planned_repeats=planned_repeats,
    )
    comparisons, choices = read_comparisons(data, baseline, treatment, metric_names(metric), on, as_list(by), choices)
    return stack([_overall(batch, choices) for batch in comparisons.batches(include, always_pairs_strata=True)])


def _overall(batch: CellBatch, choices: Choices) -> pd.DataFrame:
    family = Family.of([batch], choices)
    columns = {name: values for name, values in family.columns.items() if name != "verdict"}
    conclusions = family.corrected(choices)[0] | {"notes": columns["notes"]}
    columns |= check_lost_runs(family, [batch], conclusions, choices, always_pairs_strata=True)
    ratios = {f"ratio{end}": columns[f"change{end}"] + 1 for end in ("", "_low", "_high")}
    ratios["ratio_confidence"] = columns["change_confidence"]
    return family.table(_count_cells(batch.selected, columns, choices) | ratios | columns, choices)


def _count_cells(selected: Selected, columns: ResultColumns, choices: Choices) -> ResultColumns:
    """Count the pairs of a task and a model, and those that went each way, by taking each as a task of its own."""
    arms, runs = selected.arms, selected.runs
    task = combined(arms.labels.task, arms.labels.stratum)
    apart = choices.contrast(selected._replace(arms=arms._replace(labels=arms.labels._replace(task=task, unit=task))))
    differences, is_one = apart.task_differences, apart.tasks == 1
    models = runs.mixed.get("model", np.zeros_like(runs.arm))
    return {
        "models": runs.count_distinct(models, selected.kept & (runs.arm == 0)),
        "cells": apart.tasks,
        "cells_lower": np.where(is_one, columns["tasks_lower"], differences.total(differences.values < 0)).astype(int),
        "cells_higher": np.where(is_one, columns["tasks_higher"], differences.total(differences.values > 0)).astype(
            int
        ),
    }


def _table(result: pd.DataFrame) -> list[str]:
    sizes = ["tasks", "cells_lower", *interruption_columns(result)]
    return [*sizes, "estimate_baseline", "estimate_treatment", change_column(result), "p"]


ANALYSIS = Analysis(
    title="The overall change",
    statistic="geometric mean",
    columns={
        **COMPARISON,
        "models": Field("Models"),
        "cells": Field("Combinations", "Combinations counts the pairs of a task and a model that were compared."),
        "cells_lower": Field(
            "Lower in",
            footnote="“Lower in” counts the combinations of task and model in which the treatment is lower.",
            out_of="cells",
        ),
        "cells_higher": Field("Higher in", out_of="cells"),
        "ratio": Field("Ratio", "The ratio is the treatment's value divided by the baseline's."),
    },
    table=_table,
    caption=findings.caption,
    findings=findings.overall_findings,
    methods=findings.methods,
    figures=("comparison", "tasks"),
)
