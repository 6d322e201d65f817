"""Plans that are read by their outline, as data of any shape, or not at all."""

import json
from dataclasses import replace

import pytest

from autoloop.core.errors import StateFileError
from autoloop.modes.plan.reading import looks_like_plan, read, ticked, undo_trespass
from tests.modes.plan.test_reading import listed

PHASES = """\
# Search

## Context
Slow today.

## Phase 1: Index ✅
Build it.

## Phase 2: Query
1. Parse the words
2. Rank the hits

**Verification:**
- [ ] A typo still finds it

## Phase 3: Screen
**Status:** ⬜ Not started

## Risks
### Risk 1: Memory
### Risk 2: Time

## Success Criteria
### Phase 2 ✅
- [ ] N/A
### Phase 3 ✅
"""
CHANGES = """\
# Export

## Changes
### 1. Add the writer
In export.py.
### 2. Add the flag
In cli.py.

## Verification
1. Run the tests
2. Open the file
3. Look at it
"""
STEPS = """\
## Phase 1: Store
### Step 1: Table
Add it.
### Step 2: Queries
Write them.
## Phase 2: Screen
### Step 1: List
Draw it.
"""
TABLE = """\
| # | Work | Needs a day | Depends on | Status |
|---|---|---|---|---|
| A1 | Lex | yes | | ✅ complete |
| A2 | Parse \\| fold | no | A3 | ⬜ |
| A3 | Print | no | A1 | |
"""
TRACKED = """\
| Phase | State |
|---|---|
| 1. Index | done |
| 2. Query | not started |
| 3. Screen | - |

## Phase 1: Index
Build it.
## Phase 2: Query
Rank it.
## Phase 3: Screen
"""
BOLD = "**Step 1: Lex**\nSplit it.\n\n**Step 2: Parse** it into a tree\n- of nodes\n"
LIST = "# Plan\n\n1. ~~Lex~~\n2. Parse it into\n   a tree\n3. Print\n"
YAML = """\
# Phase 1: not a heading
tasks:
  - title: "Lex: words"  # the first
    completed: true
  - title: Parse
    details: |
      - [ ] a box in a text
    completed: false
  - title: Print
    details: |
      Two
      lines
"""
FRONTMATTER = """\
---
name: Search
todos:
  - id: query
    content: Rank the hits
    status: 'pending'
    dependencies: [index]
  - {id: index, content: Build the index, status: in_progress}
---
# Search
- [ ] Looks good
"""
NESTED = json.dumps(
    {
        "phases": [
            {"name": "Store", "subtasks": [{"id": "1.1", "title": "Table", "status": "pending"}]},
            {
                "name": "Screen",
                "depends_on": ["Store"],
                "subtasks": [{"id": "2.1", "title": "List", "status": "pending"}],
            },
        ]
    }
)
MIXED = "## Phase 1: Store\n- [x] Table\n- [ ] Index\n## Phase 2: Ship\nTag it.\n"
COUNTED_ANEW = """\
## Phase 1: Store
### Task 1: Table
### Task 2: Index
## Phase 3: Screen
### Task 1: List
### Task 2: Form
Depends on: Task 1
"""
ROWS_IN_PHASES = "".join(
    f"## Phase {n}\n| Task | Work | Completed |\n|-|-|-|\n"
    f"| A-{n}1 | Lex | ✅ |\n| A-{n}2 | Fold | |\n"
    for n in (1, 2)
)
KINDS = {
    "boxes and a bare phase": (MIXED, "1x 2 3"),
    "counted anew": (COUNTED_ANEW, "1.1 1.2 3.1 3.2"),
    "boxes counted anew": ("## Server\n- [ ] 1. Table\n## App\n- [ ] 1. List\n", "1.1 2.1"),
    "headings with a box": ("## [x] Lex\n…\n## [ ] Parse\n…\n## [ ] Print\n", "1x 2 3"),
    "a box after the number": ("## 1. [x] Lex\n## 2. [ ] Parse\n## B-1. [ ] Fix\n", "1x 2 B-1"),
    "rows in phases": (ROWS_IN_PHASES, "A-11x A-12 A-21x A-22"),
    "codes": ("M1: Lex\n- words\n\nM2: Parse\n- trees\n", "M1 M2"),
    "phases": (PHASES, "1x 2 3"),
    "changes": (CHANGES, "1 2"),
    "steps": (STEPS, "1.1 1.2 2.1"),
    "table": (TABLE, "A1x A3 A2"),
    "tracked": (TRACKED, "1x 2 3"),
    "bold": (BOLD, "1 2"),
    "wide list": ("## Steps\n1.  **Lex:** it\n2)  Parse\n3.  ✅ Print\n", "1 2 3x"),
    "untitled": ("## Phase 1\n…\n## Phase 2 - done\n…\n## Phase 3:\n…\n", "1 2x 3"),
    "list": (LIST, "1x 2 3"),
    "yaml": (YAML, "1x 2 3"),
    "frontmatter": (FRONTMATTER, "index query"),
    "nested": (NESTED, "1.1 2.1"),
}
each_kind = pytest.mark.parametrize(("text", "tasks"), KINDS.values(), ids=KINDS)


