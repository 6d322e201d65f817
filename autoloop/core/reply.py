"""Reads an agent's reply: what it promises, and the progress that it lists."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING

from autoloop.core.text import one_line, unix_lines

MAX_ITEM_LENGTH = 500
_NO_HEADING = 7


class Promise(Enum):
    DONE = "done"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class ParsedReply:
    promise: Promise | None = None
    # It looks like an attempt to claim, but is not one.
    near_miss: bool = False
    in_progress: bool = False
    is_waiting: bool = False
    completed: tuple[str, ...] = ()
    # None when the reply has no such list, which leaves the saved one as it is.
    next_steps: tuple[str, ...] | None = None
    unchecked: tuple[str, ...] = ()
    # Steps that the agent says are no part of the task.
    left_out: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    # What later tasks of a plan should know.
    handoff: tuple[str, ...] = ()
    # What the agent says that it needs, with a BLOCKED promise.
    obstacle: str = ""
    # What it says for itself, with a DONE promise.
    plea: str = field(default="", compare=False)


_WORTH_PARSING = re.compile(
    r"promise|status|complete|done|next|remain|to ?do|left out|assum|later", re.I
)
_WAITING = re.compile(
    r"\b(?:wait(?:ing)? (?:for|on|until) (?!you)|still (?:running|building)"
    r"|running in the background)",
    re.I,
)
_NO_CLAIM = re.compile(r"\b(?:blocked|not|incomplete|progress|continue)\b|NOT_|_PROGRESS", re.I)
_ANY_TAG = re.compile(r"<promise>((?:(?!</?promise>).){0,400})</promise>", re.I | re.S)
_TAG = re.compile(r"<promise>\s*(done|blocked)\s*</promise>", re.I)
# Emphasis, a full stop or an emoji may stand round the tag; words, quotes and markup may not.
_DECORATION = r"""[^\w"'`“”‘’«»<>|~()\[\]?:,;\\/=-]"""
_AFTER_TAG = re.compile(rf"(?:{_DECORATION}|_)*")
_SENTENCE_END = re.compile(r"""(?<!\be\.g)(?<!\bi\.e)(?<!\.\.)[.!?。！？][*_)"”'’]*""")
_STATUS = re.compile(
    r"^[^\w\n]*status[*_ ]*:[*_` ]*(?:(in[_ -]?progress)|completed?|done)(?![a-z])", re.I | re.M
)
_COMPLETED = re.compile(
    r"(?:(?:work|tasks|steps|items) )?(?:completed|done)"
    r"(?: (?:tasks?|steps?|items?|work|so far|(?:in )?this (?:turn|iteration|session)))?"
)
_NEXT = re.compile(
    r"(?:\w+ )?next steps?(?: .*)?|next(?: (?:tasks?|up|actions?))?"
    r"|(?:remaining|todo|to do)(?: (?:tasks?|steps?|items?|work))?"
)
_LEFT_OUT = re.compile("left out")
_HANDOFF = re.compile(r"(?:notes? )?for (?:the )?later tasks")
_ASSUMPTIONS = re.compile(r"(?:\w+ )?assumptions?(?: (?:i )?made)?(?: (?:in )?this \w+)?")
_ASSUMES = re.compile(
    r"\b(?:I|we)(?:['’]\w+| am| are| have| will| also)* assum(?:e|ed|ing)\b"
    r"|^[-*_ ]*assum(?:ing|ed|ptions?[*_ ]*:(?![*_ ]*(?:none|n/a|$)))"
    r"|\b(?:my|the) assumption (?:is|that)",
    re.I,
)
_ITEM = re.compile(
    r"(?:- |• ?|(?=[✅✔✓☑☐⬜]|\[[ xX]\]))(?:\[([ xX]?)\](?!\()|([✅✔✓☑])|([☐⬜]))?\ufe0f?(.*)"
)
_NOTHING = re.compile(
    r"[(*_]*(?:none|nothing|n/a"
    r"|no (?:further|more|remaining|next) (?:step|task|work|action|item)s?)"
    r"(?: (?:left|remaining|else|yet|needed|required|so far|to do))*[\W_]*"
    # "None, all tests pass" says that nothing is left. "None, but the login fails" does not.
    r"(?:(?<!\w)(?<!\w )(?!.*\b(?:but|except|apart|other than|not|still|fail\w*)\b)"
    r".*\b(?:complete|done|finish|pass|ready|implement)\w*.*)?",
    re.I,
)
_ASKS = re.compile(
    r"\b(?:I need|need you|from you|please|(?:can|could) you|blocke[dr]|can(?:no|['’])t)\b|\?$",
    re.I,
)


def read_reply(text: str, words: str = "") -> ParsedReply:
    """`words` in the tag are a promise of DONE too."""

    def as_done(tag: re.Match[str]) -> str:
        is_meant = words and tag[1].casefold().split() == words.casefold().split()
        return "<promise>done</promise>" if is_meant else tag[0]

    if not _WORTH_PARSING.search(text):
        return ParsedReply(is_waiting=bool(_WAITING.search(text)))
    text = _ANY_TAG.sub(as_done, text)
    said = _TAG.sub(lambda tag: f"<promise>{tag[1]}</promise>", _prose(text))
    lines = said.split("\n")
    promises = [*filter(None, map(_promise, lines))]
    promise = Promise.BLOCKED if Promise.BLOCKED in promises else next(iter(promises), None)
    statuses = _STATUS.findall(said)
    lists = _Lists(lines)
    attempted = "" in statuses or any(word.lower() == "done" for word in _TAG.findall(text))
    attempted |= not all(map(_NO_CLAIM.search, _ANY_TAG.findall(said)))
    return ParsedReply(
        promise=promise,
        near_miss=promise is None and attempted,
        in_progress=any(statuses),
        is_waiting=bool(_WAITING.search(said)),
        completed=tuple(lists.completed),
        next_steps=None if lists.next_steps is None else tuple(lists.next_steps),
        unchecked=tuple(lists.unchecked),
        left_out=tuple(lists.left_out),
        handoff=tuple(lists.handoff),
        assumptions=(*lists.assumptions, *_assumed_in(lists.other_lines)),
        obstacle=_obstacle(lists) if promise is Promise.BLOCKED else "",
        plea=_plea(lists) if promise is Promise.DONE else "",
    )


def _promise(line: str) -> Promise | None:
    """The promise that is the whole line, or its last sentence."""
    tags = list(_TAG.finditer(line))
    if not tags or not _AFTER_TAG.fullmatch(line, tags[-1].end()):
        return None
    before = line[: tags[-1].start()]
    if before.startswith("- [ ]"):
        return None
    sentence = max((end.end() for end in _SENTENCE_END.finditer(before)), default=0)
    return Promise(tags[-1][1].lower()) if _AFTER_TAG.fullmatch(before, sentence) else None


def _assumed_in(lines: list[str]) -> list[str]:
    """An agent often says what it assumed in a sentence, and not in the list."""
    telling = (line for line in lines if "assum" in line.lower())
    sentences = (one for line in telling for one in re.split(r"(?<=[.!?])\s+(?=[A-Z])", line))
    return [
        one_line(_unmask(one.removeprefix("- ")), MAX_ITEM_LENGTH)
        for one in sentences
        if _ASSUMES.search(one[:MAX_ITEM_LENGTH])
    ]


def _outside_lists(lists: _Lists) -> list[str]:
    lines = (_TAG.sub("", line).lstrip("#- ").strip() for line in lists.other_lines)
    return [line for line in lines if re.search(r"[^\W_]", line)]


def _plea(lists: _Lists) -> str:
    return one_line(_unmask(" ".join(_outside_lists(lists) or lists.assumptions)), MAX_ITEM_LENGTH)


def _obstacle(lists: _Lists) -> str:
    """All that it says outside its lists. If that is too long, the sentences that ask."""
    said = _outside_lists(lists) or (lists.next_steps or [])[:1]
    if sum(map(len, said)) + len(said) > MAX_ITEM_LENGTH:
        sentences = re.split(r"(?<=[.!?])\s+|\n", "\n".join(said))
        first = next((at for at, one in enumerate(sentences) if _ASKS.search(one)), None)
        said = said[-1:] if first is None else sentences[first:]
    return one_line(_unmask(" ".join(said)), MAX_ITEM_LENGTH)


class _Lists:
    """The items under the Completed and Next Steps headings, however an agent spells them."""

    def __init__(self, lines: list[str]) -> None:
        self.completed: list[str] = []
        self.next_steps: list[str] | None = None
        self.unchecked: list[str] = []
        self.left_out: list[str] = []
        self.assumptions: list[str] = []
        self.handoff: list[str] = []
        # The sections whose items are no steps.
        self._plain = {
            _LEFT_OUT: self.left_out,
            _ASSUMPTIONS: self.assumptions,
            _HANDOFF: self.handoff,
        }
        # What is in no list and heads none.
        self.other_lines: list[str] = []
        section: re.Pattern[str] | None = None
        level = 0
        has_items = False
        takes_bullets = False
        for line in filter(None, _join_wrapped(lines)):
            depth = len(line) - len(line.lstrip("#")) if re.match("#+ ", line) else _NO_HEADING
            item = _ITEM.fullmatch(line)
            heading = _section_of(line)
            if heading:
                section = heading
                level = depth
                has_items = False
                takes_bullets = True
                if section is _NEXT:
                    self.next_steps = []
            elif depth <= level and depth != _NO_HEADING:
                section = None
            elif section and item and (takes_bullets or item.groups()[:3] != (None,) * 3):
                # After other text, a plain bullet is about something else. A box never is.
                has_items = True
                self._add(item, section)
            elif section and _NOTHING.fullmatch(line[:MAX_ITEM_LENGTH]):
                takes_bullets = False
            elif section is _ASSUMPTIONS and not (
                has_items or _TAG.search(line) or line[-1] == ":"
            ):
                has_items = True
                self.assumptions.append(one_line(_unmask(line), MAX_ITEM_LENGTH))
            else:
                takes_bullets &= not has_items
                self.other_lines += [line] if depth == _NO_HEADING else []

    def _add(self, item: re.Match[str], section: re.Pattern[str]) -> None:
        box, tick, empty_box, words = item.groups()
        text = one_line(_unmask(_TAG.sub("", words)), MAX_ITEM_LENGTH)
        if not re.search(r"\w", text) or _NOTHING.fullmatch(text):
            return
        if section in self._plain:
            self._plain[section].append(text)
            return
        if empty_box or box in ("", " "):
            self.unchecked.append(text)
        elif section is _COMPLETED or box or tick:
            self.completed.append(text)
            return
        if self.next_steps is None:
            self.next_steps = []
        self.next_steps.append(text)


def _join_wrapped(lines: list[str]) -> list[str]:
    joined: list[list[str]] = []
    for line in lines:
        if line.startswith("  ") and joined:
            joined[-1].append(line.strip())
        else:
            joined.append([line.strip()])
    return [" ".join(parts) for parts in joined]


def _section_of(line: str) -> re.Pattern[str] | None:
    # "Done." is a sentence, and "- Next" an item; "- **Next steps:**" heads a nested list.
    if len(line) > 80 or line.endswith((".", "!")):
        return None
    if line.startswith("- ") and not line.rstrip("*_").endswith(":"):
        return None
    if line.partition(":")[2].strip("*_ "):  # "Next steps: none" is a whole statement
        return None
    title = " ".join(re.findall(r"[a-z]+", re.sub(r"\(.*\)", "", line).lower()))
    sections = (_COMPLETED, _NEXT, _LEFT_OUT, _ASSUMPTIONS, _HANDOFF)
    return next((section for section in sections if section.fullmatch(title)), None)


if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Stands for `<` inside inline code, so that no tag is seen there and list items keep their code.
_MASK = "\ue000"
_ASIDE = re.compile(r"<!--|-->|</?(think|thinking|reasoning|pre|code|blockquote)\b[^<>\n]*>", re.I)
_OPENING_THOUGHT = re.compile(r"\s*<(think|thinking|reasoning)>.*?(?<![` ])</\1>", re.I | re.S)


def _prose(reply: str) -> str:
    """The reply without code blocks, quotations, comments and thinking.

    Every heading comes back as `## text` and every list item as `- text`, with `  ` before each
    further line of an item.
    """
    text = unix_lines(reply)
    # Thinking is not markdown: a fence that it leaves open must not swallow the answer.
    thinking = _OPENING_THOUGHT.match(text)
    if thinking:
        text = text[thinking.end() :]
    return _without_asides("\n".join(_blocks(text)))


def _unmask(text: str) -> str:
    return text.replace(_MASK, "<")


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # late: it takes longer to import than Python to start

    # With HTML on, a line such as <details> opens a block that swallows the fence after it.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    parser.core.ruler.enableOnly(["block"])
    # The rules for these take quadratic time, and a quotation is easy to know by its first line.
    parser.block.ruler.disable(["blockquote", "reference", "lheading"])
    parser.inline.ruler.enableOnly(["text", "escape", "backticks"])
    return parser


def _blocks(reply: str) -> Iterator[str]:
    source = reply.split("\n")
    marker = ""
    for token in _parser().parse(reply):
        if token.type in ("list_item_open", "list_item_close"):
            marker = "- " if token.nesting > 0 else ""
        elif token.type == "heading_open":
            marker = f"{token.markup} "
        elif token.type == "inline" and token.map:
            lines = _mask_code(token.content).split("\n")
            typed = source[slice(*token.map)]
            for number, (line, raw) in enumerate(zip(lines, typed, strict=False)):
                text = line.strip()
                indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
                if text.startswith(">"):  # the quotation runs to the end of the paragraph
                    break
                if number == 0:
                    yield marker + text
                    continue
                # CommonMark joins an indented line to the paragraph above; its writer meant code.
                text = text.replace("<", _MASK) if indent >= 4 else text
                yield "  " + text if indent and marker == "- " else text
            yield ""
            marker = ""


def _mask_code(paragraph: str) -> str:
    if "`" not in paragraph or "<" not in paragraph:
        return paragraph
    parser = _parser()
    # A code span turns line breaks into spaces, which would put the lines out of step.
    tokens = parser.inline.parse(paragraph.replace("\n", "\0"), parser, {}, [])
    pieces = (
        token.markup + token.content.replace("<", _MASK) + token.markup
        if token.type == "code_inline"
        else token.markup or token.content
        for token in tokens
    )
    return "".join(pieces).replace("\0", "\n")


def _without_asides(text: str) -> str:
    marks = [
        (match, (match[1] or "--").lower(), match[0].startswith(("</", "-->")))
        for match in _ASIDE.finditer(text)
    ]
    kept: list[str] = []
    position = 0
    inside = ""
    for at, (match, name, closes) in enumerate(marks):
        before = text[match.start() - 1 : match.start()]
        after = text[match.end() : match.end() + 1]
        if inside:
            if closes and name == inside:
                inside = ""
                position = match.end()
        elif closes:
            if name.startswith("think") and before != " ":  # some providers drop the opening tag
                kept = []
                position = match.end()
        elif before in ("", "\n") or after == "\n" or _closes_nearby(text, marks, at):
            kept.append(text[position : match.start()] + ("`…`" if name == "code" else ""))
            inside = name
    return "".join(kept) + ("" if inside else text[position:])


def _closes_nearby(text: str, marks: list[tuple[re.Match[str], str, bool]], at: int) -> bool:
    """A tag in mid-sentence that its paragraph does not close is only being talked about."""
    opening, name, _ = marks[at]
    return any(
        closes and other == name and "\n\n" not in text[opening.end() : closing.start()]
        for closing, other, closes in marks[at + 1 : at + 5]
    )
