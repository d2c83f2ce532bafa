"""Read the usage objects in which model providers and SDKs report token counts.

Which field means what is decided once for each set of field names, by `usage_fields`. Fields whose values need more
work than a copy go into temporary columns, which `apply_pending` resolves for a whole table at once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT, with_column
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.parsing.record_fields import Record, count, flattened
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.tokens.token_counts import (
    BILLED_TOKENS,
    BILLING_COUNTS,
    TOKEN_COLUMNS,
    Counts,
    Doubt,
    counts_of,
    or_zero,
    with_counts,
)

PENDING = "usage:"  # starts the name of a temporary column
_TOOL_PROMPT = f"{PENDING}tool_prompt"  # Gemini's tool results, which its prompt count leaves out
_ITERATIONS = f"{PENDING}iterations"
_CACHE_DETAILS = f"{PENDING}cache_details"
_BILLED = f"{PENDING}billed:"  # followed by "input_tokens" or "output_tokens"
_MODE = f"{PENDING}mode:"  # followed by a key of `_MODE_READERS`
_UNREAD = f"{PENDING}unread:"  # followed by the field's name

# The names that harnesses and SDKs use. The providers' own names come from genai-prices.
# Case, underscores and dots make no difference, so "input_tokens" is also "inputTokens" and "Input tokens".
_SPELLINGS = {
    "tokens": ("tokens", "total_tokens", "tokens.total", "totalTokenCount", "tokens_used"),
    "input_tokens": (
        "input_tokens",
        "total_input_tokens",
        "prompt_tokens",
        "tokens_in",
        "tokens.input",
        "tokens.prompt",
    ),
    "output_tokens": (
        "output_tokens",
        "total_output_tokens",
        "completion_tokens",
        "tokens_out",
        "tokens.output",
        "tokens.completion",
    ),
    "cache_read_tokens": (
        "cache_read_tokens",
        "inputTokenDetails.cacheReadTokens",  # the Vercel AI SDK
        "cachedInputTokens",  # the Vercel AI SDK before version 6, and Codex
        "input_token_details.cache_read",  # LangChain
        "prompt_cache_hit_tokens",  # DeepSeek
        "num_cached_tokens",  # Mistral
        "cacheReadInputTokenCount",  # Bedrock writes this beside `cacheReadInputTokens`
        "cached_tokens",
        "cache_reads",
        "tokens.cache_read",
    ),
    "cache_write_tokens": (
        "cache_write_tokens",
        "inputTokenDetails.cacheWriteTokens",
        "input_token_details.cache_creation",
        "cacheWriteInputTokenCount",
        "cache_creation_tokens",
        "cache_writes",
        "tokens.cache_write",
    ),
    "reasoning_tokens": (
        "reasoning_tokens",
        "outputTokenDetails.reasoningTokens",
        "output_token_details.reasoning",
        "reasoning_output_tokens",
        "thoughts_tokens",
        "thinking_tokens",
        "tokens.reasoning",
    ),
    "cache_write_1h_tokens": (
        "cache_write_1h_tokens",
        "input_token_details.ephemeral_1h_input_tokens",  # LangChain
        "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",  # LiteLLM
    ),
    "web_searches": ("webSearchRequests",),  # Claude Code
}
# The providers and API flavours whose extractors are used. Most other providers copy one of these.
_EXTRACTORS = (
    ("anthropic", "default"),
    ("aws", "default"),
    ("openai", "chat"),
    ("openai", "responses"),
    ("openai", "realtime"),
    ("google", "default"),
    ("x-ai", "default"),
)
# Our column for each of genai-prices' units. A field that fills several units takes the first one listed here.
_COLUMN_OF_UNIT = {
    "cache_read_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "cache_write_1h_tokens": "cache_write_1h_tokens",
    "output_reasoning_tokens": "reasoning_tokens",
    "input_tool_tokens": _TOOL_PROMPT,
    "web_searches": "web_searches",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
}
# genai-prices takes a third of a second to import, so it is asked only about names that could be a provider's.
_COULD_BE_A_PROVIDERS = re.compile(r"cache|tokens?details|tokencount|tooluse")
# The column that should include each part, and the flag that says that it does not.
_WHOLE_OF_PART = {
    "cache_read_tokens": ("input_tokens", "cache_is_apart"),
    "cache_write_tokens": ("input_tokens", "cache_is_apart"),
    "reasoning_tokens": ("output_tokens", "reasoning_is_apart"),
}

# Objects that hold a usage, best first. The Vercel AI SDK's `usage` is only the last step of its `totalUsage`.
_HOLDERS = ("", "agentusage", "totalusage", "usage", "tokenusage", "usagemetadata", "tokens", "metrics")
_MIXED_HOLDERS = ("", "metrics")  # these hold other measurements too
# A word in the name of an object that holds the usage of someone other than the agent.
_OTHER_SPENDER = re.compile(r"grad(er|ing)|judge|scor(er|ing)|eval(uator|uation)?|user|embeddings?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COUNT_WORDS = frozenset({"token", "tokens", "cache", "cached"})
# Words that show a field to be a part of a count that we read, or to be no count at all.
_PART_WORDS = frozenset(
    {"details", "ephemeral", "miss", "uncached", "noncached", "non", "no", "fresh", "text", "audio", "image", "video"}
    | {"billable", "billed", "last", "context"}
)
_NO_COUNT_WORDS = frozenset(
    {"cost", "costs", "usd", "price", "discount", "savings", "max", "limit", "budget", "remaining", "peak", "avg"}
    | {"mean", "median", "estimate", "estimated", "per", "rate", "ratio", "pct", "percent", "time", "ms", "ttl"}
)
# Words that show a field to measure something else, unless its name also has one of `_COUNT_WORDS`.
_OTHER_MEASURE_WORDS = frozenset(
    {"turn", "turns", "step", "steps", "call", "calls", "request", "requests", "retries", "attempts", "iterations"}
    | {"messages", "errors", "duration", "latency", "elapsed", "seconds", "s", "ns", "timestamp", "created", "at"}
    | {"id", "index", "version", "status", "chars", "characters", "bytes", "score", "temperature", "seed"}
)
_SUM_NAMES = frozenset({"total", "input", "output", "prompt", "completion"})  # these restate a count that we read
_STANDARD_TIERS = frozenset({"", "standard", "default", "auto", "unspecified", "notavailable", "global"})
_TIER_WORDING = re.compile(r"^(traffictype|servicetier|ondemand)+")


class _Meaning(NamedTuple):
    column: str
    apart_from: str = ""  # the spelling of a count that leaves this part out, where the two stand side by side


class _Candidate(NamedTuple):
    holder_rank: int
    preference: int
    holder: str
    spelling: str
    name: str
    meaning: _Meaning


def provider_counts(usage: Record, wanted: Container[str] | None = None) -> Record:
    """The columns for one usage object: its counts, the flags that `reconcile` reads, and the temporary columns."""
    flat = flattened(usage, "usage.")
    columns, flags = _cached_usage_fields(tuple(flat))
    return {
        column: flat[name] if column.startswith(PENDING) else count(flat, name)
        for column, name in columns.items()
        if wanted is None or column in wanted
    } | flags


def billing_fields(usage: Record) -> Record:
    """Those columns of a usage object that affect only the price, for a log that has its own token counts."""
    return {
        column: value
        for column, value in provider_counts(usage).items()
        if column in (*BILLING_COUNTS, _CACHE_DETAILS) or column.startswith(_MODE)
    }


def unread_fields(usage: Record, holder: str = "usage", known: tuple[str, ...] = ()) -> Record:
    """The temporary columns for those counts of a usage object that we do not read.

    `holder` is the log's name for the object. `known` are the fields that its format reads or knows to be in others.
    """
    flat = flattened({name: value for name, value in usage.items() if name not in known})
    counts = [name for name, value in flat.items() if value and type(value) in (int, float)]
    return {unread_column(f"{holder}.{name}"): flat[name] for name in counts if _is_unread(name)}


@lru_cache(maxsize=1024)
def _is_unread(name: str) -> bool:
    return may_be_unread_count(name) and not any(_as_candidate(name, _meanings(each)) for each in (False, True))


def usage_fields(names: Iterable[str]) -> tuple[dict[str, str], dict[str, bool]]:
    """Find the token counts among a record's field names, in which dots join nested names.

    Returns the record's name for each column, and flags for what those fields leave out. Columns whose names start
    with `PENDING` are temporary: copy the field's value there, and `reconcile` will apply and remove the column.
    A count is not taken if two usage objects offer it and neither is the better one.
    """
    names = list(names)
    asks_providers = any(_COULD_BE_A_PROVIDERS.search(folded(name)) and name not in TOKEN_COLUMNS for name in names)
    meanings = _meanings(asks_providers)
    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    for name in names:
        if candidate := _as_candidate(name, meanings):
            candidates[candidate.meaning.column].append(candidate)
    chosen = {}
    for column, offered in candidates.items():
        best = min(offered)
        if all(other.holder == best.holder for other in offered if other.holder_rank == best.holder_rank):
            chosen[column] = best

    # LiteLLM puts Anthropic's cache fields beside `prompt_tokens`, which does include them, so both names must match.
    flags = {
        flag: True
        for part, (whole, flag) in _WHOLE_OF_PART.items()
        for offer in (candidates.get(part, ()) if whole in chosen else ())
        if (offer.holder, offer.meaning.apart_from) == (chosen[whole].holder, chosen[whole].spelling)
    }
    columns = {column: candidate.name for column, candidate in chosen.items()}
    if main := chosen.get("input_tokens") or chosen.get("tokens"):
        known = {candidate.name for offered in candidates.values() for candidate in offered}
        columns |= _pending_fields([name for name in names if name not in known], main)
    if _ITERATIONS in columns:
        flags["cache_is_apart"] = True
    return columns, flags


_cached_usage_fields = lru_cache(maxsize=256)(usage_fields)


@cache
def _meanings(with_providers: bool) -> dict[str, tuple[int, _Meaning]]:
    """The preference and the meaning of each spelling. Our own column names come first, and then the providers'."""
    spelt = [(name, _Meaning(name)) for name in TOKEN_COLUMNS]
    spelt += _provider_meanings() if with_providers else ()
    spelt += [(spelling, _Meaning(column)) for column, spellings in _SPELLINGS.items() for spelling in spellings]
    meanings: dict[str, tuple[int, _Meaning]] = {}
    for spelling, meaning in spelt:
        meanings.setdefault(folded(spelling), (len(meanings), meaning))
    return meanings


