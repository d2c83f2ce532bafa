"""Compute columns of the runs from formulas, or by splitting a label into its parts.

A formula may come from a stranger's study.toml. Python's parser reads it, but nothing is ever compiled or run: this
module walks the tree itself, and refuses every kind of node that it does not name.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from webmcp_stats.dataset.conform import from_frame, to_frame
from webmcp_stats.dataset.named_parts import NAMED_PART, NamePattern
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.dataset.steps.change import Change, following_conditions, with_columns
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError, check_choice
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, listed, shortened, some_of

Operand: TypeAlias = "pd.Series[Any]"

MOST_CHARACTERS = 2000
_NUMBER, _TEXT, _FLAG = "a number", "text", "true/false"
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_LOGIC: dict[type, Callable[..., Any]] = {
    ast.And: operator.and_,
    ast.BitAnd: operator.and_,
    ast.Or: operator.or_,
    ast.BitOr: operator.or_,
    ast.Not: operator.invert,
    ast.Invert: operator.invert,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NUMERIC_FUNCTIONS: dict[str, Callable[..., Any]] = {"abs": np.abs, "log": np.log, "round": np.rint}
_FUNCTIONS = (*_NUMERIC_FUNCTIONS, "known", "coalesce")
_TEXT_OR_QUOTED_NAME = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]+)`""")


def evaluate(formula: object, table: pd.DataFrame) -> Operand:
    """The formula's value in each row. It is unknown where an operand is, and where arithmetic has no answer."""
    if not isinstance(formula, str) or "\0" in formula:
        raise OptionError(f'{formula!r} is not a formula. Write it in quotes, as in "duration / 1000".')
    if len(formula) > MOST_CHARACTERS:
        raise OptionError(f"The formula is over the limit of {MOST_CHARACTERS:,} characters. Derive it in steps.")
    quoted_names: dict[str, str] = {}

    def as_identifier(match: re.Match[str]) -> str:
        return match[1] or quoted_names.setdefault(match[2], f"_quoted_{len(quoted_names)}")

    try:
        tree = ast.parse(f"({_TEXT_OR_QUOTED_NAME.sub(as_identifier, formula)})", mode="eval")
        return _Evaluator(table, {alias: name for name, alias in quoted_names.items()}).value(tree.body)
    except SyntaxError:
        raise OptionError(
            f"{formula!r} is not a formula. Compare with ==, put text in quotes, "
            "and put a column's name between backticks if it holds a space, as in `Wall time` / 1000."
        ) from None
    except (RecursionError, MemoryError):
        raise OptionError("The formula is nested too deeply. Derive it in steps.") from None


