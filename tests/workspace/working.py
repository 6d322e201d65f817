"""A person and an agent at work in one repository."""

import subprocess
from dataclasses import replace

from autoloop.core.attempt import Attempt, Closing, During, Stretch, TaskName
from autoloop.core.evidence import Check
from autoloop.core.turn import Call
from autoloop.loop.attempts import CloseAttempt
from autoloop.modes.plan.closing import CloseTask, PlanFile
from autoloop.system.command import CommandOptions
from autoloop.workspace.attempts import position, tool_calls
from tests.support import git
from tests.workspace.conftest import commit, write

PLAN = "- [ ] T1 one\n\n- [ ] T2 two\n"


def text(**changed):
    """Twelve lines, as in `text(l3="mine")`."""
    return "".join(f"{changed.get(f'l{at}', f'line {at}')}\n" for at in range(12))


class Desk:
    """A repository with one attempt. `write` and `git` act as the person, outside its turns."""

    def __init__(self, store, *, is_born=True):
        self.store = store
        self.root = store.root
        self.attempt = Attempt(TaskName("T1", "T1", "one"), "", "loop 1")
        with (self.root / ".git/config").open("a") as config:
            config.write("[user]\nname = Pat\nemail = pat@example.invalid\n")
        if is_born:
            self.write({"a": text(), "b": text(), "plan.md": PLAN})
            commit(self.root)

    def git(self, line):
        return git(self.root, *line.split())

    def write(self, files):
        for name, data in files.items():
            if data is None:
                (self.root / name).unlink()
            else:
                write(self.root, name, data)

    @property
    def spans(self):
        return list(self.attempt.spans)

    def agent(self, *deeds):
        """One turn. Each deed is files to write, a git command, or a function to call."""
        before = position.checkpoint(self.store)
        if self.attempt.head is None:
            self.attempt = replace(self.attempt, head=before.position.head)
        for deed in deeds:
            if isinstance(deed, str):
                tool_calls.add(self.store, [Call("shell", f"git {deed}", self.git(deed))])
            elif callable(deed):
                deed()
            else:
                self.write(deed)
        after = position.checkpoint(self.store)
        turn = Stretch(During.TURN, before.name, after.name, before.position, after.position)
        self.attempt = self.attempt.with_stretch(turn)

    def closing(self, *, is_kept=True, ticks=False, message="One", check="", seconds=20):
        """Returns the effect that closes the attempt."""
        latest = position.checkpoint(self.store).name
        passed = (Check(check),) if check else ()
        closing = Closing(
            self.attempt, is_kept, latest, commits=True, message=message, passed=passed
        )
        if not ticks:
            return CloseAttempt(0, "", self.store, closing, seconds, "loop")
        now = (self.root / "plan.md").read_text()
        plan = PlanFile("plan.md", now, now, is_as_it_began=True)
        return CloseTask(0, "", self.store, closing, seconds, "loop", plan)

    def close(self, effect):
        return effect.close(CommandOptions(self.root, effect.seconds, effect.token))

    def keep(self, **more):
        return self.close(self.closing(**more))

    def discard(self):
        return self.keep(is_kept=False)

    def shown(self, name):
        command = ["git", "-C", self.root, "cat-file", "blob", name]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode()

    def status(self):
        return self.git("status --porcelain").splitlines()

    def hook(self, name, script):
        write(self.root, f".git/hooks/{name}", f"#!/bin/sh\n{script}\n", 0o755)
