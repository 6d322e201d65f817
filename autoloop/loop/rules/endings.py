"""Says how a claim that stands is done. The first that applies wins:

1. With no check that says anything, it is on the agent's word.
2. If the agent has left something out, or a replay could not run, nothing broke.
3. If a check or a test has gone from red to green, it is verified.
4. Otherwise nothing broke.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autoloop.core.evidence import Evidence, RedToGreen, Result
from autoloop.core.grounds import DoneAs, Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.text import counted, lines_of, one_line, sentences_of

# How many checks and tests an ending's sentence names.
MOST_NAMED = 3


@dataclass(frozen=True)
class ClaimedWork:
    """What is known of a claim's work beyond the evidence."""

    summary: str = ""
    no_test: str = ""
    left_out: tuple[str, ...] = ()
    has_no_change: bool = False
    # The person has agreed to changes that bend the tests.
    has_accepted: bool = False
    # The reviewer has.
    has_agreed_edits: bool = False
    # The reviewer's findings and doubts that the person has overruled.
    overruled: tuple[str, ...] = ()


def grounds_of(evidence: Evidence, work: ClaimedWork) -> Grounds:
    results = evidence.results or ()
    shown = evidence.red_to_green
    said = Grounds(
        DoneAs.AGENTS_WORD,
        "",
        summary=_summary(work),
        left_out=work.left_out,
        overruled=work.overruled,
    )
    if not results:
        return replace(said, seen="there is no check")
    if not (shown.names or any(map(says_something, results))):
        return replace(said, seen="the checks failed before, and can't show what broke")
    why_not = _why_not_verified(shown, work)
    if why_not or not shown.names:
        seen = _what_passes(results)
        return replace(said, done_as=DoneAs.NOTHING_BROKE, seen=seen, why_not=why_not)
    return replace(said, done_as=DoneAs.VERIFIED, seen=_what_shows(shown), shown_by=shown.names)


def detail(grounds: Grounds, evidence: Evidence, *, is_promised: bool) -> str:
    """Tells the person of a claim that stands."""
    reviews = counted(len(evidence.reviews), "change")
    return sentences_of(
        "The agent promised DONE." if is_promised else "",
        str(grounds),
        f"Review {reviews} to tests." if evidence.reviews else "",
        f"The judge: {evidence.ruling.reason}" if evidence.ruling else "",
    )


def _summary(work: ClaimedWork) -> str:
    """Adds the agent's reason for having no test, if it gave that earlier or in a list."""
    has_reason = " ".join(work.no_test.split()) in " ".join(work.summary.split())
    return work.summary if has_reason else lines_of(work.summary, work.no_test)


def says_something(result: Result) -> bool:
    """A check that failed before a task and still does can show only test by test what broke."""
    return not result.failure or bool(result.tally and result.tally.is_whole)


def _why_not_verified(shown: RedToGreen, work: ClaimedWork) -> str:
    if work.left_out:
        return "the agent left something out"
    if work.has_agreed_edits:
        return "it rests on changes to tests that the reviewer agreed to"
    if shown.obstacle:
        return shown.obstacle
    if shown.names:
        return ""
    if work.has_accepted:
        return "it rests on the changes that you accepted"
    if work.has_no_change:
        return "no file changed"
    if work.no_test:
        return ""
    if shown.remark:
        return shown.remark
    return "no test shows the change" if shown.could_be_shown else ""


def _what_passes(results: Sequence[Result]) -> str:
    failing = sum(bool(result.failure) for result in results)
    passed = f"{counted(len(results) - failing, 'check')} passed"
    if not failing:
        return passed
    if failing == len(results):
        return "no test fails that passed before, although some still fail"
    return f"{passed}, and {failing} that failed before still did"


def _what_shows(shown: RedToGreen) -> str:
    if shown.mended:
        return f"{_listed(shown.mended)} failed before this work, and passed after it"
    return f"{_listed(shown.new_tests)} failed on the source as it was, and passed with this work"


def _listed(names: Sequence[str]) -> str:
    listed = ", ".join(f"`{one_line(name, 120)}`" for name in names[:MOST_NAMED])
    more = len(names) - MOST_NAMED
    return f"{listed} and {more} more" if more > 0 else listed
