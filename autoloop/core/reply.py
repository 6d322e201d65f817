"""Reads an agent's reply: what it promises, and the progress that it lists."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import field
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import both_ends, clip, one_line, printable, trim_blank_lines, unix_lines

MAX_ITEM_LENGTH = 500
MAX_SUMMARY_LENGTH = 2000
MAX_QUESTION_LENGTH = 3000
# The depth of a line that is no heading: deeper than markdown's six levels.
_NO_HEADING = 7
# By the parser's names for them.
_BLOCK_KINDS = {
    "heading_open": "heading",
    "paragraph_open": "paragraph",
    "list_item_open": "item",
    "fence": "code",
    "code_block": "code",
}


# Stands for `<` inside inline code, so that no tag is seen there and list items keep their code.
_MASK = "\ue000"
# The start or the end of an HTML comment, or of an element that is not the agent's own voice.
_ASIDE = lazy_regex(r"<!--|-->|</?(think|thinking|reasoning|pre|code|blockquote)\b[^<>\n]*>", re.I)
# Thinking in tags, at the very start of a reply.
_OPENING_THOUGHT = lazy_regex(r"\s*<(think|thinking|reasoning)>.*?(?<![` ])</\1>", re.I | re.S)
# A reply with none of these words has no promise and no list, and is not parsed.
_WORTH_PARSING = lazy_regex(
    r"promise|status|complete|done|next|remain|to ?do|left out|assum|later|\btests?\b", re.I
)
# Words that say that the agent waits for something other than the person.
_WAITING = lazy_regex(
    r"\b(?:wait(?:ing)? (?:for|on|until) (?!you)|still (?:running|building)"
    r"|running in the background)",
    re.I,
)
# Words in a promise tag that show that it is not meant as a claim.
_NO_CLAIM = lazy_regex(r"\b(?:blocked|not|incomplete|progress|continue)\b|NOT_|_PROGRESS", re.I)
# A promise tag with any words in it, and then one with the words that count.
_ANY_TAG = lazy_regex(r"<promise>((?:(?!</?promise>).){0,400})</promise>", re.I | re.S)
_TAG = lazy_regex(r"<promise>\s*(done|blocked)\s*</promise>", re.I)
# Emphasis, a full stop or an emoji may stand round the tag; words, quotes and markup may not.
_DECORATION = r"""[^\w"'`“”‘’«»<>|~()\[\]?:,;\\/=-]"""
_AFTER_TAG = lazy_regex(rf"(?:{_DECORATION}|_)*")
# The end of a sentence, but not the dot of "e.g.", "i.e." or "...".
_SENTENCE_END = lazy_regex(r"""(?<!\be\.g)(?<!\bi\.e)(?<!\.\.)[.!?。！？][*_)"”'’]*""")
# A line such as "Status: complete". The group is set for "Status: in progress".
_STATUS = lazy_regex(
    r"^[^\w\n]*status[*_ ]*:[*_` ]*(?:(in[_ -]?progress)|completed?|done)(?![a-z])", re.I | re.M
)
# The titles of the five lists, as agents spell them, in lower case and with no punctuation.
_COMPLETED = lazy_regex(
    r"(?:(?:work|tasks|steps|items) )?(?:completed|done)"
    r"(?: (?:tasks?|steps?|items?|work|so far|(?:in )?this (?:turn|iteration|session)))?"
)
_NEXT = lazy_regex(
    r"(?:\w+ )?next steps?(?: .*)?|next(?: (?:tasks?|up|actions?))?"
    r"|(?:remaining|todo|to do)(?: (?:tasks?|steps?|items?|work))?"
)
_LEFT_OUT = lazy_regex(r"(?:(?:what (?:i|was)|parts?|steps?|items?|work|\w+ly) )?left out")
_HANDOFF = lazy_regex(r"(?:notes? )?for (?:the )?later tasks")
_ASSUMPTIONS = lazy_regex(r"(?:\w+ )?assumptions?(?: (?:i )?made)?(?: (?:in )?this \w+)?")
# Its section is read by `commit_message`, and is no part of what the agent says to the person.
_COMMIT_MESSAGE = lazy_regex(r"(?:\w+ )?commit message")
# A name, what sets it apart, and what it names, as in "**Left out:** the cache". A bullet or a sign
# may come first. A name in quotes or backticks is only spoken of.
_NAMED = lazy_regex(
    r"""(?:- \[[ xX]\])?[^\w`"'“‘]{0,10}_{0,2}(?P<name>[A-Za-z][A-Za-z ]{1,40}?"""
    r"(?: \([^()]{1,40}\))?)(?:[*_]*:[*_]*|[*_]* [—–-]|\.?(?:\*\*|__)) +(?P<content>\S.*)"
)
# A sentence that says that no test shows the work, and goes on to say why. The first form is the
# one that the agent is asked for.
_NO_TEST = lazy_regex(
    r"\bno (?:\w+ )?tests? (?:can|could|(?:is|are|was|were) (?:needed|added|possible|written))\b"
    r".*\b(?:because|since|as)[*_:,]* .*\w.*"
    r"|\b(?:added|wrote) no (?:\w+ )?tests?\b.*\b(?:because|since|as)[*_:,]* .*\w.*"
    r"|^[-*_ ]*no (?:\w+ )?tests?(?: can show (?:this|it)| needed| added)?[*_ ]*[:—–].*\w.*",
    re.I,
)
# A sentence that states an assumption: "I assumed", "Assuming" or "My assumption is".
_ASSUMES = lazy_regex(
    r"\b(?:I|we)(?:['’]\w+| am| are| have| will| also)* assum(?:e|ed|ing)\b"
    r"|^[-*_ ]*assum(?:ing|ed)"
    r"|\b(?:my|the) assumption (?:is|that)",
    re.I,
)
# An item of a list. Its groups are what is in its [ ], a tick, an empty box, and its words.
_ITEM = lazy_regex(
    r"(?:- |• ?|(?=[✅✔✓☑☐⬜]|\[[ xX]\]))(?:\[([ xX]?)\](?!\()|([✅✔✓☑])|([☐⬜]))?\ufe0f?(.*)"
)
# A label by which the agent says that an item is advice, and no step of its own: "(Optional, for
# you)" at either end, or "Optional:" at the start. The same word inside a step is no label.
_ADVICE_WORDS = r"(?:optional(?:ly)?|for (?:you|the (?:user|person)))"
_ADVICE_LABEL = rf"{_ADVICE_WORDS}(?:[ ,;/—–-]+{_ADVICE_WORDS})?"
_ADVICE = lazy_regex(
    rf"^[*_]*(?:[(\[]{_ADVICE_LABEL}[)\]]|{_ADVICE_LABEL}[*_]*(?:[:,]| [—–-] ))"
    rf"|\({_ADVICE_LABEL}\)[*_.]*$",
    re.I,
)
# An item or a line that says that a list is empty, such as "None" or "No further steps".
_NOTHING = lazy_regex(
    r"[(*_]*(?:none|nothing|n/a"
    r"|no (?:further|more|remaining|next) (?:step|task|work|action|item)s?)"
    r"(?: (?:left|remaining|else|yet|needed|required|so far|to do))*[\W_]*"
    # "None, all tests pass" says that nothing is left. "None, but the login fails" does not.
    r"(?:(?<!\w)(?<!\w )(?!.*\b(?:but|except|apart|other than|not|still|fail\w*)\b)"
    r".*\b(?:complete|done|finish|pass|ready|implement)\w*.*)?",
    re.I,
)
# A first clause that says that nothing was left out. "No cache", "none of the docs" and
# "None values" do not.
_DENIAL = lazy_regex(
    r"(?:there(?: \w+|['’]s) )?(?:nothing|n/a|not applicable)(?![\w-])"
    r"|(?:there(?: \w+|['’]s) )?none(?:\W*$| (?:\w+ed|found|known|that|at|so|of note)\b)"
    r"|(?:0|empty|no(?: (?:part|step|item|requirement)s?)?)\W*$"
    r"|(?:no|none) .* (?:left out|skipped|omitted)"
    r"|(?:I|we)\b.* (?:left|leave|skip|omit)\w* (?:out )?(?:any|no)thing(?: out)?\W*$"
    r"|(?:all|both|every\w*)(?: (?!not )\w+){0,6} (?:done|complete|finish|implement|cover|pass)"
    r"(?:e?d)?\W*$",
    re.I,
)
# What takes that back, as in "nothing but the cache" and "nothing major, just the docs".
_BUT = lazy_regex(
    r"\b(?:but|except|apart|aside|other than|besides|beyond|however|(?:al)?though)\b"
    r"|[,;—–-] ?(?:just|only)\b",
    re.I,
)
# In a reply as it was written: a line of a list or an empty one, and one that only says "Blocked".
_IN_A_LIST = lazy_regex(r"\s|$|[-*+•✅✔✓☑☐⬜\[]|\d+[.)] ")
_ONLY_BLOCKED = lazy_regex(r"[\W_]*blocked[\W_]*", re.I)
# A sentence in which the agent asks the person for something.
_ASKS = lazy_regex(
    r"\b(?:I need|need you|from you|please|(?:can|could) you|blocke[dr]|can(?:no|['’])t)\b|\?$",
    re.I,
)


class Promise(Enum):
    """What the agent says of the task in its promise tag."""

    DONE = "done"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class ParsedReply:
    """What one reply of the agent says to the loop."""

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
    # What the agent says that it needs, with a BLOCKED promise, in its own lines.
    obstacle: str = ""
    # Its sentence on why no test can show the work.
    no_test: str = field(default="", compare=False)
    # All that it says outside its lists, line by line.
    summary: str = field(default="", compare=False)
    # What it says for itself, with a DONE promise.
    plea: str = field(default="", compare=False)


def read_reply(text: str, words: str = "") -> ParsedReply:
    """Reads a reply. The loop's own `words` in the tag are a promise of DONE too."""

    def as_done(tag: re.Match[str]) -> str:
        is_meant = words and tag[1].casefold().split() == words.casefold().split()
        return "<promise>done</promise>" if is_meant else tag[0]

    if not _WORTH_PARSING.search(text):
        return ParsedReply(is_waiting=bool(_WAITING.search(text)))
    text = _ANY_TAG.sub(as_done, text)
    said = _TAG.sub(lambda tag: f"<promise>{tag[1]}</promise>", _prose(text))
    lines = said.split("\n")
    promise = _promise_among(lines)
    lists = _Lists(lines, is_claim=promise is Promise.DONE)
    return ParsedReply(
        promise=promise,
        near_miss=promise is None and _attempts_claim(text, said),
        in_progress=any(_STATUS.findall(said)),
        is_waiting=bool(_WAITING.search(said)),
        completed=tuple(lists.completed),
        next_steps=None if lists.next_steps is None else tuple(lists.next_steps),
        unchecked=tuple(lists.unchecked),
        left_out=tuple(lists.left_out),
        handoff=tuple(lists.handoff),
        assumptions=(*lists.assumptions, *_assumed_in(lists.other_lines)),
        obstacle=_obstacle(text, lists) if promise is Promise.BLOCKED else "",
        no_test=_no_test(lines),
        summary=_summary(lists),
        plea=_plea(lists) if promise is Promise.DONE else "",
    )


def _promise_among(lines: list[str]) -> Promise | None:
    """Returns the promise that the lines make. BLOCKED counts before DONE."""
    words = {_closing_tag(line, _TAG) for line in lines}
    if Promise.BLOCKED.value in words:
        return Promise.BLOCKED
    return Promise.DONE if Promise.DONE.value in words else None


def _attempts_claim(text: str, said: str) -> bool:
    """Whether a reply looks as if it were meant as a claim. `said` is the prose in `text`."""
    has_complete_status = "" in _STATUS.findall(said)
    has_done_tag = any(word.lower() == "done" for word in _TAG.findall(text))
    has_other_claim = any(not _NO_CLAIM.search(words) for words in _ANY_TAG.findall(said))
    return has_complete_status or has_done_tag or has_other_claim


def closing_tags(text: str, tag: re.Pattern[str]) -> set[str]:
    """Returns the word in each of these tags that stands where a promise would count."""
    said = tag.sub(lambda found: "".join(found[0].split()), _prose(text))
    return {_closing_tag(line, tag) for line in said.split("\n")} - {""}


def _closing_tag(line: str, tag: re.Pattern[str]) -> str:
    """Returns the word in the tag that is the whole line, or its last sentence, in lower case."""
    tags = list(tag.finditer(line))
    if not tags or not _AFTER_TAG.fullmatch(line, tags[-1].end()):
        return ""
    before = line[: tags[-1].start()]
    if before.startswith("- [ ]"):
        return ""
    sentence = max((end.end() for end in _SENTENCE_END.finditer(before)), default=0)
    return tags[-1][1].lower() if _AFTER_TAG.fullmatch(before, sentence) else ""


def _assumed_in(lines: list[str]) -> list[str]:
    """Returns the sentences in which the agent says what it assumed, outside its list."""
    telling = (line for line in lines if "assum" in line.lower())
    sentences = (
        sentence for line in telling for sentence in re.split(r"(?<=[.!?])\s+(?=[A-Z])", line)
    )
    return [
        one_line(_unmask(sentence.removeprefix("- ")), MAX_ITEM_LENGTH)
        for sentence in sentences
        if _ASSUMES.search(sentence[:MAX_ITEM_LENGTH])
    ]


def _outside_lists(lists: _Lists) -> list[str]:
    """Returns the lines with words that are in no list, without tags and markers."""
    lines = (_TAG.sub("", line).lstrip("#- ").strip() for line in lists.other_lines)
    return [line for line in lines if re.search(r"[^\W_]", line)]


def _summary(lists: _Lists) -> str:
    lines = (_unmask(_TAG.sub("", line)).strip() for line in lists.other_lines)
    with_words = [line for line in lines if re.search(r"[^\W_]", line)]
    return clip("\n".join(with_words), MAX_SUMMARY_LENGTH)


def _no_test(lines: list[str]) -> str:
    """Returns the agent's sentence on why no test can show the work, if it has written one."""
    unwrapped = re.sub(r"(?<=[\w,])\n(?=[a-z])", " ", "\n".join(_join_wrapped(lines)))
    for line in unwrapped.split("\n"):
        found = _NO_TEST.search(_TAG.sub("", line[:MAX_SUMMARY_LENGTH]))
        if found:
            return one_line(_unmask(found[0].lstrip("-*_ ")), MAX_ITEM_LENGTH)
    return ""


def _plea(lists: _Lists) -> str:
    """Returns what the agent says in support of its claim."""
    return one_line(_unmask(" ".join(_outside_lists(lists) or lists.assumptions)), MAX_ITEM_LENGTH)


def _obstacle(reply: str, lists: _Lists) -> str:
    """Returns what the agent says outside its lists, as it wrote that.

    Of a long text it is the part from the first paragraph that asks for something.
    """
    said = trim_blank_lines(printable("\n".join(_lines_outside_lists(reply))))
    paragraphs = re.split(r"\n\s*\n", said)
    if len(said) > MAX_ITEM_LENGTH:
        asking = (at for at, text in enumerate(paragraphs) if any(map(_asks, text.split("\n"))))
        paragraphs = paragraphs[next(asking, 0) :]
    first_step = "".join((lists.next_steps or [])[:1])
    return both_ends("\n\n".join(paragraphs), MAX_QUESTION_LENGTH) or first_step


def _asks(line: str) -> bool:
    """A numbered line is an option, which must not be parted from the others."""
    return bool(_ASKS.search(line) or re.match(r"\s*\d+[.)] ", line))


def _lines_outside_lists(reply: str) -> Iterator[str]:
    """Yields a reply's lines as they are, but for its thinking, its promise and its lists."""
    text = unix_lines(reply)
    thinking = _OPENING_THOUGHT.match(text)
    is_in_code = False
    is_in_list = False
    for line in text[thinking.end() if thinking else 0 :].split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            is_in_code = not is_in_code
        if is_in_code:
            yield line
        elif _section_of(line.strip()):
            is_in_list = True
        elif not (is_in_list and (_IN_A_LIST.match(line) or _NOTHING.fullmatch(line[:80]))):
            is_in_list = False
            untagged = _TAG.sub("", line).rstrip()
            is_only_tag = _TAG.search(line) and not re.search(r"[^\W_]", untagged)
            if not (is_only_tag or _ONLY_BLOCKED.fullmatch(untagged)):
                yield untagged


class _Lists:
    """The items of a reply's sections, however an agent spells them.

    A section is a heading with its items. One that holds no steps may also be one line with its
    name and its content. Such a line opens no list, so what follows it is read as prose.
    """

    def __init__(self, lines: list[str], *, is_claim: bool) -> None:
        self._is_claim = is_claim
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
        self._read(lines)

    def _read(self, lines: list[str]) -> None:
        # The list that is being read, by the pattern of its title, and the depth of its heading.
        section: re.Pattern[str] | None = None
        level = 0
        has_items = False
        takes_bullets = False
        for line in _split_at_names(_join_wrapped(lines)):
            depth = _heading_depth(line)
            item = _ITEM.fullmatch(line)
            heading = _section_of(line)
            if depth <= level and depth != _NO_HEADING:
                section = None
            named = _section_named_in(line)
            # Only what was left out is taken from among the items of another list.
            is_listed = item and (section in self._plain or _has_box(item))
            is_lead_or_tag = line.rstrip("*_").endswith(":") or _TAG.search(line)
            if heading:
                section = heading
                level = depth
                has_items = False
                takes_bullets = True
                if section is _NEXT:
                    self.next_steps = []
            elif named and (named is _LEFT_OUT or not is_listed):
                self._add_prose(named, _NAMED.sub(r"\g<content>", line), line)
                takes_bullets = takes_bullets and bool(item)
            elif section is _COMMIT_MESSAGE:
                continue
            elif section and item and (takes_bullets or _has_box(item)):
                # After other text, a plain bullet is about something else. A box never is.
                has_items = True
                self._add(item, section)
            elif section in self._plain and takes_bullets and not (has_items or is_lead_or_tag):
                has_items = True
                takes_bullets = self._add_prose(section, line.lstrip("# "), line)
            elif section and _NOTHING.fullmatch(line[:MAX_ITEM_LENGTH]):
                takes_bullets = False
            else:
                if has_items:
                    takes_bullets = False
                if depth == _NO_HEADING:
                    self.other_lines.append(line)

    def _add_prose(self, section: re.Pattern[str], content: str, line: str) -> bool:
        """Adds a line's content to its section, and returns whether it had any."""
        text = _item_text(content)
        if not _says_nothing(text, section):
            self._plain.get(section, []).append(text)  # a commit message is in no list
            return True
        if len(text.split()) > 1:  # the person may want to read what follows "None."
            self.other_lines.append(line)
        return False

    def _add(self, item: re.Match[str], section: re.Pattern[str]) -> None:
        """Puts an item in its list. Its box counts before the heading that it is under."""
        box, tick, empty_box, words = item.groups()
        text = _item_text(words)
        if section is _LEFT_OUT:
            self._add_prose(section, words, f"- {text}")
            return
        if not re.search(r"\w", text) or _NOTHING.fullmatch(text):
            return
        if section in self._plain:
            self._plain[section].append(text)
            return
        is_unchecked = bool(empty_box) or box in ("", " ")
        if not is_unchecked and (section is _COMPLETED or box or tick):
            self.completed.append(text)
            return
        # Beside a claim, advice leaves nothing open. The person reads it in the summary.
        if self._is_claim and _ADVICE.search(text):
            self.other_lines.append(f"- {text}")
            return
        if is_unchecked:
            self.unchecked.append(text)
        if self.next_steps is None:
            self.next_steps = []
        self.next_steps.append(text)


def _item_text(words: str) -> str:
    return one_line(_unmask(_TAG.sub("", words)), MAX_ITEM_LENGTH)


def _says_nothing(text: str, section: re.Pattern[str]) -> bool:
    """Whether the content of a section only says that it has none."""
    if not re.search(r"[^\W_]", text):
        return True
    sentence = re.split(r"[.!?][*_)]* ", text.lstrip("(*_"))[0]
    clause = re.split(r"[,;(_|—–]| - ", sentence)[0]
    if section is _LEFT_OUT:
        return bool(_DENIAL.match(clause) or _NOTHING.fullmatch(text)) and not _BUT.search(sentence)
    # It takes more here, since "Nothing else writes to the file" is an assumption.
    return bool(_NOTHING.fullmatch(text) or re.match(r"none\b(?! of)|no assumption", clause, re.I))


def _heading_depth(line: str) -> int:
    return len(line) - len(line.lstrip("#")) if re.match("#+ ", line) else _NO_HEADING


def _has_box(item: re.Match[str]) -> bool:
    box, tick, empty_box, _ = item.groups()
    return box is not None or bool(tick or empty_box)


def _join_wrapped(lines: list[str]) -> list[str]:
    """Returns each item that takes several lines as one line, and leaves empty lines out."""
    joined: list[list[str]] = []
    for line in lines:
        if line.startswith("  ") and joined:
            joined[-1].append(line.strip())
        else:
            joined.append([line.strip()])
    return [" ".join(parts) for parts in joined if parts != [""]]


def _section_of(line: str) -> re.Pattern[str] | None:
    """Returns the pattern of the list that this line is the heading of, if it is one."""
    # "Done." is a sentence, and "- Next" an item; "- **Next steps:**" heads a nested list.
    if len(line) > 80 or line.endswith((".", "!")):
        return None
    if line.startswith("- ") and not line.rstrip("*_").endswith(":"):
        return None
    if line.partition(":")[2].strip("*_ "):  # "Next steps: none" is a whole statement
        return None
    return _section_called(line)


def _section_called(name: str) -> re.Pattern[str] | None:
    title = " ".join(re.findall(r"[a-z]+", re.sub(r"\(.*\)", "", name).lower()))
    sections = (_COMPLETED, _NEXT, _LEFT_OUT, _ASSUMPTIONS, _HANDOFF, _COMMIT_MESSAGE)
    return next((section for section in sections if section.fullmatch(title)), None)


def _section_named_in(line: str) -> re.Pattern[str] | None:
    """Returns the pattern of the section whose name and content are both in this line."""
    found = _NAMED.fullmatch(line)
    section = _section_called(found["name"]) if found else None
    # "Done: …" and "Next steps: merge it" are everyday prose, and no account of the steps.
    return None if section in (_COMPLETED, _NEXT) else section


def _split_at_names(lines: list[str]) -> Iterator[str]:
    """Yields the lines, and begins a new one at each sentence that opens with a section's name.

    An item is parted only from what was left out, since it may have to match a person's step.
    """
    for line in lines:
        start = 0
        is_item = line.startswith("- ")
        for gap in re.finditer(r"(?<=[.!?;]) (?=[*_]*[A-Z])", line):
            named = _section_named_in(line[gap.end() : gap.end() + MAX_ITEM_LENGTH])
            if named and (named is _LEFT_OUT or not is_item):
                yield line[start : gap.start()]
                start = gap.end()
        yield line[start:]


if TYPE_CHECKING:
    from markdown_it import MarkdownIt


def _prose(reply: str) -> str:
    """Returns the reply without code blocks, quotations, comments and thinking.

    Every heading comes back as `## text` and every list item as `- text`, with `  ` before each
    further line of an item.
    """
    return _without_asides("\n".join(_blocks(_after_thinking(reply))))


def top_blocks(reply: str) -> Iterator[tuple[str, str]]:
    """Yields each outermost heading, paragraph, list item and code block, as it was written."""
    text = _after_thinking(reply)
    lines = text.split("\n")
    for token in _parser().parse(text):
        kind = _BLOCK_KINDS.get(token.type)
        if kind and token.map and token.level == (1 if kind == "item" else 0):
            yield kind, "\n".join(lines[slice(*token.map)]).strip()


def _after_thinking(reply: str) -> str:
    """Thinking is not markdown: a fence that it leaves open must not swallow the answer."""
    text = unix_lines(reply)
    thinking = _OPENING_THOUGHT.match(text)
    return text[thinking.end() :] if thinking else text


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
    """Yields the lines of the reply's paragraphs, headings and list items."""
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
                if indent >= 4:
                    text = text.replace("<", _MASK)
                continues_item = indent and marker == "- "
                yield f"  {text}" if continues_item else text
            yield ""
            marker = ""


def _mask_code(paragraph: str) -> str:
    """Replaces each `<` in the paragraph's inline code with `_MASK`."""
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
    """Removes comments, thinking, and HTML elements for code and quotations."""
    # Each tag, with its element's name and whether it closes that.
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
            kept.append(text[position : match.start()])
            if name == "code":
                kept.append("`…`")
            inside = name
    if not inside:
        kept.append(text[position:])
    return "".join(kept)


def _closes_nearby(text: str, marks: list[tuple[re.Match[str], str, bool]], at: int) -> bool:
    """Whether a tag is closed in its paragraph. If not, it is only being talked about."""
    opening, name, _ = marks[at]
    return any(
        closes and other == name and "\n\n" not in text[opening.end() : closing.start()]
        for closing, other, closes in marks[at + 1 : at + 5]
    )
