"""Line up the steps of two runs by their tool calls, and find where the runs part."""

import json
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import NamedTuple

from webmcp_stats.trace.timeline import Step, Timeline, ToolCall, parsed
from webmcp_stats.wording import counted


class Line(NamedTuple):
    """A step of each run, or None where a run has no counterpart. `difference` is empty where they agree."""

    steps: tuple[Step | None, ...]
    difference: str = ""
    is_parting: bool = False


def align(left: Timeline, right: Timeline) -> tuple[list[Line], str]:
    """The lines to show, and a sentence on where the runs part."""
    left_keys, right_keys = ([_key(step.tool_call) for step in run.steps if step.tool_call] for run in (left, right))
    # The common start is matched first, since the longest match may lie elsewhere and would hide it.
    start = len(list(takewhile(lambda keys: keys[0] == keys[1], zip(left_keys, right_keys, strict=False))))
    pairs: list[tuple[Step | None, Step | None]] = list(zip(left.steps[:start], right.steps[:start], strict=True))
    for between in _blocks(left.steps[start:-1], right.steps[start:-1], _key):
        for block in _blocks(*between, lambda call: call.tool):  # between equal calls, those of one tool pair up
            pairs += zip_longest(*block)

    is_comparable = left.knows_calls and right.knows_calls
    lines = [Line(pair, _difference(*pair) if is_comparable else "") for pair in pairs]
    answers_differ = None not in (left.answer, right.answer) and left.answer != right.answer
    lines.append(Line((left.steps[-1], right.steps[-1]), "different answers" if answers_differ else ""))
    if not is_comparable:
        return lines, "The runs cannot be lined up, because the source does not list the tool calls of both."
    parting = next((number for number, line in enumerate(lines) if line.difference), None)
    if parting is None:
        return lines, f"The log shows no difference in the runs' {counted(len(pairs), 'tool call')}."
    lines[parting] = lines[parting]._replace(is_parting=True)
    place = f"tool call {parting + 1}" if parting < len(pairs) else "the end"
    return lines, f"The runs part at {place}: {lines[parting].difference}."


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
