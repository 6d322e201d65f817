"""Keeps watch while a turn is under way: budgets, prompts, silence and compactions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autoloop.controller import lock, sending
from autoloop.controller.draft import Draft
from autoloop.controller.loops import Loops
from autoloop.core import budget, notices, permissions, prompts, tampering
from autoloop.core.budget import Usage
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.permissions import Answer, Prompt, Refusal
from autoloop.core.prompts import Situation
from autoloop.core.rules import limit_reached
from autoloop.core.text import one_line
from autoloop.core.turn import Call, Pulse, Reading, Todo
from autoloop.core.values import spell_seconds
from autoloop.store.entry import Delay, Entry, Phase
from autoloop.store.masking import masked

_COMPACTIONS_IN_A_ROW = 3
# A host's shorter retries pass before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 20
_INTERRUPT_SECONDS = 10
_WITHIN_A_TURN = ("permission", "question", "host-retry")


class Oversight:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops

    def spend(self, loop: int, request: str, usage: Usage, *, is_work: bool, job: str = "") -> None:
        """Counts one model request of the session or of a subagent. A summary is not work.

        `job` names the background job that the request is part of, or that woke the session.
        """

        def spend(draft: Draft) -> None:
            if _is_loops_work(draft.entry, job):
                draft.count(request, usage)
                if is_work:
                    draft.entry.compactions = 0

        self._loops.change(loop, spend)

    def revise(self, loop: int, usages: Sequence[tuple[str, Usage]]) -> None:
        """New figures, of which only those count that are for requests of this loop."""

        def revise(draft: Draft) -> None:
            for request, usage in usages:
                if draft.record.has_request(loop, request):
                    draft.count(request, usage)

        self._loops.change(loop, revise)

    def host_priced(self, loop: int, dollars: float) -> None:
        """Takes the host's own figure, of which the last comes after the loop has ended."""
        record = self._loops.record
        with record.transaction():
            draft = Draft(record.entry(loop), record, self._loops.clock(), self._loops.fits)
            draft.price(reported=dollars)
            record.save(draft.entry)

    def tool_called(self, loop: int, call: Call) -> None:
        """Before the tool runs, for the session and its subagents."""
        if tampering.may_write_state_file(call):
            self._loops.change(loop, lambda draft: lock.note_call(draft, call))

    def planned(self, loop: int, todos: tuple[Todo, ...]) -> None:
        self._loops.change(loop, lambda draft: setattr(draft.entry, "todos", todos))

    def enforce_limits(self, loop: int, job: str = "") -> None:
        """Before each request. After a turn's last, the rules decide, so a promise counts."""

        def enforce(draft: Draft) -> None:
            entry = draft.entry
            is_over = entry.loop.reason == Reason.MAX_ITERATIONS
            limit = limit_reached(
                entry.loop, draft.spent, unpriced=entry.unpriced, counting_iterations=is_over
            )
            if limit and _is_loops_work(entry, job):
                _cut_short(draft, limit)

        self._loops.change(loop, enforce)

    def attend(
        self, loop: int, pulse: Pulse, silent_for: float, unattended: bool
    ) -> list[tuple[Prompt, Answer]]:
        """Looks at a busy session. Returns the prompts that autoloop answers."""

        def attend(draft: Draft) -> list[tuple[Prompt, Answer]]:
            entry = draft.entry
            if entry.phase is Phase.STOPPED:
                return []
            if budget.left(entry.loop, draft.spent).get("max_duration", 1) <= 0:
                _cut_short(draft, Reason.MAX_DURATION)
                return []
            answers = [
                (prompt, answer)
                for prompt in pulse.prompts
                if (answer := _answer(draft, prompt, pulse.planning, unattended))
            ]
            if entry.loop.active and not answers:
                _note_wait(draft, pulse, silent_for)
            elif not entry.loop.active and pulse.retry_at > draft.now:
                # A pause lets a turn finish, but not start again when a limit lifts.
                _cut_short(draft, Reason(entry.loop.reason))
            return answers

        return self._loops.change(loop, attend) or []

    def answer(self, loop: int, prompt: Prompt, *, unattended: bool) -> Answer | None:
        """For a host that asks before it shows a prompt."""
        return self._loops.change(loop, lambda draft: _answer(draft, prompt, False, unattended))

    def compacting(self, loop: int, reading: Reading) -> str:
        """Saves the progress of the turn so far, and returns what must outlive the compaction."""

        def freeze(draft: Draft) -> str:
            entry = draft.entry
            if reading.found:
                sending.confirm(entry)
            if entry.phase is Phase.STOPPED:
                entry.recap = ""  # a resume brings the task in again
                return ""
            if reading.turn and not entry.unconfirmed:
                draft.save_progress(reading.turn)
            # A continuation that the agent has not answered yet may go with the summary.
            is_unanswered = reading.turn is None and entry.phase is Phase.WORKING
            now = (
                sending.situation(draft)
                if is_unanswered
                else Situation(entry.file, fits=draft.fits)
            )
            now = replace(now, own_steps=entry.own_steps, pinned=entry.pinned)
            entry.recap = masked(prompts.after_compaction(entry.loop, now))
            entry.compactions += 1
            if entry.compactions >= _COMPACTIONS_IN_A_ROW:
                _cut_short(draft, Reason.COMPACTING)
            return entry.recap

        return self._loops.change(loop, freeze) or ""


