"""The table of commands: what can be typed after `autoloop`, and after `/auto-loop`.

The slash parser, the terminal's list of commands, its help and the spelling of commands in
messages all follow from it. To add a command:

1. Add a row to `Verb`.
2. For the terminal, put a function with `@terminal_command(verb)` in the row's `cli_module`.
3. For a session, add a handler to `HANDLERS` in `session/slash.py`, and name the command in
   `commands/auto-loop.md`. A new `SlashSyntax` needs a reader in `core/arguments.py`.

`tests/test_commands.py` fails until each of these is there.
"""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from typing import Self

from autoloop.core.lazy import dataclass


class Section(StrEnum):
    """A heading in the terminal's list of commands."""

    EVERYDAY = "Everyday"
    STEER = "Steer a loop"
    REVIEW = "Review and undo"
    PREPARE = "Prepare a task"
    SET_UP = "Set up"


class SlashSyntax(Enum):
    """What may follow a verb in a slash command."""

    NOTHING = auto()
    NOTE = auto()  # --accept --task ID "note"
    OUTCOME = auto()  # --as done "note"
    FLAGS = auto()  # --max 50 --task "text"
    LOOP_AND_TURN = auto()  # 3 --turn 2
    ITERATION = auto()  # 2 --stat --loop 3, or --task ID
    CHECKPOINT_AND_PATHS = auto()  # start src/a.py, or --undo, --task ID, --drop ID
    GOAL_PATH = auto()  # goal.md
    GOAL_FLAG = auto()  # --file goal.md --dry-run


@dataclass(frozen=True, kw_only=True)
class CommandSpec:
    """One row of the table. Every command works in a terminal."""

    name: str
    aliases: tuple[str, ...] = ()
    # None leaves it out of the terminal's list.
    section: Section | None
    # It opens the command's help. The list of commands shows its first sentence.
    summary: str
    # The module of `cli/` that has it. Only the module of the command that is run is imported.
    cli_module: str
    # None for a command that works only in a terminal.
    slash_syntax: SlashSyntax | None = None
    # In a terminal it takes `--session`, to say which of several loops is meant.
    is_about_one_loop: bool = False
    # Typed in a session that a fresh loop has left, it reaches the loop in its new session.
    follows_moved_loop: bool = False


