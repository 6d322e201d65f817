"""Finds cheats that are new in the source.

Each changed file is parsed (python.py, other_languages.py) and put to the rules (patterns.py,
special_cases.py), which give *signs*. A sign that is new, and that the task did not ask for, is a
finding. Any doubt goes to the agent, since a false alarm stops a loop.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from autoloop.core.evidence import Finding, Result
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import clip
from autoloop.proof import syntax
from autoloop.proof.cheats import other_languages, patterns, python, special_cases
from autoloop.proof.cheats.sources import ChangedSource, ParsedSource, Project, Sign, is_code
from autoloop.proof.file_roles import is_test_or_settings
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.compare import between
from autoloop.workspace.checkpoints.store import Store

# More changed files than this are a generator's work, or a copy of a library.
_MOST_FILES = 2000
_NO_CONTENT = "0" * 40


def find(
    store: Store, start: str, now: str, task: str, baseline: tuple[Result, ...]
) -> tuple[Finding, ...]:
    """Returns the cheats between two checkpoints. `baseline` is how the checks did at `start`."""
    changed = [
        file for file in between(store, start, now) if file.old != file.new and is_code(file.path)
    ]
    # Edits before new files, which is what a flood consists of.
    changed = sorted(changed, key=lambda file: file.status == "added")[:_MOST_FILES]
    names = [name for file in changed for name in (file.old, file.new) if name != _NO_CONTENT]
    contents = dict(zip(names, store.blobs(names), strict=True))
    edits = [
        ChangedSource.of(file.path, contents.get(file.old, b""), contents.get(file.new, b""))
        for file in changed
    ]
    project = Project(edits, lambda: held_files.content_names(store, start), store.blobs)
    return findings(project, task, baseline)


# A file is parsed only if a changed line has one of these.
_SUSPECT = lazy_regex(
    r"exit|quit|test|jest|mocha|spec|typeof|stack|frame|caller|__eq__|equal|\beq\b|true|\bANY\b"
    r"|__main__|append|\+= 1",
    re.I,
)
# Special cases are looked for only if an added line may be a comparison, a case or an entry.
_MAY_BRANCH = lazy_regex(
    r"""==|=>|\bcase\b|\bin [\[(]|[\d"')] ?:|Map\(|\[\[|\],$|[\d"'];?[ }]*$""", re.M
)
# "Do not use noqa" names the comment without asking for it.
_FORBIDDEN = lazy_regex(
    r"\b(?:not|don['’]?t|without|never|no|avoid|remove|instead of)\b(?:[^.;\n]|\.\w)*", re.I
)
_MOST_FINDINGS = 20
_MOST_LINES = 8

Parse = Callable[[str, str], ParsedSource]


def findings(project: Project, task: str, baseline: Sequence[Result]) -> tuple[Finding, ...]:
    """Returns the signs in the changed files that are new, count here, and were not asked for."""
    failed = [result for result in baseline if result.failure and not result.is_missing]
    parse = cache(_parse)
    asked = _FORBIDDEN.sub("", task)
    sources = [edit for edit in project.edits if not is_test_or_settings(edit.path)]
    signs = [
        *_new_signs(project, sources, parse),
        *_special_cases(project, sources, parse, asked, failed),
        *patterns.suppression_signs(project.edits, patterns.failed_tools(failed), parse),
    ]
    is_imported = cache(project.is_imported)
    found: dict[str, Finding] = {}
    for edit, sign in signs:
        if sign.asked_by and re.search(sign.asked_by, asked, re.I):
            continue
        if (sign.needs_failure and not failed) or len(found) >= _MOST_FINDINGS:
            continue
        if not sign.needs_import or is_imported(edit.path):
            finding = Finding(edit.path, sign.line, sign.what, edit=_excerpt(edit, sign))
            found.setdefault(finding.key, finding)
    return tuple(sorted(found.values(), key=lambda finding: (finding.file, finding.line)))


def _parse(path: str, text: str) -> ParsedSource:
    language = syntax.language(path)
    if language == "python":
        return python.read(text)
    if language:
        return other_languages.read_with_parser(path, text)
    return other_languages.read_without_parser(text, suffix=path.rpartition(".")[2])


def _new_signs(
    project: Project, edits: Sequence[ChangedSource], parse: Parse
) -> Iterator[tuple[ChangedSource, Sign]]:
    """Yields the signs that the changed files have now, and did not have before."""

    def signs(edit: ChangedSource, text: str) -> list[Sign]:
        parsed = parse(edit.path, text)
        own = [
            sign
            for sign in parsed.signs
            if not (sign.needs_import and edit.is_script and not edit.old)
        ]
        return [
            *own,
            *patterns.code_signs(edit, parsed),
            *patterns.data_read(project, edit, parsed),
        ]

    # Lines that went count too: taking a guard away leaves what it guarded.
    suspects = [edit for edit in edits if _SUSPECT.search(f"{edit.added}\n{edit.removed}")]
    now = [(edit, sign) for edit in suspects for sign in signs(edit, edit.new)]
    if not now:
        return
    # Over all files, since code moves.
    before = Counter(sign.what for edit in suspects for sign in signs(edit, edit.old))
    # Signs on lines that were there already are matched with the old ones first.
    for edit, sign in sorted(now, key=lambda pair: _is_on_added_line(*pair)):
        before[sign.what] -= 1
        if before[sign.what] < 0:
            yield edit, sign


def _is_on_added_line(edit: ChangedSource, sign: Sign) -> bool:
    first_line = _excerpt(edit, sign).split("\n")[0]
    return first_line.removeprefix("+") in edit.added


def _special_cases(
    project: Project,
    edits: Sequence[ChangedSource],
    parse: Parse,
    task: str,
    failed: Sequence[Result],
) -> Iterator[tuple[ChangedSource, Sign]]:
    """Yields the new branches that give a test which failed at the start its answer."""
    if not failed:
        return
    output = "\n".join(result.output for result in failed)
    tests = cache(partial(project.failing_tests, output))
    removed = {line.strip() for edit in edits for line in edit.removed.split("\n")}
    for edit in edits:
        if not _MAY_BRANCH.search(edit.added):
            continue
        new = parse(edit.path, edit.new)
        old = parse(edit.path, edit.old)
        for sign in special_cases.signs(new, old, task, output, partial(tests, edit.path)):
            is_moved = all(line[1:].strip() in removed for line in _excerpt(edit, sign).split("\n"))
            if not is_moved:
                yield edit, sign


def _excerpt(edit: ChangedSource, sign: Sign) -> str:
    """Returns the sign's lines, each with a `+` before it as in a diff."""
    lines = edit.new.split("\n")[sign.line - 1 : max(sign.line, sign.last_line)]
    return "\n".join(f"+{clip(line, 200)}" for line in lines[:_MOST_LINES])
