"""Reads the lines of Codex's transcript."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.turn import TurnEnding, TurnMark
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.transcript import (
    Answered,
    Began,
    Called,
    Ended,
    Fact,
    Ran,
    Returned,
    Said,
    Tail,
    Used,
    delivered,
    reported,
    text_of,
)
from autoloop.system.jsonrpc import Json

TURN_START = '"type":"task_started"'
PROMPT = '"type":"UserMessage"'
_ESCAPED_TAG = re.compile(r"&lt;(/?promise)&gt;", re.I)
# Different in each result, which would hide that an agent is polling.
_NOISE = re.compile(
    r"^(?:Chunk ID|Wall time|Original token count|Process running with session ID"
    r"|Script running with cell ID)\b.*\n?"
    # In code mode the same comes as the keys of whatever the script has printed.
    r"""|"?\b(?:chunk_id|wall_time_seconds|original_token_count|session_id)"?: ?"""
    r"""["']?[\w.+-]+["']?,?""",
    re.M,
)
_REFUSED = re.compile(r"\w+ failed[^\n]*\bRejected\(|(?:patch|command) rejected", re.I)
# The one call that most scripts make.
_SCRIPTED_COMMAND = re.compile(r"""exec_command\(\{[^{}]*?\bcmd"?: *("(?:[^"\\]|\\.)*")""")
_SCRIPTED_OWN_TOOL = re.compile(r"\bawait tools\.(mcp__\w*autoloop\w*)\(")
_STATUS = re.compile(r'(?:"http_status_code": |\bstatus:? )(\d{3})\b')
_PASSING = re.compile(r"server|connection|stream")


def facts(row: Json) -> Iterator[Fact]:
    payload = row.get("payload", {})
    match row.get("type"):
        case "response_item" if not row.get("metadata", {}).get("compaction_output"):
            yield from _item(payload)
        case "event_msg":
            yield from _event(payload)
        case "token_usage_record":
            yield Used(payload["response_id"], usage_of(payload["usage"]), payload.get("model", ""))
        case "compacted":
            yield TurnMark.COMPACTION


def provider(tail: Tail) -> str:
    """From the session's latest settings, or else its first line."""
    row = tail.row_at(tail.offset_of('"type":"thread_settings_applied"', last=True) or 0)
    known = row.get("payload", {})
    latest = known.get("thread_settings", {}).get("model_provider_id")
    return str(latest or known.get("model_provider", ""))


def unescaped(text: str) -> str:
    """The host escapes each continuation, and an agent may copy the tag as it saw it."""
    return _ESCAPED_TAG.sub(r"<\1>", text)


def usage_of(counts: Json) -> Usage:
    read, written, reasoning = (
        counts.get(f"{name}_tokens", 0)
        for name in ("cached_input", "cache_write_input", "reasoning_output")
    )
    fresh = counts["input_tokens"] - read - written
    output = counts["output_tokens"] - reasoning
    return Usage(fresh, output, reasoning, read, written, requests=1)


def _item(item: Json) -> Iterator[Fact]:
    match item["type"]:
        case "message" if item["role"] != "assistant":
            yield from delivered(text_of(item["content"]))
        case "message" if (text := text_of(item["content"])).strip():
            yield Said(unescaped(text))
        case "function_call" | "custom_tool_call":
            name = "__".join(filter(None, (item.get("namespace"), item["name"])))
            text = item.get("arguments") or item.get("input") or ""
            if text.count("tools.") == 1 and (own := _SCRIPTED_OWN_TOOL.search(text)):
                name = own[1]
            yield Called(item["call_id"], name, _given(text))
        case "web_search_call" | "local_shell_call":
            yield Called(item.get("call_id") or "", item["type"], item.get("action") or "")
        case "function_call_output" | "custom_tool_call_output":
            result = _NOISE.sub("", text_of(item["output"]))
            was_rejected = None if result.startswith("aborted by user") else False
            was_refused = bool(_REFUSED.match(result.rpartition("Script error:\n")[2]))
            yield Returned(item.get("call_id", ""), result, was_rejected, was_refused)


def _given(text: str) -> Json | str:
    try:
        given = json.loads(text)
    except ValueError:  # a patch, or a script
        return _command_in(text) or text
    if not isinstance(given, dict):
        return text
    return {"command" if key == "cmd" else key: value for key, value in given.items()}


def _command_in(script: str) -> Json:
    with suppress(ValueError):
        if script.count("tools.") == 1 and (found := _SCRIPTED_COMMAND.search(script)):
            return {"command": json.loads(found[1])}
    return {}


def _event(event: Json) -> Iterator[Fact]:
    match event["type"]:
        case "task_started":
            yield Began(event.get("collaboration_mode_kind") == "plan")
        case "item_completed" if event["item"]["type"] == "UserMessage":
            text = text_of(event["item"]["content"])
            if not (prompt.is_wake(text) or prompt.command_of(text)):
                yield TurnMark.INPUT
        case "item_completed" if (call := event["item"])["type"] == "McpToolCall":
            # Not from the function call: a model may call tools from inside a script.
            yield from reported(f"mcp__{call['server']}__{call['tool']}", call.get("arguments"))
        case "item_completed" if (run := event["item"])["type"] == "CommandExecution":
            code = run.get("exit_code")
            if isinstance(code, int) and run.get("status") != "declined":
                # The words before the last only start the shell.
                yield Ran(run["id"], run["command"][-1], run.get("aggregated_output") or "", code)
        case "token_count":
            last = (event.get("info") or {}).get("last_token_usage")
            yield Answered(usage_of(last) if last else Usage())
        case "turn_aborted":
            yield Ended(TurnEnding.INTERRUPTED)
        case "task_complete":
            error = event.get("error")
            yield Ended(TurnEnding.FAILED, failure_of(error)) if error else Ended()


def failure_of(error: Json) -> Failure:
    kind = json.dumps(error.get("codex_error_info"))
    status = _STATUS.search(f"{kind} {error['message']}")
    code = int(status[1]) if status else None
    message = body = error["message"]
    # Only for a bad request does Codex pass on the provider's body, and then with no status.
    with suppress(ValueError, KeyError, TypeError):
        message = str(json.loads(message)["error"]["message"])
        code = code or 400
    is_passing = bool(_PASSING.search(kind))
    failure = Failure.of_response(message, code, is_passing=is_passing, code=kind, body=body)
    # It has turned the provider's `resets_at` into words.
    return replace(failure, is_local_time="usage_limit" in kind)
