"""Put what happened in a run in order, in words that both the text and the HTML form show."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.parsing.response_media import without_media
from webmcp_stats.tokens.tokenizer import count_tokens
from webmcp_stats.wording import counted, some_of

TableRow = dict[str, Any]  # without its unknown values

_LABELS = ("condition", "suite", "task", "model", "repeat")
_ROLES = {"subagent": "sub-agent", "user": "simulated user"}
_TOKEN_PARTS = {
    "input": {"cache_read_tokens": "from the cache", "cache_write_tokens": "to the cache"},
    "output": {"reasoning_tokens": "reasoning"},
}
# Characters that a terminal would obey, that reorder the text around them, or that cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_IDS_COMPARED = 2000


class ModelCall(NamedTuple):
    """A model call as a trace prints it."""

    title: str
    facts: str


class ToolCall(NamedTuple):
    """`arguments` and `response` are as logged, or None. `size` stands in for a response that was not logged."""

    title: str
    tool: str
    facts: str
    arguments: str | None
    response: str | None
    size: int | None
    is_error: bool


class Step(NamedTuple):
    """A tool call, with the model calls since the one before it. A run's last step has no tool call."""

    model_calls: list[ModelCall]
    tool_call: ToolCall | None


class Timeline(NamedTuple):
    """One run. `facts` are its labels and totals by name, and `notes` say what its log lacks."""

    run_id: str
    verdict: str
    passed: bool | None
    facts: dict[str, str]
    notes: list[str]
    steps: list[Step]
    answer: str | None
    knows_calls: bool


