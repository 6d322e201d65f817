"""Reads the lines of Codex's transcript."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.lazy import lazy_regex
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
_ESCAPED_TAG = lazy_regex(r"&lt;(/?promise)&gt;", re.I)
# What differs in each result of a command, and would hide that an agent is polling.
_NOISE = lazy_regex(
    r"^(?:Chunk ID|Wall time|Original token count|Process running with session ID"
    r"|Script running with cell ID)\b.*\n?"
    # In code mode the same comes as the keys of whatever the script has printed.
    r"""|"?\b(?:chunk_id|wall_time_seconds|original_token_count|session_id)"?: ?"""
    r"""["']?[\w.+-]+["']?,?""",
    re.M,
)
# The start of the result of a call that a rule or the sandbox has refused.
_REFUSED = lazy_regex(r"\w+ failed[^\n]*\bRejected\(|(?:patch|command) rejected", re.I)
# In code mode the agent calls tools from a script. Most scripts make one call: of a shell command,
# or of one of autoloop's tools.
_SCRIPTED_COMMAND = lazy_regex(r"""exec_command\(\{[^{}]*?\bcmd"?: *("(?:[^"\\]|\\.)*")""")
_SCRIPTED_OWN_TOOL = lazy_regex(r"\bawait tools\.(mcp__\w*autoloop\w*)\(")
_STATUS = lazy_regex(r'(?:"http_status_code": |\bstatus:? )(\d{3})\b')
# Words in the kind of an error that say that trying again may work.
_PASSING = lazy_regex(r"server|connection|stream")


def facts(row: Json) -> Iterator[Fact]:
    """Yields what one line of the transcript says."""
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
    """Returns the session's provider, from its latest settings or else its first line."""
    row = tail.row_at(tail.offset_of('"type":"thread_settings_applied"', last=True) or 0)
    known = row.get("payload", {})
    latest = known.get("thread_settings", {}).get("model_provider_id")
    return str(latest or known.get("model_provider", ""))


def sandbox(tail: Tail) -> str:
    """Returns the mode of the sandbox in the session's latest turn. If in doubt, the strictest."""
    row = tail.row_at(tail.offset_of('"type":"turn_context"', last=True) or 0)
    mode = row.get("payload", {}).get("sandbox_policy", {}).get("type")
    return mode if mode in ("workspace-write", "danger-full-access") else "read-only"


def unescaped(text: str) -> str:
    """Restores a promise tag that the agent has copied as the host had escaped it."""
    return _ESCAPED_TAG.sub(r"<\1>", text)


def usage_of(counts: Json) -> Usage:
    """Reads Codex's counts, in which the input includes the cache, and the output the reasoning."""
    cache_read = counts.get("cached_input_tokens", 0)
    cache_write = counts.get("cache_write_input_tokens", 0)
    reasoning = counts.get("reasoning_output_tokens", 0)
    return Usage(
        input=counts["input_tokens"] - cache_read - cache_write,
        output=counts["output_tokens"] - reasoning,
        reasoning=reasoning,
        cache_read=cache_read,
        cache_write=cache_write,
        requests=1,
    )


def _item(item: Json) -> Iterator[Fact]:
    match item["type"]:
        case "message" if item["role"] != "assistant":
            yield from delivered(text_of(item["content"]))
        case "message":
            text = text_of(item["content"])
            if text.strip():
                yield Said(unescaped(text))
        case "function_call" | "custom_tool_call":
            yield _called(item)
        case "web_search_call" | "local_shell_call":
            yield Called(item.get("call_id") or "", item["type"], item.get("action") or "")
        case "function_call_output" | "custom_tool_call_output":
            result = _NOISE.sub("", text_of(item["output"]))
            was_rejected = None if result.startswith("aborted by user") else False
            was_refused = bool(_REFUSED.match(result.rpartition("Script error:\n")[2]))
            yield Returned(item.get("call_id", ""), result, was_rejected, was_refused)


def _called(item: Json) -> Called:
    namespace = item.get("namespace")
    name = f"{namespace}__{item['name']}" if namespace else item["name"]
    text = item.get("arguments") or item.get("input") or ""
    own_tool = _only_call(_SCRIPTED_OWN_TOOL, text)
    return Called(item["call_id"], own_tool or name, _given(text))


def _only_call(pattern: re.Pattern[str], script: str) -> str:
    """Returns what the pattern captures, if the script calls exactly one tool."""
    found = pattern.search(script) if script.count("tools.") == 1 else None
    return found[1] if found else ""


def _given(text: str) -> Json | str:
    """Returns a call's input, with a shell command under the key that other hosts use."""
    try:
        given = json.loads(text)
    except ValueError:  # a patch, or a script
        return _command_in(text) or text
    if not isinstance(given, dict):
        return text
    return {"command" if key == "cmd" else key: value for key, value in given.items()}


def _command_in(script: str) -> Json:
    quoted = _only_call(_SCRIPTED_COMMAND, script)
    with suppress(ValueError):
        if quoted:
            return {"command": json.loads(quoted)}
    return {}


def _event(event: Json) -> Iterator[Fact]:
    match event["type"]:
        case "task_started":
            yield Began(planning=event.get("collaboration_mode_kind") == "plan")
        case "item_completed":
            yield from _completed(event["item"])
        case "token_count":
            last = (event.get("info") or {}).get("last_token_usage")
            yield Answered(usage_of(last) if last else Usage())
        case "turn_aborted":
            yield Ended(TurnEnding.INTERRUPTED)
        case "task_complete":
            error = event.get("error")
            yield Ended(TurnEnding.FAILED, failure_of(error)) if error else Ended()


def _completed(item: Json) -> Iterator[Fact]:
    match item["type"]:
        case "UserMessage":
            text = text_of(item["content"])
            if not (prompt.is_wake(text) or prompt.command_of(text)):
                yield TurnMark.INPUT
        case "McpToolCall":
            # Not from the function call: a model may call tools from inside a script.
            yield from reported(f"mcp__{item['server']}__{item['tool']}", item.get("arguments"))
        case "CommandExecution":
            code = item.get("exit_code")
            if isinstance(code, int) and item.get("status") != "declined":
                command = item["command"][-1]  # the words before it only start the shell
                yield Ran(item["id"], command, item.get("aggregated_output") or "", code)


def failure_of(error: Json) -> Failure:
    kind = json.dumps(error.get("codex_error_info"))
    status = _STATUS.search(f"{kind} {error['message']}")
    code = int(status[1]) if status else None
    body = error["message"]
    message = body
    # Only for a bad request does Codex pass on the provider's body, and then with no status.
    with suppress(ValueError, KeyError, TypeError):
        message = str(json.loads(message)["error"]["message"])
        code = code or 400
    is_passing = bool(_PASSING.search(kind))
    failure = Failure.of_response(message, code, is_passing=is_passing, code=kind, body=body)
    # It has turned the provider's `resets_at` into words.
    return replace(failure, is_local_time="usage_limit" in kind)
