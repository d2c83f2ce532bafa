"""The sentences of reports and tables are true, also for awkward designs, and agree with their tables."""

import re

import numpy as np
import pandas as pd
import pytest
from paper.studies import grid, page_text

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration

pytestmark = pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
COMPARE = '[tables.main]\nanalysis = "compare"\nbaseline = "old"\ntreatment = "new"\n'


@pytest.fixture
def report(tmp_path):
    def build(runs, study=COMPARE):
        ws.Dataset(runs=runs).save(tmp_path / "store")
        (tmp_path / "study.toml").write_text(f'data.source = "store"\n{study}')
        ws.Study(tmp_path / "study.toml").build(tmp_path / "out")
        return tmp_path / "out"

    return build


def findings(result):
    return " ".join(each.text for each in declaration(result["analysis"].iloc[0]).findings(result, None))


def footnotes(result, **options):
    return [note.text for note in ws.table(result, **options).layout.footnotes]


def test_runs_without_a_model_are_not_counted_as_having_one(report):
    runs = grid(3, condition=["old", "new"], task=list("abc"), model=["x", "y", None, None]).assign(suite="shop-bench")
    out = report(runs)
    for text in (page_text(out, "answer"), (out / "methods.md").read_text("utf-8").replace("\\", "")):
        assert "The model is not recorded for 36 of the 72 runs, and the other runs have 2 models." in text
        assert "The tasks come from shop-bench." in text and "3 models" not in text and "and 2 models" not in text
    assert "(none)" not in page_text(out, "answer") and not re.search(r"\bcells?\b", page_text(out), re.IGNORECASE)


def test_models_nested_in_conditions_are_named_as_a_rival_cause(report):
    runs = grid(3, condition=["old", "new"], task=list("abc"))
    text = page_text(report(runs.assign(model=runs["condition"].map({"old": "x", "new": "y"}))))
    assert "a difference between arms may be due to their models" in text and "Missing" not in text


def test_a_task_name_in_two_suites_is_two_tasks(report):
    runs = grid(2, condition=["old", "new"], suite=["airline", "retail"], task=list("abc"))
    answer = page_text(report(runs), "answer")
    assert "on 6 tasks, in 24 runs. The tasks come from airline and retail." in answer and "their models" not in answer


def test_a_table_shows_the_numbers_of_its_findings_although_its_columns_omit_them(report):
    others = '[tables.b]\nanalysis = "summarize"\nby = "condition"\ncolumns = ["condition", "n"]\n'
    others += '[tables.c]\nanalysis = "rank"\nmetric = "tokens"\ncolumns = ["condition", "rank"]\n'
    out = report(grid(4, condition=["old", "new"], task=list("abc")), COMPARE + 'by = []\ncolumns = ["p"]\n' + others)
    answer = page_text(out, "answer")
    cited = {"main": answer[answer.index("went from") : answer.index("This change")]}
    cited |= {name: page_text(out, f"section-{name}").partition("Table")[0] for name in "bc"}
    for name, text in cited.items():
        numbers = re.findall(r"[+−]\d+\.\d+%|\d,\d{3}", text)
        assert numbers and all(each in page_text(out, f"table-{name}") for each in numbers), name


def test_a_claim_that_counts_says_what_it_counts(report):
    claim = '[claims.all]\ntext = "Every task had 4 runs"\ntable = "main"\nwhere.n_baseline = 4\ncount = 3\n'
    out = report(grid(4, condition=["old", "new"], task=list("abc")), COMPARE + claim)
    assert "Every task had 4 runs 3 rows 3 rows holds" in page_text(out)


def failing_runs(n_capped, n_capped_in_new=0):
    """The old arm fails 9 more of its 24 runs than the new arm."""
    runs = grid(2, condition=["old", "new"], task=range(12)).assign(passed=True, limit=None)
    runs.loc[[*range(0, 24, 2), 25, 27, 29], "passed"] = False
    runs.loc[[*range(0, 2 * n_capped, 2), *range(25, 25 + 2 * n_capped_in_new, 2), 1], "limit"] = "turns"
    return runs


