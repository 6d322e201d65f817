"""Carries out a slash command in a session. No model is asked anything.

`HANDLERS` has a function for each verb of `core/commands.py` that works in a session. Whatever
changes a loop goes through `driver.change`, which runs it off the event loop.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from autoloop import bundle
from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import OPTIONS
from autoloop.core.text import sentences_of
from autoloop.loop import headlines, sending
from autoloop.loop.commands import check
from autoloop.loop.commands.lifecycle import Origin
from autoloop.loop.controller import Controller
from autoloop.loop.driver.driver import Driver
from autoloop.loop.driver.host import Vets, out_of_reach, refuse_other_reviewer
from autoloop.loop.driver.runner import in_thread
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report import changes, history
from autoloop.session import answers
from autoloop.session.run_variables import FLAGS_VARIABLE, LOOP_VARIABLE
from autoloop.system.masking import masked

_log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.2
# When `set` changes one of these, the host is asked whether it has that model.
_NAME_A_MODEL = {"judge", "judge_model", "review", "review_model", "fallbacks", "model"}


@dataclass(frozen=True)
class Slash:
    """A slash command, as a host's adapter passes it on."""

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


@dataclass(frozen=True)
class _Context:
    """What a handler works with."""

    driver: Driver
    slash: Slash
    # The one that the command is about. A fresh loop may have left the one that it was typed in.
    session: str

    @property
    def controller(self) -> Controller:
        return self.driver.controller

    @property
    def directory(self) -> Path:
        return Path(self.driver.owner.directory)

    async def answer(self, notice: Notice, *, is_report: bool = False) -> None:
        await self.slash.answer(masked(notice), is_report)


# A handler returns what `carry_out` does.
Handler = Callable[[_Context, Control], Awaitable[Send | None]]


async def carry_out(driver: Driver, slash: Slash) -> Send | None:
    """Returns what to put in the message `slash.message_id`, if a turn is to start with it."""
    try:
        return await _dispatch(driver, slash)
    except Exception as error:
        refusal = Notice(await _cause_of(error, driver, slash), Level.ERROR)
    loops = driver.controller.loops
    with suppress(sqlite3.Error), loops.database.transaction():  # `autoloop run` reads it there
        loops.database.add_notice(None, str(loops.root), slash.session, refusal)
    await slash.answer(masked(refusal), False)
    return None


async def _dispatch(driver: Driver, slash: Slash) -> Send | None:
    request = _read_request(driver, slash)
    if isinstance(request, Start):
        return await _start(_Context(driver, slash, slash.session), request)
    session = slash.session
    if request.verb.spec.follows_moved_loop:
        session = _present_session(driver.controller, session)
    return await HANDLERS[request.verb](_Context(driver, slash, session), request)


async def _cause_of(error: Exception, driver: Driver, slash: Slash) -> str:
    """Words why a command failed. A damaged record is mended, and a bug is logged."""
    if isinstance(error, AutoloopError):
        return str(error)
    if isinstance(error, sqlite3.DatabaseError):
        cause = f"That did not work: {driver.controller.loops.database.path}: {error}."
        with suppress(OSError, sqlite3.Error):
            if await driver.mend_record(slash.session):
                cause += " A new record has been started."
        return cause
    if isinstance(error, OSError):
        return f"That did not work: {error}"
    _log.error("in /%s", slash.name, exc_info=error)
    return f"autoloop failed: {error!r}"


def _read_request(driver: Driver, slash: Slash) -> Start | Control:
    """Reads the command. Under `autoloop run`, the environment has the rest of the request."""
    text = slash.arguments.strip()
    short_for = bundle.slash_commands()[slash.name].verb
    if short_for == Verb.CANCEL and text.startswith("--as"):
        text = f"{short_for} {text}"
    elif short_for:
        text = short_for
    if not driver.unattended:
        return arguments.parse(text)
    held = os.environ.get(LOOP_VARIABLE)
    if held and text == Verb.RESUME:
        return Control(Verb.RESUME, loop=int(held))
    request = arguments.parse(text)
    if isinstance(request, Start):
        return arguments.parse(f"{os.environ.get(FLAGS_VARIABLE, '')} {text}")
    return request


