"""Each setting of a loop, defined once. Its flag, state file key, config key and help follow."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from autoloop.core import values
from autoloop.core.errors import UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.values import read_check, read_pin

DEFAULTS = Loop(task="")


class Source(StrEnum):
    """Where a value came from. An earlier one wins over a later."""

    LOOP = "loop"
    SESSION = "session"
    PROJECT = "project"
    USER = "user"
    DEFAULT = "default"


def _higher(value: float | None) -> float:
    """Ranks a limit by its size. Having none gives the most leeway."""
    return math.inf if value is None else value


def _harmless(_: object) -> float:
    """Ranks all values alike, for a setting that gives a loop no leeway."""
    return 0


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One row of the table of settings."""

    # Its name in `Loop`.
    field: str
    # Its name in the state file.
    key: str
    parse: Callable[[Any], Any]
    flags: tuple[str, ...] = ()
    # Empty for a flag that takes no value.
    metavar: str = ""
    help: str = ""
    spell: Callable[[Any], str] = values.spell
    # Ranks values: the higher, the more a loop may do unwatched. With None, any change may.
    leeway: Callable[[Any], float] | None = _higher
    # It runs a command, grants a permission or says what proves the task, so the record's value
    # counts and not the file's.
    locked: bool = False
    # Its value is a tuple, of which `parse` reads one item, and its flag adds one.
    repeats: bool = False
    # Other keys are written only when they differ from the default.
    always_written: bool = False
    # Set if its value is a path: the name of the file that is meant when a folder is given.
    file_in_folder: str = ""

    @property
    def name(self) -> str:
        """The setting's name in a config file, and in what people are shown."""
        return self.flags[0].removeprefix("--")

    @property
    def usage(self) -> str:
        """The setting's line in the help of the slash command."""
        if not self.metavar:
            return f"{self.flags[0]}: {self.help}"
        line = f"{self.flags[0]} {self.metavar}: {self.help}"
        default = self.spell(self.default)
        return f"{line} [{default}]" if default else line

    @property
    def default(self) -> Any:
        return getattr(DEFAULTS, self.field)

    def loosens(self, new: Any, old: Any) -> bool:
        """Says whether a change from `old` to `new` lets a loop do more unwatched."""
        if self.leeway is None:
            return bool(new != old)
        return self.leeway(new) > self.leeway(old)


