"""Reads what a person typed after `/auto-loop`: a verb with its arguments, or a task with flags."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from enum import Enum, auto
from typing import Any

from autoloop.core import flags
from autoloop.core.commands import SLASH_VERBS, SlashSyntax, Verb
from autoloop.core.errors import UsageError
from autoloop.core.flags import Flag, TypedWord, unquote
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.loop import MAX_TASK_BYTES, PLAN_TASK, Reason
from autoloop.core.message import AUTO_LOOP, offer
from autoloop.core.settings import FLAGS, GOAL_FILE, OPTIONS, Setting
from autoloop.core.text import nearest, trim_blank_lines, unix_lines

DIFF_USAGE = "diff takes an iteration or --task ID, and --stat and --loop ID."
RESTORE_USAGE = "restore takes an iteration or start, and any paths. Or --undo, --task or --drop."
# An iteration's number, `start`, or a checkpoint's own name.
CHECKPOINT = lazy_regex(r"[0-9]{1,9}|start|c[0-9a-f]{11}")

_LOOKS_LIKE_FLAG = lazy_regex(r"--?[A-Za-z][\w-]{0,40}")
# `3`, `#3` or `3 --turn 2`.
_LOOP_AND_TURN = lazy_regex(r"#?(?P<loop>[0-9]{1,9})(?:\s+--turn[= ]\s*(?P<turn>[0-9]{1,9}))?")
_LOOP_FLAG = lazy_regex(r"--loop[= ] *[0-9]{1,9}")
# One argument of `diff` or `restore`: `--loop` with its number, a path in quotes, or a word.
_FILE_ARGUMENT = lazy_regex(rf"""{_LOOP_FLAG.pattern}|"[^"]+"|'[^']+'|“[^”]+”|\S+""")
_TASK_OR_DROP = lazy_regex(r"--task[= ](?P<task>\S+)|--drop[= ](?P<drop>\S+)")
_OUTCOME_AND_NOTE = lazy_regex(r"--as[= ]\s*(?P<outcome>done|blocked)(?:\s+(?P<note>.*))?", re.S)
# A flag of `resume`, before its note and after it.
_RESUME_FLAG = r"--accept|--task[= ] *(?P<task>[^\s\"'-][^\s\"']*)|--loop[= ] *(?P<loop>[0-9]{1,9})"
_BEFORE_NOTE = lazy_regex(rf"^(?:{_RESUME_FLAG})(?:\s+|$)")
_AFTER_NOTE = lazy_regex(rf"\s(?:{_RESUME_FLAG})$")
RESUME_USAGE = 'resume takes only --accept, --task ID with --loop ID, and a "note".'
_FLAGS_WITH_A_COMMAND = ("--check", "--minimize", "--maximize")


class Reset(Enum):
    """Stands for a value in `set`: take the one from the config files, or the default."""

    DEFAULT = auto()


@dataclass(frozen=True)
class Control:
    """A request for anything but a new loop: a verb, with the arguments that it takes."""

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
    # The task of a plan that `--task` or `--drop` names.
    task: str = ""
    drop: str = ""
    # For `set`: fields of Loop, the task among them, and `model`.
    changes: Mapping[str, Any] = field(default_factory=dict)
    # For `check`, `init` and `construct`.
    goal: str = ""
    dry_run: bool = False


@dataclass(frozen=True)
class Start:
    """A request for a new loop."""

    # Empty until the goal file, if there is one, has been read.
    task: str
    # Fields of Loop that flags set.
    settings: Mapping[str, Any] = field(default_factory=dict)
    goal: str = ""
    # Unquoted and beginning with `resume`, so perhaps meant as that verb with a note.
    may_mean_resume: bool = field(default=False, compare=False)
    # The goal file whose checks this loop is to write, in its one turn.
    constructs: str = ""


def parse(arguments: str) -> Start | Control:
    """Reads a slash command's arguments. Whatever is no verb with its own arguments is a task."""
    text = unix_lines(arguments).strip()
    return _read_control(text) or _read_start(text)


