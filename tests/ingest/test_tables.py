import gzip
import os
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from formats.logs import lines, values
from hypothesis import given
from hypothesis import strategies as st

import webmcp_stats as ws

CLEAN = "condition,task,passed,tokens,cost_usd,latency\nold,001,true,11755,0.5,1.25\nnew,NA,false,,1234.5,2\n"
COLUMNS = ("condition", "task", "passed", "tokens", "cost_usd", "latency")
EXPECTED = [("old", "001", True, 11755, 0.5, 1.25), ("new", "NA", False, None, 1234.5, 2)]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in EXPECTED]
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "PowerShell's UTF-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "points between thousands": CLEAN.replace(",", ";").replace(".", ",").replace("11755", "11.755"),
    "commas between thousands": CLEAN.replace("11755", '"11,755"').replace("1234.5", '"$1,234.50"'),
    "a title": "Results, October\n\n" + CLEAN,
    "a padded title": "Results,,,,,\n,,,,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "other header spellings": CLEAN.replace("condition,task", "CONDITION, Task").replace("cost_usd", "Cost (USD)"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "pass and fail": CLEAN.replace("true", "pass").replace("false", "FAIL"),
    "ones and zeros": CLEAN.replace("true", "1").replace("false", "0.0"),
    "a spreadsheet's error": CLEAN.replace(",,", ",#DIV/0!,"),
    "NaN": CLEAN.replace(",,", ",NaN,"),
    "a repeated header": CLEAN + CLEAN.partition("\n")[0],
    "a remark below": CLEAN + ",,,,,\nExported by Kim,,,,,\n",
    "a row of totals": CLEAN + "Total,,,11755,1235,3.25\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_as_people_save_it(write, text):
    assert values(ws.load(write("runs.csv", text)).runs, *COLUMNS) == EXPECTED


def test_every_kind_of_file_gives_the_same_runs(write, tmp_path):
    frame = pd.DataFrame(RECORDS)
    frame.to_parquet(tmp_path / "runs.parquet")
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"About": ["Ask Kim"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Runs", startrow=2, startcol=1, index=False)
        book.sheets["Runs"]["A1"] = "October"
    write("list.json", RECORDS)
    write("wrapped.json", {"tokens": 99, "results": RECORDS})
    write("runs.jsonl", "\ufeff" + lines(RECORDS).replace("null", "NaN").replace("\n", "\r\n\r\n"))
    write("lines.json", lines([{"harness": "1.0", "seed": 7}, *RECORDS]))
    write("runs.jsonl.gz", gzip.compress(lines(RECORDS).encode()))
    write("runs.tsv.gz", gzip.compress(CLEAN.replace(",", "\t").encode()))
    write("export.txt", CLEAN)
    for source in (*tmp_path.iterdir(), frame, frame.set_index("task"), frame.astype({"condition": "category"})):
        assert values(ws.load(source).runs, *COLUMNS) == EXPECTED, source


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('task,cost_usd\n\na,5\nb,"1,234"\n', r"row 4, column 'cost_usd': '1,234' could be 1\.234 or 1234"),
        ("task;Cost USD\na;1.234\n", r"row 2, column 'Cost USD': '1.234' could be"),
        ("task,tokens\na,12.000\n", r"row 2, column 'tokens': '12.000' could be"),
        ("Title\ntask,tokens\n \na,lots\n", "row 4, column 'tokens': 'lots' is not a number"),
        ("task,tokens\na,1.5\n", "row 2, column 'tokens': '1.5' is not a count"),
        ("task,cost_usd\na,inf\n", "row 2, column 'cost_usd': 'inf' is not a number"),
        ("task,passed\na,maybe\n", "row 2, column 'passed': 'maybe' is neither yes nor no"),
        ("task,tokens,recorded_at\na,1,03/04/2026\n", "row 2, column 'recorded_at': .* its day or its month first"),
        ("task,tokens,recorded_at\na,1,noon\n", "row 2, column 'recorded_at': 'noon' is not a time"),
        ("task,tokens,passed\na,1,true\nb,2\n", "row 3 has 2 cells where the header has 3"),
        ('tokens,task\n1,"a\n2,b\n', "row 2 opens a quote"),
        ("task,tokens,tokens\na,1,2\n", "the column 'tokens' appears twice"),
        ("task,tokens,Tokens\na,1,2\n", "the fields 'tokens' and 'Tokens' both mean 'tokens'"),
        ("task;duration_s;cost_usd\na;7,685;0.5\n", "row 2, column 'duration_s': '7,685' could be"),
        ("task;duration_s\na;1,234\nb;950\n", "row 2, column 'duration_s': '1,234' could be"),
        ("task,tokens\na,100\nb,200\ntotal,300\n", r"row 4 \(total\) may sum up the other rows, or be a run"),
        ("task,tokens\na,100\nb,200\nTotal,305\n", r"row 4 \(Total\) may sum up"),
        ("task,tokens\na,101\nb,250\nc,310\nYhteensä,661\n", r"row 5 \(Yhteensä\) may sum up"),
        (
            "condition,task,tokens\nold,a,1\nold,b,2\nold,total,3\nnew,a,4\nnew,b,5\nnew,total,9\n",
            "row 4 .* may sum up",
        ),
        ("condition,model,tokens\nlow,m,100\nlow,m,250\nmax,,900\n", r"row 4 \(max\) may sum up"),
        (b"\x89PNG\0\0\x81", "it is not text in UTF-8"),
    ],
)
def test_a_doubtful_cell_is_named(write, text, message):
    with pytest.raises(ws.DataError, match=f"runs.csv: {message}"):
        ws.load(write("runs.csv", text))


