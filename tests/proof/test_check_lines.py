"""Check lines as projects write them, each run against a suite that fails and one that passes."""

import os
import re

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.proof import checks, pins, shell
from autoloop.system.command import CommandOptions

pytestmark = pytest.mark.slow

# It fills a pipe, so that a reader which leaves early cuts it off.
SUITE = """#!/bin/sh
test -z "$LONG" || seq 100000 || exit
if test -f broken; then echo "1 failed, 2 passed"; exit 1; fi
echo "3 passed, all good"
"""
PROGRAMS = {
    **dict.fromkeys(("pytest", "npm", "go", "cargo", "make", "suite", "hatch"), SUITE),
    **dict.fromkeys(("pkill", "gmake", "cleanup", "pg_isready"), "#!/bin/sh\nexit 1\n"),
    **dict.fromkeys(("tap-spec", "prettify"), "#!/bin/sh\ncat\n"),
    "ruff": "#!/bin/sh\n",
    # On broken code they crash before they have printed a finding.
    **dict.fromkeys(
        ("gofmt", "mypy", "git", "lister"),
        "#!/bin/sh\ntest ! -f broken || { echo bad >&2; exit 2; }\n",
    ),
    # It always has a finding, and says so by its exit code.
    "flake8": "#!/bin/sh\necho E501; test ! -f broken || echo F401; exit 1\n",
    "lint": '#!/bin/sh\ntest ! -f broken || test "$1" != a.txt\n',
    **dict.fromkeys(("server", "app"), "#!/bin/sh\nexec sleep 600\n"),
    "finder": '#!/bin/sh\nexec grep "$@"\n',
    "is-empty": '#!/bin/sh\ntest -z "$1"\n',
    "docker": '#!/bin/sh\nshift 2\nexec "$@"\n',
}

