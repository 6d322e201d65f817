"""Tells which test of today is which test of the start, through moves and new names."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator

from autoloop.verify.weakening.model import Case

# The share of their words that two tests must have in common to be one.
_ALIKE = 0.6
_ALIKE_UNDER_ONE_NAME = 0.3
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


def _features(case: Case) -> set[str]:
    return {*case.words, *re.findall(r"[a-z]+|\d+", case.name.lower())}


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


def _likenesses(old: list[Case], new: list[Case]) -> Iterator[tuple[float, Case, Case]]:
    index = Index(new)
    for was in old:
        features = _features(was)
        for now in index.near(was):
            theirs = index.features[now]
            likeness = len(features & theirs) / max(len(features | theirs), 1)
            if _plain(was.name) != _plain(now.name):
                if likeness >= _ALIKE:
                    yield likeness, was, now
            elif likeness >= _ALIKE_UNDER_ONE_NAME or was.file == now.file or not was.words:
                yield 1 + likeness, was, now


def pair(old: list[Case], new: list[Case]) -> dict[Case, Case]:
    pairs: dict[Case, Case] = {}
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
    for _, was, now in sorted(_likenesses(old, new), key=lambda found: -found[0]):
        if was not in pairs and now not in taken:
            pairs[was] = now
            taken.add(now)
    return pairs
