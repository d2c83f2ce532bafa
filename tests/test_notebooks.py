import ast

import nbformat
import pytest
from nbclient import NotebookClient
from samples import ROOT


def outputs(cell):
    """A cell's text, and where it has a picture. Pixels vary with the libraries' versions."""
    found = ["".join(output.text for output in cell.outputs if output.output_type == "stream")]
    for data in (output.data for output in cell.outputs if "data" in output):
        if "image/png" in data:
            found.append("a picture")
        else:
            found.append(data["text/plain"])
    return found


@pytest.mark.notebook
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_alone_and_its_stored_output_is_current(path, request, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")  # whether a bar shows depends on the machine's speed
    stored, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    code = "\n".join(cell.source for cell in stored.cells if cell.cell_type == "code")
    assert not any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in ast.walk(ast.parse(code)))
    if "ws.capture(" in code or "ws.run(" in code:
        request.getfixturevalue("chromium")
    NotebookClient(fresh, resources={"metadata": {"path": path.parent}}).execute()
    for old, new in zip(stored.cells, fresh.cells, strict=True):
        if old.cell_type == "code":
            assert outputs(new) == outputs(old), f"Stale; run `make notebooks`. The cell:\n{old.source}"
