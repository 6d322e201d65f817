"""Tells which test of today is which test of the start, through moves and new names."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import chain

from autoloop.verify.weakening.model import Case

# The share of their words that two tests must have in common to be one.
_ALIKE = 0.6
# The hint is that it has kept its name or its place.
_ALIKE_WITH_A_HINT = 0.3
# Bounds the work for each test, so that rewriting a whole suite doesn't take quadratic time.
_MOST_CANDIDATES = 50


def _plain(name: str) -> str:
    return re.sub(r"[\W_]|^test", "", name.lower())


# The surest first. None is no key.
_KEYS: tuple[Callable[[Case], Hashable], ...] = (
    lambda case: (case.file, case.scope, case.name, *case.words),
    lambda case: (case.file, case.name, *case.words),
    lambda case: (case.file, case.scope, case.name),
    lambda case: (case.name, *case.words),
    lambda case: tuple(case.words) or None,
)


def _parts(*texts: str) -> set[str]:
    return {
        part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", " ".join(texts))
    }


def _features(case: Case) -> set[str]:
    return {*case.words, *_parts(case.name)}


def _likeness(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / max(len(ours | theirs), 1)


def _is_rewritten(was: Case, now: Case) -> bool:
    """Moved to another file and put in its style, which leaves only parts of its words."""
    return (
        was.file != now.file
        and _parts(was.name) <= _parts(now.name, *now.scope)
        and _likeness(_parts(*was.words), _parts(*now.words)) >= _ALIKE_WITH_A_HINT
    )


class Index:
    """Finds the cases that share a test's name or its rarest words."""

    def __init__(self, cases: list[Case]) -> None:
        self.features = {case: _features(case) for case in cases}
        self._by_word: dict[str, list[Case]] = defaultdict(list)
        for case, features in self.features.items():
            for word in {*features, _plain(case.name)}:
                self._by_word[word].append(case)

    def near(self, case: Case) -> list[Case]:
        words = sorted({*_features(case), _plain(case.name)})
        found: dict[Case, None] = {}
        for cases in sorted((self._by_word.get(word, []) for word in words), key=len):
            found |= dict.fromkeys(cases[: _MOST_CANDIDATES - len(found)])
        return list(found)


Words = tuple[str, ...]


class Pool:
    """Assertions, each of which can stand in once for one that a test has lost."""

    def __init__(self) -> None:
        self._left: Counter[Words] = Counter()
        self._by_form: dict[Words, list[Words]] = defaultdict(list)

    @staticmethod
    def _forms(words: Words) -> list[Words]:
        """A long one is still itself with a message added or one word changed."""
        spare = range(len(words)) if 5 <= len(words) <= 50 else ()
        return [words, *(words[:index] + words[index + 1 :] for index in spare)] if words else []

    def add(self, assertions: Counter[Words]) -> None:
        self._left.update(assertions)
        for words in assertions:
            for form in self._forms(words):
                self._by_form[form].append(words)

    def take(self, assertions: Counter[Words]) -> int:
        """How many of these it had."""
        found = 0
        for words in assertions.elements():
            near = (other for form in self._forms(words) for other in self._by_form.get(form, ()))
            if match := next(filter(self._left.__getitem__, chain([words], near)), None):
                self._left[match] -= 1
                found += 1
        return found


def _places(cases: list[Case]) -> dict[Case, Hashable]:
    """Each test's file, and the name of the test above it."""
    above = ["", *(case.name for case in cases)]
    return {case: (case.file, name) for case, name in zip(cases, above, strict=False)}


def _likenesses(
    old: list[Case], new: list[Case], places: dict[Case, Hashable]
) -> Iterator[tuple[float, Case, Case]]:
    index = Index(new)
    for was in old:
        features = _features(was)
        for now in index.near(was):
            theirs = index.features[now]
            likeness = _likeness(features, theirs)
            has_grown = was.file == now.file and len(was.words) > 3 and theirs >= set(was.words)
            least = _ALIKE_WITH_A_HINT if places[was] == places[now] else _ALIKE
            is_namesake = _plain(was.name) == _plain(now.name)
            if is_namesake and (likeness >= _ALIKE_WITH_A_HINT or not was.words):
                yield 1 + likeness, was, now
            elif likeness >= least or has_grown or _is_rewritten(was, now):
                yield likeness, was, now


def pair(old: list[Case], new: list[Case]) -> dict[Case, Case]:
    pairs: dict[Case, Case] = {}
    places = _places(old) | _places(new)
    for key in _KEYS:
        waiting: dict[Hashable, deque[Case]] = defaultdict(deque)
        for case in new:
            waiting[key(case)].append(case)
        waiting.pop(None, None)
        for case in old:
            if same := waiting.get(key(case)):
                pairs[case] = same.popleft()
        taken = set(pairs.values())
        old = [case for case in old if case not in pairs]
        new = [case for case in new if case not in taken]
    for _, was, now in sorted(_likenesses(old, new, places), key=lambda found: -found[0]):
        if was not in pairs and now not in taken:
            pairs[was] = now
            taken.add(now)
    return pairs
