"""Finds the runs of tests, builds and linters in one of the agent's command lines.

CommandLine says whether the line's exit code tells how each run went, and Runner says what it runs
and how much of the project.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import Body, ShellCommand
from autoloop.core.turn import RunKind
from autoloop.proof.shell.programs import INTERPRETER, SEARCHES, SHOWS, Program

# A folder that is made for an experiment.
_SCRATCH = lazy_regex(
    r".*(?:mktemp|\$\{?(?:TMP|tmp))|/tmp/(?:[^/]*[-_])?(?:old|base\w*|orig\w*|before|repro\w*|scratch)\b"
)
# A command after which the files are those of an earlier version.
_TO_OLD_CODE = lazy_regex(
    r"git (?:stash(?: (?:push|save|-).*)?|bisect start.*|apply -R.*"
    r"|(?:checkout|switch|restore) .*(?:HEAD[~^]|--detach|--source|\b[0-9a-f]{7,40}\b).*"
    r"|checkout \S+ -- .*)"
)
_TO_NEW_CODE = lazy_regex(r"git (?:stash (?:pop|apply)|bisect reset|checkout|switch|restore)\b.*")
# A command that may take back an edit from earlier in the line.
_UNDOES = lazy_regex(r"git (?:checkout|restore) |(?:mv|cp) |sed -i|patch -R")
_DEEPEST = 3


@dataclass(frozen=True)
class RunInLine:
    runner: Runner
    # The line's exit code is its own, if that is not 0.
    owns_failure: bool
    # The line ends with 0 only if it did.
    owns_success: bool
    # It is on stashed or old code, or in a scratch folder, so it says nothing of the work.
    is_aside: bool
    # Its output goes to a file, so that an empty result says nothing.
    is_redirected: bool


class CommandLine:
    """One command line, with its runs and what else it does that bears on them."""

    def __init__(self, text: str, is_on_old_code: bool = False) -> None:
        # The line leaves old code checked out, which the next line then starts with.
        self.is_on_old_code = is_on_old_code
        # It prints a file that no run in it wrote, where any words may stand.
        self.prints_file = False
        self.removed: list[str] = []
        self._folder = ""
        self._has_edited = False
        self._written: set[str] = set()
        self._has_pipefail = False
        # On Windows a backslash divides a path.
        text = re.sub(r"(?<=[\w.:])\\(?=[\w.])", "/", text)
        self.runs: list[RunInLine] = []
        body = parse(text, is_strict=False).body
        # Each is added as it is found, since a later command may set the earlier runs aside.
        for run in self._runs_in_body(body, owns_failure=True, owns_success=True, depth=0):
            self.runs.append(run)

    def _runs_in_body(
        self, body: Body, owns_failure: bool, owns_success: bool, depth: int
    ) -> Iterator[RunInLine]:
        """Yields the runs in a body. The flags are RunInLine's, for the body as a whole."""
        for statement in body:
            if statement.ending == "&":
                continue
            pipelines = statement.pipelines
            for index, pipeline in enumerate(pipelines):
                if pipeline.is_negated:
                    continue
                joined_by_and = all(other.operator == "&&" for other in pipelines[max(index, 1) :])
                decides = statement is body[-1] and joined_by_and
                # What comes before `&&` may be what failed, so it has to be harmless too.
                others = (other.stages[-1] for other in pipelines if other is not pipeline)
                is_alone = decides and all(map(_never_fails, others))
                for command in pipeline.stages:
                    is_end = command is pipeline.stages[-1]
                    yield from self._runs_in_command(
                        command,
                        owns_failure=owns_failure and is_alone and is_end,
                        owns_success=owns_success and decides and (is_end or self._has_pipefail),
                        depth=depth,
                    )

    def _runs_in_command(
        self, command: ShellCommand, owns_failure: bool, owns_success: bool, depth: int
    ) -> Iterator[RunInLine]:
        targets = {redirect.target.text for redirect in command.redirects}
        if command.kind:
            is_group = command.kind in ("(", "{")
            bodies = [] if command.kind == "function" else command.bodies
            for body in bodies:
                yield from self._runs_in_body(
                    body, owns_failure and is_group, owns_success and is_group, depth
                )
            self._written |= targets
            return
        program = Program(command)
        if program.is_elsewhere:
            return
        code = program.code
        if code and depth < _DEEPEST:
            body = parse(code.text, is_strict=False).body
            yield from self._runs_in_body(body, owns_failure, owns_success, depth + 1)
            return
        runner = runner_of(command)
        if not runner:
            self._note(program)
            return
        self._written |= targets
        operators = (redirect.operator for redirect in command.redirects)
        yield RunInLine(
            runner=runner,
            owns_failure=owns_failure,
            owns_success=owns_success,
            is_aside=self.is_on_old_code or bool(_SCRATCH.match(self._folder)),
            is_redirected=any(re.fullmatch("[12&]?>>?", operator) for operator in operators),
        )

    def _note(self, program: Program) -> None:
        """Notes what a command that is no run does: edits, removals, moves and printed files."""
        plain = [word for word in program.arguments if not re.fullmatch(r"[-+].*|\d+", word)]
        if self._has_edited and _UNDOES.match(program.line):
            # The code was broken on purpose, to see a test fail.
            self.runs[:] = [replace(run, is_aside=True) for run in self.runs]
        self._has_edited |= not self.runs and program.name in ("sed", "perl", "cp", "mv", "patch")
        if program.name == "rm":
            self.removed += plain
        elif program.name in ("cd", "pushd"):
            self._folder = "".join(plain[:1])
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
    """Whether a command can't be why the line failed. A `cd` can, but the shell says so."""
    program = Program(command)
    return not command.kind and (
        program.only_prints or program.name in ("", "cd", "export", "set", "source", ".")
    )


