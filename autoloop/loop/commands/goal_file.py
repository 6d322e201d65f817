"""Goal files: a task in markdown, below YAML frontmatter with its limits, checks and pins."""

from __future__ import annotations

from dataclasses import replace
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
from autoloop.proof.checks import found_checks
from autoloop.statefile import disk
from autoloop.statefile.header import Header
from autoloop.statefile.lines import Lines
from autoloop.workspace.paths import as_spelt, from_root

DEFAULT_NAME = "goal.md"
# A goal file may have been cloned, and these say nothing about what proves its task.
_ONLY_AS_FLAGS = ("permissions", "notify")
# Keys that markdown tools read.
_PASSED_OVER = ("title", "name", "description", "tags")


def locate(root: Path, directory: Path, typed: str, name: str = DEFAULT_NAME) -> str:
    """The path from the root. It is typed from the current folder, perhaps as an @ mention.

    A folder stands for the file of that `name` in it.
    """
    typed = typed or DEFAULT_NAME
    is_mention = typed.startswith("@") and not (directory / typed).exists()
    path = directory / (typed[1:] if is_mention else typed)
    return as_spelt(root, from_root(root, path / name if path.is_dir() else path))


def with_goal(root: Path, directory: Path, start: Start) -> Start:
    """The start with its goal file read in. Flags win over the file, and add to its lists."""
    if not start.goal:
        return start
    goal = read(root, locate(root, directory, start.goal))
    settings = dict(goal.settings)
    for name, value in start.settings.items():
        earlier = settings.get(name, ()) if OPTIONS[name].repeats else None
        settings[name] = value if earlier is None else tuple(dict.fromkeys((*earlier, *value)))
    return replace(goal, settings=settings)


def read(root: Path, file: str) -> Start:
    name = one_line(file, 200)
    if not (root / file).is_file():
        raise UsageError(f"There is no file {name} in {root}. To write one: " + offer(Verb.INIT))
    try:
        task, settings = _parse(statefile.decode(disk.read(root / file) or b""))
    except StateFileError as error:
        raise UsageError(f"{name}, {error}") from None
    return Start(checked_task(task), settings, file)


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    lines = Lines(text)
    start = 0
    settings = {}
    first = next((line for line in lines.text if line.strip()), "")
    if first.lstrip().startswith(("--", "—", "+++")) or _is_setting(first):
        header = Header(lines, _setting_of)
        start = header.body_start
        settings = {name: f.value for name, f in header.fields.items()}
    elif stray := next((at for at, line in enumerate(lines.text) if _is_misplaced(lines, at)), 0):
        raise StateFileError(stray, "the settings must come first. Move what is above them below.")
    _refuse_checks_in_task(lines, start)
    task = "\n".join(lines.text[start:])
    if not task.strip():
        raise StateFileError(start or 1, "the task is missing. Write it below this line.")
    return task, settings


def _refuse_checks_in_task(lines: Lines, start: int) -> None:
    """A code block may quote some other file's, unless the whole goal was pasted inside one."""
    is_in_code = False
    has_prose = bool(start)
    for at, line in enumerate(lines.text[start:], start):
        if line.startswith(("```", "~~~")):
            is_in_code = not is_in_code
        elif line.startswith(("checks:", "pins:")) and not (is_in_code and has_prose):
            problem = (
                f"{line.partition(':')[0]} would be read as part of the task. Put it between two "
                "--- lines at the very top, or begin it with a capital if it is only text."
            )
            raise StateFileError(at + 1, problem)
        elif line.strip() and not is_in_code:
            has_prose = True


def _is_setting(line: str) -> bool:
    """Taken for part of the task, a check would silently not run."""
    key, colon, _ = line.partition(":")
    return bool(colon) and key.strip().islower() and letters(key) in NAMES


def _is_misplaced(lines: Lines, at: int) -> bool:
    above = lines.text[:at] if at and _is_setting(lines.text[at]) else [""]
    return above[-1].strip() == "---" and not any(line.startswith("```") for line in above)


def _setting_of(key: str, line: int) -> Setting | None:
    name = one_line(key, 40)
    setting = NAMES.get(letters(key))
    if setting and setting.field in _ONLY_AS_FLAGS:
        problem = (
            f"a goal file can't set {name}. Delete this line, and start with --{setting.name}."
        )
    elif setting or letters(key) in _PASSED_OVER:
        return setting
    elif near := NAMES.get(nearest(letters(key), NAMES) or ""):
        problem = f"{name} is not a setting. Write {near.key}."
    else:
        known = ", ".join(s.key for s in OPTIONS.values() if s.field not in _ONLY_AS_FLAGS)
        problem = f"{name} is not a setting. Move it below the second ---, or use one of: {known}."
    raise StateFileError(line + 1, problem)


def checks_of(root: Path, database: Database, session: str, directory: Path, path: str) -> CheckRun:
    """Returns a goal file's checks, with no loop. It refuses what a start would refuse unrun."""
    start = read(root, locate(root, directory, path))
    loop = Loop(start.task, **config.for_new_loop(root, database, session, start.settings).values)
    loop = replace(loop, checks=found_checks(root, loop.checks))
    hashes = check_run.pins_for(root, loop, start.goal)
    return CheckRun(root, loop, tuple(hashes), hashes, runs_reviews=loop.can_end)


def verdict(state: LoopState, database: Database) -> tuple[Reason, Notice]:
    """Says what has come of a `construct` that has stopped."""
    path = state.terms.constructs
    reason = Reason(state.loop.reason)
    if reason not in (Reason.MAX_ITERATIONS, Reason.DONE, Reason.BLOCKED):
        text = f"The checks of {path} may be unfinished ({reason}). " + state.ending.detail
        return reason, Notice(text.strip(), Level.ERROR, lasting=True)
    directory = Path(state.owner.directory)
    try:
        drafted = checks_of(Path(state.root), database, state.loop.session, directory, path)
        if not drafted.loop.checks:
            raise AutoloopError(f"The turn has ended, and {as_typed(path)} has no checks.")
    except (AutoloopError, OSError) as error:
        return Reason.ERROR, Notice(str(error), Level.ERROR, lasting=True)
    how = (
        "Nothing has been started. Read the checks, then: "
        + offer(Verb.RUN, "--file")
        + f" {as_typed(path)}"
    )
    return Reason.DONE, Notice(describe(drafted) + "\n" + how, Level.SUCCESS, lasting=True)


def describe(checks: CheckRun) -> str:
    loop = checks.loop
    valid = f'The goal is valid: "{one_line(loop.task, 120)}" ({notices.chosen(loop)}).'
    no_checks = "" if loop.checks else notices.NO_CHECKS
    return lines_of(valid, no_checks, *notices.terms(loop, checks.hashes))


def as_typed(path: str) -> str:
    return f'"{path}"' if " " in path else path or DEFAULT_NAME