def test_bad_values_are_placed_in_lines_frames_and_sheets(write, tmp_path):
    frame = pd.DataFrame({"task": ["a", "b"], "Tokens": [1, "lots"]}, index=[7, 8])
    frame.to_excel(tmp_path / "runs.xlsx", sheet_name="May", index=False)
    sources = {
        "row 8, column 'Tokens'": frame,
        "sheet 'May', row 3, column 'Tokens'": tmp_path / "runs.xlsx",
        "line 3, field 'tokens'": write("runs.jsonl", '{"tokens": 1}\n\n{"tokens": "lots"}\n'),
        "line 2: it is not valid JSON": write("cut.jsonl", '{"tokens": 1}\n{"tok\n{"tokens": 2}'),
    }
    for message, source in sources.items():
        with pytest.raises(ws.DataError, match=message):
            ws.load(source)


@pytest.mark.parametrize(
    "spelt",
    ["2026-10-25 14:30", "2026-10-25T16:30:00+02:00", "25/10/2026 14:30", "10/25/2026 2:30 PM", "25 Oct 2026 14:30",
     "1792938600", "1792938600000", "46320.604166666664"],
)  # fmt: skip
def test_times_as_people_write_them(write, spelt):
    runs = ws.load(write("runs.csv", f"tokens,recorded_at\n1,{spelt}\n")).runs
    assert runs["recorded_at"][0] == pd.Timestamp("2026-10-25T14:30Z")


def test_a_mapping_that_matches_nothing_lists_what_exists(write):
    with pytest.raises(ws.OptionError, match=r"'total_tokns'\. Did you mean 'total_tokens'"):
        ws.load(write("runs.csv", "task,total_tokens\na,1\n"), columns={"tokens": "total_tokns"})
    with pytest.raises(ws.OptionError, match="maps our names to yours"):
        ws.load(pd.DataFrame(RECORDS), columns=["task"])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("a,1\nb,5\nTotal,6\n", [1, 5]), ("a,1\nb,5\ntotal,2\n", [1, 5, 2]), ("a,1\nsum,1\n", [1, 1])],
)
def test_a_task_may_be_called_total(write, text, tokens):
    assert values(ws.load(write("runs.csv", f"task,tokens\n{text}")).runs, "tokens") == tokens


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("cells", ["11.755 980 9.000", "11,755 980 9,000"])
def test_a_count_has_no_decimals_so_its_mark_is_for_thousands(write, separator, cells):
    text = "".join(
        f"{task}{separator}{cell}\n" for task, cell in zip(["task", *"abc"], ["tokens", *cells.split()], strict=True)
    )
    assert values(ws.load(write("runs.csv", text)).runs, "tokens") == [11755, 980, 9000]