def _provider_meanings() -> Iterator[tuple[str, _Meaning]]:
    """Translate genai-prices' extractors. A part that an extractor adds to the input or output was apart from it."""
    from genai_prices.data import providers

    extractors = {(each.id, one.api_flavor): one for each in providers for one in each.extractors or ()}
    for key in _EXTRACTORS:
        units: dict[str, set[str]] = defaultdict(set)
        for mapping in extractors[key].mappings if key in extractors else ():
            steps = [mapping.path] if isinstance(mapping.path, str) else mapping.path
            if all(isinstance(step, str) for step in steps):  # the other paths lead into lists of modalities
                units[folded("".join(map(str, steps)))].add(mapping.dest)
        spelling_of = {unit: spelling for spelling, filled in units.items() if len(filled) == 1 for unit in filled}
        for spelling, filled in units.items():
            if column := next((column for unit, column in _COLUMN_OF_UNIT.items() if unit in filled), None):
                whole = _WHOLE_OF_PART[column][0] if column in _WHOLE_OF_PART else ""
                yield spelling, _Meaning(column, spelling_of[whole] if whole in filled else "")


def _as_candidate(name: str, meanings: dict[str, tuple[int, _Meaning]]) -> _Candidate | None:
    """Split a name into the object that holds a usage and a known spelling of a count."""
    parts = name.split(".")
    for start in range(len(parts)):
        spelling, holder = folded("".join(parts[start:])), ".".join(parts[:start])
        innermost = folded(parts[start - 1]) if start else ""
        if spelling in meanings and innermost in _HOLDERS and not _is_anothers(holder):
            preference, meaning = meanings[spelling]
            return _Candidate(_HOLDERS.index(innermost), preference, holder, spelling, name, meaning)
    return None


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def _is_anothers(name: str) -> bool:
    return any(map(_OTHER_SPENDER.fullmatch, _words(name)))


