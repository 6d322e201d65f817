"""Keeps watch while a turn is under way: budgets, prompts, silence, circles and compactions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from autoloop.core import budget, permissions
from autoloop.core.budget import Usage
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.permissions import Answer, PermissionPrompt, Refusal
from autoloop.core.text import one_line
from autoloop.core.turn import Call, HostActivity, Todo, TranscriptSlice
from autoloop.core.values import spell_seconds
from autoloop.core.writing_calls import may_write_state_file
from autoloop.loop import (
    attempts,
    checkpoints,
    fallbacks,
    progress,
    sending,
    stopping,
    terms,
)
from autoloop.loop.change import Change
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.guards import Circling
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING, Delay
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import Part, changing
from autoloop.loop.wording import notices, prompts
from autoloop.system.masking import masked

_COMPACTIONS_IN_A_ROW = 3
_INTERRUPTS_OF_A_CIRCLE = 2
# A host's shorter retries pass before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 20
_INTERRUPT_SECONDS = 10
_WITHIN_A_TURN = ("permission", "question", "host-retry")


@dataclass(frozen=True)
class AnsweredPrompt:
    """A prompt that autoloop answers itself."""

    prompt: PermissionPrompt
    answer: Answer
    # The value of `--permissions` that it went by.
    policy: str
    planning: bool = False


class MidTurn(Part):
    def spend(
        self, loop: int, request: str, usage: Usage, *, is_work: bool, background: str = ""
    ) -> None:
        """Counts one model request of the session or of a subagent. A summary is not work.

        `background` is the id of the work that the request is part of, or that woke the session.
        """
        # A cost budget that is set before this is written has the request priced again.
        needs_price = self._database.state(loop).loop.max_cost is not None

        def spend(change: Change) -> None:
            if _is_loops_work(change.state, background):
                change.count(request, usage, needs_price=needs_price)
                if is_work:
                    change.state.guards.compactions = 0

        self._loops.defer(loop, spend)

    def revise(self, loop: int, usages: Sequence[tuple[str, Usage]]) -> None:
        """Takes new figures, of which only those count that are for requests of this loop."""

        def revise(change: Change) -> None:
            for request, usage in usages:
                if change.database.counted(loop, request):
                    change.count(request, usage)

        self._loops.flush(loop)
        self._loops.change(loop, revise)

    def host_priced(self, loop: int, dollars: float) -> None:
        """Takes the host's own figure, of which the last comes after the loop has ended."""
        self._loops.amend(loop, lambda state: state.meter.price(state.owner.host, reported=dollars))

    def turn_priced(self, loop: int, dollars: float) -> None:
        """Takes that figure at a turn's end, to share the write of the turn's decision."""

        def price(change: Change) -> None:
            change.state.meter.price(change.state.owner.host, reported=dollars)

        self._loops.defer(loop, price)

    def before_call(self, loop: int, call: Call) -> None:
        """Is called before a tool of the session or of a subagent runs."""
        state = self._database.state(loop)
        if may_write_state_file(call):
            self._loops.change(loop, lambda change: terms.note_call(change, call))
        if state.phase.is_going and state.work.attempt and not call.only_reads:
            if not state.saving.is_agent_at_work:
                self._loops.change(loop, checkpoints.before_call)
            attempts.note_call(self._database.store(state), call)
        if mode_of(state).watches(call):
            self._show_to_mode(loop, call)

    @changing
    def _show_to_mode(self, change: Change, call: Call) -> None:
        if change.state.is_in_turn:
            mode_of(change.state).on_call(change, call)

    @changing
    def keep_todos(self, change: Change, todos: tuple[Todo, ...]) -> None:
        change.state.progress.todos = todos

    @changing
    def enforce_limits(self, change: Change, background: str = "") -> None:
        """Is called before each request. After the last, the rules decide, so a claim counts."""
        state = change.state
        limit = change.limit(counting_iterations=state.loop.reason == Reason.MAX_ITERATIONS)
        if limit and _is_loops_work(state, background):
            _cut_short(change, limit)

    @changing
    def break_circle(self, change: Change, cursor: str, last_call: str) -> None:
        """Interrupts the turn that follows `cursor`. If that is of no use, calls the person."""
        state = change.state
        if state.delivery.cursor != cursor or not state.phase.is_going:
            return
        earlier = state.interrupts_for_circles
        state.guards.circling = Circling(cursor, earlier + 1)
        if not earlier:
            change.tell(notices.going_in_circles(masked(last_call)), "interrupt")
        elif earlier < _INTERRUPTS_OF_A_CIRCLE:
            change.log(Notice("The turn still goes in circles."), "interrupt")
        elif state.loop.active:
            stopping.stop(change, Reason.POLLING, notices.STILL_IN_CIRCLES, interrupt=True)

    def attend(
        self, loop: int, activity: HostActivity, silent_for: float, unattended: bool
    ) -> list[tuple[PermissionPrompt, Answer]]:
        """Looks at a busy session. Returns the prompts that autoloop answers."""

        def attend(change: Change) -> list[tuple[PermissionPrompt, Answer]]:
            state = change.state
            if state.phase is Phase.STOPPED:
                return []
            if budget.left(state.loop, change.spent).get("max_duration", 1) <= 0:
                _cut_short(change, Reason.MAX_DURATION)
                return []
            answers = []
            for prompt in activity.prompts:
                answered = _answer(state, prompt, activity.planning, unattended)
                if answered:
                    _note_answer(change, answered)
                    answers.append((prompt, answered.answer))
            if state.loop.active and not answers:
                _note_wait(change, activity, silent_for)
            elif not state.loop.active and activity.retry_at > change.now:
                # A pause lets a turn finish, but not start again when a limit lifts.
                _cut_short(change, Reason(state.loop.reason))
            return answers

        return self._loops.change(loop, attend, with_deferred=False) or []

    def answer(self, loop: int, prompt: PermissionPrompt, *, unattended: bool) -> Answer | None:
        """Is for a host that asks before it shows a prompt. The next change records the answer."""
        state = self._loops.preview(loop).state
        answered = None if state.ending.ended else _answer(state, prompt, False, unattended)
        if not answered:
            return None
        self._loops.defer(loop, partial(_note_answer, answered=answered))
        return answered.answer

    @changing
    def compacting(self, change: Change, reading: TranscriptSlice) -> str:
        """Saves the progress of the turn so far, and returns what must outlive the compaction."""
        state = change.state
        if reading.found:
            sending.confirm(state)
        if state.phase is Phase.STOPPED:
            state.briefing.recap = ""  # a resume brings the task in again
            return ""
        if reading.turn and not state.delivery.unconfirmed:
            progress.save(change, reading.turn)
        inputs = sending.prompt_inputs(change)
        # A continuation that the agent has not answered yet may go with the summary.
        is_unanswered = reading.turn is None and state.phase is Phase.WORKING
        if not is_unanswered:
            inputs = inputs.without_news()
        state.briefing.recap = masked(prompts.after_compaction(state.as_told, inputs))
        state.guards.compactions += 1
        if state.guards.compactions >= _COMPACTIONS_IN_A_ROW:
            _cut_short(change, Reason.COMPACTING)
        return state.briefing.recap

    def reminder(self, loop: int, whole: bool) -> str:
        """Is empty if the message that is about to go out has the task and the rules itself."""
        change = self._loops.preview(loop)
        if not change.state.briefing.shown.task:
            return ""
        return masked(prompts.reminder(change.state.as_told, sending.prompt_inputs(change), whole))


