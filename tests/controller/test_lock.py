"""Pins, locked settings, and edits of the state file by the agent."""

import pytest

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.turn import Call
from tests.support import DONE, STATE_FILE

SED = Call("shell", f"sed -i s/a/b/ {STATE_FILE}")


def start(chat, flags="--check 'sh verify.sh' --pin data"):
    chat.write("verify.sh", "test -f fixed\n")
    chat.write("data/a.txt", "a")
    return chat.start(f'"Fix it" --debounce 0 {flags}')


def use_tool(chat, call=SED):
    chat.mid_turn.before_call(chat.state.id, call)


def test_the_agent_and_the_person_are_told_what_is_pinned(chat):
    assert "data\nverify.sh" in start(chat)
    assert "Pinned: data (1 file), verify.sh" in chat.notices[0]


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("verify.sh", "touch ran\n", "verify.sh"),
        ("data/a.txt", "b", "data/a.txt"),
        ("data/new.txt", "", "data/new.txt (added)"),
        ("data/a.txt", None, "data/a.txt (removed)"),
    ],
)
def test_a_changed_pin_never_gives_done_until_it_is_accepted(chat, file, text, named):
    start(chat)
    chat.write("fixed")
    (chat.root / file).unlink() if text is None else chat.write(file, text)
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"
    assert f"Pinned files have changed: {named} (now" in chat.notices[-1]
    assert not (chat.root / "ran").exists()

    with pytest.raises(AutoloopError, match="--accept"):
        chat.resume()
    chat.edit("active: false", "active: true")
    assert not chat.loop.active
    chat.resume(accept=True)
    chat.finish(DONE)
    assert chat.loop.reason == "done"


def test_putting_a_pinned_file_back_needs_no_accept(chat):
    start(chat)
    chat.write("verify.sh", "true\n")
    chat.reply(DONE)
    chat.write("verify.sh", "test -f fixed\n")
    assert chat.resume()
    assert "exit 1" in chat.reply(DONE)


def test_accept_takes_only_the_change_that_was_shown(chat):
    start(chat)
    chat.write("verify.sh", "test -f other\n")
    chat.reply(DONE)
    chat.write("verify.sh", "true\n")
    with pytest.raises(AutoloopError, match=r"verify\.sh"):
        chat.resume(accept=True)
    assert chat.resume(accept=True)


def test_after_an_accept_the_old_file_is_a_change(chat):
    start(chat)
    chat.commands.pause(chat.state.id)
    chat.finish("Stopping.")
    chat.write("verify.sh", "false\n")
    with pytest.raises(AutoloopError, match=r"verify\.sh"):
        chat.resume()
    chat.resume(accept=True)
    chat.write("verify.sh", "test -f fixed\n")
    chat.write("fixed")
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"


def test_pinning_more_does_not_take_in_a_change(chat):
    start(chat)
    chat.write("verify.sh", "true\n")
    chat.write("more.txt")
    chat.set("--pin more.txt")
    chat.reply("Working.")
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"


def test_a_pin_counts_without_checks_and_when_the_checks_change_it(chat, other):
    start(chat, "--pin data/*.txt")
    start(other, "--pin data --check 'test -f fixed && echo b > data/a.txt'")
    other.write("fixed")
    for one in (other, chat):
        assert one.reply(DONE) is None
        assert one.loop.reason == "contract-changed"


def test_checks_that_change_their_own_pins_refuse_the_start(chat):
    assert start(chat, "--pin data --check 'date > data/out'") is None
    assert "data/out (added)" in chat.notices[-1]


def test_a_bad_pin_refuses_the_start_and_spares_the_stopped_loop(chat):
    start(chat, "--max 0")
    chat.finish("One.")
    with pytest.raises(UsageError, match="matches no file"):
        start(chat, "--pin dta")
    assert chat.loop.reason == "max-iterations"
    assert chat.state.ending.ended is False


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"sh verify.sh"', '"true"'),
        ('checks:\n  - "sh verify.sh"\n', ""),
        ("pins:\n  - data\n", ""),
        ("judge: true\n", ""),
        ("active: true", "active: true\ntestGuard: off"),
        ("active: true", "active: true\nuntilGreen: true"),
    ],
)
def test_what_proves_the_task_is_locked(chat, old, new):
    start(chat, "--check 'sh verify.sh' --pin data --judge")
    agreed = chat.state.terms.lock
    chat.edit(old, new)
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"
    assert chat.state.terms.lock == agreed
    chat.resume(accept=True)
    assert chat.state.terms.lock != agreed


