import time

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.core.turn import Call
from autoloop.core.values import check_as_mapping, read_check
from autoloop.core.writing_calls import may_write_state_file
from autoloop.proof import checks, pins, shell
from autoloop.system.command import CommandOptions
from tests.support import STATE_FILE

CMD = shell.Shell("cmd")


@pytest.mark.parametrize(
    "command",
    [
        "uv run v.py",
        "uv run --with pytest python v.py",
        "conda run -n env python v.py",
        "bundle exec ruby v.py",
        "timeout -s KILL 60 ./v.py",
        "bash -euo pipefail v.py",
        "bash -lc './v.py --all'",
        "(cd web && npm test) && ./v.py",
        "cd web && npm test; cd -; ./v.py",
        "pushd web; make; popd; ./v.py",
        'test "$(./v.py)" = ok',
        "./v.py>out/log 2>&1",
        "make &> out/log; ./v.py",
        '"$PWD/v.py"',
        "sh < v.py",
        "# don't skip this\nsh v.py",
        "echo 'größe ✓ 🙂' && ./v.py # naïve",
        "make\r\n./v.py\r\n",
        "python \\\n  v.py",
        "./v\\\n.py",
        "# a comment \\\n./v.py",
        "a | b | c\n./v.py && d",
        "a | b | c # why\n./v.py > log",
        "make\n\\./v.py",
        "echo `date` `./v.py`",
        "cat <<END; ./v.py\nit's ./other.sh\nEND",
        'cat <<END\n"$(./v.py)"\nEND',
        "bash <<'END'\n./v.py\nEND",
        "test a == b || ./v.py",
        "python 2>&1 v.py",
        "time (./v.py)",
        "S=v.py; python $S",
        "${PYTHON:-python3} v.py",
        "for s in v.py; do python $s; done",
        "check() { ./v.py; }; check",
        "git ls-files | xargs -n 1 ./v.py",
        "find . -exec ./v.py {} +",
        "eval './v.py --all'",
        "cat v.py | sh",
        "diff expected <(./v.py)",
    ],
)
def test_the_script_that_a_command_runs_is_found(command):
    assert shell.scripts(command) == ["v.py"]


@pytest.mark.parametrize(
    "command", ["uv run pytest t/v.py", "python -m pytest t/v.py", "make >> ./log", "grep a 't/v'"]
)
def test_a_file_that_it_only_names_is_not(command):
    assert shell.scripts(command) == []


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        (r"python tools\v.py 2>NUL", ["tools/v.py"]),
        (r'cd web && "%CD%\my tools\v.cmd" %FLAGS%', ["web/my tools/v.cmd"]),
        (r"set PYTHONPATH=src;lib&& py tools\v.py", ["tools/v.py"]),
        (r"if not exist out\a.txt (exit /b 1) else (call tools\v.bat)", ["tools/v.bat"]),
        (r"tools\v.cmd > out && type out | findstr ok", ["tools/v.cmd"]),
        (r"cmd /c tools\v", ["tools/v", "tools/v.bat", "tools/v.cmd"]),
        (r'python tools\v.py "a; b" it' + "'s ^& $x", ["tools/v.py"]),
    ],
)
def test_cmd_gets_a_check_as_it_was_written(line, scripts):
    assert shell.prepare(line, CMD, is_output_judged=False).command == line
    assert [path for path in shell.scripts(line, CMD) if "/" in path] == scripts


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("pytest; ruff check", "with &&"),
        ("echo start;pytest", "with &&"),
        ("pytest & echo done", "with &&"),
        ("pytest\nruff check", "with &&"),
        ("pytest &> log", "> file 2>&1"),
        ("pytest | more", "leave out a pipe"),
        ("sbt test | findstr ok", "leave out a pipe"),
        ("pytest || exit /b 0", "can't fail"),
        ("for %f in (*.py) do pytest %f", "to a script"),
    ],
)
def test_what_would_pass_wrongly_in_cmd_is_refused(line, fix):
    with pytest.raises(shell.UnfitError, match=fix):
        shell.prepare(line, CMD, is_output_judged=False)


def test_an_unreadable_check_is_given_a_fix_whatever_its_own_text_has():
    with pytest.raises(shell.UnfitError, match="Correct it, or move it to a script"):
        shell.prepare("; && ruff check . && pytest", shell.Shell("sh"), is_output_judged=False)


@pytest.mark.parametrize(
    "line",
    [
        "( " * 5000 + "a" + " )" * 5000,
        "$(" * 3000 + "a" + ")" * 3000,
        "a " * 10**6,
        "`a` " * 2000,
        "a && " * 5000 + "a",
    ],
    ids=len,
)
def test_a_huge_check_is_refused_quickly(tmp_path, line):
    started = time.process_time()
    with pytest.raises(UsageError, match="can't be read"):
        checks.validate(tmp_path, [Check(line)])
    assert time.process_time() - started < 10


def test_what_is_not_parsed_is_never_left_unpinned(tmp_path):
    with pytest.raises(UsageError, match="can't be read"):
        pins.take(tmp_path, [], [Check("./a.sh 'open")], {})


def test_a_check_runs_and_is_pinned_in_its_folder(tmp_path):
    web = tmp_path / "packages/web"
    web.mkdir(parents=True)
    (tmp_path / "v.sh").write_text("exit 0")
    (web / "v.sh").write_text("exit 3")
    check = read_check({"command": "sh v.sh", "folder": "./packages/web/"})
    assert check_as_mapping(check) == {"command": "sh v.sh", "folder": "packages/web"}
    assert str(check) == "`sh v.sh` (in packages/web)"
    assert list(pins.take(tmp_path, [], [check], {})) == ["packages/web/v.sh"]
    assert checks.run(check, CommandOptions(tmp_path, 60)).failure == "exit 3"
    web.rename(tmp_path / "moved")
    assert (
        checks.run(check, CommandOptions(tmp_path, 60)).failure == "its folder packages/web is gone"
    )
    with pytest.raises(UsageError, match="no folder packages/web"):
        checks.validate(tmp_path, [check])
    web.symlink_to(tmp_path.parent)
    assert checks.run(check, CommandOptions(tmp_path, 60)).failure == "leads outside the project"


@pytest.mark.parametrize(
    "item",
    [*({"command": "a", "folder": f} for f in ("..", "/x", "C:/x")), {"file": "a", "folder": "b"}],
)
def test_a_folder_is_for_a_command_and_inside_the_project(item):
    with pytest.raises(ValueError, match="folder"):
        read_check(item)


@pytest.mark.parametrize(
    ("given", "writes"),
    [
        (f"grep -E 'max|task; x' {STATE_FILE}", False),
        (f"(cat {STATE_FILE}) >/dev/null 2>&1", False),
        (f"cat a | cat | cat\nrm {STATE_FILE} && ls", True),
        (f"{{ echo a; }} > {STATE_FILE}", True),
        (f"echo `rm {STATE_FILE}`", True),
        (f"cat <<END > {STATE_FILE}\nmax: 9\nEND", True),
        (f"cat '{STATE_FILE}", True),
    ],
)
def test_the_agents_commands_are_read_by_the_same_parser(given, writes):
    assert may_write_state_file(Call("tool", given)) is writes
