"""Makes one commit from a draft, through `git commit` and so through the person's hooks.

The draft goes into a journal, then the commit is made from a private index, then the person's
index is brought up to date, and then the journal goes. After a kill, the mark on the branch says
whether the commit was made, and the journal says what is left to do.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from autoloop.core import commit_message
from autoloop.core.text import one_line, printable, tail
from autoloop.system import command
from autoloop.system.process import having, interrupt_all
from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history, indexes
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import ConflictError, Step, Version

_JOURNAL = "committing"
_SAID_LENGTH = 4000


@dataclass(frozen=True)
class Committed:
    # Empty if there was nothing to commit.
    id: str = ""
    files: tuple[str, ...] = ()
    # Those that a hook has written and added.
    by_hooks: tuple[str, ...] = ()
    # The files whose changes during the hooks stayed out, since the checks did not pass with them.
    unproved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Refused:
    hook: str
    said: str
    # The commit's files that changed while the hooks ran, and which of them held only the work.
    rewritten: frozenset[str] = frozenset()
    whole: frozenset[str] = frozenset()


@dataclass
class Committer:
    """Its methods raise OSError with the cause, and CalledOffError."""

    store: Store
    repository: Repository
    terms: command.CommandOptions
    # Whether the checks pass on the files as they are, which is asked if a hook has changed some.
    still_passes: Callable[[], bool] = field(default=lambda: True)

    def finish_earlier(self) -> None:
        """Does what a killed process has left undone. Call it before anything looks at HEAD."""
        journal = self.store.read(_JOURNAL, None)
        if journal:
            # Its `git commit` may still be at work, and its index is about to go.
            leftovers = having("GIT_INDEX_FILE", journal["index_file"].__eq__)
            interrupt_all(leftovers, git.CLEAN_UP_SECONDS)
            command.end_leftovers(journal["runner"])
        indexes.remove_spare_files(self.repository)
        if not journal:
            return
        try:
            made = history.find(self.store.root, journal["mark"])
            if made:
                draft, before = _restored(journal)
                self.repository.staged(draft.index)  # which notes their flags
                # Whatever has changed in the files since may be the person's doing.
                self._finish(made, draft, before, before.on_disk if before else {})
            else:
                (self.store.folder / _JOURNAL).unlink()
        finally:
            indexes.remove_spare_files(self.repository)

    def commit(
        self,
        draft: Draft,
        message: str,
        mark: str,
        uncommitted: Collection[str] = (),
        *,
        with_hooks: bool = True,
    ) -> Committed | Refused:
        """`uncommitted` are the files with changes, which no hook may bring into the commit."""
        repository = self.repository
        try:
            if not draft.commit:
                indexes.update_index(repository, draft.index)
                return Committed()
            before = None
            if with_hooks and repository.has_hook(FILES_HOOK):
                before = _BeforeHooks(repository.on_disk(draft.commit), frozenset(uncommitted))
            return self._commit(draft, message, mark, before, with_hooks)
        except command.CalledOffError:
            # The commit may have been made, with the person's work that a hook has staged.
            terms = replace(self.terms, is_called_off=lambda: False)
            with suppress(OSError):  # the journal stays for a resume
                replace(self, terms=terms, still_passes=lambda: False).finish_earlier()
            raise
        finally:
            indexes.remove_spare_files(repository)

    def _commit(
        self, draft: Draft, message: str, mark: str, before: _BeforeHooks | None, with_hooks: bool
    ) -> Committed | Refused:
        repository = self.repository
        root = self.store.root
        index = indexes.index_for_commit(repository, draft.parent, draft.commit)
        message_file = indexes.spare_file(repository, "message")
        message_file.write_bytes(commit_message.with_trailer(message, mark).encode())
        journal: dict[str, Any] = {
            "mark": mark,
            "runner": self.terms.mark,
            "index_file": str(index),
        }
        journal |= {"commit": draft.commit, "index": draft.index}
        if before:
            journal |= {"on_disk": before.on_disk, "uncommitted": [*before.uncommitted]}
        self.store.write(_JOURNAL, json.dumps(journal).encode())
        branch = _branch_of(repository)
        # On another parent, this index would take back that parent's changes.
        if project.head(root) != draft.parent:
            raise OSError("HEAD moved just now, so something else is committing here")
        trace = indexes.spare_file(repository, "trace")
        how = ["commit", "--cleanup=whitespace", f"--file={message_file}"]
        how += [] if with_hooks else ["--no-verify"]
        ended = self._git(how, index, GIT_TRACE2_EVENT=str(trace))
        made = "HEAD" if ended.code == 0 else ""
        if repository.has_hook("post-commit"):  # it may hang, or make a commit of its own
            made = history.find_recent(root, mark) or made
        now = repository.on_disk(draft.commit) if before else {}
        if made:
            self._refuse_other_branch(mark, draft, branch)
            return self._finish(made, draft, before, now)
        (self.store.folder / _JOURNAL).unlink()
        return self._refusal(ended, _refusing_hook(trace), draft, before, now)

    def _git(self, how: list[str], index: Path, **variables: str) -> command.Exit:
        arguments = ["-C", str(self.store.root), *how, "--quiet"]
        return git.run_unattended(
            "git", arguments, self.terms, GIT_INDEX_FILE=str(index), **variables
        )

    def _refuse_other_branch(self, mark: str, draft: Draft, branch: bytes) -> None:
        """The person may have switched to a new branch while the hooks ran."""
        repository = self.repository
        if _branch_of(repository) == branch:
            return
        made = history.find_recent(self.store.root, mark)
        if draft.parent and made and made == project.head(self.store.root):
            repository.git("update-ref", "-m", "autoloop: take back", "HEAD", draft.parent, made)
        raise OSError("HEAD was switched to another branch while the hooks ran")

    def _refusal(
        self,
        ended: command.Exit,
        hook: str,
        draft: Draft,
        before: _BeforeHooks | None,
        now: Mapping[str, Version],
    ) -> Refused:
        said = tail(printable(ended.stdout).strip(), _SAID_LENGTH)
        if ended.code is None:
            raise OSError(f"git commit was ended after {self.terms.seconds:g} seconds. {said}")
        if not hook:
            raise OSError(f"git could not commit: {one_line(said, 400)}")
        was = before.on_disk if before else {}
        rewritten = frozenset(path for path in was if now[path] != was[path])
        whole = frozenset(path for path in rewritten if was[path].id == draft.commit[path].id)
        return Refused(hook, said or "It gave no reason.", rewritten, whole)

    def _finish(
        self, made: str, draft: Draft, before: _BeforeHooks | None, now: Mapping[str, Version]
    ) -> Committed:
        repository = self.repository
        is_head = made == "HEAD" or made == project.head(self.store.root)
        made, changes = repository.changes(made)
        unproved: tuple[str, ...] = ()
        if before and is_head:
            found = _corrections(repository, draft.commit, changes, before, now)
            entries = found.unswept | found.formatted
            if found.proved and not self.still_passes():
                entries = found.unswept | found.proved
                unproved = tuple(sorted(found.proved))
            entries = {
                path: version
                for path, version in entries.items()
                if path not in changes or version != changes[path][1]
            }
            if entries:
                made, changes = repository.changes(self._amend(made, entries))
        staging = dict(draft.index)
        for path, (old, new) in changes.items():
            meant = draft.commit.get(path, old)
            if new != meant:  # a hook has changed it
                was, planned = staging.get(path, (old, old))
                with suppress(ConflictError):
                    planned = repository.objects.merged(meant, planned, new)
                staging[path] = (was, planned)
        for path in draft.commit.keys() - changes.keys():  # a hook has put it back as it was
            if staging[path][1] == draft.commit[path]:
                staging[path] = (staging[path][0], repository.committed(made, [path])[path])
        if not is_head:
            then = repository.committed(made, staging)
            latest = repository.committed("HEAD", staging)
            staging = {path: step for path, step in staging.items() if then[path] == latest[path]}
        indexes.update_index(
            repository, staging, draft.seen_index if staging == draft.index else None
        )
        (self.store.folder / _JOURNAL).unlink()
        by_hooks = tuple(sorted(changes.keys() - draft.commit.keys()))
        return Committed(made, tuple(changes), by_hooks, unproved)

    def _amend(self, made: str, entries: Mapping[str, Version]) -> str:
        """No hook runs again, as it would only do the same. Returns the new commit."""
        index = indexes.index_for_commit(self.repository, made, entries)
        if project.head(self.store.root) != made:
            return made
        how = ["-c", f"core.hooksPath={os.devnull}", "commit", "--amend", "--no-edit"]
        ended = self._git([*how, "--allow-empty", "--cleanup=verbatim"], index)
        if ended.code != 0:
            raise OSError(f"git could not amend the commit: {one_line(ended.stdout, 400)}")
        return "HEAD"


def _branch_of(repository: Repository) -> bytes:
    """It differs whenever HEAD is on another branch, and takes no call of git."""
    named = (repository.folder / "HEAD").read_bytes()
    return named if named.startswith(b"ref:") else b""


def _restored(journal: dict[str, Any]) -> tuple[Draft, _BeforeHooks | None]:
    draft = Draft(
        parent="",
        commit={path: Version(*one) for path, one in journal["commit"].items()},
        index={
            path: (Version(*old), Version(*new)) for path, (old, new) in journal["index"].items()
        },
    )
    if "on_disk" not in journal:
        return draft, None
    on_disk = {path: Version(*one) for path, one in journal["on_disk"].items()}
    return draft, _BeforeHooks(on_disk, frozenset(journal["uncommitted"]))


# git runs this one before it has a message. Its other hooks for a commit are about that.
FILES_HOOK = "pre-commit"


def _refusing_hook(trace: Path) -> str:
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
class _Corrections:
    """The versions that a commit should have in the place of those that it has."""

    # Without the person's work that a hook has staged.
    unswept: dict[str, Version] = field(default_factory=dict)
    # With what a hook has written to the files and not staged.
    formatted: dict[str, Version] = field(default_factory=dict)
    # Each file that has changed while the hooks ran, staged or not, as the checks had passed on it.
    proved: dict[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class _BeforeHooks:
    """The files just before the hooks ran."""

    # Those of the commit.
    on_disk: Mapping[str, Version]
    # All that had changes which were in no commit.
    uncommitted: frozenset[str]


def _corrections(
    repository: Repository,
    meant: Mapping[str, Version],
    made: Mapping[str, Step],
    before: _BeforeHooks,
    now: Mapping[str, Version],
) -> _Corrections:
    """`made` has what the commit really changes, and `now` the commit's files after the hooks."""
    found = _Corrections()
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