# The start of a command that runs a known tool, by the kind of run.
_TOOLS: dict[RunKind, re.Pattern[str]] = {
    "tests": lazy_regex(
        r"(?:py\.?test|unittest|nose2|tox|nox|jest|vitest(?: run)?|mocha|ava|rspec|phpunit"
        r"|ctest|bats"
        r"|(?:playwright|go|cargo|deno|bun|dotnet|mix|swift|flutter|dart|rails|manage(?:\.py)?"
        r"|bazel|sbt|zig build) test|cargo nextest run|gotestsum|(?:node"
        r"|tsx)(?= (?:.* )?--test\b(?!-)))"
        r"(?= |$)"
    ),
    "linter": lazy_regex(
        r"(?:ruff check|ruff(?= \.)|(?:ruff format|black|prettier|cargo fmt)(?=.* --check)"
        r"|mypy|flake8"
        r"|(?:based)?pyright|ty check|(?:es|py|ox|style)lint|golangci-lint run|staticcheck|go vet"
        r"|cargo clippy|biome (?:check|lint|ci)|rubocop|shellcheck|deno (?:lint|check))(?= |$)"
    ),
    "build": lazy_regex(
        r"(?:(?:vue-)?tsc|(?:go|cargo|dotnet|swift|vite|next|bazel|zig) build|cargo check"
        r"|cmake --build|mix compile)(?= |$)"
    ),
}
_TASK_RUNNER = lazy_regex(r"g?make|just|task|npm|pnpm|yarn|bun|rake|mvnw?|gradlew?")
# Any program that is not known to be harmless may be running the project's task of such a name.
_TARGETS: dict[RunKind, re.Pattern[str]] = {
    "linter": lazy_regex(r"(?:lint|type-?check|check-types|vet|clippy|mypy)(?:[:_-].+)?"),
    "tests": lazy_regex(
        r"t|(?:unit-?)?(?:tests?|spec)(?:[:-].+|_[^./]+)?|check|verify|(?::[\w-]+)+:test"
    ),
    "build": lazy_regex(r"(?:build|compile|assemble|package|all)(?::.+)?"),
}
# The name of a script that runs tests, or is one.
_SCRIPT = lazy_regex(r"(?:run[-_]?)?tests?(?:\.\w+)?|test_\w+\.\w+|.+[._](?:test|spec)\.\w+")
# An option or a task with which a runner only lists, explains, watches or sets up.
_NOT_A_RUN = lazy_regex(
    r"(?:^| )(?:-h|-V|--(?:help|version|collect-only|co|fixtures|markers|list\w*|list-tests|init"
    r"|dry-run|show-?[cC]onfig|print-config|show-settings|show-files|watch(?:All)?|no-run)"
    r"|[\w-]+[:_-](?:watch|server?|clean|setup|deps))(?= |$)|^g?make .*(?<= )-[nqp]\b"
)
# It asks for more than the project does, so what it finds is no failure of the project's.
_SURVEY = lazy_regex(r" --(?:(?:extend-)?select|statistics|isolated|exit-zero)\b|clippy::pedantic")
# Options whose value picks the tests to run.
_SELECTS = {
    *("-k", "-m", "-t", "-g", "-e", "-run", "-R", "--grep", "--filter", "--tests", "-Dtest"),
    *("--testNamePattern", "--test-name-pattern", "--testPathPattern", "--package", "--example"),
}
# Options whose value leaves tests out.
_EXCLUDES = {"--deselect", "--ignore", "--ignore-glob", "--skip", "-skip", "--exclude"}
# Other options with a value, which is then no path.
_TAKES_VALUE = {
    *("-n", "-p", "-c", "-o", "-W", "-j", "-C", "-f", "-s", "-r", "--tb", "--maxfail", "--cov"),
    *("--cov-report", "--config", "--reporter", "--test-reporter", "--color", "--timeout"),
    *("-timeout", "-count", "-tags", "--features", "--project", "--prefix", "--rootdir"),
    *("--import", "--require", "--output-format", "--format", "--manifest-path", "--durations"),
}
# An argument that limits nothing.
_EVERYTHING = lazy_regex(r"|\.|\.\.\.|discover|run|tests?|specs?|src|\d+|\w+=.*|.*\*.*")


