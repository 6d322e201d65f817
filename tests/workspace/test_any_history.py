"""Random edits, git commands and kills: every checkpoint comes back exactly."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.restore import to_checkpoint, undo
from autoloop.workspace.checkpoints.take import checkpoint
from tests.support import git, new_repository
from tests.workspace.conftest import commit, contents, write

NAMES = ("a", "b.txt", "d", "d/a", "d/e", "d/e/f g", "é", "inner/a", "inner/d/b.txt", "-x")
GIT = (
    *("add -A", "commit -qam x", "reset -q --hard", "reset -q --hard HEAD~", "clean -qfdx"),
    *("stash -qu", "stash pop -q", "gc -q --prune=now", "checkout -qB other", "rm -rq --cached d"),
)
# Dies without a word at the nth thing that it does to a file or a process.
KILLED = """
import os, sys
from pathlib import Path
from autoloop.workspace.checkpoints import restore, store, take
folder, root, steps, action = sys.argv[1:]
left = int(steps)
def count(event, _):
    global left
    if event == "open" or event.startswith(("os.", "subprocess.")):
        left -= 1
    if left < 0:
        os._exit(9)
sys.addaudithook(count)
mine = store.Store(Path(folder), Path(root))
if action == "take":
    take.checkpoint(mine)
else:
    restore.to_checkpoint(mine, action)
"""


def clear(root, name):
    """Makes room for a file, whatever stands at or above its place."""
    for up in reversed((root / name).relative_to(root).parents[:-1]):
        if (root / up).is_symlink() or (root / up).is_file():
            (root / up).unlink()
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    return path


def act(root, dice):
    name = dice.choice(NAMES)
    present = sorted(contents(root))
    match dice.choice(("write", "write", "edit", "delete", "rename", "mode", "link", "git", "git")):
        case "write":
            clear(root, name).write_bytes(dice.choice((b"", b"1\r\n", b"2\n\n", dice.randbytes(3))))
        case "link":
            clear(root, name).symlink_to(dice.choice(("d", "a", "nowhere")))
        case "git":
            with suppress(subprocess.CalledProcessError):
                git(dice.choice((root, root, root / "inner")), *dice.choice(GIT).split())
        case action if present:
            old = root / dice.choice(present)
            if old.is_symlink():
                return
            if action == "edit":
                old.write_bytes(dice.randbytes(3))
            elif action == "mode":
                old.chmod(dice.choice((0o600, 0o644, 0o755, 0o750)))
            else:
                aside = old.replace(root.parent / "aside")
                if action == "rename":
                    aside.replace(clear(root, name))


def killed(store, dice, action):
    """Takes or restores a checkpoint in a process that may die, and returns whether it did."""
    steps = dice.randrange(30 if action == "take" else 90)
    arguments = [store.folder, store.root, str(steps), action]
    code = subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode
    assert code in (0, 9)
    return code == 9


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_every_checkpoint_is_restored_exactly(root, store, seed, monkeypatch):
    dice = random.Random(seed)
    taken = []
    monkeypatch.setattr(take, "LEAST_FILES_TO_REUSE", 1000 if seed % 2 else 0)
    write(root, ".gitattributes", "*.txt text\n")
    write(root, "b.txt", "1\r\n")
    write(root, "d/a", "x")
    commit(root)
    write(new_repository(root / "inner"), "a", "y")
    commit(root / "inner")
    for _ in range(10):
        taken.append((checkpoint(store), contents(root)))
        for _ in range(dice.randrange(1, 6)):
            act(root, dice)
        if dice.random() < 0.2:
            killed(store, dice, "take")

    dice.shuffle(taken)
    for number, (name, files) in enumerate(taken):
        present = contents(root)
        if number < 3 and killed(store, dice, name) and contents(root) != present:
            if dice.random() < 0.5:
                to_checkpoint(store, name)
            undo(store)
            assert contents(root) == present
        to_checkpoint(store, name)
        assert contents(root) == files
