"""The tree that shell text is parsed into. Every `start` and `end` counts characters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field

from autoloop.core.lazy import dataclass


class ShellError(ValueError):
    """The text can't be read with certainty. The message says where or why."""

    def __init__(self, problem: str, *, fix: str = "") -> None:
        super().__init__(f"{problem}. {fix}" if fix else problem)
        self.has_fix = bool(fix)


@dataclass
class Word:
    start: int
    end: int
    # Text without its quotes alternates with expansions as they are written, such as `$HOME`.
    parts: list[str]
    # What each `$(…)`, `<(…)` or pair of backticks in it runs.
    substitutions: list[Body] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def literals(self) -> list[str]:
        """The pieces of text around the word's expansions."""
        return self.parts[::2]

    @property
    def expansions(self) -> list[str]:
        return self.parts[1::2]


@dataclass
class Redirect:
    # The operator includes its descriptor, as in `2>&`.
    operator: str
    # For `<<` the target is the here-document.
    target: Word
    # Whether the shell expands that document, as it does when its name has no quotes.
    is_expanded: bool = False


@dataclass
class ShellCommand:
    start: int
    end: int
    # Empty for a simple command, else one of ( { if for while until case function.
    kind: str = ""
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    # Each condition leads to the body of the same index. One body more is the `else`.
    conditions: list[Body] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def all_words(self) -> list[Word]:
        return [*self.assignments, *self.words, *(redirect.target for redirect in self.redirects)]

    @property
    def substitutions(self) -> list[Body]:
        return [body for word in self.all_words for body in word.substitutions]


@dataclass
class Pipeline:
    """Commands that are joined by `|`, or one command alone."""

    start: int
    stages: list[ShellCommand]
    is_negated: bool = False
    # What joins it to the pipeline before: `&&`, `||`, or nothing for the first.
    operator: str = ""

    @property
    def end(self) -> int:
        return self.stages[-1].end


@dataclass
class Statement:
    """Pipelines that are joined by `&&` and `||`, or one pipeline alone."""

    pipelines: list[Pipeline]
    # `;`, `&` or a line break.
    ending: str = "\n"

    @property
    def start(self) -> int:
        return self.pipelines[0].start

    @property
    def end(self) -> int:
        return self.pipelines[-1].end


Body = list[Statement]


@dataclass
class Script:
    text: str
    body: Body
    # A piece of its syntax that bash has and a plain sh has not.
    bash_syntax: str = ""


def commands(body: Body) -> Iterator[ShellCommand]:
    """Yields every command in the body, at any depth."""
    for statement in body:
        for pipeline in statement.pipelines:
            for command in pipeline.stages:
                yield from within(command)


def within(command: ShellCommand) -> Iterator[ShellCommand]:
    """Yields the command, and then every command inside it."""
    yield command
    for body in (*command.substitutions, *command.conditions, *command.bodies):
        yield from commands(body)
