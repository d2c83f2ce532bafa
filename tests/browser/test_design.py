"""The order of the runs, and what is said or refused without a browser."""

import io
import pkgutil
from collections import Counter
from dataclasses import replace
from importlib import import_module

import pytest
from click.testing import CliRunner
from sites import served, write_study

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.experiment.experiment_design import ConditionKeys, Design, RunKeys, TaskKeys
from webmcp_stats.results.grading_rules import follows_rule

URL = "http://127.0.0.1:4177/"
TASK = {"find": {"prompt": "Find it."}}


def design(repeats):
    conditions = dict.fromkeys("abc", ConditionKeys(url=URL))
    return Design(RunKeys(["m/1", "m/2"], 1, repeats), conditions, dict.fromkeys("xy", TaskKeys("Do it.")))


def test_conditions_are_interleaved_in_randomised_blocks():
    trials = design(75).trials()
    assert len(set(trials)) == len(trials) == 3 * 2 * 2 * 75
    blocks = [trials[start : start + 3] for start in range(0, len(trials), 3)]
    assert all(len({trial[1:] for trial in block}) == 1 for block in blocks)
    orders = Counter("".join(trial.condition for trial in block) for block in blocks)
    assert len(orders) == 6
    assert all(30 <= count <= 70 for count in orders.values())  # 50 is expected, with a deviation of 6.5


def test_more_repeats_only_add_runs_at_the_end():
    assert design(5).trials()[:24] == design(2).trials()


@pytest.mark.parametrize(
    ("url", "start", "page"),
    [
        ("http://localhost", "/", "http://localhost/"),
        ("http://localhost/v2/", "/about", "http://localhost/v2/about"),
        ("http://localhost/index.html?arm=b", "/", "http://localhost/index.html?arm=b"),
        ("http://localhost/?arm=b", "find?q=1", "http://localhost/find?arm=b&q=1"),
        ("http://localhost/", "/#/cart", "http://localhost/#/cart"),
    ],
)
def test_a_start_page_keeps_what_sets_its_condition_apart(url, start, page):
    one = replace(design(1), conditions={"a": ConditionKeys(url=url)}, tasks={"x": TaskKeys("Do it.", start)})
    assert one.start("a", "x").url == page


def test_a_dry_run_gives_the_runs_and_the_most_cost_and_does_nothing(tmp_path):
    with served({}) as site:
        conditions = {"a": {"url": site.url}, "b": {"url": site.url}}
        models = ["anthropic/claude-haiku-4-5"]  # its dearest tokens, the output, cost $5 per million
        study = write_study(tmp_path, conditions, TASK, models=models, repeats=5, max_tokens=2_000_000)
        ran = CliRunner().invoke(main, ["run", str(study), "--dry-run"])
    assert ran.exit_code == 0
    assert "10 runs (2 conditions × 1 task × 1 model × 5 repeats). No run is finished yet." in ran.stderr
    assert "at most 2,000,000 tokens, the limit set by max_tokens." in ran.stderr
    assert "At published prices, those tokens cost at most $10.00." in ran.stderr
    assert site.asked == []
    assert list(tmp_path.iterdir()) == [study]


def test_in_a_notebook_nothing_is_written_to_standard_error(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        "sys.stderr", stderr := type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    )
    ws.run(write_study(tmp_path, {"a": {"url": URL}}, TASK), dry_run=True)
    assert "No run is finished yet" in capsys.readouterr().out
    assert stderr.getvalue() == ""


def test_an_unknown_price_is_not_called_zero(tmp_path, capsys):
    assert ws.run(write_study(tmp_path, {"a": {"url": URL}}, TASK), dry_run=True).runs.empty
    said = capsys.readouterr().err
    assert "The cost cannot be estimated for openai-api/scripted/agent," in said
    assert "$" not in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_tokens = 1000000", "", r"\[run\].*`max_tokens` is missing"),
        ("repeats = 1", "repeats = 0", "`repeats` is 0"),
        (f'url = "{URL}"', "", r"\[conditions.a\].*`url` is missing"),
        ('source = "runs"', 'source = "runs/*.json"', "one folder"),
        ('hide = ["search"]', 'hide = ["search"]\nchannel = "page"', "Remove `hide`"),
        ('"Find it."', '"Find it."\nchecks.a = { anser = "x" }', "Did you mean 'answer'"),
        ('"Find it."', '"Find it."\nchecks.a = { tool = "search" }', "condition 'a' does not offer"),
        ('"Find it."', f'"Find it."\nstart = "{URL}"', "`start` is a whole URL"),
        ('[tasks.find]\nprompt = "Find it."', "", r"a study needs \[run\]"),
    ],
)
def test_a_mistake_in_the_study_is_named(tmp_path, old, new, message):
    study = write_study(tmp_path, {"a": {"url": URL, "hide": ["search"]}}, TASK)
    study.write_text(study.read_text().replace(old, new))
    with pytest.raises(ws.OptionError, match=rf"study\.toml.*{message}"):
        ws.run(study, dry_run=True)


def test_no_module_can_replace_a_public_function_when_it_is_imported():
    modules = {module.name for module in pkgutil.iter_modules(ws.__path__)}
    assert modules & set(ws.__all__) == {"formats", "plot"}
    import_module("webmcp_stats.capturing.live_capture")
    assert ws.capture.__name__ == "capture"


@pytest.mark.parametrize(
    ("text", "page", "holds"),
    [
        ("1 item", "Basket:\n1\xa0item", True),
        ("1 item", "11 items", False),
        ("Total: 5", "Total:\t5.", True),
        ("Total: 5", "Total: 5.50", False),
        ("5 (each)", "2.5 (each)", False),
    ],
)
def test_a_page_check_ignores_spacing_and_matches_whole_numbers(text, page, holds):
    assert follows_rule({"page": text}, {"final_page": page}, [], None) is holds


@pytest.mark.parametrize(
    ("condition", "check", "message"),
    [
        ({"channel": "none"}, "page", "needs a page"),
        ({"channel": "none"}, "result", "needs a tool's result"),
        ({"url": URL, "channel": "clicks"}, "tool", "needs a call of search"),
        ({"url": URL, "channel": ["clicks", "tool"]}, "answer", "Did you mean 'tools'"),
    ],
)
def test_a_check_that_a_condition_cannot_pass_is_refused(tmp_path, condition, check, message):
    tasks = {"find": {"prompt": "Find it.", f"checks.a.{check}": "search"}}
    with pytest.raises(ws.OptionError, match=message):
        ws.run(write_study(tmp_path, {"a": condition}, tasks), dry_run=True)