def unparse(request: Start | Control) -> str:
    """Returns arguments that `parse` reads back as this start, resume or construct."""
    if isinstance(request, Start):
        rest = f"--file={flags.escape(request.goal)}" if request.goal else f"-- {request.task}"
        return f"{as_flags(request.settings)} {rest}".lstrip()
    if request.verb is Verb.CONSTRUCT:
        return f"construct --file={flags.escape(request.goal)}"
    given = ["--accept"] if request.accept else []
    if request.task:
        given.append(f"--task {request.task}")
        given += [f"--loop {request.loop}"] if request.loop else []
    return " ".join(["resume", *given, "--", request.note])


def as_flags(settings: Mapping[str, Any]) -> str:
    """Returns flags that `parse` reads back as these settings, whatever their values hold."""
    words = []
    for name, value in settings.items():
        setting = OPTIONS[name]
        if setting.repeats:
            texts = [getattr(item, "command", item) for item in value]
        else:
            texts = [setting.spell(value)]
        for text in texts:
            words.append(f"{setting.flags[0]}={flags.escape(text)}")
    return " ".join(words)


# What the terminal, the agent's tool and the slash command share


def settings_of(given: Iterable[Flag]) -> dict[str, Any]:
    """Returns the values that the flags of a start give, by the name of their Loop field."""
    settings: dict[str, Any] = {}
    for flag in given:
        _add(settings, *flag.read())
    return settings


def start_of(task: str, settings: dict[str, Any], *, may_mean_resume: bool = False) -> Start:
    """Returns the request for a loop on this task, or on the goal file that the settings name."""
    if GOAL_FILE.field not in settings:
        if settings.get("plan") and not task.strip():
            task = PLAN_TASK
        return Start(checked_task(task), settings, may_mean_resume=may_mean_resume)
    if task.strip():
        raise UsageError(
            "--file takes the task from the file, so give no other. "
            "If the path has spaces, or --file is part of the task, put that in quotes."
        )
    goal = settings.pop(GOAL_FILE.field)
    if not goal:
        raise UsageError("--file needs a value: --file goal.md")
    return Start("", settings, goal=goal)


def checked_task(text: str) -> str:
    """Returns the task as it is stored. Refuses one that is empty or too long."""
    # Half of a surrogate pair can arrive in JSON or on a command line, and no file can hold it.
    task = trim_blank_lines(unix_lines(text)).encode(errors="replace").decode()
    if not task:
        raise UsageError(
            "The task is missing. For example: " + AUTO_LOOP + ' "Fix the failing tests"'
        )
    if len(task.encode()) > MAX_TASK_BYTES:
        raise UsageError("The task is over 1 MiB. Put the details in a file and name it instead.")
    return task


def checked_note(text: str | None) -> str:
    """Returns the note as it is stored. Unlike a task, it may be empty."""
    return checked_task(text) if text and text.strip() else ""


def changes_of(given: Iterable[Flag]) -> dict[str, Any]:
    """Returns the changes that the flags of `set` ask for."""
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


def _add(settings: dict[str, Any], setting: Setting, value: Any) -> None:
    """Adds one flag's value to the settings. Refuses a second value, unless the flag repeats."""
    earlier = settings.get(setting.field, ())
    if setting.repeats and earlier is not Reset.DEFAULT:
        settings[setting.field] = tuple(dict.fromkeys((*earlier, *value)))
    elif setting.field not in settings:
        settings[setting.field] = value
    elif earlier != value:
        raise UsageError(f"{setting.flags[0]} is given twice. Keep one.")


# A task with its flags


