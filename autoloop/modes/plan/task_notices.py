"""What the person is told of a plan's tasks, and of commits."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.loop import Loop
from autoloop.core.notice import Level, Notice
from autoloop.core.text import counted, names, one_line
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state.files import Account, Parked, Work
from autoloop.loop.wording.notices import RESUME

_NAMED = 8


def started(open_tasks: int, total: int, remarks: Sequence[str]) -> str:
    return " ".join([f"The plan has {counted(total, 'task')}, {open_tasks} open.", *remarks])


def will_commit(branch: str, loop: Loop) -> str:
    what = "Each proved task is" if loop.plan else "When it is done, its work is"
    what = "Each try that is kept is" if loop.score else what
    return (
        f"{what} committed on {one_line(branch, 100)}. Nothing is pushed. "
        "Pause before you edit files, or the edit counts as the agent's."
    )


def byproducts(paths: Sequence[str]) -> Notice:
    return Notice(
        f"Not committed, as they appeared while the checks ran: {names(paths)}.", Level.WARNING
    )


def cannot_commit(problem: str) -> str:
    return (
        f"With no checkpoints the agent's work can't be told from yours ({problem}), "
        "so nothing can be committed. Mend that, or use --commit off."
    )


def looks_like_plan(file: str) -> str:
    name = f'"{file}"' if " " in file else file
    return f"This looks like a plan. To have each task proved and ticked, start with --plan {name}"


def committed(account: Account) -> str:
    return " ".join(
        filter(None, (account.commit and f"Committed as {account.commit[:7]}.", account.remark))
    )


def closed(account: Account, loop: int) -> Notice:
    task = account.task.subject
    detail = account.detail
    if account.fate is Fate.DONE:
        text = f"{task} is done. {detail} {committed(account)}".strip()
        return Notice(text, Level.WARNING if account.remark else Level.SUCCESS, lasting=True)
    if account.fate is Fate.BY_HAND:
        return Notice(f"{task} was ticked or deleted by hand. Any work on it stays.", lasting=True)
    if account.fate is Fate.UNCHANGED:
        text = f'{task} is not ticked, as no file changed. The agent says: "{detail}"'
        return Notice(text, Level.WARNING, lasting=True)
    parts = [f"{task} is set aside. {detail}", account.remark]
    if account.handle:
        parts += [
            f"Its edits were taken out of: {names(account.files)}.",
            bring_back(account.handle, loop),
        ]
    return Notice(" ".join(filter(None, parts)), Level.WARNING, lasting=True)


def unclear(paths: Sequence[str]) -> str:
    return (
        f"it can't be told whose the changes to {names(paths)} are. Nothing was touched. "
        "Undo what you don't want of them. A resume leaves the rest in the files, and goes on"
    )


def left_in_place(paths: Sequence[str]) -> str:
    return f"Its work stays in the files, as {names(paths)} may hold someone else's too."


def not_committed(subject: str, cause: str) -> str:
    return (
        f"{subject} was proved, but a hook refused its commit. Its work stays in the files. {cause}"
    )


def hook_refused(said: str) -> str:
    return (
        "a hook keeps refusing its commit. Its work stays in the files. The hook said: "
        f"{one_line(said[-300:], 300)}"
    )


def bring_back(handle: str, loop: int) -> str:
    return f"To bring that back: /auto-loop restore --task {handle} --loop {loop}"


def left(work: Work, held_up: Sequence[object]) -> str:
    """Why a plan has stopped short."""

    def listed(fate: Fate) -> str:
        parked: list[Parked] = [one for one in work.waiting if one.fate is fate]
        told = [f"{one_line(str(one.task), 60)} ({one_line(one.detail, 300)})" for one in parked]
        return "; ".join(told[:_NAMED]) + (
            f" and {len(told) - _NAMED} more" if told[_NAMED:] else ""
        )

    aside = listed(Fate.SET_ASIDE)
    unchanged = listed(Fate.UNCHANGED)
    parts = (
        f"{work.done} of {counted(work.total, 'task')} done.",
        aside and f"Set aside: {aside}.",
        f"Waiting for those: {names(held_up)}." if held_up else "",
        unchanged and f"No change needed, says the agent: {unchanged}.",
        unchanged and f"To tick such tasks: {RESUME} --accept",
    )
    return " ".join(filter(None, parts))


def undone(phrases: Sequence[str], kept_at: str) -> Notice:
    text = f"Undid the agent's edit of the plan: {names(phrases)}. That version is at {kept_at}"
    return Notice(text, Level.WARNING, lasting=True)


UNPROVED_COMMIT = "The checks pass only with what is not committed, so it is not verified."
NO_REPOSITORY = "This is no git repository, so nothing is committed."
IN_A_ROW = "Three tasks in a row were set aside, so something may be wrong for all."
KEEPS_ADDING = "The agent keeps adding tasks to the plan. Delete those that you do not want."
