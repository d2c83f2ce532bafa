"""Take the columns that an analysis needs from a Dataset or a DataFrame."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import DataError, OptionError, check_choice, unknown

Data: TypeAlias = Dataset | pd.DataFrame
Names: TypeAlias = str | Sequence[str]


class Default(tuple[str, ...]):
    """The default value of `by`. Its columns are skipped if the data lacks them, instead of raising an error."""


def as_list(names: Names | None) -> list[str]:
    if names is None:
        return []
    return list(dict.fromkeys(names)) if pd.api.types.is_list_like(names) else [cast(str, names)]


def column_names(data: Data, table: str = "runs") -> list[str]:
    if isinstance(data, Dataset):
        return data.columns(table)
    if not isinstance(data, pd.DataFrame):
        raise OptionError(
            f"Expected a Dataset or a DataFrame, not {type(data).__name__}. Read files with ws.load(path)."
        )
    if data.columns.has_duplicates:
        raise DataError(f"Column {data.columns[data.columns.duplicated()][0]!r} appears twice. Rename one.")
    return [*_index_labels(data), *data.columns]


def _index_labels(frame: pd.DataFrame) -> list[str]:
    """The named levels of the index, which count as columns unless a column has the same name."""
    return [name for name in dict.fromkeys(frame.index.names) if isinstance(name, str) and name not in frame.columns]


def take(data: Data, wanted: Iterable[str], table: str = "runs") -> pd.DataFrame:
    """Read the wanted columns that exist, with rows numbered from 0. A DataFrame is used whatever the table."""
    present = set(column_names(data, table))
    names = [name for name in dict.fromkeys(wanted) if name in present]
    if isinstance(data, Dataset):
        return data.read(table, names).reset_index(drop=True)
    labels = _index_labels(data)
    return (data.reset_index(labels) if labels else data)[names].reset_index(drop=True)


def has_values(frame: pd.DataFrame, name: str) -> bool:
    return name in frame and not frame[name].array.isna().all()


def resolve_by(by: Names | None, frame: pd.DataFrame, known: Sequence[str]) -> list[str]:
    """The columns to group by. `known` lists all the data's columns, for suggestions in an error message."""
    if isinstance(by, Default):
        return [name for name in by if has_values(frame, name)]
    for name in as_list(by):
        check_choice("`by` column", name, known)
    return as_list(by)


def numbers(frame: pd.DataFrame, name: str, allow_infinite: bool = False) -> NDArray[np.float64]:
    """A column as floats, with NaN for unknown, and all NaN if the frame lacks it."""
    if name not in frame:
        return np.full(len(frame), np.nan)
    column = frame[name]
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).convert_dtypes()
    if column.dtype.kind not in "biuf" and column.notna().any():
        raise DataError(
            f"Column {name!r} holds {column.dropna().iloc[0]!r}, which is not a number. "
            "Convert the column, or pass the table through ws.load, which reads numbers and yes/no from text."
        )
    values = column.astype("Float64").to_numpy(float, na_value=np.nan)
    if not allow_infinite and np.isinf(values).any():
        raise DataError(f"Column {name!r} holds an infinite value. Correct it, or set it to null if unknown.")
    return np.asarray(values + 0.0, float)  # -0.0 becomes 0.0


def metric_values(data: Data, frame: pd.DataFrame, metric: str) -> NDArray[np.float64]:
    """Like `numbers`, but if the metric does not exist, raise an error that lists the available metrics."""
    if metric not in frame:
        first_row = data.head("runs") if isinstance(data, Dataset) else data.head(1).infer_objects()
        raise unknown("metric", metric, first_row.select_dtypes(["number", "bool"]).columns)
    return numbers(frame, metric)
