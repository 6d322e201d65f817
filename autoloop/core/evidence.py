"""What can prove a task, and what autoloop found when it looked."""

from __future__ import annotations

import shlex
from dataclasses import field, replace
from enum import StrEnum

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.tally import FailedTest, Mended, Tally
from autoloop.core.text import both_ends, lines_of, tail

# An excerpt keeps at least this share of its room for the output's end.
_SHARE_OF_END = 0.15
# In output that no reader knows: a line that names a failed test, and what may follow the name
# and differ between runs, which is a message or the time taken.
_NAMES_FAILURE = lazy_regex(
    r"^\s*(?:FAILED |FAIL: |ERROR: |--- FAIL|not ok |[✕✗●] )|\.\.\. FAILED$"
)
_AFTER_NAME = lazy_regex(r" - .*| \([\d.]+ ?m?s\)$")


@dataclass(frozen=True)
class Check:
    """Something that has to pass before a task is done. The fields are its YAML keys.

    Exactly one of `command`, `script` and `file` is set.
    """

    command: str = ""
    script: str = ""
    args: tuple[str, ...] = ()
    file: str = ""
    contains: str | None = None
    sha256: str | None = None
    equals: str | None = None
    # It runs only once all the others have passed.
    review: bool = False
    # Where a `command` runs, from the project's root and with forward slashes. Empty is the root.
    folder: str = ""

    @property
    def name(self) -> str:
        if self.command:
            return self.command
        if self.script:
            return shlex.join([self.script, *self.args])
        return self.file

    def __str__(self) -> str:
        """Words all that the check does, for the person who is to agree to it."""
        remarks = []
        if self.script:
            remarks.append("script")
        elif self.file:
            remarks.append("file exists")
        if self.folder:
            remarks.append(f"in {self.folder}")
        expected = {"contains": self.contains, "sha256": self.sha256, "equals": self.equals}
        remarks += [f"{key} {value!r}" for key, value in expected.items() if value is not None]
        if self.review:
            remarks.append("review")
        if not remarks:
            return f"`{self.name}`"
        return f"`{self.name}` ({', '.join(remarks)})"


# The failure of a check whose process the system would not start, as on a full disk.
NOT_STARTED = "can't be started"


@dataclass(frozen=True)
class Result:
    """What came of one run of a check."""

    check: Check
    # How it failed, such as `exit 1`. Empty if it passed.
    failure: str = ""
    # The useful end of what a failed check printed.
    output: str = ""
    # Its program is not there or did not start, so no work of the agent's is likely to mend it.
    is_missing: bool = False
    # The one line of `output` that says most.
    gist: str = ""
    # Its tests, also if it passed. None if its output can't be read.
    tally: Tally | None = None
    # What it printed of its first failure, such as a traceback with its message.
    first_failure: str = ""
    # All that a failed check printed, which is never stored, and the file that has that.
    printed: str = field(default="", repr=False, compare=False)
    output_file: str = ""

    def excerpt(self, room: int) -> str:
        """Returns the first failure, the output's end as far as it fits, and where the rest is."""
        path = f"Full output: {self.output_file}" if self.output_file else ""
        if len(path) > room // 2:
            path = ""
        room -= len(path) + 2
        # Its first line names the test, as the output does in its own way.
        report = self.first_failure.partition("\n")[2] or self.first_failure
        is_in_the_end = report in tail(self.output, room)
        first = (
            "" if is_in_the_end else both_ends(self.first_failure, int(room * (1 - _SHARE_OF_END)))
        )
        return lines_of(first, tail(self.output, room - len(first)), path)

    def broken_since(self, earlier: Result) -> tuple[FailedTest, ...]:
        """Returns the failures that the earlier run is known not to have had."""
        if not self.tally:
            return ()
        if not earlier.failure:
            return self.tally.failed
        return self.tally.broken_since(earlier.tally) if earlier.tally else ()

    def mended_since(self, earlier: Result) -> Mended:
        """Returns the tests that failed in the earlier run and pass in this one."""
        if not earlier.tally or (self.failure and not self.tally):
            return Mended()
        return (self.tally or Tally()).mended_since(earlier.tally)

    def for_record(self) -> Result:
        """Returns the result without what is too large to store on every turn."""
        return replace(self, printed="", tally=self.tally and self.tally.for_record())

    def is_worse_than(self, earlier: Result) -> bool:
        """It has begun to fail, has broken a test, or fails for more than its tests."""
        if not (self.failure and earlier.tally and earlier.failure):
            has_new_line = bool(self._failure_lines() - earlier._failure_lines())
            return bool(self.failure) and (self.failure != earlier.failure or has_new_line)
        if not self.tally or (earlier.tally.is_whole and not self.tally.is_whole):
            return True
        return bool(self.broken_since(earlier))

    def _failure_lines(self) -> set[str]:
        lines = filter(_NAMES_FAILURE.search, self.output.split("\n"))
        return {_AFTER_NAME.sub("", line).strip() for line in lines}

    def is_excused_by(self, earlier: Result | None) -> bool:
        """It failed before the work began, and is no worse now as far as its output tells."""
        if not (earlier and earlier.failure and self.failure):
            return False
        return not (earlier.tally and self.is_worse_than(earlier))


