"""A result says what it is in its own columns, whatever is done to it."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from samples import arms, compared

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.metadata import by_of
from webmcp_stats.results.shared_fields import fields_of


def text(result, **options):
    return ws.table(result, **options).to_text()


def footnotes(result, **options):
    return [note.text for note in ws.table(result, **options).layout.footnotes]


def test_a_result_names_its_analysis_and_declares_every_column(each_result):
    assert {"analysis", "statistic", "confidence"} <= set(each_result.columns) and not each_result.attrs
    by = by_of(each_result)
    assert list(each_result.columns[: len(by)]) == by and list(each_result.columns[-2:]) == ["method", "notes"]
    assert set(each_result.columns) - {*by, *fields_of(each_result)} <= {"searches"}  # the name of a user's check


def test_a_result_read_back_from_csv_gives_the_same_table(each_result):
    again = pd.read_csv(io.StringIO(each_result.to_csv(index=False)))
    assert text(again) == text(each_result)


def test_the_order_of_the_columns_makes_no_difference(each_result):
    assert text(each_result[each_result.columns[::-1]]) == text(each_result)


def test_the_english_of_method_and_notes_decides_nothing(each_result):
    whole, bare = (ws.table(rows).layout for rows in (each_result, each_result.drop(columns=["method", "notes"])))
    assert bare.caption == whole.caption
    assert bare.columns == [column for column in whole.columns if column.name != "notes"]


def test_any_column_may_be_dropped(each_result):
    top = each_result.head(3)
    for name in top.columns:
        assert len(ws.table(top.drop(columns=name)).layout.columns[0].cells) == len(top), name


def test_a_bare_result_shows_its_table_and_is_otherwise_a_data_frame(each_result):
    caption = ws.table(each_result).caption
    assert caption and caption in repr(each_result) and "<table" in each_result._repr_html_()
    assert "..." not in repr(each_result)
    assert type(each_result.T) is pd.DataFrame
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(each_result)), each_result)


def test_findings_and_methods_are_sentences_about_rows_that_exist(each_result):
    analysis, rows = declaration(each_result["analysis"].iloc[0]), each_result.set_axis(each_result.index + 1000)
    findings, methods = list(analysis.findings(rows, None)), list(analysis.methods(rows))
    assert findings and methods and all(set(finding.rows) <= set(rows.index) for finding in findings)
    assert all(sentence.endswith(".") for sentence in [*(finding.text for finding in findings), *methods])
    assert all(callable(getattr(ws.plot, name)) for name in analysis.figures)


def test_rates_stay_rates_without_the_method():
    runs = arms([True] * 81 + [False] * 19, [True] * 91 + [False] * 9, "passed")
    assert re.search(r"81.0% +91.0%", text(compared(runs, metric="passed").drop(columns="method")))


def test_stacked_results_keep_their_own_labels_and_say_that_they_were_corrected_apart(example):
    first = ws.compare(example, "baseline", "delta", correction="bh", margin=0.04)
    second = ws.compare(example, "baseline", "delta-rerun", correction="bh", margin=0.1)
    stacked = ws.table(pd.concat([first, second]))
    shown = {column.name: {cell.value for cell in column.cells} for column in stacked.layout.columns}
    assert (shown["treatment"], shown["margin"]) == ({"delta", "delta-rerun"}, {"4%", "10%"})
    assert "delta" not in stacked.caption and "in 2 separate families" in stacked.to_text()
    assert "separate families" not in text(pd.concat([first.head(3), first.tail(6)]))
    assert "The correction covers 9 tests" in text(first.head(3))


def test_the_keys_of_a_stack_and_added_labels_name_its_rows(results):
    result = results["overall"]
    for stacked in (
        pd.concat({"pilot": result, "main": result}),
        pd.concat([result.assign(study=s) for s in ("pilot", "main")]),
    ):
        assert [cell.value for cell in ws.table(stacked).layout.columns[0].cells] == ["pilot", "main"]


def test_results_of_two_analyses_can_be_stacked(results):
    stacked = text(pd.concat([results["compare"], results["overall"]]))
    assert "overall" in stacked and "+25.6%" in stacked


def test_a_merged_column_is_shown_beside_the_answer(results):
    merged = results["compare"].merge(pd.DataFrame({"task": ["extract"], "tier": ["hard"]}))
    assert re.search(r"extract .* \+25.6% .* hard", text(merged))


def test_each_note_is_printed_once_and_as_it_was_written():
    notes = ["HTTP 429 errors", "HTTP 503 errors", "HTTP 429 errors; gpt-4 is odd", "gpt-5 is odd"]
    table = ws.table(pd.DataFrame({"x": range(4), "notes": notes})).layout
    assert [note.text for note in table.footnotes] == [
        "HTTP 429 errors.",
        "HTTP 503 errors.",
        "gpt-4 is odd.",
        "gpt-5 is odd.",
    ]
    assert [cell.value for cell in table.columns[-1].cells] == ["a", "b", "a, c", "d"]


def test_a_footnote_on_a_column_is_shown_only_with_that_column():
    rows = pd.DataFrame(
        {"median": [1], "mean": [2], "notes": ["mean: the sample is skewed; odd: a remark; it is high (mean)"]}
    )
    assert footnotes(rows) == ["For Mean, the sample is skewed.", "odd: a remark.", "It is high."]
    assert footnotes(rows, columns=["median"]) == ["odd: a remark."]


@pytest.mark.parametrize(
    ("entry", "printed"),
    [
        ((537, 537, 949.6), "537 (537 to 950)"),
        ((6, 5.214, 6.786), "6.00 (5.21 to 6.79)"),
        ((10.9, 9.38, 14), "10.9 (9.4 to 14.0)"),
        ((2, 1.5, 3), "2.0 (1.5 to 3.0)"),
        ((2, 1, 3), "2 (1 to 3)"),
        ((1020.4, 949.6, np.inf), "1,020 (950 to ∞)"),
        ((457.2, 0.003, 914.4), "457 (0.00300 to 914)"),  # an end that is not 0 never looks like 0
    ],
)
def test_an_estimate_and_its_interval_are_rounded_alike(entry, printed):
    rows = pd.DataFrame([entry], columns=["median", "median_low", "median_high"])
    assert str(ws.table(rows).layout.columns[0].cells[0]) == printed


def test_a_notebook_explains_the_columns_but_an_export_does_not(results):
    assert "n is given for both arms" in results["compare"]._repr_html_()
    assert "n is given for both arms" not in ws.table(results["compare"]).to_html()


def test_a_lower_confidence_level_is_explained(results):
    remark = "Where a sample is too small for a 95% interval, the actual confidence level is shown."
    assert remark in footnotes(results["summarize"]) and remark not in footnotes(results["summarize"], columns=["mean"])


def test_an_interval_is_printed_with_the_level_that_it_has():
    rows = pd.DataFrame({"median": 5, "median_low": 4, "median_high": 6, "median_confidence": [0.75, 0.95]})
    assert "Median (75% CI)" in text(rows.head(1), columns=["median"])
    assert re.search(r"Median \(95% CI\).*5 \(75% CI 4 to 6\).*5 \(4 to 6\)", text(rows.iloc[[0, 1, 1]]), re.DOTALL)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: pd.concat([rows, rows], axis=1), "appears twice"),
        (lambda rows: rows.astype(str), "have become text"),
    ],
)
def test_a_spoilt_result_gets_a_message(results, spoil, message):
    for show in (ws.table, ws.plot.comparison):
        with pytest.raises(ws.OptionError, match=message):
            show(spoil(results["compare"]))


@pytest.mark.parametrize("name", ["audit", "sequences"])
def test_a_table_gives_the_id_of_the_run_that_it_points_at(results, name):
    assert results[name]["run_id"].iloc[0] in repr(results[name])
