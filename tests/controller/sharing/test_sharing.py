"""Runs four seeds. `SEEDS=500` runs the first 500, and `SEEDS=250-500` the second half of them."""

import os

import pytest

from tests.controller.sharing import morning
from tests.controller.sharing.run import play

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="needs sh")]


def seeds():
    first, _, end = os.environ.get("SEEDS", "4").rpartition("-")
    return range(int(first or 0), int(end))


@pytest.mark.parametrize("seed", seeds())
def test_nobodys_work_is_harmed(tmp_path, seed):
    run = play(seed, tmp_path.resolve())
    try:
        morning.audit(run)
    finally:
        print(*run.witness.story, sep="\n")
