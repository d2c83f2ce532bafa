"""What a notebook's user sees: short errors, results that stay readable, and a message for a misspelt label."""

import re

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import webmcp_stats as ws

ARMS = ("baseline", "delta-rerun")


@pytest.mark.notebook
def test_our_errors_show_the_users_lines_and_other_errors_are_unchanged():
    sources = [
        "import webmcp_stats as ws\ndef mine(arm):\n    return ws.compare(ws.example(), 'baseline', arm)",
        "x = 1\nmine('delta-rerum')",
        "import json\njson.loads('{')",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook, allow_errors=True).execute()
    ours, other = (re.sub(r"\x1b\[[\d;]*m", "", "\n".join(cell.outputs[-1].traceback)) for cell in notebook.cells[1:])
    assert ours.splitlines()[:-1] == [
        "Cell In[2], line 2",
        "    mine('delta-rerum')",
        "Cell In[1], line 3",
        "    return ws.compare(ws.example(), 'baseline', arm)",
    ]
    assert re.fullmatch(r"OptionError: .*Did you mean 'delta-rerun'\?.*", ours.splitlines()[-1])
    assert "Traceback (most recent call last)" in other and "decoder.py" in other


@pytest.mark.parametrize(
    "select",
    [
        lambda rows: rows.sort_values("change").head(6),
        lambda rows: rows[rows["significant"]],
        lambda rows: rows.query("task == 'extract'").reset_index(drop=True),
        lambda rows: rows.loc[[4, 1]],
        lambda rows: rows.nlargest(2, "change"),
        lambda rows: rows.groupby("model").head(1),
        lambda rows: rows.assign(mine=1).iloc[::-1],
    ],
)
def test_selected_rows_are_still_a_readable_table(results, select):
    rows = select(results["compare"])
    assert repr(rows) == repr(ws.table(select(pd.DataFrame(results["compare"]))))
    assert "Change (90% CI)" in rows._repr_html_()


def test_every_result_can_be_reversed_and_emptied(each_result):
    assert "ws-table" in each_result.iloc[::-1].head(3)._repr_html_()
    assert repr(each_result.head(0)) == "The result has no rows."


def test_a_table_of_some_rows_still_states_the_whole_correction(results):
    assert re.search(r"correction.* 9 tests", repr(results["compare"].head(2)))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[["task", "change"]],
        lambda rows: rows.T,
        lambda rows: rows.isna(),
        lambda rows: rows.astype(str),
        lambda rows: rows.describe(include="all"),
        lambda rows: rows.groupby("model").last(),
        lambda rows: rows.pivot(index="task", columns="model"),
        lambda rows: pd.concat([rows, rows], axis=1),
    ],
)
def test_other_operations_show_as_pandas_does(results, change):
    changed, plain = change(results["compare"]), change(pd.DataFrame(results["compare"]))
    assert (repr(changed), changed._repr_html_()) == (repr(plain), plain._repr_html_())


@pytest.mark.parametrize("show", [ws.table, ws.plot.comparison])
@pytest.mark.parametrize(
    ("key", "meant"),
    [("claude-haiku-4.5", "claude-haiku-4-5"), ("Baseline", "baseline"), ("extarct", "extract"), ("token", "tokens")],
)
def test_a_misspelt_label_is_an_error(results, show, key, meant):
    with pytest.raises(ws.OptionError, match=f"{re.escape(key)}.*Did you mean '{meant}'"):
        show(results["compare"].head(4), labels={key: "Mine"})


@pytest.mark.parametrize(
    ("shown", "key"),
    [("delta-rerun", "delta"), ("gpt-5", "gpt-4"), ("prompt_a", "prompt_b"), ("without-mcp", "with-mcp")],
)
def test_one_dict_of_labels_serves_tables_that_lack_some_of_its_keys(shown, key):
    assert shown in str(ws.table(pd.DataFrame({"condition": [shown]}), labels={key: "Other"}))


def test_the_tasks_figure_names_the_one_task_that_got_worse():
    before = pd.DataFrame({"task": [f"t{number}" for number in range(12)], "tokens": range(1000, 2200, 100)})
    after = before.assign(tokens=[1050, *range(100, 1200, 100)])
    runs = pd.concat([before.assign(condition="old"), after.assign(condition="new")])
    figure = ws.plot.tasks(ws.compare(runs, "old", "new", by=[]), runs)
    assert {"t0", "t1"} <= {text.get_text() for text in figure.axes[0].texts}
