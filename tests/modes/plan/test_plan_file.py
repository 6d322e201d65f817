"""A plan's file, and `autoloop plan`."""

import json
import os
import threading

import pytest
from click.testing import CliRunner

from autoloop.cli.prepare import show_plan
from autoloop.core.errors import UsageError
from autoloop.modes.plan import plan_file
from autoloop.modes.plan.reading import ticked
from autoloop.statefile import disk

TEXT = "\ufeff# Shop\r\n- [ ] T001 Pay (depends on T002)\r\n- [ ] T002 Run `touch x` \x1b[2J\r\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "plan.md").write_bytes(TEXT.encode())
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


def test_a_save_keeps_every_other_byte_and_loses_no_edit(root):
    text, _ = plan_file.load(root, "plan.md")
    assert plan_file.save(root, "plan.md", text, ticked(text, "T002"))
    assert not plan_file.save(root, "plan.md", text, ticked(text, "T001"))
    assert (root / "plan.md").read_bytes() == TEXT.replace("[ ] T002", "[x] T002").encode()


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_stays_a_link(root):
    (root / "link.md").symlink_to("plan.md")
    assert plan_file.save(root, "link.md", TEXT, "- [x] a")
    assert (root / "link.md").is_symlink()
    assert (root / "plan.md").read_text() == "- [x] a"


def test_an_editors_save_is_waited_for(root):
    (root / "plan.md").rename(root / "away")
    threading.Timer(0.05, (root / "away").rename, [root / "plan.md"]).start()
    assert plan_file.load(root, "plan.md")[0] == TEXT


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("none.md", "There is no file none.md"),
        (".", "is not a file"),
        ("../plan.md", "leads outside the project"),
        ("old.md", "old.md, line 2: this is not UTF-8"),
    ],
)
def test_a_mistake_names_the_file(root, monkeypatch, file, message):
    monkeypatch.setattr(disk, "SAVE_SECONDS", 0)
    (root / "old.md").write_bytes(b"\n- [ ] caf\xe9")
    with pytest.raises(UsageError, match=message):
        plan_file.load(root, file)


def test_the_command_shows_what_would_run_and_runs_nothing(root):
    assert CliRunner().invoke(show_plan, ["plan.md"], color=True).output.splitlines() == [
        "Shop: 2 tasks, 2 open (spec-kit)",
        "",
        "  [ ] T002  Run `touch x` [2J",
        "  [ ] T001  Pay (depends on T002)  (after T002)",
        "",
        "Next: T002",
    ]
    tasks = json.loads(CliRunner().invoke(show_plan, ["plan.md", "--json"]).output)["tasks"]
    shown = [(one["id"], one["done"], one["dependsOn"], one["ready"]) for one in tasks]
    assert shown == [("T002", False, [], True), ("T001", False, ["T002"], False)]
    assert not (root / "x").exists()


def shown(file, *flags):
    return CliRunner().invoke(show_plan, [file, *flags], catch_exceptions=False).output


def test_ready_has_only_what_jobs_would_start_at_once(root):
    (root / "tasks.md").write_text("- [ ] T001 [P] a\n- [ ] T002 [P] b\n- [ ] T003 c\n")
    tasks = json.loads(shown("tasks.md", "--json"))["tasks"]
    assert [task["id"] for task in tasks if task["ready"]] == ["T001", "T002"]


def test_a_plan_in_doubt_is_not_shown_as_one(root):
    (root / "ticket.md").write_text("Done when:\n- [ ] It works\n")
    with pytest.raises(UsageError, match=r"ticket\.md, line 2: this is one task"):
        shown("ticket.md")
