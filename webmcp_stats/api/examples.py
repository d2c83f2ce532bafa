"""The two studies that ship with the package."""

from pathlib import Path

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.loaders import load
from webmcp_stats.errors import check_choice


def example_folder(name: str) -> Path:
    """The folder that holds an example's raw/ and its study.toml.

    Examples
    --------
    >>> (example_folder("windtunnel") / "raw").is_dir()
    True
    """
    check_choice("example", name, ("webmcp", "windtunnel"))
    package = Path(__file__).resolve().parent.parent
    installed = package / "data" / name
    return installed if installed.is_dir() else package.parent / "data" / name


def example(name: str = "webmcp") -> Dataset:
    """Load a study that ships with the package.

    Parameters
    ----------
    name : {"webmcp", "windtunnel"}
        "webmcp" is 135 runs against one site's WebMCP tools, in three batches, with a payload audit
        (Hugues Clouâtre, doi:10.5281/zenodo.23148368). "windtunnel" is 588 attempts at 49 tasks, with
        WebMCP and with computer use (nekuda's WindTunnel). Both are under Apache-2.0.

    Examples
    --------
    >>> len(example().runs), len(example("windtunnel").runs)
    (135, 588)
    """
    folder = example_folder(name)
    data = load(folder / "raw")
    if name == "windtunnel":
        tiers = pd.read_csv(folder / "tiers.csv", index_col="task_id")["tier"]
        data.runs["tier"] = data.runs["task"].map(tiers).astype(data.runs["task"].dtype)
    return data
