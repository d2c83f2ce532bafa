"""Runs that were lost to errors: the row of `sensitivity`, and the warning in `compare` and `overall`."""

import numpy as np
import pandas as pd
import pytest
from samples import compared, tasks

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration


@pytest.fixture
def runs():
    """Identical arms, except that the treatment loses its costly run of every task."""
    runs = tasks([([100 + task, 110, 300 + task], [101, 110 + task, 290]) for task in range(8)])
    is_lost = runs.tokens == 290
    return runs.assign(error=np.where(is_lost, "timeout", None), tokens=runs.tokens.mask(is_lost))


def first_finding(result):
    return next(iter(declaration(result["analysis"].iloc[0]).findings(result, None))).text


def lost_runs_row(runs, **options):
    return ws.sensitivity(runs, "old", "new", by=[], resamples=200, **options).set_index("choice").loc["lost runs"]


def test_a_lost_run_gets_the_highest_value_of_its_task_in_either_arm(runs):
    filled = runs.assign(tokens=runs.tokens.fillna(runs.groupby("task").tokens.transform("max")), error=None)
    row, expected = lost_runs_row(runs), compared(filled, by=[]).iloc[0]
    assert (row.change, row.p, row.n_treatment) == pytest.approx((expected.change, expected.p, 24))
    assert row.flipped and "8 runs were lost to errors" in row.notes and "excluded" not in row.notes


def test_a_lost_run_keeps_a_higher_value_that_it_recorded(runs):
    runs = runs.fillna({"tokens": 900})
    assert lost_runs_row(runs).change == pytest.approx(compared(runs, by=[], include="all").change[0])


def test_a_lost_run_takes_no_value_from_another_model(runs):
    both = pd.concat([runs.assign(model="small"), runs.assign(model="large", tokens=runs.tokens * 10)])
    assert lost_runs_row(both).change == pytest.approx(lost_runs_row(runs).change)


def test_a_task_that_one_arm_lost_entirely_is_compared_again(runs):
    runs.loc[(runs.task == "t0000") & (runs.condition == "new"), ["error", "tokens"]] = "timeout", np.nan
    runs.loc[runs.task == "t0001", ["error", "tokens"]] = "timeout", np.nan
    row = lost_runs_row(runs)
    assert (row.n_baseline, row.n_treatment) == (21, 21) and "6 runs were excluded" in row.notes


def test_a_lost_run_fails_and_gets_the_lowest_score(runs):
    runs = runs.assign(passed=(runs.tokens < 400).astype("boolean").mask(runs.tokens.isna()), score=runs.tokens / 400)
    assert lost_runs_row(runs, metric="passed").difference == pytest.approx(-1 / 3)
    filled = runs.assign(score=runs.score.fillna(runs.groupby("task").score.transform("min")), error=None)
    assert lost_runs_row(runs, metric="score").change == pytest.approx(
        compared(filled, metric="score", by=[]).change[0]
    )


@pytest.mark.parametrize("analysis", [ws.compare, ws.overall])
def test_a_saving_that_rests_on_one_sided_losses_is_flagged(runs, analysis):
    result = analysis(runs, "old", "new", by=[])
    row = result.iloc[0]
    assert row.p < 0.05 and row.depends_on_lost_runs and (row.n_lost_baseline, row.n_lost_treatment) == (0, 8)
    assert "the conclusion changes" in row.notes
    assert "new lost 8 runs to errors and old lost none" in first_finding(result)


def test_the_finding_names_the_cells_that_depend_on_lost_runs(runs):
    sound = runs.assign(model="b", tokens=runs.tokens * np.where(runs.condition == "new", 0.1, 1))
    result = compared(pd.concat([runs.assign(model="a"), sound]), by="model")
    assert result.significant.all() and result.depends_on_lost_runs.tolist() == [True, False]
    assert "lost 8 runs to errors for a and" in first_finding(result)


def test_equal_losses_and_no_losses_are_not_flagged(runs):
    extra = runs[runs.error.notna()].assign(condition="old")
    for data in (pd.concat([runs, extra]), runs.dropna(subset="tokens")):
        result = compared(data, by=[])
        assert result.significant[0] and not result.depends_on_lost_runs[0] and "However" not in first_finding(result)


@pytest.mark.parametrize("options", [{}, {"correction": "holm"}, {"statistic": "mean"}, {"margin": 0.1}])
def test_the_flag_agrees_with_the_row_of_sensitivity(options):
    generator = np.random.default_rng(0)
    runs = pd.MultiIndex.from_product(
        [range(20), range(8), ["old", "new"], range(3)], names=["study", "task", "condition", "repeat"]
    ).to_frame(index=False)
    is_new = runs.condition == "new"
    runs["tokens"] = generator.lognormal(-0.3 * is_new, 0.3)
    runs["error"] = np.where(is_new & (generator.random(len(runs)) < 0.2), "timeout", None)
    options = {"by": "study", "resamples": 200, **options}
    flipped = ws.sensitivity(runs, "old", "new", **options).query("choice == 'lost runs'").flipped.tolist()
    assert any(flipped) and not all(flipped) and compared(runs, **options).depends_on_lost_runs.tolist() == flipped


def test_an_arm_that_lost_every_run_stays_untested(runs):
    row = lost_runs_row(runs.assign(error=np.where(runs.condition == "new", "timeout", None)))
    assert row.n_treatment == 0 and not row.flipped
