"""`history`: the account of past loops, with what each turn showed, and which rule it met."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from textwrap import indent
from typing import Any

from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.settings import OPTIONS
from autoloop.core.text import counted, lines_of, one_line
from autoloop.core.values import spell_seconds
from autoloop.loop import checkpoints, headlines
from autoloop.loop.database import Database, ListedLoop
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.loop.wording import notices
from autoloop.record.tables import SavedSpan
from autoloop.report import changes, status
from autoloop.workspace.checkpoints import compare

_NO_LOOP = "No loop has run in this project."


def find(loops: LoopStore, number: int | None, session: str = "") -> LoopState:
    """Finds a loop by its number. With none it is the session's, the live one or the latest."""
    chosen = _choose(loops.database.listed(loops.root), number, session)
    return loops.database.state(chosen.id)


def _choose(listed: Sequence[ListedLoop], number: int | None, session: str) -> ListedLoop:
    if number is not None:
        for loop in listed:
            if loop.id == number:
                return loop
        raise AutoloopError(f"This project has no loop {number}. Plain history lists them.")
    # Each of these narrows the choice, unless that would leave none.
    listed = [loop for loop in listed if loop.session == session] or listed
    listed = [loop for loop in listed if not loop.parent] or listed
    live = [loop for loop in listed if not loop.has_ended]
    if len(live) > 1:
        numbers = ", ".join(str(loop.id) for loop in live)
        raise UsageError(f"There are several loops. Name one by its number: {numbers}")
    if live:
        return live[0]
    for loop in listed:
        if loop.reason != Reason.REFUSED:
            return loop
    raise AutoloopError(_NO_LOOP)


def overview(states: Sequence[LoopState], now: float) -> str:
    """Lists the loops, with two lines for each."""
    entries = [f"{_summary(state, now)}\n   {one_line(state.loop.task, 76)}" for state in states]
    return "\n".join(entries) or _NO_LOOP


def _summary(state: LoopState, now: float) -> str:
    usage = state.meter.usage
    started = datetime.fromtimestamp(state.meter.started_at).strftime("%Y-%m-%d %H:%M")
    outcome = state.loop.reason or headlines.condition(state)
    whose = " (your word)" if state.ending.on_persons_word else ""
    first_turns = 1 if state.delivery.sent_at else 0
    figures = (
        counted(first_turns + state.loop.iteration, "turn"),
        spell_seconds(state.meter.spent(now).max_duration),
        usage.total,
        usage.dollars if usage.cost else "-",
    )
    return f"{state.id}. {started} {outcome}{whose}: {', '.join(figures)}"


# One loop.


def detail(state: LoopState, database: Database, now: float, most_turns: int | None = None) -> str:
    """Describes a loop and its turns, or only the last `most_turns` of them."""
    options = (
        f"{notices.option(setting, getattr(state.loop, name))} ({state.terms.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    lines = [
        _summary(state, now),
        status.describe(state, now),
        f"Session: {state.loop.session}",
        f"Settings: {', '.join(options)}",
    ]
    decisions = database.decisions(state.id)
    if most_turns and len(decisions) > most_turns:
        lines.append(f"The last {most_turns} turns; autoloop history {state.id} shows all.")
        decisions = decisions[-most_turns:]
    for at, turn in decisions:
        lines += _turn_in_brief(turn, notices.time_of_day(at, now))
    if not most_turns:
        lines += _other_checkpoints(database.spans(state.id), now)
    if decisions:
        _, last = decisions[-1]
        command = offer(Verb.HISTORY) + f" {state.id} --turn {last['iteration']}"
        lines.append("\nOne turn whole: " + command)
    return lines_of(*lines)


def _turn_in_brief(turn: dict[str, Any], time: str) -> Iterator[str]:
    seen = [turn["ending"], counted(turn["toolCalls"], "tool call"), f"{turn['tokens']:,} tokens"]
    if turn["changedFiles"]:
        seen.append("changed files")
    if turn["promise"]:
        seen.append(f"promised {turn['promise'].upper()}")
    yield f"\nIteration {turn['iteration']}, {time}: {', '.join(seen)}"
    if turn["replyEnd"]:
        yield f"  Reply ends: {turn['replyEnd'][-160:]}"
    yield f"  {_rule(turn)}"


def _rule(turn: dict[str, Any]) -> str:
    return f"Rule: {'; '.join([turn['rule'], *turn['evidence']])}"


def _other_checkpoints(spans: Sequence[SavedSpan], now: float) -> Iterator[str]:
    outside_iterations = [span for span in spans if span.iteration is None]
    # The first of them is the start.
    times = {span.after: span.at for span in outside_iterations[1:]}
    if times:
        yield "\nBesides start and each iteration, these checkpoints can be restored:"
    for name, at in times.items():
        yield f"  {name}  {notices.time_of_day(at, now)}"


def as_json(state: LoopState, database: Database, now: float) -> dict[str, Any]:
    turns = [{"at": notices.iso_time(at), **turn} for at, turn in database.decisions(state.id)]
    told = [
        {"at": notices.iso_time(at), "text": text} for at, text in database.notices_of(state.id)
    ]
    return status.as_json(state, now) | {"turns": turns, "notices": told}


# One iteration.


def whole_turns(state: LoopState, database: Database, iteration: int) -> dict[str, Any]:
    """Gathers an iteration's turns. It has several after a retry, or when the person joins in."""
    texts = database.texts(state.id, iteration)
    turns = [
        {"at": notices.iso_time(at), **turn, **texts.get(turn.get("id", ""), {})}
        for at, turn in database.decisions(state.id)
        if turn["iteration"] == iteration
    ]
    span = checkpoints.by_iteration(database.spans(state.id)).get(iteration)
    if not (turns or span):
        raise AutoloopError(f"Loop {state.id} has no finished iteration {iteration}.")
    stat = "There is no checkpoint of it."
    if span:
        with suppress(AutoloopError, OSError):  # it has been pruned
            store = database.store(state)
            stat = changes.stat(compare.between(store, span.before, span.after, with_lines=True))
    return {"loop": state.id, "iteration": iteration, "turns": turns, "diffStat": stat}


def whole_text(whole: dict[str, Any]) -> str:
    """Words what `whole_turns` has gathered."""
    lines: list[str] = []
    for turn in whole["turns"]:
        lines += _turn_in_full(turn)
    return lines_of(*lines, whole["diffStat"])


def _turn_in_full(turn: dict[str, Any]) -> Iterator[str]:
    """Indents the agent's own lines, so that none passes for one of autoloop's."""
    origin = [turn[key] for key in ("at", "host", "model", "sessionId") if turn.get(key)]
    yield f"Iteration {turn['iteration']}: {', '.join(origin)}"
    for call in turn.get("commands", ()):
        yield indent(f"{call['tool']} {call['given']}", "  > ")
        yield indent(call["result"], "    ")
    left_out = turn.get("commandsLeftOut")
    if left_out:
        yield f"{counted(left_out, 'call')} in the middle are not kept."
    yield "The agent wrote:"
    # The predicate has blank lines marked too.
    yield indent(turn.get("words", turn["replyEnd"]), "  | ", predicate=lambda _: True)
    yield f"{_rule(turn)}\n"
