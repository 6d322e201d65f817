"""Turns the slash commands in a message into the terminal commands that do the same there."""

from __future__ import annotations

import re
from contextlib import suppress

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.text import printable
from autoloop.hosts import catalog
from autoloop.loop.commands import config
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.system.masking import masked

_ABOUT_A_LOOP = ("resume", "pause", "cancel", "set", "settings", "status", "check")
_OTHERS = ("history", "report", "diff", "restore", "help", "init", "construct", "--file")
_SLASH = re.compile(
    rf"(?<=: )/auto-loop ({'|'.join((*_ABOUT_A_LOOP, *_OTHERS))})(?![\w-])"
    r'( "note"| --file)?'
)


def for_terminal(
    text: str,
    loops: LoopStore | None = None,
    state: LoopState | None = None,
    *,
    in_run: bool = False,
) -> str:
    """`state` is the loop that the text is about. `in_run`, its own run is showing it."""

    def respell(match: re.Match[str]) -> str:
        verb = match[1]
        more = match[2] or ""
        live = loops.database.all_live() if loops and state else []
        own = [one for one in live if state and one.project == state.project and not one.plan_loop]
        has_others = len(own) > 1 or (state and state.plan_loop)
        is_named = has_others and verb in _ABOUT_A_LOOP and more != " --file"
        session = f" --session {state.loop.session}" if state and is_named else ""
        if verb == "pause" and in_run:
            return "Ctrl-C"
        if verb == "--file":
            return f"autoloop run{_host_option()} --file"
        if verb == "construct":
            return f"autoloop construct{_host_option()}"
        is_detached = state and state.terms.is_detached and state.owner.runner
        if verb == "resume" and not (is_detached or (more and state and state.loop.active)):
            if in_run or not (loops and state and loops.listener_for(state)):
                return f"autoloop run --resume{_host_option(state)}{session}{more}"
            if state.owner.kind == "codex" and state.loop.reason == Reason.INTERRUPTED:
                return f"in Codex, $auto-loop resume{more}"  # after Esc nothing else wakes it
        return f"autoloop {verb}{session}{more}"

    return printable(masked(_SLASH.sub(respell, text)))


def _host_option(state: LoopState | None = None) -> str:
    """Where `run` could not choose for itself."""
    found = [kind.name for kind in catalog.candidates()]
    # A resume goes back to the loop's own host, and the record has the command of `--acp`.
    is_known = state and state.owner.kind in ("acp", *(kind.name for kind in catalog.on_path()))
    with suppress(AutoloopError):
        if len(found) > 1 and not (config.host() or is_known):
            return f" --host {found[0]}"
    return ""
