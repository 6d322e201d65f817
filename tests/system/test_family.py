import subprocess
import sys

import psutil
import pytest

from tests.support import is_gone

# Apart from the tests' own process, which would otherwise adopt every orphan from here on.
HEIR = """
import os, subprocess
from autoloop.system.family import Family
from autoloop.system.process import process_of

def job():
    command = ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!; read line"]
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print(shell.stdout.readline(), end="")
    return shell

earlier = job()
family = Family(process_of(os.getpid()), owns_process=True)
for shell in (earlier, job()):
    shell.communicate()
family.stop()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the run")
def test_a_run_ends_its_own_orphans_and_spares_those_of_earlier_jobs():
    earlier, own = map(int, subprocess.check_output([sys.executable, "-c", HEIR]).split())
    spared = psutil.Process(earlier)
    try:
        assert not is_gone(spared)
        assert not psutil.pid_exists(own)
    finally:
        spared.kill()
