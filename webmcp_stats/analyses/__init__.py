"""The analyses, with one module or package for each. The names here are for writing an analysis of your own."""

from webmcp_stats.analyses.extension import analysis, per_cell
from webmcp_stats.results.declaration import Field, Finding

__all__ = ["Field", "Finding", "analysis", "per_cell"]
