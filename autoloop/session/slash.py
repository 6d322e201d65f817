"""Carries out a slash command in a session. No model is asked anything."""

from __future__ import annotations

import asyncio
import logging
import os
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autoloop import bundle
from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import OPTIONS
from autoloop.loop import headlines, sending
from autoloop.loop.commands import check
from autoloop.loop.commands.lifecycle import Origin
from autoloop.loop.controller import Controller
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import Vets, out_of_reach
from autoloop.loop.driver.runner import in_thread
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report import changes, history
from autoloop.session import answers
from autoloop.system.masking import masked

_log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.2
# Set by `autoloop run`, to the flags of its loop.
FLAGS_VARIABLE = "AUTOLOOP_RUN_FLAGS"
# Or to the id of a loop that it has taken from another host.
LOOP_VARIABLE = "AUTOLOOP_RUN_LOOP"
_FOLLOW_THE_LOOP = (
    *(Verb.STATUS, Verb.PAUSE, Verb.RESUME, Verb.CANCEL),
    *(Verb.SET, Verb.SETTINGS, Verb.DIFF, Verb.RESTORE),
)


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
    loops = driver.controller.loops
    answer = slash.answer
    slash = replace(slash, answer=lambda notice, is_report: answer(masked(notice), is_report))
    try:
        return await _carry_out(driver, slash)
    except AutoloopError as error:
        cause = str(error)
    except sqlite3.DatabaseError as error:
        cause = f"That did not work: {loops.database.path}: {error}."
        with suppress(OSError, sqlite3.Error):
            cause += (
                " A new record has been started." if await driver.mend_record(slash.session) else ""
            )
    except OSError as error:
        cause = f"That did not work: {error}"
    except Exception as error:
        _log.exception("in /%s", slash.name)
        cause = f"autoloop failed: {error!r}"
    refusal = Notice(cause, Level.ERROR)
    with suppress(sqlite3.Error):  # `autoloop run` reads it there
        loops.database.add_notice(None, str(loops.root), slash.session, refusal)
    await slash.answer(refusal, False)
    return None


def _request(driver: Driver, slash: Slash) -> Start | Control:
    text = slash.arguments.strip()
    verb = bundle.commands()[slash.name].verb
    if verb:
        text = f"{verb} {text}" if text.startswith("--as") and verb == Verb.CANCEL else verb
    if driver.unattended and text == Verb.RESUME and (held := os.environ.get(LOOP_VARIABLE)):
        return Control(Verb.RESUME, loop=int(held))
    request = arguments.parse(text)
    if isinstance(request, Start) and driver.unattended:
        return arguments.parse(f"{os.environ.get(FLAGS_VARIABLE, '')} {text}")
    return request


async def _carry_out(driver: Driver, slash: Slash) -> Send | None:
    controller = driver.controller
    session = slash.session
    request = _request(driver, slash)
    if isinstance(request, Control) and request.verb in _FOLLOW_THE_LOOP:
        session = _present_session(controller, session)
    if isinstance(request, Start) or request.verb is Verb.RESUME:
        if slash.unfit:
            raise AutoloopError(slash.unfit)
        if slash.not_fresh and isinstance(request, Start):
            start = controller.goals.read_in(Path(driver.owner.directory), request)
            if controller.choices.for_new_loop(session, start.settings).values["fresh"]:
                raise AutoloopError(slash.not_fresh)
        message = slash.message_id if session == slash.session else ""
        return await set_going(driver, session, request, slash.planning, message)
    if request.verb is Verb.CONSTRUCT:
        start = _construction(driver, slash, request.goal)
        return await set_going(driver, session, start, False, slash.message_id)
    if request.verb in (Verb.PAUSE, Verb.CANCEL):
        await driver.change(session, _stop, controller, session, request)
        await driver.advance(session)
    elif request.verb is Verb.CHECK:
        await _check(driver, slash, request)
    elif request.verb is Verb.INIT:
        written = controller.goals.init(Path(driver.owner.directory), request.goal)
        await slash.answer(Notice(written), False)
    elif request.verb is Verb.SET:
        preview = await driver.change(session, controller.choices.preview, session, request.changes)
        options = preview.values
        _refuse_lacking(driver, {name: options.get(name) for name in request.changes})
        if {"judge", "judge_model", "fallbacks", "model"} & request.changes.keys():
            asked = {**options, "max_cost": None, "model": request.changes.get("model")}
            await _vet(driver, session, asked, request.changes)
        changes = controller.goals.typed_in(Path(driver.owner.directory), request.changes)
        said = await driver.change(session, controller.choices.set, session, changes)
        await slash.answer(Notice(said), False)
        driver.wake(session)
    elif request.verb is Verb.RESTORE:
        said = await driver.change(session, _restore, driver, session, request)
        driver.wake_all()
        await slash.answer(Notice(said), True)
    else:
        report = Notice(await driver.change(session, answers.to, controller, session, request))
        await slash.answer(report, True)
    return None


