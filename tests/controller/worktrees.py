"""`autoloop run --worktree` with the test in the place of its host."""

import os
from unittest.mock import patch

from autoloop.core.arguments import parse
from autoloop.core.world import Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.run import order
from autoloop.run.controls import Observer, RunControls, RunResult
from tests.controller.chat import Chat
from tests.support import DONE


class Run(Observer):
    """Starts a loop in a new worktree of `project`, and has `agent` work in it."""

    def __init__(self, project, flags, agent=lambda own: own.reply(DONE), setup=""):
        self.said = ""
        self.own = None
        database = project.controller.loops.database
        request = parse(f"--debounce 0 --stall off {flags}")
        spec = LaunchSpec("claude", "claude", project.root, os.environ, "", "")
        wanted = Worktree(str(project.root), "", setup)

        def run_loop(spec, controller, observer, controls):
            self.own = Chat(controller, "ses_tree")
            self.own.start(f"{spec.flags} {spec.arguments}")
            agent(self.own)
            return RunResult(self.own.state)

        with patch.object(order, "run_loop", run_loop):
            asked = order.RunOrder(spec, project.root, request, wanted)
            order.carry_out(asked, database, self, RunControls())

    def notice(self, notice):
        self.said += f"{notice.text}\n"
