"""The fourth check: nothing that fills no column divides the runs as arms or tasks do.

If something did, runs that should be paired would not be, or different arms would be pooled as repeats.
"""

import json
import re
from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT, BadValue, typed
from webmcp_stats.loading.checking.factors import (
    MOST_ARMS,
    MOST_SETTINGS,
    factor_of,
    factors_of,
    finer_tasks,
    is_named_like_tasks,
    label_alike,
    likeliest_grid,
    likely_arms,
    likely_tasks,
    second_factors,
    slivers,
    splits_into_grid,
    subdivides,
)
from webmcp_stats.loading.checking.file_words import unexplained_words
from webmcp_stats.loading.checking.loaded_runs import CELL, ROWS_PREVIEWED, LoadedRuns
from webmcp_stats.loading.files.field_names import COMPARED_COLUMNS, JOIN, usual_meaning
from webmcp_stats.loading.files.places import MEANINGLESS_PARTS
from webmcp_stats.loading.own_files.reshaping import LIKE_AN_ARM, codes_of
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.wording import listed, some_of

_COUNTING_ID = re.compile(r"(?i)(r|run|trial|rep)?[-_ ]?\d+")  # such ids often start again in each arm
_NO_TASKS = "If the runs have no tasks, use columns={'task': None}."
_KEEP_THE_PATHS = "To keep these conditions from the paths, use columns={'condition': None}."
_NAME_THE_PARTS = f"Name the parts of the path. {_KEEP_THE_PATHS}"


class InferredCondition(Exception):
    """Only one field can be the condition, so the files should be read again with that field as the condition."""

    def __init__(self, field: str) -> None:
        self.field = field


def check_tasks_and_arms(runs: LoadedRuns) -> None:
    """Look for the tasks and the conditions, if no field fills them. Raises a `Question` or `InferredCondition`."""
    _check_candidates_agree(runs)
    unfilled = runs.hints.naming.unfilled
    lacks_tasks = not runs.has("task") and "task" not in unfilled
    if lacks_tasks:
        _check_no_unread_tasks(runs)
    elif runs.has("task") and "task" not in runs.hints.columns:
        _check_no_finer_tasks(runs)
    if runs.has_conditions_from_paths and "condition" not in unfilled:
        _check_no_unread_arms(runs)
        _check_paths_are_conditions(runs, lacks_tasks)
        _check_no_joined_labels(runs)


def _check_candidates_agree(runs: LoadedRuns) -> None:
    """Two fields that could each fill a column, such as `task_id` and `task_name`, must label the runs alike."""
    stated = {*runs.hints.columns, *runs.hints.naming.unfilled}
    for column in (name for name in COMPARED_COLUMNS if name not in stated and runs.has(name)):
        fields = [name for name in runs.extras if usual_meaning(name) == column]
        agreeing = [field for field in fields if _agree(runs, column, field)] if len(fields) > 1 else []
        # If none agrees, the column came from a field of that very name, which takes precedence.
        if agreeing and (other := next((field for field in fields if field not in agreeing), None)):
            raise Question(
                f"The fields {listed([repr(each) for each in fields])} could each be the column {column!r}, "
                f"but they disagree. Choose one, as in columns={{{column!r}: {other!r}}}."
            )


def _agree(runs: LoadedRuns, column: str, field: str) -> bool:
    ours, theirs = runs.table.select([column, field]).drop_null().columns
    if column != "passed":
        return not len(ours) or label_alike(codes_of(ours), codes_of(theirs))
    try:
        return bool(pc.all(pc.equal(ours, typed(theirs, "boolean"))).as_py() is not False)
    except BadValue:
        return True  # a field that holds no verdicts is no candidate