def _pending_fields(names: list[str], main: _Candidate) -> dict[str, str]:
    """The temporary columns for the other fields of the usage object that holds the main count."""
    holder = main.name.rpartition(".")[0]
    around, _, innermost = holder.rpartition(".")
    holder_name = folded(innermost)
    is_usage = holder_name not in _MIXED_HOLDERS
    columns = {}
    for name in names:
        if name.startswith(f"{holder}.") or not holder:
            inner = name.removeprefix(f"{holder}.")
            spelling = folded(inner)
            if spelling == "iterations" and is_usage and main.spelling == "inputtokens":
                columns[_ITERATIONS] = name
            elif spelling == "cachedetails":
                columns[_CACHE_DETAILS] = name
            elif spelling in _MODE_READERS and (is_usage or spelling != "speed"):
                columns[_MODE + spelling] = name
            elif is_usage and may_be_unread_count(inner):
                columns[unread_column(name)] = name
        elif name == f"{around}.service_tier".lstrip("."):  # OpenAI puts it beside the usage
            columns.setdefault(f"{_MODE}servicetier", name)
        elif name.startswith(billed := f"{around}.billed_units.".lstrip(".")):  # Cohere puts it beside `tokens`
            inner = name.removeprefix(billed)
            columns[_BILLED + inner if f"billed_{inner}" in BILLED_TOKENS else unread_column(name)] = name
    return columns


