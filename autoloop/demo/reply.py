"""What the scripted model can answer."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Reply:
    """One model response: text, a tool call, or an HTTP error."""

    text: str = ""
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    reasoning: str = ""
    # As providers count them: the cached are among the prompt's, and reasoning among the output.
    prompt_tokens: int = 100
    cached_tokens: int = 0
    output_tokens: int = 10
    reasoning_tokens: int = 0
    reports_usage: bool = True
    # Why the model stopped short.
    cut: Literal["", "length", "content_filter"] = ""
    # How the stream fails after it has begun: with `text` as an error event, with a reset
    # connection, or by just ending.
    breaks: Literal["", "error", "reset", "end"] = ""
    status: int = 200
    error_code: str = ""
    # More keys of the error object.
    error_fields: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    # The response is withheld until this is set, which keeps the agent busy.
    gate: threading.Event | None = None
    # The reasoning is streamed, and the rest withheld until this is set.
    thinks_until: threading.Event | None = None

    @property
    def error(self) -> dict[str, Any]:
        return {"message": self.text, "code": self.error_code, **self.error_fields}


def usage_limit(resets_at: int) -> Reply:
    """A subscription's limit, which Anthropic tells of in headers and OpenAI in the body."""
    unified = {"status": "rejected", "representative-claim": "five_hour", "reset": str(resets_at)}
    return Reply(
        "The usage limit has been reached",
        status=429,
        error_fields={"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at},
        headers={f"anthropic-ratelimit-unified-{key}": value for key, value in unified.items()},
    )
