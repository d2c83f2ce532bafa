import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.audit import tiktoken_offline
from webmcp_stats.tokens.tokenizer import count_tokens

PIECES = [*" \n\r\t/'sSTaZ019.,{}\"\0é漢ǅ\u0301\u00a0😀\ud83d", "'ll", "   ", " the", "<|endoftext|>", "<|think|>"]


@pytest.fixture(scope="module")
def tiktoken():
    return tiktoken_offline()


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
@example("a" * 5000 + " " * 5000)
def test_counts_are_tiktokens(tiktoken, text):
    assert count_tokens(text) == len(tiktoken.encode_ordinary(text))
