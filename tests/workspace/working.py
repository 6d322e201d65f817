"""A person and an agent at work in one repository."""

import subprocess
import time

from autoloop.system.command import Terms
from autoloop.workspace import commits
from autoloop.workspace.checkpoints.taking import take
from tests.support import git
from tests.workspace.conftest import commit, write

PLAN = {"plan.md": lambda data: data.replace(b"[ ] one", b"[x] one")}


def text(**changed):
    """Twelve lines, as in `text(l3="mine")`."""
    return "".join(f"{changed.get(f'l{at}', f'line {at}')}\n" for at in range(12))


def pause():
    """Files' times move in steps of a few milliseconds."""
    time.sleep(0.012)


class Desk:
    def __init__(self, store, *, is_born=True):
        self.store, self.root, self.spans = store, store.root, []
        with (self.root / ".git/config").open("a") as config:
            config.write("[user]\nname = Pat\nemail = pat@example.invalid\n")
        if is_born:
            self.write({"a": text(), "b": text(), "plan.md": "- [ ] one\n\n- [ ] two\n"})
            commit(self.root)

    def git(self, line):
        return git(self.root, *line.split())

    def write(self, files):
        for name, data in files.items():
            (self.root / name).unlink() if data is None else write(self.root, name, data)

    def agent(self, *deeds):
        """Each is files to write, or a git command."""
        pause()
        before = take(self.store)
        pause()
        for deed in deeds:
            self.git(deed) if isinstance(deed, str) else self.write(deed)
        self.spans.append((before, take(self.store)))

    def commit(self, edits=None, *, back=False, seconds=20, message="One", **more):
        spans = [span[::-1] for span in reversed(self.spans)] if back else self.spans
        terms = Terms(self.root, seconds, "loop")
        return commits.commit(self.store, spans, message, "loop 1", edits or {}, terms, **more)

    def shown(self, name):
        command = ["git", "-C", self.root, "cat-file", "blob", name]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode()

    def status(self):
        return self.git("status --porcelain").splitlines()

    def hook(self, name, script):
        write(self.root, f".git/hooks/{name}", f"#!/bin/sh\n{script}\n", 0o755)
