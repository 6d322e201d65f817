"""Finds the scripts that a check runs, without running it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import PurePosixPath

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.parser import DEEPEST, parse
from autoloop.core.shell.tree import Body, ShellCommand, Word
from autoloop.proof.shell.dialects import Shell, system_shell
from autoloop.proof.shell.programs import DECLARES, INTERPRETER, SHELL, Program

# After one of these an interpreter runs no file of that name.
_NO_SCRIPT = ("-m", "-c", "--eval", "--test", "test")
# An interpreter's options whose next word is their value, and no script.
_TAKES_VALUE = lazy_regex(r"-[WXr]|[-+][a-z]*o|--require|--import|-ExecutionPolicy")
# More values than this for one word, and it is left as it is written.
_MOST_VALUES = 64
_LONGEST_VALUE = 4096
# `$name`, `${name}` or `${name:-default}`.
_VARIABLE = lazy_regex(r"\$\{?(\w+)(?::?-(.*))?\}?")
_CURRENT_FOLDER = lazy_regex(r"^(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?:/|$)")


@dataclass
class _ShellState:
    """What one shell process knows at some point of the text."""

    is_cmd: bool
    folder: PurePosixPath = field(default_factory=PurePosixPath)
    previous: PurePosixPath = field(default_factory=PurePosixPath)
    # The values that each variable may have.
    variables: dict[str, list[str]] = field(default_factory=dict)
    depth: int = 0

    def child(self) -> _ShellState:
        return replace(self, variables=dict(self.variables), depth=self.depth + 1)


def scripts(command: str, shell: Shell | None = None) -> list[str]:
    """Returns the paths that a command runs itself or hands to an interpreter.

    They are relative to the folder in which it starts. Raises ShellError.
    """
    shell = shell or system_shell()
    found = _scripts_in_body(shell.read(command).body, _ShellState(shell.name == "cmd"))
    return list(dict.fromkeys(map(str, found)))


def _scripts_in_body(body: Body, state: _ShellState) -> Iterator[PurePosixPath]:
    for statement in body:
        own = state.child() if statement.ending == "&" else state
        for pipeline in statement.pipelines:
            before = None
            for command in pipeline.stages:
                is_apart = (command.kind == "(" and not state.is_cmd) or len(pipeline.stages) > 1
                yield from _scripts_in_command(command, own.child() if is_apart else own)
                program = Program(command)
                if before and before.name == "cat" and program.line in ("sh", "bash", "bash -s"):
                    yield from (own.folder / path for path in before.arguments)
                before = program


def _scripts_in_command(command: ShellCommand, state: _ShellState) -> Iterator[PurePosixPath]:
    for body in command.substitutions:
        yield from _scripts_in_body(body, state.child())
    if command.kind == "for" and command.words:
        listed = [value for word in command.words[1:] for value in _possible_values(word, state)]
        state.variables[command.words[0].text] = listed
    for body in (*command.conditions, *command.bodies):
        yield from _scripts_in_body(body, state)
    if command.kind:
        return
    program = Program(command)
    if program.name in ("", *DECLARES):
        for word in (*command.assignments, *program.words[1:]):
            values = _possible_values(word, state)
            state.variables[word.text.partition("=")[0]] = [
                value.partition("=")[2] for value in values
            ]
    elif program.name in ("cd", "pushd") and program.arguments:
        target = _possible_values(program.words[-1], state)[0]
        folder = state.previous if target == "-" else _located(state, target)
        state.previous = state.folder
        state.folder = folder
    elif program.name == "popd":
        state.folder = state.previous
    else:
        yield from _scripts_run_by(program, state)


def _scripts_run_by(program: Program, state: _ShellState) -> Iterator[PurePosixPath]:
    if program.name == "eval":
        code = " ".join(program.arguments)
    elif program.name == "trap":
        code = " ".join(program.arguments[:1])
    else:
        code = program.code.text if program.code else ""
    if code and state.depth < DEEPEST:
        yield from _scripts_in_body(parse(code, is_strict=False).body, state.child())
    elif program.handed_on:
        yield from _scripts_run_by(program.handed_on, state)
    elif program.words:
        for first in _possible_values(program.words[0], state):
            yield from (_located(state, path) for path in _script_paths(first, program, state))


def _script_paths(first: str, program: Program, state: _ShellState) -> Iterator[str]:
    """Yields the script that a program is or is given. `first` is its first word's value."""
    name = first.rpartition("/")[2].removesuffix(".exe")
    # A variable that only the environment sets, such as $PYTHON, is taken for an interpreter.
    if not (INTERPRETER.fullmatch(name) or re.match(r"\$\{?(?:PYTHON|NODE|SHELL|BASH)", name)):
        # A bare name is looked for on PATH, except by Windows and by runners such as `uv run`.
        if "/" in first or state.is_cmd or first.endswith(".py"):
            yield first
        if state.is_cmd and "." not in name:
            yield from (f"{first}.bat", f"{first}.cmd")
        return
    for before, word in zip(["", *program.arguments], program.words[1:], strict=False):
        if word.text in _NO_SCRIPT and not SHELL.fullmatch(name):
            return
        is_option = word.text.startswith(("-", "+")) or word.text == "run"
        if not (is_option or _TAKES_VALUE.fullmatch(before)):
            yield from _possible_values(word, state)
            return
    yield from (
        redirect.target.text for redirect in program.command.redirects if redirect.operator == "<"
    )


def _possible_values(word: Word, state: _ShellState) -> list[str]:
    """Returns each text that a word may expand to, going by the variables that are known."""
    values = [""]
    for index, part in enumerate(word.parts):
        options = [part]
        is_expansion = index % 2 == 1
        variable = _VARIABLE.fullmatch(part.rstrip("}"))
        if is_expansion and variable:
            name, default = variable.groups()
            options = state.variables.get(name) or [default or part]
        values = [value + option for value in values for option in options]
        if len(values) > _MOST_VALUES or len(values[0]) > _LONGEST_VALUE:
            return [word.text]
    return values


def _located(state: _ShellState, path: str) -> PurePosixPath:
    return state.folder / _CURRENT_FOLDER.sub("", path)
