import pandas as pd
import pytest
from click.testing import CliRunner
from samples import ROOT

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.results.runs import Runs

CLAIM = '[claims.it]\ntext = "It is so"\ntable = "main"\n'
FIRST = 'where = { task = "t0000" }\n'


@pytest.mark.parametrize(
    ("claim", "computed", "verdict"),
    [
        (FIRST + 'column = "change"\nvalue = "+25.6%"', "+25.6%", "holds"),
        (FIRST + 'column = "change"\nvalue = "26%"', "26%", "holds"),
        (FIRST + 'column = "change"\nvalue = "26.0%"', "25.6%", "fails"),
        (FIRST + 'column = "change"\nvalue = "−25.6%"', "+25.6%", "fails"),
        (FIRST + 'column = "p"\nvalue = "7.9e-3"', "7.9e-3", "holds"),
        (FIRST + 'column = "p"\nvalue = "7.9e-14"', "7.9e-3", "fails"),
        (FIRST + 'column = "median_treatment"\nvalue = "1,256"', "1,256", "holds"),
        (FIRST + 'column = "median_treatment"\nvalue = "1.3k"', "1.3k", "holds"),
        (FIRST + 'column = "p"\nscale = 1000\nvalue = "8 permille"', "8 permille", "holds"),
        ('column = "median_baseline"\nabove = "1M"', "500", "fails"),
        (FIRST + 'column = "verdict"\nvalue = "within"', "higher", "fails"),
        (FIRST + 'column = "significant"\nvalue = true', "yes", "holds"),
        ('column = "n_baseline"\nvalue = 5', "5", "holds"),
        ('column = "n_baseline"\naggregate = "sum"\nvalue = 15', "15", "holds"),
        ('column = "median_baseline"\nvalue = 500', "1,000 / 2,000 / 500", "fails"),
        ('where = { change = { within = "4%" } }\ncount = 2', "2", "holds"),
        ('where = { change = { within = "1%" }, significant = true }\ncount = 2', "1", "fails"),
        ('where = { verdict = "lower" }\ncount = 0', "0", "holds"),
        ('column = "median_baseline"\nat_most = "2,000"', "2,000", "holds"),
        ('column = "median_baseline"\nbelow = 2000', "2,000", "fails"),
        ('column = "change"\nabove = "-2%"\nbelow = 0.3', "−1.0% to +25.6%", "holds"),
        ('where = { p = { above = 1 } }\ncolumn = "p"\nbelow = 2', "no rows", "fails"),
        ('where = { p = { above = 1 } }\ncolumn = "p"\nvalue = 1', "no rows", "fails"),
    ],
)
def test_a_claim_is_checked_against_the_data(write_study, claim, computed, verdict):
    row = ws.Study(write_study(CLAIM + claim)).check().iloc[0]
    assert (row.computed, row.verdict) == (computed, verdict)


