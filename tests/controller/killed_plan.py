"""Works through a plan as a host would, and dies at the nth thing that it does to the disk."""

import os
import sys
from pathlib import Path

from autoloop.controller.controller import Controller
from autoloop.store import disk
from autoloop.store.database import Database
from autoloop.verify import cheats, closing, replay  # noqa: F401 (or imports would use the steps up)
from tests.controller.chat import Chat
from tests.support import DONE

disk.SAVE_SECONDS = 0
chat, left = Chat(Controller(Path(sys.argv[1]), Database()), "ses_a"), int(sys.argv[2])


def count(event, _):
    global left
    left -= event == "open" or event.startswith(("os.", "subprocess."))
    if left < 0:
        os._exit(9)


sys.addaudithook(count)
loops = chat.controller.loops
if not (loops.synced() or loops.unknown_files()):
    chat.start("--plan PLAN.md --debounce 0 --stall off")
elif not (chat.state and chat.loop.reason == "set-aside"):
    chat.resume(accept=True)
while chat.loop.active:
    name = chat.state.work.attempt.task.id
    chat.write(f"{name}.txt", f"the work of {name}\n")
    chat.reply("<promise>BLOCKED</promise>" if name == "T2" else DONE)