def printable(text: object) -> str:
    """Text with its control characters written out, as in \\x1b. Line breaks and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def parsed(text: str | None) -> Any:
    """The value of JSON text, or the text itself."""
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return text


def readable(text: str, width: int) -> str:
    """JSON that does not fit in one line of this width is indented. Other text stays as it is."""
    value = parsed(text)
    if not isinstance(value, dict | list):
        return printable(text)
    compact = json.dumps(value, ensure_ascii=False)
    return printable(compact if len(compact) <= width else json.dumps(value, ensure_ascii=False, indent=2))


def timelines(data: Tables, run_ids: Sequence[str]) -> list[Timeline]:
    runs, turns, calls = (data._rows_of(table, run_ids) for table in ("runs", "turns", "calls"))
    found = []
    for run_id in run_ids:
        matches, *rows = ([row for row in table if row["run_id"] == run_id] for table in (runs, turns, calls))
        if not matches:
            raise _unknown_run(data, run_id)
        if len(matches) > 1:
            raise DataError(f"Several runs have the run_id {run_id!r}. Give each run an id of its own.")
        found.append(_timeline(matches[0], *map(_in_order, rows)))
    return found


def _unknown_run(data: Tables, run_id: str) -> OptionError:
    ids = data.read("runs", ["run_id"])["run_id"].dropna().astype(str).tolist()
    near = [each for each in ids if run_id.casefold() in each.casefold()]
    near = near or get_close_matches(run_id, ids[:_MOST_IDS_COMPARED])
    if near:
        return OptionError(f"No run has the id {run_id!r}. These are like it: {some_of(list(map(repr, near)))}.")
    known = f"The ids are {some_of([repr(each) for each in ids[:3]], total=len(ids))}" if ids else "The data has no ids"
    return OptionError(f"No run has the id {run_id!r}. {known}.")


def _in_order(rows: list[TableRow]) -> list[TableRow]:
    numbered = [{"position": number} | row for number, row in enumerate(rows, 1)]
    return sorted(numbered, key=lambda row: row["position"])


def _timeline(run: TableRow, turns: list[TableRow], calls: list[TableRow]) -> Timeline:
    facts = {name: run[name] for name in _LABELS if name in run}
    facts |= {"usage": _tokens(run), "cost": _cost(run), "time": _duration(run)}
    facts |= {name: run.get(name) for name in ("error", "limit", "source")}
    verdict = {True: "passed", False: "failed", None: "error" if "error" in run else "no verdict"}[run.get("passed")]
    return Timeline(
        run_id=one_line(run["run_id"]),
        verdict=verdict + (f", score {run['score']:.4g}" if "score" in run else ""),
        passed=run.get("passed"),
        facts={name: one_line(value) for name, value in facts.items() if value not in (None, "")},
        notes=list(_notes(run, turns, calls)),
        steps=_steps(turns, calls),
        answer=run.get("final_response"),
        knows_calls=bool(calls) or run.get("tool_calls") == 0,
    )


def _notes(run: TableRow, turns: list[TableRow], calls: list[TableRow]) -> Iterator[str]:
    if run.get("replayed"):
        yield "This run was replayed from a cache, so analyses leave it out."
    n_calls = run.get("tool_calls")
    if not turns and not calls and n_calls != 0:
        yield "The source lists neither the model calls nor the tool calls."
        return
    if not turns:
        yield "The source does not list the model calls."
    elif calls and not any("turn" in call for call in calls):
        yield "The source does not say which model call made each tool call, so the model calls are listed first."
    if not calls:
        yield "The run called no tool." if n_calls == 0 else "The source does not list the tool calls."
    elif not any("result" in call for call in calls):
        yield "The source has no text of the tools' responses."


def _steps(turns: list[TableRow], calls: list[TableRow]) -> list[Step]:
    """Each tool call follows the model call that made it or, where that is unknown, the tool call before it."""
    positions = {turn["position"] for turn in turns}
    is_linked = any(call.get("turn") in positions for call in calls)
    made_by, issuer = defaultdict(list), None if is_linked or not turns else turns[-1]["position"]
    for call in calls:
        issuer = call["turn"] if call.get("turn") in positions else issuer
        made_by[issuer].append(call)
    steps, waiting = [Step([], _tool_call(call)) for call in made_by.pop(None, [])], []
    has_several_models = len({turn["model"] for turn in turns if "model" in turn}) > 1
    for turn in turns:
        waiting.append(_model_call(turn, has_several_models))
        for call in made_by.pop(turn["position"], []):
            steps.append(Step(waiting, _tool_call(call)))
            waiting = []
    return [*steps, Step(waiting, None)]


def _model_call(turn: TableRow, name_model: bool) -> ModelCall:
    role = turn.get("role", "agent")
    who = [_ROLES.get(role, role) if role != "agent" else "", turn.get("model", "") if name_model else ""]
    who.append("replayed" if turn.get("replayed") else "")
    title = f"Model call {turn['position']}" + (f" ({', '.join(filter(None, who))})" if any(who) else "")
    return ModelCall(one_line(title), _tokens(turn) or "tokens unknown")


def _tool_call(call: TableRow) -> ToolCall:
    response = None if "result" not in call else str(call["result"])
    characters = call.get("result_chars") if response is None else len(response)
    tokens = call.get("result_tokens", None if response is None else count_tokens(without_media(response)[0]))
    sizes = [counted(size, unit) for size, unit in ((tokens, "token"), (characters, "character")) if size is not None]
    return ToolCall(
        title=f"Tool call {call['position']}",
        tool=one_line(call.get("tool", "(unnamed)")),
        facts=", ".join(filter(None, [*(sizes or ["size unknown"]), _duration(call)])),
        arguments=None if "arguments" not in call else str(call["arguments"]),
        response=response,
        size=tokens if characters is None else characters,
        is_error=bool(call.get("is_error")),
    )


def _tokens(row: TableRow) -> str:
    """Such as: 1,250 tokens: 1,200 input (1,000 from the cache), 50 output."""
    sides = []
    for side, parts in _TOKEN_PARTS.items():
        if f"{side}_tokens" in row:
            within = ", ".join(f"{row[name]:,} {words}" for name, words in parts.items() if row.get(name))
            sides.append(f"{row[f'{side}_tokens']:,} {side}" + (f" ({within})" if within else ""))
        elif row.keys() & {"input_tokens", "output_tokens"}:
            sides.append(f"{side} unknown")
    total = counted(row["tokens"], "token") if "tokens" in row else ""
    return ": ".join(filter(None, [total, ", ".join(sides)]))


def _cost(row: TableRow) -> str:
    return "" if "cost_usd" not in row else f"${row['cost_usd']:,.{4 if row['cost_usd'] < 1 else 2}f}"


def _duration(row: TableRow) -> str:
    if (seconds := row.get("duration_s")) is None:
        return ""
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