def _read_start(text: str) -> Start:
    words = flags.words_of(text)
    flags_before = flags.leading(words)
    settings = settings_of(flags_before)
    words = words[flags.end_of(flags_before) :]
    if words and words[0].text == "--":
        return start_of(text[words[0].end + 1 :], settings)

    flags_after: list[Flag] = []
    task_words = words
    if flags.quoted_task(flags.text_of(words)) is None:
        task_end, flags_after = flags.trailing(words)
        task_words = words[:task_end]
    typed = flags.text_of(task_words)
    quoted = flags.quoted_task(typed)
    if quoted is None:
        _refuse_split_command(flags_before, typed)
        _refuse_doubtful_task(typed, task_words)
        _refuse_switch_value(flags_before, task_words)
    for flag in flags_after:
        setting, value = flag.read()
        if quoted is None and _is_sweeping(setting, value):
            raise UsageError(
                f"{flag.name} could be part of the task, and here it would run a command, grant a "
                "permission or remove a limit. Put it before the task, or put the task in quotes."
            )
        _add(settings, setting, value)
    task = typed if quoted is None else quoted
    may_mean_resume = bool(words) and words[0].text.lower() == Verb.RESUME
    return start_of(task, settings, may_mean_resume=may_mean_resume)


def _is_sweeping(setting: Setting, value: Any) -> bool:
    """Says whether the value would run a command, grant a permission or remove a limit."""
    if setting is GOAL_FILE:
        return True
    if setting.locked or setting.field == "forever":
        return setting.loosens(value, setting.default)
    return value is None


def _refuse_split_command(flags_before: list[Flag], typed: str) -> None:
    """Refuses `--check npm test "Fix it"`, which would run `npm` and take the rest for the task."""
    if not flags_before:
        return
    last = flags_before[-1]
    has_bare_command = last.name in _FLAGS_WITH_A_COMMAND and not last.is_quoted
    may_be_its_rest = typed.startswith("-") or typed.endswith(tuple(flags.QUOTES.values()))
    if has_bare_command and may_be_its_rest:
        raise UsageError(
            'Where does the check end? Put it in quotes, as in: --check "npm test" "the task"'
        )


def _refuse_switch_value(flags_before: list[Flag], words: list[TypedWord]) -> None:
    """Refuses `--judge off Fix it`, which would switch the judge on."""
    if not (flags_before and words):
        return
    last = flags_before[-1]
    if last.text is None and words[0].text.lower() in ("off", "false"):
        raise UsageError(f"{last.name} takes no value. Leave it out, or write {last.name}=off.")


def _refuse_doubtful_task(typed: str, words: list[TypedWord]) -> None:
    """Refuses a task with no quotes round it that is more likely a mistyped verb or flag."""
    first = words[0].text if words else ""
    is_alone_or_before_a_flag = len(words) < 2 or _LOOKS_LIKE_FLAG.match(words[1].text)
    if first.lower() in SLASH_VERBS and is_alone_or_before_a_flag:
        raise UsageError(
            f"{first} takes no such flags. To change a loop use set; for a task, use quotes."
        )
    near_verb = nearest(typed.lower(), SLASH_VERBS) if len(typed) > 3 else None
    if near_verb:
        raise UsageError(f"Did you mean {near_verb}? If {typed} is the task, put it in quotes.")
    if first in ("--continue", "-c"):
        raise UsageError(
            f"{first} is not a flag. To go on with a stopped loop: " + offer(Verb.RESUME)
        )
    flags.refuse_strays(typed)
    unknown = _unknown_flag(typed)
    if unknown:
        raise UsageError(
            f"{unknown} is not a flag. If it is part of the task, put the whole task in quotes. "
            "To list the flags: " + offer(Verb.HELP)
        )


def _unknown_flag(typed: str) -> str:
    """Returns a flag that is part of no sentence: one beside a quoted task, or with no task."""
    flag = rf"({_LOOKS_LIKE_FLAG.pattern})"
    any_value = r"(?:[=\s]\s*\S+)?"
    end_or_flag_or_quote = rf"(?:$|--|[{''.join(flags.QUOTES)}])"
    before_task = re.match(rf"{flag}{any_value}\s*{end_or_flag_or_quote}", typed)
    if before_task:
        return before_task[1]
    closing = flags.QUOTES.get(typed[:1])
    if not closing:
        return ""
    quoted_task = rf".[^{closing}]*."
    after_task = re.match(rf"{quoted_task}\s+{flag}", typed)
    return after_task[1] if after_task else ""


