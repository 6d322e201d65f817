"""Knows the programs that checks name: which only print, ask or tidy up, and which may be tests.

A *suite* is any command whose failure may be the project's, such as tests, a linter or a build. The
lists here name what is harmless. A command that is missing from them counts as a suite, so it is
treated more strictly than it needs to be, and never less.
"""

from __future__ import annotations

import re
from functools import cached_property
from itertools import pairwise

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import ShellCommand, Word, commands


def _starting_with(*starts: str) -> re.Pattern[str]:
    """Returns a pattern for a command that starts with one of these, with any arguments."""
    return re.compile(rf"(?:{'|'.join(starts)})(?: .*)?", re.S)


_CONTAINERS = r"(?:docker|podman)(?:[- ]compose)?(?: (?:-[fp]|--file|--profile) \S+)*"
_SCRIPT_RUNNER = r"(?:g?make|just|(?:npm|yarn|pnpm|bun)(?: run)?)"
_PYTHON = r"python[\d.]*"

# Preparing and tidying up, which fail when there is nothing to do. They need no `|| true`.
_BEST_EFFORT = _starting_with(
    r"p?kill|killall|fuser|rm|rmdir|unlink|mkdir|unset|unalias|deactivate|clear|tput|ulimit",
    r"dropdb|createdb|umount|disown|let|git (?:fetch|stash)|nvm use",
    # Counting, as in `((n++))`, fails when the count was 0.
    r"\(\( .*(?:\+\+|--|[^=!<>]=[^=]).*",
    r"(?:docker|podman)(?:-compose)?(?: (?!run |exec )\S+)*? "
    r"(?:rm|rmi|stop|kill|down|prune|network create)",
    r"(?:make|npm run|yarn|pnpm(?: run)?) (?:dist)?clean$",
    r"(?:pm2|systemctl|service|supervisorctl|pg_ctl|tmux)(?: \S+)*? (?:stop|delete|kill-\w+)",
    r"(?:source|\.) \S*(?:rc|profile|nvm\.sh)$",
)

# These prepare, look around or tidy up, and say nothing of the project's code.
_CHORES = _starting_with(
    r"exit|return|false|shopt|alias|getopts|jobs|expr|basename|dirname|realpath|readlink",
    r"cp|mv|ln|chmod|chown|mktemp|tar|unzip|gunzip|rsync|find|stat|file|du|df|tree|diff|cmp|comm",
    r"sed|g?awk|jq|yq|uname|nproc|sysctl|getconf|id|whoami|hostname|printenv|ps|free|nvidia-smi",
    r"git(?: -[Cc] \S+| --\S+)* (?:status|diff(?:-\w+)?|log|show(?:-ref)?|ls-\w+|rev-\w+|describe"
    r"|config|branch|tag|remote|check-ignore|merge-base|symbolic-ref|cat-file|update-index|add"
    r"|commit|checkout|switch|restore|reset|clean|pull|clone|init|rm|mv|submodule (?:update|init))",
    # Asking whether a service is up.
    r"curl|wget|nc|ping|ss|netstat|pg_isready|(?:redis-cli|mysqladmin)(?: .*)? ping",
    rf"{_CONTAINERS} (?:info|version|ps|logs|pull|images|start|(?:\w+ )?(?:inspect|ls)|up -d)",
    # Installing, and asking what is installed.
    rf"(?:(?:{_PYTHON} -m )?pip[\d.]*|pipx|npm|pnpm|yarn|bun|composer|gem|apt|apt-get|apk|dnf|yum"
    r"|brew|go|cargo|rustup(?: \w+)?|pre-commit|playwright)(?: -\S+)* "
    r"(?:install|uninstall|i|add|update|show|list|ls|freeze)",
    rf"(?:uv|poetry|pipenv|pdm|pixi|conda|mamba|bundle) (?:install|sync|venv)|{_PYTHON} -m venv",
    r"npm ci|(?:node|npm|ruby|php) -v$|go (?:env|version|mod download)|cargo fetch|dotnet restore",
    rf"{_PYTHON} -c import [\w., ]+$|\S+(?: \S+)? (?:--version|--help|-V)$",
    r"(?:source|\.) \S*(?:env|config|settings|vars|setup)\S*",
    rf"(?:{_SCRIPT_RUNNER} |\S*/)?(?:clean|clean-?up|teardown)(?:\.\w+)?$",
    # Sending a report on a run that is over.
    r"codecov|coveralls|notify-send|say",
)

