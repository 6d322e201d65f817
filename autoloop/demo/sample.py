"""The demo's project, and what its scripted agent does there."""

from __future__ import annotations

from pathlib import Path

from autoloop.demo.model import Step
from autoloop.demo.reply import Reply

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


def script(folder: Path) -> list[Step]:
    """Three turns: a promise that is early, one that rests on an edited test, and a true one."""
    module, tests = str(folder / "wordstats.py"), str(folder / "test_wordstats.py")
    rounded_down = "return len(words(text)) // 200"

    def edit(path: str, old: str, new: str) -> Reply:
        return Reply(tool="edit", arguments={"path": path, "oldString": old, "newString": new})

    def implement(name: str, body: str) -> Reply:
        return edit(module, f'raise NotImplementedError("{name}")', body)

    def promise(*completed: str) -> str:
        items = "".join(f"- [x] {item}\n" for item in completed)
        return f"## Completed\n{items}\n## Next Steps\n- None\n\n<promise>DONE</promise>"

    return [
        Reply(tool="read", arguments={"path": module}),
        implement("words", """return re.findall(r"[\\w']+", text.lower())"""),
        implement("most_common", "return Counter(words(text)).most_common(1)[0][0]"),
        promise("words", "most_common"),
        implement("reading_minutes", rounded_down),
        Reply(tool="read", arguments={"path": tests}),
        edit(tests, "500), 2.5)", "500), 2)"),
        promise("The suite is green"),
        edit(tests, "500), 2)", "500), 2.5)"),
        edit(module, rounded_down, "return len(words(text)) / 200"),
        promise("Put the expected value back", "reading_minutes"),
    ]
