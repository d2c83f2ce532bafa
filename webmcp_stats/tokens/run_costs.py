"""Work out what runs cost from their tokens."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.dataset.steps.change import Change
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.tokens.prices import OPTIONAL_PARTS, PARTS, PublishedPrices, Rates, own_rates, price_name
from webmcp_stats.tokens.token_counts import BILLED_TOKENS
from webmcp_stats.wording import counted, some_of

_COUNTS = [*(f"{part}_tokens" for part in PARTS), "cache_write_1h_tokens", "web_searches"]  # in the order of a Tier
_UNBILLED = [f"unbilled_{name}" for name in _COUNTS]  # what a model call used beyond what was billed
_OPTIONAL_USES = {"cache_write_1h": "one-hour cache writes", "web_searches": "web searches"}
_UNITS_PER_PRICE = np.array([1e6, 1e6, 1e6, 1e6, 1e6, 1e3])
_NO_MODEL = "(no model)"


def price(data: Tables, prices: Mapping[str, Mapping[str, float]], overwrite: bool) -> Change:
    own, runs = own_rates(prices), data.runs
    items = _billed_items(runs, _billed_calls(data, runs))
    items = items.assign(cost=np.nan, uncached_cost=np.nan, may_be_low=False, has_rates=False)
    used: dict[tuple[str, Rates], pd.Index[int]] = {}
    for name, rates, rows in _by_rates(items, own):
        for column, values in _costs(items.loc[rows], rates).items():
            items.loc[rows, column] = values
        used[name, rates] = used.get((name, rates), rows).union(rows)
    if (items[["cache_read_tokens", "cache_write_tokens"]] > 0).any(axis=None):
        runs["uncached_cost_usd"] = _sum_by_run(items, "uncached_cost").reindex(runs.index).astype("Float64")
    unused_names = sorted(own.keys() - {*runs["model"].dropna().unique(), *items["price_name"].unique()})

    wanted = runs.index if overwrite else runs.index[runs["cost_usd"].isna()]
    items = items[items["run"].isin(wanted)]
    costs = _sum_by_run(items, "cost")
    priced, unpriced = items[items["run"].isin(costs.index)], items[items["cost"].isna()]
    n_kept = int(runs["cost_usd"].drop(costs.index).notna().sum())
    runs.loc[costs.index, "cost_usd"] = costs

    n_runs_by_rates = {key: priced["run"].reindex(rows).nunique() for key, rows in used.items()}
    records = [_record(name, rates, n_runs) for (name, rates), n_runs in n_runs_by_rates.items() if n_runs]
    sentences = [f"Priced {len(costs):,} of {counted(len(runs), 'run')} from their tokens."]
    if n_kept:
        sentences.append(f"Kept the cost that {counted(n_kept, 'run')} already had.")
    if n_undated := priced["run"][priced["recorded_at"].isna() & ~priced["price_name"].isin(list(own))].nunique():
        sentences.append(f"The latest published prices were used for {counted(n_undated, 'run')} without a date.")
    unpriced_models = sorted(unpriced["price_name"].unique())
    return Change(
        tables={"runs": runs},
        summary=" ".join([*sentences, *map(_in_words, records)]),
        details={"n_priced": len(costs), "n_kept": n_kept, "prices": records, "unpriced_models": unpriced_models},
        warning=" ".join(_gaps(priced, unpriced, len(wanted) - items["run"].nunique(), unused_names)),
    )


def _sum_by_run(items: pd.DataFrame, column: str) -> "pd.Series[float]":
    """A run gets a cost only if each of its items has one."""
    return items[~items["run"].isin(items["run"][items[column].isna()])].groupby("run")[column].sum()


def _missing_prices(unpriced: pd.DataFrame) -> Iterator[str]:
    if len(unknown := unpriced[~unpriced["has_rates"]]):
        names = sorted(unknown["price_name"].unique())
        yield (
            f"No price is known for {some_of(names)}, so {counted(unknown['run'].nunique(), 'run')} could not be "
            f"priced. Give the prices in US dollars per million tokens, as in "
            f"price({{{names[0]!r}: {{'input': 1.0, 'output': 5.0}}}}), "
            "or relabel the model with its provider's name for it."
        )
    for part, column in zip(OPTIONAL_PARTS, _COUNTS[len(PARTS) :], strict=True):
        if len(users := unpriced[unpriced["has_rates"] & (unpriced[column] > 0)]):
            names, unit = sorted(users["price_name"].unique()), "thousand" if part == "web_searches" else "million"
            yield (
                f"{counted(users['run'].nunique(), 'run')} of {some_of(names)} with {_OPTIONAL_USES[part]} could "
                f"not be priced. Give the model's prices, including {part!r} in US dollars per {unit}."
            )


def _gaps(priced: pd.DataFrame, unpriced: pd.DataFrame, n_uncountable: int, unused_models: list[str]) -> Iterator[str]:
    yield from _missing_prices(unpriced)
    if n_uncountable:
        yield (
            f"{counted(n_uncountable, 'run')} could not be priced, because the input or output tokens are unknown, "
            "the cached tokens exceed the input, or the log does not split the tokens between the models or modes used."
        )
    if n_low := priced["run"][priced["may_be_low"]].nunique():
        yield (
            f"The cost of {counted(n_low, 'run')} is a lower bound: the model charges more for a long prompt, "
            "and the log does not give the tokens of each model call."
        )
    if unused_models:
        yield f"The prices given for {some_of(unused_models)} were not used, because no run has that model."


def _counts(rows: pd.DataFrame) -> pd.DataFrame:
    """The counts to price. Where the provider states the tokens that it billed, they replace the tokens used."""
    counts = _used_counts(rows)
    for name in (name for name in BILLED_TOKENS if name in rows):
        billed = pd.to_numeric(rows[name], errors="coerce").astype("Float64").astype(float)
        counts.loc[billed.notna(), name.removeprefix("billed_")] = billed
        if name == "billed_input_tokens":
            counts.loc[billed.notna(), ["cache_read_tokens", "cache_write_tokens"]] = 0
    return counts


def _used_counts(rows: pd.DataFrame) -> pd.DataFrame:
    """A log that says nothing of a cache is billed as if none was used."""
    counts: pd.DataFrame = rows.reindex(columns=_COUNTS).apply(pd.to_numeric, errors="coerce")
    return counts.astype("Float64").astype(float).fillna(dict.fromkeys(_COUNTS[2:], 0))


def _modes(rows: pd.DataFrame) -> "pd.Series[str]":
    return rows.reindex(columns=["billing_mode"])["billing_mode"].astype("string").fillna("").replace("standard", "")


def _is_consistent(counts: pd.DataFrame) -> "pd.Series[bool]":
    cached = counts["cache_read_tokens"] + counts["cache_write_tokens"]
    has_room = (cached <= counts["input_tokens"]) & (counts["cache_write_1h_tokens"] <= counts["cache_write_tokens"])
    return (counts >= 0).all(axis=1) & has_room


def _billed_calls(data: Tables, runs: pd.DataFrame) -> pd.DataFrame:
    """The model calls that these runs paid for. `run` is a label of the runs' index.

    `model` is given only in a run that used several. Otherwise the run's own name for its model is used, since that
    is the name that the user sees and gives prices for.
    """
    wanted = ["run_id", "role", *_COUNTS, "model", "billing_mode", "replayed", *BILLED_TOKENS]
    turns = data.read("turns", [name for name in wanted if name in data.columns("turns")]).reindex(columns=wanted)
    is_billed = ~turns["role"].isin(["grader", "user"]) & ~turns["replayed"].eq(True).fillna(False)
    identified = runs["run_id"].dropna().drop_duplicates(keep=False)
    run = turns["run_id"].map(pd.Series(identified.index, index=identified.to_numpy()))
    calls = _counts(turns).assign(run=run, model=turns["model"].astype("string"), mode=_modes(turns))
    calls[_UNBILLED] = (_used_counts(turns) - calls[_COUNTS]).to_numpy()
    calls = calls[is_billed & run.notna()].astype({"run": int})
    return calls.assign(model=calls["model"].where(calls.groupby("run")["model"].transform("nunique") > 1))


def _billed_items(runs: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """A row for each model call, and one for those tokens of a run that are in none of its calls.

    Calls are priced one by one, because a long prompt can cost more per token and a sub-agent can use another model.
    A run whose counts are unknown or contradict each other has no rows.
    """
    totals, is_whole_call = _counts(runs), _is_consistent(calls[_COUNTS])
    unbilled = calls.groupby("run")[_UNBILLED].sum().reindex(totals.index, fill_value=0)
    states_billed = runs.reindex(columns=BILLED_TOKENS).notna().any(axis=1)
    totals -= unbilled.mul(~states_billed, axis=0).to_numpy()
    # Logs give these counts and the mode for each call, and seldom for the run.
    optional = _COUNTS[len(PARTS) :]
    of_calls = calls.groupby("run")[optional].sum().reindex(totals.index, fill_value=0)
    totals[optional] = np.maximum(totals[optional], of_calls)
    modes = calls.groupby("run")["mode"].agg(["first", "nunique"]).reindex(totals.index)
    run_mode = _modes(runs).replace({"": pd.NA}).fillna(modes["first"].where(modes["nunique"] == 1)).fillna("")

    whole_calls = calls[is_whole_call]
    rest = totals - whole_calls.groupby("run")[_COUNTS].sum().reindex(totals.index, fill_value=0)
    adds_up = _is_consistent(rest)
    # Where the calls cannot be used, the totals can, unless several models or modes share them.
    is_split = adds_up & ~totals.index.isin(calls["run"][~is_whole_call])
    is_mixed = totals.index.isin(calls["run"][calls["model"].notna()]) | (modes["nunique"] > 1)
    is_fit = _is_consistent(totals) & (is_split | ~is_mixed)
    calls = whole_calls[whole_calls["run"].map(adds_up & is_fit).astype(bool)]
    rest = rest.where(adds_up, totals, axis=0)
    rest = rest[is_fit & ((rest > 0).any(axis=1) | ~rest.index.isin(calls["run"]))]

    items = pd.concat([calls.assign(is_call=True), rest.assign(run=rest.index, is_call=False)], ignore_index=True)
    of_run = runs[["model", "provider", "recorded_at"]].assign(mode=run_mode).loc[items["run"]].set_axis(items.index)
    model = items["model"].astype(object).where(items["model"].notna(), of_run["model"].fillna(_NO_MODEL))
    mode = items["mode"].replace("", pd.NA).fillna(of_run["mode"])
    items = items.assign(model=model, mode=mode, provider=of_run["provider"].fillna(""))
    names = list(map(price_name, model.tolist(), mode.tolist()))
    return items.assign(recorded_at=of_run["recorded_at"], price_name=pd.Series(names, items.index, object))


def _by_rates(items: pd.DataFrame, own: Mapping[str, Rates]) -> "Iterator[tuple[str, Rates, pd.Index[int]]]":
    """Group the items that share a model, a billing mode and its prices. Items without prices are left out."""
    for (model, mode, provider), rows in items.groupby(["model", "mode", "provider"]):
        name = price_name(str(model), str(mode))
        if name in own:
            yield name, own[name], rows.index
        # The user's prices for one mode show that the published ones do not apply to them in another.
        elif model not in own and (published := PublishedPrices.find(str(model), str(provider) or None)):
            # Prices change on a date or at a time of day, always on the minute. An unknown time has the code -1.
            codes, minutes = pd.factorize(rows["recorded_at"].dt.floor("min"))
            at_minute = [published.at(moment, str(mode)) for moment in (*minutes.to_pydatetime(), None)]
            for rates in filter(None, dict.fromkeys(at_minute)):
                yield name, rates, rows.index[np.array([each == rates for each in at_minute])[codes]]


def _costs(items: pd.DataFrame, rates: Rates) -> dict[str, Any]:
    """Each item's cost with and without the cache, and whether a higher tier than the base prices could apply."""
    tiers, counts = np.array(rates.tiers, float), items[_COUNTS].to_numpy(float)
    inputs, outputs, read, written, written_1h, searches = counts.T
    tier, is_call = np.searchsorted(tiers[1:, 0], inputs), items["is_call"].to_numpy(bool)
    unit_prices = tiers[np.where(is_call, tier, 0), 1:]

    def total(*amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        used = np.column_stack(amounts)
        return np.asarray((np.where(used > 0, used * unit_prices, 0) / _UNITS_PER_PRICE).sum(axis=1))

    nothing = np.zeros(len(items))
    return {
        "cost": total(inputs - read - written, outputs, read, written - written_1h, written_1h, searches),
        "uncached_cost": total(inputs, outputs, nothing, nothing, nothing, searches),
        "may_be_low": (tier > 0) & ~is_call,
        "has_rates": True,
    }


def _record(model: str, rates: Rates, n_runs: int) -> dict[str, Any]:
    base, *higher = rates.tiers
    return {
        "model": model,
        "origin": rates.origin,
        "listed_as": rates.listed_as,
        "n_runs": n_runs,
        **{part: value for part, value in base._asdict().items() if part != "above" and value is not None},
        "tiers": [tier._asdict() for tier in higher],
    }


def _in_words(record: Mapping[str, Any]) -> str:
    origin = "as given" if record["origin"] == "given" else f"{record['listed_as']} in {record['origin']}"
    prices = ", ".join(
        f"{part.replace('_', ' ')} {record[part]:g}" for part in (*PARTS, "cache_write_1h") if part in record
    )
    searches = f" A thousand web searches cost {record['web_searches']:g}." if "web_searches" in record else ""
    higher = "".join(f", and more above {tier['above']:,} input tokens a call" for tier in record["tiers"][:1])
    return (
        f"For {counted(record['n_runs'], 'run')} of {record['model']}, the prices in US dollars per million tokens "
        f"were {prices}{higher} ({origin}).{searches}"
    )
