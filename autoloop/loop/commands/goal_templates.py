"""What `init` writes, and what `construct` asks of the agent."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from autoloop.core.errors import AutoloopError
from autoloop.core.text import clip, fenced
from autoloop.statefile.yaml_values import scalar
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
    texts = {goal: _GOAL.format(verifier=scalar(verifier), kinds=_KINDS), verifier: _VERIFIER}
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
    verifier = scalar(verifier_of(goal))
    return _CONSTRUCT.format(file=scalar(goal), task=quoted, verifier=verifier, kinds=_KINDS)
