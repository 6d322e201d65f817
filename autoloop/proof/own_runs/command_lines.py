"""Finds the runs in a command line, and whether the line's exit code tells how each went."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Body, ShellCommand
from autoloop.core.turn import RunKind
from autoloop.proof.shell.programs import INTERPRETER, SEARCHES, SHOWS, Program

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
class RunInLine:
    runner: Runner
    # The line's exit code is its own, if that is not 0.
    owns_failure: bool
    # The line ends with 0 only if it did.
    owns_success: bool
    # On stashed or old code, or in a scratch folder, so that it says nothing of the work.
    is_aside: bool
    # Its output goes to a file, so that an empty result says nothing.
    is_redirected: bool


class CommandLine:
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
        self.runs: list[RunInLine] = []
        for run in self._in(parse(text, is_strict=False).body, True, True, 0):
            self.runs.append(run)

    def _in(self, body: Body, failure: bool, success: bool, depth: int) -> Iterator[RunInLine]:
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

    def _of(
        self, command: ShellCommand, failure: bool, success: bool, depth: int
    ) -> Iterator[RunInLine]:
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
            yield RunInLine(runner, failure, success, is_aside, is_redirected)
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


def _never_fails(command: ShellCommand) -> bool:
    """A `cd` can, but then the shell says so."""
    program = Program(command)
    return not command.kind and (
        program.only_prints or program.name in ("", "cd", "export", "set", "source", ".")
    )


_TOOLS: dict[RunKind, re.Pattern[str]] = {
    "tests": re.compile(
        r"(?:py\.?test|unittest|nose2|tox|nox|jest|vitest(?: run)?|mocha|ava|rspec|phpunit"
        r"|ctest|bats"
        r"|(?:playwright|go|cargo|deno|bun|dotnet|mix|swift|flutter|dart|rails|manage(?:\.py)?"
        r"|bazel|sbt|zig build) test|cargo nextest run|gotestsum|(?:node"
        r"|tsx)(?= (?:.* )?--test\b(?!-)))"
        r"(?= |$)"
    ),
    "linter": re.compile(
        r"(?:ruff check|ruff(?= \.)|(?:ruff format|black|prettier|cargo fmt)(?=.* --check)"
        r"|mypy|flake8"
        r"|(?:based)?pyright|ty check|(?:es|py|ox|style)lint|golangci-lint run|staticcheck|go vet"
        r"|cargo clippy|biome (?:check|lint|ci)|rubocop|shellcheck|deno (?:lint|check))(?= |$)"
    ),
    "build": re.compile(
        r"(?:(?:vue-)?tsc|(?:go|cargo|dotnet|swift|vite|next|bazel|zig) build|cargo check"
        r"|cmake --build|mix compile)(?= |$)"
    ),
}
_TASK_RUNNER = re.compile(r"g?make|just|task|npm|pnpm|yarn|bun|rake|mvnw?|gradlew?")
# Any program that is not known to be harmless may be running the project's task of such a name.
_TARGETS: dict[RunKind, re.Pattern[str]] = {
    "linter": re.compile(r"(?:lint|type-?check|check-types|vet|clippy|mypy)(?:[:_-].+)?"),
    "tests": re.compile(
        r"t|(?:unit-?)?(?:tests?|spec)(?:[:-].+|_[^./]+)?|check|verify|(?::[\w-]+)+:test"
    ),
    "build": re.compile(r"(?:build|compile|assemble|package|all)(?::.+)?"),
}
_SCRIPT = re.compile(r"(?:run[-_]?)?tests?(?:\.\w+)?|test_\w+\.\w+|.+[._](?:test|spec)\.\w+")
_NOT_A_RUN = re.compile(
    r"(?:^| )(?:-h|-V|--(?:help|version|collect-only|co|fixtures|markers|list\w*|list-tests|init"
    r"|dry-run|show-?[cC]onfig|print-config|show-settings|show-files|watch(?:All)?|no-run)"
    r"|[\w-]+[:_-](?:watch|server?|clean|setup|deps))(?= |$)|^g?make .*(?<= )-[nqp]\b"
)
# It asks for more than the project does, so what it finds is no failure of the project's.
_SURVEY = re.compile(r" --(?:(?:extend-)?select|statistics|isolated|exit-zero)\b|clippy::pedantic")
_SELECTS = {
    *("-k", "-m", "-t", "-g", "-e", "-run", "-R", "--grep", "--filter", "--tests", "-Dtest"),
    *("--testNamePattern", "--test-name-pattern", "--testPathPattern", "--package", "--example"),
}
_EXCLUDES = {"--deselect", "--ignore", "--ignore-glob", "--skip", "-skip", "--exclude"}
_TAKES_VALUE = {
    *("-n", "-p", "-c", "-o", "-W", "-j", "-C", "-f", "-s", "-r", "--tb", "--maxfail", "--cov"),
    *("--cov-report", "--config", "--reporter", "--test-reporter", "--color", "--timeout"),
    *("-timeout", "-count", "-tags", "--features", "--project", "--prefix", "--rootdir"),
    *("--import", "--require", "--output-format", "--format", "--manifest-path", "--durations"),
}
_EVERYTHING = re.compile(r"|\.|\.\.\.|discover|run|tests?|specs?|src|\d+|\w+=.*|.*\*.*")


@dataclass(frozen=True)
class Runner:
    kind: RunKind
    # Such as `pytest`, `go test` or `npm lint`.
    tool: str
    # The files and names that it is limited to. None of them means everything.
    only: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    # The project's own task or script, which may run any tool.
    is_task: bool = False
    # `lein test` and `black tests` look alike, so the pass of such a run clears only itself.
    is_unknown: bool = False


def runner_of(command: ShellCommand) -> Runner | None:
    program = Program(command)
    words = _unwrapped(program)
    line = " ".join(words)
    if not words or _NOT_A_RUN.search(line) or _SURVEY.search(line):
        return None
    for kind, pattern in _TOOLS.items():
        found = pattern.match(line)
        if found:
            tool = found[0].removesuffix(" run")
            return Runner(kind, tool, *_limits(tool, words[len(found[0].split()) :]))
    if program.may_be_suite and (task := _task(words)):
        return task
    script = words[1:] if INTERPRETER.fullmatch(words[0]) else words
    name = script[0].rpartition("/")[2] if script else ""
    # A script outside the project is an experiment.
    is_own = bool(script) and not (program.is_question or script[0].startswith(("/tmp/", "$")))
    if is_own and _SCRIPT.fullmatch(name):
        is_whole = re.match(r"run|tests?\b", name)
        return Runner("tests", name, frozenset([] if is_whole else [name]), is_task=True)
    return None


def _unwrapped(program: Program) -> list[str]:
    name = re.split(r"[/\\]", program.name)[-1]
    words = [re.sub(r"\.(?:cmd|bat)$", "", name), *program.arguments] if name else []
    while len(words) > 1:
        first, second = words[:2]
        if re.fullmatch(r"python[\d.]*|py|coverage", first) and "-m" in words[1:5]:
            words = words[words.index("-m") + 1 :]
        elif first in ("npm", "pnpm", "yarn", "bun") and second in ("exec", "dlx", "x"):
            words = words[2:]
        elif first == "cargo" and second.startswith(("+", "-")):
            words = [first, *words[2:]]
        elif (
            first in ("uvx", "bunx", "--", "c8", "nyc")
            or second == "manage.py"
            or (first in ("pnpm", "yarn") and any(p.match(second) for p in _TOOLS.values()))
        ):
            words = words[1:]
        else:
            break
    return words


def _task(words: list[str]) -> Runner | None:
    program, *rest = words
    plain = [
        word
        for before, word in zip(words, rest, strict=False)
        if not re.fullmatch(r"-.*|\d+|\w+=.*|\$.*|run|run-script|clean", word)
        and before not in ("-C", "-f", "--prefix", "--filter", "-w", "--workspace", "-pl", "-x")
    ]
    if not plain:
        is_build = program.endswith("make") and "clean" not in rest
        return Runner("build", "make", is_task=True) if is_build else None
    target = plain[0]
    for kind, pattern in _TARGETS.items():
        if pattern.fullmatch(target):
            only, without = _limits(program, rest[rest.index(target) + 1 :])
            return Runner(
                kind,
                f"{program} {target}",
                only,
                without,
                is_task=True,
                is_unknown=not _TASK_RUNNER.fullmatch(program),
            )
    return None


def _limits(tool: str, arguments: list[str]) -> tuple[frozenset[str], frozenset[str]]:
    only: set[str] = set()
    without: set[str] = set()
    rest = iter(arguments)
    for word in rest:
        option, is_joined, value = word.partition("=")
        if option in _SELECTS | _EXCLUDES or (option == "-p" and tool.startswith("cargo")):
            value = value if is_joined else next(rest, "")
            if option in _EXCLUDES or value.startswith("not "):
                without.add(value.removeprefix("not "))
            else:
                only.update(re.split(r" or |\|", value.strip("^$")))
        elif word in _TAKES_VALUE and not (word in ("-s", "-f") and tool != "unittest"):
            next(rest, "")
        elif not word.startswith("-"):
            path = word.replace("\\", "/").removeprefix("./").removesuffix("/...").rstrip("/")
            if not _EVERYTHING.fullmatch(path):
                only.add(path)
    return frozenset(only), frozenset(without)
