"""The one turn in which an agent drafts a goal file's checks. It is no loop, and starts none."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autoloop.controller import Controller
from autoloop.core import permissions
from autoloop.core.errors import AutoloopError
from autoloop.core.notices import Level, Notice
from autoloop.hosts import Host, HostError


@dataclass
class Drafting:
    directory: Path
    path: str
    instructions: str
    # Whether the model has been asked yet. Until then the session may look idle.
    has_begun: bool = False
    was_compacted: bool = False

    async def look(
        self, controller: Controller, host: Host, session: str, unattended: bool
    ) -> bool:
        """True once the turn has ended, and the person has been told how the file stands."""
        if await host.is_busy(session):
            for prompt in (await host.pulse(session)).prompts if unattended else ():
                if refusal := permissions.answer(prompt, "deny", planning=False):
                    with suppress(HostError):
                        await host.answer(prompt, refusal)
            return False
        if not self.has_begun:
            return False
        try:
            text = controller.goals.constructed(session, self.directory, self.path)
            notice = Notice(text, Level.SUCCESS)
        except (AutoloopError, OSError) as error:
            notice = Notice(str(error), Level.ERROR)
        loops = controller.loops
        loops.record.add_notice(str(loops.root), session, None, notice)  # for the terminal
        if await host.can_write_line(session):
            await host.write_line(session, notice)
        else:
            await host.toast(session, notice)
        return True
