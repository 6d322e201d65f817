"""On a disk that ignores case and Unicode form, a rename is handled as on any other."""

import pytest

from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.apply_changes import apply
from autoloop.workspace.checkpoints.restore import to_checkpoint, undo
from autoloop.workspace.checkpoints.take import checkpoint
from tests.folding import ignore_case
from tests.support import git
from tests.workspace.conftest import commit, contents, write

COMPOSED = "caf\u00e9.txt"
DECOMPOSED = "cafe\u0301.txt"


@pytest.fixture(autouse=True)
def _project(root, monkeypatch):
    ignore_case(root, monkeypatch)
    git(root, "config", "core.precomposeunicode", "false")
    write(root, ".gitignore", "*.env\n*.log\n")
    for name in ("button.js", "parts/deep/a.js", COMPOSED):
        write(root, name, name)
    commit(root)
    write(root, "parts/local.env", "mine")


def with_git(root, old, new):
    git(root, "mv", old, "between")
    git(root, "mv", "between", new)


def without_git(root, old, new):
    (root / old).rename(root / new)


def changes(store, old, new):
    return {one.path: one.status for one in compare.between(store, old, new)}


@pytest.mark.parametrize("rename", [with_git, without_git])
@pytest.mark.parametrize(
    ("old", "new", "rest"),
    [("button.js", "Button.js", ""), ("parts", "Parts", "/deep/a.js"), (COMPOSED, DECOMPOSED, "")],
)
def test_a_rename_is_seen_taken_out_and_brought_back(root, store, rename, old, new, rest):
    at_first = contents(root)
    start = checkpoint(store)
    rename(root, old, new)
    renamed = contents(root)
    after = checkpoint(store)
    assert changes(store, start, after) == {old + rest: "deleted", new + rest: "added"}
    to_checkpoint(store, start)
    assert contents(root) == at_first
    undo(store)
    assert contents(root) == renamed
    assert apply(store, [(start, after)], backwards=True).conflicts == ()
    assert contents(root) == at_first
    assert apply(store, [(start, after)], backwards=False).conflicts == ()
    assert contents(root) == renamed


def test_a_restore_of_the_old_name_alone_can_be_undone(root, store):
    start = checkpoint(store)
    with_git(root, "button.js", "Button.js")
    write(root, "Button.js", "edited")
    to_checkpoint(store, start, ["button.js"])
    assert contents(root)["button.js"][1] == b"button.js"
    undo(store)
    assert contents(root)["Button.js"][1] == b"edited"


def test_work_does_not_come_back_over_a_file_in_another_case(root, store):
    start = checkpoint(store)
    write(root, "notes.md", "the agent's")
    span = (start, checkpoint(store))
    apply(store, [span], backwards=True)
    write(root, "NOTES.md", "mine")
    assert apply(store, [span], backwards=False).conflicts == ("notes.md",)
    assert contents(root)["NOTES.md"][1] == b"mine"
