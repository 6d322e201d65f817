import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.core.commit_message import in_reply
from autoloop.core.reply import Promise, read_reply
from autoloop.core.turn import Turn, TurnMark
from tests.support import DONE

BLOCKED = "<promise>BLOCKED</promise>"


@pytest.mark.parametrize(
    "text",
    [
        DONE,
        f"The cache works.\n\n{DONE}\n",
        f"{DONE}\n\n## What changed\nThe cache.",
        f"Lint is clean.\n{DONE}\nShall I tag a release?",
        f"**{DONE}**",
        f"__{DONE}__",
        f"## {DONE}",
        f"✅ {DONE} 🎉",
        "Shipped.\r\n\r\n<PROMISE> Done </promise>\r\n",
        "<promise>\nDONE\n</promise>",
        f"All 12 checks are green! {DONE}",
        f"**All done.** {DONE}.",
        f"完成了。{DONE}",
        f"Output:\n```\nok\n```\n{DONE}",
        f"One ` here.\n\n{DONE}\n\nOne ` there.",
        f"I ran `make <target>`.\n{DONE}",
        f"- [x] cache\n{DONE}",
        f"<think>Is it over?</think>\n{DONE}",
        f"Musing.\n</think>\n{DONE}",
        f"<think>\n> the task\n```\n</think>\n\n{DONE}",
        f"<!-- note -->\n{DONE}",
        f"The lexer now skips <!-- openers and <think> tags.\n\n{DONE}",
        f"```html\n<!--\n```\n{DONE}\n```html\n-->\n```",
        f"> The spec says so.\n\n{DONE}",
        f"<details>\nLog\n</details>\n{DONE}",
        "".join(f"{'  ' * depth}- deep\n" for depth in range(15)) + f"\n{DONE}",
    ],
)
def test_a_promise(text):
    assert read_reply(text).promise is Promise.DONE


@pytest.mark.parametrize(
    "text",
    [
        f"Once it builds I'll say {DONE} to you.",
        f"When it builds I will write: {DONE}",
        f"I can't say {DONE}",
        f"A tag, e.g. {DONE}",
        f"{DONE} is what I'll write later.",
        f"Should I write it? {DONE}?",
        f'You said "Finish up. {DONE}"',
        f'"{DONE}"',
        f"~~{DONE}~~",
        f"| {DONE} |",
        f"`{DONE}`",
        f"``a ` b. {DONE}``",
        f"Use `this\n{DONE}\nthing`",
        f"```\n{DONE}\n```",
        f"~~~xml\n{DONE}\n~~~",
        f"````\n```\n{DONE}\n```\n````",
        f"Like so:\n```\n{DONE}",
        f"Like so:\n\n    {DONE}",
        f"Like so:\n    {DONE}",
        f"Like so:\n\n\t{DONE}",
        f"1. Then\n   ```\n   {DONE}\n   ```",
        f"> {DONE}",
        f"- > {DONE}",
        f"> You wrote:\n{DONE}",
        f"Hmm <think>\n\n{DONE}\n\n</think>",
        f"<think>\n{DONE}\n</think>\nNot yet.",
        f"<think>\nLet me see.\n\n{DONE}",
        f"{DONE}\n</think>\nNot yet.",
        f"<!--\n\n{DONE}\n\n-->",
        f"<pre>\n{DONE}\n</pre>",
        f"<details>\n```\n{DONE}\n```\n</details>",
        f"Next:\n- [ ] Wrap up. {DONE}",
        f"What I will write:\n- {DONE}",
        "STATUS: COMPLETE",
        "**Status:** done",
    ],
)
def test_a_near_miss(text):
    reply = read_reply(text)
    assert reply.promise is None
    assert reply.near_miss is True


@pytest.mark.parametrize(
    "text",
    [
        "",
        "DONE",
        "I am done.",
        "<promise>NOT DONE</promise>",
        "&lt;promise&gt;DONE&lt;/promise&gt;",
    ],
)
def test_no_attempt_at_a_promise(text):
    reply = read_reply(text)
    assert reply.promise is None
    assert reply.near_miss is False


