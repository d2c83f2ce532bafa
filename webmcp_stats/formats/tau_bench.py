"""The trajectories of tau-bench, and the simulations of tau2-bench in one file or in a folder."""

import re
from collections.abc import Iterator

from webmcp_stats.dataset.spelling import as_number, as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, NotRuns, Run
from webmcp_stats.loading.logs.message_rows import MessageRows
from webmcp_stats.loading.logs.siblings import loaded_with, record_of
from webmcp_stats.loading.logs.tool_rows import call_row
from webmcp_stats.parsing.record_fields import Record, count, error_text, mapping, objects, parsed_field
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.provider_usage import provider_counts

_OUTCOME = {"task_id", "trial", "reward"}
_SIMULATION = {"task_id", "termination_reason", "start_time", "id"}
_PASS_TOLERANCE = 1e-6
_LIMITS = {
    "max_steps": "turns",
    "timeout": "time",
    "too_many_errors": "errors",
    "context_window_exceeded": "context",
}
# tau2 gives these endings a reward of 0, although the simulated customer or the harness was at fault.
_NOT_THE_AGENTS_FAULT = ("user_error", "unexpected_error")
# The two ways in which tau-bench names its files. The model is recorded nowhere else.
_FILE_NAMES = (
    re.compile(r"(?P<model>.+?)-(?P<suite>airline|retail)\b"),
    re.compile(r"(?:tool-calling|act|react|few-shot)-(?P<model>.+)-\d\.\d+_range"),
)


class TauBench(Format):
    """A trial of a task is a run. The simulated customer's tokens and cost are not the agent's."""

    name = "tau-bench"

    def recognises(self, file: File) -> bool:
        first = file.first
        if "task_id" not in first:
            return _is_results(first)
        return first.keys() == _OUTCOME or {"reward", "traj"} <= first.keys() or first.keys() >= _SIMULATION

    def read(self, file: File) -> Iterator[Item]:
        named = next((match.groupdict() for pattern in _FILE_NAMES if (match := pattern.match(file.stem))), {})
        for record in file.records():
            if _is_results(record):
                for item in _results(record, file):
                    if isinstance(item, Run) and file.stem == "results":  # then its folder names the experiment
                        item.fields["condition"] = file.place_name(with_stem=False)
                    yield item
            elif record.keys() >= _SIMULATION:
                yield _simulation_in_folder(record, file)
            else:
                yield _trajectory(record, named)


def _is_results(record: Record) -> bool:
    info = record.get("info")
    has_layout = "simulations" in record or "simulation_index" in record
    return isinstance(info, dict) and (has_layout or ("tasks" in record and "agent_info" in info))


def _has_folder_layout(record: Record) -> bool:
    return _is_results(record) and not record.get("simulations")


def _results(results: Record, file: File) -> Iterator[Item]:
    """In the folder layout, the results hold only an index, and each simulation has a file of its own."""
    info, inline = mapping(results, "info"), objects(results, "simulations")
    yield from (_simulation(simulation, info) for simulation in inline)
    if inline:
        return
    unread = {entry["id"]: entry for entry in objects(results, "simulation_index")}
    for other in file.siblings("simulations/*.json"):
        simulation = record_of(other)
        unread.pop(simulation.get("id"), None)
        yield _simulation(simulation, info)
    yield from (_simulation(entry | {"reward_info": entry}, info) for entry in unread.values())
    if unread:
        yield Note(f"{len(unread):,} of its simulations have no file, so their tokens and calls are unknown")


def _simulation_in_folder(simulation: Record, file: File) -> Run:
    results = file.sibling("../results.json")
    is_in_folder = file.folders[-1:] == ("simulations",)
    if is_in_folder and (owner := loaded_with(results, '"info"')) and _has_folder_layout(owner.first):
        raise NotRuns(f"it is part of {owner.path}")
    run = _simulation(simulation, mapping(results.first if results else {}, "info"))
    if is_in_folder:
        run.fields["condition"] = file.place_name(labels=["simulations"], with_stem=False)
    return run


def _trajectory(record: Record, named: Record) -> Run:
    info = mapping(record, "info")
    fields = named | _outcome(record, parsed_field(record, "reward", as_number), info.get("error"))
    is_capped = "reward_info" in info and info["reward_info"] is None
    fields |= {"limit": "turns" if is_capped else None, "user_cost_usd": info.get("user_cost")}
    return _with_conversation(record, fields, objects(record, "traj"))