def _present_session(controller: Controller, session: str) -> str:
    """Returns the session to which a fresh loop has moved while the person typed, or this one."""
    loops = controller.loops
    state = loops.of_session(session) or loops.database.passed_through(loops.root, session)
    if state and state.delivery.has_moved and not state.ending.ended:
        return state.loop.session
    return session


# The handlers.


async def _start(context: _Context, request: Start) -> Send | None:
    slash = context.slash
    if slash.unfit:
        raise AutoloopError(slash.unfit)
    if slash.not_fresh:
        start = context.controller.goals.read_in(context.directory, request)
        if context.controller.choices.for_new_loop(slash.session, start.settings).values["fresh"]:
            raise AutoloopError(slash.not_fresh)
    return await set_going(context.driver, slash.session, request, slash.planning, slash.message_id)


async def _resume(context: _Context, request: Control) -> Send | None:
    slash = context.slash
    if slash.unfit:
        raise AutoloopError(slash.unfit)
    # A message of this session's can't start a turn in another.
    message_id = slash.message_id if context.session == slash.session else ""
    return await set_going(context.driver, context.session, request, slash.planning, message_id)


async def _construct(context: _Context, request: Control) -> Send | None:
    slash = context.slash
    state = context.driver.state(slash.session)
    if state and state.phase is not Phase.STOPPED:
        raise AutoloopError("This session's loop is at work. Pause it, or use another session.")
    if slash.planning:
        raise AutoloopError(f"{notices.PLANNING} Switch back first.")
    start = context.controller.goals.construction(context.directory, request.goal)
    return await set_going(context.driver, slash.session, start, slash.planning, slash.message_id)


async def _pause_or_cancel(context: _Context, request: Control) -> None:
    await context.driver.change(context.session, _stop_loop, context, request)
    await context.driver.advance(context.session)


def _stop_loop(context: _Context, request: Control) -> None:
    controller = context.controller
    verb = request.verb
    state = controller.loops.of_session(context.session)
    if not state:
        cause = f"This session has no loop to {verb}."
        others = headlines.listing(controller.loops.synced())
        if others:
            cause += f" Open the loop's own session, or run autoloop {verb} --session ID:\n{others}"
        raise AutoloopError(cause)
    if verb is Verb.PAUSE:
        controller.commands.pause(state.id)
    else:
        controller.commands.cancel(state.id, request.outcome, request.note)


async def _set(context: _Context, request: Control) -> None:
    driver = context.driver
    session = context.session
    choices = context.controller.choices
    preview = await driver.change(session, choices.preview, session, request.changes)
    _refuse_lacking(driver, {name: preview.values.get(name) for name in request.changes})
    if _NAME_A_MODEL & request.changes.keys():
        asked = {**preview.values, "max_cost": None, "model": request.changes.get("model")}
        await _vet(driver, session, asked, request.changes)
    typed = context.controller.goals.typed_in(context.directory, request.changes)
    said = await driver.change(session, choices.set, session, typed)
    await context.answer(Notice(said))
    driver.wake(session)


async def _init(context: _Context, request: Control) -> None:
    await context.answer(Notice(context.controller.goals.init(context.directory, request.goal)))


async def _check(context: _Context, request: Control) -> None:
    driver = context.driver
    session = context.session
    state = None if request.goal else context.controller.loops.of_session(session)
    prepared = check.prepare(context.controller, session, context.directory, state, request)
    if isinstance(prepared, Notice):
        await context.answer(prepared)
        return
    if state and state.options["sandbox"] and not driver.owner.is_sandboxed:
        raise AutoloopError(notices.CHECKS_NEED_SANDBOX)
    if not context.slash.unfit:
        await driver.host.show(session, Notice(f"{notices.WAITS['checks']}."))
    running = asyncio.create_task(in_thread(prepared.effect))
    try:
        while not running.done():
            await asyncio.wait([running], timeout=_LOOK_SECONDS)
            if not running.done() and prepared.is_called_off():
                raise AutoloopError(check.CALLED_OFF)
    finally:
        running.cancel()
        await driver.outbox.clear_toast(session)
    verdict = await driver.change(session, prepared.finish, running.result())
    await context.answer(verdict, is_report=verdict.text.count("\n") > answers.SHORT_LINES)


async def _restore(context: _Context, request: Control) -> None:
    said = await context.driver.change(context.session, _restore_files, context, request)
    context.driver.wake_all()
    await context.answer(Notice(said), is_report=True)


