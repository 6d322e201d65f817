"""An attempt: a piece of work in a repository that others write in too.

A plan's task, a score's try, a job and a loop with `--commit on` are all attempts. Each begins at a
checkpoint, and ends in one of three ways: its work is kept, discarded or left as it is.

An attempt records the stretches of time in which a change may be its own, and what was going on in
each. Whatever changes outside them is someone else's. `workspace.attempts` does the rest.
"""

from __future__ import annotations

from dataclasses import field, replace
from enum import StrEnum

from autoloop.core.budget import Spent
from autoloop.core.evidence import Check, Result
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line

# The names of two checkpoints, the earlier one first.
Span = tuple[str, ...]


@dataclass(frozen=True)
class TaskName:
    """What an attempt's task is called. A part that it lacks is empty."""

    # It tells the task from all others in its plan.
    key: str
    # What the plan and the person call it, such as T2.
    id: str
    title: str

    def __str__(self) -> str:
        return one_line(f"{self.id} {self.title}", 160)

    @property
    def subject(self) -> str:
        """The name in words that can begin a sentence."""
        return f'Task {one_line(self.id, 60)} "{one_line(self.title, 80)}"'.replace("  ", " ")


@dataclass(frozen=True)
class Position:
    """Where the project's repository stands."""

    # The branch's short name. Empty while HEAD is detached.
    branch: str
    # Empty on a branch with no commit yet.
    head: str
    # What to do about a merge or a rebase that is open, if one is.
    open_operation: str = ""
    # The name in the checkpoints' store of what is staged, and of each submodule's HEAD.
    details: str = ""


class During(StrEnum):
    """What was going on while the files changed."""

    TURN = "turn"
    # A turn that nobody saw end, or in which another loop was at work in the same tree.
    UNWATCHED_TURN = "unwatched-turn"
    # A check may rewrite a file, but so may the person while they wait.
    CHECKS = "checks"
    # The hooks of a commit that they refused. It holds only the commit's own files.
    HOOKS = "hooks"
    # The person's `restore`, as far as it took the attempt's work away or brought it back.
    RESTORE = "restore"


@dataclass(frozen=True)
class Stretch:
    """A stretch of time in which a change to the files may be the attempt's."""

    during: During
    # The checkpoints at its two ends.
    before: str
    after: str
    # Where the repository stood at its two ends. Only a turn in a repository has them.
    start: Position | None = None
    end: Position | None = None

    @property
    def span(self) -> Span:
        return (self.before, self.after)

    @property
    def used_git(self) -> bool:
        """Whether HEAD or the index changed in it."""
        return self.start != self.end


@dataclass(frozen=True)
class Attempt:
    """An attempt that is under way."""

    task: TaskName
    # What the agent is to do in it. Empty if that is simply the loop's task.
    text: str
    # Names its commit, so that none is made twice.
    mark: str
    # As it began: what the loop had spent and completed, and the branch's newest commit.
    spent: Spent = field(default_factory=Spent)
    completed: int = 0
    head: str | None = None
    # Why the go before this one ended, and whether its work has been brought back.
    earlier: str = ""
    is_brought_back: bool = False
    # What `restore --task` takes for that work.
    earlier_handle: str = ""
    # How that go ended, as a value of `Fate`, and whether it left work that is to come back.
    earlier_fate: str = ""
    has_saved_work: bool = False
    # The part of that work which no longer fits into the files, and so has not come back.
    left_over: tuple[Span, ...] = ()
    # What the person has said of this one task, in words for the agent.
    note: str = ""
    # A check that was failing when it began may go on failing, for a later attempt to mend.
    excuses_old_failures: bool = False
    # How many assumptions had been made before it.
    assumed: int = 0
    stretches: tuple[Stretch, ...] = ()
    # The latest commit message that the agent has written for it.
    message: str = ""
    # The files that have stood in the way of its ending, and who has been told of them.
    told_agent: tuple[str, ...] = ()
    told_person: tuple[str, ...] = ()

    @property
    def spans(self) -> tuple[Span, ...]:
        """The spans in which the agent worked, whoever else did too."""
        return tuple(one.span for one in self.stretches if one.during is not During.CHECKS)

    @property
    def awaits_saved_work(self) -> bool:
        return self.has_saved_work and not self.is_brought_back

    @property
    def has_unwatched_turn(self) -> bool:
        return any(one.during is During.UNWATCHED_TURN for one in self.stretches)

    def with_stretch(self, stretch: Stretch) -> Attempt:
        """Returns the attempt with one more stretch.

        Turns that follow each other and leave git alone are joined, to keep the state small.
        """
        if self.stretches and _can_join(self.stretches[-1], stretch):
            joined = replace(self.stretches[-1], after=stretch.after)
            return replace(self, stretches=(*self.stretches[:-1], joined))
        return replace(self, stretches=(*self.stretches, stretch))


