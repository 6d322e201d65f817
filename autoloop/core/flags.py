"""Finds the flags before and after a task, in text that no shell has split."""

from __future__ import annotations

import re
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

from autoloop.core.errors import UsageError
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.settings import FLAGS, GOAL_FILE, NAMES, Setting, letters
from autoloop.core.text import nearest, one_line

# Each opening quote, with the one that closes it.
QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}

# A backslash that continues a line, as in a shell script, is no word.
_WORD = lazy_regex(r"(?!\\\n)\S+")
# A whole word that is a flag. An editor may have made a long dash of its two hyphens.
_FLAG = lazy_regex(r"(?P<dashes>--?|[–—])(?P<name>[A-Za-z][\w-]*)(?:=(?P<value>.*))?")
_LONG_FLAG = r"(?:--|[–—])(?P<name>[A-Za-z][\w-]*)"
# At the start, or after a space, a comma, a semicolon, a bracket or a closing quote.
_FLAG_IN_PROSE = lazy_regex(rf"(?<![^\s,;({''.join(QUOTES.values())}]){_LONG_FLAG}")
# Markdown's code: text between two runs of backticks of the same length.
_CODE = lazy_regex(r"(?<!`)(`{1,9})(?!`).{1,5000}?(?<!`)\1(?!`)", re.S)

# The flags of `autoloop run` that would be missed if they were taken for text.
_RUN_FLAGS = ("model", "host", "agent", "resume", "session", "accept", "detach", "worktree", "jobs")
_FLAGS_OF_SET = ("--task", "--model")
_SETTINGS_BY_LETTERS = NAMES | {GOAL_FILE.name: GOAL_FILE}
# No run of flags is longer, and looking further would make a long task slow to read.
_TRAILING_WORDS = 200
# A slip in a shorter name is as likely another program's flag.
_DISTINCT_LENGTH = 5
# It begins a value that `escape` wrote.
_ESCAPED = "%:"


class TypedWord(NamedTuple):
    """A word, with its place in all that was typed."""

    text: str
    source: str
    start: int
    end: int


@dataclass(frozen=True)
class Flag:
    """A flag as it was typed, which may yet be a wrong one."""

    name: str
    # None for a flag that was given no value.
    text: str | None
    # The index of the word after it.
    end: int = 0
    is_quoted: bool = False

    def read(self) -> tuple[Setting, Any]:
        """Returns the flag's setting and value. Refuses a near spelling, or a bad value."""
        setting = FLAGS.get(self.name)
        if not setting:
            meant = _near_setting(self.name.lstrip("–—"))
            assert meant, "only a setting's flag, or a near spelling of one, is taken for a flag"
            raise UsageError(
                f"{self.name} is not a flag. Did you mean {meant.flags[0]}? "
                "If it is part of the task, put the task in quotes."
            )
        if self.text is None and setting.metavar:
            raise UsageError(f"{self.name} needs a value: {self.name} {setting.metavar}")
        value = flag_value(self.name, "true" if self.text is None else self.text)
        if self.name == "--max-iterations" and value == 0:
            raise UsageError(
                "--max-iterations 0 means no limit to ralph-loop, and no continuation here. "
                "Write --max unlimited, or --max 0."
            )
        return setting, value


def words_of(text: str) -> list[TypedWord]:
    return [TypedWord(match[0], text, *match.span()) for match in _WORD.finditer(text)]


def text_of(words: Sequence[TypedWord]) -> str:
    """Returns a run of words as it was typed, with its own spaces and line breaks."""
    if not words:
        return ""
    return words[0].source[words[0].start : words[-1].end]


def flag_value(flag: str, text: str) -> Any:
    """Returns the value that a flag's text means. Refuses text that means none."""
    setting = FLAGS[flag]
    try:
        value = setting.parse(text.strip())
    except ValueError as expected:
        found = f", not {one_line(text, 40)}" if text else ""
        raise UsageError(f"{flag} needs {expected}{found}.") from None
    return (value,) if setting.repeats else value


def escape(value: str) -> str:
    """Writes any value as one word. Typed quotes have no escapes, so a command stays as typed."""
    return _ESCAPED + urllib.parse.quote(value, safe="")


def leading(words: Sequence[TypedWord], at: int = 0, *, for_set: bool = False) -> list[Flag]:
    """Returns the run of flags that begins at a word. Near spellings count, to be refused later.

    `set` also has `--task` and `--model`, and takes a value after a switch.
    """
    found = []
    while at < len(words):
        flag = _flag_at(words, at, for_set=for_set)
        if not flag:
            break
        found.append(flag)
        at = flag.end
    return found


def trailing(words: Sequence[TypedWord]) -> tuple[int, list[Flag]]:
    """Returns how many words come before the run of flags that ends the words, and that run."""
    for start in range(max(1, len(words) - _TRAILING_WORDS), len(words)):
        found = leading(words, start)
        if end_of(found) == len(words):
            return start, found
    return len(words), []


