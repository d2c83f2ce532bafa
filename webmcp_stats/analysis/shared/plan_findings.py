"""A plan as readers see it: its columns, its table, its caption, its findings and its methods."""

from collections.abc import Iterator

import pandas as pd

from webmcp_stats.analysis.shared.fields import has_any
from webmcp_stats.analysis.shared.sentences import MOST_FINDINGS, metric_name
from webmcp_stats.render.declaration import Field, Finding
from webmcp_stats.render.fields import constant, signed_percent
from webmcp_stats.render.numbers import Labels, level, percent
from webmcp_stats.render.results import row_names, span, subject
from webmcp_stats.wording import counted, some_of

_MOST_POWERS_SHOWN = 5

COLUMNS = {
    "change": Field("Change", format=signed_percent, is_setting=True),
    "target_power": Field("Target power", format=level, is_setting=True),
    "n_pilot": Field("Pilot runs"),
    "tasks": Field("Pilot tasks"),
    "repeats": Field("Repeats", "Repeats are the runs of each task with each model, in each arm.", names_row=True),
    "power": Field("Power now", "Power is the chance of detecting the change if it is real.", percent),
    "tasks_needed": Field("Tasks needed"),
    "runs_needed": Field("Runs needed", "The runs needed are those of each arm, over all its models."),
    "runs_floor": Field("Floor", "With fewer runs per arm than the floor, no outcome is significant."),
    "repeat_share": Field(
        "Removable", "Removable is the share of the variance at one repeat that more repeats can remove.", percent
    ),
    "power_at_{}": Field("At {}", "At 10 is the power with 10 runs per arm, or with 10 tasks.", percent),
}


def table(result: pd.DataFrame) -> list[str]:
    if has_any(result, "repeats"):
        return ["repeats", "tasks_needed", "runs_needed", "tasks", "power", "repeat_share"]
    sizes = [name for name in result.columns if str(name).startswith("power_at_")]
    shown = sorted(sizes, key=lambda name: int(name.rpartition("_")[2]))
    if len(shown) > _MOST_POWERS_SHOWN:
        shown = ["power_at_10", "power_at_30", "power_at_100"]
    return ["n_pilot", "power", "runs_needed", "runs_floor", *shown]


def caption(result: pd.DataFrame, labels: Labels) -> str:
    change, power = constant(result, "change"), constant(result, "target_power")
    aim = f" to detect {signed_percent(change)} with {level(power)} power" if change and power else ""
    return f"{subject(result, labels)}: {'tasks and runs' if has_any(result, 'repeats') else 'runs'} per arm{aim}"


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    first = result.iloc[0]
    aim = (
        f"Detecting a change of {signed_percent(first['change'])} in the {metric_name(first['metric'], labels)} "
        f"with {level(first['target_power'])} power"
    )
    names, is_planned = pd.Series(row_names(result, labels), result.index), result["runs_needed"].notna()
    of_runs, of_tasks = (result[is_planned & rows] for rows in (result["repeats"].isna(), result["repeats"].notna()))
    if len(of_runs):
        most = names[of_runs.index].iloc[int(of_runs["runs_needed"].argmax())]
        hardest = f", and the most in {most}" if of_runs["runs_needed"].nunique() > 1 else ""
        yield Finding(f"{aim} takes {span(of_runs['runs_needed'])} runs per arm{hardest}.", of_runs.index.tolist())
    for name, rows in list(of_tasks.groupby(names[of_tasks.index], sort=False))[: MOST_FINDINGS - 2]:
        where = "" if names.nunique() == 1 else f" in {name}"
        yield Finding(f"{aim}{where} takes {_tasks_or_repeats(rows)}", rows.index.tolist())
    if unplanned := [name for name in names.unique() if name not in set(names[is_planned])]:
        yield Finding(f"The pilot gives no plan for {some_of(unplanned)}.", names.index[names.isin(unplanned)].tolist())


def _tasks_or_repeats(rows: pd.DataFrame) -> str:
    ends = rows.loc[rows["repeats"].isin([rows["repeats"].min(), rows["repeats"].max()])]
    options = [
        f"{counted(row.tasks_needed, 'task')} with {counted(row.repeats, 'repeat')}" for row in ends.itertuples()
    ]
    share = rows["repeat_share"].iloc[0]
    advice = "so more tasks help more than more repeats" if share < 0.5 else "so repeats help if new tasks are costly"
    removable = "" if pd.isna(share) else f" Repeats can remove {percent(share)} of the variance, {advice}."
    return f"{', or '.join(options)}.{removable}"


def methods(result: pd.DataFrame) -> Iterator[str]:
    if result["repeats"].isna().any():
        yield "The power within one task was that of the exact test, for a treatment that scales every run alike."
    if result["repeats"].notna().any():
        yield "The power over several tasks was that of paired t, from the pilot's variances between and within tasks."
    yield "Each power was averaged over the spreads, or the rates, that could have given the pilot."
    if (result["correction"] != "none").any():
        yield "A correction was counted at its strictest, as if only one cell changed."
