"""The Dataset: tidy tables of runs, with the methods that prepare them for analysis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import pandas as pd

from webmcp_stats.api.load_options import load_fields
from webmcp_stats.dataset.backing import Backing
from webmcp_stats.dataset.conform import from_frame
from webmcp_stats.dataset.overview import Overview
from webmcp_stats.dataset.steps.change import Change
from webmcp_stats.dataset.steps.derive import derive
from webmcp_stats.dataset.steps.join import join
from webmcp_stats.dataset.steps.relabel import relabel
from webmcp_stats.dataset.steps.where import as_mask, where
from webmcp_stats.dataset.tables import Tables, with_history
from webmcp_stats.errors import warn
from webmcp_stats.schema import TABLES
from webmcp_stats.tokens.run_costs import price
from webmcp_stats.trace.display import Trace
from webmcp_stats.trace.timeline import timelines


class Dataset(Tables):
    """Runs of agents and what happened in them, as tidy tables.

    `load` makes one from files. Its tables are `runs`, `calls`, `turns`, `messages`, `payloads`, `tools` and
    `sources`. Each is a plain DataFrame with nullable types, in which unknown is null and never 0. The analyses and
    `save` see what you add to a table or change in it, and a run that you remove from `runs` leaves the other tables.

    `join`, `derive`, `relabel`, `where` and `price` each return a new Dataset, and note what they did in its
    `history`. `trace` shows one run.

    Parameters
    ----------
    runs, calls, turns, messages, payloads, tools : DataFrame, optional
        Columns of the schema get its types, those that are missing are added as null, and others are kept.

    Examples
    --------
    >>> data = Dataset(runs=pd.DataFrame({"task": ["a", "b"], "input_tokens": [90, 40], "output_tokens": 5}))
    >>> data.runs["tokens"].tolist()
    [95, 45]
    """

    def __init__(
        self,
        *,
        runs: pd.DataFrame | None = None,
        calls: pd.DataFrame | None = None,
        turns: pd.DataFrame | None = None,
        messages: pd.DataFrame | None = None,
        payloads: pd.DataFrame | None = None,
        tools: pd.DataFrame | None = None,
    ) -> None:
        given = {"runs": runs, "calls": calls, "turns": turns, "messages": messages}
        given |= {"payloads": payloads, "tools": tools}
        frames = {name: pd.DataFrame() if (frame := given.get(name)) is None else frame for name in TABLES}
        super().__init__(Backing({name: from_frame(name, frames[name]) for name in TABLES}))

    def join(self, source: Any, on: str | Sequence[str] = "run_id", **options: Any) -> Self:
        """Add columns to the runs from another source, such as scores that were given later.

        No run is added or lost. A run without a row gets unknown values, and one warning counts the runs and the
        rows that found no match. A column that the runs already have is filled where it is unknown.

        Parameters
        ----------
        source : anything that `load` takes
            It has one row per key. Several runs may share a row that describes their task or model.
        on : str or list of str
            The columns that both sides have, whose values must be equal.
        **options
            As for `load`. ``columns={"score": "total"}`` gives a field of the source our name for it.

        Returns
        -------
        Dataset
            The source's files are added to `sources`, and what did not match is in `history`.

        Raises
        ------
        DataError
            If a key has two different rows, if nothing matches, if the two sides disagree about a value, or if one
            run's measurement would be copied to several runs.

        Examples
        --------
        >>> data = Dataset(runs=pd.DataFrame({"run_id": ["a", "b"], "tokens": [900, 700]}))
        >>> scores = pd.DataFrame({"run_id": ["b", "a"], "total": [6, 4]})
        >>> data.join(scores, on="run_id", columns={"score": "total"}).runs["score"].tolist()
        [4.0, 6.0]
        """
        other, keys = load_fields(source, **options), [on] if isinstance(on, str) else list(on)
        return self._after(join, other, keys)

    def derive(self, /, **formulas: str) -> Self:
        """Add or replace columns of the runs, with a formula or by splitting a label into its parts.

        A formula is arithmetic, and can run no code. It may use columns, numbers, text in quotes, ``+ - * / // % **``,
        comparisons, ``in [...]``, ``and``, ``or``, ``not``, and the functions ``abs``, ``log``, ``round``,
        ``known(x)`` and ``coalesce(x, fallback)``. A name that holds a space goes between backticks. The result is
        unknown where an operand is unknown, and after a division by zero.

        A pattern with named parts in place of a formula splits that column: ``id="{case}.{format}.{task}"`` fills
        three columns from `id`. ``{format:csv|json}`` matches only those values, and ``*`` matches text that is not
        kept. A column that a part replaces is kept with "original_" before its name. A label that does not match is
        left as it is, with a warning, and one that matches in two ways is an error.

        Parameters
        ----------
        **formulas : str
            Each new column's formula, or the pattern of a column to split. A comparison gives a true/false column,
            which is analysed as a rate.

        Returns
        -------
        Dataset
            Where `tokens` was the sum of `input_tokens` and `output_tokens`, it follows a change to either.

        Examples
        --------
        >>> data = Dataset(runs=pd.DataFrame({"duration": [1500, 250], "cited": [1, 0]}))
        >>> data.derive(duration_s="duration / 1000", passed="cited == 1").runs[["duration_s", "passed"]]
           duration_s  passed
        0         1.5    True
        1        0.25   False
        >>> data = Dataset(runs=pd.DataFrame({"id": ["invoice.csv.q1", "invoice.json.q1"]}))
        >>> data.derive(id="{suite}.{condition}.{task}").runs[["suite", "condition", "task"]]
             suite condition task
        0  invoice       csv   q1
        1  invoice      json   q1
        """
        return self._after(derive, formulas)

    def relabel(self, /, **labels: Mapping[Any, Any]) -> Self:
        """Rename values of a column, in every table that has the column.

        Parameters
        ----------
        **labels : dict
            For each column, the new label of each old one. Labels that get the same name become one group. An old
            label that does not occur is an error.

        Returns
        -------
        Dataset
            Its runs keep their ids.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> sorted(set(ws.example().relabel(condition={"delta-rerun": "rerun"}).runs["condition"]))
        ['baseline', 'delta', 'rerun']
        """
        return self._after(relabel, labels)

    def where(self, mask: "pd.Series[bool] | Sequence[bool] | None" = None, /, **conditions: Any) -> Self:
        """Keep the runs that meet every condition, with their calls, turns, messages and tools.

        Parameters
        ----------
        mask : boolean Series, optional
            True for each run to keep, such as ``data.runs["tokens"] < 50_000``.
        **conditions
            For each column of `runs`, a value, a list of values, None for unknown, or a dict of the bounds
            ``above``, ``at_least``, ``below``, ``at_most`` and ``within`` (of zero). An unknown value satisfies no
            bound. A label that does not occur is an error.

        Returns
        -------
        Dataset
            Payloads and tools that belong to no run stay, unless their condition was left out.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> len(ws.example().where(task="extract", condition=["baseline", "delta"], tokens={"above": 0}).runs)
        30
        """
        return self._after(where, None if mask is None else as_mask(mask, self.runs.index), conditions)

    def price(self, prices: Mapping[str, Mapping[str, float]] | None = None, *, overwrite: bool = False) -> Self:
        """Fill in `cost_usd` from each run's tokens, at your prices or at published ones.

        Published prices come from the genai-prices package, without any download. They are those of the run's model
        and provider at its `recorded_at`, or the latest if it has no date. A run whose model has no price, or whose
        input and output tokens are unknown, gets no cost, and one warning says so.

        Parameters
        ----------
        prices : dict, optional
            For each model, US dollars per million ``input``, ``output``, ``cache_read`` and ``cache_write`` tokens. The
            last two default to the input price. Calls that use them also need ``cache_write_1h``, and ``web_searches``
            per thousand. A key such as ``"my-model (batch)"`` gives the prices of a `billing_mode`. These come before
            published prices.
        overwrite : bool
            Also replace the costs that the runs already have, wherever a price is known.

        Returns
        -------
        Dataset
            The prices that were used, and where each came from, are in `history`.

        References
        ----------
        Pydantic, genai-prices, https://github.com/pydantic/genai-prices

        Examples
        --------
        >>> data = Dataset(runs=pd.DataFrame({"model": ["mine"], "input_tokens": 200_000, "output_tokens": 10_000}))
        >>> data.price({"mine": {"input": 1.0, "output": 5.0}}).runs["cost_usd"].tolist()
        [0.25]
        """
        return self._after(price, {} if prices is None else prices, overwrite)

    def trace(self, run_id: str, other: str | None = None) -> Trace:
        """Show one run step by step, or two side by side with the place where they part.

        A trace has the run's labels and verdict, and then in order its messages, each model call with its tokens, each
        tool call with its arguments and response, and the final answer. It says so if the log lacks any of these, or
        if the agent never answered.

        Parameters
        ----------
        run_id, other : str
            Values of ``runs["run_id"]``. Two runs are lined up by their tool calls.

        Returns
        -------
        Trace
            It shows itself in a notebook, and has ``to_html()`` and ``to_text()``.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> print(ws.example().trace("baseline/extract/claude-haiku-4-5/1", "baseline/extract/claude-haiku-4-5/2"))
        The runs diverge at tool call ...
        """
        return Trace(timelines(self, [str(each) for each in ((run_id,) if other is None else (run_id, other))]))

    def _after(self, step: Callable[..., Change], *arguments: Any) -> Self:
        """Apply a step and return the new Dataset. The step works on a copy, whose DataFrames it may change."""
        before = self._snapshot()
        change = step(Tables(before), *arguments)
        tables = {name: from_frame(name, frame) for name, frame in change.tables.items()}
        summary = f"{change.summary} {change.warning}".strip()
        history = [*self.history, {"step": step.__name__, "summary": summary, **change.details}]
        if change.warning:
            warn(change.warning)
        return self._over(with_history(before.without(change.removed).replacing(tables), history))

    def __repr__(self) -> str:
        return Overview(self).text()

    def _repr_html_(self) -> str:
        return Overview(self).html()
