"""Finds the scripts that a check runs, without running it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from autoloop.core.shell.parser import DEEPEST, parse
from autoloop.core.shell.tree import Body, ShellCommand, Word
from autoloop.proof.shell.dialects import Shell, system_shell
from autoloop.proof.shell.programs import DECLARES, INTERPRETER, SHELL, Program

# After one of these an interpreter runs no file of that name.
_NO_SCRIPT = ("-m", "-c", "--eval", "--test", "test")
_TAKES_VALUE = re.compile(r"-[WXr]|[-+][a-z]*o|--require|--import|-ExecutionPolicy")
# More values than this for one word, and it is left as it is written.
_MOST_VALUES = 64


@dataclass
class _Place:
    """What one shell process knows at some point of the text."""

    is_cmd: bool
    folder: PurePosixPath = field(default_factory=PurePosixPath)
    previous: PurePosixPath = field(default_factory=PurePosixPath)
    # The values that each variable may have.
    variables: dict[str, list[str]] = field(default_factory=dict)
    depth: int = 0

    def child(self) -> _Place:
        return replace(self, variables=dict(self.variables), depth=self.depth + 1)


def scripts(command: str, shell: Shell | None = None) -> list[str]:
    """The paths that it runs itself or hands to an interpreter, from where it starts.

    Raises ShellError.
    """
    shell = shell or system_shell()
    found = _in_body(shell.read(command).body, _Place(shell.name == "cmd"))
    return list(dict.fromkeys(map(str, found)))


def _in_body(body: Body, place: _Place) -> Iterator[PurePosixPath]:
    for statement in body:
        own = place.child() if statement.ending == "&" else place
        for pipeline in statement.pipelines:
            before = None
            for command in pipeline.stages:
                is_apart = (command.kind == "(" and not place.is_cmd) or len(pipeline.stages) > 1
                yield from _in_command(command, own.child() if is_apart else own)
                program = Program(command)
                if before and before.name == "cat" and program.line in ("sh", "bash", "bash -s"):
                    yield from (own.folder / path for path in before.arguments)
                before = program


def _in_command(command: ShellCommand, place: _Place) -> Iterator[PurePosixPath]:
    for body in command.substitutions:
        yield from _in_body(body, place.child())
    if command.kind == "for" and command.words:
        listed = [value for word in command.words[1:] for value in _values(word, place)]
        place.variables[command.words[0].text] = listed
    for body in (*command.conditions, *command.bodies):
        yield from _in_body(body, place)
    if command.kind:
        return
    program = Program(command)
    if program.name in ("", *DECLARES):
        for word in (*command.assignments, *program.words[1:]):
            values = _values(word, place)
            place.variables[word.text.partition("=")[0]] = [v.partition("=")[2] for v in values]
    elif program.name in ("cd", "pushd") and program.arguments:
        target = _values(program.words[-1], place)[0]
        folder = place.previous if target == "-" else _from(place, target)
        place.folder, place.previous = folder, place.folder
    elif program.name == "popd":
        place.folder = place.previous
    else:
        yield from _run_by(program, place)


def _run_by(program: Program, place: _Place) -> Iterator[PurePosixPath]:
    code = program.code.text if program.code else ""
    if program.name in ("eval", "trap"):
        code = " ".join(program.arguments if program.name == "eval" else program.arguments[:1])
    if code and place.depth < DEEPEST:
        yield from _in_body(parse(code, is_strict=False).body, place.child())
    elif program.handed_on:
        yield from _run_by(program.handed_on, place)
    elif program.words:
        for first in _values(program.words[0], place):
            yield from (_from(place, path) for path in _paths(first, program, place))


def _paths(first: str, program: Program, place: _Place) -> Iterator[str]:
    name = first.rpartition("/")[2].removesuffix(".exe")
    # A variable that only the environment sets, such as $PYTHON, is taken for an interpreter.
    if not (INTERPRETER.fullmatch(name) or re.match(r"\$\{?(?:PYTHON|NODE|SHELL|BASH)", name)):
        # A bare name is looked for on PATH, except by Windows and by runners such as `uv run`.
        if "/" in first or place.is_cmd or first.endswith(".py"):
            yield first
        if place.is_cmd and "." not in name:
            yield from (f"{first}.bat", f"{first}.cmd")
        return
    for before, word in zip(["", *program.arguments], program.words[1:], strict=False):
        if word.text in _NO_SCRIPT and not SHELL.fullmatch(name):
            return
        is_option = word.text.startswith(("-", "+")) or word.text == "run"
        if not (is_option or _TAKES_VALUE.fullmatch(before)):
            yield from _values(word, place)
            return
    yield from (r.target.text for r in program.command.redirects if r.operator == "<")


def _values(word: Word, place: _Place) -> list[str]:
    values = [""]
    for index, part in enumerate(word.parts):
        options = [part]
        if index % 2 and (found := re.fullmatch(r"\$\{?(\w+)(?::?-(.*))?\}?", part.rstrip("}"))):
            options = place.variables.get(found[1]) or [found[2] or part]
        values = [value + option for value in values for option in options]
        if len(values) > _MOST_VALUES or len(values[0]) > 4096:
            return [word.text]
    return values


def _from(place: _Place, path: str) -> PurePosixPath:
    return place.folder / re.sub(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?:/|$)", "", path)
