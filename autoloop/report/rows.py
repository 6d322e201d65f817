"""The rows that a view is made of, and the bars and short lists in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import StrEnum

from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line

BAR_WIDTH = 12
MOST_LISTED = 4
ITEM_LENGTH = 90


class Tone(StrEnum):
    PLAIN = "plain"
    MUTED = "muted"
    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Row:
    """One printable line, which whoever draws it may wrap. The label stands to its left."""

    text: str
    tone: Tone = Tone.PLAIN
    label: str = ""

    @property
    def label_width(self) -> int:
        """The room for the label. All names get the same, and all marks, so that texts line up."""
        if not self.label:
            return 0
        is_mark = len(self.label) == 1
        return len("• ") if is_mark else len("Iteration ")


def bar(count: int, limit: int) -> str:
    """Draws a bar that is empty only at zero, and full only at the limit."""
    most_filled = BAR_WIDTH - 1 if count < limit else BAR_WIDTH
    filled = min(math.ceil(BAR_WIDTH * count / limit), most_filled)
    return "█" * filled + "░" * (BAR_WIDTH - filled)


def item(text: str, mark: str, tone: Tone = Tone.PLAIN) -> Row:
    return Row(one_line(text, ITEM_LENGTH), tone, mark)


def items(texts: Sequence[str], mark: str, tone: Tone = Tone.PLAIN, total: int = 0) -> list[Row]:
    """Lists the first few texts. `total` is how many there are, if `texts` is only a part."""
    listed = [item(text, mark, tone) for text in texts[:MOST_LISTED]]
    return listed + and_more(total or len(texts))


def and_more(total: int) -> list[Row]:
    """Returns the row that counts the items which a list leaves out, if it leaves out any."""
    if total <= MOST_LISTED:
        return []
    return [Row(f"and {total - MOST_LISTED} more", Tone.MUTED, " ")]


def titled(title: str, rows: Sequence[Row]) -> list[Row]:
    """Puts a title above the rows, if there are any."""
    return [Row(title, Tone.MUTED), *rows] if rows else []
