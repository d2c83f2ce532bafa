import json

import pytest
from formats import logs
from formats.logs import inspect_log, inspect_sample, promptfoo_row, values

import webmcp_stats as ws


def test_format_overrides_recognition(load):
    assert values(load([logs.tau_record()], format="table").runs, "task", "reward") == [("0", 1)]
    with pytest.raises(ws.DataError, match="not laid out as inspect"):
        load([logs.tau_record()], format="inspect")
    with pytest.raises(ws.OptionError, match="Did you mean 'promptfoo'"):
        load({}, format="promptfo")


def test_credentials_never_reach_the_store(write, tmp_path):
    secret = "hunter2hunter2"
    headers = {"metadata": {"http": {"headers": {"x-custom": secret}}}}
    failed = {"failureReason": 2, "error": f"401 for Authorization: Bearer {secret}", "response": headers}
    failed["testCase"] = {"vars": {"q": "sum", "apiKey": secret}}
    provider = {"id": f"https://me:{secret}@example.com/v1?k={secret}", "config": {"apiKey": secret}}
    write("in/a.json", logs.promptfoo_log([promptfoo_row(provider=provider, **failed)], config={"key": secret}))
    log = inspect_log([inspect_sample(metadata={"api_key": secret})])
    log["eval"]["model_args"] = {"api_key": secret}
    write("in/b.json", log)
    write("in/c.json", logs.evals_report([logs.evals_step()], url=f"https://u:{secret}@example.com/?s={secret}"))
    settings = {"headers": {"Authorization": secret}, "openai_key": secret, "servers": [{"password": secret}]}
    write("in/d.json", {"task": "t", "task_key": "kept", "tokens": 1, "env": "staging", "config": settings})
    write("in/e.csv", f"task,tokens,API Key\nt,1,{secret}\n")
    write("in/f.json", logs.study_record(gooseStderr=f"using OPENAI_API_KEY={secret}"))
    with pytest.warns(ws.ResultWarning, match="redacted"):
        data = ws.ingest(tmp_path / "in", tmp_path / "store", rows="runs")
    assert len(data.runs) == 6
    assert {("kept", "staging")} < set(values(data.runs, "task_key", "env"))
    for table in ("runs", "calls", "turns", "tools", "sources"):
        assert secret not in json.dumps(getattr(data, table).astype(str).to_numpy().tolist())
