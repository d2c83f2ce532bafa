"""Figures for papers. Each plot draws a result and returns a matplotlib Figure with a `caption` and its `values`.

All plots take `labels`, `title`, `colors`, `scale` and `narrow`, and can draw in your own `ax` or `figure`.
"""

from webmcp_stats.plot.breakdown import breakdown
from webmcp_stats.plot.budgets import budgets
from webmcp_stats.plot.catalog import catalog
from webmcp_stats.plot.channels import channels
from webmcp_stats.plot.comparison import comparison
from webmcp_stats.plot.conditions import conditions
from webmcp_stats.plot.context_growth import context_growth
from webmcp_stats.plot.decision import decision
from webmcp_stats.plot.distribution import distribution
from webmcp_stats.plot.explain import explain
from webmcp_stats.plot.interaction import interaction
from webmcp_stats.plot.means import means
from webmcp_stats.plot.pareto import pareto
from webmcp_stats.plot.pass_curve import pass_curve
from webmcp_stats.plot.pass_k import pass_k
from webmcp_stats.plot.payloads import payloads
from webmcp_stats.plot.power import power
from webmcp_stats.plot.ranking import ranking
from webmcp_stats.plot.sensitivity import sensitivity
from webmcp_stats.plot.tasks import tasks
from webmcp_stats.plot.trend import trend

__all__ = [
    "breakdown",
    "budgets",
    "catalog",
    "channels",
    "comparison",
    "conditions",
    "context_growth",
    "decision",
    "distribution",
    "explain",
    "interaction",
    "means",
    "pareto",
    "pass_curve",
    "pass_k",
    "payloads",
    "power",
    "ranking",
    "sensitivity",
    "tasks",
    "trend",
]


def __dir__() -> list[str]:
    return __all__
