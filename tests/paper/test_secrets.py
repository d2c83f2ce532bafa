"""No secret reaches a file that a build writes, or a trace. Every secret here is made up."""

import json
import re
import subprocess

import pandas as pd
import pytest
from paper.studies import grid

import webmcp_stats as ws
from webmcp_stats.dataset.secrets import without_secrets
from webmcp_stats.schema import TABLES

MARK = "Zq7"  # every secret repeats this, so that a fragment of one is found too
KEY = "sk-ant-" + MARK * 30
PASSWORD = MARK * 4
TEXT = f"curl -H 'x-api-key: {KEY}' https://me:{PASSWORD}@example.org"
JSON = json.dumps({"user": "ann", "password": PASSWORD, "command": f"cd x\n{TEXT}"})

STUDY = f"""
title = "With {KEY}"
summary = "The worst task was {{worst}}. We logged in with password={PASSWORD}"
show_responses = true
data = {{ source = "store", relabel.provider."{TEXT}" = "other {KEY}", where.model = "m {KEY}" }}
conditions."new {KEY}".description = "{TEXT}"
labels."old {KEY}" = "Old {KEY}"
colors."new {KEY}" = "teal"
tables.main = {{ analysis = "compare", baseline = "old {KEY}", treatment = "new {KEY}", caption = "{TEXT}" }}
tables.own = {{ analysis = "summarize", by = ["note", "api_key", "suite"] }}
tables.explain = {{ analysis = "explain", baseline = "old {KEY}", treatment = "new {KEY}" }}
tables.catalog_diff = {{ analysis = "catalog_diff", baseline = "old {KEY}", treatment = "new {KEY}" }}
tables.audit = {{ analysis = "audit", budgets."*" = 50 }}
figures.main = {{ table = "main", title = "{TEXT}" }}
figures.tasks = {{ table = "main", plot = "tasks" }}
figures.audit = {{ table = "audit" }}
claims.worst = {{ text = "{TEXT}", table = "main", column = "task", value = "{KEY}" }}
""" + "".join(
    f'tables.{name} = {{ analysis = "{name}" }}\n'
    for name in ("pass_rates", "rank", "breakdown", "catalog", "lint", "sequences", "tool_use")
)


def planted(table, frame):
    """Fill each text column that the frame lacks, so that a column that is added to the schema is tested too."""
    texts = [name for name, column in TABLES[table].items() if column.kind == "text" and name not in frame]
    return frame.assign(**dict.fromkeys(texts, TEXT))


@pytest.fixture(scope="module")
def data():
    runs = grid(3, condition=[f"old {KEY}", f"new {KEY}"], task=[f"log in {KEY}a", f"log in {KEY}b"])
    runs = runs.assign(run_id=[f"run {KEY}{row}" for row in runs.index], model=f"m {KEY}", note=JSON, api_key=PASSWORD)
    runs = runs.assign(input_tokens=runs["tokens"] - 50, output_tokens=50, error=[None] * 11 + [f"{'x' * 60} {TEXT}"])
    steps = runs[["run_id"]].merge(pd.DataFrame({"position": [1, 2]}), how="cross")
    schema = json.dumps({"type": "object", "properties": {KEY: {"description": TEXT, "default": KEY}}})
    tools = runs[["condition"]].drop_duplicates().assign(run_id=None, tool=f"get {KEY}", input_schema=schema)
    calls = steps.assign(tool=f"get {KEY}", arguments=JSON, result=[JSON, TEXT] * 12, is_error=[False, True] * 12)
    return ws.Dataset(
        runs=planted("runs", runs),
        calls=planted("calls", calls),
        turns=planted("turns", steps.assign(role="agent", input_tokens=400, output_tokens=25)),
        messages=planted("messages", steps.assign(text=[f"Dear {TEXT}", JSON] * 12)),
        payloads=planted("payloads", tools[["condition", "tool"]]),
        tools=planted("tools", tools.assign(description=[TEXT, f"New. {TEXT}"], annotations=JSON)),
    )


