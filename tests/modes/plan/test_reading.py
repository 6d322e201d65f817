"""Reading plans of each kind, their order, and following a task through edits."""

import json

import pytest

from autoloop.core.errors import StateFileError
from autoloop.modes.plan.reading import MOST_TASKS, follow, looks_like_plan, read

CHECKLIST = """\
# TODO
Keep it small.

## Bugs
- [ ] Fix the crash
Traceback: it broke
 - [x] Mend the filter
 - [-] List the feeds
   - [ ] reload a zone

## Docs
1. [ ] UTF-8 names
* [X] Write a guide
"""
SECTIONS = """\
# Parser
- [ ] not a task

### Task 1: Lex
- [x] one
- [x] two

### Task 2: Parse
**Depends on:** Task 3
- [x] one
- [ ] two
#### Notes
```markdown
```sh
make
```
### Task 9: quoted
```

---
### Task 3: Print
No box here.

### Task 4: Ship
**Status:** in progress

## Afterwards
Celebrate.
"""
SPEC_KIT = """\
# Tasks: Login
## Phase 1: Setup
- [ ] T001 Make folders
- [ ] T002 [P] Add a linter [X]
## Phase 2: Foundational (Blocking Prerequisites)
- [ ] T003 Add the model
## Phase 3: User Story 1
### Tests
- [ ] T004 [US1] Log in (depends on T001-T003)
## Phase 4: User Story 2
- [ ] T005 Log out, which depends on OAuth2
- [ ] T006 Forget
## Success
T006 depends on T005.
- [ ] Users are glad
"""
KIRO = """\
- [x] 1. Store
  - [ ]* 1.1 Test it
    - _Requirements: 2.1_

- [~] 2. Screen
  - [ ] 2.1 Draw
    - _Depends: 1.1_
"""
OPENSPEC = "## 1. Model\n\n- [ ] 1.1 Add\n- [ ] 1.10 Keep\n"
STORIES = [
    {"id": "US-1", "title": "Late", "priority": 2, "passes": False},
    {"id": "US-2", "title": "Held", "priority": 1, "passes": False, "dependsOn": ["US-1"]},
    {"id": "US-3", "title": "Café", "criteria": [{"passes": True}], "priority": 1, "passes": False},
]
PRD = json.dumps({"project": "Shop", "userStories": STORIES}, indent=2)
FEATURES = '[{"description": "Search", "passes": true},\n {"name": "Sort", "steps": ["a"]}]'
MASTER = [
    {"id": 1, "title": "Low", "priority": "low", "status": "pending", "subtasks": [{"id": 1}]},
    {
        "id": 2,
        "title": "After",
        "priority": "high",
        "status": "in-progress",
        "dependencies": ["1.1"],
    },
    {"id": 3, "title": "Plain", "status": "cancelled"},
]
TASK_MASTER = json.dumps({"other": {"tasks": MASTER[:1]}, "master": {"tasks": MASTER}}, indent="\t")
PLANS = (CHECKLIST, SECTIONS, SPEC_KIT, KIRO, OPENSPEC, PRD, FEATURES, TASK_MASTER)


def listed(text):
    return " ".join(f"{task.id}{'x' if task.done else ''}" for task in read(text).tasks)


@pytest.mark.parametrize(
    ("text", "kind", "tasks"),
    [
        (CHECKLIST, "checklist", "1 2x 3 4 5x"),
        (SECTIONS, "task sections", "1x 3 2 4"),
        (SPEC_KIT, "spec-kit", "T001 T002 T003 T004 T005 T006"),
        (KIRO, "Kiro", "1x 2"),
        (OPENSPEC, "OpenSpec", "1.1 1.10"),
        (PRD, "prd.json", "US-3 US-1 US-2"),
        (FEATURES, "feature list", "1x 2"),
        (TASK_MASTER, "Task Master", "3x 1 2"),
    ],
    ids=lambda value: value[:12],
)
def test_each_kind_is_told_by_its_content_however_it_was_saved(text, kind, tasks):
    assert read(text).kind == kind
    assert listed(text) == tasks
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)


def test_a_task_has_its_details_and_the_prose_has_the_rest():
    plan = read(SECTIONS)
    parse = plan.task("2")
    assert parse.title == "Parse"
    assert parse.line == 8
    assert parse.depends_on == ("3",)
    assert parse.text.endswith("### Task 9: quoted\n```")
    assert "Celebrate." in plan.prose
    assert "Lex" not in plan.prose
    assert plan.remarks == ("Not read as tasks: the boxes on 1 line (2).",)
    assert read(CHECKLIST).tasks[0].text == "- [ ] Fix the crash\nTraceback: it broke"
    assert read(CHECKLIST).tasks[3].title == "UTF-8 names"
    assert json.loads(read(PRD).prose) == {"project": "Shop", "userStories": []}
    assert "other" in read(TASK_MASTER).remarks[0]


@pytest.mark.parametrize(
    "other",
    [
        "```\n- [ ] no\n```",
        "~~~~\n~~~\n- [ ] no\n~~~~",
        "<!--\n- [ ] no\n-->",
        "Text <!-- more\n- [ ] no\n-->",
        "> - [ ] no",
        "Like this:\n\n    - [ ] no\n    - [ ] no",
        "- [x](link) no",
        "- [ ]",
        "## Success criteria\n- [ ] no",
        "---\nkey:\n- [ ] no\n---",
        "Write `<!--` so.",
    ],
)
def test_not_every_box_is_a_task(other):
    assert [task.title for task in read(f"{other}\n\n## Work\n- [ ] yes\n").tasks] == ["yes"]


