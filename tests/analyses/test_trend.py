"""`trend` against fits by SciPy and NumPy, and against a jackknife that really refits."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import webmcp_stats as ws


def made_up(tasks=60, seed=0):
    """Longer tasks pass less often and take more tokens. Each task has 1 to 5 runs."""
    generator = np.random.default_rng(seed)
    task = np.repeat(np.arange(tasks), generator.integers(1, 6, tasks))
    doublings, ease = generator.uniform(0, 8, tasks)[task], generator.normal(size=tasks)[task]
    return pd.DataFrame(
        {
            "task": task,
            "family": task % 7,
            "minutes": 2**doublings,
            "weight": generator.lognormal(0, 0.5, len(task)),
            "passed": generator.random(len(task)) < special.expit(2.5 - 0.6 * doublings + 2 * ease),
            "tokens": np.exp(7 + 0.3 * doublings - ease + generator.normal(0, 0.2, len(task))),
        }
    )


def equal_tasks(runs):
    return 1 / runs.groupby("task")["task"].transform("size")


def logistic(x, y, weight):
    design = np.column_stack([np.ones(len(x)), x])
    return optimize.root(lambda line: design.T @ (weight * (y - special.expit(design @ line))), [0, 0], tol=1e-13).x


def half_width(row):
    return (row["slope_high"] - row["slope_low"]) / 2


def error(row):
    """The slope's standard error, from the degrees of freedom at which p and the interval agree."""

    def p_at(freedom):
        return 2 * stats.t.sf(abs(row["slope"]) / half_width(row) * stats.t.ppf(0.975, freedom), freedom)

    return half_width(row) / stats.t.ppf(
        0.975, optimize.brentq(lambda freedom: np.log(p_at(freedom) / row["p"]), 1, 500)
    )


def jackknife(runs, unit, fit):
    shifts = np.array([fit(runs[runs[unit] != each]) for each in runs[unit].unique()]) - fit(runs)
    return np.sqrt((shifts**2).sum() * (len(shifts) - 1) / len(shifts))


@pytest.mark.parametrize("weights", [None, "weight"])
def test_a_rate_gets_the_weighted_logistic_fit(weights):
    runs = made_up()
    weight = equal_tasks(runs) if weights is None else runs[weights]
    intercept, slope = logistic(np.log2(runs["minutes"]), runs["passed"], weight)
    row = ws.trend(runs, "minutes", log=True, weights=weights).iloc[0]
    assert row[["intercept", "slope", "x_at_half"]].tolist() == pytest.approx(
        [intercept, slope, 2 ** (-intercept / slope)]
    )


def test_a_text_column_of_weights_gives_each_group_the_same_weight():
    runs = made_up().assign(kind=lambda runs: np.where(runs["task"] < 10, "few", "many"))
    weight = equal_tasks(runs) / runs.groupby("kind")["task"].transform("nunique")
    result = ws.trend(runs, "minutes", weights="kind")
    assert result["slope"].item() == pytest.approx(logistic(runs["minutes"], runs["passed"], weight)[1])
    assert "kind" in ws.table(result).to_text()


def test_a_rates_error_is_close_to_that_of_refitting_without_each_task():
    runs = made_up(200)
    refitted = jackknife(
        runs, "task", lambda part: logistic(np.log2(part["minutes"]), part["passed"], equal_tasks(part))[1]
    )
    assert error(ws.trend(runs, "minutes", log=True).iloc[0]) == pytest.approx(refitted, rel=0.03)


@pytest.mark.parametrize("cluster", [None, "family"])
def test_spending_gets_a_log_linear_fit_with_the_exact_jackknife(cluster):
    def fit(part):
        return np.polyfit(np.log2(part["minutes"]), np.log(part["tokens"]), 1, w=np.sqrt(equal_tasks(part)))[0]

    runs = made_up()
    row = ws.trend(runs, "minutes", "tokens", log=True, cluster=cluster).iloc[0]
    assert (row["slope"], row["change"]) == pytest.approx((fit(runs), np.expm1(fit(runs))))
    assert error(row) == pytest.approx(jackknife(runs, cluster or "task", fit)) and np.isnan(row["x_at_half"])


def test_x_at_half_is_unbounded_exactly_when_the_slope_could_be_zero():
    result = ws.trend(pd.concat([made_up(25, seed).assign(model=seed) for seed in range(20)]), "minutes")
    is_bounded = np.isfinite(result["x_at_half_high"])
    assert 0 < is_bounded.sum() < 20 and (is_bounded == (result["p"] < 0.05)).all()
    assert ((result["x_at_half_low"] < result["x_at_half"]) & (result["x_at_half"] < result["x_at_half_high"])).all()


