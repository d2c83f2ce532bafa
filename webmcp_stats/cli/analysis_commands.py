"""The command of an analysis, made from its function and its declaration."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import click

import webmcp_stats as ws
from webmcp_stats.cli.options import CHECK_FAILED, format_option, reads_source, show
from webmcp_stats.registry import find_analysis
from webmcp_stats.type_hints import alternatives_of, choices_of, hinted_parameters, origin_of

# A numpydoc entry: a line of names with an optional type, then the indented lines that describe them.
_ENTRY = re.compile(r"^(\w+(?:, \w+)*)(?: : .*)?\n((?: +.+\n)+)", re.MULTILINE)
_SEE_OTHER = re.compile(r"As (?:they will be )?in `(\w+)`\.")
_SCALARS: dict[Any, Any] = {int: click.INT, float: click.FLOAT, bool: click.BOOL}


def parameters_of(function: Callable[..., Any]) -> list[click.Parameter]:
    """Every parameter but the first, which is the data. What the user leaves out arrives as None."""
    return [
        _parameter(parameter, hint, _help(function, name))
        for name, (parameter, hint) in list(hinted_parameters(function).items())[1:]
    ]


def _of_kind(alternatives: list[Any], kind: type) -> Any:
    return next((each for each in alternatives if origin_of(each) is kind), None)


def _parameter(parameter: inspect.Parameter, hint: Any, description: str) -> click.Parameter:
    name, default, alternatives = parameter.name, parameter.default, alternatives_of(hint)
    is_required = default is parameter.empty
    mapping, sequence = _of_kind(alternatives, Mapping), _of_kind(alternatives, Sequence)
    if parameter.kind is not parameter.KEYWORD_ONLY and not mapping and (is_required or default is None):
        if sequence:
            return click.Argument([name], required=is_required, nargs=-1, callback=lambda *call: _one_or_all(call[2]))
        return click.Argument([name], required=is_required)

    flags = [f"--{name.replace('_', '-')}", *([f"-{name}"] if len(name) == 1 else [])]
    if not is_required and default not in (None, ()):
        description += f"  [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"
    option = partial(click.Option, help=description, required=is_required)
    if mapping:  # each use of the flag gives one entry, so it reads best in the singular
        flags = list(dict.fromkeys([flags[0].removesuffix("s"), *flags]))
        read = partial(_read_pairs, alternatives)
        return option([*flags, name], multiple=True, metavar="NAME=VALUE", callback=read)
    if sequence:
        return option(flags, multiple=True, metavar="A,B", callback=partial(_read_list, alternatives))
    if alternatives == [bool]:
        return option([f"{flags[0]}/--no-{flags[0][2:]}"], default=None)
    choices = choices_of(hint)
    metavar = f"[{'|'.join(choices)}]" if choices else None  # the library checks it, and names the nearest
    return option(flags, type=_SCALARS.get(alternatives[0], click.STRING), metavar=metavar)


def _one_or_all(values: Sequence[Any]) -> Any:
    return None if not values else values[0] if len(values) == 1 else list(values)


def _read_list(alternatives: list[Any], context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> Any:
    """The flag may be repeated or hold commas. An empty one gives an empty list."""
    kind = get_args(_of_kind(alternatives, Sequence))[0]
    texts = [text.strip() for each in given for text in each.split(",") if text.strip()]
    values = [_SCALARS.get(kind, click.STRING).convert(text, flag, context) for text in texts]
    takes_only_lists = len(alternatives) == 1
    return values if given and (takes_only_lists or not values) else _one_or_all(values)


def _read_pairs(alternatives: list[Any], context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> Any:
    """NAME=VALUE, or NAME.KEY=VALUE where each value is itself a dict, or a bare number where that is allowed."""
    if len(given) == 1 and "=" not in given[0] and alternatives[0] in _SCALARS:
        return _SCALARS[alternatives[0]].convert(given[0], flag, context)
    value_kinds = alternatives_of(get_args(_of_kind(alternatives, Mapping))[1])
    is_nested = _of_kind(value_kinds, Mapping) is not None
    pairs: dict[str, Any] = {}
    for each in given:
        name, equals, value = each.partition("=")
        outer, _, key = name.rpartition(".")
        if not equals or (is_nested and not outer):
            raise click.BadParameter(f"{each!r} should be {'NAME.KEY' if is_nested else 'NAME'}=VALUE.")
        if is_nested:
            pairs.setdefault(outer, {})[key] = value
        else:
            pairs[name] = _SCALARS.get(value_kinds[0], click.STRING).convert(value, flag, context)
    return pairs or None


def _help(function: Callable[..., Any], name: str) -> str:
    section = (inspect.getdoc(function) or "").partition("\nParameters\n----------\n")[2].partition("\n\n")[0]
    entries = (text for names, text in _ENTRY.findall(f"{section}\n") if name in names.split(", "))
    description = " ".join(next(entries, "").split()).replace("``", "`")
    other = _SEE_OTHER.fullmatch(description)
    return _help(getattr(ws, other[1]), name) if other else description


if TYPE_CHECKING:
    import pandas as pd


def analysis_command(name: str) -> click.Command:
    """The command takes SOURCE for the function's data, and a flag or an argument for each other parameter."""
    function, analysis = find_analysis(name)

    def run(data: "ws.Dataset", output_format: str, figure: str | None = None, **options: Any) -> None:
        result = function(data, **{option: value for option, value in options.items() if value is not None})
        show(result, output_format)
        if figure is not None:
            save_figure(analysis.figures[0], result, data, figure)
        if analysis.failure and (cause := analysis.failure(result)):
            click.echo(f"Failed: {cause}.", err=True)
            raise SystemExit(CHECK_FAILED)

    description = (inspect.getdoc(function) or "").partition("\n\nParameters\n")[0].replace("``", "`")
    if analysis.failure:
        description += "\n\nExits 1 if the check fails."
    command = click.command(name.replace("_", "-"), help=description)(reads_source(format_option(run)))
    source, *shared_flags = command.params
    command.params = [source, *parameters_of(function), *shared_flags]
    if analysis.figures:
        command.params.append(figure_option())
    return command


def figure_option() -> click.Option:
    return click.Option(["--figure"], metavar="FILE", help="Also draw the result, as PDF, SVG or PNG.")


def save_figure(plot_name: str, result: "pd.DataFrame", data: "ws.Dataset", path: str) -> None:
    if not path.lower().endswith((".pdf", ".svg", ".png")):
        raise click.BadParameter(f"{path!r} should end in .pdf, .svg or .png.", param_hint="--figure")
    from webmcp_stats.plot._drawing.chart import offscreen

    plot = getattr(ws.plot, plot_name)
    with offscreen():
        plot(result, **({"data": data} if "data" in inspect.signature(plot).parameters else {})).savefig(path)
    click.echo(f"Wrote {path}", err=True)
