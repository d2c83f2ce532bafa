"""Stop an experiment once its `stop_on` table has reached a decision, and say what that saved."""

import json
import warnings
from collections.abc import Iterator
from functools import partial

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import ResultWarning
from webmcp_stats.experiment.experiment_design import Design, StoppingRule
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.inputs import as_list
from webmcp_stats.study.preparation import prepare
from webmcp_stats.study.result_rows import select
from webmcp_stats.study.spec import Spec
from webmcp_stats.wording import counted

_PLANNED = "metadata.planned_repeats"  # `run` records it in each log


def stopping_rule(spec: Spec, design: Design) -> StoppingRule | None:
    """The rule of the study's `stop_on` table, tried on made-up runs so that a mistake costs no tokens."""
    if design.run.stop_on is None:
        return None
    call = spec.tables[design.run.stop_on]
    if not spec.data.keys() & {"derive", "relabel", "join"}:  # these steps may add arms and columns
        named = [name for key in ("improve", "by", "cluster") for name in as_list(call.options[key])]
        values = dict.fromkeys([*named, *(call.options["protect"] or ())], 1)
        _decide(spec, design.run.stop_on, pd.DataFrame([values | trial._asdict() for trial in design.trials()]))
    settings = json.loads(json.dumps(call.options | {"where": call.own.where}))  # as the logs will hold them
    return StoppingRule(settings, call.options["planned_repeats"], partial(_look, spec, design.run.stop_on))


def _look(spec: Spec, table: str, repeats: int) -> tuple[bool, str]:
    """Decide on the first repeats of the logs. Return whether every cell is decided, and the findings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)  # they would be repeated at every look
        prepared = prepare(spec.data, spec.place.within("data"))
    result = _decide(spec, table, prepared.data.where(repeat=list(range(1, repeats + 1))))
    sentences = [finding.text for finding in declaration("decide").findings(result, spec.labels)]
    if is_decided(result) and (saving := _saving(spec, repeats)):
        sentences.append(saving)
    return is_decided(result), " ".join(sentences)


def _decide(spec: Spec, table: str, data: Dataset | pd.DataFrame) -> pd.DataFrame:
    call = spec.tables[table]
    with call.place.blamed(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)
        return select(call.function(data, **call.options), call.own.where)


def is_decided(result: pd.DataFrame) -> bool:
    return bool((result["decision"] != "undecided").all())


def progress_sentences(spec: Spec, data: Dataset, decision: pd.DataFrame | None) -> Iterator[str]:
    """For the report: whether the experiment stopped early, is unfinished, or went beyond its plan.

    `data` holds all the runs, before `where`. `decision` is the result of the `stop_on` table, if there is one.
    """
    if spec.run is None:
        return
    runs = _completed(data)
    repeats, planned_runs = int(runs["repeat"].fillna(0).max() if len(runs) else 0), _runs_in(spec, spec.run.repeats)
    if len(runs) < planned_runs:
        if decision is not None and is_decided(decision) and len(runs) == _runs_in(spec, repeats):
            yield (
                f"The experiment stopped early, after {repeats} of its {spec.run.repeats} repeats. The rule was to "
                f"compute the table {spec.run.stop_on!r} after each repeat and to stop at its first decision. That "
                "table's intervals allow for these repeated looks. Other tables do not, and estimates from an "
                "experiment that stopped early tend to overstate the change."
            )
            yield _saving(spec, repeats)
        else:
            yield (
                f"The experiment is unfinished: only {len(runs):,} of its {planned_runs:,} planned runs have been "
                "completed."
            )
    if (runs[_PLANNED] < repeats).any():
        yield (
            f"The experiment was planned with {counted(int(runs[_PLANNED].min()), 'repeat')}, and was later extended "
            f"to {repeats}. If the results prompted that, the p-values and intervals overstate the evidence."
        )


def _saving(spec: Spec, repeats: int) -> str:
    """The runs that were not made, and their cost if they had cost as much as the others."""
    planned = _runs_in(spec, spec.run.repeats) if spec.run else 0
    if not (saved := planned - _runs_in(spec, repeats)):
        return ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)  # an unknown price is stated below
        every_run = {**spec.data, "where": {}, "price": spec.data.get("price") or True}
        costs = _completed(prepare(every_run, spec.place.within("data")).data)["cost_usd"]
    text = f"Stopping early saved {saved:,} of the {planned:,} planned runs"
    if costs.isna().any():
        return f"{text}. The money saved is unknown, because not every run has a price."
    dollars = costs.mean() * saved
    return f"{text}, which would have cost {f'about ${dollars:,.2f}' if dollars >= 0.005 else 'less than a cent'}."


def _runs_in(spec: Spec, repeats: int) -> int:
    return len(spec.conditions) * len(spec.tasks) * len(spec.run.models if spec.run else ()) * repeats


def _completed(data: Dataset) -> pd.DataFrame:
    columns = ["error", "repeat", "cost_usd", _PLANNED]
    runs = data.runs.reindex(columns=columns)  # the logs of 0.3.0 do not record the plan
    return runs[runs["error"].isna()]
