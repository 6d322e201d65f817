"""Reads the lines of Claude Code's transcript."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.lazy import lazy_regex
from autoloop.core.turn import TurnEnding, TurnMark
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.transcript import (
    Called,
    Ended,
    Fact,
    Queued,
    Retrying,
    Returned,
    Said,
    Used,
    delivered,
    reported,
    text_of,
)
from autoloop.system.jsonrpc import Json

# What autoloop's own hook says as it ends a turn.
ENDED_BY_AUTOLOOP = "autoloop has ended this turn."
_INTERRUPTED = "[Request interrupted by user"
# What a built-in command or a `!` command leaves behind. The agent is not asked to answer it.
_LOCAL = lazy_regex(r"<(?:command-name|local-command|bash-)")
_EXIT_CODE = lazy_regex(r"Exit code (\d+)\b")


def facts(row: Json) -> Iterator[Fact]:
    """Yields what one line of the transcript says."""
    match row.get("type"):
        case "assistant":
            yield from _assistant(row)
        case "user":
            yield from _user(row)
        case "attachment":
            yield from _attachment(row["attachment"])
        case "queue-operation":
            yield Queued(row.get("content", "") if row["operation"] == "enqueue" else None)
        case "system" if row.get("subtype") == "compact_boundary":
            yield TurnMark.COMPACTION
        case "system" if row.get("subtype") == "api_error" and "retryInMs" in row:
            error = row.get("error") or {}
            yield Retrying(row["retryInMs"] / 1000, str(error.get("formatted", "a failed request")))
        case "system" if row.get("subtype") == "turn_duration" or row.get("preventContinuation"):
            yield Ended()


def usage_of(counts: Json) -> Usage:
    return Usage(
        input=counts.get("input_tokens") or 0,
        output=counts.get("output_tokens") or 0,
        cache_read=counts.get("cache_read_input_tokens") or 0,
        cache_write=counts.get("cache_creation_input_tokens") or 0,
        requests=1,
    )


def _failure(row: Json) -> Failure:
    """Reads the line that the host writes in the place of a reply when a request fails."""
    quota = row.get("quotaLimits") or {}
    message = row["message"]
    names = [row.get(key) for key in ("error", "apiError", "apiErrorType")]
    names.append(message.get("stop_reason"))
    failure = Failure.of_response(
        text_of(message["content"]),
        row.get("apiErrorStatus"),
        is_passing=row.get("apiErrorIsTransient")
        or row.get("error") in ("server_error", "overloaded"),
        code=" ".join(name for name in names if name),
    )
    resets_at = quota.get("status") == "rejected" and quota.get("resetsAt")
    return replace(failure, retry_after=str(resets_at)) if resets_at else failure


def _assistant(row: Json) -> Iterator[Fact]:
    message = row["message"]
    if row.get("isApiErrorMessage"):
        yield Ended(TurnEnding.FAILED, _failure(row))
    elif message.get("model") != "<synthetic>":
        # Each block has a line of its own, with the whole response's usage as far as it is known.
        counts = message.get("usage", {})
        kept_long = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        yield Used(message["id"], usage_of(counts), message.get("model", ""), kept_long)
        for block in message["content"]:
            if block["type"] == "text" and block["text"].strip():
                yield Said(block["text"])
            elif block["type"] == "tool_use":
                yield Called(block["id"], block["name"], block["input"])
                yield from reported(block["name"], block["input"])


def _user(row: Json) -> Iterator[Fact]:
    content = row["message"]["content"]
    if isinstance(content, list):
        for block in content:
            if block["type"] == "tool_result":
                yield _returned(row, block)
    text = text_of(content)
    if text.startswith(_INTERRUPTED):
        yield Ended(TurnEnding.INTERRUPTED)
    elif not (row.get("isMeta") or row.get("isCompactSummary") or _LOCAL.match(text)):
        yield from _input(text)


def _returned(row: Json, block: Json) -> Returned:
    was_rejected = row.get("toolDenialKind") == "user-rejected" and "toolDenialBeforeRun" in row
    was_denied = row.get("permissionDecision", {}).get("decision") == "reject"
    result = text_of(block.get("content"))
    return Returned(
        block["tool_use_id"],
        result,
        was_rejected=was_rejected,
        was_refused=was_denied and not was_rejected,
        exit_code=_exit_code(row.get("toolUseResult"), result, block.get("is_error", False)),
    )


def _exit_code(details: object, result: str, is_error: bool) -> int | None:
    """Returns a shell command's exit code, or None if the call is no command that ended."""
    if is_error:
        found = _EXIT_CODE.match(result)
        return int(found[1]) if found and _INTERRUPTED not in result else None
    if not (isinstance(details, dict) and "interrupted" in details):
        return None
    if details["interrupted"] or details.get("backgroundTaskId"):
        return None
    # It is no error to the host when grep or diff ends with 1.
    return 1 if details.get("returnCodeInterpretation") else 0


def _attachment(attachment: Json) -> Iterator[Fact]:
    match attachment["type"]:
        case "hook_additional_context":
            for text in attachment["content"]:
                yield from delivered(text)
        case "queued_command":
            yield from _input(text_of(attachment.get("prompt")))
        case "hook_non_blocking_error" if attachment.get("hookEvent") == "Stop":
            if attachment.get("command") == "autoloop":
                yield Ended()
        case "hook_stopped_continuation" if attachment["message"] == ENDED_BY_AUTOLOOP:
            yield Ended()
        case "hook_stopped_continuation":
            cause = f"A hook ended the turn: {attachment['message']}"
            yield Ended(TurnEnding.FAILED, Failure(cause, is_persons_rule=True))


def _input(text: str) -> Iterator[Fact]:
    if text and not prompt.is_wake(text):
        yield TurnMark.INPUT