# Each fails with the failing suite and passes with the passing one, in any shell.
JUDGED = [
    "pytest -q",
    "ruff check . && pytest",
    "CI=1 npm test -- --reporter=dot",
    "go test ./... > log 2>&1",
    "pytest # don't skip this",
    "pytest \\\n  -q",
    "pytest\r\nruff check .\r\n",
    "echo 'größe ✓ 🙂'; pytest; echo 'é'",
    # A statement that is not the last.
    "pytest; ruff check .",
    "pytest; echo done",
    "pytest; exit 0",
    "pytest; true",
    "pytest; rm x || true",
    'pytest; echo "exit code: $?"',
    "pytest; rc=$?; echo $rc",
    "pytest && echo ok\necho end",
    "ruff check . && pytest && echo ok; echo end",
    "! grep TODO a.txt\necho end",
    "! grep -q TODO a.txt; ruff check .",
    "test ! -f broken && echo ok\nruff check .",
    "[ ! -f broken ] && [ -f a.txt ]; ruff check .",
    "(pytest; echo done)",
    "(set -e; pytest; echo a); echo b",
    "(exec pytest); echo done",
    "t() { pytest || exit 1; }; (t); echo done",
    "if ! { pytest; echo a; }; then exit 1; fi",
    "! { pytest && false; } && pytest; echo done",
    "if true; then { pytest; echo a; } fi",
    "mkdir -p out && pytest; echo done",
    "echo $(pytest)\necho done",
    "(cd . && pytest); echo done",
    "(pytest || exit 2); echo done",
    "{ pytest; echo done; } > log",
    "{ pytest; echo done; } || exit 1",
    'for f in *.txt; do lint "$f"; done',
    "for f in *.txt\ndo\n  lint $f && echo ok\ndone",
    "ls *.txt | while read f; do lint $f; done",
    "ls *.txt | while read f; do lint $f || exit 1; done; echo done",
    "if [ -f a.txt ]; then pytest; echo done; fi",
    "if pytest; then ruff check .; fi",
    "if pytest; then ruff check . || exit 1; fi",
    "ok=0; if pytest | tee log; then ok=1; fi; [ $ok = 1 ]",
    "rc=0; if pytest | grep -q failed; then rc=1; fi; exit $rc",
    "case x in x) pytest; echo done;; esac",
    "t() { pytest; echo done; }; t",
    "t() { pytest || return 1; }; t; echo done",
    "bash -c 'pytest; echo done'",
    'D=.; sh -c "cd $D; pytest | cat"',
    "bash -c \"sh -c 'pytest; echo a'; echo b\"",
    "ls *.txt | xargs -n 1 sh -c 'lint $0; echo done'",
    "docker run image sh -c 'pytest; echo done'",
    "sh <<END\npytest\necho done\nEND",
    "eval 'pytest; echo done'",
    'out=$(pytest); echo "$out"',
    "out=`pytest | cat`; echo $out",
    "export out=$(pytest); ruff check .",
    "echo $(pytest)",
    "pytest & ruff check . & wait",
    "trap 'exit 0' EXIT; pytest",
    "cat a.txt | sort | uniq\npytest && echo ok\necho end",
    "set +e; pytest; echo done",
    "set +e; pg_isready; pytest; ruff check",
    "test ! -f broken || rm a.txt; test -f a.txt && ruff check; ruff check",
    # An exit code that is looked at, and reaches no failing exit.
    'pytest\necho "rc=$?" >> log\nruff check',
    "pytest\nif [ $? -ne 0 ]; then echo FAILED; fi\nruff check",
    "pytest; if [ $? -ne 0 ]; then echo failed; fi",
    'pytest > log 2>&1; echo "EXIT: $?" >> log; tail log',
    'suite; echo "exit=$?" | tee log',
    "pytest; [ $? -eq 0 ] && echo PASS || echo FAIL",
    "pytest; if [ $? -eq 0 ]; then ruff check; fi",
    "pytest; rc=$?; if [ $rc -ne 0 ]; then echo failed; fi; ruff check",
    # Pipes.
    "suite | grep passed",
    "pytest | xargs -n 1 basename",
    "ls | grep absent | xargs -r ruff check; pytest",
    "pytest | tee log",
    "pytest 2>&1 | tee log && true",
    "ruff check . && pytest 2>&1 | tee log",
    "(pytest | tail)",
    "(pytest | /usr/bin/tail -5)",
    "LONG=1 pytest | head -3; echo done",
    "LONG=1 suite | sed 1q",
    "set -e; pytest | cat",
    "npm test | tap-spec",
    "suite | prettify",
    "go test ./... | grep -v 'no test files'",
    "pytest | grep -E 'passed|failed'",
    "suite | grep -E 'passed|failed' | sort",
    "pytest | grep passed",
    "cargo test | awk '{print $1}' | sort | wc -l",
    "pytest | while read line; do echo $line; done",
    "pytest | tee log || exit 1",
    "pytest | tee log; test $? -eq 0",
    "if ! pytest | tee log; then exit 1; fi",
    "suite | grep good | tee log",
    "pytest <<END | cat\nit's input\nEND",
    # Nothing is found, because the tool has crashed.
    'test -z "$(gofmt -l .)"',
    "test -z $(gofmt -l .)",
    'test -z "`gofmt -l .`"',
    'set -eu; test -z "$(git status --porcelain)"',
    'ruff check\n[ "$(gofmt -l . | wc -l)" -eq 0 ]\necho end',
    '[ "$(mypy . | grep -c error)" = 0 ]',
    '[ -z "$(gofmt -l .)" ] || { echo unformatted; exit 1; }',
    '[ -n "$(gofmt -l .)" ] && exit 1; ruff check',
    'if [ -n "$(gofmt -l . | grep -v vendor)" ]; then gofmt -d .; exit 1; fi',
    'rc=0; if [ -n "$(gofmt -l .)" ]; then rc=1; fi; exit $rc',
    '(cd . && test -z "$(gofmt -l .)") || exit 1',
    "sh -c 'test -z \"$(gofmt -l .)\"'",
    'test -z "$(ls *.txt | xargs -n 1 gofmt -l)"',
    "! ls *.txt | xargs gofmt -l | grep .",
    "! gofmt -l . | grep .",
    "! gofmt -l . | read name",
    "gofmt -l . | (! read name)",
    "gofmt -l . | wc -l | grep -q 0",
    "if mypy . | grep error; then exit 1; fi",
    "git ls-files | xargs ruff check",
    'test -z "$(lister)"',
    'test -z "$(cd . && lister)"',
    'is-empty "$(lister)"',
    "! lister | finder .",
    "! (cd . && lister) | grep .",
    'for f in $(lister); do ruff check "$f"; done',
    'case "$(lister)" in ?*) exit 1;; esac',
    'n=$(mypy . 2>&1 | grep -c error); [ "$n" -eq 0 ]',
    # A tool that did print is judged by that.
    """test "$(sh -c 'printf "a\\0b"' | wc -c)" -eq 3; pytest""",
    "! flake8 | grep F401",
    '[ "$(flake8 | wc -l)" -le 1 ]',
    'test "$(flake8)" = E501',
    "flake8 | wc -l | grep -q 1",
    "docker run image bash -c 'cd .; ! pytest | grep failed'",
    # What the author has dealt with.
    "gmake; [ $? -eq 1 ] && pytest",
    "gmake\n[ $? -eq 1 ]\npytest",
    "pytest; rc=$?; cleanup; exit $rc",
    "pytest\nif [ $? -ne 0 ]; then exit 1; fi",
    "set +e; pg_isready; set -e; pytest",
    "rm x || true; pytest",
    "rm x; mkdir bin; pytest",
    "gmake || make",
    "pytest || true; ruff check; suite",
    "pytest || npm test",
    "make || gmake",
    "gmake test; if [ $? -ne 0 ]; then make test; fi",
    "pytest || [ $? -eq 5 ]",
    "pytest || [ $? -eq 5 ] && echo fine && exit 0",
    "pytest || [ $? -eq 5 ] && echo fine; ruff check",
    "pytest || [ $? -eq 5 ] && ruff check",
    "pytest || [ $? -eq 5 ] && exit 0; exit 1",
    "pytest || { [ $? -eq 5 ] && echo fine; }",
    "suite || suite --again",
    "git fetch || echo offline; pg_isready || echo down; pytest",
    "app & pid=$!; pytest; kill $pid",
    "trap 'kill $(jobs -p)' EXIT; app & pytest",
    "app & pytest; pkill app; true",
    "app || true & pytest",
    "sh -c 'cat absent' || echo none; pytest",
    "die() { exit 1; }; pytest || die; ruff check",
    "pytest || touch bad; test ! -f bad && ruff check || { rm bad; exit 1; }",
    "n=0; pytest || n=$((n+1)); [ $n -eq 0 ]",
    "ok=0; pytest && ok=1; [ $ok = 1 ]",
    "gmake; rc=$?; if [ $rc -ne 1 ]; then exit 1; fi; pytest",
    "gmake; if [ $? -ne 0 ]; then make; fi",
    "pytest; pg_isready; [ $? -ne 0 ] && echo down",
    "pytest; ! gmake",
    "for i in 1 2; do pytest && exit 0 || sleep 0; done; exit 1",
    "n=0; until pytest; do n=$((n+1)); [ $n -lt 2 ] || exit 1; done",
    "if pytest; then echo PASS; else echo FAIL; exit 1; fi",
    "command -v mypy-absent && mypy-absent && gmake lint; pytest",
    r"find . -name '*.pyc' -exec rm {} \; && pytest",
    "server & pid=$!; pytest & wait $!; kill $pid",
    "pytest || { echo failed; exit 1; }",
    "rc=0; pytest || rc=1; ruff check . || rc=1; exit $rc",
    "[ -f .env ] && . ./.env; pytest",
    "[ -f .env ] && . ./.env\npytest",
    "command -v absent >/dev/null && absent; pytest",
    "grep -q TODO a.txt && exit 1; exit 0",
    "pytest && exit 0; exit 1",
    "if grep -q TODO a.txt; then echo found; exit 1; fi",
    "pkill server; pytest",
    "pkill server && sleep 0; pytest",
    "server & pytest",
    "npm run build && server & pytest",
    "npm run build:watch & pytest",
    "trap 'exit $rc' EXIT; rc=0; pytest || rc=1",
    "server & pid=$!; pytest; kill $pid; wait",
    "for i in 1 2; do pytest && break; done",
    "for i in 1 2; do pg_isready && break; sleep 0; done; pytest",
    "suite | grep -q good",
    "{ suite; exit 4; } | grep -q good",
    "! suite | grep failed",
    '[ "$(grep -c TODO a.txt)" = 0 ]',
    'n=$(grep -c TODO a.txt); [ "$n" = 0 ]',
    'n=$(grep TODO a.txt | wc -l); [ "$n" -eq 0 ]',
    'test -z "$(grep -l TODO a.txt)"',
    "yes | pytest",
    "id=$(tr -dc a-z < /dev/urandom | head -c 4); pytest",
    "ls *.txt | xargs -n 1 lint",
    "suite | awk '/failed/ {exit 1}'",
    "cat > config <<'END'\n$(not run) | it's\nEND\npytest",
]
# The same in bash, and refused where there is none.
BASH_ONLY = [
    "pytest &> log",
    "pytest |& tee log",
    "[[ ! -f broken && -f a.txt ]]; echo done",
    "set -euo pipefail; pytest | tee log",
    "pytest | tee log; exit ${PIPESTATUS[0]}",
    "diff <(suite) <(echo '3 passed, all good')",
    "args=(-q -x); pytest ${args[@]}",
    "[ -f .env ] && source .env; pytest",
    'grep -q good <<< "$(suite)"',
    "n=0; ((n++)); pytest",
    "n=0; pytest || ((++n)); exit $n",
    "cat <(pytest)",
    "diff -u <(echo -n) <(gofmt -d .)",
    "[[ -z $(git status --porcelain) ]]",
    # pipefail would turn "found" into "not found".
    "set -o pipefail; ! pytest | grep failed",
    "set -o pipefail; ! pytest | tee log | grep failed",
    "set -o pipefail; ! sh -c 'cat a.txt; seq 100000' | grep -q TODO",
    "set -o pipefail; pytest | grep failed && exit 1; echo ok",
    "set -o pipefail; ! pytest | finder failed",
    "set -eo pipefail\nif pytest | grep -q failed; then echo found; exit 1; fi",
    "set -o pipefail; die() { exit 1; }; if pytest | grep -q failed; then die; fi",
    # Where the search has to succeed, it keeps its meaning.
    "set -o pipefail; if pytest | grep -q passed; then echo ok; else exit 1; fi",
    "set -o pipefail; if ! pytest | grep -q passed; then exit 1; fi",
    "set -o pipefail; ok=0; pytest | grep -q passed && ok=1; [ $ok = 1 ]",
    "set -o pipefail; if pytest | grep -q passed; then ruff check || exit 1; else exit 1; fi",
    "function t { pytest; echo done; }; t",
]
# They could pass with a failing suite, so they are refused, and fail if they are met later.
UNSOUND = [
    "pytest || true",
    "pytest || :",
    "pytest || exit 0",
    "pytest || echo failed",
    "pytest > log || cat log",
    "pytest && echo ok || echo bad",
    "cd . && (pytest || true)",
    "ruff check . && pytest || true",
    "pytest &",
    "./test.sh & ruff check",
    "npm run build & ruff check",
    "pytest & ruff check; kill $!",
    "make || echo failed; ruff check",
    "python3 run_tests.py & ruff check",
    "pytest || git diff",
    "pytest || git status --short",
    "pytest || find . -name '*.log'",
    "pytest || ruff check",
    "pytest 2>&1 | grep FAIL",
    "npm run build 2>&1 | grep -i error",
    "./test.sh 2>&1 | grep failed",
    "while pytest; do break; done",
    "i=0; until pytest || [ $i -ge 2 ]; do i=$((i+1)); done",
    # Another command can fail, and that does not make up for it.
    "pytest || echo failed; ruff check",
    "./test.sh || echo failed; ruff check",
    "t() { pytest; }; t || echo failed; ruff check",
    "ruff check && if pytest; then echo PASS; else echo FAIL; fi",
    "ruff check && if ! pytest; then echo FAIL; fi",
    r"ruff check && find . -name '*.txt' -exec pytest {} \;",
    "for i in 1 2 3; do pytest || break; done; ruff check",
    "pytest && exit 0; ruff check",
    "pytest && ok=1; ruff check",
    "pytest || rc=1; echo $rc; ruff check",
    "pytest & ruff check .",
    # A command that is not known, or only looks like a harmless one.
    "sbt test || echo failed; ruff check",
    "flutter test & ruff check",
    "flutter test & ruff check; kill $!",
    "pkill old; suite & ruff check",
    "app & pid=$!; suite & ruff check; kill $pid",
    "pytest & ruff check & wait $!",
    "hatch test || echo failed; ruff check",
    "timeout 60 hatch fmt --check || echo failed; ruff check",
    "yarn ci || echo failed; ruff check",
    "git clang-format --diff || echo failed; ruff check",
    "python test_server.py & ruff check",
    'bash -c "cd .; $CMD" || echo failed; ruff check',
    "mvn install || echo failed; ruff check",
    "pytest -k add || echo failed; ruff check",
    "npm run test:server & ruff check",
    "docker run image pytest -k stop || echo failed; ruff check",
    "ls | xargs suite || echo failed; ruff check",
    "a() { pytest; }; b() { a; }; b || echo failed; ruff check",
    "pytest || ./notify.sh tests failed",
    "suite || lister",
    "pytest || [ $? -eq 5 ] && exit 0; ruff check",
    "pytest || [ $? -eq 5 ] && echo fine || echo failed",
    "pytest || [ $? -ne 0 ] && echo failed",
    "true || pytest",
    "exit 0; pytest",
    "if pytest; then echo ok; else echo no; fi",
    "for f in *.txt; do lint $f || echo bad; done",
    "for i in 1 2; do pytest && break; sleep 0; done",
    "bash -c 'pytest || true'",
    "t() { pytest || true; }; t",
    "grep TODO a.txt | wc -l",
    r"find . -name '*.txt' -exec lint {} \;",
    "# pytest",
    "pytest 'open",
    "pytest &&",
    "pytest; fi",
    "cat <<END\npytest",
    "! grep \u201cTODO\u201d a.txt",
]
WITHOUT_BASH = shell.Shell("sh")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for name, text in PROGRAMS.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def root(tmp_path, monkeypatch, programs):
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def no_bash(monkeypatch):
    monkeypatch.setattr(shell, "system_shell", lambda: WITHOUT_BASH)


