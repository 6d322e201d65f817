"""Each setting of a loop, defined once. Its flag, state file key, config key and help follow."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from autoloop.core import values
from autoloop.core.checks import read_check, read_pin
from autoloop.core.loop import Loop

DEFAULTS = Loop(task="")


class Source(StrEnum):
    """Where a value came from. An earlier one wins over a later."""

    LOOP = "loop"
    SESSION = "session"
    PROJECT = "project"
    USER = "user"
    DEFAULT = "default"


def _higher(value: float | None) -> float:
    return math.inf if value is None else value


def _harmless(_: object) -> float:
    return 0


@dataclass(frozen=True)
class Setting:
    field: str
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

    @property
    def name(self) -> str:
        """As in a config file, and in what people are shown."""
        return self.flags[0].removeprefix("--")

    @property
    def usage(self) -> str:
        """Its line in the help."""
        default = self.spell(self.default) if self.metavar else ""
        flag = f"{self.flags[0]} {self.metavar}".strip()
        return f"{flag}: {self.help}" + (f" [{default}]" if default else "")

    @property
    def default(self) -> Any:
        return getattr(DEFAULTS, self.field)

    def loosens(self, new: Any, old: Any) -> bool:
        if self.leeway is None:
            return bool(new != old)
        return self.leeway(new) > self.leeway(old)


SETTINGS = (
    Setting("active", "active", values.switch, always_written=True),
    Setting("iteration", "iteration", values.whole, always_written=True),
    Setting(
        "max_iterations",
        "maxIterations",
        values.limit,
        ("--max", "--max-iterations"),
        "N",
        "Iterations allowed after the first turn, or unlimited.",
        always_written=True,
    ),
    Setting("session", "sessionId", values.identifier, always_written=True),
    Setting(
        "debounce_ms",
        "debounceMs",
        values.milliseconds,
        ("--debounce",),
        "MS",
        "Least time between two continuations.",
        leeway=lambda milliseconds: -milliseconds,
    ),
    Setting(
        "ralph",
        "forceLoop",
        values.switch,
        ("--ralph",),
        help="Ignore promises and the guards, and use every iteration.",
        leeway=None,  # turning it off is an agent's way out
    ),
    Setting(
        "forever",
        "forever",
        values.switch,
        ("--forever",),
        help="Never end as done, and have no default limit.",
        leeway=None,
    ),
    Setting(
        "promise",
        "completionPromise",
        values.promise,
        ("--completion-promise",),
        "TEXT",
        "Words that count in the promise tag, as DONE does.",
        leeway=None,
    ),
    Setting("max_tokens", "maxTokens", values.tokens, ("--tokens",), "N", "Token budget."),
    Setting("max_cost", "maxCost", values.dollars, ("--cost",), "USD", "Cost budget."),
    Setting(
        "max_duration",
        "maxDuration",
        values.seconds_or_none,
        ("--duration",),
        "TIME",
        "Budget of active time, such as 2h.",
        values.spell_seconds,
    ),
    Setting(
        "stall",
        "stall",
        values.turns,
        ("--stall",),
        "N",
        "Stop after N turns with no tool call, or off.",
        values.spell_turns,
    ),
    Setting(
        "poll",
        "poll",
        values.turns,
        ("--poll",),
        "N",
        "Stop after N turns with the same tool results, or off.",
        values.spell_turns,
    ),
    Setting(
        "permissions",
        "permissions",
        values.permission_mode,
        ("--permissions",),
        "ask|deny|allow",
        "Who answers a permission prompt.",
        leeway=lambda mode: mode == "allow",
        locked=True,
    ),
    Setting(
        "notify",
        "notify",
        str,
        ("--notify",),
        "CMD",
        "Run on every stop, and when you are needed.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "checks",
        "checks",
        read_check,
        ("--check",),
        "CMD",
        "Must pass before the loop is done, or auto for the project's tests. Repeatable.",
        values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        "pins",
        "pins",
        read_pin,
        ("--pin",),
        "GLOB",
        "Files that must not change. Repeatable.",
        values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        "check_timeout",
        "checkTimeout",
        values.seconds,
        ("--check-timeout",),
        "TIME",
        "How long each check, and the judge, may take.",
        values.spell_seconds,
    ),
    Setting(
        "until_green",
        "untilGreen",
        values.switch,
        ("--until-green",),
        help="Run the checks after every turn, and end when they pass.",
        locked=True,
    ),
    Setting(
        "check_each_turn",
        "checkEachTurn",
        values.switch,
        ("--check-each-turn",),
        help="Run the checks after each turn that changed files too.",
        leeway=_harmless,
    ),
    Setting(
        "test_guard",
        "testGuard",
        values.switch,
        ("--test-guard",),
        "on|off",
        "Refuse a claim that rests on weakened tests, or that the agent's own run belies.",
        values.spell_on_off,
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        "judge",
        "judge",
        values.switch,
        ("--judge",),
        help="Have a model review each turn.",
        leeway=lambda is_on: not is_on,
        locked=True,
    ),
    Setting(
        "judge_model",
        "judgeModel",
        values.model,
        ("--judge-model",),
        "MODEL",
        "The judge's model, if not the session's.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "plan",
        "plan",
        str,
        ("--plan",),
        "FILE",
        "Work through this plan, one task at a time.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "only",
        "only",
        str,
        ("--only",),
        "ID",
        "Run only this task of the plan.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "minimize",
        "minimize",
        str,
        ("--minimize",),
        "CMD",
        "Keep only changes that lower the last number that it prints.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "maximize",
        "maximize",
        str,
        ("--maximize",),
        "CMD",
        "The same, for a number that is to rise.",
        leeway=None,
        locked=True,
    ),
    Setting(
        "target",
        "target",
        values.target,
        ("--target",),
        "N",
        "The score at which the loop is done.",
        values.spell_target,
        leeway=None,
        locked=True,
    ),
    Setting(
        "commit",
        "commit",
        values.commit_mode,
        ("--commit",),
        "on|off",
        "Commit proved work. auto is on with a plan.",
        leeway=("off", "auto", "on").index,
        locked=True,
    ),
    Setting(
        "fallbacks",
        "fallbacks",
        values.fallback,
        ("--fallback",),
        "HOST[:MODEL]",
        "Go on with this when the model fails. Repeatable.",
        values.spell_all,
        leeway=None,
        locked=True,
        repeats=True,
    ),
    Setting(
        "fresh",
        "fresh",
        values.switch,
        ("--fresh",),
        help="Start each iteration in a new session.",
        leeway=_harmless,
    ),
    Setting(
        "images",
        "images",
        values.images,
        ("--images",),
        "N",
        "Send only the newest N images with each request, or off.",
        values.spell_turns,
        leeway=_harmless,
    ),
    Setting(
        "display",
        "display",
        values.places,
        ("--display",),
        "PLACES",
        "Where the loop shows: panel, footer, notices.",
        leeway=_harmless,
    ),
    Setting(
        "ask_timeout",
        "askTimeout",
        values.seconds,
        ("--ask-timeout",),
        "TIME",
        "How long a prompt waits for you.",
        values.spell_seconds,
    ),
    Setting(
        "silence",
        "silence",
        values.seconds_or_none,
        ("--silence",),
        "TIME",
        "How long a busy host may stay silent.",
        values.spell_seconds,
    ),
    Setting(
        "backoff",
        "backoff",
        values.seconds,
        ("--backoff",),
        "TIME",
        "The first wait after an outage; each next one doubles.",
        values.spell_seconds,
        leeway=lambda seconds: -seconds,
    ),
    Setting("reason", "reason", str),
    Setting("plan_progress", "planProgress", str),
    Setting("task_began", "taskBegan", values.whole),
)
REVISION = Setting("revision", "revision", values.whole, always_written=True)
# What a person chooses, by the name of its Loop field.
OPTIONS = {setting.field: setting for setting in SETTINGS if setting.flags}
# Not a setting of a loop: it names the file that has them.
GOAL_FILE = Setting("goal", "file", str, ("--file",), "goal.md", locked=True)
FLAGS = {flag: setting for setting in (*SETTINGS, GOAL_FILE) for flag in setting.flags}
LOCKED = tuple(setting for setting in SETTINGS if setting.locked)


def letters(name: str) -> str:
    """What the spellings of one key or flag share."""
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


# Every spelling of an option, as `letters`.
NAMES = {letters(name): s for s in OPTIONS.values() for name in (s.key, *s.flags)}

# For the help, by each option's first flag. The first group is what most loops need.
GROUPS = {
    "Everyday": ("--check", "--max", "--cost", "--plan"),
    "Proof": (
        "--pin",
        "--until-green",
        "--check-each-turn",
        "--check-timeout",
        "--test-guard",
        "--judge",
        "--judge-model",
    ),
    "Plans and scores": ("--only", "--commit", "--minimize", "--maximize", "--target"),
    "Overnight": (
        "--tokens",
        "--duration",
        "--permissions",
        "--fallback",
        "--notify",
        "--ask-timeout",
    ),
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
