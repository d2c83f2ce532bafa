"""Choose the fields, keys and parts of the paths that give a suggested call its models, tasks and conditions."""

import re

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.checking.factors import (
    Factor,
    factor_of,
    finer_tasks,
    label_alike,
    likeliest_grid,
    likely_arms,
    likely_tasks,
    second_factors,
    splits_into_grid,
    subdivides,
)
from webmcp_stats.loading.files.field_names import JOIN, MEASUREMENTS, usual_meaning
from webmcp_stats.loading.own_files.reshaping import LIKE_AN_ARM, codes_of, combined
from webmcp_stats.loading.surveying.choose_rows import step_counter
from webmcp_stats.loading.surveying.suggestion import ROLES, Suggestion
from webmcp_stats.wording import some_of

_MOST_REPEATS, _MOST_NAMES = 100, 8


def choose_labels(call: Suggestion) -> None:
    for column in call.codes:
        call.describe(column, call.filled_by[column])
    _choose_models(call)
    if call.is_open("task"):
        _choose_tasks(call)
    other_arms = _choose_conditions(call)
    _prefer_finer_tasks(call)
    for factor in call.free_factors():
        if factor.is_stated:
            _name_remaining_part(call, factor)
    _note_joined_labels(call)
    _settle_second_factors(call)
    free = {factor.name for factor in call.free_factors()}
    _note_alternatives(call, [factor for factor in other_arms if factor.is_text and factor.name in free], "arms")


def _choose_models(call: Suggestion) -> None:
    for factor in call.free_factors():
        is_labelled_so = factor.is_stated or "model" in factor.words
        if call.is_open("model") and is_labelled_so and factor.has_models and factor.size < call.n_rows:
            call.assign("model", factor)


def _choose_tasks(call: Suggestion) -> None:
    arms = call.groups("condition", "model")
    free = [factor for factor in call.free_factors() if not _is_a_counter_in_the_paths(call, factor)]
    ids = factor_of(call.filled_by["run_id"], values) if (values := call.values("run_id")) else None
    if ids and ids.is_text and not ids.suggests_repeats and 2 * ids.size <= call.n_rows:
        free.append(ids)
    tasks = [x for x in likely_tasks(free, arms) if not _names_experiments(call, x)] if arms.max() > 0 else []
    if call.is_open("condition"):  # with only the model known, a factor that recurs across the models may be the arms
        tasks = [x for x in tasks if not (x.has_a_baseline or x.suggests_arms)]
        if not tasks and (grid := likeliest_grid(free)) and not _names_experiments(call, grid[1]):
            _assign_arms(call, grid[0])
            tasks = [grid[1]]
    if not tasks and arms.max() == 0:
        tasks = [x for x in free if x.suggests_tasks and not x.is_stated and usual_meaning(x.name) != "run_id"]
    if tasks:
        call.assign("task", tasks[0])
    _note_alternatives(call, tasks[1:], "tasks")


def _choose_conditions(call: Suggestion) -> list[Factor]:
    """Returns the other factors that could be the arms."""
    free = [x for x in call.free_factors() if not (_is_a_counter_in_the_paths(call, x) or _is_an_id(call, x))]
    arms = likely_arms(free, call.groups("task", "model"))
    if not call.is_open("condition"):
        return arms
    if "task" not in call.codes:  # without tasks there is no grid to go by
        in_paths = [factor for factor in free if _is_written_in_the_paths(call, factor)]
        finer = [x for x in in_paths if not (arms and subdivides(arms[0].codes, x.codes))][:1]
        arms = finer + [factor for factor in arms if not any(label_alike(factor.codes, x.codes) for x in finer)]
    if arms:
        _assign_arms(call, arms[0])
    elif "task" in call.codes and "model" in call.codes:
        # One model may have been run in several ways, and the others in one.
        named = [x for x in call.free_factors() if x.suggests_arms and subdivides(x.codes, call.codes["model"])]
        if found := likely_arms(named, call.groups("task")):
            call.assign("condition", found[0])
    return arms[1:]


