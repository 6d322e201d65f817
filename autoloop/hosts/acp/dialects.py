"""What the protocol leaves open, as each agent was seen to settle it.

No agent announces a compaction. One that does not show it gets the task with every continuation.
Headers are not passed on, so a limit's reset is known only if the error's words give it. Qwen Code
and OpenCode retry in silence, which only `--silence` bounds.
"""

from __future__ import annotations

from typing import Literal

from autoloop.core.lazy import dataclass

_MATCHES_NOTHING = r"(?!)"


@dataclass(frozen=True)
class AgentDialect:
    """One agent's habits. The defaults are the careful ones, for an unknown agent."""

    # The modes in which it asks before it edits or runs something that no rule allows.
    asks_in: tuple[str, ...] = ()
    # What the `usage` in the answer to a prompt covers.
    usage_is_of: Literal["unknown", "turn", "session", "last request"] = "unknown"
    output_has_thoughts: bool = True
    # It gives the context's size at every request, so a compaction shows as a drop.
    shows_compaction: bool = False
    # Patterns for the start of a chunk that is its own, although sent as the model's text.
    remark: str = _MATCHES_NOTHING
    error: str = _MATCHES_NOTHING
    # A pattern for the text of a request to run a command, where nothing else says that it is one.
    asked_command: str = _MATCHES_NOTHING
    # It runs commands in a sandbox without asking, so a yes may let one out of that.
    has_sandbox: bool = False
    # It finds a key in the environment by itself, and `authenticate` would drop its saved login.
    finds_own_key: bool = False


# By the name that an agent gives itself, so they hold under `--acp` too.
_KNOWN = {
    "gemini-cli": AgentDialect(
        asks_in=("default", "plan"),
        usage_is_of="turn",
        output_has_thoughts=False,
        shows_compaction=True,
        remark=r"\[MODE_UPDATE\] (?P<mode>\w+)$",
        finds_own_key=True,
    ),
    "Copilot": AgentDialect(
        asks_in=("agent", "plan"),
        usage_is_of="session",
        shows_compaction=True,
        remark=r"(?:Info|Warning): \S",
        error=r"Error: (?=\S)",
    ),
    "qwen-code": AgentDialect(
        asks_in=("default", "plan"),
        shows_compaction=True,
        remark=r"IMPORTANT: This conversation .{0,200}A (?P<compacted>compressed) context",
    ),
    "OpenCode": AgentDialect(usage_is_of="last request", output_has_thoughts=False),
    # A subagent's calls are not announced, so its requests have only these words.
    "Kimi Code CLI": AgentDialect(asked_command=r"Requesting approval to Running: (?P<command>.*)"),
    "@agentclientprotocol/codex-acp": AgentDialect(usage_is_of="turn", has_sandbox=True),
    "pi-acp": AgentDialect(
        remark=r"Retrying(?: \(attempt .*)?\.\.\.$|Retry finished, resuming\.$"
        r"|Context nearing limit, running|Automatic compaction finished"
    ),
}


def of(name: str) -> AgentDialect:
    """Returns the dialect of the agent that gives itself this name."""
    return _KNOWN.get(name, AgentDialect())
