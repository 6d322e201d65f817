"""A loop at a glance: the rows that the sidebar, the footer, `watch` and `run` all draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from autoloop.core import message
from autoloop.core.commands import Verb
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import counted, one_line
from autoloop.core.values import spell_dollars, spell_seconds
from autoloop.loop.rules.claims import JUDGE_STRIKES
from autoloop.loop.rules.guards import REPEATS
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.modes.plan.state import PlanState
from autoloop.modes.score import numbers
from autoloop.modes.score.state import ScoreState
from autoloop.report import status
from autoloop.system.masking import masked

_BAR = 12
_LISTED = 4
_ITEM_LENGTH = 90
_DETAIL_LENGTH = 300
_NOTICEABLE_SECONDS = 5
_NEARLY_USED = 0.8
_THEN = {
    **dict.fromkeys(("permission", "question"), ", then it pauses"),
    **dict.fromkeys(("rate-limit", "outage", "host-retry"), ", then it retries"),
    "background": " at the latest",
}
_TODO_MARKS = {"in_progress": "›"}


class Tone(StrEnum):
    PLAIN = "plain"
    MUTED = "muted"
    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Row:
    """One printable line, which whoever draws it may wrap. The label stands to its left."""

    text: str
    tone: Tone = Tone.PLAIN
    label: str = ""

    @property
    def label_width(self) -> int:
        """The same for all names, and for all marks, so that the texts line up."""
        return {0: 0, 1: 2}.get(len(self.label), len("Iteration "))


@dataclass(frozen=True)
class View:
    state: Row
    # What it is about, and what it needs from the person.
    head: tuple[Row, ...]
    figures: tuple[Row, ...]
    lists: tuple[Row, ...]
    # The most that matters, in one line that may be cut short.
    footer: Row


def of(state: LoopState, now: float, *, in_seconds: bool = True) -> View:
    """A screen that is not drawn again every second shows the time in minutes."""
    seconds = state.meter.spent(now).max_duration
    if in_seconds or not state.meter.active_since:
        time = spell_seconds(seconds)
    else:
        time = spell_seconds(seconds // 60 * 60) if seconds >= 60 else "<1m"
    heading = _heading(state)
    need = _need(state, now)
    task = Row(one_line(state.loop.task, _ITEM_LENGTH))
    work = state.work
    plan = PlanState.of(state)
    if plan.total:
        task = Row(
            str(work.attempt.task) if work.attempt else one_line(state.loop.plan, _ITEM_LENGTH)
        )
    brief = (
        f"{heading.text} {f'plan {plan.done}/{plan.total}' if plan.total else state.loop.count}",
        state.meter.usage.dollars if state.meter.usage.cost else f"{_tokens(state)} tokens",
        *(_action(state, now) or (time, _checks_in_brief(state))),
        _next_step(state),
    )
    seen = View(
        heading,
        (task, *(Row(text, heading.tone) for text in need if text)),
        (*_score(state), *_budgets(state, time, seconds), *_proof(state), *_guards(state)),
        tuple(_summary(state) if state.ending.ended else _plans(state)),
        Row(message.join(" · ", brief), heading.tone),
    )
    return masked(seen)


def _heading(state: LoopState) -> Row:
    reason = state.loop.reason
    delay = state.waiting.delay
    if state.ending.ended:
        words = {"done": "Done", "blocked": "Closed as blocked", "refused": "Not started"}
        tone = {"done": Tone.SUCCESS, "refused": Tone.ERROR}.get(reason, Tone.MUTED)
        return Row(words.get(reason, "Cancelled"), tone)
    if state.document.problem:
        return Row("On hold", Tone.ERROR)
    if not state.loop.active:
        name = "Paused" if reason == Reason.PAUSED else f"Paused ({reason})"
        return Row(name, Tone.ERROR if reason == Reason.ERROR else Tone.WARNING)
    if not delay:
        return Row("Running", Tone.INFO)
    if delay.kind in VERIFYING:
        return Row("Judging" if delay.kind == "judge" else "Checking", Tone.INFO)
    if delay.kind in ("permission", "question"):
        return Row(f"Needs you ({delay.kind})", Tone.WARNING)
    tone = Tone.INFO if delay.kind in ("background", "idle") else Tone.WARNING
    return Row(f"Waiting ({delay.kind})", tone)


def _need(state: LoopState, now: float) -> Sequence[str]:
    detail = one_line(state.document.problem or state.ending.detail, _DETAIL_LENGTH)
    if state.ending.ended or state.document.problem:
        return [detail]
    if not state.loop.active:
        # What is to be accepted must have been seen whole.
        more = "To read it all: " + offer(Verb.STATUS) if detail != state.ending.detail else ""
        finishing = "The turn is finishing." if state.phase is Phase.WORKING and not detail else ""
        return [detail, more, finishing, notices.go_on(state.loop.reason)]
    delay = state.waiting.delay
    if delay:
        until = f"Until {notices.time_of_day(delay.until, now)}{_THEN.get(delay.kind, '')}"
        return [one_line(delay.detail, 160), "" if delay.kind in VERIFYING else until]
    due = state.delivery.sent_at + state.loop.debounce_ms / 1000
    if state.phase is Phase.DUE and due > now + _NOTICEABLE_SECONDS:
        return [f"Next iteration at {notices.time_of_day(due, now)}"]
    return []


def _action(state: LoopState, now: float) -> Sequence[str]:
    """What the footer has to say before any figure."""
    if state.ending.ended:
        return []
    if state.document.problem:
        return [one_line(state.document.problem, _DETAIL_LENGTH)]
    if not state.loop.active:
        return [
            notices.go_on(state.loop.reason)
            if state.loop.reason == Reason.SET_ASIDE
            else "To go on: " + notices.RESUME,
            one_line(state.ending.detail, _DETAIL_LENGTH),
        ]
    delay = state.waiting.delay
    if delay and delay.kind not in VERIFYING:
        return [f"until {notices.time_of_day(delay.until, now)}", one_line(delay.detail, 120)]
    return []


def _next_step(state: LoopState) -> str:
    if state.loop.plan and state.work.attempt:
        return str(state.work.attempt.task)
    steps = state.loop.next_steps if state.loop.active else ()
    return f"next: {one_line(steps[0], _ITEM_LENGTH)}" if steps else ""


def _score(state: LoopState) -> Iterator[Row]:
    known = ScoreState.of(state)
    target = state.as_locked.target
    if known.best is None or known.first is None:
        return
    aim = "" if target is None else f", target {numbers.spell(target)}"
    yield Row(f"{numbers.spell(known.best)} from {numbers.spell(known.first)}{aim}", label="Score")
    if known.tries:
        line = numbers.sparkline([known.first, *(one.score for one in known.tries)][-_BAR:])
        yield Row(f"{line} {known.kept} of {known.count} kept", label="Tries")


def _budgets(state: LoopState, time: str, seconds: float) -> Iterator[Row]:
    loop = state.loop
    usage = state.meter.usage
    plan = PlanState.of(state)
    if plan.total:
        yield Row(f"{_bar(plan.done, plan.total)} {plan.done}/{plan.total}", label="Plan")
    if state.worktree and not state.parent:
        yield Row(state.worktree.branch, label="Branch")
    if state.models.using:
        yield Row(state.models.using, Tone.WARNING, "Fallback")
    bar = (
        f"{_bar(loop.iteration, loop.max_iterations)} "
        if loop.max_iterations and not loop.plan
        else ""
    )
    yield Row(bar + loop.count, label="Iteration")
    cost = usage.dollars if usage.cost or not usage.tokens else "no prices"
    amounts = (
        ("Time", time, seconds, loop.max_duration, spell_seconds),
        ("Tokens", _tokens(state), usage.tokens, loop.max_tokens, _short),
        ("Cost", cost, usage.cost, loop.max_cost, spell_dollars),
    )
    for label, text, used, top, spell in amounts:
        is_near = top and not state.ending.ended and used >= top * _NEARLY_USED
        tone = Tone.WARNING if is_near else Tone.PLAIN
        yield Row(f"{text} of {spell(top)}" if top else text, tone, label)


def _bar(count: int, limit: int) -> str:
    filled = min(-(-_BAR * count // limit), _BAR - (count < limit))
    return "█" * filled + "░" * (_BAR - filled)


def _tokens(state: LoopState) -> str:
    return ("about " if state.meter.usage.estimated else "") + _short(state.meter.usage.tokens)


def _short(count: float) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.3g}k" if count < 999_500 else f"{round(count / 1e6, 2):g}M"


def _passing(state: LoopState) -> str:
    total = len(state.terms.lock["checks"])
    passed = sum(not r.failure for r in state.proof.results)
    return f"{passed}/{total}" if state.proof.results else ""


def _checks_in_brief(state: LoopState) -> str:
    best = ScoreState.of(state).best
    if best is not None:
        return f"score {numbers.spell(best)}"
    is_shown = state.proof.results and state.proof.is_current
    return f"checks {_passing(state)}" if is_shown else ""


def _proof(state: LoopState) -> Iterator[Row]:
    failed = [result for result in state.proof.results if result.failure]
    if state.proof.results:
        tone = Tone.WARNING if failed else Tone.SUCCESS
        tone = tone if state.proof.is_current else Tone.MUTED
        yield Row(status.checks_as_of(state, f"{_passing(state)} passing"), tone, "Checks")
    elif checks := state.terms.lock["checks"]:
        yield Row(f"{len(checks)}, not run yet", label="Checks")
    yield from _items([f"{r.check.name}: {r.failure}" for r in failed], "✗", Tone.WARNING)
    yield from _items([f"Refused: {one}" for one in state.open_findings], "✗", Tone.WARNING)
    yield from _items([f"{name} is flaky" for name in state.proof.flaky], "~", Tone.WARNING)
    ruling = state.proof.ruling
    if ruling and state.loop.reason != Reason.DONE:  # the detail has it
        yield Row(f"{ruling.verdict or 'failed'}: {one_line(ruling.reason, 160)}", label="Judge")


def _guards(state: LoopState) -> Iterator[Row]:
    loop = state.loop
    streaks = state.guards.streaks
    # One turn alone repeats nothing.
    counters = {
        "stalled": (streaks.stalled, loop.stall),
        "repeating": (streaks.repeating * (streaks.repeating > 1), streaks.most_repeats(loop)),
        "refused": (streaks.refused, REPEATS),
        "polling": (streaks.polling * (streaks.polling > 1), loop.poll),
    }
    counters = {} if loop.ralph else counters
    counters["judge refusals"] = (state.proof.judge_refusals, JUDGE_STRIKES)
    said = [f"{name} {count}/{top}" for name, (count, top) in counters.items() if count and top]
    said += [f"retry {state.guards.failing.retries}"] if state.guards.failing.retries else []
    if said and not state.ending.ended:
        yield Row(", ".join(said), Tone.WARNING, "Guards")


def _plans(state: LoopState) -> Iterator[Row]:
    if PlanState.of(state).running and state.loop.active:
        yield Row("Side by side", Tone.MUTED)
        yield from (Row(str(task), label="›") for task in PlanState.of(state).running)
    waiting = PlanState.of(state).waiting
    if waiting:
        yield Row("Needs you", Tone.MUTED)
        yield from _items([f"{one.task} ({one.fate})" for one in waiting], "!", Tone.WARNING)
    steps = state.loop.next_steps
    if steps:
        yield Row("Next steps", Tone.MUTED)
        yield from _items(steps, "•")
    todos = state.progress.todos
    if todos:
        done = sum(todo.status == "completed" for todo in todos)
        yield Row(f"Todos, {done} of {len(todos)} done", Tone.MUTED)
        left = [todo for todo in todos if todo.status != "completed"]
        marks = [_TODO_MARKS.get(todo.status, "•") for todo in left]
        yield from _items([todo.text for todo in left], marks)
    if state.phase is Phase.STOPPED:
        yield from _summary(state)


def _summary(state: LoopState) -> Iterator[Row]:
    completed = state.loop.completed
    if completed:
        yield Row("Completed", Tone.MUTED)
        yield from _items(completed[-_LISTED:], "✓", total=len(completed))
    if state.progress.left_out:
        yield Row("Left out", Tone.MUTED)
        yield from _items(state.progress.left_out, "•")
    reviews = state.proof.reviews
    if reviews:
        yield Row("Changes to tests, for your review", Tone.MUTED)
        yield from _items(list(map(str, reviews)), "•", Tone.WARNING)
    assumptions = state.progress.assumptions
    if assumptions:
        yield Row("Assumptions", Tone.MUTED)
        yield from _items(assumptions[-_LISTED:], "•", total=len(assumptions))
    changes = state.ending.changes
    if changes:
        yield Row(f"{counted(changes.count, 'file')} changed", Tone.MUTED)
        # A deletion is what a person would least want to miss.
        names = [f"{name} (deleted)" for name in changes.deleted]
        names += (name for name in changes.names if name not in changes.deleted)
        yield from _items(names, " ", total=changes.count)


def _items(
    texts: Sequence[str], marks: Sequence[str], tone: Tone = Tone.PLAIN, total: int = 0
) -> Iterator[Row]:
    for at, text in enumerate(texts[:_LISTED]):
        yield Row(one_line(text, _ITEM_LENGTH), tone, marks[at % len(marks)])
    more = (total or len(texts)) - _LISTED
    if more > 0:
        yield Row(f"and {more} more", Tone.MUTED, " ")