@pytest.mark.parametrize(("in_old", "in_new", "is_said"), [(11, 0, True), (3, 0, True), (2, 0, False), (3, 3, False)])
@pytest.mark.parametrize("analysis", ["compare", "overall"])
@pytest.mark.parametrize("arms", [("old", "new"), ("new", "old")])
def test_pass_rates_say_when_caps_account_for_a_third_of_the_difference(analysis, arms, in_old, in_new, is_said):
    result = getattr(ws, analysis)(failing_runs(in_old, in_new), *arms, metric="passed", by=[], resamples=50)
    assert abs(result["difference_from_limits"].item()) == pytest.approx((in_old - in_new) / 24)
    assert (f"{in_old} of the 12 failed runs in old were stopped by a cap" in findings(result)) == is_said
    assert (f"{in_old} of the 12 failed runs" in str(result)) == is_said


@pytest.mark.parametrize(("in_old", "in_new", "is_said"), [(11, 0, True), (3, 0, True), (2, 0, False), (3, 3, False)])
@pytest.mark.parametrize("analysis", ["rank", "pass_rates"])
def test_tables_of_pass_rates_say_the_same_about_caps(analysis, in_old, in_new, is_said):
    result = getattr(ws, analysis)(failing_runs(in_old, in_new))
    assert result.loc[result["may_trail_by_limits"], "condition"].tolist() == ["old"] * is_said
    assert (f"{in_old} of the 12 failed runs in old were stopped by a cap" in findings(result)) == is_said
    assert ("caps may account for much" in str(result).lower() and f" {in_old}/12" in str(result)) == is_said
    summary = ws.summarize(failing_runs(in_old, in_new), "passed", by="condition")
    assert ("caps may account for much" in str(summary).lower()) == is_said


@pytest.mark.parametrize("seed", range(5))
def test_an_arm_is_marked_if_any_comparison_with_a_better_arm_mentions_caps(seed):
    runs, rng = grid(2, condition=list("abcdefg"), task=range(6)), np.random.default_rng(seed)
    runs["passed"], runs["limit"] = rng.random(len(runs)) < 0.5, np.where(rng.random(len(runs)) < 0.2, "turns", None)
    pairs = ws.compare(runs, metric="passed", by=[]).query("notes.str.contains('caps may')")
    expected = set(pairs["baseline"].where(pairs["difference"] > 0, pairs["treatment"]))
    for result in (ws.rank(runs), ws.pass_rates(runs)):
        assert set(result.loc[result["may_trail_by_limits"], "condition"]) == expected != set()


def test_caps_do_not_explain_a_gap_between_different_tasks():
    runs = grid(4, condition=["old", "new"], task=["easy", "hard"])
    runs = runs.assign(passed=runs["task"] == "easy", limit=np.where(runs["task"] == "hard", "turns", None))
    assert not ws.pass_rates(runs, by=["condition", "task"])["may_trail_by_limits"].any()


def test_the_part_due_to_caps_weights_tasks_as_the_difference_does():
    runs = grid(4, condition=["old", "new"], task=range(6)).drop([1, 2, 3, 5])
    runs["limit"] = np.where(runs["passed"], None, "turns")
    result = ws.compare(runs, "old", "new", metric="passed", by=[]).iloc[0]
    assert result["difference"] != 0 and result["difference_from_limits"] == pytest.approx(result["difference"])


def with_errors(counts):
    runs = grid(12, task=range(len(counts)))
    return runs.assign(error=np.where(runs.index % 12 < np.repeat(counts, 12), "timeout", None))


def test_a_count_that_holds_for_each_row_says_so():
    assert "In each row, 4 runs were excluded (infrastructure error)." in footnotes(ws.summarize(with_errors([4] * 5)))
    notes = footnotes(ws.summarize(with_errors([4, 4, 1])))
    assert "In each of these rows, 4 runs were excluded (infrastructure error)." in notes
    assert "1 run was excluded (infrastructure error)." in notes


def test_a_number_that_is_not_a_count_gets_no_prefix():
    runs = grid(3, condition=["old", "new"], task=list("abc"), model=["x", "y"])
    assert footnotes(ws.pass_rates(runs, by="condition"))[1:] == [
        "Runs of 2 models are pooled.",
        "With only 3 tasks, the result says little about other tasks.",
    ]


