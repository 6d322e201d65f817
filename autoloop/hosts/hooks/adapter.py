"""The `Host` that the driver sees.

Hooks can only answer. So a message or a notice waits in its session for the next hook: the Stop
hook that is being held, or else the prompt hook of a wake-up call.
"""

from __future__ import annotations

import logging
import sqlite3
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core import arguments, notices
from autoloop.core.arguments import Control, Verb
from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.notices import Notice
from autoloop.core.permissions import Answer, Prompt
from autoloop.core.text import printable
from autoloop.core.turn import Pulse, Reading
from autoloop.hosts import REINSTALLED, HostError, cause_of, is_bug
from autoloop.hosts.driver import Driver
from autoloop.hosts.errands import run_errands
from autoloop.hosts.hooks import prices, prompt
from autoloop.hosts.hooks.dialect import Dialect
from autoloop.hosts.hooks.session import Session
from autoloop.hosts.hooks.transcript import REFERENCE, Delivered, Used
from autoloop.hosts.slash import Slash, carry_out
from autoloop.store import changes, clock, project
from autoloop.store.entry import Entry, Send
from autoloop.store.masking import masked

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
        self.shell_variable = dialect.shell_variable
        self.sessions: dict[str, Session] = {}
        # Notices for whichever session comes first.
        self._unaddressed: list[str] = []
        self._started_at = clock.awake()

    def message_id(self, digest: str) -> str:
        return digest[:10]

    async def exists(self, session: str) -> bool:
        return session in self.sessions

    async def is_busy(self, session: str) -> bool:
        if not (known := self.sessions.get(session)):
            return clock.awake() < self._started_at + _FIRST_HOOK_SECONDS
        known.catch_up()
        if known.pending and not self._is_wanted(known):
            known.pending = None
        if known.due_since and self.dialect.open_menu(known):
            known.due_since = clock.awake()
        if known.pending and known.due_since and clock.awake() > known.due_since + _WAKE_SECONDS:
            asleep = f"{self.dialect.name} could not be woken to take the next message."
            raise HostError(asleep if _is_installed() else REINSTALLED)
        return bool(known.pending) or (known.is_working and not known.is_parked)

    async def read(self, session: str, cursor: str, *, patient: bool = True) -> Reading:
        known, entry = self.sessions.get(session), self.driver.entry(session)
        if not known:
            return Reading(False, None)
        reading = known.read(cursor, lambda used: self._priced(known, entry, used))
        if entry:
            self._price_earlier(known, entry)
        if not (entry and (turn := reading.turn)):
            return reading
        if turn.failure:
            turn = replace(turn, failure=self.dialect.with_advice(turn.failure))
        if not turn.used_tools:
            return replace(reading, turn=turn)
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
        if known.pending and (menu := self.dialect.open_menu(known)):
            asked = (Prompt(known.pending.id, session, menu, True, can_be_answered=False),)
        # No hook can break a silence, so the host is left to its own time limits.
        return Pulse("", True, asked, known.planning, known.retry_at, known.retry_cause)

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

    async def clear_toast(self, session: str) -> None:
        """A hook shows lines, and no toasts."""

    async def can_write_line(self, session: str) -> bool:
        return True

    async def write_line(self, session: str, notice: Notice) -> None:
        await self.toast(session, notice)  # all that a hook shows stays in the transcript

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        known = self.sessions[session]
        said, usage = await self.dialect.judge(known, question, model := model or known.model)
        entry, name = self.driver.entry(session), model.partition("#")[0]
        if entry and entry.loop.max_cost is not None:
            return said, usage if usage.cost else prices.priced(usage, name)
        # Alone, the judge's cost would pass for the loop's.
        return said, usage if self.driver.seat.reports_cost else replace(usage, cost=0)

    async def check_model(self, model: str) -> None:
        """Both hosts pass any name on to the provider."""

    async def check_prices(self, session: str) -> None:
        model = self.sessions[session].model
        if model and not (self.driver.seat.reports_cost or prices.knows(model)):
            raise UsageError(f"{model} {notices.NO_PRICES} --cost off --tokens 5m")

    async def version(self) -> str:
        return await self.dialect.version()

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
        session.take_hang_up()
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
        standing = (
            session.is_working,
            session.asking,
            len(session.queue),
            len(session.jobs),
            session.retry_at,
        )
        if standing != session.standing:
            session.standing = standing
            self.driver.wake(session.id)

    def fail(self, session: Session, error: Exception) -> None:
        _log.error("in %s: %r", session.id, error, exc_info=is_bug(error))
        cause = cause_of(error)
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
            return
        session.due_since = session.due_since or clock.awake()
        # With no hook to replace it, the wake-up call would set the agent to work unwatched.
        if not session.is_rung and _is_installed():
            session.is_rung = True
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
            if entry.transcript != (path := str(session.tail.path)):
                self.driver.controller.recovery.keep_transcript(entry.id, path)
            # The start's own notice has said the rest of an opening label.
            baseline = notices.baseline(entry.baseline) if entry.baseline else ""
            session.label = baseline if send.opens and not entry.loop.iteration else send.label
            if send.opens and entry.lock["permissions"] == "allow":
                session.notices += filter(None, [self.dialect.allow_remark])
        return f"{send.text}\n\n{REFERENCE.format(send.id)}"

    def take_notices(self, session: Session) -> str:
        text = "\n".join(filter(None, [*self._unaddressed, *session.notices, session.label]))
        self._unaddressed, session.notices, session.label = [], [], ""
        session.last_shown = text or session.last_shown
        return text and self.dialect.spell(printable(masked(f"autoloop: {text}")))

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
                usage = self._priced(session, entry, used)
                oversight.spend(entry.id, used.request, usage, is_work=True, job=job)
        self._price_earlier(session, entry)

    def _priced(self, session: Session, entry: Entry | None, used: Used) -> Usage:
        """Only for a cost budget, since the price list takes 20 MB."""
        if entry and entry.loop.max_cost is not None:
            return prices.priced(used.usage, used.model or session.model, used.kept_long)
        session.unpriced[used.request] = used
        return used.usage

    def _price_earlier(self, session: Session, entry: Entry) -> None:
        """A cost budget that is set in mid-loop counts what came before it."""
        if entry.loop.max_cost is not None and session.unpriced:
            earlier, session.unpriced = session.unpriced.values(), {}
            usages = [(used.request, self._priced(session, entry, used)) for used in earlier]
            self.driver.controller.oversight.revise(entry.id, usages)

    async def command(self, session: Session, name: str, text: str, message: str = "") -> None:
        async def answer(notice: Notice, _: bool) -> None:
            session.notices.append(notice.text)

        slash = Slash(
            session.id, name, text, session.planning, answer, message, self.unfit(session)
        )
        session.pending = await carry_out(self.driver, slash) or session.pending

    def unfit(self, session: Session) -> str:
        return self.dialect.unfit(session.directory, self.driver.controller.loops.root)

    def fits(self, text: str) -> bool:
        return self.dialect.size(text) <= _ROOM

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


def _is_installed() -> bool:
    return Path(sys.executable).exists() and Path(__file__).exists()


def _is_stop(text: str) -> bool:
    name, given = prompt.command_of(text) or ("", "")
    with suppress(AutoloopError):
        if name == "auto-loop" and isinstance(request := arguments.parse(given), Control):
            return request.verb in (Verb.PAUSE, Verb.CANCEL)
    return name == "cancel-auto-loop"
