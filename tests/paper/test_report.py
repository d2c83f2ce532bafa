"""What the report says. `test_report_in_browser.py` tests how it looks."""

import re

import numpy as np
import pandas as pd
import pytest
from paper.studies import grid, page_text
from samples import ROOT

import webmcp_stats as ws

RISE = '[claims.rise]\ntext = "It rose"\ntable = "main"\nwhere.task = "t0000"\ncolumn = "change"\nvalue = "+25.6%"\n'


def built(path):
    ws.Study(path).build(path.parent / "out")
    return path.parent / "out"


def test_the_founding_report_answers_its_title(founding_build):
    answer = page_text(founding_build, "answer")
    assert answer.startswith("Offering fewer WebMCP tools did not measurably save tokens")
    assert "rerun (the treatment) with the baseline on 3 tasks (discover, extract and traverse) and 3 models" in answer
    assert "44 of 45 in baseline and 45 of 45 in rerun passed" in answer
    assert "baseline The blog's four tools" in answer and "Figure 1." in answer
    for cell in ("discover · Haiku", "discover · Luna", "traverse · GLM"):
        assert cell in answer


def test_every_number_of_the_founding_summary_is_a_claim_that_holds():
    study = ws.Study(ROOT / "data/webmcp")
    assert not re.search(r"\d", study._spec.summary) and set(study.check()["verdict"]) == {"holds"}


def test_every_link_leads_somewhere(founding_build, awkward_paper):
    assert_links_lead_somewhere(founding_build)
    assert_links_lead_somewhere(awkward_paper / "out")


def assert_links_lead_somewhere(folder):
    page = (folder / "report.html").read_text("utf-8")
    ids = re.findall(r' id="([^"]+)"', page)
    targets = re.findall(r'(?:href="#|popovertarget=")([^"]+)"', page)
    assert len(ids) == len(set(ids)) and len(targets) > 10 and set(targets) <= set(ids)
    assert all((folder / file).is_file() for file in re.findall(r'href="([^#"]+)"', page))


def test_the_summary_is_markdown_with_computed_values(write_study):
    summary = r"summary = 'It *rose* {rise}, not `{rise}` or \{rise}. <script>x</script> [y](javascript:z)'" + "\n"
    out = built(write_study(RISE, summary))
    assert "It rose +25.6%, not {rise} or {rise}. <script>x</script> [y](javascript:z)" in page_text(out, "answer")
    assert "<em>rose</em>" in (out / "report.html").read_text("utf-8") and "The claim holds" in page_text(out)


def test_a_failing_claim_shows_what_the_data_gives(write_study):
    out = built(write_study(RISE.replace("25.6", "30.0"), 'summary = "It rose {rise}."\n'))
    assert "It rose +25.6% (stated: +30.0%)." in page_text(out) and "The data does not support 1 of" in page_text(out)
    assert "claim holds" not in page_text(out)


def test_a_claimed_column_is_shown_although_the_table_omits_it(write_study):
    claim = RISE.replace('"change"', '"u"').replace('"+25.6%"', "0")
    assert "U counts the pairs" in page_text(built(write_study(claim)), "section-main")


def test_a_variant_of_the_primary_table_has_no_rival_findings(founding_build):
    def has_findings(name):
        page = (founding_build / "report.html").read_text("utf-8")
        return 'class="findings"' in page.partition(f'id="section-{name}"')[2].partition("</section>")[0]

    assert [has_findings(name) for name in ("medians", "tests", "scores", "responses")] == [False, False, True, True]


@pytest.mark.parametrize("run_id", [None, "same"])
def test_runs_without_ids_of_their_own_and_arms_that_are_numbers_are_listed(tmp_path, run_id):
    runs = grid(4, effort=[0, 0.5]).assign(run_id=run_id)
    ws.Dataset(runs=runs, calls=pd.DataFrame({"run_id": ["same"], "tool": "read"})).save(tmp_path / "store")
    table = 'tables.main = { analysis = "compare", on = "effort", baseline = 0, treatment = 0.5 }'
    (tmp_path / "study.toml").write_text(f'data.source = "store"\norder.effort = [0.5, 0]\n{table}')
    text = page_text(built(tmp_path / "study.toml"))
    assert "We compared 0.5 (the treatment) with 0.0 (the baseline), in 8 runs" in text and (run_id or "row 8") in text


def test_a_comparison_of_some_cells_gets_no_overall_change(write_study):
    assert not (built(write_study('where.task = ["t0000", "t0001"]')) / "tables/overall.csv").exists()


