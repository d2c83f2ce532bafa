"""Find the few rows that may equal another row, so that exact comparisons need only look at those.

Sorting a 64-bit hash of each row is several times as fast as a hash table of the values, and needs far less memory.
Equal rows are always found. Different rows are found too if their hashes collide, which is rare.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from webmcp_stats.dataset import text_bytes
from webmcp_stats.dataset.conform import TEXT

_Hashes = NDArray[np.uint64]
_MOST_BYTES = 256  # the rest of a longer text is not hashed
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def may_be_tied(rows: pa.Table) -> NDArray[np.bool_]:
    """Mark the rows that may equal another in every column. Columns hold text, numbers or booleans."""
    hashes, start = np.zeros(len(rows), np.uint64), 0
    rows = rows.select([index for index, column in enumerate(rows.columns) if column.null_count < len(rows)])
    for batch in rows.to_batches(text_bytes.ROWS_AT_ONCE) if rows.num_columns else ():
        part, start = hashes[start : start + len(batch)], start + len(batch)
        for column in batch.columns if len(batch) else ():
            _mix(part, _of_texts(column) if column.type == TEXT else _of_numbers(column))
    ordered = np.sort(hashes)
    tied = ordered[1:][ordered[1:] == ordered[:-1]]
    return pd.Series(hashes).isin(tied).to_numpy() if len(tied) else np.zeros(len(hashes), bool)


def _mix(hashes: _Hashes, words: _Hashes) -> None:
    """Add words to hashes, in place. A hash of 0 stays 0 as long as its words are 0."""
    hashes += words
    hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD


def _of_numbers(numbers: pa.Array) -> _Hashes:
    floats = numbers.cast(pa.float64(), safe=False).fill_null(-np.inf).to_numpy() + 0.0  # -0.0 becomes 0.0
    hashes: _Hashes = floats.view(np.uint64)
    return hashes


def _of_texts(texts: pa.Array) -> _Hashes:
    """Hash eight bytes of every text at a time."""
    content, bounds = next(text_bytes.pieces(texts.fill_null("") if texts.null_count else texts))
    starts, lengths = bounds[:-1], np.diff(bounds)
    width, shortest = min(int(lengths.max()) // 8 * 8 + 8, _MOST_BYTES), lengths.min()
    windows = np.ndarray(
        len(content) + 1, f"V{width}", b"".join((content.data, bytes(width))), strides=1
    )  # one from each position
    words, hashes = windows[starts].view("<u8").reshape(len(texts), -1), np.zeros(len(texts), np.uint64)
    # The last word comes first, so that a hash does not depend on the length of the longest text beside it.
    for offset in reversed(range(0, width, 8)):
        word = words[:, offset // 8]
        _mix(hashes, word if shortest >= offset + 8 else word & _FIRST_BYTES.take(lengths - offset, mode="clip"))
    return hashes
