"""What the readers of all runners share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from autoloop.core.tally import ANYWHERE, FailedTest, Tally
from autoloop.core.text import one_line

_WHY_LENGTH = 200


def up_to_each(ending: re.Pattern[str], text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yields each match, after the text between it and the one before."""
    start = 0
    for found in ending.finditer(text):
        yield text[start : found.start()], found
        start = found.end()


def under_each(heading: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yields each match, with the text between it and the next."""
    headings = list(heading.finditer(text))
    ends = [*(found.start() for found in headings[1:]), len(text)]
    for found, end in zip(headings, ends, strict=False):
        yield found, text[found.end() : end].rstrip()


def counts_in(summary: str) -> Counter[str]:
    """Reads a line such as `2 failed, 7 passed`."""
    pairs = re.findall(r"(\d+) ([a-z]+(?: [a-z]+)?)", summary)
    return Counter({word: int(number) for number, word in pairs})


def by_file(
    failed: Sequence[FailedTest],
    passed: int,
    skipped: int,
    passed_names: Iterable[str],
    *,
    is_all_named: bool,
) -> Tally:
    """Returns the tally of a runner that goes on after a file or a suite has failed to load."""
    unloaded = tuple(failure.name for failure in failed if not failure.is_test)
    return Tally(
        failed=tuple(failed),
        passed=passed,
        skipped=skipped,
        is_whole=is_all_named and not unloaded,
        passed_names=tuple(passed_names),
        hidden_in=unloaded if is_all_named else ANYWHERE,
    )


def first_lines(text: str) -> str:
    """Returns the first two lines that are not blank."""
    lines = filter(str.strip, text.split("\n"))
    return "\n".join(one_line(line, _WHY_LENGTH) for line in islice(lines, 2))
