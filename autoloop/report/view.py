"""A loop at a glance: the rows that the sidebar, the footer, `watch` and `run` all draw."""

from __future__ import annotations

from collections.abc import Iterator

from autoloop.core import message
from autoloop.core.commands import Verb
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import counted, one_line
from autoloop.core.values import spell_dollars, spell_percent, spell_seconds
from autoloop.loop import headlines
from autoloop.loop.rules.claims import JUDGE_STRIKES
from autoloop.loop.rules.guards import REPEATS
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import allowances, notices
from autoloop.report import status
from autoloop.report.mode import ViewPart, report_of
from autoloop.report.rows import (
    ITEM_LENGTH,
    MOST_LISTED,
    Row,
    Tone,
    and_more,
    bar,
    item,
    items,
    titled,
)
from autoloop.system.masking import masked

_DETAIL_LENGTH = 300
_NOTICEABLE_SECONDS = 5
_NEARLY_USED = 0.8
# What follows the time at which each kind of wait ends.
_AFTER_WAIT = {
    "permission": ", then it pauses",
    "question": ", then it pauses",
    "rate-limit": ", then it retries",
    "quota": ", then it goes on",
    "outage": ", then it retries",
    "host-retry": ", then it retries",
    "background": " at the latest",
}
_ENDING_TONES: dict[str, Tone] = {Reason.DONE: Tone.SUCCESS, Reason.REFUSED: Tone.ERROR}


@dataclass(frozen=True)
class View:
    state: Row
    # What the loop is about, and what it needs from the person.
    head: tuple[Row, ...]
    figures: tuple[Row, ...]
    lists: tuple[Row, ...]
    # What matters most, in one line that may be cut short.
    footer: Row


def of(state: LoopState, now: float, *, in_seconds: bool = True, is_told: bool = False) -> View:
    """Makes the view. A screen that is not drawn every second asks for the time in minutes.

    `is_told` says that the loop's notices are beside it, so that a stop is not explained twice.
    """
    part = report_of(state).view()
    time = _time_used(state, now, in_seconds=in_seconds)
    heading = Row(headlines.heading(state), _tone(state))
    ending = _ending_detail(state, is_told=is_told)
    title = Row(part.title or one_line(state.loop.task, ITEM_LENGTH))
    needs = [Row(text, heading.tone) for text in _needs(state, now, ending) if text]
    figures = (
        *part.figures,
        *_position(state, part),
        *_budgets(state, now, time),
        *_allowance(state, now),
        *_proof(state),
        *_guards(state),
    )
    lists = tuple(_lists(state, part))
    footer = _footer(state, part, heading, time, _hold_up(state, now, ending))
    return masked(View(heading, (title, *needs), figures, lists, footer))