class _Evaluator:
    """Every value is a column with a nullable type, so that unknown values spread by pandas' own rules."""

    def __init__(self, table: pd.DataFrame, quoted_names: dict[str, str]) -> None:
        self._table, self._quoted_names = table, quoted_names

    def value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Constant(bool() | int() | float() | str() as constant):
                return self._constant(constant)
            case ast.Name() | ast.Attribute():
                return self._column(self._name(node))
            case ast.UnaryOp(op, operand):
                return self._operation(op, [operand])
            case ast.BinOp(left, op, right):
                return self._operation(op, [left, right])
            case ast.BoolOp(op, operands):
                return self._operation(op, operands)
            case ast.Compare(left, ops, others):
                links = [self._compare(op, *pair) for op, pair in zip(ops, pairwise([left, *others]), strict=True)]
                return reduce(operator.and_, links)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
        raise self._not_allowed(node)

    def _written(self, node: ast.AST) -> str:
        return re.sub(r"_quoted_\d+", lambda alias: self._quoted_names.get(alias[0], alias[0]), ast.unparse(node))

    def _not_allowed(self, node: ast.AST) -> OptionError:
        return OptionError(
            f"A formula cannot hold {self._written(node)!r}. It may use columns, numbers, text in quotes, "
            f"+ - * / // % **, comparisons, in, and, or, not, and the functions {', '.join(_FUNCTIONS)}."
        )

    def _name(self, node: ast.expr) -> str:
        """Nested fields have dots in their names, as in usage.total."""
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name):
            return self._quoted_names.get(node.id, node.id)
        raise self._not_allowed(node)

    def _constant(self, constant: bool | float | str) -> Operand:
        if isinstance(constant, bool | str):
            return pd.Series(constant, self._table.index, "boolean" if isinstance(constant, bool) else "string")
        if abs(constant) > 1e300:
            raise OptionError("A number in the formula is too large.")
        return self._from_floats(np.full(len(self._table), float(constant)), isinstance(constant, int))

    def _column(self, name: str) -> Operand:
        if name in ("true", "false") and name not in self._table:
            return self._constant(name == "true")
        check_choice("column", name, self._table.columns)
        return self._table[name]

    def _from_floats(self, values: Any, is_whole: bool) -> Operand:
        values = np.where(np.isfinite(values), values, np.nan)
        is_exact = is_whole and not (np.abs(values) >= 2**53).any()
        return pd.Series(values, self._table.index).astype("Int64" if is_exact else "Float64")

    def _expect(self, node: ast.expr, values: Operand, *kinds: str) -> None:
        if values.notna().any() and _kind(values) not in kinds:
            example = values.dropna().tolist()[0]
            raise OptionError(f"{self._written(node)} holds {example!r:.60} where {kinds[0]} is needed.")

    def _numeric(self, function: Callable[..., Any], nodes: list[ast.expr], columns: list[Operand]) -> Operand:
        """Arithmetic is done in floats, which cannot wrap around or grow without bound as integers do."""
        for node, column in zip(nodes, columns, strict=True):
            self._expect(node, column, _NUMBER, _FLAG)
        operands = [column.astype("Float64").to_numpy(float, na_value=np.nan) for column in columns]
        with np.errstate(all="ignore"):
            values = np.where(np.isnan(operands).any(axis=0), np.nan, function(*operands))
        keeps_whole = function not in (np.divide, np.power, np.log) and all(c.dtype.kind in "bi" for c in columns)
        return self._from_floats(values, keeps_whole or function is np.rint)

    def _operation(self, op: ast.AST, nodes: list[ast.expr]) -> Operand:
        columns = [self.value(node) for node in nodes]
        if type(op) in _LOGIC:
            for node, column in zip(nodes, columns, strict=True):
                self._expect(node, column, _FLAG)
            flags, function = [column.astype("boolean") for column in columns], _LOGIC[type(op)]
            return function(flags[0]) if len(flags) == 1 else reduce(function, flags)
        if type(op) not in _ARITHMETIC:
            raise OptionError("A formula cannot use ^, @, << or >>. Write a power with **.")
        if isinstance(op, ast.Sub) and all(column.dtype.kind == "M" for column in columns):
            later, earlier = (pd.to_datetime(column, utc=True) for column in columns)
            return (later - earlier).dt.total_seconds().astype("Float64")
        return self._numeric(_ARITHMETIC[type(op)], nodes, columns)

    def _compare(self, op: ast.cmpop, left_node: ast.expr, right_node: ast.expr) -> Operand:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right_node, ast.List | ast.Tuple) and right_node.elts:
            is_in = reduce(operator.or_, (self._compare(ast.Eq(), left_node, item) for item in right_node.elts))
            return is_in if isinstance(op, ast.In) else ~is_in
        if type(op) not in _COMPARISONS:
            raise OptionError("Write `in` with a list, as in task in ['a', 'b'], and test for unknown with known(x).")
        columns, compare = [self.value(left_node), self.value(right_node)], _COMPARISONS[type(op)]
        if all(_kind(column) == _TEXT or column.isna().all() for column in columns):
            return pd.Series(compare(*(column.astype("string") for column in columns))).astype("boolean")
        return self._numeric(compare, [left_node, right_node], columns).astype("boolean")

    def _call(self, name: str, nodes: list[ast.expr]) -> Operand:
        check_choice("function", name, _FUNCTIONS)
        if len(nodes) != (2 if name == "coalesce" else 1):
            raise OptionError(f"{name} takes {'two arguments' if name == 'coalesce' else 'one argument'}.")
        columns = [self.value(node) for node in nodes]
        if name == "known":
            return columns[0].notna().astype("boolean")
        if name == "coalesce":
            first, second = columns
            if first.isna().all():
                return second
            self._expect(nodes[1], second, _kind(first))
            return first.astype(object).where(first.notna(), second.astype(object)).convert_dtypes()
        return self._numeric(_NUMERIC_FUNCTIONS[name], nodes, columns)


