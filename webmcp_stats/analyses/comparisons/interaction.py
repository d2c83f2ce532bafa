"""Test whether a change differs between models, or between the values of another column."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns, describe_kinds, find_cells, result_table, stack
from webmcp_stats.results.declaration import Analysis, Field, Finding, Formatter, ResultRow
from webmcp_stats.results.estimate_fields import CLUSTER
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names, as_list, column_names
from webmcp_stats.results.metadata import by_of, cell_names, subject, with_interval
from webmcp_stats.results.option_checks import check_fraction, metric_names
from webmcp_stats.results.pairing import MOST_ARMS_PAIRED, Selected, select_arms
from webmcp_stats.results.rounding import Labels, label, p_value, points, quantity, signed_quantity
from webmcp_stats.results.runs import Runs, note_few_units
from webmcp_stats.results.sentences import MOST_FINDINGS, in_words, metric_name, shared_methods
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, signed_percent
from webmcp_stats.stats.arms import combined
from webmcp_stats.stats.change_differences import ChangeDifference, TaskChanges, change_difference
from webmcp_stats.stats.corrections import adjust
from webmcp_stats.stats.samples import Bools, Ints, in_chunks
from webmcp_stats.stats.zeros import LogScale
from webmcp_stats.wording import counted, counted_were, some_of

_Correction: TypeAlias = Literal["none", "holm", "bonferroni", "hochberg", "bh", "by"]


@declared
def interaction(
    data: Data,
    baseline: object,
    treatment: object,
    *,
    across: str = "model",
    metric: Names = "tokens",
    on: str = "condition",
    by: Names = (),
    include: Include = "completed",
    cluster: str | None = None,
    correction: _Correction | None = "holm",
    alpha: float = 0.05,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Test whether the change from a baseline to a treatment differs between models, or between other groups.

    Use this instead of checking whether two intervals from `compare` overlap, which misses most real differences.
    Groups that ran the same tasks, as models do, are compared task by task with a paired t test. Groups of different
    tasks, such as tiers of difficulty, are compared with Welch's t test. With one task in each group, the runs are the
    units.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    baseline, treatment
        Two values of column `on`.
    across : str
        The column whose values are the groups. Every pair of groups that ran both arms is compared.
    metric : str or list of str
        Any numeric or true/false column. Several give a block of rows each.
    on : str
        The column that names the arms.
    by : str or list of str
        Compare the groups separately for each value of these columns.
    include, cluster
        As in `compare`.
    correction : {"holm", "bonferroni", "hochberg", "bh", "by", "none"}
        The correction of p for all the rows of the result. Intervals are not corrected.
    alpha : float
        A row is significant where its adjusted p is at most this.
    confidence : float
        The level of the intervals.

    Returns
    -------
    DataFrame
        A row for each metric and pair of groups, which are named in `first` and `second`. `change_first` and
        `change_second` are their changes on the tasks that were compared.

        For spending, the changes are relative changes in the geometric mean, and `ratio` is (1 + change_second) /
        (1 + change_first). For a rate, for `score`, and with negative values or many zeros, the changes are differences
        of means, and `difference` is change_second - change_first. Both have `_low` and `_high`. Then come `p`,
        `p_adjusted` and `significant`, whether the tasks were `paired`, and the counts of tasks and runs.

    References
    ----------
    .. [1] Altman and Bland (2003). Interaction revisited: the difference between two estimates. BMJ 326, 219.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> names = {"cu-claude": "screen", "cu-openai": "screen", "wm-claude": "tools", "wm-gpt": "tools"}
    >>> result = ws.interaction(ws.example("windtunnel").relabel(condition=names), "screen", "tools")
    >>> result[["first", "second", "ratio", "ratio_low", "ratio_high", "p"]].round(3)
                 first        second  ratio  ratio_low  ratio_high      p
    0  claude-sonnet-5  gpt-5.6-luna  1.261      1.046        1.52  0.016
    """
    check_fraction("alpha", alpha, 0.05)
    check_fraction("confidence", confidence, 0.95)
    correction = correction or "none"
    check_choice("correction", correction, get_args(_Correction))
    check_choice("`across` column", across, column_names(data))
    for option, names in {"on": on, "by": by, "cluster": cluster}.items():
        if across in as_list(names):
            raise OptionError(f"{across!r} is given as both `across` and `{option}`. Choose another column for one.")
    metrics = metric_names(metric)
    runs = Runs.read(data, [*as_list(by), across], metrics, on, (baseline, treatment), cluster)
    settings = {"across": across, "baseline": baseline, "treatment": treatment, "include": include}
    settings |= {"clustered_by": cluster or np.nan, "correction": correction}
    result = stack([_compare_groups(select_arms(runs, each, include), settings, confidence) for each in metrics])
    adjusted = adjust(result["p"].to_numpy(), correction)
    return result.assign(p_adjusted=adjusted, significant=adjusted <= alpha)