def _time_used(state: LoopState, now: float, *, in_seconds: bool) -> str:
    seconds = state.meter.spent(now).max_duration
    if in_seconds or not state.meter.active_since:
        return spell_seconds(seconds)
    return spell_seconds(seconds // 60 * 60) if seconds >= 60 else "<1m"


# The head.


def _tone(state: LoopState) -> Tone:
    reason = state.loop.reason
    delay = state.waiting.delay
    if state.ending.ended:
        return _ENDING_TONES.get(reason, Tone.MUTED)
    if state.document.problem or reason == Reason.ERROR:
        return Tone.ERROR
    is_usual = not delay or delay.kind in (*VERIFYING, "background", "idle")
    return Tone.INFO if state.loop.active and is_usual else Tone.WARNING


def _ending_detail(state: LoopState, *, is_told: bool) -> str:
    """The notice of a stop has to wait for the end of the turn."""
    is_in_sight = is_told and (state.ending.ended or state.phase is not Phase.WORKING)
    if is_in_sight or state.loop.reason == Reason.SET_ASIDE:  # the lists have those tasks
        return ""
    return state.ending.detail


def _needs(state: LoopState, now: float, ending: str) -> Iterator[str]:
    """Says why the loop has stopped or waits, and what comes next."""
    detail = one_line(state.document.problem or ending, _DETAIL_LENGTH)
    delay = state.waiting.delay
    if state.ending.ended or state.document.problem:
        yield detail
    elif not state.loop.active:
        yield detail
        if detail != ending:  # what is to be accepted must have been seen whole
            yield "To read it all: " + offer(Verb.STATUS)
        if state.phase is Phase.WORKING and not detail:
            yield "The turn is finishing."
        yield notices.go_on(state.loop.reason)
    elif delay:
        yield one_line(delay.detail, 160)
        if delay.kind not in VERIFYING:
            yield f"Until {notices.time_of_day(delay.until, now)}{_AFTER_WAIT.get(delay.kind, '')}"
    elif state.phase is Phase.DUE:
        due = state.delivery.sent_at + state.loop.debounce_ms / 1000
        if due > now + _NOTICEABLE_SECONDS:
            yield f"Next iteration at {notices.time_of_day(due, now)}"


# The figures.


def _position(state: LoopState, part: ViewPart) -> Iterator[Row]:
    """Says where the loop works, on which fallback, and how far it is."""
    loop = state.loop
    if state.worktree and not state.parent:
        yield Row(state.worktree.branch, label="Branch")
    if state.models.using:
        yield Row(state.models.using, Tone.WARNING, "Fallback")
    count = loop.count
    if loop.max_iterations and part.has_iteration_bar:
        count = f"{bar(loop.iteration, loop.max_iterations)} {count}"
    yield Row(count, label="Iteration")


def _budgets(state: LoopState, now: float, time: str) -> Iterator[Row]:
    loop = state.loop
    usage = state.meter.usage
    cost = "no prices" if usage.tokens and not usage.cost else usage.dollars
    budgets = (
        ("Time", time, state.meter.spent(now).max_duration, loop.max_duration, spell_seconds),
        ("Tokens", _tokens(state), usage.tokens, loop.max_tokens, _short_number),
        ("Cost", cost, usage.cost, loop.max_cost, spell_dollars),
    )
    for label, text, used, limit, spell in budgets:
        if not limit:
            yield Row(text, label=label)
            continue
        is_near = used >= limit * _NEARLY_USED and not state.ending.ended
        yield Row(f"{text} of {spell(limit)}", Tone.WARNING if is_near else Tone.PLAIN, label)


def _allowance(state: LoopState, now: float) -> Iterator[Row]:
    """Shows the quota, and the windows of the subscription in use that have not reset since."""
    quota = state.loop.quota
    reading = state.allowance_of(state.models.using)
    if reading:
        for window in reading.current(now):
            is_near = window.percent >= (quota or 100) * _NEARLY_USED and not state.ending.ended
            yield Row(
                allowances.how_full(window), Tone.WARNING if is_near else Tone.PLAIN, "Allowance"
            )
    if quota:
        yield Row(spell_percent(quota), label="Quota")


def _tokens(state: LoopState) -> str:
    usage = state.meter.usage
    about = "about " if usage.estimated else ""
    return about + _short_number(usage.tokens)


def _short_number(count: float) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.3g}k" if count < 999_500 else f"{round(count / 1e6, 2):g}M"


def _proof(state: LoopState) -> Iterator[Row]:
    proof = state.proof
    checks = state.terms.lock["checks"]
    failures = [
        f"{result.check.name}: {result.failure}" for result in proof.results if result.failure
    ]
    if proof.results:
        tone = Tone.WARNING if failures else Tone.SUCCESS
        if not proof.is_current:
            tone = Tone.MUTED
        yield Row(status.checks_as_of(state, _passed_count(state)), tone, "Checks")
    elif checks:
        yield Row(f"{len(checks)}, not run yet", label="Checks")
    yield from items(failures, "✗", Tone.WARNING)
    yield from items([f"Refused: {finding}" for finding in state.open_findings], "✗", Tone.WARNING)
    yield from items([f"Reviewer: {finding}" for finding in state.unmended], "✗", Tone.WARNING)
    yield from items([f"{name} is flaky" for name in proof.flaky], "~", Tone.WARNING)
    ruling = proof.ruling
    if ruling and state.loop.reason != Reason.DONE:  # the detail of a done has it
        yield Row(f"{ruling.verdict or 'failed'}: {one_line(ruling.reason, 160)}", label="Judge")


def _passed_count(state: LoopState) -> str:
    passed = sum(not result.failure for result in state.proof.results)
    return f"{passed}/{len(state.terms.lock['checks'])}"