def _is_loops_work(state: LoopState, background: str) -> bool:
    """In a stopped loop's session the person may be chatting. Only what it left running counts."""
    return state.phase.is_going or any(work.id == background for work in state.waiting.background)


def _cut_short(change: Change, reason: Reason, detail: str = "") -> None:
    """Interrupts the turn, even one that a pause lets finish, which must have bounds too."""
    if change.state.loop.reason != reason:
        stopping.stop(change, reason, detail, interrupt=True)
    else:
        change.state.ending.is_cut_short = True
        change.log(Notice("Interrupted work that went on after the stop."), "interrupt")


def _answer(
    state: LoopState, prompt: PermissionPrompt, planning: bool, unattended: bool
) -> AnsweredPrompt | None:
    is_running = state.loop.active and not state.document.problem
    policy = state.terms.lock["permissions"] if is_running else "ask"
    if unattended and policy == "ask":
        policy = "deny"
    answer = permissions.answer(prompt, policy, planning=planning)
    return AnsweredPrompt(prompt, answer, policy, planning) if answer else None


def _note_answer(change: Change, answered: AnsweredPrompt) -> None:
    prompt = answered.prompt
    name = one_line(prompt.name, 160)
    if answered.answer.approves:
        change.log(Notice(f"Approved (permissions {answered.policy}): {name}"))
        return
    is_allowable = prompt.allow_prevents or not (prompt.is_off_limits or prompt.is_question)
    change.state.guards.refused_prompt = name
    change.state.guards.refused = Refusal(name, is_allowable and not answered.planning)
    change.log(Notice(f"Refused (permissions {answered.policy}): {name}", Level.WARNING))


