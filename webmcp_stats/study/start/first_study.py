"""The tables, figures and claims of a first study, as the sections of a study.toml."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

import webmcp_stats as ws
from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import DataError, Error, ResultWarning
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.inclusion import INCLUSION_COLUMNS, select_runs
from webmcp_stats.results.inputs import has_values, take
from webmcp_stats.results.rounding import MINUS, heading, label, quantity
from webmcp_stats.results.runs import suites_share_task_names
from webmcp_stats.results.shared_fields import fields_of
from webmcp_stats.schema import TABLES

_OUR_METRICS = ("tokens", "cost_usd", "duration_s", "score", "passed", "tool_calls", "output_tokens", "input_tokens")
# A column is a label or a setting, and no measurement, if one of these is the last word of its name.
_WORDS_OF_LABELS = {
    *("id", "ids", "uid", "uuid", "key", "index", "idx", "no", "nr", "num", "number", "row", "line", "unnamed"),
    *("run", "trial", "attempt", "epoch", "iteration", "iter", "rep", "replicate", "sample", "batch", "fold", "seed"),
    *("timestamp", "date", "year", "at", "version", "port", "pid", "code", "temperature"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BASELINE_WORDS = re.compile(r"(?i)(?:^|[^a-z])(?:base|baseline|control|before|old|original|off|without)(?:$|[^a-z])")
_MOST_TREATMENTS = 3
_MOST_CELLS = 16
_FEWEST_RUNS_THAT_CAN_DIFFER = 4
_FEWEST_TASKS_THAT_CAN_DIFFER = 6


class Guess(NamedTuple):
    """`on` names the arms, and is None where there is only one. `by` makes the cells within each arm.

    `treatments` are the arms to compare with the `baseline`. Where there are none, several arms are ranked.
    `spending` is a measure of cost that every completed run has, if the runs also have verdicts.
    """

    metric: str
    on: str | None
    by: list[str]
    arms: list[str]
    baseline: str | None
    treatments: list[str]
    has_verdicts: bool
    spending: str | None
    has_traces: bool


def guess_design(data: Dataset) -> Guess:
    numeric = [str(name) for name in data.head("runs").select_dtypes(["number", "bool"])]
    texts = [name for name in data.columns("runs") if name not in (*numeric, *TABLES["runs"])]
    runs = take(data, [*numeric, *texts, "condition", "model", "suite", "task", *INCLUSION_COLUMNS])
    runs = runs[select_runs(runs, "completed").kept]
    metric = _metric(runs, numeric)
    has_verdicts = has_values(runs, "passed")
    spending = next((name for name in ("cost_usd", "tokens") if has_verdicts and runs[name].notna().all()), None)

    runs = runs[runs[metric].notna()]
    varying = [name for name in (*_own_arm_column(runs, texts), "condition", "model") if runs[name].nunique() > 1]
    on = next((name for name in varying if _shares_tasks(runs, name)), None)
    by = [name for name in varying if name != on and (on is None or runs.groupby(name)[on].nunique().max() > 1)]
    task = ["suite", "task"] if suites_share_task_names(runs) else ["task"]
    if _is_worth_a_cell_per_task(runs, task, by, on):
        by = [*task, *by]
    arms = sorted(runs[on].dropna().unique(), key=lambda arm: (not _BASELINE_WORDS.search(arm), arm)) if on else []
    treatments = _treatments(runs, on, by, arms) if on else []
    return Guess(
        metric=metric,
        on=on,
        by=by,
        arms=arms,
        baseline=arms[0] if treatments else None,
        treatments=treatments,
        has_verdicts=has_verdicts,
        spending=spending,
        has_traces=any(len(data.read(table, [])) for table in ("calls", "turns")),
    )


def _shares_tasks(runs: pd.DataFrame, name: str) -> bool:
    """Whether some task was run under two values of a column. If none was, the column describes the tasks."""
    return not runs["task"].notna().any() or bool(runs.groupby("task")[name].nunique().max() > 1)


def _own_arm_column(runs: pd.DataFrame, texts: list[str]) -> list[str]:
    """A column of the user's, such as `mode`, that has an arm named like a baseline where `condition` has none."""

    def names_arms(name: str) -> bool:
        values = runs[name].dropna().astype(str)
        is_few = len(values) == len(runs) and 1 < len(arms := values.unique()) <= 1 + _MOST_TREATMENTS
        return is_few and any(map(_BASELINE_WORDS.search, arms)) and _shares_tasks(runs, name)

    return [] if names_arms("condition") else list(filter(names_arms, texts))[:1]


