import hashlib
import itertools
import os
import secrets
import subprocess
import sys
from types import SimpleNamespace

import pytest

from autoloop.core.evidence import Check
from autoloop.core.loop import Loop
from autoloop.proof import checks, shell
from autoloop.proof.check_run import CheckRun
from autoloop.proof.output import gist, useful_end
from autoloop.system import command
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.system.process import stop_tree
from tests.support import has_written, is_running, until

# A child, an orphan, and a daemon that has left the process group and ignores SIGTERM.
FAMILY = (
    "sh -c 'echo $$ > child; exec sleep 600' & "
    "(sh -c 'echo $$ > orphan; exec env -i sleep 600' &); "
    "(setsid sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 600' &); "
    "until test -s child -a -s orphan -a -s daemon; do sleep 0.01; done; "
)
MEMBERS = ("child", "orphan", "daemon")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("autoloop.system.process._STOP_SECONDS", 0.2)
    return lambda check, seconds=60, **more: checks.run(
        check, CommandOptions(tmp_path, seconds, **more)
    )


def survivors(folder):
    return [name for name in MEMBERS if is_running(folder / name)]


def test_a_time_out_ends_all_that_the_check_started(run, tmp_path, monkeypatch):
    # The time runs out as soon as they have all started, even if that is before it is first read.
    later = itertools.count(3, 3)
    clock = SimpleNamespace(awake=lambda: next(later) if (tmp_path / "ready").exists() else 0)
    monkeypatch.setattr(command, "clock", clock)
    result = run(Check(f"{FAMILY} echo so far; touch ready; wait"), seconds=2)
    assert result.failure == "timed out after 2s"
    assert result.output == "so far"
    until(lambda: survivors(tmp_path) == [], seconds=10)


def test_calling_it_off_does_too(run, tmp_path):
    with pytest.raises(CalledOffError):
        run(Check(f"{FAMILY} touch ready; wait"), is_called_off=(tmp_path / "ready").exists)
    until(lambda: survivors(tmp_path) == [], seconds=10)


