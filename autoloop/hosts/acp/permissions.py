"""Turns an agent's request for permission into a prompt, and an answer into one of its options.

`--permissions allow` covers only a request that is understood. All others are off limits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from autoloop.core.permissions import PermissionPrompt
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
_OTHER_TOOLS = re.compile(r"agent|task|skill|mcp_[\w.-]+", re.I)
_QUESTIONS = ("ask_user", "ask_user_question", "AskUserQuestion")
# The arguments of a file tool that are known to hold no path. Any other may hold one.
_TEXT_ARGUMENT = re.compile(
    r"(?:old|new|file|patch)?_?(?:contents?|text|string|str)|diff|patch|before|after"
    r"|instruction|description|pattern|query|glob|include",
    re.I,
)
_PATH_IN_PATCH = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.+)", re.M)
# Qwen has an option of the kind `allow_once` that also switches the session's mode.
_LASTING = re.compile(r"always|switch|session", re.I)


def call_in(request: Json, dialect: AgentDialect) -> Json:
    """The fields of the tool call that the request is about."""
    asked = json_fields.part(request, "toolCall")
    for text in texts_in(asked):
        worded = re.fullmatch(dialect.asked_command, text, re.S)
        if worded:
            return asked | {"kind": "execute", "title": worded["command"]}
    return asked


def prompt_of(
    request: Json, call: AcpToolCall, session: AcpSession, directory: Path, root: Path
) -> PermissionPrompt:
    is_question = _name_of(call) in _QUESTIONS or "questions" in call.given
    is_covered = (
        session.mode != "plan"
        and bool(_option(request, "allow_once"))
        and _is_within_limits(call, session.dialect, directory, root)
    )
    name = json_fields.text(request, "toolCall", "toolCallId")
    return PermissionPrompt(name, session.id, call.line, is_question, is_off_limits=not is_covered)


def outcome(request: Json, *, approves: bool) -> Json:
    """By kind and never by place. No option is chosen that would hold beyond this call."""
    option = _option(request, "allow_once" if approves else "reject_once")
    return {"outcome": "selected", "optionId": option} if option else CANCELLED


def unasked(session: AcpSession, title: str) -> str:
    """What the start says if `deny` may not hold this agent."""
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
    """The id of the option of this kind. Empty if there is none."""
    fitting = (one for one in json_fields.parts(request, "options") if one.get("kind") == kind)
    names = [json_fields.text(one, "optionId") for one in fitting]
    names = [name for name in names if not _LASTING.search(name)]
    # Several ways to say yes are a choice, which is the person's to make.
    if not names or (kind == "allow_once" and len(names) > 1):
        return ""
    return names[0]


def _name_of(call: AcpToolCall) -> str:
    """Kimi gives a tool's name only as the title of the request."""
    return call.own_name or json_fields.text(call.fields, "title")


def _is_within_limits(
    call: AcpToolCall, dialect: AgentDialect, directory: Path, root: Path
) -> bool:
    paths = call.paths
    if call.kind in _CHANGES:
        # A path that is given both whole and relative to the directory counts once.
        is_known = len({directory / one for one in paths}) >= _CHANGES[call.kind]
        paths += _possible_paths(call.input)
        return is_known and all(allowed_paths.may_change(one, directory, root) for one in paths)
    if call.kind == "other":
        is_known = bool(_OTHER_TOOLS.fullmatch(_name_of(call)))
        return is_known and all(allowed_paths.may_change(one, directory, root) for one in paths)
    if call.kind in ("read", "search"):
        is_known = bool(paths) or (call.kind == "search" and bool(call.input))
        paths += _possible_paths(call.input)
    elif call.kind == "execute":
        is_known = not dialect.has_sandbox
    else:
        is_known = call.kind == "fetch"
    return is_known and all(allowed_paths.may_read(one, directory, root) for one in paths)


def _possible_paths(value: object, argument: str = "") -> Iterator[str]:
    """Whatever in a file tool's arguments may be a path, however deep it lies."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _possible_paths(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _possible_paths(item, argument)
    elif isinstance(value, str) and _TEXT_ARGUMENT.fullmatch(argument):
        if value.lstrip().startswith("*** Begin Patch"):
            yield from _PATH_IN_PATCH.findall(value)
    elif isinstance(value, str) and value:
        yield value
