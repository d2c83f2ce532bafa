"""What a study.toml holds, and reading one."""

import inspect
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import webmcp_stats as ws
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.experiment.experiment_design import ConditionKeys, RunKeys, TaskKeys
from webmcp_stats.registry import analysis_names, find_analysis, is_analysis
from webmcp_stats.results.declaration import declaration
from webmcp_stats.study.claims import Claim
from webmcp_stats.study.keys import TomlPlace, check_keys
from webmcp_stats.study.preparation import check_data_keys
from webmcp_stats.study.summary import claims_quoted

Own = TypeVar("Own")

MOST_TOML_BYTES = 1_000_000
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_GROUPS_THAT_NAME_FILES = ("tables", "figures", "claims")
_GIVEN_BY_THE_STUDY = ("data", "result", "labels", "ax", "figure")


@dataclass(frozen=True)
class _TopKeys:
    data: Mapping[str, Any]
    title: str = "Results"
    credit: str = ""
    summary: str = ""
    primary: str | None = None
    draft: bool = False
    show_responses: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    order: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    colors: Mapping[str, str] = field(default_factory=dict)
    run: Mapping[str, Any] | None = None
    conditions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tasks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    figures: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    claims: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Described:
    description: str = ""


@dataclass(frozen=True)
class TableKeys:
    """The keys of a table that are not its analysis's arguments."""

    analysis: str
    title: str | None = None
    caption: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] | None = None


@dataclass(frozen=True)
class FigureKeys:
    """The keys of a figure that are not its plot's arguments."""

    plot: str
    table: str
    caption: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)


class Call(NamedTuple, Generic[Own]):
    """A section that calls a function: its own keys, and the function's `options` with every default filled in."""

    own: Own
    function: Callable[..., Any]
    options: dict[str, Any]
    place: TomlPlace


class Spec(NamedTuple):
    """A study.toml whose keys have been checked. Checks that need the data come later.

    `descriptions` maps "condition" and "task" to the text for each of their values. `conditions` and `tasks` say how
    an experiment is run, and `tasks` is empty in a study without `[run]`.
    """

    place: TomlPlace
    title: str
    credit: str
    summary: str
    primary: str | None
    draft: bool
    show_responses: bool
    data: Mapping[str, Any]
    labels: Mapping[str, str]
    order: Mapping[str, Sequence[Any]]
    colors: Mapping[str, str]
    descriptions: Mapping[str, Mapping[str, str]]
    run: RunKeys | None
    conditions: Mapping[str, ConditionKeys]
    tasks: Mapping[str, TaskKeys]
    tables: dict[str, Call[TableKeys]]
    figures: dict[str, Call[FigureKeys]]
    claims: dict[str, tuple[Claim, TomlPlace]]


def read_spec(path: Path) -> Spec:
    """Read and check a study.toml. One error lists every section that has a mistake."""
    place, content = _parse(path)
    check_keys(content, place, _TopKeys)
    top = _TopKeys(**content)
    if top.run is not None and not (top.tables or top.figures):
        top = replace(top, **_results_of_experiment(top))
    check_data_keys(top.data, place.within("data"))
    mistakes = []

    def read_all(group: str, read: Callable[[Mapping[str, Any], TomlPlace], Own]) -> dict[str, Own]:
        sections: dict[str, Own] = {}
        for name, section in getattr(top, group).items():
            here = place.within(group).within(name)
            try:
                if group in _GROUPS_THAT_NAME_FILES:
                    _check_name(name, sections, here)
                sections[name] = read(section, here)
            except OptionError as error:
                mistakes.append(str(error))
        return sections

    run = None if top.run is None else _keys(RunKeys, top.run, place.within("run"))
    conditions = read_all("conditions", partial(_keys, ConditionKeys))
    tasks = read_all("tasks", partial(_task, run is not None))
    tables = read_all("tables", _table)
    figures = read_all("figures", partial(_figure, top.tables))
    claims = read_all("claims", partial(_claim, top.tables))
    if mistakes:
        raise OptionError("\n".join(mistakes))
    if run and run.stop_on is not None:
        _plan_looks(run, tables, place.within("run"))
    descriptions = {
        "condition": {name: condition.description for name, condition in conditions.items()},
        "task": {name: section.get("description", section.get("prompt", "")) for name, section in top.tasks.items()},
    }
    return Spec(
        place=place,
        title=top.title,
        credit=top.credit,
        summary=top.summary,
        primary=top.primary,
        draft=top.draft,
        show_responses=top.show_responses,
        data=top.data,
        labels=top.labels,
        order={column: list(values) for column, values in descriptions.items() if values} | dict(top.order),
        colors=top.colors,
        descriptions=descriptions,
        run=run,
        conditions=conditions,
        tasks={name: task for name, task in tasks.items() if task is not None},
        tables=tables,
        figures=figures,
        claims=claims,
    )


