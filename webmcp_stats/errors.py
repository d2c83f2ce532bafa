"""What the package raises and warns with."""

import inspect
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path

from webmcp_stats.wording import some_of

_MOST_NAMES_LISTED = 40


class Error(Exception):
    """Base of every error that is the user's to fix. The command line shows its message and exits 2."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines instead of the traceback: the user's own lines, and then the message."""
        lines = [
            f"{_place(frame)}\n    {frame.line}"
            for frame in traceback.extract_tb(self.__traceback__)
            if frame.line and not _is_library(Path(frame.filename))
        ]
        return [*lines, f"\x1b[31m{type(self).__name__}\x1b[39m: {self}", *getattr(self, "__notes__", ())]


class DataError(Error, ValueError):
    """A file or a table cannot be read, written or analysed as it is."""


class OptionError(Error, ValueError):
    """An argument, a flag or a key of a study.toml is wrong."""


class ResultWarning(UserWarning):
    """Something was left out of the data or the result, or the result cannot answer the question asked."""


def _is_library(path: Path) -> bool:
    """Whether a source file belongs to this package, to the standard library or to any other installed package."""
    folders = (Path(__file__).parent, Path(traceback.__file__).parent)
    return any(map(path.is_relative_to, folders)) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _place(frame: traceback.FrameSummary) -> str:
    """Such as "Cell In[3], line 2". A notebook's cell has a temporary file name, which means nothing to the user."""
    shell = sys.modules["IPython"].get_ipython()
    kind, name = shell.compile.format_code_name(frame.filename) or ("File", frame.filename)
    return f"{kind} {name}, line {frame.lineno}"


def warn(message: str) -> None:
    """Give a `ResultWarning` that points at the user's own line, however deep in the package the call is."""
    frame, depth = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, ResultWarning, stacklevel=depth)


def unknown(kind: str, name: object, known: Iterable[object]) -> OptionError:
    """Make the error for a name that does not exist, with the nearest one and those that do."""
    names = [str(each) for each in known]
    by_folded_name = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), by_folded_name, n=1)
    hint = f" Did you mean {by_folded_name[nearest[0]]!r}?" if nearest else ""
    shown = some_of(names, _MOST_NAMES_LISTED, last_separator=" and " if len(names) > _MOST_NAMES_LISTED + 1 else ", ")
    choices = f"Choose from: {shown}." if names else "There is none to choose from."
    return OptionError(f"Unknown {kind} {name!r}.{hint} {choices}")


def check_choice(kind: str, name: object, known: Collection[object]) -> None:
    """Raise `unknown` unless the name is one of the known ones."""
    if name not in list(known):
        raise unknown(kind, name, known)
