"""Line up the steps of two runs by their tool calls, and find where the runs diverge."""

import json
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.trace.timeline import Step, Timeline, ToolCall
from webmcp_stats.wording import counted

_STEPS_LOOKED_AHEAD = 4


class Line(NamedTuple):
    """A step of each run, or None where a run has no counterpart. `difference` is empty where they agree."""

    steps: tuple[Step | None, ...]
    difference: str = ""
    is_parting: bool = False


def align(left: Timeline, right: Timeline) -> tuple[list[Line], str]:
    """The lines to show, and a summary of where the runs first differ."""
    is_comparable = left.knows_calls and right.knows_calls
    pairs = _paired_calls(*([step for step in run.steps if step.tool_call] for run in (left, right)))
    lines = [Line(pair, _difference(*pair) if is_comparable else "") for pair in pairs]
    endings = (left.steps[-1], right.steps[-1])
    lines.append(Line(endings, _difference_of_answers(left, right)))
    parting = next((number for number, line in enumerate(lines) if line.difference), None)
    if not is_comparable:
        summary = "The runs cannot be lined up, because the source does not list the tool calls of both."
    elif parting is None:
        summary = f"The log shows no difference in the runs' {counted(len(pairs), 'tool call')}."
    else:
        lines[parting] = lines[parting]._replace(is_parting=True)
        place = f"tool call {parting + 1}" if parting < len(pairs) else "the end"
        summary = f"The runs diverge at {place}: {lines[parting].difference}."
    lines = list(_with_messages(lines, deque(left.steps), deque(right.steps)))
    return lines, summary + _earlier_difference(lines)


def _paired_calls(left: list[Step], right: list[Step]) -> list[tuple[Step | None, Step | None]]:
    left_keys, right_keys = ([_key(step.tool_call) for step in steps if step.tool_call] for steps in (left, right))
    # The common start is matched first, since the longest match may lie elsewhere and would hide it.
    start = len(list(takewhile(lambda keys: keys[0] == keys[1], zip(left_keys, right_keys, strict=False))))
    pairs: list[tuple[Step | None, Step | None]] = list(zip(left[:start], right[:start], strict=True))
    for between in _blocks(left[start:], right[start:], _key):
        for block in _blocks(*between, lambda call: call.tool):  # between equal calls, those of one tool pair up
            pairs += zip_longest(*block)
    return pairs


def _with_messages(lines: list[Line], left: deque[Step], right: deque[Step]) -> Iterator[Line]:
    """Put each run's messages before the line that holds its next step. Messages of one role share a line."""
    for line in lines:
        while any(
            step is not None and step is not side[0] for step, side in zip(line.steps, (left, right), strict=True)
        ):
            yield Line(_next_messages(left, right))
        for step, side in zip(line.steps, (left, right), strict=True):
            if step is not None:
                side.popleft()
        yield line


def _next_messages(left: deque[Step], right: deque[Step]) -> tuple[Step | None, Step | None]:
    """Take the next message of both runs if their roles match, or else the one whose match is further away."""
    left_roles, right_roles = list(_coming_roles(left)), list(_coming_roles(right))
    if left_roles[:1] == right_roles[:1]:
        return left.popleft(), right.popleft()
    left_waits = not left_roles or (
        bool(right_roles) and _distance(left_roles[0], right_roles) < _distance(right_roles[0], left_roles)
    )
    return (None, right.popleft()) if left_waits else (left.popleft(), None)


def _coming_roles(steps: deque[Step]) -> Iterator[str]:
    """The roles of the next few messages, up to the next tool call."""
    for step in islice(steps, _STEPS_LOOKED_AHEAD):
        if step.message is None:
            return
        yield step.message.role


def _distance(role: str, roles: list[str]) -> int:
    return roles.index(role) if role in roles else _STEPS_LOOKED_AHEAD


def _earlier_difference(lines: list[Line]) -> str:
    """Messages are seldom equal word for word, so they are not highlighted, and only the first difference is named."""
    for number, line in enumerate(filter(_has_message, takewhile(lambda line: not line.is_parting, lines)), 1):
        left, right = (step and step.message for step in line.steps)
        if left != right:
            return f" Their conversations differ from message {number} on."
    return ""


def _has_message(line: Line) -> bool:
    return any(step and step.message for step in line.steps)


def _difference_of_answers(left: Timeline, right: Timeline) -> str:
    if (left.answer and right.why_no_answer) or (right.answer and left.why_no_answer):
        return f"only the {'first' if left.answer else 'second'} run has an answer"
    return "different answers" if None not in (left.answer, right.answer) and left.answer != right.answer else ""


def _blocks(
    left: list[Step], right: list[Step], key: Callable[[ToolCall], Hashable]
) -> Iterator[tuple[list[Step], list[Step]]]:
    """Both lists, cut into stretches whose keys match and the stretches between those."""
    left_keys, right_keys = ([key(step.tool_call) for step in steps if step.tool_call] for steps in (left, right))
    for _, i, i_end, j, j_end in SequenceMatcher(None, left_keys, right_keys).get_opcodes():
        yield left[i:i_end], right[j:j_end]


def _key(call: ToolCall) -> tuple[str, str]:
    """Arguments are the same whatever their order and spacing."""
    return call.tool, json.dumps(parsed(call.arguments), sort_keys=True)


def _difference(left_step: Step | None, right_step: Step | None) -> str:
    left, right = (step.tool_call if step else None for step in (left_step, right_step))
    if left is None or right is None:
        return f"only the {'first' if left else 'second'} run makes this call"
    if left.tool != right.tool:
        return "different tools"
    if None not in (left.arguments, right.arguments) and _key(left) != _key(right):
        return "different arguments"
    compared = [(left.response, right.response), (left.size, right.size), (left.is_error, right.is_error)]
    return "different responses" if any(None not in pair and pair[0] != pair[1] for pair in compared) else ""
