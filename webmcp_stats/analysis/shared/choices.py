"""The options of a comparison, checked once."""

from dataclasses import dataclass
from typing import get_args

from webmcp_stats.analysis.shared.inclusion import Include
from webmcp_stats.analysis.shared.options import check_fraction
from webmcp_stats.analysis.shared.pairing import Selected
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.contrast import Contrast, PooledTest, Statistic
from webmcp_stats.stats.corrections import Correction
from webmcp_stats.stats.ranks import Alternative


@dataclass(frozen=True)
class Choices:
    """Everything about a comparison that is the analyst's choice."""

    include: Include
    statistic: Statistic
    cluster: str | None
    how: Resampling
    alternative: Alternative = "two-sided"
    correction: Correction = "none"
    alpha: float = 0.05
    margin: float | None = None
    test: PooledTest = "paired-t"

    @property
    def under(self) -> str:
        return "" if self.correction == "none" else f" under {self.correction}"

    def __post_init__(self) -> None:
        check_choice("statistic", self.statistic, get_args(Statistic))
        check_choice("alternative", self.alternative, get_args(Alternative))
        check_choice("correction", self.correction, get_args(Correction))
        check_choice("test", self.test, get_args(PooledTest))
        check_fraction("alpha", self.alpha, 0.05)
        if self.margin is not None:
            check_fraction("margin", self.margin, 0.04)
        if self.test != "paired-t" and (self.statistic == "mean" or self.cluster is not None):
            option = "statistic='mean'" if self.statistic == "mean" else "`cluster`"
            raise OptionError(f"The {self.test} test cannot be used with {option}. Leave `test` at its default.")

    def contrast(self, selected: Selected) -> Contrast:
        measured = selected.measured
        return Contrast(selected.arms, self.statistic, measured.is_binary, measured.takes_logs, self.test, self.how)