def test_an_unknown_value_keeps_no_bound(write_study):
    more = (
        '[tables.rates]\nanalysis = "pass_rates"\n'
        + CLAIM.replace("main", "rates")
        + 'column = "cost_per_pass"\nbelow = 1'
    )
    assert ws.Study(write_study(more)).check().verdict[0] == "fails"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('corection = "holm"', r"line 9, \[tables.main\]: Unknown key 'corection'. Did you mean 'correction'"),
        ('correction = "Holm"', "line 9.*Did you mean 'holm'"),
        ('alpha = "0.05"', "line 9.*`alpha` should be a number"),
        ("by = 3", "line 9.*text in quotes or a list"),
        ('metric = "tokns"', r"\[tables.main\]: Unknown metric 'tokns'"),
        ('[tabels.other]\nanalysis = "compare"', "line 9: Unknown key 'tabels'. Did you mean 'tables'"),
        ('[tables.other]\nanalysis = "compair"', "line 10.*Did you mean 'compare'"),
        ('[tables.other]\nanalysis = "explain"', "`baseline` is missing"),
        ('[tables."../x"]\nanalysis = "summarize"', "must start with a letter"),
        ('[tables.Main]\nanalysis = "summarize"', "more than case"),
        ('[figures.f]\nplot = "comparison"\ntable = "mian"', "line 11.*Did you mean 'main'"),
        ('[order]\ntsak = ["a"]', "line 10.*Did you mean 'task'"),
        ('[order]\ntask = ["t001"]', r"line 10, \[order\]: Unknown task 't001'. Did you mean 't0001'"),
        ('[labels]\nnew = "New"\nolde = "Old"', r"line 11, \[labels\]: Unknown .* 'olde'. Did you mean 'old'"),
        ('[colors]\nnwe = "teal"', r"\[colors\].*Did you mean 'new'"),
        ('[conditions.odl]\ndescription = "x"', "line 9.*Did you mean 'old'"),
        ('[tasks.t0000]\ndescripton = "x"', "line 10.*Did you mean 'description'"),
        ('[run]\nmodels = ["a/b"]', "`max_tokens` is missing"),
        ('[data.join]\nsource = "runs.csv"\nno = "task"', r"line 11, \[data.join\]: Unknown key 'no'"),
        ('[data.where]\ntask = "t9"', "line 9.*Unknown task 't9'"),
        (CLAIM + 'where.verdict = "withn"\ncount = 0', "Did you mean 'within'"),
        ("= broken", "not valid TOML.*line 9"),
        (CLAIM + 'where = { task = "t9" }\ncount = 0', r"\[claims.it\]: Unknown task 't9'"),
        (CLAIM + 'where = { significant = "true" }\ncount = 0', "holds true/false values"),
        (CLAIM + 'column = "p"\nvalue = 0.10', "in quotes"),
        (CLAIM + 'column = "p"\nvalue = "0,032"', "a point for decimals"),
        (CLAIM + 'column = "p"\nvalue = "__import__(\'os\')"', "not a printed number"),
        (CLAIM + 'column = "p"\nbelow = "500 ms"', "give the claim a `scale`"),
        (CLAIM + 'where = { baseline = "odl" }\ncount = 0', "Did you mean 'old'"),
        (CLAIM + "where = { task = [] }\ncount = 0", "selects nothing"),
        (CLAIM + 'column = "p"', "one of `value`, `count` or bounds"),
    ],
)
def test_a_mistake_gets_its_place_and_its_fix(write_study, more, message):
    with pytest.raises(ws.Error, match=f"study.toml.*{message}"):
        study = ws.Study(write_study(more))
        study.table("main")
        study.check()