@each_kind
def test_each_kind_is_read_however_it_was_saved(text, tasks):
    assert listed(text) == tasks
    assert not read(text).doubt
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)
    assert listed(text.replace("\n", "\r")) == tasks


@each_kind
def test_a_tick_changes_no_other_task_and_can_be_taken_back(text, tasks):
    def bare(plan):
        return [replace(task, text="", line=0) for task in plan.tasks]

    plan = read(text)
    for task in plan.tasks:
        flipped = ticked(text, task.key, not task.done)
        meant = [replace(t, done=t.done != (t.key == task.key)) for t in bare(plan)]
        assert bare(read(flipped)) == meant
        assert bare(read(ticked(flipped, task.key, task.done))) == bare(plan)


@each_kind
def test_the_agents_ticks_are_undone(text, tasks):
    own, other = [task for task in read(text).tasks if not task.done][:2]
    mended, phrases = undo_trespass(text, ticked(ticked(text, own.key), other.key), own.key)
    assert listed(mended) == tasks
    assert [phrase.split()[0] for phrase in phrases] == ["ticked"]


@pytest.mark.parametrize(
    ("text", "id_", "old", "new"),
    [
        (PHASES, "2", "[ ] A typo", "[x] A typo"),
        (PHASES, "3", "⬜ Not started", "✅ done"),
        (CHANGES, "1", "the writer", "the writer (done)"),
        (TABLE, "A2", "⬜", "✅"),
        (TABLE, "A3", "A1 | |", "A1 | complete|"),
        (TRACKED, "2", "not started", "done"),
        (LIST, "2", "2. Parse", "2. ✅ Parse"),
        (YAML, "2", "false", "true"),
        (YAML, "3", "lines\n", "lines\n    completed: true\n"),
        (FRONTMATTER, "query", "'pending'", "'completed'"),
        (NESTED, "2.1", '"List", "status": "pending"', '"List", "status": "completed"'),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_tick_is_in_the_plans_own_style(text, id_, old, new):
    key = next(task.key for task in read(text).tasks if task.id == id_)
    assert ticked(text, key) == text.replace(old, new)


@pytest.mark.parametrize(
    "headings",
    [
        "Étape 1 : Lire|Étape 2 : Écrire",
        "Vaihe 1 – Lue|Vaihe 2 – Kirjoita",
        "Этап 1. Чтение|Этап 2. Запись",
        "第一阶段：读取|第二阶段：写入",
        "ステップ1: 読む|ステップ2: 書く",
        "1단계: 읽기|2단계: 쓰기",
        "المرحلة 1: قراءة|المرحلة 2: كتابة",
        "4.1 フェーズ1: 読む|4.2 フェーズ2: 書く",
        "🚀 **1. Read**|📦 **2. Write**",
        "Étape\xa01\u202f: Lire|Étape\xa02\u202f: Écrire",
        "1️⃣ Read|2️⃣ Write",
    ],
    ids=ascii,
)
def test_a_run_is_found_in_any_language(headings):
    text = "".join(f"## {heading}\n…\n" for heading in headings.split("|"))
    assert listed(text) == "1 2"
    assert not read(text).doubt


@pytest.mark.parametrize(
    ("title", "done"),
    [
        ("Lex ✅ merged on Monday", True),
        ("✅ Lex", True),
        ("Lex (concluído)", True),
        ("Lex — DONE 2026-03-01", True),
        ("~~Lex~~", True),
        ("Lex\nEstado: hecho", True),
        ("Lex - ✅ DONE", True),
        ("Lex (done in 1.2)", True),
        ("Lex (Complete Rewrite)", False),
        ("Show ✅ icons", False),
        ("Lex - complete the table", False),
        ("Lex (complete rewrite)", False),
        ("Lex\n**Status:** not done", False),
        ("Lex\n### Words\nStatus: done\n### Signs\nStatus: open", False),
    ],
    ids=ascii,
)
def test_a_section_is_done_only_if_it_says_so(title, done):
    assert read(f"## Phase 1: {title}\n## Phase 2: Parse\n").tasks[0].done is done


def test_a_number_that_is_missing_is_named():
    plan = read("## Step 1: Lex\n## Then parse\n## Step 3: Print\n")
    assert plan.remarks == (
        'Not read as tasks: the sections "Then parse".',
        "No task was found with the number 2.",
    )


def test_a_table_of_tasks_with_no_status_is_named():
    plan = read("| # | Task |\n|-|-|\n| 1 | Parse |\n\n- [x] Lex\n")
    assert plan.remarks == ("Not read as tasks, for want of a status column: the table on line 1.",)


def test_a_tick_among_pictures_is_a_picture():
    assert (
        listed("## I. 📁 Lex\n## II. 🔐 Parse\n## III. 🎨 Print\n## IV. ✅ Test\n") == "I II III IV"
    )


def test_what_stands_under_done_is_done():
    text = "## ✅ Déjà fait\n### 1. Lex\n### 2. Parse\n## À faire\n### 3. Print\n"
    assert listed(text) == "1x 2x 3"


def test_a_table_of_something_else_says_nothing_of_the_tasks():
    table = "| # | Grade | Status |\n|-|-|-|\n| 1 | 高 | ✅ |\n| 2 | 低 | ✅ |\n| 3 | 中 | ✅ |\n"
    assert listed(f"## Phase 1: Lex\n…\n## Phase 2: Parse\n…\n## Audit\n{table}") == "1 2"


def test_a_plan_that_says_it_is_finished_has_nothing_to_run():
    plan = read(f"# Export\n**Status:** Implemented\n\n{STEPS}")
    assert plan.next() is None
    assert plan.remarks == ("Every task is taken as done, by the status on line 2.",)


def test_steps_wait_for_each_other_and_the_rows_of_a_table_only_as_it_says():
    assert [task.depends_on for task in read(STEPS).tasks] == [(), ("1.1",), ("1.2",)]
    assert [task.depends_on for task in read(TABLE).tasks] == [(), ("A1",), ("A3",)]
    assert [task.id for task in read(NESTED).ready()] == ["1.1"]


def test_boxes_that_close_a_description_belong_to_it_whatever_their_label():
    section = "## Vaihe {0}\n- a.py\n- b.py\n\n**Tarkistus:**\n- [ ] Toimii {0}\n"
    assert listed(section.format(1) + section.format(2)) == "1 2"
    assert read(section.format(1) + section.format(2)).kind == "outline"


def test_boxes_that_are_the_work_stay_the_tasks_and_the_rest_is_named():
    plan = read(
        "## Phase 1\n- [ ] Lex\n- [ ] Parse\n\nVerify:\n- [ ] It runs\n## Phase 2\n- [ ] Print\n"
        "## Phase 3 (future)\nShip it.\n"
        "## Bugs\n- [ ] Crash\n## Budget\nSmall.\n## Launch\n- [ ] Party\n"
    )
    assert [task.title for task in plan.tasks] == ["Lex", "Parse", "Print", "Crash"]
    assert plan.remarks == (
        "Not read as tasks: the boxes on 2 lines (6, 16).",
        "Not read as tasks, for want of a box: Phase 3 (future).",
        'Also read as tasks: the boxes under "Bugs".',
    )


def test_a_goal_that_speaks_of_verifying_leaves_its_boxes_tasks():
    text = "## Phase 1\n- [ ] Lex\n## Phase 2\n**Goal:** validation\n- [ ] Parse\n"
    assert listed(f"{text}## Progress\n- [ ] Phase 1\n- [ ] Phase 2\n") == "1 2"


def test_a_box_with_an_id_is_a_task_wherever_it_stands():
    text = "## Phase 1\n- [ ] 1.1 Lex\n## Phase 2\n- [ ] 2.1 Parse\n## Notes\n…\n## Tests\n"
    assert listed(f"{text}- [ ] 3.1 Fuzz\n") == "1.1 2.1 3.1"


def test_a_checklist_of_the_phases_is_the_plans_tasks():
    text = f"## Progress\n- [x] Phase 1\n- [ ] Phase 2\n\n{STEPS}"
    assert [task.title for task in read(text).tasks] == ["Phase 1", "Phase 2"]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (
            "## Server\n### Step 1: Table\n### Step 2: Route\n"
            "## App\n### Step 1: List\n### Step 2: Form\n",
            'line 2: the tasks could be the 2 headings from "Step 1: Table" on line 2, or the 2',
        ),
        ("# Fix login\n## Acceptance criteria\n- [ ] It works\n", "line 3: this is one task"),
        ("# Login\n## Critérios de aceitação\n- [ ] Funciona\n", "line 3: this is one task"),
        ('<task type="auto">\nLex\n</task>\n\n- [ ] It runs\n', "line 1: its tasks are markup"),
        ("# Debt\n## Levels\n- P0: Now\n- P1: Soon\n", "line 3: nothing says that the 2 list"),
        (
            "## Server\n### S1: Table\n" + "A column.\n" * 9 + "### S2: Route\n"
            "## App\n### A1: List\n### A2: Form\n",
            'line 2: the tasks could be the 2 headings from "S1: Table"',
        ),
        (
            "## Phase 1: Cart\n## Milestone 2: Money\n## Phase 2: Till\n",
            "line 1: two counts are mixed",
        ),
        (
            "# Move\n## 1. Export\n### Step 1: Users\n### Step 2: Posts\n## 2. Import plan\n",
            'line 3: the work could be the 2 headings from "Step 1: Users" on line 3, or go on in',
        ),
        (
            "It adds up.\n" * 50 + "## Build status\n- [ ] It compiles\n",
            "line 52: this is mostly prose",
        ),
        (TABLE + "| A4 | Ship |\n", "line 3: the row on line 6 has other columns"),
        ("Words.\n" * 20 + "\n1. Fast\n2. Small\n", "line 22: nothing here is plainly a list"),
    ],
    ids=lambda value: value[:12],
)
def test_a_doubt_says_what_was_found_and_how_to_have_it_rewritten(text, doubt):
    assert read(text).doubt.startswith(doubt)
    assert 'tell the agent: "Rewrite this plan' in read(text).doubt
    assert not looks_like_plan(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("## 1. Overview\n…\n## 2. Design\n…\n## 3. Risks\n…\n", "1: there is no task"),
        ("## Option 1: Redis\n## Option 2: Files\n", "1: there is no task"),
        ("| Tool | Cost |\n|---|---|\n| a | 1 |\n| b | 2 |\n", "1: there is no task"),
        ("tasks:\n  - title: a: b\n  # Step 1: c\n", "2: this is not YAML"),
        ("tasks:\n  - &a\n    title: a\n  - *a\n", "2: this value is used again"),
        ('{"phases": [{"name": "Store"}], "tasks": []}', "1: there is no task"),
        ("# Timer\n## What T9 shows\nIt ends.\n", "1: there is no task"),
        (f"```yaml\n{YAML}```\n", "1: this YAML is in a code fence"),
        (YAML.replace("  ", "\t"), "3: this is not YAML"),
        (FRONTMATTER.replace("Rank the", "Rank: the"), "5: this is not YAML"),
    ],
    ids=lambda value: value[:12],
)
def test_what_has_no_tasks_is_refused(text, message):
    with pytest.raises(StateFileError, match=f"^line {message}"):
        read(text)


