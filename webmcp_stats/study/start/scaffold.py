"""Start a paper: a study.toml, a notebook and a manuscript that fit the user's runs."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.examples import example_folder
from webmcp_stats.api.loaders import load, survey
from webmcp_stats.errors import DataError, warn
from webmcp_stats.loading.finding.discovery import is_address
from webmcp_stats.loading.surveying.survey_table import UnclearLayout, as_text_list
from webmcp_stats.render.escape import toml_value
from webmcp_stats.study.start.first_study import Draft, data_draft, experiment_draft, guess_design
from webmcp_stats.study.templating import fill

_PAPER_FILES = ("study.toml", "paper.tex", "paper.ipynb")
_LOGS = {"source": "runs", "price": True}  # the [data] section of an experiment


def start_paper(folder: Path, source: str, load_options: Mapping[str, Any]) -> list[Path]:
    """Write a paper's first files for these runs, and return their paths."""
    data, sources, options = _loaded(source, load_options)
    if isinstance(sources, list):
        sources = [_relative(each, folder) for each in sources]
    elif not is_address(sources):
        sources = _relative(sources, folder)
    return _write_new(folder, _paper_of_runs(data, _data_keys(sources, options)))


def _loaded(source: str, options: Mapping[str, Any]) -> tuple[Dataset, str | list[str], Mapping[str, Any]]:
    """Load the runs. If `load` cannot read them by itself, take the survey's likeliest call, and say so."""
    try:
        return load(source, **options), source, options
    except DataError as error:
        if options or not isinstance(error, UnclearLayout):
            raise
        question = error
    likeliest = survey(source).head(1)
    source, options = likeliest["source"].iloc[0], json.loads(likeliest["options"].iloc[0])
    try:
        data = load(source, **options)
    except DataError:
        raise question from None
    warn(
        "The files can be read in more than one way, so study.toml has the likeliest. Check its [data] section, and "
        f"run `webmcp-stats survey` for the others.\n{as_text_list(likeliest, uses_flags=True, is_brief=True)}"
    )
    return data, source, options


def _data_keys(source: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of `[data]`. TOML has no None, so a column that no field fills is given an empty text."""
    columns = {name: field or "" for name, field in (options.get("columns") or {}).items()}
    return {"source": source, **options} | ({"columns": columns} if columns else {})


def data_section(source: object, options: Mapping[str, Any]) -> str:
    """The `[data]` section of a study.toml that loads a source with these options."""
    return "\n".join(
        ["[data]", *(f"{key} = {toml_value(value)}" for key, value in _data_keys(source, options).items())]
    )


def start_example(folder: Path, name: str) -> list[Path]:
    """Write a paper's first files for an example, and copy in its runs and their credit."""
    origin = example_folder(name)
    copied = [path for path in sorted(origin.rglob("*")) if path.is_file() and path.name != "study.toml"]
    files = _paper_of_runs(load(origin / "raw"), {"source": "data/raw"})
    written = _write_new(
        folder, files | {f"data/{path.relative_to(origin).as_posix()}": path.read_bytes() for path in copied}
    )
    return written[: len(files)]


def start_experiment(folder: Path, url: str, browser_options: Mapping[str, Any]) -> list[Path]:
    """Write a paper's first files for a site, and capture its page. The study is then ready for `run`."""
    from webmcp_stats.experiment.first_design import draft_experiment

    capture = folder / "capture"
    _refuse_to_overwrite([*(folder / name for name in _PAPER_FILES), capture])
    experiment = draft_experiment(url, capture, **browser_options)
    return [*_write_new(folder, _paper(experiment_draft(), _LOGS, experiment)), capture]


def start_server_experiment(folder: Path, server: Mapping[str, Any]) -> list[Path]:
    """Write a paper's first files for an MCP server, and capture its tools. The study is then ready for `run`."""
    from webmcp_stats.experiment.first_design import draft_server_experiment

    capture = folder / "capture"
    _refuse_to_overwrite([*(folder / name for name in _PAPER_FILES), capture])
    draft = experiment_draft("What does this MCP server change?", baseline="without")
    return [*_write_new(folder, _paper(draft, _LOGS, draft_server_experiment(server, capture))), capture]


def _relative(source: str, folder: Path) -> str:
    path = Path(source).expanduser().resolve()
    is_on_another_drive = path.anchor != folder.resolve().anchor
    return (path if is_on_another_drive else Path(os.path.relpath(path, folder.resolve()))).as_posix()


def _write_new(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    paths = [folder / name for name in files]
    _refuse_to_overwrite(paths)
    for path, content in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    return paths


def _refuse_to_overwrite(paths: Iterable[Path]) -> None:
    if existing := [str(path) for path in paths if os.path.lexists(path)]:
        raise DataError(
            f"Nothing was written, because init overwrites nothing: {', '.join(existing[:3])}. Choose another folder."
        )


def _paper_of_runs(data: Dataset, data_keys: Mapping[str, Any]) -> dict[str, bytes]:
    return _paper(data_draft(data, guess_design(data)), data_keys)


def _paper(draft: Draft, data_keys: Mapping[str, Any], experiment: str = "") -> dict[str, bytes]:
    """`experiment` is the TOML of the sections that `run` reads."""
    values = {"draft": draft, "data_keys": data_keys, "experiment": experiment}
    texts = fill("study.toml", **values), fill("paper.tex", **values), _notebook(fill("notebook.md", **values))
    return {name: text.encode() for name, text in zip(_PAPER_FILES, texts, strict=True)}


def _notebook(markdown: str) -> str:
    """A notebook from Markdown in which each fenced block is a code cell."""
    kinds: list[dict[str, Any]] = [
        {"cell_type": "markdown"},
        {"cell_type": "code", "execution_count": None, "outputs": []},
    ]
    cells = [
        {"id": f"cell-{index}", "metadata": {}, "source": text.strip().removeprefix("python\n"), **kinds[index % 2]}
        for index, text in enumerate(markdown.split("```"))
        if text.strip()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return (
        json.dumps({"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}, indent=1)
        + "\n"
    )
