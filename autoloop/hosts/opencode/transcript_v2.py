"""Reads OpenCode 2.x messages as a turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autoloop.core.turn import Ending, Mark, Turn
from autoloop.hosts.opencode.adapter import LOST, NOTICE, PLAN_AGENT, Json

_RESTART = "The server restarted while you were working"


def turn_of(messages: Sequence[Json]) -> Turn | None:
    steps = [message for message in messages if message["type"] == "assistant"]
    ends = [message for message in messages if message["type"] == "idle"]
    chosen = [m.get("agent") for m in messages if m["type"] in ("assistant", "agent-switched")]
    planning = chosen[-1:] == [PLAN_AGENT]
    if not (steps or planning or any(end["outcome"] != "succeeded" for end in ends)):
        return None
    ending, cause = _ending(messages, ends)
    return Turn(messages[-1]["id"], tuple(_events(messages)), ending, cause, planning=planning)


def was_resumed_by_host(messages: Sequence[Json]) -> bool:
    inputs = [message for message in messages if _is_input(message)]
    return bool(inputs) and inputs[-1]["type"] == "synthetic" and _RESTART in inputs[-1]["text"]


def _ending(messages: Sequence[Json], ends: Sequence[Json]) -> tuple[Ending, str]:
    if any(end["outcome"] == "interrupted" for end in ends):
        return Ending.INTERRUPTED, ""
    # A success says nothing: after input from the idle hook, an empty one follows even a failure.
    telling = [m for m in messages if m["type"] == "assistant" or m.get("outcome") == "failed"]
    if not telling:
        return Ending.FINISHED, ""
    last = telling[-1]
    # A plain rejection ends the execution with no idle message.
    if any(map(_was_rejected, last.get("content", ()))):
        return Ending.REJECTED, ""
    if error := last.get("error"):
        status = f" (HTTP {error['status']})" if "status" in error else ""
        return Ending.FAILED, f"{error.get('message') or error.get('type')}{status}"
    return (Ending.FINISHED, "") if "finish" in last else (Ending.FAILED, LOST)


def _events(messages: Sequence[Json]) -> Iterator[str | Mark]:
    was_cut_off = False
    for message in messages:
        if message["type"] == "assistant":
            content = message["content"]
            yield from (part["text"] for part in content if part["type"] == "text")
            if any(part["type"] == "tool" for part in content):
                yield Mark.TOOL_CALL
            was_cut_off = message.get("finish") == "length"
        elif message["type"] == "compaction":
            yield Mark.COMPACTION
        # At the output limit the host asks for the rest, which is still the same reply.
        elif _is_input(message) and not (was_cut_off and message["type"] == "synthetic"):
            yield Mark.INPUT


def _is_input(message: Json) -> bool:
    return message["type"] in ("user", "synthetic") and message.get("metadata") != NOTICE


def _was_rejected(part: Json) -> bool:
    error = part.get("state", {}).get("error", {})
    return error.get("type") == "aborted" and str(error.get("message")).startswith("The user ")
