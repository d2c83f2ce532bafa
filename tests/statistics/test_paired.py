"""The paired procedure, against SciPy, R and its own definitions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import compare_pooled, compared, reference, tasks
from scipy import optimize, stats

import webmcp_stats as ws
from webmcp_stats.analyses.comparisons.procedure import Choices
from webmcp_stats.analyses.comparisons.task_values import task_values
from webmcp_stats.results.option_checks import resampling
from webmcp_stats.results.pairing import select_arms
from webmcp_stats.results.runs import Runs
from webmcp_stats.stats.units import Units


def uneven_pairs(count, seed=0):
    generator = np.random.default_rng(seed)
    return [
        [generator.lognormal(level + shift, 0.5, generator.integers(1, 5)) for shift in (0, 0.3)]
        for level in generator.normal(5, 0.5, count)
    ]


def each_arm(pairs, statistic):
    return np.array([[statistic(runs) for runs in pair] for pair in pairs]).T


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("count", [2, 7, 60])
def test_the_typical_change_is_paired_t_on_each_tasks_mean_log(count, alternative):
    pairs = uneven_pairs(count)
    old, new = each_arm(pairs, lambda runs: np.log(runs).mean())
    row = compare_pooled(pairs, alternative=alternative, confidence=0.9, resamples=1)
    assert row.statistic == "geometric mean" and row.p == pytest.approx(
        stats.ttest_rel(new, old, alternative=alternative).pvalue
    )
    assert (row.change_low, row.change_high) == pytest.approx(
        np.expm1(stats.ttest_rel(new, old).confidence_interval(0.9))
    )
    assert (row.estimate_baseline, row.estimate_treatment) == pytest.approx(np.exp([old.mean(), new.mean()]))
    assert (row.tasks_lower, row.tasks_higher) == (sum(new < old), sum(new > old))


def fieller(old, new, confidence=0.95):
    """The changes at which paired t is just significant, found by search."""

    def excess(change):
        return stats.ttest_rel(new, old + change * np.sign(old.mean()) * old).pvalue - (1 - confidence)

    middle = (new.mean() - old.mean()) / abs(old.mean())
    return optimize.brentq(excess, middle - 20, middle), optimize.brentq(excess, middle, middle + 20)


@pytest.mark.parametrize("offset", [None, -100, -1000])
def test_with_many_zeros_or_negatives_it_is_paired_t_on_the_means_with_fiellers_interval(offset):
    pairs = [[runs + (offset or 0) for runs in pair] for pair in uneven_pairs(25)]
    for baseline, _ in pairs[:6]:
        baseline[0] = 0
    old, new = each_arm(pairs, np.mean)
    row, theirs = compare_pooled(pairs, resamples=1), stats.ttest_rel(new, old)
    assert row.statistic == "mean" and row.p == pytest.approx(theirs.pvalue)
    assert (row.difference_low, row.difference_high) == pytest.approx(theirs.confidence_interval())
    assert (row.change_low, row.change_high) == pytest.approx(fieller(old, new))


def test_a_baseline_that_could_be_zero_leaves_the_change_unbounded():
    row = compare_pooled([([0], [10]), ([0], [11]), ([3], [14]), ([0], [12])])
    assert row.significant and 0 < row.change_low < row.change and row.change_high == np.inf


def test_rates_get_paired_t_with_two_added_tasks_that_shrink_with_the_repeats():
    generator = np.random.default_rng(0)
    pairs = [[generator.random(runs) < rate for runs, rate in ((2, 0.5), (5, 0.7))] for _ in range(30)]
    old, new = each_arm(pairs, np.mean)
    row, p = compare_pooled(pairs, "passed"), stats.ttest_1samp([*(new - old), 0.5**0.5, -(0.5**0.5)], 0).pvalue
    assert (row.estimate_baseline, row.difference, row.p) == pytest.approx((old.mean(), (new - old).mean(), p))
    bonett_price = stats.ttest_rel([*new, 0, 1], [*old, 1, 0])
    assert (row.difference_low, row.difference_high) == pytest.approx(bonett_price.confidence_interval())
    assert (row.change_low, row.change_high) == pytest.approx(fieller(np.array([*old, 1, 0]), np.array([*new, 0, 1])))


def test_many_repeats_leave_a_rate_at_least_the_variance_of_one_flipped_task():
    row = compare_pooled([([True] * 20, [True] * 19 + [False])] * 10, "passed")
    assert row.p == pytest.approx(2 * stats.t.sf((0.5 / 12) / np.sqrt(1 / 11 / 12), 11))


@pytest.mark.parametrize("direction", [1, -1])
def test_the_interval_of_a_significant_rate_stops_at_zero(direction):
    pairs = [([True] * 5, [True] * 4 + [False])[::direction]] * 13 + [([True] * 5, [True] * 5)] * 7
    old, new = each_arm(pairs, np.mean)
    uncut = stats.ttest_rel([*new, 0, 1], [*old, 1, 0]).confidence_interval()[::direction]
    result = compared(tasks(pairs, "passed"), metric="passed", by=[])
    far, near = result.loc[0, ["difference_low", "difference_high"]].to_numpy()[::direction]
    assert result.significant[0] and direction * uncut[1] > 0
    assert far == pytest.approx(uncut[0]) and -1e-6 < direction * near < 0
    assert "0.0 pts" in repr(result) and "it ends at 0" in result.notes[0]
    ranking = ws.rank(tasks(pairs, "passed"))
    assert ranking.rank_best.tolist() == [1, 2]


def test_a_verdict_on_rates_uses_the_interval_before_it_is_cut():
    pairs = [([True] * 5, [True] * 4 + [False])] * 13 + [([True] * 5, [True] * 5)] * 7
    choices = Choices("completed", "typical", None, resampling(0.95, 1, 0))
    runs = Runs.read(tasks(pairs, "passed"), [], ["passed"], "condition", ["old", "new"])
    contrast = choices.contrast(select_arms(runs, "passed", "completed"))
    assert contrast.effect.change.high < 0 < contrast.changes_for_verdicts[0].high


few_outcomes = st.lists(st.booleans(), min_size=1, max_size=6)


@given(st.lists(st.tuples(few_outcomes, few_outcomes), min_size=2, max_size=12), st.sampled_from([0.5, 0.95]))
def test_p_and_the_intervals_of_rates_never_disagree(pairs, confidence):
    row = compare_pooled(pairs, "passed", confidence=confidence, alpha=1 - confidence)
    assert row.significant == (row.difference_low > 0 or row.difference_high < 0)
    assert np.isnan(row.change) or row.significant == (row.change_low > 0 or row.change_high < 0)


def test_a_few_zeros_are_raised_to_the_smallest_positive_value_of_their_task():
    pairs, raised = uneven_pairs(25), uneven_pairs(25)
    for task, arm in [(0, 0), (3, 1)]:
        pairs[task][arm][0], raised[task][arm][0] = 0, np.inf
        raised[task][arm][0] = np.concatenate(raised[task]).min()
    row, expected, columns = compare_pooled(pairs), compare_pooled(raised), ["change", "change_low", "p"]
    assert row.statistic == "geometric mean" and row[columns].tolist() == pytest.approx(expected[columns].tolist())
    assert "2 values were raised from 0" in row.notes
    assert row.mean_baseline == pytest.approx(each_arm(pairs, np.mean)[0].mean())

    runs = tasks(pairs)
    assert ws.overall(runs, "old", "new").p[0] == pytest.approx(row.p)
    ranking = ws.rank(runs, "tokens").set_index("condition")
    assert ranking.estimate[["old", "new"]].tolist() == pytest.approx([row.estimate_baseline, row.estimate_treatment])
    assert ranking.notes.str.contains("1 value was raised from 0").all()
    plans = [ws.plan(tasks(each), "old", change=-0.2, by=[]).tasks_needed.tolist() for each in (pairs, raised)]
    assert plans[0] == plans[1]
    options = {"metric": "tokens", "on": "condition", "by": [], "include": "completed", "statistic": row.statistic}
    assert stats.gmean(task_values(runs, "old", "new", **options).value_baseline) == pytest.approx(
        row.estimate_baseline
    )


def test_a_task_that_is_zero_in_both_arms_did_not_change():
    pairs = uneven_pairs(25)
    row = compare_pooled([*pairs, ([0], [0])])
    assert row.p == pytest.approx(compare_pooled([*pairs, ([7], [7])]).p)


def test_zeros_that_are_the_only_variation_are_not_raised():
    row = compare_pooled([([1] * 5, [1] * 4 + [int(task > 8)]) for task in range(40)])
    assert row.statistic == "mean" and row.significant and "because of 9 values of 0 or less" in row.notes


def test_an_arm_that_is_free_puts_a_ranking_of_many_arms_on_means():
    runs = pd.DataFrame(product(range(30), range(10)), columns=["condition", "task"])
    ranking = ws.rank(runs.assign(cost_usd=runs.condition * (1 + runs.task)), "cost_usd")
    assert (ranking.statistic[0], ranking.estimate[0]) == ("mean", 0)


def log_ratio_and_error(old, new, axis=-1):
    residuals = new / new.mean(axis, keepdims=True) - old / old.mean(axis, keepdims=True)
    return np.log(new.mean(axis) / old.mean(axis)), stats.sem(residuals, axis)


@pytest.mark.parametrize("count", [5, 30])
def test_the_mean_gets_the_symmetric_bootstrap_t(count):
    pairs = uneven_pairs(count, seed=2)
    old, new = each_arm(pairs, np.mean)
    log_ratio, error = log_ratio_and_error(old, new)
    draws = np.random.default_rng(1).integers(count, size=(40_000, count))
    draws = np.array(list(product(range(count), repeat=count))) if count == 5 else draws
    varies = np.ptp(draws, axis=1) > 0
    ratios, errors = log_ratio_and_error(old[draws[varies]], new[draws[varies]])
    t = np.append(np.abs(ratios - log_ratio) / errors, np.zeros(sum(~varies)))
    critical = max(np.quantile(t, 0.95, method="inverted_cdf"), stats.t.ppf(0.975, count - 1))
    p = max(np.mean(t >= abs(log_ratio) / error), 2 * stats.t.sf(abs(log_ratio) / error, count - 1))

    row, tolerance = compare_pooled(pairs, statistic="mean"), 1e-9 if count == 5 else 0.01
    expected = np.expm1(log_ratio + np.array([0, -1, 1]) * critical * error)
    assert (row.change, row.change_low, row.change_high, row.p) == pytest.approx((*expected, p), abs=tolerance)
    typical = compare_pooled(pairs)
    assert (typical.mean_change_low, typical.mean_change_high) == (row.change_low, row.change_high)


few_runs = st.lists(st.integers(-1, 6), min_size=1, max_size=3)


@given(
    st.lists(st.tuples(few_runs, few_runs), min_size=2, max_size=8),
    st.sampled_from([0, 2]),
    st.sampled_from(["typical", "mean"]),
)
def test_p_and_the_intervals_never_disagree(pairs, offset, statistic):
    row = compare_pooled(
        [[np.add(runs, offset) for runs in pair] for pair in pairs], statistic=statistic, resamples=200
    )
    assert row.significant == (row.difference_low > 0 or row.difference_high < 0)
    assert np.isnan(row.change) or row.significant == (row.change_low > 0 or row.change_high < 0)
    assert not (row.change < row.change_low - 1e-9 or row.change > row.change_high + 1e-9)


@pytest.mark.parametrize(("count", "low", "high"), [(3, -1, np.inf), (6, 1, 1)])
def test_tasks_that_all_change_alike_get_the_sign_test(count, low, high):
    row = compare_pooled([([task], [2 * task]) for task in range(1, count + 1)])
    assert (row.p, row.change_low, row.change_high) == pytest.approx((2 / 2**count, low, high))


def test_rounding_is_not_a_difference():
    row = compare_pooled([([0.1 * task, 0.7] * 2, [0.1 * task, 0.7] * 3) for task in range(1, 40)])
    assert (row.p, row.change_low, row.change_high, row.tasks_lower, row.tasks_higher) == (1, 0, 0, 0, 0)


@pytest.fixture
def two_models():
    runs = tasks(uneven_pairs(12))
    return pd.concat(
        [runs.assign(model="small"), runs.assign(model="large", tokens=runs["tokens"] ** 1.5)], ignore_index=True
    )


def test_a_model_that_one_arm_lacks_is_counted_and_left_out(two_models):
    is_lacking = (two_models.model == "large") & (two_models.condition == "new")
    row, alone = (
        compared(runs, by=[]).iloc[0] for runs in (two_models[~is_lacking], two_models.query("model == 'small'"))
    )
    assert (row.change, row.p, row.mean_change) == (alone.change, alone.p, alone.mean_change)
    assert row.n_unpaired == row.n_excluded == alone.n_baseline and "no run of the same task and model" in row.notes


def test_models_weigh_equally_however_often_each_ran(two_models):
    repeated = pd.concat([two_models, *[two_models.query("model == 'large' and condition == 'new'")] * 3])
    assert compared(repeated, by=[]).p[0] == pytest.approx(compared(two_models, by=[]).p[0])


def test_one_task_with_an_uneven_mix_of_models_is_paired_by_model():
    sizes = {("old", "a"): 20, ("new", "a"): 2, ("old", "b"): 2, ("new", "b"): 20}
    runs = pd.DataFrame([key for key, size in sizes.items() for _ in range(size)], columns=["condition", "model"])
    row = compared(runs.assign(tokens=runs.model.map({"a": 10, "b": 99})), by=[]).iloc[0]
    assert (row.change, row.p, row.tasks) == (0, 1, 1)


def test_arms_with_different_models_are_paired_by_task():
    runs = tasks(uneven_pairs(12))
    row = compared(runs.assign(model=runs.condition), by=[]).iloc[0]
    assert row.p == compared(runs, by=[]).p[0] and "have different models" in row.notes


def test_an_arm_that_lacks_the_metric_is_named():
    runs = tasks(uneven_pairs(4)).assign(passed=True)
    with pytest.warns(ws.ResultWarning, match="no run of 'new' records tokens.*metric='passed'"):
        ws.compare(runs.assign(tokens=runs.tokens.mask(runs.condition == "new")), "old", "new")


@pytest.mark.filterwarnings("ignore:This design cannot reach")
def test_the_default_cells_do_not_split_by_a_model_that_the_arms_do_not_share():
    runs = tasks(uneven_pairs(4))
    expected = compared(runs, by="task").p.tolist()
    for models in ({"old": "a", "new": "b"}, {"old": None, "new": "b"}):
        result = compared(runs.assign(model=runs.condition.map(models)))
        assert result.p.tolist() == expected and result.notes.str.contains("have different models").all()
        assert not result.notes.str.contains("mixes").any()
    by_model = ws.compare(runs.assign(model=runs.condition), "old", "new", on="model")
    assert by_model.p.tolist() == expected
    assert "model" in compared(runs.assign(model="a"))
    assert ws.compare(ws.example("windtunnel"), correction="holm", resamples=1).p.notna().all()


def test_clusters_get_the_jackknife_of_rs_sandwich_package():
    case = reference("paired")["cluster"]
    runs = tasks([([1], [np.exp(each)]) for each in case["d"]]).assign(site=np.repeat(case["site"], 2))
    row = compared(runs, cluster="site").iloc[0]
    sizes, mean = pd.Series(case["site"]).value_counts().to_numpy(), np.mean(case["d"])
    error = (case["ci"][1] - mean) / stats.t.ppf(0.975, len(sizes) - 1)
    t = stats.t(satterthwaite(sizes), mean, error)
    assert (row.change, row.change_low, row.change_high) == pytest.approx(np.expm1([mean, *t.interval(0.95)]))
    assert (row.p, row.tasks, row.clustered_by) == (pytest.approx(2 * t.cdf(0)), len(case["d"]), "site")


def satterthwaite(sizes):
    to_influences = (sizes / (sizes.sum() - sizes))[:, None] * (np.eye(len(sizes)) - sizes / sizes.sum())
    eigenvalues = np.linalg.eigvalsh(to_influences @ to_influences.T)
    return eigenvalues.sum() ** 2 / (eigenvalues**2).sum()


def test_unequal_clusters_have_satterthwaites_degrees_of_freedom():
    cells = [np.array(sizes) for sizes in ([3, 3, 3, 3], [40, 1, 2, 1], [1, 9], [2, 3, 8, 10, 8, 7, 9, 2])]
    units = Units(np.concatenate([*cells, [5]]), np.array([*map(len, cells), 1]))
    assert units.freedom == pytest.approx([*map(satterthwaite, cells), 0])


def test_a_dominant_cluster_is_noted():
    runs = tasks(uneven_pairs(30))
    assert (
        "a few clusters hold most" in compared(runs.assign(site=runs.task.clip(upper="t0005")), cluster="site").notes[0]
    )


def test_a_cluster_for_each_task_changes_nothing():
    runs, columns = tasks(uneven_pairs(9)), ["change_low", "mean_change_high", "p"]
    pd.testing.assert_frame_equal(
        compared(runs.assign(site=runs.task), cluster="site")[columns], compared(runs, by=[])[columns]
    )


def test_one_cluster_gives_no_p_and_a_missing_one_an_error():
    runs = tasks(uneven_pairs(9)).assign(site="a", passed=True)
    for metric in ("tokens", "passed"):
        row = compared(runs, metric=metric, cluster="site").iloc[0]
        assert np.isnan([row.p, row.change_low]).all() and "all in one cluster" in row.notes
    with pytest.raises(ws.DataError, match="'site' is empty for 1 run"):
        compared(runs.assign(site=runs.site.where(runs.index > 0)), cluster="site")


@pytest.mark.parametrize(
    ("statistic", "center"), [("geometric mean", stats.gmean), ("mean", np.mean), ("median", np.median)]
)
def test_each_tasks_values_are_those_that_are_compared(statistic, center):
    pairs = uneven_pairs(6)
    options = {"metric": "tokens", "on": "condition", "by": [], "include": "completed", "statistic": statistic}
    values = task_values(tasks([*pairs, ([1], [])]), "old", "new", **options)
    assert values.task.tolist() == [f"t{task:04}" for task in range(6)]
    np.testing.assert_allclose(values[["value_baseline", "value_treatment"]].T, each_arm(pairs, center))


def test_uneven_repeats_of_symmetric_runs_get_plain_paired_t():
    pairs = [([100 + task], 85 * np.exp([-0.6, -0.3, 0, 0.3, 0.6])) for task in range(10)]
    old, new = each_arm(pairs, lambda runs: np.log(runs).mean())
    assert compare_pooled(pairs).p == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize("direction", [1, -1])
def test_uneven_repeats_widen_only_the_side_on_which_rare_runs_could_hide(direction):
    pairs = [([100 + task], [100, 101, 102, 103, 1000])[::direction] for task in range(10)]
    old, new = each_arm(pairs, lambda runs: np.log(runs).mean())
    logs = np.log([100, 101, 102, 103, 1000])
    implied = logs.var(ddof=1) * (1 + 1 / 5) / 10
    skewness = stats.kstat(logs, 3) * (1 - 1 / 25) / 10**2 / implied**1.5
    errors = np.sqrt(stats.sem(new - old) ** 2 + np.array([skewness * implied, 0]))[::direction]
    ends = (new - old).mean() + stats.t.ppf([0.025, 0.975], 9) * errors
    row = compare_pooled(pairs)
    assert (row.change_low, row.change_high) == pytest.approx(np.expm1(ends))
    assert row.p == pytest.approx(2 * stats.t.sf(abs((new - old).mean()) / errors.max(), 9))


def test_uneven_repeats_cannot_hide_the_noise_of_the_runs():
    pairs = [([100 + task], [100, 101, 102, 103, 1000]) for task in range(10)]
    old, new = each_arm(pairs, lambda runs: np.log(runs).mean())
    assert not compare_pooled(pairs).significant
    assert ws.rank(tasks(pairs), "tokens").rank_best.tolist() == [1, 1]
    even = [(thin * 5, thick) for thin, thick in pairs]
    assert compare_pooled(even).p == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize("confidence", [0.01, 0.3, 0.5])
def test_a_low_confidence_gives_a_narrow_interval(confidence):
    row, usual = (compare_pooled(uneven_pairs(20), confidence=each, resamples=200) for each in (confidence, 0.95))
    assert usual.mean_change_low < row.mean_change_low < row.mean_change < row.mean_change_high < usual.mean_change_high


def test_with_three_tasks_the_differences_interval_stays_near_the_data(example):
    result = ws.compare(example, "baseline", "delta", by="model", statistic="mean")
    assert (result.difference_low >= -3.001 * result.estimate_baseline).all()


def test_a_score_is_compared_by_its_mean_even_without_zeros():
    pairs = [([0.6], [0.95])] * 7 + [([0.6], [0.001])]
    row, theirs = compare_pooled(pairs, "score"), stats.ttest_rel(*each_arm(pairs, np.mean)[::-1])
    assert (row.statistic, row.p) == ("mean", pytest.approx(theirs.pvalue))
    assert ws.rank(tasks(pairs, "score"), "score").condition.tolist() == ["new", "old"]
    summary = ws.summarize(pd.DataFrame({"score": [1, 1, 1, 0, 0]}), "score").iloc[0]
    assert (summary.mean_low, summary.mean_high) == pytest.approx(
        stats.ttest_1samp([1, 1, 1, 0, 0], 0).confidence_interval()
    )
    assert "costly" not in summary.notes