def test_only_a_blocking_phase_holds_up_later_ones():
    plan = read(SPEC_KIT)
    assert plan.task("T004").depends_on == ("T001", "T002", "T003")
    assert plan.task("T005").depends_on == ()
    assert plan.task("T006").depends_on == ("T005",)
    assert plan.next(["T001"]).id == "T002"
    assert plan.next(["T001", "T002"]) is None
    held = plan.waiting_for(plan.task("T006"), ["T001", "T004", "T005"])
    assert [task.id for task in held] == ["T001", "T005"]
    assert read(SPEC_KIT.replace("[ ]", "[x]", 3)).next(["T004"]).id == "T005"
    todo = read(CHECKLIST.replace("Bugs", "Phase 1: Setup"))
    assert todo.next([task.key for task in todo.tasks[:3]]).phase == "Docs"


def test_a_box_added_to_a_numbered_list_is_a_task():
    assert listed(SPEC_KIT.replace("model\n", "model\n- [ ] Mine\n")).split()[3] == "4"
    assert listed("- [ ] 1. One\n- [ ] Mine\n- [ ] 2. Two") == "1 2a 2"


def test_a_lettered_id_and_a_pasted_line_are_not_lost():
    assert listed("- [ ] T001 a\n\n- [ ] T001A b\n\n\x1b[1m- [x] T002 c") == "T001 T001A T002x"


def test_a_long_chain_needs_no_recursion():
    tasks = [{"id": at, "title": "t", "dependsOn": [at + 1][: 2000 - at]} for at in range(2001)]
    plan = read(json.dumps(tasks))
    assert plan.next().id == "2000"
    assert plan.waiting_for(plan.task("0"), ["2000"]) == (plan.next(),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- [ ] T001 a (depends on T002)\n- [ ] T002 b (after T001)", "1: .*T001 → T002 → T001"),
        (SPEC_KIT.replace("folders", "x (depends on T005)"), "3: .*blocking phase"),
        ("- [ ] 1.1 a\n- [ ] 1.2 b\n  - Depends on: 1.7", "2: task 1.2 depends on 1.7, which"),
        ("### Task 1: a\n### Task 1: b", "2: the id 1 is also on line 1"),
        ("Just words.", "1: there is no task"),
        ("", "1: there is no task"),
        ("```json\n[]\n```", "1: this JSON is in a code fence"),
        ("[]", "1: there is no task"),
        ('{"name": "x"}', "1: there is no task"),
        ('[\n{"title": "a",}]', "2: this is not JSON"),
        ('[{"title": "a"},\n 3]', "2: this task has no title"),
        ('{"a":' * 100_000, "1: this plan is nested too deeply"),
        ("- [ ] a\n```\n- [ ] b", "2: this code fence is never closed"),
        ("- [ ] a\n" * (MOST_TASKS + 1), "5001: the plan passes 5,000 tasks"),
        ("x\n" + "é" * 2**21, "2: the plan passes 4 MiB"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(StateFileError, match=f"^line {message}"):
        read(text)


def test_keys_outlast_insertions_and_moves():
    lines = ["- [ ] Add login", "- [ ] Write docs", "- [ ] Ship"]
    keys = {task.title: task.key for task in read("\n".join(lines)).tasks}
    later = read("\n".join(["- [ ] New", *reversed(lines)]))
    assert {task.title: task.key for task in later.tasks[1:]} == keys
    assert len({task.key for task in read("- [ ] Test\n" * 3).tasks}) == 3


@pytest.mark.parametrize(
    ("old", "new", "title"),
    [
        ("Add login|Ship", "Ship|Add login, with a form", "Add login, with a form"),
        ("Add login|Ship", "Add the sign-in|Ship", "Add the sign-in"),
        ("Add login|Ship", "Ship", None),
        ("Add login|Ship", "Buy milk|Ship", None),
        ("Add login|Add logout", "Add logout", None),
        ("1. Lex|2. Parse", "1. Plan|2. Lex|3. Parse", "Lex"),
        ("1. Lex|2. Parse", "1. Parse", None),
        ("1. Lex|2. Parse", "1. Split into words|2. Parse", "Split into words"),
    ],
)
def test_a_task_is_followed_through_an_edit(old, new, title):
    before = read("- [ ] " + old.replace("|", "\n- [ ] "))
    after = read("- [ ] " + new.replace("|", "\n- [ ] "))
    found = follow(before, after, before.tasks[0].key)
    assert (found.title if found else None) == title


def test_a_goal_with_acceptance_boxes_is_no_plan():
    boxes = "- [ ] It starts\n- [ ] It stops\n- [ ] Tests pass\n"
    assert all(map(looks_like_plan, (*PLANS, boxes)))
    for goal in ("Fix login.\n\n", "# Plan\n## Acceptance criteria\n", "# Tasks\nDone when:\n"):
        assert not looks_like_plan(goal + boxes)
    assert not looks_like_plan("Fix login.")