def test_blocked_beats_done_and_gives_its_reason():
    reply = read_reply(f"{DONE}\n\nI need the `<staging>` key.\n\n{BLOCKED}")
    assert reply.promise == Promise.BLOCKED
    assert reply.obstacle == "I need the `<staging>` key."
    assert read_reply(f"{BLOCKED}\nNo database.").obstacle == "No database."


@pytest.mark.parametrize(
    ("text", "completed", "next_steps"),
    [
        ("## Completed\n\n- [x] a\n- [X] b\n\n## Next Steps\n\n- [ ] c\n- [ ] d", "ab", "cd"),
        ("### ✅ Completed work\n1. a\n2) b\n\n### Next steps:\n1. c\n\nOn I go.\n- z", "ab", "c"),
        ("**Completed:**\n✅ a\n✔️ b\n**Remaining**\n* c", "ab", "c"),
        ("Completed:\n- a\nTODO:\n- b", "a", "b"),
        ("Completed\n---\n- a\n\nNext Steps (2)\n===\n+ b\n  - c", "a", "bc"),
        ("## Completed\nThis turn I did:\n- a\n## Notes\n- z", "a", None),
        ("## Next Steps\n- [x] a\n- [ ] b", "a", "b"),
        ("## Completed\n- [x] a\n- [ ] b", "a", "b"),
        ("## Next Steps\n- a\n## Next Steps\n- b", "", "b"),
        ("## Completed\n- [x] a\n## Next Steps\n- [ ] None.", "a", ""),
        ("## Next Steps\nNone.\n\nFiles touched:\n- z", "", ""),
        ("## Next Steps\n- _(none — all finished)_", "", ""),
        (f"## Completed\n- [x] a\n{DONE}", "a", None),
        ("Done.\n- z", "", None),
        ("```md\n## Completed\n- [x] z\n```\n> ## Next Steps\n> - z", "", None),
        ("<think>\n## Completed\n- [x] z\n</think>", "", None),
    ],
)
def test_progress(text, completed, next_steps):
    reply = read_reply(text)
    assert reply.completed == tuple(completed)
    assert reply.next_steps == (None if next_steps is None else tuple(next_steps))


@pytest.mark.parametrize(
    ("line", "item"),
    [
        ("- [ ] Render `<Nav />` in\n      the header", "Render `<Nav />` in the header"),
        ("- [x](http://example.invalid) docs", "[x](http://example.invalid) docs"),
        ("- None of the routes has tests", "None of the routes has tests"),
        ("- a\x1b[2Jb", "a[2Jb"),
    ],
)
def test_an_item_keeps_its_words(line, item):
    assert read_reply(f"## Next Steps\n{line}").next_steps == (item,)


@pytest.mark.parametrize(
    "advice",
    [
        "(Optional, for you) Review the diff",
        "**Optional:** add a changelog entry",
        "Optionally, publish a release",
        "[Optional] Rename the module",
        "For you: set the key in production",
        "Add type hints (optional)",
    ],
)
@pytest.mark.parametrize("marker", ["- [ ]", "-"])
def test_advice_beside_a_claim_is_in_the_summary_and_is_no_step(advice, marker):
    reply = read_reply(f"It works.\n\n## Next Steps\n{marker} {advice}\n\n{DONE}")
    assert reply.unchecked == ()
    assert reply.next_steps == ()
    assert reply.summary == f"It works.\n- {advice}"


@pytest.mark.parametrize(
    "step",
    [
        "Add the optional timeout",
        "Optional arguments still crash the parser",
        "Return Optional[str] from parse",
        "Make the second argument (optional until now) required",
        "Write the migration for you",
    ],
)
def test_a_step_that_only_has_the_words_of_advice_stays_unchecked(step):
    assert read_reply(f"## Next Steps\n- [ ] {step}\n\n{DONE}").unchecked == (step,)


def test_an_optional_step_is_saved_while_the_work_goes_on():
    reply = read_reply("## Next Steps\n- [ ] (Optional) Add type hints")
    assert reply.next_steps == ("(Optional) Add type hints",)


def test_only_an_empty_box_is_unchecked():
    reply = read_reply("## Next Steps\n- Maybe add a cache\n- [x] a\n- [ ] b\n- [ ] none")
    assert reply.unchecked == ("b",)


