"""How the agent takes a turn, and how the person answers a pause."""

import re
import shlex
import subprocess

from tests.controller.sharing.moves import Actor
from tests.controller.sharing.project import CHECK, lines_in
from tests.support import DONE

BLOCKED = "I need the bank's key.\n\n<promise>BLOCKED</promise>"
_WAY_BACK = re.compile(r"To go back: git ([^\n.]+)")
_OPEN = re.compile(r"drop it with git (\w+ --abort)")
_TO_COMMIT = re.compile(r"(?:uncommitted ones in|would lack of|who was at work:) (.+?)\. [A-Z]")


class Agent(Actor):
    def work(self, message):
        way_back = _WAY_BACK.search(message)
        if way_back and self.dice.random() < 0.7:
            self.git(*shlex.split(way_back[1]))
        if "A check failed" in message:
            self._mend()
        moves = [self.dice.choice((self.edit, self.edit, self.create))]
        moves += [self.do_something] * self.dice.choice((0, 1, 1, 2, 3))
        self.dice.shuffle(moves)
        for move in moves:
            move()

    def try_for_a_gain(self):
        with self.editing("size", "a new size") as file:
            file.write_text(f"{100 - self.project.words_used + self.dice.choice((0, 50))}\n")

    def last_words(self, message, *, may_give_up):
        promise = self.dice.choice((DONE, DONE, DONE, BLOCKED, BLOCKED, "More to do."))
        if promise == BLOCKED and not may_give_up:
            promise = "More to do."
        if "commit message" in message and self.dice.random() < 0.7:
            return f"## Commit Message\nfeat: {self.new_name('task')}\n\n{promise}"
        return promise

    def _mend(self):
        ran = subprocess.run(CHECK.split(), cwd=self.root, capture_output=True, text=True)
        for path, text in sorted(lines_in(self.root)):
            if text in ran.stdout.splitlines():
                with self.editing(path, f"deletes {text}") as file:
                    file.write_text(re.sub(f"{text} ?\n", "", file.read_text()))


class Person(Actor):
    def answer(self, notice):
        """Does what the notice of a pause says. Returns whether to resume with `--accept`."""
        way_back = _WAY_BACK.search(notice)
        is_open = _OPEN.search(notice)
        to_commit = _TO_COMMIT.search(notice)
        if is_open and self.dice.random() < 0.5 and self.git(*is_open[1].split()):
            return False
        if is_open or "have conflicts" in notice:
            self.resolve()
        elif way_back:
            return self.dice.random() < 0.3 or not self.git(*shlex.split(way_back[1]))
        elif "a hook" in notice:
            self.project.install_hook("passes")
            (self.root / ".git/hooks/commit-msg").unlink(missing_ok=True)
        elif to_commit and ("yourself" in notice or self.dice.random() < 0.5):
            for path in to_commit[1].split(", "):
                self.git("add", "-f", path)
            self.git("commit", "-m", f"feat: {self.new_name('asked')}")
        return False
