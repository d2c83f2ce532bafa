from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import arms, compare_one, compared, reference, summarize_one
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.stats.bootstrap import medians

small_sample = st.lists(st.integers(1, 40), min_size=1, max_size=6)


def every_resample(values, statistic):
    return statistic(np.array(list(product(values, repeat=len(values)))), axis=1)


def ends(outcomes, tail=0.025):
    ordered = np.sort(outcomes, axis=None)
    cut = int(np.ceil(tail * len(ordered) - 1e-9)) - 1
    return pytest.approx((ordered[cut], ordered[-1 - cut]), rel=1e-12)


@given(small_sample, st.sampled_from([0.8, 0.95]))
def test_small_cells_match_every_resample(values, confidence):
    row, tail = summarize_one(values, interval="percentile", confidence=confidence), (1 - confidence) / 2
    assert (row.mean_low, row.mean_high) == ends(every_resample(values, np.mean), tail)
    assert (row.median_low, row.median_high) == ends(every_resample(values, np.median), tail)


@given(*[st.lists(st.integers(1, 40), min_size=1, max_size=4)] * 2)
def test_differences_and_changes_match_every_pair_of_resamples(x, y):
    old, new = every_resample(x, np.median)[:, None], every_resample(y, np.median)
    row = compare_one(x, y)
    assert (row.difference_low, row.difference_high) == ends(new - old)
    assert (row.change_low, row.change_high) == ends((new - old) / old)


