"""Loading run files and large tables, streaming files into a store, and reading an Inspect log.

Large tables are also loaded by release 0.3.0, which comes from this repository's history, so they need a full clone.
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import duckdb
import numpy as np
import pandas as pd

import webmcp_stats as ws
from benchmarks.timing import Row, best_time, measure
from webmcp_stats.api.examples import example_folder

Responses = Literal["no", "repeated", "unique"]

RELEASE = "c3e1d11"
ROOT = Path(__file__).resolve().parent.parent
TABLE_RUNS = int(os.environ.get("TABLE_RUNS", 1_000_000))

# Inspect patches zipfile on import, so it runs in a process of its own, and may live in another environment.
INSPECT_PYTHON = os.environ.get("INSPECT_PYTHON", sys.executable)

WRITE_INSPECT_LOG = """
import json, sys
from zipfile import ZipFile
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def search():
    async def execute(query: str):
        '''Search the catalogue.

        Args:
            query: Words to look for.
        '''
        return "; ".join(f"{query} {n} costs {7 * n}" for n in range(20))
    return execute

outputs = [ModelOutput.for_tool_call("mock", "search", {"query": query}) for query in ("shoes", "hats")]
outputs.append(ModelOutput.from_content("mock", "42"))
for output in outputs:
    output.usage = ModelUsage(input_tokens=900, output_tokens=40, total_tokens=940)
samples = [Sample("What is the total?", target="42")]
task = Task(samples, solver=[use_tools(search()), generate()], scorer=includes())
model = get_model("mockllm/model", custom_outputs=outputs)
log = eval(task, model=model, log_dir=sys.argv[1], display="none")[0]
first = log.samples[0]
log.samples = [first.model_copy(update={"id": n, "uuid": f"sample{n}"}) for n in range(2000)]
log.results.total_samples = 2000
write_eval_log(log, f"{sys.argv[1]}/2000.eval")

# Inspect takes minutes to write ten times as many, so those are copies of its members.
with ZipFile(f"{sys.argv[1]}/2000.eval") as small, ZipFile(f"{sys.argv[1]}/20000.eval", "w", 93) as large:
    header = json.loads(small.read("header.json"))
    header["results"]["total_samples"] = 20_000
    large.writestr("header.json", json.dumps(header))
    sample = json.loads(small.read("samples/0_epoch_1.json"))
    for n in range(20_000):
        large.writestr(f"samples/{n}_epoch_1.json", json.dumps(sample | {"id": n, "uuid": f"sample{n}"}))
