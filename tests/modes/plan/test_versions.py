"""A tick changes nothing else, and an agent changes no task but its own."""

import difflib
import json
import random
from dataclasses import replace

import pytest

from autoloop.core.errors import StateFileError
from autoloop.modes.plan.reading import read, ticked, undo_trespass
from tests.modes.plan.test_reading import CHECKLIST, PLANS, PRD, SECTIONS, SPEC_KIT

WORDS = ("é", "😀", "[ ]", "[x]", '"passes": false', "\\", "`a`", "\u2028", "status", "{", "\t")


def any_plan(dice):
    """A function from each task's state to the plan's text."""
    titles = [f"Do {' '.join(dice.choices(WORDS, k=3))} it" for _ in range(dice.randint(1, 6))]
    end = dice.choice(("\n", "\r\n"))
    bom = dice.choice(("", "\ufeff"))
    bullet = dice.choice(("-", " *", "1."))
    kind = dice.choice(("boxes", "sections", "json"))
    field, *words = dice.choice((("passes", False, True), ("status", "pending", "done")))
    style = {"indent": dice.choice((None, 2, "\t")), "ensure_ascii": dice.random() < 0.5}

    def written(states):
        rows = list(enumerate(zip(titles, states, strict=True)))
        if kind == "json":
            inner = [{field: words[0]}]
            text = json.dumps(
                [{"a": inner, "name": task, field: words[s]} for _, (task, s) in rows], **style
            )
        elif kind == "boxes":
            text = "".join(
                f"{bullet} [{' x'[s]}] {task}\n     - [{' x'[s]}] part\n" for _, (task, s) in rows
            )
        else:
            box = "- [{0}] a\n```\n- [ ] b\n```\n  - [{0}] c\n"
            text = "".join(f"### Task {n}: {task}\n{box.format(' x'[s])}" for n, (task, s) in rows)
        return bom + text.replace("\n", end)

    return written, [dice.random() < 0.5 for _ in titles]


@pytest.mark.parametrize("seed", range(5))
def test_a_tick_changes_nothing_else(seed):
    dice = random.Random(seed)
    for _ in range(40):
        written, states = any_plan(dice)
        text = written(states)
        at = dice.randrange(len(states))
        states[at] = dice.random() < 0.5
        assert ticked(text, read(text).tasks[at].key, states[at]) == written(states)


@pytest.mark.parametrize("text", PLANS, ids=lambda text: text[:12])
def test_every_task_can_be_ticked_and_unticked(text):
    plan = read(text)
    for task in plan.tasks:
        later = read(ticked(text, task.key, not task.done))
        meant = [
            replace(other, text="", done=other.done != (other is task)) for other in plan.tasks
        ]
        assert [replace(other, text="") for other in later.tasks] == meant


def test_a_task_with_no_box_gets_a_mark():
    assert "### Task 3: Print (done)\n" in ticked(SECTIONS, "3")
    assert ticked(ticked(SECTIONS, "3"), "3", False) == SECTIONS
    assert "**Status:** done\n" in ticked(SECTIONS, "4")
    assert ticked('[{ "id": 1, "name": "a" }]', "1") == '[{ "id": 1, "name": "a", "passes": true }]'
    assert ticked(SECTIONS, "no such key") == SECTIONS


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("[ ] T003", "[x] T003", 'ticked task T003 "Add the model"'),
        ("Add the model", "Skip it", 'reworded task T003 "Add the model"'),
        ("- [ ] T006 Forget\n", "", 'deleted task T006 "Forget"'),
        ("- [ ] T005 Log out, which depends on OAuth2\n", "", "deleted task T005"),
        ("Make folders", "Make nothing", "reworded task T001"),
        ("- [ ] T003 Add the model\n", "", "left the plan unreadable"),
    ],
)
def test_a_trespass_is_undone_and_new_prose_stays(old, new, phrase):
    text, phrases = undo_trespass(SPEC_KIT, SPEC_KIT.replace(old, new) + "\nA note.\n", "T001")
    assert text == SPEC_KIT + ("" if "unreadable" in phrase else "\nA note.\n")
    assert [said[: len(phrase)] for said in phrases] == [phrase]


def test_the_agent_may_tick_and_note_within_its_task_which_stays_open():
    before = "### Task 1: A\n- [ ] a\n- [ ] b\n\n### Task 2: B\n- [ ] c\n"
    after = before.replace("[ ] a", "[x] a\n  It was hard.").replace("[ ] b", "[x] b")
    text, phrases = undo_trespass(before, after, "1")
    assert text == after.replace("[x] b", "[ ] b")
    assert phrases == ()
    assert undo_trespass(before, before.replace("- [ ] b\n", ""), "1")[0] == before
    assert undo_trespass(before, before.replace("[ ] c", "[x] c"), "1")[0] == before


def test_a_new_task_stays_but_is_not_done():
    key = read(CHECKLIST).next().key
    text, phrases = undo_trespass(CHECKLIST, CHECKLIST + "- [x] Extra\n", key)
    assert text == CHECKLIST + "- [ ] Extra\n"
    assert len(phrases) == 1


def test_json_that_a_tool_wrote_anew_is_mended_in_place():
    data = json.loads(PRD)
    late, _, own = data["userStories"]
    late["passes"] = True
    own["passes"] = True
    own["notes"] = "Learned a thing."
    del data["userStories"][1]
    text, phrases = undo_trespass(PRD, json.dumps(data), "US-3")
    assert phrases == ('ticked task US-1 "Late"', 'deleted task US-2 "Held"')
    meant = json.loads(PRD)
    meant["userStories"][2]["notes"] = own["notes"]
    assert json.loads(text) == meant


@pytest.mark.parametrize("seed", range(4))
def test_whatever_an_agent_does_every_task_is_kept(seed):
    dice = random.Random(seed)
    for before in PLANS * 8:
        lines = before.splitlines(keepends=True)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(lines))
            line = lines[at]
            tick = line.replace("[ ]", "[x]").replace("false", "true")
            lines[at] = dice.choice(("", tick, tick, line.replace("a", "o"), line * 2))
        after = "".join(lines)
        old = read(before)
        try:
            new = read(undo_trespass(before, after, old.next().key)[0])
        except StateFileError:
            pytest.fail("".join(difflib.unified_diff(before.splitlines(True), lines)))
        assert {(task.title, task.done) for task in old.tasks} <= {
            (task.title, task.done) for task in new.tasks
        }
        assert sum(task.done for task in new.tasks) == sum(task.done for task in old.tasks)
