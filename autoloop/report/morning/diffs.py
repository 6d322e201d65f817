"""The page's diffs: highlighted, bounded, and without the files that usually hold secrets."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import field
from functools import cache, lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import TextLexer, get_lexer_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype
from pygments.util import ClassNotFound

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import clip, printable
from autoloop.report.mode import StoredFiles
from autoloop.report.morning.file_changes import FileChanges
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.store import Store

_MOST_FILES = 60
_MOST_BYTES = 300_000
_MOST_LINES = 400
_LINE_LENGTH = 300
# The characters for all the page's diffs. The markup around each file and line counts too.
_ROOM = 600_000
_FILE_MARKUP = 200
_LINE_MARKUP = 10
_SECRET_FILE = lazy_regex(
    r"(?:^|[/\\])(?:\.env(?:rc|[._-][^/]*)?|id_(?:rsa|dsa|ecdsa|ed25519)[^/]*|[._]netrc|kubeconfig"
    r"|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|dev\.vars)|\.?credentials|auth\.json"
    r"|\.?(?:credentials|secrets?|service[-_]?account[^/]*|client_secret[^/]*)"
    r"\.(?:json|ya?ml|toml|ini|txt|properties)|\.(?:ssh|aws|gnupg|kube|docker|secrets)/.*)$"
    r"|\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)(?:\.bak|\.backup|~)?$",
    re.I,
)
_PRIVATE_KEY = lazy_regex(r"-----BEGIN [A-Z ]*PRIVATE KEY")
# The classes in the style sheet.
_STYLES = ((Comment, "c"), (String, "s"), (Number, "n"), (Keyword, "k"), (Name.Function, "f"))
_LINE_KINDS = {"+": "plus", "-": "minus", " ": "same"}
_NO_ROOM = "Left out, to keep this page small."
_TOO_LARGE = "Too large to show here."
SECRET = "The content is left out, since such a file usually holds secrets."


@dataclass(frozen=True)
class Line:
    kind: str
    # Each piece of text with its class in the style sheet.
    pieces: Sequence[tuple[str, str]]


@dataclass
class FileDiff:
    file: Difference
    lines: list[Line] = field(default_factory=list)
    # What is left out, and why.
    remark: str = ""

    @property
    def is_cut(self) -> bool:
        """Whether lines are left out only for lack of room."""
        return self.remark in (_NO_ROOM, _TOO_LARGE) or bool(self.lines and self.remark)


def holds_secrets(path: str) -> bool:
    return bool(_SECRET_FILE.search(path))


def holds_a_key(text: str) -> bool:
    return bool(_PRIVATE_KEY.search(text))


class Diffs:
    """Makes the diffs of one page. Those that are asked for first get the room."""

    def __init__(self) -> None:
        self._room = _ROOM
        # Secrets are known by their content too, so that a renamed file stays out.
        self._secret_blobs: set[str] = set()

    def note_secrets(self, store: Store, changes: FileChanges) -> None:
        files = list(changes.whole or ())
        for of_iteration in changes.by_iteration.values():
            files += of_iteration
        ignored = take.were_ignored(store, (file.path for file in files))
        for file in files:
            if holds_secrets(file.path) or file.path in ignored:
                self._secret_blobs.update(_blobs(file))

    def of(self, piece: StoredFiles, first: Collection[str] = ()) -> list[FileDiff]:
        """Makes the diffs of the first files. Those with a path in `first` are among them."""
        files = sorted(piece.files, key=lambda file: file.path not in first)
        diffs = [FileDiff(file, remark=self._why_not(file)) for file in files[:_MOST_FILES]]
        wanted = [diff for diff in diffs if not diff.remark]
        try:
            texts = _read(piece.store, [name for diff in wanted for name in _blobs(diff.file)])
        except (AutoloopError, OSError):
            for diff in wanted:
                diff.remark = "It can't be read."
            return diffs
        for diff in wanted:
            self._fill(diff, texts)
        return diffs

    def _why_not(self, file: Difference) -> str:
        """Says why a file's lines are not shown, if that is known without reading it."""
        if holds_secrets(file.path) or self._secret_blobs.intersection(_blobs(file)):
            return SECRET
        if not file.is_held:
            return "Checkpoints do not hold this file."
        if file.old == file.new:
            return "Only its mode changed."
        if file.added is None:
            return "A binary file."
        return _NO_ROOM if self._room <= 0 else ""

    def _fill(self, diff: FileDiff, texts: dict[str, str]) -> None:
        file = diff.file
        old = texts.get(file.old, "")
        new = texts.get(file.new, "")
        if not all(name in texts for name in _blobs(file)):
            diff.remark = _TOO_LARGE
        elif holds_a_key(old) or holds_a_key(new):
            diff.remark = SECRET
        else:
            diff.remark = self._why_not(file)  # the files before it may have used up the room
        if diff.remark:
            return
        with_header = list(difflib.unified_diff(_split(old), _split(new), lineterm=""))
        lines = with_header[2:]
        shown = [clip(printable(line), _LINE_LENGTH) or " " for line in lines[:_MOST_LINES]]
        lexer = _lexer(PurePosixPath(file.path).name)
        diff.lines = [_highlighted(line, lexer) for line in shown]
        self._room -= _FILE_MARKUP + sum(len(line) + _LINE_MARKUP for line in shown)
        if len(shown) < len(lines):
            diff.remark = f"{len(lines) - len(shown):,} more lines are left out."
        elif not (old or new):
            diff.remark = "An empty file."
        elif not lines:
            diff.remark = "No line differs, apart from line ends or masked secrets."


def _read(store: Store, names: Sequence[str]) -> dict[str, str]:
    """Reads those of the blobs that are small enough."""
    if not names:
        return {}
    sizes = store.blob_sizes(names)
    small = [name for name in sizes if sizes[name] <= _MOST_BYTES]
    texts = (masked(data.decode(errors="replace")) for data in store.blobs(small))
    return dict(zip(small, texts, strict=True))


def _blobs(file: Difference) -> list[str]:
    """Lists the ids of a file's two versions. That of one which does not exist is all zeros."""
    return [name for name in (file.old, file.new) if name.strip("0")]


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


@cache
def _lexer(name: str) -> Lexer:
    try:
        lexer: Lexer = get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        lexer = TextLexer(stripnl=False)
    return lexer


# An iteration's diff is mostly its task's once more, and a lexer is slow.
@lru_cache(maxsize=20_000)
def _highlighted(line: str, lexer: Lexer) -> Line:
    """Highlights a line by itself, since a hunk may start in a string and mixes two versions."""
    sign = line[0]
    if sign not in _LINE_KINDS:
        return Line("hunk", [("", line)])
    pieces = [("", sign)]
    for style, tokens in groupby(lexer.get_tokens(line[1:]), lambda token: _style_of(token[0])):
        pieces.append((style, "".join(text.rstrip("\n") for _, text in tokens)))
    return Line(_LINE_KINDS[sign], pieces)


@cache
def _style_of(token: Any) -> str:
    return next((name for kind, name in _STYLES if is_token_subtype(token, kind)), "")