async def set_going(
    driver: Driver, session: str, request: Start | Control, planning: bool, message_id: str = ""
) -> Send | None:
    """Starts or resumes a loop. A message of the host's that is to carry it awaits the baseline."""
    controller = driver.controller
    options: Mapping[str, Any] = {}
    if isinstance(request, Start):
        request = controller.goals.read_in(Path(driver.owner.directory), request)
        _refuse_lacking(driver, request.settings)
        options = controller.choices.for_new_loop(session, request.settings).values
        # Of the defaults, only those that would stop the loop later.
        _refuse_lacking(driver, {name: options[name] for name in ("fresh", "judge")})
    remarks = (
        notices.PLANNING if planning else "",
        "" if driver.unattended else driver.host.traits.start_remark,
        await _vet(driver, session, options, getattr(request, "settings", {})),
    )
    origin = Origin(session, driver.owner, planning, " ".join(filter(None, remarks)))
    async with driver.lock(session):
        if isinstance(request, Start):
            await driver.change(session, controller.commands.start, origin, request)
        else:
            await driver.change(session, controller.commands.resume, origin, request)
        if message_id:
            driver.reserved.add(session)
    send = await _carried(driver, session, message_id) if message_id else None
    if send:
        driver.wake(session)
    else:
        await driver.advance(session)
    return send


async def await_baseline(driver: Driver, session: str) -> None:
    def is_awaited() -> bool:
        state = driver.state(session)
        return bool(state and sending.is_preparing(state))

    if is_awaited():
        await driver.hold(session, is_awaited)


async def _carried(driver: Driver, session: str, message_id: str) -> Send | None:
    try:
        await await_baseline(driver, session)
        state = driver.state(session)
        if not (state and state.phase is Phase.ASKED):
            return None
        send = await driver.change(session, driver.controller.sending.next, state.id, message_id)
        return send if isinstance(send, Send) else None
    finally:
        driver.reserved.discard(session)


def _present_session(controller: Controller, session: str) -> str:
    """A fresh loop may have moved on while the person was typing."""
    loops = controller.loops
    state = loops.of_session(session) or loops.database.passed_through(loops.root, session)
    has_moved = state and state.delivery.has_moved and not state.ending.ended
    return state.loop.session if state and has_moved else session


def _refuse_lacking(driver: Driver, options: Mapping[str, Any]) -> None:
    for name, cause in driver.lacks.items():
        if options.get(name) not in (None, OPTIONS[name].default):
            raise AutoloopError(cause)


async def _vet(
    driver: Driver, session: str, options: Mapping[str, Any], typed: Mapping[str, Any]
) -> str:
    host = driver.host
    kind = driver.owner.kind
    beyond = "" if driver.unattended else out_of_reach(host, kind, options, typed)
    warning = await host.vet(session, options) if isinstance(host, Vets) else ""
    return f"{beyond} {warning}".strip()


def _construction(driver: Driver, slash: Slash, path: str) -> Start:
    state = driver.state(slash.session)
    if state and state.phase is not Phase.STOPPED:
        raise AutoloopError("This session's loop is at work. Pause it, or use another session.")
    if slash.planning:
        raise AutoloopError(f"{notices.PLANNING} Switch back first.")
    return driver.controller.goals.construction(Path(driver.owner.directory), path)


async def _check(driver: Driver, slash: Slash, request: Control) -> None:
    controller = driver.controller
    session = slash.session
    state = None if request.goal else controller.loops.of_session(session)
    manual = check.prepare(controller, session, Path(driver.owner.directory), state, request)
    if isinstance(manual, Notice):
        await slash.answer(manual, False)
        return
    if not slash.unfit:
        await driver.host.show(session, Notice(f"{notices.WAITS['checks']}."))
    work = asyncio.create_task(in_thread(manual.effect))
    try:
        while not (await asyncio.wait([work], timeout=_LOOK_SECONDS))[0]:
            if manual.is_called_off():
                raise AutoloopError(check.CALLED_OFF)
    finally:
        work.cancel()
        await driver.outbox.clear_toast(session)
    report = await driver.change(session, manual.finish, work.result())
    await slash.answer(report, report.text.count("\n") > answers.SHORT_LINES)


def _restore(driver: Driver, session: str, request: Control) -> str:
    controller = driver.controller
    loops = driver.controller.loops
    state = history.find(loops.database.history(loops.root), request.loop, session)
    with controller.restores.of(state, request, Path(driver.owner.directory)) as restore:
        restore.run()
    return changes.restored(state, request, restore)


def _stop(controller: Controller, session: str, request: Control) -> None:
    verb = request.verb
    state = controller.loops.of_session(session)
    if not state:
        others = headlines.listing(controller.loops.synced())
        hint = f" Open the loop's own session, or run autoloop {verb} --session ID:\n{others}"
        raise AutoloopError(f"This session has no loop to {verb}.{hint if others else ''}")
    if verb is Verb.PAUSE:
        controller.commands.pause(state.id)
    else:
        controller.commands.cancel(state.id, request.outcome, request.note)