def _metric(runs: pd.DataFrame, numeric: list[str]) -> str:
    """The first of our metrics, or else of the user's, that most runs of every condition have; or the commonest."""
    theirs = [name for name in numeric if name not in TABLES["runs"] and not _is_label(name, runs[name].dropna())]
    candidates = [name for name in (*_OUR_METRICS, *theirs) if has_values(runs, name)]
    if "passed" in candidates and "score" in candidates and runs["score"].dropna().isin([0, 1]).all():
        candidates.remove("score")  # it only repeats the verdict
    if not candidates:
        raise DataError(
            "No completed run has a measurement, such as tokens, a cost, a score or a verdict. "
            "Say which of your columns holds one, as in --columns score=rating."
        )
    is_known = runs[candidates].notna()
    shares = is_known.groupby(runs["condition"], dropna=False).mean()
    return next((name for name in candidates if shares[name].min() > 0.5), str(is_known.sum().idxmax()))


def _is_label(name: str, values: "pd.Series[Any]") -> bool:
    """Whether a column of numbers is an id or a setting: by its name, or because it is constant or counts the rows."""
    if {word.lower() for word in _WORD.findall(name)[-1:]} & _WORDS_OF_LABELS or values.nunique() < 2:
        return True
    if values.dtype.kind == "b" or (values % 1 != 0).any():
        return False
    counts = values.value_counts()
    return bool(len(counts) > 2 and counts.nunique() == 1 and values.max() - values.min() == len(counts) - 1)


def _is_worth_a_cell_per_task(runs: pd.DataFrame, task: list[str], by: list[str], on: str | None) -> bool:
    """Many tasks, or few repeats of enough tasks, say more when they are pooled."""
    tasks = runs.groupby(task).ngroups
    if tasks < 2 or runs.groupby([*task, *by]).ngroups > _MOST_CELLS:
        return False
    repeats = runs.groupby([*task, *by, *([on] if on else [])]).size().median()
    return bool(repeats >= _FEWEST_RUNS_THAT_CAN_DIFFER or (tasks < _FEWEST_TASKS_THAT_CAN_DIFFER and repeats > 1))


def _treatments(runs: pd.DataFrame, on: str, by: list[str], arms: list[str]) -> list[str]:
    """The arms that share a cell and a task with the first, if that is one of two or is named like a baseline."""
    if len(arms) > 2 and (len(arms) > 1 + _MOST_TREATMENTS or not _BASELINE_WORDS.search(arms[0])):
        return []
    unit = runs.groupby(list(dict.fromkeys(["task", *by])), dropna=False).ngroup()
    sharing = set(runs.loc[unit.isin(unit[runs[on].isin(arms[:1])]), on].dropna())
    return [arm for arm in arms[1:] if arm in sharing]


Section: TypeAlias = dict[str, Any]

_CORRECTION = "discrete-holm"
_MOST_ROWS_DRAWN = 100
_DRAFT_MARGIN = 0.1


@dataclass
class Draft:
    """The first of the `tables` is the primary one. `conditions` are those that the author is asked to describe."""

    title: str
    conditions: list[str] = field(default_factory=list)
    tables: dict[str, Section] = field(default_factory=dict)
    figures: dict[str, Section] = field(default_factory=dict)
    claims: dict[str, Section] = field(default_factory=dict)