def test_each_excluded_run_is_named_with_its_reason(write_study):
    path = write_study('[data.where]\ntask = ["a", "b"]')
    runs = grid(5, condition=["old", "new"], task=["a", "b", "c"]).astype({"tokens": "Int64"}).drop(columns="passed")
    runs = runs.assign(run_id=[f"run-{number}" for number in range(30)], error=None, limit=None)
    runs.loc[0, "error"], runs.loc[1, "tokens"], runs.loc[16, "limit"] = "HTTP 529", None, "turns"
    runs.to_csv(path.parent / "runs.csv", index=False)
    out = built(path)
    excluded = pd.read_csv(out / "evidence/excluded.csv").set_index("run_id")["reason"]
    assert excluded["run-0"] == "infrastructure error: HTTP 529" and excluded["run-1"] == "tokens unknown"
    assert set(excluded.index) == {"run-0", "run-1", *runs["run_id"][runs["task"] == "c"]}
    assert "run-0 Infrastructure error: HTTP 529. Table 1" in page_text(out)
    assert "A cap stopped 1 of 10 runs in new" in page_text(out)


@pytest.mark.filterwarnings("ignore")
def test_a_loaders_warning_is_in_the_report(write_study):
    path = write_study()
    path.write_text(path.read_text().replace('"runs.csv"', '["runs.csv", "broken.json"]\non_error = "skip"'))
    (path.parent / "broken.json").write_text('{"task": ')
    assert re.search(r"File Warning broken.json \w+", page_text(built(path)))


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_response_text_is_published_only_if_the_study_asks(tmp_path, is_asked_for):
    runs = grid(2, condition=["old", "new"]).assign(
        run_id=list("abcd"), final_response="PRIVATE answer", memo="PRIVATE"
    )
    calls = pd.DataFrame({"run_id": list("abcd"), "position": 0, "tool": "read", "result": "PRIVATE response"})
    ws.Dataset(runs=runs, calls=calls).save(tmp_path / "store")
    tables = '[tables.a]\nanalysis = "summarize"\n[tables.b]\nanalysis = "audit"\nbudgets = { read = 1 }'
    text = f'show_responses = {str(is_asked_for).lower()}\n[data]\nsource = "store"\n{tables}'
    (tmp_path / "study.toml").write_text(text)
    out = built(tmp_path / "study.toml")
    holders = [path.name for path in out.rglob("*.*") if b"PRIVATE" in path.read_bytes()]
    assert holders == (["report.html"] if is_asked_for else []) and "Trace of a" in page_text(out)


def test_a_large_report_stays_small_and_keeps_the_claimed_row(write_study):
    names = [f"{'long-name-' * 40}{number:04}" for number in range(500)]
    claim = f'[claims.last]\ntext = "x"\ntable = "main"\nwhere.task = "{names[-1]}"\ncolumn = "n_baseline"\nvalue = 4\n'
    path = write_study(claim + '[tables.summary]\nanalysis = "summarize"')
    runs = grid(4, condition=["old", "new"], task=names)
    runs.assign(error=np.where(runs.index % 97 == 1, "timeout", None)).to_csv(path.parent / "runs.csv", index=False)
    out = built(path)
    assert (out / "report.html").stat().st_size < 5_000_000 and names[-1] in page_text(out, "section-main")
    assert "All are in tables/main.csv" in page_text(out) and len(pd.read_csv(out / "evidence/runs.csv")) == 4_000


def test_a_page_over_its_limit_gives_up_pictures_and_breaks_no_link(write_study, monkeypatch):
    monkeypatch.setattr("webmcp_stats.study.report.page.MOST_REPORT_BYTES", 26_000)
    out = built(write_study(RISE + '[figures.main]\ntable = "main"'))
    assert (out / "report.html").stat().st_size < 26_000 and "This picture was left out" in page_text(out)
    assert_links_lead_somewhere(out)


def test_the_methods_say_each_thing_once_and_name_the_tables_that_differ(write_study):
    other = '[tables.b]\ntitle = "Corrected"\nanalysis = "compare"\nbaseline = "old"\ntreatment = "new"\n'
    methods = (built(write_study(other + 'correction = "holm"')) / "methods.md").read_text("utf-8")
    assert methods.count("Mann-Whitney") == 1 and re.search(r"Holm.*? \(for “Corrected”\)\.", methods)
    assert "No correction was made for multiple tests (for the main result)." in methods
