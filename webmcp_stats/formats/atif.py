"""Trajectories in the Agent Trajectory Interchange Format (ATIF), alone or as part of a Harbor trial."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, NotRuns, Run
from webmcp_stats.loading.logs.message_rows import MessageRows
from webmcp_stats.loading.logs.siblings import loaded_with, record_of
from webmcp_stats.loading.logs.tool_rows import WaitingCalls, call_row, defined_tool, result_fields
from webmcp_stats.parsing.record_fields import Record, UniqueNames, count, mapping, objects, text_of
from webmcp_stats.tokens.provider_usage import billing_fields, provider_counts, unread_fields
from webmcp_stats.tokens.token_counts import known_sum

# Searching every file of a larger folder for references, once for each of its files, would take too long.
_MOST_SEARCHED_FILES = 30
# Harbor's converters for these agents leave cache writes and reasoning out, whether or not the steps show it.
_OPENCODE_AGENTS = ("opencode", "mimo")
# The tools with which Terminus, OpenHands, SWE-agent and Cline end their work. A message beside one is the answer.
_FINISHING_TOOLS = ("mark_task_complete", "finish", "submit", "attempt_completion")
# What Harbor's converters write as the message of a step that only calls a tool.
_PLACEHOLDER = re.compile(r"Executed \S+( \S+)?|\(tool use\)")


class Atif(Format):
    """A trajectory is a run, together with the continuations and sub-agents that it refers to."""

    name = "atif"

    def recognises(self, file: File) -> bool:
        return str(file.first.get("schema_version")).startswith("ATIF-")

    def read(self, file: File) -> Iterator[Item]:
        if owner := _owner(file):
            raise NotRuns(f"it is part of {owner.path}")
        for document in file.records():
            trajectory = Trajectory()
            trajectory.add(document, file)
            yield _run(document, trajectory)
            yield from trajectory.notes


def _owner(file: File) -> File | None:
    """The trajectory that this one continues, or is a sub-agent of."""
    with os.scandir(Path(file.location).parent) as entries:
        is_small_folder = len(list(islice(entries, _MOST_SEARCHED_FILES + 1))) <= _MOST_SEARCHED_FILES
    likely = (f"{file.name.partition('.')[0]}.json", "trajectory.json", "../trajectory.json")
    for other in [*filter(None, map(file.sibling, likely)), *(file.siblings("*.json") if is_small_folder else ())]:
        if other.location != file.location and loaded_with(other, '"ATIF-v1.') and _leads_to(other, file):
            is_circle = _leads_to(file, other)
            if not is_circle or other.location < file.location:
                return other
    return None


def _leads_to(start: File, goal: File) -> bool:
    trajectory = Trajectory()
    if b'trajectory_ref"' in start.content() and "schema_version" in start.first:
        trajectory.add(start.first, start)
    return goal.location in trajectory.locations


def _run(document: Record, trajectory: "Trajectory") -> Run:
    agent, steps, stated = mapping(document, "agent"), objects(document, "steps"), trajectory.final_metrics
    counts = (count(stated, f"total_{kind}_tokens") for kind in ("prompt", "completion", "cached"))
    fields = trajectory.totals(agent.get("name"), *counts) | {
        "model": agent.get("model_name"),
        "cost_usd": stated.get("total_cost_usd") or None,
        "tool_calls": trajectory.tool_calls,
        "final_response": trajectory.final_response,
        "recorded_at": steps[0].get("timestamp") if steps else None,
        "agent": agent.get("name"),
        "session_id": document.get("session_id"),
    }
    tools = list(trajectory.tools.values())
    return Run(fields, document, trajectory.calls, trajectory.turns, tools, messages=trajectory.said.rows)


class Trajectory:
    """The model calls, tool calls, messages and tools of one run, from all the files that it spans."""

    def __init__(self) -> None:
        self.turns: list[Record] = []
        self.calls: list[Record] = []
        self.said = MessageRows(self.calls)
        self.tools: dict[str, Record] = {}
        self.notes: list[Note] = []
        self.final_metrics: Record = {}
        self.final_response: str | None = None
        self.locations: set[str] = set()  # of the files that were read
        self._has_missing_file = False
        self._names = UniqueNames()
        self._repeated: list[Record] = []  # the counts of steps that only repeat an earlier step's
        self._latest_turn: dict[str | None, int] = {}  # by sub-agent

    def add(self, document: Record, file: File, subagent: str | None = None) -> None:
        version = str(document.get("schema_version"))
        if not version.startswith("ATIF-v1."):
            raise DataError(f"{file.name} is {version}, and only ATIF-v1 can be read. Export it as version 1.")
        self.locations.add(file.location)
        for definition in objects(mapping(document, "agent"), "tool_definitions"):
            tool = defined_tool(definition)
            self.tools[tool["tool"]] = tool
        steps = objects(document, "steps")
        is_metered = any(step.get("metrics") for step in steps)
        for step in steps:
            speaker = _subagent_of(step) or subagent
            if step.get("source") == "agent":
                self._add_agent_step(step, speaker, is_metered, mapping(document, "agent").get("model_name"))
            elif not step.get("is_copied_context"):
                self.said.add("user" if step.get("source") == "user" else "system", step.get("message"), agent=speaker)
                for result in objects(mapping(step, "observation"), "results"):
                    self.said.add("environment", result.get("content"), agent=speaker)
            if not step.get("is_copied_context"):
                self._follow_subagents(step, file)
        for inner in objects(document, "subagent_trajectories"):
            self.add({"schema_version": version} | inner, file, self._subagent_name(inner))
        if subagent is None:
            self.final_metrics = mapping(document, "final_metrics")  # a continuation's include the earlier files'
        if following := self._unread(document.get("continued_trajectory_ref"), file):
            self.add(record_of(following), following, subagent)

    def totals(self, agent: object, inputs: int | None, outputs: int | None, cached: int | None) -> Record:
        """Token columns from the totals that a run states, once its steps are all added.

        Each agent has its own converter, and some leave cache writes out of input or reasoning out of output.
        If one step has more of either than its count could include, the same is assumed of every step and the totals.
        """
        if self._repeated and inputs == known_sum(each["input_tokens"] for each in (*self.turns, *self._repeated)):
            text = f"its total of {inputs:,} input tokens counts a model call once for each of its steps"
            self.notes.append(Note(f"{text}, so each call is counted once instead", warns=True))
            inputs = outputs = cached = None
        is_opencode = str(agent).startswith(_OPENCODE_AGENTS)
        if is_opencode or any(_exceeds(turn, "input_tokens", "cache_write_tokens") for turn in self.turns):
            inputs = self._add_part(inputs, "input_tokens", "cache_write_tokens")
        if is_opencode or any(_exceeds(turn, "output_tokens", "reasoning_tokens") for turn in self.turns):
            outputs = self._add_part(outputs, "output_tokens", "reasoning_tokens")
        counts = {"input_tokens": inputs, "output_tokens": outputs, "cache_read_tokens": cached}
        return counts | {"has_missing_calls": self._has_missing_file or None}

    @property
    def tool_calls(self) -> int | None:
        """The number of tool calls, which is unknown unless the whole trajectory was found."""
        return len(self.calls) if self.locations and not self._has_missing_file else None

    def _add_part(self, total: int | None, whole: str, part: str) -> int | None:
        for turn in self.turns:
            turn[whole] = None if turn[whole] is None else turn[whole] + (turn.get(part) or 0)
        left_out = sum(turn.get(part) or 0 for turn in self.turns if not turn["replayed"])
        return None if total is None else total + left_out

    def _add_agent_step(self, step: Record, subagent: str | None, is_metered: bool, model: object) -> None:
        metrics, is_copied = mapping(step, "metrics"), step.get("is_copied_context")
        # Some converters split one model call into several steps, and give the metrics to one of them or to all.
        model_calls = count(step, "llm_call_count")
        is_model_call = not is_metered if model_calls is None else model_calls > 0
        counts, latest = _counts(metrics), self._latest_turn.get(subagent)
        if latest and not is_copied and _is_same_call(counts, turn := self.turns[latest - 1]):
            self._repeated.append(counts)
            turn["output_tokens"] = max(turn["output_tokens"] or 0, counts["output_tokens"] or 0)
        elif metrics or (is_model_call and not is_copied):
            role = "agent" if subagent is None else "subagent"
            labels = {"role": role, "agent": subagent, "model": step.get("model_name") or model}
            self.turns.append(counts | labels | {"replayed": bool(is_copied) or None})
            self._latest_turn[subagent] = len(self.turns)
        if not is_copied:
            self._add_content(step, None if model_calls == 0 else self._latest_turn.get(subagent), subagent)

    def _add_content(self, step: Record, turn: int | None, subagent: str | None) -> None:
        calls, other_output = _calls(step, turn)
        self.said.add("reasoning", step.get("reasoning_content"), turn, subagent)
        if not (calls and _PLACEHOLDER.fullmatch(str(step.get("message")))):
            self.said.add("agent", step.get("message"), turn, subagent)
        self.calls += calls
        for text in other_output:
            self.said.add("environment", text, agent=subagent)
        if subagent is None:
            is_at_work = bool(calls) and calls[-1]["tool"] not in _FINISHING_TOOLS
            self.final_response = None if is_at_work else text_of(step.get("message")) or None

    def _follow_subagents(self, step: Record, file: File) -> None:
        for result in objects(mapping(step, "observation"), "results"):
            for reference in objects(result, "subagent_trajectory_ref"):
                if other := self._unread(reference.get("trajectory_path"), file):
                    document = record_of(other)
                    self.add(document, other, self._subagent_name(document))

    def _subagent_name(self, document: Record) -> str:
        return self._names.new(mapping(document, "agent").get("name") or "subagent")

    def _unread(self, reference: object, file: File) -> File | None:
        """The file that a trajectory refers to, unless it was read already. Only its own folder is searched."""
        if not reference:
            return None
        path = PurePosixPath(str(reference).replace("\\", "/"))
        is_below = not path.is_absolute() and ".." not in path.parts and ":" not in str(path)
        other = (file.sibling(str(path)) if is_below else None) or file.sibling(path.name)
        other = other or file.sibling(file.name.partition("trajectory")[0] + path.name)  # both got a prefix
        if other is None:
            self._has_missing_file = True
            self.notes.append(Note(f"a part of the run is in {path.name}, which is not beside it", warns=True))
        return None if other is None or other.location in self.locations else other


def _subagent_of(step: Record) -> str | None:
    """Claude Code's sub-agents are steps of the main trajectory."""
    extra = mapping(step, "extra")
    return str(extra.get("agent_id") or "subagent") if extra.get("is_sidechain") else None


