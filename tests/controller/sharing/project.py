"""A repository with a check, a score, hooks and a colleague.

Each line that anyone writes is one word that is never used again and names its writer, such as
`person12`. A line `needs person12` makes the check fail in a tree that lacks that line.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

BRANCH = "feature"
TASKS = ("T1", "T2", "T3")
# Lines are written below these headings, which lie far enough apart for git to merge.
HEADINGS = ("# top", "# middle", "# end")
SOURCES = ("app/cart.py", "app/shop.py", "docs/guide.md", "main.py")
IGNORE_RULES = ("/app/.env", "*.local", "/lib/")
CHECK = "sh check.sh"
SCORE = "cat size"
WRITTEN = re.compile(r"(?:needs )?(?:person|agent|colleague|secret)\d+")

_CHECK_SCRIPT = """\
grep -rh --exclude-dir=.git --exclude-dir=.opencode '[0-9] *$' . | awk '
  $1 == "needs" { needed[$2] } { there[$1] }
  END { for (word in needed) if (!(word in there)) { print "needs " word; code = 1 }; exit code }'
"""
# In a commit of autoloop's it waits for as long as the file `hold` is there.
_WAIT = """\
if [ -z "$ACTOR" ] && [ -e ../hold ]; then
  : > ../held; while [ -e ../hold ]; do sleep 0.01; done
fi
"""
_STAGED = "git diff --cached --name-only --diff-filter=AM --no-renames"
_FORMAT = f"""ugly=$({_STAGED} | xargs grep -ls ' $' /dev/null)
[ -z "$ugly" ] || perl -pi -e 's/ +$//' $ugly
"""
HOOKS = {
    "passes": ("pre-commit", ""),
    "refuses": ("pre-commit", '[ -n "$ACTOR" ] || { echo "Not today."; exit 1; }'),
    "formats": ("pre-commit", _FORMAT),
    "formats and refuses": ("pre-commit", _FORMAT + '[ -z "$ugly" ]'),
    "formats and stages": ("pre-commit", _FORMAT + f"{_STAGED} | xargs git add --"),
    "stages all": ("pre-commit", "git add -A"),
    "wants a type": ("commit-msg", """grep -q '^feat: ' "$1" || { echo "No type."; exit 1; }"""),
}
STAGING_HOOKS = ("formats and stages", "stages all")


def git(folder, *arguments, who="person"):
    """A command may fail, as it does for people."""
    environment = os.environ | {"ACTOR": who, "GIT_EDITOR": ":"}
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": who, f"GIT_{role}_EMAIL": f"{who}@example.invalid"}
    return subprocess.run(
        ["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


@dataclass
class Project:
    folder: Path
    words_used: int = 0

    @property
    def root(self):
        return self.folder / "project"

    @property
    def remote(self):
        return self.folder / "colleague"

    def word(self, writer):
        self.words_used += 1
        return f"{writer}{self.words_used}"

    def create(self):
        """The person is on a branch of a clone, with some work that is in no commit."""
        for path in SOURCES:
            add_line(self.remote / path, self.word("colleague"), HEADINGS[0])
        plan = "".join(f"- [ ] {task} Step\n" for task in TASKS)
        (self.remote / "PLAN.md").write_text(plan)
        (self.remote / "check.sh").write_text(_CHECK_SCRIPT)
        (self.remote / "size").write_text("100\n")
        (self.remote / ".gitignore").write_text("".join(f"{rule}\n" for rule in IGNORE_RULES))
        git(self.remote, "init", "-q", "--template=", "--initial-branch=main")
        git(self.remote, "add", "-A")
        git(self.remote, "commit", "-qm", "feat: begin", who="colleague")
        settings = ("user.name=autoloop", "user.email=a@example.invalid", "maintenance.auto=false")
        options = [f"--config={setting}" for setting in settings]
        git(self.folder, "clone", "-q", "--template=", *options, self.remote, self.root)
        git(self.root, "switch", "-qc", BRANCH)
        add_line(self.root / "app/.env", self.word("secret"), HEADINGS[0])
        add_line(self.root / "notes.md", self.word("person"), HEADINGS[0])

    def install_hook(self, kind):
        name, script = HOOKS[kind]
        path = self.root / ".git/hooks" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{_WAIT}{script}\n")
        path.chmod(0o755)


def add_line(path, line, heading):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = path.read_text() if path.exists() else _blank(path.name)
    path.write_text(text.replace(f"{heading}\n", f"{heading}\n{line}\n", 1))


def _blank(name):
    return "".join(f"{one}\n{one} of {name}\n{one} of {name}, again\n" for one in HEADINGS)


def files_in(root):
    """All in the work tree that people write lines in, whether git ignores them or not."""
    found = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = set(subfolders) - {".git", ".opencode"}
        found += [Path(folder, name).relative_to(root).as_posix() for name in names]
    return sorted(set(found) - {"PLAN.md", "check.sh", "size", ".gitignore"})


def lines_in(root):
    """Each written line, as its path and its text."""
    return {
        (path, line.strip())
        for path in files_in(root)
        for line in (root / path).read_text().splitlines()
        if WRITTEN.fullmatch(line.strip())
    }
