"""A ranking as readers see it: its columns, its table, its caption, its findings and its methods."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from webmcp_stats.analysis.shared.fields import CLUSTER, estimate_format, has_any
from webmcp_stats.analysis.shared.sentences import MOST_FINDINGS, metric_name, shared_methods, unit_of
from webmcp_stats.render.declaration import Field, Finding
from webmcp_stats.render.disruptions import DISRUPTED
from webmcp_stats.render.fields import constant
from webmcp_stats.render.numbers import Labels, label, level
from webmcp_stats.render.results import by_of, cell_names, subject, with_interval
from webmcp_stats.wording import counted, some_of

_UNEVEN = "The order comes from comparing each pair on the tasks and models that both ran, and not from the estimates"


def table(result: pd.DataFrame) -> list[str]:
    is_uneven = {"tasks", "tasks_shared"} <= set(result.columns) and (result["tasks_shared"] < result["tasks"]).any()
    sizes = ["tasks", *(["tasks_shared"] if is_uneven else []), "n"]
    return [
        "rank",
        "rank_best",
        "rank_worst",
        "estimate",
        *sizes,
        *(name for name in ("n_limited", "n_disrupted") if has_any(result, name)),
    ]


def caption(result: pd.DataFrame, labels: Labels) -> str:
    statistic, best, confidence = (constant(result, name) for name in ("statistic", "best", "confidence"))
    order = f", where rank 1 is the {best}est" if best else ""
    together = f". With {level(confidence)} confidence, every arm's true rank lies in the range shown"
    together = together if confidence else ""
    is_passed = constant(result, "metric") == "passed"
    what = "pass rate" if is_passed else statistic or "estimate"
    about = subject(result.drop(columns="metric") if is_passed else result, labels)
    ranked = f"arms ranked by their {what}{order}"
    if has_any(result, "is_uneven"):
        together = f". {_UNEVEN}{together}"
    return (f"{ranked}, {about}".rstrip(", ") if is_passed else f"{about}: {ranked}") + together


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    on, ranked = result["on"].iloc[0], result.dropna(subset="rank")
    if ranked.empty:
        yield Finding("No arm has runs to rank.", result.index.tolist())
        return
    by = [name for name in by_of(result) if name != on]
    rankings = list(ranked.groupby(np.array(cell_names(ranked, by, labels)), sort=False))
    for cell, rows in rankings[:MOST_FINDINGS]:
        sentences = _of_one_ranking(rows, on, f"For {cell}, among" if by else "Among", labels)
        yield from sentences if len(rankings) == 1 else [next(sentences)]


def _of_one_ranking(rows: pd.DataFrame, on: str, opening: str, labels: Labels) -> Iterator[Finding]:
    def names(some: pd.DataFrame, joined_by: str = "or") -> str:
        text = some_of([label(arm, labels) for arm in some[on]])
        return f" {joined_by} ".join(text.rsplit(" and ", 1)) if len(some) > 1 else text

    rows = rows.sort_values("rank", kind="stable")
    first, arms = rows.iloc[0], len(rows)
    name = metric_name(first["metric"], labels)
    what = name if first["statistic"] == "rate" else f"{first['statistic']} {name}"
    leaders, trailers = rows[rows["rank_best"] == 1], rows[rows["rank_worst"] == arms]
    top = rows[rows["rank"] == first["rank"]]
    amount = with_interval(rows, 0, "estimate").replace(" (", f"{unit_of(first['metric'])} (", 1)
    text = f"{opening} {counted(arms, 'arm')}, {names(top, 'and')} "
    if first["is_uneven"]:
        text += f"{'comes' if len(top) == 1 else 'come'} first in {name}. {_UNEVEN}"
    else:
        text += f"{'has' if len(top) == 1 else 'have'} the best {what}, at {amount}"
    contenders = "any of the arms" if len(leaders) == arms else names(leaders)
    outlook = "No other arm could be first" if len(leaders) == 1 else f"The data allows {contenders} to be first"
    yield Finding(f"{text}. {outlook}.", leaders.index.tolist())
    if 0 < len(trailers) < arms:
        ending = "is last" if len(trailers) == 1 else "could be last"
        yield Finding(f"By the same tests, {names(trailers)} {ending}.", trailers.index.tolist())


def methods(result: pd.DataFrame) -> Iterator[str]:
    if (result["tasks"] > 1).any():
        yield "For a ranking, every pair of arms was compared by a paired t test on the tasks that both had run."
    if (result["tasks"] == 1).any():
        yield "For a ranking within one task, every pair of arms was compared by a permutation test of their runs."
    yield "All the pairs of a ranking were corrected together by Holm's method."
    yield "An arm's best rank was 1 plus the arms that beat it, and its worst rank followed from those that it beat."
    yield from shared_methods(result)


def _estimate_heading(result: pd.DataFrame, _labels: Labels) -> str:
    return str(constant(result, "statistic") or "estimate").capitalize()


_RANGE = "An arm's true rank lies between its best and its worst, for all arms at once at the table's confidence level."
COLUMNS = {
    "best": Field("Best end", is_setting=True),
    "n_limited": Field("Capped", "A capped run was stopped by a limit on turns, time or tokens."),
    **DISRUPTED,
    "tasks": Field("Tasks"),
    "tasks_shared": Field("Shared", "Shared is the fewest tasks that the arm has in common with another."),
    "estimate": Field(_estimate_heading, "Every task weighs the same in an estimate.", format_by_row=estimate_format),
    "is_uneven": Field("Uneven", "In an uneven ranking, the arms did not all run the same tasks and models."),
    "rank": Field("Rank"),
    "rank_best": Field("At best", _RANGE),
    "rank_worst": Field("At worst", _RANGE),
    **CLUSTER,
}
