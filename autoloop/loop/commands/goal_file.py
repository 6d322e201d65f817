"""Goal files: a task in markdown, below YAML frontmatter with its limits, checks and pins."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from autoloop import statefile
from autoloop.core.arguments import Start, checked_task
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.loop import Loop, Reason
from autoloop.core.message import offer
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import NAMES, OPTIONS, Setting, letters
from autoloop.core.text import lines_of, nearest, one_line
from autoloop.loop.commands import config
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.proof import check_run
from autoloop.proof.check_run import CheckRun
from autoloop.proof.suggestion import found_checks
from autoloop.statefile import disk
from autoloop.statefile.header import Header
from autoloop.statefile.lines import Lines
from autoloop.workspace.paths import as_spelt, from_root

DEFAULT_NAME = "goal.md"
# A goal file may have been cloned, and these say nothing about what proves its task.
_ONLY_AS_FLAGS = ("permissions", "notify", "sandbox")
# Keys that markdown tools read.
_PASSED_OVER = ("title", "name", "description", "tags")


def locate(root: Path, directory: Path, typed: str, name: str = DEFAULT_NAME) -> str:
    """Returns the path from the root of a file that is typed in `directory`, perhaps after an @.

    A folder stands for the file of that `name` in it.
    """
    typed = typed or DEFAULT_NAME
    if not (directory / typed).exists():
        typed = typed.removeprefix("@")
    path = directory / typed
    if path.is_dir():
        path = path / name
    return as_spelt(root, from_root(root, path))


def with_goal(root: Path, directory: Path, start: Start) -> Start:
    """Returns the start with its goal file read in. Flags win over it, and add to its lists."""
    if not start.goal:
        return start
    goal = read(root, locate(root, directory, start.goal))
    settings = dict(goal.settings)
    for name, value in start.settings.items():
        if OPTIONS[name].repeats:
            settings[name] = tuple(dict.fromkeys((*settings.get(name, ()), *value)))
        else:
            settings[name] = value
    return replace(goal, settings=settings)


def read(root: Path, file: str) -> Start:
    """Returns the start that a goal file asks for."""
    name = one_line(file, 200)
    if not (root / file).is_file():
        raise UsageError(f"There is no file {name} in {root}. To write one: " + offer(Verb.INIT))
    try:
        task, settings = _parse(statefile.decode(disk.read(root / file) or b""))
    except StateFileError as error:
        raise UsageError(f"{name}, {error}") from None
    return Start(checked_task(task), settings, file)


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """Returns a goal's task and settings. A setting in the wrong place is refused, not lost."""
    lines = Lines(text)
    first_line = next((line for line in lines.text if line.strip()), "")
    # `Header` says what is wrong with an opening that is only nearly right.
    if first_line.lstrip().startswith(("--", "—", "+++")) or _is_setting(first_line):
        header = Header(lines, _setting_of)
        task_start = header.body_start
        settings = {name: field.value for name, field in header.fields.items()}
    else:
        _refuse_late_frontmatter(lines)
        task_start = 0
        settings = {}
    _refuse_checks_in_task(lines, task_start)
    task = "\n".join(lines.text[task_start:])
    if not task.strip():
        raise StateFileError(task_start or 1, "the task is missing. Write it below this line.")
    return task, settings


def _refuse_late_frontmatter(lines: Lines) -> None:
    """Refuses a `---` line with a setting below it, unless a code block may be quoting those."""
    for number, (line, next_line) in enumerate(pairwise(lines.text), start=1):
        if line.startswith("```"):
            return
        if line.strip() == "---" and _is_setting(next_line):
            problem = "the settings must come first. Move what is above them below."
            raise StateFileError(number, problem)


