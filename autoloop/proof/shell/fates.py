"""What the tracer carries through a check, and what it finds there."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from autoloop.core.shell.tree import Body


class Fate(Enum):
    """What becomes of a failure."""

    # The shell hands it on, to the check's own exit code or to something that is watched.
    KEPT = auto()
    # The shell would drop it, so it is watched.
    DROPPED = auto()
    # The check looks at it and may then fail. What is dropped further in still counts.
    TESTED = auto()
    # The check means to go on. Nothing in it counts.
    EXCUSED = auto()

    @property
    def inside(self) -> Fate:
        """The fate of a part that does not give the whole its exit code."""
        return Fate.EXCUSED if self is Fate.EXCUSED else Fate.DROPPED


@dataclass
class Findings:
    is_output_judged: bool
    is_sh_bash: bool
    can_fail: bool = False
    # The first real work that was met.
    work: str = ""
    # A suite whose failure would be lost, whatever else in the check can fail.
    hidden: str = ""
    # A pipe that searches a suite's output for failures, and succeeds if it finds one.
    inverted: str = ""
    # A suite that is started with `&` and never waited for.
    abandoned: str = ""
    # Shell text inside the check that is given to sh, and needs bash.
    misread: str = ""


@dataclass
class Scope:
    """What holds at some point of the text. A part that may not run gets a copy."""

    has_pipefail: bool = False
    # After `set +e`.
    is_lenient: bool = False
    # Whether `exit 1` here fails the check.
    can_exit: bool = True
    is_captured: bool = False
    # Whether real work comes after this.
    goes_on: bool = False
    functions: dict[str, Body] = field(default_factory=dict)
    depth: int = 0

    def set(self, options: list[str]) -> None:
        for option, value in zip(options, [*options[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-zA-Z]+", option):
                if "e" in option or (option.endswith("o") and value == "errexit"):
                    self.is_lenient = option[0] == "+"
                if option.endswith("o") and value == "pipefail":
                    self.has_pipefail = option[0] == "-"
