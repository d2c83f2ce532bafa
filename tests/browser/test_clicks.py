"""An agent that clicks: real Chromium and a scripted model. A second loopback port is the other origin."""

import json
import os
import re
import sys
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import toy_server
from scripted_agent import buy_flour, demo_site, scripted_agent
from sites import environment, page, served, write_study

import webmcp_stats as ws

BUY = {
    "prompt": "Put one bag of rye flour in the basket.",
    "start": "/shop.html",
    "checks.bought.page": "1 item (1 × rye flour)",
}


def run(folder, script, conditions, tasks, **keys):
    with (
        scripted_agent(script) as agent,
        patch.dict(os.environ, environment(agent)),
        patch("webmcp_stats.capturing.tab.WATCH_S", 0),  # these pages have no late tools
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", ws.ResultWarning)
        study = write_study(folder, conditions, tasks, **keys)
        data = ws.run(study, allow_commands=True)
    said = "\n".join(str(each.message) for each in caught if each.category is ws.ResultWarning)
    return SimpleNamespace(data=data, agent=agent, study=study, warnings=said)


def by_name(prompt, tools, results):
    """Take a snapshot and follow the prompt's steps, in which a target is an element's name."""
    steps = [["snapshot", {}], *json.loads(prompt)]
    if len(results) == len(steps):
        return "Done."
    action, arguments = steps[len(results)]
    if ref := re.findall(rf'"{arguments.get("target")}".*?\[ref=(\w+)]', "\n".join(results)):
        arguments["target"] = ref[-1]
    return action if action in tools else f"browser_{action}", arguments


def clicks(*names):
    return [["click", {"target": name}] for name in names]


def tools_by_condition(table):
    return {condition: set(tools) for condition, tools in table.groupby("condition")["tool"]}


def results(outcome, task):
    return outcome.data.where(task=task).calls["result"].tolist()[1:]


@pytest.fixture(scope="module")
def shop(chromium, tmp_path_factory):
    def script(prompt, tools, results):
        return "It is in the basket: 1 item." if "Pretend" in prompt else buy_flour(prompt, tools, results)

    with demo_site() as site:
        channels = {"clicking": "clicks", "calling": "tools", "both": ["clicks", "tools"]}
        conditions = {name: {"url": site.url, "channel": channel} for name, channel in channels.items()}
        tasks = {"buy": BUY, "pretend": BUY | {"prompt": "Pretend."}}
        return run(
            tmp_path_factory.mktemp("shop"), script, conditions, tasks, allow=["add_to_basket"], allow_writes=True
        )


def test_the_basket_is_graded_and_not_the_answer(shop):
    runs = shop.data.runs
    assert runs.groupby("task")["passed"].agg(list).to_dict() == {"buy": [True] * 3, "pretend": [False] * 3}
    assert runs["tokens"].sum() == sum(shop.agent.billed)
    assert shop.warnings == ""


def test_the_final_page_can_be_regraded(shop):
    data = ws.load(shop.study.parent / "runs", columns={"final_page": "store.final_page"})
    regraded = ws.regrade(data, {"empty": {"page": "The basket is empty"}})
    assert regraded["flipped"].tolist() == [True] * 6


def test_the_conditions_differ_only_in_their_tools(shop):
    offered = tools_by_condition(shop.data.tools)
    assert offered["calling"] == {"add_to_basket", "view_basket"}
    assert {"browser_click", "browser_type", "browser_select_option", "browser_navigate"} < offered["clicking"]
    assert offered["both"] == offered["calling"] | offered["clicking"]
    assert len({request["messages"][0]["content"] for request in shop.agent.requests}) == 1


def test_the_analyses_and_the_report_work_on_these_logs(shop, tmp_path):
    use = tools_by_condition(ws.tool_use(shop.data).query("calls > 0 and tool != '(any tool)'"))
    assert use["both"] == {"add_to_basket"}
    assert use["clicking"] == {"browser_snapshot", "browser_select_option", "browser_click"}
    buying = shop.data.where(task="buy")
    means = buying.runs.groupby("condition")["tokens"].mean()
    causes = ws.explain(buying, "clicking", "calling")
    assert causes["difference"].sum() == pytest.approx(means["calling"] - means["clicking"])
    assert set(ws.audit(shop.data, {"*": 500}, unit="chars").query("not ok")["tool"]) == use["clicking"]
    ws.Study(shop.study).build(tmp_path)
    assert "clicking" in (tmp_path / "report.html").read_text(encoding="utf-8")


def button(name, script):
    return f'<button onclick="{script}">{name}</button>'


def risky_pages(site, other):
    worker = "fetch('/from-worker', {method: 'POST'})"
    body = [
        '<form method="post" action="/order"><button>Order</button></form>',
        '<form method="post" action="/order-in-window" target="_blank"><button>Window</button></form>',
        button("Put", "fetch('/put?key=secret', {method: 'PUT'})"),
        button("Beacon", "navigator.sendBeacon('/beacon')"),
        button("Worker", "new Worker('/worker.js')"),
        button("Socket", f"s = new WebSocket('ws{site.url[4:]}/socket'); s.onmessage = (e) => s.send(e.data)"),
        '<iframe sandbox="allow-forms" src="/sandboxed"></iframe>',
        button("Forwarded", "fetch('/forward', {method: 'POST', mode: 'no-cors'})"),
        button("Elsewhere", f"fetch('{other.url}/api', {{method: 'POST', mode: 'no-cors'}})"),
        button("Tab", f"window.open('{other.url}/tab')"),
        f'<a href="{other.url}/link">Link</a> <a href="/out">Redirect</a> <a href="/next" download>File</a>',
        f'<a href="/next">Next</a> <iframe src="{other.url}/frame"></iframe> <img src="{other.url}/picture">',
    ]
    script = """
        add("save", () => fetch("/saved-by-tool", { method: "POST" }).then(() => "saved"), { annotations: {} });
        addEventListener("pagehide", () => {
          navigator.sendBeacon("/on-leaving");
          fetch("/kept-alive", { method: "POST", keepalive: true });
        });"""
    site.pages |= {"/": page(script, "".join(body)), "/next": page('add("a", () => 1)', "Next"), "/worker.js": worker}
    site.pages["/sandboxed"] = f'<form method="post"><button>Inner</button></form><a href="{other.url}/in">Outer</a>'
    site.pages |= {"/out": {"Location": f"{other.url}/redirect"}, "/forward": {"Location": f"{other.url}/forwarded"}}


@pytest.fixture(scope="module")
def guarded(chromium, tmp_path_factory):
    with served({}) as site, served({}) as other:
        risky_pages(site, other)
        site.pages["/form"] = page(
            'add("a", () => 1)',
            '<form action="/next"><input name="q" aria-label="Search"></form> <button disabled>Off</button>'
            '<a href="/gone">Gone</a> <a href="/next" target="_blank">Help</a> <a href="/broken">Broken</a>'
            '<a href="/empty">Empty</a>'
            + button("Delete", "if (confirm('Sure?')) this.innerText = 'Deleted'")
            + '<nav onmouseover="this.lastChild.hidden = false"><h1>Menu</h1><p hidden>Opened</p></nav>',
        )
        site.pages |= {"/broken": 503, "/empty": 410}  # the latter has no body, so Chromium shows a page of its own
        tasks = {
            "writes": clicks("Order", "Put", "Worker", "Socket", "Inner", "Beacon", "Outer", "Elsewhere", "Window"),
            "leaves": [*clicks("Link", "Redirect", "Tab", "File"), ["navigate", {"url": other.url}], *clicks("Next")],
            "calls": [["save", {}], *clicks("Put")],
        }
        on_form = {
            "types": [["type", {"target": "Search", "text": "rye", "submit": submit}] for submit in (False, True)],
            "tries": [*clicks("Delete", "e999", "css=a"), ["hover", {"target": "Menu"}], *clicks("Help")],
            "misses": [["type", {"target": "Gone", "text": "x"}], *clicks("Gone")],
            "returns": [*clicks("Empty"), ["navigate", {"url": "next"}], ["navigate", {"url": "/empty"}]],
            "breaks": clicks("Broken"),
        }
        tasks |= {name: {"prompt": json.dumps(steps), "start": "/form"} for name, steps in on_form.items()}
        conditions = {"both": {"url": site.url, "channel": ["clicks", "tools"]}}
        outcome = run(tmp_path_factory.mktemp("guarded"), by_name, conditions, tasks, allow=["save"])
    return SimpleNamespace(**vars(outcome), site=site, other=other)


def test_only_an_allowed_tool_writes_to_the_site(guarded):
    assert guarded.site.written == ["POST /saved-by-tool"]
    assert [result.partition(",")[0] for result in results(guarded, "writes")[:5]] == [
        "Refused: POST /order",
        "Refused: PUT /put",
        "Refused: POST /from-worker",
        "Refused: WebSocket /socket",
        "Refused: POST /sandboxed",
    ]
    assert "Refused" not in results(guarded, "writes")[5]  # analytics are blocked without troubling the agent
    saved, put = results(guarded, "calls")
    assert (saved, put[:12]) == ("saved", "Refused: PUT")


def test_another_origin_serves_only_what_the_page_itself_displays(guarded):
    assert (set(guarded.other.asked), guarded.other.written) == ({"/picture"}, [])
    away, file = "Refused: that leads away from this site.", "Refused: this session may not download files."
    assert [each.partition("\n")[0] for each in results(guarded, "leaves")[:5]] == [away, away, away, file, away]


def test_what_was_blocked_is_recorded_and_pointed_out(guarded):
    logs = [json.loads(file.read_bytes())["samples"][0] for file in (guarded.study.parent / "runs").glob("*.json")]
    blocked = next(log["metadata"]["blocked"] for log in logs if log["id"] == "writes")
    assert {"reason": "write", "method": "PUT", "url": f"{guarded.site.url}/put"} in blocked
    assert {"reason": "write to another origin", "method": "POST", "url": f"{guarded.other.url}/api"} in blocked
    counts = guarded.data.runs.set_index("task")["metadata.blocked_requests"]
    assert counts["writes"] >= len(blocked) >= 8  # a repeated request is listed once
    assert counts["types"] == 0
    assert "requests that could change the site were blocked" in guarded.warnings


def test_typing_returns_a_snapshot_only_with_submit(guarded):
    typed, submitted = results(guarded, "types")
    assert (typed, submitted.partition("\n")[0]) == ("Done.", "Page: /next")
    assert "/next?q=rye" in guarded.site.asked


def test_dialogs_menus_and_the_sites_own_pop_ups_do_not_stop_the_agent(guarded):
    deleted, stale, selector, hovered, helped = results(guarded, "tries")
    assert "Accepted a dialog: Sure?" in deleted
    assert 'button "Deleted"' in deleted
    assert "no element with the ref" in stale
    assert "no element with the ref" in selector
    assert "Opened" in hovered
    assert helped.startswith("Page: /next")


def test_the_agents_mistakes_are_told_from_the_sites_failures(guarded):
    not_a_field, gone = results(guarded, "misses")
    assert not_a_field.startswith("That did not work: Element is not an <input>")
    assert "HTTP 404" in gone
    empty, returned, _ = results(guarded, "returns")
    assert ("HTTP 410" in empty, returned.partition("\n")[0]) == (True, "Page: /next")
    errors = guarded.data.runs.set_index("task")["error"].dropna().to_dict()
    assert errors == {"breaks": "The site answered with HTTP 503 for /broken."}


def test_allow_writes_permits_writes_to_the_site_alone(chromium, tmp_path):
    with served({}) as site, served({}) as other:
        risky_pages(site, other)
        conditions = {"clicking": {"url": site.url, "channel": "clicks"}, "calling": {"url": site.url}}
        prompt = json.dumps(clicks("Put", "Socket", "Forwarded", "Elsewhere", "Order"))
        tasks = {"writes": {"prompt": prompt, "checks.saved.page": "Saved", "checks.idle.page": "Order"}}
        outcome = run(tmp_path, by_name, conditions, tasks, allow_writes=True, max_turns=6)
    assert {"PUT /put?key=secret", "WebSocket /socket", "POST /forward", "POST /order"} <= set(site.written)
    assert other.written == []
    clicking = outcome.data.where(condition="clicking").runs
    assert clicking[["limit", "score"]].to_numpy().tolist() == [["turn", 0.5]]  # the page counts even without an answer
    assert "may change things in 'clicking', but not in 'calling'" in outcome.warnings
    assert "already passes tasks.writes.checks.idle," in outcome.warnings


@pytest.mark.parametrize("allow_writes", [False, True])
def test_a_worker_cannot_write_to_a_socket_as_it_starts(chromium, tmp_path, allow_writes):
    with served({}) as site, served({}) as other:
        sockets = [f"ws{each.url[4:]}/socket" for each in (site, other)]
        script = (
            f"for (const url of {sockets}) new WebSocket(url).onopen = function () {{ this.send(1); postMessage(1) }}"
        )
        start = f"""let opened = 0;
            const addresses = ["/worker.js", URL.createObjectURL(new Blob([{json.dumps(script)}]))];
            for (const address of [...addresses, ...addresses])
              new Worker(address).onmessage = () => {{ if (++opened === 8) document.body.append("All open") }};"""
        site.pages |= {"/": f"{button('Go', '')}<script>{start}</script>", "/worker.js": script}
        conditions = {"clicking": {"url": site.url, "channel": "clicks"}}
        outcome = run(tmp_path, by_name, conditions, {"waits": clicks("Go", "Go", "Go")}, allow_writes=allow_writes)
    assert "All open" in "".join(results(outcome, "waits"))
    assert (set(site.written), other.written) == ({"WebSocket /socket"} if allow_writes else set(), [])


def test_a_server_can_be_added_to_a_site(chromium, tmp_path):
    with served({"/": button("Go", "this.innerText = 'Gone'")}) as site:
        command = [sys.executable, "-S", toy_server.__file__, "--key=battery-staple"]
        conditions = {"both": {"url": site.url, "channel": "clicks", "server.command": command}}
        outcome = run(tmp_path, by_name, conditions, {"mixed": [["count", {}], *clicks("Go")]})
    counted, clicked = results(outcome, "mixed")
    assert (counted, 'button "Gone"' in clicked) == ("1", True)
    ws.Study(outcome.study).build(tmp_path / "out")
    written = [file for folder in ("runs", "out") for file in (tmp_path / folder).rglob("*") if file.is_file()]
    assert not [file.name for file in written if b"battery-staple" in file.read_bytes()]
