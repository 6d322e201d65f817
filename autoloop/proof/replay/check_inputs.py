"""Finds the files and commands behind a check, without running it.

It follows the check through Makefiles, package scripts and shell scripts.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex
from autoloop.core.shell.tree import ShellError
from autoloop.proof import file_roles, shell
from autoloop.proof.replay import makefiles, tool_names
from autoloop.workspace.paths import name_of

_MOST_COMMANDS = 300
_SEPARATOR = lazy_regex(r"&&|\|\||[;|\n]")
# A command that runs no tool.
_IDLE = lazy_regex(r"(cd|echo|set|export|true|exit|printf)\b|\w+=\S*$")
_TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
}
_PACKAGE_MANAGERS = ("npm", "yarn", "pnpm", "bun", "run-s", "run-p", "npm-run-all", "turbo")
# An option that names a file of settings, and that file.
_CONFIGURATION = lazy_regex(
    r"(?<!\S)(?:-c|-p|-r|--[\w-]*(?:config|rcfile|project|require|import|setup|ignore-path)[\w-]*)"
    r"[ =]['\"]?([\w./-]+)"
)
# In these programs, -c and -r are not followed by a file of settings.
_MEASURES = lazy_regex(r"(?:wc|gzip|brotli|xz|zstd|du|stat|grep|rg|cp|tar|head|tail) ")
# Among make's arguments: options, their values and variables.
_NO_TARGET = lazy_regex(r"(-[Cf]|--directory|--file) \S+|(?<!\S)(-\S*|\S+=\S*|\d+)")
_TOOL_FOLDER = lazy_regex(r"(^|/)(scripts?|ci|tools|hack|\.github)/")
_SHELL_SHEBANG = lazy_regex(r"#!.*sh\b")
# What runs elsewhere may see the project itself, and not the copy.
_ELSEWHERE = lazy_regex(r"(?:sudo )?(docker|docker-compose|podman|kubectl|ssh|vagrant) ")


class CheckInputs:
    """What one check reads and runs. `read` gives a file's text at the start, or None."""

    def __init__(self, check: Check, root: Path, read: Callable[[str], str | None]) -> None:
        self._root = root
        self._read = read
        # Scripts and configuration, which need not exist.
        self.files: set[str] = set()
        # By Makefile, the targets that are asked of it.
        self.targets: dict[str, set[str]] = {}
        self.package_scripts: set[str] = set()
        self.folders: set[str] = set()
        # The commands that lead to no Makefile or script, and so do the work themselves.
        self.commands: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        if check.script:
            self._follow_script(self._path("", check.script), "", is_sure=True)
        else:
            self._follow(check.command, check.folder)

    @property
    def only_reads(self) -> bool:
        """Whether the check runs only linters and compilers."""
        return bool(self.commands) and all(map(tool_names.is_only_linter, self.commands))

    @property
    def only_tests(self) -> bool:
        """Whether the check runs only test runners."""
        return bool(self.commands) and all(map(tool_names.is_only_test_runner, self.commands))

    @property
    def elsewhere(self) -> str:
        """The program, such as docker, by which the check leaves this machine's files, if any."""
        for command in self.commands:
            found = _ELSEWHERE.match(command)
            if found:
                return found[1]
        return ""

    def _path(self, folder: str, name: str) -> str:
        name = name.replace("\\", "/")
        prefix = f"{self._root.as_posix()}/"
        if name.startswith(prefix):
            folder = ""
            name = name.removeprefix(prefix)
        return posixpath.normpath(posixpath.join(folder, name))

    def _follow(self, text: str, folder: str, caller: str = "") -> None:
        """Follows each command in shell text. `caller` is the script that the text is from."""
        for line in map(str.strip, _SEPARATOR.split(text.replace("\\\n", " "))):
            line = line.strip("() ")
            if not line or line[0] == "#":
                continue
            if line.startswith("cd ") and not re.search("[$`]", line):
                folder = self._path(folder, line[3:].strip("'\" ") + "/.")
            if (folder, line) in self._seen or len(self._seen) > _MOST_COMMANDS:
                continue
            self._seen.add((folder, line))
            self.folders.add("" if folder == "." else folder)
            if not (_IDLE.match(line) or self._leads_on(line, folder, caller)):
                self.commands.append(line)

    def _leads_on(self, line: str, folder: str, caller: str) -> bool:
        """Notes the files that a command names, and returns whether it led to further commands."""
        words = [word.strip("'\"") for word in line.split()]
        for name in _CONFIGURATION.findall("" if _MEASURES.match(line) else line):
            path = self._path(folder, name)
            if "." in name_of(path).strip("."):
                self.files.add(path)
        for place, word in enumerate(words[:4]):
            self.files.update(self._path(folder, name) for name in _TASK_FILES.get(word, ()))
            if word in ("make", "gmake"):
                return self._follow_make(words[place + 1 :], folder)
            if word in _PACKAGE_MANAGERS and self._follow_package_script(
                words[place + 1 :], folder
            ):
                return True
        named = []
        with suppress(ShellError):
            named = shell.scripts(line)
        # From a test, a script is more likely what is tested.
        is_from_test = file_roles.is_test_or_settings(caller)
        paths = [self._path(folder, name) for name in named]
        followed = [self._follow_script(path, folder, is_from_test=is_from_test) for path in paths]
        return any(followed)

    def _follow_make(self, words: list[str], folder: str) -> bool:
        line = " ".join(words)
        found = re.search(r"(?:-C ?|--directory[ =])(\S+)", line)
        if found:
            folder = self._path(folder, found[1])
        named = re.search(r"(?:^| )(?:-f ?|--file[ =])(\S+)", line)
        targets = _NO_TARGET.sub("", line).split()
        names = (named[1],) if named else makefiles.NAMES
        paths = [self._path(folder, name) for name in names]
        texts = (self._read(path) for path in paths)
        text = next((text for text in texts if text), "")
        for included in re.findall(r"(?m)^-?include +(\S+)", text):
            paths.append(self._path(folder, included))
            text += f"\n{self._read(paths[-1]) or ''}"
        rules = makefiles.blocks(text)
        keys = makefiles.reached(rules, targets)
        for path in paths:
            self.targets.setdefault(path, set()).update(targets, keys)
        for key in keys:
            for command in makefiles.recipe(rules, key).splitlines():
                self._follow(command, folder)
        return bool(keys)

    def _follow_package_script(self, words: list[str], folder: str) -> bool:
        found = re.search(r"(?:--prefix|--cwd|--dir|-C)[ =](\S+)", " ".join(words))
        if found:
            folder = self._path(folder, found[1])
        names = ["test" if word == "t" else word for word in words if not word.startswith("-")]
        hooked = [f"{when}{name}" for name in names for when in ("pre", "", "post")]
        self.package_scripts.update(hooked)
        manifest = self._read(self._path(folder, "package.json")) or ""
        try:
            scripts = dict(json.loads(manifest)["scripts"])
        except (ValueError, KeyError, TypeError):
            return False
        for name in hooked:
            if name in scripts:
                self._follow(str(scripts[name]), folder)
        return any(name in scripts for name in names)

    def _follow_script(
        self, path: str, folder: str, *, is_sure: bool = False, is_from_test: bool = False
    ) -> bool:
        """Notes a script that does the checking, and returns whether its text was followed.

        A program that a check merely runs, such as `python app.py`, is source, and is not noted.
        """
        text = self._read(path) or ""
        is_shell = path.endswith((".sh", ".bash", ".bat", ".cmd")) or bool(
            _SHELL_SHEBANG.match(text)
        )
        is_named = tool_names.CHECKING_NAME.search(path) or (
            _TOOL_FOLDER.search(path) and not is_from_test
        )
        if is_shell:
            is_sure = is_sure or not is_from_test or tool_names.names_a_tool(text)
        if not (is_sure or is_named or tool_names.is_only_test_runner(text)):
            return False
        self.files.add(path)
        if is_shell:
            self._follow(text, folder, path)
        return is_shell and bool(text)


def modules_run_by(checks: Iterable[CheckInputs]) -> set[str]:
    """Returns the tools that these checks start with `python -m`."""
    commands = "\n".join(command for check in checks for command in check.commands)
    return set(filter(tool_names.names_a_tool, re.findall(r"-m +(\w+)", commands)))