# A verb with its arguments. Each reader returns None if the words are a task that merely begins
# with the verb, such as `set up the database`, `restore the backup` or `check the logs`.


def _read_control(text: str) -> Control | None:
    if not text:
        return Control(Verb.STATUS)
    word = text.split(maxsplit=1)[0]
    rest = text.removeprefix(word).lstrip()
    if word.lower() in FLAGS:  # --check is a flag, although --help is a verb
        return None
    verb = Verb.HELP if word == "-h" else SLASH_VERBS.get(word.lower().removeprefix("--"))
    if not (verb and verb.spec.slash_syntax):
        return None
    return READERS[verb.spec.slash_syntax](verb, rest)


def _read_nothing(verb: Verb, rest: str) -> Control | None:
    return None if rest else Control(verb)


def _read_note(verb: Verb, rest: str) -> Control | None:
    request, typed = _with_resume_flags(Control(verb), rest, _BEFORE_NOTE)
    note: str | None
    if typed == "--" or typed.startswith("-- "):  # as `unparse` writes it
        note = typed[len("-- ") :]
    else:
        request, typed = _with_resume_flags(request, typed, _AFTER_NOTE)
        note = unquote(typed) if typed else ""
        if note is None and request.task and not typed.startswith(("-", *flags.QUOTES)):
            note = typed  # it can't be a new loop's task
    if note is not None and (request.task or request.loop is None):
        return replace(request, note=checked_note(note))
    if rest.startswith(("-", *flags.QUOTES)):
        raise UsageError(f"{RESUME_USAGE} To change a loop use set.")
    return None


def _with_resume_flags(request: Control, text: str, flag: re.Pattern[str]) -> tuple[Control, str]:
    """Moves the flags at one end of the text into the request, and returns both."""
    match = flag.search(text)
    while match:
        if match["task"]:
            request = replace(request, task=match["task"])
        elif match["loop"]:
            request = replace(request, loop=int(match["loop"]))
        else:
            request = replace(request, accept=True)
        text = text[: match.start()].rstrip() + text[match.end() :]
        match = flag.search(text)
    return request, text


def _read_outcome(verb: Verb, rest: str) -> Control | None:
    if not rest.startswith("--as"):
        return _read_nothing(verb, rest)
    match = _OUTCOME_AND_NOTE.fullmatch(rest)
    if not match:
        raise UsageError('--as needs done or blocked, as in: cancel --as done "note"')
    typed = match["note"] or ""
    note = checked_note(unquote(typed) or typed)
    return Control(verb, note=note, outcome=Reason(match["outcome"]))


def _read_flags(verb: Verb, rest: str) -> Control | None:
    if rest and not rest.startswith(("-", "–", "—")):
        return None
    words = flags.words_of(rest)
    given = flags.leading(words, for_set=True)
    left_over = words[flags.end_of(given) :]
    if left_over:
        raise UsageError(
            f"set does not know {left_over[0].text[:40]}. Put a value with spaces in quotes. "
            "To list the flags: " + offer(Verb.SETTINGS)
        )
    return Control(verb, changes=changes_of(given))


def _read_loop_and_turn(verb: Verb, rest: str) -> Control | None:
    match = _LOOP_AND_TURN.fullmatch(rest)
    if not match:
        return _read_nothing(verb, rest)
    return Control(verb, loop=int(match["loop"]), checkpoint=match["turn"] or "")


def _read_iteration(verb: Verb, rest: str) -> Control | None:
    if _is_sentence(rest):
        return None
    loop, words = _loop_and_other_words(rest)
    named = [word for word in words if word != "--stat"]
    stat = "--stat" in words
    match = _TASK_OR_DROP.fullmatch(" ".join(named))
    if match and match["task"]:
        return Control(verb, loop=loop, task=match["task"], stat=stat)
    checkpoint = named[0] if named else ""
    if len(named) > 1 or (checkpoint and not CHECKPOINT.fullmatch(checkpoint)):
        raise UsageError(f"{DIFF_USAGE} To start a loop on these words, use quotes.")
    return Control(verb, loop=loop, checkpoint=checkpoint, stat=stat)