@pytest.mark.parametrize(
    ("data", "tasks"),
    [
        ({"plan": {"steps": [{"title": "a", "done": True}, {"title": "b", "done": 0}]}}, "1x 2"),
        ({"tasks": {"A": {"name": "a", "state": "done"}, "B": {"name": "b", "state": ""}}}, "Ax B"),
        ({"tareas": [{"título": "Leer el texto", "estado": "hecho"}]}, "1x"),
        ({"web": [{"name": "a", "status": "open"}], "api": [{"name": "b", "done": True}]}, "1 2x"),
    ],
)
def test_entries_with_a_title_and_a_status_are_tasks_under_any_key(data, tasks):
    assert listed(json.dumps(data)) == tasks


def test_a_status_that_is_not_understood_is_named():
    plan = read('[{"title": "a", "status": "valmis"}]')
    assert plan.remarks == ('Not understood as a status, and so taken as open: "valmis".',)


def test_subtasks_are_ticked_with_their_task_but_for_those_put_off():
    def plan(*statuses):
        parts = [{"title": "part", "status": status} for status in statuses[1:]]
        return json.dumps([{"id": 1, "title": "a", "status": statuses[0], "subtasks": parts}])

    before = plan("pending", "in-progress", "cancelled", "deferred")
    assert ticked(before, "1") == plan("done", "done", "cancelled", "deferred")


