"""Reads OpenCode 2.x messages as a turn, and its forms, background work and files."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from autoloop.core.failures import Failure
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.text import digest, one_line
from autoloop.core.turn import Background, Call, HostActivity, Report, Turn, TurnEnding, TurnMark
from autoloop.hosts.opencode.messages import (
    LOST,
    NOTICE,
    PLAN_AGENT,
    any_running,
    last_call_line,
    tool_events,
    usage_or_estimate,
)
from autoloop.session.tool_use import call_of, exit_code_in, result_digest
from autoloop.system.jsonrpc import Json

_RESTART = "The server restarted while you were working"
_PASSING = [f"provider.{kind}" for kind in ("transport", "internal", "timeout", "invalid-output")]


def turn_of(messages: Sequence[Json], request_size: int) -> Turn | None:
    """Reads the messages as one turn. Returns None if the agent has not had one in them."""
    steps = [message for message in messages if message["type"] == "assistant"]
    ends = [message for message in messages if message["type"] == "idle"]
    chosen = [
        message.get("agent")
        for message in messages
        if message["type"] in ("assistant", "agent-switched")
    ]
    planning = chosen[-1:] == [PLAN_AGENT]
    if not (steps or planning or any(end["outcome"] != "succeeded" for end in ends)):
        return None
    tools = [tool for step in steps for tool in _tools(step)]
    ending, failure = _ending(messages, ends)
    named = steps[-1].get("model") if steps else None
    return Turn(
        id=messages[-1]["id"],
        events=tuple(_events(messages)),
        ending=ending,
        failure=failure,
        rejected=last_call_line(tools, _was_rejected),
        refused=last_call_line(tools, _was_refused),
        planning=planning,
        calls=tuple(_call(tool, state) for tool, state in tools),
        tool_results=tuple(result_digest(_result(state)) for _, state in tools),
        model=f"{named['providerID']}/{named['id']}" if named else "",
        usage=tuple(
            (step["id"], usage_or_estimate(step, step["content"], request_size))
            for step in steps
            if "tokens" in step
        ),
    )


def timed_calls(parts: Sequence[Json]) -> Iterator[tuple[Call, float]]:
    """Yields each tool call among the parts, with the seconds that it ran."""
    for part in parts:
        if part["type"] == "tool":
            times = part.get("time", {})
            ended = times.get("completed", 0)
            yield _call(part["name"], part["state"]), (ended - times.get("ran", ended)) / 1000


def _call(tool: str, state: Json) -> Call:
    return call_of(tool, state.get("input", ""), _result(state), exit_code_in(state))


def _result(state: Json) -> object:
    return state.get("content") or state.get("error", {}).get("message")


def activity_of(last_steps: Sequence[Json], prompts: Sequence[PermissionPrompt]) -> HostActivity:
    """Reads the activity from the last step of a session and of each of its subagents."""
    retries = [step.get("retry", {}) for step in last_steps]
    latest: Json = max(retries, key=lambda retry: retry.get("at", 0), default={})
    return HostActivity(
        signature=digest(json.dumps(last_steps)),
        runs_tool=any(map(runs_tool, last_steps)),
        prompts=tuple(prompts),
        planning=any(step.get("agent") == PLAN_AGENT for step in last_steps),
        retry_at=latest.get("at", 0) / 1000,
        retry_cause=str(failure_of(latest["error"])) if latest else "",
    )


def runs_tool(message: Json) -> bool:
    return any_running(_tools(message))


def failure_of(error: Json) -> Failure:
    response = error.get("response") or {}
    wait = {"retry-after-ms": str(round(error["retryAfterMs"]))} if "retryAfterMs" in error else {}
    return Failure.of_response(
        error.get("message") or error.get("type", ""),
        error.get("status"),
        is_passing=error.get("type") in _PASSING,
        code=error.get("type", ""),
        headers=(response.get("headers") or {}) | wait,
        body=response.get("body") or "",
    )


def was_resumed_by_host(messages: Sequence[Json]) -> bool:
    """Whether the latest input is the host's own, with which it goes on after a restart."""
    inputs = [message for message in messages if _is_input(message)]
    return bool(inputs) and inputs[-1]["type"] == "synthetic" and _RESTART in inputs[-1]["text"]


def _ending(messages: Sequence[Json], ends: Sequence[Json]) -> tuple[TurnEnding, Failure | None]:
    if any(end["outcome"] == "interrupted" for end in ends):
        return TurnEnding.INTERRUPTED, None
    # A success says nothing: after input from the idle hook, an empty one follows even a failure.
    telling = [
        message
        for message in messages
        if message["type"] == "assistant" or message.get("outcome") == "failed"
    ]
    if not telling:
        return TurnEnding.FINISHED, None
    last = telling[-1]
    # A plain rejection ends the execution with no idle message.
    if any(_was_rejected(state) for _, state in _tools(last)):
        return TurnEnding.REJECTED, None
    error = last.get("error")
    if error:
        return TurnEnding.FAILED, failure_of(error)
    return (TurnEnding.FINISHED, None) if "finish" in last else (TurnEnding.FAILED, LOST)


def _events(messages: Sequence[Json]) -> Iterator[str | TurnMark | Report]:
    was_cut_off = False
    for message in messages:
        if message["type"] == "assistant":
            content = message["content"]
            yield from (part["text"] for part in content if part["type"] == "text")
            yield from tool_events(_tools(message))
            was_cut_off = message.get("finish") == "length"
        elif message["type"] == "compaction":
            yield TurnMark.COMPACTION
        # At the output limit the host asks for the rest, which is still the same reply.
        elif _is_input(message) and not (was_cut_off and message["type"] == "synthetic"):
            yield TurnMark.INPUT


def _is_input(message: Json) -> bool:
    return message["type"] in ("user", "synthetic") and message.get("metadata") != NOTICE


def _tools(message: Json) -> list[tuple[str, Json]]:
    """Returns the message's tool calls, each as the tool's name and its state."""
    parts = message.get("content", ())
    return [(part["name"], part["state"]) for part in parts if part["type"] == "tool"]


def _was_rejected(state: Json) -> bool:
    error = state.get("error", {})
    return error.get("type") == "aborted" and str(error.get("message")).startswith("The user ")


def _was_refused(state: Json) -> bool:
    return bool(state.get("error", {}).get("type") == "permission.rejected")


def question_of(form: Json) -> PermissionPrompt:
    asks = next((field.get("description") for field in form["fields"]), None) or form["title"]
    return PermissionPrompt(
        form["id"], form["sessionID"], asks, is_question=True, can_be_answered=False
    )


def background_of(work: Json) -> Background:
    name = work.get("command") or work.get("description") or work["kind"]
    identity = work.get("shellID") or work.get("childSessionID") or work.get("path") or name
    return Background(identity, one_line(name, 80), is_shell=work["kind"] == "shell")


def attachment_of(file: Json) -> Json:
    # A mention gives a position in the typed text, which the model is not sent.
    return {key: value for key, value in file.items() if key != "mention"}
