"""What `autoloop run` needs from a host that it has started for itself."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from autoloop.core.lazy import dataclass

# How long `renew` lets a turn go on that is over for autoloop, but not for someone else's hook.
TURN_END_SECONDS = 2


@dataclass(frozen=True)
class LaunchSpec:
    """Which host to start, where, and for which loop."""

    host: str
    program: str
    directory: Path
    environment: Mapping[str, str]
    # What would follow /auto-loop.
    arguments: str
    title: str
    # As the host spells them. What is empty is left to the person's config.
    agent: str = ""
    model: str = ""
    # The session to go on in, if the host still has it.
    session: str = ""
    # How long to wait for someone to mend an unreadable state file.
    hold_seconds: float = float("inf")
    # The flags of a new loop. They are not typed, since the model may be shown what is.
    flags: str = ""
    # For `--acp`: the command as it was typed, and its words after the program.
    acp: str = ""
    words: tuple[str, ...] = ()
    is_detached: bool = False
    # False for a host that is only tried out as a reviewer.
    needs_plugin: bool = True


class LaunchedHost(Protocol):
    """A running host. Each host's `launch.start(spec)` is a context manager for one."""

    title: str
    # Whether its plugin can open the sessions of a fresh loop. If not, `renew` does.
    opens_sessions: bool = False
    # It is waiting to repeat a request, and tells that to nobody else.
    is_retrying: bool = False
    # It has dealt with all that it was sent. Only needed with `renew`.
    is_idle: bool = False
    # Once a session is open: what the host refuses that `--sandbox` allows, with the fix.
    own_limits: str = ""
    process: subprocess.Popen[bytes]

    def vet(self) -> None:
        """Raises if its agent or model is known not to work. It asks no model."""
        return

    def open_session(self, on_tool_call: Callable[[str], None]) -> str:
        """Opens a session and returns its id. Each tool call is then reported, from any thread."""

    def command(self, arguments: str) -> None:
        """Sends /auto-loop. Returns no sooner than the loop has started or been refused."""

    def can_clear_early(self) -> bool:
        """Whether `clear` would go unnoticed by all but the host itself."""
        return False

    def clear(self) -> None:
        """Does the first half of `renew`: ends the turn that is being held, and its session."""
        return

    def renew(self) -> None:
        """Ends the session's work, and sends an empty session the prompt that fetches the loop."""
        return

    def unload(self, session: str) -> None:
        """Frees what it still holds for a session that the loop has left."""
        return

    def dismiss_forms(self) -> list[str]:
        """Closes what waits for a person and the plugin can't answer. Returns the titles."""
        return []

    def interrupt(self, session: str) -> None: ...

    def wake(self) -> None:
        """Has it fetch the loop's message, if no hook can after an interrupt."""
        return

    def cost(self, *, is_last: bool) -> float:
        """Returns the host's own figure since it started, or 0. Only the last is waited for."""
        return 0


def flags(named: Mapping[str, str | None]) -> list[str]:
    """Returns `--name=value` for each value that is not empty."""
    return [f"--{name}={value}" for name, value in named.items() if value]