def _plan_looks(run: RunKeys, tables: Mapping[str, Call[TableKeys]], place: TomlPlace) -> None:
    """Give the `stop_on` table its `planned_repeats`, so that `run` and `build` use the same confidence levels."""
    call = tables.get(str(run.stop_on))
    if call is None or call.own.analysis != "decide":
        raise place.error(f'`stop_on` needs a section [tables.{run.stop_on}] with analysis = "decide".', "stop_on")
    if call.options["planned_repeats"] is None:
        call.options["planned_repeats"] = run.repeats


def check_answer(spec: Spec) -> None:
    """Check that `primary` and `summary` name what the study has. Making its runs does not need them yet."""
    if spec.primary is not None:
        with spec.place.blamed("primary"):
            check_choice("table", spec.primary, spec.tables)
    with spec.place.blamed("summary"):
        for name in claims_quoted(spec.summary):
            check_choice("claim", name, spec.claims)


def _results_of_experiment(top: _TopKeys) -> dict[str, Any]:
    """An experiment that names no table compares the tokens of each condition with those of the first."""
    main = {"analysis": "compare", "baseline": next(iter(top.conditions), None), "correction": "discrete-holm"}
    tables = {"main": main if len(top.conditions) > 1 else {"analysis": "summarize"}}
    if any("checks" in task for task in top.tasks.values()):
        tables["passes"] = {"analysis": "pass_rates"}
    return {"tables": tables, "figures": {"main": {"table": "main"}}}


def _check_name(name: str, earlier: Iterable[str], place: TomlPlace) -> None:
    if not _NAME.fullmatch(name) or name.lower() in map(str.lower, earlier):
        raise place.error(
            "This name becomes a file's or a macro's, so it must start with a letter, hold up to 60 "
            "letters, digits, _ and -, and differ from the others in more than case."
        )


def _parse(path: Path) -> tuple[TomlPlace, dict[str, Any]]:
    try:
        if path.stat().st_size > MOST_TOML_BYTES:
            raise OptionError(f"{path} is over the limit of {MOST_TOML_BYTES:,} bytes for a study.toml.")
        text = path.read_bytes().decode("utf-8-sig")
        return TomlPlace(path, text), tomllib.loads(text)
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}. `webmcp-stats init` makes a study.") from error
    except UnicodeDecodeError as error:
        raise OptionError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OptionError(f"{path} is not valid TOML: {error}.") from error


def _keys(keys: Callable[..., Own], section: Mapping[str, Any], place: TomlPlace) -> Own:
    check_keys(section, place, keys)
    with place.blamed():
        return keys(**section)


def _task(is_run: bool, section: Mapping[str, Any], place: TomlPlace) -> TaskKeys | None:
    """A task that was run elsewhere needs only its description."""
    if not is_run and "prompt" not in section:
        check_keys(section, place, _Described)
        return None
    check_keys(section, place, _Described, TaskKeys)
    return _keys(TaskKeys, {key: value for key, value in section.items() if key != "description"}, place)


def _table(section: Mapping[str, Any], place: TomlPlace) -> Call[TableKeys]:
    return _call(section, place, TableKeys, "analysis", analysis_names(), lambda name: find_analysis(name)[0])


def _figure(tables: Mapping[str, Mapping[str, Any]], section: Mapping[str, Any], place: TomlPlace) -> Call[FigureKeys]:
    """Without a `plot`, a figure is the one that its table's analysis declares."""
    _check_table(tables, section, place)
    analysis = str(tables[section["table"]].get("analysis"))
    declared = declaration(analysis).figures if is_analysis(analysis) else ()
    default = {"plot": declared[0]} if declared else {}
    return _call(default | dict(section), place, FigureKeys, "plot", ws.plot.__all__, partial(getattr, ws.plot))


def _check_table(tables: Collection[str], section: Mapping[str, Any], place: TomlPlace) -> None:
    if "table" not in section:
        raise place.error(f"The key `table` is missing. Choose from: {', '.join(tables)}.")
    with place.blamed("table"):
        check_choice("table", section["table"], tables)


def _call(
    section: Mapping[str, Any],
    place: TomlPlace,
    own_keys: Any,
    naming_key: str,
    functions: Sequence[str],
    find_function: Callable[[str], Callable[..., Any]],
) -> Call[Any]:
    if naming_key not in section:
        raise place.error(f"The key `{naming_key}` is missing. Choose from: {', '.join(functions)}.")
    with place.blamed(naming_key):
        check_choice(naming_key, section[naming_key], functions)
    function = find_function(section[naming_key])
    check_keys(section, place, own_keys, function, supplied=_GIVEN_BY_THE_STUDY)
    own = own_keys(**{key.name: section[key.name] for key in fields(own_keys) if key.name in section})
    options = {
        name: section.get(name, parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in _GIVEN_BY_THE_STUDY
    }
    return Call(own, function, options, place)


def _claim(tables: Collection[str], section: Mapping[str, Any], place: TomlPlace) -> tuple[Claim, TomlPlace]:
    if isinstance(section.get("value"), float):
        raise place.error(f'Put `value` in quotes, as in "{section["value"]}": its digits set the tolerance.', "value")
    claim = _keys(Claim, section, place)
    _check_table(tables, section, place)
    return claim, place
