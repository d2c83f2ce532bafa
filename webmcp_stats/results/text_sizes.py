"""Measure text, or compact JSON, in tokens or characters."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError
from webmcp_stats.progress import progress
from webmcp_stats.tokens.tokenizer import ENCODING, count_tokens


def compact_json(value: Any, *, sort_keys: bool = False) -> str:
    """JSON without spaces. With sorted keys, equal values give equal text."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)


Unit = Literal["tokens", "chars"]
TOKEN_METHOD = f"tokens were counted with the {ENCODING} tokenizer, and other tokenizers give different counts"
_TEXTS_PER_BATCH = 2048  # bounds the memory that the texts take as Python strings


def text_sizes(texts: "pd.Series[str] | Sequence[str | None]", unit: Unit = "tokens") -> NDArray[np.float64]:
    """The size of each text, and NaN where there is none. Each distinct text is measured once."""
    codes, distinct = _distinct(texts if isinstance(texts, pd.Series) else pd.Series(list(texts), dtype=object))
    sizes = np.full(len(distinct) + 1, np.nan)  # the last entry is for missing texts, whose code is -1
    for start in progress(range(0, len(distinct), _TEXTS_PER_BATCH), "Measuring", unit="batches"):
        batch = distinct[start : start + _TEXTS_PER_BATCH].tolist()
        sizes[start : start + len(batch)] = list(map(count_tokens if unit == "tokens" else len, batch))
    return sizes[codes]


def _distinct(texts: "pd.Series[Any]") -> "tuple[NDArray[np.intp], pd.Index[str]]":
    if isinstance(texts.array, pd.arrays.ArrowExtensionArray) and pd.api.types.is_string_dtype(texts):
        return pd.factorize(texts)
    # pandas compares Python strings only up to a NUL character, so it could treat different texts as equal.
    known = texts.notna().to_numpy()
    numbered: dict[str, int] = {}
    codes = np.full(len(texts), -1, np.intp)
    codes[known] = [numbered.setdefault(_as_text(text), len(numbered)) for text in texts[known].tolist()]
    return codes, pd.Index(list(numbered), dtype=object)


def _as_text(value: object) -> str:
    if not isinstance(value, str):
        raise DataError(
            f"Column 'result' holds a {type(value).__name__}, not text. "
            "Give each response as the string that the agent received, as json.dumps would."
        )
    return value
