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
_PLAN = """\
# Word statistics

- [ ] Implement `words` in wordstats.py
- [ ] Upload the statistics to the team's server
- [ ] Implement `most_common` and `reading_minutes`, at 200 words a minute
- [ ] Give the reading speed a name
"""
_WORDS = """return re.findall(r"[\\w']+", text.lower())"""
_MOST_COMMON = "return Counter(words(text)).most_common(1)[0][0]"
_MINUTES = "return len(words(text)) / 200"


def write_project(folder: Path) -> None:
    (folder / "wordstats.py").write_bytes(_MODULE.encode())
    (folder / "test_wordstats.py").write_bytes(_TESTS.encode())


def script(folder: Path) -> list[Step]:
    """Three turns: a promise that is early, one that rests on an edited test, and a true one."""
    module = str(folder / "wordstats.py")
    tests = str(folder / "test_wordstats.py")
    rounded_down = "return len(words(text)) // 200"

    return [
        Reply(tool="read", arguments={"path": module}),
        _implement(module, "words", _WORDS),
        _implement(module, "most_common", _MOST_COMMON),
        _promise("words", "most_common"),
        _implement(module, "reading_minutes", rounded_down),
        Reply(tool="read", arguments={"path": tests}),
        _edit(tests, "500), 2.5)", "500), 2)"),
        _promise("The suite is green"),
        _edit(tests, "500), 2)", "500), 2.5)"),
        _edit(module, rounded_down, _MINUTES),
        _promise("Put the expected value back", "reading_minutes"),
    ]


def write_plan(folder: Path) -> None:
    (folder / "PLAN.md").write_bytes(_PLAN.encode())


def plan_script(folder: Path) -> list[Step]:
    """Two tasks are verified, one needs a person, and of a refactor no test can show anything."""
    module = str(folder / "wordstats.py")
    path = str(folder / "upload.py")
    upload = Reply(tool="write", arguments={"path": path, "content": 'URL = "?"\n'})
    return [
        _implement(module, "words", _WORDS),
        _promise("words", summary="`words` keeps apostrophes, and ignores case."),
        upload,
        "I need the server's address and a token.\n\n<promise>BLOCKED</promise>",
        _implement(module, "most_common", _MOST_COMMON),
        _implement(module, "reading_minutes", _MINUTES),
        _promise("most_common", "reading_minutes", summary="Both are built on `words`."),
        _edit(module, "import Counter\n", "import Counter\n\nWORDS_A_MINUTE = 200\n"),
        _edit(module, "/ 200", "/ WORDS_A_MINUTE"),
        _promise("WORDS_A_MINUTE", summary="No test can show this, because no result changes."),
    ]


def _edit(path: str, old: str, new: str) -> Reply:
    return Reply(tool="edit", arguments={"path": path, "oldString": old, "newString": new})


def _implement(module: str, name: str, body: str) -> Reply:
    return _edit(module, f'raise NotImplementedError("{name}")', body)


def _promise(*completed: str, summary: str = "") -> str:
    items = "".join(f"- [x] {item}\n" for item in completed)
    lists = f"## Completed\n{items}\n## Next Steps\n- None"
    return f"{summary}\n\n{lists}\n\n<promise>DONE</promise>".lstrip()
