"""The background shells that are found among the machine's processes."""

import os
import subprocess
import uuid
from types import SimpleNamespace

import psutil

from autoloop.loop.driver.background_shells import BackgroundShells
from tests.support import is_gone, until


def test_a_job_is_found_just_as_one_of_its_commands_has_ended():
    session = uuid.uuid4().hex
    state = SimpleNamespace(
        loop=SimpleNamespace(session=session), meter=SimpleNamespace(started_at=0)
    )
    # `cat` never collects the child that it inherits, so that moment lasts.
    command = ["sh", "-c", "(until test $(cat /proc/$$/comm) = cat; do :; done) & exec cat"]
    environment = os.environ | {"TEST_SESSION": session}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as job:
        until(lambda: any(map(is_gone, psutil.Process(job.pid).children())))
        found = BackgroundShells("TEST_SESSION")._running(state)
    assert [one.id for one in found] == [str(job.pid)]
