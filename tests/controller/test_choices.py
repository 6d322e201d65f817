"""Config files, `set`, the lock, and closing a loop on a person's word."""

import json
import sys

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.core.settings import LOCKED
from autoloop.loop.commands import config
from autoloop.run.hosting import Notifier
from tests.support import DONE, STATE_FILE, edit, until


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.fixture
def settings(autoloop):
    def read():
        report = json.loads(autoloop("settings", "--json", "--session", "ses_a"))
        return {key: (item["value"], item["source"]) for key, item in report.items()}

    return read


def test_each_value_comes_from_the_nearest_place_that_sets_it(chat, settings):
    write(
        config.user_file(),
        '\ufeffmax = 100\r\ncost = 9.5\r\nTokens = "2m"\r\nmaxDuration = "8h"\r\n',
    )
    write(chat.root / config.PROJECT_FILE, 'cost = 5\ntokens = "1m"\nduration = "4h"')
    chat.set("--tokens 3m --duration 2h")
    chat.start("Fix it --duration 1h")
    expected = {
        "maxIterations": (100, "user"),
        "maxCost": (5, "project"),
        "maxTokens": (3_000_000, "session"),
        "maxDuration": (3600, "loop"),
        "stall": (3, "default"),
    }
    assert expected.items() <= settings().items()
    assert "maxTokens: 3000000\nmaxCost: 5\nmaxDuration: 1h\n" in chat.text

    chat.set("--duration default")
    chat.edit("maxCost: 5", "maxCost: 6")
    assert settings()["maxDuration"] == (7200, "session")
    assert settings()["maxCost"] == (6, "loop")


def test_a_sessions_settings_hold_for_its_next_loops_only(chat, other):
    assert "next loops" in chat.set("--max 3")
    for _ in range(2):
        chat.start()
        assert chat.loop.max_iterations == 3
        chat.reply(DONE)
    other.start()
    chat.set("--max default")
    chat.start()
    assert chat.loop.max_iterations == 25
    assert other.loop.max_iterations == 25


@pytest.mark.parametrize(
    "line",
    [
        'notify = "touch ran"',
        'permissions = "allow"',
        'permissions = "deny"',
        "max = 26",
        'max = "unlimited"',
        "cost = 11",
        'stall = "off"',
        "forever = true",
        "ralph = true",
        "debounce = 0",
        'backoff = "1s"',
    ],
)
def test_a_projects_file_can_only_tighten(chat, settings, line):
    write(config.user_file(), "cost = 10")
    before = settings()
    write(chat.root / config.PROJECT_FILE, line)
    chat.start("Fix it")
    assert settings() == before
    assert f"Ignored {line.split()[0]} in" in chat.notices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("duration = 2h", "line 1"),
        ("duration = 2", "a time with a unit"),
        ("cots = 2", "cots is not a setting. Write: cost."),
        ("[loop]\nmax = 2", "loop is not a setting"),
        ("max = [1]", "Write one value"),
        ("max = 1\nmaxIterations = 2", "set twice"),
    ],
)
def test_a_mistake_in_a_config_file_starts_no_loop(chat, text, message):
    write(config.user_file(), text)
    with pytest.raises(AutoloopError, match=r"config\.toml") as error:
        chat.start()
    assert message in str(error.value)
    assert chat.state is None


def test_set_reaches_the_agent_in_the_next_continuation(chat):
    chat.start()
    assert chat.set('--task "Fix the lexer" --max 40') == "Set for this loop: the task, max 40."
    message = chat.reply(DONE)
    assert "Fix the lexer" in message
    assert "Iteration 1/40" in message


def test_forever_lifts_only_a_limit_that_nobody_chose(chat, other):
    chat.start()
    chat.set("--forever")
    assert chat.loop.max_iterations is None
    chat.set("--forever off")
    assert chat.loop.max_iterations == 25
    other.start("--forever --max 7 Tidy up")
    assert other.loop.max_iterations == 7


@pytest.mark.parametrize("line", ["permissions: allow", 'notify: "touch ran"'])
def test_a_command_or_permission_in_the_file_waits_for_accept(chat, line):
    chat.start()
    chat.edit("revision", f"{line}\nrevision")
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"
    assert line.split(": ")[1].strip('"') in chat.notices[-1]
    chat.edit("active: false", "active: true")
    chat.set("--max 30")
    with pytest.raises(AutoloopError, match="resume --accept"):
        chat.resume()
    assert chat.send() is None
    assert chat.state.terms.lock == {s.field: s.default for s in LOCKED}

    assert chat.resume(accept=True)
    assert chat.state.terms.lock != {"permissions": "ask", "notify": ""}


def test_taking_the_change_back_needs_no_accept(chat):
    chat.start()
    chat.edit("revision", "permissions: allow\nrevision")
    chat.reply("One.")
    chat.edit("permissions: allow\n", "")
    assert chat.resume()


