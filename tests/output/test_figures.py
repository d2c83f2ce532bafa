import io
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from samples import AWKWARD_NAMES, compared, tasks

import webmcp_stats as ws

FIGURES = {
    "comparison": lambda runs: ws.plot.comparison(compared(runs, margin=0.05, correction="bh"), runs),
    "means": lambda runs: ws.plot.means(ws.summarize(runs), runs),
    "conditions": lambda runs: ws.plot.conditions(ws.summarize(runs), runs),
    "narrow comparison": lambda runs: ws.plot.comparison(compared(runs, correction="bh"), runs, narrow=True),
    "narrow means": lambda runs: ws.plot.means(ws.summarize(runs), runs, narrow=True),
    "narrow conditions": lambda runs: ws.plot.conditions(ws.summarize(runs), runs, narrow=True),
    "sensitivity": lambda runs: ws.plot.sensitivity(ws.sensitivity(runs, "old", "new")),
    "power": lambda runs: ws.plot.power(ws.plan(runs, "old", change=0.3)),
    "pareto": lambda runs: ws.plot.pareto(ws.pass_rates(runs.query("condition == 'old'"), by="task")),
}


def runs_of(names):
    generator = np.random.default_rng(0)
    runs = tasks([np.round(generator.lognormal(8 + task % 3, 0.3, (2, 5))) for task in range(len(names))])
    return runs.assign(task=np.repeat(names, 10), passed=generator.random(len(runs)) < 0.7)


def drawn_texts(figure):
    """Each text that is really drawn, with its box."""
    drawn = []
    for text in figure.findobj(Text):
        text.draw = lambda renderer, text=text: (
            drawn.append(text) if text.get_visible() and text.get_text().strip() else None
        )
    figure.canvas.draw()
    return [(text.get_text(), text.get_window_extent()) for text in drawn]


def narrow_audit(runs, plot):
    responses = runs.assign(tool=runs["task"], result_tokens=runs["tokens"])
    return plot(ws.audit(responses, {"*": 5000}, by="tool"), narrow=True)


LABELLED = FIGURES | {
    "narrow payloads": lambda runs: narrow_audit(runs, ws.plot.payloads),
    "narrow budgets": lambda runs: narrow_audit(runs, ws.plot.budgets),
}


@pytest.mark.parametrize("names", [[*AWKWARD_NAMES, "long-" * 14], [f"task {n}" for n in range(50)]], ids=["odd", "50"])
@pytest.mark.parametrize("figure", LABELLED)
def test_no_label_is_lost_clipped_or_overlapped(figure, names):
    chart = LABELLED[figure](runs_of(names))
    assert chart.get_figwidth() <= (3.3 if figure.startswith("narrow") else 6.5)
    texts = drawn_texts(chart)
    for name in names[:3]:
        assert any(name in text for text, _ in texts)
    page = chart.bbox.padded(1)
    assert [text for text, box in texts if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [
        (a, b) for (a, one), (b, other) in combinations(texts, 2) if one.padded(-1).overlaps(other.padded(-1))
    ] == []


@pytest.mark.parametrize("figure", FIGURES)
def test_empty_constant_and_zero_cells_can_be_drawn(figure):
    runs = tasks([([0, 0, 0], [0, 1, 2]), ([5, 5], [5, 5]), ([3], []), ([np.nan], [np.nan]), ([0, 1, 2], [-4, 0, 9])])
    chart = FIGURES[figure](runs.assign(passed=True))
    assert chart._repr_png_().startswith(b"\x89PNG") and chart.caption


def test_every_run_is_drawn_at_its_value(example):
    chart = ws.plot.comparison(ws.compare(example, "baseline", "delta-rerun"), example)
    by_marker = {marker: [] for marker in "osx|"}
    for line in chart.axes[0].lines:
        by_marker[line.get_marker()] += list(line.get_xdata())
    runs = example.runs.query("condition != 'delta'")
    assert sorted(by_marker["o"] + by_marker["s"]) == sorted(runs.query("passed")["tokens"])
    assert by_marker["x"] == [80292]


def test_a_tall_stack_of_runs_is_counted():
    runs = tasks([([100] * 40, [300] * 25)])
    texts = [text for text, _ in drawn_texts(ws.plot.comparison(compared(runs), runs))]
    assert "×40" in texts and "×25" in texts


def test_other_data_than_the_results_is_refused(example):
    with pytest.raises(ws.OptionError, match="data it came from"):
        ws.plot.means(ws.summarize(example), example.runs.iloc[1:])
    with pytest.raises(ws.OptionError, match=r"ws\.compare"):
        ws.plot.comparison(ws.summarize(example))


def test_the_front_holds_the_cells_that_nothing_beats():
    outcomes = {"cheap": [1, 0], "dear": [1, 1], "beaten": [1, 0], "twin": [1, 1]}
    runs = pd.DataFrame({"model": np.repeat(list(outcomes), 2), "passed": np.ravel(list(outcomes.values()))})
    values = ws.plot.pareto(ws.pass_rates(runs.assign(tokens=np.repeat([1, 5, 2, 5], 2)))).values
    assert values.query("on_front")["model"].tolist() == ["cheap", "dear", "twin"]


@pytest.mark.parametrize("form", ["pdf", "svg", "png"])
def test_bytes_repeat_whatever_the_users_style_which_is_left_alone(form):
    def saved():
        image = io.BytesIO()
        FIGURES["comparison"](runs_of(["a"])).savefig(image, format=form)
        return image.getvalue()

    plain = saved()
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red", "savefig.dpi": 20}):
        before = dict(matplotlib.rcParams.copy())
        assert saved() == plain
        assert dict(matplotlib.rcParams.copy()) == before
