"""Choose the entries of `columns` that say where a suggested call finds the measurements."""

from collections import Counter
from typing import Any

from webmcp_stats.dataset.conform import BadValue, conform
from webmcp_stats.loading.checking.factors import is_named_like_tasks, label_alike
from webmcp_stats.loading.files.field_names import COMPARED_COLUMNS, usual_meaning
from webmcp_stats.loading.own_files.reshaping import (
    LIKE_A_MODEL,
    LIKE_AN_ARM,
    STATISTIC,
    codes_of,
    named_like_arms,
    repeated_measurements,
)
from webmcp_stats.loading.own_files.structure import one_of_each_shape, record_profile, spread
from webmcp_stats.loading.surveying.suggestion import FROM_COLUMN_NAMES, Label, Suggestion
from webmcp_stats.schema import TABLES

_VERDICT_WORDS = frozenset({"ok", "valid", "completed", "task_completed", "exact_match", "passed_all", "all_passed"})


def choose_measurements(call: Suggestion) -> None:
    _free_misfits(call)
    _map_nested_fields(call)
    _choose_among_rivals(call)
    if call.filled_by.keys().isdisjoint({"tokens", "input_tokens"}) and call.kind.profile.measurements:
        _map_model_calls(call)


def _free_misfits(call: Suggestion) -> None:
    """A field whose name suggests one of our columns, but whose values do not fit it, stays the user's own."""
    for column, field in list(call.filled_by.items()):
        if field in call.fields and column not in call.columns and not _fits(column, call.fields[field]):
            call.columns[column] = None
            del call.filled_by[column]
            call.notes.append(f"The values of {field!r} do not fit {column!r}, so it stays a column of its own.")


def _map_nested_fields(call: Suggestion) -> None:
    """Fill an empty column from a field such as `result.passed`, if there is only one."""
    for column in ("passed", "score", "cost_usd", "tokens", "input_tokens", "output_tokens", "duration_s"):
        if column in call.filled_by or column in call.columns:
            continue
        fields = [name for name in call.fields if usual_meaning(name.rpartition(".")[2]) == column]
        if column == "passed" and not fields:
            fields = [name for name in call.fields if name.lower() in _VERDICT_WORDS]
        if len(fields) == 1 and _fits(column, call.fields[fields[0]]) and not STATISTIC.search(fields[0]):
            call.columns[column] = call.filled_by[column] = fields[0]


def _choose_among_rivals(call: Suggestion) -> None:
    """If fields such as `task_id` and `task_name` disagree, `load` must be told which to take."""
    for column in filter(call.filled_by.__contains__, COMPARED_COLUMNS):
        rivals = [values for name, values in (call.fields | call.outer).items() if usual_meaning(name) == column]
        if not all(label_alike(codes_of(rivals[0]), codes_of(other)) for other in rivals[1:]):
            call.columns.setdefault(column, call.filled_by[column])


def _map_model_calls(call: Suggestion) -> None:
    """A list whose items have tokens but no task lists the run's model calls."""
    for record in one_of_each_shape(spread([entry.record for entry in call.kind.entries])).values():
        for name, items in record.items():
            if type(items) is list and items and type(items[0]) is dict:
                columns = record_profile(items[0], call.hints.naming).columns
                if "input_tokens" in columns and "task" not in columns:
                    call.columns.setdefault("turns", name)


def read_as_wide(call: Suggestion) -> bool:
    """If each record seems to hold several runs in its columns, add the patterns that read them and return True."""
    if call.hints.patterns or call.hints.rows or "condition" in call.filled_by:
        return False
    repeated = {
        column: (before, after, values)
        for column, (before, after, values) in repeated_measurements(tuple(call.fields)).items()
        if all(_fits(column, call.fields[f"{before}{value}{after}"]) for value in values)
    }
    if not repeated:
        return not call.measurements and _read_column_per_arm(call)
    is_measured = call.measurements or call.kind.profile.measurements - call.columns.keys()
    names_a_baseline = any(LIKE_AN_ARM.search(value) for _, _, values in repeated.values() for value in values)
    before, after, values = max(repeated.values(), key=lambda each: len(each[2]))
    # Objects inside the records are a kind of their own.
    objects = {name for entry in call.kind.entries[:1] for name, value in entry.record.items() if type(value) is dict}
    is_nested = any(f"{before}{value}{after}".partition(".")[0] in objects for value in values)
    if is_nested or (is_measured and not names_a_baseline):
        return False
    parts, labels, sizes = _named_parts(values, has_tasks="task" in call.filled_by)
    call.labels |= {column: Label(FROM_COLUMN_NAMES, size) for column, size in sizes.items()}
    for column, (start, end, found) in repeated.items():
        if set(labels) <= set(found):
            call.columns.setdefault(column, f"{start}{parts}{end}")
    for ending in _common_endings(list(call.fields), labels, after[:1]) if not before else ():
        if f"{parts}{ending}" not in call.columns.values() and ending[1:] not in TABLES["runs"]:
            call.columns.setdefault(ending[1:], f"{parts}{ending}")
    if "condition" in sizes and "task" not in sizes:
        _take_rows_as_tasks(call)
    call.notes.append(f"Each record holds {len(labels):,} runs in its columns.")
    call.size *= len(labels)
    return True