"""
TIME_INSPECT = """
import sys, timeit
from inspect_ai.analysis import samples_df
print(min(timeit.repeat(lambda: samples_df(sys.argv[1], full=True, quiet=True), number=1, repeat=2)))
"""
# A process's peak memory starts at its parent's size, so a small process stands between.
LAUNCH = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]], check=True)"
PEAK_MB = """
import resource, sys, timeit, pandas as pd, webmcp_stats as ws
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
"""
INGEST = "ws.ingest(*sys.argv[1:]); print(peak())"
LOAD = """
source = pd.read_pickle(sys.argv[1]) if sys.argv[1].endswith(".pickle") else sys.argv[1]
ws.load(pd.DataFrame({"tokens": [1]}))
before = peak()
ws.load(source)
print(peak() - before, min(timeit.repeat(lambda: ws.load(source), number=1, repeat=3)))
"""


def write_runs(folder: Path, count: int, responses: Responses) -> None:
    """The study's records again and again, with made-up responses of the real ones' sizes or with none."""
    paths = sorted((example_folder("webmcp") / "raw").glob("*/runs/*.json"))
    records = [json.loads(path.read_bytes()) for path in paths]
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]
    prose = " ".join(
        rng.choices([*words, '"slug":', "\n"], [1 / rank for rank in range(1, 3001)] + [0.1, 0.1], k=10**6)
    )
    for condition in ("baseline", "delta"):
        (folder / condition / "runs").mkdir(parents=True)
    for number in range(count):
        record = records[number % len(records)] | {"iteration": number}
        if responses != "no":
            starts = [
                rng.randrange(len(prose) - 50_000) if responses == "unique" else call["resultChars"]
                for call in record["toolCalls"]
            ]
            record["toolCalls"] = [
                {key: call[key] for key in ("name", "input", "ms")}
                | {"result": prose[start : start + call["resultChars"]]}
                for call, start in zip(record["toolCalls"], starts, strict=True)
            ]
        path = folder / ("baseline", "delta")[number % 2] / "runs" / f"{number}.json"
        path.write_text(json.dumps(record, indent=2), encoding="utf-8")


def with_pandas(folder: Path, output: Path) -> None:
    """It builds a runs table and a calls table, but neither checks values nor hashes files.

    Both peers compress with zstd, as a store does.
    """
    runs, calls = [], []
    for path in sorted(folder.rglob("*.json")):
        record = json.loads(path.read_bytes()) | {"source": str(path), "condition": path.parts[-3]}
        calls += [call | {"source": record["source"]} for call in record.pop("toolCalls", ())]
        runs.append(record)
    pd.json_normalize(runs).to_parquet(output / "runs.parquet", compression="zstd")
    if calls:
        pd.json_normalize(calls).to_parquet(output / "calls.parquet", compression="zstd")


def with_duckdb(folder: Path, output: Path) -> None:
    """It leaves tool calls nested."""
    with duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")
        files = f"read_json('{folder}/*/runs/*.json', filename=true, maximum_object_size=1000000)"
        database.execute(f"copy (from {files}) to '{output}/runs.parquet' (compression zstd)")


def _load_and_save(scratch: Path, responses: Responses) -> Iterator[Row]:
    folder = scratch / "runs"
    write_runs(folder, 10_000, responses)
    yield measure(
        f"Load and save 10,000 run files of {1 if responses == 'no' else 13} kB, {responses} responses",
        lambda: ws.load(folder).save(scratch / "store"),
        {
            "json + json_normalize": lambda: with_pandas(folder, scratch),
            "DuckDB read_json": lambda: with_duckdb(folder, scratch),
        },
    )


def _with_workers(scratch: Path) -> Iterator[Row]:
    folder, stores = scratch / "runs", (scratch / f"store{number}" for number in itertools.count())
    write_runs(folder, 10_000, "no")
    with ProcessPoolExecutor(2) as workers:
        yield measure(
            "ingest 10,000 run files of 1 kB with two running workers",
            lambda: ws.ingest(folder, next(stores), executor=workers),
            {"json + json_normalize": lambda: with_pandas(folder, scratch)},
        )


def made_up_runs(count: int) -> pd.DataFrame:
    """Two conditions, 500 tasks and 10 models, with as many repeats as it takes."""
    rng, number = np.random.default_rng(0), np.arange(count)
    labels = {
        "condition": np.array(["baseline", "webmcp"])[number % 2],
        "task": np.array([f"task-{each}" for each in range(500)])[number // 2 % 500],
        "model": np.array([f"model-{each}" for each in range(10)])[number // 1000 % 10],
        "repeat": number // 10_000 + 1,
    }
    counts = {"input_tokens": 90_000, "output_tokens": 3_000, "steps": 30}
    return pd.DataFrame(labels | {name: rng.integers(1, most, count) for name, most in counts.items()}).assign(
        passed=rng.random(count) < 0.7, cost_usd=rng.random(count).round(6), duration_s=rng.gamma(2, 9, count).round(3)
    )


def _home_made(scratch: Path) -> Iterator[Row]:
    runs, lines = made_up_runs(200_000), scratch / "runs.jsonl"
    runs.to_json(lines, orient="records", lines=True)
    peer = {"read_json": lambda: pd.read_json(lines, lines=True)}
    yield measure("Load 200,000 runs as JSON Lines", lambda: ws.load(lines), peer)

    files, tables = scratch / "files", scratch / "tables"
    for folder in (files / "baseline/runs", files / "webmcp/runs", tables):
        folder.mkdir(parents=True)
    for number, record in enumerate(runs.head(10_000).to_dict("records")):
        record["usage"] = {"cached": number % 999}
        (files / record.pop("condition") / f"runs/{number}.json").write_text(json.dumps(record), encoding="utf-8")
    peer = {"json + json_normalize": lambda: with_pandas(files, scratch)}
    yield measure("Load and save 10,000 home-made run files", lambda: ws.load(files).save(scratch / "store"), peer)

    for number in range(500):
        runs[20 * number : 20 * number + 20].drop(columns="condition").assign(task=range(20)).to_csv(
            tables / f"arm-{number}.csv", index=False
        )
    peer = {"read_csv": lambda: pd.concat(map(pd.read_csv, tables.iterdir()))}
    yield measure("Load 500 CSVs of 20 runs", lambda: ws.load(tables), peer)


def _large_tables(scratch: Path) -> Iterator[Row]:
    """Each version loads in a process of its own. The peak is what the load adds to that process's resident size."""
    subprocess.run(["git", "archive", "--output", scratch / "old.tar", RELEASE, "webmcp_stats"], cwd=ROOT, check=True)
    with tarfile.open(scratch / "old.tar") as release:
        release.extractall(scratch / "old", filter="data")
    runs = made_up_runs(TABLE_RUNS)
    runs.to_csv(scratch / "runs.csv", index=False)
    runs.to_parquet(scratch / "runs.parquet")
    runs.to_pickle(scratch / "runs.pickle")
    for kind, path, read in (
        ("CSV", scratch / "runs.csv", pd.read_csv),
        ("Parquet file", scratch / "runs.parquet", pd.read_parquet),
        ("DataFrame", scratch / "runs.pickle", None),
    ):
        (peak, seconds), (old_peak, old_seconds) = (_measured(LOAD, path, cwd=each) for each in (ROOT, scratch / "old"))
        yield Row(f"Load a {kind} of {TABLE_RUNS:,} runs", seconds, peak, f"0.3.0, in {old_peak:,.0f} MB", old_seconds)
        if read:
            yield Row("the same", seconds, peak, read.__name__, best_time(partial(read, path)))


