"""Where a loop's options come from, and changing them while it runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autoloop.core.arguments import Reset
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import OPTIONS, Source
from autoloop.loop import terms as lock
from autoloop.loop.change import Change
from autoloop.loop.commands import config
from autoloop.loop.commands.config import Defaults
from autoloop.loop.part import Part
from autoloop.loop.state import LoopState
from autoloop.loop.state.usage import FIRST
from autoloop.loop.wording import notices
from autoloop.proof.checks import found_checks


class Choices(Part):
    def for_new_loop(self, session: str, flags: Mapping[str, Any]) -> Defaults:
        chosen = config.for_new_loop(self._root, self._database, session, flags)
        chosen.values["checks"] = found_checks(self._root, chosen.values["checks"])
        return chosen

    def for_unknown_file(self, session: str, in_file: Mapping[str, Any]) -> Defaults:
        """It may have been cloned, so it can't loosen a limit that the person has chosen."""
        own = self.for_new_loop(session, {})
        looser = [
            name
            for name, value in in_file.items()
            if own.sources[name] != Source.DEFAULT
            and not OPTIONS[name].locked
            and OPTIONS[name].loosens(value, own.values[name])
        ]
        chosen = self.for_new_loop(session, {n: v for n, v in in_file.items() if n not in looser})
        for name in looser:
            kept = notices.option(OPTIONS[name], own.values[name])
            chosen.warnings.append(f"Kept your {kept}, as the file's is looser.")
        return chosen

    def current(self, session: str) -> Defaults:
        """The options of the session's loop, or else those that its next one would have."""
        state = self._loops.of_session(session)
        if not state:
            return self.for_new_loop(session, {})
        state = self._loops.refresh(state.id)
        return Defaults(state.options, dict(state.terms.sources))

    def preview(self, session: str, changes: Mapping[str, Any]) -> Defaults:
        """The options as `set` would leave them."""
        chosen = self.current(session)
        has_loop = self._loops.of_session(session)
        resets = [name for name, value in changes.items() if value is Reset.DEFAULT]
        if resets:
            below = self.for_new_loop(session, {}) if has_loop else config.load(self._root)
            for name in resets:
                chosen.override({name: below.values[name]}, Source(below.sources[name]))
        given = {name: changes[name] for name in changes if name in OPTIONS and name not in resets}
        chosen.override(given, Source.LOOP if has_loop else Source.SESSION)
        # Otherwise a limit that a resume has raised would fall back to the default.
        return config.settled(chosen, sets_limit="forever" in changes or "max_iterations" in resets)

    def loosened(self, session: str, changes: Mapping[str, Any]) -> list[str]:
        """The changes that would let the loop do more unwatched."""
        old = self.current(session).values
        new = self.preview(session, changes).values
        looser = (s for name, s in OPTIONS.items() if s.loosens(new[name], old[name]))
        task = [f"a new {name}" for name in ("task", "model") if name in changes]
        return [*task, *(notices.option(setting, new[setting.field]) for setting in looser)]

    def set(self, session: str, changes: Mapping[str, Any]) -> str:
        """Changes the session's loop, or else its next loops. Returns what to tell the person."""
        old = self.current(session)
        new = self.preview(session, changes)
        names = [one for one in OPTIONS if one in changes or new.values[one] != old.values[one]]
        said = [notices.option(OPTIONS[name], new.values[name]) for name in names]

        def apply(change: Change) -> None:
            state = change.state
            if state.document.problem:
                raise AutoloopError(notices.held(state.document.problem).text)
            change.choose({name: new.values[name] for name in names}, new.sources)
            change.set(task=changes.get("task", state.loop.task))
            if "model" in changes:
                _set_model(state, changes["model"])
            # Only what was named here: another locked value may be waiting to be accepted.
            state.terms.lock = state.terms.lock | {
                name: new.values[name] for name in names if name in state.terms.lock
            }
            named = (*names, *changes)  # this is the person's own word on them
            state.terms.loosened = {k: v for k, v in state.terms.loosened.items() if k not in named}
            state.terms.disputed = {k: v for k, v in state.terms.disputed.items() if k not in named}
            if {"checks", "pins"} & {*names}:
                lock.repin(change)
                state.work.needs_baseline = True

        state = self._loops.of_session(session)
        if state:
            self._loops.change(state.id, apply)
            said = ["the task", *said] if "task" in changes else said
            said += [f"model {changes['model']}, from its next turn"] if "model" in changes else []
            return f"Set for this loop: {', '.join(said)}."
        if {"task", "model"} & changes.keys():
            raise AutoloopError('This session has no loop. Start one with /auto-loop "task".')
        kept = {name: new.values[name] for name in OPTIONS if new.sources[name] == Source.SESSION}
        self._database.save_session_settings(session, kept, self._loops.clock())
        return f"Set for this session's next loops: {', '.join(said)}."

    def keep_run(
        self,
        loop: int,
        host: str,
        agent: str,
        model: str,
        *,
        acp: str = "",
        is_detached: bool = False,
    ) -> None:
        """So that a later `run --resume` opens its sessions as this run did."""

        def keep(state: LoopState) -> None:
            terms = state.terms
            terms.run_acp = acp
            terms.is_detached = is_detached
            if host != terms.run_host:
                terms.run_host = host
                terms.run_agent = ""
                terms.run_model = ""
            terms.run_agent, terms.run_model = agent or terms.run_agent, model or terms.run_model

        self._loops.amend(loop, keep)


def _set_model(state: LoopState, model: str) -> None:
    if not (state.owner.runner or state.models.can_change):
        raise AutoloopError("This host lets no plugin change its model. Type /model there.")
    state.terms.run_model = model
    state.models.is_outdated = True
    state.models.free_at = {k: v for k, v in state.models.free_at.items() if k != FIRST}


def describe(chosen: Defaults) -> str:
    rows = (
        f"{notices.option(setting, chosen.values[name])} ({chosen.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    return "\n".join([*rows, *chosen.warnings])
