"""Takes what a person saved in the state file into the loop."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from autoloop.controller import lock
from autoloop.controller.draft import Draft
from autoloop.core import notices
from autoloop.core.edits import merge, starting_point
from autoloop.core.errors import StateFileError
from autoloop.core.loop import Loop, Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import digest
from autoloop.store import project, statefile
from autoloop.store.statefile import Parsed

_CONFLICT = re.compile(rb"^<{7} Updated upstream\r?$", re.M)
_RESTORE = "or delete the file and resume to get this loop's own back"


def absorb(draft: Draft, data: bytes | None) -> None:
    entry = draft.entry
    if data is None:
        entry.problem = ""
        if entry.loop.reason != Reason.FILE_REMOVED:
            draft.stop(Reason.FILE_REMOVED)
        return
    if entry.loop.reason == Reason.FILE_REMOVED:
        draft.set(reason=Reason.PAUSED.value)
        entry.detail = ""
    try:
        if (text := statefile.decode(data)) != entry.text:
            _take_save(draft, text)
    except StateFileError as error:
        if _is_gits_doing(draft, data):
            draft.leaves_file, entry.problem = True, ""
        else:
            hold(draft, f"{entry.file}, {error}")
    else:
        if entry.problem:
            entry.problem = entry.evidence_for = ""  # the hold may have lasted all night
            if entry.loop.active:
                draft.record.drop_errands(entry.id)  # news of the hold would now mislead
            draft.tell(notices.MENDED)


def _is_gits_doing(draft: Draft, data: bytes) -> bool:
    """A stash or a checkout brings back a committed copy, which git still has and nobody typed.

    Writing over it at once would make `git stash pop` fail, with the agent's work in the stash.
    """
    entry, name = draft.entry, digest(data.decode(errors="replace"))
    is_conflict = _CONFLICT.search(data)
    if name != entry.gits_copy and (
        is_conflict or project.is_in_git(Path(entry.root), entry.file, data)
    ):
        entry.gits_copy = name
    return name == entry.gits_copy


def hold(draft: Draft, problem: str) -> None:
    if problem != draft.entry.problem:
        draft.entry.problem = problem
        draft.call_person(notices.held(problem))


def _take_save(draft: Draft, text: str) -> None:
    entry, current = draft.entry, draft.entry.loop
    saved = statefile.parse(text, current)
    revision = entry.revision if saved.revision is None else saved.revision
    opened = current if revision == entry.revision else _opened(draft, saved, revision)
    if saved.loop.session != opened.session:
        problem = f"sessionId is not this loop's. Write {current.session}, {_RESTORE}."
        raise StateFileError(saved.lines["session"], problem)

    draft.record.keep_version(entry.id, revision, text, by_hand=True)
    entry.text, draft.in_text = text, saved.loop
    draft.text_is_stale = revision != entry.revision
    edited = merge(opened, saved.loop, current)
    entry.loop = replace(edited, active=current.active, reason=current.reason)

    is_disputed = lock.note_edit(draft, current, entry.own_steps)
    agents = set(current.next_steps) - set(entry.own_steps)
    entry.own_steps = tuple(step for step in edited.next_steps if step not in agents)
    changed = [name for name in OPTIONS if getattr(edited, name) != getattr(current, name)]
    draft.choose({name: getattr(edited, name) for name in changed})

    # An agent can hide that it edits the file, so the morning has to show what was loosened.
    looser = [
        notices.option(setting, getattr(edited, name))
        for name, setting in OPTIONS.items()
        if not setting.locked and setting.loosens(getattr(edited, name), getattr(current, name))
    ]
    asks_anew = is_disputed or any(OPTIONS[name].locked for name in changed)
    if resumes := edited.active and not current.active:
        lock.look_at_pins(draft)

    if entry.unaccepted and (edited.active or asks_anew):
        lock.stop_for_acceptance(draft)
    elif resumes and lock.is_agents_edit(draft):
        draft.tell(notices.AGENT_RESUMED)
    elif resumes:
        draft.resume()
    elif current.active and not edited.active:
        draft.stop(Reason.PAUSED)
    elif entry.loop != current and current.active:
        draft.tell(notices.loosened(looser) if looser else notices.EDITED)
    elif entry.loop != current and saved.loop.active:
        draft.tell(notices.STALE_SAVE)


def _opened(draft: Draft, saved: Parsed, revision: int) -> Loop:
    """The loop as the person saw it in the older copy that they have now saved."""
    entry = draft.entry
    written, by_hand = (
        text and statefile.parse(text, saved.loop).loop
        for text in (draft.record.version(entry.id, revision, by_hand=way) for way in (False, True))
    )
    if not written:
        problem = (
            f"revision {revision} is too old to merge, or from another loop. "
            f"Delete this line to use the text as it stands, {_RESTORE}."
        )
        raise StateFileError(saved.lines["revision"], problem)
    return starting_point(written, by_hand, saved.loop) if by_hand else written
