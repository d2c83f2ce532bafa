"""One run as an Inspect task: a plain loop of model calls and tool calls, and its grading."""

import json
from dataclasses import dataclass
from time import monotonic
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageTool, Model, ModelOutput, execute_tools
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef
from inspect_ai.util import LimitExceededError
from tenacity import RetryError

from webmcp_stats.capturing.tab import Tabs
from webmcp_stats.errors import DataError
from webmcp_stats.experiment.budget import Budget, BudgetExhausted
from webmcp_stats.experiment.experiment_design import Design, TaskKeys, Trial, sent_name
from webmcp_stats.experiment.site import Site, visiting
from webmcp_stats.surface.shared.rules import follows_rule

SYSTEM_PROMPT = "You are on the page {path} of a website. Use your tools to do the user's task, then give your answer."
_PROVIDER_PREAMBLE_TOKENS = 1000  # room for the instructions on tool use that providers add unseen


class RunError(Exception):
    """Inspect records an exception's `message` as the run's error, and otherwise its repr."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


@dataclass(frozen=True)
class Agent:
    """What all runs of an experiment share."""

    design: Design
    models: dict[str, Model]
    tabs: Tabs
    budget: Budget

    def task(self, trial: Trial, metadata: dict[str, Any]) -> Task:
        keys = self.design.tasks[trial.task]
        labels = {"condition": trial.condition, "task": trial.task, "repeat": trial.repeat}

        @solver(name="use_site")
        def use_site() -> Solver:
            async def solve(state: TaskState, generate: Generate) -> TaskState:
                try:
                    await self._run(trial, state)
                except (DataError, BudgetExhausted) as error:
                    raise RunError(str(error)) from None
                except RetryError as error:
                    raise RunError(f"The provider kept failing: {error.last_attempt.exception()}") from None
                except TimeoutError:
                    raise RunError("The page stopped answering.") from None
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
        start, condition = self.design.start(trial.condition, trial.task), self.design.conditions[trial.condition]
        async with visiting(self.tabs, start, condition, self.design.run.allow) as site:
            state.messages.insert(0, ChatMessageSystem(content=SYSTEM_PROMPT.format(path=site.path)))
            began = monotonic() - site.tab.waited_s
            try:
                await self._converse(self.models[trial.model], site, state)
            finally:
                state.metadata["duration_s"] = round(monotonic() - site.tab.waited_s - began, 3)

    async def _converse(self, model: Model, site: Site, state: TaskState) -> None:
        max_turns = self.design.run.max_turns
        for _ in range(max_turns):
            tools = site.tools()
            output = await self._generate(model, state.messages, tools)
            state.messages.append(output.message)
            if output.stop_reason in ("max_tokens", "model_length"):
                limit = self.design.run.max_reply_tokens
                message = "The reply reached max_reply_tokens, or the model's context was full."
                raise LimitExceededError("token", value=limit, limit=limit, message=message)
            if not output.message.tool_calls:
                state.output = output  # only a final reply is an answer, not a remark beside a call
                return
            state.messages.extend((await execute_tools(state.messages, tools)).messages)
            await site.refresh()
        raise LimitExceededError("turn", value=max_turns, limit=max_turns)

    async def _generate(self, model: Model, messages: list[ChatMessage], tools: list[ToolDef]) -> ModelOutput:
        most = _most_input_tokens(messages, tools) + self.design.run.max_reply_tokens
        async with self.budget.reserve(most) as reservation:
            output = await model.generate(messages, tools)
            if output.usage and output.usage.total_tokens:
                reservation.tokens = output.usage.total_tokens
            return output


def _most_input_tokens(messages: list[ChatMessage], tools: list[ToolDef]) -> int:
    """A token covers at least one byte, so the request's size bounds its tokens whatever the tokenizer."""
    definitions = [[tool.name, tool.description, tool.parameters.model_dump(exclude_none=True)] for tool in tools]
    texts = [json.dumps(definitions), *(message.model_dump_json(exclude_none=True) for message in messages)]
    return sum(len(text.encode()) for text in texts) + _PROVIDER_PREAMBLE_TOKENS


def _grader(task: TaskKeys) -> Scorer:
    rules = {
        name: {key: sent_name(text) if key == "tool" else text for key, text in rule.items()}
        for name, rule in task.checks.items()
    }

    async def grade(state: TaskState, target: Target) -> Score:
        calls = [
            {"tool": each.function, "result": each.error.message if each.error else each.text, "is_error": each.error}
            for each in state.messages
            if isinstance(each, ChatMessageTool)
        ]
        run, answer = {"task": state.sample_id, "tool_calls": len(calls)}, state.output.completion
        failed = [name for name, rule in rules.items() if not follows_rule(rule, run, calls, answer)]
        explanation = f"Failed: {', '.join(failed)}" if failed else "Passed every check"
        return Score(value=1 - len(failed) / len(rules), answer=answer, explanation=explanation)

    @scorer(metrics=[mean()], name="checks")
    def checks() -> Scorer:
        return grade

    return checks()
