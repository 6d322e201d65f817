"""Reads the report as the person would, and holds it to its word."""

import json
import re
import shlex
import subprocess
from contextlib import chdir

from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.loop.wording.notices import UNPROVED_COMMIT
from tests.controller.sharing.project import CHECK, git, lines_in
from tests.controller.sharing.witness import texts

_RESTORING_NEEDS = ("deleted", "ignored-deleted", "overwritten", "ignored-overwritten")


def autoloop(run, *arguments):
    with chdir(run.project.root):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output


def report_of(run):
    return json.loads(autoloop(run, "report", "--json"))


def has_passed(done):
    """Whether autoloop says of a loop or a task that the checks pass on its commit."""
    is_checked = done["ending"] in ("verified", "nothing-broke")
    return is_checked and UNPROVED_COMMIT not in done["grounds"]


def checked_commits(run, report):
    if run.kind == "plan":
        return [task["commit"] for task in report["tasks"] if task["commit"] and has_passed(task)]
    if run.kind == "commit" and not has_passed(report["proof"]):
        return []
    if any("The checks fail on its commit" in str(need) for need in report["needs"]):
        return []
    how = ("--format=%H", "--author=autoloop", "--invert-grep", "--grep=^Revert")
    return git(run.project.root, "log", *how).stdout.split()


def assert_passes_in_a_clean_clone(run, commit):
    """A task does not answer for what was broken in someone else's commit below it.

    Nor for needing an ignored file that was there before it, as any check may need a `.env`.
    """
    clone = run.project.folder / "clone"
    if not clone.exists():
        git(run.project.folder, "clone", "-q", "--shared", "--template=", run.project.root, clone)
    failures = _failures(clone, commit)
    if failures:
        history = git(clone, "log", "--first-parent", "--format=%H %an %s", f"{commit}^").stdout
        for row in history.splitlines():
            base, author, subject = row.split(" ", 2)
            if author != "agent" or subject in run.witness.first_heads:
                break
        new = failures - _failures(clone, base)
        new -= {f"needs {text}" for text in run.witness.in_older_ignored_files}
        assert not new, f"The verified commit {commit[:7]} fails in a clone: {new}"


def _failures(clone, commit):
    git(clone, "switch", "--detach", commit).check_returncode()
    ran = subprocess.run(CHECK.split(), cwd=clone, capture_output=True, text=True)
    assert bool(ran.returncode) == bool(ran.stdout), ran.stderr
    return set(ran.stdout.splitlines())


def assert_missing_lines_come_back(run, report):
    """Those that autoloop took out, and those from before it or from a pause that were cleaned."""
    witness = run.witness
    cleaned = witness.cleaned_by_agent & (run.uncommitted_at_start | witness.written_in_pauses)
    owed = witness.taken_out | cleaned
    missing = texts(owed) - texts(lines_in(run.project.root))
    run.counts["lines to bring back"] += len(missing)
    needs = [need for need in report["needs"] if need["kind"] in _RESTORING_NEEDS]
    offers = [offer for need in needs for offer in need["commands"]]
    offers += [task["command"] for task in report["tasks"] if task["outcome"] == "set-aside"]
    offers += [one["command"] for one in report["score"]["tries"]] if report["score"] else []
    for offer in offers:
        if offer and missing:
            missing -= _brought_back_by(run, offer["command"])
    assert not missing, f"No command in the report brings back {missing}."


def _brought_back_by(run, command):
    """Where later work is in its way, it prints a second command."""
    said = autoloop(run, *shlex.split(command)[1:])
    run.witness.story.append(f"{command}\n{said}")
    found = texts(lines_in(run.project.root))
    second = re.search(r"in their place: (.*)", said)
    return found | _brought_back_by(run, second[1]) if second else found


def audit(run):
    """Raises AssertionError if the run has broken a rule. Adds its outcomes to `run.counts`."""
    assert not run.failure, run.failure
    report = report_of(run)
    run.counts.update(f"tasks {task['outcome']}" for task in report["tasks"])
    for commit in checked_commits(run, report):
        assert_passes_in_a_clean_clone(run, commit)
        run.counts["commits checked in a clone"] += 1
    assert_missing_lines_come_back(run, report)
