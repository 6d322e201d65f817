"""Reading a score, and telling a gain from noise."""

import random

import pytest

from autoloop.modes.score import numbers


@pytest.mark.parametrize(
    ("printed", "number"),
    [
        ("ran 3 times\n0.125s\n", 0.125),
        ("Found 61 errors.", 61),
        ("size: 1,234,567 bytes", 1234567),
        ("TOTAL  120  15  87%", 87),
        ("loss -1.5e-3", -0.0015),
        ("between 3-5", 5),
        ("1,2,3", 3),
        (".5", 0.5),
        ("12 ms at p95 with v1.2.3", 12),
        ("7 on python 3.11.7", 7),
        ("3 runs: nan", None),
        ("no figures", None),
    ],
)
def test_the_score_is_the_last_number(printed, number):
    reading = numbers.read(printed)
    assert (reading and reading.number) == number


@pytest.mark.parametrize(
    ("printed", "unit", "number"),
    [
        ("20 loops, best of 5: 10.1 msec per loop", "usec", 10100),
        ("1.5M\tdist", "k", 1536),
        ("512\tdist", "k", 0.5),
        ("3 errors", "", 3),
        ("real\t1m0.250s\nuser\t0m0.001s\nsys\t0m0.002s\n", "s", 60.25),
    ],
)
def test_a_figure_is_turned_into_the_unit_of_the_first(printed, unit, number):
    assert numbers.read(printed).in_unit(unit) == pytest.approx(number)


def share_kept(gain, rounds, drift=0, noise=random.Random.gauss):
    """Of tries that are better by `gain` times the noise, on a machine that has become faster."""
    dice = random.Random(1)

    def runs(level):
        return lambda: level + noise(dice, 0, 1)

    def is_kept():
        best = numbers.sample(runs(100))
        measure = runs(100 - gain - drift)
        if not numbers.first_look(best, measure, is_noisy=True).is_won:
            return False
        return numbers.second_look(
            best, measure, lambda n: tuple(runs(100 - drift)() for _ in range(n))
        ).is_won

    return sum(is_kept() for _ in range(rounds)) / rounds


@pytest.mark.parametrize("noise", [random.Random.gauss, lambda dice, *_: dice.expovariate(1)])
def test_noise_is_seldom_kept_and_a_clear_gain_nearly_always(noise):
    assert share_kept(0, 1500, noise=noise) < 0.02
    assert share_kept(3, 500, noise=noise) > 0.9


def test_a_machine_that_has_become_faster_is_no_gain():
    assert share_kept(0, 1500, drift=10) < 0.03


def test_the_sparkline_has_a_mark_for_each_try():
    assert numbers.sparkline([8, 1, None, 4]) == "█▁·▄"
