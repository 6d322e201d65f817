"""Makes one commit from a draft, through `git commit` and so through the person's hooks.

The draft goes into a journal, then the commit is made from a private index, then the person's
index is brought up to date, and then the journal goes. After a kill, the mark on the branch says
whether the commit was made, and the journal says what is left to do.

A hook may format the commit's files, stage them again, or stage everything. Whatever it does, the
commit is to hold the work as the checks have passed on it, and nothing of the person's.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from autoloop.core import commit_message
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line, printable, tail
from autoloop.system import command
from autoloop.system.command import CalledOffError, CommandOptions, Exit
from autoloop.system.process import having, interrupt_all
from autoloop.workspace import git, project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history, indexes
from autoloop.workspace.commits.repository import CommitChanges, Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import ConflictError, Step
from autoloop.workspace.git import Version

# git runs this hook before it has a message. Its other hooks for a commit are about the message.
FILES_HOOK = "pre-commit"
# This file is in the store.
_JOURNAL = "committing"
_MOST_SAID_CHARACTERS = 4000


@dataclass(frozen=True)
class Committed:
    # Empty if there was nothing to commit.
    id: str = ""
    files: tuple[str, ...] = ()
    # The files that a hook has written and added.
    by_hooks: tuple[str, ...] = ()
    # The files whose changes during the hooks stayed out, since the checks did not pass with them.
    unproved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Refused:
    hook: str
    said: str
    # The commit's files that changed while the hooks ran.
    rewritten: frozenset[str] = frozenset()
    # Those of them that had held nothing but what was to be committed.
    whole: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _BeforeHooks:
    """The files just before the hooks ran. It is noted only if there is a hook for the files."""

    # The commit's files.
    on_disk: Mapping[str, Version]
    # All files that had changes which were in no commit.
    uncommitted: frozenset[str]


@dataclass
class Committer:
    """Makes commits. Its methods raise OSError with the cause, and CalledOffError."""

    store: Store
    repository: Repository
    options: CommandOptions
    # Whether the checks pass on the files as they are, which is asked if a hook has changed some.
    still_passes: Callable[[], bool] = field(default=lambda: True)

    def finish_earlier(self) -> None:
        """Does what a killed process has left undone. Call it before anything looks at HEAD."""
        journal = self.store.read(_JOURNAL, None)
        if journal:
            # Its `git commit` may still be at work, and its index is about to go.
            leftovers = having("GIT_INDEX_FILE", lambda value: value == journal["index_file"])
            interrupt_all(leftovers, git.CLEAN_UP_SECONDS)
            command.end_leftovers(journal["runner"])
        indexes.remove_spare_files(self.repository)
        if not journal:
            return
        try:
            made = history.find(self.store.root, journal["mark"])
            if not made:
                self._remove_journal()
                return
            draft, before = _read_journal(journal)
            self.repository.staged(draft.index)  # which notes their flags
            # Whatever has changed in the files since may be the person's doing, and so is not read.
            self._finish(made, draft, before, before.on_disk if before else {})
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
        """Commits the draft. No hook gets to bring the other `uncommitted` files into it."""
        repository = self.repository
        try:
            if not draft.commit:
                indexes.update_index(repository, draft.index)
                return Committed()
            before = None
            if with_hooks and repository.has_hook(FILES_HOOK):
                before = _BeforeHooks(repository.on_disk(draft.commit), frozenset(uncommitted))
            return self._commit(draft, message, mark, before, with_hooks)
        except CalledOffError:
            # The commit may have been made, with the person's work that a hook has staged.
            options = replace(self.options, is_called_off=lambda: False)
            without_checks = replace(self, options=options, still_passes=lambda: False)
            with suppress(OSError):  # the journal stays for a resume
                without_checks.finish_earlier()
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
        self._write_journal(draft, mark, index, before)
        branch = _branch_of(repository)
        # On another parent, this index would take back that parent's changes.
        if project.head(root) != draft.parent:
            raise OSError("HEAD moved just now, so something else is committing here")

        trace = indexes.spare_file(repository, "trace")
        arguments = ["commit", "--cleanup=whitespace", f"--file={message_file}"]
        if not with_hooks:
            arguments.append("--no-verify")
        ended = self._run_git(arguments, index, GIT_TRACE2_EVENT=str(trace))
        made = "HEAD" if ended.code == 0 else ""
        if repository.has_hook("post-commit"):  # it may hang, or make a commit of its own
            made = history.find_recent(root, mark) or made
        on_disk = repository.on_disk(draft.commit) if before else {}
        if not made:
            self._remove_journal()
            return self._refusal(ended, _refusing_hook(trace), draft, before, on_disk)
        if _branch_of(repository) != branch:
            self._take_off_branch(mark, draft)
            raise OSError("HEAD was switched to another branch while the hooks ran")
        return self._finish(made, draft, before, on_disk)

    def _write_journal(
        self, draft: Draft, mark: str, index: Path, before: _BeforeHooks | None
    ) -> None:
        journal: dict[str, Any] = {
            "mark": mark,
            "runner": self.options.mark,
            "index_file": str(index),
            "commit": draft.commit,
            "index": draft.index,
        }
        if before:
            journal["on_disk"] = before.on_disk
            journal["uncommitted"] = list(before.uncommitted)
        self.store.write_json(_JOURNAL, journal)

    def _remove_journal(self) -> None:
        (self.store.folder / _JOURNAL).unlink()

    def _run_git(self, arguments: list[str], index: Path, **variables: str) -> Exit:
        # Tidying the repository can wait for the person's own next commit.
        settings = ["-c", "maintenance.auto=false", "-C", str(self.store.root)]
        arguments = [*settings, *arguments, "--quiet"]
        variables["GIT_INDEX_FILE"] = str(index)
        return git.run_unattended("git", arguments, self.options, **variables)

    def _take_off_branch(self, mark: str, draft: Draft) -> None:
        """Takes the commit off the branch to which the person switched while the hooks ran."""
        made = history.find_recent(self.store.root, mark)
        if draft.parent and made and made == project.head(self.store.root):
            reason = "autoloop: take back"
            self.repository.git("update-ref", "-m", reason, "HEAD", draft.parent, made)

    def _refusal(
        self,
        ended: Exit,
        hook: str,
        draft: Draft,
        before: _BeforeHooks | None,
        on_disk: Mapping[str, Version],
    ) -> Refused:
        """Describes a hook's refusal. Raises OSError if the commit failed for another reason."""
        said = tail(printable(ended.stdout).strip(), _MOST_SAID_CHARACTERS)
        if ended.code is None:
            raise OSError(f"git commit was ended after {self.options.seconds:g} seconds. {said}")
        if not hook:
            raise OSError(f"git could not commit: {one_line(said, 400)}")
        earlier = before.on_disk if before else {}
        rewritten = frozenset(path for path in earlier if on_disk[path] != earlier[path])
        whole = frozenset(path for path in rewritten if earlier[path].id == draft.commit[path].id)
        return Refused(hook, said or "It gave no reason.", rewritten, whole)

    def _finish(
        self, name: str, draft: Draft, before: _BeforeHooks | None, on_disk: Mapping[str, Version]
    ) -> Committed:
        """Corrects what the hooks did to a commit, and brings the person's index up to date."""
        repository = self.repository
        is_head = name == "HEAD" or name == project.head(self.store.root)
        made = repository.changes(name)
        unproved: tuple[str, ...] = ()
        if before and is_head:
            found = _corrections(repository, draft.commit, made.steps, before, on_disk)
            if found.proved and not self.still_passes():
                unproved = tuple(sorted(found.proved))
                made = self._amend(made, found.unswept | found.proved)
            else:
                made = self._amend(made, found.unswept | found.formatted)
        steps = self._steps_for_index(draft, made)
        if not is_head:  # the index already follows a later commit in the files that it changed
            then = repository.committed(made.id, steps)
            latest = repository.committed("HEAD", steps)
            steps = {path: step for path, step in steps.items() if then[path] == latest[path]}
        indexes.update_index(repository, steps, draft.seen_index if steps == draft.index else None)
        self._remove_journal()
        by_hooks = tuple(sorted(made.steps.keys() - draft.commit.keys()))
        return Committed(made.id, tuple(made.steps), by_hooks, unproved)

    def _amend(self, made: CommitChanges, versions: Mapping[str, Version]) -> CommitChanges:
        """Gives the commit these versions. No hook runs again, as it would only do the same."""
        has_all = all(
            path in made.steps and made.steps[path].new == version
            for path, version in versions.items()
        )
        if has_all:
            return made
        index = indexes.index_for_commit(self.repository, made.id, versions)
        if project.head(self.store.root) != made.id:
            return made
        flags = ("--amend", "--no-edit", "--allow-empty", "--cleanup=verbatim")
        ended = self._run_git(["-c", f"core.hooksPath={os.devnull}", "commit", *flags], index)
        if ended.code != 0:
            raise OSError(f"git could not amend the commit: {one_line(ended.stdout, 400)}")
        return self.repository.changes("HEAD")

    def _steps_for_index(self, draft: Draft, made: CommitChanges) -> dict[str, Step]:
        """Returns the draft's steps for the index, with what the hooks changed in the commit."""
        repository = self.repository
        steps = dict(draft.index)
        for path, in_commit in made.steps.items():
            meant = draft.commit.get(path, in_commit.old)
            if in_commit.new != meant:
                step = steps.get(path, Step(in_commit.old, in_commit.old))
                goal = step.new
                with suppress(ConflictError):
                    goal = repository.objects.merged(meant, goal, in_commit.new)
                steps[path] = Step(step.old, goal)
        put_back_by_hooks = draft.commit.keys() - made.steps.keys()
        for path in put_back_by_hooks:
            if steps[path].new == draft.commit[path]:
                committed = repository.committed(made.id, [path])[path]
                steps[path] = Step(steps[path].old, committed)
        return steps