# These run until they are stopped, so a check may start one with `&` and never wait for it.
_SERVERS = _starting_with(
    r"uvicorn|gunicorn|hypercorn|nginx|mongod|postgres|mysqld|memcached|Xvfb|\w+driver",
    r"(?:vite|next|nuxt|astro|ng|hugo|mkdocs|jekyll|rails|webpack|fastapi) "
    r"(?:dev|start|preview|server?|s)",
    r"vite(?: --.*)?$|(?:flask(?: .*)?|streamlit) run|php -S|kubectl port-forward",
    rf"{_PYTHON} -m (?:http\.server|uvicorn|gunicorn|flask)|(?:{_PYTHON} )?\S*manage\.py runserver",
    rf"{_CONTAINERS} up(?!.* --(?:exit-code-from|abort-on))",
    rf"{_SCRIPT_RUNNER} (?:(?:start|dev|preview|server?|watch)(?::\S+)?|\S+:watch)",
    rf"(?:(?:{_PYTHON}|node|ruby|bun|bash|sh|go run) )?(?!\S*test)(?:\S*[-_/])?server?(?:\.\w+)?",
    r".* --watch",
)


SHELL = lazy_regex(r"(?:ba|da|z|k|a)?sh")
# A program that runs the script that it is given.
INTERPRETER = lazy_regex(
    rf"python[\d.]*|py|node|tsx|ts-node|bun|deno|ruby|perl|php|{SHELL.pattern}|pwsh|powershell"
    r"|source|\."
)
# Words that come before the real program: variables, options, durations and launchers.
_LEADING = lazy_regex(
    r"\w+=.*|-.*|[\d.]+[smh]?|env|exec|time|timeout|nice|nohup|setsid|stdbuf|command|builtin|call"
    r"|uv|poetry|pipenv|pdm|hatch|pixi|conda|mamba|micromamba|bundle|npx|xvfb-run|run|cross-env",
    re.S,
)
# The options of those launchers that take a value.
_LEADING_VALUE = lazy_regex(r"-[knpsu]|--(?:with[\w-]*|python|project|extra|group|env-file|name)")
# After one of these, `test` or `fmt` is the project's task and not the system's program.
_PROJECT_RUNNERS = {"uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "bundle", "npx"}
# The options of xargs that take a value.
_XARGS_VALUE = lazy_regex(r"-[IndPLsa]")
# Programs that run another command, each with the option after which that starts.
_HANDS_ON = {("find", "-exec"), ("find", "-execdir"), ("cmd", "/c")}
# They run a command where the check's own files are out of reach.
_ELSEWHERE = {"docker", "podman", "docker-compose", "kubectl", "ssh", "sudo", "vagrant"}

# A folder of installed programs, such as /usr/bin or node_modules/.bin.
_INSTALLED = lazy_regex(r"(?:/.*|.*env|.*_modules)?/\.?s?bin")

_PRINTS = {"echo", "printf", "true", ":"}
DECLARES = {"export", "local", "declare", "typeset", "readonly"}
JUMPS = {"exit", "return", "break", "continue"}
# Their failure counts, but no one would write a check to see whether they succeed.
_SETS_UP = {
    *DECLARES,
    *("", "cd", "pushd", "popd", "set", "shopt", "trap", "sleep", "read", "shift", "umask", "pwd"),
    *("date", "touch", "yes", "seq", "break", "continue", "wait"),
}
_LOADS_SETTINGS = lazy_regex(r"(?:source|\.) \S*(?:activate|\.env[\w.]*|/env)")
SEARCHES = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "findstr"}
# These answer a question with their exit code.
_ASKS = {"[", "[[", "((", "test", "which", "type", "hash", "pgrep", "pidof", "lsof"}
SHOWS = {"cat", "tail", "head", "ls", "less", "more", "tee"}
# In a pipe, these only change how the output looks.
_RESHAPES = {
    *SHOWS,
    *_PRINTS,
    *("sort", "uniq", "cut", "wc", "tr", "nl", "tac", "rev", "fold", "fmt", "column", "paste"),
    *("ts", "sponge", "bat", "gzip", "base64", "iconv", "strings", "expand", "dos2unix", "pv"),
    *("tap-spec", "tap-dot", "faucet", "xcpretty", "xcbeautify", "pino-pretty", "bunyan"),
}
# In a pipe, these give a verdict on what they read.
_JUDGES = {"diff", "cmp", "read", "mypy-baseline", "reviewdog", "ifne", *_ASKS}
# What a suite is for. Only a suite that is known to be for the same is another attempt at it.
_PURPOSES = {
    "lint": lazy_regex(
        r"(?:^| )(?:ruff|mypy|flake8|[\w-]*lint|tsc|clippy|pyright|shellcheck|type-?check|vet)\b"
    ),
    "tests": lazy_regex(
        r"(?:^|[ /]|run[-_]?)(?:--)?(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit"
        r"|ctest|bats|nextest|tests?|checks?|verify)(?:[:_ ]|\.\w+|$)"
    ),
    "build": lazy_regex(r"(?:^| )build(?:[: ]|\.\w+|$)|^g?make(?: -j ?\d*| all)*$"),
}
# Programs whose first operand says what they run.
_LAUNCHER = lazy_regex(rf"{INTERPRETER.pattern}|g?make|just|npm|yarn|pnpm|go|cargo|mvn|gradle")
# These git commands answer no by failing with no output.
_GIT_QUESTION = lazy_regex(r"git (?:config|check-ignore|merge-base|show-ref|.*(?:--quiet| -q\b))")
_BAD_NEWS = lazy_regex(r"fail|error|warn|not ok|panic", re.I)
_ONLY_BAD_NEWS = lazy_regex(rf"\W*(?:{_BAD_NEWS.pattern})[^0]*", re.I)


