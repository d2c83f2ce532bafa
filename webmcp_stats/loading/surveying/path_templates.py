"""Describe the paths of some files by one pattern, with a part for each folder or word that varies."""

import glob
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webmcp_stats.loading.files.places import MEANINGLESS_PARTS, TIME_OR_ID
from webmcp_stats.loading.finding.patterns import as_regex

_SEPARATORS = ("--", "__", "_", "-", ".", " ")
_ENDING = re.compile(r"(.*?)((?:\.[A-Za-z]\w*)(?:\.gz)?)?")
_COUNTED = re.compile(r"(\D+)(\d+)")
_ANY = "\0"  # stands for text that says nothing, or that only repeats a field


class Part(NamedTuple):
    """A piece of the paths that differs between files. It has a value for each file."""

    values: tuple[str, ...]


Template = list[str | Part]


def template_of(paths: Sequence[str], known_labels: Sequence[str | None], has_arms: bool = False) -> Template:
    """`known_labels` has, for each file, a label of its runs that its name may contain, such as their task.

    If the records name their arms, folders such as "round1" and "round2" are split into a word and a number.
    """
    split = [path.split("/") for path in paths]
    template: Template = []
    if len(set(map(len, split))) > 1:
        common = next(
            i
            for i, names in enumerate(zip(*split, strict=False))
            if len(set(names)) > 1 or i == min(map(len, split)) - 1
        )
        template += [*(f"{glob.escape(name)}/" for name in split[0][:common]), "**/"]
    else:
        for names in list(zip(*split, strict=True))[:-1]:
            template += [glob.escape(names[0])] if len(set(names)) == 1 else _pieces(names, splits_numbers=has_arms)
            template.append("/")
    stems, endings = zip(*(_ENDING.fullmatch(each[-1]).groups("") for each in split), strict=True)  # type: ignore[union-attr]
    if len(set(stems)) > 1:
        stems = tuple(
            TIME_OR_ID.sub(_ANY, stem.replace(label, _ANY, 1) if label and len(label) > 1 else stem)
            for stem, label in zip(stems, known_labels, strict=True)
        )
    return [*template, *_name_template(stems), endings[0] if len(set(endings)) == 1 else ".*"]


def _name_template(stems: tuple[str, ...]) -> Template:
    distinct = set(stems)
    if len(distinct) == 1:
        return [piece for word in re.split(r"([-_. ])", stems[0], maxsplit=1) for piece in _pieces((word,))]
    for separator in _SEPARATORS:
        if len(counts := {stem.count(separator) for stem in distinct}) == 1 and counts != {0}:
            columns = list(zip(*(stem.split(separator) for stem in stems), strict=True))
            # Words that always occur together, as in "gpt-4o" and "claude-4", are one part.
            merged = [columns[0]]
            for column in columns[1:]:
                pairs = set(zip(merged[-1], column, strict=True))
                if 1 < len(pairs) == len(set(column)) == len(set(merged[-1])):
                    merged[-1] = tuple(map(separator.join, zip(merged[-1], column, strict=True)))
                else:
                    merged.append(column)
            inner = _name_template if len(separator) > 1 and len(merged) > 1 and _ANY in "".join(distinct) else _pieces
            return [piece for column in merged for piece in (separator, *inner(column))][1:]
    # The names have different numbers of words. Take off a first or a last word that has few values.
    for separator in (each for each in _SEPARATORS if all(each in stem for stem in distinct)):
        heads, _, tails = zip(*(stem.partition(separator) for stem in stems), strict=True)
        starts, _, ends = zip(*(stem.rpartition(separator) for stem in stems), strict=True)
        if len(set(ends)) == 1 or all(map(_COUNTED.fullmatch, set(ends))) or all(map(str.isdecimal, set(ends))):
            return [*_name_template(starts), separator, *_pieces(ends)]
        if len(set(heads)) == 1 or len(set(heads)) * len(set(tails)) <= 1.25 * len(distinct):
            return [*_pieces(heads), separator, *_name_template(tails)]
        if len(set(starts)) * len(set(ends)) <= 1.25 * len(distinct):
            return [*_name_template(starts), separator, *_pieces(ends)]
    return _pieces(stems)


def _pieces(values: tuple[str, ...], splits_numbers: bool = False) -> Template:
    distinct = set(values)
    if len(distinct) == 1:
        return [glob.escape(values[0]).replace(_ANY, "*")]
    if "" in distinct or any(_ANY in value for value in distinct):
        return ["*"]
    prefixes = {value.rstrip("0123456789") for value in distinct}
    if (
        len(prefixes) == 1
        and all(map(_COUNTED.fullmatch, distinct))
        and (splits_numbers or all(map(MEANINGLESS_PARTS.fullmatch, distinct)))
    ):
        prefix = prefixes.pop()
        return [glob.escape(prefix), Part(tuple(value[len(prefix) :] for value in values))]
    return [Part(values)]


def pattern_of(template: Template, names: Mapping[int, str], paths: Sequence[str]) -> str:
    """Write a template as a pattern, in which the parts at these positions have names.

    Where a path could match in two ways, the named parts list their values, starting with the part that has fewest.
    """
    parts = {index: sorted(set(piece.values)) for index, piece in enumerate(template) if isinstance(piece, Part)}
    pieces = [f"{{{names[i]}}}" if i in names else "*" if i in parts else str(x) for i, x in enumerate(template)]
    for index in sorted(names, key=lambda index: len(parts[index])):
        shortest, longest = (re.compile(as_regex(_joined(pieces), repeat)).fullmatch for repeat in ("+?", "+"))
        if all(
            (one := shortest(path)) and (other := longest(path)) and one.groups() == other.groups() for path in paths
        ):
            break
        pieces[index] = f"{{{names[index]}:{'|'.join(parts[index])}}}"
    return _joined(pieces)


def _joined(pieces: list[str]) -> str:
    """Wildcards that only a separator divides are one wildcard."""
    steps = "".join(pieces).split("/")
    return "/".join(step if step == "**" else re.sub(r"\*(?:[-_ ]*\*)+", "*", step) for step in steps)


def matching(pattern: str, paths: Sequence[str]) -> set[str]:
    return set(filter(re.compile(as_regex(pattern, "+?")).fullmatch, paths))


def selected(pattern: str | list[str], paths: Sequence[str]) -> set[str]:
    """The paths that a pattern or a list of paths selects. An empty pattern stands for the whole source."""
    if isinstance(pattern, list):
        return set(pattern).intersection(paths)
    return matching(pattern, paths) if pattern else set(paths)
