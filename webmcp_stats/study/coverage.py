"""Count and name the conditions, tasks and models that some runs cover, allowing for runs that lack a label."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from webmcp_stats.results.rounding import Labels, label
from webmcp_stats.results.runs import suites_share_task_names
from webmcp_stats.results.sentences import MOST_NAMED
from webmcp_stats.study.result_rows import in_order
from webmcp_stats.study.spec import Spec
from webmcp_stats.wording import counted, listed, some_of


def counted_and_named(values: list[Any], noun: str, labels: Labels) -> str:
    """Such as "2 models (Luna and Sonnet)". The names are omitted if there are too many to read."""
    names = f" ({listed([label(value, labels) for value in values])})" if len(values) <= MOST_NAMED else ""
    return counted(len(values), noun) + names


def coverage(runs: pd.DataFrame, column: str, spec: Spec) -> str:
    """The values of a label, counted and named. The text is empty unless every run has that label."""
    if runs.empty or runs[column].hasnans:
        return ""
    if column == "task" and suites_share_task_names(runs):
        return counted(len(runs[["suite", "task"]].drop_duplicates()), "task")
    return counted_and_named(in_order(runs[column], spec.order.get(column, ())), column, spec.labels)


def missing_labels(runs: pd.DataFrame, columns: list[str]) -> Iterator[str]:
    """A sentence for each of these labels that only some of the runs have."""
    for column in columns:
        if 0 < (missing := int(runs[column].isna().sum())) < len(runs):
            yield (
                f"The {column} is not recorded for {missing:,} of the {len(runs):,} runs, and the other runs have "
                f"{counted(runs[column].nunique(), column)}."
            )


def task_source(runs: pd.DataFrame, labels: Labels) -> str:
    """A sentence that names the benchmark, or an empty string if no run records its suite."""
    named = runs[runs["suite"].notna()]
    if named.empty or runs["task"].isna().all():
        return ""
    suites = some_of([label(suite, labels) for suite in named["suite"].unique()])
    covers_all = runs["task"].isin(named["task"].dropna()).all()
    return f"{'The' if covers_all else 'Some of the'} tasks come from {suites}."