@pytest.mark.parametrize(
    "text",
    [
        "## Next Steps\n### Backend\n- [ ] open",
        "## Next Steps\n**Backend**\n- [ ] open",
        "## Next Steps\n- [x] a\n\nStill to do:\n- [ ] open",
        "## Next Steps for the API\n- [ ] open",
        "## Next Steps\n- [ ] open\n\nThe parser strips </think> tags.",
        "## Completed\n- [x] Handle <code> tags\n## Next Steps\n- [ ] open the </code> tag",
        "## Next Steps\n- [ ] Nothing - except the auth tests fail",
    ],
)
def test_an_open_step_is_seen_however_the_list_is_laid_out(text):
    assert len(read_reply(f"{text}\n\n{DONE}").unchecked) == 1


def test_a_box_under_another_heading_is_no_step():
    assert read_reply("## Next Steps\n- None\n## For the reviewer\n- [ ] Try it").unchecked == ()


@pytest.mark.parametrize(
    "text", ["STATUS: IN_PROGRESS", "**Status:** in progress", "- status: In-Progress"]
)
def test_in_progress(text):
    assert read_reply(f"{text}\n{DONE}").in_progress
    assert not read_reply(f"```\n{text}\n```").in_progress


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        ((TurnMark.TOOL_CALL, DONE), True),
        ((DONE, "Anything else?"), True),
        ((DONE, TurnMark.TOOL_CALL), False),
        ((DONE, TurnMark.TOOL_CALL, "Checked."), False),
        ((DONE, TurnMark.INPUT, "On it."), False),
        (("```", DONE), False),
        ((DONE, TurnMark.COMPACTION), True),
        ((DONE, TurnMark.COMPACTION, TurnMark.TOOL_CALL, "## Next Steps\n- [ ] more"), True),
        ((DONE, TurnMark.COMPACTION, TurnMark.INPUT, "On it."), False),
        ((DONE, TurnMark.TOOL_CALL, TurnMark.COMPACTION, "Going on."), False),
    ],
)
def test_what_follows_a_promise_in_the_turn(events, counts):
    assert (Turn("t", events).last_word.promise is Promise.DONE) == counts


PIECES = [DONE, "\n", "\n\n", "\r", "`", "```", "~~~", "> ", "- ", "[ ] ", "    ", "\t", "\\", "\0"]
PIECES += [
    "<!--",
    "-->",
    "<think>",
    "</think>",
    "## Completed",
    "## Next Steps",
    "\ud800",
    ". ",
    "a",
]
markdown = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)


@given(markdown)
def test_any_reply_gives_items_that_fit_on_a_line_of_a_file(text):
    reply = read_reply(text)
    for item in (*reply.completed, *(reply.next_steps or ())):
        assert item.encode().splitlines() == [item.strip().encode()]


@given(markdown)
def test_nothing_in_a_fence_counts(text):
    fence = "`" * (text.count("`") + 3)
    reply = read_reply(f"{fence}\n{text}\n{DONE}\n{fence}")
    assert reply.promise is None
    assert reply.completed == ()
    assert reply.next_steps is None


LISTS = "## Completed\n- [x] Item 1\n\n## Next Steps\n- [ ] Item 5\n- [ ] Item 6"
NEED = "I need vendor/acme.csv from you."
BLOCKED_TAG = "<promise>BLOCKED</promise>"


OPTIONS = "Which one?\n\n1. `a`\n   or else\n2) This:\n\n```sh\nfor x; do :\ndone\n```\n\n3. No"