def test_an_open_part_under_a_ticked_task_is_named_unless_it_is_optional():
    plan = read("- [x] 1. Lex\n  - [ ] 1.1 Signs\n- [x] 2. Parse\n  - [ ]* 2.1 Fuzz\n")
    assert plan.remarks == ("Ticked, and so not run, but with an open part: 1.",)


def test_steps_that_count_on_through_the_phases_are_the_tasks():
    plan = read(
        "# Phase 1: Store\n## 1. Tables ✅\nTwo.\n## 2. Index\nOne.\n"
        "# Phase 2: Screen\n## 3. List\nPaged.\n## 4. Form\nShort.\n"
    )
    assert [task.id for task in plan.tasks] == ["1", "2", "3", "4"]
    assert plan.next().title == "Index"


@pytest.mark.parametrize(
    "mark", ["(COMPLETED - May 2031)", "(done: see the log)", "[Done, mostly]"]
)
def test_a_note_after_the_word_for_done_leaves_the_task_done(mark):
    plan = read(f"## Phase 1: Store {mark}\nTables.\n## Phase 2: Screen\nForms.\n")
    assert [task.done for task in plan.tasks] == [True, False]


THREE_STEPS = "## Step 1: Store\nTables.\n{}## Step 2: Screen\nForms.\n## Step 3: Ship\nA tag.\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("## Order\n1. Persistence ✅\n2. Looks\n" + THREE_STEPS.format(""), 2),
        (THREE_STEPS.format("1. **[x] Users**\n2. Orders\n"), 3),
        (THREE_STEPS.format("").replace("Store", "Store (finished last week)"), 1),
    ],
)
def test_a_tick_that_makes_no_task_done_is_named(text, line):
    assert f"the tick of no task: 1 line ({line})" in " ".join(read(text).remarks)


