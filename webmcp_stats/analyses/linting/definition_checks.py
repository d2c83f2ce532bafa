"""Checks of one tool's definition: its lengths, its input schema and its hints."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from webmcp_stats.analyses.linting.verdict import Verdict
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.results.tool_definitions import Definition

# Characters, as suggested at developer.chrome.com/docs/ai/webmcp/secure-tools.
_NAME, _DESCRIPTION, _PARAMETER_DESCRIPTION = 30, 500, 150
_HINTS = (
    "readOnlyHint",
    "untrustedContentHint",
    "consequentialHint",
    "destructiveHint",
    "idempotentHint",
    "openWorldHint",
)
_OTHER_ANNOTATIONS = ("title", "debugging")
_CHANGES_STATE = re.compile(r"(add|create|delete|remove|update|send|submit|buy|pay|cancel)([-_.A-Z]|$)")


def check_definition(tool: Definition, *, with_hints: bool, is_form: bool) -> Iterator[Verdict]:
    """Check one definition.

    `with_hints` is False for sources that never record annotations. `is_form` marks a declarative tool, which is an
    HTML form.
    """
    if not tool.recorded:
        yield Verdict("definition", None, "Only the name was recorded, so it cannot be checked.")
        return
    described = bool((tool.description or "").strip())
    checks = {
        "description": (
            [] if described else ["The tool has no description, so an agent cannot tell when to use it."],
            "The tool has a description.",
        ),
        "lengths": (list(_too_long(tool)), "The lengths are within Chrome's suggestions."),
        "input schema": (
            list(_schema_faults(tool.schema)),
            "The tool takes no input." if tool.schema is None else "The schema is valid.",
        ),
    }
    if with_hints:
        fine = "A form cannot set hints." if is_form else "The hints say whether the tool changes anything."
        checks["hints"] = (list(_hint_faults(tool, is_form)), fine)
    for check, (faults, fine) in checks.items():
        yield Verdict(check, not faults, " ".join(faults) or fine)


def _too_long(tool: Definition) -> Iterator[str]:
    texts = [("The name", tool.name, _NAME), ("The description", tool.description, _DESCRIPTION)]
    for name, schema in _parameters(tool.schema):
        texts.append((f"The name of `{name}`", name, _NAME))
        texts.append((f"The description of `{name}`", schema.get("description"), _PARAMETER_DESCRIPTION))
    for what, text, most in texts:
        if isinstance(text, str) and len(text) > most:
            yield f"{what} has {len(text):,} characters; Chrome suggests at most {most}."


def _parameters(schema: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every parameter, however deeply it is nested."""
    if isinstance(schema, list):
        for each in schema:
            yield from _parameters(each)
    elif isinstance(schema, dict):
        for keyword in ("properties", "$defs", "definitions"):
            named = schema.get(keyword)
            for name, each in named.items() if isinstance(named, dict) else ():
                if keyword == "properties":
                    yield name, each if isinstance(each, dict) else {}
                yield from _parameters(each)
        for keyword in ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"):
            yield from _parameters(schema.get(keyword))


def _schema_faults(schema: Any) -> Iterator[str]:
    from jsonschema import Draft202012Validator, SchemaError, validators

    if schema is None:
        return
    if not isinstance(schema, dict):
        yield "The schema is not a JSON object."
        return
    names_draft = isinstance(schema.get("$schema"), str)
    draft: Any = validators.validator_for(schema if names_draft else {}, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)  # patterns are JavaScript's, which Python may refuse
    except SchemaError as error:
        yield f"The schema is not valid JSON Schema at {error.json_path}: {error.message}."
        return
    if schema and schema.get("type") != "object":
        yield 'The schema needs "type": "object" at its top level.'
    if not schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"}:
        for name in schema.get("required", []):
            if name not in schema.get("properties", {}):
                yield f"The schema requires `{name}`, which is not among its properties."


def _hint_faults(tool: Definition, is_form: bool) -> Iterator[str]:
    hints = tool.annotations if isinstance(tool.annotations, dict) else {}
    by_stem = {folded(hint).removesuffix("hint"): hint for hint in _HINTS}
    meant = set(hints)
    for name, value in hints.items():
        if name in _HINTS and not isinstance(value, bool):
            yield f"`{name}` is {value!r}, not true or false."
        elif name not in (*_HINTS, *_OTHER_ANNOTATIONS):
            for stem in get_close_matches(folded(name).removesuffix("hint"), by_stem, n=1, cutoff=0.7):
                meant.add(by_stem[stem])
                yield f"`{name}` is ignored; the hint is spelt `{by_stem[stem]}`."
    if not is_form and not meant & {"readOnlyHint", "consequentialHint", "destructiveHint"}:
        yield "There is no `readOnlyHint`, so an agent must assume that the tool makes changes. Set it either way."
    if hints.get("readOnlyHint") is True:
        for name in ("consequentialHint", "destructiveHint"):
            if hints.get(name) is True:
                yield f"`readOnlyHint` and `{name}` contradict each other."
        if verb := _CHANGES_STATE.match(tool.name or ""):
            yield f"The tool has `readOnlyHint`, but its name begins with {verb[1]!r}."
