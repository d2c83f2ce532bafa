"""The sizes, greys and matplotlib settings of every figure."""

from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import matplotlib.style
from matplotlib.font_manager import get_font_names

Style: TypeAlias = dict[str, Any]

TEXT_WIDTH = 6.5  # inches: the text block of a one-column paper, so figures print at their own size
COLUMN_WIDTH = 3.3  # one column of a two-column paper
TEXT, SMALL_TEXT = 8.5, 7.5  # points
LINE_HEIGHT = 0.135  # inches, for a line of small text
INK, GREY, RULE, BAND, ALERT = "#1a1a1a", "#666666", "#b5b5b5", "#f3f3f3", "#c2410c"
ESTIMATE_TICK: Style = {"marker": "|", "color": INK, "linestyle": "none", "markeredgewidth": 0.9}

# The bundled font has no Chinese, Japanese or Korean. These fonts are the fallbacks, if installed.
_STAND_INS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
FONTS = ["DejaVu Sans", *(name for name in _STAND_INS if name in get_font_names())]

SETTINGS: Any = {
    "font.family": FONTS,
    "font.size": TEXT,
    "axes.titlesize": TEXT,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed position, because matplotlib's automatic placement is slow
    "figure.titlesize": 9.5,
    "figure.titleweight": "bold",
    "figure.labelsize": TEXT,
    "legend.fontsize": SMALL_TEXT,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.35,
    "axes.linewidth": 0.6,
    "grid.color": "#e3e3e3",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "hatch.linewidth": 0.6,
    "text.color": INK,
    "text.parse_math": False,  # a label with dollar signs is text
    "text.hinting": "none",  # so that text is as wide at every resolution as when it was laid out
    "savefig.dpi": 200,
    "svg.hashsalt": "webmcp-stats",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def our_style() -> AbstractContextManager[None]:
    """Apply our settings whatever the user's are, and restore theirs afterwards."""
    return matplotlib.style.context(["default", SETTINGS])
