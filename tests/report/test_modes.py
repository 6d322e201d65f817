"""Each mode's part of the status and the report, and when it is loaded."""

import json
import subprocess
import sys
from importlib import import_module
from unittest.mock import patch

import pytest

from autoloop.core.loop import MODES
from autoloop.report.mode import ModeReport
from autoloop.workspace import git
from tests.controller import test_plans as plans
from tests.support import DONE, commit_files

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


# Each takes as long to load as a good part of the whole command, which has no use for it.
NOT_FOR_LOOKING = (
    *("asyncio", "ctypes", "httpx", "jinja2", "logging", "markdown_it", "pygments", "rich"),
    *("tomllib", "tree_sitter", "watchdog", "yaml", "zoneinfo"),
    *("autoloop.loop.commands", "autoloop.loop.controller", "autoloop.loop.driver"),
    *("autoloop.loop.verification", "autoloop.proof.check_run", "autoloop.proof.replay"),
    *("autoloop.run", "autoloop.session"),
)
PLAN_READER = "autoloop.modes.plan.reading.markdown"


def loaded_by(code, line, folder):
    command = [sys.executable, "-c", code, *line.split()]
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


@pytest.mark.parametrize("command", ["status", "diff --stat", "report"])
def test_a_plain_loop_that_has_ended_is_shown_with_few_modules(chat, command):
    chat.start()
    chat.reply(DONE)
    modules = loaded_by(RUN_A_COMMAND, command, chat.root)
    assert "autoloop.report.mode" in modules
    assert {*modules} & {*NOT_FOR_LOOKING, "psutil", "autoloop.modes"} == set()


@pytest.mark.parametrize("command", ["status", "diff --stat", "report"])
def test_a_running_plan_is_shown_with_few_modules(chat, command):
    plans.begin(chat)
    plans.do(chat, "cart.py")
    chat.idle(1)  # the state file catches up with the message
    modules = loaded_by(RUN_A_COMMAND, command, chat.root)
    assert {*modules} & {*NOT_FOR_LOOKING} == set()
    assert (PLAN_READER in modules) == (command == "report")


def test_the_report_calls_git_no_more_often_for_more_tasks(chat, autoloop):
    def calls_of_git():
        with patch.object(git, "start", wraps=git.start) as start:
            autoloop("report")
        return start.call_count

    plans.begin(chat)
    plans.do(chat, "cart.py")
    after_one_task = calls_of_git()
    plans.do(chat, "checkout.py")
    assert calls_of_git() == after_one_task > 0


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