def test_a_fraction_in_a_sheet_is_no_count(tmp_path):
    pd.DataFrame({"task": ["a", "b"], "tokens": [11.755, 980]}).to_excel(tmp_path / "runs.xlsx", index=False)
    with pytest.raises(ws.DataError, match="row 2, column 'tokens'"):
        ws.load(tmp_path / "runs.xlsx")


def test_between_semicolons_a_comma_is_the_decimal_mark(write):
    assert values(ws.load(write("runs.csv", "task;duration_s\na;7,685\n")).runs, "duration_s") == [7.685]


def test_no_column_is_overwritten(write):
    runs = ws.load(write("runs.csv", "task,id,source,tokens\nlong,7,web,1\n"), columns={"task": "id"}).runs
    assert values(runs, "task", "original_task", "source", "original_source") == [("7", "long", "runs.csv", "web")]


def test_only_what_an_analysis_uses_is_required(write):
    runs = ws.load(write("times.csv", "side,latency,zip,cached\na,1.5,01234,yes\nb,2,99999,no\n")).runs
    assert values(runs, "condition", "side", "latency", "zip", "cached", "tokens") == [
        ("times", "a", 1.5, "01234", True, None),
        ("times", "b", 2, "99999", False, None),
    ]


def test_tokens_are_summed_only_where_both_parts_are_known():
    frame = pd.DataFrame({"inputTokens": [5, 5], "Output Tokens": [2, np.nan], "error": [False, "429"]})
    assert values(ws.load(frame).runs, "tokens", "error") == [(7, None), (None, "429")]


def test_sheets_without_a_condition_are_conditions(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        for name in ("before", "after"):
            pd.DataFrame({"task": [1], "cost_usd": [1.234]}).to_excel(book, sheet_name=name, index=False)
    assert values(ws.load(tmp_path / "runs.xlsx").runs, "condition", "task", "cost_usd") == [
        ("before", "1", 1.234),
        ("after", "1", 1.234),
    ]


def test_a_label_merged_down_a_column_belongs_to_each_row(tmp_path):
    frame = pd.DataFrame({"condition": ["old", "old", "new"], "task": list("aba"), "tokens": 1})
    frame.set_index(["condition", "task"]).to_excel(tmp_path / "runs.xlsx", merge_cells=True)
    assert values(ws.load(tmp_path / "runs.xlsx").runs, "condition") == ["old", "old", "new"]


def test_a_column_of_several_types_becomes_text(write, tmp_path):
    write("a.json", {"tokens": 1, "seed": 7, "load": 1})
    write("b.json", {"tokens": 2, "seed": "random", "load": 0.5})
    write("c.csv", "tokens,seed,load\n3,true,2\n")
    assert values(ws.load(tmp_path, rows="runs").runs, "seed", "load") == [("7", 1), ("random", 0.5), ("true", 2)]


_LABELS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1).map(
    lambda text: unicodedata.normalize("NFC", f"{text}.")
)