def _restore_files(context: _Context, request: Control) -> str:
    loops = context.controller.loops
    state = history.find(loops, request.loop, context.session)
    with context.controller.restores.of(state, request, context.directory) as restore:
        restore.run()
    return changes.restored(state, request, restore)


def _reporting(answer_to: Callable[[Controller, str, Control], str]) -> Handler:
    """Makes the handler of a command that only looks, from the function that words its answer."""

    async def handler(context: _Context, request: Control) -> None:
        session = context.session
        text = await context.driver.change(session, answer_to, context.controller, session, request)
        await context.answer(Notice(text), is_report=True)

    return handler


HANDLERS: Mapping[Verb, Handler] = {
    Verb.STATUS: _reporting(answers.to_status),
    Verb.PAUSE: _pause_or_cancel,
    Verb.RESUME: _resume,
    Verb.CANCEL: _pause_or_cancel,
    Verb.SET: _set,
    Verb.SETTINGS: _reporting(answers.to_settings),
    Verb.DIFF: _reporting(answers.to_diff),
    Verb.RESTORE: _restore,
    Verb.HISTORY: _reporting(answers.to_history),
    Verb.INIT: _init,
    Verb.CONSTRUCT: _construct,
    Verb.CHECK: _check,
    Verb.HELP: _reporting(answers.to_help),
}


# Starting and resuming, which the agent's start tool does too.


async def set_going(
    driver: Driver, session: str, request: Start | Control, planning: bool, message_id: str = ""
) -> Send | None:
    """Starts or resumes a loop. A message of the host's that is to carry it awaits the baseline."""
    controller = driver.controller
    options: Mapping[str, Any] = {}
    typed: Mapping[str, Any] = {}
    if isinstance(request, Start):
        request = controller.goals.read_in(Path(driver.owner.directory), request)
        typed = request.settings
        _refuse_lacking(driver, typed)
        options = controller.choices.for_new_loop(session, typed).values
        # Of the defaults, only those that would stop the loop later.
        stopping_later = ("fresh", "judge", "quota", "review")
        _refuse_lacking(driver, {name: options[name] for name in stopping_later})
    remark = sentences_of(
        notices.PLANNING if planning else "",
        "" if driver.unattended else driver.host.traits.start_remark,
        await _vet(driver, session, options, typed),
    )
    origin = Origin(session, driver.owner, planning=planning, remark=remark)
    async with driver.lock(session):
        if isinstance(request, Start):
            await driver.change(session, controller.commands.start, origin, request)
        else:
            await driver.change(session, controller.commands.resume, origin, request)
        if message_id:
            driver.reserved.add(session)
    send = await _first_message(driver, session, message_id) if message_id else None
    if send:
        driver.wake(session)
    else:
        await driver.advance(session)
    return send


async def await_baseline(driver: Driver, session: str) -> None:
    """Waits until the checks that come before a loop's first turn have run."""

    def is_awaited() -> bool:
        state = driver.state(session)
        return bool(state and sending.is_preparing(state))

    if is_awaited():
        await driver.hold(session, is_awaited)


async def _first_message(driver: Driver, session: str, message_id: str) -> Send | None:
    """Returns what the host's own message is to carry, or None if no turn is to start with it."""
    try:
        await await_baseline(driver, session)
        state = driver.state(session)
        if not (state and state.phase is Phase.ASKED):
            return None
        await driver.read_allowance(state)
        send = await driver.change(session, driver.controller.sending.next, state.id, message_id)
        return send if isinstance(send, Send) else None
    finally:
        driver.reserved.discard(session)


def _refuse_lacking(driver: Driver, options: Mapping[str, Any]) -> None:
    """Refuses an option that needs something which this host can't do."""
    for name, cause in driver.lacks.items():
        if options.get(name) not in (None, OPTIONS[name].default):
            raise AutoloopError(cause)


async def _vet(
    driver: Driver, session: str, options: Mapping[str, Any], typed: Mapping[str, Any]
) -> str:
    """Has the host refuse options that can't work, such as unknown models. Returns any warning."""
    host = driver.host
    if not driver.unattended:
        refuse_other_reviewer(host, driver.owner.kind, options)
    beyond = "" if driver.unattended else out_of_reach(host, driver.owner.kind, options, typed)
    warning = await host.vet(session, options) if isinstance(host, Vets) else ""
    return sentences_of(beyond, warning)
