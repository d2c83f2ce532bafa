"""Tell a failure of the provider, the grader or the environment from an agent's wrong answer."""

import re

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.schema import Disruption

# The finish reasons of OpenAI, Anthropic, Gemini and Bedrock, without case or underscores.
_FINISH_REASONS = {
    Disruption.REFUSAL: ("refusal",),
    Disruption.CONTENT_FILTER: (
        *("contentfilter", "contentfiltered", "guardrailintervened", "modelarmor", "safety", "recitation"),
        *("blocklist", "prohibitedcontent", "spii", "imagesafety", "imageprohibitedcontent", "imagerecitation"),
    ),
    Disruption.MALFORMED_CALL: ("malformedfunctioncall", "malformedtooluse", "unexpectedtoolcall"),
    Disruption.PROVIDER_ERROR: ("error", "servertimeout", "insufficientsystemresource"),
}
_DISRUPTION_OF_FINISH = {reason: kind.value for kind, reasons in _FINISH_REASONS.items() for reason in reasons}

# The names of the exceptions of Harbor, LiteLLM and the providers' SDKs. The first pattern that matches decides.
_EXCEPTIONS = {
    Disruption.RATE_LIMIT: re.compile(r"RateLimit|UsageLimit|Quota|ResourceExhausted"),
    Disruption.REFUSAL: re.compile(r"Refusal"),
    Disruption.CONTENT_FILTER: re.compile(r"ContentPolicy|ContentFilter"),
    Disruption.PROVIDER_ERROR: re.compile(
        r"A(pi|PI)\w*Error|Overloaded|InternalServer|ServiceUnavailable|BadGateway|Authentication|ModelNotFound"
        r"|ModelParameters|ModelCredential"
    ),
    Disruption.GRADER_ERROR: re.compile(r"Verifier|RewardFile"),
    Disruption.ENVIRONMENT_ERROR: re.compile(r"NetworkConnection|Environment|Sandbox|AgentSetup|Healthcheck"),
}


def disruption_of_finish(reason: object) -> str | None:
    """The `disruption` that a reply's finish reason shows, or None for an ordinary ending."""
    return _DISRUPTION_OF_FINISH.get(folded(reason)) if isinstance(reason, str) else None


def disruption_of_exception(name: object) -> str | None:
    """The `disruption` that an exception's class name shows, or None if the agent itself may be at fault."""
    return next((kind.value for kind, pattern in _EXCEPTIONS.items() if name and pattern.search(str(name))), None)
