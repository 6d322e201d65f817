"""Reads the targets of a Makefile, the scripts of a package.json and the commands of a tox.ini."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from autoloop.verify.weakening import commands, settings
from autoloop.verify.weakening.commands import Command
from autoloop.verify.weakening.limits import line_of

_CALLERS = {"make", "npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all", "concurrently"}
_ASSIGNMENT = re.compile(r"(?:export |override )?\s*(\w+)\s*([:?+]*)=\s*(.*)")
_RULE = re.compile(r"([^\s#:=][^#:=]*)::?([^#;=]*)(?:;(.*)|#.*)?$")
_LONGEST_VALUE = 10_000


@dataclass
class Target:
    line: int = 1
    steps: list[tuple[int, Command]] = field(default_factory=list)

    def add(self, line: int, script: str, is_ignored: bool = False) -> None:
        for command in commands.split(script):
            command.is_ignored |= is_ignored
            self.steps.append((line, command))


@dataclass(frozen=True)
class Step:
    """A command, and the target that it is written in."""

    target: str
    line: int
    command: Command


def _makefile(text: str) -> dict[str, Target]:
    lines, line = [], 1
    for joined in re.split(r"(?<!\\)\n", text):
        lines.append((line, joined.replace("\\\n", " ")))
        line += joined.count("\n") + 1
    variables = {"MAKE": "make"}

    def expand(value: str) -> str:
        # A variable that only the caller sets is empty, or else the name of a program.
        def one(found: re.Match[str]) -> str:
            return variables.get(found[1], f"$/{found[1].lower()}")

        for _ in range(3):
            value = re.sub(r"\$[({](\w+)[)}]", one, value)[:_LONGEST_VALUE]
        return value

    for _, content in lines:
        if not content.startswith("\t") and (found := _ASSIGNMENT.match(content)):
            earlier = variables.get(found[1], "") if found[2] == "+" else ""
            variables[found[1]] = f"{earlier} {found[3].partition('#')[0]}".strip()
    targets: dict[str, Target] = defaultdict(Target)
    current: list[str] = []
    ignores_all = bool(re.search(r"^\.IGNORE\s*:", text, re.M))
    has_recipe: set[str] = set()
    for line, content in lines:
        recipe = content if content.startswith("\t") else ""
        if not recipe and not _ASSIGNMENT.match(content) and (rule := _RULE.match(content)):
            current, recipe = expand(rule[1]).split(), rule[3] or ""
            overridden = has_recipe.intersection(current) if "::" not in content else set()
            for name in current:
                targets[name].line = line
                targets[name].add(line, f"make {expand(rule[2])}")
        script = expand(recipe).lstrip("@+- \t")
        for name in current if script else ():
            # Of two recipes for one target, make keeps the later.
            if name in overridden:
                overridden.remove(name)
                targets[name].steps = targets[name].steps[-1:]
            has_recipe.add(name)
            targets[name].add(line, script, ignores_all or bool(re.match(r"[\s@+]*-", recipe)))
    return dict(targets)


def targets(path: str, text: str) -> dict[str, Target]:
    """Raises ValueError if the file doesn't parse."""
    name = path.rpartition("/")[2]
    found: dict[str, Target] = {}
    if name.lower().endswith("makefile"):
        return _makefile(text)
    if name == "package.json":
        for key, script in settings.table(json.loads(text or "{}"), "scripts").items():
            found[key] = Target(line_of(text, '"scripts"', f'"{key}":'))
            found[key].add(found[key].line, str(script))
        for key, target in found.items():
            target.add(target.line, f"npm run pre{key} post{key}")
    elif name == "tox.ini":
        for key, section in settings.ini(text).items():
            found[key] = Target(line_of(text, f"[{key}]", "commands"))
            for script in section.get("commands", "").replace("\\\n", " ").splitlines():
                script = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", script)
                found[key].add(found[key].line, script.lstrip("- "), script.startswith("-"))
    return found


def steps(found: dict[str, Target], name: str, seen: set[str] | None = None) -> Iterator[Step]:
    """What a target runs, through the other targets that it calls."""
    seen = seen or set()
    seen.add(name)
    for line, command in found[name].steps:
        callers = [i for i, word in enumerate(command.words) if word in _CALLERS]
        wanted = command.words[callers[0] + 1 :] if callers and not command.is_idle else []
        split = wanted.index("--") if "--" in wanted else len(wanted)
        patterns = [word for word in wanted[:split] if "*" in word]
        called = [word for word in wanted[:split] if word in found]
        called += [other for pattern in patterns for other in found if fnmatchcase(other, pattern)]
        if not called and (command.runner or not callers):
            yield Step(name, line, command)
        for other in called:
            for step in steps(found, other, seen) if other not in seen else ():
                if command.is_ignored or wanted[split:]:
                    arguments = step.command.arguments + wanted[split + 1 :]
                    is_ignored = command.is_ignored or step.command.is_ignored
                    step = Step(
                        name,
                        line,
                        replace(step.command, arguments=arguments, is_ignored=is_ignored),
                    )
                yield step
