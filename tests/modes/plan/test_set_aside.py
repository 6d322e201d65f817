"""Nothing runs that a plan itself sets aside, and what is left out is named."""

import pytest

from autoloop.core.errors import StateFileError
from autoloop.modes.plan.reading import read, ticked

TABLE = "| Task | Status |\n|-|-|\n"
STEPS = "1. Open it\n2. Log in\n3. Click\n"
# Each has the tasks Cart and Till, and Wipe under the name that is put in.
SHAPES = {
    "boxes": "# TODO\n## Now\n- [ ] Cart\n- [ ] Till\n## {}\n- [ ] Wipe\n",
    "T numbers": "## Now\n- [ ] T1 Cart\n- [ ] T2 Till\n## {}\n- [ ] T3 Wipe\n",
    "task sections": "## Now\n### Task 1: Cart\n### Task 2: Till\n## {}\n### Task 3: Wipe\n",
    "steps": "## Now\n### Step 1: Cart\n### Step 2: Till\n## {}\n### Step 3: Wipe\n",
    "tables": f"## Now\n{TABLE}| Cart | |\n| Till | |\n## {{}}\n{TABLE}| Wipe | |\n",
    "titles": "# Now\n- [ ] Cart\n- [ ] Till\n# {}\n- [ ] Wipe\n",
    "bold": "- [ ] Cart\n- [ ] Till\n\n**{}:**\n- [ ] Wipe\n",
    "underlined": "- [ ] Cart\n- [ ] Till\n\n{}\n---\n- [ ] Wipe\n",
    "nested": "- {}\n  - [ ] Wipe\n- Now\n  - [ ] Cart\n  - [ ] Till\n",
}


def to_run(text):
    return [task.title for task in read(text).tasks if not (task.done or task.held)]


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_what_stands_under_a_name_that_sets_it_aside_is_left_out_and_named(shape):
    for name in ("Out of scope", "Won't do", "Future work", "Non-goals"):
        text = shape.format(name)
        plan = read(text)
        assert [task.title for task in plan.tasks] == ["Cart", "Till"]
        assert f'Not read as tasks: what stands under "{name}".' in plan.remarks
        assert "Wipe" in plan.prose
        assert to_run(ticked(text, plan.tasks[0].key)) == ["Till"]


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] Cart\n- [ ] Wipe (deferred - too risky)\n",
        "- [ ] Cart\n- [ ] Wipe (won't do)\n",
        "- [ ] Cart\n- [ ] ~~Wipe~~\n",
        "- [ ] Cart\n## Blocked\n- [ ] Wipe\n",
        "## Phase 1: Cart\n## Phase 2: Wipe (out of scope)\n",
        "## Phase 1\n- [ ] Cart\n## Phase 2 (on hold)\n- [ ] Wipe\n",
        "## Phase 1\n- [ ] Cart\n## Phase 2 (on hold)\nWhy.\n\n**Tasks:**\n- [ ] Wipe\n",
        '{"now": [{"name": "Cart", "done": false}], "icebox": [{"name": "Wipe", "done": false}]}',
    ],
)
def test_a_task_that_is_marked_as_put_off_is_held_and_named(text):
    assert to_run(text) == ["Cart"]
    assert read(text).remarks[-1].startswith("Not run, for its status: 2 (")


def test_what_is_set_aside_still_holds_up_a_task_that_needs_it():
    plan = read("- [ ] T1 Cart\n- [ ] T2 Till (after T3)\n## Out of scope\n- [ ] T3 Wipe\n")
    assert [task.id for task in plan.ready()] == ["T1"]


def test_a_row_that_will_not_be_done_is_not_run():
    assert to_run(f"{TABLE}| Cart | open |\n| Wipe | Won't fix |\n") == ["Cart"]


