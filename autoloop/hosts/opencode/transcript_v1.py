"""Reads OpenCode 1.x messages, each `{info, parts}`, as a turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autoloop.core.failures import Failure
from autoloop.core.turn import Call, Report, Turn, TurnEnding, TurnMark
from autoloop.hosts.opencode.messages import (
    LOST,
    PLAN_AGENT,
    any_running,
    last_call_line,
    tool_events,
    usage_or_estimate,
)
from autoloop.session.tool_use import call_of, exit_code_in, result_digest
from autoloop.system.jsonrpc import Json

ABORTED = "MessageAbortedError"
UNFINISHED = Failure("The provider's stream keeps ending before the reply does.", is_passing=True)


def is_notice(message: Json) -> bool:
    """Whether the message is only shown to the person, by autoloop or by another plugin."""
    return bool(message["parts"]) and all(part.get("ignored") for part in message["parts"])


def is_prompt(message: Json) -> bool:
    """Whether the person or the loop sent it, so that its agent and model are their choice."""
    return (
        message["info"]["role"] == "user"
        and not is_notice(message)
        and any(
            part["type"] != "compaction" and not part.get("synthetic") for part in message["parts"]
        )
    )


def identity(info: Json) -> Json:
    """Returns the agent, model and variant of a message or a session.

    A prompt must repeat them, or the agent becomes build and the variant is lost.
    """
    chosen: Json = {}
    if info.get("agent"):
        chosen["agent"] = info["agent"]
    model = info.get("model")
    if model:
        name = model.get("modelID", model.get("id"))
        chosen["model"] = {"providerID": model.get("providerID"), "modelID": name}
        if model.get("variant"):
            chosen["variant"] = model["variant"]
    return chosen


def work_in(messages: Sequence[Json]) -> list[Json]:
    """Returns the messages without autoloop's notices and the person's own shell commands."""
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
    """Whether the turn's last message is complete, or an error event stands for it.

    The first idle event comes before a failed message is written. A prompt sent then is lost.
    """
    info = last["info"]
    return "completed" in info["time"] if info["role"] == "assistant" else error is not None


def ends_in_finished_reply(messages: Sequence[Json]) -> bool:
    work = [message for message in work_in(messages) if not _is_compaction(message)]
    return bool(work) and work[-1]["info"].get("finish") == "stop" and not _tools(work[-1])


def is_billed(info: Json) -> bool:
    """Whether the message is a request that counts. A failed one does if it has figures."""
    has_ended = info["role"] == "assistant" and "completed" in info["time"] and "finish" in info
    return has_ended and ("error" not in info or bool(info["tokens"]["output"]))


def runs_tool(message: Json) -> bool:
    return any_running(_tools(message))


def turn_of(
    cursor: Json | None, messages: Sequence[Json], error: Json | None, request_size: int
) -> Turn | None:
    """Reads the messages that follow `cursor` as a turn. `error` is the latest error event."""
    last = messages[-1] if messages else cursor
    if last is None or (not messages and last["info"]["role"] == "assistant"):
        return None
    ending, failure = _ending(messages, last, error)
    work = [message for message in messages if not _is_compaction(message)]
    if not work and ending is TurnEnding.FINISHED:
        return None
    tools = [tool for message in work for tool in _tools(message)]
    named = next(
        (message["info"] for message in reversed(work) if "modelID" in message["info"]), None
    )
    return Turn(
        id=last["info"]["id"],
        events=tuple(_events(messages)),
        ending=ending,
        failure=failure,
        rejected=last_call_line(tools, _was_rejected),
        refused=last_call_line(tools, _was_refused),
        planning=bool(work) and work[-1]["info"].get("agent") == PLAN_AGENT,
        calls=tuple(_call(tool, state) for tool, state in tools),
        tool_results=tuple(result_digest(_result(state)) for _, state in tools),
        model=f"{named['providerID']}/{named['modelID']}" if named else "",
        usage=tuple(
            (
                message["info"]["id"],
                usage_or_estimate(message["info"], message["parts"], request_size),
            )
            for message in messages
            if is_billed(message["info"])
        ),
    )


def timed_calls(parts: Sequence[Json]) -> Iterator[tuple[Call, float]]:
    """Yields each tool call among the parts, with the seconds that it ran."""
    for tool, state in _tools({"parts": parts}):
        times = state.get("time", {})
        ended = times.get("end", 0)
        yield _call(tool, state), (ended - times.get("start", ended)) / 1000


def _call(tool: str, state: Json) -> Call:
    return call_of(tool, state.get("input", ""), _result(state), exit_code_in(state))


def _result(state: Json) -> object:
    return state.get("output") or state.get("error")


def failure_of(error: Json) -> Failure:
    data = error.get("data") or {}
    return Failure.of_response(
        str(data.get("message") or error.get("name", "")).split("\n    at ")[0],
        401 if error.get("name") == "ProviderAuthError" else data.get("statusCode"),
        is_passing=bool(data.get("isRetryable")),
        code=error.get("name", ""),
        headers=data.get("responseHeaders"),
        body=data.get("responseBody") or "",
    )


def _ending(
    messages: Sequence[Json], last: Json, event: Json | None
) -> tuple[TurnEnding, Failure | None]:
    info = last["info"]
    if any(message["info"].get("error", {}).get("name") == ABORTED for message in messages):
        return TurnEnding.INTERRUPTED, None
    error = info.get("error") or (event if "finish" not in info else None)
    if error:
        if error.get("name") == ABORTED:
            return TurnEnding.INTERRUPTED, None
        return TurnEnding.FAILED, failure_of(error)
    if info["role"] == "user" or "completed" not in info["time"]:
        return TurnEnding.FAILED, LOST
    if "finish" not in info:  # all that Esc leaves while the host waits to retry
        return TurnEnding.INTERRUPTED, None
    if any(_was_rejected(state) for _, state in _tools(last)):
        return TurnEnding.REJECTED, None
    return TurnEnding.FINISHED, None


def _events(messages: Sequence[Json]) -> Iterator[str | TurnMark | Report]:
    after_compaction = False
    for message in messages:
        parts = message["parts"]
        if _is_compaction(message):
            if message["info"]["role"] == "user":
                after_compaction = parts[0].get("auto", False)
                yield TurnMark.COMPACTION
        elif message["info"]["role"] == "assistant":
            after_compaction = False
            yield from (
                part["text"]
                for part in parts
                if part["type"] == "text" and not part.get("synthetic")
            )
            yield from tool_events(_tools(message))
        elif is_prompt(message) or not after_compaction:  # not the host's own word to go on
            yield TurnMark.INPUT


def _is_compaction(message: Json) -> bool:
    # A user message has a `summary` too, but there it is an object.
    is_summary = message["info"].get("summary") is True
    return is_summary or any(part["type"] == "compaction" for part in message["parts"])


def _tools(message: Json) -> list[tuple[str, Json]]:
    """Returns the message's tool calls, each as the tool's name and its state."""
    return [(part["tool"], part["state"]) for part in message["parts"] if part["type"] == "tool"]


def _was_rejected(state: Json) -> bool:
    return str(state.get("error")).startswith(("The user rejected", "The user dismissed"))


def _was_refused(state: Json) -> bool:
    return str(state.get("error")).startswith("The user has specified a rule")
