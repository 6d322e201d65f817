"""Which runs of calls within one turn are a circle."""

import itertools

import pytest

from autoloop.core.turn import Call
from autoloop.loop.rules.guards import Repeats

QUICK = 0.05
SLOW = 5


def calls_until_circle(calls, seconds=QUICK, files=lambda number: "unchanged"):
    """None if a thousand calls, or all that there are, make no circle."""
    repeats = Repeats()
    for number, (given, result) in enumerate(itertools.islice(calls, 1000), 1):
        repeats.add(Call("shell", given, result), seconds)
        if repeats.needs_look_at_files and repeats.is_circle(files(number)):
            return number
    return None


def rotation(size):
    return itertools.cycle([(f"cat {number}", f"text {number}") for number in range(size)])


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_a_few_calls_in_rotation_are_a_circle_after_twenty_repeats(size):
    assert calls_until_circle(rotation(size)) == size + 20


def test_a_wide_rotation_is_a_circle_once_it_has_gone_round_three_times():
    assert calls_until_circle(rotation(40)) == 130


def test_reading_many_files_is_no_circle_even_if_all_are_empty():
    assert calls_until_circle((f"cat {number}", "") for number in itertools.count()) is None


def test_reading_many_files_a_second_time_is_no_circle():
    assert calls_until_circle(itertools.islice(rotation(150), 300)) is None


def test_the_same_test_run_between_new_edits_is_no_circle():
    rounds = ([(f"edit {number}", "ok"), ("pytest", "1 failed")] for number in itertools.count())
    assert calls_until_circle(itertools.chain.from_iterable(rounds)) is None


def test_a_wait_for_a_slow_job_is_left_alone_for_a_hundred_calls():
    assert calls_until_circle(itertools.repeat(("./wait", "pending")), SLOW) == 101


def test_a_timestamp_in_each_result_does_not_hide_a_circle_for_ever():
    assert calls_until_circle(("date", str(number)) for number in itertools.count()) == 101


def test_one_command_that_changes_files_each_time_is_no_circle():
    assert calls_until_circle(itertools.repeat(("./migrate-next", "")), files=str) is None


def test_edits_that_undo_each_other_are_a_circle():
    assert calls_until_circle(rotation(3), files=lambda number: str(number % 3)) == 43
