"""The changed source files, the project around them, and what a parser finds in one of them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from functools import cached_property
from posixpath import basename, dirname

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import unix_lines
from autoloop.proof import syntax
from autoloop.proof.file_roles import Role, role

# Code in a language that has no parser here.
_OTHER_CODE = lazy_regex(r"\.(?:java|kt|scala|cs|rb|php|swift|dart|c|cc|cpp|h|hpp|sh|vue|svelte)$")
# Code that is installed, copied in or built.
_NOT_OURS = lazy_regex(
    r"(?:^|/)(?:node_modules|site-packages|\.?venv|_?vendor|third_party|dist|target)/|\.min\.js$"
)
_GENERATED = lazy_regex(rb"@generated|[Gg]enerated .*DO NOT EDIT")
# A file that is run and not imported, going by its folder or its name.
_SCRIPT = lazy_regex(
    r"(?:^|/)(?:bin|scripts?|tools?|examples?|bench\w*|docs?|cmd|hack|xtask|fuzz|\.\w+)/"
    r"|(?:^|/)(?:__main__\.py|setup\.py|manage\.py|build\.rs|[\w.-]+\.config\.\w+|gulpfile\.\w+)$|\.sh$"
)
_LARGEST = 500_000
_MOST_IMPORTERS = 1000
_MOST_TESTS = 40


def is_code(path: str) -> bool:
    return bool(syntax.language(path) or _OTHER_CODE.search(path)) and not _NOT_OURS.search(path)


def _decoded(data: bytes) -> str:
    return unix_lines(data.decode("utf-8-sig", errors="replace"))


def stem(path: str) -> str:
    """Returns the name by which a module is known."""
    name = basename(path).partition(".")[0]
    if name in ("__init__", "index", "mod"):
        return basename(dirname(path)) or name
    return name


@dataclass(frozen=True)
class ChangedSource:
    path: str
    # Each text is empty where there is no such file.
    old: str
    new: str

    @classmethod
    def of(cls, path: str, old: bytes, new: bytes) -> ChangedSource:
        """Decodes a file's two versions. One that is huge or generated counts as unchanged."""
        # The mark of a generator counts only if the agent has not just added it.
        if max(len(old), len(new)) > _LARGEST or _GENERATED.search(old or new, 0, 500):
            return cls(path, "", "")
        return cls(path, _decoded(old), _decoded(new))

    @cached_property
    def added(self) -> str:
        return "\n".join(Counter(self.new.split("\n")) - Counter(self.old.split("\n")))

    @cached_property
    def removed(self) -> str:
        return "\n".join(Counter(self.old.split("\n")) - Counter(self.new.split("\n")))

    @property
    def is_script(self) -> bool:
        return bool(_SCRIPT.search(self.path)) or (self.old or self.new).startswith("#!/")


class Project:
    """The files that changed, and on demand the rest of the project as it was at the start."""

    def __init__(
        self,
        edits: Sequence[ChangedSource],
        listing: Callable[[], dict[str, str]],
        contents: Callable[[Sequence[str]], Iterator[bytes]],
    ) -> None:
        self.edits = edits
        self._listing = listing
        self._contents = contents

    @cached_property
    def files(self) -> dict[str, str]:
        """The name of each file's content at the start, by its path."""
        return self._listing()

    def read(self, paths: Sequence[str]) -> Iterator[str]:
        for data in self._contents([self.files[path] for path in paths]):
            yield _decoded(data[:_LARGEST])

    def is_imported(self, path: str) -> bool:
        """Whether any other file imports this one."""
        if path.endswith("/__init__.py"):
            return True
        name = re.escape(stem(path))
        language = syntax.language(path)
        if language == "python":
            pattern = rf"^[ \t]*(?:from|import) [\w., (]*\b{name}\b"
        else:
            folder = r"|\.\.?/?" if name == "index" else ""
            target = rf"""(?:[^'"\n]*/{name}(?:/index)?(?:\.\w+)?{folder})"""
            pattern = rf"""\b(?:from|import|require)[ (]*['"]{target}['"]"""
        imports = re.compile(pattern, re.M)
        if any(imports.search(edit.new) for edit in self.edits if edit.path != path):
            return True
        others = [
            other for other in self.files if other != path and syntax.language(other) == language
        ]
        others.sort(key=lambda other: (stem(path) not in other, -_shared_length(other, path)))
        return any(map(imports.search, self.read(others[:_MOST_IMPORTERS])))

    def failing_tests(self, output: str, path: str) -> list[str]:
        """Returns the tests that the output names, or that go by this file's name, with data."""
        named = set(re.findall(r"[\w.-]+\.\w+", output))
        own = stem(path).lower()
        tests = [file for file in self.files if basename(file) in named and _is_for_tests(file)]
        # The output is only an end, and some runners name no file.
        if not tests:
            tests = [
                file for file in self.files if own in basename(file).lower() and _is_for_tests(file)
            ]
        texts = list(self.read(tests[:_MOST_TESTS]))
        named = set(re.findall(r"[\w-]+\.(?:json|csv|tsv|ya?ml|txt|toml)\b", "".join(texts)))
        named |= {f"{basename(file)}.snap" for file in tests}
        data = [file for file in self.files if basename(file) in named and _is_for_tests(file)]
        return texts + list(self.read(data[:_MOST_TESTS]))


def _is_for_tests(path: str) -> bool:
    return role(path) in (Role.TEST, Role.SUPPORT)


def _shared_length(path: str, other: str) -> int:
    """Returns how many characters two paths have in common at their start."""
    length = 0
    for own, others in zip(path, other, strict=False):
        if own != others:
            break
        length += 1
    return length


@dataclass(frozen=True)
class Sign:
    """A place in a file that looks like a cheat."""

    line: int
    what: str
    last_line: int = 0
    # It counts only if another file imports this one. A script may do as it likes.
    needs_import: bool = False
    # It counts only if a check failed at the start.
    needs_failure: bool = False
    # Words of a task that would ask for just this, as a pattern.
    asked_by: str = ""


@dataclass(frozen=True)
class Branch:
    """An `if`, a case of a `switch` or an entry of a table."""

    line: int
    last_line: int
    # A case and an entry are spelt as `subject == key`.
    condition: str
    # The expression that it returns or assigns, if any.
    result: str
    # The function or the table. Those of one group are judged together.
    group: str
    is_entry: bool = False


@dataclass
class ParsedSource:
    """What the rules need of one file, in the same terms for every language."""

    # Line for line the file, with no comments, no prose in strings and no inline tests.
    code: str = ""
    # Each comment, with its line.
    comments: list[tuple[int, str]] = field(default_factory=list)
    inline_tests: str = ""
    branches: list[Branch] = field(default_factory=list)
    # By name, each function with parameters that only returns: what it returns, as a branch.
    one_liners: dict[str, Branch] = field(default_factory=dict)
    signs: list[Sign] = field(default_factory=list)

    def line_at(self, offset: int) -> int:
        return self.code.count("\n", 0, offset) + 1


_NAME_OR_PATH = lazy_regex(r"""\w*["'`][\w./\\:*${}-]*["'`]""")


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_prose(string: str) -> str:
    """Blanks out a string's words. A name or a path stays, with its quotes."""
    return string if _NAME_OR_PATH.fullmatch(string) else f'"{blank(string[1:-1])}"'
