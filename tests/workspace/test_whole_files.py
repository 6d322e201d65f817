"""A file that is put back is the old one or the new, whatever cuts the restore off."""

import subprocess
import sys

import pytest

from autoloop.workspace.checkpoints.apply_changes import apply
from autoloop.workspace.checkpoints.take import checkpoint
from tests.workspace.conftest import contents, write

TAKE_OUT = """
import os, resource, signal, sys
from pathlib import Path
from autoloop.workspace.checkpoints import apply_changes, store
folder, root, before, after, is_killed = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if is_killed:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
apply_changes.apply(store.Store(Path(folder), Path(root)), [(before, after)], backwards=True)
"""


@pytest.mark.parametrize("is_killed", ["", "killed"], ids=["disk full", "killed in mid-write"])
def test_a_file_is_replaced_whole_or_not_at_all(root, store, is_killed):
    file = write(root, "src/long", "line\n" * 40_000, 0o640)
    at_first = contents(root)
    before = checkpoint(store)
    file.write_text("the agent's")
    after = checkpoint(store)

    command = [sys.executable, "-B", "-c", TAKE_OUT, store.folder, root, before, after, is_killed]
    assert subprocess.run(command, capture_output=True).returncode != 0
    assert file.read_text() == "the agent's"
    assert checkpoint(store) == after
    assert [*contents(root)] == ["src/long"]

    assert apply(store, [(before, after)], backwards=True).conflicts == ()
    assert contents(root) == at_first