def _compare_groups(selected: Selected, settings: ResultColumns, confidence: float) -> pd.DataFrame:
    """The rows of one metric. Each cell of the runs is one group."""
    runs, measured, across = selected.runs, selected.measured, settings["across"]
    labels = runs.labels.only(selected.kept)._replace(stratum=selected.arms.labels.stratum)
    if across == "suite":  # the same name in two suites is two tasks
        task = combined(labels.task, labels.cell)
        labels = labels._replace(task=task, unit=labels.unit if runs.cluster else task)
    arms = selected.arms._replace(labels=labels)
    arms = arms.only(arms.is_shared(np.zeros_like(labels.cell)))
    first, second, left_out = _pairs_of_groups(runs, arms.cells_with(arms.is_treated), measured.metric)

    scale = LogScale.of(arms.values, arms.labels, arms.is_treated.astype(np.intp), arms.cells)
    is_logged = scale.is_possible[first] & scale.is_possible[second] & measured.takes_logs
    logs = np.log(np.where(scale.values > 0, scale.values, 1))
    parts, order = [], []
    for values, pairs in ((logs, np.flatnonzero(is_logged)), (arms.values, np.flatnonzero(~is_logged))):
        if len(pairs):
            changes = TaskChanges.of(arms._replace(values=values), measured.is_binary)
            for chunk in in_chunks(pairs, int(np.bincount(changes.labels.cell).max())):
                sides = changes.of_groups(first[chunk]), changes.of_groups(second[chunk])
                parts.append(change_difference(*sides, len(chunk), measured.is_binary, confidence))
                order.append(chunk)
    in_order = np.argsort(np.concatenate(order))
    found = ChangeDifference._make(np.concatenate(each)[in_order] for each in zip(*parts, strict=True))

    groups, excluded = runs.cells.keys[across].to_numpy(), runs.cells.tally(~selected.kept)
    columns = {"metric": measured.metric, "first": groups[first], "second": groups[second], **settings}
    columns |= _estimates(found, is_logged, measured.is_binary) | {"n_excluded": excluded[first] + excluded[second]}
    is_one_task = (found.tasks_first == 1) & (found.tasks_second == 1)
    describe = partial(_describe_method, runs.cluster)
    columns["method"] = describe_kinds(describe, found.is_paired, is_one_task, columns["statistic"])

    of_groups = Notes.after(selected.notes.column)
    raised = np.bincount(arms.labels.cell[scale.is_raised], minlength=arms.cells) * measured.takes_logs
    of_groups.add_each(raised > 0, lambda n: f"{counted_were(n, 'value')} raised from 0 for the geometric mean", raised)
    capped = runs.cells.tally(runs.is_limited & selected.kept) * measured.takes_logs
    otherwise = "would otherwise have spent more"
    if measured.metric == "passed":
        capped = runs.cells.tally(runs.is_limited & selected.kept & (measured.values == 0))
        otherwise = "might have gone on to pass"
    of_groups.add_each(capped > 0, lambda n: f"a cap stopped {counted(n, 'run')}, which {otherwise}", capped)
    notes = _notes_of_pairs(of_groups, groups, first, second)
    notes.add(left_out != "", left_out[left_out != ""].tolist())
    notes.add(~is_logged & measured.takes_logs, "means are compared, because of negative values or many zeros")
    _note_design(notes, found, is_one_task, runs.cluster)
    keys: pd.DataFrame = runs.cells.keys.drop(columns=across).take(first).reset_index(drop=True)
    return result_table(keys, columns | {"notes": notes.column})


