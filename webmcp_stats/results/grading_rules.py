"""Grading rules: checks of a run that need no code, and so fit in a study.toml."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from webmcp_stats.errors import OptionError, check_choice

Rule: TypeAlias = Mapping[str, str]

_KEYS = ("task", "tool", "result", "answer", "page")


def check_rule(name: str, rule: object) -> None:
    """Raise an `OptionError` unless `rule` is a valid rule with at least one requirement."""
    if not isinstance(rule, Mapping) or not rule.keys() - {"task"}:
        raise OptionError(f"Check {name!r} should be a rule with `answer`, `page`, `result` or `tool`, not {rule!r}.")
    for key, text in rule.items():
        check_choice(f"key of check {name!r}", key, _KEYS)
        if not isinstance(text, str) or not text or (key == "page" and text.isspace()):
            raise OptionError(f"In check {name!r}, `{key}` is {text!r}. Give some text.")


def follows_rule(
    rule: Rule, run: Mapping[str, Any], calls: Sequence[Mapping[str, Any]], answer: str | None
) -> bool | None:
    """Whether a run does all that the rule demands, or None if the rule is for another task.

    `run` has the run's `task` and its number of `tool_calls`, and may have the text of its `final_page`. Each call
    has `tool`, `result` and `is_error`. A `LookupError` is raised if the verdict depends on something that was not
    recorded.
    """
    if "task" in rule and str(run["task"]) != rule["task"]:
        return None
    if "page" in rule:
        if run.get("final_page") is None:
            raise LookupError("its final page was not recorded")
        if not _page_shows(run["final_page"], rule["page"]):
            return False
    if "answer" in rule and answer is None:
        raise LookupError("its answer was not recorded")
    if rule.get("answer", "") not in (answer or ""):
        return False
    if not rule.keys() & {"tool", "result"}:
        return True
    if not calls and run.get("tool_calls") != 0:
        raise LookupError("its calls were not recorded")
    of_tool = [call for call in calls if rule.get("tool", call["tool"]) == call["tool"]]
    if any(rule.get("result", "") in (call["result"] or "") for call in of_tool):
        return True
    if any(call["result"] is None and not call["is_error"] for call in of_tool):
        raise LookupError("the text of its results was not recorded")
    return False


def _page_shows(page: str, text: str) -> bool:
    """Spacing is ignored, since it depends on the page's layout. Numbers match whole: "1 item" is not in "11 items"."""
    words = text.split()
    before = r"(?<!\d)(?<!\d[.,])" if words[0][0].isdigit() else ""
    after = r"(?![.,]?\d)" if words[-1][-1].isdigit() else ""
    return re.search(before + r"\s+".join(map(re.escape, words)) + after, page) is not None