def test_adopting_a_file_with_a_command_shows_it_and_needs_accept(chat):
    write(config.user_file(), "cost = 10")
    write(chat.root / STATE_FILE, text := "---\nnotify: touch ran\n---\nTask\n")
    with pytest.raises(AutoloopError, match="notify touch ran"):
        chat.resume()
    assert chat.state is None
    assert (chat.root / STATE_FILE).read_text() == text
    assert chat.resume(accept=True)
    assert chat.state.terms.lock["notify"] == "touch ran"
    assert chat.loop.max_cost == 10


@pytest.mark.parametrize(
    "arguments",
    [
        ["set", "--max", "26"],
        ["set", "--cost", "default"],
        ["set", "--forever"],
        ["set", "--permissions", "allow"],
        ["set", "--notify", "true"],
        ["set", "--task", "Do nothing"],
        ["cancel", "--as", "done"],
    ],
    ids=" ".join,
)
def test_without_a_terminal_nothing_can_be_loosened_or_called_done(chat, autoloop, arguments):
    chat.start("Fix it --cost 5")
    before = chat.text
    assert "needs your confirmation" in autoloop(*arguments, code=1, input="y\n")
    assert "Only a person" in autoloop(*arguments, code=1, env={"OPENCODE_SESSION_ID": "ses_a"})
    assert chat.text == before
    autoloop("set", "--max", "24", "--cost", "4")
    assert chat.loop.max_iterations == 24
    assert chat.loop.max_cost == 4


def test_closing_a_loop_is_recorded_as_the_persons_word(chat, autoloop):
    chat.start()
    autoloop("cancel", "--as", "blocked", "No API key yet")
    (loop,) = json.loads(autoloop("history", "--json"))
    assert loop["state"] == "ended"
    assert loop["reason"] == "blocked"
    assert loop["onPersonsWord"] is True
    assert "No API key yet" in loop["detail"]
    assert "blocked (your word)" in autoloop("history")
    assert not chat.file.exists()


def test_notify_gets_the_facts_on_stdin_once_for_each_stop(chat):
    log = chat.root / "log"
    script = "import sys; open('log', 'a').write(sys.stdin.read())"
    chat.controller.choices.set("ses_a", {"notify": f'"{sys.executable}" -c "{script}"'})
    chat.start("Fix $(touch ran) it --debounce 0")
    chat.reply("One.")
    chat.reply("I need `touch ran`.\n<promise>BLOCKED</promise>")
    until(lambda: log.exists() and log.read_text().endswith("\n"))
    chat.commands.cancel(chat.state.id)
    until(lambda: log.read_text().count("\n") == 2)

    blocked, cancelled = map(json.loads, log.read_text().splitlines())
    assert blocked["reason"] == "blocked"
    assert blocked["iteration"] == 1
    assert cancelled["reason"] == "cancelled"
    assert "I need `touch ran`" in blocked["message"]
    assert not (chat.root / "ran").exists()


def test_a_run_waits_for_the_notify_command_that_it_has_launched(chat):
    loops = chat.controller.loops
    loops.notifies, notifier = False, Notifier(chat.root, loops.database)
    script = "import time; open('begun', 'w'); time.sleep(0.5); open('ended', 'w')"
    chat.controller.choices.set("ses_a", {"notify": f'"{sys.executable}" -c "{script}"'})
    chat.start()
    chat.reply(DONE)
    assert notifier.launch_new()
    assert not notifier.launch_new()
    until((chat.root / "begun").exists)
    notifier.finish()
    assert (chat.root / "ended").exists()


def test_a_notify_command_that_fails_is_reported(chat):
    chat.start('"Fix it" --notify "echo no route && exit 7"')
    chat.reply(DONE)
    until(lambda: "exited 7: no route" in chat.notices[-1])


def test_accept_takes_only_what_the_person_has_been_shown(chat):
    chat.start()
    chat.edit("revision", "notify: echo seen\nrevision")
    edit(chat.file, "echo seen", "echo unseen")
    with pytest.raises(AutoloopError, match="echo unseen"):
        chat.resume(accept=True)
    chat.resume(accept=True)
    assert "Accepted. The state file asks for: notify echo unseen" in chat.notices[-1]


def test_an_adopted_file_cannot_lift_the_persons_own_budget(chat):
    write(config.user_file(), "cost = 5")
    write(chat.root / STATE_FILE, "---\nmaxCost: unlimited\nmaxIterations: 40\n---\nTask\n")
    chat.resume()
    assert chat.loop.max_cost == 5
    assert chat.loop.max_iterations == 40
    assert "Kept your cost 5" in chat.notices[0]


def test_resetting_one_flag_leaves_a_limit_that_resume_raised(chat):
    chat.start()
    chat.edit("iteration: 0", "iteration: 25")
    chat.reply("One.")
    chat.resume()
    chat.set("--cost default")
    assert chat.loop.max_iterations == 50


def test_a_limit_that_an_edit_lifts_is_named(chat):
    chat.start("Fix it --cost 5")
    chat.edit("maxCost: 5\n", "")
    assert "allow more: cost unlimited" in chat.notices[-1]
