"""Made-up inputs with the layouts that a trial on public archives found misread."""

import json
from itertools import product

import pytest
from formats.logs import lines, values
from ingest.test_layouts import answered, shape

import webmcp_stats as ws

pytestmark = pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
TASKS = ("find", "buy", "return")


def first_reading(source):
    row = ws.survey(source).iloc[0]
    data = ws.load(row["source"], **json.loads(row["options"]))
    assert len(data.runs) == row["n"]
    return data


def test_the_checks_of_a_run_are_not_runs(write, tmp_path):
    for arm in ("with", "without"):
        for task in TASKS:
            checks = [{"text": f"{task} check {number}", "passed": number < len(arm)} for number in range(6)]
            write(f"{task}/{arm}/grading.json", {"run_id": f"{task}-{arm}", "pass_rate": 0.5, "expectations": checks})
    assert shape(answered(tmp_path, "steps or checks of one run")) == (6, 2, 3)


def test_summaries_beside_the_runs_are_another_kind(write):
    cells = [{"task": task, "harness": harness, "size": "s", "tier": "a"} for task in TASKS for harness in "xy"]
    details = {"prompt": "p", "reply": "r", "seed": 1, "error": None, "stderr": "", "events": 2, "exit": 0}
    results = [cell | details | {"tokens": 100 + index} for index, cell in enumerate(cells * 2)]
    aggregates = [cell | {"n": 2, "median": 100} for cell in cells]
    assert shape(first_reading(write("r.json", {"results": results, "aggregates": aggregates}))) == (12, 2, 3)


def test_bare_verdicts_under_keys(write):
    table = {task: {"gpt-4.1": True, "llama-3.1": task == "buy"} for task in TASKS} | {"pay": {"gpt-4.1": False}}
    path = write("r.json", {"tasks": table})
    expected = [(task, model, passed) for task, row in table.items() for model, passed in row.items()]
    for data in (ws.load(path, records="tasks.{task}.{model}"), first_reading(path)):
        assert values(data.runs, "task", "model", "passed") == expected


@pytest.mark.parametrize(
    ("text", "label", "measure", "expected"),
    [
        ("task,gpt-4o,claude-4\na,pass,fail\nb,fail,fail\n", "model", "passed", [True, False, False, False]),
        ("question,baseline,terse\na,10,7\nb,20,9\n", "condition", "value", [10, 7, 20, 9]),
    ],
)
def test_a_table_with_a_column_for_each_arm(write, text, label, measure, expected):
    runs = answered(write("r.csv", text), "several runs, in columns").runs
    assert (runs[label].nunique(), runs["task"].tolist(), runs[measure].tolist()) == (2, list("aabb"), expected)


def factorial(first, second):
    cells = [(task, one, other) for task in TASKS for one in ("zero", "few") for other in ("calm", "urgent")]
    return [{"task": x, first: y, second: z, "tokens": 50 + index} for index, (x, y, z) in enumerate(cells)]


def test_two_fields_make_one_condition(write):
    rows = factorial("shots", "tone")
    csv = "\n".join(",".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)])
    for path in (write("r.json", rows), write("r.csv", csv)):
        data = ws.load(path, columns={"condition": "shots + tone"})
        assert data.runs["condition"].tolist()[:4] == ["zero/calm", "zero/urgent", "few/calm", "few/urgent"]
        assert shape(answered(path, "No field is read as the condition")) == (12, 4, 3)
        with pytest.raises(ws.Error, match="shots \\+ mood"):
            ws.load(path, columns={"condition": "shots + mood"})


def crossed(name, settings, tasks=TASKS, repeats=(None,)):
    cells = product(tasks, ("old", "new"), settings, repeats)
    return [
        {"task": task, "condition": arm, name: setting, "repeat": repeat, "tokens": 50 + index}
        for index, (task, arm, setting, repeat) in enumerate(cells)
    ]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("strategy", ("calm", "urgent")),
        ("tone", ("calm", "urgent")),
        ("temperature", (0.2, 0.7)),
        ("temperature", (0.0, 1.0)),
        ("k", (5, 20)),
        ("cached", (True, False)),
        ("provider", ("bedrock", "vertex")),
    ],
)
@pytest.mark.parametrize("tasks", [TASKS, TASKS[:1]])
def test_a_second_factor_is_not_pooled_silently(write, name, settings, tasks):
    path, size = write("r.jsonl", lines(crossed(name, settings, tasks))), 4 * len(tasks)
    assert shape(answered(path, f"'{name}'.*second factor")) == (size, 4, len(tasks))
    for columns in ({"condition": "condition"}, {name: name}):
        data = ws.load(path, columns=columns)
        assert (shape(data), data.runs[name].nunique()) == ((size, 2, len(tasks)), 2)


def test_a_second_factor_is_found_when_a_run_is_missing_or_the_repeats_are_stated(write):
    assert shape(answered(write("a.json", crossed("temperature", (0.2, 0.7))[1:]), "second factor")) == (11, 4, 3)
    assert shape(answered(write("b.json", crossed("temperature", (0.2, 0.7), repeats=(1, 2))))) == (24, 4, 3)