def _branch_of(repository: Repository) -> bytes:
    """Returns something that differs whenever HEAD is on another branch, with no call of git."""
    named = (repository.folder / "HEAD").read_bytes()
    return named if named.startswith(b"ref:") else b""


def _read_journal(journal: dict[str, Any]) -> tuple[Draft, _BeforeHooks | None]:
    draft = Draft(parent="")
    for path, version in journal["commit"].items():
        draft.commit[path] = Version(*version)
    for path, (old, new) in journal["index"].items():
        draft.index[path] = Step(Version(*old), Version(*new))
    if "on_disk" not in journal:
        return draft, None
    on_disk = {path: Version(*version) for path, version in journal["on_disk"].items()}
    return draft, _BeforeHooks(on_disk, frozenset(journal["uncommitted"]))


def _refusing_hook(trace: Path) -> str:
    """Returns the name of the hook that failed, by git's own trace. Empty if none did."""
    events = []
    with suppress(FileNotFoundError):
        for line in trace.read_bytes().splitlines():
            with suppress(ValueError):  # it was cut short
                events.append(json.loads(line))
    # The git commands that a hook runs write there too.
    own = [event for event in events if event["sid"] == events[0]["sid"]]
    hooks = {event["child_id"]: event["hook_name"] for event in own if "hook_name" in event}
    for event in own:
        if event["event"] == "child_exit" and event["code"] and event["child_id"] in hooks:
            return str(hooks[event["child_id"]])
    return ""