def _kind(values: Operand) -> str:
    return {"b": _FLAG, "i": _NUMBER, "f": _NUMBER, "M": "a time"}.get(values.dtype.kind, _TEXT)


_QUOTED = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`""")


def derive(data: Tables, formulas: Mapping[str, str]) -> Change:
    if not formulas:
        raise OptionError('`derive` needs a column and its formula, such as duration_s="duration / 1000".')
    runs, sentences, warnings = data.runs.copy(), [], []
    for name, formula in formulas.items():
        if isinstance(formula, str) and NAMED_PART.search(_QUOTED.sub("", formula)):
            pattern = NamePattern(formula)
            runs, unmatched = _split(runs, name, pattern)
            sentences.append(f"Split {name} into {listed(pattern.names)} with the pattern {formula}.")
            if len(unmatched):
                warnings.append(
                    f"The {name} of {counted(len(unmatched), 'run')} does not match {formula} and was not split: "
                    f"{_examples(unmatched)}."
                )
        else:
            runs = _computed(runs, name, formula)
            n_unknown = runs[name].isna().sum()
            unknown = f", which is unknown for {counted(n_unknown, 'run')}" if n_unknown else ""
            sentences.append(f"Derived {name} as {formula}{unknown}.")
    details = {"formulas": dict(formulas)}
    return Change(following_conditions(data, runs), " ".join(sentences), details, " ".join(warnings))


def _computed(runs: pd.DataFrame, name: str, formula: str) -> pd.DataFrame:
    _check_derivable(name)
    try:
        return _with_values(runs, {name: evaluate(formula, runs)})
    except OptionError as error:
        raise OptionError(f"Cannot derive {name}: {error}") from None
    except DataError as error:
        raise DataError(f"Cannot derive {name} as {formula}, because its values do not fit: {error}") from None


def _split(runs: pd.DataFrame, name: str, pattern: NamePattern) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Fill a column from each part of a label. Also return the labels that do not match, one for each such run."""
    check_choice("column to split", name, runs.columns)
    codes, distinct = pd.factorize(runs[name])
    labels = [as_text(label) or "" for label in distinct.tolist()]
    found = [pattern.parts(label) or {} for label in labels]
    if not any(found):
        has = f"Its values are {_examples(runs[name])}" if labels else "That column is empty"
        raise DataError(f"No {name} matches the pattern {pattern.pattern!r}. {has}. Correct the pattern.")
    parts = pd.DataFrame([*found, {}], dtype="string").iloc[codes].set_axis(runs.index)  # unknown has the code -1
    is_split, columns = parts.notna().all(axis=1), {}
    for part in pattern.names:
        _check_derivable(part)
        columns[part] = parts[part]
        if part in runs and (before := runs[part].astype("string")).notna().any():
            columns[part] = parts[part].where(is_split, before)
            if (before != columns[part]).any() and f"original_{part}" not in runs:
                columns[f"original_{part}"] = runs[part]
    try:
        return _with_values(runs, columns), runs[name][~is_split].dropna()
    except DataError as error:
        raise DataError(f"Cannot split {name} with {pattern.pattern}, because a part does not fit: {error}") from None


def _check_derivable(name: str) -> None:
    if name in ("run_id", "source"):
        raise OptionError(f"`{name}` links the runs to the other tables, so it cannot be derived.")


def _with_values(runs: pd.DataFrame, columns: "Mapping[str, pd.Series[Any]]") -> pd.DataFrame:
    runs = with_columns(runs, columns)
    # Standard columns must keep their types, and `tokens` must be up to date for the next formula.
    return to_frame(from_frame("runs", runs)) if columns.keys() & TABLES["runs"].keys() else runs


def _examples(labels: "pd.Series[Any]") -> str:
    distinct = labels.dropna().unique()
    return some_of([repr(shortened(label, 60)) for label in distinct[:4]], 3, total=len(distinct))