def _named_parts(values: list[str], has_tasks: bool) -> tuple[str, list[str], dict[str, int]]:
    """Write named parts for the text that varies between column names.

    Numbers are repeats. Texts that split into a grid are tasks and arms, and other texts are arms. Also returns the
    texts that the parts match, and the number of arms and of tasks.
    """
    if all(map(str.isdecimal, values)):
        return "{repeat}", values, {}
    for separator in "" if has_tasks else "_-. ":
        tails: dict[str, set[str]] = {}
        for head, _, tail in (value.partition(separator) for value in values):
            tails.setdefault(head, set()).add(tail)
        usual, count = Counter(frozenset(each) for each in tails.values()).most_common(1)[0]
        if count > 1 and len(usual) > 1 and "" not in usual:
            heads = [head for head in tails if tails[head] == usual]
            first, second = ("task", "condition") if len(heads) >= len(usual) else ("condition", "task")
            parts = f"{{{first}:{'|'.join(heads)}}}{separator}{{{second}:{'|'.join(sorted(usual))}}}"
            labels = [f"{head}{separator}{tail}" for head in heads for tail in sorted(usual)]
            return parts, labels, {first: len(heads), second: len(usual)}
    return "{condition}", values, {"condition": len(values)}


def _common_endings(names: list[str], labels: list[str], separator: str) -> list[str]:
    """The endings, such as "_attempts", that follow each of the labels in some column's name."""
    first = labels[0]
    longer = tuple(label + separator for label in labels[1:] if label.startswith(first))
    endings = [x.removeprefix(first) for x in names if x.startswith(first + separator) and not x.startswith(longer)]
    return [ending for ending in endings if all(label + ending in names for label in labels)]


def _read_column_per_arm(call: Suggestion) -> bool:
    """Read a table that has a row for each task, and a column of bare verdicts or numbers for each arm."""
    if not (named := named_like_arms(call.fields)):
        return False
    column = "passed" if _fits("passed", call.fields[named[0]]) else "value"
    arms = [
        name
        for name, values in call.fields.items()
        if not usual_meaning(name) and not is_named_like_tasks(name) and _fits(column, values)
    ]
    if named[0] not in arms or len(arms) < 2 or set("{}|") & set("".join(arms)):
        return False
    role = "model" if LIKE_A_MODEL.search(named[0]) else "condition"
    call.columns[column] = f"{{{role}}}" if arms == list(call.fields) else f"{{{role}:{'|'.join(arms)}}}"
    call.labels[role] = Label(FROM_COLUMN_NAMES, len(arms))
    _take_rows_as_tasks(call)
    call.notes.append("Each record holds a run for each arm.")
    filled_cells = sum(value is not None for name in arms for value in call.fields[name])
    call.size = round(call.size * filled_cells / call.n_rows)
    return True


def _take_rows_as_tasks(call: Suggestion) -> None:
    """In a wide table, a field that has a different value in each row names the task."""
    if "task" in call.codes:
        call.describe("task", call.filled_by["task"])
        return
    for factor in call.free_factors():
        is_an_id = factor.size == call.n_rows and (factor.name in call.fields or factor.name in call.keys)
        if is_an_id and (factor.suggests_tasks or (factor.is_text and not factor.suggests_repeats)):
            call.assign("task", factor)
            return


def _fits(column: str, values: list[Any]) -> bool:
    """Whether the values are valid in one of our columns. `value` takes numbers, and any other column anything."""
    try:
        conform("runs", {"score" if column == "value" else column: values}, len(values))
    except BadValue:
        return False
    return True
