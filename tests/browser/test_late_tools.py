"""Capture misses no tool, and pairs each with the right page."""

import asyncio

import pytest
from sites import page, served

import webmcp_stats as ws
from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.chromium import launched
from webmcp_stats.capturing.event_loop import run_to_end
from webmcp_stats.capturing.tab import Tabs

FORM = '<form toolname="find" tooldescription="Find a post."><input name="q" toolparamdescription="A word."></form>'
LANDING = page('add("landed", () => "here");', "<p>Landing</p>")
PAGES = {
    "/timer": page("""add("early", () => "short");
        setTimeout(() => add("after_timer", () => "word ".repeat(5000)), 2800);"""),
    "/fetch": page("""add("opener", () => (setTimeout(() => add("after_call", () => 1), 100), "short"));
        await fetch("/slow/4"); add("after_fetch", () => 1);"""),
    "/inner": page('add("same", () => "frame");'),
    "/script": '<script>location.replace("/landing")</script>',
    "/meta": '<meta http-equiv="refresh" content="0; url=/landing">',
    "/delayed": page('add("passing", () => 1); setTimeout(() => (location.href = "/landing"), 1200);', "Moved"),
    "/landing": LANDING,
    "/leaving": page("""
        const slowly = () => new Promise((resolve) => setTimeout(resolve, 800, "stayed"));
        add("a_leaves_now", () => ((location.href = "/slow/0.5"), "left"));
        add("b_next", slowly);
        add("c_leaves_later", () => (setTimeout(() => (location.href = "/landing"), 300), "left"));
        add("d_next", slowly);"""),
}


@pytest.fixture(scope="module")
def captured(chromium, tmp_path_factory):
    with served(dict(PAGES)) as site, served({}) as other:
        other.pages["/"] = page(f"""add("private", () => 1);
            add("exposed", () => "guest", {{}}, {{ exposedTo: ["{site.url}"] }});""")
        frames = f'<iframe src="/inner"></iframe><iframe allow="tools" src="{other.url}/"></iframe>'
        site.pages["/frames"] = page('add("same", () => "top");', FORM + frames)
        paths = ["/timer", "/fetch", "/frames", "/script", "/meta", "/delayed", "/leaving"]
        data = ws.capture([site.url + path for path in paths], tmp_path_factory.mktemp("capture"), sandbox=False)
    for table in (data.tools, data.payloads):
        table["url"] = table["url"].str.removeprefix(site.url)
    return data


def results(data, path):
    return data.payloads.query("url == @path and channel == 'tool'").set_index("tool")["result"].to_dict()


def test_a_late_tool_is_called_and_fails_the_audit(captured):
    assert ws.audit(captured, {"*": 1500}, unit="chars").query("not ok")["tool"].tolist() == ["after_timer"]


def test_tools_that_follow_a_slow_fetch_or_a_call_are_called(captured):
    assert results(captured, "/fetch") == {"after_fetch": "1", "opener": "short", "after_call": "1"}


def test_the_tools_of_frames_are_called(captured):
    assert results(captured, "/frames") == {"exposed": "guest", "same": "top", "same_in_frame_1": "frame"}


def test_lint_asks_no_hint_of_a_form(captured):
    assert captured.tools.query("declarative == True")["tool"].tolist() == ["find"]
    assert ws.lint(captured).query("tool == 'find' and check == 'hints' and not ok").empty


@pytest.mark.parametrize("path", ["/script", "/meta", "/delayed"])
def test_a_redirect_gives_the_tools_and_the_content_of_the_last_page(captured, path):
    content = captured.payloads.query("url == @path").set_index("channel")["result"]
    assert content.to_dict() == {"html": LANDING, "text": "Landing", "tool": "here"}
    assert captured.tools.query("url == @path")["tool"].tolist() == ["landed"]


def test_a_tool_that_navigates_does_not_spoil_the_next(captured):
    expected = {"a_leaves_now": "left", "b_next": "stayed", "c_leaves_later": "left", "d_next": "stayed"}
    assert results(captured, "/leaving") == expected


def test_a_page_that_polls_is_waited_for_only_once(chromium):
    async def quiet_after_each_visit(url):
        async with launched(chromium, sandbox=False) as browser:
            tabs, found = Tabs(browser, timeout=2), []
            for _ in range(2):
                tab = await tabs.new(Address.parse(url))
                await tab.open(needs_tools=True)
                await asyncio.sleep(0.6)
                found.append(tab.activity.is_quiet_for(0.5))
            return found

    polling = """add("a", () => 1); setInterval(() => fetch(`/news?${Date.now()}`).then((r) => r.text()), 100);
        for (;;) await fetch("/slow/3");"""
    with served({"/": page(polling)}) as site:
        assert run_to_end(quiet_after_each_visit(site.url)) == [True, True]
