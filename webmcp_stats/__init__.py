"""Exact statistics, token audits and self-checking papers for AI agent runs.

>>> import webmcp_stats as ws
>>> result = ws.compare(ws.example(), "baseline", "delta-rerun")
>>> int(result["significant"].sum())
6
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from webmcp_stats.errors import DataError as DataError
from webmcp_stats.errors import Error as Error
from webmcp_stats.errors import OptionError as OptionError
from webmcp_stats.errors import ResultWarning as ResultWarning
from webmcp_stats.registry import BUILT_IN, find_analysis

if TYPE_CHECKING:
    from webmcp_stats import formats as formats
    from webmcp_stats import plot as plot
    from webmcp_stats.analyses.audit import audit as audit
    from webmcp_stats.analyses.catalog import catalog as catalog
    from webmcp_stats.analyses.catalog_diff import catalog_diff as catalog_diff
    from webmcp_stats.analyses.channels import channels as channels
    from webmcp_stats.analyses.comparisons.compare import compare as compare
    from webmcp_stats.analyses.comparisons.decide import decide as decide
    from webmcp_stats.analyses.comparisons.interaction import interaction as interaction
    from webmcp_stats.analyses.comparisons.overall import overall as overall
    from webmcp_stats.analyses.comparisons.sensitivity import sensitivity as sensitivity
    from webmcp_stats.analyses.context_growth import context_growth as context_growth
    from webmcp_stats.analyses.linting.lint import lint as lint
    from webmcp_stats.analyses.pass_curve import pass_curve as pass_curve
    from webmcp_stats.analyses.pass_rates import pass_rates as pass_rates
    from webmcp_stats.analyses.plan import plan as plan
    from webmcp_stats.analyses.rank import rank as rank
    from webmcp_stats.analyses.regrade import regrade as regrade
    from webmcp_stats.analyses.sequences import sequences as sequences
    from webmcp_stats.analyses.summarize import summarize as summarize
    from webmcp_stats.analyses.token_parts.breakdown import breakdown as breakdown
    from webmcp_stats.analyses.token_parts.explain import explain as explain
    from webmcp_stats.analyses.tool_use import tool_use as tool_use
    from webmcp_stats.analyses.trend import trend as trend
    from webmcp_stats.api.dataset import Dataset as Dataset
    from webmcp_stats.api.examples import example as example
    from webmcp_stats.api.loaders import ingest as ingest
    from webmcp_stats.api.loaders import load as load
    from webmcp_stats.api.loaders import survey as survey
    from webmcp_stats.capturing.live_capture import capture as capture
    from webmcp_stats.render.table import table as table
    from webmcp_stats.study.run import run as run
    from webmcp_stats.study.study import Study as Study

__version__ = "0.4.0"

# Names load on first use, so that importing the package, and --help, cost nothing.
_MODULES = {
    "Dataset": "api.dataset",
    "load": "api.loaders",
    "ingest": "api.loaders",
    "survey": "api.loaders",
    "example": "api.examples",
    "capture": "capturing.live_capture",
    "table": "render.table",
    "Study": "study.study",
    "run": "study.run",
}

__all__ = ["DataError", "Error", "OptionError", "ResultWarning", "formats", "plot"]
__all__ += [*_MODULES, *BUILT_IN]


def __getattr__(name: str) -> Any:
    if name in ("formats", "plot"):
        return import_module(f"{__name__}.{name}")
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in BUILT_IN:
        return find_analysis(name)[0]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
