from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop import statefile
from autoloop.core.errors import StateFileError
from autoloop.core.evidence import Check
from autoloop.core.loop import MAX_TASK_BYTES, Loop
from autoloop.core.text import trim_blank_lines
from tests.support import AWKWARD

CLEAN = """\
---
active: true
iteration: 3
maxIterations: 25
sessionId: ses_1
revision: 7
---

Fix the parser

## Completed
- [x] lexer

## Next Steps
- [ ] grammar
- [ ] docs
"""
LOOP = Loop(
    "Fix the parser", "ses_1", iteration=3, completed=("lexer",), next_steps=("grammar", "docs")
)

AS_PEOPLE_SAVE_IT = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed-ends": CLEAN.replace("\n", "\r\n", 3),
    "no-last-newline": CLEAN.rstrip(),
    "blank-lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "trailing-space": CLEAN.replace("\n", " \t\n"),
    "tab": CLEAN.replace(": ", ":\t"),
    "no-break-space": CLEAN.replace(": ", ":\u00a0"),
    "aligned": CLEAN.replace(": ", " :   "),
    "True": CLEAN.replace("true", "True"),
    "yes": CLEAN.replace("true", "YES"),
    "quotes": CLEAN.replace("true", '"true"').replace("ses_1", "'ses_1'").replace("25", '"25"'),
    "leading-zero": CLEAN.replace("25", "025"),
    "comments": CLEAN.replace("active: true", "# 🎉 mine\nactive: true # for now"),
    "key-case": CLEAN.replace("active", "ACTIVE").replace("maxIterations", "max_iterations"),
    "indented": CLEAN.replace("\n", "\n  ", 5),
    "own-keys": CLEAN.replace("revision", "due: 2026-02-30\ntags:\n  - a\non: |\n  x\nrevision"),
    "long-fence": CLEAN.replace("---", "-----"),
    "heading-case": CLEAN.replace("## Next Steps", "## next steps:"),
    "bullets": CLEAN.replace("- [x]", "* [X]").replace("- [ ] g", "1. g").replace("- [ ]", "-[]"),
    "html-comment": CLEAN + "<!--\n- [ ] later\n-->\n",
}
saved = pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)


def rendered(text, revision=7, **changes):
    loop = statefile.parse(text).loop
    return statefile.render(text, loop.task, replace(loop, **changes), revision)


def test_a_new_file():
    assert statefile.render(statefile.BLANK, "", LOOP, 7) == CLEAN


@saved
def test_it_reads_the_same_however_it_was_saved(text):
    parsed = statefile.parse(text, LOOP)
    assert parsed.loop == LOOP
    assert parsed.revision == 7


@saved
def test_writing_changes_only_what_it_must(text):
    assert rendered(text) == text
    assert rendered(text, revision=8, iteration=4) == text.replace("3\n", "4\n").replace(
        "3\r", "4\r"
    ).replace("3 ", "4 ").replace("7", "8")


@saved
def test_every_change_reads_back(text):
    changes = {"active": False, "reason": "paused", "max_iterations": None, "ralph": True}
    changes |= {"completed": ("lexer", "docs"), "next_steps": ("tests", "grammar", "ship")}
    changes |= {"notes": ("> Use tabs",), "task": "Another\n\n---\ntask"}
    after = rendered(text, **changes)
    assert statefile.parse(after, LOOP).loop == replace(LOOP, **changes)
    if "\n" not in text.replace("\r\n", ""):
        assert "\n" not in after.replace("\r\n", "")


def test_a_reason_goes_when_the_loop_resumes_and_its_comment_stays():
    assert rendered(CLEAN.replace("revision", "reason: paused\nrevision"), reason="") == CLEAN
    commented = CLEAN.replace("revision", "reason: error # why?\nrevision")
    assert rendered(commented, reason="") == CLEAN.replace("revision", "# why?\nrevision")


def test_a_persons_own_text_stays_where_it_is():
    text = CLEAN.replace("- [ ] docs\n", "Ask first.\n* docs\n  in French\n\n## Ideas\n- a cache\n")
    loop = statefile.parse(text).loop
    assert loop.next_steps == ("grammar", "docs in French")
    assert loop.notes == ("Ask first.", "## Ideas", "- a cache")
    assert rendered(text, next_steps=("docs in French", "ship")) == text.replace(
        "- [ ] grammar\n", ""
    ).replace("French\n", "French\n- [ ] ship\n")


