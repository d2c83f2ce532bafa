import pytest

from webmcp_stats.loading.logs.message_rows import read_chat
from webmcp_stats.parsing.response_values import reports_error


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ('{"error":"gone","hint":"search"}', True),
        ('{"hint":"search","error":"gone"}', True),
        ('{"isError":true,"content":[]}', True),
        ('{"content":[],"isError":true,"_meta":{}}', True),
        ('{"content":[{"type":"text","text":"{\\"error\\":\\"gone\\"}"}]}', True),
        ({"structuredContent": {"error": "gone"}}, True),
        ('{"error":null}', False),
        ('{"posts":[{"error":"a title"}]}', False),
        ('the word "error"', False),
        (None, False),
    ],
)
def test_an_error_is_found_wherever_its_key_stands(response, expected):
    assert reports_error(response) is expected


@pytest.mark.parametrize(
    "messages",
    [
        [
            {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": {"q": 1}}}]},
            {"role": "tool", "tool_call_id": "c", "content": "hat"},
        ],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {"q": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "hat"}]},
        ],
    ],
    ids=["OpenAI", "Anthropic"],
)
def test_calls_are_found_in_a_conversation(messages):
    assert read_chat(messages)[0] == [{"tool": "find", "arguments": {"q": 1}, "result": "hat", "is_error": False}]


@pytest.mark.parametrize("messages", [None, 3, ["hello"], [{"role": "user", "content": "only the prompt"}]])
def test_what_is_no_conversation_says_nothing_of_calls(messages):
    assert read_chat(messages)[0] is None


def test_a_users_own_record_gets_its_calls_from_its_messages(load):
    messages = [{"role": "assistant", "tool_calls": [{"function": {"name": "find"}}]}]
    assert load({"task": "a", "tokens": 5, "messages": messages}).calls["tool"].tolist() == ["find"]
