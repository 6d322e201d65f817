"""Reads what a person typed after `/auto-loop`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from autoloop.core.errors import UsageError
from autoloop.core.loop import MAX_TASK_BYTES
from autoloop.core.settings import FLAGS, Setting, spell
from autoloop.core.text import nearest, one_line, unix_lines


class Verb(StrEnum):
    STATUS = "status"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    HELP = "help"


@dataclass(frozen=True)
class Control:
    verb: Verb
    note: str = ""


@dataclass(frozen=True)
class Start:
    task: str
    # Fields of Loop that flags set.
    settings: Mapping[str, Any] = field(default_factory=dict)


_VERBS = {verb.value: verb for verb in Verb} | {"stop": Verb.CANCEL, "clear": Verb.CANCEL}
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_WORD = re.compile(r"\S+")
_FLAG = re.compile(r"(--?|[–—])([A-Za-z][\w-]*)(?:=(.*))?")

_Word = re.Match[str]


def parse(arguments: str) -> Start | Control:
    text = unix_lines(arguments).strip()
    if control := _control(text):
        return control
    settings: dict[str, Any] = {}
    words = list(_WORD.finditer(text))
    first = _read_leading_flags(words, settings)
    if first < len(words) and words[first][0] == "--":
        return Start(checked_task(text[words[first].end() + 1 :]), settings)
    words = words[first:]
    end = _read_trailing_flags(words, settings)
    typed = text[words[0].start() : words[end - 1].end()] if end else ""
    if typed.lower() in _VERBS:
        raise UsageError(f"{typed} takes no flags. If that is the task, put it in quotes.")
    if len(typed) > 3 and (verb := nearest(typed.lower(), _VERBS)):
        raise UsageError(f"Did you mean {verb}? If {typed} is the task, put it in quotes.")
    quoted = _unquote(typed)
    return Start(checked_task(typed if quoted is None else quoted), settings)


def unparse(start: Start) -> str:
    """Arguments that `parse` reads back as `start`, whatever the task holds."""
    flags = {setting.field: setting for setting in FLAGS.values()}
    words = [f"{flags[name].flags[0]}={spell(value)}" for name, value in start.settings.items()]
    return " ".join([*words, "--", start.task])


def unparse_resume(note: str) -> str:
    return f"resume -- {note}" if note.strip() else "resume"


def checked_task(text: str) -> str:
    # Half of a surrogate pair can arrive in JSON or on a command line, and no file can hold it.
    task = trim_blank_lines(unix_lines(text)).encode(errors="replace").decode()
    if not task:
        raise UsageError('The task is missing. For example: /auto-loop "Fix the failing tests"')
    if len(task.encode()) > MAX_TASK_BYTES:
        raise UsageError("The task is over 1 MiB. Put the details in a file and name it instead.")
    return task


def trim_blank_lines(text: str) -> str:
    """Strips both ends, apart from the first line's indentation, which markdown reads."""
    first = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first) + 1 :].rstrip()


def flag_value(flag: str, text: str) -> Any:
    try:
        return FLAGS[flag].parse(text)
    except ValueError as expected:
        found = f", not {one_line(text, 40)}" if text else ""
        raise UsageError(f"{flag} needs {expected}{found}.") from None


def _control(text: str) -> Control | None:
    word, *rest = text.split(maxsplit=1) or ["status"]
    verb = Verb.HELP if word == "-h" else _VERBS.get(word.lower().removeprefix("--"))
    if verb and not rest:
        return Control(verb)
    if verb is not Verb.RESUME:
        return None
    note = rest[0][3:] if rest[0].startswith("-- ") else _unquote(rest[0])
    return None if note is None else Control(verb, checked_task(note) if note.strip() else "")


def _read_leading_flags(words: list[_Word], settings: dict[str, Any]) -> int:
    """Returns the index of the first word that belongs to no flag."""
    at = 0
    while at < len(words) and (setting := _flag(words[at][0])):
        width = _width(words[at][0], setting)
        _set(settings, words[at : at + width])
        at += width
    return min(at, len(words))


