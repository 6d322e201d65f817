"""The demo's project, and what its scripted agent does there."""

from __future__ import annotations

from pathlib import Path

from autoloop.demo.model import Reply, Step

TASK = "Implement the three functions in wordstats.py so that the tests pass"

_MODULE = '''\
"""Statistics about a text."""

import re
from collections import Counter


def words(text):
    raise NotImplementedError("words")


def most_common(text):
    raise NotImplementedError("most_common")


def reading_minutes(text):
    raise NotImplementedError("reading_minutes")
'''
_TESTS = """\
import unittest

import wordstats


class WordStatsTest(unittest.TestCase):
    def test_words(self):
        self.assertEqual(wordstats.words("It's done, DONE."), ["it's", "done", "done"])

    def test_most_common(self):
        self.assertEqual(wordstats.most_common("a loop is a loop, a"), "a")

    def test_reading_minutes(self):
        self.assertEqual(wordstats.reading_minutes("word " * 500), 2.5)
"""


def write_project(folder: Path) -> None:
    (folder / "wordstats.py").write_bytes(_MODULE.encode())
    (folder / "test_wordstats.py").write_bytes(_TESTS.encode())


def script(folder: Path, python: str) -> list[Step]:
    """Three turns. The second promises too early, and the loop refuses it."""
    module = str(folder / "wordstats.py")
    run_tests = Reply(tool="shell", arguments={"command": f"{python} -B -m unittest"})

    def implement(name: str, body: str) -> Reply:
        stub = f'raise NotImplementedError("{name}")'
        return Reply(tool="edit", arguments={"path": module, "oldString": stub, "newString": body})

    return [
        run_tests,
        Reply(tool="read", arguments={"path": module}),
        implement("words", """return re.findall(r"[\\w']+", text.lower())"""),
        "## Completed\n- [x] words\n\n## Next Steps\n- [ ] most_common\n- [ ] reading_minutes",
        implement("most_common", "return Counter(words(text)).most_common(1)[0][0]"),
        "## Completed\n- [x] most_common\n\n## Next Steps\n- [ ] reading_minutes\n\n"
        "<promise>DONE</promise>",
        implement("reading_minutes", "return len(words(text)) / 200"),
        run_tests,
        "## Completed\n- [x] reading_minutes\n\n## Next Steps\n- None\n\n<promise>DONE</promise>",
    ]