def test_a_tick_within_a_task_that_is_done_is_not_named():
    text = THREE_STEPS.format("1. Users ✅\n2. Orders\n").replace("Store", "Store ✅")
    assert not read(text).remarks


def test_boxes_that_may_only_check_the_others_are_named():
    plan = read("## Bugs\n- [ ] Fix the total\n## Review checklist\n- [ ] No print is left\n")
    assert plan.remarks == ('Also read as tasks: the boxes under "Review checklist".',)


def test_chapters_are_no_tasks_at_any_depth():
    text = "## Plan\n### 1. Goal\nA shop.\n### 2. Tools\nPython.\n### 3. Steps\n- Cart\n- Till\n"
    with pytest.raises(StateFileError, match="there is no task"):
        read(text)


def test_a_status_of_ready_is_named_since_it_may_mean_finished():
    plan = read(json.dumps([{"title": "Cart", "status": "ready"}]))
    assert plan.remarks == ('Not understood as a status, and so taken as open: "ready".',)


def test_a_task_id_is_an_id():
    cart = {"task_id": "A-1", "title": "Cart", "status": "pending"}
    till = {"task_id": "A-2", "title": "Till", "status": "pending", "depends_on": ["A-1"]}
    assert read(json.dumps([till, cart])).next().id == "A-1"


def test_task_sections_follow_the_status_of_the_whole_plan():
    plan = read("# Shop\nStatus: implemented\n## Task 1: Cart\nLines.\n## Task 2: Till\nCards.\n")
    assert plan.next() is None


def test_steps_that_may_only_describe_a_flow_are_in_doubt():
    plan = read("# Shop\n## Payment flow\n```\ncart -> till\n```\n" + THREE_STEPS.format(""))
    assert 'stand under "Payment flow", and so may be no work to do' in plan.doubt


def test_a_long_text_whose_few_boxes_are_all_ticked_is_in_doubt():
    plan = read("## Bugs\n" + "The total is wrong.\n" * 50 + "## Finished tasks\n- [x] Cart\n")
    assert 'this is mostly prose, and the boxes under "Finished tasks"' in plan.doubt


def test_boxes_of_a_phase_that_are_labelled_as_its_checks_are_named():
    phase = "## Phase {}: Shop\n**1. Build**\n- [ ] A cart\n\n**2. Verify**\n- [ ] It adds up\n"
    plan = read(phase.format(1) + phase.format(2))
    assert plan.remarks == ('Also read as tasks: the boxes under "**2. Verify**".',)


def test_parts_of_which_one_has_the_steps_may_be_chapters():
    plan = read("# Part A: Findings\nIt is slow.\n# Part B: Remedy\n" + THREE_STEPS.format(""))
    assert 'from "Part A: Findings" on line 1, or the 3 headings' in plan.doubt


@pytest.mark.parametrize(
    "legend",
    [
        "- [ ] Not started\n- [~] In progress\n- [x] Done (tests pass)",
        "Key:\n- [ ] = todo\n- [x] = done",
        "[ ] open · [x] done",
        "**Legenda:**\n- [ ] Aloittamatta\n- [x] Valmis",
    ],
    ids=ascii,
)
def test_a_legend_of_the_marks_has_no_tasks(legend):
    plan = read(f"# Plan\n{legend}\n\n## Parser\n- [x] Complete the tests\n- [ ] New lexer\n")
    assert [task.title for task in plan.tasks] == ["Complete the tests", "New lexer"]


