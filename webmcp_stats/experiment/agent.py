"""One run as an Inspect task: a plain loop of model calls and tool calls, and its grading."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageTool, ChatMessageUser, Model, execute_tools
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import LimitExceededError

from webmcp_stats.errors import DataError
from webmcp_stats.experiment.budget import Budget, BudgetExhausted
from webmcp_stats.experiment.experiment_design import Design, TaskKeys, Trial, sent_name
from webmcp_stats.experiment.provider_errors import ProviderError
from webmcp_stats.experiment.providers import ModelCaller
from webmcp_stats.experiment.tool_source import Toolbox, ToolSource
from webmcp_stats.formats.inspect_log import LOST_REPLIES
from webmcp_stats.results.grading_rules import follows_rule
from webmcp_stats.schema import Disruption

_MALFORMED_CALL_PROMPT = "Your tool call could not be parsed. Make the call again, with valid JSON arguments."
_MOST_MALFORMED_CALLS_IN_A_ROW = 3
_ENDED_BY = "ended_by"  # the key in the run's store for the disruption that left it without an answer
_FINAL_PAGE = "final_page"


class RunError(Exception):
    """Ends a run as an error. Inspect records an exception's `message` if it has one, and otherwise its repr."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


@dataclass(frozen=True)
class Agent:
    """Makes the Inspect task for each run of an experiment."""

    design: Design
    models: dict[str, Model]
    source: ToolSource
    budget: Budget

    def task(self, trial: Trial, metadata: dict[str, Any]) -> Task:
        keys = self.design.tasks[trial.task]
        labels = {"condition": trial.condition, "task": trial.task, "repeat": trial.repeat}
        rule = self.design.stopping_rule
        labels["planned_repeats"] = rule.planned_repeats if rule else self.design.run.repeats

        @solver(name="use_site")
        def use_site() -> Solver:
            async def solve(state: TaskState, generate: Generate) -> TaskState:
                try:
                    await self._run(trial, state)
                except (DataError, BudgetExhausted, ProviderError) as error:
                    raise RunError(str(error)) from None
                except TimeoutError:
                    raise RunError("The page stopped responding.") from None
                return state

            return solve

        return Task(
            name="experiment",
            dataset=[Sample(keys.prompt, id=trial.task, metadata=labels)],
            solver=use_site(),
            scorer=_grader(keys) if keys.checks else None,
            model=self.models[trial.model],
            metadata=metadata | {"trial": trial._asdict()},
        )

    async def _run(self, trial: Trial, state: TaskState) -> None:
        caller = ModelCaller(self.models[trial.model], self.budget, self.design.run.max_reply_tokens)
        async with self.source.open(trial) as toolbox:
            state.messages.insert(0, ChatMessageSystem(content=toolbox.system_prompt))
            began = monotonic() - toolbox.waited_s
            try:
                limit = await self._converse(caller, toolbox, state)
            finally:
                state.metadata["duration_s"] = round(monotonic() - began - toolbox.waited_s - caller.waited_s, 3)
                if caller.lost_replies:
                    state.metadata[LOST_REPLIES] = caller.lost_replies
            ending = await toolbox.ending()
        if any("page" in rule for rule in self.design.tasks[trial.task].checks.values()):
            state.store.set(_FINAL_PAGE, ending.page)
        if ending.blocked is not None:
            state.metadata["blocked_requests"] = len(ending.blocked)
            state.metadata["blocked"] = [each._asdict() for each in dict.fromkeys(ending.blocked)]
        if limit:
            raise limit

    async def _converse(self, caller: ModelCaller, toolbox: Toolbox, state: TaskState) -> LimitExceededError | None:
        """Call the model and its tools until it answers. Return the limit that ended the run, if one did."""
        max_turns, malformed_calls = self.design.run.max_turns, 0
        for _ in range(max_turns):
            tools = toolbox.tools()
            output, disruption, is_paused = await caller.reply(state.messages, tools)
            malformed_calls = malformed_calls + 1 if disruption == Disruption.MALFORMED_CALL else 0
            if 0 < malformed_calls < _MOST_MALFORMED_CALLS_IN_A_ROW:
                state.messages.append(ChatMessageUser(content=_MALFORMED_CALL_PROMPT))
                continue
            if disruption:  # the text is a fragment, a refusal or Inspect's apology, so it is not an answer
                state.store.set(_ENDED_BY, disruption)
                return None
            if output.stop_reason != "model_length":  # in that case the text may be the provider's error
                state.messages.append(output.message)
            if output.stop_reason in ("max_tokens", "model_length"):
                limit = self.design.run.max_reply_tokens
                message = "The reply reached max_reply_tokens, or the model's context was full."
                return LimitExceededError("token", value=limit, limit=limit, message=message)
            if not output.message.tool_calls and not is_paused:
                state.output = output  # only a reply without tool calls is an answer
                return None
            state.messages.extend((await execute_tools(state.messages, tools)).messages)
            await toolbox.refresh()
        return LimitExceededError("turn", value=max_turns, limit=max_turns)


def _grader(task: TaskKeys) -> Scorer:
    rules = {
        name: {key: sent_name(text) if key == "tool" else text for key, text in rule.items()}
        for name, rule in task.checks.items()
    }

    async def grade(state: TaskState, target: Target) -> Score:
        if disruption := state.store.get(_ENDED_BY):
            return Score(value=0.0, explanation=f"The run ended without an answer ({disruption})")
        calls = [
            {"tool": each.function, "result": each.error.message if each.error else each.text, "is_error": each.error}
            for each in state.messages
            if isinstance(each, ChatMessageTool)
        ]
        run = {"task": state.sample_id, "tool_calls": len(calls), _FINAL_PAGE: state.store.get(_FINAL_PAGE)}
        answer = state.output.completion
        failed = [name for name, rule in rules.items() if not follows_rule(rule, run, calls, answer)]
        explanation = f"Failed: {', '.join(failed)}" if failed else "Passed every check"
        return Score(value=1 - len(failed) / len(rules), answer=answer, explanation=explanation)

    @scorer(metrics=[mean()], name="checks")
    def checks() -> Scorer:
        return grade

    return checks()