def _python(executable: str, script: str, *arguments: object, cwd: Path = ROOT) -> str:
    """`python -c` imports the package from its working directory first."""
    command = [executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def _measured(script: str, *arguments: object, cwd: Path = ROOT) -> list[float]:
    return list(map(float, _python(sys.executable, LAUNCH, PEAK_MB + script, *arguments, cwd=cwd).split()))


def _streaming(scratch: Path) -> Iterator[Row]:
    """Times a whole process, so the peak is all its memory."""
    count = int(os.environ.get("INGEST_FILES", 100_000))
    write_runs(scratch / "runs", count, "unique")
    for work in (f"ingest {count:,} run files of 13 kB", "ingest them again, unchanged"):
        start = time.perf_counter()
        (peak,) = _measured(INGEST, scratch / "runs", scratch / "store")
        yield Row(work, time.perf_counter() - start, peak)


def _inspect(scratch: Path) -> Iterator[Row]:
    if subprocess.run([INSPECT_PYTHON, "-c", "import inspect_ai"], capture_output=True).returncode:
        return
    _python(INSPECT_PYTHON, WRITE_INSPECT_LOG, scratch)
    peer_seconds = float(_python(INSPECT_PYTHON, TIME_INSPECT, scratch / "2000.eval"))
    row = measure("Load an Inspect log of 2,000 samples", lambda: ws.load(scratch / "2000.eval"))
    yield row._replace(peer="samples_df(full=True)", peer_seconds=peer_seconds)
    yield measure("Load an Inspect log of 20,000 samples", lambda: ws.load(scratch / "20000.eval"))


def rows() -> Iterator[Row]:
    parts = [partial(_load_and_save, responses=responses) for responses in get_args(Responses)]
    in_processes = [] if sys.platform == "win32" else [_large_tables, _streaming]  # Windows has no `resource`
    for rows_of in (*parts, _with_workers, _home_made, *in_processes, _inspect):
        with tempfile.TemporaryDirectory() as scratch:
            yield from rows_of(Path(scratch))
