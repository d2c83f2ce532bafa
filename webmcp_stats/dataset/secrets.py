"""The rules that find keys and passwords in text, and their redaction from anything that is about to be shown."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Value = TypeVar("Value")
SecretRule: TypeAlias = tuple[str, str]  # a pattern in RE2's syntax, and its replacement

REDACTED = "[redacted]"
_NAMES = (
    r"(?:[a-z0-9]+[-_ ])*(?:api|secret|secret[-_ ]?access|subscription|private|openai|anthropic)[-_ ]?key"
    r"|(?:access|auth|api|bearer|refresh|hf|github)[-_ ]?token"
    r"|(?:client[-_ ]?)?secret|password|passwd|authorization"
)
is_secret_name = re.compile(rf"(?:.*\.)?(?:{_NAMES})|.*headers\.(?:set-)?cookie", re.IGNORECASE).fullmatch
_NOT_SECRETS = ("", "yes", "no", "true", "false", "none")  # as in a column has_api_key

# The prefix and the length of the keys that providers issue.
_KEYS = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}|hf_[A-Za-z0-9]{34,}|gh[pousr]_[A-Za-z0-9]{36,}"
    r"|github_pat_\w{80,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|gsk_[A-Za-z0-9]{48,}|xai-[A-Za-z0-9]{64,}"
    r"|xox[bp]-[\w-]{40,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}"
)
# A key may also follow an underscore, an escape in JSON or in a URL, or a terminal's colour code.
_KEY_START = r"\b|_|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|\[[\d;]*m"
# The end of a field's name, so that DB_PASSWORD and newPassword count too.
_FIELD = rf"(?:{_NAMES})\\*[\"']\s*:\s*"

IN_ADDRESS: SecretRule = (r"(:(?:\\*/){2}[^/\s@:\"]+:)[^/\s@\"]+@", rf"\1{REDACTED}@")

# Each rule comes with text that all of its matches contain. Compiling a rule takes far longer than looking for that.
_HINTED_RULES: tuple[tuple[str, SecretRule], ...] = (
    (
        "sk-|hf_|gh[pousr]_|github_pat|akia|aiza|gsk_|xai-|xox|eyj",
        (rf"({_KEY_START})(?:{_KEYS})", rf"\1{REDACTED}"),
    ),
    ("private key", (r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[\w\s+/=\\:,]|-\w)+", rf"\1{REDACTED}")),
    *(
        ("key|secret|passw|authorization|(?:access|auth|api|bearer|refresh|hf|github).?token", rule)
        for rule in (
            # A field of JSON or of a Python dict, of JSON within JSON, and one whose value is a number.
            (rf"""(?i)({_FIELD}")(?:[^"\\]|\\.)+""", rf"\1{REDACTED}"),
            (rf"""(?i)({_FIELD}')(?:[^'\\]|\\.)+""", rf"\1{REDACTED}"),
            (rf"""(?i)({_FIELD}\\+")(?:[^"\\]|\\+[^"\\])+(?:\\\\\\"(?:[^"\\,}}]|\\+[^"\\])+)*""", rf"\1{REDACTED}"),
            (rf"""(?i)((?:{_NAMES})(\\*["'])\s*:\s*)\d{{4,}}([\s,}}]|$)""", rf"\1\2{REDACTED}\2\3"),
            # NAME=value, a command's --name value, and HTTP headers.
            (rf"""(?i)((?:{_NAMES}) ?= ?\\*["'])[^\s"'\\][^"'\\\n]{{3,}}""", rf"\1{REDACTED}"),
            (rf"""(?i)((?:{_NAMES})=|--(?:{_NAMES}) \\*["']?)[^\s"'\\&,;]{{8,}}""", rf"\1{REDACTED}"),
            (r"(?i)(authorization: ?(?:bearer|basic|token) |api-key: ?)[\w.~+/=-]{8,}", rf"\1{REDACTED}"),
        )
    ),
    (
        "(?:key|token|sig|signature)=",
        (r"(?i)((?:[?&]|\\u0026)(?:key|token|sig|signature)=)[\w.~+/%=-]{20,}", rf"\1{REDACTED}"),
    ),
    ("curl ", (r"""(curl [^\n|;]*?(?:-u|--user) \\*["']?[^\s:"']+:)[^\s"'\\]+""", rf"\1{REDACTED}")),
    ("@", IN_ADDRESS),
)


def redact_column(name: str, texts: Any) -> Any:
    """Redact the secrets in an Arrow column of text. In a column named like `api_key`, every value is a secret."""
    if is_secret_name(name):
        is_harmless = pc.is_in(pc.utf8_lower(texts.fill_null("")), pa.array(_NOT_SECRETS, texts.type))
        return pc.if_else(is_harmless, texts, pa.scalar(REDACTED, texts.type))
    return _apply_rules(texts)


def _apply_rules(texts: Any) -> Any:
    """A column to which no rule applies is returned as it is, not copied."""
    distinct = pc.ascii_lower(pc.unique(texts))

    def contains(hint: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(distinct, hint)).as_py())

    hints = list(dict.fromkeys(hint for hint, _ in _HINTED_RULES))
    found = set(filter(contains, hints)) if contains("|".join(hints)) else set()
    for hint, rule in _HINTED_RULES:
        if hint in found:
            texts = pc.replace_substring_regex(texts, *rule)
    return texts


def _redactions(texts: Iterable[str]) -> dict[str, str]:
    """Map each text that contains a secret to its redacted form."""
    originals = list(dict.fromkeys(texts))
    before = pa.array([text.encode(errors="replace") for text in originals], pa.large_string())
    after = _apply_rules(before)
    return {originals[row]: after[row].as_py() for row in pc.indices_nonzero(pc.not_equal(before, after)).to_pylist()}


def without_secrets(value: Value, aliases: Mapping[str, str] | None = None) -> Value:
    """Redact every string in a value, however deeply it is nested in tuples, lists, dicts, dataclasses and DataFrames.

    `aliases` gives the replacement for particular strings, and takes precedence over the rules.
    """
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    _map_strings(value, collect)
    replacements = {**_redactions(texts), **(aliases or {})}
    redacted: Value = _map_strings(value, lambda text: replacements.get(text, text)) if replacements else value
    return redacted


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in a value. A part in which nothing changes is returned as it is, not copied."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        items = [_map_strings(item, change) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, Mapping):
        pairs = list(value.items())
        return value if (changed := _map_strings(pairs, change)) is pairs else dict(changed)
    if isinstance(value, pd.DataFrame):
        return _map_frame(value, change)
    if is_dataclass(value) and not isinstance(value, type):
        attributes = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return value if (changed := _map_strings(attributes, change)) is attributes else replace(value, **changed)
    return value


def _map_frame(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    changed = frame
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "OU":
            cells = frame[name].tolist()
            if (new_cells := _map_strings(cells, change)) is not cells:
                changed = changed.copy()
                changed[name] = pd.Series(new_cells, frame.index, "category" if dtype == "category" else dtype)
    names = frame.columns.tolist()
    return changed if (new_names := _map_strings(names, change)) is names else changed.set_axis(new_names, axis=1)
