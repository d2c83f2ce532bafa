"""Whole processes, as a person waits for them: commands on the founding study and a large store, and notebooks."""

import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import webmcp_stats as ws
from benchmarks.scale import uneven_runs
from benchmarks.timing import Row, best_time

ROOT = Path(__file__).resolve().parent.parent
RAW = "data/webmcp/raw"

_SCRIPT = f"""
import json
from itertools import count
from pathlib import Path
import numpy as np, pandas as pd
from scipy import stats

files = Path("{RAW}").glob("*/runs/*.json")
runs = pd.json_normalize([json.loads(path.read_bytes()) | {{"batch": path.parts[-3]}} for path in files])
for name, cell in runs.groupby(["task", "model"]):
    arms = [cell.loc[cell.batch == batch, "tokens.total"].to_numpy() for batch in ("baseline", "delta-rerun")]
    ranks = np.split(stats.rankdata(np.concatenate(arms)), [len(arms[0])])
    test = stats.permutation_test(ranks, lambda x, y, axis: x.sum(axis))
    shift = stats.bootstrap(arms, lambda x, y, axis: np.median(y, axis) - np.median(x, axis), method="percentile")
    print(name, test.pvalue, shift.confidence_interval)
"""
# A parent of its own, so that the peak is this one command's.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def _run(*arguments):
    finished = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    if finished.returncode not in (0, 1):
        raise RuntimeError(finished.stderr)
    return finished.stdout


def _process(work, *arguments):
    peak = float(_run("-c", _PEAK, sys.executable, *arguments) or "nan")
    return Row(work, best_time(lambda: _run(*arguments), repeats=7), peak)


def _command(*arguments, shown=None):
    return _process(f"webmcp-stats {shown or arguments[0]}", "-m", "webmcp_stats", *arguments)


def rows():
    yield _command("--help")
    peer_seconds = best_time(lambda: _run("-c", _SCRIPT), repeats=7, budget_s=8)
    yield _command("compare", RAW, "baseline", "delta-rerun")._replace(
        peer="a script of pandas and SciPy", peer_seconds=peer_seconds
    )
    yield _command("summarize", RAW)
    yield _command("pass-rates", RAW)
    yield _command("plan", RAW, "baseline", "--change", "-0.1")
    yield _command("audit", RAW, "--budget", "*=2000")
    yield _command("check", "data/webmcp")
    with tempfile.TemporaryDirectory() as folder:
        fresh = (f"{folder}/out{number}" for number in count())
        first_build = best_time(lambda: _run("-m", "webmcp_stats", "build", "data/webmcp", "-o", next(fresh)), 3, 20)
        again = _command("build", "data/webmcp", "-o", f"{folder}/out0", shown="build, into the same folder again")
        yield Row("webmcp-stats build, into a new folder", first_build, float("nan"))
        yield again
        store = f"{folder}/runs.parquet"
        runs = uneven_runs(10_000, 40, 60, tied=True, models=4)
        ws.Dataset(runs=runs.assign(final_response="An answer. " * 30)).save(store)
        for command, *arms in (["summarize"], ["compare", "old", "new"], ["pass-rates"]):
            yield _command(
                command, store, *arms, shown=f"{command}, a store of a million runs in 10,000 pairs of cells"
            )
    for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
        yield _process(f"Notebook {notebook.stem}", "-m", "jupyter", "execute", str(notebook))