def experiment_draft(title: str = "Do this site's WebMCP tools save tokens?", baseline: str = "reading") -> Draft:
    """For runs that are still to be made. Each table takes in whatever tasks and models the author adds."""
    tables: dict[str, Section] = {
        "comparison": {"analysis": "compare", "baseline": baseline, "correction": _CORRECTION},
        "passes": {"analysis": "pass_rates"},
        "explanation": {"analysis": "explain", "baseline": baseline, "treatment": "tools"},
        "summary": {"analysis": "summarize"},
    }
    figures = {name: {"table": name} for name in ("comparison", "explanation")}
    return Draft(title, tables=tables, figures=figures)


def data_draft(data: Dataset, guess: Guess) -> Draft:
    """A decision between two arms, a comparison with a baseline or a ranking, and the tables that support them."""
    drafter = _Drafter(data, guess)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)
        if guess.spending and guess.treatments and len(guess.arms) == 2:
            drafter.add_decision(guess.spending)
        if guess.treatments:
            drafter.add_comparison()
        if len(guess.arms) > 2:
            drafter.add_rankings()
        drafter.add_summaries()
        if guess.has_traces:
            drafter.add_explanations()
    return drafter.draft


class _Drafter:
    """Runs each analysis as it adds it, so that the claims hold and every figure can be drawn."""

    def __init__(self, data: Dataset, guess: Guess) -> None:
        self._data, self._guess = data, guess
        self._cells = [*filter(None, [guess.on]), *guess.by]
        is_few = guess.on == "condition" and 0 < len(guess.treatments) == len(guess.arms) - 1
        self.draft = Draft(_title(guess, data), conditions=guess.arms if is_few else [])

    def add_decision(self, spending: str) -> None:
        guess = self._guess
        arms = {"baseline": guess.baseline, "treatment": guess.treatments[0], "on": guess.on}
        result = self._table("decision", "decide", **arms, improve=spending, protect={"passed": _DRAFT_MARGIN})
        self._figure("decision", "decision", result)
        saving = "cost less" if spending == "cost_usd" else "use fewer tokens"
        self.draft.title = (
            f"Does {label(guess.treatments[0])} {saving} than {label(guess.baseline)}, and pass about as often?"
        )

    def add_comparison(self) -> None:
        guess = self._guess
        treatment = guess.treatments[0] if len(guess.treatments) == 1 else guess.treatments
        options = {"metric": guess.metric, "on": guess.on, "by": guess.by, "correction": _CORRECTION}
        result = self._table("comparison", "compare", baseline=guess.baseline, treatment=treatment, **options)
        self._figure("comparison", "comparison", result)
        tested, significant = int(result["p"].count()), int(result["significant"].sum())
        self._count("comparison_tested", "Comparisons that were tested", {"p": {"at_most": 1}}, tested)
        self._count("comparison_significant", "Comparisons that are significant", {"significant": True}, significant)
        named = result.dropna(subset=["change", *guess.by])
        if len(named):
            largest = named.iloc[int(named["change"].abs().argmax())]
            where = {name: str(largest[name]) for name in (*guess.by, "treatment")}
            cell = ", ".join(where[name] for name in guess.by)
            text = f"The change from {guess.baseline} to {where['treatment']}" + (cell and f" in {cell}")
            self._value("comparison_change", text, "comparison", result, largest, where, "change")

    def add_rankings(self) -> None:
        guess = self._guess
        ranks_by_success = guess.has_verdicts and not guess.treatments
        metrics = dict.fromkeys(["passed", guess.metric] if ranks_by_success else [guess.metric])
        for place, metric in enumerate(metrics):
            name = "ranking" if place == 0 else "second_ranking"
            best = {} if metric in TABLES["runs"] else {"best": "high"}
            result = self._table(name, "rank", metric=metric, on=guess.on, **best)
            self._figure(name, name, result)
            if place == 0 and result["estimate"].notna().any():
                first, on = result.iloc[0], str(guess.on)
                text = f"The estimate for {first[on]}, which ranks first"
                self._value("ranking_first", text, name, result, first, {on: str(first[on])}, "estimate")

    def add_summaries(self) -> None:
        guess = self._guess
        if guess.metric != "passed":
            summary = self._table("summary", "summarize", metric=guess.metric, by=self._cells)
            self._figure("summary", "summary", summary, **({"on": guess.on} if guess.on else {}))
            self._sum("runs", "Runs analysed", "summary", summary, "n")
        if guess.has_verdicts:
            by = [name for name in self._cells if name != "task"]
            passes = self._table("passes", "pass_rates", by=by)
            if guess.metric == "passed":
                self._sum("runs", "Runs analysed", "passes", passes, "n")
            self._sum("passes", "Runs that passed", "passes", passes, "n_passed")
            if guess.spending and by:
                self._figure("cost", "passes", passes, plot="pareto")

    def add_explanations(self) -> None:
        """Why each treatment's tokens differ from the baseline's, or without a baseline, where each arm's went."""
        guess = self._guess
        for number, treatment in enumerate(guess.treatments, 1):
            name = "explanation" if len(guess.treatments) == 1 else f"explanation_{number}"
            arms = {"baseline": guess.baseline, "treatment": treatment, "on": guess.on}
            self._split_of_tokens(name, "explain", "cause", **arms, by=guess.by)
        if not guess.treatments:
            self._split_of_tokens("breakdown", "breakdown", "part", by=self._cells)

    def _split_of_tokens(self, name: str, analysis: str, column: str, **options: Any) -> None:
        """Left out where the traces do not say where any of the tokens went."""
        with suppress(Error):
            result = self._table(name, analysis, **options)
            if (result[column] == "other").all():
                del self.draft.tables[name]
            else:
                self._figure(name, name, result)

    def _table(self, name: str, analysis: str, **options: Any) -> pd.DataFrame:
        result: pd.DataFrame = getattr(ws, analysis)(self._data, **options)
        self.draft.tables[name] = {"analysis": analysis, **options}
        return result

    def _figure(self, name: str, table: str, result: pd.DataFrame, plot: str | None = None, **options: Any) -> None:
        """Left out where the result is too long for a figure, or the plot refuses it."""
        from webmcp_stats.plot._drawing.chart import offscreen

        if len(result) <= _MOST_ROWS_DRAWN:
            draw = getattr(ws.plot, plot or declaration(self.draft.tables[table]["analysis"]).figures[0])
            with suppress(Error), offscreen():
                draw(result, **options)
                self.draft.figures[name] = {"table": table, **({"plot": plot} if plot else {}), **options}

    def _count(self, name: str, text: str, where: Section, count: int) -> None:
        self.draft.claims[name] = {"text": text, "table": "comparison", "where": where, "count": count}

    def _sum(self, name: str, text: str, table: str, result: pd.DataFrame, column: str) -> None:
        total = quantity(result[column].sum())
        self.draft.claims[name] = {"text": text, "table": table, "column": column, "aggregate": "sum", "value": total}

    def _value(
        self, name: str, text: str, table: str, result: pd.DataFrame, row: "pd.Series[Any]", where: Section, column: str
    ) -> None:
        value = fields_of(result)[column].format_for(row.to_dict())(row[column]).replace(MINUS, "-")
        self.draft.claims[name] = {"text": text, "table": table, "where": where, "column": column, "value": value}


def _title(guess: Guess, data: Dataset) -> str:
    metric = "the pass rate" if guess.metric == "passed" else heading(guess.metric).lower().partition(" (")[0]
    if len(guess.treatments) == 1:
        return f"Does {label(guess.treatments[0])} differ from {label(guess.baseline)} in {metric}?"
    if guess.treatments:
        return f"Which {guess.on}s differ from {label(guess.baseline)} in {metric}?"
    suites = data.read("runs", ["suite"])["suite"]
    benchmark = f" on {suites.iloc[0]}" if suites.nunique() == 1 and suites.notna().all() else ""
    return f"Which {guess.on} does best{benchmark}?" if len(guess.arms) > 2 else "Results"
