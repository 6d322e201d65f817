"""A small real project, in which a test plays the agent."""

import shlex
import subprocess
import sys

from autoloop.core.evidence import Check, Result
from autoloop.proof import checks, replay
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.checkpoints.take import checkpoint
from tests.support import edit, git, new_repository

PYTHON = (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([sys.executable])
PYTEST = f"{PYTHON} -B -m pytest -q -p no:cacheprovider"
# It starts in a fraction of pytest's time.
UNITTEST = f"{PYTHON} -B -S -m unittest"

BROKEN = "def area(w, h):\n    return w + h\n\n\ndef edge(w, h):\n    return 2 * (w + h)\n"
SOUND = BROKEN.replace("return w + h", "return w * h")
TESTS = """\
import unittest

import plot


class Plots(unittest.TestCase):
    def test_area(self):
        self.assertEqual(plot.area(3, 4), 12)

    def test_edge(self):
        self.assertEqual(plot.edge(5, 6), 22)
"""


class Project:
    def __init__(self, folder, files, check=UNITTEST):
        self.root = new_repository(folder / "project")
        self.store = Store(folder / "store", self.root)
        # The plugins that this suite needs would only slow the start of each pytest in here.
        self.terms = CommandOptions(
            self.root, 120, variables={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        )
        self.check = check if isinstance(check, Check) else Check(check)
        self.write({".gitignore": "__pycache__/\n", **files})

    def begin(self):
        self.start = checkpoint(self.store)
        return self

    def commit(self):
        git(self.root, "add", "-A")
        git(self.root, "commit", "-qm", "Start")

    def write(self, files):
        """None deletes a file, and a pair replaces text in it."""
        for name, text in files.items():
            if text is None:
                (self.root / name).unlink()
            elif isinstance(text, tuple):
                edit(self.root / name, *text)
            else:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_bytes(text.encode())
        return self

    def run(self):
        return checks.run(self.check, self.terms)

    def claim(self, *, had_passed=False, task="Do it.", stakes=()):
        baseline = (Result(self.check),) if had_passed else ()
        now = checkpoint(self.store)
        return replay.Claim(
            self.store, self.start, now, task, (self.check,), baseline, frozenset(stakes)
        )

    def weigh(self, **terms):
        return replay.weigh(self.claim(**terms), self.terms)

    def is_touched(self):
        return replay.edits_tests_or_settings(
            self.store, self.start, checkpoint(self.store), [self.check]
        )


def said(findings):
    return [finding.key.partition(" (edit ")[0] for finding in findings]
