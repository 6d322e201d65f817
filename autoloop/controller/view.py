"""A loop at a glance: the rows that the sidebar, the footer, `watch` and `run` all draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from autoloop.controller import status
from autoloop.core import notices
from autoloop.core.claims import JUDGE_STRIKES
from autoloop.core.guards import REPEATS
from autoloop.core.loop import Reason
from autoloop.core.text import counted, one_line
from autoloop.core.values import spell_dollars, spell_seconds
from autoloop.store.entry import Entry, Phase
from autoloop.store.masking import masked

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


def of(entry: Entry, now: float, *, in_seconds: bool = True) -> View:
    """A screen that is not drawn again every second shows the time in minutes."""
    seconds = entry.spent(now).max_duration
    if in_seconds or not entry.active_since:
        time = spell_seconds(seconds)
    else:
        time = spell_seconds(seconds // 60 * 60) if seconds >= 60 else "<1m"
    state, need = _state(entry), _need(entry, now)
    task = Row(one_line(entry.loop.task, _ITEM_LENGTH))
    brief = (
        f"{state.text} {entry.loop.count}",
        entry.usage.dollars if entry.usage.cost else f"{_tokens(entry)} tokens",
        *(_action(entry, now) or (time, _checks_in_brief(entry))),
        _next_step(entry),
    )
    seen = View(
        state,
        (task, *(Row(text, state.tone) for text in need if text)),
        (*_budgets(entry, time, seconds), *_proof(entry), *_guards(entry)),
        tuple(_summary(entry) if entry.ended else _plans(entry)),
        Row(" · ".join(filter(None, brief)), state.tone),
    )
    return masked(seen)


def _state(entry: Entry) -> Row:
    reason, delay = entry.loop.reason, entry.delay
    if entry.ended:
        words = {"done": "Done", "blocked": "Closed as blocked", "refused": "Not started"}
        tone = {"done": Tone.SUCCESS, "refused": Tone.ERROR}.get(reason, Tone.MUTED)
        return Row(words.get(reason, "Cancelled"), tone)
    if entry.problem:
        return Row("On hold", Tone.ERROR)
    if not entry.loop.active:
        name = "Paused" if reason == Reason.PAUSED else f"Paused ({reason})"
        return Row(name, Tone.ERROR if reason == Reason.ERROR else Tone.WARNING)
    if not delay:
        return Row("Running", Tone.INFO)
    if delay.kind in notices.VERIFYING:
        return Row("Judging" if delay.kind == "judge" else "Checking", Tone.INFO)
    if delay.kind in ("permission", "question"):
        return Row(f"Needs you ({delay.kind})", Tone.WARNING)
    return Row(
        f"Waiting ({delay.kind})",
        Tone.INFO if delay.kind in ("background", "idle") else Tone.WARNING,
    )


def _need(entry: Entry, now: float) -> Sequence[str]:
    detail = one_line(entry.problem or entry.detail, _DETAIL_LENGTH)
    if entry.ended or entry.problem:
        return [detail]
    if not entry.loop.active:
        # What is to be accepted must have been seen whole.
        more = "To read it all: /auto-loop status" * (detail != entry.detail)
        finishing = "The turn is finishing." * (entry.phase is Phase.WORKING and not detail)
        return [detail, more, finishing, notices.go_on(entry.loop.reason)]
    if delay := entry.delay:
        until = f"Until {status.clock(delay.until, now)}{_THEN.get(delay.kind, '')}"
        return [one_line(delay.detail, 160), until * (delay.kind not in notices.VERIFYING)]
    due = entry.sent_at + entry.loop.debounce_ms / 1000
    if entry.phase is Phase.DUE and due > now + _NOTICEABLE_SECONDS:
        return [f"Next iteration at {status.clock(due, now)}"]
    return []


def _action(entry: Entry, now: float) -> Sequence[str]:
    """What the footer has to say before any figure."""
    if entry.ended:
        return []
    if entry.problem:
        return [one_line(entry.problem, _DETAIL_LENGTH)]
    if not entry.loop.active:
        return [f"To go on: {notices.RESUME}", one_line(entry.detail, _DETAIL_LENGTH)]
    if (delay := entry.delay) and delay.kind not in notices.VERIFYING:
        return [f"until {status.clock(delay.until, now)}", one_line(delay.detail, 120)]
    return []


def _next_step(entry: Entry) -> str:
    steps = entry.loop.next_steps if entry.loop.active else ()
    return f"next: {one_line(steps[0], _ITEM_LENGTH)}" if steps else ""


def _budgets(entry: Entry, time: str, seconds: float) -> Iterator[Row]:
    loop, usage = entry.loop, entry.usage
    if limit := loop.max_iterations:
        filled = min(-(-_BAR * loop.iteration // limit), _BAR - (loop.iteration < limit))
        yield Row(f"{'█' * filled}{'░' * (_BAR - filled)} {loop.count}", label="Iteration")
    else:
        yield Row(loop.count, label="Iteration")
    cost = usage.dollars if usage.cost or not usage.tokens else "no prices"
    amounts = (
        ("Time", time, seconds, loop.max_duration, spell_seconds),
        ("Tokens", _tokens(entry), usage.tokens, loop.max_tokens, _short),
        ("Cost", cost, usage.cost, loop.max_cost, spell_dollars),
    )
    for label, text, used, top, spell in amounts:
        is_near = top and not entry.ended and used >= top * _NEARLY_USED
        yield Row(f"{text} of {spell(top)}" if top else text, _warning(is_near), label)


def _tokens(entry: Entry) -> str:
    return "about " * bool(entry.usage.estimated) + _short(entry.usage.tokens)


def _short(count: float) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.3g}k" if count < 999_500 else f"{round(count / 1e6, 2):g}M"


def _passing(entry: Entry) -> str:
    total, passed = len(entry.lock["checks"]), sum(not r.failure for r in entry.results)
    return f"{passed}/{total}" if entry.results else ""


def _checks_in_brief(entry: Entry) -> str:
    is_shown = entry.results and status.are_results_current(entry)
    return f"checks {_passing(entry)}" if is_shown else ""


def _proof(entry: Entry) -> Iterator[Row]:
    failed = [result for result in entry.results if result.failure]
    if entry.results:
        tone = Tone.WARNING if failed else Tone.SUCCESS
        tone = tone if status.are_results_current(entry) else Tone.MUTED
        yield Row(status.checks_as_of(entry, f"{_passing(entry)} passing"), tone, "Checks")
    elif checks := entry.lock["checks"]:
        yield Row(f"{len(checks)}, not run yet", label="Checks")
    yield from _items([f"{r.check.name}: {r.failure}" for r in failed], "✗", Tone.WARNING)
    if (ruling := entry.ruling) and entry.loop.reason != Reason.DONE:  # the detail has it
        yield Row(f"{ruling.verdict or 'failed'}: {one_line(ruling.reason, 160)}", label="Judge")


def _guards(entry: Entry) -> Iterator[Row]:
    loop, streaks = entry.loop, entry.streaks
    # One turn alone repeats nothing.
    counters = {
        "stalled": (streaks.stalled, loop.stall),
        "repeating": (streaks.repeating * (streaks.repeating > 1), streaks.most_repeats(loop)),
        "refused": (streaks.refused, REPEATS),
        "polling": (streaks.polling * (streaks.polling > 1), loop.poll),
    }
    counters = {} if loop.ralph else counters
    counters["judge refusals"] = (entry.judge_refusals, JUDGE_STRIKES)
    said = [f"{name} {count}/{top}" for name, (count, top) in counters.items() if count and top]
    said += [f"retry {entry.failing.retries}"] if entry.failing.retries else []
    if said and not entry.ended:
        yield Row(", ".join(said), Tone.WARNING, "Guards")


def _plans(entry: Entry) -> Iterator[Row]:
    if steps := entry.loop.next_steps:
        yield Row("Next steps", Tone.MUTED)
        yield from _items(steps, "•")
    if todos := entry.todos:
        done = sum(todo.status == "completed" for todo in todos)
        yield Row(f"Todos, {done} of {len(todos)} done", Tone.MUTED)
        left = [todo for todo in todos if todo.status != "completed"]
        marks = [_TODO_MARKS.get(todo.status, "•") for todo in left]
        yield from _items([todo.text for todo in left], marks)
    if entry.phase is Phase.STOPPED:
        yield from _summary(entry)


def _summary(entry: Entry) -> Iterator[Row]:
    if completed := entry.loop.completed:
        yield Row("Completed", Tone.MUTED)
        yield from _items(completed[-_LISTED:], "✓", total=len(completed))
    if entry.left_out:
        yield Row("Left out", Tone.MUTED)
        yield from _items(entry.left_out, "•")
    if changes := entry.changes:
        yield Row(f"{counted(changes.count, 'file')} changed", Tone.MUTED)
        yield from _items(changes.names, " ", total=changes.count)


def _items(
    texts: Sequence[str], marks: Sequence[str], tone: Tone = Tone.PLAIN, total: int = 0
) -> Iterator[Row]:
    for at, text in enumerate(texts[:_LISTED]):
        yield Row(one_line(text, _ITEM_LENGTH), tone, marks[at % len(marks)])
    if (more := (total or len(texts)) - _LISTED) > 0:
        yield Row(f"and {more} more", Tone.MUTED, " ")


def _warning(is_due: object) -> Tone:
    return Tone.WARNING if is_due else Tone.PLAIN
