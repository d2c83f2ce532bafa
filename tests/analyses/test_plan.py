import numpy as np
import pandas as pd
import pytest
from samples import compared
from scipy import stats
from statsmodels.stats.power import TTestIndPower, TTestPower

import webmcp_stats as ws


@pytest.fixture(scope="module")
def pilot():
    return pd.DataFrame({"tokens": np.exp(8 + 0.2 * stats.norm.ppf(np.linspace(0.001, 0.999, 2000)))})


def test_power_matches_running_the_experiments(pilot):
    generator = np.random.default_rng(0)
    runs = pd.DataFrame(
        {
            "task": np.tile(np.repeat(np.arange(3000), 8), 2),
            "condition": np.repeat(["old", "new"], 24_000),
            "tokens": generator.lognormal(8, 0.2, 48_000) * np.repeat([1, 0.8], 24_000),
        }
    )
    planned = ws.plan(pilot, change=-0.2, runs=8).power_at_8[0]
    assert planned == pytest.approx(compared(runs, resamples=1).significant.mean(), abs=0.04)


@pytest.mark.parametrize("change", [0.2, 0.03])
def test_runs_needed_are_close_to_the_t_tests(pilot, change):
    theirs = TTestIndPower().solve_power(np.log1p(change) / 0.2, power=0.8, alpha=0.05) * np.pi / 3
    assert ws.plan(pilot, change=change).runs_needed[0] == pytest.approx(theirs, rel=0.15)


def test_a_tiny_change_is_not_made_easy_by_a_small_pilot():
    row = ws.plan(pd.DataFrame({"tokens": [100, 120, 90, 135, 111]}), change=0.001).iloc[0]
    assert pd.isna(row.runs_needed) and "more than 10,000" in row.notes


def test_the_correction_raises_the_floor_and_the_need(example):
    plain, holm = (ws.plan(example, "baseline", change=-0.1, correction=each) for each in (None, "holm"))
    assert (set(plain.runs_floor), set(holm.runs_floor), set(holm.power_at_5)) == ({4}, {6}, {0})
    assert (holm.runs_needed > plain.runs_needed).all()


def test_from_a_large_pilot_the_power_for_a_rate_sums_fishers_test():
    expected = sum(
        stats.binom.pmf(old, 12, 0.8) * stats.binom.pmf(new, 12, 0.4)
        for old in range(13)
        for new in range(13)
        if stats.fisher_exact([[new, 12 - new], [old, 12 - old]], "less").pvalue <= 0.025
    )
    result = ws.plan(pd.DataFrame({"passed": [True] * 8000 + [False] * 2000}), change=-0.5, metric="passed", runs=12)
    assert result.power_at_12[0] == pytest.approx(expected, abs=1e-3)


def test_a_smaller_pilot_with_the_same_spread_asks_for_more_runs():
    pilots = (stats.zscore(np.arange(size), ddof=1) for size in (3, 5, 30, 1000))
    needed = [ws.plan(pd.DataFrame({"tokens": np.exp(0.3 * each)}), change=0.1).runs_needed[0] for each in pilots]
    assert needed == sorted(set(needed), reverse=True)


def pilot_of_tasks(between, within, count=3000, repeats=3):
    generator = np.random.default_rng(0)
    logs = generator.normal(8, 1, (count, 1)) + generator.normal(0, np.sqrt(between / 2), (2, count, 1))
    values = np.exp(logs + generator.normal(0, np.sqrt(within / 2), (2, count, repeats)))
    arm, task, _ = np.indices(values.shape).reshape(3, -1)
    return pd.DataFrame({"condition": np.array(["old", "new"])[arm], "task": task, "tokens": values.ravel()})


@pytest.mark.parametrize(("between", "within"), [(0.3, 0.05), (0.05, 0.4)])
def test_the_tasks_needed_are_those_of_the_paired_t_test(between, within):
    result = ws.plan(pilot_of_tasks(between, within), "old", change=-0.2, by=[], repeats=[1, 4])
    effects = np.log(1.25) / np.sqrt(between + within / result.repeats.to_numpy(float))
    theirs = [TTestPower().solve_power(effect, power=0.8, alpha=0.05) for effect in effects]
    assert result.tasks_needed.tolist() == pytest.approx(theirs, rel=0.08)
    assert result.repeat_share[0] == pytest.approx(within / (between + within), abs=0.02)
    assert (result.runs_needed == result.tasks_needed * result.repeats).all()


def test_the_runs_needed_count_every_model():
    runs = pd.concat(pilot_of_tasks(0.3, 0.05, count=20).assign(model=model) for model in "wxyz")
    result = ws.plan(runs, "old", change=-0.2, by=[])
    assert (result.runs_needed == 4 * result.tasks_needed * result.repeats).all()


def test_a_pilot_of_one_arm_warns_that_it_is_a_best_case():
    runs = pilot_of_tasks(0.3, 0.05, count=50)
    with pytest.warns(ws.ResultWarning, match="best case"):
        alone = ws.plan(runs[runs.condition == "old"], change=-0.2, by=[])
    assert (alone.tasks_needed < ws.plan(runs, "old", change=-0.2, by=[]).tasks_needed).all()


def test_a_pilot_without_repeats_plans_only_for_one():
    result = ws.plan(pilot_of_tasks(0.3, 0.05, count=50, repeats=1), "old", change=-0.2, by=[], repeats=[1, 2])
    assert result.tasks_needed.notna().tolist() == [True, False] and "one run of each task" in result.notes[1]


def test_cells_of_one_task_and_of_several_are_planned_in_one_call():
    runs = pilot_of_tasks(0.3, 0.05, count=9)
    result = ws.plan(runs.assign(group=runs.task > 0), "old", change=-0.5, by="group", repeats=[1, 2])
    assert result.repeats.isna().tolist() == [True, False, False] and result.runs_needed.notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": None}, "as `baseline`.*baseline, delta"),
        ({"change": 0}, "not 0"),
        ({"alternative": "less"}, "cannot detect"),
        ({"by": "model", "repeats": 0}, "repeats must be"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(example, options, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.plan(example, **{"baseline": "baseline", "change": 0.1, **options})