def passes(root, line, **more):
    """With the failing suite, and with the passing one."""
    found = []
    (root / "b.txt").touch()
    for text in ("TODO", ""):
        (root / "a.txt").write_text(text)
        (root / "broken").touch() if text else (root / "broken").unlink()
        found.append(not checks.run(Check(line, **more), CommandOptions(root, 30)).failure)
    return found


def assert_refused(root, line, reason):
    with pytest.raises(UsageError, match=reason):
        checks.validate(root, [Check(line)])
    assert passes(root, line) == [False, False]


def with_line_breaks(line):
    return re.sub(r"(?<![\\;]); ", "\n", line)


def verdicts(root, line):
    checks.validate(root, [Check(line)])
    return passes(root, line)


def watched(line):
    """What decides a check besides its own exit code, or None if it is refused."""
    try:
        return shell.prepare(line, shell.system_shell(), is_output_judged=False).watched
    except shell.UnfitError:
        return None


@pytest.mark.parametrize("line", [*JUDGED, *BASH_ONLY])
def test_a_check_follows_its_suite(root, monkeypatch, line):
    assert verdicts(root, line) == [False, True]
    assert pins.take(root, [], [Check(line)], {}) == {}
    if line in JUDGED:
        monkeypatch.setattr(shell, "system_shell", lambda: WITHOUT_BASH)
        # A check to which nothing is added is just run, so only the others need another shell.
        if shell.prepare(line, WITHOUT_BASH, is_output_judged=False).command != line:
            assert passes(root, line) == [False, True], "without bash"