def _read_trailing_flags(words: list[_Word], settings: dict[str, Any]) -> int:
    """Returns how many words the task has."""
    end = len(words)
    found: list[list[_Word]] = []
    while end and _unquote_span(words, end) is None:
        last = words[end - 1][0]
        if _flag(last):
            width = 1
        elif end > 1 and _takes_value(words[end - 2][0]):
            width = 2
        else:
            break
        found.append(words[end - width : end])
        end -= width
    quoted = bool(end) and _unquote_span(words, end) is not None
    if not quoted:
        _refuse_text_after_quotes(words[:end])
    for group in reversed(found):
        if _set(settings, group) is None and not quoted and end:
            typed = " ".join(word[0] for word in group)
            raise UsageError(
                f"{typed} removes a limit, but could be part of the task. "
                "Put it before the task, or put the task in quotes."
            )
    return end


def _refuse_text_after_quotes(words: list[_Word]) -> None:
    """`"task" --max 3 please` would otherwise run with the default limit."""
    if not words or not (closing := _QUOTES.get(words[0][0][0])):
        return
    end = next((at + 1 for at, word in enumerate(words) if word[0].endswith(closing)), len(words))
    if any(word[0].partition("=")[0] in FLAGS for word in words[end:]):
        raise UsageError(
            "Flags go before or after the whole task. "
            "Move the words that follow the closing quote inside the quotes."
        )


def _flag(word: str) -> Setting | None:
    """The setting that a word names. A near spelling is refused, and any other word is text."""
    if not (match := _FLAG.fullmatch(word)):
        return None
    if setting := FLAGS.get(match[1] + match[2]):
        return setting
    names = {_letters(flag): flag for flag in FLAGS}
    names |= {_letters(setting.key): setting.flags[0] for setting in FLAGS.values()}
    if name := nearest(_letters(match[2]), names):
        raise UsageError(
            f"{match[1]}{match[2]} is not a flag. Did you mean {names[name]}? "
            "If it is part of the task, put the task in quotes."
        )
    return None


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _width(word: str, setting: Setting) -> int:
    return 2 if setting.metavar and "=" not in word else 1


def _takes_value(word: str) -> bool:
    setting = _flag(word)
    return setting is not None and _width(word, setting) == 2


def _set(settings: dict[str, Any], words: list[_Word]) -> Any:
    flag, equals, text = words[0][0].partition("=")
    setting = FLAGS[flag]
    if not equals:
        text = "".join(word[0] for word in words[1:]) if setting.metavar else "true"
    value = flag_value(flag, _unquote(text) or text)
    if settings.setdefault(setting.field, value) != value:
        raise UsageError(f"{flag} is given twice. Keep one.")
    return value


def _unquote_span(words: list[_Word], end: int) -> str | None:
    first, last = words[0], words[end - 1]
    # The first test spares copying a long task once for each trailing flag.
    if _QUOTES.get(first[0][0]) != last[0][-1] or last[0].partition("=")[0] in FLAGS:
        return None
    if end > 2 and last[0][0] == first[0][0] and words[end - 2][0] in FLAGS:
        return None  # "task" --max "3"
    return _unquote(first.string[first.start() : last.end()])


def _unquote(text: str) -> str | None:
    """What lies inside one pair of quotes round the whole text, if there is such a pair."""
    if len(text) < 2 or _QUOTES.get(text[0]) != text[-1]:
        return None
    inner = text[1:-1]
    # In `"a" and "b"` the first inner quote closes a word; in `"fix "a" now"` it opens one.
    closing = re.escape(text[-1])
    first = re.search(rf"(?<!\w){closing}|{closing}(?!\w)", inner)
    if first and first.start() and inner[first.start() - 1] not in " \t\n([{=:\\":
        reopens = text[0] in inner[first.end() :] and text[0] not in inner[: first.start()]
        return None if reopens else inner
    return inner
