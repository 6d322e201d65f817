"""The commands about goal files that start no loop: `init`, `construct` and `check --file`."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.controller import lock
from autoloop.controller.choices import Choices
from autoloop.controller.inquiry import Inquiry, Kind
from autoloop.controller.loops import Loops
from autoloop.core import notices
from autoloop.core.arguments import Start
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Loop
from autoloop.core.text import one_line
from autoloop.verify import goal, templates


class Goals:
    """A path is as it was typed in `directory`. With none, goal.md there is meant."""

    def __init__(self, loops: Loops, choices: Choices) -> None:
        self._root = loops.root
        self._choices = choices

    def read_in(self, directory: Path, start: Start) -> Start:
        typed = replace(start, settings=self.typed_in(directory, start.settings))
        return goal.with_goal(self._root, directory, typed)

    def typed_in(self, directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A check that is typed runs where the agent works, as the person would run it."""
        if directory == self._root or not isinstance(checks := settings.get("checks"), tuple):
            return dict(settings)
        folder = directory.relative_to(self._root).as_posix()
        return {**settings, "checks": tuple(replace(check, folder=folder) for check in checks)}

    def init(self, directory: Path, path: str) -> str:
        file, verifier = templates.write(self._root, goal.locate(self._root, directory, path))
        return (
            f"Wrote {file} and {verifier}, which fails for now. Describe the task in the first. "
            "Then write the checks, or have the agent draft them: "
            f"/auto-loop construct {_as_typed(path)}"
        )

    def construction(self, directory: Path, path: str) -> str:
        """What the agent is asked."""
        start = goal.read(self._root, goal.locate(self._root, directory, path))
        return templates.construction(start.goal, start.task)

    def constructed(self, session: str, directory: Path, path: str) -> str:
        inquiry = self.inquiry(session, directory, path)
        if not inquiry.terms.checks:
            raise AutoloopError(f"The turn has ended, and {_as_typed(path)} has no checks.")
        how = f"/auto-loop --file {_as_typed(path)}"
        return f"{describe(inquiry)}\nNothing has been started. Read the checks, then: {how}"

    def inquiry(self, session: str, directory: Path, path: str) -> Inquiry:
        """Refuses all that a start would refuse without running anything."""
        start = goal.read(self._root, goal.locate(self._root, directory, path))
        loop = Loop(start.task, **self._choices.for_new_loop(session, start.settings).values)
        hashes = lock.pins_for(self._root, loop, start.goal)
        return Inquiry(0, Kind.CHECKS, secrets.token_hex(8), self._root, loop, (*hashes,), hashes)


def describe(inquiry: Inquiry) -> str:
    loop = inquiry.terms
    lines = [f'The goal is valid: "{one_line(loop.task, 120)}" ({notices.chosen(loop)}).']
    lines += [] if loop.checks else [notices.NO_CHECKS]
    return "\n".join(lines + notices.terms(loop, inquiry.hashes or {}))


def _as_typed(path: str) -> str:
    return f'"{path}"' if " " in path else path or goal.DEFAULT_NAME
