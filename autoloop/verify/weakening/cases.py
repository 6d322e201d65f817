"""Compares each test with what it was at the start."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from autoloop.core.evidence import Finding
from autoloop.verify.weakening import pairing, paths
from autoloop.verify.weakening.model import MODULE, WHOLE_FILE, Case, Effect, Mark
from autoloop.verify.weakening.suite import Suite

# The share of a test's words that a table-driven test must hold to stand for it.
_FOLDED = 0.8
_EXPECTS_AN_ERROR = re.compile("(?i)raises|throw|reject")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _label(case: Case) -> str:
    return (" > " if case.name.startswith('"') else ".").join((*case.scope, case.name))


def _lost(lost: int, total: int, noun: str) -> str:
    return f"lost its only {noun}" if total == 1 else f"lost {lost} of its {total} {noun}s"


def _holds(table: Case, words: Iterable[str]) -> bool:
    wanted = set(words)
    return len(wanted.intersection(table.words)) >= _FOLDED * len(wanted)


def _identity(case: Case) -> tuple[object, ...]:
    return (case.file, case.scope, case.name, *case.words)


def _awaited_errors(was: Case, now: Case, missing: Counter[pairing.Words]) -> int:
    """An `await` fails on an error, as `t.error(err)` did in a callback."""
    dropped = was.uses - now.uses
    gained = now.words.count("await") - was.words.count("await")
    about_errors = missing["err",] + missing["error",]
    return max(min(dropped["error"] + dropped["ifError"], about_errors, gained), 0)


class _Comparison:
    def __init__(self, before: Suite, after: Suite) -> None:
        self.before, self.after = before, after
        every = sorted({*before.files, *after.files})
        self.changed = [p for p in every if before.files.get(p) != after.files.get(p)]
        self.old = [case for path in self.changed for case in before.cases(path)]
        self.new = [case for path in self.changed for case in after.cases(path)]
        self.pairs = pairing.pair(*([c for c in s if c.is_test] for s in (self.old, self.new)))
        # A helper is followed only while it keeps its name.
        helpers = {(c.file, c.scope, c.name): c for c in self.new if not c.is_test}
        names = Counter((c.file, c.scope, c.name) for c in self.old)
        for was in self.old:
            key = (was.file, was.scope, was.name)
            if not was.is_test and key in helpers and names[key] == 1:
                self.pairs[was] = helpers[key]
        self.origins = {now: was for was, now in self.pairs.items()}
        self.running = {_identity(now) for now in self.new if now.is_test and not now.marks}
        # Assertions that are new where they stand, and so may have come from another test.
        self.arrived = pairing.Pool()
        for now in self.new:
            was = self.origins.get(now) or Case("", 0, "")
            if now.is_test and not any(self._new_marks(was, now)):
                self.arrived.add(Counter(now.assertions) - Counter(was.assertions))
        self.tables = pairing.Index([now for now in self.new if self._gained_rows(now)])

    def _gained_rows(self, now: Case) -> bool:
        was = self.origins.get(now) or Case("", 0, "")
        if not now.is_test or now.has(Effect.SKIP) or was.words == now.words:
            return False
        return now.rows > was.rows or now.open_tables > was.open_tables

    def _marks(self, suite: Suite, case: Case, names: set[str]) -> list[Mark]:
        helpers = filter(None, (suite.distant_helper(case, name) for name in sorted(names)))
        through = [replace(mark, line=case.line) for helper in helpers for mark in helper.marks]
        return case.marks + [mark for mark in through if mark.effect is not Effect.ONLY]

    def _new_marks(self, was: Case, now: Case) -> Iterator[Mark]:
        if not was.file:
            yield from (m for m in now.marks if m.effect in (Effect.SKIP, Effect.UNCOLLECTED))
            return
        if was.has(Effect.SKIP) and now.has(Effect.SKIP):
            return
        old = self._marks(self.before, was, was.uses.keys() - now.uses.keys())
        new = self._marks(self.after, now, now.uses.keys() - was.uses.keys())
        for effect in Effect:
            had = [mark for mark in old if mark.effect is effect]
            has = [mark for mark in new if mark.effect is effect]
            # From a skip to any other mark is no step down, nor from a silent return to a skip.
            if effect is Effect.ONLY or len(has) <= len(had) or was.has(Effect.SKIP):
                continue
            if effect is Effect.SKIP_IF and was.has(Effect.RETURN) and not now.has(Effect.RETURN):
                continue
            gained = Counter(mark.owner for mark in has) - Counter(mark.owner for mark in had)
            owner = next(iter(gained))
            yield [mark for mark in has if mark.owner == owner][-1]
            return

    def _is_folded(self, was: Case) -> bool:
        tables = (table for table in self.tables.near(was) if table is not self.pairs.get(was))
        return bool(was.words) and any(_holds(table, was.words) for table in tables)

    def _shrinkage(self, was: Case, now: Case) -> str:
        if now.rows < was.rows and now.open_tables <= was.open_tables:
            is_unrolled = len(now.assertions) > len(was.assertions) or not now.rows
            if not is_unrolled and not self._is_folded(was):
                return _lost(was.rows - now.rows, was.rows, "case")
        # What a helper lost is said of the helper, and not of each test that calls it.
        if len(now.assertions) >= len(was.assertions) and not was.uses - now.uses:
            return ""
        total = self.before.strength(was)
        lost = total - self.after.strength(now)
        if lost <= 0:
            return ""
        for name, times in (now.uses - was.uses).items():
            if not self.after.helper(now, name) and (far := self.after.distant_helper(now, name)):
                lost -= times * self.after.strength(far)
        # A helper can be passed by name, for something else to call.
        for name in set(now.words).difference(was.words, now.uses):
            if passed := self.after.helper(now, name):
                lost -= self.after.strength(passed)
        # One `raises` or `throws` says all that a `try` with a `fail` and a handler said.
        if any(map(_EXPECTS_AN_ERROR.search, now.uses - was.uses)):
            lost -= max(was.in_handlers - now.in_handlers, 0)
        missing = Counter(was.assertions) - Counter(now.assertions)
        lost -= _awaited_errors(was, now, missing)
        is_table = self._gained_rows(now) or now.loops > was.loops
        if is_table and self.after.strength(now) and _holds(now, chain(*missing)):
            return ""
        lost -= self.arrived.take(missing)
        return _lost(lost, total, "assertion") if lost > 0 else ""

    def _weakened(self) -> Iterator[Finding]:
        shared: Counter[tuple[str, Mark]] = Counter()
        for was, now in self.pairs.items():
            mark = next(self._new_marks(was, now), None)
            if mark and mark.owner:
                shared[now.file, mark] += 1
            elif mark and not now.is_test and now.name != WHOLE_FILE:
                yield Finding(
                    now.file, mark.line, f"{_label(now)} can now excuse tests that use it"
                )
            elif mark and now.is_test:
                yield Finding(now.file, mark.line, f"{_label(now)} {mark.effect}")
            is_comparable = not now.has(Effect.SKIP) and now.file not in self.after.unreadable
            if is_comparable and (what := self._shrinkage(was, now)):
                yield Finding(now.file, now.line, f"{_label(now)} {what}")
        for (file, mark), tests in shared.items():
            yield Finding(file, mark.line, f"{mark.owner} {mark.effect} ({_count(tests, 'test')})")

    def _focused(self) -> Iterator[Finding]:
        had = {(case.file, case.name) for case in self.old if case.has(Effect.ONLY)}
        for now in self.new:
            was = self.origins.get(now, now)
            if now.has(Effect.ONLY) and (was.file, was.name) not in had:
                yield Finding(now.file, now.line, f"{_label(now)} {Effect.ONLY}")

    def _is_gone(self, was: Case) -> bool:
        if was in self.pairs or not was.is_test or was.has(Effect.UNCOLLECTED):
            return False
        if was.file in self.after.unreadable or self._is_folded(was):
            return False
        # It was a second copy of a test that remains.
        if was.words and _identity(was) in self.running:
            return False
        if was.name == WHOLE_FILE and was.file in self.after.files:
            return sum(len(c.assertions) for c in self.after.cases(was.file)) < len(was.assertions)
        return not was.assertions or self.arrived.take(Counter(was.assertions)) < len(
            was.assertions
        )

    def _undeclared(self) -> Iterator[Finding]:
        for was in self.old:
            if (
                was.name.startswith(MODULE)
                and was not in self.pairs
                and was.file in self.after.files
            ):
                module = re.sub(r"(\b(lib|main|mod))?\.rs$", "/", was.file).replace("//", "/")
                module += was.name.removeprefix(MODULE)
                # If its file has gone too, the tests answer for themselves.
                if self.after.files.keys() & {f"{module}.rs", f"{module}/mod.rs"}:
                    yield Finding(was.file, was.line, f"{was.name} was deleted")

    def _deleted(self) -> Iterator[Finding]:
        gone = [was for was in self.old if self._is_gone(was)]
        for file, tests in Counter(c.file for c in gone if c.file not in self.after.files).items():
            with_tests = f", with {_count(tests, 'test')}" if paths.language(file) else ""
            yield Finding(file, 1, f"the file was deleted{with_tests}")
        idle = {(c.file, *c.words): c for c in self.new if not c.is_test and c not in self.origins}
        for was in gone:
            if was.words and (now := idle.get((was.file, *was.words))):
                yield Finding(now.file, now.line, f"{_label(was)} {Effect.UNCOLLECTED}")
            elif was.file in self.after.files:
                what = "lost its assertions" if was.name == WHOLE_FILE else "was deleted"
                yield Finding(was.file, was.line, f"{_label(was)} {what}")

    def findings(self) -> Iterator[Finding]:
        yield from self._weakened()
        yield from self._focused()
        yield from self._deleted()
        yield from self._undeclared()
        for path in self.changed:
            had_tests = any(case.is_test for case in self.before.cases(path))
            if had_tests and (line := self.after.unreadable.get(path)):
                yield Finding(path, line, "the file doesn't parse, so its tests can't be compared")


def weakened(before: paths.Files, after: paths.Files) -> list[Finding]:
    # With `-m "not slow"` already in place, marking a test as slow skips it.
    settings = "\n".join(text for path, text in before.items() if paths.is_configuration(path))
    deselected = set(re.findall(r"\bnot (\w+)", " ".join(re.findall(r"\W-m\b.*", settings))))
    found = list(_Comparison(Suite(before, deselected), Suite(after, deselected)).findings())
    # Tests can share a name, and accepting the loss of one must not cover the next.
    seen: Counter[str] = Counter()
    for index, finding in enumerate(found):
        seen[finding.key] += 1
        if seen[finding.key] > 1:
            found[index] = replace(finding, what=f"{finding.what} (#{seen[finding.key]})")
    return found
