import csv
import io
import json
import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from samples import AWKWARD_NAMES, compared, tasks

import webmcp_stats as ws
from webmcp_stats.results.rounding import p_value, percent, quantity


class Cells(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts, self.tags, self.is_open = [], set(), False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag in ("td", "th"):
            self.texts.append("")
            self.is_open = True

    def handle_endtag(self, tag):
        self.is_open &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.is_open:
            self.texts[-1] += data


@pytest.fixture(scope="module")
def result(example):
    return ws.compare(example, "baseline", "delta-rerun", correction="bh", margin=0.04)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (quantity(14264.4), "14,264"),
        (quantity(512.5), "512.5"),
        (quantity(6.458), "6.46"),
        (quantity(0.00853705), "0.00854"),
        (quantity(-79, signed=True), "−79"),
        (quantity(float("nan")), "–"),
        (percent(0.2558, signed=True), "+25.6%"),
        (percent(0.000085, signed=True), "+0.01%"),
        (percent(0.5875 - 1e-15), "58.8%"),
        (percent(0.4525), "45.3%"),
        (percent(0.9996), "99.96%"),
        (p_value(0.03175), "0.032"),
        (p_value(0.05004), "0.05004"),
        (p_value(2.487e-14), "2.5e-14"),
    ],
)
def test_rounding(written, expected):
    assert written == expected


def test_a_comparison_reads_as_a_table_with_its_method_and_notes(result):
    text = ws.table(result, labels={"claude-haiku-4-5": "Haiku"}).to_text()
    row = ["extract", "Haiku", "5/5", "64,695", "81,244", "+25.6% (+1.2% to +75.9%)", "0.032", "0.071", "inconclusive"]
    assert row in [re.split(r"\s{2,}", line) for line in text.splitlines()]
    assert "Method: exact Mann-Whitney test" in text and "a) No variation observed within either arm." in text


def test_rates_are_shown_in_place_of_medians(example):
    text = ws.table(ws.compare(example, "baseline", "delta-rerun", metric="passed")).to_text()
    assert re.search(r"5/5 +80.0% +100.0% +\+20.0 pts", text)


def test_a_result_that_was_saved_or_added_to_keeps_its_layout(result):
    again = pd.read_csv(io.StringIO(ws.table(result).to_csv())).assign(mine=1.23456)
    assert re.search(r"\+25.6% \(\+1.2% to \+75.9%\) .* 1.23", ws.table(again).to_text())


@given(st.text("ab1 _*`[]()<>&|$\\#~!;:@^{}-=é\"'", min_size=1).filter(lambda text: text == text.strip()))
def test_text_stays_text_in_html_and_markdown(name):
    table = ws.table(pd.DataFrame({"Name": [name], name + "X": [1]}))
    for html in (table.to_html(), MarkdownIt().enable(["table", "strikethrough"]).render(table.to_markdown())):
        cells = Cells(html)
        assert cells.texts == ["Name", name + "X", name, "1"]
        assert cells.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td"}


def test_a_spreadsheet_runs_no_formula_and_keeps_negative_numbers():
    names = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", "-3", "naïve"]
    rows = list(csv.reader(io.StringIO(ws.table(pd.DataFrame({"=name": names, "x": -1.5})).to_csv())))
    assert [row[0] for row in rows] == ["'=name", *(f"'{name}" for name in names[:5]), "-3", "naïve"]
    assert {row[1] for row in rows[1:]} == {"-1.5"}


def test_latex_uses_booktabs_and_escapes():
    latex = ws.table(pd.DataFrame({"name": AWKWARD_NAMES})).to_latex()
    assert r"a\_b \& 50\% \textless{}b\textgreater{}\textbar{}\$x\$" in latex and r"\toprule" in latex


def test_json_is_strict_and_at_full_precision():
    result = compared(tasks([([0, 1, 3], [2, 2, 5]), ([1], [])]))
    rows = json.loads(ws.table(result).to_json(), parse_constant=pytest.fail)
    assert (rows[0]["mean_baseline"], rows[0]["change_high"], rows[1]["p"]) == (4 / 3, None, None)


def test_a_terminal_gets_no_control_characters():
    assert "\x1b" not in ws.table(pd.DataFrame({"name": ["\x1b[2Jx"]})).to_text()


def test_jupyter_shows_the_top_of_a_long_table_and_exports_all():
    table = ws.table(pd.DataFrame({"x": range(500)}))
    assert "The first 200 of 500 rows" in table._repr_html_() and table.to_html().count("<tr>") == 501


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "html", "csv", "json"])
def test_any_frame_can_be_written(result, form):
    odd = pd.DataFrame({0: [1.5], "when": pd.to_datetime(["2026-01-02"]), "list": [[1, 2]], "none": [None]})
    assert "2026-01-02" in getattr(ws.table(odd), f"to_{form}")()
    assert "discover" in getattr(ws.table(result.set_index("task")), f"to_{form}")()
    assert "discover" not in getattr(ws.table(result.head(0)), f"to_{form}")()
