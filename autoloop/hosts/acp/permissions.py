"""Turns an agent's request for permission into a prompt, and an answer into one of its options.

`--permissions allow` covers only a request that is understood. All others are off limits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from autoloop.core.lazy import lazy_regex
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.text import strings_in
from autoloop.hosts import allowed_paths
from autoloop.hosts.acp import json_fields
from autoloop.hosts.acp.dialects import AgentDialect
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.acp.tool_call import AcpToolCall, texts_in
from autoloop.system.jsonrpc import Json

CANCELLED = {"outcome": "cancelled"}
# The kinds of call that change files, with how many paths each has to name.
_CHANGES = {"edit": 1, "delete": 1, "move": 2}
# Of the tools that the protocol has no kind for: a subagent, a skill, and an MCP server's.
_OTHER_TOOLS = lazy_regex(r"agent|task|skill|mcp_[\w.-]+", re.I)
_QUESTIONS = ("ask_user", "ask_user_question", "AskUserQuestion")
# The arguments of a file tool that are known to hold no path. Any other may hold one.
_TEXT_ARGUMENT = lazy_regex(
    r"(?:old|new|file|patch)?_?(?:contents?|text|string|str)|diff|patch|before|after"
    r"|instruction|description|pattern|query|glob|include",
    re.I,
)
# A line of a patch such as "*** Update File: PATH" or "*** Move to: PATH".
_PATH_IN_PATCH = lazy_regex(r"^\*\*\* (?:\w+ File|Move to): (.+)", re.M)
# Qwen has an option of the kind `allow_once` that also switches the session's mode.
_LASTING = lazy_regex(r"always|switch|session", re.I)


def call_in(request: Json, dialect: AgentDialect) -> Json:
    """Returns the fields of the tool call that the request is about."""
    asked = json_fields.part(request, "toolCall")
    for text in texts_in(asked):
        worded = re.fullmatch(dialect.asked_command, text, re.S)
        if worded:
            return asked | {"kind": "execute", "title": worded["command"]}
    return asked


def prompt_of(
    request: Json, call: AcpToolCall, session: AcpSession, directory: Path, root: Path
) -> PermissionPrompt:
    """Returns the request as the loop sees it, with whether `allow` may cover it."""
    is_question = _name_of(call) in _QUESTIONS or "questions" in call.given
    is_covered = (
        session.mode != "plan"
        and bool(_option(request, "allow_once"))
        and _is_within_limits(call, session.dialect, directory, root)
    )
    return PermissionPrompt(
        id=json_fields.text(request, "toolCall", "toolCallId"),
        session=session.id,
        name=call.line,
        is_question=is_question,
        is_off_limits=not is_covered,
    )


def outcome(request: Json, *, approves: bool) -> Json:
    """Chooses an option by its kind, and never one that would hold beyond this call."""
    option = _option(request, "allow_once" if approves else "reject_once")
    return {"outcome": "selected", "optionId": option} if option else CANCELLED


def deny_warning(session: AcpSession, title: str) -> str:
    """Returns what the start says if `--permissions deny` may not hold this agent."""
    asks_in = session.dialect.asks_in
    cannot = "so --permissions deny can't hold it"
    if not asks_in:
        return f"{title} may run tools without asking, {cannot}. Only its own settings can."
    if session.setting("permissions").current == "on":
        return f"{title} is set to allow all, {cannot}."
    if session.mode not in asks_in:
        return (
            f"In its mode {session.mode} {title} runs tools without asking, {cannot}. "
            f"To have it ask: --agent {asks_in[0]}"
        )
    return ""


def _option(request: Json, kind: str) -> str:
    """Returns the id of the request's option of this kind, or ""."""
    names = [
        json_fields.text(option, "optionId")
        for option in json_fields.parts(request, "options")
        if option.get("kind") == kind
    ]
    names = [name for name in names if not _LASTING.search(name)]
    # Several ways to say yes are a choice, which is the person's to make.
    if not names or (kind == "allow_once" and len(names) > 1):
        return ""
    return names[0]


def _name_of(call: AcpToolCall) -> str:
    """Returns the tool's name, which Kimi gives only as the title of the request."""
    return call.own_name or json_fields.text(call.fields, "title")


def _is_within_limits(
    call: AcpToolCall, dialect: AgentDialect, directory: Path, root: Path
) -> bool:
    """Whether the call is understood, and each path in it is one that `allow` covers."""
    paths = call.paths
    if call.kind in _CHANGES:
        # A path that is given both whole and relative to the directory counts once.
        is_known = len({directory / path for path in paths}) >= _CHANGES[call.kind]
        paths += _possible_paths(call.input)
        return is_known and all(allowed_paths.may_change(path, directory, root) for path in paths)
    if call.kind == "other":
        is_known = bool(_OTHER_TOOLS.fullmatch(_name_of(call)))
        return is_known and all(allowed_paths.may_change(path, directory, root) for path in paths)
    if call.kind in ("read", "search"):
        is_known = bool(paths) or (call.kind == "search" and bool(call.input))
        paths += _possible_paths(call.input)
    elif call.kind == "execute":
        is_known = not dialect.has_sandbox
    else:
        is_known = call.kind == "fetch"
    return is_known and all(allowed_paths.may_read(path, directory, root) for path in paths)


def _possible_paths(arguments: Json) -> Iterator[str]:
    """Yields whatever in a file tool's arguments may be a path, however deep it lies."""
    for argument, text in strings_in(arguments):
        if _TEXT_ARGUMENT.fullmatch(argument):
            if text.lstrip().startswith("*** Begin Patch"):
                yield from _PATH_IN_PATCH.findall(text)
        elif text:
            yield text
