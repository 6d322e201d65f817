"""A plan's loop and its jobs with no host. As a program it lands one, and fails at the nth step."""

import errno
import os
import sys
from pathlib import Path

from autoloop.controller.controller import Controller
from autoloop.core.arguments import parse
from autoloop.core.world import Worktree
from autoloop.store import disk
from autoloop.store.database import Database
from autoloop.workspace import worktrees
from tests.controller.chat import Chat
from tests.support import DONE, git


def chat_in(root, database):
    return Chat(Controller(root, database), root.name)


def plan_loop(chat, flags=""):
    root, _ = worktrees.add(Worktree(str(chat.root), "", jobs=2), "plan", "HEAD")
    plan = chat_in(root, chat.controller.loops.database)
    plan.commands.start(plan.origin(), parse(f"--plan PLAN.md --debounce 0 --stall off {flags}"))
    return plan


def job(plan, task):
    tree = Worktree(plan.state.project, "", plan_loop=plan.state.id, task=task)
    root, _ = worktrees.add(tree, task, git(plan.root, "rev-parse", "HEAD").strip())
    (own := chat_in(root, plan.controller.loops.database)).start(f"--plan PLAN.md --only {task}")
    return own


if __name__ == "__main__":
    from autoloop.verify import cheats, closing, isolation, replay  # noqa: F401 (or they use steps)

    disk.SAVE_SECONDS, left, how = 0, int(sys.argv[2]), sys.argv[3]
    own = chat_in(Path(sys.argv[1]), Database())

    def count(event, details):
        global left
        left -= event == "open" or event.startswith(("os.", "subprocess."))
        is_write = event == "subprocess.Popen" or (event == "open" and details[2] & os.O_CREAT)
        if left < 0 and how == "kill":
            os._exit(9)
        if left < 0 and is_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    own.controller.loops.synced()
    if not own.state.ending.ended:
        sys.addaudithook(count)
        own.resume()
        while own.loop.active:
            own.write(f"{own.state.worktree.task}.txt", "work\n")
            own.reply(DONE)
