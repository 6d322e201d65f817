"""The `Host` that the driver sees.

Hooks can only answer. So a message or a notice waits in its session for the next hook: the Stop
hook that is being held, or else the prompt hook of a wake-up call.
"""

from __future__ import annotations

import logging
import os
import sqlite3
import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace

from autoloop.core import arguments, notices
from autoloop.core.arguments import Control, Verb
from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Notice
from autoloop.core.permissions import Answer, Prompt
from autoloop.core.text import printable
from autoloop.core.turn import Pulse, Reading
from autoloop.hosts import HostError, is_bug
from autoloop.hosts.driver import Driver
from autoloop.hosts.errands import run_errands
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.dialect import Dialect
from autoloop.hosts.hooks.session import Session
from autoloop.hosts.hooks.transcript import REFERENCE, Delivered, Used
from autoloop.hosts.slash import Slash, carry_out
from autoloop.store import changes, project
from autoloop.store.entry import Entry, Send

_log = logging.getLogger(__name__)
# Codex looks at its queue every ten seconds.
_WAKE_SECONDS = 60
# An engine that replaces another knows the loop before its session's hook has come through.
_FIRST_HOOK_SECONDS = 10
# Of a longer text from a hook, both hosts pass on only a part.
_ROOM = 9600
# A hook shows its notices as it ends, and by then these waits are over.
_STALE = tuple(
    notices.WAITS[kind].partition("{")[0] for kind in ("permission", "question", *notices.VERIFYING)
)


