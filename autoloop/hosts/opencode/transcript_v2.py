"""Reads OpenCode 2.x messages as a turn, and its forms, jobs and files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autoloop.core.failures import Failure
from autoloop.core.permissions import Prompt
from autoloop.core.text import one_line
from autoloop.core.turn import Ending, Job, Mark, Report, Turn
from autoloop.driver.tool_use import call_line, call_of, result_digest
from autoloop.hosts.opencode.messages import (
    LOST,
    NOTICE,
    PLAN_AGENT,
    SUBAGENT_TOOLS,
    Json,
    tool_events,
    usage_or_estimate,
)

_RESTART = "The server restarted while you were working"
_PASSING = (
    "provider.transport",
    "provider.internal",
    "provider.timeout",
    "provider.invalid-output",
)


def turn_of(messages: Sequence[Json], request_size: int) -> Turn | None:
    steps = [message for message in messages if message["type"] == "assistant"]
    ends = [message for message in messages if message["type"] == "idle"]
    chosen = [m.get("agent") for m in messages if m["type"] in ("assistant", "agent-switched")]
    planning = chosen[-1:] == [PLAN_AGENT]
    if not (steps or planning or any(end["outcome"] != "succeeded" for end in ends)):
        return None
    tools = [(part["name"], part["state"]) for step in steps for part in _tools(step)]
    rejected = [call_line(tool, state["input"]) for tool, state in tools if _was_rejected(state)]
    calls = [
        (tool, s.get("input", ""), s.get("content") or s.get("error", {}).get("message"))
        for tool, s in tools
    ]
    files = [step["snapshot"]["files"] for step in steps if "files" in step.get("snapshot", {})]
    return Turn(
        messages[-1]["id"],
        tuple(_events(messages)),
        *_ending(messages, ends),
        rejected="".join(rejected[-1:]),
        refused=next((call_line(t, s["input"]) for t, s in tools[::-1] if _was_refused(s)), ""),
        planning=planning,
        calls=tuple(call_of(*call) for call in calls),
        tool_results=tuple(result_digest(result) for *_, result in calls),
        changed_files=any(files) if files else None,
        usage=tuple(
            (step["id"], usage_or_estimate(step, step["content"], request_size))
            for step in steps
            if "tokens" in step
        ),
    )


def runs_tool(message: Json) -> bool:
    running = (part for part in _tools(message) if part["state"]["status"] == "running")
    return any(part["name"] not in SUBAGENT_TOOLS for part in running)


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
    inputs = [message for message in messages if _is_input(message)]
    return bool(inputs) and inputs[-1]["type"] == "synthetic" and _RESTART in inputs[-1]["text"]


def _ending(messages: Sequence[Json], ends: Sequence[Json]) -> tuple[Ending, Failure | None]:
    if any(end["outcome"] == "interrupted" for end in ends):
        return Ending.INTERRUPTED, None
    # A success says nothing: after input from the idle hook, an empty one follows even a failure.
    telling = [m for m in messages if m["type"] == "assistant" or m.get("outcome") == "failed"]
    if not telling:
        return Ending.FINISHED, None
    last = telling[-1]
    # A plain rejection ends the execution with no idle message.
    if any(_was_rejected(part["state"]) for part in _tools(last)):
        return Ending.REJECTED, None
    if error := last.get("error"):
        return Ending.FAILED, failure_of(error)
    return (Ending.FINISHED, None) if "finish" in last else (Ending.FAILED, LOST)


def _events(messages: Sequence[Json]) -> Iterator[str | Mark | Report]:
    was_cut_off = False
    for message in messages:
        if message["type"] == "assistant":
            content = message["content"]
            yield from (part["text"] for part in content if part["type"] == "text")
            yield from tool_events([(part["name"], part["state"]) for part in _tools(message)])
            was_cut_off = message.get("finish") == "length"
        elif message["type"] == "compaction":
            yield Mark.COMPACTION
        # At the output limit the host asks for the rest, which is still the same reply.
        elif _is_input(message) and not (was_cut_off and message["type"] == "synthetic"):
            yield Mark.INPUT


def _is_input(message: Json) -> bool:
    return message["type"] in ("user", "synthetic") and message.get("metadata") != NOTICE


def _tools(message: Json) -> list[Json]:
    return [part for part in message.get("content", ()) if part["type"] == "tool"]


def _was_rejected(state: Json) -> bool:
    error = state.get("error", {})
    return error.get("type") == "aborted" and str(error.get("message")).startswith("The user ")


def _was_refused(state: Json) -> bool:
    return bool(state.get("error", {}).get("type") == "permission.rejected")


def question_of(form: Json) -> Prompt:
    asks = next((field.get("description") for field in form["fields"]), None) or form["title"]
    return Prompt(form["id"], form["sessionID"], asks, is_question=True, can_be_answered=False)


def job_of(job: Json) -> Job:
    name = job.get("command") or job.get("description") or job["kind"]
    identity = job.get("shellID") or job.get("childSessionID") or job.get("path") or name
    return Job(identity, one_line(name, 80), is_shell=job["kind"] == "shell")


def attachment_of(file: Json) -> Json:
    # A mention gives a position in the typed text, which the model is not sent.
    return {key: value for key, value in file.items() if key != "mention"}
