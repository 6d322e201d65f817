"""Each mode's part of the status and the report, and when it is loaded."""

import json
import subprocess
import sys
from importlib import import_module

import pytest

from autoloop.core.loop import MODES
from autoloop.report.mode import ModeReport
from tests.support import commit_files

# These run in a new process, and print the modules that they have loaded.
RUN_A_COMMAND = """
import sys
from autoloop.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""
LOAD_A_MODE = """
import sys, autoloop.session.service
from autoloop.loop.mode import mode_class
mode_class(sys.argv[1])
print(*sys.modules)
"""


def loaded_by(code, argument, folder):
    command = [sys.executable, "-c", code, argument]
    printed = subprocess.check_output(command, cwd=folder, encoding="utf-8")
    return printed.splitlines()[-1].split()


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_has_a_report(mode):
    assert issubclass(import_module(f"autoloop.modes.{mode}.report").REPORT, ModeReport)


@pytest.mark.parametrize("mode", MODES)
def test_a_service_loads_a_mode_without_its_report(mode, tmp_path):
    modules = loaded_by(LOAD_A_MODE, mode, tmp_path)
    assert f"autoloop.modes.{mode}.mode" in modules
    assert f"autoloop.modes.{mode}.report" not in modules


@pytest.mark.parametrize("command", ["status", "report"])
def test_a_plain_loop_is_shown_without_loading_a_mode(chat, command):
    chat.start()
    modules = loaded_by(RUN_A_COMMAND, command, chat.root)
    assert "autoloop.report.mode" in modules
    assert [name for name in modules if name.startswith("autoloop.modes")] == []


def test_every_loop_has_the_same_keys_in_the_same_order(chat, autoloop):
    def keys():
        status = json.loads(autoloop("status", "--json"))["loops"][0]
        report = json.loads(autoloop("report", "--json"))
        return [*status, *report]

    commit_files(chat, {"PLAN.md": "- [ ] T1 Add a cart\n"})
    chat.start()
    of_a_plain_loop = keys()
    for flags in ("--plan PLAN.md", '--minimize "echo 1" Shrink it'):
        chat.commands.cancel(chat.state.id)
        chat.observe(None)
        chat.start(flags)
        assert keys() == of_a_plain_loop