def may_be_unread_count(name: str) -> bool:
    """Whether a field of a usage object could count something that is billed, and that no other count includes."""
    words = _words(name)
    is_count = not words.isdisjoint(_COUNT_WORDS) or (words.isdisjoint(_OTHER_MEASURE_WORDS) and name not in _SUM_NAMES)
    return is_count and words.isdisjoint(_PART_WORDS | _NO_COUNT_WORDS) and not _is_anothers(name)


def unread_column(name: str) -> str:
    """The temporary column for a count that we do not read. A value other than 0 in it gets a warning."""
    return _UNREAD + name


def _tier(value: Any) -> str | None:
    tier = _TIER_WORDING.sub("", folded(str(value)))
    return None if tier in _STANDARD_TIERS else tier


def _audio(value: Any) -> str | None:
    return "audio" if value and (not isinstance(value, str) or '"AUDIO"' in value) else None


# The fields that show a mode with prices of its own, and how to get the mode's name from a value.
_MODE_READERS: dict[str, Callable[[Any], str | None]] = {
    "speed": lambda value: "fast" if value == "fast" else None,
    "servicetier": _tier,
    "traffictype": _tier,
    "inferencegeo": lambda value: _tier(value) and f"{_tier(value)}-only",
    "prompttokensdetailsaudiotokens": _audio,
    "completiontokensdetailsaudiotokens": _audio,
    "prompttokensdetails": _audio,
    "candidatestokensdetails": lambda value: "image" if '"IMAGE"' in str(value) else _audio(value),
}


def split_iterations(usage: Record) -> tuple[Record, list[Record]]:
    """Split Anthropic's usage into that of the reply, and a turn for each other model call that the server made.

    The top-level counts leave out compaction, an advisor's calls and an attempt that a fallback model replaced.
    Under the advisor tool's first release they also had the input of only the first of the reply's own iterations.
    """
    listed = usage.get("iterations")
    reply = {name: value for name, value in usage.items() if name != "iterations"}
    iterations = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if len(iterations) < 2 and all(each.get("type") == "message" for each in iterations):
        return reply, []
    fallback = next((each.get("model") for each in iterations if each.get("type") == "fallback_message"), None)
    modes = {column: value for column, value in billing_fields(reply).items() if column.startswith(_MODE)}
    own, others = [], []
    for each in iterations:
        kind = str(each.get("type"))
        is_message = kind in ("message", "fallback_message")
        if is_message and (fallback is None or each.get("model") in (None, fallback)):
            own.append(each)
        else:
            labels = {"role": "subagent", "agent": "declined attempt" if is_message else kind.removesuffix("_message")}
            # Whether a declined attempt is billed depends on when it was declined, which the usage does not say.
            labels |= {"billing_mode": "declined"} if is_message else {}
            others.append(provider_counts(each) | modes | labels | {"model": each.get("model"), "cache_is_apart": True})
    for name in ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"):
        if summed := sum(count(each, name) or 0 for each in own):
            reply[name] = max(summed, count(reply, name) or 0)
    return reply, others


