"""Reads an agent's tool calls, whose names and arguments are much alike on every host."""

from __future__ import annotations

import json

from autoloop.core.text import digest, one_line
from autoloop.core.turn import Call, Todo
from autoloop.system.jsonrpc import Json as Json

_ONLY_READ = ("read", "grep", "glob", "list", "skill", "todowrite", "webfetch", "view_image")
# A subagent's own calls are looked at one by one.
_DELEGATE = ("task", "subagent", "agent", "spawn_agent")
# The keys of the list, and of an item's text.
_TODO_KEYS = {"todowrite": ("todos", "content"), "update_plan": ("plan", "step")}
_MOST_TODOS = 100
_LINE_LENGTH = 1000
# The arguments that say what a call is about, the most telling first.
_SUBJECTS = ("command", "path", "filePath", "file_path", "pattern", "description", "url")


def call_line(tool: str, given: Json | str) -> str:
    """Returns one line that says what a call does: its tool, and the first of its subjects."""
    if isinstance(given, dict):
        for key in _SUBJECTS:
            if key in given:
                return one_line(f"{tool} {given[key]}", _LINE_LENGTH)
    return one_line(tool, _LINE_LENGTH)


def call_of(tool: str, given: Json | str, result: object = "", exit_code: object = None) -> Call:
    """Returns a host's tool call as the rules see it. Only a shell command has an exit code."""
    command = _shell_command(given)
    if isinstance(result, list):
        result = "\n".join(part.get("text", "") for part in result)
    delegates = tool.lower() in _DELEGATE
    return Call(
        tool,
        json.dumps(given, ensure_ascii=False) if command is None else command,
        str(result or ""),
        only_reads=delegates or tool.lower() in _ONLY_READ,
        exit_code=exit_code if command is not None and isinstance(exit_code, int) else None,
        delegates=delegates,
    )


def _shell_command(given: Json | str) -> str | None:
    if not (isinstance(given, dict) and isinstance(given.get("command"), str)):
        return None
    if given.get("workdir"):
        return f"cd {given['workdir']}; {given['command']}"
    return str(given["command"])


def exit_code_in(state: Json) -> object:
    """Returns the exit code in the state of one of OpenCode's tool calls, if it has one."""
    metadata = state.get("metadata") or {}
    return metadata.get("exit")


def todos_of(tool: str, given: Json | str) -> tuple[Todo, ...] | None:
    """Returns the host's whole to-do list if this call writes it, and otherwise None."""
    if tool.lower() not in _TODO_KEYS or not isinstance(given, dict):
        return None
    list_key, text_key = _TODO_KEYS[tool.lower()]
    items = given.get(list_key)
    if not isinstance(items, list):
        return None
    return tuple(
        Todo(one_line(str(item.get(text_key, "")), 200), str(item.get("status")))
        for item in items[:_MOST_TODOS]
        if isinstance(item, dict) and item.get("status") != "cancelled"
    )


def result_digest(result: object) -> str:
    """Returns a digest by which two equal results of a tool are known."""
    return digest(json.dumps(result, sort_keys=True))
