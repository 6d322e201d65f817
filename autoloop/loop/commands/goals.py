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
from autoloop.proof.suggestion import found_checks
from autoloop.statefile.header import yaml_scalar
from autoloop.workspace.paths import inside

_TASK_ROOM = 20_000
_NO_TASK_YET = "Describe the task here."
_KINDS_OF_CHECK = """\
  # - npm test                  a shell command
  # - command: python count.py  also has to print exactly this
  #   equals: 3
  # - script: tools/lint.py     run with no shell
  #   args: [--strict]
  # - file: docs/report.md      has to exist; contains and sha256 are optional
  #   contains: Summary
  # - command: ./review.sh      runs only once all others pass
  #   review: true"""
_NEW_GOAL = """\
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

{task}
"""
_NEW_VERIFIER = '''\
"""Exits 0 only when the goal is met. The agent is shown what this prints when it fails."""

import sys

sys.exit("This verifier checks nothing yet. Write the checks here.")
'''
_CONSTRUCT_PROMPT = """\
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


class Goals(Part):
    """The commands that take a path, which is as it was typed in `directory`.

    An empty path means the goal.md in that folder.
    """

    def read_in(self, directory: Path, start: Start) -> Start:
        """Returns the start with its paths placed, and with its goal file read in."""
        placed = replace(start, settings=self.typed_in(directory, start.settings))
        return goal_file.with_goal(self._root, directory, placed)

    def typed_in(self, directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Places typed paths and checks in `directory`, where the person would use them."""
        placed = dict(settings)
        for name, value in settings.items():
            setting = OPTIONS.get(name)
            if value and setting and setting.file_in_folder:
                usual_name = setting.file_in_folder
                placed[name] = goal_file.locate(self._root, directory, value, usual_name)
        checks = settings.get("checks")
        if isinstance(checks, tuple):
            folder = "" if directory == self._root else directory.relative_to(self._root).as_posix()
            in_that_folder = (replace(check, folder=folder) for check in checks)
            placed["checks"] = found_checks(self._root, in_that_folder)
        return placed

    def init(self, directory: Path, path: str) -> str:
        """Writes a goal file and a verifier that fails, or neither. Returns what to tell of it."""
        goal = goal_file.locate(self._root, directory, path)
        verifier = _verifier_of(goal)
        text = _NEW_GOAL.format(
            verifier=yaml_scalar(verifier), kinds=_KINDS_OF_CHECK, task=_NO_TASK_YET
        )
        _write_new_files(self._root, {goal: text, verifier: _NEW_VERIFIER})
        return (
            f"Wrote {goal} and {verifier}, which fails for now. Describe the task in the "
            "first. Then write the checks, or have the agent draft them: "
            + offer(Verb.CONSTRUCT)
            + f" {goal_file.path_argument(path)}"
        )

    def construction(self, directory: Path, path: str) -> Start:
        """Returns the start of `construct`: one turn, with none of the person's own defaults."""
        start = goal_file.read(self._root, goal_file.locate(self._root, directory, path))
        if start.task == _NO_TASK_YET:
            raise AutoloopError(f"{start.goal} has no task yet. Describe it there first.")
        prompt = _CONSTRUCT_PROMPT.format(
            file=yaml_scalar(start.goal),
            task=fenced(clip(start.task, _TASK_ROOM)),
            verifier=yaml_scalar(_verifier_of(start.goal)),
            kinds=_KINDS_OF_CHECK,
        )
        settings = {name: setting.default for name, setting in OPTIONS.items()}
        settings["max_iterations"] = 0
        return Start(prompt, settings, constructs=path or goal_file.DEFAULT_NAME)


def _verifier_of(goal: str) -> str:
    return f"{PurePosixPath(goal).with_suffix('')}_verify.py"


def _write_new_files(root: Path, texts: dict[str, str]) -> None:
    """Writes each text to its path, unless one of the paths is taken."""
    for name in texts:
        if inside(root, name).exists() or (root / name).is_symlink():
            raise AutoloopError(f"{name} is already there, so nothing was written. Name another.")
    for name, text in texts.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
