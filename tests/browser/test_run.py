"""What the agent is given and what is recorded: real Chromium and a scripted model, all on loopback."""

import json
import os
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from inspect_ai._util.trace import inspect_trace_dir
from scripted_agent import demo_site, scripted_agent
from sites import KEY, MODEL, environment, follow_the_prompt, page, served, write_study

import webmcp_stats as ws

TOKEN = "battery-staple"
EXACT = '{ "spaced" :  1.0, "text": "é😀" }'
CHANGES = "{ annotations: {} }"


@pytest.fixture(scope="module")
def demo(chromium, tmp_path_factory):
    with demo_site() as site, scripted_agent() as agent, patch.dict(os.environ, environment(agent)):
        conditions = {
            "full": {"url": site.url},
            "lean": {"url": site.url, "hide": ["export_posts"], "describe.search_posts": "Find posts."},
            "reading": {"url": site.url, "channel": "page"},
        }
        task = {"prompt": 'Which post mentions "rye"?', "checks.named.answer": "hydration"}
        study = write_study(tmp_path_factory.mktemp("demo"), conditions, {"rye": task}, repeats=2)
        return SimpleNamespace(data=ws.run(study), agent=agent, study=study)


def test_every_run_is_made_labelled_and_graded(demo):
    runs = demo.data.runs.sort_values(["condition", "repeat"])
    assert runs[["condition", "task", "model", "repeat", "passed", "tool_calls"]].to_numpy().tolist() == [
        [condition, "rye", MODEL, repeat, True, calls]
        for condition, calls in (("full", 1), ("lean", 1), ("reading", 3))
        for repeat in (1, 2)
    ]
    assert runs[["error", "limit"]].isna().all(axis=None)
    assert (runs["duration_s"] < runs["working_time_s"] - 0.5).all()  # our waits for the page are left out


def test_our_tokens_equal_the_servers_tally(demo):
    assert demo.data.runs["tokens"].sum() == sum(demo.agent.billed)
    assert sorted(demo.data.turns["tokens"]) == sorted(demo.agent.billed)


def test_tools_are_recorded_as_the_provider_got_them(demo):
    sent = [tool["function"] for request in demo.agent.requests for tool in request["tools"]]
    received = {(each["name"], each["description"], json.dumps(each["parameters"], sort_keys=True)) for each in sent}
    tools = demo.data.tools
    schemas = [json.dumps(json.loads(schema), sort_keys=True) for schema in tools["input_schema"]]
    assert set(zip(tools["tool"], tools["description"], schemas, strict=True)) == received
    assert not any(each["strict"] or "additionalProperties" in each["parameters"] for each in sent)


def test_hide_describe_and_channel_decide_the_tools(demo):
    tools = demo.data.tools
    assert tools.groupby("condition")["tool"].agg(lambda names: sorted(set(names))).to_dict() == {
        "full": ["export_posts", "search_posts", "subscribe"],
        "lean": ["search_posts", "subscribe"],
        "reading": ["open_page"],
    }
    assert set(tools.query("condition == 'lean' and tool == 'search_posts'")["description"]) == {"Find posts."}


def test_a_page_is_read_as_markdown_or_text_with_its_links(demo):
    home, post, _ = demo.data.where(condition="reading", repeat=1).calls["result"]
    assert home.startswith("Bread notes About\nAll posts")
    assert "- [How much water](/posts/hydration.html)" in home
    assert post.startswith("# Keeping a starter\n\n## Feeding")


def test_the_analyses_work_on_the_logs_as_they_are(demo):
    means = demo.data.runs.groupby("condition")["tokens"].mean()
    assert ws.explain(demo.data, "full", "lean")["difference"].sum() == pytest.approx(means["lean"] - means["full"])
    audit = ws.audit(demo.data, {"*": 1500}, unit="chars")
    assert set(audit.query("not ok")["tool"]) == {"export_posts"}
    assert not ws.regrade(demo.data, {"named": {"answer": "hydration"}})["flipped"].any()


def test_a_finished_experiment_makes_no_run(demo, capsys):
    assert len(ws.run(demo.study).runs) == 6  # the servers have stopped, and the key is gone
    assert "It is already complete" in capsys.readouterr().err


