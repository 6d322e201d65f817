"""Carries out a slash command in a session. No model is asked anything."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autoloop import bundle
from autoloop.controller import Controller, choices, history, status, trials, verification
from autoloop.controller.commands import Origin
from autoloop.core import arguments, notices
from autoloop.core.arguments import Control, Start, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.core.progress import Shown
from autoloop.core.settings import OPTIONS
from autoloop.core.text import one_line
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.drafting import Drafting
from autoloop.hosts.driver import Driver
from autoloop.hosts.resident import FLAGS_VARIABLE
from autoloop.hosts.verifier import in_thread
from autoloop.store.entry import Phase, Send
from autoloop.store.masking import masked

_log = logging.getLogger(__name__)
# What fits in a toast or a dialog. The terminal shows all.
_HISTORY_LENGTH = 8
_LOOK_SECONDS = 0.2
_FOLLOW_THE_LOOP = (Verb.STATUS, Verb.PAUSE, Verb.RESUME, Verb.CANCEL, Verb.SET, Verb.SETTINGS)


@dataclass(frozen=True)
class Slash:
    session: str
    name: str
    arguments: str
    planning: bool
    # Shows an answer that belongs to no loop. The flag says that it is a report to read.
    answer: Callable[[Notice, bool], Awaitable[None]]
    # Set when the host is already making a message of the command, which can start the turn.
    message_id: str = ""
    # Why no loop can run here, if none can.
    unfit: str = ""
    # Why this command can't start a fresh loop, although the host could.
    not_fresh: str = ""


async def carry_out(driver: Driver, slash: Slash) -> Send | None:
    """Returns what to put in the message `slash.message_id`, if a turn is to start with it."""
    loops, answer = driver.controller.loops, slash.answer
    slash = replace(slash, answer=lambda notice, is_report: answer(masked(notice), is_report))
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


def _request(driver: Driver, slash: Slash) -> Start | Control:
    text = slash.arguments.strip()
    if verb := bundle.commands()[slash.name].verb:
        text = f"{verb} {text}" if text.startswith("--as") and verb == Verb.CANCEL else verb
    request = arguments.parse(text)
    if isinstance(request, Start) and driver.unattended:
        return arguments.parse(f"{os.environ.get(FLAGS_VARIABLE, '')} {text}")
    return request


async def _carry_out(driver: Driver, slash: Slash) -> Send | None:
    controller, session, request = driver.controller, slash.session, _request(driver, slash)
    if isinstance(request, Control) and request.verb is Verb.TAKE_OVER:
        return await _take_over(driver, slash)
    if isinstance(request, Control) and request.verb in _FOLLOW_THE_LOOP:
        session = _present_session(controller, session)
    if isinstance(request, Start) or request.verb is Verb.RESUME:
        if slash.unfit:
            raise AutoloopError(slash.unfit)
        if slash.not_fresh and isinstance(request, Start):
            start = controller.goals.read_in(Path(driver.seat.directory), request)
            if controller.choices.for_new_loop(session, start.settings).values["fresh"]:
                raise AutoloopError(slash.not_fresh)
        message = slash.message_id if session == slash.session else ""
        return await set_going(driver, session, request, slash.planning, message)
    if request.verb is Verb.CONSTRUCT:
        return await _construct(driver, slash, request.goal)
    if request.verb in (Verb.PAUSE, Verb.CANCEL):
        _stop(controller, session, request)
        await driver.advance(session)
    elif request.verb is Verb.CHECK:
        await _check(driver, slash, request)
    elif request.verb is Verb.INIT:
        written = controller.goals.init(Path(driver.seat.directory), request.goal)
        await slash.answer(Notice(written), False)
    elif request.verb is Verb.SET:
        options = controller.choices.preview(session, request.changes).values
        _refuse_lacking(driver, {name: options.get(name) for name in request.changes})
        if "judge_model" in request.changes:
            await _check_judge(driver, options)
        changes = controller.goals.typed_in(Path(driver.seat.directory), request.changes)
        await slash.answer(Notice(controller.choices.set(session, changes)), False)
        driver.wake(session)
    else:
        report = Notice(_report(controller, session, request))
        await slash.answer(report, True)
    return None


async def set_going(
    driver: Driver, session: str, request: Start | Control, planning: bool, message_id: str = ""
) -> Send | None:
    """Starts or resumes a loop. A message of the host's that is to carry it awaits the baseline."""
    controller = driver.controller
    remarks = [notices.PLANNING if planning else ""]
    remarks.append("" if driver.unattended else driver.host.start_remark)
    remarks.append(HOSTS[driver.seat.kind].if_old(await driver.host.version()))
    origin = Origin(session, driver.seat, planning, " ".join(filter(None, remarks)))
    if isinstance(request, Start):
        request = controller.goals.read_in(Path(driver.seat.directory), request)
        _refuse_lacking(driver, request.settings)
        options = controller.choices.for_new_loop(session, request.settings).values
        # Of the defaults, only those that would stop the loop later.
        _refuse_lacking(driver, {name: options[name] for name in ("fresh", "judge")})
        await _check_judge(driver, options)
        if options["max_cost"] is not None:
            await driver.host.check_prices(session)
    async with driver.lock(session):
        if isinstance(request, Start):
            controller.commands.start(origin, request)
        else:
            controller.commands.resume(origin, request)
        driver.drafting.pop(session, None)
        if message_id:
            driver.reserved.add(session)
    send = await _carried(driver, session, message_id) if message_id else None
    if send:
        driver.wake(session)
    else:
        await driver.advance(session)
    return send