def _is_written_in_the_paths(call: Suggestion, factor: Factor) -> bool:
    """Whether a field groups the records, and the author also put its value in the path of each record's file."""
    if not factor.is_text or factor.suggests_tasks or factor.suggests_repeats or 2 * factor.size > call.n_rows:
        return False
    values = call.fields.get(factor.name) or call.outer.get(factor.name)
    return values is not None and all(str(x) in file.path for x, file in zip(values, call.file_of_row, strict=True))


def _assign_arms(call: Suggestion, factor: Factor) -> None:
    call.assign("model" if factor.has_models and call.is_open("model") else "condition", factor)


def _prefer_finer_tasks(call: Suggestion) -> None:
    """A field called `task` may hold a benchmark's name, while another holds its questions."""
    if "task" in call.filled_by and "task" not in call.columns:
        fields = [factor for factor in call.free_factors() if not factor.is_stated]
        finer = finer_tasks(fields, call.codes["task"], call.groups("condition", "model"))
        if finer and not subdivides(call.codes["task"], finer[0].codes):
            call.assign("task", finer[0])
        elif finer and call.filled_by["task"] in call.fields:  # `load` would ask which of them is the task
            call.columns["task"] = call.filled_by["task"]


def _name_remaining_part(call: Suggestion, factor: Factor) -> None:
    """Find a column for a level of keys, or for a part of the paths that still tells runs apart."""
    is_key, cells = factor.name not in call.path_parts, call.groups(*ROLES)
    divides_cells = subdivides(factor.codes, cells)
    has_no_condition, has_tasks = call.is_open("condition"), "task" in call.codes
    is_unique = factor.size == call.n_rows
    if factor.suggests_repeats or _is_a_counter_in_the_paths(call, factor):
        tells_runs_apart = combined([cells, factor.codes], call.n_rows).max() + 1 == call.n_rows or step_counter(call)
        if call.is_open("repeat") and has_tasks and tells_runs_apart and factor.size <= _MOST_REPEATS:
            call.assign("repeat", factor)
        elif is_key and (is_unique or call.is_open("repeat")):
            call.part_names[factor.name] = "run_id" if is_unique else "repeat"
    elif factor.has_times and (is_key or factor.size < len(call.files) or (has_no_condition and not is_unique)):
        call.part_names[factor.name] = "batch"
    elif is_key and _is_an_id(call, factor):
        call.assign("task" if call.is_open("task") else "run_id", factor)
    elif not is_key and is_unique and (_is_an_id(call, factor) or not factor.has_a_baseline):
        return  # the names of files of one run each
    elif has_no_condition and (divides_cells or (is_key and not has_tasks)) and not _starts_with_a_year(factor):
        _assign_arms(call, factor)
    elif not is_key and has_no_condition and _lacks_suites(call) and _groups_the_tasks(call, factor):
        call.part_names[factor.name] = "suite"
    elif is_key or (divides_cells and 2 * factor.size <= call.n_rows):
        call.assign("suite" if not is_key and _lacks_suites(call) else _spare_column(call), factor)


def _spare_column(call: Suggestion) -> str:
    taken = {*call.fields, *call.part_names.values()}
    name = next(x for x in ("group", "subgroup", *(f"group{number}" for number in range(3, 99))) if x not in taken)
    call.notes.append(f"Analyses pool the runs over the column {name!r}, unless you give it in `by`.")
    return name


def _lacks_suites(call: Suggestion) -> bool:
    return "suite" not in {*call.part_names.values(), *call.filled_by}


def _groups_the_tasks(call: Suggestion, factor: Factor) -> bool:
    tasks = call.codes.get("task")
    return tasks is not None and factor.size <= tasks.max() and not subdivides(factor.codes, tasks)


def _starts_with_a_year(factor: Factor) -> bool:
    return bool(re.match(r"\d{4}", str(factor.levels[0])))


def _is_an_id(call: Suggestion, factor: Factor) -> bool:
    """Whether each of many records has its own value. A few such values are more likely to be arms."""
    return factor.size == call.n_rows > 6


def _is_a_counter_in_the_paths(call: Suggestion, factor: Factor) -> bool:
    if factor.name not in call.path_parts or not all(str(level).isdecimal() for level in factor.levels):
        return False
    return "repeat" in factor.words or max(map(int, factor.levels)) <= factor.size