@pytest.mark.parametrize(
    ("text", "obstacle"),
    [
        (f"{NEED}\n\n{LISTS}\n\n{BLOCKED_TAG}", NEED),
        (f"{LISTS}\n\n{NEED}\n\n{BLOCKED_TAG}", NEED),
        (f"{LISTS}\n\n{BLOCKED_TAG}\n\n{NEED}", NEED),
        (f"## Blocked\n{NEED}\n\n{LISTS}\n\n{BLOCKED_TAG}", NEED),
        (
            f"{'I parsed a file. ' * 60}\n\n{NEED}\n\nThanks.\n\n{LISTS}\n\n{BLOCKED_TAG}",
            f"{NEED}\n\nThanks.",
        ),
        (f"I need:\n- a key\n- a host\n\n{LISTS}\n\n{BLOCKED_TAG}", "I need:\n- a key\n- a host"),
        (f"{OPTIONS}\n\n{LISTS}\n\n**{BLOCKED_TAG}**", OPTIONS),
        (f"<think>Hm.</think>{LISTS}\n\n{OPTIONS}\n\n{BLOCKED_TAG}", OPTIONS),
        (
            f"{'I read it. ' * 60}\n\n1. A\n2. B\n\nWhich?\n{BLOCKED_TAG}",
            "1. A\n2. B\n\nWhich?",
        ),
        (f"{LISTS}\n\n{BLOCKED_TAG}", "Item 5"),
    ],
)
def test_what_a_blocked_agent_needs_is_not_taken_from_its_lists(text, obstacle):
    assert read_reply(text).obstacle == obstacle


@pytest.mark.parametrize(
    ("text", "words", "is_claim"),
    [
        ("<promise>TESTS GREEN</promise>", "TESTS GREEN", True),
        ("**<promise> tests\ngreen </promise>**", "TESTS GREEN", True),
        ("<promise>DONE</promise>", "TESTS GREEN", True),
        ("<promise>100% (c++)</promise>", "100% (c++)", True),
        ("`<promise>TESTS GREEN</promise>`", "TESTS GREEN", False),
        ("<promise>TESTS GREEN</promise>", "", False),
        ("<promise>COMPLETE</promise>", "TESTS GREEN", False),
    ],
)
def test_the_loops_own_words_are_a_claim_and_any_others_a_near_miss(text, words, is_claim):
    reply = read_reply(text, words)
    assert bool(reply.promise) == is_claim
    assert reply.near_miss == (not is_claim)


@pytest.mark.parametrize(
    ("text", "is_reason"),
    [
        ("No test can show this, because only names change.", True),
        ("**No test can show this**, because\nonly names change.", True),
        ("## Completed\n- [x] Renamed it. No new tests are needed, since nothing changes.", True),
        ("I added no test, as it is a comment.", True),
        ("No test: it needs a real printer.", True),
        ("No test can show this, because", False),
        ("No tests failed, as I had hoped.", False),
        ("```\nNo test can show this, because only names change.\n```", False),
        ('If none can, write "No test can show this, because" and why.', False),
    ],
)
def test_a_reason_for_having_no_test_is_a_sentence_that_says_why(text, is_reason):
    assert bool(read_reply(text).no_test) is is_reason


def test_the_summary_is_what_the_agent_says_outside_its_lists_and_its_commit_message():
    text = (
        "Tax is added:\n\n- for goods\n- for `a < b`\n\n## Completed\n- [x] Tax\n\n"
        "## Commit Message\nAdd tax\n\n- [ ] no step\n\n<promise>DONE</promise>"
    )
    reply = read_reply(text)
    assert reply.summary == "Tax is added:\n- for goods\n- for `a < b`"
    assert reply.promise is Promise.DONE
    assert reply.unchecked == ()


ONE_LINE_FORMS = [
    "{}: {}",
    "**{}:** {}",
    "**{}**: {}",
    "__{}:__ {}",
    "- {}: {}",
    "1. **{}:** {}",
    "### {}: {}",
    "⚠️ **{}:** {}",
    "It works. {}: {}",
]


@pytest.mark.parametrize(
    ("name", "section"),
    [
        ("Left out", "left_out"),
        ("Assumptions", "assumptions"),
        ("For later tasks", "handoff"),
    ],
)
def test_a_name_and_its_content_on_one_line_are_that_section(name, section):
    for form in ONE_LINE_FORMS:
        reply = read_reply(f"Fixed.\n\n{form.format(name, '`a < b`, too hard.')}\n\n{DONE}")
        assert getattr(reply, section) == ("`a < b`, too hard.",), form
        assert reply.unchecked == (), form


