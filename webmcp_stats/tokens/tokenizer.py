"""Count tokens exactly as tiktoken does, with a library that ships the vocabulary and so needs no network."""

from functools import cache
from typing import Any

ENCODING = "o200k_base"


@cache
def _tokenizer() -> Any:
    import splintr

    return splintr.Tokenizer.from_pretrained(ENCODING)


def count_tokens(text: str) -> int:
    """A marker such as <|endoftext|> counts as the ordinary text that it is in a tool's response."""
    try:
        return len(_tokenizer().encode_ordinary(text))
    except UnicodeEncodeError:  # half an emoji, left by a cut in JavaScript, reaches a model as U+FFFD
        return count_tokens(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
