"""How an attempt is to end, and what came of that."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from autoloop.core.attempt import Attempt, Position, Span
from autoloop.core.evidence import Check


@dataclass(frozen=True)
class Closing:
    attempt: Attempt
    # Or else it is discarded.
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
    outset: tuple[str, str] | None = None
    # All of the loop's checks, and those that the work has passed.
    checks: tuple[Check, ...] = ()
    passed: tuple[Check, ...] = ()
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
    commit: str = ""
    # Those that were committed or taken out, and whatever did not go as usual.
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
    # What the hooks did to the commit's files before they refused it.
    by_hooks: Span = ()
    # Files that a check was seen to write anew on every run.
    byproducts: tuple[str, ...] = ()

    @property
    def has_ended(self) -> bool:
        """Whether the work was kept or discarded, as it was meant to be."""
        return not (self.error or self.objection or self.unclear)