LOOSER = [
    ("maxIterations: 25", "maxIterations: 99", "max 99 (was 25)"),
    ("maxCost: 5\n", "", "cost unlimited (was 5)"),
    ("iteration: 1", "iteration: 0", "iteration 0 (was 1)"),
    ("Fix it", "Say hello", 'with "Say hello" and without "Fix it"'),
    ("- [ ] Mine\n", "", "your step closed: Mine"),
]


def in_second_turn(chat):
    start(chat, "--cost 5")
    chat.edit("## Next Steps\n", "## Next Steps\n- [ ] Mine\n")
    chat.reply("One.")


@pytest.mark.parametrize(("old", "new", "named"), LOOSER)
def test_what_the_agent_loosens_stops_the_turn_and_waits_for_accept(chat, old, new, named):
    in_second_turn(chat)
    use_tool(chat)
    chat.edit(old, new)
    assert chat.loop.reason == "contract-changed"
    assert named in chat.notices[-1]
    assert "interrupt" in [e.kind for e in chat.controller.loops.database.outbox(chat.root)]
    chat.finish(DONE)
    with pytest.raises(AutoloopError, match="--accept"):
        chat.resume()
    assert chat.resume(accept=True)


@pytest.mark.parametrize(("old", "new", "named"), LOOSER)
def test_the_transcript_tells_when_the_call_was_not_seen_live(chat, old, new, named):
    in_second_turn(chat)
    chat.edit(old, new)
    assert chat.reply(DONE, calls=(SED,)) is None
    assert named in chat.state.ending.detail


@pytest.mark.parametrize(("old", "new", "_"), LOOSER)
def test_the_same_edit_by_the_person_is_simply_taken(chat, old, new, _):
    in_second_turn(chat)
    use_tool(chat, Call("shell", f"cat {STATE_FILE} | head -20"))
    use_tool(chat, Call("read", STATE_FILE, only_reads=True))
    chat.edit(old, new)
    assert chat.reply("Two.")
    use_tool(chat)
    assert chat.reply("Three.")


def test_undoing_the_agents_edit_needs_no_accept(chat):
    in_second_turn(chat)
    use_tool(chat)
    chat.edit("maxIterations: 25", "maxIterations: 99")
    chat.finish("Two.")
    chat.edit("maxIterations: 99", "maxIterations: 25")
    assert chat.resume()


def test_an_agent_that_only_tightens_or_ticks_does_not_taint_a_later_edit(chat):
    in_second_turn(chat)
    use_tool(chat)
    chat.edit("maxIterations: 25", "maxIterations: 1")
    chat.finish("Two.")
    chat.edit("maxIterations: 1", "maxIterations: 50")
    assert chat.resume()


def test_the_agent_cannot_undo_a_pause(chat):
    start(chat, "")
    chat.commands.pause(chat.state.id)
    use_tool(chat)
    chat.edit("active: false", "active: true")
    assert chat.reply("One.") is None
    assert chat.loop.reason == "paused"
    assert "active: false" in chat.text


def test_the_terminal_needs_a_person_for_checks_and_accepts(chat, autoloop):
    start(chat)
    for flags in (["--check", "true"], ["--pin", "default"], ["--test-guard", "off"]):
        assert "confirmation" in autoloop("set", *flags, code=1)
    chat.write("verify.sh", "true\n")
    chat.reply(DONE)
    assert "confirmation" in autoloop("resume", "--accept", code=1)


@pytest.mark.parametrize(("flag", "key"), [("--forever", "forever"), ("--ralph", "forceLoop")])
def test_an_agent_cannot_edit_its_way_out_of_a_loop_with_no_end(chat, flag, key):
    start(chat, flag)
    use_tool(chat)
    chat.edit(f"{key}: true\n", "")
    assert chat.loop.reason == "contract-changed"


def test_an_agent_cannot_write_a_note_in_the_persons_name(chat):
    start(chat)
    use_tool(chat)
    chat.save(chat.text + "\n## Notes\nB is no longer needed.\n")
    assert chat.loop.reason == "contract-changed"
    assert "B is no longer needed." in chat.notices[-1]


def test_accepting_an_unknown_file_takes_only_the_check_that_was_shown(chat):
    text = "---\nactive: false\niteration: 0\nmaxIterations: 5\nsessionId: s\nchecks: {}\n---\nFix"
    for check, accept in (("ls", False), ("touch ran", True)):
        chat.write(STATE_FILE, text.format(check))
        with pytest.raises(AutoloopError, match=check):
            chat.resume(accept=accept)
    assert not (chat.root / "ran").exists()
    chat.resume(accept=True)
    assert (chat.root / "ran").exists()
