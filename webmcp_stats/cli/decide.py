"""The command that gates a build on a decision."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import webmcp_stats as ws
from webmcp_stats.cli.analysis_commands import figure_option, parameters_of, save_figure
from webmcp_stats.cli.options import CHECK_FAILED, format_option, given, load_options, show

if TYPE_CHECKING:
    import pandas as pd

# Of several decisions, the first in this order sets the status.
_EXIT_STATUSES = {"reject": CHECK_FAILED, "undecided": 3, "adopt": 0}
# GitHub finds mentions, issue numbers, addresses and emoji after it has removed Markdown's escapes.
_INSIDE_A_GITHUB_REFERENCE = re.compile(r"(?<=[@#])|(?<=:)(?=//|[\w+-]+:)|(?<=www)(?=\.)|(?<=GH-)", re.IGNORECASE)


def decide_command() -> click.Command:
    """Make the command. This imports the analysis, so it is done only on request."""
    source, *shared_flags = _decide.params
    stored = click.Option(
        ["--baseline-from"],
        metavar="SOURCE",
        help="A stored Dataset, or other runs, to use as the baseline. All of SOURCE is then the treatment.",
    )
    parameters = [source, *parameters_of(ws.decide), stored, *shared_flags, figure_option()]
    return click.Command("decide", callback=_decide.callback, params=parameters, help=_decide.help)


@click.command
@click.argument("source")
@load_options
@format_option
def _decide(
    source: str,
    baseline_from: str | None,
    how_to_load: dict[str, Any],
    output_format: str,
    figure: str | None,
    **options: Any,
) -> None:
    """Decide whether to adopt a change, from metrics that must improve and metrics that must not get much worse.

    \b
    webmcp-stats decide runs/ before after --improve cost_usd --protect passed=0.1
    webmcp-stats decide runs/ --baseline-from baseline/ --protect tokens=0.05

    Exits 0 for adopt, 1 for reject, 2 on bad input and 3 for undecided. With --by, it exits 1 if any decision is
    reject, and 0 only if all are adopt. With --format markdown, the output is ready to post on a pull request.
    """
    data, options = ws.load(source, **how_to_load), given(options)
    if baseline_from is not None:
        if "baseline" in options:
            raise click.UsageError("--baseline-from takes the place of BASELINE and TREATMENT. Leave those out.")
        if Path(baseline_from).resolve() == Path(source).resolve():
            raise click.UsageError("--baseline-from names SOURCE itself. Give it the runs from before the change.")
        options["baseline"] = ws.load(baseline_from, **how_to_load)
    result = ws.decide(data, **options)
    decision = next(name for name in _EXIT_STATUSES if (result["decision"] == name).any())
    if output_format == "markdown":
        click.echo(_comment(result, decision))
    else:
        show(result, output_format)
    if figure is not None:
        save_figure("decision", result, data, figure)
    raise SystemExit(_EXIT_STATUSES[decision])


def _comment(result: "pd.DataFrame", decision: str) -> str:
    """A heading, the answer in words, and the table."""
    from webmcp_stats.render import escape
    from webmcp_stats.results.declaration import declaration

    sentences = [escape.markdown(finding.text) for finding in declaration("decide").findings(result, None)]
    body = "\n\n".join([*sentences, ws.table(result).to_markdown().rstrip("\n")])
    return f"### Decision: {decision}\n\n" + _INSIDE_A_GITHUB_REFERENCE.sub("\N{ZERO WIDTH SPACE}", body)