def test_a_second_factor_is_found_when_the_conditions_are_given(write):
    rows = [{"task": x, "temperature": y, "tokens": len(x) + int(10 * y)} for x in TASKS for y in (0.2, 0.7)]
    source = {"old": write("a.json", rows), "new": write("b.json", [row | {"tokens": 3} for row in rows])}
    data = answered(source, r"second factor\. To keep it as a column")
    assert (shape(data), set(data.runs["temperature"])) == ((12, 2, 3), {0.2, 0.7})


def test_a_field_that_counts_up_is_offered_as_the_repeat(write):
    rows = [{name: x for name, x in row.items() if name != "repeat"} for row in crossed("i", (1, 2, 3))]
    data = answered(write("r.json", rows), r"columns=\{'repeat': 'i'\}")
    assert (shape(data), set(data.runs["repeat"])) == ((18, 2, 3), {1, 2, 3})


@pytest.mark.parametrize("name", ["seed", "trial"])
def test_repeats_and_outcomes_are_no_second_factor(write, name):
    rows = [row | {"retries": int(row["task"] == "buy" and row[name] == 11)} for row in crossed(name, (11, 42, 99))]
    assert shape(ws.load(write("r.json", rows))) == (18, 2, 3)


def test_a_log_of_the_grader_is_not_added_to_runs_with_only_their_own_metrics(write, tmp_path):
    shared = [{"question_id": task, "prediction": "p", "reference": "r", "f1": len(task) / 9} for task in TASKS]
    write("raw.jsonl", lines([row | {"recall": 0.5, "hit": 1, "document": "d"} for row in shared]))
    write("judge.jsonl", lines([shared[0] | {"verdict": "yes", "reasoning": "because"}]))
    assert shape(answered(tmp_path, "Two kinds of record")) == (3, 1, 3)


@pytest.mark.parametrize("name", ["run", "pass"])
def test_the_survey_does_not_take_repeats_with_equal_results_for_copies(write, tmp_path, name):
    for arm, number in product(("cold", "warm"), (1, 2)):
        scores = [0.123, 0.456, 0.789, number / 7 + len(arm)]
        write(f"{arm}/{name}_{number}.csv", "task,score\n" + "\n".join(f"t{x},{y}" for x, y in enumerate(scores)))
    assert shape(first_reading(tmp_path)) == (16, 2, 4)


def test_a_suggested_call_reads_a_table_of_the_users_own_metrics(write, tmp_path):
    write("scores.csv", "precision,recall\n0.5,0.25\n0.75,0.5\n")
    assert first_reading(tmp_path).runs["recall"].tolist() == [0.25, 0.5]


def test_a_suggested_call_skips_the_broken_files_that_it_matches(write, tmp_path):
    for arm in ("old", "new"):
        write(f"{arm}.csv", "task,tokens\n" + "\n".join(f"{task},{len(task) + ord(arm[0])}" for task in TASKS))
    write("newer.csv", "")
    assert shape(first_reading(tmp_path)) == (6, 2, 3)
    assert "newer.csv" in ws.survey(tmp_path)["note"][0]


def test_columns_that_hold_no_numbers_are_not_offered_as_scores(write):
    rows = [{"model": name, "tokens": 5, "score_base": "good", "score_style": "poor"} for name in "abc"]
    assert ws.survey(write("r.json", rows))["n"].tolist() == [3]


def test_the_tasks_of_a_single_arm_are_not_lost(write):
    path = write("r.json", [{"problem_id": task, "passed": True} for task in TASKS])
    assert shape(answered(path, "'problem_id'")) == (3, 1, 3)


def test_a_folder_that_a_named_part_explains_is_no_condition(write, tmp_path):
    for number in (1, 2):
        rows = [f"{model},{task},{number}{len(task)}{len(model)}" for model in ("a", "bb") for task in TASKS]
        write(f"ronda_{number}/all.csv", "\n".join(["model,task,tokens", *rows]))
    for data in (ws.load(tmp_path / "ronda_{repeat}/all.csv"), first_reading(tmp_path)):
        assert (shape(data), set(data.runs["repeat"])) == ((12, 1, 3), {1, 2})


def test_a_copy_of_the_runs_from_before_grading_is_another_kind(write, tmp_path):
    answers = [{"task": task, "condition": arm, "output": f"{task} {arm}"} for task in TASKS for arm in "ab"]
    write("answers.json", answers)
    write("scores.json", [each | {"score": index / 7} for index, each in enumerate(answers)])
    assert shape(answered(tmp_path)) == (6, 2, 3)


def test_the_survey_offers_repeated_columns_as_arms_and_as_metrics(write):
    rows = [{"task": x, "mode": y, "syntax_pass": True, "logic_pass": x == "buy"} for x in TASKS for y in "ab"]
    assert ws.survey(write("r.json", rows))["n"].tolist() == [6, 12]


