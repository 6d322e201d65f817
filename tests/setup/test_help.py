"""The help, and completion in a real shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from autoloop import bundle
from autoloop.cli.main import main
from autoloop.core.settings import GROUPS, OPTIONS


def test_each_flag_is_in_one_group():
    grouped = [flag for group in GROUPS.values() for flag in group]
    assert sorted(grouped) == sorted(setting.flags[0] for setting in OPTIONS.values())


def test_the_everyday_help_lists_eight_flags_and_says_where_the_rest_are():
    text = bundle.help_text()
    assert len(re.findall(r"^  --", text, re.M)) == 8
    assert "autoloop help run" in text


def test_the_help_of_run_lists_every_flag_and_the_everyday_ones_first():
    text = CliRunner().invoke(main, ["help", "run"]).output
    listed = re.findall(r"^  (--[\w-]+)", text, re.M)
    assert tuple(listed[:8]) == GROUPS["Everyday"]
    assert {setting.flags[0] for setting in OPTIONS.values()} <= set(listed)


def test_a_near_spelling_of_a_command_is_named():
    assert "Did you mean 'status'?" in CliRunner().invoke(main, ["stats"]).output


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", "report restore resume"),
        ("run --wo", "--worktree"),
        ("set --permissions a", "allow ask"),
    ],
)
def test_bash_completes_commands_flags_and_values(typed, offered):
    script = f"""eval "$(autoloop completion bash)"; COMP_WORDS=(autoloop {typed})
        COMP_CWORD={len(typed.split())}; _autoloop_completion autoloop; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    said = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout
    assert sorted(said.split()) == offered.split()