@pytest.mark.parametrize(
    "text",
    [
        "# Future work\n- [ ] Cart\n",
        "## Future dates\n- [ ] Cart\n",
        "## Rollback on failure\n- [ ] Cart\n",
        "## Step 1: Reproduce the bug\n- [ ] Cart\n",
        "## Phase 2: Rollback\n- [ ] Cart\n",
        "**Out of scope:** the app\n\n- [ ] Cart\n",
        "## Rollback\n- [ ] Add the command\n",
        "## Reproduction\n- [ ] Write a test that fails\n",
        "## Phase 2: Ideas & Votes\n- [ ] Cart\n",
        "## Phase 2: Accepted / Rejected\n- [ ] Cart\n",
        "## Worker (won't start)\n- [ ] Free the port\n",
        "- [ ] Add the states (deferred, sent, paid)\n",
        "- [ ] Remove the shim (not needed)\n",
        "- [ ] Write the script (do not run)\n",
        "- [ ] Bring back test_cart (skipped for now)\n",
        "- [ ] Send the mail (deferred until commit)\n",
        "- [ ] ~~Use XML~~ Use JSON\n",
        "- [ ] Cart (do not change the API)\n",
        "- [x] T1 Till\n- [ ] T2 Cart (blocked by T1)\n",
    ],
)
def test_work_that_only_has_such_a_word_is_run(text):
    assert len(to_run(text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        f"# Bug\n## Steps to reproduce\n{STEPS}## Expected\nIt works.\n",
        f"It fails.\n\nRepro steps:\n{STEPS}",
        "# Bug\n## How to reproduce\n- [ ] Open it\n- [ ] Click\n",
    ],
)
def test_the_steps_that_show_a_bug_are_no_plan(text):
    with pytest.raises(StateFileError, match=r"is no work to do.*give it with --file"):
        read(text)


@pytest.mark.parametrize(
    "before",
    [
        f"## Steps to reproduce\n{STEPS}\n**Tasks:**\n",
        "## Steps to reproduce\nOpen it and click.\n\n**Tasks:**\n",
        "**Out of scope:**\n- the app\n- billing\n\n",
        "## Out of scope\nThe app.\n\n---\n\n",
    ],
)
def test_the_boxes_after_what_is_set_aside_are_run(before):
    assert to_run(f"# Shop\n{before}- [ ] Cart\n- [ ] Till\n") == ["Cart", "Till"]


@pytest.mark.parametrize(
    "before", ["## Risks\n- Load\n\n---", "## Non-goals\n- The app", "## Non-goals\nNo app."]
)
def test_the_task_sections_after_what_is_set_aside_are_run(before):
    assert to_run(f"# Shop\n{before}\n\n### Task 1: Cart\n### Task 2: Till\n") == ["Cart", "Till"]


@pytest.mark.parametrize(
    "aside",
    [
        "These can wait.\n\n- [ ] Wipe\n",
        "- [ ] Wipe\n\n**Also:**\n- [ ] Drop\n",
        "### App\n- [ ] Wipe\n\n---\n\n### Web\n- [ ] Drop\n",
    ],
)
def test_a_section_that_is_set_aside_may_have_prose_and_parts(aside):
    assert to_run(f"## Now\n- [ ] Cart\n## Out of scope\n{aside}") == ["Cart"]


def test_boxes_that_may_be_for_later_are_run_and_named():
    text = "## First\n- [ ] Cart\n## Later\n- [ ] Till\n"
    assert to_run(text) == ["Cart", "Till"]
    assert read(text).remarks == ('Also read as tasks: the boxes under "Later".',)


def test_a_bug_report_is_known_by_its_symptom_too():
    assert "this is a bug report" in read(f"## Steps\n{STEPS}## Actual result\nA crash.\n").doubt


def test_the_fix_beside_the_steps_that_show_a_bug_is_the_plan():
    text = f"# Bug\n## Steps to reproduce\n{STEPS}## Fix\n1. Cart\n2. Till\n"
    assert to_run(text) == ["Cart", "Till"]
    assert not read(text).doubt


@pytest.mark.parametrize("body", ["Do it.", "- [ ] Do it"])
@pytest.mark.parametrize("last", ["Final step: Docs", "Finally: Docs"])
def test_a_last_step_with_no_number_is_named(last, body):
    plan = read(f"## Step 1: Cart\n{body}\n## Step 2: Till\n{body}\n## {last}\nWrite them.\n")
    assert plan.remarks == (f'Not read as tasks: the sections "{last}".',)