def apply_pending(table: pa.Table) -> tuple[pa.Table, list[Doubt]]:
    """Apply the temporary columns of runs or turns, and remove them. Also gives a doubt for each unread count."""
    pending = [name for name in table.column_names if name.startswith(PENDING)]
    if not pending:
        return table, []
    counts = counts_of(table, (*TOKEN_COLUMNS, *BILLING_COUNTS))
    counts["input_tokens"] += or_zero(counts_of(table, [_TOOL_PROMPT])[_TOOL_PROMPT])
    billed = counts_of(table, [name for name in pending if name.startswith(_BILLED)])
    modes: dict[int, set[str]] = defaultdict(set)
    for row, details in _lists_with(table, _CACHE_DETAILS, '"1h"'):  # Bedrock's cache writes, by their lifetime
        counts["cache_write_1h_tokens"][row] = sum(
            count(each, "inputTokens") or 0 for each in details if each.get("ttl") == "1h"
        )
    for row, iterations in _lists_with(table, _ITERATIONS, r"\}\s*,\s*\{|compaction"):
        if _add_iterations(counts, row, iterations):
            modes[row].add("several models")
    for name in (name for name in pending if name.startswith(_MODE)):
        values = table[name].combine_chunks().dictionary_encode()
        named = [_MODE_READERS[name.removeprefix(_MODE)](value) for value in values.dictionary.to_pylist()]
        mode = pa.array(named, TEXT).take(values.indices)
        for row, label in zip(np.flatnonzero(mode.is_valid()).tolist(), mode.drop_null().to_pylist(), strict=True):
            modes[row].add(label)
    doubts = _unread_counts(counts_of(table, [name for name in pending if name.startswith(_UNREAD)]))
    counts |= {f"billed_{name.removeprefix(_BILLED)}": values for name, values in billed.items()}
    table = with_counts(table, counts, without=pending)
    if modes:
        stated = table["billing_mode"].cast(TEXT) if "billing_mode" in table.column_names else None
        labels = pa.array([", ".join(sorted(modes[row])) if row in modes else None for row in range(len(table))], TEXT)
        table = (
            table.append_column("billing_mode", labels)
            if stated is None
            else with_column(table, "billing_mode", pc.coalesce(stated, labels))
        )
    return table, doubts


def _lists_with(table: pa.Table, name: str, pattern: str) -> Iterator[tuple[int, list[Record]]]:
    """The rows whose JSON text matches a pattern, with the objects that the text lists."""
    if name in table.column_names and table[name].type == TEXT:
        matches = pc.match_substring_regex(table[name], pattern).fill_null(False)
        for row, text in zip(np.flatnonzero(matches).tolist(), table[name].filter(matches).to_pylist(), strict=True):
            if isinstance(listed := parsed(text), list):
                yield row, [each for each in listed if isinstance(each, dict)]


def _add_iterations(counts: Counts, row: int, iterations: list[Record]) -> bool:
    """Add the calls that a row's own counts leave out. Returns whether any of them was to another model."""
    reply, others = split_iterations({"iterations": iterations})
    own = provider_counts(reply)
    for name, values in counts.items():
        values[row] = np.fmax(values[row], own.get(name) or np.nan)
        if added := sum(each.get(name) or 0 for each in others):
            values[row] = np.nan_to_num(values[row]) + added
    return any(each["model"] for each in others)


def _unread_counts(counts: Counts) -> list[Doubt]:
    found: dict[int, list[str]] = defaultdict(list)
    for column, values in counts.items():
        for row in np.flatnonzero((values > 0) & (values == np.floor(values))).tolist():
            found[row].append(f"{column.removeprefix(_UNREAD)!r} ({values[row]:,.0f})")
    advice = "which we do not read. The tokens or the cost may be too low unless another count includes it"
    return [(row, f"the usage has a count in {' and '.join(names)}, {advice}") for row, names in found.items()]
