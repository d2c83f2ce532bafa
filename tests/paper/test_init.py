import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import nbformat
import pandas as pd
import pytest
from click.testing import CliRunner
from nbclient import NotebookClient
from paper.studies import grid, init, page_text
from samples import AWKWARD_NAMES, ROOT

import webmcp_stats as ws
from webmcp_stats.cli import main


@pytest.mark.parametrize(
    ("runs", "compared"),
    [
        (grid(5, condition=["after", "before"], task=["ab"]), ("before", "after", 1)),
        (grid(1, condition=["x", "y"], task=list(map(str, range(30))), model=["m", "n"]), ("x", "y", 30)),
        (grid(4, model=["m", "n"], task=["a", "b"]).drop(columns="tokens"), ("m", "n", 1)),
        (grid(6, condition=["x", "y"]).drop(columns="passed").rename(columns={"tokens": "cost_usd"}), ("x", "y", 1)),
        (grid(5, condition=["x", "y"], suite=["s", "t"], task=["a", "b"]), ("x", "y", 1)),
        (grid(3, task=["a", "b"]), None),
    ],
    ids=["names a baseline", "many tasks", "models and outcomes only", "no tasks", "suites", "nothing to compare"],
)
def test_init_fits_the_runs_and_its_claims_hold(tmp_path, runs, compared):
    study = ws.Study(init(tmp_path, runs))
    assert set(study.check().verdict) == {"holds"} and "report.html" in study.build(tmp_path / "out")
    if compared:
        assert tuple(study.result("comparison").iloc[0][["baseline", "treatment", "tasks"]]) == compared


def test_two_arms_with_spending_and_verdicts_get_a_decision_that_answers_the_title(tmp_path):
    runs = grid(3, condition=["before", "after"], task=list(map(str, range(40)))).assign(passed=True)
    runs.loc[runs["condition"] == "after", "tokens"] //= 2
    study = ws.Study(init(tmp_path, runs))
    assert "decision.pdf" in study.build(tmp_path / "out")
    assert "Adopt after in place of before: on tasks like the 40" in page_text(tmp_path / "out", "answer")


def test_many_arms_are_ranked(tmp_path):
    study = ws.Study(init(tmp_path, grid(3, condition=list("abcde"), task=list(map(str, range(20))))))
    assert set(study.check().verdict) == {"holds"} and "ranking.pdf" in study.build(tmp_path / "out")
    assert sorted(study.result("ranking")["condition"]) == list("abcde")
    assert "We compared 5 conditions (a, b, c, d and e) on 20 tasks" in page_text(tmp_path / "out", "answer")


def test_logs_with_traces_are_explained_against_the_baseline(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--data", str(ROOT / "data/webmcp/raw")]).exit_code == 0
    study = ws.Study(tmp_path)
    assert set(study.result("comparison")["treatment"]) == {"delta", "delta-rerun"}
    assert "model calls" in set(study.result("explanation_1")["cause"])


@pytest.mark.parametrize("name", ["id", "sample_id", "ticketId", "Unnamed: 0", "seed", "started_at", "case"])
def test_an_id_is_never_the_metric(tmp_path, name):
    runs = grid(6, condition=["x", "y"]).drop(columns="passed").rename(columns={"tokens": "clicks"})
    runs.insert(0, name, range(12) if name == "case" else [number**2 for number in range(12)])
    assert set(ws.Study(init(tmp_path, runs)).result("comparison")["metric"]) == {"clicks"}


def test_runs_with_only_ids_get_advice(tmp_path):
    pd.DataFrame({"condition": list("xxyy"), "task": "a", "ticket_id": [7, 31, 90, 11]}).to_csv(tmp_path / "runs.csv")
    finished = CliRunner().invoke(main, ["init", str(tmp_path / "paper"), "--data", str(tmp_path / "runs.csv")])
    assert finished.exit_code == 2 and "--columns" in finished.stderr and not (tmp_path / "paper").exists()


def test_a_draft_says_what_was_guessed_and_claims_no_success(awkward_paper):
    text = page_text(awkward_paper / "out")
    assert "The baseline, “=1+1”, is a guess" in text and "The claims were copied from the first results" in text
    assert "of this report hold" not in text and " holds " not in text


def test_a_site_gets_an_experiment_that_is_ready_to_run(tmp_path, chromium):
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "notebooks/demo-site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        command = ["init", str(tmp_path), "--url", f"http://127.0.0.1:{site.server_port}/", "--no-sandbox"]
        finished = CliRunner().invoke(main, command)
        site.shutdown()
    assert finished.exit_code == 0 and "study.toml --dry-run" in finished.stderr
    spec = ws.Study(tmp_path)._spec
    assert spec.run and list(spec.conditions) == ["reading", "tools"] and spec.primary == "comparison"
    assert "overwrites nothing" in CliRunner().invoke(main, command).stderr


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "paper.tex").write_text("mine")
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--example"]).exit_code == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("paper.tex", "mine")]


