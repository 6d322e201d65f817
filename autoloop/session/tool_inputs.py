"""Reads the arguments of the agent's tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autoloop.core import arguments, flags
from autoloop.core.arguments import Start
from autoloop.core.errors import UsageError
from autoloop.core.loop import Loop
from autoloop.core.reply import Promise
from autoloop.core.settings import OPTIONS
from autoloop.core.text import clip, printable
from autoloop.core.turn import Report
from autoloop.loop.wording import notices

_LIMITS = ("max_iterations", "max_tokens", "max_cost", "max_duration", "until_green", "plan")
_TASK_SHOWN = 600


def report_of(given: object) -> Report | None:
    """Returns the claim in a call of the report tool, or None if the call makes none."""
    fields = given if isinstance(given, dict) else {}
    status = fields.get("status")
    evidence = fields.get("evidence")
    if status in ("done", "blocked") and isinstance(evidence, str) and evidence.strip():
        return Report(Promise(status), printable(evidence).strip())
    return None


def start_of(given: Mapping[str, Any]) -> Start:
    """Returns the loop that a call of the start tool asks for."""
    task = given.get("task", "")
    check = given.get("check", "")
    limits = given.get("limits", "")
    if not all(isinstance(text, str) for text in (task, check, limits)):
        raise UsageError("task, check and limits are each one text.")
    settings = _read_limits(limits)
    if check.strip():
        settings["checks"] = flags.flag_value("--check", check)
    return arguments.start_of(task, settings)


def _read_limits(text: str) -> dict[str, Any]:
    """Reads flags that set limits or name a plan. Refuses other words, and lifting a limit."""
    words = flags.words_of(text)
    given = flags.leading(words)
    settings = arguments.settings_of(given)
    has_only_flags = flags.end_of(given) == len(words)
    has_only_limits = all(name in _LIMITS and value is not None for name, value in settings.items())
    if not (has_only_flags and has_only_limits):
        names = ", ".join(OPTIONS[name].flags[0] for name in _LIMITS)
        raise UsageError(f"limits takes only {names}. For more, the person types /auto-loop.")
    return settings


def to_approve(start: Start, loop: Loop) -> list[str]:
    """Returns the lines of the host's permission prompt. A command is never cut short."""
    task = " ".join(printable(start.task).split())
    return [f"task: {clip(task, _TASK_SHOWN)}", f"with: {notices.chosen(loop)}"]
