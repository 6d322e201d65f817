"""Reads what a person typed after `/auto-loop`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any

from autoloop.core import flags
from autoloop.core.errors import UsageError
from autoloop.core.flags import Flag, TypedWord, unquote
from autoloop.core.loop import MAX_TASK_BYTES, PLAN_TASK, Reason
from autoloop.core.settings import FLAGS, GOAL_FILE, OPTIONS, Setting
from autoloop.core.text import nearest, trim_blank_lines, unix_lines


class Verb(StrEnum):
    STATUS = "status"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    HELP = "help"
    HISTORY = "history"
    DIFF = "diff"
    RESTORE = "restore"
    SETTINGS = "settings"
    SET = "set"
    CHECK = "check"
    INIT = "init"
    CONSTRUCT = "construct"


class Reset(Enum):
    """In the place of a value: take the one from the config files, or the default."""

    DEFAULT = auto()


@dataclass(frozen=True)
class Control:
    verb: Verb
    note: str = ""
    accept: bool = False
    # For `cancel --as`.
    outcome: Reason | None = None
    # For `history`, `diff` and `restore`. A checkpoint is an iteration, `start`, or its own name.
    loop: int | None = None
    checkpoint: str = ""
    paths: tuple[str, ...] = ()
    stat: bool = False
    undo: bool = False
    # For `restore --task`, one that was set aside, and for `--drop`, one that is done.
    task: str = ""
    drop: str = ""
    # For `set`: fields of Loop, the task among them, and `model`.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # For `check`, `init` and `construct`.
    goal: str = ""
    dry_run: bool = False


@dataclass(frozen=True)
class Start:
    # Empty until the goal file, if there is one, has been read.
    task: str
    # Fields of Loop that flags set.
    settings: Mapping[str, Any] = field(default_factory=dict)
    goal: str = ""
    # Unquoted and beginning with `resume`, so perhaps meant as that verb with a note.
    may_mean_resume: bool = field(default=False, compare=False)
    # The goal file whose checks this loop is to write, in its one turn.
    constructs: str = ""


_LOOKS_LIKE_FLAG = re.compile(r"--?[A-Za-z][\w-]{0,40}")
_HISTORY = re.compile(r"#?([0-9]{1,9})(?:\s+--turn[= ]\s*([0-9]{1,9}))?")
_LOOP = re.compile(r"--loop[= ] *[0-9]{1,9}")
_PATH = re.compile(rf"""{_LOOP.pattern}|"[^"]+"|'[^']+'|“[^”]+”|\S+""")
CHECKPOINT = re.compile(r"[0-9]{1,9}|start|c[0-9a-f]{11}")
RESTORE_USAGE = "restore takes an iteration or start, and any paths. Or --undo, --task or --drop."
_COMMANDS = ("--check", "--minimize", "--maximize")
_VERBS = {verb.value: verb for verb in Verb} | {"stop": Verb.CANCEL, "clear": Verb.CANCEL}


def parse(arguments: str) -> Start | Control:
    text = unix_lines(arguments).strip()
    return _control(text) or _start(text)


def unparse(request: Start | Control) -> str:
    """Arguments that `parse` reads back as this start, resume or construct, whatever they hold."""
    if isinstance(request, Control) and request.verb is Verb.CONSTRUCT:
        return f"construct --file={flags.escape(request.goal)}"
    if isinstance(request, Control):
        return " ".join(["resume", *["--accept"] * request.accept, "--", request.note])
    rest = f"--file={flags.escape(request.goal)}" if request.goal else f"-- {request.task}"
    return f"{as_flags(request.settings)} {rest}".lstrip()


def as_flags(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{OPTIONS[name].flags[0]}={flags.escape(text)}"
        for name, value in settings.items()
        for text in _typed(OPTIONS[name], value)
    )


def _typed(setting: Setting, value: Any) -> list[str]:
    if setting.repeats:
        return [getattr(item, "command", item) for item in value]
    return [setting.spell(value)]


