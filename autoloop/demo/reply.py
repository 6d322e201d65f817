"""What the scripted model can answer."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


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
    status: int = 200
    error_code: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    # The response is withheld until this is set, which keeps the agent busy.
    gate: threading.Event | None = None