class HookHost:
    driver: Driver

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.start_remark = dialect, dialect.start_remark
        self.sessions: dict[str, Session] = {}
        # Notices for whichever session comes first.
        self._unaddressed: list[str] = []
        self._started_at = time.monotonic()

    def message_id(self, digest: str) -> str:
        return digest[:10]

    async def exists(self, session: str) -> bool:
        return session in self.sessions

    async def is_busy(self, session: str) -> bool:
        if not (known := self.sessions.get(session)):
            return time.monotonic() < self._started_at + _FIRST_HOOK_SECONDS
        known.catch_up()
        if known.pending and not self._is_wanted(known):
            known.pending = None
        if known.pending and known.due_since and time.time() > known.due_since + _WAKE_SECONDS:
            raise HostError(f"{self.dialect.name} could not be woken to take the next message.")
        return bool(known.pending) or (known.is_working and not known.is_parked)

    async def read(self, session: str, cursor: str, *, patient: bool = True) -> Reading:
        known = self.sessions.get(session)
        reading = known.read(cursor) if known else Reading(False, None)
        turn = reading.turn
        if not (known and turn and turn.used_tools and (entry := self.driver.entry(session))):
            return reading
        # A sandbox makes and removes hidden mount points in the top folder for each command, so
        # that folder's own time says nothing.
        has_changed = self._top_names() != known.top_names or changes.any_since(
            self.driver.controller.loops.root, entry.sent_at, with_top=False
        )
        return replace(reading, turn=replace(turn, changed_files=has_changed))

    async def resumed_by_itself(self, session: str, cursor: str) -> bool:
        return False

    async def send(self, session: str, send: Send, task: str) -> bool:
        if not (known := self.sessions.get(session)):
            raise HostError(f"The loop's session is not open in {self.dialect.name}.")
        known.pending = send
        await self.ring_if_due(known)
        return False

    @property
    def lacks(self) -> dict[str, str]:
        name = self.dialect.name
        lacks = {
            "images": f"{name} lets no plugin change a request, so --images needs OpenCode.",
            "silence": f"{name} lets no hook break a silence, so --silence needs OpenCode.",
            "max_cost": f"{name} tells hooks no cost, so a cost budget can't be enforced. "
            "Use --cost off --tokens N.",
        }
        fresh = (
            f"{name} lets no plugin open a session. Use autoloop run --fresh, or --fresh=off here."
        )
        return lacks if self.driver.unattended else lacks | {"fresh": fresh}

    async def renew(self, session: str, title: str) -> str:
        if cause := self.lacks.get("fresh"):
            raise HostError(cause)
        return ""

    async def pulse(self, session: str) -> Pulse:
        if not (known := self.sessions.get(session)):
            return Pulse(runs_tool=True)
        asked = (known.asking,) if known.asking else ()
        # No hook can break a silence, so the host is left to its own time limits.
        return Pulse(runs_tool=True, prompts=asked, planning=known.planning)

    async def answer(self, prompt: Prompt, answer: Answer) -> None:
        """A prompt that has got past its hook is the person's."""

    async def interrupt(self, session: str) -> None:
        if known := self.sessions.get(session):
            known.is_halting = True

    def keep_loaded(self, session: str) -> None:
        """Neither host unloads a session that is open."""

    async def toast(self, session: str, notice: Notice) -> None:
        if notice.text.startswith(_STALE):
            return
        known = self.sessions.get(session)
        waiting = known.notices if known else self._unaddressed
        if (known or not session) and notice.text not in waiting:
            waiting.append(notice.text)

    async def can_write_line(self, session: str) -> bool:
        return True

    async def write_line(self, session: str, notice: Notice) -> None:
        await self.toast(session, notice)  # all that a hook shows stays in the transcript

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        known = self.sessions[session]
        return await self.dialect.judge(known, question, model or known.model)

    async def check_model(self, model: str) -> None:
        """Both hosts pass any name on to the provider."""

    def follow(self, session: Session) -> None:
        """Reads the transcript from here on, as a loop may be about to start."""
        if not session.is_followed:
            session.follow(self.dialect.start_of_turn(session.tail))
            session.catch_up()

    async def tick(self) -> None:
        """Looks in the transcripts for what fires no hook: Esc, API errors, queued commands."""
        for session in list(self.sessions.values()):
            try:
                await self._look_at(session)
            except Exception as error:
                session.is_followed = False
                self.fail(session, error)

    @property
    def is_needed(self) -> bool:
        """Whether a loop is left, or an agent that may still have to be stopped or told."""
        loops, seat = self.driver.controller.loops, self.driver.seat
        sessions = self.sessions.values()
        return (
            any(one.is_halting or (one.is_followed and one.is_working) for one in sessions)
            or any(not one.ended and one.seat.is_same(seat) for one in loops.remembered.values())
            or bool(project.state_files(loops.root))
        )

    async def _look_at(self, session: Session) -> None:
        session.catch_up()
        for job in session.jobs.keys() & session.job_transcripts.keys():
            if entry := self.driver.entry(session.id):
                session.read_subagent(session.job_transcripts[job])
                self.count(session, entry, job)
        if session.is_followed and session.is_working:
            if not session.open_hooks:
                session.take_status(*self.dialect.status(session))
            await self.stop_if_typed(session)
        await self.ring_if_due(session)
        is_quiet = not (session.is_working or session.open_hooks or session.notices)
        if is_quiet and not (session.pending or self._has_work(session)):
            self.dialect.rest(session)
        standing = (session.is_working, session.asking, len(session.queue), len(session.jobs))
        if standing != session.standing:
            session.standing = standing
            self.driver.wake(session.id)

    def fail(self, session: Session, error: Exception) -> None:
        _log.error("in %s: %r", session.id, error, exc_info=is_bug(error))
        cause = f"autoloop failed: {error!r}" if is_bug(error) else str(error)
        session.pending = None
        try:
            if (entry := self.driver.entry(session.id)) and entry.loop.active:
                self.driver.controller.recovery.failed(entry.id, cause)
                self.driver.wake(session.id)
                return
        except (OSError, sqlite3.Error):
            self.driver.wake(session.id)  # the driver mends the record, or says that it can't
        session.notices.append(cause)

    async def ring_if_due(self, session: Session) -> None:
        # `autoloop run` shows the notices itself.
        has_news = session.pending or (session.notices and not self.driver.unattended)
        if not has_news or session.is_working or session.is_parked or session.open_hooks:
            session.due_since = 0
        elif not session.is_rung:
            session.due_since, session.is_rung = session.due_since or time.time(), True
            try:
                session.is_rung = await self.dialect.ring(session)
            except HostError:
                if session.pending:  # a notice can wait for the next prompt
                    session.pending, session.is_rung = None, False
                    raise

    def take_message(self, session: Session) -> str:
        """The pending message, for a hook that is about to answer with it."""
        send, is_wanted, session.pending = session.pending, self._is_wanted(session), None
        if not (send and is_wanted):
            return ""
        session.note(Delivered(send.id))
        session.set_working(True)
        session.is_halting, session.top_names = False, self._top_names()
        session.done_early = []  # the person has taken them back out of the queue
        if drafting := self.driver.drafting.get(session.id):
            drafting.has_begun, session.label = True, send.label
        if (entry := self.driver.entry(session.id)) and not drafting:
            self.driver.confirm_soon(entry.id, send)
            # The start's own notice has said the rest of an opening label.
            baseline = notices.baseline(entry.baseline) if entry.baseline else ""
            session.label = baseline if send.opens else send.label
            if send.opens and entry.lock["permissions"] == "allow":
                session.notices += filter(None, [self.dialect.allow_remark])
        return f"{self.fitted(send.text, entry)}\n\n{REFERENCE.format(send.id)}"

    def take_notices(self, session: Session) -> str:
        text = "\n".join(filter(None, [*self._unaddressed, *session.notices, session.label]))
        self._unaddressed, session.notices, session.label = [], [], ""
        session.last_shown = text or session.last_shown
        return text and self.dialect.spell(printable(f"autoloop: {text}"))

    def pass_on(self, closed: Session) -> None:
        """Leaves a closed session's notices to the one that takes its place."""
        self._unaddressed += closed.notices

    async def run_errands(self, session: Session) -> None:
        await run_errands(self.driver.controller.loops, self, self.driver.seat, session.id)

    def count(self, session: Session, entry: Entry, job: str = "") -> None:
        items, session.uncounted = session.uncounted, []
        for item in items:
            if isinstance(used := item.fact, Used) and item.at >= entry.active_since:
                oversight = self.driver.controller.oversight
                oversight.spend(entry.id, used.request, used.usage, is_work=True, job=job)

    async def command(self, session: Session, name: str, text: str, message: str = "") -> None:
        async def answer(notice: Notice, _: bool) -> None:
            session.notices.append(notice.text)

        slash = Slash(
            session.id, name, text, session.planning, answer, message, self.unfit(session)
        )
        session.pending = await carry_out(self.driver, slash) or session.pending

    def unfit(self, session: Session) -> str:
        return self.dialect.unfit(session.directory, self.driver.controller.loops.root)

    def fitted(self, text: str, entry: Entry | None) -> str:
        """With the end of a long task left out, so that the host cuts nothing of the rules."""
        size = self.dialect.size
        if not entry or size(text) <= _ROOM or (start := text.find(entry.loop.task[:200])) < 0:
            return text
        task = os.path.commonprefix([text[start:], entry.loop.task])  # noqa: RUF071
        room = _ROOM - (size(text) - size(task))
        cut = bisect_right(range(1, len(task) + 1), room, key=lambda n: size(task[:n]))
        pointer = f"…\n[Read the rest of the task in {entry.file}.]"
        return text[: start + cut] + pointer + text[start + len(task) :]

    async def stop_if_typed(self, session: Session) -> None:
        """The host would hold a pause or a cancel back until the loop has ended by itself."""
        for at, text in session.typed_ahead:
            if at > session.commanded_at and _is_stop(text):
                session.commanded_at = at
                session.done_early.append(text.strip())
                await self.command(session, *prompt.command_of(text) or ("", ""))

    def _has_work(self, session: Session) -> bool:
        """A loop, a draft, or news of either that is still in the record."""
        loops = self.driver.controller.loops
        if session.id in self.driver.drafting or loops.of_session(session.id):
            return True
        return any(errand.session == session.id for errand in loops.record.errands(loops.root))

    def _top_names(self) -> frozenset[str]:
        return frozenset(path.name for path in self.driver.controller.loops.root.glob("[!.]*"))

    def _is_wanted(self, session: Session) -> bool:
        """Whether the loop still stands by the pending message."""
        if not session.pending or session.id in self.driver.drafting:
            return bool(session.pending)
        entry = self.driver.entry(session.id)
        return bool(entry and entry.loop.active and entry.unconfirmed == session.pending)


def _is_stop(text: str) -> bool:
    name, given = prompt.command_of(text) or ("", "")
    with suppress(AutoloopError):
        if name == "auto-loop" and isinstance(request := arguments.parse(given), Control):
            return request.verb in (Verb.PAUSE, Verb.CANCEL)
    return name == "cancel-auto-loop"