def _simulation(simulation: Record, info: Record) -> Run:
    ending = simulation.get("termination_reason")
    reward = parsed_field(mapping(simulation, "reward_info"), "reward", as_number)
    fields = _outcome(simulation, reward, ending if ending == "infrastructure_error" else None) | {
        "run_id": simulation.get("id"),
        "suite": mapping(info, "environment_info").get("domain_name"),
        "model": mapping(info, "agent_info").get("llm"),
        "limit": _LIMITS.get(str(ending)),
        "disruption": Disruption.ENVIRONMENT_ERROR.value if ending in _NOT_THE_AGENTS_FAULT else None,
        "cost_usd": simulation.get("agent_cost") or None,  # tau2 writes 0 for a model whose price it does not know
        "duration_s": simulation.get("duration"),
        "recorded_at": simulation.get("start_time"),
        "user_cost_usd": simulation.get("user_cost") or None,
    }
    policy = simulation.get("policy") or mapping(info, "environment_info").get("policy")
    run = _with_conversation(simulation, fields, objects(simulation, "messages"), policy)
    return run._replace(has_unique_id=bool(simulation.get("id")))


def _outcome(record: Record, reward: float | None, error: object) -> Record:
    if reward is not None and not 0 <= reward <= 1 + _PASS_TOLERANCE:
        raise DataError(f"its reward of {reward:g} is not between 0 and 1. Correct it, or remove it if it is a total.")
    trial, score = count(record, "trial"), None if error else reward
    return {
        "task": record["task_id"],
        "repeat": None if trial is None else trial + 1,
        "passed": None if score is None else abs(score - 1) <= _PASS_TOLERANCE,
        "score": score,
        "error": error_text(error) if error else None,
    }


def _with_conversation(record: Record, fields: Record, messages: list[Record], policy: object = None) -> Run:
    """Call ids repeat within a run, so a result answers the oldest call that is still waiting.

    tau2 does not log the system prompt, but only the `policy` that makes up most of it.
    """
    calls: list[Record] = []
    turns: list[Record] = []
    waiting: list[Record] = []
    said, unscripted, answer = MessageRows(calls), _unscripted(messages), None
    said.add("system", policy if messages else None)
    for message in messages[: len(messages) - len(unscripted)]:
        said.add_chat(message)
    for outer in unscripted:
        for message in objects(outer, "tool_messages") or [outer]:
            role, content, usage = message.get("role"), message.get("content"), mapping(message, "usage")
            if role == "assistant" or usage:
                labels = {"role": "agent" if role == "assistant" else "user", "cost_usd": message.get("cost") or None}
                turns.append(provider_counts(usage) | labels)
            if role == "user":
                said.add("user", content, len(turns) if usage else None)
                for call in objects(message, "tool_calls"):  # tau2's customer has tools of its own
                    said.add("user", f"[calls {call.get('name')} with {as_text(call.get('arguments'))}]")
            elif role == "tool" and message.get("requestor") == "user":
                said.add("environment", content)
            else:
                said.add_chat(message, len(turns))
            if role == "assistant":
                functions = [mapping(call, "function") or call for call in objects(message, "tool_calls")]
                waiting = [call_row(each["name"], each.get("arguments"), turn=len(turns)) for each in functions]
                calls += waiting
                answer = None if functions else content or None
            elif role == "tool" and waiting and message.get("requestor") != "user":
                is_error = bool(message.get("error")) or str(content).startswith("Error")
                waiting.pop(0).update(result=content, is_error=is_error)
    # The customer ends a finished conversation. After any other ending, the agent's last message is not its answer.
    was_cut_short = fields["limit"] or fields["error"] or fields.get("disruption")
    fields |= {"tool_calls": len(calls) if messages else None, "final_response": None if was_cut_short else answer}
    return Run(fields, record, calls, turns, messages=said.rows)


def _unscripted(messages: list[Record]) -> list[Record]:
    """tau2 opens with a scripted greeting in the agent's name, or with a task's history. Neither has a usage."""
    first_metered = next((index for index, message in enumerate(messages) if message.get("usage")), None)
    if first_metered is not None and any(each.get("usage") for each in messages if each.get("role") == "assistant"):
        return messages[first_metered:]
    is_greeting = bool(messages) and messages[0].get("role") == "assistant" and not messages[0].get("tool_calls")
    return messages[1:] if is_greeting else messages
