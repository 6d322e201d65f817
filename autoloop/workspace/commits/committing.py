"""Makes one commit of the agent's work, through `git commit` and so through the person's hooks.

The draft goes into a journal, then the commit is made from a private index, then the person's
index is brought up to date, and then the journal goes. After a kill, the mark on the branch says
whether the commit was made, and the journal says what is left to do.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from autoloop.core.text import printable, tail
from autoloop.system import command
from autoloop.system.process import having, stop_all
from autoloop.workspace import project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import drafting, history, indexes, running
from autoloop.workspace.commits.drafting import Draft, Edits, Work, listed
from autoloop.workspace.commits.merging import ConflictError, Span, Step, Version
from autoloop.workspace.commits.repository import Repository

_JOURNAL = "committing"
_SAID_LENGTH = 4000
_TRIES = 3


class Outcome(StrEnum):
    MADE = "made"
    NOTHING = "nothing"
    TANGLED = "tangled"
    REFUSED = "refused"


@dataclass(frozen=True)
class Committed:
    outcome: Outcome
    id: str = ""
    # Those in the commit, or those that are tangled.
    files: tuple[str, ...] = ()
    said: str = ""


def commit(
    store: Store,
    spans: Sequence[Span],
    message: str,
    mark: str,
    edits: Edits,
    terms: command.Terms,
    *,
    since: str | None = None,
    backwards: bool | None = None,
    outset: tuple[str, str] | None = None,
) -> Committed:
    """HEAD plus the spans' changes and the `edits`. Raises OSError, and CalledOffError.

    `since` is `head(root)` as the first span began. `backwards` says that each span is given as
    (after, before), the last one first. Where either is missing, the checkpoints' times tell it.
    `outset` is the loop's first checkpoint and HEAD then. What they differ by stays uncommitted.
    """
    if journal := store.read(_JOURNAL, None):
        # The `git commit` of a killed process may still be at work, and its index is about to go.
        command.end_leftovers(journal["runner"])
        stop_all(having("GIT_INDEX_FILE", journal["index_file"].__eq__))
    repository = Repository(store.root, store.folder)
    indexes.clear(repository)
    try:
        if journal and (made := history.find(store.root, journal["mark"])):
            result = _finish(store, repository, made, _restored(journal))
            if journal["mark"] == mark:
                return result
        for _ in range(_TRIES):
            recent = history.recent(store.root)
            if made := history.marked(recent, mark):
                return Committed(Outcome.MADE, made, tuple(repository.changes(made)[2]))
            work = _work(store, repository, spans, edits, recent, since, backwards)
            if outcome := _try(
                store, repository, replace(work, outset=outset), message, mark, terms
            ):
                return outcome
        raise OSError("HEAD keeps moving, so something else is committing here")
    finally:
        indexes.clear(repository)


def _work(
    store: Store,
    repository: Repository,
    spans: Sequence[Span],
    edits: Edits,
    recent: list[history.Commit],
    since: str | None,
    backwards: bool | None,
) -> Work:
    def taken(name: str) -> int:
        store.point(name)  # which says so if it is gone
        return (store.folder / "points" / name).stat().st_mtime_ns

    spans = [(old, new) for old, new in spans if old != new]
    if backwards is None:
        backwards = all(taken(old) > taken(new) for old, new in spans)
    if backwards:
        spans = [(new, old) for old, new in reversed(spans)]
    began, head = taken(spans[0][0]) if spans else 0, recent[0].id if recent else ""
    is_since_known = since is not None
    if since is None:
        # A commit's own time is in whole seconds, and its object's is finer.
        earlier = (one for one in recent if one.time <= began / 1e9)
        since = next((one.id for one in earlier if repository.written_at(one.id) <= began), "")
    return Work(spans, backwards, edits, since, began, head, is_since_known)


def _try(
    store: Store, repository: Repository, work: Work, message: str, mark: str, terms: command.Terms
) -> Committed | None:
    """None if HEAD has moved meanwhile."""
    if obstacle := repository.in_progress():
        return Committed(Outcome.REFUSED, said=obstacle)
    seen = indexes.content(repository)
    draft = drafting.draft(store, repository, work)
    if draft.tangled:
        said = f"The task's changes can't be told from uncommitted ones in {listed(draft.tangled)}."
        return Committed(Outcome.TANGLED, files=tuple(sorted(draft.tangled)), said=said)
    if not draft.commit:
        indexes.update(repository, draft.index, seen)
        return Committed(Outcome.NOTHING, said="\n".join(draft.remarks))
    index = indexes.for_commit(repository, work.head, draft.commit)
    text = f"{printable(message).strip() or 'Finish a task'}\n\n{history.trailer(mark)}\n"
    (file := indexes.spare(repository, "message")).write_bytes(text.encode())
    journal = {"mark": mark, "runner": terms.mark, "index_file": str(index), **vars(draft)}
    store.write(_JOURNAL, json.dumps(journal).encode())
    # On another parent, this index would take back that parent's changes.
    if project.head(store.root) != work.head:
        return None
    how = ["-C", str(store.root), "commit", "--quiet", "--cleanup=whitespace", f"--file={file}"]
    ended = running.run("git", how, terms, GIT_INDEX_FILE=str(index))
    # A hook may hang or fail after the commit is made.
    made = "HEAD" if ended.code == 0 else history.marked(history.recent(store.root), mark)
    if made:
        return _finish(store, repository, made, draft, seen)
    (store.folder / _JOURNAL).unlink()
    said = tail(printable(ended.stdout).strip(), _SAID_LENGTH)
    if ended.code is None:
        said = f"{said}\ngit commit was ended after {terms.seconds:g} seconds.".strip()
    said = said or "A hook refused the commit, and gave no reason."
    return Committed(Outcome.REFUSED, files=tuple(sorted(draft.commit)), said=said)


def _restored(journal: dict[str, Any]) -> Draft:
    return Draft(
        commit={path: Version(*one) for path, one in journal["commit"].items()},
        index={path: (Version(*a), Version(*b)) for path, (a, b) in journal["index"].items()},
        shared={path: Version(*one) for path, one in journal["shared"].items()},
        remarks=journal["remarks"],
    )


def _finish(
    store: Store, repository: Repository, made: str, draft: Draft, seen: bytes | None = None
) -> Committed:
    is_head = made == "HEAD" or made == project.head(store.root)
    made, parent, changes = repository.changes(made)
    began = (store.folder / _JOURNAL).stat().st_mtime_ns
    if is_head and parent and (swept := _swept_in(repository, draft, changes, began)):
        repository.git("update-ref", "-m", "autoloop: take back", "HEAD", parent, made)
        (store.folder / _JOURNAL).unlink()
        said = (
            f"A hook staged all of {listed(swept)}, with uncommitted work that is not the task's."
        )
        return Committed(Outcome.TANGLED, files=tuple(swept), said=said)
    staging, remarks = dict(draft.index), list(draft.remarks)
    for path, (old, new) in changes.items():
        if new != (meant := draft.commit.get(path, old)):  # a hook has restaged it
            was, planned = staging.get(path, (old, old))
            with suppress(ConflictError):
                planned = repository.objects.merged(meant, planned, new)
            staging[path], seen = (was, planned), None
    for path in draft.commit.keys() - changes.keys():  # a hook has put it back as it was
        if staging[path][1] == draft.commit[path]:
            staging[path] = staging[path][0], repository.committed(made, [path])[path]
    if not is_head:
        then, now = (repository.committed(one, staging) for one in (made, "HEAD"))
        staging = {path: step for path, step in staging.items() if then[path] == now[path]}
    if added := changes.keys() - draft.commit.keys():
        remarks.append(f"A hook added these files to the commit: {listed(added)}.")
    indexes.update(repository, staging, seen)
    (store.folder / _JOURNAL).unlink()
    return Committed(Outcome.MADE, made, tuple(changes), "\n".join(remarks))


def _swept_in(
    repository: Repository, draft: Draft, changes: dict[str, Step], began: int
) -> list[str]:
    """The files in which a hook's `git add` has brought the person's lines into the commit."""
    lines, added = repository.objects.lines, changes.keys() - draft.commit.keys()
    # A file that the hook itself wrote, such as a lock file, belongs in the commit.
    swept = [path for path in added if drafting.is_older(repository, path, began)]
    for path, whole in draft.shared.items():
        if path in changes and changes[path][1] != draft.commit[path]:
            meant, made, theirs = lines(draft.commit[path]), lines(changes[path][1]), lines(whole)
            if (theirs - meant) & (made - meant) or (meant - theirs) & (meant - made):
                swept.append(path)
    return sorted(swept)
