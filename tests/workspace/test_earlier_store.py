"""A store that the release before the ledger of ignored files wrote opens whole.

In it an agent changed src/a, deleted b and un-ignored .env. It then wrote `aside`, which was taken
out again in a way that can be undone.
"""

import zipfile
from pathlib import Path

import pytest

from autoloop.workspace import ignored_files
from autoloop.workspace.checkpoints import compare
from autoloop.workspace.checkpoints.apply_changes import apply
from autoloop.workspace.checkpoints.restore import to_checkpoint, undo
from autoloop.workspace.checkpoints.take import checkpoint
from tests.workspace.conftest import contents, write

START = "c041d24e7d20"
WORKED = "cb5e85b95a6e"
SET_ASIDE = "cbc2584cb277"


@pytest.fixture(autouse=True)
def _as_it_was_left(root, store):
    with zipfile.ZipFile(Path(__file__).with_name("earlier_store.zip")) as archive:
        archive.extractall(store.folder)
    files = {
        ".gitignore": "lib/\n",
        "src/a": "two\n",
        ".env": "KEY=only copy\n",
        "lib/mine": "mine\n",
    }
    for name, text in files.items():
        write(root, name, text, 0o644)
    for folder in ("src", "lib"):
        (root / folder).chmod(0o755)


def test_the_same_files_keep_their_checkpoints_name(store):
    assert checkpoint(store) == WORKED


def test_a_restore_still_spares_an_ignored_file_that_its_checkpoints_hold(root, store):
    to_checkpoint(store, START)
    found = contents(root)
    assert found["src/a"] == ("0o644", b"one\n")
    assert found["b"] == ("0o600", b"gone\n")
    assert found[".env"] == ("0o644", b"KEY=only copy\n")


def test_its_set_aside_work_comes_back(root, store):
    apply(store, [(WORKED, SET_ASIDE)], backwards=False)
    assert (root / "aside").read_text() == "set aside\n"


def test_its_last_restore_can_be_undone(root, store):
    undo(store)
    assert (root / "aside").read_text() == "set aside\n"


def test_what_git_ignores_is_the_persons_from_now_on(root, store):
    ignored_files.note(store)
    (root / "lib").rename(root / "shown")
    assert compare.between(store, WORKED, checkpoint(store)) == []
    assert ignored_files.exposed(store) == {"shown/mine": "lib/mine"}