def _pairs_of_groups(runs: Runs, has_both_arms: Bools, metric: str) -> tuple[Ints, Ints, np.ndarray]:
    """The two cells of each pair, and a note for each pair that names the groups which cannot be compared."""
    *by, across = runs.by
    keys = runs.cells.keys
    block, is_usable = find_cells(keys, by).codes, has_both_arms & keys[across].notna().to_numpy()
    sizes = np.bincount(block[is_usable], minlength=1)
    if sizes.max() < 2:
        arms = " and ".join(map(repr, runs.arm_names))
        raise OptionError(
            f"An interaction needs two values of {across!r} that each have runs of both {arms} with a value for "
            f"{metric}, but there {'is only one' if sizes.max() else 'are none'}. Check `across` and `metric`. If each "
            f"{across} has its own names for the arms, give them common names with `relabel`."
        )
    if sizes.max() > MOST_ARMS_PAIRED:
        raise OptionError(
            f"Column {across!r} has {sizes.max():,} values, and every pair can be compared for at most "
            f"{MOST_ARMS_PAIRED}. Check `across`, or select fewer runs."
        )
    members = np.split(np.flatnonzero(is_usable), np.cumsum(sizes)[:-1])
    first, second = np.hstack([cells[np.array(np.triu_indices(len(cells), 1))] for cells in members])
    notes = np.full(len(first), "", object)
    if (is_left_out := ~np.isin(np.arange(len(keys)), [first, second])).any():
        names = some_of(cell_names(keys[is_left_out], runs.by, None))
        notes[:] = f"some groups were not compared, for lack of runs in both arms or of another {across}: {names}"
    return first, second, notes


def _estimates(found: ChangeDifference, is_logged: Bools, is_rate: bool) -> ResultColumns:
    columns: ResultColumns = {"statistic": np.where(is_logged, "geometric mean", "rate" if is_rate else "mean")}
    with np.errstate(over="ignore"):
        for name, change in (("change_first", found.first), ("change_second", found.second)):
            columns[name] = np.where(is_logged, np.expm1(change), change)
        for end, values in (("", found.difference), ("_low", found.low), ("_high", found.high)):
            columns[f"ratio{end}"] = np.where(is_logged, np.exp(values), np.nan)
            columns[f"difference{end}"] = np.where(is_logged, np.nan, values)
    counts = {"tasks_first": found.tasks_first, "tasks_second": found.tasks_second, "n": found.n_runs}
    return columns | {"p": found.p, "paired": found.is_paired, **counts}


def _describe_method(cluster: str | None, is_paired: bool, is_one_task: bool, statistic: str) -> str:
    value = {"geometric mean": "mean log", "mean": "mean", "rate": "rate"}[statistic]
    adjusted = ", with a small-sample adjustment" if statistic == "rate" else ""
    if is_one_task:
        return f"Welch's t test on the change in the {value}{adjusted}, with the run as the unit"
    test = "paired t test" if is_paired else "Welch's t test"
    return f"{test} on each task's change in the {value}{adjusted}, with the {cluster or 'task'} as the unit"


def _notes_of_pairs(of_groups: Notes, names: Sequence[object] | np.ndarray, first: Ints, second: Ints) -> Notes:
    """Give each pair the notes of its two groups, each with its group's name."""
    named = [
        "; ".join(f"for {label(name)}, {note}" for note in text.split("; ") if note)
        for name, text in zip(names, of_groups.column, strict=True)
    ]
    notes, texts = Notes(len(first)), np.array(named, object)
    for groups in (first, second):
        notes.add(texts[groups] != "", texts[groups][texts[groups] != ""].tolist())
    return notes


def _note_design(notes: Notes, found: ChangeDifference, is_one_task: Bools, cluster: str | None) -> None:
    for is_paired, why in ((True, "in one group only"), (False, "in both groups, whose other tasks differ")):
        notes.add_each(
            (found.tasks_left_out > 0) & (found.is_paired == is_paired),
            lambda n, why=why: f"{counted_were(n, 'task')} excluded ({why})",
            found.tasks_left_out,
        )
    note_few_units(notes, found.units, cluster)
    is_untested = np.isnan(found.p)
    notes.add(is_untested & is_one_task, "there is no interval or p, because an arm has only one run")
    notes.add(is_untested & ~is_one_task, f"there is no interval or p, because a group has one {cluster or 'task'}")


def change_format(row: ResultRow) -> Formatter:
    """A change is a percentage for a geometric mean, in points for a rate, and otherwise in the metric's units."""
    formats: dict[object, Formatter] = {"geometric mean": signed_percent, "rate": points}
    return formats.get(row.get("statistic"), signed_quantity)


def _write_ratio(ratio: float) -> str:
    """Keep three decimals near 1, where they tell a small difference from none."""
    return f"{ratio:.3f}" if 0.1 <= ratio < 10 else quantity(ratio)


def _group_heading(position: str, result: pd.DataFrame, labels: Labels) -> str:
    across = constant(result, "across")
    return f"{position} {'group' if across is None else metric_name(across, labels)}"