def _note_wait(change: Change, activity: HostActivity, silent_for: float) -> None:
    """Keeps `waiting.delay` true to what a busy session is waiting for."""
    state = change.state
    waiting = state.waiting
    if waiting.is_for(*VERIFYING) and not activity.is_idle:
        waiting.delay = None  # the person has said something, and the agent is at work again
    has_woken = state.phase is Phase.WAITING and waiting.delay and not activity.is_idle
    if activity.prompts:
        _wait_for_person(change, activity.prompts)
    elif activity.retry_at > change.now:
        _wait_for_hosts_retry(change, activity)
    elif waiting.is_for(*_WITHIN_A_TURN) or has_woken:
        waiting.delay = None
        change.take_back_news()
    elif not (activity.is_idle or activity.runs_tool):
        _break_silence(change, silent_for)


def _wait_for_person(change: Change, pending: tuple[PermissionPrompt, ...]) -> None:
    state = change.state
    waiting = state.waiting
    prompt = next((prompt for prompt in pending if prompt.id == waiting.awaited_prompt), pending[0])
    kind = "question" if prompt.is_question else "permission"
    state.guards.refused_prompt = ""  # a rejection from here on is the person's
    if prompt.id != waiting.awaited_prompt:
        waiting.awaited_prompt = prompt.id
        waiting.prompt_until = change.now + state.loop.ask_timeout
        change.wait(kind, prompt.name, waiting.prompt_until)
    elif change.now >= waiting.prompt_until:
        _cut_short(change, Reason.NEEDS_PERMISSION, f"Nobody answered: {prompt.name}")
    else:
        waiting.delay = Delay(kind, prompt.name, waiting.prompt_until)


def _wait_for_hosts_retry(change: Change, activity: HostActivity) -> None:
    if fallbacks.cut_retry_short(change, activity.retry_at, activity.retry_cause):
        return
    delay = change.state.waiting.delay
    is_told = delay and delay.kind in _WITHIN_A_TURN and delay.until == activity.retry_at
    if not is_told and activity.retry_at - change.now >= _NOTICEABLE_SECONDS:
        change.wait("host-retry", activity.retry_cause, activity.retry_at)


def _break_silence(change: Change, silent_for: float) -> None:
    guards = change.state.guards
    allowed = change.state.loop.silence
    if allowed is None or silent_for < allowed:
        if change.now - guards.broke_silence_at > _INTERRUPT_SECONDS:
            guards.broke_silence_at = 0  # the host came back, so an interrupt is now Esc
    elif not guards.broke_silence_at:
        guards.broke_silence_at = change.now
        text = f"The host has been silent for {spell_seconds(allowed)}. Interrupting the turn."
        change.tell(Notice(text, Level.WARNING), "interrupt")
    elif silent_for >= 2 * allowed:
        stuck = "The host is stuck, and ignores an interrupt. Restart it."
        stopping.halt(change, Reason.ERROR, stuck)
