"""An experiment's design: the sections of study.toml that `run` reads, and the list of runs to make."""

import hashlib
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.errors import OptionError, check_choice

_CHANNELS = ("tools", "page", "clicks", "none")
_CLICKING_ACTIONS = ("snapshot", "navigate", "click", "hover", "type", "select_option", "press_key")
CHANNEL_OF_OUR_TOOLS = {"open_page": "page"} | {f"browser_{action}": "clicks" for action in _CLICKING_ACTIONS}


@dataclass(frozen=True)
class RunKeys:
    """The keys of `[run]`."""

    models: Sequence[str]
    max_tokens: int
    repeats: int = 5
    max_turns: int = 12
    max_reply_tokens: int = 4096
    allow: Sequence[str] = ()
    cache: bool = False
    allow_writes: bool = False
    stop_on: str | None = None

    def __post_init__(self) -> None:
        if not self.models or len(set(self.models)) < len(self.models):
            raise OptionError('`models` should name each model once, as in ["anthropic/claude-haiku-4-5"].')
        for key in ("max_tokens", "repeats", "max_turns", "max_reply_tokens"):
            if getattr(self, key) < 1:
                raise OptionError(f"`{key}` is {getattr(self, key)}. Give a whole number, 1 or more.")


@dataclass(frozen=True)
class ConditionKeys:
    """The keys of `[conditions.NAME]`. A study without `[run]` gives only the description."""

    description: str = ""
    url: str | None = None
    channel: str | Sequence[str] = "tools"
    hide: Sequence[str] = ()
    describe: Mapping[str, str] = field(default_factory=dict)
    server: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.url is not None:
            Address.parse(self.url)
        if not self.channels:
            raise OptionError('`channel` is empty. For a condition without tools, write channel = "none".')
        for channel in self.channels:
            check_choice("channel", channel, _CHANNELS)
        if "none" in self.channels and (len(self.channels) > 1 or self.url or self.server is not None):
            raise OptionError(
                'With channel = "none" the agent gets no tools. Remove any `url`, `server` or other channel.'
            )
        if not self.server_keys and "tools" not in self.channels and (self.hide or self.describe):
            raise OptionError("This `channel` gives the agent no WebMCP tools. Remove `hide` and `describe`.")
        for tool, text in self.describe.items():
            if not text.strip():
                raise OptionError(f"`describe` gives {tool!r} an empty description. Give some text.")

    @property
    def channels(self) -> list[str]:
        return [self.channel] if isinstance(self.channel, str) else sorted(set(self.channel))

    @property
    def server_keys(self) -> ServerKeys | None:
        return None if self.server is None else ServerKeys.parse(self.server)

    def withholds(self, tool: str) -> bool:
        """Whether the keys alone show that the agent will never be offered this tool."""
        if CHANNEL_OF_OUR_TOOLS.get(tool, "tools") in self.channels or self.server:
            return tool in self.hide
        return True


@dataclass(frozen=True)
class TaskKeys:
    """The keys of `[tasks.NAME]`."""

    prompt: str
    start: str = "/"
    checks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise OptionError("`prompt` is empty. Say what the agent should do.")
        if "://" in self.start.partition("?")[0]:
            raise OptionError('`start` is a whole URL. Give a path below the condition\'s `url`, such as "/about".')


class Trial(NamedTuple):
    """The labels of one planned run."""

    condition: str
    task: str
    model: str
    repeat: int


class StoppingRule(NamedTuple):
    """How to tell, after each whole repeat, whether the experiment can stop."""

    settings: Mapping[str, Any]  # recorded in the logs, so that the rule cannot be changed once results are known
    planned_repeats: int
    look: Callable[[int], tuple[bool, str]]  # given a number of repeats: whether they decide it, and the findings


@dataclass(frozen=True)
class Design:
    """Everything that decides which runs are made, and how. `folder` is the study's."""

    run: RunKeys
    conditions: Mapping[str, ConditionKeys]
    tasks: Mapping[str, TaskKeys]
    folder: Path = Path()
    stopping_rule: StoppingRule | None = None

    @property
    def servers(self) -> dict[str, ServerKeys]:
        """The server of each condition that has one."""
        return {name: keys for name, condition in self.conditions.items() if (keys := condition.server_keys)}

    @property
    def has_pages(self) -> bool:
        return any(condition.url for condition in self.conditions.values())

    def trials(self) -> list[Trial]:
        """Every run, in randomised blocks. A block is one task, model and repeat under each condition.

        Each repeat has a seed of its own, so raising `repeats` only adds runs at the end.
        """
        trials = []
        for repeat in range(1, self.run.repeats + 1):
            rng = random.Random(repeat)
            blocks = list(product(sorted(self.tasks), sorted(self.run.models)))
            for task, model in rng.sample(blocks, len(blocks)):
                conditions = rng.sample(sorted(self.conditions), len(self.conditions))
                trials += [Trial(condition, task, model, repeat) for condition in conditions]
        return trials

    def start(self, condition: str, task: str) -> Address:
        """Return a task's first page, keeping the folder and the query of the condition's URL."""
        base, start = urlsplit(self.conditions[condition].url or ""), urlsplit(self.tasks[task].start)
        below = start.path.lstrip("/")
        page = base._replace(
            path=urljoin(base.path or "/", f"./{below}") if below else base.path,
            query="&".join(filter(None, (base.query, start.query))),
            fragment=start.fragment or base.fragment,
        )
        return Address.parse(page.geturl())

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that all runs in one folder must share, by their names in study.toml."""
        sections = {"run": asdict(self.run) | {"models": sorted(self.run.models)}}
        if not any("clicks" in condition.channels for condition in self.conditions.values()):
            del sections["run"]["allow_writes"]  # it has no effect then, and the logs of 0.3.0 lack it
        for name, condition in self.conditions.items():
            url, server = condition.url and Address.parse(condition.url).shown, condition.server_keys
            sections[f"conditions.{name}"] = asdict(condition) | {"url": url, "server": server and _identity(server)}
        sections |= {f"tasks.{name}": asdict(task) for name, task in self.tasks.items()}
        return {
            f"{section}.{key}": sorted(value) if isinstance(value, list | tuple) else value
            for section, keys in sections.items()
            for key, value in keys.items()
            if key not in ("repeats", "max_tokens", "description", "stop_on")
        }


def _identity(server: ServerKeys) -> str:
    """Identify a server in the logs. A command is hashed, since its arguments may hold a key."""
    if server.url:
        return Address.parse(server.url).shown
    return hashlib.sha256(repr([list(server.command), sorted(server.env), server.cwd]).encode()).hexdigest()


def sent_name(tool: str) -> str:
    """A tool's name as all providers accept it. WebMCP also allows dots, a leading digit and longer names."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", tool)
    return (name if re.match("[A-Za-z_]", name) else f"_{name}")[:64]
