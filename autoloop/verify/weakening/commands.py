"""Finds the test runs in a shell command, and what narrows each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from autoloop.core.shell import tree
from autoloop.core.shell.parser import parse
from autoloop.verify.weakening.limits import Limit, LimitKind

_IDLE = {"echo", "printf", "true", ":", "exit", "cd", "rm", "mkdir", "sleep", "export", "test", "["}
_NO_RUN = {"install", "add", "uninstall", "which"}


@dataclass(frozen=True)
class Runner:
    language: str
    # Flags that filter by their value, flags that do so by being there, and flags that name paths.
    valued: str = ""
    bare: str = ""
    excluding: str = ""


_MOCHA_LIKE = Runner(
    "javascript",
    "-g --grep -f --fgrep --test-name-pattern --test-skip-pattern --match",
    "--test-only --dry-run --pass-on-failing-test-suite",
    "--ignore --exclude",
)
_JEST_LIKE = Runner(
    "javascript",
    "-t --testNamePattern --testPathPattern --testPathPatterns --shard --changedSince --project"
    " --selectProjects --ignoreProjects --testMatch --dir --testFailureExitCode",
    "--passWithNoTests -o --onlyChanged --changed -f --onlyFailures --listTests --lastCommit"
    " -u --updateSnapshot --update --dangerouslyIgnoreUnhandledErrors",
    "--testPathIgnorePatterns --modulePathIgnorePatterns --exclude",
)
RUNNERS = {
    "pytest": Runner(
        "python",
        "-k -m --deselect",
        "--co --collect-only --lf --last-failed --setup-only --setup-plan --version --help",
        "--ignore --ignore-glob",
    ),
    "unittest": Runner("python", "-k"),
    "jest": _JEST_LIKE,
    "vitest": _JEST_LIKE,
    **dict.fromkeys(("mocha", "ava", "tap", "tape", "borp", "node --test"), _MOCHA_LIKE),
    "go test": Runner("go", "-run -skip -list", "-short -c -n"),
    **dict.fromkeys(
        ("cargo test", "cargo nextest"),
        Runner(
            "rust",
            "--skip --test --bin -p --package --exclude -E",
            "--lib --bins --doc --no-run --ignored --list --no-default-features",
        ),
    ),
}
_CARGO_SWITCH = re.compile(
    r"-[qvr]|--(all|no|release|workspace|locked|quiet|verbose|exact|lib|tests)"
)


@dataclass
class Command:
    words: list[str]
    # Whether the script goes on to succeed when this fails.
    is_ignored: bool = False
    runner: str = ""
    arguments: list[str] = field(default_factory=list)

    @property
    def is_idle(self) -> bool:
        return self.words[0] in _IDLE


def words(text: str) -> list[str]:
    return [word for found, _ in _parts(parse(text, is_strict=False).body) for word in found]


def _parts(body: tree.Body, ending: str = "") -> Iterator[tuple[list[str], str]]:
    """The words of each simple command, and the operator that follows it."""
    for statement in body:
        last = ending if statement is body[-1] and statement.ending != "&" else statement.ending
        operators = [*(pipeline.operator for pipeline in statement.pipelines[1:]), last]
        for pipeline, operator in zip(statement.pipelines, operators, strict=True):
            for stage in pipeline.stages:
                after = operator if stage is pipeline.stages[-1] else "|"
                for condition in stage.conditions:
                    yield from _parts(condition, "&&")
                for inner in stage.bodies:
                    yield from _parts(inner, after)
                if not stage.kind and (found := [*stage.assignments, *stage.words]):
                    yield [word.text for word in found], after


def _identify(command: Command) -> None:
    names = [word.rpartition("/")[2].replace("py.test", "pytest") for word in command.words]
    if command.is_idle or _NO_RUN.intersection(names[:4]):
        return
    for index, name in enumerate(names):
        for runner in (name, *(f"{name} {later}" for later in names[index + 1 : index + 4])):
            if runner in RUNNERS and names[index - 1] != "--with":
                command.runner, command.arguments = runner, command.words[index + 1 :]
                for word in command.words[:index]:
                    if word.startswith("PYTEST_ADDOPTS="):
                        command.arguments += words(word.partition("=")[2])
                if " " in runner:
                    command.arguments.remove(command.words[names.index(runner.split()[1], index)])
                return


def split(script: str) -> Iterator[Command]:
    """Each command that the script can reach."""
    parts = list(_parts(parse(script, is_strict=False).body))
    keeps_status = bool(re.search(r"\$\?|set -\w*e|pipefail", script))
    for index, (found, _) in enumerate(parts):
        command = Command(found)
        # `a && b || true` excuses both.
        last = next((i for i in range(index, len(parts)) if parts[i][1] != "&&"), len(parts) - 1)
        separator, rest = parts[last][1], [later for later, _ in parts[last + 1 :]]
        if rest and not any(w == ["false"] or (w[0] == "exit" and w[1:] != ["0"]) for w in rest):
            is_excused = separator == "||" and rest[0][0] in _IDLE
            is_lost = separator in (";", "&") or rest[0][0] in (
                "tee",
                "cat",
                "tail",
                "head",
                "true",
            )
            command.is_ignored = is_excused or (is_lost and not keeps_status)
        _identify(command)
        yield command
        was_first = index == 0 or parts[index - 1][1] != "||"
        if was_first and (found[0] == "exit" or (found == ["true"] and parts[index][1] == "||")):
            return


def _selection(runner: str, positional: list[str]) -> Iterator[Limit]:
    if runner.startswith("cargo"):
        yield from (Limit(LimitKind.FILTER, f"now filters by `{word}`") for word in positional)
        return
    yield from (Limit(LimitKind.FILTER, f"now picks `{w}`") for w in positional[:1] if "::" in w)
    patterns = [word.partition("::")[0] for word in positional]
    if runner == "unittest":
        # A dotted name may end in a class or a method.
        modules = (re.sub(r"\.[A-Z].*|\.py$", "", word).replace(".", "/") for word in patterns)
        patterns = [f"{module}?(.py)" for module in modules]
    elif runner == "go test":
        folders = (word.removeprefix(".").strip("/") for word in patterns or ["."])
        patterns = [f"^/{f}/[^/]*$".replace(".../[^/]*$", "").replace("//", "/") for f in folders]
    if patterns:
        is_regex = runner in ("jest", "vitest", "go test") and "*" not in "".join(positional)
        yield Limit(LimitKind.SELECT, "its list of paths", tuple(patterns), is_regex)


def _is_value(runner: str, previous: str, word: str, tests: list[str]) -> bool:
    """After a flag that may take a value, a word is a path only if it names a test."""
    if runner.startswith("cargo"):
        return previous.startswith("-") and not _CARGO_SWITCH.match(previous)
    if previous in ("--cov", "--rootdir", "-t", "-r", "--require", "--import", "-c", "--config"):
        return True
    chosen = list(_selection(runner, [word]))[-1]
    return previous.startswith("-") and all(map(chosen.rejects, tests))


def limits(runner: str, arguments: list[str], tests: list[str]) -> Iterator[Limit]:
    flags = RUNNERS[runner]
    positional: list[str] = []
    queue, previous = arguments[::-1], ""
    while queue:
        word = queue.pop()
        flag, equals, value = word.partition("=")
        if re.fullmatch(r"-[km]\w.*", word) and runner == "pytest":
            flag, equals, value = word[:2], "=", word[2:]
        if flag in (*flags.valued.split(), *flags.excluding.split()):
            value = value if equals or not queue else queue.pop()
            if flag in flags.excluding.split():
                yield Limit(LimitKind.EXCLUDE, f"`{flag}`", (value,), flag.endswith("Patterns"))
            elif value not in ("", ".", ".*"):
                # Dropping one of `not a and not b` widens.
                for term in value.split(" and "):
                    yield Limit(LimitKind.FILTER, f"now passes `{flag} {term}`")
            word = ""
        elif flag in flags.bare.split() and value != "false":
            yield Limit(LimitKind.FILTER, f"now passes `{flag}`")
        elif runner == "unittest" and flag in ("-p", "--pattern") and queue:
            yield Limit(LimitKind.SELECT, f"`{flag}`", (value or queue.pop(),))
        elif re.search(r"[$<>]|^\{\w+(:.*)?\}", word) and not word.startswith("-"):
            # What a variable holds, or follows a redirection, is unknown.
            positional += ["."] * (bool(positional) and "$" in word)
            word = "-"
        elif not word.startswith("-") and word not in ("run", "discover", "watch"):
            positional += [word] * (not _is_value(runner, previous, word, tests))
        previous = "" if equals or word == "--" else word
    yield from _selection(runner, positional)
    if runner.startswith("cargo"):
        for wide in (("--workspace", "--all"), ("--all-features",)):
            if not set(wide).intersection(arguments):
                yield Limit(LimitKind.FILTER, f"no longer passes `{wide[0]}`")