async def await_baseline(driver: Driver, session: str) -> None:
    while (entry := driver.entry(session)) and verification.needs_baseline(entry):
        if await driver.advance(session):
            await driver.next_change(session)
        else:
            return


async def _carried(driver: Driver, session: str, message_id: str) -> Send | None:
    try:
        await await_baseline(driver, session)
        entry, sending = driver.entry(session), driver.controller.sending
        is_owed = entry and entry.phase is Phase.ASKED
        send = sending.next(entry.id, lambda _: message_id) if entry and is_owed else None
        return send if isinstance(send, Send) else None
    finally:
        driver.reserved.discard(session)


def _present_session(controller: Controller, session: str) -> str:
    """A fresh loop may have moved on while the person was typing."""
    loops = controller.loops
    entry = loops.of_session(session) or loops.record.passed_through(loops.root, session)
    return entry.loop.session if entry and entry.has_moved and not entry.ended else session


async def _take_over(driver: Driver, slash: Slash) -> Send | None:
    session, loops = slash.session, driver.controller.loops
    if not (driver.unattended and (entry := loops.of_session(session))):
        raise AutoloopError("There is no loop to take over. To go on with one: /auto-loop resume")
    async with driver.lock(session):
        driver.controller.sending.take_over(entry.id, driver.seat)
        driver.reserved.add(session)
    send = await _carried(driver, session, slash.message_id)
    driver.wake(session)
    return send


def _refuse_lacking(driver: Driver, options: Mapping[str, Any]) -> None:
    for name, cause in driver.host.lacks.items():
        if options.get(name) not in (None, OPTIONS[name].default):
            raise AutoloopError(cause)


async def _check_judge(driver: Driver, options: Mapping[str, Any]) -> None:
    """A slip in the name would otherwise show only after the person has left."""
    if options["judge"] and options["judge_model"]:
        await driver.host.check_model(options["judge_model"])


async def _construct(driver: Driver, slash: Slash, path: str) -> Send | None:
    session, directory = slash.session, Path(driver.seat.directory)
    if (entry := driver.entry(session)) and entry.phase is not Phase.STOPPED:
        raise AutoloopError("This session's loop is at work. Pause it, or use another session.")
    if slash.planning:
        raise AutoloopError(f"{notices.PLANNING} Switch back first.")
    text = driver.controller.goals.construction(directory, path)
    message = slash.message_id or driver.host.message_id(secrets.token_hex(32))
    label = f"Drafting the checks of {one_line(path, 200) or 'goal.md'}"
    send = Send(message, text, label, Shown(), opens=True)
    driver.drafting[session] = Drafting(directory, path, text)
    if slash.message_id:
        return send
    await driver.host.send(session, send, label)
    return None


async def _check(driver: Driver, slash: Slash, request: Control) -> None:
    controller, session = driver.controller, slash.session
    entry = None if request.goal else controller.loops.of_session(session)
    trial = trials.prepare(controller, session, Path(driver.seat.directory), entry, request)
    if isinstance(trial, Notice):
        await slash.answer(trial, False)
        return
    if not slash.unfit:
        await driver.host.toast(session, Notice(f"{notices.WAITS['checks']}."))
    work = asyncio.create_task(in_thread(trial.inquiry))
    try:
        while not (await asyncio.wait([work], timeout=_LOOK_SECONDS))[0]:
            if trial.is_called_off():
                raise AutoloopError(trials.CALLED_OFF)
    finally:
        work.cancel()
        await driver.host.clear_toast(session)
    report = trial.finish(work.result())
    await slash.answer(report, report.text.count("\n") > _HISTORY_LENGTH)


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
