"""Finds the runs in a command line, and whether the line's exit code tells how each went."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Body, Command
from autoloop.proof.own_runs.runners import Runner, runner_of
from autoloop.proof.shell.programs import SEARCHES, SHOWS, Program

_SCRATCH = re.compile(
    r".*(?:mktemp|\$\{?(?:TMP|tmp))|/tmp/(?:[^/]*[-_])?(?:old|base\w*|orig\w*|before|repro\w*|scratch)\b"
)
_TO_OLD_CODE = re.compile(
    r"git (?:stash(?: (?:push|save|-).*)?|bisect start.*|apply -R.*"
    r"|(?:checkout|switch|restore) .*(?:HEAD[~^]|--detach|--source|\b[0-9a-f]{7,40}\b).*"
    r"|checkout \S+ -- .*)"
)
_TO_NEW_CODE = re.compile(r"git (?:stash (?:pop|apply)|bisect reset|checkout|switch|restore)\b.*")
_UNDOES = re.compile(r"git (?:checkout|restore) |(?:mv|cp) |sed -i|patch -R")
_DEEPEST = 3


@dataclass(frozen=True)
class Run:
    runner: Runner
    # The line's exit code is its own, if that is not 0.
    owns_failure: bool
    # The line ends with 0 only if it did.
    owns_success: bool
    # On stashed or old code, or in a scratch folder, so that it says nothing of the work.
    is_aside: bool
    # Its output goes to a file, so that an empty result says nothing.
    is_redirected: bool


class Line:
    def __init__(self, text: str, is_on_old_code: bool = False) -> None:
        # After the line, which for the next is before it.
        self.is_on_old_code = is_on_old_code
        # It prints a file that no run in it wrote, where any words may stand.
        self.prints_file = False
        self.removed: list[str] = []
        self._place = ""
        self._has_edited = False
        self._written: set[str] = set()
        self._has_pipefail = False
        # On Windows a backslash divides a path.
        text = re.sub(r"(?<=[\w.:])\\(?=[\w.])", "/", text)
        self.runs: list[Run] = []
        for run in self._in(parse(text, is_strict=False).body, True, True, 0):
            self.runs.append(run)

    def _in(self, body: Body, failure: bool, success: bool, depth: int) -> Iterator[Run]:
        for statement in body:
            if statement.ending == "&":
                continue
            pipelines = statement.pipelines
            for index, pipeline in enumerate(pipelines):
                is_last = statement is body[-1] and not pipeline.is_negated
                later = pipelines[index + 1 :]
                decides = is_last and all(p.operator == "&&" for p in pipelines[index or 1 :])
                # What comes before `&&` may be what failed, so it has to be harmless too.
                others = (p.stages[-1] for p in (*pipelines[:index], *later))
                is_alone = decides and all(map(_never_fails, others))
                for command in [] if pipeline.is_negated else pipeline.stages:
                    is_end = command is pipeline.stages[-1]
                    yield from self._of(
                        command,
                        failure and is_alone and is_end,
                        success and decides and (is_end or self._has_pipefail),
                        depth,
                    )

    def _of(self, command: Command, failure: bool, success: bool, depth: int) -> Iterator[Run]:
        if command.kind:
            is_group = command.kind in ("(", "{")
            for body in command.bodies if command.kind != "function" else ():
                yield from self._in(body, failure and is_group, success and is_group, depth)
            self._written |= {redirect.target.text for redirect in command.redirects}
            return
        program = Program(command)
        if program.is_elsewhere:
            return
        code = program.code
        if code and depth < _DEEPEST:
            yield from self._in(parse(code.text, is_strict=False).body, failure, success, depth + 1)
        elif runner := runner_of(command):
            self._written |= {redirect.target.text for redirect in command.redirects}
            is_aside = self.is_on_old_code or bool(_SCRATCH.match(self._place))
            is_redirected = any(re.fullmatch("[12&]?>>?", r.operator) for r in command.redirects)
            yield Run(runner, failure, success, is_aside, is_redirected)
        else:
            self._note(program)

    def _note(self, program: Program) -> None:
        plain = [word for word in program.arguments if not re.fullmatch(r"[-+].*|\d+", word)]
        if self._has_edited and _UNDOES.match(program.line):
            # The code was broken on purpose, to see a test fail.
            self.runs[:] = [replace(run, is_aside=True) for run in self.runs]
        self._has_edited |= not self.runs and program.name in ("sed", "perl", "cp", "mv", "patch")
        if program.name == "rm":
            self.removed += plain
        elif program.name in ("cd", "pushd"):
            self._place = "".join(plain[:1])
        elif program.name == "set":
            self._has_pipefail = "pipefail" in plain
        elif program.name == "tee":
            self._written.update(plain)
        elif program.name in (*SHOWS, *SEARCHES, "sed") and program.name != "ls":
            files = plain if program.name in SHOWS else plain[1:]
            is_edit = program.name == "sed" and program.has("i")
            self.prints_file |= not is_edit and bool({*files} - self._written)
        elif _TO_OLD_CODE.fullmatch(program.line):
            self.is_on_old_code = True
        elif _TO_NEW_CODE.fullmatch(program.line):
            self.is_on_old_code = False
        elif re.match(r"git (?:diff|show|log|grep)", program.line):
            self.prints_file |= "--stat" not in program.arguments


def _never_fails(command: Command) -> bool:
    """A `cd` can, but then the shell says so."""
    program = Program(command)
    return not command.kind and (
        program.only_prints or program.name in ("", "cd", "export", "set", "source", ".")
    )
