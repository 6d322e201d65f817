"""The `Host` that the driver sees for Claude Code and Codex.

Hooks can only answer. So a message or a notice waits in its session for the next hook: the Stop
hook that is being held, or else the prompt hook of a wake-up call. To send that call is to *ring*.
"""

from __future__ import annotations

import logging
import sqlite3
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core import arguments
from autoloop.core.allowance import Allowance
from autoloop.core.arguments import Control
from autoloop.core.budget import Usage
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.notice import CHECKPOINT_WARNING, Notice
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.text import lines_of, printable
from autoloop.core.turn import HostActivity, TranscriptSlice
from autoloop.core.world import Traits
from autoloop.hosts import prices, reviewers
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.dialect import HookDialect
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.transcript import REFERENCE, Delivered, Used
from autoloop.loop.driver.host import REINSTALLED, HostError, ReviewRequest, cause_of, is_bug
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING, Send
from autoloop.loop.wording import notices
from autoloop.session.port import Port
from autoloop.session.slash import Slash
from autoloop.system import alarm, clock
from autoloop.system.masking import masked

_log = logging.getLogger(__name__)
# Codex looks at its queue every ten seconds.
_WAKE_SECONDS = 60
# A service that replaces another knows the loop before its session's hook has come through.
_FIRST_HOOK_SECONDS = 10
# Of a longer text from a hook, both hosts pass on only a part.
_LONGEST_HOOK_TEXT = 9600
# A hook shows its notices as it ends, and by then these waits are over.
_STALE = ("permission", "question", *VERIFYING)