def test_the_example_is_copied_with_its_credit(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--example"]).exit_code == 0
    assert len(ws.Study(tmp_path).data.runs) == 135 and "zenodo" in (tmp_path / "data/README.md").read_text("utf-8")


@pytest.mark.notebook
def test_the_notebook_runs(awkward_paper):
    notebook = nbformat.read(awkward_paper / "paper.ipynb", 4)
    nbformat.validate(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": awkward_paper}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert (
        sum("image/png" in output.get("data", {}) for output in outputs)
        == len(ws.Study(awkward_paper)._spec.figures)
        > 1
    )


def test_the_manuscript_compiles_with_every_name_as_text(awkward_paper, pdflatex):
    for _ in range(2):
        command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "paper"]
        log = subprocess.run(command, cwd=awkward_paper, capture_output=True, check=True).stdout
    assert b"Overfull" not in log and b"undefined" not in log
    text = subprocess.run(
        ["pdftotext", "-f", "1", "-l", "1", "paper.pdf", "-"], cwd=awkward_paper, capture_output=True, check=True
    )
    for name in [*AWKWARD_NAMES, '[x] --y \\z "q"', "over 39 runs"]:
        assert name in text.stdout.decode()


def test_a_column_of_the_users_that_names_a_baseline_holds_the_arms(tmp_path):
    study = ws.Study(init(tmp_path, grid(5, mode=["mcp", "control"], task=["a"])))
    assert tuple(study.result("comparison").iloc[0][["on", "baseline", "treatment"]]) == ("condition", "control", "mcp")


def test_the_opening_counts_capped_and_excluded_runs_and_says_when_they_are_too_few(tmp_path):
    runs = pd.DataFrame({"condition": ["old"] * 4 + ["new"] * 3, "tokens": [900, 910, 920, None, 400, 410, 420]})
    ws.Study(init(tmp_path, runs.assign(task="a", limit=[None] * 4 + ["turns"] * 3))).build(tmp_path / "out")
    opening = page_text(tmp_path / "out", "answer")
    assert "stopped 3 runs, all in new" in opening and "The estimates leave out 1 run" in opening
    assert "no change could be significant" in opening


def test_an_experiment_without_tables_is_compared_and_says_that_it_is_unfinished(tmp_path):
    grid(2, condition=["full", "lean"], task=["find"]).to_csv(tmp_path / "runs.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'primary = "main"\n[data]\nsource = "runs.csv"\n[run]\nmodels = ["a/b"]\nmax_tokens = 9000\n'
        '[conditions.full]\n[conditions.lean]\n[tasks.find]\nprompt = "Find it."\n'
    )
    ws.Study(tmp_path).build(tmp_path / "out")
    opening = page_text(tmp_path / "out", "answer")
    assert "We compared lean (the treatment) with full (the baseline)" in opening
    assert "only 4 of its 10 planned runs" in opening
