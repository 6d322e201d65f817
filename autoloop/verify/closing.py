"""The slow end of a task: its commit and its tick, or taking its work out. Safe to do again."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop.core import plan as plans
from autoloop.core.errors import AutoloopError, StateFileError
from autoloop.core.task_notices import names
from autoloop.core.text import unix_lines
from autoloop.core.work import Account, Closed, Closing, Fate, Landing
from autoloop.store import plan_file
from autoloop.system.command import Terms
from autoloop.verify import landing as landings
from autoloop.workspace import commits, git, landing
from autoloop.workspace.byproducts import no_work
from autoloop.workspace.checkpoints import carrying, comparing, restoring, taking
from autoloop.workspace.checkpoints.restoring import Restored
from autoloop.workspace.checkpoints.store import Store, paths_in
from autoloop.workspace.paths import inside

_TRIES = 20


def changed_paths(store: Store, spans: tuple[tuple[str, ...], ...]) -> set[str]:
    pairs = [(before, after) for before, after in spans if before != after]
    return {one.path for files in comparing.between_each(store, pairs) for one in files}


def carry(
    store: Store, account: Account, plan: str, byproducts: tuple[str, ...], *, backwards: bool
) -> Restored:
    """Brings back a task that was set aside, or drops one that is done. Later work stays."""
    sparing = no_work(store.root, changed_paths(store, account.spans), byproducts)
    sparing.add(real_path(store.root, plan))
    spans = [(before, after) for before, after in account.spans]
    carried = carrying.carry(
        store, spans, backwards=backwards, sparing=sparing, can_undo=not backwards
    )
    after = carried.after
    if backwards:
        _edit_plan(store.root, plan, lambda text: plans.ticked(text, account.task.key, done=False))
        after = taking.take(store)
    files = comparing.between(store, carried.before, after)
    if backwards and files:
        restoring.note_for_undo(store, carried.before, [one.path for one in files])
    return Restored(carried.before, after, tuple(files), carried.conflicts)


def real_path(root: Path, plan: str) -> str:
    """As checkpoints and commits know a plan that is reached through a link."""
    return inside(root, plan).relative_to(root).as_posix() if plan else ""


def perform(store: Store, closing: Closing, terms: Terms) -> Closed:
    job = _Job(store, closing, terms)
    if closing.fate is Fate.SET_ASIDE:
        return job.take_out()
    return job.land(closing.landing) if closing.landing else job.finish()


@dataclass
class _Job:
    store: Store
    closing: Closing
    terms: Terms

    def __post_init__(self) -> None:
        closing = self.closing
        self._spans = [(before, after) for before, after in closing.spans]
        self._plan = real_path(self.store.root, closing.plan)
        changed = changed_paths(self.store, closing.spans)
        self._spared = no_work(self.store.root, changed, closing.byproducts)
        self._work = changed - self._spared - {self._plan}

    def finish(self) -> Closed:
        """The commit comes first, so that no task is ever ticked without it."""
        closed = self._commit_work()
        if not closed.refusal:
            self._tick()
        return closed

    def land(self, where: Landing) -> Closed:
        root, closing = self.store.root, self.closing
        if not (work := landing.kept(root, where.worktree, closing.mark)):
            if marked := landing.with_markers(root, self._work):
                return Closed(refusal=f"Conflict markers are left in: {names(marked)}")
            if not (closed := self._commit_work()).commit:
                return replace(
                    closed, refusal=closed.refusal or closed.remark or "It has no commit."
                )
            self._tick()
            landing.keep(root, where.worktree, work := closed.commit)
        closed = landings.land(self.store, closing, where, work, self._tick, self.terms)
        return replace(closed, files=tuple(sorted(self._work)))

    def _tick(self) -> None:
        root, file = self.store.root, self.closing.plan
        _edit_plan(root, file, lambda text: plans.ticked(text, self._key_in(text)))

    def _commit_work(self) -> Closed:
        closing, closed = self.closing, Closed()
        if closing.commits:
            edits: dict[str, Callable[[bytes], bytes]] = dict.fromkeys(self._spared, bytes)
            edits |= {self._plan: self._ticker()} if self._plan else {}
            made = self._commit(self._spans, closing.message, closing.mark, edits, backwards=False)
            if made.outcome is commits.Outcome.REFUSED:
                # A merge or a locked key is not for the agent to mend.
                obstacle = commits.readiness(self.store.root).obstacle
                return Closed(refusal=made.said or "It gave no reason.", error=obstacle)
            closed = Closed(made.id, made.files, made.said)
            if made.outcome is commits.Outcome.TANGLED:
                cause = f"its changes can't be told from uncommitted ones in {names(made.files)}"
                closed = Closed(remark=f"Nothing of it is committed, as {cause}.")
        return closed

    def take_out(self) -> Closed:
        closing, sparing = self.closing, {*self._spared, self._plan}
        if closing.is_plan_as_it_began:  # or boxes would stay ticked for work that has gone
            _edit_plan(
                self.store.root,
                closing.plan,
                lambda it: closing.began if it == closing.text else it,
            )
        carried = carrying.carry(self.store, self._spans, backwards=True, sparing=sparing)
        self._put_back_built()
        remarks = (
            [f"Left in place, as you edited them too: {names(carried.conflicts)}."]
            if carried.conflicts
            else []
        )
        commit = ""
        if closing.commits:
            spans = [(after, before) for before, after in reversed(self._spans)]
            edits: dict[str, Callable[[bytes], bytes]] = dict.fromkeys(self._spared, bytes)
            edits |= {self._plan: self._ticker(done=False)} if self._plan else {}
            made = self._commit(
                spans, closing.message, f"{closing.mark}-aside", edits, backwards=True
            )
            if commit := made.id:
                remarks.append(f"Commit {commit[:7]} takes back what the agent had committed.")
            elif made.outcome is not commits.Outcome.NOTHING:
                remarks.append("The agent's own commits of it could not be taken back.")
        return Closed(commit, tuple(sorted(self._work - {*carried.conflicts})), " ".join(remarks))

    def _put_back_built(self) -> None:
        tracked = set[str]()
        with suppress(OSError):  # there is no repository
            tracked = (
                {*paths_in(git.run(self.store.root, "ls-files", "-z"))}
                if self.closing.built
                else tracked
            )
        if built := sorted(tracked.intersection(self.closing.built)):
            with self.store.locked():
                restoring.put_locked(self.store, self._spans[0][0], built, can_undo=False)

    def _commit(
        self,
        spans: list[tuple[str, str]],
        message: str,
        mark: str,
        edits: dict[str, Callable[[bytes], bytes]],
        *,
        backwards: bool,
    ) -> commits.Committed:
        return commits.commit(
            self.store,
            spans,
            message,
            mark,
            edits,
            self.terms,
            since=self.closing.head,
            backwards=backwards,
            outset=self.closing.outset,
        )

    def _ticker(self, *, done: bool = True) -> Callable[[bytes], bytes]:
        """Edits a committed or staged version of the plan. The person's own edits stay out."""
        closing, was_clean = self.closing, False
        with suppress(OSError):  # it is untracked
            if closing.is_plan_as_it_began and closing.head:
                held = git.run(self.store.root, "cat-file", "blob", f"{closing.head}:{self._plan}")
                was_clean = unix_lines(held.decode(errors="replace")) == unix_lines(closing.began)

        def tick(data: bytes) -> bytes:
            with suppress(StateFileError, UnicodeDecodeError):
                if was_clean:
                    whole = plans.ticked(closing.text, closing.key) if done else closing.began
                    return (whole if b"\r\n" in data else whole.replace("\r\n", "\n")).encode()
                if done:
                    return plans.ticked(data.decode(), self._key_in(data.decode())).encode()
            return data

        return tick

    def _key_in(self, text: str) -> str:
        closing = self.closing
        if text == closing.text:
            return closing.key
        task = plans.follow(plans.read(closing.text), plans.read(text), closing.key)
        return task.key if task else ""


def _edit_plan(root: Path, file: str, edit: Callable[[str], str]) -> None:
    for _ in range(_TRIES if file else 0):
        text, _plan = plan_file.load(root, file)
        if plan_file.save(root, file, text, edit(text)):
            return
    if file:
        raise AutoloopError(f"{file} keeps changing. Stop whatever writes it.")
