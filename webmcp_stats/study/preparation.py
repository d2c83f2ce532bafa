"""The `[data]` section: load the runs, then join, derive, relabel, select and price them, in that order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.load_options import load_fields
from webmcp_stats.api.loaders import load
from webmcp_stats.loading.finding.discovery import is_address
from webmcp_stats.study.keys import TomlPlace, check_keys

_Source: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class _DataKeys:
    """The keys of `[data]` besides the keyword arguments of `load`."""

    source: _Source
    join: Mapping[str, Any] | Sequence[Mapping[str, Any]] = ()
    derive: Mapping[str, str] = field(default_factory=dict)
    relabel: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    where: Mapping[str, Any] = field(default_factory=dict)
    price: bool | Mapping[str, Mapping[str, float] | bool] = False

    @property
    def joins(self) -> Sequence[Mapping[str, Any]]:
        return [self.join] if isinstance(self.join, Mapping) else self.join


@dataclass(frozen=True)
class _JoinKeys:
    source: _Source
    on: str | Sequence[str] = "run_id"


class Prepared(NamedTuple):
    """A study's runs. `unselected` is the data before `where`, which tells what `where` left out."""

    data: Dataset
    unselected: Dataset


def check_data_keys(section: Mapping[str, Any], place: TomlPlace) -> None:
    check_keys(section, place, load, _DataKeys)
    for join in _split(section)[0].joins:
        check_keys(join, place.within("join"), load_fields, _JoinKeys)


def prepare(section: Mapping[str, Any], place: TomlPlace) -> Prepared:
    """Paths in the section are relative to the study.toml."""
    keys, load_options = _split(section)
    folder = place.path.absolute().parent
    with place.blamed("source"):
        data = load(_located(keys.source, folder), **load_options)
    with place.blamed("join"):
        for join in keys.joins:
            options = dict(join)
            data = data.join(_located(options.pop("source"), folder), **options)
    with place.blamed("derive"):
        data = data.derive(**keys.derive) if keys.derive else data
    with place.blamed("relabel"):
        unselected = data.relabel(**keys.relabel) if keys.relabel else data
    with place.blamed("where"):
        data = unselected.where(**keys.where) if keys.where else unselected
    if keys.price is not False:
        prices: dict[str, Any] = dict(keys.price) if isinstance(keys.price, Mapping) else {}
        overwrite = prices.pop("overwrite", False)
        with place.blamed("price"):
            data = data.price(prices, overwrite=overwrite)
    return Prepared(data, unselected)


def _split(section: Mapping[str, Any]) -> tuple[_DataKeys, dict[str, Any]]:
    """The section's own keys, and those that go to `load`."""
    load_options = dict(section)
    own = {key.name: load_options.pop(key.name) for key in fields(_DataKeys) if key.name in section}
    return _DataKeys(**own), load_options


def _located(source: Any, folder: Path) -> Any:
    if isinstance(source, Mapping):
        return {name: _located(each, folder) for name, each in source.items()}
    if isinstance(source, list):
        return [_located(each, folder) for each in source]
    return source if is_address(source) else folder / Path(source).expanduser()
