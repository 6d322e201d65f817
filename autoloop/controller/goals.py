"""The commands about goal files: `init`, `construct` and `check --file`."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.controller import lock
from autoloop.controller.change import Change
from autoloop.controller.choices import Choices
from autoloop.controller.loop_store import LoopStore
from autoloop.core import notices
from autoloop.core.arguments import Start
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Loop, Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.settings import OPTIONS
from autoloop.core.text import one_line
from autoloop.store import goal, goal_templates
from autoloop.verify.effects import Effect, EffectKind


class Goals:
    """A path is as it was typed in `directory`. With none, goal.md there is meant."""

    def __init__(self, loops: LoopStore, choices: Choices) -> None:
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
        file, verifier = goal_templates.write(self._root, goal.locate(self._root, directory, path))
        return (
            f"Wrote {file} and {verifier}, which fails for now. Describe the task in the first. "
            "Then write the checks, or have the agent draft them: "
            f"/auto-loop construct {_as_typed(path)}"
        )

    def construction(self, directory: Path, path: str) -> Start:
        """A loop of one turn, with none of the person's defaults."""
        start = goal.read(self._root, goal.locate(self._root, directory, path))
        settings = {name: setting.default for name, setting in OPTIONS.items()}
        task = goal_templates.construction(start.goal, start.task)
        return Start(task, settings | {"max_iterations": 0}, constructs=path or goal.DEFAULT_NAME)

    def verdict(self, change: Change, reason: Reason) -> Notice:
        state, path = change.state, change.state.terms.constructs
        if reason not in (Reason.MAX_ITERATIONS, Reason.DONE, Reason.BLOCKED):
            text = f"The checks of {path} may be unfinished ({reason}). {state.ending.detail}"
            return Notice(text.strip(), Level.ERROR, lasting=True)
        try:
            effect = self.effect(state.loop.session, Path(state.owner.directory), path)
            if not effect.terms.checks:
                raise AutoloopError(f"The turn has ended, and {_as_typed(path)} has no checks.")
        except (AutoloopError, OSError) as error:
            change.set(reason=Reason.ERROR.value)
            return Notice(str(error), Level.ERROR, lasting=True)
        change.set(reason=Reason.DONE.value)
        how = "Nothing has been started. Read the checks, then: /auto-loop --file"
        text = f"{describe(effect)}\n{how} {_as_typed(path)}"
        return Notice(text, Level.SUCCESS, lasting=True)

    def effect(self, session: str, directory: Path, path: str) -> Effect:
        """Refuses all that a start would refuse without running anything."""
        start = goal.read(self._root, goal.locate(self._root, directory, path))
        loop = Loop(start.task, **self._choices.for_new_loop(session, start.settings).values)
        hashes = lock.pins_for(self._root, loop, start.goal)
        return Effect(
            0, EffectKind.CHECKS, secrets.token_hex(8), self._root, loop, (*hashes,), hashes
        )


def describe(effect: Effect) -> str:
    loop = effect.terms
    lines = [f'The goal is valid: "{one_line(loop.task, 120)}" ({notices.chosen(loop)}).']
    lines += [] if loop.checks else [notices.NO_CHECKS]
    return "\n".join(lines + notices.terms(loop, effect.hashes or {}))


def _as_typed(path: str) -> str:
    return f'"{path}"' if " " in path else path or goal.DEFAULT_NAME
