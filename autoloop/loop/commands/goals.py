"""The commands about goal files: `--file`, `init` and `construct`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from autoloop.core.arguments import Start
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.message import offer
from autoloop.core.settings import OPTIONS
from autoloop.core.text import clip, fenced
from autoloop.loop.commands import goal_file
from autoloop.loop.store import Part
from autoloop.proof.checks import found_checks
from autoloop.statefile.header import yaml_scalar
from autoloop.workspace.paths import inside

_PROSE_ROOM = 20_000
_KINDS = """\
  # - npm test                  a shell command
  # - command: python count.py  also has to print exactly this
  #   equals: 3
  # - script: tools/lint.py     run with no shell
  #   args: [--strict]
  # - file: docs/report.md      has to exist; contains and sha256 are optional
  #   contains: Summary
  # - command: ./review.sh      runs only once all others pass
  #   review: true"""
_GOAL = """\
---
max: 25
# All of these must pass. Their paths start at the project's root.
checks:
  - script: {verifier}
{kinds}
# Files that the agent must not change. A check's script is pinned by itself.
# pins:
#   - tests/**
---

Describe the task here.
"""
_VERIFIER = '''\
"""Exits 0 only when the goal is met. The agent is shown what this prints when it fails."""

import sys

sys.exit("This verifier checks nothing yet. Write the checks here.")
'''
_CONSTRUCT = """\
Write the checks for a goal file. Do not do its task.

The file, from the project's root: {file}
Its task (data):
{task}

Look at the project, then edit the file's YAML frontmatter and leave the text below it as it is. \
List checks that pass only when all of the task is done, and of which at least one fails now. \
Use the project's own tests where they prove something. For the rest write the script {verifier}, \
which exits 0 on success and otherwise prints what is wrong. Under pins, list the files that \
whoever does the task must not change. Paths start at the project's root. The format:

```yaml
---
checks:
  - script: {verifier}
{kinds}
pins:
  - tests/**
---
```

Run the checks once to see that they fail for the right reason. End by saying what each proves, \
and what none does."""


def verifier_of(goal: str) -> str:
    return f"{PurePosixPath(goal).with_suffix('')}_verify.py"


def write(root: Path, goal: str) -> tuple[str, str]:
    """Writes a goal file and a verifier that fails, or neither. Returns their paths."""
    verifier = verifier_of(goal)
    texts = {goal: _GOAL.format(verifier=yaml_scalar(verifier), kinds=_KINDS), verifier: _VERIFIER}
    for name in texts:
        if inside(root, name).exists() or (root / name).is_symlink():
            raise AutoloopError(f"{name} is already there, so nothing was written. Name another.")
    (root / goal).parent.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        with (root / name).open("xb") as file:
            file.write(text.encode())
    return goal, verifier


def construction(goal: str, task: str) -> str:
    if task in _GOAL.splitlines()[-1:]:
        raise AutoloopError(f"{goal} has no task yet. Describe it there first.")
    quoted = fenced(clip(task, _PROSE_ROOM))
    verifier = yaml_scalar(verifier_of(goal))
    return _CONSTRUCT.format(file=yaml_scalar(goal), task=quoted, verifier=verifier, kinds=_KINDS)


class Goals(Part):
    """A path is as it was typed in `directory`. With none, goal.md there is meant."""

    def read_in(self, directory: Path, start: Start) -> Start:
        typed = replace(start, settings=self.typed_in(directory, start.settings))
        return goal_file.with_goal(self._root, directory, typed)

    def typed_in(self, directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Places typed paths and checks in `directory`, where the person would use them."""
        placed = dict(settings)
        for name, value in settings.items():
            in_folder = OPTIONS[name].file_in_folder if name in OPTIONS else ""
            if in_folder and value:
                placed[name] = goal_file.locate(self._root, directory, value, in_folder)
        checks = settings.get("checks")
        if isinstance(checks, tuple):
            folder = "" if directory == self._root else directory.relative_to(self._root).as_posix()
            in_that_folder = (replace(check, folder=folder) for check in checks)
            placed["checks"] = found_checks(self._root, in_that_folder)
        return placed

    def init(self, directory: Path, path: str) -> str:
        file, verifier = write(self._root, goal_file.locate(self._root, directory, path))
        return (
            f"Wrote {file} and {verifier}, which fails for now. Describe the task in the "
            "first. Then write the checks, or have the agent draft them: "
            + offer(Verb.CONSTRUCT)
            + f" {goal_file.as_typed(path)}"
        )

    def construction(self, directory: Path, path: str) -> Start:
        """A loop of one turn, with none of the person's defaults."""
        start = goal_file.read(self._root, goal_file.locate(self._root, directory, path))
        settings = {name: setting.default for name, setting in OPTIONS.items()}
        task = construction(start.goal, start.task)
        return Start(
            task, settings | {"max_iterations": 0}, constructs=path or goal_file.DEFAULT_NAME
        )
