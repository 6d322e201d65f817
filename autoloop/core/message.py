"""Text for a person that carries the commands in it as data, for each place to spell its own way.

A `Message` is a `str`, and reads as it would in a session: `To go on: /auto-loop resume`. So
JSON, an agent and most hosts take it as it is. A terminal and Codex have other words for a
command, and get them through `spelt`, which never searches the text. Words of an agent's that
look like a command stay as they are.

Put a message together with `+`, or with `lines_of`, `sentences_of` and `one_line` of `text.py`.
An f-string or `str.join` gives plain text, whose commands then keep their slash everywhere.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, Self, SupportsIndex

from autoloop.core.commands import VERBS, Verb
from autoloop.core.lazy import dataclass

# The arguments that bear on how a command is spelt. Any other follows the command as text.
Argument = Literal["", '"note"', "--file", "--task"]


@dataclass(frozen=True)
class Offer:
    """A next command, which the person can give wherever the message is shown."""

    verb: Verb
    argument: Argument = ""

    @property
    def words(self) -> str:
        """What is typed in a session, after the slash."""
        if self.verb is Verb.RUN:  # there a start has no verb
            return f"auto-loop {self.argument}"
        return f"auto-loop {self.verb} {self.argument}".rstrip()

    def __str__(self) -> str:
        return f"/{self.words}"


@dataclass(frozen=True)
class SlashName:
    """The name of a slash command, in a sentence about what to type in the agent."""

    words: str

    def __str__(self) -> str:
        return f"/{self.words}"


CommandRef = Offer | SlashName


class Message(str):
    """A text that knows where in it commands are mentioned."""

    # Each with the offset at which it begins, in order.
    commands: tuple[tuple[int, CommandRef], ...]

    def __new__(cls, text: str, commands: Iterable[tuple[int, CommandRef]] = ()) -> Self:
        message = super().__new__(cls, text)
        message.commands = tuple(commands)
        return message

    def __str__(self) -> str:
        """Returns the message itself, so that `str(error)` keeps the commands of an error."""
        return self

    def __add__(self, other: str) -> str:
        return _concatenate([self, other])

    def __radd__(self, other: str) -> str:
        return _concatenate([other, self])

    def __getitem__(self, key: SupportsIndex | slice[Any, Any, Any]) -> str:
        """Returns a slice with the commands that are whole in it."""
        piece = super().__getitem__(key)
        if not isinstance(key, slice) or key.step:
            return piece
        start, stop, _ = key.indices(len(self))
        kept = [
            (at - start, command)
            for at, command in self.commands
            if start <= at and at + len(str(command)) <= stop
        ]
        return Message(piece, kept)

    def lstrip(self, chars: str | None = None, /) -> str:
        return self[len(self) - len(super().lstrip(chars)) :]

    def rstrip(self, chars: str | None = None, /) -> str:
        return self[: len(super().rstrip(chars))]

    def strip(self, chars: str | None = None, /) -> str:
        return self.lstrip(chars).rstrip(chars)


def offer(verb: Verb, argument: Argument = "") -> str:
    """Returns a next command, to be added to a message."""
    return _as_message(Offer(verb, argument))


def slash_name(name: str) -> str:
    """Returns a slash command's name, to be added to a message. A terminal shows it as it is."""
    return _as_message(SlashName(name))


def join(separator: str, texts: Iterable[str]) -> str:
    """Joins those of the texts that are not empty, and keeps their commands."""
    pieces: list[str] = []
    for text in texts:
        if text:
            pieces += [separator, text]
    return _concatenate(pieces[1:])


def edit_prose(text: str, edit: Callable[[str], str]) -> str:
    """Applies `edit` to the text round the commands, and keeps those."""
    pieces = [edit(part) if isinstance(part, str) else _as_message(part) for part in _parts(text)]
    return _concatenate(pieces)


def spelt(text: str, spell: Callable[[CommandRef], str]) -> str:
    """Returns plain text, with each command as `spell` gives it."""
    return "".join(part if isinstance(part, str) else spell(part) for part in _parts(text))


def commands_as_json(text: str) -> list[dict[str, Any]]:
    """Returns what has to be stored beside a text for `with_commands` to make it whole again."""
    commands = text.commands if isinstance(text, Message) else ()
    return [{"at": at, **vars(command)} for at, command in commands]


def with_commands(text: str, stored: Iterable[dict[str, Any]]) -> str:
    """Returns a stored text with its commands. One that is unknown or misplaced stays text."""
    commands: list[tuple[int, CommandRef]] = []
    for entry in stored:
        command: CommandRef
        if "words" in entry:
            command = SlashName(entry["words"])
        elif entry["verb"] in VERBS:
            command = Offer(VERBS[entry["verb"]], entry["argument"])
        else:  # a newer release has stored it
            continue
        if text.startswith(str(command), entry["at"]):
            commands.append((entry["at"], command))
    return Message(text, commands) if commands else text


def _as_message(command: CommandRef) -> str:
    return Message(str(command), [(0, command)])


def _concatenate(texts: list[str]) -> str:
    commands = []
    offset = 0
    for text in texts:
        if isinstance(text, Message):
            commands += [(offset + at, command) for at, command in text.commands]
        offset += len(text)
    whole = "".join(texts)
    return Message(whole, commands) if commands else whole


def _parts(text: str) -> list[str | CommandRef]:
    """Splits a text into its commands and the plain text round them."""
    if not isinstance(text, Message):
        return [text]
    plain = str.__str__(text)
    parts: list[str | CommandRef] = []
    end = 0
    for at, command in text.commands:
        parts += [plain[end:at], command]
        end = at + len(str(command))
    return [*parts, plain[end:]]


AUTO_LOOP = slash_name("auto-loop")
