import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from autoloop.system import clock
from autoloop.system.process import is_alive, process_of
from tests.support import until

SLEEPER = """
from autoloop.system import clock
start = clock.awake()
print(flush=True)
input()
print(clock.awake() - start, sum(sleep.seconds for sleep in clock.sleeps()))
"""


def test_a_frozen_process_counts_no_time():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SLEEPER], **pipes) as sleeper:
        sleeper.stdout.readline()
        started = time.monotonic()
        sleeper.send_signal(signal.SIGSTOP)
        until(lambda: time.monotonic() > started + 4)
        sleeper.send_signal(signal.SIGCONT)
        awake, slept = map(float, sleeper.communicate("\n")[0].split())
    assert slept >= 3.9
    assert awake + slept <= time.monotonic() - started + 0.5


@pytest.mark.parametrize("step", [6, -6, 8 * 3600])
def test_a_step_of_the_wall_clock_is_noticed_and_changes_no_process(monkeypatch, step):
    pulse = clock._Pulse()
    myself = process_of(os.getpid())
    boot = psutil.boot_time()
    pulse.beat()
    pulse._last = pulse._last[0], pulse._last[1] - step
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: boot + step)
    pulse.beat()
    assert [round(sleep.seconds) for sleep in pulse.sleeps] == [step]
    assert is_alive(myself)
