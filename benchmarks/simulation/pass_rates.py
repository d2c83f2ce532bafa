"""Coverage of the figures of `pass_rates`."""

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import outcome_designs
from benchmarks.simulation import CoverageTable


def tables():
    figures = {f"`{name}`": name for name in ("pass_at_k", "pass_hat_k", "tokens_per_run", "tokens_per_pass")}
    return [
        CoverageTable("Coverage of a rate, by tasks", measures.rate_coverage, outcome_designs(), (2, 3, 5, 10, 50)),
        CoverageTable(
            "Coverage of the other pass figures, by tasks", measures.pass_figure_coverage, figures, (1, 5, 20, 50)
        ),
    ]