def test_line_breaks_give_the_same_verdict_as_semicolons(root):
    """The same parts are watched, so all that could differ is a check that stops too soon."""
    for name in ("a.txt", "b.txt"):
        (root / name).touch()
    for line in (line for line in (*JUDGED, *BASH_ONLY) if "; " in line):
        on_lines = with_line_breaks(line)
        parts = [part.replace(";", "") for part in watched(line)]
        assert [part.replace(";", "") for part in watched(on_lines)] == parts, line
        assert checks.run(Check(on_lines), CommandOptions(root, 30)).failure == "", line


def test_a_script_in_the_suites_place_is_pinned(root):
    (root / "verify.sh").write_text(SUITE)
    for line in (line for line in JUDGED if "pytest" in line):
        check = Check(line.replace("pytest", "./verify.sh"))
        assert list(pins.take(root, [], [check], {})) == ["verify.sh"], line


def test_an_unknown_command_is_treated_like_a_suite():
    # These name pytest for what it is: as the same tests that another tool runs, or before a kill.
    told_by_name = {"pytest || npm test", "pytest & ruff check; kill $!"}
    for line in sorted({*JUDGED, *BASH_ONLY, *UNSOUND} - told_by_name):
        expected = watched(line)
        renamed = expected and [part.replace("pytest", "wibble") for part in expected]
        assert watched(line.replace("pytest", "wibble")) == renamed, line