def _guards(state: LoopState) -> Iterator[Row]:
    """Shows how near each guard is to stopping the loop."""
    loop = state.loop
    streaks = state.guards.streaks
    signs = notices.GUARD_SIGNS
    counters = []
    if not loop.ralph:
        # One turn alone repeats nothing.
        repeating = streaks.repeating if streaks.repeating > 1 else 0
        polling = streaks.polling if streaks.polling > 1 else 0
        counters = [
            (signs[Reason.STALLED], streaks.stalled, loop.stall),
            (signs[Reason.REPEATING], repeating, streaks.most_repeats(loop)),
            (signs[Reason.NEEDS_PERMISSION], streaks.refused, REPEATS),
            (signs[Reason.POLLING], polling, loop.poll),
        ]
    counters.append(("judge refusals", state.proof.judge_refusals, JUDGE_STRIKES))
    said = [f"{name} {count}/{limit}" for name, count, limit in counters if count and limit]
    if state.guards.failing.retries:
        said.append(f"retry {state.guards.failing.retries}")
    if said and not state.ending.ended:
        yield Row(", ".join(said), Tone.WARNING, "Guards")


# The lists.


def _lists(state: LoopState, part: ViewPart) -> Iterator[Row]:
    if not state.ending.ended:
        yield from part.lists
        yield from _work_ahead(state)
    if state.ending.ended or state.phase is Phase.STOPPED:
        yield from _summary(state)


def _work_ahead(state: LoopState) -> Iterator[Row]:
    yield from titled("Next steps", items(state.loop.next_steps, "•"))
    todos = state.progress.todos
    if todos:
        left = [todo for todo in todos if todo.status != "completed"]
        yield Row(f"Todos, {len(todos) - len(left)} of {len(todos)} done", Tone.MUTED)
        for todo in left[:MOST_LISTED]:
            yield item(todo.text, "›" if todo.status == "in_progress" else "•")
        yield from and_more(len(left))


def _summary(state: LoopState) -> Iterator[Row]:
    """Lists what a loop that has stopped has done."""
    completed = state.loop.completed
    assumptions = state.progress.assumptions
    reviews = [str(finding) for finding in state.proof.reviews]
    yield from titled("Completed", items(completed[-MOST_LISTED:], "✓", total=len(completed)))
    yield from titled("Left out", items(state.progress.left_out, "•"))
    yield from titled("Changes to tests, for your review", items(reviews, "•", Tone.WARNING))
    yield from titled("Assumptions", items(assumptions[-MOST_LISTED:], "•", total=len(assumptions)))
    changes = state.ending.changes
    if changes:
        yield Row(f"{counted(changes.count, 'file')} changed", Tone.MUTED)
        # A deletion is what a person would least want to miss.
        deleted = [f"{name} (deleted)" for name in changes.deleted]
        others = [name for name in changes.names if name not in changes.deleted]
        yield from items(deleted + others, " ", total=changes.count)


# The footer.


def _footer(state: LoopState, part: ViewPart, heading: Row, time: str, hold_up: list[str]) -> Row:
    usage = state.meter.usage
    pieces = [
        f"{heading.text} {part.count or state.loop.count}",
        usage.dollars if usage.cost else f"{_tokens(state)} tokens",
    ]
    if hold_up:
        pieces += hold_up
    else:
        pieces += [time, part.measure or _current_checks(state)]
    pieces.append(part.next_step or _next_step(state))
    return Row(message.join(" · ", pieces), heading.tone)


def _hold_up(state: LoopState, now: float, ending: str) -> list[str]:
    """Says what keeps a live loop from going on. The footer has that in place of its figures."""
    reason = state.loop.reason
    delay = state.waiting.delay
    if state.ending.ended:
        return []
    if state.document.problem:
        return [one_line(state.document.problem, _DETAIL_LENGTH)]
    if not state.loop.active:
        go_on = (
            notices.go_on(reason) if reason == Reason.SET_ASIDE else "To go on: " + notices.RESUME
        )
        return [go_on, one_line(ending, _DETAIL_LENGTH)]
    if delay and delay.kind not in VERIFYING:
        return [f"until {notices.time_of_day(delay.until, now)}", one_line(delay.detail, 120)]
    return []


def _current_checks(state: LoopState) -> str:
    if state.proof.results and state.proof.is_current:
        return f"checks {_passed_count(state)}"
    return ""


def _next_step(state: LoopState) -> str:
    if state.loop.active and state.loop.next_steps:
        return f"next: {one_line(state.loop.next_steps[0], ITEM_LENGTH)}"
    return ""