def test_a_check_that_ends_is_not_held_up_by_its_daemon_and_leaves_no_job(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(command, "_DRAIN_SECONDS", 0.05)
    try:
        assert run(Check(FAMILY)).failure == ""
        until(lambda: survivors(tmp_path) == ["daemon"], seconds=10)
    finally:
        stop_tree(int((tmp_path / "daemon").read_text()))


def test_what_a_killed_process_left_running_is_ended_by_its_mark(tmp_path):
    program = (
        "import pathlib; from autoloop.system.command import CommandOptions, run; "
        "options = CommandOptions(pathlib.Path.cwd(), 60, sys.argv[1]); "
        "run('echo $$ > pid; exec sleep 600', options, apart=0)"
    )
    mark = secrets.token_hex()
    pid = tmp_path / "pid"
    runner = subprocess.Popen([sys.executable, "-c", f"import sys; {program}", mark], cwd=tmp_path)
    until(lambda: has_written(pid))
    command.end_leftovers(mark)
    runner.kill()
    runner.wait()
    command.end_leftovers(mark[:-1])
    assert is_running(pid)
    command.end_leftovers(mark)
    assert not is_running(pid)


def test_it_gets_no_input_and_none_of_the_hosts_credentials(run, monkeypatch, tmp_path):
    for name in ("OPENCODE_SERVER_PASSWORD", "OPENCODE_PASSWORD", "OPENCODE_CONFIG_CONTENT"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("MY_SETTING", "mine")
    assert run(Check("cat; env > seen; pwd", equals=str(tmp_path))).failure == ""
    seen = (tmp_path / "seen").read_text()
    assert "=secret" not in seen
    assert "MY_SETTING=mine" in seen


def test_a_flood_of_output_is_bounded_and_its_end_kept(tmp_path):
    flood = "yes | head -c 30000000; printf 'the end \\377'"
    ended = command.run(flood, CommandOptions(tmp_path, 60), apart=False)
    assert len(ended.stdout) <= command.KEPT_BYTES
    assert ended.stdout.endswith("y\nthe end \ufffd")


@pytest.mark.parametrize(
    ("printing", "failure"),
    [
        ("printf ' 3\\r\\n'; echo warning >&2", ""),
        ("echo 13", "printed '13', not '3'"),
        ("echo FAIL; echo 3", "printed 'FAIL 3', not '3'"),
        ("echo 3 >&2", "printed '', not '3'"),
        ("echo 3; exit 2", "exit 2"),
        ("echo 3; kill -9 $$", "killed by signal 9"),
    ],
)
def test_equals_is_about_all_of_standard_output(run, printing, failure):
    assert run(Check(printing, equals="3")).failure == failure


def test_a_script_gets_its_arguments_with_no_shell(run, tmp_path):
    (tmp_path / "a b.py").write_text("import sys; print(sys.argv[1])")
    argument = "$(touch ran); * 'x'"
    assert run(Check(script="a b.py", args=(argument,), equals=argument)).failure == ""
    script = tmp_path / "tool"
    script.write_text(f"#!{sys.executable}\nprint(1)")
    assert run(Check(script="tool")).is_missing
    script.chmod(0o755)
    assert run(Check(script="tool", equals="1")).failure == ""


def test_file_checks(run, tmp_path, tmp_path_factory):
    content = b"\xef\xbb\xbfone\r\ntwo\xff"
    (tmp_path / "a").write_bytes(content)
    outside = tmp_path_factory.mktemp("outside") / "b"
    outside.write_text("one")
    (tmp_path / "link").symlink_to(outside)
    os.mkfifo(tmp_path / "pipe")
    right = hashlib.sha256(content).hexdigest()
    cases = {
        Check(file="a", contains="one\ntwo", sha256=right): "",
        Check(file="a", contains="three"): "does not contain 'three'",
        Check(file="a", sha256="0" * 64): f"has the sha256 {right}",
        Check(file="b"): "does not exist",
        Check(file="pipe", contains="x"): "is not a file",
        Check(file="link"): "leads outside the project",
    }
    assert {check: run(check).failure for check in cases} == cases


@pytest.mark.parametrize(("first", "outcomes"), [("false", ["exit 1"]), ("true", ["", "exit 4"])])
def test_a_review_runs_last_and_only_if_all_else_passes(tmp_path, first, outcomes):
    listed = [Check("exit 4", review=True), Check(first)]
    results = CheckRun(tmp_path, Loop("", checks=tuple(listed))).run(lambda: False).results
    assert [result.failure for result in results] == outcomes


def test_a_fallback_or_a_quoted_complaint_is_no_missing_program(run):
    assert run(Check("no-such-tool --version || test -d .")).failure == ""
    assert run(Check("echo 'test: not found'; test a")).failure == ""


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("./verify.sh --fast", ["verify.sh"]),
        ("CI=1 timeout 5m python3 -u -W error 'my check.py' app.py", ["my check.py"]),
        ("make&&sh a.sh|tee log; cd web && node b.js", ["a.sh", "web/b.js"]),
        ("uv run python tools/v.py", ["tools/v.py"]),
        ("bash -c './a.sh && ruby b.rb'", ["a.sh", "b.rb"]),
        ("python -m pytest tests/test_a.py", []),
        ("pytest tests/test_a.py src/a.py", []),
        ("node --test a.test.js", []),
        ("grep -q 'x; ./y' src/a.py", []),
    ],
)
def test_the_scripts_that_a_command_runs_directly(line, scripts):
    assert shell.scripts(line) == scripts


def test_the_useful_end_keeps_a_failure_that_a_table_would_push_out():
    table = "".join(f"src/file{number}.py    100%\n" for number in range(500))
    printed = f"10%\r99%\r\n\x1b[31mFAILED test_a - expected 3 got 2\x1b[0m\n{table}1 failed\x07\n"
    kept = useful_end(printed)
    assert kept.startswith("FAILED test_a - expected 3 got 2\n…\n")
    assert kept.endswith("100%\n1 failed")
    assert len(kept) < 2500
    assert gist(kept) == "FAILED test_a - expected 3 got 2"
    assert useful_end("10%\r99%\r\n") == "99%"


def test_the_gist_leaves_out_the_rules_of_a_heading():
    assert gist("…____ ERROR collecting a.py ______\n1 error") == "ERROR collecting a.py"


def test_a_long_line_keeps_its_end():
    assert useful_end("It went " + "x" * 1000 + " wrong").endswith("x wrong")
