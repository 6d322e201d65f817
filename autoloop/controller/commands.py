"""What a person can ask of a loop: start, pause, resume and cancel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autoloop.controller import choices, lock
from autoloop.controller.choices import Choices
from autoloop.controller.draft import Draft
from autoloop.controller.loops import Loops
from autoloop.controller.status import listing
from autoloop.core import notices
from autoloop.core.arguments import Control, Start
from autoloop.core.errors import AutoloopError, StateFileError
from autoloop.core.loop import Loop, Reason
from autoloop.core.notices import Notice
from autoloop.core.settings import LOCKED
from autoloop.core.text import printable
from autoloop.store import disk, project, statefile
from autoloop.store.entry import Entry, Phase, Seat
from autoloop.store.retry import while_refused


@dataclass(frozen=True)
class Origin:
    """Where a command was typed."""

    session: str
    seat: Seat
    planning: bool = False
    # Said along with the news that the loop has started.
    remark: str = ""


class Commands:
    def __init__(self, loops: Loops, choices: Choices) -> None:
        self._loops = loops
        self._choices = choices
        self._record = loops.record
        # What each unknown file was last shown to ask for.
        self._shown: dict[str, str] = {}

    def start(self, origin: Origin, start: Start) -> None:
        """A goal file has been read in already. With checks, the baseline may yet refuse it."""
        session = origin.session
        chosen = self._choices.for_new_loop(session, start.settings)
        terms = Loop(start.task, **chosen.values)
        pins = lock.pins_for(self._loops.root, terms, start.goal)
        remarks = [*notices.terms(terms, pins), origin.remark, *chosen.warnings]
        if start.goal and not terms.checks:
            remarks.insert(0, notices.NO_CHECKS)

        def retire(draft: Draft) -> None:
            if draft.entry.loop.active:
                return
            if start.may_mean_resume:
                raise AutoloopError(
                    'To resume with a note, put it in quotes: /auto-loop resume "note". '
                    "To replace the stopped loop with this as a task, put all of it in quotes."
                )
            draft.entry.ended, draft.entry.may_return = True, bool(terms.checks)
            self._record.drop_errands(draft.entry.id)
            remarks.append(f"For the stopped loop: /auto-loop history {draft.entry.id}")

        def prepare(draft: Draft) -> None:
            draft.in_text = Loop(task="")
            draft.choose(chosen.values, chosen.sources)
            draft.entry.goal, draft.entry.replaces = start.goal, own.id if own else 0
            draft.lock()
            lock.pin(draft, pins)
            draft.activate()
            echo = notices.started(draft.entry.loop, draft.entry.file)
            draft.tell(Notice("\n".join(filter(None, (echo, *remarks)))))

        if own := _of_session(self._loops.fresh(), session):
            self._loops.change(own.id, retire)
        with self._record.transaction():
            if self._loops.of_session(session):
                raise AutoloopError(
                    "This session already has a running loop. End it with /auto-loop cancel, "
                    'or change it with /auto-loop set --task "text".'
                )
            loop = Loop(start.task, session)
            entry = self._new_entry(self._free_file(session), origin, loop, statefile.BLANK)
            # Counting on tells a leftover editor buffer of the last loop from one of this.
            if previous := self._record.last_ended(self._loops.root, session):
                entry.revision = previous.revision
            self._loops.create(entry, None, prepare)
            self._record.prune(self._loops.root, self._loops.clock())

    def pause(self, loop: int, reason: Reason = Reason.PAUSED) -> None:
        def pause(draft: Draft) -> None:
            # A host that resumes its own turn revives a host-restarted loop, and no other.
            if not draft.entry.loop.active and draft.entry.loop.reason != Reason.HOST_RESTARTED:
                raise AutoloopError(notices.still_paused(draft.entry.loop).text)
            # While the host waits to retry, there is no work under way to let finish.
            delay = draft.entry.delay
            draft.stop(reason, interrupt=bool(delay and delay.kind == "host-retry"))

        self._loops.change(loop, pause)

    def cancel(self, loop: int, outcome: Reason | None = None, note: str = "") -> None:
        """With an `outcome`, the loop is recorded as done or blocked on the person's word."""

        def cancel(draft: Draft) -> None:
            entry = draft.entry
            entry.on_persons_word = outcome is not None
            detail = f"On your word{': ' if note else '.'}{printable(note)}" if outcome else ""
            is_at_work = entry.loop.active or entry.phase is Phase.WORKING or bool(entry.jobs)
            draft.stop(outcome or Reason.CANCELLED, detail, interrupt=is_at_work)

        self._loops.change(loop, cancel)

    def resume(self, origin: Origin, request: Control) -> None:
        """Resumes this session's loop, or else takes over a stopped one or an unknown file."""
        session, seat = origin.session, origin.seat

        def resume(draft: Draft) -> None:
            entry = draft.entry
            _refuse_resume(entry, session, seat, request.note)
            if not entry.loop.active:
                if entry.loop.session != session:
                    draft.move(session)
                    entry.phase, entry.first_turn, entry.has_moved = Phase.STOPPED, True, False
                if entry.phase is not Phase.WORKING:
                    entry.seat = seat
                entry.started_planning = origin.planning
            # Only what the person had been shown by the time that they typed this.
            accept = request.accept and entry.acceptable == shown.get(entry.id)
            _resume(draft, replace(request, accept=accept), origin.remark)

        shown = {entry.id: entry.acceptable for entry in self._loops.recorded()}
        entries = self._loops.fresh()
        choice = _of_session(entries, session) or self._orphan(entries)
        if isinstance(choice, Entry):
            self._look_at_pins(choice.id)
            self._loops.change(choice.id, resume)
        else:
            self._adopt(choice, origin, request)

    def resume_from_outside(self, loop: int, request: Control) -> None:
        """Resumes a loop in its own session, through a host that is listening."""

        def resume(draft: Draft) -> None:
            entry = draft.entry
            _refuse_resume(entry, entry.loop.session, entry.seat, request.note)
            if not ((seat := self._loops.listener_for(entry)) or entry.loop.active):
                raise AutoloopError(
                    "No agent is listening in this project, so the loop stays paused. "
                    f"Type {notices.RESUME} in the agent, or run: {notices.RESUME}"
                    + " --accept"
                    * request.accept
                )
            if seat and not entry.loop.active and entry.phase is not Phase.WORKING:
                entry.seat = seat
            _resume(draft, replace(request, accept=request.accept and entry.acceptable == shown))

        shown = self._record.entry(loop).acceptable
        self._look_at_pins(loop)
        self._loops.change(loop, resume)

    def awaiting_acceptance(self, entry: Entry | None) -> str:
        """What `resume --accept` would agree to, for a loop or else for an unknown file."""
        if entry:
            self._look_at_pins(entry.id)
            return self._record.entry(entry.id).acceptable
        own = self._choices.for_new_loop("", {}).values
        for file in self._loops.unknown_files():
            parsed = _parse_unknown(file, disk.read(self._loops.root / file) or b"")
            if asked := notices.unaccepted(parsed.options, own):
                self._shown[file] = asked
                return asked
        return ""

    def _look_at_pins(self, loop: int) -> None:
        """In a change of its own, so that what a refused resume has shown stays recorded."""
        if not self._record.entry(loop).loop.active:
            self._loops.change(loop, lock.look_at_pins)

    def _orphan(self, entries: Sequence[Entry]) -> Entry | str:
        """The one stopped loop or unknown file that `resume` can mean in a session with no loop."""
        stopped = [entry for entry in entries if not entry.loop.active]
        with_file = [entry for entry in stopped if entry.loop.reason != Reason.FILE_REMOVED]
        files = self._loops.unknown_files()
        choices: list[Entry | str] = [*with_file, *files] or [*stopped]
        if len(choices) > 1:
            raise AutoloopError(
                "There is more than one loop to resume. Resume it in its own session, or first "
                "end the others with autoloop cancel --session ID and move unknown files away.\n"
                + listing(with_file if with_file or files else stopped, files)
            )
        if not choices:
            others = f" Running elsewhere:\n{listing(entries)}" if entries else ""
            raise AutoloopError(f"There is no stopped loop to resume.{others}")
        return choices[0]

    def _adopt(self, file: str, origin: Origin, request: Control) -> None:
        def prepare(draft: Draft) -> None:
            chosen = self._choices.for_unknown_file(origin.session, parsed.options)
            draft.choose(chosen.values, chosen.sources)
            # What the person's own settings would lock. Anything else needs --accept.
            own = self._choices.for_new_loop(origin.session, {}).values
            draft.entry.lock = {setting.field: own[setting.field] for setting in LOCKED}
            draft.set(session=origin.session, active=False)
            if not (asked := draft.entry.unaccepted):
                lock.repin(draft)
            accept = request.accept and self._shown.get(file, asked) == asked
            self._shown[file] = asked
            remark = "\n".join(filter(None, (origin.remark, *chosen.warnings)))
            _resume(draft, replace(request, accept=accept), remark)

        with self._record.transaction():
            found = disk.read_patiently(self._loops.root / file)
            if found is None or file not in self._loops.unknown_files():
                raise AutoloopError(f"{file} changed hands just now. Try again.")
            parsed = _parse_unknown(file, found)
            text = found.decode()
            entry = self._new_entry(file, origin, parsed.loop, text)
            entry.phase = Phase.STOPPED
            if parsed.revision is not None:
                entry.revision = parsed.revision
            self._record.keep_version(entry.id, entry.revision, text, by_hand=False)
            # Before any iteration, only a person can have listed steps.
            entry.own_steps = () if parsed.loop.iteration else parsed.loop.next_steps
            self._loops.create(entry, found, prepare)
            del self._shown[file]

    def _new_entry(self, file: str, origin: Origin, loop: Loop, text: str) -> Entry:
        entry = Entry(self._record.next_id(), str(self._loops.root), file, origin.seat, loop, text)
        return replace(entry, started_planning=origin.planning)

    def _free_file(self, session: str) -> str:
        """The main file, unless a running loop or a stranger has it. A stopped loop moves aside."""
        entries = self._loops.recorded()
        taken = {entry.file for entry in entries} | set(project.state_files(self._loops.root))
        holder = next((entry for entry in entries if entry.file == project.MAIN_FILE), None)
        if holder and not holder.loop.active:
            old, holder.file = holder.path, _own_file(holder.loop.session, taken)
            if old.exists():
                while_refused(old.rename, holder.path)
            self._record.save(holder)
        elif project.MAIN_FILE in taken:
            return _own_file(session, taken)
        return project.MAIN_FILE


