"""Takes what a person saved in the state file into the loop."""

from __future__ import annotations

import re
from dataclasses import replace

from autoloop import statefile
from autoloop.core.errors import StateFileError
from autoloop.core.loop import Loop, Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import digest
from autoloop.loop import terms
from autoloop.loop.change import Change
from autoloop.loop.wording import notices
from autoloop.statefile import Parsed
from autoloop.statefile.merge import merge, starting_point
from autoloop.workspace import project

_CONFLICT = re.compile(rb"^<{7} Updated upstream\r?$", re.M)
_RESTORE = "or delete the file and resume to get this loop's own back"


def absorb(change: Change, data: bytes | None) -> None:
    state = change.state
    if data is None:
        state.document.problem = ""
        if state.loop.reason != Reason.FILE_REMOVED:
            change.stop(Reason.FILE_REMOVED)
        return
    if state.loop.reason == Reason.FILE_REMOVED:
        change.set(reason=Reason.PAUSED.value)
        state.ending.detail = ""
    try:
        text = statefile.decode(data)
        if text != state.document.text:
            _take_save(change, text)
    except StateFileError as error:
        if _is_gits_doing(change, data):
            change.leaves_file = True
            state.document.problem = ""
        else:
            hold(change, f"{state.file}, {error}")
    else:
        if state.document.problem:
            state.document.problem = ""
            state.proof.evidence_for = ""  # the hold may have lasted all night
            if state.loop.active:
                change.take_back_news()
            change.tell(notices.MENDED)


def _is_gits_doing(change: Change, data: bytes) -> bool:
    """A stash or a checkout brings back a committed copy, which git still has and nobody typed.

    Writing over it at once would make `git stash pop` fail, with the agent's work in the stash.
    """
    state = change.state
    name = digest(data.decode(errors="replace"))
    is_conflict = _CONFLICT.search(data)
    if name != state.document.gits_copy and (
        is_conflict or change.once(project.has_had_content, change.root, state.file, data)
    ):
        state.document.gits_copy = name
    return name == state.document.gits_copy


def hold(change: Change, problem: str) -> None:
    if problem != change.state.document.problem:
        change.state.document.problem = problem
        change.call_person(notices.held(problem))


def _take_save(change: Change, text: str) -> None:
    state = change.state
    current = change.state.loop
    saved = statefile.parse(text, current)
    revision = state.document.revision if saved.revision is None else saved.revision
    opened = current if revision == state.document.revision else _opened(change, saved, revision)
    if saved.loop.session != opened.session:
        problem = f"sessionId is not this loop's. Write {current.session}, {_RESTORE}."
        raise StateFileError(saved.lines["session"], problem)

    change.write(change.database.keep_version, revision, text, by_hand=True)
    state.document.text = text
    change.in_text = saved.loop
    change.text_is_stale = revision != state.document.revision
    edited = merge(opened, saved.loop, current)
    state.loop = replace(edited, active=current.active, reason=current.reason)

    is_disputed = terms.note_edit(change, current, state.progress.own_steps)
    agents = set(current.next_steps) - set(state.progress.own_steps)
    state.progress.own_steps = tuple(step for step in edited.next_steps if step not in agents)
    changed = [name for name in OPTIONS if getattr(edited, name) != getattr(current, name)]
    change.choose({name: getattr(edited, name) for name in changed})

    # An agent can hide that it edits the file, so the morning has to show what was loosened.
    looser = [
        notices.option(setting, getattr(edited, name))
        for name, setting in OPTIONS.items()
        if not setting.locked and setting.loosens(getattr(edited, name), getattr(current, name))
    ]
    asks_anew = is_disputed or any(OPTIONS[name].locked for name in changed)
    resumes = edited.active and not current.active
    if resumes:
        terms.look_at_pins(change)

    if state.unaccepted and (edited.active or asks_anew):
        terms.stop_for_acceptance(change)
    elif resumes and terms.is_agents_edit(change):
        change.tell(notices.AGENT_RESUMED)
    elif resumes:
        change.resume()
    elif current.active and not edited.active:
        change.stop(Reason.PAUSED)
    elif state.loop != current and current.active:
        change.tell(notices.loosened(looser) if looser else notices.EDITED)
    elif state.loop != current and saved.loop.active:
        change.tell(notices.STALE_SAVE)


def _opened(change: Change, saved: Parsed, revision: int) -> Loop:
    """The loop as the person saw it in the older copy that they have now saved."""
    state = change.state
    written, by_hand = (
        text and statefile.parse(text, saved.loop).loop
        for text in (
            change.database.version(state.id, revision, by_hand=way) for way in (False, True)
        )
    )
    if not written:
        problem = (
            f"revision {revision} is too old to merge, or from another loop. "
            f"Delete this line to use the text as it stands, {_RESTORE}."
        )
        raise StateFileError(saved.lines["revision"], problem)
    return starting_point(written, by_hand, saved.loop) if by_hand else written
