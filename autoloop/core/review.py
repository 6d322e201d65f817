"""What a reviewer has said of a claim, and how that is read from its reply."""

from __future__ import annotations

import re
from dataclasses import field
from enum import StrEnum

from autoloop.core import reply
from autoloop.core.budget import Usage
from autoloop.core.evidence import Finding, Ruling
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import as_sentence, clip, one_line, printable

_MOST_POINTS = 12
_POINT_LENGTH = 1200
_SUMMARY_LENGTH = 1000
_REPLY_LENGTH = 100_000
_TAG = lazy_regex(r"<verdict>\s*(pass|fail|unsure)\s*</verdict>", re.I)
# The title of one of the two lists, as a heading, in bold or before a colon, and what follows it.
_TITLE = lazy_regex(
    r"(?:#+ |(?=[*_]{2}|\w+:))[*_]*(finding|remark)s?[*_]*(?: \(.*\))?(?::[*_]*(.*))?\s*", re.I
)
_BULLET = lazy_regex(r"^\s*(?:[-*+•]|\d+[.)]|#+)\s+")
# The start of a point that says that its list is empty, such as "None." or "No findings: ...".
_NOTHING = lazy_regex(
    r"[(*_]*(?:none|nothing|n/a|no (?:\w+ )?(?:finding|remark|issue|problem)s?)"
    r"(?: (?:found|to report|remain(?:ing)?))?[)*_]*(?:$|\s*[.:;,(—–-])"
    r"(?!\s*(?:but|except|apart|other than)\b)",
    re.I,
)


class ReviewVerdict(StrEnum):
    """What a reviewer can say of a claim. In a reply with several, the first of these counts."""

    FAIL = "fail"
    UNSURE = "unsure"
    PASS = "pass"


@dataclass(frozen=True)
class PendingClaim:
    """A claim that has passed everything but its review, with what the agent said in making it."""

    # A digest of the task and the notes that it answers.
    asked_for: str
    # It is false if the claim is the judge's, or that of checks that pass.
    is_promised: bool
    summary: str = ""
    no_test: str = ""
    left_out: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    commit_message: str = ""
    # What it lists as completed, and which of the person's steps it closes.
    completed: tuple[str, ...] = ()
    closed_steps: tuple[str, ...] = ()
    # The bent tests that the agent stands by, and its reason.
    weakened: tuple[Finding, ...] = ()
    plea: str = ""
    ruling: Ruling | None = None


@dataclass(frozen=True)
class Review:
    """One reviewer's session, and what came of it."""

    # None if it gave no verdict that counts, and `summary` then says why.
    verdict: ReviewVerdict | None
    # What the reviewer says outside its lists: what it saw, or why it can't tell.
    summary: str = ""
    # What the task asks for that is missing, wrong or faked. Only a FAIL has any.
    findings: tuple[str, ...] = ()
    # All other points, which are only for the person.
    remarks: tuple[str, ...] = ()
    iteration: int = 0
    # The files that it was about.
    checkpoint: str = ""
    # HOST or HOST:MODEL. Empty for the agent's own.
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    # The claim that it holds back, which stands if the person overrules it.
    claim: PendingClaim | None = None

    @property
    def objection(self) -> str:
        """What it holds against the claim, in one line."""
        points = self.findings or (self.summary or "It gave no reason.",)
        said = " ".join(map(as_sentence, points))
        return one_line(said, _MOST_POINTS * _POINT_LENGTH)


def read_review(text: str) -> Review:
    """Reads a reviewer's last reply. A verdict that its own findings contradict is none."""
    text = text[-_REPLY_LENGTH:]
    said = reply.closing_tags(text, _TAG)
    verdict = next((one for one in ReviewVerdict if one in said), None)
    sections = _sections(text)
    summary = one_line(" ".join(sections[""]), _SUMMARY_LENGTH)
    findings = _points(sections["finding"])
    remarks = _points(sections["remark"])
    if verdict is None:
        return Review(None, f"It gave no verdict. It wrote: {one_line(text, 300) or 'nothing'}")
    if verdict is ReviewVerdict.PASS and findings:
        return Review(None, f"It said PASS, but listed a finding: {one_line(findings[0], 300)}")
    if verdict is ReviewVerdict.FAIL and not findings:
        return Review(None, f"It said FAIL, but listed no finding. {clip(summary, 300)}".strip())
    if verdict is ReviewVerdict.UNSURE:
        return Review(verdict, summary, remarks=(*findings, *remarks))
    return Review(verdict, summary, findings, remarks)


def _sections(text: str) -> dict[str, list[str]]:
    """Sorts the reply's points by the list that they are in. Those in neither go under ""."""
    sections: dict[str, list[str]] = {"": [], "finding": [], "remark": []}
    points = sections[""]
    list_depth = 0
    # A paragraph or a code block after an item or a heading is the evidence for that.
    takes_more = False
    is_under_heading = False
    for kind, block in reply.top_blocks(text):
        first, _, rest = block.partition("\n")
        title = _TITLE.fullmatch(first) if kind != "code" else None
        depth = len(first) - len(first.lstrip("#")) if kind == "heading" else 0
        if title:
            points = sections[title[1].lower()]
            list_depth = depth or 2
            takes_more = False
            is_under_heading = False
            block = f"{title[2] or ''}\n{rest}"
        elif depth and (depth <= list_depth or points is sections[""]):
            points = sections[""]
            continue
        words = _TAG.sub("", block).strip()
        if not re.search(r"[^\W_]", words) or words.strip("*_: ").lower() == "verdict":
            continue
        starts_point = kind == "heading" or (kind == "item" and not is_under_heading)
        if takes_more and points and not starts_point:
            points[-1] += f"\n{words}"
        else:
            points.append(_BULLET.sub("", words))
        takes_more = True
        is_under_heading = is_under_heading or (kind == "heading" and not title)
    return sections


def _points(listed: list[str]) -> tuple[str, ...]:
    real = [point for point in listed if not _NOTHING.match(point.partition("\n")[0])]
    return tuple(clip(printable(point), _POINT_LENGTH) for point in real[:_MOST_POINTS])