class HookHost:
    """Keeps the sessions, and what each one's next hook is to carry."""

    port: Port

    def __init__(self, dialect: HookDialect) -> None:
        self.dialect = dialect
        self.traits = Traits(
            dialect.name,
            message_id=lambda digest: digest[:10],
            fits=lambda text: dialect.size(text) <= _LONGEST_HOOK_TEXT,
            start_remark=dialect.start_remark,
            allowance_remark=dialect.allowance_remark,
            shell_variable=dialect.shell_variable,
        )
        self.sessions: dict[str, HookSession] = {}
        # Notices for whichever session comes first.
        self._unaddressed: list[Notice] = []
        self._started_at = clock.awake()

    async def exists(self, session: str) -> bool:
        return session in self.sessions

    async def is_busy(self, session: str) -> bool:
        """Whether the agent is at work or a message waits. Raises if waking has failed."""
        known = self.sessions.get(session)
        if not known:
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

    async def read(self, session: str, cursor: str, *, patient: bool = True) -> TranscriptSlice:
        known = self.sessions.get(session)
        state = self.port.state(session)
        if not known:
            return TranscriptSlice(False, None)
        reading = known.read(cursor, lambda used: self._priced(known, state, used))
        if state:
            self._price_earlier(known, state)
        turn = reading.turn
        if not (state and turn):
            return reading
        if turn.failure:
            turn = replace(turn, failure=self.dialect.with_advice(turn.failure))
        return replace(reading, turn=replace(turn, model=turn.model or known.model))

    async def send(self, session: str, send: Send, task: str) -> bool:
        known = self.sessions.get(session)
        if not known:
            raise HostError(f"The loop's session is not open in {self.dialect.name}.")
        known.pending = send
        await self.ring_if_due(known)
        return False

    async def activity(self, session: str) -> HostActivity:
        known = self.sessions.get(session)
        if not known:
            return HostActivity()
        asked = known.asking
        if known.pending:
            menu = self.dialect.open_menu(known)
            if menu:
                asked = PermissionPrompt(
                    known.pending.id, session, menu, is_question=True, can_be_answered=False
                )
        return HostActivity(
            prompts=(asked,) if asked else (),
            planning=known.planning,
            retry_at=known.retry_at,
            retry_cause=known.retry_cause,
        )

    async def interrupt(self, session: str) -> None:
        known = self.sessions.get(session)
        if known:
            known.is_halting = True

    async def show(self, session: str, notice: Notice) -> None:
        if notice.kind in _STALE:
            return
        known = self.sessions.get(session)
        if session and not known:
            return
        waiting = known.notices if known else self._unaddressed
        if not any(other.text == notice.text for other in waiting):
            waiting.append(notice)

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        known = self.sessions[session]
        model = model or known.model
        said, usage = await self.dialect.judge(known, question, model)
        state = self.port.state(session)
        name = model.partition("#")[0]
        if state and state.loop.max_cost is not None:
            return said, usage if usage.cost else prices.priced(usage, name)
        # Alone, the judge's cost would pass for the loop's.
        return said, usage if self.port.owner.reports_cost else replace(usage, cost=0)

    async def allowance(self, session: str, *, patient: bool) -> Allowance | None:
        known = self.sessions.get(session)
        return await self.dialect.allowance(known, patient=patient) if known else None

    async def review(self, session: str, request: ReviewRequest) -> str:
        return await reviewers.review(self.dialect.reviewer(self.sessions[session]), request)

    async def vet(self, session: str, options: Mapping[str, Any]) -> str:
        """Refuses a cost budget or a quota that can't be kept, and remarks on an old host.

        The judge's model is not checked, as both hosts pass any name on to the provider.
        """
        model = self.sessions[session].model
        has_budget = options.get("max_cost") is not None
        if model and has_budget and not (self.port.owner.reports_cost or prices.knows(model)):
            raise UsageError(f"{model} {notices.NO_PRICES} --cost off --tokens 5m")
        no_quota = options.get("quota") and self.dialect.why_no_quota(self.sessions[session])
        if no_quota:
            raise UsageError(no_quota)
        return HOSTS[self.dialect.command].if_old(await self.dialect.version())

    async def move_loop_to(self, new: HookSession) -> None:
        """Has a fresh loop that awaits a session take this one, and make its message."""

    def follow(self, session: HookSession) -> None:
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
                await self.fail(session, error)

    @property
    def is_needed(self) -> bool:
        """Whether a loop is left, or an agent that may still have to be stopped or told."""
        is_at_work = any(
            session.is_halting or (session.is_followed and session.is_working)
            for session in self.sessions.values()
        )
        return is_at_work or self.port.is_needed()

    async def _look_at(self, session: HookSession) -> None:
        """Takes in a session's news, and wakes the driver if that has changed anything."""
        session.catch_up()
        session.take_hang_up()
        for subagent in session.background.keys() & session.subagent_transcripts.keys():
            state = self.port.state(session.id)
            if state:
                session.read_subagent(session.subagent_transcripts[subagent])
                self.count(session, state, subagent)
        self.report_ended_calls(session)
        if session.is_followed and session.is_working:
            if not session.open_hooks:
                session.take_status(*self.dialect.status(session))
            await self.stop_if_typed(session)
        await self.ring_if_due(session)
        is_quiet = not (session.is_working or session.open_hooks or session.notices)
        if is_quiet and not (session.pending or self.port.has_work(session.id)):
            self.dialect.rest(session)
        signature = session.wake_signature
        if signature != session.last_wake_signature:
            session.last_wake_signature = signature
            self.port.wake(session.id)

    async def fail(self, session: HookSession, error: Exception) -> None:
        """Tells the session's loop of an error, or else leaves it as a notice."""
        _log.error("in %s: %r", session.id, error, exc_info=is_bug(error))
        cause = cause_of(error)
        session.pending = None
        try:
            if await self.port.failed(session.id, cause):
                return
        except (OSError, sqlite3.Error):
            self.port.wake(session.id)  # the driver mends the record, or says that it can't
        session.notices.append(Notice(cause))

    async def ring_if_due(self, session: HookSession) -> None:
        """Wakes an idle session that has a message or a notice waiting."""
        # `autoloop run` shows the notices itself.
        has_news = session.pending or (session.notices and not self.port.unattended)
        if not has_news or session.is_working or session.is_parked or session.open_hooks:
            session.due_since = 0
            return
        session.due_since = session.due_since or clock.awake()
        is_worth_a_try = session.pending or not session.has_failed_to_ring
        # With no hook to replace it, the wake-up call would set the agent to work unwatched.
        if is_worth_a_try and not session.is_rung and _is_installed():
            session.is_rung = True
            try:
                session.is_rung = await self.dialect.ring(session)
            except HostError:
                session.is_rung = False
                session.has_failed_to_ring = True
                if session.pending:  # a notice can wait for the next prompt
                    session.pending = None
                    raise

    def take_message(self, session: HookSession) -> str:
        """Hands the pending message to a hook that is about to answer with it, or ""."""
        send = session.pending
        is_wanted = self._is_wanted(session)
        session.pending = None
        if not (send and is_wanted):
            return ""
        session.note(Delivered(send.id))
        session.set_working(True)
        session.is_halting = False
        session.done_early = []  # the person has taken them back out of the queue
        state = self.port.state(session.id)
        if state:
            self.port.delivered(state, send, str(session.tail.path))
            session.handed_over = send
            allows = send.opens and state.terms.lock["permissions"] == "allow"
            if allows and self.dialect.allow_remark:
                session.notices.append(Notice(self.dialect.allow_remark))
        return f"{send.text}\n\n{REFERENCE.format(send.id)}"

    def take_notices(self, session: HookSession) -> str:
        """Hands all that the person is to be shown to a hook, as one text."""
        own = session.notices
        label = ""
        send = session.handed_over
        if send and send.label_after_news is not None:
            # The news has its own notice here, and the rest of the label repeats the warnings.
            label = send.label_after_news
            own = [notice for notice in own if notice.kind != CHECKPOINT_WARNING]
        elif send:
            label = send.label
        text = lines_of(*(notice.text for notice in (*self._unaddressed, *own)), label)
        self._unaddressed = []
        session.notices = []
        session.handed_over = None
        if not text:
            return ""
        session.last_shown = text
        return printable(masked(f"autoloop: {self.dialect.spell(text)}"))

    def pass_on(self, closed: HookSession) -> None:
        """Leaves a closed session's notices to the one that takes its place."""
        self._unaddressed += closed.notices

    def count(self, session: HookSession, state: LoopState, subagent: str = "") -> None:
        """Tells the loop of the requests that have been read since the last count."""
        items = session.uncounted
        session.uncounted = []
        for item in items:
            used = item.fact
            if isinstance(used, Used) and item.at >= state.meter.active_since:
                self.port.spent(
                    state, used.request, self._priced(session, state, used), subagent, True
                )
        self._price_earlier(session, state)

    def report_ended_calls(self, session: HookSession) -> None:
        """Tells the loop of the tool calls of this turn that have ended since it last did."""
        calls = session.ended_calls.take()
        state = self.port.state(session.id) if calls else None
        for ended in calls:
            if state and ended.began_at >= state.delivery.sent_at:
                seconds = ended.ended_at - ended.began_at
                self.port.call_ended(state, ended.call, seconds, ended.subagent)

    def _priced(self, session: HookSession, state: LoopState | None, used: Used) -> Usage:
        """Returns a request's usage, priced only for a cost budget: the list takes 20 MB."""
        if state and state.loop.max_cost is not None:
            return prices.priced(used.usage, used.model or session.model, used.kept_long)
        session.unpriced[used.request] = used
        return used.usage

    def _price_earlier(self, session: HookSession, state: LoopState) -> None:
        """Prices the requests that came before a cost budget was set in mid-loop."""
        if state.loop.max_cost is not None and session.unpriced:
            earlier = session.unpriced.values()
            session.unpriced = {}
            usages = [(used.request, self._priced(session, state, used)) for used in earlier]
            self.port.spawn(self.port.repriced(state, usages))

    async def command(self, session: HookSession, name: str, text: str, message: str = "") -> None:
        """Carries out a slash command, and leaves its answer and message for the hook."""

        async def answer(notice: Notice, _: bool) -> None:
            session.notices.append(notice)

        unfit = self.dialect.unfit(session.directory, self.port.root)
        slash = Slash(
            session=session.id,
            name=name,
            arguments=text,
            planning=session.planning,
            answer=answer,
            message_id=message,
            unfit=unfit,
        )
        session.pending = await self.port.command(slash) or session.pending

    async def stop_if_typed(self, session: HookSession) -> None:
        """Carries out a queued pause or cancel, which the host would hold until the loop ends."""
        for at, text in session.typed_ahead:
            command = prompt.command_of(text)
            if at > session.commanded_at and command and _is_stop(*command):
                session.commanded_at = at
                session.done_early.append(text.strip())
                await self.command(session, *command)

    def _is_wanted(self, session: HookSession) -> bool:
        """Whether the loop still stands by the pending message."""
        state = session.pending and self.port.state(session.id)
        return bool(state and state.loop.active and state.delivery.unconfirmed == session.pending)


