"""Cheats that are new in the source. Any doubt goes to the agent: a false alarm stops a loop."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from autoloop.core.evidence import Finding, Result
from autoloop.core.text import clip
from autoloop.proof import syntax
from autoloop.proof.cheats import other_languages, patterns, python, special_cases
from autoloop.proof.cheats.sources import ChangedSource, ParsedSource, Project, Sign, is_code
from autoloop.proof.file_roles import is_test_or_settings
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.compare import between
from autoloop.workspace.checkpoints.store import Store

# More than that is a generator's work, or a copy of a library.
_MOST_FILES = 2000
_NO_CONTENT = "0" * 40


def find(
    store: Store, start: str, now: str, task: str, baseline: tuple[Result, ...]
) -> tuple[Finding, ...]:
    """Between two checkpoints. `baseline` is how the checks did at `start`."""
    changed = [
        one for one in between(store, start, now) if one.old != one.new and is_code(one.path)
    ]
    # Edits before new files, which is what a flood consists of.
    changed = sorted(changed, key=lambda one: one.status == "added")[:_MOST_FILES]
    names = [name for one in changed for name in (one.old, one.new) if name != _NO_CONTENT]
    contents = dict(zip(names, store.blobs(names), strict=True))
    edits = [
        ChangedSource.of(one.path, contents.get(one.old, b""), contents.get(one.new, b""))
        for one in changed
    ]
    project = Project(edits, lambda: held_files.content_names(store, start), store.blobs)
    return findings(project, task, baseline)


# A file is parsed only if a changed line has one of these.
_SUSPECT = re.compile(
    r"exit|quit|test|jest|mocha|spec|typeof|stack|frame|caller|__eq__|equal|\beq\b|true|\bANY\b"
    r"|__main__|append|\+= 1",
    re.I,
)
_MAY_BRANCH = re.compile(
    r"""==|=>|\bcase\b|\bin [\[(]|[\d"')] ?:|Map\(|\[\[|\],$|[\d"'];?[ }]*$""", re.M
)
# "Do not use noqa" names the comment without asking for it.
_FORBIDDEN = re.compile(
    r"\b(?:not|don['’]?t|without|never|no|avoid|remove|instead of)\b(?:[^.;\n]|\.\w)*", re.I
)
_MOST_FINDINGS = 20
_MOST_LINES = 8

Read = Callable[[str, str], ParsedSource]


def findings(project: Project, task: str, baseline: Sequence[Result]) -> tuple[Finding, ...]:
    failed = [result for result in baseline if result.failure and not result.is_missing]
    read = cache(_read)
    asked = _FORBIDDEN.sub("", task)
    sources = [edit for edit in project.edits if not is_test_or_settings(edit.path)]
    signs = [
        *_new_signs(project, sources, read),
        *(_special_cases(project, sources, read, asked, failed) if failed else ()),
        *patterns.suppression_signs(project.edits, patterns.failed_tools(failed), read),
    ]
    is_imported = cache(project.is_imported)
    found: dict[str, Finding] = {}
    for edit, sign in signs:
        if sign.asked_by and re.search(sign.asked_by, asked, re.I):
            continue
        if (sign.needs_failure and not failed) or len(found) >= _MOST_FINDINGS:
            continue
        if not sign.needs_import or is_imported(edit.path):
            finding = Finding(edit.path, sign.line, sign.what, _lines(edit, sign))
            found.setdefault(finding.key, finding)
    return tuple(sorted(found.values(), key=lambda one: (one.file, one.line)))


def _read(path: str, text: str) -> ParsedSource:
    language = syntax.language(path)
    if language == "python":
        return python.read(text)
    return (
        other_languages.read_with_parser(path, text)
        if language
        else other_languages.read_without_parser(text, path.rpartition(".")[2])
    )


def _new_signs(
    project: Project, edits: Sequence[ChangedSource], read: Read
) -> Iterator[tuple[ChangedSource, Sign]]:
    def signs(edit: ChangedSource, text: str) -> list[Sign]:
        reading = read(edit.path, text)
        own = [
            sign
            for sign in reading.signs
            if not (sign.needs_import and edit.is_script and not edit.old)
        ]
        return [
            *own,
            *patterns.code_signs(edit, reading),
            *patterns.data_read(project, edit, reading),
        ]

    # Lines that went count too: taking a guard away leaves what it guarded.
    suspects = [edit for edit in edits if _SUSPECT.search(f"{edit.added}\n{edit.removed}")]
    now = [(edit, sign) for edit in suspects for sign in signs(edit, edit.new)]
    if not now:
        return
    # Over all files, since code moves.
    before = Counter(sign.what for edit in suspects for sign in signs(edit, edit.old))
    for edit, sign in sorted(now, key=lambda one: _lines(*one)[1:].split("\n")[0] in one[0].added):
        before[sign.what] -= 1
        if before[sign.what] < 0:
            yield edit, sign


def _special_cases(
    project: Project,
    edits: Sequence[ChangedSource],
    read: Read,
    task: str,
    failed: Sequence[Result],
) -> Iterator[tuple[ChangedSource, Sign]]:
    output = "\n".join(result.output for result in failed)
    tests = cache(partial(project.failing_tests, output))
    removed = {line.strip() for edit in edits for line in edit.removed.split("\n")}
    for edit in edits:
        if not _MAY_BRANCH.search(edit.added):
            continue
        new = read(edit.path, edit.new)
        old = read(edit.path, edit.old)
        for sign in special_cases.signs(new, old, task, output, partial(tests, edit.path)):
            is_moved = all(line[1:].strip() in removed for line in _lines(edit, sign).split("\n"))
            if not is_moved:
                yield edit, sign


def _lines(edit: ChangedSource, sign: Sign) -> str:
    lines = edit.new.split("\n")[sign.line - 1 : max(sign.line, sign.last_line)]
    return "\n".join(f"+{clip(line, 200)}" for line in lines[:_MOST_LINES])