SETTINGS = (
    Setting(field="active", key="active", parse=values.switch, always_written=True),
    Setting(field="iteration", key="iteration", parse=values.whole, always_written=True),
    Setting(
        field="max_iterations",
        key="maxIterations",
        parse=values.limit,
        flags=("--max", "--max-iterations"),
        metavar="N",
        help="Iterations allowed after the first turn, or unlimited.",
        always_written=True,
    ),
    Setting(field="session", key="sessionId", parse=values.identifier, always_written=True),
    Setting(
        field="debounce_ms",
        key="debounceMs",
        parse=values.milliseconds,
        flags=("--debounce",),
        metavar="MS",
        help="Least time between two continuations.",
        leeway=lambda milliseconds: -milliseconds,
    ),
    Setting(
        field="ralph",
        key="forceLoop",
        parse=values.switch,
        flags=("--ralph",),
        help="Ignore promises and the guards, and use every iteration.",
        leeway=None,  # turning it off is an agent's way out
    ),
    Setting(
        field="forever",
        key="forever",
        parse=values.switch,
        flags=("--forever",),
        help="Never end as done, and have no default limit.",
        leeway=None,
    ),
    Setting(
        field="promise",
        key="completionPromise",
        parse=values.promise,
        flags=("--completion-promise",),
        metavar="TEXT",
        help="Words that count in the promise tag, as DONE does.",
        leeway=None,
    ),
    Setting(
        field="max_tokens",
        key="maxTokens",
        parse=values.tokens,
        flags=("--tokens",),
        metavar="N",
        help="Token budget.",
    ),
    Setting(
        field="max_cost",
        key="maxCost",
        parse=values.dollars,
        flags=("--cost",),
        metavar="USD",
        help="Cost budget.",
    ),
    Setting(
        field="max_duration",
        key="maxDuration",
        parse=values.seconds_or_none,
        flags=("--duration",),
        metavar="TIME",
        help="Budget of active time, such as 2h.",
        spell=values.spell_seconds,
    ),
    Setting(
        field="quota",
        key="quota",
        parse=values.quota,
        flags=("--quota",),
        metavar="PERCENT",
        help="Start no turn while a window of the subscription is this full.",
        spell=values.spell_percent,
    ),
    Setting(
        field="stall",
        key="stall",
        parse=values.turns,
        flags=("--stall",),
        metavar="N",
        help="Stop after N turns with no tool call, or off.",
        spell=values.spell_turns,
    ),
    Setting(
        field="poll",
        key="poll",
        parse=values.turns,
        flags=("--poll",),
        metavar="N",
        help="Stop after N turns with the same tool results, or off.",
        spell=values.spell_turns,
    ),
    Setting(
        field="permissions",
        key="permissions",
        parse=values.permission_mode,
        flags=("--permissions",),
        metavar="ask|deny|allow",
        help="Who answers a permission prompt.",
        leeway=lambda mode: mode == "allow",
        locked=True,
    ),
    Setting(
        field="sandbox",
        key="sandbox",
        parse=values.switch,
        flags=("--sandbox",),
        help="With autoloop run: let nothing write outside the project and package caches.",
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        field="notify",
        key="notify",
        parse=str,
        flags=("--notify",),
        metavar="CMD",
        help="Run on every stop, and when you are needed.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="checks",
        key="checks",
        parse=read_check,
        flags=("--check",),
        metavar="CMD",
        help="Must pass before the loop is done, or auto for the project's tests. Repeatable.",
        spell=values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        field="pins",
        key="pins",
        parse=read_pin,
        flags=("--pin",),
        metavar="GLOB",
        help="Files that must not change. Repeatable.",
        spell=values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        field="check_timeout",
        key="checkTimeout",
        parse=values.seconds,
        flags=("--check-timeout",),
        metavar="TIME",
        help="How long each check, and the judge, may take. A review has three times that.",
        spell=values.spell_seconds,
    ),
    Setting(
        field="until_green",
        key="untilGreen",
        parse=values.switch,
        flags=("--until-green",),
        help="Run the checks after every turn, and end when they pass.",
        locked=True,
    ),
    Setting(
        field="check_each_turn",
        key="checkEachTurn",
        parse=values.switch,
        flags=("--check-each-turn",),
        help="Run the checks after each turn that changed files too.",
        leeway=_harmless,
    ),
    Setting(
        field="test_guard",
        key="testGuard",
        parse=values.switch,
        flags=("--test-guard",),
        metavar="on|off",
        help="Refuse a claim that rests on weakened tests, or that the agent's own run belies.",
        spell=values.spell_on_off,
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        field="judge",
        key="judge",
        parse=values.switch,
        flags=("--judge",),
        help="Have a model with no tools judge each turn.",
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        field="judge_model",
        key="judgeModel",
        parse=values.model,
        flags=("--judge-model",),
        metavar="MODEL",
        help="The judge's model, if not the session's.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="review",
        key="review",
        parse=values.switch,
        flags=("--review",),
        help="Have a second session, with tools, review the work before it is done.",
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        field="review_model",
        key="reviewModel",
        parse=values.reviewer,
        flags=("--review-model",),
        metavar="HOST[:MODEL]",
        help="Who reviews, if not the agent's own model.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="plan",
        key="plan",
        parse=str,
        flags=("--plan",),
        metavar="FILE",
        help="Work through this plan, one task at a time.",
        leeway=None,
        locked=True,
        file_in_folder="tasks.md",
    ),
    Setting(
        field="only",
        key="only",
        parse=str,
        flags=("--only",),
        metavar="ID",
        help="Run only this task of the plan.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="minimize",
        key="minimize",
        parse=str,
        flags=("--minimize",),
        metavar="CMD",
        help="Keep only changes that lower the last number that it prints.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="maximize",
        key="maximize",
        parse=str,
        flags=("--maximize",),
        metavar="CMD",
        help="The same, for a number that is to rise.",
        leeway=None,
        locked=True,
    ),
    Setting(
        field="target",
        key="target",
        parse=values.target,
        flags=("--target",),
        metavar="N",
        help="The score at which the loop is done.",
        spell=values.spell_target,
        leeway=None,
        locked=True,
    ),
    Setting(
        field="commit",
        key="commit",
        parse=values.commit_mode,
        flags=("--commit",),
        metavar="on|off",
        help="Commit proved work. auto is on with a plan.",
        leeway=("off", "auto", "on").index,
        locked=True,
    ),
    Setting(
        field="fallbacks",
        key="fallbacks",
        parse=values.fallback,
        flags=("--fallback",),
        metavar="HOST[:MODEL]",
        help="Go on with this when the model fails. Repeatable.",
        spell=values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        field="fresh",
        key="fresh",
        parse=values.switch,
        flags=("--fresh",),
        help="Start each iteration in a new session.",
        leeway=_harmless,
    ),
    Setting(
        field="images",
        key="images",
        parse=values.images,
        flags=("--images",),
        metavar="N",
        help="Send only the newest N images with each request, or off.",
        spell=values.spell_turns,
        leeway=_harmless,
    ),
    Setting(
        field="display",
        key="display",
        parse=values.places,
        flags=("--display",),
        metavar="PLACES",
        help="Where the loop shows: panel, footer, notices.",
        leeway=_harmless,
    ),
    Setting(
        field="ask_timeout",
        key="askTimeout",
        parse=values.seconds,
        flags=("--ask-timeout",),
        metavar="TIME",
        help="How long a prompt waits for you.",
        spell=values.spell_seconds,
    ),
    Setting(
        field="silence",
        key="silence",
        parse=values.seconds_or_none,
        flags=("--silence",),
        metavar="TIME",
        help="How long a busy host may stay silent.",
        spell=values.spell_seconds,
    ),
    Setting(
        field="backoff",
        key="backoff",
        parse=values.seconds,
        flags=("--backoff",),
        metavar="TIME",
        help="The first wait after an outage; each next one doubles.",
        spell=values.spell_seconds,
        leeway=lambda seconds: -seconds,
    ),
    Setting(field="reason", key="reason", parse=str),
    Setting(field="plan_progress", key="planProgress", parse=str),
    Setting(field="task_began", key="taskBegan", parse=values.whole),
)
REVISION = Setting(field="revision", key="revision", parse=values.whole, always_written=True)
# What a person chooses, by the name of its Loop field.
OPTIONS = {setting.field: setting for setting in SETTINGS if setting.flags}
# Not a setting of a loop: it names the file that has them.
GOAL_FILE = Setting(
    field="goal", key="file", parse=str, flags=("--file",), metavar="goal.md", locked=True
)
FLAGS = {flag: setting for setting in (*SETTINGS, GOAL_FILE) for flag in setting.flags}
LOCKED = tuple(setting for setting in SETTINGS if setting.locked)