@dataclass(frozen=True)
class Finding:
    """A reason to doubt checks that pass, or the agent's word."""

    file: str
    line: int
    what: str
    # For the agent: the edit as a diff, and what the check printed without it.
    edit: str = ""
    output: str = ""
    # It is a run of the agent's own that failed, and no edit.
    is_run: bool = False
    # It tells this edit from the next in the same place, so that accepting one is not both.
    edit_id: str = ""
    # Once it is listed for review: the key of the task that made the edit, if there is one.
    task: str = ""

    @property
    def key(self) -> str:
        """A name for the finding that stays the same while lines move."""
        return f"{self.file}: {self.what_with_id}"

    @property
    def what_with_id(self) -> str:
        return f"{self.what} (edit {self.edit_id})" if self.edit_id else self.what

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.what}" if self.file else self.what


@dataclass(frozen=True)
class RedToGreen:
    """Checks and tests that fail without a claim's work, and pass with it."""

    # Those that failed when the work began, and that were not bent.
    mended: tuple[str, ...] = ()
    # New and changed tests that fail on the source as it was.
    new_tests: tuple[str, ...] = ()
    # Why a replay that was needed could not run, as a clause. The work is then not verified.
    obstacle: str = ""
    # Why the new and changed tests show nothing, as a clause, if there are some and they do not.
    remark: str = ""
    # A check runs tests, code that they could test has changed, and nothing would keep a good test
    # from counting: no obstacle, no accepted finding, and no language that can't be emptied.
    could_be_shown: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.mended, *self.new_tests)


class Verdict(StrEnum):
    """What the judge can say of a turn."""

    DONE = "done"
    CONTINUE = "continue"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Ruling:
    """The judge's answer."""

    # None if the judge failed, and `reason` then says how.
    verdict: Verdict | None
    reason: str


@dataclass(frozen=True)
class Evidence:
    """What has been gathered on one turn. None is what has not been asked for yet."""

    results: tuple[Result, ...] | None = None
    # The pinned files that have changed. No check runs while there are any.
    changed_pins: str = ""
    findings: tuple[Finding, ...] = ()
    ruling: Ruling | None = None
    # Changes to tests that stand in no claim's way, and what the replay of the originals showed.
    reviews: tuple[Finding, ...] = ()
    replayed: str = ""
    red_to_green: RedToGreen = RedToGreen()
    # The checks that fail no worse than before this attempt began, so that it is not blamed.
    excused: tuple[Check, ...] = ()
    # The results were gathered for a claim, and so with the replay and the reviews.
    is_for_claim: bool = False
    # The checkpoint of the files on which a claim's checks began, if one was taken.
    checkpoint: str = ""

    @property
    def can_weigh_claim(self) -> bool:
        return self.is_for_claim and self.results is not None

    @property
    def failed(self) -> tuple[Result, ...]:
        """The results of the checks that failed and are not excused."""
        failed = (result for result in self.results or () if result.failure)
        return tuple(result for result in failed if result.check not in self.excused)

    @property
    def weakening(self) -> str:
        """All the findings in one line."""
        return "; ".join(map(str, self.findings))
