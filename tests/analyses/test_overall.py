import numpy as np
import pandas as pd
import pytest
from samples import tasks
from scipy import stats

import webmcp_stats as ws


def test_overall_is_a_t_interval_on_the_log_ratios():
    ratios = np.array([0.5, 0.8, 0.6, 1.1, 0.4])
    pairs = [([50, 100, 200], [100 * ratio]) for ratio in ratios] + [([5], [])]
    row, theirs = ws.overall(tasks(pairs), "old", "new").iloc[0], stats.ttest_1samp(np.log(ratios), 0)
    assert (row.ratio, row.p) == pytest.approx((stats.gmean(ratios), theirs.pvalue))
    assert [row.ratio_low, row.ratio_high] == pytest.approx(np.exp(theirs.confidence_interval()))
    assert (row.cells, row.cells_lower) == (5, 4) and "1 task was excluded (in one arm only)" in row.notes


@pytest.mark.parametrize("options", [{}, {"by": "model"}, {"statistic": "mean"}, {"metric": "passed"}])
def test_overall_is_the_pooled_comparison(example, options):
    columns = ["statistic", "change", "change_low", "change_high", "difference_low", "p"]
    pooled = ws.compare(example, "baseline", **{"by": [], **options})
    pd.testing.assert_frame_equal(ws.overall(example, "baseline", **options)[columns], pooled[columns])


def test_within_one_task_the_model_is_the_unit(example):
    logs = example.runs.assign(log=np.log(example.runs["tokens"].astype(float)))
    means = logs.groupby(["task", "condition", "model"])["log"].mean()
    for row in ws.overall(example, "baseline", "delta", by="task").itertuples():
        assert row.p == pytest.approx(stats.ttest_rel(means[row.task, "delta"], means[row.task, "baseline"]).pvalue)
        assert (row.tasks, row.models, row.cells) == (1, 3, 3) and "the model as the unit" in row.method


def test_overall_does_not_hide_cells_that_fell_to_zero():
    row = ws.overall(tasks([([4], [4]), ([5], [5]), ([6], [0])]), "old", "new").iloc[0]
    assert (row.statistic, row.ratio, row.cells, row.cells_lower) == ("mean", pytest.approx(0.6), 3, 1)


def test_a_second_model_on_the_same_tasks_adds_no_certainty_if_it_agrees():
    runs = tasks([([10], [5 + task]) for task in range(6)])
    one, two = (
        ws.overall(pd.concat([runs.assign(model=name) for name in names]), "old", "new") for names in ("a", "ab")
    )
    assert two.ratio_low[0] == pytest.approx(one.ratio_low[0])
