"""Cheats that are new in the source. Any doubt goes to the agent: a false alarm stops a loop."""

from __future__ import annotations

from autoloop.core.evidence import Finding, Result
from autoloop.proof.cheats.finding import findings
from autoloop.proof.cheats.project import Edit, Project, is_code
from autoloop.workspace.checkpoints import searching
from autoloop.workspace.checkpoints.comparing import between
from autoloop.workspace.checkpoints.store import Store

# More than that is a generator's work, or a copy of a library.
_MOST_FILES = 2000
_NO_CONTENT = "0" * 40


def find(
    store: Store, start: str, now: str, task: str, baseline: tuple[Result, ...]
) -> tuple[Finding, ...]:
    """Between two checkpoints. `baseline` is how the checks did at `start`."""
    changed = [
        one for one in between(store, start, now) if one.old != one.new and is_code(one.path)
    ]
    # Edits before new files, which is what a flood consists of.
    changed = sorted(changed, key=lambda one: one.status == "added")[:_MOST_FILES]
    names = [name for one in changed for name in (one.old, one.new) if name != _NO_CONTENT]
    contents = dict(zip(names, store.blobs(names), strict=True))
    edits = [
        Edit.of(one.path, contents.get(one.old, b""), contents.get(one.new, b"")) for one in changed
    ]
    project = Project(edits, lambda: searching.files(store, start), store.blobs)
    return findings(project, task, baseline)
