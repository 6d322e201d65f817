"""A check that this machine's shell can't run is refused at the start."""

import shutil

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.proof import checks, shell


def validate(root, line):
    checks.validate(root, [Check(line)])


@pytest.mark.parametrize(
    "line",
    [
        "make test |& tee log",
        "make test &>> log",
        'out=$(make test |& tee log); echo "$out"',
        "eval 'make test |& tee log'",
    ],
)
def test_syntax_that_an_older_shell_lacks_is_refused(tmp_path, monkeypatch, line):
    validate(tmp_path, line)
    # It answers as bash 3.2 does.
    older = tmp_path / "bash"
    older.write_text(
        '#!/bin/sh\ncase "$*" in *"&>>"*|*"|&"*) echo "syntax error" >&2; exit 2;; esac\n'
    )
    older.chmod(0o755)
    monkeypatch.setattr(shell, "system_shell", lambda: shell.Shell("bash", str(older)))
    with pytest.raises(UsageError, match=r"can't be run by .*syntax error.*newer bash"):
        validate(tmp_path, line)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("shopt -s future; pytest", "invalid shell option"),
        ("set -o future; pytest", "invalid option"),
        ("declare -Z names; pytest", "invalid option"),
        ("pytest & wait -Z", "invalid option"),
        ("bash -c 'shopt -s future; pytest'", "invalid shell option"),
        ("if [[ -f a b ]]; then pytest; fi", "can't be r"),
    ],
)
def test_what_the_real_bash_does_not_know_is_refused(tmp_path, line, words):
    with pytest.raises(UsageError, match=words):
        validate(tmp_path, line)


@pytest.mark.parametrize(
    "line",
    [
        "shopt -s future || true; pytest",
        'set -o "$MODE"; pytest ${NAME:-a} ${OTHER:?invalid option}',
        "touch ran; echo $(touch ran) ${A:-$(touch ran)}; declare -x B=$(touch ran); pytest",
    ],
)
def test_asking_the_shell_runs_nothing_and_refuses_nothing_that_may_work(
    tmp_path, monkeypatch, line
):
    monkeypatch.chdir(tmp_path)
    validate(tmp_path, line)
    assert not (tmp_path / "ran").exists()
