"""Carries out a slash command in a session. No model is asked anything."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autoloop import bundle
from autoloop.controller import Controller, status
from autoloop.controller.commands import Origin
from autoloop.core import arguments, notices
from autoloop.core.arguments import Control, Start, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.hosts.driver import Driver
from autoloop.store.entry import Send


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
    controller, session = driver.controller, slash.session
    try:
        request = arguments.parse(bundle.commands()[slash.name].verb or slash.arguments)
        if isinstance(request, Start) or request.verb is Verb.RESUME:
            return await _set_going(driver, slash, request)
        if request.verb is Verb.HELP:
            await slash.answer(Notice(bundle.help_text()), True)
        elif request.verb is Verb.STATUS:
            await slash.answer(Notice(_status(controller, session)), False)
        else:
            _stop(controller, session, request.verb)
            await driver.advance(session)
    except AutoloopError as error:
        refusal = Notice(str(error), Level.ERROR)
        controller.loops.record.add_notice(str(controller.loops.root), session, None, refusal)
        await slash.answer(refusal, False)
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
            controller.commands.resume(origin, request.note)
        if slash.message_id and (entry := driver.entry(session)):
            send = controller.turns.next_send(entry.id, lambda _: slash.message_id, idle=False)
    if isinstance(send, Send):
        driver.wake(session)
        return send
    await driver.advance(session)
    return None


def _stop(controller: Controller, session: str, verb: Verb) -> None:
    if not (entry := controller.loops.of_session(session)):
        others = status.listing(controller.loops.fresh())
        hint = f" From a terminal, autoloop {verb} --session ID reaches these:\n{others}"
        raise AutoloopError(f"This session has no loop to {verb}.{hint if others else ''}")
    if verb is Verb.PAUSE:
        controller.commands.pause(entry.id)
    else:
        controller.commands.cancel(entry.id)


def _status(controller: Controller, session: str) -> str:
    loops = controller.loops
    entries = loops.fresh()
    others = [entry for entry in entries if entry.loop.session != session]
    if own := loops.of_session(session):
        text = status.describe(own)
    elif last := loops.record.last_ended(loops.root, session):
        text = f"No loop in this session. The last one: {status.headline(last)}."
    else:
        text = 'No loop in this session. Start one with /auto-loop "task".'
    elsewhere = status.listing(others, loops.unknown_files())
    return f"{text}\nAlso in this project:\n{elsewhere}" if elsewhere else text