def _table(result: pd.DataFrame) -> list[str]:
    is_corrected = {"p", "p_adjusted"} <= set(result) and bool((result["p_adjusted"] > result["p"]).any())
    changes = ["change_first", "change_second", "ratio", "difference"]
    return ["first", "second", "tasks_first", *changes, "p", *(["p_adjusted"] if is_corrected else [])]


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    across = constant(result, "across")
    groups = "between groups" if across is None else f"by {metric_name(across, labels)}"
    return f"{subject(result, labels)}: how the change differs {groups}"


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    tested = result.dropna(subset="p")
    if tested.empty:
        yield Finding("No pair of groups could be tested. The notes of the table say why.", result.index.tolist())
    elif len(tested) >= MOST_FINDINGS:
        significant = tested[tested["significant"]].sort_values("p", kind="stable")
        how_many = f"{len(significant):,}" if len(significant) else "none"
        text = f"The change differed significantly in {how_many} of {len(tested):,} comparisons between two groups."
        yield Finding(text, (significant if len(significant) else tested).index.tolist())
        tested = significant.head(MOST_FINDINGS - 2)
    for position in range(len(tested)):
        yield Finding(_describe_row(tested, position, labels), [tested.index[position]])


def _describe_row(result: pd.DataFrame, position: int, labels: Labels) -> str:
    row, by = result.iloc[position].to_dict(), by_of(result)
    write, estimate = change_format(row), "ratio" if row["statistic"] == "geometric mean" else "difference"
    changes = " and ".join(f"{write(row[f'change_{n}'])} for {label(row[n], labels)}" for n in ("first", "second"))
    opening = f"For {cell_names(result.iloc[[position]], by, labels)[0]}, with" if by else "With"
    arms = f"{label(row['treatment'], labels)} instead of {label(row['baseline'], labels)}"
    p = f"{'adjusted ' * (row['p_adjusted'] > row['p'])}p = {p_value(row['p_adjusted'], row['alpha'])}"
    verdict = "differ significantly" if row["significant"] else "do not differ significantly"
    return in_words(
        f"{opening} {arms}, the change in {metric_name(row['metric'], labels)} was {changes}. The two changes "
        f"{verdict}: their {estimate} is {with_interval(result, position, estimate)}, {p}."
    )


def _methods(result: pd.DataFrame) -> Iterator[str]:
    is_one_task = (result["tasks_first"] == 1) & (result["tasks_second"] == 1)
    if (result["paired"] & ~is_one_task).any():
        yield "Groups that ran the same tasks were compared by a paired t test on the tasks' changes."
    if (~result["paired"] & ~is_one_task).any():
        yield "Groups that ran different tasks were compared by Welch's t test on the tasks' changes."
    if is_one_task.any():
        yield "The changes of groups with one task each were compared by Welch's t test on the runs."
    if (result["statistic"] == "geometric mean").any():
        yield "Changes in spending were compared on the log scale."
    if (result["statistic"] == "rate").any():
        yield "The variance of a difference between changes in rates was raised by a small-sample adjustment."
    for correction in result.loc[result["p_adjusted"] > result["p"], "correction"].unique():
        yield f"The p-values of the interactions were adjusted by the {CORRECTIONS[correction]} method."
    yield from shared_methods(result)


_CHANGE = "A change is from the baseline to the treatment. For rates it is in percentage points (pts)."
ANALYSIS = Analysis(
    title="Does the change differ between groups?",
    statistic="geometric mean",
    columns={
        "across": Field("Across", is_setting=True),
        "first": Field(partial(_group_heading, "First"), format="{:g}".format, names_row=True),
        "second": Field(partial(_group_heading, "Second"), format="{:g}".format, names_row=True),
        "tasks_first": Field(
            "Tasks, first",
            "The number of tasks is given for both groups, as first/second.",
            out_of="tasks_second",
            joint_label="Tasks",
        ),
        "tasks_second": Field("Tasks, second"),
        "paired": Field("Paired"),
        "change_first": Field("First change", _CHANGE, format_by_row=change_format),
        "change_second": Field("Second change", _CHANGE, format_by_row=change_format),
        "ratio": Field(
            "Ratio",
            footnote="The ratio is 1 if both groups change by the same percentage. Changes of −50% in the first "
            "group and −25% in the second give 0.75 / 0.50 = 1.5.",
            format=_write_ratio,
        ),
        "difference": Field(
            "Difference", "The difference is the second group's change minus the first's.", format_by_row=change_format
        ),
        "p": Field(
            "p",
            "p is the chance of so large a difference between the two changes, or a larger one, if they were equal.",
            format_by_row=lambda row: partial(p_value, alpha=row.get("alpha")),
        ),
        "significant": Field("Significant"),
        **CLUSTER,
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("interaction",),
)