def _can_join(first: Stretch, second: Stretch) -> bool:
    are_turns = first.during is During.TURN and second.during is During.TURN
    follows = first.after == second.before and first.end == second.start
    return are_turns and follows and not (first.used_git or second.used_git)


@dataclass(frozen=True)
class Taken:
    """A checkpoint, or why none could be taken."""

    name: str = ""
    # What it does not hold, each with why.
    left_out: tuple[str, ...] = ()
    problem: str = ""
    # Where the repository stood. Only a loop that makes attempts in one asks for that.
    position: Position | None = None


@dataclass(frozen=True)
class Closing:
    """How an attempt is to end, with all that the workspace needs for that."""

    attempt: Attempt
    # Whether its work is kept or discarded.
    is_kept: bool
    # The checkpoint of the files as they are, and the files that are nobody's work.
    latest: str
    byproducts: tuple[str, ...] = ()
    # Whether to commit what is kept, or to take back by a new commit what the agent has committed.
    commits: bool = False
    message: str = ""
    # The loop's branch, and the commit that has to be on it.
    course: Position | None = None
    # The loop's first checkpoint and HEAD then, which differ by the person's uncommitted work.
    loop_start: tuple[str, str] | None = None
    # All of the loop's checks, and those that the work has passed.
    checks: tuple[Check, ...] = ()
    passed: tuple[Check, ...] = ()
    # The results of those among `passed` that have old failures, and only have to get no worse.
    excused: tuple[Result, ...] = ()
    # The decision to keep it is outdated, so it is kept only if an earlier try has got that far.
    is_withdrawn: bool = False
    # What a score builds from a try. Those files that git tracks go back with it.
    built: tuple[str, ...] = ()


class Objection(StrEnum):
    """Why proved work goes back to the agent in the place of a commit."""

    TO_FILES = "files"
    TO_MESSAGE = "message"
    # The commit would lack something that the task wrote.
    LACKING = "lacking"
    # The person has changed what is asked since the claim was accepted.
    WITHDRAWN = "withdrawn"
    # A job's work does not hold with what has landed since.
    NOT_LANDED = "not-landed"


@dataclass(frozen=True)
class Closed:
    """What came of a `Closing`."""

    commit: str = ""
    # The files that were committed or taken out, and whatever did not go as usual.
    files: tuple[str, ...] = ()
    remark: str = ""
    # The changes that were the attempt's own.
    spans: tuple[Span, ...] = ()
    # The commit lacks something without which the checks fail, and the person has agreed to it.
    is_unproved: bool = False
    # It was to be discarded, and is left as it is, since these files may hold others' work.
    unclear: tuple[str, ...] = ()
    # What the agent can mend, and the words for that.
    objection: Objection | None = None
    refusal: str = ""
    # What only the person can mend. The attempt is closed when they resume.
    error: str = ""
    # The files that an objection or an error names as lacking from the commit.
    lacking: tuple[str, ...] = ()
    # What the hooks did to the commit's files before they refused it, or were cut off.
    by_hooks: tuple[Span, ...] = ()
    # The files of a refused commit that also have uncommitted changes which are not the attempt's.
    shared: tuple[str, ...] = ()
    # Files that a check was seen to write anew on every run.
    byproducts: tuple[str, ...] = ()

    @property
    def has_ended(self) -> bool:
        """Whether the work was kept or discarded, as it was meant to be."""
        return not (self.error or self.objection or self.unclear)
