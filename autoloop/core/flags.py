"""Finds the flags before and after a task."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from urllib.parse import unquote as unescape

from autoloop.core.errors import UsageError
from autoloop.core.settings import FLAGS, GOAL_FILE, NAMES, Setting, letters
from autoloop.core.text import nearest, one_line

QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_FLAG = re.compile(r"(--?|[–—])([A-Za-z][\w-]*)(?:=(.*))?")
# No run of flags is longer, and looking further would make a long task slow to read.
_TRAILING_WORDS = 200

# Those of `autoloop run` that would be missed if they were taken for text.
_RUN_FLAGS = ("model", "host", "agent", "resume", "session", "accept", "detach", "worktree", "jobs")
_NAMED = re.compile(rf"""(?<![^\s,;({"".join(QUOTES.values())}])(?:--|[–—])([A-Za-z][\w-]*)""")
_CODE = re.compile(r"(?<!`)(`{1,9})(?!`).{1,5000}?(?<!`)\1(?!`)", re.S)
# A slip in a shorter name is as likely another program's flag.
_DISTINCT_LENGTH = 5
_ESCAPED = "%:"
_NAMES = NAMES | {GOAL_FILE.name: GOAL_FILE}

TypedWord = re.Match[str]


@dataclass(frozen=True)
class Flag:
    name: str
    # None for a flag that was given no value.
    text: str | None
    # The index of the word after it.
    end: int = 0
    is_quoted: bool = False

    def read(self) -> tuple[Setting, Any]:
        """Refuses a near spelling of a flag, or a bad value."""
        setting = FLAGS.get(self.name)
        if not setting:
            meant = _NAMES[nearest(letters(self.name.lstrip("–—")), _NAMES) or ""].flags[0]
            raise UsageError(
                f"{self.name} is not a flag. Did you mean {meant}? "
                "If it is part of the task, put the task in quotes."
            )
        if self.text is None and setting.metavar:
            raise UsageError(f"{self.name} needs a value: {self.name} {setting.metavar}")
        value = flag_value(self.name, "true" if self.text is None else self.text)
        if (self.name, value) == ("--max-iterations", 0):
            raise UsageError(
                "--max-iterations 0 means no limit to ralph-loop, and no continuation here. "
                "Write --max unlimited, or --max 0."
            )
        return setting, value


def words_of(text: str) -> list[TypedWord]:
    """A backslash that continues a line, as in a shell script, is no word."""
    return list(re.finditer(r"(?!\\\n)\S+", text))


def flag_value(flag: str, text: str) -> Any:
    try:
        value = FLAGS[flag].parse(text.strip())
    except ValueError as expected:
        found = f", not {one_line(text, 40)}" if text else ""
        raise UsageError(f"{flag} needs {expected}{found}.") from None
    return (value,) if FLAGS[flag].repeats else value


def escape(value: str) -> str:
    """Any value as one word. Typed quotes have no escapes, so that a command stays as typed."""
    return _ESCAPED + quote(value, safe="")


def leading(words: Sequence[TypedWord], at: int = 0, *, for_set: bool = False) -> list[Flag]:
    """The run of flags that begins at a word. Near spellings count, so that they can be refused.

    `set` also has `--task` and `--model`, and takes a value after a switch.
    """
    found = []
    while at < len(words) and (match := _FLAG.fullmatch(words[at][0])):
        name = match[1] + match[2]
        setting = FLAGS.get(name) or _NAMES.get(nearest(letters(match[2]), _NAMES) or "")
        is_sets_own = for_set and name in ("--task", "--model")
        if not is_sets_own and (match[2] in _RUN_FLAGS or not setting):
            break
        has_next = at + 1 < len(words) and not _FLAG.fullmatch(words[at + 1][0])
        if match[3] is not None:
            text, at = _value(words, at, words[at].start() + match.start(3))
        elif has_next and (for_set or (setting and setting.metavar)):
            text, at = _value(words, at + 1, words[at + 1].start())
        else:
            text = None
            at = at + 1
        found.append(Flag(name, text, at, words[at - 1][0][-1] in QUOTES.values()))
    return found


def trailing(words: Sequence[TypedWord]) -> tuple[int, list[Flag]]:
    """The run of flags that ends the words, and how many words come before it."""
    for start in range(max(1, len(words) - _TRAILING_WORDS), len(words)):
        found = leading(words, start)
        if found and found[-1].end == len(words):
            return start, found
    return len(words), []


def refuse_strays(task: str) -> None:
    """For a task with no quotes round it. Only in backticks is one of our flags plainly text."""
    prose = _CODE.sub(" ", task) if "--" in task else task
    for match in _NAMED.finditer(prose):
        if match[1] in _RUN_FLAGS:
            fix = "It is a flag of autoloop run: here the session's own settings count."
        elif _is_ours(match[1]):
            fix = "Flags go before or after the whole task, and a value with spaces needs quotes."
        else:
            continue
        raise UsageError(
            f"{match[0]} would become part of the task. {fix} "
            "If it is only text, put the whole task in quotes."
        )


def quoted_task(text: str) -> str | None:
    """As `unquote`, unless the first quote may as well end before one of our flags."""
    inner = unquote(text)
    if inner is None:
        return None
    after_quotes = re.findall(rf"{text[-1]}\s+(?:--|[–—])([A-Za-z][\w-]*)", inner)
    return None if any(map(_is_ours, after_quotes)) else inner


def _is_ours(name: str) -> bool:
    name = letters(name)
    return name in _NAMES or (len(name) >= _DISTINCT_LENGTH and bool(nearest(name, _NAMES)))


def unquote(text: str) -> str | None:
    """What lies inside one pair of quotes round the whole text, if there is such a pair."""
    if len(text) < 2 or QUOTES.get(text[0]) != text[-1]:
        return None
    inner = text[1:-1]
    # In `"a" and "b"` the first inner quote closes a word; in `"fix "a" now"` it opens one.
    closing = re.escape(text[-1])
    first = re.search(rf"(?<!\w){closing}|{closing}(?!\w)", inner)
    if first and first.start() and inner[first.start() - 1] not in " \t\n([{=:\\":
        reopens = text[0] in inner[first.end() :] and text[0] not in inner[: first.start()]
        return None if reopens else inner
    return inner


def _value(words: Sequence[TypedWord], at: int, start: int) -> tuple[str, int]:
    """The value that begins in a word, and the index of the word after it."""
    source = words[at].string
    closing = QUOTES.get(source[start : start + 1])
    if closing:
        quotes = 0
        for end in range(at, len(words)):
            text = source[max(start, words[end].start()) : words[end].end()]
            quotes += text.count(closing) if closing == '"' else 0
            if text.endswith(closing) and words[end].end() - start > 1 and quotes % 2 == 0:
                return source[start + 1 : words[end].end() - 1], end + 1
    text = source[start : words[at].end()]
    return unescape(text.removeprefix(_ESCAPED)) if text.startswith(_ESCAPED) else text, at + 1
