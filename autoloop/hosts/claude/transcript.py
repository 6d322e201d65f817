"""Reads the lines of Claude Code's transcript."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.turn import Ending, Mark
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.channel import Json
from autoloop.hosts.hooks.transcript import (
    Called,
    Ended,
    Fact,
    Queued,
    Returned,
    Said,
    Used,
    delivered,
    reported,
    text_of,
)

_INTERRUPTED = "[Request interrupted by user"
# What a built-in command or a `!` command leaves behind. The agent is not asked to answer it.
_LOCAL = re.compile(r"<(?:command-name|local-command|bash-)")


def facts(row: Json) -> Iterator[Fact]:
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
            yield Mark.COMPACTION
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


def _assistant(row: Json) -> Iterator[Fact]:
    message = row["message"]
    if row.get("isApiErrorMessage"):
        is_passing = row.get("error") in ("server_error", "rate_limit")
        text = text_of(message["content"])
        yield Ended(Ending.FAILED, Failure(text, row.get("apiErrorStatus"), is_passing=is_passing))
    elif message.get("model") != "<synthetic>":
        # Each block has a line of its own, which repeats the whole response's usage.
        yield Used(message["id"], usage_of(message.get("usage", {})))
        for block in message["content"]:
            if block["type"] == "text" and block["text"].strip():
                yield Said(block["text"])
            elif block["type"] == "tool_use":
                yield Called(block["id"], block["name"], block["input"])
                yield from reported(block["name"], block["input"])


def _user(row: Json) -> Iterator[Fact]:
    content = row["message"]["content"]
    for block in content if isinstance(content, list) else ():
        if block["type"] == "tool_result":
            is_no = row.get("toolDenialKind") == "user-rejected" and "toolDenialBeforeRun" in row
            yield Returned(block["tool_use_id"], text_of(block.get("content")), is_no)
    text = text_of(content)
    if text.startswith(_INTERRUPTED):
        yield Ended(Ending.INTERRUPTED)
    elif not (row.get("isMeta") or row.get("isCompactSummary") or _LOCAL.match(text)):
        yield from _input(text)


def _attachment(attachment: Json) -> Iterator[Fact]:
    match attachment["type"]:
        case "hook_additional_context":
            for text in attachment["content"]:
                yield from delivered(text)
        case "queued_command":
            yield from _input(text_of(attachment.get("prompt")))
        case "hook_stopped_continuation":
            yield Ended(Ending.FAILED, Failure(f"A hook ended the turn: {attachment['message']}"))


def _input(text: str) -> Iterator[Fact]:
    if text and not prompt.is_wake(text):
        yield Mark.INPUT
