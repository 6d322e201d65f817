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

_LIMITS = ("max_iterations", "max_tokens", "max_cost", "max_duration", "until_green")
_TASK_SHOWN = 600


def report_of(given: object) -> Report | None:
    """The claim in a call of the report tool. It is read from the transcript, like the tag."""
    fields = given if isinstance(given, dict) else {}
    status = fields.get("status")
    evidence = fields.get("evidence")
    if status in ("done", "blocked") and isinstance(evidence, str) and evidence.strip():
        return Report(Promise(status), printable(evidence).strip())
    return None


def start_of(given: Mapping[str, Any]) -> Start:
    task, check, limits = (given.get(name, "") for name in ("task", "check", "limits"))
    if not all(isinstance(text, str) for text in (task, check, limits)):
        raise UsageError("task, check and limits are each one text.")
    typed = flags.leading(words := flags.words_of(limits))
    settings = arguments.settings_of(typed)
    is_whole = (typed[-1].end if typed else 0) == len(words)
    if not is_whole or any(name not in _LIMITS or settings[name] is None for name in settings):
        names = ", ".join(OPTIONS[name].flags[0] for name in _LIMITS)
        raise UsageError(f"limits takes only {names}. For more, the person types /auto-loop.")
    checks = {"checks": flags.flag_value("--check", check)} if check.strip() else {}
    return Start(arguments.checked_task(task), settings | checks)


def to_approve(start: Start, loop: Loop) -> list[str]:
    """What the host's prompt shows the person. A command is never cut short."""
    return [
        f"task: {clip(' '.join(printable(start.task).split()), _TASK_SHOWN)}",
        f"with: {notices.chosen(loop)}",
    ]
