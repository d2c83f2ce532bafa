"""What the audits' results say: their findings, the runs that they point at, and how they take a DataFrame."""

import io
import re

import pandas as pd
import pytest
from surface.agents import Log

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration

BUDGETS = {"get_post_markdown": 2000, "*": 600}
TOOLS = pd.DataFrame(
    [
        ("old", "/", "find", "Find."),
        ("old", "/", "read", "Read."),
        ("new", "/", "find", "Find it."),
        ("new", "/a", "read", ""),
    ],
    columns=["condition", "url", "tool", "description"],
)
PAGES = pd.DataFrame({"channel": ["html", "tool"], "result": ["<p>Hi</p>", "Hi"], "url": "/", "tool": [None, "read"]})
STEPS = pd.DataFrame(
    {
        "condition": ["old", "old", "new"],
        "run_id": ["a", "a", "b"],
        "position": [1, 2, 1],
        "tool": "find",
        "result": ['{"error": "no"}', "tea", "some tea"],
        "tokens": [10, 30, 20],
    }
)
ON_TABLES = {
    "audit": (STEPS, {"budgets": {"*": 2}}),
    "catalog": (TOOLS, {}),
    "catalog_diff": (TOOLS, {"baseline": "old", "treatment": "new"}),
    "channels": (PAGES, {"tool": "read"}),
    "context_growth": (STEPS, {}),
    "lint": (STEPS, {}),
    "regrade": (STEPS, {"checks": {"some": {"result": "some"}}}),
    "sequences": (STEPS, {"baseline": "old"}),
    "tool_use": (STEPS, {}),
}


def result_of(name):
    if name in ON_TABLES:
        table, options = ON_TABLES[name]
        return getattr(ws, name)(table, **options)
    data = Log().run([[("read", 900)]]).run([[("read", 900)]] * 2, condition="new").data()
    return ws.breakdown(data, budgets={"*": 400}) if name == "breakdown" else ws.explain(data, "old", "new")


def findings(result):
    return [each.text for each in declaration(result["analysis"].iloc[0]).findings(result, None)]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("audit", "The budget was exceeded by 0 of 1 response in new and 1 of 2 responses in old."),
        ("breakdown", "The prompt averages 1,000 tokens and is sent again with every model call. It took 51.5% of all"),
        ("catalog", "In new, the tool definitions add"),
        ("catalog_diff", "From old to new, 2 tools were changed: find and read."),
        ("channels", "Compared with calling read, reading the pages took"),
        ("context_growth", "In new, the first model call took a median of 20 tokens, and most runs made no second"),
        ("explain", "Overall, new used 96.6% more tokens per run than old"),
        ("lint", "In old, the tools failed 1 of 1 check: errors for find."),
        ("regrade", "In new, 1 of 1 run passed under the new checks."),
        ("sequences", "In new, 1 run (100.0%) followed a sequence of tool calls that never occurred in the baseline"),
        ("tool_use", "In new, 1 of 1 run called a tool."),
    ],
)
def test_findings_keep_the_arms_apart_in_any_slice(name, first):
    result = result_of(name)
    assert findings(result)[0].startswith(first)
    assert findings(pd.read_csv(io.StringIO(result.to_csv(index=False)))) == findings(result)
    for row in range(len(result)):
        sentences = [*findings(result.iloc[[row]]), *declaration(name).methods(result.iloc[[row]])]
        assert all(text[0].isupper() or text[0].isdigit() for text in sentences)
        assert all(text.endswith(".") and "nan" not in text and "<NA>" not in text for text in sentences)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("breakdown", {"budgets": BUDGETS}),
        ("breakdown", {"by": "condition"}),
        ("explain", {"baseline": "baseline", "treatment": "delta"}),
        ("sequences", {"baseline": "baseline"}),
        ("tool_use", {}),
        ("tool_use", {"by": "condition"}),
    ],
)
def test_findings_cite_only_numbers_that_their_rows_show(example, name, options):
    def numbers_in(text):
        return set(re.findall(r"\d[\d,]*(?:\.\d+)?(?<!,)%?", text))

    result = getattr(ws, name)(example, **options)
    for finding in declaration(name).findings(result, None):
        # A finding may also count its own rows.
        text = re.sub(r"\d+ (other|more new)", "", finding.text)
        columns = ws.table(result.loc[finding.rows]).layout.columns
        shown = " ".join(str(cell) for column in columns for cell in (column.heading, *column.cells))
        assert numbers_in(text) <= numbers_in(shown), finding.text


def test_results_point_at_runs(example):
    calls = example.calls.set_index("run_id")
    for row in ws.audit(example, BUDGETS).dropna(subset="run_id").itertuples():
        assert row.max in calls.loc[[row.run_id], "result_tokens"].tolist()
    for row in ws.sequences(example).itertuples():
        assert len(calls.loc[[row.run_id]]) == row.tool_calls and row.run_id.startswith(f"{row.condition}/{row.task}/")
    assert result_of("lint")[["run_id", "where"]].to_numpy().tolist() == [["a", "a, call 1"]]
    assert ws.audit(STEPS, {"*": 2}, by="run_id")["run_id"].tolist() == ["a", "b"]


def test_no_result_quotes_a_response():
    assert "hunter2" not in ws.lint(STEPS.assign(result='{"error": "hunter2 failed"}')).to_csv()


@pytest.mark.parametrize("name", ON_TABLES)
def test_labels_in_the_index_count_as_columns(name):
    table, options = ON_TABLES[name]
    indexed = table.set_index(list(table.columns[:-1]))
    pd.testing.assert_frame_equal(getattr(ws, name)(indexed, **options), result_of(name))
