"""The account of past loops: what each turn showed, and which rule it met."""

from __future__ import annotations

from collections.abc import Sequence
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
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.report import changes, status
from autoloop.workspace.checkpoints import compare


def overview(states: Sequence[LoopState], now: float) -> str:
    lines = (f"{_summary(state, now)}\n   {one_line(state.loop.task, 76)}" for state in states)
    return "\n".join(lines) or "No loop has run in this project."


def find(states: Sequence[LoopState], loop: int | None, session: str = "") -> LoopState:
    """With no number: the session's loop, or else the only live one, or else the latest."""
    if loop is None:
        states = [one for one in states if one.loop.session == session] or states
        states = [one for one in states if not one.parent] or states
        live = [one for one in states if not one.ending.ended]
        if len(live) > 1:
            numbers = ", ".join(str(one.id) for one in live)
            raise UsageError(f"There are several loops. Name one by its number: {numbers}")
        started = [one for one in states if one.loop.reason != Reason.REFUSED]
        state = next(iter(live or started), None)
        if not state:
            raise AutoloopError("No loop has run in this project.")
    elif not (state := next((state for state in states if state.id == loop), None)):
        raise AutoloopError(f"This project has no loop {loop}. Plain history lists them.")
    return state


def detail(state: LoopState, database: Database, now: float, most_turns: int | None = None) -> str:
    options = (
        f"{notices.option(setting, getattr(state.loop, name))} ({state.terms.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    lines = [_summary(state, now), status.describe(state, now), f"Settings: {', '.join(options)}"]
    decisions = database.decisions(state.id)
    if most_turns and len(decisions) > most_turns:
        lines.append(f"The last {most_turns} turns; autoloop history {state.id} shows all.")
        decisions = decisions[-most_turns:]
    for at, turn in decisions:
        calls = counted(turn["toolCalls"], "tool call")
        seen = [turn["ending"], calls, f"{turn['tokens']:,} tokens"]
        seen += ["changed files"] if turn["changedFiles"] else []
        seen += [f"promised {turn['promise'].upper()}"] if turn["promise"] else []
        lines.append(
            f"\nIteration {turn['iteration']}, {notices.time_of_day(at, now)}: {', '.join(seen)}"
        )
        lines += [f"  Reply ends: {turn['replyEnd'][-160:]}"] if turn["replyEnd"] else []
        lines.append(f"  Rule: {'; '.join([turn['rule'], *turn['evidence']])}")
    between = [span for span in database.spans(state.id) if span.iteration is None]
    times = {span.after: span.at for span in between[1:]}
    if times and not most_turns:
        lines.append("\nBesides start and each iteration, these checkpoints can be restored:")
        lines += (f"  {name}  {notices.time_of_day(at, now)}" for name, at in times.items())
    if decisions:
        last = decisions[-1][1]["iteration"]
        lines.append("\nOne turn whole: " + offer(Verb.HISTORY) + f" {state.id} --turn {last}")
    return lines_of(*lines)


def whole_turns(state: LoopState, database: Database, iteration: int) -> dict[str, Any]:
    """An iteration has several turns after a retry, or when the person joins in."""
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
    with suppress(AutoloopError, OSError):
        if span:
            store = database.store(state)
            stat = changes.stat(compare.between(store, span.before, span.after, with_lines=True))
    return {"loop": state.id, "iteration": iteration, "turns": turns, "diffStat": stat}


def whole_text(whole: dict[str, Any]) -> str:
    """The agent's own lines are indented, so that none passes for one of autoloop's."""
    lines = []
    for turn in whole["turns"]:
        where = (turn.get(key) for key in ("at", "host", "model", "sessionId"))
        lines.append(f"Iteration {whole['iteration']}: {', '.join(filter(None, where))}")
        for call in turn.get("commands", ()):
            lines += (
                indent(f"{call['tool']} {call['given']}", "  > "),
                indent(call["result"], "    "),
            )
        left_out = turn.get("commandsLeftOut")
        if left_out:
            lines.append(f"{counted(left_out, 'call')} in the middle are not kept.")
        lines += ("The agent wrote:", indent(turn.get("words", turn["replyEnd"]), "  | ", bool))
        lines.append(f"Rule: {'; '.join([turn['rule'], *turn['evidence']])}\n")
    return "\n".join([*filter(None, lines), whole["diffStat"]])


def as_json(state: LoopState, database: Database, now: float) -> dict[str, Any]:
    turns = [{"at": notices.iso_time(at), **turn} for at, turn in database.decisions(state.id)]
    events = [
        {"at": notices.iso_time(at), "text": text} for at, text in database.notices_of(state.id)
    ]
    return status.as_json(state, now) | {"turns": turns, "notices": events}


def _summary(state: LoopState, now: float) -> str:
    started = datetime.fromtimestamp(state.meter.started_at).strftime("%Y-%m-%d %H:%M")
    outcome = state.loop.reason or headlines.condition(state)
    whose = " (your word)" if state.ending.on_persons_word else ""
    facts = (
        counted(state.loop.iteration + bool(state.delivery.sent_at), "iteration"),
        spell_seconds(state.meter.spent(now).max_duration),
        state.meter.usage.total,
        state.meter.usage.dollars if state.meter.usage.cost else "-",
    )
    return f"{state.id}. {started} {outcome}{whose}: {', '.join(facts)}"
