"""The options that every plot shares, and figures as ordinary matplotlib."""

import inspect
import pickle

import matplotlib
import pytest
from figures.drawn import label_faults, saved, words
from figures.gallery import SHAPES, arguments, draw, plot_of
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import webmcp_stats as ws
from webmcp_stats.plot._drawing.palette import arm_colors

SHARED = ["labels", "title", "colors", "scale", "narrow", "ax", "figure"]
ONE_PANEL = ["comparison of many arms", "means", "tasks", "ranking", "pass_k", "pareto", "payloads"]
ONE_PANEL += ["budgets", "catalog", "channels", "breakdown", "power of tasks"]


@pytest.mark.parametrize("name", ws.plot.__all__)
def test_a_plot_has_its_own_file_the_shared_options_and_a_returns_section(name):
    plot = getattr(ws.plot, name)
    assert plot.__module__ == f"webmcp_stats.plot.{name}"
    assert list(inspect.signature(plot).parameters)[-7:] == SHARED
    assert "Returns\n" in plot.__doc__


@pytest.mark.parametrize("case", ONE_PANEL)
def test_one_panel_goes_into_the_users_axes_and_leaves_the_others_alone(case):
    figure = Figure(figsize=(9, 5))
    ours, theirs = figure.subplots(1, 2)
    assert draw(case, ax=ours, title="Ours") is ours
    assert figure.axes == [ours, theirs] and ours.has_data() and not theirs.has_data()
    assert "Ours" in ours.get_title("left") and ours.caption and len(ours.values)
    assert label_faults(figure) == []


def test_several_panels_go_into_subfigures():
    figure = Figure(figsize=(12, 8))
    for case, part in zip(
        ["comparison", "conditions", "explain", "context_growth"], figure.subfigures(2, 2).flat, strict=True
    ):
        assert draw(case, figure=part, title=case) is part
        assert part.get_suptitle() == case and len(part.axes) > 1
    assert label_faults(figure) == []


def test_a_place_of_the_wrong_kind_is_refused():
    with pytest.raises(ws.OptionError, match=r"2 panels.*`figure`"):
        draw("comparison", ax=Figure().subplots())
    with pytest.raises(ws.OptionError, match="one matplotlib Axes"):
        draw("means", ax=Figure().subplots(2))


def test_the_user_can_go_on_with_a_figure():
    chart = draw("pareto")
    chart.suptitle("A title\nof two lines")
    chart.axes[0].set_ylabel("A label\nof\nthree lines")
    assert label_faults(chart) == []
    assert saved(pickle.loads(pickle.dumps(chart))) == saved(chart)


@pytest.mark.parametrize("case", ws.plot.__all__)
def test_colors_are_used(case):
    assert b"#123456" in saved(draw(case, colors=["#123456", "#123456"]), "svg")


def test_a_wrong_option_colour_or_scale_is_named():
    with pytest.raises(ws.OptionError, match="Did you mean 'colors'"):
        draw("means", color="red")
    with pytest.raises(ws.OptionError, match="'blu' in `colors`"):
        draw("means", colors={"new": "blu"})
    with pytest.raises(ws.OptionError, match="Unknown scale 'lin'"):
        draw("means", scale="lin")
    with pytest.raises(ws.OptionError, match="cannot show the value 0"):
        draw("means", "zeros", scale="log")


def test_an_arm_keeps_its_colour_and_marker_whichever_arms_are_drawn(example):
    colors = arm_colors(["baseline", "delta", "delta-rerun"], {"delta-rerun": "teal"})
    summary = ws.summarize(example)
    charts = [
        ws.plot.comparison(ws.compare(example, "delta", "delta-rerun"), example, colors=colors),
        ws.plot.means(summary.query("condition != 'delta'")[::-1], example, colors=colors),
        ws.plot.conditions(summary, example, colors=colors),
        ws.plot.pareto(ws.pass_rates(example, by="condition"), colors=colors),
    ]
    for chart in charts:
        assert {line.get_marker() for line in chart.axes[0].lines if to_hex(line.get_color()) == "#008080"} == {"^"}


def test_scale_follows_the_metric_and_the_option():
    runs = SHAPES["plain"]().assign(rubric=lambda runs: 100 * runs["score"])

    def scale_of(metric, **options):
        return ws.plot.means(ws.summarize(runs, metric), runs, **options).axes[0].get_xscale()

    assert [scale_of(metric) for metric in ("tokens", "score", "rubric", "passed")] == ["log", *["linear"] * 3]
    assert (scale_of("tokens", scale="linear"), scale_of("rubric", scale="log")) == ("linear", "log")
    for metric in ("score", "passed"):
        with pytest.raises(ws.OptionError, match="Rates and scores"):
            scale_of(metric, scale="log")


@pytest.mark.parametrize("case", ["comparison of rates", "tasks of rates", "ranking"])
def test_rates_have_no_log_axis(case):
    assert {(panel.get_xscale(), panel.get_yscale()) for panel in draw(case).axes} == {("linear", "linear")}


@pytest.mark.parametrize("file_type", ["pdf", "svg", "png"])
def test_bytes_repeat_whatever_the_users_style_which_is_left_alone(file_type):
    plain = [saved(draw(case), file_type) for case in ("comparison", "pareto")]
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red", "figure.autolayout": True}):
        before = dict(matplotlib.rcParams.copy())
        charts = [draw(case) for case in ("comparison", "pareto")]
        assert [saved(chart, file_type) for chart in charts * 2] == plain * 2
        assert dict(matplotlib.rcParams.copy()) == before


def test_labels_rename_values_and_columns():
    chart = plot_of("means")(*arguments("means"), labels={"new": "Lean", "tokens": "Spent"})
    assert {"Lean", "Spent, log scale"} <= set(words(chart))