@pytest.mark.parametrize("size", [1, 2, 9, 30, 31, 400, 100_001])
def test_the_medians_closed_form_has_binomial_margins(size):
    law = medians(size)
    for position, order in ((law.lower, (size + 1) // 2), (law.upper, size // 2 + 1)):
        expected = stats.binom.sf(order - 1, size, np.arange(1, size + 1) / size)
        np.testing.assert_allclose(np.cumsum(np.bincount(position, law.weights, size)), expected, atol=1e-9)


@pytest.mark.parametrize("size", [30, 600])
def test_sampled_intervals_agree_with_scipy(size):
    x, y = np.random.default_rng(size).lognormal(0, 0.5, (2, size))
    row, shift = summarize_one(x, interval="percentile"), compare_one(x, y)
    for ours, samples, statistic in [
        ((row.mean_low, row.mean_high), (x,), np.mean),
        (
            (shift.difference_low, shift.difference_high),
            (x, y),
            lambda a, b, axis: np.median(b, axis) - np.median(a, axis),
        ),
    ]:
        theirs = stats.bootstrap(samples, statistic, method="percentile", random_state=0).confidence_interval
        assert ours == pytest.approx(tuple(theirs), abs=0.05 * (theirs.high - theirs.low))
    assert "10,000 resamples, seed 0" in row.method


def test_the_expanded_interval_cuts_at_hesterbergs_tail():
    values = [11020, 11755, 12403, 13100, 18950]
    tail = stats.norm.cdf(np.sqrt(5 / 4) * stats.t.ppf(0.025, 4))
    row = summarize_one(values, interval="expanded")
    assert (row.mean_low, row.mean_high) == ends(every_resample(values, np.mean), tail)


@pytest.mark.parametrize(
    ("values", "interval"), [([3, 9, 4, 20, 7], "t"), ([3, 9, 4], "expanded"), (range(1001), "expanded")]
)
def test_students_interval_on_request_and_for_very_few_or_many_runs(values, interval):
    row = summarize_one(values, interval=interval)
    assert (row.mean_low, row.mean_high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert "Student's t" in row.method


def test_the_default_interval_of_a_count_is_never_negative():
    assert ws.summarize(pd.DataFrame({"tokens": [10, 900]})).mean_low[0] == 0


@pytest.mark.parametrize("value", [16999, 0.1, -1e-7, 0])
@pytest.mark.parametrize("size", [3, 5, 12])
def test_a_constant_sample_has_no_width(value, size):
    row = summarize_one([value] * size)
    assert set(row[["median", "median_low", "median_high", "mean", "mean_low", "mean_high"]]) == {value}
    assert (row.sd, row.notes) == (0, "no variation observed")


def test_inputs_that_other_tools_get_wrong():
    row = summarize_one([10, 20, 20, 20, 30])
    assert (row.median_low, row.median_high) == (10, 30)
    row = compare_one([11704, 11704, 11704, 11704, 11701], [11755, 11703, 11758, 11755, 11755])
    assert (row.difference, row.difference_low, row.difference_high) == (51, -1, 54)
    assert "significant although the interval includes 0" in row.notes
    for seed in (0, 1):
        row = summarize_one([11020, 11755, 12403, 13100, 18950], interval="percentile", seed=seed)
        assert (row.mean_low, row.mean_high) == pytest.approx((11583.0, 16331.2))


@pytest.mark.parametrize(("size", "level"), [(2, 0.5), (3, 0.75), (4, 0.875), (5, 0.9375), (6, 0.95), (7, 0.95)])
def test_a_medians_interval_has_the_level_that_it_is_printed_with(size, level):
    result = ws.summarize(pd.DataFrame({"tokens": range(size)}))
    assert result.median_confidence[0] == level and f"Median ({100 * level:g}% CI)" in ws.table(result).to_text()


@pytest.mark.parametrize("case", reference("paired")["median"], ids=lambda case: str(len(case["x"])))
def test_a_medians_interval_is_hettmansperger_and_sheathers(case):
    row = summarize_one(case["x"], confidence=case["level"])
    assert [row.median_low, row.median_high] == pytest.approx(case["ci"], rel=1e-12)


def test_a_pooled_medians_interval_is_close_to_that_of_rs_survey_package():
    case = reference("paired")["woodruff"]
    row = ws.summarize(pd.DataFrame({"task": case["task"], "tokens": case["x"]}), by=[]).iloc[0]
    ours, theirs = (
        np.searchsorted(np.sort(case["x"]), each) for each in ([row.median_low, row.median_high], case["ci"])
    )
    assert np.abs(ours - theirs).max() <= 1  # the two round a share of the runs to a run in different ways


@pytest.mark.parametrize(
    ("sizes", "level"), [((1, 3), 0.5), ((2, 2), 2 / 3), ((3, 3), 0.9), ((5, 5), 0.95), ((3, 99), 0.75)]
)
def test_a_changes_interval_has_the_level_that_it_is_printed_with(sizes, level):
    result = compared(arms(*(np.arange(1, size + 1) for size in sizes)))
    assert result.change_confidence[0] == result.difference_confidence[0] == pytest.approx(level)
    assert f"Change ({100 * level:.4g}% CI)" in ws.table(result).to_text()


@pytest.mark.parametrize("sizes", [(2, 5), (3, 4), (3, 15), (4, 4)])
def test_that_level_is_how_often_it_covers(sizes):
    values = np.random.default_rng(0).lognormal(size=(3000, sum(sizes)))
    conditions = np.tile(np.repeat(["old", "new"], sizes), 3000)
    result = compared(
        pd.DataFrame({"task": np.arange(3000).repeat(sum(sizes)), "condition": conditions, "tokens": values.ravel()})
    )
    covered = ((result.change_low <= 0) & (result.change_high >= 0)).mean()
    assert covered == pytest.approx(result.change_confidence[0], abs=0.04)


def cox_error(values):
    variance = np.log(values).var(ddof=1)
    return np.sqrt(variance / len(values) + variance**2 / (2 * len(values) - 2))


def test_the_means_default_spans_students_interval_and_coxs():
    values = np.array([30.0, 42, 55, 61, 90, 160, 210])
    row, student = summarize_one(values), stats.ttest_1samp(values, 0).confidence_interval()
    assert row.mean_low == pytest.approx(student.low)
    assert row.mean_high == pytest.approx(values.mean() * np.exp(stats.t.ppf(0.975, 6) * cox_error(values)))
    assert row.mean_high > student.high


def test_one_tiny_value_does_not_blow_up_the_means_interval():
    for tiny in (0, 1):
        assert summarize_one([tiny, 9000, 10_000, 11_000, 12_000]).mean_high < 4 * 8400


def test_with_negative_values_the_means_interval_is_students():
    row = summarize_one([-3, 1, 4, 9])
    assert (row.mean_low, row.mean_high) == pytest.approx(stats.ttest_1samp([-3, 1, 4, 9], 0).confidence_interval())


def test_the_change_of_two_means_has_welchs_interval():
    x, y = np.array([-1.0, 12, 14, 15, 19, 11]), np.array([18.0, 25, 21, 30])
    row = compare_one(x, y, statistic="mean")
    assert (row.difference_low, row.difference_high) == pytest.approx(
        stats.ttest_ind(y, x, equal_var=False).confidence_interval()
    )
    # Where the runs vary little, the interval of the log ratio is close to Welch's on the logs.
    row, theirs = compare_one(x + 500, y + 500), stats.ttest_ind(np.log(y + 500), np.log(x + 500), equal_var=False)
    assert (row.mean_change_low, row.mean_change_high) == pytest.approx(
        np.expm1(theirs.confidence_interval()), abs=2e-4
    )