def test_repeating_the_same_outcomes_does_not_narrow_the_interval():
    runs = made_up()
    once, repeated = (ws.trend(each, "minutes", "tokens").iloc[0] for each in (runs, pd.concat([runs] * 10)))
    assert half_width(repeated) == pytest.approx(half_width(once))


def test_uneven_repeats_do_not_create_a_trend():
    runs = pd.DataFrame({"task": [0, 0, 1, 1], "tools": [5, 50, 5, 50], "tokens": [100, 100, 900, 900]})
    assert ws.trend(runs.iloc[[0, 0, 0, 1, 2, 3, 3, 3]], "tools", "tokens")["slope"].item() == pytest.approx(
        0, abs=1e-12
    )


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days,
        lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda days: days.dt.date,
        lambda days: days.dt.strftime("%Y-%m-%d"),
    ],
)
def test_a_date_gives_a_slope_per_year_and_splits_no_cell_by_model(spell):
    runs = made_up()
    step = np.log2(runs["minutes"]).round()
    runs = runs.assign(
        model=step.astype(str), released=spell(pd.Timestamp("2024-01-01") + pd.to_timedelta(100 * step, "D"))
    )
    intercept, slope = logistic(step, runs["passed"], equal_tasks(runs))
    result = ws.trend(runs, "released")
    assert result["slope"].item() == pytest.approx(slope * 3.652425)
    assert str(datetime.date(2024, 1, 1) + datetime.timedelta(int(-100 * intercept / slope))) in repr(result)
    assert "not other models" in result["notes"].item()
    assert "not other models" not in ws.trend(runs, "released", cluster="model")["notes"].item()


def test_models_are_pooled_although_one_of_them_has_two_release_dates():
    runs = pd.concat([made_up(seed=seed).assign(model="abcc"[seed], released=f"202{seed}-01-01") for seed in range(4)])
    assert "pools 3 models" in ws.trend(runs, "released")["notes"].item()
    assert "same tasks" not in ws.trend(runs, "released")["notes"].item()
    assert "same tasks" in ws.trend(runs.query("model != 'a' or task > 9"), "released")["notes"].item()
    assert ws.trend(runs, "minutes")["model"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"passed": False}, "no run passed"),
        ({"passed": True}, "every run passed"),
        ({"minutes": 3}, "every run has the same value of minutes"),
        ({"passed": lambda runs: runs["minutes"] < 20}, "separates the two outcomes"),
        ({"minutes": np.nan}, "excluded (minutes unknown)"),
    ],
)
def test_a_cell_that_cannot_be_fitted_has_a_note_and_no_estimate(change, note):
    runs = pd.concat([made_up().assign(model="fine"), made_up().assign(model="odd", **change)])
    result = ws.trend(runs, "minutes", log=True)
    assert result[["slope", "x_at_half", "p"]].isna().to_numpy().tolist() == [[False] * 3, [True] * 3]
    assert note in result["notes"][1] and "No curve could be fitted for odd." in ws.plot.trend(result, runs).caption


def test_one_failing_task_is_no_evidence_of_a_trend():
    runs = made_up()
    row = ws.trend(runs.assign(passed=runs["minutes"] != np.unique(runs["minutes"])[-2]), "minutes").iloc[0]
    assert row["slope"] < 0 and np.isnan(row["p"]) and "depends on a single task" in row["notes"]


def test_constant_spending_has_no_trend():
    assert ws.trend(made_up().assign(tokens=500), "minutes", "tokens")[["slope", "p"]].iloc[0].tolist() == [0, 1]


def test_the_figure_bins_the_runs_and_refuses_other_data():
    runs = pd.DataFrame({"task": range(8), "tools": [1, 1, 1, 1, 4, 4, 4, 4], "passed": [1, 1, 1, 0, 1, 0, 0, 0]})
    result = ws.trend(runs, "tools", log=True)
    assert ws.plot.trend(result, runs).values[["bin_x", "bin_y"]].iloc[0].tolist() == ["1 4", "0.75 0.25"]
    assert result["x_at_half"].item() == pytest.approx(2)
    with pytest.raises(ws.OptionError, match="do not match"):
        ws.plot.trend(result, runs.head(7))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"x": "minute"}, "Did you mean 'minutes'"),
        ({}, {"metric": "minutes"}, "other than x"),
        ({}, {"include": "passed"}, "always pass"),
        ({"minutes": 0}, {"log": True}, "no logarithm"),
        ({"minutes": "long"}, {}, "holds 'long'"),
        ({"minutes": "03/04/2025"}, {}, "dates such as 2025-03-14"),
        ({"minutes": "2025-03-04"}, {"log": True}, "dates, which have no logarithm"),
        ({"minutes": np.nan}, {}, "No run has a value"),
    ],
)
def test_bad_input_gets_a_message(change, options, message):
    with pytest.raises((ws.OptionError, ws.DataError), match=message):
        ws.trend(made_up().assign(**change), **{"x": "minutes"} | options)
