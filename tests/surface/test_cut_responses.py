"""An audit sees through responses that a client cut, and does not take media for text."""

import json

import pandas as pd
import pytest

import webmcp_stats as ws

BASE64 = "iVBORw0KGgo" * 500
CAPTION = {"type": "text", "text": "A chart."}


def audited(result, **columns):
    return ws.audit(pd.DataFrame({"tool": "f", "result": ["short", result]} | columns), {"*": 1000}, unit="chars").iloc[
        0
    ]


@pytest.mark.parametrize(
    "result",
    [
        "<persisted-output>\nOutput too large (90KB).",
        "Error: result (148,883 characters) exceeds maximum allowed tokens. Output has been saved to a file.",
        "rows\n\n[OUTPUT TRUNCATED - exceeded 25000 token limit]",
        "The output of your call to f was too long to be displayed.",
        "first…8454 tokens truncated…last",
    ],
)
def test_a_cut_response_fails_any_budget(result):
    row = audited(result, run_id=["whole", "cut"])
    assert (row["ok"], row["n_over"], row["n_truncated"], row["run_id"]) == (False, 0, 1, "cut")


def test_a_logs_own_mark_of_a_cut_is_used():
    assert not audited("rows", truncated=[None, True])["ok"]


@pytest.mark.parametrize(
    "result", ["The hash is truncated to 8 digits.", '{"title": "exceeds maximum allowed tokens"}']
)
def test_a_response_that_only_speaks_of_cuts_passes(result):
    assert audited(result)["ok"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "mimeType": "image/png", "data": BASE64},
        {"type": "audio", "mimeType": "audio/wav", "data": BASE64},
        {"type": "image", "source": {"type": "base64", "data": BASE64}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}},
        {"type": "resource", "resource": {"uri": "file:///a.png", "blob": BASE64}},
    ],
)
def test_media_is_not_measured(block):
    row = audited(json.dumps([CAPTION, block]))
    assert (row["ok"], row["max"]) == (True, len('[{"type":"text","text":"A chart."}]'))
    assert "1 response had an image" in row["notes"]


def test_base64_inside_text_is_text():
    inner = json.dumps({"type": "image", "data": BASE64})
    assert audited(json.dumps({"content": [{"type": "text", "text": inner}]}))["n_over"] == 1
    assert audited(json.dumps({"photo": BASE64}))["n_over"] == 1
