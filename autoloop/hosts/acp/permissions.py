"""Turns an agent's request for permission into a prompt, and an answer into one of its options."""

from __future__ import annotations

import re
from pathlib import Path

from autoloop.core.permissions import Prompt
from autoloop.hosts.acp import wire
from autoloop.hosts.acp.session import Session
from autoloop.hosts.acp.tool_call import ToolCall
from autoloop.hosts.catalog import HOSTS
from autoloop.system.jsonrpc import Json

CANCELLED = {"outcome": "cancelled"}
# An edit there could change what an agent is allowed, long after the loop.
_PROTECTED = {
    *(".git", ".mcp.json", ".claude", ".codex", ".opencode", ".gemini", ".qwen", ".copilot"),
    *(".github/copilot", ".github/hooks"),
    *(name for kind in HOSTS.values() for name in kind.project_files),
}
_ONLY_READ = ("read", "search", "execute")
_QUESTIONS = ("ask_user", "ask_user_question")
_MODE_TOOLS = ("enter_plan_mode", "exit_plan_mode")
# Qwen has an option of the kind `allow_once` that also switches the session's mode.
_LASTING = re.compile(r"always|switch|session", re.I)


def prompt_of(request: Json, call: ToolCall, session: str, directory: Path, root: Path) -> Prompt:
    is_question = call.own_name in _QUESTIONS or "questions" in call.given
    is_off_limits = (
        call.kind == "switch_mode"
        or call.own_name in _MODE_TOOLS
        or not _option(request, "allow_once")
        or any(_is_barred(directory, root, path, call.kind) for path in call.paths)
    )
    name = wire.text(request, "toolCall", "toolCallId")
    return Prompt(name, session, call.line, is_question, is_off_limits)


def outcome(request: Json, *, approves: bool) -> Json:
    """By kind and never by place. No option is chosen that would hold beyond this call."""
    option = _option(request, "allow_once" if approves else "reject_once")
    return {"outcome": "selected", "optionId": option} if option else CANCELLED


def unasked(session: Session, title: str) -> str:
    """What the start says if `deny` may not hold this agent."""
    asks_in, cannot = session.dialect.asks_in, "so --permissions deny can't hold it"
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
    fitting = (one for one in wire.parts(request, "options") if one.get("kind") == kind)
    names = (wire.text(one, "optionId") for one in fitting)
    return next((name for name in names if not _LASTING.search(name)), "")


def _is_barred(directory: Path, root: Path, named: str, kind: str) -> bool:
    try:
        inside = (directory / Path(named).expanduser()).resolve().relative_to(root)
    except (ValueError, OSError, RuntimeError):
        return True
    place = f"/{inside.as_posix().lower()}/"
    return kind not in _ONLY_READ and any(f"/{name}/" in place for name in _PROTECTED)