@dataclass
class Program:
    """A simple command, seen as the program that it runs: `env A=1 uv run pytest` is pytest."""

    command: ShellCommand

    @cached_property
    def words(self) -> list[Word]:
        """The command's words from the program's name on, without those that only launch it."""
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
        """The program's name, or nothing for an assignment. A project's own `test` is `./test`."""
        path = self.words[0].text if self.words else ""
        folder, _, name = path.rpartition("/")
        name = name.removesuffix(".exe")
        launchers = self.command.texts[: -len(self.words)]
        is_task = name in (*_ASKS, *_RESHAPES) and not _PROJECT_RUNNERS.isdisjoint(launchers)
        is_installed = not is_task and (not folder or _INSTALLED.fullmatch(folder))
        return name if is_installed or INTERPRETER.fullmatch(name) else f"./{name}"

    @cached_property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @cached_property
    def line(self) -> str:
        """The program's name and arguments as one string."""
        return " ".join([self.name.removeprefix("./"), *self.arguments])

    @property
    def operands(self) -> list[str]:
        return [argument for argument in self.arguments if not argument.startswith("-")]

    @cached_property
    def handed_on(self) -> Program | None:
        """The command that xargs, find, sudo or `cmd /c` runs."""
        for index, (before, word) in enumerate(pairwise(["", *self.arguments]), 1):
            if self.name in ("xargs", "sudo"):
                is_start = not (word.startswith("-") or _XARGS_VALUE.fullmatch(before))
            else:
                is_start = (self.name, before.lower()) in _HANDS_ON
            if is_start:
                return Program(ShellCommand(0, 0, words=self.words[index:]))
        return None

    def has(self, letters: str, *long: str) -> bool:
        """Whether it is given one of these options."""
        short = re.compile(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*\d*")
        return any(
            short.fullmatch(argument) or argument.partition("=")[0] in long
            for argument in self.arguments
        )

    @property
    def only_prints(self) -> bool:
        return self.name in _PRINTS

    @property
    def _is_hushed(self) -> bool:
        return any(redirect.target.text == "/dev/null" for redirect in self.command.redirects)

    @property
    def is_best_effort(self) -> bool:
        """Whether it only prepares or tidies up, and fails when there is nothing to do."""
        if self.name == "kill" and "-0" in self.arguments:
            return False
        may_be_a_try = self.name in ("source", ".", "cp", "mv", "ln", "chmod", "wait", *SHOWS)
        if may_be_a_try and self._is_hushed:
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
        """Whether it answers no by failing, as `test` and `grep` do."""
        return self.name in (*_ASKS, *SEARCHES, "command") or self.line.startswith("git grep")

    @property
    def asks_for_a_file(self) -> bool:
        is_test = self.name in ("[", "[[", "test") and "$" not in self.line
        return is_test and bool(re.search(r"(?<!! )-[defsx] ", self.line))

    @cached_property
    def may_be_suite(self) -> bool:
        """Whether its failure may be the project's. That holds for all but the known harmless."""
        if self.handed_on:
            return self.handed_on.may_be_suite
        if self.code and SHELL.fullmatch(self.name):
            # What the outer shell fills in may be any program.
            body = parse("_".join(self.code.literals), is_strict=False).body
            return not body or any(Program(command).may_be_suite for command in commands(body))
        if not self.is_work or self.is_question or self.name in (*_RESHAPES, "xargs"):
            return False
        # `poetry install` is known by its first word, and `env A=1 git fetch` by its program.
        spellings = (" ".join([self.name, *self.arguments]), " ".join(self.command.texts))
        return not any(map(_CHORES.fullmatch, spellings))

    @cached_property
    def purpose(self) -> str:
        """What the suite is for, if its words say so: `tests`, `lint` or `build`."""
        # In `./app --env test` the word is only an option's value.
        words = re.sub(r" --[\w-]+ (?!-)\S+", "", self.line)
        return _purpose_of(words) if self.may_be_suite else ""

    @property
    def is_server(self) -> bool:
        return bool(_SERVERS.fullmatch(self.line))

    @property
    def is_search(self) -> bool:
        if self.name == "xargs" and self.handed_on:
            return self.handed_on.is_search
        return self.name in SEARCHES or self.line.startswith("git grep")

    @property
    def may_fail_silently(self) -> bool:
        """Whether a failure with no output is known to be its way to say no, and not a crash."""
        if not self.is_work or self.is_question or self.is_search or self.is_endless:
            return True
        if self.name == "git":
            return bool(_GIT_QUESTION.match(self.line))
        return self.name == "ls" or (self._is_hushed and not self.may_be_suite)

    @property
    def compares(self) -> bool:
        """Whether it gives a verdict on the text that it is handed."""
        return self.name in ("[", "[[", "((", "test", "diff", "cmp", *SEARCHES)

    def repeats(self, suite: Program) -> bool:
        """Whether it is another attempt at that suite. A linter is none at the tests."""
        is_same_program = _family(self.name) == _family(suite.name)
        if is_same_program and self.operands == suite.operands:
            return True
        # In `pytest || ./notify.sh tests failed` the arguments say nothing of what is run.
        is_launcher = is_same_program or bool(_LAUNCHER.fullmatch(self.name))
        targets = [word for word in self.operands if word != "run"][:1] if is_launcher else []
        purpose = _purpose_of(" ".join([self.name.removeprefix("./"), *targets]))
        return self.may_be_suite and bool(purpose) and purpose == suite.purpose

    @property
    def is_endless(self) -> bool:
        """Whether it writes until its reader leaves."""
        devices = {"/dev/urandom", "/dev/random", "/dev/zero"}
        follows = self.name in ("tail", "journalctl") or "logs" in self.arguments
        return (
            self.name == "yes"
            or any(word.text in devices for word in self.command.all_words)
            or (follows and self.has("fF", "--follow"))
        )

    @property
    def is_elsewhere(self) -> bool:
        """Whether it runs its command out of reach of the check's files, as docker does."""
        return self.name in _ELSEWHERE

    @property
    def ignores_its_command(self) -> bool:
        """Whether it is `find -exec … ;`, which succeeds even if the command fails."""
        return self.name == "find" and ";" in self.arguments and "+" not in self.arguments

    @property
    def is_quiet(self) -> bool:
        return self.has("q", "--quiet", "--silent")

    @property
    def needs_bad_news(self) -> bool:
        """Whether it is a search that finds nothing, and so fails, when all is well."""
        patterns = "|".join(word for word in self.arguments if not re.fullmatch(r"-.*|\d+", word))
        is_plain = self.name in SEARCHES and not (self.is_quiet or self.has("v", "--invert-match"))
        return is_plain and all(map(_ONLY_BAD_NEWS.fullmatch, patterns.split("|")))

    @property
    def seeks_bad_news(self) -> bool:
        """Whether it is a search for a word such as "fail" or "error"."""
        return self.name in SEARCHES and bool(_BAD_NEWS.search(" ".join(self.arguments)))

    def reshapes(self, source: Program) -> bool:
        """Whether it only changes how the output looks, in a pipe from `source`."""
        if self.name in SEARCHES:
            if self.is_quiet:
                return False
            patterns = self.operands
            is_either = "|" in "".join(patterns) or self.arguments.count("-e") > 1
            return (
                self.has("v", "--invert-match")
                or bool({"", ".", "^", "$", ".*"} & {*patterns})
                or (is_either if self.seeks_bad_news else source.may_be_suite)
            )
        if self.name == "xargs":
            return all(word.startswith("-") for word in self.arguments) or "echo" in self.arguments
        is_filter = self.name in ("awk", "gawk", "sed", "jq", "yq")
        return self.name in _RESHAPES or (is_filter and not self.judges(source))

    def judges(self, source: Program) -> bool:
        """Whether it is there to give the verdict on what it reads, in a pipe from `source`."""
        code = " ".join(self.arguments)
        if self.name in SEARCHES:
            # findstr has no -q.
            return self.is_quiet or (self.name == "findstr" and not source.may_be_suite)
        if self.name == "xargs":
            return not (self.reshapes(source) or source.may_be_suite)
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
        shell = self.shell
        if not shell:
            return None
        after = self.words[self.words.index(shell) + 1 :]
        for index, word in enumerate(after):
            if re.fullmatch("-[a-z]*c[a-z]*", word.text):
                return next((word for word in after[index:] if not _is_option(word.text)), None)
            if not _is_option(word.text):
                return None
        given = (
            redirect.target
            for redirect in self.command.redirects
            if redirect.operator in ("<<", "<<<")
        )
        return next(given, None)

    @property
    def shell(self) -> Word | None:
        """The word that names a shell which it starts."""
        if self.only_prints or self.is_question:
            return None
        return next(
            (word for word in self.words if SHELL.fullmatch(word.text.rpartition("/")[2])), None
        )


def _purpose_of(words: str) -> str:
    return next((name for name, pattern in _PURPOSES.items() if pattern.search(words)), "")


def _family(name: str) -> str:
    """Returns one name for `python` and `python3`, and for `make` and `gmake`."""
    return "make" if name == "gmake" else name.rstrip("0123456789.")


def _is_option(word: str) -> bool:
    return bool(re.fullmatch(r"[-+][\w-]*|pipefail|errexit|nounset|xtrace", word))