def _counts(metrics: Record) -> Record:
    extra = mapping(metrics, "extra")
    details = provider_counts(extra, ("cache_write_tokens", "reasoning_tokens"))
    # Harbor's converter for Gemini CLI counts `tool_tokens` in the output.
    return (
        billing_fields(extra)
        | unread_fields(extra, "metrics.extra", known=("tool_tokens",))
        | {
            "input_tokens": count(metrics, "prompt_tokens"),
            "output_tokens": count(metrics, "completion_tokens"),
            "cache_read_tokens": count(metrics, "cached_tokens"),
            "cache_write_tokens": details.get("cache_write_tokens"),
            "reasoning_tokens": details.get("reasoning_tokens"),
            "cost_usd": metrics.get("cost_usd"),
        }
    )


def _is_same_call(counts: Record, earlier: Record) -> bool:
    """Whether a step repeats an earlier usage. A real second request would have read what the first one cached."""
    if any(counts[name] != earlier[name] for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens")):
        return False
    has_same_output = counts["output_tokens"] == earlier["output_tokens"]
    return bool(counts["cache_write_tokens"] or (counts["cache_read_tokens"] and has_same_output))


def _exceeds(turn: Record, whole: str, part: str) -> bool:
    """Whether a count is too small to include one of its parts. The input includes cache reads as well."""
    read = (turn["cache_read_tokens"] or 0) if whole == "input_tokens" else 0
    return bool(turn[part]) and turn[whole] is not None and read <= turn[whole] < read + turn[part]


def _calls(step: Record, turn: int | None) -> tuple[list[Record], list[object]]:
    """Return a step's tool calls, and the text of the results that answer none of them.

    A result normally names its call. Results that do not, such as a terminal's output, answer the last calls.
    """
    rows, waiting, unnamed, unmatched = [], WaitingCalls(), [], []
    for call in objects(step, "tool_calls"):
        rows.append(call_row(call.get("function_name"), call.get("arguments"), turn=turn))
        waiting.add(call.get("tool_call_id"), rows[-1])
    for result in objects(mapping(step, "observation"), "results"):
        fields = result_fields(result.get("content")) | {"is_error": _error_flag(mapping(result, "extra"))}
        if result.get("source_call_id") is None:
            unnamed.append(fields)
        elif row := waiting.answered_by(result["source_call_id"]):
            row.update(fields)
        else:
            unmatched.append(fields)
    unanswered = [row for row in rows if "is_error" not in row]
    for row, fields in zip(reversed(unanswered), reversed(unnamed), strict=False):
        row.update(fields)
    unmatched += unnamed[: max(len(unnamed) - len(unanswered), 0)]
    return rows, [fields["result"] for fields in unmatched]


def _error_flag(extra: Record) -> bool | None:
    """ATIF has no such field, so converters write `is_error`, `tool_result_is_error` or `error` among the extras."""
    flags = [bool(value) for name, value in extra.items() if name == "error" or name.endswith("is_error")]
    return any(flags) if flags else None
