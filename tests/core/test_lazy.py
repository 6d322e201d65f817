"""Dataclasses and regular expressions that are compiled at their first use."""

import dataclasses
import gc
import importlib
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

import autoloop
from autoloop.core.lazy import _PendingFields, _PendingRegex, dataclass, lazy_regex


def unused_class():
    @dataclass(frozen=True)
    class Point:
        x: int
        tags: list = dataclasses.field(default_factory=list)

    return Point


def test_the_fields_of_a_class_that_is_not_used_are_not_read():
    with patch("dataclasses.dataclass") as read_fields:
        unused_class()
    assert not read_fields.called


@given(
    st.lists(st.integers(), max_size=4),
    st.dictionaries(st.sampled_from(["x", "y", "tags", "unknown"]), st.integers()),
    st.booleans(),
)
def test_arguments_are_taken_and_refused_as_by_the_standard_library(in_order, by_name, kw_only):
    def outcome(decorator):
        @decorator(kw_only=kw_only)
        class Point:
            x: int
            y: int = 7
            tags: list = dataclasses.field(default_factory=list)

            def __post_init__(self):
                self.sum = self.x + self.y

        try:
            return list(vars(Point(*in_order, **by_name)).items())
        except TypeError:
            return "refused"

    assert outcome(dataclass) == outcome(dataclasses.dataclass)


def test_a_pattern_matches_the_fields_in_their_order():
    point = unused_class()
    assert point.__match_args__ == ("x", "tags")


def test_the_first_instance_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        unused_class()(1).x = 2


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"frozen": True, "eq": False}])
def test_instances_compare_hash_and_print_as_those_of_the_standard_library_do(options):
    def behaviour(decorator):
        @decorator(**options)
        class Point:
            x: int
            note: str = dataclasses.field(default="", compare=False, repr=False)

        class Other(Point):
            pass

        points = [Point(1), Point(1, "noted"), Point(2), Other(1)]
        return {
            "equal": [one == other for one in points for other in [*points, 1]],
            "distinct": len(set(points)) if Point.__hash__ else None,
            "printed": list(map(repr, points)),
        }

    assert behaviour(dataclass) == behaviour(dataclasses.dataclass)


def test_a_class_has_fields_before_it_has_an_instance():
    assert [field.name for field in dataclasses.fields(unused_class())] == ["x", "tags"]


def test_a_subclass_has_the_fields_of_a_base_that_was_never_used():
    @dataclass(frozen=True)
    class Named(unused_class()):
        name: str = "origin"

    assert vars(Named(0)) == {"x": 0, "tags": [], "name": "origin"}


def test_threads_may_use_a_class_for_the_first_time_at_once():
    point = unused_class()
    start = Barrier(8)

    def make(number):
        start.wait()
        return point(number).x

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(make, range(8))) == list(range(8))


def test_an_expression_is_compiled_only_when_it_is_used():
    with patch("re.compile") as compile_it:
        lazy_regex("a+")
    assert not compile_it.called


def test_an_expression_keeps_its_flags():
    assert lazy_regex("a+", re.I).findall("aA b A") == ["aA", "A"]


def test_every_expression_and_dataclass_of_the_package_compiles():
    """A mistake in one that is seldom used would otherwise first show in the middle of a night."""
    for module in pkgutil.walk_packages(autoloop.__path__, "autoloop."):
        if not module.name.endswith(".__main__"):
            importlib.import_module(module.name)
    gc.unfreeze()  # what was imported with the tests is frozen, which hides it from this list
    pending = [one for one in gc.get_objects() if type(one) in (_PendingFields, _PendingRegex)]
    gc.freeze()
    assert len(pending) > 100
    for one in pending:
        if isinstance(one, _PendingFields):
            dataclasses.fields(one._cls)
        else:
            assert one.groups >= 0
