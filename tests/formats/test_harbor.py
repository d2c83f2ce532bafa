import pytest
from formats import logs
from formats.logs import values

import webmcp_stats as ws


def test_a_job(write, tmp_path):
    timeout = {"exception_type": "AgentTimeoutError"}
    crash = {"exception_type": "DockerError", "exception_message": "no image"}
    trials = [
        logs.harbor_trial("sort__a", 0.5),
        logs.harbor_trial("sort__b", exception_info=timeout),
        logs.harbor_trial("sort__c", None, exception_info=crash),
        logs.harbor_trial("sort__d", 0, exception_info=crash, reward_valid=False),
    ]
    for trial in trials:
        write(f"job/{trial['id']}/result.json", trial)
        write(f"job/{trial['id']}/config.json", {"task": {"name": "sort"}})
    call = {"tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {}}]}
    metrics = {"prompt_tokens": 300, "completion_tokens": 30}
    step = logs.atif_step(300, metrics=metrics, observation={"results": [{"content": "ok"}]}, **call)
    write("job/sort__a/agent/trajectory.json", logs.atif([step]))
    write("job/sort__a/agent/episode-0/debug.json", "{cut")
    write("job/sort__a/verifier/reward.json", {"score": 1})
    write("job/result.json", {"n_total_trials": 4})
    data = ws.load(tmp_path)
    assert values(data.runs, "condition", "passed", "error", "limit", "tokens", "tool_calls", "duration_s") == [
        ("job", False, None, None, 330, 1, 4),
        ("job", True, None, "time", 330, None, 4),
        *[("job", None, "DockerError: no image", None, 330, None, 4)] * 2,
    ]
    assert values(ws.load(tmp_path / "job/sort__a/result.json").calls, "tool", "result") == [("bash", "ok")]


def test_the_agents_of_one_job_are_two_conditions(write, tmp_path):
    write("job/config.json", {"agents": [{"name": "a"}, {"name": "b"}]})
    for name in "ab":
        write(f"job/sort__{name}/result.json", logs.harbor_trial(f"sort__{name}", agent_info={"name": name}))
    assert values(ws.load(tmp_path).runs, "condition") == ["job/a", "job/b"]


def test_copied_context_is_not_summed_again(load):
    steps = [logs.atif_step(100, is_copied_context=True), logs.atif_step(150)]
    assert values(load(logs.atif(steps)).runs, "input_tokens") == [150]


def test_continuations_and_sub_agents_belong_to_one_run(write, tmp_path):
    handed = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "trajectory.summarization-1.json"}]}]}
    first = logs.atif([logs.atif_step(100, observation=handed)], continued_trajectory_ref="trajectory.cont-1.json")
    write("trajectory.json", first | {"final_metrics": {"total_prompt_tokens": 100}})
    write("trajectory.summarization-1.json", logs.atif([logs.atif_step(30)]))
    write("trajectory.cont-1.json", logs.atif([logs.atif_step(150)], final_metrics={"total_prompt_tokens": 280}))
    for source in (tmp_path, tmp_path / "trajectory.json", list(tmp_path.iterdir())):
        data = ws.load(source)
        assert values(data.runs, "input_tokens") == [280]
        assert values(data.turns, "role", "input_tokens") == [("agent", 100), ("subagent", 30), ("agent", 150)]


def test_version_two_is_refused(load):
    with pytest.raises(ws.DataError, match="only ATIF-v1"):
        load(logs.lines([{"schema_version": "ATIF-v2.0"}, {"step": 1}]), "trajectory.jsonl")


def test_one_step_shows_what_an_unknown_agent_leaves_out(write, tmp_path):
    steps = [logs.atif_step(100), logs.atif_step(500)]
    steps[0]["metrics"]["extra"] = {"cache_write_tokens": 900, "reasoning_tokens": 70}
    steps[1]["metrics"]["extra"] = {"cache_write_tokens": 50, "reasoning_tokens": 2}
    write("job/a/agent/trajectory.json", logs.atif(steps))
    write("job/a/result.json", logs.harbor_trial(agent_result={"n_input_tokens": 600, "n_output_tokens": 10}))
    data = ws.load(tmp_path)
    assert values(data.turns, "input_tokens", "output_tokens") == [(1000, 75), (550, 7)]
    assert values(data.runs, "tokens") == [1632]