def test_a_table_that_is_a_legend_has_no_tasks():
    legend = "| Sign | Status |\n|-|-|\n| ✅ | Done |\n| ⬜ | Not started |\n\n"
    assert listed(legend + TABLE) == "A1x A3 A2"


def test_a_task_that_is_counted_anew_depends_on_one_of_its_own_phase():
    assert read(COUNTED_ANEW).tasks[-1].depends_on == ("3.1",)


def test_a_phase_with_no_box_among_others_is_a_task_with_its_text():
    assert read(MIXED).tasks[-1].text == "## Phase 2: Ship\nTag it."


def test_in_a_file_of_boxes_a_checklist_after_the_phases_is_work_too():
    phase = "## Phase {}\n- [x] Lex\n- [x] Parse\n"
    plan = read(phase.format(1) + phase.format(2) + "## Launch checklist\n- [ ] Buy the domain\n")
    assert plan.next().title == "Buy the domain"


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        ("# Shop\n## Rewrite ✅ COMPLETE\n### Step 1: Lex\n### Step 2: Parse\n", "1x 2x"),
        ("## Phase 1\n### 1.1 Lex ✅\n### 1.2 Fold ✅\n## Phase 2\nPrint.\n", "1x 2"),
        ("| Task | Status |\n|-|-|\n| Lex | 🟢 |\n| Parse | 🔴 |\n", "1x 2"),
    ],
    ids=ascii,
)
def test_a_task_is_done_by_a_heading_over_it_by_all_its_steps_or_by_a_green_light(text, tasks):
    assert listed(text) == tasks


def test_a_sign_that_is_not_understood_is_named():
    plan = read("| Task | Status |\n|-|-|\n| Lex | 🟣 |\n| Parse | — |\n")
    assert plan.remarks == ('Not understood as a status, and so taken as open: "🟣".',)


def test_an_open_phase_whose_points_are_all_ticked_is_named():
    text = THREE_STEPS.format("- ✅ Users\n- ✅ Orders\n")
    assert "the tick of no task: 2 lines (3, 4)" in read(text).remarks[0]


def test_a_phase_that_its_heading_defers_is_not_run():
    assert read("## Phase 1: Lex (deferred)\n## Phase 2: Parse\n").tasks[0].held == "deferred"


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("# Bugs\n## Issue 1: Total\nIt is off.\n## Issue 2: Tax\nIt is twice.\n", "Total Tax"),
        ("# Shop\n## Design\n### 1. Cart\nLines.\n### 2. Till\nCards.\n", "Cart Till"),
        ("Words.\n" * 40 + "## Build order\n1. Cart\n2. Till\n3. Mail\n", "Cart Till Mail"),
        ("## Step 1: Cart\n## Step 2: Till\n## Optional step 3: Mail\n", "Cart Till Mail"),
        ("## Now\n### Step 1: Cart\n### Step 2: Till\n## Future\n### Phase 2: Mail\n", "Cart Till"),
        (
            "## Tier 1\n### 1. Cart\n…\n### 2. Till\n…\n## Tier 2\n### 5. Mail\n…\n",
            "Cart Till Mail",
        ),
        (
            "## 1. Cart\n### Step 1.1: Add\n## 2. Till\n### Step 2.1: Pay\n## 3. Mail\nSend.\n",
            "Cart Till Mail",
        ),
        (
            "# Shop\n## Classes\n### Part 1: Fields\n…\n…\n### Part 2: Methods\n…\n…\n"
            "## Migration\n### Phase 1: Cart\n### Phase 2: Till\n",
            "Cart Till",
        ),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_the_run_that_is_the_work_is_found_whole(text, titles):
    plan = read(text)
    assert [task.title for task in plan.tasks] == titles.split()
    assert not plan.doubt


def test_a_run_that_nothing_calls_work_is_named():
    plan = read("## Hypothesis 1: Cache\nIt is stale.\n## Hypothesis 2: Clock\nIt drifts.\n")
    assert plan.remarks[0].endswith("though nothing there calls them work.")


def test_a_long_text_whose_only_boxes_test_it_is_in_doubt():
    plan = read("## Cart\n" + "It adds up.\n" * 50 + "## Manual testing\n- [ ] Buy one\n")
    assert 'the boxes under "Manual testing" may not be its tasks' in plan.doubt


def test_a_phase_with_no_box_under_a_heading_for_the_future_is_only_named():
    plan = read("# Shop\n## Now\n### Phase 1\n- [ ] Cart\n## Future\n### Phase 2\nMail.\n")
    assert plan.remarks == ("Not read as tasks, for want of a box: Phase 2.",)


