"""What summarize and compare promise of any input: independent cells, counted runs and clear errors."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from samples import arms, compare_one, compared, summarize_one, tasks

import webmcp_stats as ws
from webmcp_stats.results.row_runs import excluded_runs


@pytest.fixture(scope="module")
def uneven():
    generator = np.random.default_rng(0)
    sizes = generator.choice([1, 2, 5, 8, 9, 16, 31], (40, 2))
    runs = tasks([[generator.lognormal(size=size) for size in pair] for pair in sizes])
    return runs.assign(model=runs["task"].str[-1], passed=generator.random(len(runs)) < 0.7)


@pytest.mark.parametrize("by", [["task"], ["model"]], ids=["one task", "pooled"])
@pytest.mark.parametrize("analysis", [ws.summarize, compared, partial(ws.pass_rates, k=2)])
def test_a_cell_depends_on_neither_row_order_nor_other_cells(uneven, analysis, by):
    whole = analysis(uneven, by=by)
    pd.testing.assert_frame_equal(analysis(uneven.sample(frac=1, random_state=1), by=by), whole, check_exact=True)
    for row in range(0, len(whole), 3):
        alone = analysis(uneven[uneven[by[0]] == whole[by[0]][row]], by=by)
        assert alone.drop(columns="notes").iloc[0].equals(whole.drop(columns="notes").iloc[row])


def test_descriptives_match_pandas(uneven):
    theirs = uneven.groupby(["condition", "task", "model"])["tokens"].describe()
    ours = ws.summarize(uneven)[["n", "mean", "sd", "min", "q1", "median", "q3", "max"]]
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_results_are_plain_frames_and_the_input_is_untouched(uneven):
    before = uneven.copy()
    result = compared(uneven, metric=["tokens", "passed"], include="all")
    assert isinstance(result, pd.DataFrame) and type(result[["method"]]) is pd.DataFrame
    assert [*result.columns[:2], *result.columns[-2:]] == ["task", "model", "method", "notes"]
    pd.testing.assert_frame_equal(uneven, before)


@pytest.mark.parametrize(("include", "counted"), [("all", [1, 2, 3]), ("completed", [1, 2]), ("passed", [1])])
def test_every_run_is_counted_or_explained(include, counted):
    runs = pd.DataFrame(
        {
            "tokens": [1, 2, 3, None, 5],
            "passed": [True, False, None, True, True],
            "error": ["", None, "timeout", None, None],
            "replayed": [False, False, False, False, True],
        }
    )
    row = ws.summarize(runs, include=include).iloc[0]
    assert (row.n, row.n_excluded, row["mean"]) == (len(counted), 5 - len(counted), np.mean(counted))
    assert row.notes.count("1 run was excluded") == row.n_excluded


def test_one_run_and_no_runs_get_a_row_and_a_note():
    one, none = summarize_one([4]), summarize_one([np.nan])
    assert (one["median"], one.mean_low, one.mean_high) == (4, 4, 4) and "one run" in one.notes
    assert (none.n, none.n_excluded) == (0, 1) and np.isnan(none["median"]) and "no runs" in none.notes


def test_an_empty_table_gives_an_empty_result(uneven):
    assert ws.summarize(uneven.head(0)).empty and ws.pass_rates(uneven.head(0)).empty


def test_runs_with_no_key_make_a_cell():
    result = ws.summarize(pd.DataFrame({"task": ["a", None, None], "tokens": [1, 2, 4]}))
    assert result.n.tolist() == [1, 2]


def test_categories_set_the_order():
    runs = pd.DataFrame({"task": pd.Categorical(["a", "z"], categories=["z", "unused", "a"]), "tokens": [1, 2]})
    assert ws.summarize(runs).task.tolist() == ["z", "a"]


def test_a_cell_that_mixes_models_says_so():
    assert "runs of 2 models are pooled" in compared(arms([1, 2], [3, 4], model=list("abab")), by=[]).notes[0]


@pytest.mark.parametrize(
    ("treatment", "verdict"),
    [([98, 102], "within"), ([105, 120], "higher"), ([80, 95], "lower"), ([100, 105], "inconclusive")],
)
def test_the_verdict_follows_the_interval(treatment, verdict):
    assert compare_one([100] * 4, treatment * 2, margin=0.04).verdict == verdict


def test_a_change_is_not_within_the_margin_while_the_bill_may_have_risen():
    row = compare_one([100] * 30, [100] * 24 + [300] * 6, margin=0.04)
    assert (row.change_low, row.change_high, row.verdict) == (0, 0, "inconclusive")
    assert row.mean_change == pytest.approx(0.4) and "the change in the mean may not be" in row.notes


def test_higher_and_lower_need_significance_after_the_correction():
    runs = tasks([([100, 101, 102, 103], [200, 201, 202, 203])] * 2)
    assert set(compared(runs, margin=0.04).verdict) == {"higher"}
    assert set(compared(runs, margin=0.04, correction="holm").verdict) == {"inconclusive"}
    assert compare_one([100, 101, 102], [50, 51, 52], margin=0.04).verdict == "inconclusive"


def test_each_arms_capped_runs_are_counted_and_shown():
    result = compared(arms([9, 9, 5], [4, 9, 3], limit=["turns", "turns", None, None, "turns", ""]))
    assert (result.n_limited_baseline[0], result.n_limited_treatment[0]) == (2, 1)
    assert "Capped" in ws.table(result).to_text() and "2/1" in ws.table(result).to_text()


@pytest.mark.parametrize("index", ["condition", ["condition", "task"], ["task", "model", "passed"]])
@pytest.mark.parametrize("analysis", [ws.summarize, compared, ws.pass_rates, ws.rank])
def test_labels_in_the_index_count_as_columns(uneven, analysis, index):
    for drop in (True, False):
        pd.testing.assert_frame_equal(analysis(uneven.set_index(index, drop=drop)), analysis(uneven))


def test_a_small_arm_beside_a_large_one_is_flagged():
    row = compare_one([100, 101], range(90, 115), margin=0.1)
    assert row.verdict == "inconclusive" and row.change_confidence < 0.8


def test_a_one_sided_test_says_so():
    assert "one-sided (less)" in compare_one([1, 2], [3, 4], alternative="less").method


def test_runs_with_no_condition_are_mentioned():
    runs = pd.concat([arms([1, 2], [3, 4]), pd.DataFrame({"tokens": [9]})])
    assert "runs that have no condition were excluded (1 in the whole dataset)" in compared(runs).notes[0]


def test_zeros_and_ones_get_a_hint():
    assert "as a rate" in compare_one([0, 1, 0], [1, 1, 0], "success").notes


@pytest.mark.parametrize("backend", ["pyarrow", "numpy_nullable"])
def test_the_kind_of_dtype_does_not_matter(uneven, backend):
    other = uneven.convert_dtypes(dtype_backend=backend).assign(limit=False)
    assert ws.table(ws.pass_rates(other)).to_json() == ws.table(ws.pass_rates(uneven)).to_json()


def test_one_run_earns_no_verdict():
    assert compare_one([100], [100], margin=0.04).verdict == "inconclusive"


def test_a_change_from_zero_is_undefined():
    row = compare_one([0, 0, 0], [1, 2, 3])
    assert row.difference == 2 and np.isnan(row.change) and "undefined" in row.notes
    assert compare_one([0, 0, 0], [0, 0, 0]).change == 0


def test_several_metrics_are_one_family(example):
    result = ws.compare(example, "baseline", "delta-rerun", metric=["tokens", "cost_usd"], correction="bh")
    assert result.metric.tolist() == ["tokens"] * 9 + ["cost_usd"] * 9
    assert result.p_adjusted[result.p.idxmin()] >= 18 * result.p.min() / (result.p <= 0.05).sum()


def test_comparing_models_keeps_conditions_apart(example):
    result = ws.compare(example, "claude-haiku-4-5", "glm-5.3-flash", on="model")
    assert list(result.columns[:2]) == ["task", "condition"] and set(result.n_baseline) == {5}


def test_a_design_that_cannot_reach_significance_warns_once(example):
    with pytest.warns(ws.ResultWarning, match="cannot reach significance after the Holm correction.*0.071") as caught:
        result = ws.compare(example, "baseline", "delta-rerun", correction="holm")
    assert len(caught) == 1 and result.notes.str.contains("at least 6 runs per arm").all()


def test_one_run_per_arm_says_what_to_do_instead():
    runs = tasks([([task], [2 * task]) for task in range(1, 9)]).assign(model="m")
    with pytest.warns(ws.ResultWarning, match=r"pair the tasks with by=\['model'\]"):
        ws.compare(runs, "old", "new")
    with warnings.catch_warnings(action="error"):
        assert ws.compare(runs, "old", "new", by=["model"]).significant[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "rerun"}, "Unknown condition 'rerun'.*baseline, delta, delta-rerun"),
        ({"treatment": "baseline"}, "both 'baseline'"),
        ({"metric": "token"}, "Did you mean 'tokens'.*cost_usd"),
        ({"metric": "model"}, "not a number"),
        ({"metric": []}, "metric is empty"),
        ({"by": "tsk"}, "Did you mean 'task'"),
        ({"by": "condition"}, "names the arms"),
        ({"on": "arm"}, "Unknown `on` column"),
        ({"correction": "BH"}, "Did you mean 'bh'"),
        ({"include": "ok"}, "completed, passed, all"),
        ({"statistic": "average"}, "typical, mean"),
        ({"cluster": "site"}, "Unknown `cluster` column"),
        ({"cluster": "condition"}, "cannot be the cluster"),
        ({"treatment": []}, "at least one treatment"),
        ({"baseline": None}, "Name a baseline"),
        ({"margin": 4}, "such as 0.04"),
        ({"confidence": 95}, "such as 0.95"),
        ({"resamples": 10**9}, "1,000,000"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_wrong_option_names_the_fix(example, options, message):
    with pytest.raises(ws.Error, match=message):
        ws.compare(example, **{"baseline": "baseline", "treatment": "delta", **options})


def test_wrong_data_names_the_fix():
    with pytest.raises(ws.DataError, match="infinite"):
        summarize_one([1, np.inf])
    with pytest.raises(ws.OptionError, match=r"ws\.load"):
        ws.summarize("runs.csv")


def test_each_excluded_run_can_be_named_with_its_reason():
    runs = pd.DataFrame(
        {
            "condition": ["other", "old", "old", "old", "new", "new"],
            "task": list("aaabaa"),
            "tokens": [None, 1, None, 3, 4, 5],
            "error": [None, None, None, None, None, "timeout"],
        }
    )
    reasons = [[2, "tokens unknown"], [3, "no partner in the other arm"], [5, "infrastructure error"]]
    assert excluded_runs(compared(runs, by=[]), runs).to_numpy().tolist() == reasons
    for result in (ws.summarize(runs), ws.rank(runs, "tokens")):
        assert excluded_runs(result, runs).position.tolist() == [0, 2, 5]


def test_remarks_on_p_are_printed_only_beside_it(example):
    result = ws.compare(example, "baseline", "delta-rerun")
    for remark in ("not corrected for multiple tests", "although the interval includes 0"):
        assert remark in ws.table(result).to_text()
        assert remark not in ws.table(result, columns=["task", "change"]).to_text()
    assert "Mann-Whitney" not in ws.table(result, columns=["task", "change"]).to_text()


@pytest.mark.parametrize("name", ["family", "test", "seed", "cluster", "interval"])
@pytest.mark.parametrize("analysis", [ws.summarize, compared, ws.pass_rates, ws.rank])
def test_common_column_names_can_be_grouped_by(uneven, analysis, name):
    assert set(analysis(uneven.rename(columns={"model": name}), by=name)[name]) == set(uneven["model"])


def test_a_rise_from_zero_is_shown_as_a_difference():
    result = compared(tasks([([0] * 5, [1, 2, 2, 2, 3]), ([4] * 5, [6] * 5)]))
    assert result.effect.tolist() == [2, 0.5] and all(text in ws.table(result).to_text() for text in ("+2 (", "+50.0%"))
    assert "+2 from 0" in [text.get_text() for text in ws.plot.comparison(result).findobj(Text)]


def test_a_numeric_arm_may_be_typed_as_any_text_of_its_number():
    runs = pd.DataFrame({"temperature": [0.0] * 4 + [0.5] * 4, "tokens": range(1, 9)})
    assert ws.compare(runs, "0", "0.50", on="temperature").difference[0] == 4