class Verb(StrEnum):
    """Each command, in the order of the help. A member is its name, and has its row as `spec`."""

    spec: CommandSpec

    def __new__(cls, spec: CommandSpec) -> Self:
        verb = str.__new__(cls, spec.name)
        verb._value_ = spec.name
        verb.spec = spec
        return verb

    INSTALL = CommandSpec(
        name="install",
        section=Section.EVERYDAY,
        summary="Add autoloop to a host, or to each one that is found, for all your projects.",
        cli_module="setup",
    )
    RUN = CommandSpec(
        name="run",
        section=Section.EVERYDAY,
        summary="Run a loop without the TUI, on a private host.",
        cli_module="run",
    )
    WATCH = CommandSpec(
        name="watch",
        section=Section.EVERYDAY,
        summary="Show this project's loops live, with keys to pause, resume and cancel.",
        cli_module="watch",
    )
    STATUS = CommandSpec(
        name="status",
        section=Section.EVERYDAY,
        summary="Show the loops of this project.",
        cli_module="status",
        slash_syntax=SlashSyntax.NOTHING,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    REPORT = CommandSpec(
        name="report",
        section=Section.EVERYDAY,
        summary="Say what needs you, and what the latest loop or number LOOP did.",
        cli_module="report",
    )
    PAUSE = CommandSpec(
        name="pause",
        section=Section.STEER,
        summary="Stop the loop after its current turn.",
        cli_module="steer",
        slash_syntax=SlashSyntax.NOTHING,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    RESUME = CommandSpec(
        name="resume",
        section=Section.STEER,
        summary="Go on with a stopped loop or one of its tasks, with a NOTE if you like.",
        cli_module="steer",
        slash_syntax=SlashSyntax.NOTE,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    CANCEL = CommandSpec(
        name="cancel",
        aliases=("stop", "clear"),  # the hosts' own words for it
        section=Section.STEER,
        summary="End the loop and its current turn, and delete its state file.",
        cli_module="steer",
        slash_syntax=SlashSyntax.OUTCOME,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    SET = CommandSpec(
        name="set",
        section=Section.STEER,
        summary="Change the loop's flags or task. The value `default` resets a flag.",
        cli_module="steer",
        slash_syntax=SlashSyntax.FLAGS,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    SETTINGS = CommandSpec(
        name="settings",
        section=Section.STEER,
        summary="Show each setting of the loop, or of the next one, and where it came from.",
        cli_module="status",
        slash_syntax=SlashSyntax.NOTHING,
        is_about_one_loop=True,
        follows_moved_loop=True,
    )
    DIFF = CommandSpec(
        name="diff",
        section=Section.REVIEW,
        summary="Show what iteration N changed, or one task, or the whole loop.",
        cli_module="checkpoints",
        slash_syntax=SlashSyntax.ITERATION,
        follows_moved_loop=True,
    )
    RESTORE = CommandSpec(
        name="restore",
        section=Section.REVIEW,
        summary="Put the files back as they were after iteration N, or at the start.",
        cli_module="checkpoints",
        slash_syntax=SlashSyntax.CHECKPOINT_AND_PATHS,
        follows_moved_loop=True,
    )
    HISTORY = CommandSpec(
        name="history",
        section=Section.REVIEW,
        summary="List this project's loops, or show number LOOP turn by turn.",
        cli_module="status",
        slash_syntax=SlashSyntax.LOOP_AND_TURN,
    )
    PLAN = CommandSpec(
        name="plan",
        section=Section.PREPARE,
        summary="Show the tasks of a plan FILE in the order in which they would run. Runs nothing.",
        cli_module="prepare",
    )
    INIT = CommandSpec(
        name="init",
        section=Section.PREPARE,
        summary="Write a goal file, goal.md unless you name another, and a verifier that fails.",
        cli_module="prepare",
        slash_syntax=SlashSyntax.GOAL_PATH,
    )
    CONSTRUCT = CommandSpec(
        name="construct",
        section=Section.PREPARE,
        summary=(
            "Have the agent draft a goal file's checks from its text, in one turn. Starts no loop."
        ),
        cli_module="prepare",
        slash_syntax=SlashSyntax.GOAL_PATH,
    )
    CHECK = CommandSpec(
        name="check",
        section=Section.PREPARE,
        summary="Run the loop's checks now. Exits 1 unless all of them pass.",
        cli_module="prepare",
        slash_syntax=SlashSyntax.GOAL_FLAG,
        is_about_one_loop=True,
    )
    DEMO = CommandSpec(
        name="demo",
        section=Section.SET_UP,
        summary=(
            "Watch a loop finish a sample project, or work through a plan. "
            "It needs no account or key."
        ),
        cli_module="demo",
    )
    DOCTOR = CommandSpec(
        name="doctor",
        section=Section.SET_UP,
        summary=(
            "Check the hosts, the install, the settings and the state files. Exits 1 on a problem."
        ),
        cli_module="setup",
    )
    COMPLETION = CommandSpec(
        name="completion",
        section=Section.SET_UP,
        summary="Print the script that completes commands and flags in your shell.",
        cli_module="setup",
    )
    STATUSLINE = CommandSpec(
        name="statusline",
        section=Section.SET_UP,
        summary=(
            "Print the session's loop in one line, or nothing. "
            "For Claude Code's statusLine setting."
        ),
        cli_module="statusline",
    )
    UNINSTALL = CommandSpec(
        name="uninstall",
        section=Section.SET_UP,
        summary="Take out what install put in, and nothing else.",
        cli_module="setup",
    )
    HELP = CommandSpec(
        name="help",
        section=None,
        summary="List the commands and flags, or explain one COMMAND.",
        cli_module="main",
        slash_syntax=SlashSyntax.NOTHING,
    )


# Each name and alias, with the verb that it means.
VERBS = {word: verb for verb in Verb for word in (verb.spec.name, *verb.spec.aliases)}
SLASH_VERBS = {word: verb for word, verb in VERBS.items() if verb.spec.slash_syntax}