def test_line_breaks_do_not_make_an_unsound_check_sound():
    for line in UNSOUND:
        assert watched(with_line_breaks(line)) is None, line


@pytest.mark.parametrize(("code", "has_passed"), [(0, True), (5, True), (1, False)])
def test_an_exit_code_that_the_check_accepts_passes_as_in_bash(root, code, has_passed):
    (root / "test.sh").write_text(f"exit {code}")
    line = "sh test.sh || [ $? -eq 5 ] && echo fine && exit 0"
    assert verdicts(root, line) == [has_passed, has_passed]


def test_a_missing_tool_has_not_found_nothing(root):
    assert passes(root, "! absent 2>&1 | grep error || exit 1") == [False, False]


@pytest.mark.parametrize("line", BASH_ONLY)
def test_what_needs_bash_is_refused_without_it(root, no_bash, line):
    assert_refused(root, line, "needs bash")


@pytest.mark.parametrize("line", UNSOUND)
def test_an_unsound_check_is_refused_and_never_passes(root, line):
    assert_refused(root, line, "can't fail|can't be read|never waits|only a comment|only when")


def test_bash_syntax_is_not_handed_to_a_plain_sh(root, no_bash):
    assert_refused(root, "sh -c 'pytest &> log'", "Use bash -c")


@pytest.mark.parametrize("line", ["pytest | tail -5;", "LONG=1 pytest | /usr/bin/head -1"])
def test_a_check_that_cuts_its_output_is_refused_and_a_stored_one_is_judged(root, line):
    with pytest.raises(UsageError, match="Leave out the pipe"):
        checks.validate(root, [Check(line)])
    assert passes(root, line) == [False, True]


