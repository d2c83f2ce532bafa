"""Fill the templates. HTML is escaped by default; each other format has a filter for users' text."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from webmcp_stats.render import escape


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
    environment.filters |= {"latex": escape.latex, "quarto": escape.quarto, "quoted": escape.toml_value}
    return environment