@pytest.mark.parametrize(
    "start", ["# To do\n{}", "# Shop\n{}## Tasks\n", "# Shop\n{}## Implementation\n"], ids=ascii
)
def test_a_few_boxes_in_a_long_text_run_if_a_heading_calls_them_work(start):
    assert not read(start.format("It adds up.\n" * 50) + "- [ ] Cart\n").doubt


def test_a_file_that_is_one_numbered_list_needs_no_heading():
    assert not read("1. Add a cart\n2. Add a till\n").doubt


def test_a_phase_that_is_spoken_of_in_a_later_chapter_is_no_further_task():
    phases = (
        "## Roadmap\n### Phase 1\n- [ ] Cart\n### Phase 2\n- [ ] Till\n### Phase 3\n- [ ] Mail\n"
    )
    assert listed(f"# Shop\n{phases}## Staff\n### Phase 2 team\nTwo people.\n") == "1 2 3"


def test_an_id_may_have_a_letter_before_its_number():
    plan = read("- [ ] **UI-D01**: Cart\n- [ ] **UI-D02**: Till (depends on UI-D01)\n")
    assert plan.task("UI-D02").depends_on == ("UI-D01",)


def test_a_long_section_after_the_tasks_is_named():
    plan = read(THREE_STEPS.format("") + "## Monday\n" + "Mend the till.\n" * 4)
    assert plan.remarks == ('Not read as tasks: the sections "Monday".',)


@pytest.mark.parametrize(
    "title", ["Cart: **Completed.**", "Cart: Done", "**Cart**: Done", "Cart. **Hecho**"]
)
def test_a_status_that_ends_a_title_is_its_tick(title):
    text = f"## Steps\n1. {title}\n2. Till: **Pending.**\n"
    assert listed(text) == "1x 2"
    assert read(text).tasks[0].title == "Cart"
    assert listed(ticked(text, "1", False)) == "1 2"
    assert listed(ticked(text, "2")) == "1x 2x"


@pytest.mark.parametrize("title", ["Set state: done", "Cart: **Done.** But for the tax"])
def test_a_word_for_done_that_may_be_no_status_is_named(title):
    text = f"## Steps\n1. {title}\n2. Till\n"
    assert listed(text) == "1 2"
    assert "the tick of no task: 1 line (2)" in read(text).remarks[0]


def test_a_status_that_ends_a_title_may_hold_the_task():
    assert read("## Steps\n1. Cart: **Blocked.**\n2. Till\n").tasks[0].held == "Blocked"


def test_a_status_after_a_bold_title_and_its_colon_is_its_tick():
    assert listed("## Steps\n1. **Cart:** Done\n2. **Till:** Pending\n") == "1x 2"


LAST_PHASE = "## Phase 2: Ship\n### Task 2.1: Tag\nSign it.\n### Task 2.2: Mail\nSend it.\n"
SLICES = "#### Slice 2.1: Add\n…\n#### Slice 2.2: Drop\n…\n#### Slice 2.3: Sum\n…\n"


@pytest.mark.parametrize(
    ("first_phase", "titles"),
    [
        ("## Phase 1: Store\nTables.\n", "Store Tag Mail"),
        ("## Phase 1: Store\n### File 1.1: Cart\n…\n### File 1.2: Till\n…\n", "Cart Till Tag Mail"),
        ("## Phase 1: Store (optional)\nTables.\n", "Tag Mail"),
    ],
    ids=lambda value: ascii(value[-18:]),
)
def test_a_phase_with_no_task_section_is_work_too(first_phase, titles):
    assert [task.title for task in read(first_phase + LAST_PHASE).tasks] == titles.split()


def test_a_phase_and_a_task_with_one_number_are_ticked_apart():
    text = "## Phase 1: Store\nTables.\n## Phase 2: Ship\n### Task 1: Tag\n### Task 2: Mail\n"
    assert listed(ticked(text, read(text).tasks[0].key)) == "1ax 1 2"


def test_tasks_that_go_by_the_number_of_one_section_among_others_are_in_doubt():
    plan = read(f"# Shop\n## Web\n### 1. Routes\n…\n### 2. Cart\n{SLICES}### 3. Login\n…\n")
    assert 'from "Slice 2.1: Add" on line 6, or the 3 headings from "1. Routes"' in plan.doubt


@pytest.mark.parametrize("tasks", [SLICES, SLICES.replace("Slice", "Task")], ids=["run", "tasks"])
def test_the_chapters_beside_the_one_with_the_tasks_are_named(tasks):
    plan = read(f"# Shop\n## 1. Overview\n…\n## 2. Steps\n{tasks}## 3. Login\n…\n")
    assert not plan.doubt
    assert plan.remarks == ('Not read as tasks: the sections "3. Login".',)


