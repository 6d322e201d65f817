"""The commands about goal files: `--file`, `init` and `construct`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core.arguments import Start
from autoloop.core.settings import OPTIONS
from autoloop.loop.commands import goal_checks, goal_file, goal_templates
from autoloop.loop.part import Part
from autoloop.proof.checks import found_checks


class Goals(Part):
    """A path is as it was typed in `directory`. With none, goal.md there is meant."""

    def read_in(self, directory: Path, start: Start) -> Start:
        typed = replace(start, settings=self.typed_in(directory, start.settings))
        return goal_file.with_goal(self._root, directory, typed)

    def typed_in(self, directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A check that is typed runs where the agent works, as the person would run it."""
        plan = settings.get("plan")
        if plan:
            settings = {
                **settings,
                "plan": goal_file.locate(self._root, directory, plan, "tasks.md"),
            }
        checks = settings.get("checks")
        if not isinstance(checks, tuple):
            return dict(settings)
        folder = "" if directory == self._root else directory.relative_to(self._root).as_posix()
        placed = (replace(check, folder=folder) for check in checks)
        return {**settings, "checks": found_checks(self._root, placed)}

    def init(self, directory: Path, path: str) -> str:
        file, verifier = goal_templates.write(
            self._root, goal_file.locate(self._root, directory, path)
        )
        return (
            f"Wrote {file} and {verifier}, which fails for now. Describe the task in the first. "
            "Then write the checks, or have the agent draft them: "
            f"/auto-loop construct {goal_checks.as_typed(path)}"
        )

    def construction(self, directory: Path, path: str) -> Start:
        """A loop of one turn, with none of the person's defaults."""
        start = goal_file.read(self._root, goal_file.locate(self._root, directory, path))
        settings = {name: setting.default for name, setting in OPTIONS.items()}
        task = goal_templates.construction(start.goal, start.task)
        return Start(
            task, settings | {"max_iterations": 0}, constructs=path or goal_file.DEFAULT_NAME
        )