def _names_experiments(call: Suggestion, factor: Factor) -> bool:
    """Two or three folders of many runs are more likely to be experiments than tasks."""
    return factor.name in call.path_parts and factor.size <= 3 and call.n_rows > 2 * len(call.files) * factor.size


def _note_joined_labels(call: Suggestion) -> None:
    """Runs that seem to have a single arm may have labels such as "search-old" and "search-new"."""
    if not call.is_open("condition") or call.groups("model").max() > 0 or len(call.files) > 1:
        return
    task_field = call.filled_by.get("task")
    for name in [task_field] if task_field else [factor.name for factor in call.factors if factor.is_text]:
        labels = [label for label in set(map(as_text, call.fields.get(name, ()))) if label]
        pattern, arms = splits_into_grid(labels) or ("", [])
        if pattern and (not task_field or any(map(LIKE_AN_ARM.search, arms))):
            call.columns["condition"] = None
            call.notes.append(f"After loading, split the arms from the tasks with data.derive({name}={pattern!r}).")
            return


def _settle_second_factors(call: Suggestion) -> None:
    """Give a place to each field that still varies evenly within the cells, because `load` would ask about it."""
    if "condition" in call.hints.columns or step_counter(call):
        return
    for factor in call.free_factors():
        cells = call.groups(*(column for column in call.codes if column != "repeat"))
        if factor.is_stated or 2 * factor.size > call.n_rows:
            continue
        is_needed = _separates_equal_repeats(call, factor)
        if not (is_needed or second_factors([factor], cells)):
            continue
        if _lists_grades(call, factor) or ("repeat" in call.codes and label_alike(factor.codes, call.codes["repeat"])):
            continue
        field = call.columns.get("condition") or call.filled_by.get("condition") or ""
        is_in_a_field = field.split(JOIN)[0] in call.fields | call.outer and not field.startswith("{")
        is_crossed = likely_arms([factor], cells) if factor.is_text else factor.is_balanced
        if factor.counts_up and call.is_open("repeat"):
            call.assign("repeat", factor)
            call.notes.append(f"This call takes {factor.name!r} for the repeat, but it could be a second factor.")
        elif call.is_open("condition") and factor.is_text and "task" in call.codes:
            _assign_arms(call, factor)
        elif is_in_a_field and "task" in call.codes and (is_crossed or is_needed):
            call.columns["condition"] = field + JOIN + factor.name
            call.codes["condition"] = combined([call.codes["condition"], factor.codes], call.n_rows)
            call.describe("condition", field + JOIN + factor.name)
        else:
            if "condition" not in call.columns:
                call.columns[factor.name] = factor.name
            call.notes.append(f"Analyses pool the runs over {factor.name!r}, unless you give it in `by`.")


def _separates_equal_repeats(call: Suggestion, factor: Factor) -> bool:
    """Whether some runs have the same labels and the same repeat, and a field with a few names tells them all apart."""
    if "repeat" not in call.codes or not factor.is_text or factor.size > _MOST_NAMES:
        return False
    runs = call.groups(*call.codes)
    return bool(runs.max() + 1 < call.n_rows == combined([runs, factor.codes], call.n_rows).max() + 1)


def _lists_grades(call: Suggestion, factor: Factor) -> bool:
    """Whether a field only tells apart the rows of one run, as `metric` or `grader` does. `choose_rows` handles it."""
    ids, spending = call.values("run_id"), call.values("tokens") or call.values("cost_usd")
    return bool(
        any(usual_meaning(str(level)) in MEASUREMENTS for level in factor.levels)
        or (ids and call.n_values("run_id") > 1 and subdivides(factor.codes, codes_of(ids)))
        or (spending and not subdivides(codes_of(spending), call.groups(*ROLES, "repeat", "suite")))
    )


def _note_alternatives(call: Suggestion, factors: list[Factor], what: str) -> None:
    if names := [repr(factor.name) for factor in factors if not factor.is_stated]:
        call.notes.append(
            f"The {'fields' if len(names) > 1 else 'field'} {some_of(names, 3)} could also hold the {what}."
        )