def test_a_summary_after_tasks_that_span_the_chapters_is_no_further_work():
    plan = read(
        "# Shop\n## 1. Goal\n…\n## 2. Cart\n### Commit 1.1: Add\n### Commit 1.2: Drop\n"
        "## 3. Till\n### Commit 2.1: Pay\n## 4. Commit order\nAs above.\n"
    )
    assert [task.id for task in plan.tasks] == ["1.1", "1.2", "2.1"]
    assert not plan.doubt


def test_a_run_under_a_heading_for_work_outranks_a_lighter_one_under_none():
    work = "## Implementation\n### 1. Cart\n…\n### 2. Till\n…\n"
    plan = read(f"# Shop\n{work}## Settings\n### 1. Keys\n" + "A key.\n" * 8 + "### 2. Hosts\n")
    assert [task.title for task in plan.tasks] == ["Cart", "Till"]
    assert not plan.doubt
    assert plan.remarks == ('Not read as tasks: the 2 headings from "1. Keys" on line 8.',)


OPEN_BOXES = "## Phase 1: Store\n- [ ] Cart\n- [ ] Till\n## Phase 2: Ship\n- [ ] Tag\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"# Shop\n**Status:** ✅ Completed\n{OPEN_BOXES}", 2),
        (f"# Shop (completed)\n{OPEN_BOXES}", 1),
        (f"{OPEN_BOXES}## Current status\nStatus: done\n", 7),
        (f"| Phase | Status |\n|-|-|\n| 1. Store | done |\n| 2. Ship | open |\n\n{OPEN_BOXES}", 3),
        (f"## Log\n### Phase 1 - Store ✅\nIt went well.\n{OPEN_BOXES}", 2),
        (OPEN_BOXES.replace("Store", "Store ✅"), 1),
        (OPEN_BOXES.replace("Store", "Store\nStatus: done"), 2),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_open_boxes_of_which_most_are_said_to_be_done_are_in_doubt(text, line):
    assert f"could be open, or done by the marks on 1 line ({line})" in read(text).doubt


def test_a_few_open_boxes_that_are_said_to_be_done_are_named():
    plan = read(OPEN_BOXES.replace("Ship", "Ship ✅"))
    assert not plan.doubt
    assert "the tick of no task: 1 line (4)" in plan.remarks[0]


def test_a_mark_that_the_boxes_agree_with_is_not_named():
    assert not read(OPEN_BOXES.replace("Ship\n- [ ]", "Ship ✅\n- [x]")).remarks


def test_a_finished_step_says_nothing_of_its_namesake_in_another_phase():
    phase = "## Phase {}\n### Step 1: Cart{}\n- [{}] Add\n"
    assert not read(phase.format(1, " ✅", "x") + phase.format(2, "", " ")).remarks


def test_a_status_of_a_section_with_no_task_is_named():
    plan = read(f"# Shop\n## About\nStatus: done\n{OPEN_BOXES}")
    assert not plan.doubt
    assert "the tick of no task: 1 line (3)" in plan.remarks[0]


STATUS_ROWS = """\
## Phase 1: Store

| | |
|-|-|
| **Status** | `done` |

## Phase 2: Ship

| Owner | Ops |
|-|-|
| Status | todo |
"""


def test_a_status_in_a_row_of_a_sections_table_is_its_status():
    assert [task.done for task in read(STATUS_ROWS).tasks] == [True, False]


def test_a_status_in_a_row_is_ticked_in_that_row():
    assert ticked(STATUS_ROWS, "2") == STATUS_ROWS.replace("todo", "done")


def test_the_head_of_a_table_is_no_status():
    text = "## Phase 1: Store\n| Status | Meaning |\n|-|-|\n| 404 | Gone |\n## Phase 2: Ship\nGo.\n"
    assert ticked(text, "1") == text.replace("Store", "Store (done)")


def test_a_task_that_one_status_calls_done_and_another_open_is_named():
    table = "| Phase | Name | Status |\n|-|-|-|\n| 1 | Store | done |\n| 2 | Ship | done |\n\n"
    store = "## Phase 1: Store\nAdd a cart.\n\nAdd a till.\n"
    ship = "## Phase 2: Ship\nStatus: pending\n\nTag it.\n"
    plan = read(table + store + ship)
    assert plan.remarks == ("Ticked, and so not run, but with an open part: 2.",)


def test_boxes_for_a_person_to_confirm_are_named():
    text = (
        "## Work\n- [ ] Cart\n- [ ] Till\n- [ ] Tag\n## Ask the user to confirm\n- [ ] It sells\n"
    )
    assert 'the boxes under "Ask the user to confirm"' in read(text).remarks[0]
