"""Our exact Mann-Whitney test beside that of R's coin package, which takes minutes on the largest samples."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import webmcp_stats as ws
from benchmarks.peers import as_runs, tied_tokens
from benchmarks.timing import Row, best_time, measure, peak_mb
from webmcp_stats.stats.mann_whitney import mann_whitney
from webmcp_stats.stats.samples import Samples

# R times its own tests, so that starting it and loading coin are not held against it.
_COIN = """
suppressMessages(library(coin))
runs <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
cells <- split(runs, runs$task)
seconds <- system.time(p <- sapply(cells, function(cell)
    pvalue(wilcox_test(tokens ~ condition, cell, distribution = "exact", alternative = "less"))))
cat(seconds[["elapsed"]], sprintf("%.17g", p))
"""


def _exact_test(cells, size, levels):
    """The whole of `compare`, and its test alone, beside coin's test alone."""
    baseline, treatment = (tied_tokens(cells, size, seed, levels) for seed in (3, 4))
    runs = as_runs(baseline=baseline, treatment=treatment)
    samples = [Samples(np.sort(arm).ravel(), np.full(cells, size)) for arm in (baseline, treatment)]
    distinct = round(runs.groupby("task")["tokens"].nunique().mean())
    shape = f"{f'{cells} cells of ' if cells > 1 else ''}{size} v {size}, {distinct} distinct values"

    def ours():
        return ws.compare(runs, "baseline", "treatment", alternative="greater")

    peer = ()
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            runs.to_csv(Path(folder, "runs.csv"), index=False)
            Path(folder, "coin.R").write_text(_COIN)
            coin = subprocess.run(["Rscript", "coin.R", "runs.csv"], cwd=folder, capture_output=True, text=True)
        if coin.returncode == 0:
            seconds, *p = map(float, coin.stdout.split())
            np.testing.assert_allclose(ours()["p"], p, rtol=1e-7)
            peer = ("R's coin", seconds)
    yield Row(f"compare, {shape}", best_time(ours), peak_mb(ours), *peer)
    yield measure("the same, its exact test alone", lambda: mann_whitney(*samples))._replace(
        **dict(zip(("peer", "peer_seconds"), peer, strict=False))
    )


def rows():
    for cells, size, levels in ((200, 30, 4), (200, 30, 70), (1, 150, 5), (1, 150, 300), (1, 500, 1000)):
        yield from _exact_test(cells, size, levels)
