"""Tells autoloop's commands, and its own wake-up call, from what else is submitted as a prompt."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.hook import gate

# All that an idle host is sent. The prompt hook then adds the message, or shows a notice instead.
WAKE = "[autoloop] The loop has news."
# What `autoloop run` sends to the session that it has opened for a fresh iteration.
NEW_SESSION = "[autoloop] The loop goes on in this session."
_NAME = r"(?:autoloop:)?(auto-loop-help|cancel-auto-loop|auto-loop)"
# The second form is a link, as Codex writes a skill that was picked from a list.
_COMMAND = lazy_regex(rf"\s*(?:[/$]{_NAME}|\[\${_NAME}\]\([^)]*\))(?:\s+(.*))?", re.S)


def command_of(text: str) -> tuple[str, str] | None:
    """Returns the name and the arguments of the command that the text is, if it is one."""
    match = _COMMAND.fullmatch(text)
    return (match[1] or match[2], match[3] or "") if match else None


def is_from_host(text: str) -> bool:
    """Whether the prompt is Claude Code's own news of background work, or of a bell."""
    return text.startswith("<task-notification>")


def is_auto_continue(text: str) -> bool:
    """Whether the prompt is Claude Code's own, when a subscription's limit has lifted."""
    return gate.AUTO_CONTINUE.decode() in text[:200]


def is_wake(text: str) -> bool:
    """Whether the prompt is one that autoloop has sent only to make the prompt hook run."""
    is_from_bell = is_from_host(text) and WAKE in text and "<task-id>" not in text
    return is_from_bell or text in (WAKE, NEW_SESSION)
