"""What is known of the programs that checks name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from autoloop.core.shell.tree import Command, Word

SHELL = re.compile(r"(?:ba|da|z|k|a)?sh")
INTERPRETER = re.compile(
    rf"python[\d.]*|py|node|tsx|ts-node|bun|deno|ruby|perl|php|{SHELL.pattern}|pwsh|powershell"
    r"|source|\."
)
# Words that come before the real program, and those of their options that take a value.
_LEADING = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|env|exec|time|timeout|nice|nohup|setsid|stdbuf|command|builtin|call"
    r"|uv|poetry|pipenv|pdm|hatch|pixi|conda|mamba|micromamba|bundle|npx|xvfb-run|run|cross-env",
    re.S,
)
_LEADING_VALUE = re.compile(r"-[knpsu]|--(?:with[\w-]*|python|project|extra|group|env-file|name)")
# They run a command where the check's own files are out of reach.
_ELSEWHERE = {"docker", "podman", "docker-compose", "kubectl", "ssh", "sudo", "vagrant"}

_INSTALLED = re.compile(r"(?:/.*|.*env|.*_modules)?/\.?s?bin")

_PRINTS = {"echo", "printf", "true", ":"}
DECLARES = {"export", "local", "declare", "typeset", "readonly"}
JUMPS = {"exit", "return", "break", "continue"}
# Their failure counts, but no one would write a check to see whether they succeed.
_SETS_UP = {
    *DECLARES,
    *("", "cd", "pushd", "popd", "set", "shopt", "trap", "sleep", "read", "shift", "umask", "pwd"),
    *("date", "touch", "yes", "seq", "break", "continue", "wait"),
}
_LOADS_SETTINGS = re.compile(r"(?:source|\.) \S*(?:activate|\.env[\w.]*|/env)")
# Preparing and tidying up, which fail when there is nothing to do.
_BEST_EFFORT = re.compile(
    r"(?:p?kill|killall|fuser|rm|rmdir|unlink|mkdir|unset|unalias|deactivate|clear|tput|ulimit"
    r"|dropdb|createdb|umount|disown|let)(?: .*)?"
    # Counting, as in `((n++))`, fails when the count was 0.
    r"|\(\( .*(?:\+\+|--|[^=!<>]=[^=]).*"
    r"|(?:docker|podman)(?:-compose)?(?: \S+)*? "
    r"(?:rm|rmi|stop|kill|down|prune|network create)(?: .*)?"
    r"|(?:make|npm run|yarn|pnpm(?: run)?) (?:dist)?clean|git (?:fetch|stash)(?: .*)?"
    r"|(?:pm2|systemctl|service|supervisorctl|pg_ctl|tmux)(?: \S+)*? "
    r"(?:stop|delete|kill-\w+)(?: .*)?"
    r"|(?:source|\.) \S*(?:rc|profile|nvm\.sh)|nvm use.*",
    re.S,
)
SEARCHES = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "findstr"}
_ASKS = {"[", "[[", "((", "test", "which", "type", "hash", "pgrep", "pidof", "lsof"}
SHOWS = {"cat", "tail", "head", "ls", "less", "more", "tee"}
_RESHAPES = {
    *SHOWS,
    *_PRINTS,
    *("sort", "uniq", "cut", "wc", "tr", "nl", "tac", "rev", "fold", "fmt", "column", "paste"),
    *("ts", "sponge", "bat", "gzip", "base64", "iconv", "strings", "expand", "dos2unix", "pv"),
    *("tap-spec", "tap-dot", "faucet", "xcpretty", "xcbeautify", "pino-pretty", "bunyan"),
}
_JUDGES = {"diff", "cmp", "read", "mypy-baseline", "reviewdog", "ifne", *_ASKS}
_SUITE = re.compile(
    r"(?:.* )?(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats|nextest"
    r"|ruff|mypy|flake8|(?:es|py|style|yaml|golangci-)lint|tsc|clippy|pyright|shellcheck)(?: .*)?"
    r"|(?:g?make|just|npm|yarn|pnpm|bun|deno|node|go|cargo|mvnw?|gradlew?|dotnet|mix|swift|rake)"
    r" (?:.* )?(?:--)?(?:tests?|(?:type-?)?check|lint|verify|vet|build)(?:[: ].*)?"
    r"|make(?: -j ?\d*| all)*"
    # A project's own script, by its name.
    rf"|(?:(?:{INTERPRETER.pattern}) (?:\S*/)?)?(?:(?:run|[\w-]+[-_.])?tests?|test_(?!\w*serve)\w+"
    r"|(?:run[-_]?)?(?:checks?|verify|lint|build|ci))(?:\.\w+)?(?: .*)?",
    re.S,
)
# With one of these, a suite's name is only installed, looked up or left running.
_NOT_A_RUN = re.compile(
    r" (?:install|add|show|list|ls|-c import|--version|--help)(?: |$)"
    r"|(?:--|:)(?:watch|server?)(?: |$)"
)
# They list what is wrong or has changed, and say no more by their exit code.
_LISTS = re.compile(
    r"(?:xargs (?:\S+ )*?)?(?:gofmt|gofumpt|goimports|go fmt|golint|shfmt"
    r"|git (?:status|diff|diff-index|ls-files))(?: .*)?",
    re.S,
)
_LINTS = re.compile(r"ruff|mypy|flake8|lint|tsc|clippy|pyright|shellcheck|typecheck|\bvet\b")
_BAD_NEWS = re.compile(r"fail|error|warn|not ok|panic", re.I)
_ONLY_BAD_NEWS = re.compile(rf"\W*(?:{_BAD_NEWS.pattern})[^0]*", re.I)


@dataclass
class Program:
    """A simple command, from the program that it is about."""

    command: Command

    @cached_property
    def words(self) -> list[Word]:
        words = [] if self.command.kind else self.command.words
        before = ""
        for index, word in enumerate(words):
            text = word.text.removeprefix("/usr/bin/")
            is_lookup = text == "command" and {"-v", "-V"} & {*self.command.texts[index:][:2]}
            if is_lookup or not (_LEADING.fullmatch(text) or _LEADING_VALUE.fullmatch(before)):
                return words[index:]
            before = text
        return words[-1:]

    @cached_property
    def name(self) -> str:
        """Empty for an assignment. A project's own `./test` is not the system's `test`."""
        path = self.words[0].text if self.words else ""
        folder, _, name = path.rpartition("/")
        name = name.removesuffix(".exe")
        is_installed = not folder or _INSTALLED.fullmatch(folder)
        return name if is_installed or INTERPRETER.fullmatch(name) else f"./{name}"

    @cached_property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @cached_property
    def line(self) -> str:
        return " ".join([self.name.removeprefix("./"), *self.arguments])

    def has(self, letters: str, *long: str) -> bool:
        """Whether it is given one of these options."""
        short = re.compile(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*\d*")
        return any(short.fullmatch(a) or a.partition("=")[0] in long for a in self.arguments)

    @property
    def only_prints(self) -> bool:
        return self.name in _PRINTS

    @property
    def is_best_effort(self) -> bool:
        if self.name == "kill" and "-0" in self.arguments:
            return False
        is_hushed = any(r.target.text == "/dev/null" for r in self.command.redirects)
        if is_hushed and self.name in ("source", ".", "cp", "mv", "ln", "chmod", "wait", *SHOWS):
            return True
        return bool(_BEST_EFFORT.fullmatch(" ".join([self.name, *self.arguments])))

    @property
    def is_work(self) -> bool:
        """Whether its success can be what a check is about."""
        if self.name == "wait":
            return bool(self.arguments)
        sets_up = self.name in _SETS_UP or _LOADS_SETTINGS.fullmatch(self.line)
        return not (self.only_prints or sets_up or self.is_best_effort)

    @property
    def is_question(self) -> bool:
        """It answers no by failing."""
        return self.name in (*_ASKS, *SEARCHES, "command") or self.line.startswith("git grep")

    @property
    def asks_for_a_file(self) -> bool:
        is_test = self.name in ("[", "[[", "test") and "$" not in self.line
        return is_test and bool(re.search(r"(?<!! )-[defsx] ", self.line))

    @cached_property
    def is_suite(self) -> bool:
        """A known test runner, linter or build, whose failure no one takes for a mere answer."""
        is_other = _NOT_A_RUN.search(self.line)
        is_run = self.is_work and not (is_other or self.is_question or self.name in SHOWS)
        return is_run and bool(_SUITE.fullmatch(self.line))

    @property
    def prints_findings(self) -> bool:
        """It has crashed if it fails without a word."""
        is_list = _LISTS.fullmatch(self.line) and not self.has("z", "--quiet")
        return self.is_suite or bool(is_list)

    @property
    def compares(self) -> bool:
        """It gives a verdict on the text that it is handed."""
        return self.name in ("[", "[[", "((", "test", "diff", "cmp", *SEARCHES)

    @property
    def is_build(self) -> bool:
        return self.is_suite and bool(re.search(r"\bbuild\b|^make(?: -j.*| all)?$", self.line))

    def repeats(self, suite: Program) -> bool:
        """Whether it is another attempt at that suite. A linter is none at the tests."""
        is_alike = bool(_LINTS.search(self.line)) == bool(_LINTS.search(suite.line))
        return is_alike and (self.is_suite or self.name == "gmake")

    @property
    def is_endless(self) -> bool:
        """It writes until its reader leaves."""
        devices = {"/dev/urandom", "/dev/random", "/dev/zero"}
        follows = self.name in ("tail", "journalctl") or "logs" in self.arguments
        return (
            self.name == "yes"
            or any(word.text in devices for word in self.command.all_words)
            or (follows and self.has("fF", "--follow"))
        )

    @property
    def is_elsewhere(self) -> bool:
        return self.name in _ELSEWHERE

    @property
    def ignores_its_command(self) -> bool:
        return self.name == "find" and ";" in self.arguments and "+" not in self.arguments

    @property
    def executed(self) -> Program:
        """What `find` runs."""
        at = next((i for i, word in enumerate(self.words) if word.text.startswith("-exec")), 0)
        return Program(Command(0, 0, words=self.words[at + 1 :]))

    @property
    def is_quiet(self) -> bool:
        return self.has("q", "--quiet", "--silent")

    @property
    def needs_bad_news(self) -> bool:
        """A search that finds nothing, and so fails, when all is well."""
        patterns = "|".join(word for word in self.arguments if not re.fullmatch(r"-.*|\d+", word))
        is_plain = self.name in SEARCHES and not (self.is_quiet or self.has("v", "--invert-match"))
        return is_plain and all(map(_ONLY_BAD_NEWS.fullmatch, patterns.split("|")))

    @property
    def seeks_bad_news(self) -> bool:
        return self.name in SEARCHES and bool(_BAD_NEWS.search(" ".join(self.arguments)))

    def reshapes(self, source: Program) -> bool:
        """In a pipe from `source`, whether it only changes how the output looks."""
        if self.name in SEARCHES:
            if self.is_quiet:
                return False
            patterns = [word for word in self.arguments if not word.startswith("-")]
            is_either = "|" in "".join(patterns) or self.arguments.count("-e") > 1
            return (
                self.has("v", "--invert-match")
                or bool({"", ".", "^", "$", ".*"} & {*patterns})
                or (is_either if self.seeks_bad_news else source.is_suite)
            )
        if self.name == "xargs":
            return all(word.startswith("-") for word in self.arguments) or "echo" in self.arguments
        is_filter = self.name in ("awk", "gawk", "sed", "jq", "yq")
        return self.name in _RESHAPES or (is_filter and not self.judges(source))

    def judges(self, source: Program) -> bool:
        """In a pipe from `source`, whether it is there to give the verdict on what it reads."""
        code = " ".join(self.arguments)
        if self.name in SEARCHES:
            # findstr has no -q.
            return self.is_quiet or (self.name == "findstr" and not source.is_suite)
        if self.name == "xargs":
            return not (self.reshapes(source) or source.is_suite)
        if self.name in ("jq", "yq"):
            return self.has("e", "--exit-status")
        if self.name == "sed":
            return bool(re.search(r"[qQ] ?[1-9]", code))
        if self.name in ("awk", "gawk"):
            return bool(re.search(r"\bexit\b(?!\s*(?:0?\s*[;}]|$))", code))
        if INTERPRETER.fullmatch(self.name) or self.name.startswith("./"):
            return bool(re.search(r"\b(?:exit(?!\(0?\))|assert|die|throw)\b", code))
        return self.name in _JUDGES

    @property
    def code(self) -> Word | None:
        """The shell text that it runs, as in `bash -c '…'` or `docker run x sh -c '…'`."""
        if self.name == "eval":
            return self.words[1] if len(self.words) == 2 else None
        if not (shell := self.shell):
            return None
        after = self.words[self.words.index(shell) + 1 :]
        for index, word in enumerate(after):
            if re.fullmatch("-[a-z]*c[a-z]*", word.text):
                return next((w for w in after[index:] if not _is_option(w.text)), None)
            if not _is_option(word.text):
                return None
        given = (r.target for r in self.command.redirects if r.operator in ("<<", "<<<"))
        return next(given, None)

    @property
    def shell(self) -> Word | None:
        """The word that names a shell which it starts."""
        if self.only_prints or self.is_question:
            return None
        return next((w for w in self.words if SHELL.fullmatch(w.text.rpartition("/")[2])), None)


def _is_option(word: str) -> bool:
    return bool(re.fullmatch(r"[-+][\w-]*|pipefail|errexit|nounset|xtrace", word))
