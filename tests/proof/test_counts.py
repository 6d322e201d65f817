"""A score that counts a tool's findings. A tool that crashes has not found none."""

from dataclasses import replace

import pytest

from autoloop.core.evidence import Check
from autoloop.modes.score import measure as scores
from autoloop.modes.score import score_command
from autoloop.modes.score.score_command import NoScoreError
from autoloop.modes.score.state import Scoring
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints.take import checkpoint
from tests.proof.replaying import Project

TWO_ERRORS = "echo 'a: error TS1'; echo 'b: error TS2'; exit 2"
COUNTS = [
    "sh tool 2>&1 | grep -c 'error TS'",
    "sh tool | grep 'error TS' | wc -l | tr -d ' '",
    "sh tool 2>&1 | grep -c 'error TS' || true",
    "n=$(cd . && sh tool 2>&1 | grep -c 'error TS')\necho $n",
]


def measure(folder, scoring, tool):
    (folder / "tool").write_text(tool)
    return score_command.run(scoring, CommandOptions(folder, 30))


def after_baseline(folder, line, tool=TWO_ERRORS):
    scoring = Scoring(Check(line), 1)
    first = measure(folder, scoring, tool)
    return replace(scoring, best=(first.reading.number,), findings_code=first.findings_code)


@pytest.mark.parametrize("line", [*COUNTS, "sh tool 2>&1 | wc -l"])
def test_findings_are_counted_whatever_the_tools_exit_code(tmp_path, line):
    scoring = after_baseline(tmp_path, line)
    assert scoring.best == (2,)
    assert measure(tmp_path, scoring, "echo 'a: error TS1'; exit 2").reading.number == 1
    assert measure(tmp_path, scoring, "exit 0").reading.number == 0


@pytest.mark.parametrize("line", COUNTS)
@pytest.mark.parametrize(
    "crash",
    [
        "exit 2",
        "echo 'Out of memory' >&2; exit 2",
        "echo 'Usage: tool FILE'; exit 1",
        "absent-program",
        "echo 'a: error TS1'; kill -9 $$",
    ],
)
def test_a_crash_gives_no_score(tmp_path, line, crash):
    with pytest.raises(NoScoreError, match="failed with exit"):
        measure(tmp_path, after_baseline(tmp_path, line), crash)
    with pytest.raises(NoScoreError, match="failed with exit"):
        after_baseline(tmp_path, line, crash)


def test_the_message_of_a_crash_is_no_baseline(tmp_path):
    with pytest.raises(NoScoreError, match="exit 2"):
        after_baseline(tmp_path, "sh tool 2>&1 | wc -l", "echo 'Bad option' >&2; exit 2")


def test_fewer_findings_with_a_new_exit_code_are_no_gain(tmp_path):
    scoring = after_baseline(
        tmp_path, "sh tool 2>&1 | grep -c warning", "echo warning; echo warning"
    )
    with pytest.raises(NoScoreError, match="exit 101"):
        measure(tmp_path, scoring, "echo warning; echo 'could not compile'; exit 101")


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 2), (20, 16)])
def test_one_kind_of_finding_can_reach_zero_while_others_stay(tmp_path, before, after):
    scoring = after_baseline(tmp_path, "sh tool 2>&1 | grep -c F401", f"echo F401; exit {before}")
    assert measure(tmp_path, scoring, f"echo E501; exit {after}").reading.number == 0


@pytest.mark.parametrize(
    "line", ["grep -c TODO tool", "ls | xargs grep TODO | wc -l", "{ sh tool || true; } | wc -l"]
)
def test_a_search_that_finds_nothing_or_a_waived_failure_counts_zero(tmp_path, line):
    assert after_baseline(tmp_path, line, "exit 3").best == (0,)


@pytest.mark.parametrize(("line", "is_bent"), [("time wibble", True), ("ruff . | wc -l", False)])
def test_a_test_is_part_of_the_measurement_unless_the_score_only_reads_it(tmp_path, line, is_bent):
    project = Project(tmp_path, {"test_a.py": "def test_a():\n    assert slow()\n"}).begin()
    project.write({"test_a.py": ("slow()", "True")})
    work = scores.TryWork(project.store, "try", ((project.start, checkpoint(project.store)),), ())
    scoring = Scoring(Check(line), 1, best=(0,))
    _, tried = scores.measure_try(scoring, work, CommandOptions(project.root, 30), pytest.fail)
    assert tried.fault.startswith("it bends the measurement") == is_bent