def test_sensitivity_explains_its_alternatives_and_states_a_scope_only_over_several_tasks():
    runs = grid(4, condition=["old", "new"], task=list("abc"))
    by_task, pooled = (ws.sensitivity(runs, "old", "new", by=by, resamples=50) for by in ("task", []))
    assert "tasks like these" not in ws.table(by_task).caption + ws.plot.sensitivity(by_task).caption
    assert "tasks like these" in ws.table(pooled).caption
    assert "“One left out” drops" in footnotes(pooled)[0] and "“One left out” drops" not in footnotes(pooled.head(3))[0]


@pytest.mark.parametrize(
    ("options", "unit"), [({}, "runs"), ({"by": []}, "tasks"), ({"scope": "these-tasks"}, "repeats")]
)
def test_a_plan_names_the_unit_of_each_sample_size(options, unit):
    result = ws.plan(grid(4, condition=["old", "new"], task=list("abc")), "old", change=-0.1, runs=10, **options)
    assert ws.table(result, columns=["power_at_10"]).layout.columns[0].heading == f"Power with 10 {unit}"


def test_tables_of_one_analysis_are_headed_by_what_tells_them_apart(report):
    table = '[tables.{}]\nanalysis = "pass_rates"\nby = "{}"\n'
    study = table.format("a", "condition") + table.format("b", "task") + table.format("c", "task")
    out = report(grid(4, condition=["old", "new"], task=list("abc")), study)
    headings = re.findall("<h3>(Pass rates.*)</h3>", (out / "report.html").read_text("utf-8"))
    assert headings == ["Pass rates, by condition", "Pass rates, by task (b)", "Pass rates, by task (c)"]


def test_many_different_counts_become_a_column():
    runs = with_errors([0, 1, 2, 3, 4, 5, 6]).astype({"tokens": "Int64"})
    runs.loc[83, "tokens"] = pd.NA
    result = ws.summarize(runs)
    shown = {column.name: [cell.value for cell in column.cells] for column in ws.table(result).layout.columns}
    assert shown["n_excluded"] == list("0123457")
    assert [note for note in footnotes(result) if "excluded" in note] == [
        "Reason for the excluded runs: infrastructure error.",
        "6 runs were excluded (infrastructure error).",
        "1 run was excluded (tokens unknown).",
    ]
    assert "5 runs were excluded (infrastructure error)." in footnotes(result, columns=["task", "median"])


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "for tasks like these"),
        ({"scope": "these-tasks"}, "for these tasks only"),
        ({"weights": "size"}, "weighted by size"),
        ({"scope": "these-tasks", "planned_repeats": 8}, "after 4 of 8 planned repeats"),
    ],
)
@pytest.mark.parametrize("by", [[], ["model"]])
def test_captions_and_findings_state_the_design(options, phrase, by):
    runs = grid(4, condition=["old", "new"], task=range(6), model=["x", "y"])
    runs = runs.assign(size=runs["task"] + 1.0, repeat=runs.index % 4 + 1)
    result = ws.compare(runs, "old", "new", by=by, resamples=50, **options)
    assert phrase in ws.table(result).caption and phrase in findings(result).lower()
    assert all(sentence.endswith(".") for sentence in declaration("compare").methods(result))


def test_the_report_warns_of_repeats_beyond_the_plan(report):
    runs = grid(6, condition=["old", "new"], task=range(4))
    out = report(
        runs.assign(repeat=runs.index % 6 + 1), COMPARE + 'by = []\nscope = "these-tasks"\nplanned_repeats = 4'
    )
    assert "Table 1: The data has 2 repeats more than planned" in page_text(out).partition("We compared")[0]


def test_a_finding_says_when_no_change_could_have_been_significant():
    for repeats, is_said in ((2, True), (6, False)):
        runs = grid(repeats, condition=["old", "new"], task=list("abc"))
        runs["tokens"] = 1000 + 2 * (runs.index % repeats) + (runs["condition"] == "new")
        assert ("too few" in findings(ws.compare(runs, "old", "new"))) == is_said
