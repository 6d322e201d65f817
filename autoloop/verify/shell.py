"""Finds the programs and scripts that a shell command names, without running it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

_INTERPRETER = re.compile(
    r"(?:python[\d.]*|py|node|tsx|bun|deno|ruby|perl|php|(?:ba|da|z|k)?sh|pwsh|powershell|source|\.)"
    r"(?:\.exe)?"
)
# Words that come before the real program.
_LEADING = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|env|exec|time|timeout|nice|command|call"
    r"|uv|poetry|pipenv|pdm|hatch|npx|run"
)
# After one of these an interpreter runs no file of that name.
_NO_SCRIPT = ("-m", "-c", "--eval", "--test", "test")
_TAKES_VALUE = ("-W", "-X", "-o", "-r", "--require", "--import", "-ExecutionPolicy")


def programs(command: str) -> list[str]:
    return [words[0] for words in _simple_commands(command)]


def scripts(command: str) -> list[str]:
    """The paths that it runs itself or hands to an interpreter, from where it starts."""
    found: list[PurePath] = []
    folder = PurePath()
    for program, *arguments in _simple_commands(command):
        is_interpreter = _INTERPRETER.fullmatch(PurePath(program).name or program)
        if program == "cd" and arguments:
            folder /= arguments[-1]
        elif is_interpreter and "-c" in arguments[:-1] and program.endswith("sh"):
            found += (folder / path for path in scripts(arguments[arguments.index("-c") + 1]))
        elif is_interpreter:
            found += (folder / path for path in _script_among(arguments))
        elif "/" in program or os.name == "nt":
            found.append(folder / program)
    return list(map(str, found))


def _script_among(arguments: list[str]) -> Iterator[str]:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in _NO_SCRIPT:
            return
        if not (word.startswith("-") or word == "run" or before in _TAKES_VALUE):
            yield word
            return


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    lexer.escape = "" if os.name == "nt" else "\\"
    words: list[str] = []
    with suppress(ValueError):  # an open quote, which the shell will complain of
        for word in lexer:
            if word and not word.strip(";&|()\n"):
                yield from filter(None, [words])
                words = []
            elif words or not _LEADING.fullmatch(word):
                words.append(word)
    yield from filter(None, [words])