class HookHostOfRun(HookHost):
    """The host under `autoloop run`, which can also give a fresh loop new sessions.

    No hook can open a session. So the run is woken to do that, and the new session's prompt hook
    moves the loop there.
    """

    # The session whose prompt hook is waiting for the loop.
    _opened = ""

    async def renew(self, session: str, title: str) -> str:
        opened = self._opened
        self._opened = ""
        if not opened:
            alarm.send()
        return opened

    async def interrupt(self, session: str) -> None:
        await super().interrupt(session)
        alarm.send()

    async def show(self, session: str, notice: Notice) -> None:
        await super().show(session, notice)
        state = self.port.state(session)
        if not (state and state.loop.active):
            alarm.send()

    async def move_loop_to(self, new: HookSession) -> None:
        for state in self.port.live():
            old = self.sessions.get(state.loop.session)
            if not (old and state.delivery.awaits_session and state.owner.is_same(self.port.owner)):
                continue
            old.set_working(False)
            self.follow(new)
            self._opened = new.id
            new.model = new.model or old.model
            try:
                await self.port.hold(old.id, lambda: bool(self._opened))
            finally:
                self._opened = ""
            if self.port.state(new.id):
                self._forget(old, new)
                if not new.pending:
                    await self.port.hold(new.id, lambda: not new.pending)

    def _forget(self, old: HookSession, new: HookSession) -> None:
        new.unpriced = old.unpriced
        self.sessions.pop(old.id, None)
        self.dialect.release(old)


def _is_installed() -> bool:
    """Whether this copy of autoloop is still there for the next hook to run."""
    return Path(sys.executable).exists() and Path(__file__).exists()


def _is_stop(name: str, given: str) -> bool:
    """Whether the slash command with this name and these arguments is a pause or a cancel."""
    if name != "auto-loop":
        return name == "cancel-auto-loop"
    try:
        request = arguments.parse(given)
    except AutoloopError:
        return False
    return isinstance(request, Control) and request.verb in (Verb.PAUSE, Verb.CANCEL)
