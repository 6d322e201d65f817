import pytest

from autoloop.verify import shell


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
    ],
)
def test_the_script_that_a_command_runs_is_found(command):
    assert shell.scripts(command) == ["v.py"]


@pytest.mark.parametrize(
    "command", ["uv run pytest t/v.py", "python -m pytest t/v.py", "make >> ./log", "grep a 't/v"]
)
def test_a_file_that_it_only_names_is_not(command):
    assert shell.scripts(command) == []


@pytest.mark.parametrize(
    ("command", "pager"),
    [
        ("pytest 2>&1 | tail -n 5", "tail"),
        ("make; pytest|tee log\n", "tee"),
        ("set -o pipefail; pytest | tee log", ""),
        ("pytest | tail -1 | grep passed", ""),
        ("grep -E 'a|cat' x", ""),
        ("test -f a || cat b", ""),
    ],
)
def test_a_pipe_that_hides_the_exit_code(command, pager):
    assert shell.masking_pager(command) == pager
