"""What the project's hooks did: which of them refused a commit, and what they changed in it.

A hook may format the commit's files, stage them again, or stage everything. Whatever it does, the
commit is to hold the task's work as it is in the files, and none of the person's.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autoloop.workspace.commits.merging import ConflictError, Step, Version
from autoloop.workspace.commits.repository import Repository

# git runs this one before it has a message. Its other hooks for a commit are about that.
FOR_FILES = "pre-commit"


def refusing(trace: Path) -> str:
    """The name of the hook that failed, from git's own trace. Empty if git failed by itself."""
    events = []
    with suppress(FileNotFoundError):
        for line in trace.read_bytes().splitlines():
            with suppress(ValueError):  # it was cut short
                events.append(json.loads(line))
    # The git commands that a hook runs write there too.
    own = [event for event in events if event["sid"] == events[0]["sid"]]
    names = {event["child_id"]: event["hook_name"] for event in own if "hook_name" in event}
    for event in own:
        if event["event"] == "child_exit" and event["code"] and event["child_id"] in names:
            return str(names[event["child_id"]])
    return ""


@dataclass
class Corrections:
    """The versions that a commit should have in the place of those that it has."""

    # Without the person's work that a hook has staged.
    unswept: dict[str, Version] = field(default_factory=dict)
    # With what a hook has written to the files and not staged.
    formatted: dict[str, Version] = field(default_factory=dict)
    # Each file that has changed while the hooks ran, staged or not, as the checks had passed on it.
    proved: dict[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class Before:
    """The files just before the hooks ran."""

    # Those of the commit.
    on_disk: Mapping[str, Version]
    # All that had changes which were in no commit.
    uncommitted: frozenset[str]


def corrections(
    repository: Repository,
    meant: Mapping[str, Version],
    made: Mapping[str, Step],
    before: Before,
    now: Mapping[str, Version],
) -> Corrections:
    """`made` has what the commit really changes, and `now` the commit's files after the hooks."""
    found = Corrections()
    for path in made.keys() - meant.keys():
        # One that the hook itself has written, such as a lock file, belongs in the commit.
        if path in before.uncommitted:
            found.unswept[path] = made[path][0]
        else:
            found.proved[path] = made[path][0]
    for path, wanted in meant.items():
        if not (wanted.is_file and before.on_disk[path].is_file and now[path].is_file):
            continue
        was = Version(wanted.mode, before.on_disk[path].id)
        after = Version(wanted.mode, now[path].id)
        committed = made[path][1] if path in made else after
        if _has_others_lines(repository, wanted, committed, was):
            committed = found.unswept[path] = wanted
        if after != was and (was == wanted or committed == wanted):
            with suppress(ConflictError):  # the hook has touched the person's lines too
                formatted = repository.objects.merged(was, after, wanted)
                if formatted != committed:
                    found.formatted[path] = formatted
    for path, wanted in meant.items():
        is_as_meant = path in made and found.unswept.get(path, made[path][1]) == wanted
        if path in found.formatted or not is_as_meant:
            found.proved[path] = wanted
    return found


def _has_others_lines(
    repository: Repository, meant: Version, committed: Version, whole: Version
) -> bool:
    """Whether a file was committed with some of what it has on disk beyond the task's work."""
    if meant in (committed, whole):
        return False
    ours, made, theirs = map(repository.objects.lines, (meant, committed, whole))
    return bool((theirs - ours) & (made - ours) or (ours - theirs) & (ours - made))