@pytest.fixture(scope="module")
def build(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    data.sources = planted("sources", pd.DataFrame({"status": ["read", "error"], "runs": [12, 0]}))
    data.save(folder / "store")
    (folder / "study.toml").write_text(STUDY)
    ws.Study(folder).build(folder / "out")
    return folder / "out"


def readable_text(path):
    if path.suffix == ".pdf":
        return subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True, text=True).stdout
    return re.sub(r"base64,[\w+/=]+", "", path.read_text("utf-8"))  # the report's images are also files


def test_no_file_of_a_build_has_a_secret(build):
    files = [path for path in build.rglob("*.*") if path.suffix != ".png"]
    texts = {path.name: readable_text(path) for path in files}
    assert [name for name, text in texts.items() if MARK in text] == []
    assert all("[redacted]" in texts[name] for name in ("main.pdf", "tasks.svg", "lint.csv", "manifest.json"))
    assert "Tool call 2" in texts["report.html"] and "Dear curl" in texts["report.html"]


def test_labels_that_differ_only_in_a_secret_stay_apart(build):
    assert pd.read_csv(build / "tables/main.csv")["task"].tolist() == ["log in [redacted]", "log in [redacted] (2)"]
    assert pd.read_csv(build / "evidence/runs.csv")["run_id"].is_unique


def test_a_trace_is_redacted_but_measures_the_exact_text(data):
    for trace in (data.trace(f"run {KEY}0"), data.trace(f"run {KEY}0", f"run {KEY}11")):
        for shown in (trace.to_html(), trace.to_html(responses=False), trace.to_text(full=True, width=300)):
            assert MARK not in shown and "ann" in shown and f"{len(JSON)} characters" in shown
    assert data.calls["arguments"][0] == data.messages["text"][1] == JSON


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"password": "a\"b\\c d", "n": 1}', '{"password": "[redacted]", "n": 1}'),
        ('{"password": "it\'s"}', '{"password": "[redacted]"}'),
        ("{'newPassword': 'x\"y'}", "{'newPassword': '[redacted]'}"),
        ('{"password": 123456}', '{"password": "[redacted]"}'),
        (json.dumps(json.dumps({"secret": 'a"b', "n": "1"})), r'"{\"secret\": \"[redacted]\", \"n\": \"1\"}"'),
        (json.dumps(f"echo\n{KEY}"), r'"echo\n[redacted]"'),
        (f"\x1b[32m{KEY}", "\x1b[32m[redacted]"),
        ("DB_PASSWORD=hunter2hunter2 ./run", "DB_PASSWORD=[redacted] ./run"),
        (r'"login(password=\"hunter 2\")"', r'"login(password=\"[redacted]\")"'),
        ("mysql --password hunter2hunter2 db", "mysql --password [redacted] db"),
        ("curl -s -u me:hunter2 example.org", "curl -s -u me:[redacted] example.org"),
        ("x-goog-api-key: hunter2hunter2", "x-goog-api-key: [redacted]"),
        (r"https:\/\/me:hunter2@example.org", r"https:\/\/me:[redacted]@example.org"),
        ("-----BEGIN PRIVATE KEY-----\nAb+/\nc=\n-----END", "-----BEGIN PRIVATE KEY-----[redacted]-----END"),
    ],
)
def test_a_secret_is_found_however_it_is_quoted(text, expected):
    assert without_secrets(text) == expected == without_secrets(expected)


@pytest.mark.parametrize(
    "text",
    [
        '{"password": {"type": "string"}, "max_tokens": 4096, "reset_password": 1, "secret": ""}',
        "Invalid password: expected at least 8 characters",
        "task-admin-reset-the-password-of-a-user-who-is-locked-out",
        "write to ann@example.org about https://example.org:8080/a?page=2",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert without_secrets(text) is text
