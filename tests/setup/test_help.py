"""The help, and completion in a real shell."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from autoloop import bundle
from autoloop.cli.main import main
from autoloop.core.settings import GROUPS, OPTIONS


def test_each_flag_is_in_one_group_and_the_everyday_ones_come_first():
    grouped = [flag for group in GROUPS.values() for flag in group]
    assert sorted(grouped) == sorted(setting.flags[0] for setting in OPTIONS.values())
    for text in (bundle.help_text(), CliRunner().invoke(main, ["run", "--help"]).output):
        assert (
            text.index("Everyday:")
            < text.index("--check ")
            < text.index("Proof:")
            < text.index("--pin")
        )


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
