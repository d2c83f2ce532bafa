"""Fill the templates. HTML is escaped by default; each other format has a filter for users' text."""

import json
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from webmcp_stats.render import escape


def toml_value(value: object) -> str:
    """Write a TOML value or a YAML string. Except for TOML's tables, both accept JSON in which DEL is escaped."""
    if isinstance(value, dict):
        keys = [key if key.isascii() and key.isidentifier() else toml_value(key) for key in value]
        return "{ " + ", ".join(map("{} = {}".format, keys, map(toml_value, value.values()))) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def fill(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("webmcp_stats.study"),
        # Jinja's default delimiters would clash with LaTeX's braces.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"latex": escape.latex, "quarto": escape.quarto, "quoted": toml_value}
    return environment