@pytest.mark.parametrize("line", ["true", "exit 0", "echo hi", "sleep 0; echo hi"])
def test_a_check_that_hides_nothing_is_accepted(root, line):
    checks.validate(root, [Check(line)])
    assert passes(root, line) == [True, True]


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("grep TODO a.txt | wc -l", "0"),
        ("grep -c TODO a.txt || true", "0"),
        ("grep -c TODO a.txt; true", "0"),
        ("grep -c TODO a.txt\ntrue", "0"),
        ("lister | wc -l", "0"),
        ("gofmt -l . | wc -l", "0"),
        ("flake8 | tail -1", "E501"),
        ("pytest > log; echo $?", "0"),
        ("pytest > log && echo ok || echo bad", "ok"),
        ("pytest > log; echo ok", "ok"),
    ],
)
def test_with_equals_the_output_decides(root, line, output):
    checks.validate(root, [Check(line, equals=output)])
    assert passes(root, line, equals=output) == [False, True]


@pytest.mark.parametrize(
    "line",
    [
        '[ -n "$(git status --porcelain)" ] && git stash; ruff check',
        'if [ -z "$(git diff)" ]; then echo clean; fi; ruff check',
        '[ -z "$(git diff)" ] || echo dirty; ruff check',
        'test -z "$(ls absent 2>/dev/null)"',
        'test -z "$(git config absent)"',
        'ruff check --label "$(git status)"',
    ],
)
def test_a_crash_that_no_verdict_rests_on_fails_nothing(root, line):
    checks.validate(root, [Check(line)])
    assert passes(root, line) == [True, True]


@pytest.mark.parametrize("line", [". .venv/bin/activate", "source .venv/bin/activate", ". ./.env"])
def test_settings_that_are_missing_fail_the_check(root, line):
    assert passes(root, f"{line}; ruff check") == [False, False]


def test_one_line_runs_to_its_end_and_names_what_failed(root):
    (root / "broken").touch()
    result = checks.run(Check("pytest -q; touch tidied"), CommandOptions(root, 30))
    assert result.failure == "exit 1"
    assert (root / "tidied").exists()
    assert result.output.endswith("pytest -q failed, with exit code 1")


@pytest.mark.parametrize("first", ["cd absent", "cd absent && true", "(cd absent; touch ran)"])
def test_several_lines_stop_at_the_first_that_fails(root, first):
    assert checks.run(Check(f"{first}\ntouch ran"), CommandOptions(root, 30)).failure
    assert not (root / "ran").exists()


def test_several_lines_keep_the_exit_code_and_name_what_failed(root):
    (root / "broken").touch()
    result = checks.run(Check("lister | tee log\ntouch ran"), CommandOptions(root, 30))
    assert result.failure == "exit 2"
    assert result.output.endswith("lister failed, with exit code 2")
    assert not (root / "ran").exists()


def test_the_scripts_of_a_loop_are_pinned(root):
    for name in ("a.sh", "b.sh"):
        (root / name).touch()
    check = Check('for t in *.sh; do sh "$t"; done')
    assert list(pins.take(root, [], [check], {})) == ["a.sh", "b.sh"]
