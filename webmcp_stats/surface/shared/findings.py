"""Helpers for the findings of the tool analyses: a sentence for each arm, and ranges in words."""

from collections.abc import Callable, Iterator

import pandas as pd

from webmcp_stats.analysis.shared.cells import find_cells
from webmcp_stats.analysis.shared.sentences import MOST_FINDINGS
from webmcp_stats.render.declaration import Finding
from webmcp_stats.render.fields import constant
from webmcp_stats.render.numbers import Labels, percent, quantity
from webmcp_stats.render.results import by_of, cell_names, span, subject
from webmcp_stats.wording import some_of

TOKENIZER_SENTENCE = "Text was measured with the o200k_base tokenizer. Other tokenizers give different counts."
_WITHIN_AN_ARM = ("suite", "task", "repeat", "run_id", "tool", "url", "item", "page")


def findings_by_arm(
    result: pd.DataFrame, labels: Labels, describe: Callable[[pd.DataFrame, Labels], str]
) -> Iterator[Finding]:
    """Write a separate finding for each arm. `describe` completes a sentence that starts like "In baseline,"."""
    arms = each_arm(result, labels)
    n_described = MOST_FINDINGS if len(arms) <= MOST_FINDINGS else MOST_FINDINGS - 1
    for name, rows in arms[:n_described]:
        yield Finding(in_arm(name, describe(rows, labels)), rows.index.tolist())
    if rest := arms[n_described:]:
        text = f"The table also has {some_of([name for name, _ in rest])}."
        yield Finding(text, [row for _, rows in rest for row in rows.index])


def in_arm(name: str, clause: str) -> str:
    """A sentence about one arm, or about all the data if the arm has no name."""
    return f"In {name}, {clause}" if name else clause[0].upper() + clause[1:]


def each_arm(result: pd.DataFrame, labels: Labels) -> list[tuple[str, pd.DataFrame]]:
    """Return the name and the rows of each arm. The name is empty if no column names the arms.

    The arms are named by the `by` columns, except those for a task, a tool or a page. Models count as arms only if no
    other column varies.
    """
    names = [name for name in by_of(result) if name not in _WITHIN_AN_ARM]
    others = [name for name in names if name != "model"]
    if others and constant(result, "on") != "model" and find_cells(result, others).size > 1:
        names = others
    arms = find_cells(result, names)
    arm_names = cell_names(arms.keys, names, labels) if names else [""]
    return [(arm_names[code], result[arms.codes == code]) for code in pd.unique(arms.codes)]


def caption_with_runs(text: str) -> Callable[[pd.DataFrame, Labels], str]:
    """Make a caption from `text`, followed by the arms and the included runs if the result names them."""

    def caption(result: pd.DataFrame, labels: Labels) -> str:
        return ", ".join(filter(None, [text, subject(result.drop(columns="metric", errors="ignore"), labels)]))

    return caption


def rounded_tokens(value: float, *, signed: bool = False) -> str:
    """A mean of tokens, as a whole number."""
    return quantity(value if pd.isna(value) else round(value), signed=signed)


def token_span(values: "pd.Series[float]") -> str:
    """Such as "4,970 to 6,580 tokens"."""
    return f"{span(values.round())} tokens"


def percent_span(shares: "pd.Series[float]") -> str:
    """Such as "67.2% to 76.0%", or a single percentage if both ends are the same after rounding."""
    return " to ".join(dict.fromkeys(percent(share) for share in (shares.min(), shares.max())))
