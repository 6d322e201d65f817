"""Takes what a person saved in the state file into the loop."""

from __future__ import annotations

import re
from dataclasses import replace

from autoloop import statefile
from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import StateFileError
from autoloop.core.lazy import lazy_regex
from autoloop.core.loop import Loop, Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import OPTIONS
from autoloop.core.text import digest
from autoloop.loop import stopping, terms
from autoloop.loop.change import Change
from autoloop.loop.wording import notices
from autoloop.statefile import Parsed
from autoloop.statefile.merge import merge, starting_point
from autoloop.workspace import project

_STASH_CONFLICT = lazy_regex(rb"^<{7} Updated upstream\r?$", re.M)
_OR_RESTORE = "or delete the file and resume to get this loop's own back"


def absorb(change: Change, data: bytes | None) -> None:
    """Takes in the file as it is now. `data` is None if it has been deleted."""
    state = change.state
    if data is None:
        state.document.problem = ""
        if state.loop.reason != Reason.FILE_REMOVED:
            stopping.stop(change, Reason.FILE_REMOVED)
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
        return
    if state.document.problem:
        state.document.problem = ""
        state.proof.evidence_for = ""  # the hold may have lasted all night
        if state.loop.active:
            change.take_back_news()
        change.tell(notices.MENDED)


def hold(change: Change, problem: str) -> None:
    """Puts the loop on hold until its file is mended."""
    if problem != change.state.document.problem:
        change.state.document.problem = problem
        change.call_person(notices.held(problem))


def _is_gits_doing(change: Change, data: bytes) -> bool:
    """A stash or a checkout brings back a committed copy, which git still has and nobody typed.

    Writing over it at once would make `git stash pop` fail, with the agent's work in the stash.
    """
    state = change.state
    name = digest(data.decode(errors="replace"))
    if name == state.document.gits_copy:
        return True
    if _STASH_CONFLICT.search(data) or change.once(
        project.has_had_content, change.root, state.file, data
    ):
        state.document.gits_copy = name
        return True
    return False


def _take_save(change: Change, text: str) -> None:
    """Applies only what the person has changed, since their editor may have had an older copy."""
    state = change.state
    current = state.loop
    saved = statefile.parse(text, current)
    revision = state.document.revision if saved.revision is None else saved.revision
    opened = current if revision == state.document.revision else _opened(change, saved, revision)
    if saved.loop.session != opened.session:
        problem = f"sessionId is not this loop's. Write {current.session}, {_OR_RESTORE}."
        raise StateFileError(saved.lines["session"], problem)

    change.write(change.database.keep_version, revision, text, by_hand=True)
    state.document.text = text
    change.in_text = saved.loop
    change.text_is_stale = revision != state.document.revision
    edited = merge(opened, saved.loop, current)
    state.loop = replace(edited, active=current.active, reason=current.reason)

    is_disputed = terms.note_edit(change, current, state.progress.own_steps)
    agents_steps = set(current.next_steps) - set(state.progress.own_steps)
    state.progress.own_steps = tuple(step for step in edited.next_steps if step not in agents_steps)
    changed = [name for name in OPTIONS if getattr(edited, name) != getattr(current, name)]
    change.choose({name: getattr(edited, name) for name in changed})

    asks_anew = is_disputed or any(OPTIONS[name].locked for name in changed)
    resumes = edited.active and not current.active
    if resumes:
        terms.look_at_pins(change)
    if terms.unaccepted(state) and (edited.active or asks_anew):
        terms.stop_for_acceptance(change)
    elif resumes and terms.is_agents_edit(change):
        change.tell(notices.AGENT_RESUMED)
    elif resumes and state.lacks_sandbox:
        change.tell(Notice(notices.NEEDS_SANDBOX, Level.WARNING))
    elif resumes:
        stopping.resume(change, Control(Verb.RESUME))
    elif current.active and not edited.active:
        stopping.stop(change, Reason.PAUSED)
    elif state.loop != current and current.active:
        change.tell(_news_of_edit(current, edited))
    elif state.loop != current and saved.loop.active:
        change.tell(notices.STALE_SAVE)


def _news_of_edit(before: Loop, after: Loop) -> Notice:
    """An agent can hide that it edits the file, so the morning has to show what was loosened."""
    looser = [
        notices.option(setting, getattr(after, name))
        for name, setting in OPTIONS.items()
        if not setting.locked and setting.loosens(getattr(after, name), getattr(before, name))
    ]
    return notices.loosened(looser) if looser else notices.EDITED


def _opened(change: Change, saved: Parsed, revision: int) -> Loop:
    """Returns the loop as the person saw it in the older copy that they have now saved."""
    written = change.database.version(change.state.id, revision, by_hand=False)
    if not written:
        problem = (
            f"revision {revision} is too old to merge, or from another loop. "
            f"Delete this line to use the text as it stands, {_OR_RESTORE}."
        )
        raise StateFileError(saved.lines["revision"], problem)
    as_written = statefile.parse(written, saved.loop).loop
    earlier_save = change.database.version(change.state.id, revision, by_hand=True)
    if not earlier_save:
        return as_written
    return starting_point(as_written, statefile.parse(earlier_save, saved.loop).loop, saved.loop)