def test_many_keys_with_one_record_each_are_tasks(write):
    records = {f"problem/{number}": {"success_rate": number / 8, "total_tests": 8} for number in range(8)}
    assert shape(first_reading(write("r.json", records))) == (8, 1, 8)


def test_a_file_name_that_a_named_part_explains_is_no_condition(write, tmp_path):
    for model in ("a", "bb"):
        for suite in ("easy", "hard"):
            rows = [f"{suite}-{task},{len(model)}{len(task)}{ord(suite[0])}" for task in TASKS]
            write(f"{model}/bench_v1_{suite}_out.csv", "\n".join(["task,tokens", *rows]))
    assert shape(ws.load(tmp_path / "{model}/bench_v1_{suite}_out.csv")) == (12, 1, 6)


def test_an_object_with_very_many_fields_can_be_left_out(write, tmp_path):
    for task in TASKS:
        request = {"id": task} | {f"{task}{number}": number for number in range(900)}
        write(f"{task}.json", {"tokens": len(task), "request": request})
    with pytest.raises(ws.DataError, match="To leave out a large object"):
        ws.load(tmp_path)
    runs = ws.load(tmp_path, columns={"request": None, "task": "request.id"}).runs
    assert (sorted(runs["task"]), [name for name in runs if "request" in name]) == (sorted(TASKS), [])


def test_semicolons_inside_the_cells_do_not_make_them_the_separator(write):
    rows = [f"{task},{len(task)},tokens_per_s,tier=cloud; tokens=5{len(task)}" for task in TASKS]
    runs = ws.load(write("r.csv", "\n".join(["task,seconds,metric,notes", *rows]))).runs
    assert runs["seconds"].tolist() == [4, 3, 6]


def test_files_of_different_experiments_are_not_taken_for_arms(write, tmp_path):
    for name in ("chat", "speech", "vision"):
        cells = product([f"{name}-{vendor}" for vendor in "ab"], [f"{task}-{name}" for task in TASKS], (1, 2))
        rows = [f"{service},{case},{index + ord(name[0])}" for index, (service, case, _) in enumerate(cells)]
        write(f"{name}_results.csv", "\n".join(["service,test_case,tokens", *rows]))
    assert shape(answered(tmp_path, "'test_case'")) == (12, 2, 3)
    assert [shape(eval(call)) for call in ws.survey(tmp_path)["call"]] == [(12, 2, 3)] * 3 + [(36, 6, 9)]
    with pytest.raises(ws.DataError, match=r"'service'.*second factor"):
        ws.load(tmp_path / "{suite}_results.csv", columns={"task": "test_case"})


def test_commas_inside_the_cells_do_not_make_them_the_separator(write):
    rows = [f"{number};[0.1,0.2,0.3,0.4,0.5];0.{number}5" for number in range(3)]
    runs = ws.load(write("r.csv", "\n".join(["image;box;overlap", *rows])), rows="runs").runs
    assert runs["overlap"].tolist() == [0.05, 0.15, 0.25]


def test_the_keys_of_one_file_do_not_hide_those_of_another(write, tmp_path):
    runs = {arm: [{"task": task, "tokens": len(arm + task)} for task in TASKS] for arm in ("direct", "cot")}
    write("results.json", runs)
    write("judged.json", {"seed": {"value": 1}, "first": [{"winner": "a"}], "second": [{"winner": "b"}]})
    assert shape(first_reading(tmp_path)) == (6, 2, 3)


def test_last_rows_named_like_statistics_are_not_dropped_if_runs_share_their_names(write):
    text = "condition,task,tokens\nmax,total,100\nold,max,100\nold,max,100\nmax,total,300\ntotal,max,100\n"
    with pytest.raises(ws.DataError, match="may sum up the other rows, or be a run"):
        ws.load(write("r.csv", text))


def test_tasks_that_are_repeated_unevenly_but_alike_in_every_arm_form_a_grid(write):
    rows = [
        {"harness": arm, "exercise": f"e{task}", "tokens": 100 + 7 * task + repeat + len(arm)}
        for arm, task in product(("pi", "kilo", "cline"), range(12))
        for repeat in range(2 + 2 * (task % 2))
    ]
    assert shape(first_reading(write("runs.json", rows))) == (108, 3, 12)


def test_a_pattern_that_matches_only_files_without_an_ending_reads_them(write, tmp_path):
    for model in ("alpha", "beta"):
        write(f"models/{model}", [{"model": model, "task": task, "tokens": len(task + model)} for task in TASKS])
    assert len(ws.load(tmp_path / "models/*").runs) == 6
    assert len(first_reading(tmp_path).runs) == 6


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_logs_nothing(write, tmp_path, caplog, content):
    write("runs.csv", "task,tokens\nfind,10\nbuy,20\n")
    write("empty.txt", content)
    assert len(first_reading(tmp_path).runs) == 2
    assert not caplog.records
