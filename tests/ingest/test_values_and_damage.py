"""Files that are cut or appended, fields whose values show what they mean, and the order of categoricals."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import webmcp_stats as ws
from webmcp_stats.loading.assembling.ties import may_be_tied
from webmcp_stats.parsing.record_fields import flattened, flattened_columns

RECORDS = [{"task": f"t{n}", "tokens": 100 + n, "note": "}{ é"} for n in range(4)]


@pytest.fixture
def load(tmp_path):
    def write_and_load(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ws.load(tmp_path / name, **options)

    return write_and_load


@pytest.mark.parametrize(("indent", "gap"), [(None, "\n"), (2, "\n"), (2, ""), (None, ""), (4, "\r\n\r\n\ufeff")])
def test_appended_objects_are_runs_wherever_the_last_is_cut(load, indent, gap):
    texts = [json.dumps(record, indent=indent, ensure_ascii=False) for record in RECORDS]
    content = gap.join(texts).encode()
    assert load("a.json", content).runs["tokens"].tolist() == [100, 101, 102, 103]
    for lost in (1, 3, 4, 12, len(texts[-1].encode()) - 1):
        with pytest.warns(ws.ResultWarning, match=r"line \d+ is cut short"):
            assert load("a.json", content[:-lost] + b"\0" * (lost % 2)).runs["tokens"].tolist() == [100, 101, 102]


def test_concatenated_files_may_lack_a_final_newline(load):
    half = "\n".join(map(json.dumps, RECORDS[:2]))
    assert (
        len(load("a.jsonl", half + half.replace('"t', '"u').replace('"uask', '"task').replace("uok", "tok")).runs) == 4
    )


def test_damage_before_the_end_is_an_error_that_names_the_line(load):
    with pytest.raises(ws.DataError, match="line 3: it is not valid JSON"):
        load("a.jsonl", '{"tokens": 1}\n{"tokens": 2}\n{"tok\n{"tokens": 3}\n')
    with pytest.raises(ws.DataError, match="not valid JSON"):
        load("a.json", '[{"tokens": 1}, {"tok')


@pytest.mark.parametrize("word", ["ERROR", "error", "crashed", "TimeoutError: no answer", "infra_error"])
def test_an_error_word_among_verdicts_is_an_error_even_with_a_score(load, word):
    frame = pd.DataFrame({"task": list("abc"), "passed": ["PASS", "FAIL", word], "score": [1, 0, 0]})
    texts = {"a.csv": frame.to_csv(index=False), "a.json": frame.to_json(orient="records")}
    for data in (ws.load(frame), *(load(*each) for each in texts.items())):
        assert data.runs["passed"].tolist() == [True, False, pd.NA]
        assert data.runs["error"].tolist() == [pd.NA, pd.NA, word]


def test_another_word_among_verdicts_is_still_refused(load):
    with pytest.raises(ws.DataError, match="row 4, column 'passed': 'maybe' is neither"):
        load("a.csv", "task,passed\na,PASS\nb,ERROR\nc,maybe\n")


@pytest.mark.parametrize("heading", ["Cost (€)", "cost £", "Total cost [¥]", "₹ cost"])
def test_a_cost_in_another_currency_is_not_dollars(load, heading):
    runs = load("a.csv", f"task,tokens,{heading}\na,5,0.12\n").runs
    assert (runs["cost_usd"].tolist(), runs[heading].tolist()) == ([pd.NA], [0.12])


def test_a_column_of_currencies_says_which_costs_are_dollars(load):
    with pytest.warns(ws.ResultWarning, match="not in US dollars"):
        assert load("a.csv", "task,cost,currency\na,1,EUR\nb,2,USD\n").runs["cost_usd"].tolist() == [pd.NA, 2]
    assert load("a.csv", "task,cost_usd,currency\na,1,EUR\n").runs["cost_usd"].tolist() == [1]
    assert load("a.csv", "task,Cost ($)\na,1\n").runs["cost_usd"].tolist() == [1]


def test_a_numeric_limit_or_error_is_the_users_own(load):
    runs = load("a.csv", "task,limit,error,tokens\na,0,0,5\nb,1,0.25,6\nc,50,2,7\n").runs
    assert runs[["limit", "error"]].isna().all(axis=None)
    assert (runs["original_limit"].tolist(), runs["original_error"].tolist()) == ([0, 1, 50], [0, 0.25, 2])
    runs = load("a.csv", "task,limit,error,tokens\na,0,,5\nb,1,429,6\n").runs
    assert (runs["limit"].tolist(), runs["error"].tolist()) == ([pd.NA, "1"], [pd.NA, "429"])
    assert load("a.csv", "task,cap,tokens\na,30,5\n", columns={"limit": "cap"}).runs["limit"].tolist() == ["30"]


def test_a_joined_verdict_is_kept_as_it_is_in_one_file(load):
    errors, verdicts = "run_id,tokens,error\n1,5,\n2,6,timeout\n3,7,crash\n", "run_id,passed\n1,1\n2,0\n3,\n"
    for first, second in ((errors, verdicts), (verdicts, errors)):
        runs = load("a.csv", first).join(pd.read_csv(io.StringIO(second))).runs
        assert runs["error"].tolist() == [pd.NA, pd.NA, "crash"]
        assert runs["original_error"].tolist() == [pd.NA, "timeout", pd.NA]
    mapped = load("a.csv", errors, columns={"error": "error"}).join(pd.DataFrame({"run_id": [1, 2, 3], "passed": 0}))
    assert mapped.runs["error"].count() == 2


def test_a_closing_block_of_statistics_is_not_runs(load):
    with pytest.warns(ws.ResultWarning, match="not a run"):
        data = load("a.csv", "run,tokens,duration_s\n1,52,3\n2,50,4\n3,54,5\nmean,52,4\nstd,2,1\n95% CI,4.97,2.5\n")
    assert data.runs["tokens"].tolist() == [52, 50, 54]
    assert len(load("a.csv", "task,tokens\nsort,52\nzip,50\nmin,71\nmax,13\nmean,99\n").runs) == 5


def test_a_cell_may_be_longer_than_a_block_of_the_reader(load):
    text = "word,\n" * 500_000 + "end"
    assert load("a.csv", f'task,tokens,answer\na,1,x\nb,2,"{text}"\nc,3,y\n').runs["answer"].tolist() == [
        "x",
        text,
        "y",
    ]


def test_a_late_cell_still_decides_the_type_of_a_long_column(load):
    rows = "a,1,7,5\n" * 150_000
    runs = load("a.csv", f'task,tokens,code,hex\n{rows}a," 1,234",007,0x1F\n').runs
    assert runs[["tokens", "code", "hex"]].iloc[-1].tolist() == [1234, "007", "0x1F"]


def test_ordered_categoricals_keep_their_order(tmp_path):
    efforts = ["low", "medium", "high"]
    frame = pd.DataFrame({"Arm": pd.Categorical(efforts[::-1] * 2, efforts, ordered=True), "tokens": range(1, 7)})
    frame.to_parquet(tmp_path / "runs.parquet")
    frame["size"] = pd.cut(frame["tokens"], [0, 2, 10])
    options = {"columns": {"condition": "Arm"}}
    data = ws.load(frame, **options)
    data.save(tmp_path / "store")
    assert data.runs["size"].cat.categories.tolist() == ["(0, 2]", "(2, 10]"]
    for each in (
        ws.load(tmp_path / "store"),
        ws.ingest(tmp_path / "runs.parquet", tmp_path / "ingested", **options),
        data.derive(double="tokens * 2").where(tokens={"above": 1}),
        ws.Dataset(runs=frame.rename(columns={"Arm": "condition"})),
    ):
        assert ws.summarize(each)["condition"].tolist() == efforts
    renamed = data.relabel(condition={"medium": "a"})
    assert renamed.runs["condition"].cat.categories.tolist() == ["low", "a", "high"]


def test_editing_a_frame_after_loading_it_changes_nothing():
    frame = pd.DataFrame({"tokens": [1, 2], "score": [0.5, 1.0], "mine": [0.1, 0.2]})
    data = ws.load(frame)
    frame.loc[0, :] = 9
    assert data.runs[["tokens", "score", "mine"]].iloc[0].tolist() == [1, 0.5, 0.1]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.tuples(st.none() | st.text("aé/", min_size=1, max_size=20), st.sampled_from([None, 0.0, -0.0, 1.5])))
)
def test_ties_are_those_that_pandas_finds(rows):
    texts, numbers = ([row[n] for row in rows * 2][: len(rows) + 3] for n in (0, 1))
    table = pa.table({"text": pa.array(texts, pa.large_string()), "number": pa.array(numbers, pa.float64())})
    pieces = pa.concat_tables([table[:2], table[2:]])
    assert np.array_equal(may_be_tied(pieces), table.to_pandas().duplicated(keep=False))


VALUES = st.recursive(
    st.integers(0, 3) | st.just([1]), lambda inner: st.dictionaries(st.sampled_from("ab"), inner), max_leaves=6
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), max_size=4))
def test_flattening_by_column_agrees_with_flattening_each_record(records):
    columns = flattened_columns(records)
    rows = [{name: each[n] for name, each in columns.items() if each[n] is not None} for n in range(len(records))]
    assert rows == list(map(flattened, records))


def test_full_width_digits_are_numbers(load):
    runs = load("a.csv", "task,tokens,cost_usd\na,１２３４,０．１２５\n").runs  # noqa: RUF001
    assert runs[["tokens", "cost_usd"]].iloc[0].tolist() == [1234, 0.125]
