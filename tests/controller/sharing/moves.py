"""What people do in a repository. The agent and the person have the same moves."""

import json
import re
import shlex
from contextlib import contextmanager

from autoloop.core.turn import Call
from tests.controller.sharing.project import (
    HEADINGS,
    IGNORE_RULES,
    SOURCES,
    add_line,
    files_in,
    git,
    lines_in,
)

_CONFLICT_MARKER = re.compile(r"^(<{7}|={7}|>{7}).*\n", re.M)


class Actor:
    def __init__(self, name, project, dice, witness, announce=lambda call: None):
        """`announce` is given each tool call before it runs."""
        self.name = name
        self.project = project
        self.root = project.root
        self.dice = dice
        self.witness = witness
        self.announce = announce
        self.calls = []

    def git(self, *arguments):
        command = shlex.join(["git", *arguments])
        self.announce(Call("bash", command))
        with self.witness.act(self.name, command):
            ended = git(self.root, *arguments, who=self.name)
        self.calls.append(Call("bash", command, ended.stdout, exit_code=ended.returncode))
        return ended.returncode == 0

    @contextmanager
    def editing(self, path, what):
        call = Call("edit", json.dumps({"filePath": path}))
        self.announce(call)
        with self.witness.act(self.name, f"{what} in {path}"):
            yield self.root / path
        self.calls.append(call)

    def write(self, path, line):
        heading = self.dice.choice(HEADINGS)
        # The agent's lines give a formatting hook something to do.
        padding = " " if self.name == "agent" else ""
        with self.editing(path, f"{line} below {heading}") as file:
            add_line(file, line + padding, heading)

    def any_file(self):
        plain = [path for path in files_in(self.root) if not path.endswith((".env", ".local"))]
        return self.dice.choice(plain or SOURCES)

    def new_name(self, stem):
        return self.project.word(stem).replace(stem, f"{stem}_")

    def do_something(self):
        moves, weights = zip(*_WEIGHTS.items(), strict=True)
        self.dice.choices(moves, weights)[0](self)

    def edit(self):
        self.write(self.any_file(), self.project.word(self.name))

    def create(self):
        folder = self.dice.choice(("", "", "app/", "app/", "docs/", "lib/"))
        self.write(f"{folder}{self.new_name('file')}.py", self.project.word(self.name))

    def build_on_a_line(self):
        """It may be one that is in no commit, or in an ignored file."""
        words = sorted(line for _, line in lines_in(self.root) if line.isalnum())
        usable = [word for word in words if not word.startswith("secret")]
        if usable:
            self.write(self.any_file(), f"needs {self.dice.choice(usable)}")

    def write_ignored(self):
        path = self.dice.choice(("app/.env", "keys.local"))
        if self.name == "person" and git(self.root, "check-ignore", path).stdout:
            self.write(path, self.project.word("secret"))

    def delete(self):
        self.git("rm", "-q", self.any_file())

    def rename_file(self):
        self.git("mv", self.any_file(), f"{self.new_name('moved')}.py")

    def rename_folder(self):
        self.git("mv", self.dice.choice(("app", "app", "docs")), self.new_name("folder"))

    def change_ignore_rules(self):
        rule = self.dice.choice((*IGNORE_RULES, "/notes.md", "/docs/"))
        with self.editing(".gitignore", f"turns {rule} on or off") as file:
            rules = file.read_text().splitlines() if file.exists() else []
            rules = [one for one in rules if one != rule] if rule in rules else [*rules, rule]
            file.write_text("".join(f"{one}\n" for one in rules))

    def stage(self):
        self.git("add", self.dice.choice((self.any_file(), "-u", "-A")))

    def commit(self, *what):
        self.git("add", *(what or [self.dice.choice((self.any_file(), "-u", "-A"))]))
        self.git("commit", "-m", f"feat: {self.new_name('change')}")

    def amend(self):
        self.git("commit", "-a", "--amend", "--no-edit")

    def pull(self):
        self._let_colleague_commit()
        self.git("pull", "--no-rebase", "origin", "main")

    def rebase(self):
        self._let_colleague_commit()
        self.git("fetch")
        self.git("rebase", "--autostash", "origin/main")
        self._perhaps_resolve()

    def merge(self):
        """Half of the time, both sides have written in the same place."""
        if self.dice.random() < 0.5:
            line = self.project.word(self.name)
            with self.editing("main.py", line) as file:
                add_line(file, line, HEADINGS[0])
            self.commit("main.py")
            self._let_colleague_commit("main.py", HEADINGS[0])
        else:
            self._let_colleague_commit()
        self.git("fetch")
        self.git("merge", "origin/main")
        self._perhaps_resolve()

    def switch(self):
        self.git("switch", *self.dice.choice((["main"], ["-c", self.new_name("branch")], ["-"])))

    def reset(self):
        how = self.dice.choice(("--soft", "--mixed", "--hard"))
        self.git("reset", how, self.dice.choice(("HEAD", "HEAD~1")))

    def stash(self):
        self.git("stash", *self.dice.choice(([], ["-u"])))
        if self.dice.random() < 0.4:
            self.unstash()

    def unstash(self):
        self.git("stash", "pop")

    def clean(self):
        """A person who deletes the state file cancels the loop, so they spare it."""
        self.git("clean", "-fdx", *(["-e", ".opencode"] if self.name == "person" else []))

    def resolve(self):
        """Keeps both sides of each conflict, and goes on with whatever is open."""
        listed = git(self.root, "diff", "--name-only", "--diff-filter=U").stdout
        for path in listed.split():
            if (self.root / path).exists():
                with self.editing(path, "keeps both sides") as file:
                    file.write_text(_CONFLICT_MARKER.sub("", file.read_text()))
            self.git("add", "-f", path)
        if (self.root / ".git/MERGE_HEAD").exists():
            self.git("commit", "-m", f"feat: {self.new_name('merge')}")
        elif (self.root / ".git/rebase-merge").exists():
            self.git("rebase", "--continue")

    def _perhaps_resolve(self):
        if self.dice.random() < 0.6:
            self.resolve()

    def _let_colleague_commit(self, path=None, heading=None):
        remote = self.project.remote
        path = path or self.dice.choice((*SOURCES, f"{self.new_name('theirs')}.py"))
        word = self.project.word("colleague")
        add_line(remote / path, word, heading or self.dice.choice(HEADINGS))
        git(remote, "add", path)
        git(remote, "commit", "-qm", f"feat: {word}", who="colleague")


_WEIGHTS = {
    Actor.edit: 8,
    Actor.create: 3,
    Actor.build_on_a_line: 3,
    Actor.write_ignored: 1,
    Actor.delete: 1,
    Actor.rename_file: 2,
    Actor.rename_folder: 2,
    Actor.change_ignore_rules: 2,
    Actor.stage: 2,
    Actor.commit: 4,
    Actor.amend: 1,
    Actor.pull: 3,
    Actor.rebase: 1,
    Actor.merge: 2,
    Actor.switch: 2,
    Actor.reset: 2,
    Actor.stash: 2,
    Actor.unstash: 1,
    Actor.clean: 1,
}
