"""Work that dies, or meets a full disk, at the nth thing that it does to the disk."""

import errno
import multiprocessing
import os
import sys
from pathlib import Path

from autoloop.core.turn import Call
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.proof import cheats, isolation, replay  # noqa: F401 (or they use up steps)
from autoloop.statefile import disk
from autoloop.workspace.attempts import end_attempt  # noqa: F401
from tests.controller.chat import Chat
from tests.support import DONE

KILLED = 9


def exit_code_of(work, root, *arguments):
    """Calls `work` in a new process, forked from one that has autoloop imported already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    process = context.Process(target=_enter, args=(dict(os.environ), work, root, *arguments))
    process.start()
    process.join()
    return process.exitcode


def _enter(environment, work, root, *arguments):
    os.environ.clear()
    os.environ.update(environment)
    disk.SAVE_SECONDS = 0
    work(Controller(Path(root), Database()), *arguments)


def _fail_after(steps, how):
    def count(event, details):
        nonlocal steps
        steps -= event == "open" or event.startswith(("os.", "subprocess."))
        is_write = event == "subprocess.Popen" or (event == "open" and details[2] & os.O_CREAT)
        if steps < 0 and how == "kill":
            os._exit(KILLED)
        if steps < 0 and is_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(count)


def work_through_plan(controller, steps):
    chat = Chat(controller, "ses_a")
    loops = controller.loops
    _fail_after(steps, "kill")
    if not (loops.synced() or loops.unknown_files()):
        chat.start("--plan PLAN.md --debounce 0 --stall off")
    elif not (chat.state and chat.loop.reason == "set-aside"):
        chat.resume(accept=True)
    while chat.loop.active:
        name = chat.state.work.attempt.task.id
        chat.mid_turn.before_call(chat.state.id, Call("bash", f"echo > {name}.txt"))
        chat.write(f"{name}.txt", f"the work of {name}\n")
        chat.reply("<promise>BLOCKED</promise>" if name == "T2" else DONE)


def land_job(controller, steps, how):
    """`how` is "kill" or "full"."""
    job = Chat(controller, controller.loops.root.name)
    controller.loops.synced()
    if not job.state.ending.ended:
        _fail_after(steps, how)
        job.resume()
        while job.loop.active:
            job.write(f"{job.state.worktree.task}.txt", "work\n")
            job.reply(DONE)