def _parse_unknown(file: str, data: bytes) -> statefile.Parsed:
    try:
        return statefile.parse(statefile.decode(data))
    except StateFileError as error:
        raise AutoloopError(f"{file}, {error}") from None


def _of_session(entries: Sequence[Entry], session: str) -> Entry | None:
    return next((entry for entry in entries if entry.loop.session == session), None)


def _own_file(session: str, taken: set[str]) -> str:
    names = itertools.chain([session], (f"{session}-{number}" for number in itertools.count(2)))
    return next(file for file in map(project.session_file, names) if file not in taken)


def _refuse_resume(entry: Entry, session: str, seat: Seat, note: str) -> None:
    if entry.problem:
        raise AutoloopError(notices.held(entry.problem).text)
    if entry.loop.active and not (note and entry.loop.session == session):
        elsewhere = "" if entry.seat.is_same(seat) else ", in another window"
        raise AutoloopError(f"The loop is already running{elsewhere}.")


def _resume(draft: Draft, request: Control, remark: str = "") -> None:
    entry = draft.entry
    if (unaccepted := entry.unaccepted) and not request.accept:
        raise AutoloopError(f"{unaccepted}\nIf you agree: {notices.RESUME} --accept")
    if request.accept and (accepted := entry.acceptable):
        choices.refuse_clashes(vars(entry.loop))
        lock.accept(draft)
        remark = f"{remark}\nAccepted. {accepted}".strip()
    if request.note:
        # Quoted, so that no line of it can be read as a heading or a step.
        quoted = [f"> {line}".rstrip() for line in request.note.split("\n")]
        draft.set(notes=(*entry.loop.notes, *quoted))
        # The same words again are news too.
        entry.shown = replace(entry.shown, notes=tuple(set(entry.shown.notes) - set(quoted)))
    if entry.loop.active:
        draft.tell(Notice("The loop is running. Your note goes with the next continuation."))
    else:
        draft.restore_file = True
        draft.resume(remark)