def settings_of(given: Iterable[Flag]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for flag in given:
        _add(settings, *flag.read())
    return settings


def start_of(task: str, settings: dict[str, Any], *, may_mean_resume: bool = False) -> Start:
    if GOAL_FILE.field not in settings:
        task = PLAN_TASK if settings.get("plan") and not task.strip() else task
        return Start(checked_task(task), settings, may_mean_resume=may_mean_resume)
    if task.strip():
        raise UsageError(
            "--file takes the task from the file, so give no other. "
            "If the path has spaces, or --file is part of the task, put that in quotes."
        )
    goal = settings.pop(GOAL_FILE.field)
    if not goal:
        raise UsageError("--file needs a value: --file goal.md")
    return Start("", settings, goal)


def checked_task(text: str) -> str:
    # Half of a surrogate pair can arrive in JSON or on a command line, and no file can hold it.
    task = trim_blank_lines(unix_lines(text)).encode(errors="replace").decode()
    if not task:
        raise UsageError('The task is missing. For example: /auto-loop "Fix the failing tests"')
    if len(task.encode()) > MAX_TASK_BYTES:
        raise UsageError("The task is over 1 MiB. Put the details in a file and name it instead.")
    return task


def checked_note(text: str | None) -> str:
    return checked_task(text) if text and text.strip() else ""


def changes_of(given: Iterable[Flag]) -> dict[str, Any]:
    """What the flags of `set` ask for."""
    changes: dict[str, Any] = {}
    for flag in given:
        if flag.name == "--task":
            changes["task"] = checked_task(flag.text or "")
        elif flag.name == "--model":
            if not re.fullmatch(r"\S+", flag.text or ""):
                raise UsageError("--model needs a model's name, as its host spells it.")
            changes["model"] = flag.text
        elif flag.name in GOAL_FILE.flags:
            raise UsageError("A goal file is read only at the start. Set its flags one by one.")
        elif flag.name in ("--plan", "--only"):
            raise UsageError(f"{flag.name} is for the start. Edit the plan, or start a new loop.")
        elif flag.name in ("--minimize", "--maximize"):
            raise UsageError(f"{flag.name} is for the start. Start a new loop with it.")
        elif flag.text == "default" and flag.name in FLAGS:
            changes[FLAGS[flag.name].field] = Reset.DEFAULT
        else:
            _add(changes, *flag.read())
    if not changes:
        raise UsageError('set needs a flag, such as --max 50, --cost default or --task "text".')
    return changes


def _start(text: str) -> Start:
    words = flags.words_of(text)
    before = flags.leading(words)
    settings = settings_of(before)
    words = words[before[-1].end if before else 0 :]
    if words and words[0][0] == "--":
        return start_of(text[words[0].end() + 1 :], settings)

    is_all_quoted = flags.quoted_task(_span(words)) is not None
    end, after = (len(words), []) if is_all_quoted else flags.trailing(words)
    typed = _span(words[:end])
    quoted = flags.quoted_task(typed)
    if quoted is None:
        _refuse_split_command(before, typed)
        _refuse_doubtful_task(typed, words[:end])
        _refuse_switch_value(before, words[:end])
    for flag in after:
        setting, value = flag.read()
        if quoted is None and _is_sweeping(setting, value):
            raise UsageError(
                f"{flag.name} could be part of the task, and here it would run a command, grant a "
                "permission or remove a limit. Put it before the task, or put the task in quotes."
            )
        _add(settings, setting, value)
    may_mean_resume = bool(words) and words[0][0].lower() == Verb.RESUME
    return start_of(typed if quoted is None else quoted, settings, may_mean_resume=may_mean_resume)


def _is_sweeping(setting: Setting, value: Any) -> bool:
    if setting is GOAL_FILE:
        return True
    if setting.locked or setting.field == "forever":
        return setting.loosens(value, setting.default)
    return value is None


def _refuse_split_command(before: list[Flag], typed: str) -> None:
    """`--check npm test "Fix it"` would run `npm`, and take the rest for the task."""
    has_bare_check = before and before[-1].name in _COMMANDS and not before[-1].is_quoted
    if has_bare_check and (typed.startswith("-") or typed.endswith(tuple(flags.QUOTES.values()))):
        raise UsageError(
            'Where does the check end? Put it in quotes, as in: --check "npm test" "the task"'
        )


def _refuse_switch_value(before: list[Flag], words: list[TypedWord]) -> None:
    """`--judge off Fix it` would switch the judge on."""
    if before and before[-1].text is None and words and words[0][0].lower() in ("off", "false"):
        name = before[-1].name
        raise UsageError(f"{name} takes no value. Leave it out, or write {name}=off.")


def _refuse_doubtful_task(typed: str, words: list[TypedWord]) -> None:
    first, second = [*(word[0] for word in words[:2]), "", ""][:2]
    if first.lower() in _VERBS and (not second or _LOOKS_LIKE_FLAG.match(second)):
        raise UsageError(
            f"{first} takes no such flags. To change a loop use set; for a task, use quotes."
        )
    if len(typed) > 3 and (verb := nearest(typed.lower(), _VERBS)):
        raise UsageError(f"Did you mean {verb}? If {typed} is the task, put it in quotes.")
    if first in ("--continue", "-c"):
        raise UsageError(f"{first} is not a flag. To go on with a stopped loop: /auto-loop resume")
    flags.refuse_strays(typed)
    unknown = _unknown_flag(typed)
    if unknown:
        raise UsageError(
            f"{unknown} is not a flag. If it is part of the task, put the whole task in quotes. "
            "To list the flags: /auto-loop help"
        )


def _unknown_flag(typed: str) -> str:
    """One that no sentence holds: beside a task in quotes, or with no task at all."""
    flag = _LOOKS_LIKE_FLAG.pattern
    quotes = "".join(flags.QUOTES)
    leading = re.match(rf"({flag})(?:[=\s]\s*\S+)?\s*(?:$|--|[{quotes}])", typed)
    closing = flags.QUOTES.get(typed[:1])
    trailing = closing and re.match(rf".[^{closing}]*.\s+({flag})", typed)
    match = leading or trailing
    return match[1] if match else ""


def _add(settings: dict[str, Any], setting: Setting, value: Any) -> None:
    if setting.repeats and (earlier := settings.get(setting.field, ())) is not Reset.DEFAULT:
        settings[setting.field] = tuple(dict.fromkeys((*earlier, *value)))
    elif settings.setdefault(setting.field, value) != value:
        raise UsageError(f"{setting.flags[0]} is given twice. Keep one.")


def _span(words: list[TypedWord]) -> str:
    return words[0].string[words[0].start() : words[-1].end()] if words else ""


def _control(text: str) -> Control | None:
    word, rest = [*text.split(maxsplit=1), "", ""][:2] if text else ("status", "")
    verb = Verb.HELP if word == "-h" else _VERBS.get(word.lower().removeprefix("--"))
    if word.lower() in FLAGS:  # --check
        return None
    if verb is Verb.SET:
        return _set(rest)
    if verb in (Verb.DIFF, Verb.RESTORE):
        return _about_files(verb, rest)
    if verb and not rest:
        return Control(verb)
    if verb is Verb.RESUME:
        return _resume(rest)
    if verb in (Verb.CHECK, Verb.INIT, Verb.CONSTRUCT):
        return _about_goal(verb, rest)
    if verb is Verb.CANCEL and rest.startswith("--as"):
        match = re.fullmatch(r"--as[= ]\s*(done|blocked)(?:\s+(.*))?", rest, re.S)
        if not match:
            raise UsageError('--as needs done or blocked, as in: cancel --as done "note"')
        note = unquote(match[2] or "") or match[2]
        return Control(verb, checked_note(note), outcome=Reason(match[1]))
    if verb is Verb.HISTORY and (match := _HISTORY.fullmatch(rest)):
        return Control(verb, loop=int(match[1]), checkpoint=match[2] or "")
    return None


def _about_files(verb: Verb, rest: str) -> Control | None:
    """`restore the backup` and `diff the two logs` are tasks."""
    words = [unquote(word) or word for word in _PATH.findall(rest)]
    if words and not (words[0].startswith("--") or CHECKPOINT.fullmatch(words[0])):
        return None
    loop = next((word for word in words if _LOOP.fullmatch(word)), "")
    number = int(loop.removeprefix("--loop").strip("= ")) if loop else None
    others = " ".join(word for word in words if word != loop)
    if verb is Verb.RESTORE and (
        task := re.fullmatch(r"--(?:task[= ](\S+)|drop[= ](\S+))", others)
    ):
        return Control(verb, loop=number, task=task[1] or "", drop=task[2] or "")
    switch = "--stat" if verb is Verb.DIFF else "--undo"
    checkpoint, *paths = [word for word in words if word not in (loop, switch)] or [""]
    is_known = not checkpoint or CHECKPOINT.fullmatch(checkpoint)
    if verb is Verb.DIFF and not (is_known and not paths):
        raise UsageError("diff takes an iteration, --stat and --loop ID. For a task, use quotes.")
    is_clear = is_known and bool(checkpoint) != (switch in words)
    if verb is Verb.RESTORE and (not is_clear or any(path.startswith("--") for path in paths)):
        raise UsageError(RESTORE_USAGE)
    request = Control(verb, loop=number, checkpoint=checkpoint, paths=tuple(paths))
    return replace(request, stat="--stat" in words, undo="--undo" in words)


def _about_goal(verb: Verb, rest: str) -> Control | None:
    """`check the logs` and `init a repository` are tasks."""
    bare = rest.removeprefix("--dry-run").removesuffix("--dry-run").strip()
    words = flags.words_of(bare if verb is Verb.CHECK else rest)
    given = flags.leading(words)
    is_dry = bare != rest
    if not words or ([flag.name for flag in given] == ["--file"] and given[0].end == len(words)):
        return Control(verb, goal=given[0].read()[1] if given else "", dry_run=is_dry)
    if rest.startswith("--"):
        usage = "--file goal.md and --dry-run" if verb is Verb.CHECK else "a path such as goal.md"
        raise UsageError(f"{verb} takes only {usage}. For a task, use quotes.")
    path = unquote(rest) or (rest if len(words) == 1 else "")
    if not path.lower().endswith(".md"):
        return None
    if verb is Verb.CHECK:
        raise UsageError(f"Did you mean check --file {rest}? For a task, use quotes.")
    return Control(verb, goal=path)


def _resume(rest: str) -> Control | None:
    match = re.fullmatch(r"(--accept )?--(?: (.*))?", rest, re.S)
    if match:
        return Control(Verb.RESUME, checked_note(match[2]), accept=bool(match[1]))
    bare = rest.removeprefix("--accept").removesuffix("--accept").strip()
    note = unquote(bare) if bare else ""
    if note is None and rest.startswith(("-", *flags.QUOTES)):
        raise UsageError('resume takes only --accept and a "note". To change a loop use set.')
    return None if note is None else Control(Verb.RESUME, checked_note(note), accept=bare != rest)


def _set(rest: str) -> Control | None:
    if rest and not rest.startswith(("-", "–", "—")):
        return None  # `set up the database`
    words = flags.words_of(rest)
    given = flags.leading(words, for_set=True)
    end = given[-1].end if given else 0
    if end < len(words):
        raise UsageError(
            f"set does not know {words[end][0][:40]}. Put a value with spaces in quotes. "
            "To list the flags: /auto-loop settings"
        )
    return Control(Verb.SET, changes=changes_of(given))