@pytest.mark.parametrize(
    ("rewards", "passed", "stated"), [((1.0, 0.0), [True, False], 0.5), ((1.0, 4.0), [None, None], None)]
)
def test_the_jobs_result_gives_the_scale_and_the_stated_accuracy(write, tmp_path, rewards, passed, stated):
    by_reward = {str(reward): [f"sort__{name}"] for name, reward in zip("ab", rewards, strict=True)}
    group = {"metrics": [{"mean": sum(rewards) / 2}], "reward_stats": {"reward": by_reward}}
    write("job/result.json", {"n_total_trials": 2, "stats": {"evals": {"bot": group}}})
    for name, reward in zip("ab", rewards, strict=True):
        write(f"job/sort__{name}/result.json", logs.harbor_trial(f"sort__{name}", reward))
    runs = ws.load(tmp_path).runs.reindex(columns=["passed", "stated_accuracy"])
    assert values(runs, "passed") == passed
    assert values(runs, "stated_accuracy") == [stated] * 2


def test_an_unfinished_trial_is_reported_and_its_files_are_no_runs(write, tmp_path):
    write("job/result.json", {"n_total_trials": 2})
    write("job/sort__a/result.json", logs.harbor_trial())
    write("job/sort__b/config.json", {"trial_name": "sort__b", "trials_dir": "jobs/job"})
    write("job/sort__b/agent/trajectory.json", logs.atif([logs.atif_step(100)]))
    with pytest.warns(ws.ResultWarning, match="the trial did not finish"):
        assert len(ws.load(tmp_path).runs) == 1


def test_a_condition_named_agent_is_no_trial(write, tmp_path):
    write("agent/one.json", {"task": "a", "tokens": 5})
    write("result.json", {"task": "a", "tokens": 6})
    assert sorted(values(ws.load(tmp_path).runs, "tokens")) == [5, 6]


def test_totals_that_count_copied_context_are_corrected(load):
    steps = [logs.atif_step(100, is_copied_context=True), logs.atif_step(150)]
    log = logs.atif(steps, final_metrics={"total_prompt_tokens": 250, "total_completion_tokens": 10})
    assert values(load(log).runs, "tokens") == [155]


def test_a_model_call_split_over_steps_is_one_turn(load):
    call = {"tool_calls": [{"function_name": "bash"}]}
    data = load(logs.atif([logs.atif_step(100), {"source": "agent"} | call, logs.atif_step(150, **call)]))
    assert values(data.calls, "turn") == [1, 2]
    assert values(data.runs, "tokens") == [260]


def test_trajectories_that_refer_to_each_other_are_one_run(write, tmp_path):
    for name, other in ("ab", "ba"):
        write(f"{name}.json", logs.atif([logs.atif_step(100)], continued_trajectory_ref=f"{other}.json"))
    assert values(ws.load(tmp_path).runs, "input_tokens") == [200]


def test_a_reference_is_not_followed_out_of_its_folder(write):
    write("elsewhere.json", logs.atif([logs.atif_step(900)]))
    path = write("in/trajectory.json", logs.atif([logs.atif_step(100)], continued_trajectory_ref="../elsewhere.json"))
    with pytest.warns(ws.ResultWarning, match="which is not beside it"):
        data = ws.load(path)
    assert values(data.turns, "input_tokens") == [100]
    assert values(data.runs, "input_tokens", "tool_calls") == [(None, None)]


def test_a_model_call_whose_steps_all_repeat_its_usage_counts_once(load):
    metrics = {"prompt_tokens": 100, "completion_tokens": 5, "cached_tokens": 60, "extra": {"cache_write_tokens": 30}}
    steps = [logs.atif_step(100, metrics=metrics, tool_calls=[{"function_name": "bash"}])] * 2
    log = logs.atif(steps, final_metrics={"total_prompt_tokens": 200, "total_completion_tokens": 10})
    with pytest.warns(ws.ResultWarning, match="200 input tokens counts a model call once for each of its steps"):
        data = load(log)
    assert values(data.runs, "tokens") == [105]
    assert values(data.calls, "turn") == [1, 1]


def test_ingest_reads_a_trial_again_when_its_trajectory_changes(write, tmp_path):
    write("job/a/result.json", logs.harbor_trial(agent_result=None))
    for tokens in (100, 2000):
        write("job/a/agent/trajectory.json", logs.atif([logs.atif_step(tokens)]))
        assert values(ws.ingest(tmp_path / "job", tmp_path / "store").runs, "input_tokens") == [tokens]


def test_a_zipped_job_is_read_as_its_folder(load):
    trial = {"job/a/result.json": logs.harbor_trial(agent_result=None), "job/a/verifier/reward.json": "{cut"}
    data = load(logs.zipped(trial | {"job/a/agent/trajectory.json": logs.atif([logs.atif_step(100)])}), "jobs.zip")
    assert values(data.runs, "condition", "tokens") == [("job", 105)]