def _read_checkpoint_and_paths(verb: Verb, rest: str) -> Control | None:
    if _is_sentence(rest):
        return None
    loop, words = _loop_and_other_words(rest)
    match = _TASK_OR_DROP.fullmatch(" ".join(words))
    if match:
        return Control(verb, loop=loop, task=match["task"] or "", drop=match["drop"] or "")
    if set(words) == {"--undo"}:
        return Control(verb, loop=loop, undo=True)
    has_checkpoint = words and CHECKPOINT.fullmatch(words[0])
    if not has_checkpoint or any(word.startswith("--") for word in words):
        raise UsageError(RESTORE_USAGE)
    return Control(verb, loop=loop, checkpoint=words[0], paths=tuple(words[1:]))


def _read_goal_path(verb: Verb, rest: str) -> Control | None:
    goal = _goal_in_flag(rest)
    if goal is not None:
        return Control(verb, goal=goal)
    if rest.startswith("--"):
        raise UsageError(f"{verb} takes only a path such as goal.md. For a task, use quotes.")
    path = _markdown_path(rest)
    return Control(verb, goal=path) if path else None


def _read_goal_flag(verb: Verb, rest: str) -> Control | None:
    without_dry_run = _without_switch(rest, "--dry-run")
    goal = _goal_in_flag(without_dry_run)
    if goal is not None:
        return Control(verb, goal=goal, dry_run=without_dry_run != rest)
    if rest.startswith("--"):
        raise UsageError(f"{verb} takes only --file goal.md and --dry-run. For a task, use quotes.")
    if _markdown_path(rest):
        raise UsageError(f"Did you mean check --file {rest}? For a task, use quotes.")
    return None


READERS: Mapping[SlashSyntax, Callable[[Verb, str], Control | None]] = {
    SlashSyntax.NOTHING: _read_nothing,
    SlashSyntax.NOTE: _read_note,
    SlashSyntax.OUTCOME: _read_outcome,
    SlashSyntax.FLAGS: _read_flags,
    SlashSyntax.LOOP_AND_TURN: _read_loop_and_turn,
    SlashSyntax.ITERATION: _read_iteration,
    SlashSyntax.CHECKPOINT_AND_PATHS: _read_checkpoint_and_paths,
    SlashSyntax.GOAL_PATH: _read_goal_path,
    SlashSyntax.GOAL_FLAG: _read_goal_flag,
}


def _without_switch(text: str, switch: str) -> str:
    return text.removeprefix(switch).removesuffix(switch).strip()


def _file_arguments(text: str) -> list[str]:
    return [unquote(word) or word for word in _FILE_ARGUMENT.findall(text)]


def _is_sentence(text: str) -> bool:
    """Says whether what follows `diff` or `restore` begins with neither a flag nor a checkpoint."""
    words = _file_arguments(text)
    return bool(words) and not (words[0].startswith("--") or CHECKPOINT.fullmatch(words[0]))


def _loop_and_other_words(text: str) -> tuple[int | None, list[str]]:
    """Returns the number after `--loop`, if there is one, and the other arguments."""
    words = _file_arguments(text)
    for word in words:
        if _LOOP_FLAG.fullmatch(word):
            number = int(word.removeprefix("--loop").strip("= "))
            return number, [other for other in words if other != word]
    return None, words


def _goal_in_flag(text: str) -> str | None:
    """Returns the path if the text is only `--file PATH`, "" if it is empty, and otherwise None."""
    words = flags.words_of(text)
    if not words:
        return ""
    given = flags.leading(words)
    if len(given) == 1 and given[0].name == "--file" and given[0].end == len(words):
        _, path = given[0].read()
        return str(path)
    return None


def _markdown_path(text: str) -> str:
    """Returns the path if the text is one word, or one quoted text, that ends in `.md`."""
    path = unquote(text)
    if not path and len(flags.words_of(text)) == 1:
        path = text
    return path if path and path.lower().endswith(".md") else ""
