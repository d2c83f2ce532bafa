"""Look at the bytes of an Arrow column of text directly, which is far quicker than a kernel that visits each cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_TEXT = pa.large_string()
ROWS_AT_ONCE = 1 << 15  # few enough to stay in the processor's cache


def pieces(texts: Any) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.int64]]]:
    """Yield the cells in pieces: their bytes end to end, and the offsets at which they start and the last one ends."""
    for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
        for start in range(0, len(chunk), ROWS_AT_ONCE):
            piece = chunk.slice(start, ROWS_AT_ONCE)
            piece = piece if piece.type == _TEXT else piece.cast(_TEXT)
            _, offsets, content = piece.buffers()
            bounds = np.frombuffer(offsets, np.int64, piece.offset + len(piece) + 1)[piece.offset :]
            yield np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def has_any(texts: Any, characters: bytes) -> bool:
    """Whether some cell has one of these ASCII characters."""
    contents = (content.tobytes() for content, _ in pieces(texts))
    return any(character in content for content in contents for character in characters)


def may_have_spaces(texts: Any) -> bool:
    """False only if no cell has white space. Non-ASCII bytes also give True, because they are negative as int8."""
    return any(content.view(np.int8).min(initial=127) <= ord(" ") for content, _ in pieces(texts))


def may_have_capitals(texts: Any) -> bool:
    """False only if every cell is ASCII without a capital letter."""
    return any(
        content.max(initial=0) > 127
        or (content - ord("A")).min(initial=255) <= ord("Z") - ord("A")  # bytes wrap around
        for content, _ in pieces(texts)
    )


def ends_with_digit(texts: Any) -> NDArray[np.bool_]:
    """Mark the cells whose last character is a digit. The result for an empty cell is arbitrary."""
    lasts = [
        content.take(bounds[1:] - 1) if len(content) else np.zeros(len(bounds) - 1, np.uint8)
        for content, bounds in pieces(texts)
    ]
    last = np.concatenate([np.empty(0, np.uint8), *lasts])
    return (last >= ord("0")) & (last <= ord("9"))
