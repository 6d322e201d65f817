"""Where a loop's options come from, and changing them while it runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from autoloop.core.arguments import Reset
from autoloop.core.errors import AutoloopError
from autoloop.core.message import AUTO_LOOP
from autoloop.core.settings import OPTIONS, Source
from autoloop.loop import terms
from autoloop.loop.change import Change
from autoloop.loop.commands import config
from autoloop.loop.commands.config import ChosenOptions
from autoloop.loop.state import LoopState
from autoloop.loop.state.usage import FIRST
from autoloop.loop.store import Part, changing
from autoloop.loop.wording import notices
from autoloop.proof.suggestion import found_checks


class Choices(Part):
    def for_new_loop(self, session: str, flags: Mapping[str, Any]) -> ChosenOptions:
        chosen = config.for_new_loop(self._root, self._database, session, flags)
        chosen.values["checks"] = found_checks(self._root, chosen.values["checks"])
        return chosen

    def for_unknown_file(self, session: str, in_file: Mapping[str, Any]) -> ChosenOptions:
        """The file may have been cloned, so it can't loosen a limit that the person has chosen."""
        own = self.for_new_loop(session, {})
        looser = [
            name
            for name, value in in_file.items()
            if own.sources[name] != Source.DEFAULT
            and not OPTIONS[name].locked
            and OPTIONS[name].loosens(value, own.values[name])
        ]
        allowed = {name: value for name, value in in_file.items() if name not in looser}
        chosen = self.for_new_loop(session, allowed)
        for name in looser:
            kept = notices.option(OPTIONS[name], own.values[name])
            chosen.warnings.append(f"Kept your {kept}, as the file's is looser.")
        return chosen

    def current(self, session: str) -> ChosenOptions:
        """Returns the options of the session's loop, or else those of its next one."""
        state = self._loops.of_session(session)
        if not state:
            return self.for_new_loop(session, {})
        state = self._loops.refresh(state.id)
        return ChosenOptions(state.options, dict(state.terms.sources))

    def preview(self, session: str, changes: Mapping[str, Any]) -> ChosenOptions:
        """Returns the options as `set` would leave them."""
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
        """Names the changes that would let the loop do more unwatched."""
        old = self.current(session).values
        new = self.preview(session, changes).values
        said = [f"a new {name}" for name in ("task", "model") if name in changes]
        for name, setting in OPTIONS.items():
            if setting.loosens(new[name], old[name]):
                said.append(notices.option(setting, new[name]))
        return said

    def set(self, session: str, changes: Mapping[str, Any]) -> str:
        """Changes the session's loop, or else its next loops. Returns what to tell the person."""
        old = self.current(session)
        new = self.preview(session, changes)
        changed = {
            name: new.values[name]
            for name in OPTIONS
            if name in changes or new.values[name] != old.values[name]
        }
        said = [notices.option(OPTIONS[name], value) for name, value in changed.items()]
        state = self._loops.of_session(session)
        if state:
            self._set_for_loop(state.id, changes, changed, new.sources)
            if "task" in changes:
                said.insert(0, "the task")
            if "model" in changes:
                said.append(f"model {changes['model']}, from its next turn")
            return f"Set for this loop: {', '.join(said)}."
        if "task" in changes or "model" in changes:
            raise AutoloopError(
                "This session has no loop. Start one with " + AUTO_LOOP + ' "task".'
            )
        kept = {name: new.values[name] for name in OPTIONS if new.sources[name] == Source.SESSION}
        self._database.save_session_settings(session, kept, self._loops.clock())
        return f"Set for this session's next loops: {', '.join(said)}."

    @changing
    def _set_for_loop(
        self,
        change: Change,
        typed: Mapping[str, Any],
        options: dict[str, Any],
        sources: dict[str, str],
    ) -> None:
        state = change.state
        if state.document.problem:
            raise AutoloopError(notices.held(state.document.problem).text)
        was_sandboxed = state.options["sandbox"]
        if state.loop.active and options.get("sandbox", was_sandboxed) != was_sandboxed:
            raise AutoloopError(notices.SANDBOX_IS_FIXED)
        change.choose(options, sources)
        change.set(task=typed.get("task", state.loop.task))
        if "model" in typed:
            _set_model(state, typed["model"])
        # Only what was named here is locked: another value may be waiting to be accepted.
        locked = {name: value for name, value in options.items() if OPTIONS[name].locked}
        state.terms.lock = state.terms.lock | locked
        settled = {*options, *typed}  # this is the person's own word on them
        state.terms.loosened = _without(state.terms.loosened, settled)
        state.terms.disputed = _without(state.terms.disputed, settled)
        if "checks" in options or "pins" in options:
            terms.repin(change)
            state.work.are_results_outdated = True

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
        """Keeps what a run was given, so that `run --resume` opens its sessions in the same way."""

        def keep(state: LoopState) -> None:
            kept = state.terms
            is_same_host = host == kept.run_host
            kept.run_agent = agent or (kept.run_agent if is_same_host else "")
            kept.run_model = model or (kept.run_model if is_same_host else "")
            kept.run_host = host
            kept.run_acp = acp
            kept.is_detached = is_detached

        self._loops.amend(loop, keep)


def describe(chosen: ChosenOptions) -> str:
    rows = (
        f"{notices.option(setting, chosen.values[name])} ({chosen.sources[name]})"
        for name, setting in OPTIONS.items()
    )
    return "\n".join([*rows, *chosen.warnings])


def _set_model(state: LoopState, model: str) -> None:
    if not (state.owner.runner or state.models.can_change):
        raise AutoloopError("This host lets no plugin change its model. Type /model there.")
    state.terms.run_model = model
    state.models.is_outdated = True
    state.models.free_at = _without(state.models.free_at, {FIRST})
    state.models.providers = _without(state.models.providers, {FIRST})


def _without(values: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
