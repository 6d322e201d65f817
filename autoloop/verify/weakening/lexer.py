"""Tokens and matching brackets for JavaScript, Go and Rust. Any text at all gives some."""

from __future__ import annotations

import re
from collections.abc import Iterator

_COMMENT = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_QUOTED = r"""(?<!\\)(?:"(?:\\[\s\S]|[^"\\\n])*+"|'(?:\\[\s\S]|[^'\\\n])*+')"""
_STRINGS = {
    "javascript": _QUOTED + r"|`(?:\\[\s\S]|\$\{(?:[^{}`]|`[^`]*+`|\{[^{}]*+\})*+\}|[^`\\])*+`",
    "go": _QUOTED + r"|`[^`]*+`",
    "rust": r"""b?r(?P<fence>\#*)"[\s\S]*?(?:"(?P=fence)|\Z)|"(?:\\[\s\S]|[^"\\])*+"|"""
    r"'(?:\\[^\n][^'\n]{0,8}|[^'\\\n])'",
}
_TOKEN = {
    language: re.compile(
        rf"(?P<comment>{_COMMENT})|(?P<string>{strings})|[\w$]+|=>|\|\||&&|[=!]==?|\.\.\.|\S"
    )
    for language, strings in _STRINGS.items()
}
_REGEX = re.compile(r"/(?:\\.|\[(?:\\.|[^\]\\\n]){0,500}+\]|[^/\\\n\[]){1,1000}+/")
_BEFORE_REGEX = {*"(,=:[!?{;", "=>", "||", "&&", "return"}
_OPENERS = {")": "(", "]": "[", "}": "{"}
_WORD = re.compile(r'["\w$]')


class Tokens:
    """A string is a token that starts with one double quote, whatever its own quotes were."""

    def __init__(self, text: str, language: str) -> None:
        self.texts: list[str] = []
        self.lines: list[int] = []
        position, counted, line = 0, 0, 1
        while match := _TOKEN[language].search(text, position):
            token = match[0]
            may_be_regex = token == "/" and self[len(self.texts) - 1] in _BEFORE_REGEX
            if match["string"]:
                token = '"' + re.sub(r"\\(['\"])", r"\1", token[1:-1])
            elif may_be_regex and (regex := _REGEX.match(text, match.start())):
                match, token = regex, '"' + regex[0]
            position = match.end()
            if match.lastgroup != "comment":
                line += text.count("\n", counted, match.start())
                counted = match.start()
                self.texts.append(token)
                self.lines.append(line)
        self._match_brackets()

    def _match_brackets(self) -> None:
        self._closers: dict[int, int] = {}
        # The bracket that each token is inside, or -1.
        self.parents: list[int] = []
        opened: list[int] = []
        for index, token in enumerate(self.texts):
            self.parents.append(opened[-1] if opened else -1)
            if token in ("(", "[", "{"):
                opened.append(index)
            elif opened and _OPENERS.get(token) == self.texts[opened[-1]]:
                self._closers[opened.pop()] = index
        self._closers |= dict.fromkeys(opened, len(self.texts))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> str:
        return self.texts[index] if 0 <= index < len(self.texts) else ""

    def end(self, index: int) -> int:
        """The bracket that closes this one. Any other token is its own end."""
        return self._closers.get(index, index)

    def level(self, start: int, stop: int) -> Iterator[int]:
        """The tokens from `start`, without those inside brackets."""
        while start < min(stop, len(self)):
            yield start
            start = self.end(start) + 1

    def items(self, opener: int) -> list[range]:
        """What commas separate inside a bracket."""
        stop = self.end(opener)
        commas = [index for index in self.level(opener + 1, stop) if self[index] == ","]
        spans = zip([opener, *commas], [*commas, stop], strict=True)
        return [range(left + 1, right) for left, right in spans if left + 1 < right]

    def span(self, span: range) -> list[str]:
        return self.texts[span.start : span.stop]

    def words(self, start: int, stop: int) -> list[str]:
        return [token.removeprefix('"') for token in self.texts[start:stop] if _WORD.match(token)]