def _refuse_checks_in_task(lines: Lines, start: int) -> None:
    """Refuses checks or pins in the task, where they would silently do nothing.

    A code block may quote some other file's, unless the whole goal was pasted inside one.
    """
    is_in_code = False
    has_prose = bool(start)
    for at, line in enumerate(lines.text[start:], start):
        if line.startswith(("```", "~~~")):
            is_in_code = not is_in_code
        elif line.startswith(("checks:", "pins:")) and not (is_in_code and has_prose):
            key, _, _ = line.partition(":")
            problem = (
                f"{key} would be read as part of the task. Put it between two "
                "--- lines at the very top, or begin it with a capital if it is only text."
            )
            raise StateFileError(at + 1, problem)
        elif line.strip() and not is_in_code:
            has_prose = True


def _is_setting(line: str) -> bool:
    """Whether a line begins with the key of a setting and a colon."""
    key, colon, _ = line.partition(":")
    return bool(colon) and key.strip().islower() and letters(key) in NAMES


def _setting_of(key: str, line: int) -> Setting | None:
    """Returns the setting of a frontmatter key, or None for a key that is passed over."""
    name = one_line(key, 40)
    setting = NAMES.get(letters(key))
    if setting and setting.field in _ONLY_AS_FLAGS:
        fix = f"Delete this line, and start with --{setting.name}."
        raise StateFileError(line + 1, f"a goal file can't set {name}. {fix}")
    if setting or letters(key) in _PASSED_OVER:
        return setting
    near = nearest(letters(key), NAMES)
    if near:
        fix = f"Write {NAMES[near].key}."
    else:
        keys = [option.key for option in OPTIONS.values() if option.field not in _ONLY_AS_FLAGS]
        fix = f"Move it below the second ---, or use one of: {', '.join(keys)}."
    raise StateFileError(line + 1, f"{name} is not a setting. {fix}")


def checks_of(root: Path, database: Database, session: str, directory: Path, path: str) -> CheckRun:
    """Returns a goal file's checks, with no loop. It refuses what a start would refuse unrun."""
    start = read(root, locate(root, directory, path))
    chosen = config.for_new_loop(root, database, session, start.settings)
    loop = Loop(start.task, **chosen.values)
    loop = replace(loop, checks=found_checks(root, loop.checks))
    hashes = check_run.pins_for(root, loop, start.goal)
    return CheckRun(root, loop, tuple(hashes), hashes, runs_reviews=loop.can_end)


def verdict(state: LoopState, database: Database) -> tuple[Reason, Notice]:
    """Says what has come of a `construct` that has stopped."""
    path = state.terms.constructs
    reason = Reason(state.loop.reason)
    if reason not in (Reason.MAX_ITERATIONS, Reason.DONE, Reason.BLOCKED):
        text = f"The checks of {path} may be unfinished. " + state.ending.detail
        return reason, Notice(text.strip(), Level.ERROR, lasting=True)
    directory = Path(state.owner.directory)
    try:
        drafted = checks_of(Path(state.root), database, state.loop.session, directory, path)
        if not drafted.loop.checks:
            raise AutoloopError(f"The turn has ended, and {path_argument(path)} has no checks.")
    except (AutoloopError, OSError) as error:
        return Reason.ERROR, Notice(str(error), Level.ERROR, lasting=True)
    how = (
        "Nothing has been started. Read the checks, then: "
        + offer(Verb.RUN, "--file")
        + f" {path_argument(path)}"
    )
    return Reason.DONE, Notice(describe(drafted) + "\n" + how, Level.SUCCESS, lasting=True)


def describe(checks: CheckRun) -> str:
    """Tells the person what a valid goal file asks for."""
    loop = checks.loop
    valid = f'The goal is valid: "{one_line(loop.task, 120)}" ({notices.chosen(loop)}).'
    no_checks = "" if loop.checks else notices.NO_CHECKS
    return lines_of(valid, no_checks, *notices.terms(loop, checks.hashes))


def path_argument(path: str) -> str:
    """Spells a goal file's path for a command that the person is to type."""
    if " " in path:
        return f'"{path}"'
    return path or DEFAULT_NAME