def _is_loops_work(entry: Entry, job: str) -> bool:
    """In a stopped loop's session the person may be chatting. Only what it left running counts."""
    is_going = entry.phase not in (Phase.STOPPED, Phase.ASKED)
    return is_going or job in (known.id for known in entry.jobs)


def _cut_short(draft: Draft, reason: Reason, detail: str = "") -> None:
    """Also for the turn that a pause lets finish, which must not run without bound either."""
    if draft.entry.loop.reason != reason:
        draft.stop(reason, detail, interrupt=True)
    else:
        draft.entry.is_cut_short = True
        draft.log(Notice(f"Interrupted work that went on after the stop ({reason})."), "interrupt")


def _answer(draft: Draft, prompt: Prompt, planning: bool, unattended: bool) -> Answer | None:
    entry = draft.entry
    mode = entry.lock["permissions"] if entry.loop.active and not entry.problem else "ask"
    if unattended and mode == "ask":
        mode = "deny"
    if answer := permissions.answer(prompt, mode, planning=planning):
        if not answer.approves:
            entry.refused_prompt = one_line(prompt.name, 160)
            is_allowable = prompt.allow_prevents or not (prompt.is_off_limits or prompt.is_question)
            entry.refused = Refusal(entry.refused_prompt, is_allowable and not planning)
        verb = "Approved" if answer.approves else "Refused"
        level = Level.INFO if answer.approves else Level.WARNING
        draft.log(Notice(f"{verb} (permissions {mode}): {one_line(prompt.name, 160)}", level))
    return answer


def _note_wait(draft: Draft, pulse: Pulse, silent_for: float) -> None:
    entry = draft.entry
    if entry.delay and entry.delay.kind in notices.VERIFYING and not pulse.is_idle:
        entry.delay = None  # the person has said something, and the agent is at work again
    delay = entry.delay if entry.delay and entry.delay.kind in _WITHIN_A_TURN else None
    if pulse.prompts:
        _wait_for_person(draft, pulse.prompts)
    elif pulse.retry_at > draft.now:
        is_new = not delay or delay.until != pulse.retry_at
        if is_new and pulse.retry_at - draft.now >= _NOTICEABLE_SECONDS:
            draft.wait("host-retry", pulse.retry_cause, pulse.retry_at)
    elif delay or (entry.phase is Phase.WAITING and entry.delay and not pulse.is_idle):
        entry.delay = None
        draft.record.drop_errands(entry.id)  # news of the wait would now mislead
    elif not (pulse.is_idle or pulse.runs_tool):
        _break_silence(draft, silent_for)


def _wait_for_person(draft: Draft, pending: tuple[Prompt, ...]) -> None:
    entry = draft.entry
    prompt = next((prompt for prompt in pending if prompt.id == entry.awaited_prompt), pending[0])
    kind = "question" if prompt.is_question else "permission"
    entry.refused_prompt = ""  # a rejection from here on is the person's
    if prompt.id != entry.awaited_prompt:
        entry.awaited_prompt, entry.prompt_until = prompt.id, draft.now + entry.loop.ask_timeout
        draft.wait(kind, prompt.name, entry.prompt_until)
    elif draft.now >= entry.prompt_until:
        _cut_short(draft, Reason.NEEDS_PERMISSION, f"Nobody answered: {prompt.name}")
    else:
        entry.delay = Delay(kind, prompt.name, entry.prompt_until)


def _break_silence(draft: Draft, silent_for: float) -> None:
    entry, allowed = draft.entry, draft.entry.loop.silence
    if allowed is None or silent_for < allowed:
        if draft.now - entry.broke_silence_at > _INTERRUPT_SECONDS:
            entry.broke_silence_at = 0  # the host came back instead, so an interrupt is now Esc
    elif not entry.broke_silence_at:
        entry.broke_silence_at = draft.now
        text = f"The host has been silent for {spell_seconds(allowed)}. Interrupting the turn."
        draft.tell(Notice(text, Level.WARNING), "interrupt")
    elif silent_for >= 2 * allowed:
        draft.halt(Reason.ERROR, "The host is stuck, and ignores an interrupt. Restart it.")