@dataclass
class _Corrections:
    """The versions that a commit should have in the place of those that it has."""

    # These lack the person's work that a hook has staged.
    unswept: dict[str, Version] = field(default_factory=dict)
    # These have what a hook has written to the files and not staged.
    formatted: dict[str, Version] = field(default_factory=dict)
    # Each file that has changed while the hooks ran, staged or not, as the checks had passed on it.
    proved: dict[str, Version] = field(default_factory=dict)


def _corrections(
    repository: Repository,
    meant: Mapping[str, Version],
    made: Mapping[str, Step],
    before: _BeforeHooks,
    on_disk: Mapping[str, Version],
) -> _Corrections:
    """Compares what was `meant` with the commit that was `made`, and with its files `on_disk`."""
    found = _Corrections()
    for path in made.keys() - meant.keys():
        # One that the hook itself has written, such as a lock file, belongs in the commit.
        if path in before.uncommitted:
            found.unswept[path] = made[path].old
        else:
            found.proved[path] = made[path].old
    for path, wanted in meant.items():
        if not (wanted.is_file and before.on_disk[path].is_file and on_disk[path].is_file):
            continue
        before_hooks = Version(wanted.mode, before.on_disk[path].id)
        after_hooks = Version(wanted.mode, on_disk[path].id)
        committed = made[path].new if path in made else after_hooks
        if _has_others_lines(repository, wanted, committed, before_hooks):
            found.unswept[path] = wanted
            committed = wanted
        if after_hooks != before_hooks and wanted in (before_hooks, committed):
            with suppress(ConflictError):  # the hook has touched the person's lines too
                formatted = repository.objects.merged(before_hooks, after_hooks, wanted)
                if formatted != committed:
                    found.formatted[path] = formatted
    for path, wanted in meant.items():
        is_as_meant = path in made and found.unswept.get(path, made[path].new) == wanted
        if path in found.formatted or not is_as_meant:
            found.proved[path] = wanted
    return found


def _has_others_lines(
    repository: Repository, meant: Version, committed: Version, on_disk: Version
) -> bool:
    """Whether a file was committed with some of what it has on disk beyond the task's work."""
    if meant in (committed, on_disk):
        return False
    meant_lines = repository.objects.lines(meant)
    committed_lines = repository.objects.lines(committed)
    disk_lines = repository.objects.lines(on_disk)
    additions_taken_along = (disk_lines - meant_lines) & (committed_lines - meant_lines)
    removals_taken_along = (meant_lines - disk_lines) & (meant_lines - committed_lines)
    return bool(additions_taken_along or removals_taken_along)