@pytest.mark.parametrize("form", ["{}: {}", "**{}:** {}", "- **{}:** {}"])
def test_a_commit_message_on_one_line_is_no_part_of_the_summary(form):
    text = f"Fixed.\n\n{form.format('Commit message', 'Add tax')}\n\nIt is fast.\n\n{DONE}"
    assert in_reply(text) == "Add tax"
    assert read_reply(text).summary == "Fixed.\nIt is fast."


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("**Left out** — the cache", "the cache"),
        ("**Left out** the cache", "the cache"),
        ("What I left out (too hard): the cache", "the cache"),
        ("## Left Out\nThe cache.\n\nThe rest works.", "The cache."),
        ("## Left Out\n- TODO: the cache", "TODO: the cache"),
        ("## Completed\n- [x] Tax\n- Left out: the cache", "the cache"),
        ("## Completed\n- [x] Tax. Left out: the cache", "the cache"),
        ("## Commit Message\nAdd tax\n\n**Left out:** the cache", "the cache"),
        ("Left out: nothing, except the cache", "nothing, except the cache"),
        ("Left out: none of the docs were written", "none of the docs were written"),
        ("Left out: None values in nested dicts", "None values in nested dicts"),
        ("Left out: nothing but the cache", "nothing but the cache"),
        ("Left out: nothing big, just the cache", "nothing big, just the cache"),
        ("Left out: I didn't do anything about the cache", "I didn't do anything about the cache"),
        ("Left out: all of the docs", "all of the docs"),
        ("Left out: no cache, as it is hard", "no cache, as it is hard"),
    ],
)
def test_what_is_left_out_is_seen_however_it_is_laid_out(text, left_out):
    assert read_reply(f"{text}\n\n{DONE}").left_out == (left_out,)


@pytest.mark.parametrize(
    "text",
    [
        "**Left out:** none",
        "Left out: —",
        "- Left out: _N/A_",
        "Left out: nothing — both parts are in.",
        "Left out: None. I also renamed the helper.",
        "Left out: none. Assumptions: none. Next steps: none.",
        "## Left Out\nNothing was left out; all parts are done.",
        "## Left Out\n- Nothing from the task.",
        "## Left Out\nEvery part of the task is implemented.",
        "## Left Out\nNone.\n\nThe cache works.\n- It is fast.",
        "Left out: None identified.",
        "Left out: nothing significant",
        "Left out: Nothing. I did not touch the schema, but I read it.",
        "Left out: nothing, and no test fails.",
        "## Left Out\nNot applicable.",
        "## Left Out\nThere is nothing left out.",
        "## Left Out\n- I didn't leave anything out.",
        "## Left Out\nNo requirement was skipped.",
        "**Next steps:** none, you can merge it.",
        "Next steps: (optional) add type hints",
        "Possible next steps: add type hints",
        "Next steps for you: set the key",
        "Done: the cache.\n\nTo try it:\n- [ ] Open the page",
        "- `next`: returns a token\n- todo: lists the entries",
        "## Completed\n- [x] TODO: add tax",
        "```\nLeft out: the cache\n```\n> Left out: the cache",
    ],
)
def test_a_finished_reply_leaves_nothing_open(text):
    reply = read_reply(f"{text}\n\n{DONE}")
    assert reply.left_out == ()
    assert reply.unchecked == ()
    assert not reply.next_steps


def test_a_one_line_section_does_not_end_the_list_that_it_is_in():
    reply = read_reply("## Next Steps\n- a\n- Left out: z\n- TODO: b\n- [ ] c")
    assert reply.next_steps == ("a", "TODO: b", "c")


@pytest.mark.parametrize("ending", ["", DONE])
@pytest.mark.parametrize(
    "line", ["Next steps: merge it.", "- Next: shows the next page", "**Done:** the cache"]
)
def test_one_line_on_what_is_done_or_next_is_prose(line, ending):
    reply = read_reply(f"{line}\n\n{ending}")
    assert reply.next_steps is None
    assert reply.completed == ()
    assert reply.summary == line


def test_an_assumption_may_open_with_nothing():
    reply = read_reply("Assumptions: Nothing else writes to the file.")
    assert reply.assumptions == ("Nothing else writes to the file.",)


def test_what_follows_a_none_is_in_the_summary():
    assert "renamed" in read_reply("Left out: None. I renamed the helper.").summary


def test_a_summary_that_opens_with_done_is_kept():
    assert read_reply(f"Done: the old test was wrong.\n\n{DONE}").plea.endswith("test was wrong.")