@given(
    st.lists(st.tuples(_LABELS, st.integers(1, 10**9), st.floats(0, 1e9), st.booleans()), min_size=1, max_size=6),
    st.sampled_from([",", "\t"]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, rows, separator):
    names = ["task", "tokens", "cost_usd", "passed"]
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    pd.DataFrame(rows, columns=names).to_csv(path, sep=separator, index=False)
    assert values(ws.load(path).runs, *names) == rows


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("condition,task,tokens\nold,a,5\nold,b,6\nold total,,11\nnew,a,1\nGrand Total,,12", [5, 6, 1]),
        ("condition,task,tokens\nold,a,5\nold,b,7\nold,Average,6\n\nnew,a,1\nnew,b,4\nnew,Average,2.5", [5, 7, 1, 4]),
        ("task,tokens\na,5\nb,6\nc,11\nAvg,7.3\nSD,3.2\nMax,11", [5, 6, 11]),
        ("task,model,tokens\na,m,5\nb,m,6\n,,11", [5, 6]),
        ("task,tokens,passed\n1,5,1\n2,6,0\n3,7,1\nMean,6,0.67", [5, 6, 7]),
        ("task,passed,tokens\na,yes,5\nb,no,6\nTotal,1/2,11", [5, 6]),
        ("task,tokens,passed\na,5,1\n# rerun below,,\nb,6,0", [5, 6]),
        ("task,passed,tokens\na,1,5\nb,1,5\nmean,1,5\nmax,1,5", [5, 5, 5, 5]),
        ("task,passed,tokens\na,yes,5\nsum,no,6\nsum,,8\nmax price,,9", [5, 6, 8, 9]),
        ("task,tokens\na,5\nb,6\nmax,9\nTotal,20", [5, 6, 9]),
        ("task,repeat,tokens\na,1,5\na,2,6\nsum,3,9", [5, 6, 9]),
        ("task,cost_usd,tokens\na,1,5\nb,2,6\ncart total,,9", [5, 6, 9]),
        ("task,model,tokens\na,m,5\nb,m,6\n,,9", [5, 6, 9]),
        ("task,tokens\nTOTAL,11\na,5\nb,6", [5, 6]),
        ("task,tokens\na,100\nb,200\nALL,300", [100, 200]),
        ("condition,task,tokens\nold,a,5\nold,b,7\nnew,a,1\nnew,b,3\nold,Average,6\nnew,Average,2", [5, 7, 1, 3]),
    ],
)  # fmt: skip
def test_summaries_among_the_runs_are_left_out_and_runs_named_like_them_are_not(write, text, tokens):
    assert values(ws.load(write("runs.csv", text)).runs, "tokens") == tokens


def test_a_short_row_whose_task_is_a_number_is_no_comment(write):
    with pytest.raises(ws.DataError, match="row 3 has 2 cells"):
        ws.load(write("runs.csv", "task,tokens,passed\n#1,5,1\n#2,6\n"))


def test_stray_cells_far_from_the_table_are_left_out_or_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "runs.xlsx"
    for row in (["task", "tokens"], ["a", 5]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.active["AZ1048576"] = "."
    book.save(path)
    with pytest.warns(ws.ResultWarning, match="cell AZ1048576"):
        assert values(ws.load(path).runs, "tokens") == [5]
    for letter in "ABC":
        book.active[f"{letter}1048576"] = 1
    book.save(path)
    with pytest.raises(ws.DataError, match=r"limit.*Clear the cells from A1048576"):
        ws.load(path)


@given(
    st.lists(st.text("aeZ 1-éüñç€œ’ß", min_size=1, max_size=8).map(lambda text: f"t{text}."), min_size=1, max_size=3)
)
def test_text_comes_back_from_each_encoding(tmp_path_factory, tasks):
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        path.write_bytes("".join(["task,tokens\r\n", *(f"{task},1\r\n" for task in tasks)]).encode(encoding))
        assert values(ws.load(path).runs, "task") == tasks, encoding


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("task_id,success\n7,yes\n", "task", ["7"]),
        ("task,tokens,success,correct\na,1,yes,yes\n", "passed", [True]),
        ("task,tokens,correct\na,1,1\nb,1,7\n", "passed", [None, None]),
        ("task,cost,cost_usd\na,9,1\n", "cost_usd", [1]),
    ],
)
def test_a_usual_spelling_counts_where_it_is_the_only_candidate(write, text, column, expected):
    assert values(ws.load(write("runs.csv", text)).runs, column) == expected