def _check_no_unread_tasks(runs: LoadedRuns) -> None:
    candidates, arms = list(runs.factors), runs.groups("condition", "model")
    ids = factor_of("the ids", runs.table["run_id"]) if runs.has_own_ids else None
    if ids and not all(map(_COUNTING_ID.fullmatch, ids.levels)):
        candidates.append(ids)
    if any(words := unexplained_words(runs)):
        names = pa.array([" ".join(each) or None for each in words]).take(runs.file_of_row)
        candidates += filter(None, [factor_of("the file names", names, is_stated=True)])
    candidates = [each for each in candidates if not (each.suggests_arms or each.has_a_baseline)]
    if arms.max() > 0 and (tasks := likely_tasks(candidates, arms)):
        raise Question(
            f"No field is read as the task, but the values of {tasks[0]} recur across the arms as tasks do. "
            f"Without tasks, runs cannot be paired. {_NO_TASKS}"
        )
    if grid := likeliest_grid(runs.factors):
        raise Question(
            f"No field is read as the task, but {grid[0]} and {grid[1]} form a grid as arms and tasks do. "
            f"Say which fields hold them. {_NO_TASKS}"
        )
    for factor in runs.factors:
        # With several arms, a field that has a value for each run or for each arm is not the task, whatever its name.
        groups_runs = arms.max() == 0 or (2 * factor.size <= runs.size and subdivides(factor.codes, arms))
        if factor.suggests_tasks and factor.words != ["id"] and groups_runs:
            raise Question(f"No field is read as the task, but {factor} may hold it. {_NO_TASKS}")


def _check_no_finer_tasks(runs: LoadedRuns) -> None:
    """A field called `task` may hold a benchmark's name, while another holds its questions."""
    names = [name for name in runs.extras if is_named_like_tasks(name) and usual_meaning(name) in (None, "task")]
    factors = factors_of({name: runs.table[name] for name in names})
    if factors and (finer := finer_tasks(factors, runs.groups("task"), runs.groups("condition", "model"))):
        raise Question(
            f"The field {finer[0]} divides each task, and its values occur in several arms. If it is the "
            f"task, use columns={{'task': {finer[0].name!r}}}. Otherwise name the field that is."
        )


def _check_no_unread_arms(runs: LoadedRuns) -> None:
    conditions = runs.groups("condition")
    named = [each for each in runs.factors if each.suggests_arms and not label_alike(each.codes, conditions)]
    arms = likely_arms(runs.factors, runs.groups(*CELL))
    if not arms and conditions.max() > 0:  # the paths may be batches, each with some of the arms
        arms = likely_arms(named, runs.groups("task", "model"))
    if not arms and runs.has("task"):  # one model may have been run in several ways, and the others in one
        known = runs.groups("condition", "model")
        arms = likely_arms([each for each in named if subdivides(each.codes, known)], runs.groups("task"))
    if not arms:
        return
    is_only_reading = len(arms) == 1 and conditions.max() == 0 and not runs.hints.naming.inferred
    if is_only_reading and arms[0].suggests_arms and arms[0].is_text and not arms[0].has_models:
        raise InferredCondition(arms[0].name)
    raise Question(
        f"No field is read as the condition, but {arms[0]} divides the runs as arms do. "
        "If no field holds the condition, use columns={'condition': None}."
    )


def _check_paths_are_conditions(runs: LoadedRuns, lacks_tasks: bool) -> None:
    """The paths that became conditions may name repeats or tasks instead."""
    conditions = sorted({source.place[0] for source in runs.own_sources if source.place})
    stripped = {name: MEANINGLESS_PARTS.sub("", name.lower()) for name in conditions if not name.isdecimal()}
    for text, count in Counter(stripped.values()).most_common(1):
        if count > 1:
            names = [repr(name) for name in stripped if stripped[name] == text]
            raise Question(
                f"The paths would make {some_of(names, 2)} different conditions, although they differ only in "
                f"a repeat, a time or an id. {_NAME_THE_PARTS}"
            )
    if len(conditions) > 1 and runs.has("task") and all(source.place for source in runs.own_sources):
        tasks, pairs = runs.count("task"), runs.count("condition", "task")
        if (pairs == len(conditions) > 2 and tasks > 1) or pairs == tasks > 2 * len(conditions):
            doubt = "no two of them share a task" if pairs == tasks else "each of them has only one task"
            raise Question(
                f"The paths would give the conditions {some_of(conditions, 3)}, but {doubt}. {_NAME_THE_PARTS}"
            )
        if small := slivers(arms := runs.groups("condition"), runs.groups("task")):
            raise Question(
                f"The path of {runs.path(int((arms == small[0]).argmax()))} would give a condition with far fewer runs "
                f"and tasks than another, so it may hold a pilot or a retry. Leave it out, or name the parts of the "
                f"path. {_KEEP_THE_PATHS}"
            )
    for separator in ("/", "__", "--", "_", "-") if lacks_tasks and len(conditions) > 3 else ():
        heads, _, tails = map(set, zip(*(name.partition(separator) for name in conditions), strict=True))
        if min(len(heads), len(tails)) > 1 and len(conditions) >= 0.7 * len(heads) * len(tails):
            raise Question(
                f"No field is read as the task, and the paths {some_of(conditions, 3)} have two parts that form "
                f"a grid as arms and tasks do. {_NAME_THE_PARTS}"
            )


