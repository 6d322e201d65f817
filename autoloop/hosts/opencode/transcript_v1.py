"""Reads OpenCode 1.x messages, each `{info, parts}`, as a turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autoloop.core.turn import Ending, Mark, Turn
from autoloop.hosts.opencode.adapter import LOST, NOTICE, PLAN_AGENT, Json

ABORTED = "MessageAbortedError"


def is_notice(message: Json) -> bool:
    return any(part.get("metadata") == NOTICE for part in message["parts"])


def is_prompt(message: Json) -> bool:
    """From the person or the loop, so that its agent and model are the person's choice."""
    return (
        message["info"]["role"] == "user"
        and not is_notice(message)
        and any(p["type"] != "compaction" and not p.get("synthetic") for p in message["parts"])
    )


def identity(info: Json) -> Json:
    """What a prompt must repeat. Without it the agent becomes build and the variant is lost."""
    model = info.get("model") or {}
    name = {"providerID": model.get("providerID"), "modelID": model.get("modelID", model.get("id"))}
    chosen = {"agent": info.get("agent"), "model": model and name, "variant": model.get("variant")}
    return {key: value for key, value in chosen.items() if value}


def work_in(messages: Sequence[Json]) -> list[Json]:
    """The messages without autoloop's notices and the shell commands that the person ran."""
    shell_runs = {
        message["info"]["id"]
        for message in messages
        if any(
            part.get("synthetic") and "tool was executed by the user" in part.get("text", "")
            for part in message["parts"]
        )
    }
    return [
        message
        for message in messages
        if not is_notice(message)
        and not shell_runs & {message["info"]["id"], message["info"].get("parentID")}
    ]


def is_settled(last: Json, error: Json | None) -> bool:
    """The first idle event comes before a failed message is written. A prompt sent then is lost."""
    info = last["info"]
    return "completed" in info["time"] if info["role"] == "assistant" else error is not None


def ends_in_finished_reply(messages: Sequence[Json]) -> bool:
    work = [m for m in work_in(messages) if not _is_compaction(m)]
    return bool(work) and work[-1]["info"].get("finish") == "stop" and not _has_tool(work[-1])


def turn_of(cursor: Json | None, messages: Sequence[Json], error: Json | None) -> Turn | None:
    """The turn in `messages`, which follow `cursor`. `error` is the latest error event."""
    last = messages[-1] if messages else cursor
    if last is None or (not messages and last["info"]["role"] == "assistant"):
        return None
    ending, cause = _ending(messages, last, error)
    work = [message for message in messages if not _is_compaction(message)]
    if not work and ending is Ending.FINISHED:
        return None
    agents = [message["info"].get("agent") for message in work]
    return Turn(
        last["info"]["id"],
        tuple(_events(messages)),
        ending,
        cause,
        planning=agents[-1:] == [PLAN_AGENT],
    )


def error_text(error: Json) -> str:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name", "")).split("\n    at ")[0]
    return f"{message} (HTTP {data['statusCode']})" if "statusCode" in data else message


def _ending(messages: Sequence[Json], last: Json, event: Json | None) -> tuple[Ending, str]:
    info = last["info"]
    if any(m["info"].get("error", {}).get("name") == ABORTED for m in messages):
        return Ending.INTERRUPTED, ""
    if error := info.get("error") or (event if "finish" not in info else None):
        was_aborted = error.get("name") == ABORTED
        return (Ending.INTERRUPTED, "") if was_aborted else (Ending.FAILED, error_text(error))
    if info["role"] == "user" or "completed" not in info["time"]:
        return Ending.FAILED, LOST
    if "finish" not in info:  # all that Esc leaves while the host waits to retry
        return Ending.INTERRUPTED, ""
    if info["finish"] == "tool-calls" and any(map(_was_rejected, last["parts"])):
        return Ending.REJECTED, ""
    return Ending.FINISHED, ""


def _events(messages: Sequence[Json]) -> Iterator[str | Mark]:
    after_compaction = False
    for message in messages:
        parts = message["parts"]
        if _is_compaction(message):
            if message["info"]["role"] == "user":
                after_compaction = parts[0].get("auto", False)
                yield Mark.COMPACTION
        elif message["info"]["role"] == "assistant":
            after_compaction = False
            yield from (p["text"] for p in parts if p["type"] == "text" and not p.get("synthetic"))
            if _has_tool(message):
                yield Mark.TOOL_CALL
        elif not (after_compaction and not is_prompt(message)):
            yield Mark.INPUT


def _is_compaction(message: Json) -> bool:
    # A user message has a `summary` too, but there it is an object.
    is_summary = message["info"].get("summary") is True
    return is_summary or any(part["type"] == "compaction" for part in message["parts"])


def _has_tool(message: Json) -> bool:
    return any(part["type"] == "tool" for part in message["parts"])


def _was_rejected(part: Json) -> bool:
    error = part.get("state", {}).get("error", "")
    return bool(error.startswith(("The user rejected", "The user dismissed")))