@pytest.fixture(scope="module")
def awkward(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    tasks = {
        "strings": [["exact", {}], ["long", {}], ["throws", {}], ["site_echo", {"a": [1]}], ["missing", {}]],
        "changes": [["erase", {}], ["count", {}], ["count", {}]],
        "fresh": [["count", {}]],
        "moves": [["unlock", {}], ["unlocked", {}], ["move", {}], ["moved", {}]],
        "leaves": [["leave", {"by": by}] for by in ("link", "redirect", "popup")] + [["exact", {}]],
        "loops": {"prompt": json.dumps([["exact", {}]] * 9), "checks.said.answer": "spaced"},
        "wrong": {"prompt": '["No idea."]', "checks.a.answer": "idea", "checks.b.tool": "exact"},
        "outage": {"prompt": json.dumps([["exact", {}], 401]), "checks.said.answer": "spaced"},
    }
    with (
        served({"/": "Elsewhere"}) as other,
        served({"/out": {"Location": other.url}, "/next": page('add("moved", () => "arrived");')}) as site,
        scripted_agent(follow_the_prompt) as agent,
        patch.dict(os.environ, environment(agent)),
    ):
        site.pages["/"] = page(f"""
            add("exact", () => '{EXACT}');
            add("long", () => "x".repeat(20000));
            add("throws", () => {{ throw new Error("boom"); }});
            add("site.echo", (input) => [input, location.search]);
            add("erase", () => fetch("/erased"), {CHANGES});
            add("count", () => (localStorage.count = Number(localStorage.count ?? 0) + 1), {CHANGES});
            add("unlock", () => (fetch("/slow/0.7").then(() => add("unlocked", () => "open")), "soon"));
            add("move", () => new Promise(() => (location.href = "/next")));
            add("leave", ({{ by }}) => {{
              if (by === "popup") open("{other.url}");
              else location.href = by === "link" ? "{other.url}" : "/out";
              return "leaving";
            }});
            setTimeout(() => add("late", () => 1), 1500);""")
        conditions = {"only": {"url": f"{site.url}/?token={TOKEN}"}}
        study = write_study(folder, conditions, tasks, allow=["count"], max_turns=6)
        with pytest.warns(ws.ResultWarning, match="still missing 1 run. 1 attempt ended in an error") as caught:
            data = ws.run(study)
    return SimpleNamespace(data=data, agent=agent, site=site, other=other, folder=folder, warning=caught[0].message)


def results_sent(agent, first_tool):
    """The results in the last request of the run that began with this tool."""
    of_run = [each for each in agent.requests if each["messages"][1]["content"].startswith(f'[["{first_tool}"')]
    return [message["content"] for message in of_run[-1]["messages"] if message["role"] == "tool"]


def test_the_agent_gets_the_exact_string(awkward):
    request = next(each for each in reversed(awkward.agent.requests) if "throws" in each["messages"][1]["content"])
    exact, long, thrown, echo, missing = (each["content"] for each in request["messages"] if each["role"] == "tool")
    assert (exact, long, echo) == (EXACT, "x" * 20_000, f'[{{"a":[1]}},"?token={TOKEN}"]')
    assert "boom" in thrown
    assert "not found" in missing
    calls = awkward.data.where(task="strings").calls
    assert calls["result"].tolist()[:2] == [exact, long]
    assert calls["is_error"].tolist() == [False, False, True, False, True]


def test_a_call_that_changes_things_is_refused_and_recorded_unless_allowed(awkward):
    calls = awkward.data.where(task="changes").calls
    assert calls["result"].str[:7].tolist() == ["Refused", "1", "2"]
    assert calls["is_error"].tolist() == [True, False, False]
    assert "/erased" not in awkward.site.asked


def test_each_run_has_a_fresh_profile(awkward):
    assert awkward.data.where(task="fresh").calls["result"].tolist() == ["1"]


def test_the_agent_is_offered_the_tools_as_they_are_at_each_turn(awkward):
    assert results_sent(awkward.agent, "unlock") == ["soon", "open", "The page is now /next.", "arrived"]
    requests = [each for each in awkward.agent.requests if "unlock" in each["messages"][1]["content"]]
    offered = [{tool["function"]["name"] for tool in request["tools"]} for request in requests]
    assert offered[1] - offered[0] == {"unlocked"}
    assert offered[3] == {"moved"}
    first_turns = [each for each in awkward.agent.requests if len(each["messages"]) == 2]
    assert all("late" in [tool["function"]["name"] for tool in each["tools"]] for each in first_turns)


def test_a_tool_cannot_take_the_agent_to_another_origin(awkward):
    assert results_sent(awkward.agent, "leave") == ["leaving", "leaving", "leaving", EXACT]
    assert "/out" in awkward.site.asked
    assert awkward.other.asked == []


def test_limits_wrong_answers_and_errors_are_told_apart(awkward):
    runs = awkward.data.runs.set_index("task")
    assert runs.loc["loops", ["limit", "passed", "tool_calls"]].tolist() == ["turn", False, 6]
    assert runs.loc["wrong", ["passed", "score"]].tolist() == [False, 0.5]
    assert runs["error"].dropna().index.tolist() == ["outage"]
    assert runs["passed"].dropna().index.sort_values().tolist() == ["loops", "wrong"]
    assert runs["tokens"].sum() == sum(awkward.agent.billed)


def test_no_key_or_secret_reaches_a_log_or_a_message(awkward):
    written = "".join(file.read_text(encoding="utf-8") for file in (awkward.folder / "runs").iterdir())
    assert "Refused Bearer [redacted]" in written  # the provider repeated the key in its error
    assert "than-a-line" not in written + str(awkward.warning)
    assert TOKEN not in written
    assert not [trace for trace in inspect_trace_dir().glob(f"trace-{os.getpid()}.log") if KEY in trace.read_text()]


def test_reading_stays_on_its_origin_and_a_broken_site_is_an_error(chromium, tmp_path):
    with (
        served({"/": "Elsewhere"}) as other,
        served({"/": "Home", "/out": {"Location": other.url}, "/broken": 503}) as site,
        scripted_agent(follow_the_prompt) as agent,
        patch.dict(os.environ, environment(agent)),
    ):
        (tmp_path / "private.txt").write_text("Private")
        away = [other.url, other.url.removeprefix("http:"), "/out", (tmp_path / "private.txt").as_uri()]
        paths = {"wanders": [*away, "/gone", "/"], "breaks": ["/broken"]}
        tasks = {name: [["open_page", {"url": url}] for url in urls] for name, urls in paths.items()}
        with pytest.warns(ws.ResultWarning, match="HTTP 503"):
            data = ws.run(write_study(tmp_path, {"reading": {"url": site.url, "channel": "page"}}, tasks))
    refusal = "Refused: that leads away from this site."
    assert data.where(task="wanders").calls["result"].tolist() == [*[refusal] * 4, "HTTP 404", "Home"]
    assert other.asked == []
    assert data.runs.dropna(subset="error")["error"].tolist() == ["The site answered with HTTP 503 for /broken."]
