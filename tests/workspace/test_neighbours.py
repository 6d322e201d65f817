"""Merging changes that git calls a conflict only because they touch."""

import pytest

from autoloop.workspace.commits.versions import ConflictError, _merged_neighbours


def merged(base, ours, theirs):
    texts = ("".join(f"{letter}\n" for letter in text).encode() for text in (base, ours, theirs))
    return _merged_neighbours(*texts).decode().replace("\n", "")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [("ab", "abc", "a", "ac"), ("abz", "acbz", "az", "acz"), ("ab", "Ab", "aB", "AB")],
)
def test_changes_of_different_lines_are_both_made(base, ours, theirs, expected):
    assert merged(base, ours, theirs) == expected


@pytest.mark.parametrize(
    ("base", "ours", "theirs"), [("a", "ab", "ac"), ("abc", "abxc", "a"), ("ab", "aB", "a")]
)
def test_changes_in_the_same_place_conflict(base, ours, theirs):
    with pytest.raises(ConflictError):
        merged(base, ours, theirs)
