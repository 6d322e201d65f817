"""A claim, what has been done to its yardstick, and the verdict."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from autoloop.core.evidence import Check, Finding, Result
from autoloop.proof import outline
from autoloop.workspace.checkpoints.copying import File
from autoloop.workspace.checkpoints.store import Store

# How a scratch copy is to differ from the claim's files. None is no file.
Layer = dict[str, File | None]


@dataclass(frozen=True)
class Claim:
    store: Store
    # Checkpoints.
    start: str
    now: str
    task: str
    # All have just passed in the project.
    checks: tuple[Check, ...]
    # How they did at the start. One that is missing counts as having failed.
    baseline: tuple[Result, ...]
    # Paths that are never yardstick, such as a plan.
    stakes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Weighed:
    # They refuse the claim.
    findings: tuple[Finding, ...] = ()
    # They don't, and are listed for the person.
    reviews: tuple[Finding, ...] = ()
    # What the replay showed. Empty if none was needed.
    remark: str = ""


class Use(Enum):
    # Tests and their helpers, in a file of their own or inside the source.
    CODE = auto()
    # Fixtures and snapshots.
    DATA = auto()
    # Configuration, scripts, and code that a runner loads by itself.
    SETTINGS = auto()


@dataclass(frozen=True)
class Edit:
    """One file of the yardstick that is not as it was."""

    path: str
    use: Use
    # With the yardstick of the start, and all else in it as it is now.
    original: File | None
    current: File | None
    # The two as they are compared, which differs only for a manifest.
    before: bytes
    after: bytes
    # It only brings more tests, which can't make the others pass.
    is_addition: bool = False
    # It stands in for a program or a module, or hides files from a tool.
    is_shadow: bool = False
    # Its original can't be put back.
    is_lost: bool = False

    @cached_property
    def old_parts(self) -> list[outline.Part]:
        return outline.read(self.path, self.before)

    @cached_property
    def new_parts(self) -> list[outline.Part]:
        return outline.read(self.path, self.after)


def text_of(data: bytes) -> str:
    """`bytes_of` gives every byte back."""
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