def end_of(run: Sequence[Flag]) -> int:
    """Returns the index of the word after a run of flags, or 0 if the run is empty."""
    return run[-1].end if run else 0


def refuse_strays(task: str) -> None:
    """Refuses one of our flags in the middle of an unquoted task, unless it is in backticks."""
    prose = _CODE.sub(" ", task) if "--" in task else task
    for match in _FLAG_IN_PROSE.finditer(prose):
        if match["name"] in _RUN_FLAGS:
            fix = "It is a flag of autoloop run: here the session's own settings count."
        elif _is_ours(match["name"]):
            fix = "Flags go before or after the whole task, and a value with spaces needs quotes."
        else:
            continue
        raise UsageError(
            f"{match[0]} would become part of the task. {fix} "
            "If it is only text, put the whole task in quotes."
        )


def quoted_task(text: str) -> str | None:
    """Returns what `unquote` does, unless the task may as well end before one of our flags."""
    inner = unquote(text)
    if inner is None:
        return None
    closing = text[-1]
    names_after_a_quote = re.findall(rf"{closing}\s+{_LONG_FLAG}", inner)
    if any(_is_ours(name) for name in names_after_a_quote):
        return None
    return inner


def unquote(text: str) -> str | None:
    """Returns what lies inside one pair of quotes round the whole text, or None."""
    if len(text) < 2 or QUOTES.get(text[0]) != text[-1]:
        return None
    opening = text[0]
    closing = text[-1]
    inner = text[1:-1]
    # An apostrophe, which has a letter on both sides, is no quote.
    first_quote = re.search(rf"(?<!\w){closing}|{closing}(?!\w)", inner)
    if not first_quote:
        return inner
    # In `"fix "a" now"` the first inner quote opens a word. In `"a" and "b"` it closes one.
    before = inner[: first_quote.start()]
    after = inner[first_quote.end() :]
    opens_a_word = not before or before[-1] in " \t\n([{=:\\"
    is_two_quotations = not opens_a_word and opening not in before and opening in after
    return None if is_two_quotations else inner


def _near_setting(name: str) -> Setting | None:
    """Returns the setting whose name is this one, or one slip of the fingers away from it."""
    near = nearest(letters(name), _SETTINGS_BY_LETTERS)
    return _SETTINGS_BY_LETTERS[near] if near else None


def _is_ours(name: str) -> bool:
    if letters(name) in _SETTINGS_BY_LETTERS:
        return True
    return len(letters(name)) >= _DISTINCT_LENGTH and _near_setting(name) is not None


def _flag_at(words: Sequence[TypedWord], at: int, *, for_set: bool) -> Flag | None:
    """Returns the flag that begins at a word, with its value, or None if that word is text."""
    match = _FLAG.fullmatch(words[at].text)
    if not match:
        return None
    name = match["dashes"] + match["name"]
    setting = FLAGS.get(name) or _near_setting(match["name"])
    is_setting = setting is not None and match["name"] not in _RUN_FLAGS
    if not (is_setting or (for_set and name in _FLAGS_OF_SET)):
        return None

    takes_value = for_set or (setting and setting.metavar)
    is_value_next = at + 1 < len(words) and not _FLAG.fullmatch(words[at + 1].text)
    text = None
    end = at + 1
    if match["value"] is not None:
        text, end = _value(words, at, words[at].start + match.start("value"))
    elif takes_value and is_value_next:
        text, end = _value(words, at + 1, words[at + 1].start)
    return Flag(name, text, end=end, is_quoted=words[end - 1].text[-1] in QUOTES.values())


def _value(words: Sequence[TypedWord], at: int, start: int) -> tuple[str, int]:
    """Returns the value that begins at the offset `start` in word `at`, and the next index."""
    source = words[at].source
    last = _word_with_closing_quote(words, at, start)
    if last is not None:
        return source[start + 1 : words[last].end - 1], last + 1
    text = source[start : words[at].end]
    if text.startswith(_ESCAPED):
        text = urllib.parse.unquote(text.removeprefix(_ESCAPED))
    return text, at + 1


def _word_with_closing_quote(words: Sequence[TypedWord], at: int, start: int) -> int | None:
    """Returns the index of the word that ends a quoted value, or None if it is not quoted."""
    source = words[at].source
    closing = QUOTES.get(source[start : start + 1])
    if not closing:
        return None
    double_quotes = 0
    for index in range(at, len(words)):
        word = words[index]
        text = source[max(start, word.start) : word.end]
        if closing == '"':  # pairs of these may be nested in the value
            double_quotes += text.count('"')
        is_only_the_opening = word.end - start == 1
        if text.endswith(closing) and not is_only_the_opening and double_quotes % 2 == 0:
            return index
    return None