def letters(name: str) -> str:
    """Returns what all spellings of one key or flag share: its letters, in lower case."""
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


# Every spelling of an option, as `letters`.
NAMES = {
    letters(name): setting for setting in OPTIONS.values() for name in (setting.key, *setting.flags)
}

# For the help, by each option's first flag. The first group is what most loops need.
GROUPS = {
    "Everyday": (
        "--check",
        "--plan",
        "--review",
        "--max",
        "--cost",
        "--duration",
        "--quota",
        "--permissions",
    ),
    "Proof": (
        "--review-model",
        "--pin",
        "--until-green",
        "--check-each-turn",
        "--check-timeout",
        "--test-guard",
        "--judge",
        "--judge-model",
    ),
    "Plans and scores": ("--only", "--commit", "--minimize", "--maximize", "--target"),
    "Overnight": ("--tokens", "--sandbox", "--fallback", "--notify", "--ask-timeout"),
    "When to go on": (
        "--forever",
        "--ralph",
        "--completion-promise",
        "--debounce",
        "--stall",
        "--poll",
        "--silence",
        "--backoff",
    ),
    "Context and display": ("--fresh", "--images", "--display"),
}


def refuse_clashes(chosen: Mapping[str, Any]) -> None:
    """Raises if options, given by their fields, can't be used together."""
    has_no_end = chosen["forever"] or chosen["ralph"]
    has_score = chosen["minimize"] or chosen["maximize"]
    if chosen["forever"] and chosen["ralph"]:
        raise UsageError("--forever keeps the guards and --ralph lifts them. Choose one.")
    if chosen["until_green"] and has_no_end:
        raise UsageError("--until-green ends a loop, which --forever and --ralph rule out.")
    if chosen["plan"] and (has_no_end or chosen["until_green"]):
        raise UsageError(
            "A plan's task ends on a claim. Leave out --forever, --ralph and --until-green."
        )
    if chosen["minimize"] and chosen["maximize"]:
        raise UsageError("A loop has one score. Choose --minimize or --maximize.")
    for name in ("plan", "forever", "ralph", "until_green", "judge"):
        if has_score and chosen[name]:
            flag = OPTIONS[name].flags[0]
            raise UsageError(f"With a score, the number alone decides. Leave out {flag}.")
    if chosen["target"] is not None and not has_score:
        raise UsageError('--target is for a score. Add --minimize "CMD" or --maximize "CMD".')
    if chosen["only"] and not chosen["plan"]:
        raise UsageError("--only names a task of a plan. Add --plan FILE.")
    if chosen["commit"] == "on" and has_no_end:
        raise UsageError(
            "--commit on commits when the loop is done, which --forever and --ralph rule out."
        )
    if chosen["review"] and has_no_end:
        raise UsageError(
            "--review comes before a loop is done, which --forever and --ralph rule out."
        )
    if chosen["until_green"] and not chosen["checks"]:
        raise UsageError('--until-green needs something to pass. Add --check "CMD".')
