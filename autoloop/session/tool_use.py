"""An agent's tool calls, whose names and arguments are much alike on every host."""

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
_SUBJECTS = ("command", "path", "filePath", "file_path", "pattern", "description", "url")


def call_line(tool: str, given: Json | str) -> str:
    subjects = (given[key] for key in _SUBJECTS if isinstance(given, dict) and key in given)
    return one_line(f"{tool} {next(subjects, '')}", 1000)


def call_of(tool: str, given: Json | str, result: object = "", exit_code: object = None) -> Call:
    command = given.get("command") if isinstance(given, dict) else None
    if isinstance(result, list):
        result = "\n".join(part.get("text", "") for part in result)
    if isinstance(command, str) and isinstance(given, dict) and given.get("workdir"):
        command = f"cd {given['workdir']}; {command}"
    text = command if isinstance(command, str) else json.dumps(given, ensure_ascii=False)
    only_reads = tool.lower() in (*_ONLY_READ, *_DELEGATE)
    code = exit_code if isinstance(command, str) and isinstance(exit_code, int) else None
    return Call(tool, text, str(result or ""), only_reads, code, tool.lower() in _DELEGATE)


def exit_code_in(state: Json) -> object:
    """From the state of one of OpenCode's tool calls."""
    return (state.get("metadata") or {}).get("exit")


def todos_of(tool: str, given: Json | str) -> tuple[Todo, ...] | None:
    """The host's whole list, if this call writes it."""
    keys = _TODO_KEYS.get(tool.lower())
    if not (keys and isinstance(given, dict) and isinstance(items := given.get(keys[0]), list)):
        return None
    return tuple(
        Todo(one_line(str(item.get(keys[1], "")), 200), str(item.get("status")))
        for item in items[:_MOST_TODOS]
        if isinstance(item, dict) and item.get("status") != "cancelled"
    )


def result_digest(result: object) -> str:
    return digest(json.dumps(result, sort_keys=True))