@pytest.mark.parametrize("heading", ["## Completed\n", "## Next Steps\n"])
def test_deleting_a_heading_takes_nothing_from_a_task_that_has_its_own(heading):
    loop = Loop(f"{AWKWARD}\n## Completed\n- old\n## Next Steps\n- new", "ses_1")
    before, _, after = statefile.render(statefile.BLANK, "", loop, 1).rpartition(heading)
    assert statefile.parse(before + after, loop).loop == loop
    mended = statefile.render(before + after, loop.task, replace(loop, next_steps=("a",)), 2)
    assert statefile.parse(mended).loop == replace(loop, next_steps=("a",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("true", "flase", 'line 2: active is "flase". Write true or false.'),
        ("true", "", "line 2: active is empty. Write true or false."),
        ("25", "2.5", 'line 4: maxIterations is "2.5". Write a whole number or unlimited.'),
        ("25", "-1", 'line 4: maxIterations is "-1"'),
        ("25", "[1, 2]", "line 4: maxIterations needs one value"),
        (
            "active: true",
            "active:false",
            "line 2: a key needs a colon and a space. Write: active: false",
        ),
        ("active: true", "active = false", "Write: active: false"),
        ("active: true", "active false", "Write: active: false"),
        ("active: true", "activ: false", "line 2: activ is not a setting. Write active"),
        ("revision", "max: 5\nrevision", "line 6: max is not a setting. Write maxIterations"),
        ("active: true\n", "", "line 1: active is missing. Add: active: true"),
        ("revision", "Active: false\nrevision", "line 6: Active is also on line 2. Delete one."),
        ("3\nmaxIterations: 25", "&n 3\nmaxIterations: *n", "line 3: YAML anchors and aliases"),
        ("25", "*n", "line 4: YAML anchors and aliases"),
        ("revision", "please stop\nrevision", 'line 6: "please stop" is not a setting'),
        ("iteration: 3", "  iteration: 3", 'line 3: "iteration: 3" is not a setting'),
        ("ses_1", '"ses_1', "line 5:"),
        ("ses_1", "ses\x01", "line 5:"),
        ("revision", f"a: {'[' * 500}\nrevision", "line 6: this is nested more than 20 deep"),
        ("---\nactive", "# notes\nactive", "line 1: the file must begin with a line of just ---."),
        ("7\n---", "7", "line 1: the settings have no end"),
        ("Fix the parser", "", "line 7: the task is missing"),
        (CLEAN, " \n", "line 1: the file is empty"),
        ("revision", f"a: {'x' * 40_000}\nrevision", "over 32 KiB"),
        ("Fix", "x" * MAX_TASK_BYTES, "line 8: the task is over 1 MiB"),
        ("docs", "x" * statefile.MAX_FILE_BYTES, "line 16: the file passes 4 MiB here"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line_and_its_fix(old, new, message):
    with pytest.raises(StateFileError) as fault:
        statefile.parse(statefile.decode(CLEAN.replace(old, new).encode()), LOOP)
    assert message in str(fault.value)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(StateFileError, match="Save the file as UTF-8"):
        statefile.decode(CLEAN.replace("Fix", "Répare").encode(encoding))


def test_a_task_of_a_whole_mebibyte_is_read():
    loop = Loop("line\n" * (MAX_TASK_BYTES // 5) + "x", "ses_1")
    text = statefile.render(statefile.BLANK, "", loop, 1)
    assert statefile.parse(statefile.decode(text.encode()), loop).loop == loop


LINES = ["---", "## Completed", "## Next Steps", "- [ ] a", "```", "<!--", "-->", "", "  b", "k: v"]
one_line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=8)
lines = st.lists(st.sampled_from(LINES) | one_line, max_size=8).map("\n".join)
items = st.lists(
    st.sampled_from(["a", "b", "[x] c", "## Completed", "```", "<!-- d", "e -->"]), unique=True
).map(tuple)


@given(lines.map(trim_blank_lines).filter(bool), items, items, items, items)
def test_any_task_and_any_lists_read_back(task, completed, next_steps, then_completed, then_next):
    first = Loop(task, "ses_1", completed=completed, next_steps=next_steps)
    text = statefile.render(statefile.BLANK, "", first, 1)
    assert statefile.parse(text).loop == first
    second = replace(first, completed=then_completed, next_steps=then_next)
    assert statefile.parse(statefile.render(text, task, second, 2), first).loop == second


@given(st.lists(st.tuples(st.integers(0, 16), lines), max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_after_any_edit_a_write_keeps_every_byte_that_it_need_not_change(insertions, newline):
    rows = CLEAN.split("\n")
    for at, text in insertions:
        rows.insert(at, text)
    text = "\n".join(rows).replace("\n", newline)
    try:
        parsed = statefile.parse(text, LOOP)
    except StateFileError:
        return
    loop = parsed.loop
    after = statefile.render(text, loop.task, replace(loop, iteration=4), 7)
    if parsed.revision is None:  # a typed --- has ended the header early, so it needs a revision
        assert statefile.parse(after, loop).revision == 7
        after = after.replace(f"revision: 7{newline}", "", 1)
    assert after == text.replace("iteration: 3", "iteration: 4")

    replaced = statefile.render(text, loop.task, replace(loop, next_steps=("new",)), 7)
    again = statefile.parse(replaced, loop).loop
    assert again.task == loop.task
    assert again.notes == loop.notes
    assert again.next_steps == ("new",)


_WORDS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1)
_NAMES = _WORDS.map(str.strip).filter(bool)
_CHECKS = st.one_of(
    st.builds(Check, _NAMES, equals=st.none() | _WORDS, review=st.booleans()),
    st.builds(Check, script=_NAMES, args=st.lists(_WORDS, max_size=2).map(tuple)),
    st.builds(Check, file=_NAMES, contains=_WORDS),
)


@given(st.lists(_CHECKS, max_size=3).map(tuple), st.lists(_NAMES, max_size=2).map(tuple))
def test_any_checks_and_pins_read_back_as_they_were_written(checks, pins):
    loop = Loop("Task", "ses_a", checks=checks, pins=pins)
    assert statefile.parse(statefile.render(statefile.BLANK, "", loop, 1), loop).loop == loop


def test_changing_a_list_leaves_its_neighbours_alone():
    header = "checks:\n- a\n- |\n  b\n  iteration=3\n\n# mine\npins: [c,\n  d]\nother: 1"
    text = f"---\n{header}\n---\nTask\n"
    loop = statefile.parse(text).loop
    assert loop.checks == (Check("a"), Check("b\niteration=3"))
    changed = statefile.render(text, "Task", replace(loop, checks=(Check("e"),), pins=()), 1)
    assert changed.startswith("---\nchecks:\n  - e\n\n# mine\nother: 1\n")


@pytest.mark.parametrize("known", [Loop("Fix it", "s"), None])
def test_a_second_completed_heading_is_progress_too(known):
    head = "---\nactive: true\niteration: 1\nmaxIterations: 5\nsessionId: s\n---\n\nFix it\n\n"
    lists = "## Completed\n- [x] a\n\n## Completed\n- [x] b\n\n## Next Steps\n- [ ] c\n"
    loop = statefile.parse(head + lists, known).loop
    assert loop.task == "Fix it"
    assert loop.completed == ("a", "b")
    assert loop.next_steps == ("c",)
    more = replace(loop, completed=("a", "b", "d"))
    assert statefile.parse(statefile.render(head + lists, "Fix it", more, 2), loop).loop == more


@given(st.lists(st.tuples(st.integers(0, 20), st.sampled_from(LINES)), max_size=3), items, items)
def test_the_quick_way_past_completed_items_gives_what_the_slow_one_does(insertions, more, steps):
    text = statefile.render(CLEAN, LOOP.task, replace(LOOP, completed=tuple("pqrs")), 1).split("\n")
    for at, line in insertions:
        text.insert(len(text) - at % 12, line)
    text = "\n".join(text)
    was = statefile.parse(text, LOOP).loop
    loop = replace(was, completed=(*was.completed, *more), next_steps=tuple(steps))
    slow = statefile.render(text, was.task, loop, 2)
    assert statefile.rewritten(text, was, loop, 2) == (slow, statefile.parse(slow, loop).loop)