@dataclass(frozen=True)
class Runner:
    """What one run runs, and how much of the project."""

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
    """Returns what a command runs, if that is tests, a build or a linter."""
    program = Program(command)
    words = _unwrapped(program)
    line = " ".join(words)
    if not words or _NOT_A_RUN.search(line) or _SURVEY.search(line):
        return None
    for kind, pattern in _TOOLS.items():
        found = pattern.match(line)
        if found:
            tool = found[0].removesuffix(" run")
            only, without = _limits(tool, words[len(found[0].split()) :])
            return Runner(kind, tool, only=only, without=without)
    task = _task(words) if program.may_be_suite else None
    if task:
        return task
    script = words[1:] if INTERPRETER.fullmatch(words[0]) else words
    name = script[0].rpartition("/")[2] if script else ""
    # A script outside the project is an experiment.
    is_own = bool(script) and not (program.is_question or script[0].startswith(("/tmp/", "$")))
    if is_own and _SCRIPT.fullmatch(name):
        is_whole = re.match(r"run|tests?\b", name)
        return Runner("tests", name, only=frozenset([] if is_whole else [name]), is_task=True)
    return None


def _unwrapped(program: Program) -> list[str]:
    """Returns a program's words without wrappers such as `python -m` and `npm exec`."""
    name = re.split(r"[/\\]", program.name)[-1]
    words = [re.sub(r"\.(?:cmd|bat)$", "", name), *program.arguments] if name else []
    while len(words) > 1:
        first = words[0]
        second = words[1]
        if re.fullmatch(r"python[\d.]*|py|coverage", first) and "-m" in words[1:5]:
            words = words[words.index("-m") + 1 :]
        elif first in ("npm", "pnpm", "yarn", "bun") and second in ("exec", "dlx", "x"):
            words = words[2:]
        elif first == "cargo" and second.startswith(("+", "-")):
            words = [first, *words[2:]]
        elif (
            first in ("uvx", "bunx", "--", "c8", "nyc")
            or second == "manage.py"
            or (first in ("pnpm", "yarn") and any(tool.match(second) for tool in _TOOLS.values()))
        ):
            words = words[1:]
        else:
            break
    return words


def _task(words: list[str]) -> Runner | None:
    """Returns the run that a task is, as in `make test` or `npm run lint`, if it is one."""
    program = words[0]
    rest = words[1:]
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
                kind=kind,
                tool=f"{program} {target}",
                only=only,
                without=without,
                is_task=True,
                is_unknown=not _TASK_RUNNER.fullmatch(program),
            )
    return None


def _limits(tool: str, arguments: list[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Returns the files and names that the arguments limit a run to, and those left out."""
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
