"""Score each suggested call by how likely its records are to be the runs. The scores only order the survey's rows."""

import math
from itertools import product

import numpy as np

from webmcp_stats.loading.files.field_names import MEASUREMENTS
from webmcp_stats.loading.own_files.reshaping import STATISTIC
from webmcp_stats.loading.own_files.structure import RUN_LISTS
from webmcp_stats.loading.surveying.suggestion import FROM_PATHS, ROLES, Suggestion

_MOST_CHECKS = 12  # of one run, on average


def scores_of(calls: list[Suggestion]) -> dict[Suggestion, float]:
    scores = {call: _score_alone(call) for call in calls}
    # The steps or checks of a run rank below that run, and count in its favour.
    for inner in sorted(calls, key=lambda call: -len(call.kind.steps)):
        if runs := [outer for outer in calls if _is_part_of(inner, outer)]:
            for outer in runs:
                if {"task", "condition"} & inner.labels.keys() <= outer.labels.keys():
                    scores[outer] = max(scores[outer], scores[inner])
            scores[inner] -= 4
    # If each row has an arm and a task already, its repeated columns are more likely to be metrics than arms.
    for wide, plain in product(calls, repeat=2):
        if wide.is_wide and wide is not plain and wide.kind is plain.kind:
            roles = plain.labels.keys()
            margin = 0.1 if roles >= {"condition", "task"} else -1 if roles >= {"model", "task"} else -3
            scores[plain] = scores[wide] + margin
    # Other groups of the same files rank beside the kinds that they were made from.
    for call in (each for each in calls if each.kind.made_from):
        wholes = [each for each in calls if each.kind in call.kind.made_from]
        whole = max(wholes, key=lambda each: (each.is_wide == call.is_wide, scores[each]))
        if len(call.kind.made_from) > 1:
            scores[call] = scores[whole] - 0.1
        else:
            margin = 1 if _has_its_own_arms(call, whole) else -1
            scores[call] = scores[whole] + margin + math.log10(call.n_rows / whole.n_rows)
    return scores


def _has_its_own_arms(part: Suggestion, whole: Suggestion) -> bool:
    """Whether some files compare several arms, none of which occurs in the other files. Only fields can show that."""
    roles = [
        role for role in ("condition", "model") if role in whole.labels and whole.labels[role].origin != FROM_PATHS
    ]
    arms, is_inside = whole.groups(*roles), np.array([file in part.kind.files for file in whole.file_of_row])
    return len(np.unique(arms[is_inside])) > 1 and not np.isin(arms[is_inside], arms[~is_inside]).any()


def _score_alone(call: Suggestion) -> float:
    """Many records with measurements, tasks and arms score highest."""
    if call.kind.format:  # one or two logs may be strays among the results
        return 20.0 if call.size > 2 else 7.0 if call.size else -20.0
    measured = call.measurements | {name for name, field in call.columns.items() if field} & MEASUREMENTS
    has_numbers = any(isinstance(value, int | float) for values in call.fields.values() for value in values[:3])
    return (
        min(len(measured), 3)
        + ("passed" in measured or "score" in measured)
        + 1.5 * call.has_several("task")
        + 1.5 * (call.has_several("condition") or call.has_several("model"))
        + 1.2 * math.log10(min(max(call.size, 1), 3000))
        + 0.5 * math.log10(max(len(call.fields), 1))
        - 3 * _likeness_to_summaries(call)
        - 2 * (not has_numbers)
        - 2 * (call.size < 3)
        - 4 * call.is_listed_in_part
    )


def _likeness_to_summaries(call: Suggestion) -> float:
    """From 0 to 1, which means that at least a quarter of the fields are named like statistics."""
    return min(1, 4 * sum(bool(STATISTIC.search(name)) for name in call.fields) / max(len(call.fields), 1))


def _is_part_of(inner: Suggestion, outer: Suggestion) -> bool:
    """Whether the inner records lie inside the outer ones, and seem to be their steps or checks."""
    steps, above = inner.kind.steps, outer.kind.steps
    if len(above) >= len(steps) or steps[: len(above)] != above or inner.kind.files.keys().isdisjoint(outer.kind.files):
        return False
    is_called_runs = any(step.path in (*RUN_LISTS, "attempts", "results") for step in steps[-2:-1])
    if is_called_runs or inner.kind.other_paths or "task" in inner.kind.profile.columns or outer.size <= 2:
        return False
    return _looks_like_runs(outer) or (_may_be_checks(inner, outer) and inner.size <= _MOST_CHECKS * outer.size)


def _looks_like_runs(call: Suggestion) -> bool:
    has_verdict = type((call.values("passed") or [None])[0]) is bool
    signs = call.measurements | call.kind.profile.columns & {"task"}
    return has_verdict or "turns" in call.columns or (len(signs) > 1 and _likeness_to_summaries(call) < 0.5)


def _may_be_checks(inner: Suggestion, outer: Suggestion) -> bool:
    """Checks spend nothing, and have no label that the outer records lack."""
    labels = {inner.columns.get(name) or inner.filled_by.get(name) for name in (*ROLES, "repeat", "run_id")}
    adds_no_label = labels.isdisjoint(inner.fields) or {"condition", "task"} <= outer.labels.keys()
    return adds_no_label and inner.measurements <= {"passed", "score"} and "turns" not in inner.columns