@pytest.mark.parametrize("content", ["task,tokens,cost\na,1,low\n", [{"task": "a", "tokens": 1, "cost": "low"}]])
def test_a_usual_spelling_that_means_something_else_can_be_renamed(write, content):
    path = write("runs.csv" if isinstance(content, str) else "runs.json", content)
    with pytest.raises(ws.DataError, match=r"'low' is not a number.*columns=\{'cost_usd': None\}"):
        ws.load(path)
    assert values(ws.load(path, columns={"my_cost": "cost"}).runs, "my_cost", "cost_usd") == [("low", None)]


def test_a_misspelt_mapping_does_not_fall_back_on_a_field_of_our_name(write):
    with pytest.raises(ws.OptionError, match=r"Did you mean 'usage\.total'"):
        ws.load(write("log.json", [{"tokens": 1, "usage": {"total": 5}}]), columns={"tokens": "usage.totl"})


def test_an_empty_list_of_errors_is_no_error(write):
    assert ws.load(write("log.json", [{"tokens": 1, "error": []}])).runs["error"].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("condition,tokens\nold,5\n,6\nnew,1\n", "runs.csv: some runs have no condition"),
        ("input_tokens,cache_read_tokens\n7,9000\n", "runs.csv: in a run, an input of 7 tokens leaves out"),
    ],
)
def test_a_table_that_would_mislead_warns(write, text, message):
    with pytest.warns(ws.ResultWarning, match=message):
        ws.load(write("runs.csv", text))


def test_a_file_that_does_not_fit_in_memory_is_named(write, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr("jiter.from_json", exhausted)
    with pytest.raises(ws.DataError, match=r"log\.json: it does not fit in the memory"):
        ws.load(write("log.json", RECORDS))


@pytest.mark.parametrize("orient", ["columns", "split", "records", "index", "table"])
def test_a_frame_that_pandas_wrote_as_json(tmp_path, orient):
    pd.DataFrame(RECORDS).to_json(tmp_path / "runs.json", orient=orient)
    assert values(ws.load(tmp_path / "runs.json").runs, *COLUMNS) == EXPECTED


def test_a_heading_between_rows_is_refused(write):
    header, runs = "task,passed,tokens\n", "a,yes,1\na,no,2\n"
    with pytest.raises(ws.DataError, match="row 5 holds only 'With tools', so it may be a heading"):
        ws.load(write("sections.csv", f"Without tools,,\n{header}{runs}With tools,,\n{header}{runs}"))
    assert values(ws.load(write("gap.csv", f"{header}{runs}a,,\n{runs}b,,\n")).runs, "task") == [*"aaaaab"]


def test_objects_in_a_frames_cells_become_json():
    frame = pd.DataFrame({"tokens": [1, 2], "extra": [{"a": np.float64(1.5), "b": np.arange(2)}, ["x", 1]]})
    assert values(ws.load(frame).runs, "extra") == ['{"a":1.5,"b":[0,1]}', '["x",1]']


def test_a_file_that_arrives_in_short_reads_is_read_whole(write, monkeypatch):
    path, read = write("runs.csv", CLEAN), os.read
    monkeypatch.setattr(os, "read", lambda descriptor, size: read(descriptor, min(size, 7)))
    assert values(ws.load(path).runs, "tokens") == [11755, None]


@pytest.mark.parametrize("spellings", [("alpha", "Alpha"), ("quiz", "quiZ"), ("été", "Été"), ("strasse", "straße")])
def test_labels_that_differ_only_in_case_are_noticed(spellings):
    with pytest.warns(ws.ResultWarning, match="differ only in case"):
        ws.load(pd.DataFrame({"condition": "old", "task": spellings, "tokens": [5, 7]}))
