"""Decide whether to adopt a change: is it better, and no worse where that matters?"""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons.criteria import Criterion, judge
from webmcp_stats.analyses.comparisons.decision_text import ANALYSIS as ANALYSIS
from webmcp_stats.analyses.comparisons.procedure import Choices, read_comparisons
from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import result_table, stack
from webmcp_stats.results.inclusion import INCLUSION_COLUMNS
from webmcp_stats.results.inputs import Data, Names, as_list, column_names, has_values, take
from webmcp_stats.results.option_checks import Best, check_fraction, resampling, usual_best
from webmcp_stats.results.row_runs import label_text
from webmcp_stats.stats.contrast import Scope

# The column that names the arms when the baseline's runs and the treatment's come from two datasets.
_SIDE = "dataset"
_LABELS = ("condition", "model", "suite", "task")
_CONTEXT = ("repeat", "limit", "disruption", "input_tokens", "cache_read_tokens")


@declared
def decide(
    data: Data,
    baseline: object = None,
    treatment: object = None,
    *,
    improve: Names | None = None,
    protect: Mapping[str, float] | None = None,
    best: Mapping[str, Best] | None = None,
    on: str = "condition",
    by: Names = (),
    cluster: str | None = None,
    scope: Scope = "similar-tasks",
    planned_repeats: int | None = None,
    confidence: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Decide whether to adopt a change, from metrics that must improve and metrics that must not get much worse.

    A criterion is met when the whole confidence interval of its change lies on the acceptable side of its bound. The
    decision is "adopt" if every criterion is met, "reject" if any has failed, and otherwise "undecided". Spending is
    judged by its mean, since that is the bill.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    baseline
        A value of column `on`. It may instead be a Dataset or DataFrame of earlier runs, and then all of `data` is the
        treatment.
    treatment : optional
        Another value of that column. It is needed only if the data has more than two arms.
    improve : str or list of str, optional
        The metrics that must get better, such as cost_usd.
    protect : dict, optional
        The metrics that may not get worse by more than a share of the baseline's value. With 0.1 for `passed`, a pass
        rate of 80% may fall to 72%. With `protect` alone, the decision is a regression gate.
    best : dict, optional
        Whether "high" or "low" values are better, for each metric of your own. High is better for `passed` and
        `score`, and low for the other standard columns.
    on : str
        The column that names the arms.
    by : str or list of str
        Gives a separate decision for each value of these columns, such as each model.
    cluster : str, optional
        A column that groups related tasks, such as their site. The group is then the unit.
    scope : {"similar-tasks", "these-tasks"}
        Whether the decision is about tasks like these, or about this fixed suite alone. The latter needs 3 repeats,
        but usually far fewer tasks.
    planned_repeats : int, optional
        The most repeats that you will run. With it, you may decide after every repeat and stop at the first answer.
    confidence : float
        The level of the two-sided intervals. At 0.95, the chance of wrongly adopting is about 2.5% or less.
    resamples, seed : int
        As in `compare`.

    Returns
    -------
    DataFrame
        A row for each cell and metric. `criterion` is "improve" or "protect", and `bound` is the change that the
        interval from `change_low` to `change_high` must clear. `outcome` is "met", "failed" or "open", and `decision`
        is the same in all rows of a cell. For an open criterion, `more_tasks` or `more_repeats` is about how many
        would settle it if the estimate stayed the same. If the runs themselves prevent an answer, `blocked_by` is
        "no-runs", "missing-tasks", "too-few-runs", "lost-runs" or "zero-rates". The counts and estimates are as in
        `compare`.

    Notes
    -----
    Adopting needs no correction, because every criterion must hold. Rejecting uses Bonferroni's correction over the
    criteria. An outcome must also hold when each run that was lost to an error, or whose value is unknown, is given
    the worst value of its task. No criterion is met while the treatment lacks some of the baseline's tasks.

    References
    ----------
    .. [1] Berger (1982). Multiparameter hypothesis testing and acceptance sampling. Technometrics 24, 295-300.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> result = ws.decide(data, "cu-claude", "wm-claude", improve="cost_usd", protect={"passed": 0.05})
    >>> result[["metric", "outcome", "decision"]]
         metric outcome decision
    0  cost_usd     met    adopt
    1    passed     met    adopt
    """
    criteria = _read_criteria(improve, protect, best, column_names(data))
    metrics = [criterion.metric for criterion in criteria]
    how = resampling(confidence, resamples, seed)
    choices = Choices("completed", "mean", cluster, how, scope=scope, planned_repeats=planned_repeats)
    if isinstance(baseline, Dataset | pd.DataFrame):
        if treatment is not None:
            raise OptionError("The baseline is a dataset, so all of the data is the treatment. Leave out `treatment`.")
        data = _side_by_side(baseline, data, metrics, [*as_list(by), *as_list(cluster)])
        on, baseline, treatment = _SIDE, "baseline", "treatment"
    if baseline is None:
        raise OptionError("Name the baseline: the arm that the change would replace.")

    comparisons, choices = read_comparisons(data, baseline, treatment, metrics, on, as_list(by), choices)
    if len(comparisons.pairs) > 1:
        raise OptionError(f"A decision is about one treatment, but there are several in column {on!r}. Name one.")
    batches = list(comparisons.batches(choices.include))
    judged = [judge(each, batch, choices, len(criteria)) for each, batch in zip(criteria, batches, strict=True)]

    outcomes = np.array([columns["outcome"] for columns in judged])
    cases = [(outcomes == "failed").any(axis=0), (outcomes == "met").all(axis=0)]
    shared = {"decision": np.select(cases, ["reject", "adopt"], "undecided").astype(object), "criteria": len(criteria)}
    tables = [
        result_table(batch.selected.runs.cells.keys, batch.names | choices.settings() | columns | shared | {"on": on})
        for batch, columns in zip(batches, judged, strict=True)
    ]
    by_cell = np.arange(outcomes.size).reshape(outcomes.shape).T.ravel()
    return stack(tables).take(by_cell).reset_index(drop=True)


def _read_criteria(
    improve: Names | None, protect: Mapping[str, float] | None, best: Mapping[str, Best] | None, known: Sequence[str]
) -> list[Criterion]:
    for name, given, example in (("protect", protect, "{'passed': 0.1}"), ("best", best, "{'rating': 'high'}")):
        if given is not None and not isinstance(given, Mapping):
            raise OptionError(f"`{name}` must give a value for each metric, as in {name}={example}, not {given!r}.")
    margins = dict.fromkeys(as_list(improve), 0.0)
    for metric, margin in (protect or {}).items():
        if metric in margins:
            raise OptionError(f"{metric!r} is in both `improve` and `protect`. Keep it in one of them.")
        check_fraction(f"The margin of {metric!r} in `protect`", margin, 0.1)
        margins[metric] = float(margin)
    if not margins:
        raise OptionError("Say what to decide on, with improve='cost_usd', protect={'passed': 0.1} or both.")
    for metric in margins:
        check_choice("metric", metric, known)
    for metric, end in (best or {}).items():
        check_choice("metric in `best`", metric, list(margins))
        check_choice("value of `best`", end, get_args(Best))
    return [Criterion(metric, _best_of(metric, best or {}), margin) for metric, margin in margins.items()]


def _best_of(metric: str, best: Mapping[str, Best]) -> Best:
    end = best.get(metric) or usual_best(metric)
    if end is None:
        raise OptionError(
            f"Say whether high or low values of {metric!r} are better, as in best={{{metric!r}: 'high'}}."
        )
    return end


def _side_by_side(baseline: Data, treatment: Data, metrics: Sequence[str], keys: Sequence[str]) -> pd.DataFrame:
    """The runs of two datasets in one table. Conditions and models that both have are paired, as tasks are."""
    frames = []
    for side, data in (("baseline", baseline), ("treatment", treatment)):
        for name in (*metrics, *keys):
            check_choice(f"column of the {side}", name, column_names(data))
        frame = take(data, [*metrics, *keys, *_LABELS, *_CONTEXT, *INCLUSION_COLUMNS])
        # A store holds the task 7 as text, where a DataFrame may hold a number.
        labels = {
            name: frame[name].astype("category").map(label_text, na_action="ignore").astype("str")
            for name in (*_LABELS, *keys)
            if has_values(frame, name)
        }
        frames.append(frame.assign(**labels, **{_SIDE: side}))
    both = pd.concat(frames, ignore_index=True)
    # If each dataset has one condition, that is only another name for the arm.
    is_redundant = "condition" in both and (both.groupby(_SIDE)["condition"].nunique(dropna=False) == 1).all()
    return both.drop(columns="condition") if is_redundant and "condition" not in keys else both
