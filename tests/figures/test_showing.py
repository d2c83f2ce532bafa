"""Figures show once, in scripts and in a real Jupyter kernel."""

import nbformat
import pytest
from figures.gallery import draw
from matplotlib import pyplot
from nbclient import NotebookClient

import webmcp_stats as ws
from webmcp_stats.plot._drawing.chart import offscreen

SET_UP = "import webmcp_stats as ws; rates = ws.pass_rates(ws.example('windtunnel'))"
# Each cell, with the images and the captions that it must show.
CELLS = {
    "ws.plot.pareto(rates)": (1, 1),
    "chart = ws.plot.pareto(rates)": (1, 1),
    "chart": (1, 1),
    "import matplotlib.pyplot as plt; plt.plot([1, 2]);": (1, 0),
    "ws.plot.pareto(rates).show()": (1, 1),
    "for _ in range(2): ws.plot.pareto(rates)": (2, 2),
    "for _ in range(2): ws.plot.pareto(rates).show()": (2, 2),
    "for _ in range(2):\n    ws.plot.pareto(rates)\n    plt.show()": (2, 2),
    "display(ws.plot.pareto(rates))": (1, 1),
    "ws.plot.pareto(rates, figure=plt.figure())": (1, 1),
    "ws.plot.pareto(rates, ax=plt.subplots()[1])": (1, 0),
    "try: ws.plot.means(rates)\nexcept ws.OptionError: pass": (0, 0),
}
COMPLETE = """
from IPython.core.completer import provisionalcompleter
with provisionalcompleter():
    print(*sorted(each.text.rpartition(".")[2] for each in get_ipython().Completer.completions("ws.plot.", 8)))
"""


@pytest.fixture(scope="module")
def outputs():
    sources = [SET_UP, *CELLS, COMPLETE]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(notebook, timeout=120).execute()
    return {source: cell.outputs for source, cell in zip(sources, notebook.cells, strict=True)}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.notebook
def test_a_notebook_shows_each_figure_once_with_its_caption(outputs, cell):
    shown = [output.get("data", {}) for output in outputs[cell]]
    images = sum("image/png" in data for data in shown)
    captions = sum("Pareto front" in data.get("text/html", "") for data in shown)
    assert (images, captions) == CELLS[cell]
    assert [output for output in outputs[cell] if output.output_type == "stream"] == []


@pytest.mark.notebook
def test_tab_completion_offers_only_plots(outputs):
    assert "".join(output.text for output in outputs[COMPLETE]).split() == ws.plot.__all__ == dir(ws.plot)


def test_a_script_shows_its_figures_through_pyplot(monkeypatch):
    shown = []

    def show_and_wait():
        shown.append([pyplot.figure(number) for number in pyplot.get_fignums()])
        pyplot.close("all")

    pyplot.close("all")
    monkeypatch.setattr(pyplot, "show", show_and_wait)
    first, second = draw("means"), draw("pareto")
    pyplot.show()
    first.show()
    assert shown == [[first, second], [first]]


def test_figures_that_are_only_saved_stay_out_of_pyplot():
    pyplot.close("all")
    with offscreen():
        draw("means")
    assert pyplot.get_fignums() == []
