"""Finds the programs and scripts that a shell command names, without running it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

_SHELL = r"(?:ba|da|z|k)?sh"
_INTERPRETER = re.compile(
    rf"(?:python[\d.]*|py|node|tsx|ts-node|bun|deno|ruby|perl|php|{_SHELL}|pwsh|powershell"
    r"|source|\.)(?:\.exe)?"
)
# Words that come before the real program, and those of their options that take a value.
_LEADING = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|env|exec|time|timeout|nice|command|call"
    r"|uv|poetry|pipenv|pdm|hatch|pixi|conda|mamba|micromamba|bundle|npx|xvfb-run|run"
)
_LEADING_VALUE = re.compile(r"-[knpsu]|--(?:with[\w-]*|python|project|extra|group|env-file|name)")
# After one of these an interpreter runs no file of that name.
_NO_SCRIPT = ("-m", "-c", "--eval", "--test", "test")
_TAKES_VALUE = re.compile(r"-[WXr]|[-+][a-z]*o|--require|--import|-ExecutionPolicy")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_SEPARATORS = ";&|()\n"
# They succeed whatever came down the pipe.
_PAGERS = ("tail", "head", "tee", "cat")


def programs(command: str) -> list[str]:
    return [part[0] for part in _parts(command) if isinstance(part, list)]


def masking_pager(command: str) -> str:
    """The program at the end of a pipe whose exit code stands in for the real one's, if any."""
    match [*_parts(command.strip())][-2:]:
        case ["|", [program, *_]] if program in _PAGERS and "pipefail" not in command:
            return program
    return ""


def scripts(command: str) -> list[str]:
    """The paths that it runs itself or hands to an interpreter, from where it starts."""
    found: list[PurePath] = []
    folder = previous = PurePath()
    outer: list[PurePath] = []
    for part in _parts(command):
        match part:
            case "(":
                outer.append(folder)
            case ")" if outer:
                folder = outer.pop()
            case ["cd" | "pushd", *_, target]:
                folder, previous = previous if target == "-" else _from(folder, target), folder
            case ["popd"]:
                folder = previous
            case list():
                found += (_from(folder, path) for path in _run_by(part))
    return list(map(str, found))


def _from(folder: PurePath, path: str) -> PurePath:
    return folder / re.sub(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\))/", "", path)


def _run_by(words: list[str]) -> Iterator[str]:
    for match in _SUBSTITUTION.finditer(" ".join(words)):
        yield from scripts(match[1] or match[2] or "")
    program, *arguments = words
    name = PurePath(program).name or program
    if not _INTERPRETER.fullmatch(name):
        # A bare name is looked for on PATH, except by Windows and by runners such as `uv run`.
        if "/" in program or os.name == "nt" or program.endswith(".py"):
            yield program
        return
    for before, word in zip(["", *arguments], arguments, strict=False):
        if re.fullmatch(_SHELL, name) and re.fullmatch("-[a-z]*c[a-z]*", before):
            yield from scripts(word)
            return
        if word in _NO_SCRIPT and not re.fullmatch(_SHELL, name):
            return
        if not (word.startswith(("-", "+")) or word == "run" or _TAKES_VALUE.fullmatch(before)):
            yield word
            return


def _parts(command: str) -> Iterator[list[str] | str]:
    """Each simple command as its words from the program on, and each sign that separates two."""
    lexer = shlex.shlex(
        command.replace("\\\n", " "), posix=True, punctuation_chars=f"{_SEPARATORS}<>"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    lexer.escape = "" if os.name == "nt" else "\\"
    words: list[str] = []
    before = ""
    with suppress(ValueError):  # an open quote, which the shell will complain of
        for word in lexer:
            if word and not word.strip(f"{_SEPARATORS}<>"):
                if signs := re.findall(r"\|\||[;&|()\n]", re.sub("[<>]&|&>", "", word)):
                    yield from filter(None, [words, *signs])
                    words = []
            elif re.fullmatch(r"\W*>&?", before):
                pass  # where the output goes
            elif words or not (_LEADING.fullmatch(word) or _LEADING_VALUE.fullmatch(before)):
                words.append(word)
            before = word
    yield from filter(None, [words])
