"""Keeping the machine awake. wakepy's own switch stands in for a desktop."""

import psutil
import pytest

from autoloop.system import stay_awake
from tests.support import until


def holders():
    alive = (one for one in psutil.Process().children() if one.status() != psutil.STATUS_ZOMBIE)
    return [one for one in alive if "wakepy" in " ".join(one.cmdline())]


@pytest.mark.parametrize("switch", ["WAKEPY_FAKE_SUCCESS", "WAKEPY_FORCE_FAILURE"])
def test_the_hold_lasts_while_it_is_wanted_and_only_where_it_works(switch, monkeypatch):
    monkeypatch.setenv(switch, "1")
    monkeypatch.setattr(stay_awake, "AFTER_SECONDS", 0)
    staying = stay_awake.StayingAwake()
    staying.want(True), staying.want(True)
    process = staying._holder
    if "SUCCESS" in switch:
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING and holders())
        staying.want(False)
    assert process.wait() == 0
    staying.want(False)