@pytest.mark.parametrize(
    ("top", "message"),
    [('primary = "mian"', "line 1: Unknown table.*'main'"), ('summary = "By {ti}."', "line 1: Unknown claim 'ti'")],
)
def test_the_summary_and_the_primary_table_must_exist(write_study, top, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.Study(write_study(CLAIM + "count = 3", top + "\n"))


def test_a_label_may_name_a_column_or_a_value_of_a_result(write_study):
    study = ws.Study(write_study('[labels]\ntokens = "Spend"\nchange = "Shift"\nhigher = "worse"'))
    assert all(word in study.table("main").to_text() for word in ("Spend", "Shift", "worse"))


def test_the_data_is_prepared_in_a_fixed_order(write_study, tmp_path):
    steps = """
[data.where]
size = "big"
[data.relabel]
size = { L = "big" }
[data.derive]
input_tokens = "tokens * weight"
output_tokens = "0"
[data.join]
source = "tasks.csv"
on = "task"
[data.price]
m = { input = 1000, output = 0 }
[labels]
t0002 = "A task that `where` leaves out may still have a label"
"""
    path = write_study(steps)
    (path.parent / "tasks.csv").write_text("task,model,size,weight\nt0000,m,L,2\nt0001,m,S,1\nt0002,m,S,1\n")
    runs = ws.Study(path).data.runs
    assert set(runs["task"]) == {"t0000"} and runs["cost_usd"].iloc[0] == pytest.approx(998 * 2 / 1000)


def test_an_arm_keeps_its_colour_in_every_figure(tmp_path):
    (tmp_path / "study.toml").write_text(f"""
        data.source = '{ROOT / "data/webmcp/raw"}'
        labels.delta-rerun = "rerun"
        colors.delta-rerun = "#aa0000"
        tables.main = {{ analysis = "compare", baseline = "baseline", treatment = "delta-rerun" }}
        tables.summary.analysis = "summarize"
        figures.comparison.table = "main"
        figures.all.table = "summary"
    """)
    study = ws.Study(tmp_path)

    def legend(name):
        handles = study.figure(name).legends[0]
        pairs = zip(handles.get_texts(), handles.legend_handles, strict=True)
        return next((line.get_color(), line.get_marker()) for text, line in pairs if text.get_text() == "rerun")

    # The rerun is the second arm of one figure, and the third of the other.
    assert legend("comparison") == legend("all") and legend("all")[0] == "#aa0000"


def test_an_experiment_without_runs_says_how_to_make_them(tmp_path):
    (tmp_path / "study.toml").write_text('[data]\nsource = "runs"\n[run]\nmodels = ["a/b"]\nmax_tokens = 9')
    with pytest.raises(ws.DataError, match="webmcp-stats run "):
        ws.Study(tmp_path).check()


def test_the_study_gives_what_the_library_gives_in_its_order(write_study):
    study = ws.Study(write_study('[order]\ntask = ["t0002"]\n[labels]\nt0002 = "Third"'))
    direct = ws.compare(study.data, "old", "new", margin=0.04)
    pd.testing.assert_frame_equal(study.result("main"), direct.take([2, 0, 1]).reset_index(drop=True))
    assert study.table("main").to_markdown().splitlines()[2].startswith("| Third")


def test_a_ranking_stays_in_order_of_rank(write_study):
    study = ws.Study(write_study('[tables.r]\nanalysis = "rank"\nmetric = "tokens"\n[order]\ncondition = ["new"]'))
    assert study.result("r")["condition"].tolist() == ["old", "new"]


def test_a_selected_table_says_how_many_tests_there_were(write_study, tmp_path):
    study = ws.Study(write_study("where.significant = true\n" + CLAIM + 'where.task = "t0002"\ncount = 0'))
    study.build(tmp_path / "out")
    assert study.check().verdict[0] == "holds" and "we computed: 2 of 3" in (tmp_path / "out/methods.md").read_text(
        "utf-8"
    )


def test_each_analysis_runs_once(write_study, monkeypatch):
    again = '[tables.again]\nanalysis = "compare"\nbaseline = "old"\ntreatment = "new"\nmargin = 0.04\nalpha = 0.05\n'
    study, reads, read = ws.Study(write_study(again + CLAIM + "count = 3")), [], Runs.read
    monkeypatch.setattr(Runs, "read", lambda *arguments: reads.append(1) or read(*arguments))
    spoiled = study.result("main")
    spoiled["p"] = 9
    study.check()
    assert study.result("again").p.max() == 1 and len(reads) == 1


@pytest.mark.parametrize(("count", "exit_code"), [(3, 0), (4, 1)])
def test_check_prints_each_claim_and_gates(write_study, count, exit_code):
    finished = CliRunner().invoke(main, ["check", str(write_study(f"{CLAIM}count = {count}"))])
    assert finished.exit_code == exit_code
    assert finished.stdout.splitlines()[2].split() == f"it It is so {count} 3 {['holds', 'fails'][exit_code]}".split()


def test_every_analysis_of_runs_can_be_a_table(tmp_path):

    sections = {
        "overall": 'baseline = "baseline"\ntreatment = "delta"',
        "sensitivity": 'baseline = "baseline"\ntreatment = "delta"',
        "plan": 'baseline = "baseline"\nchange = -0.1\nruns = [5, 10]',
        "sequences": 'baseline = "baseline"\ntreatment = "delta"',
        "tool_use": "price = 0.01",
        "lint": "",
        "regrade": 'checks = { searched = { task = "discover", tool = "search_posts" } }',
    }
    text = f"[data]\nsource = '{ROOT / 'data/webmcp/raw'}'\n[order]\nmodel = ['openai/gpt-6-luna']\n"
    text += "".join(f'[tables.{name}]\nanalysis = "{name}"\n{keys}\n' for name, keys in sections.items())
    text += (
        '[figures.flips]\nplot = "sensitivity"\ntable = "sensitivity"\n[figures.power]\nplot = "power"\ntable = "plan"'
    )
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    written = ws.Study(tmp_path).build(tmp_path / "out")
    assert {f"tables/{name}.tex" for name in sections} | {"flips.pdf", "power.svg"} <= set(written)
    assert "+1 get_related_posts" in (tmp_path / "out/tables/sequences.md").read_text(encoding="utf-8")