def _check_no_joined_labels(runs: LoadedRuns) -> None:
    """Runs that seem to have a single arm may have labels such as "search-old" and "search-new"."""
    if runs.count("condition", "model") > 1 or "task" in runs.hints.columns:
        return
    for name in ["task"] if runs.has("task") else [each.name for each in runs.factors if each.is_text]:
        labels = pc.unique(runs.table[name].slice(0, ROWS_PREVIEWED)).drop_null().to_pylist()
        pattern, arms = splits_into_grid(labels) or ("", [])
        if pattern and (name != "task" or any(map(LIKE_AN_ARM.search, arms))):
            raise Question(
                f"No field is read as the condition, but {name!r} seems to join the arms ({some_of(arms, 3)}) to the "
                f"tasks. Load with columns={{'condition': None}}, and split it with data.derive({name}={pattern!r})."
            )


def check_file_names(runs: LoadedRuns) -> None:
    """Stop the load if files whose runs would be repeats of each other differ by a word in their names."""
    if "condition" in runs.hints.naming.unfilled or len(set(words := unexplained_words(runs))) < 2:
        return
    files = pd.DataFrame({"cell": runs.groups(*CELL), "file": runs.file_of_row}).drop_duplicates()
    # A word that occurs only once, as a random name does, cannot be an arm.
    uses = Counter(word for index in files["file"].tolist() for word in set(words[index]))
    recurring = [" ".join(word for word in each if uses[word] > 1) for each in words]
    files["words"] = codes_of(pa.array(recurring))[files["file"]]
    files = files.drop_duplicates(["cell", "words"])
    if len(clashing := files[files.duplicated("cell", keep=False)]):
        one, other = map(runs.path, clashing.index[clashing["cell"] == clashing["cell"].iloc[0]][:2])
        raise Question(
            f"{one} and {other} would be loaded as the same condition and task, but their names differ by a word. "
            "If that word is an arm or a model, mark it in the path with {condition} or {model}. "
            "If the files are repeats, use rows='runs'."
        )


def check_no_second_factor(runs: LoadedRuns) -> None:
    """No other field, such as a temperature, may vary within the cells, or their runs would be taken for repeats."""
    hints = runs.hints
    if "condition" in (*hints.columns, *hints.naming.unfilled) or hints.patterns:
        return
    fields = runs.unread | ({} if "provider" in hints.columns else {"provider": runs.table["provider"]})
    # Looking at the first rows spares a large table's measurements from being scanned.
    factors = factors_of({name: values for name, values in fields.items() if _has_few_values(values[:1000])})
    factors = [x for x in factors if not (runs.has("repeat") and label_alike(x.codes, runs.groups("repeat")))]
    if not factors or not (found := second_factors(factors, runs.groups(*CELL))):
        return
    name = found[0].name
    advice = (
        f"To keep it as a column, which analyses pool over unless it is in `by`, use columns={{{name!r}: {name!r}}}."
    )
    if field := _field_of_condition(runs):
        advice = f"To make it part of the condition, use columns={{'condition': {field + JOIN + name!r}}}. {advice}"
    if found[0].counts_up and not runs.has("repeat"):
        advice += f" If it numbers the repeats, use columns={{'repeat': {name!r}}}."
    raise Question(
        f"The field {found[0]} varies between runs of the same arm and task, so it may be a second factor. {advice}"
    )


def _has_few_values(values: pa.ChunkedArray) -> bool:
    return len(pc.unique(values)) <= (MOST_ARMS if values.type == TEXT else MOST_SETTINGS)


def _field_of_condition(runs: LoadedRuns) -> str | None:
    """The field that the conditions came from, or None if they came from paths or a dict of sources."""
    described = json.loads(runs.own_sources[0].read_as or "{}")
    field: str | None = described.get("fields", {}).get("condition")
    return field
