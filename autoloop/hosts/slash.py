"""Carries out a slash command in a session. No model is asked anything."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from autoloop import bundle
from autoloop.controller import Controller, choices, history, status
from autoloop.controller.commands import Origin
from autoloop.core import arguments, notices
from autoloop.core.arguments import Control, Start, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.hosts.driver import Driver
from autoloop.store.entry import Phase, Send

_log = logging.getLogger(__name__)
# What fits in a toast or a dialog. The terminal shows all.
_HISTORY_LENGTH = 8


@dataclass(frozen=True)
class Slash:
    session: str
    name: str
    arguments: str
    planning: bool
    # Shows an answer that belongs to no loop. The flag says that it is long.
    answer: Callable[[Notice, bool], Awaitable[None]]
    # Set when the host is already making a message of the command, which can start the turn.
    message_id: str = ""
    # Why no loop can run here, if none can.
    unfit: str = ""


async def carry_out(driver: Driver, slash: Slash) -> Send | None:
    """Returns what to put in the message `slash.message_id`, if a turn is to start with it."""
    loops = driver.controller.loops
    try:
        return await _carry_out(driver, slash)
    except AutoloopError as error:
        cause = str(error)
    except sqlite3.DatabaseError as error:
        cause = f"That did not work: {loops.record.path}: {error}."
        with suppress(OSError, sqlite3.Error):
            cause += " A new record has been started." if driver.mend_record() else ""
    except OSError as error:
        cause = f"That did not work: {error}"
    except Exception as error:
        _log.exception("in /%s", slash.name)
        cause = f"autoloop failed: {error!r}"
    refusal = Notice(cause, Level.ERROR)
    with suppress(sqlite3.Error):  # `autoloop run` reads it there
        loops.record.add_notice(str(loops.root), slash.session, None, refusal)
    await slash.answer(refusal, False)
    return None


async def _carry_out(driver: Driver, slash: Slash) -> Send | None:
    controller, session, text = driver.controller, slash.session, slash.arguments.strip()
    if verb := bundle.commands()[slash.name].verb:
        text = f"{verb} {text}" if text.startswith("--as") and verb == Verb.CANCEL else verb
    request = arguments.parse(text)
    if isinstance(request, Start) or request.verb is Verb.RESUME:
        return await _set_going(driver, slash, request)
    if request.verb in (Verb.PAUSE, Verb.CANCEL):
        _stop(controller, session, request)
        await driver.advance(session)
    elif request.verb is Verb.SET:
        await slash.answer(Notice(controller.choices.set(session, request.changes)), False)
        driver.wake(session)
    else:
        report = Notice(_report(controller, session, request))
        await slash.answer(report, request.verb is not Verb.STATUS)
    return None


async def _set_going(driver: Driver, slash: Slash, request: Start | Control) -> Send | None:
    if slash.unfit:
        raise AutoloopError(slash.unfit)
    controller, session, send = driver.controller, slash.session, None
    remarks = [notices.PLANNING if slash.planning else ""]
    remarks.append("" if driver.unattended else driver.host.start_remark)
    origin = Origin(session, driver.seat, slash.planning, " ".join(filter(None, remarks)))
    async with driver.lock(session):
        if isinstance(request, Start):
            controller.commands.start(origin, request)
        else:
            controller.commands.resume(origin, request)
        if slash.message_id and (entry := driver.entry(session)) and entry.phase is Phase.ASKED:
            send = controller.sending.next(entry.id, lambda _: slash.message_id)
    if isinstance(send, Send):
        driver.wake(session)
        return send
    await driver.advance(session)
    return None


def _stop(controller: Controller, session: str, request: Control) -> None:
    verb = request.verb
    if not (entry := controller.loops.of_session(session)):
        others = status.listing(controller.loops.fresh())
        hint = f" Open the loop's own session, or run autoloop {verb} --session ID:\n{others}"
        raise AutoloopError(f"This session has no loop to {verb}.{hint if others else ''}")
    if verb is Verb.PAUSE:
        controller.commands.pause(entry.id)
    else:
        controller.commands.cancel(entry.id, request.outcome, request.note)


def _report(controller: Controller, session: str, request: Control) -> str:
    if request.verb is Verb.HELP:
        return bundle.help_text()
    loops = controller.loops
    entries, now = loops.fresh(), loops.clock()
    if request.verb is Verb.SETTINGS:
        whose = "This loop" if loops.of_session(session) else "This session's next loop"
        return f"{whose}:\n{choices.describe(controller.choices.current(session))}"
    if request.verb is Verb.HISTORY:
        past = loops.record.history(loops.root)
        if request.loop is not None:
            return history.detail(history.find(past, request.loop), loops.record, now, most_turns=3)
        more = "\nautoloop history lists the rest." if len(past) > _HISTORY_LENGTH else ""
        return history.overview(past[:_HISTORY_LENGTH], now) + more
    if own := loops.of_session(session):
        text = status.describe(own, now)
    elif last := loops.record.last_ended(loops.root, session):
        text = f"No loop in this session. The last one: {status.headline(last)}."
    else:
        text = 'No loop in this session. Start one with /auto-loop "task".'
    others = [entry for entry in entries if entry.loop.session != session]
    elsewhere = status.listing(others, loops.unknown_files())
    return f"{text}\nAlso in this project:\n{elsewhere}" if elsewhere else text
