import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop import bundle
from autoloop.core.arguments import Control, Reset, Start, parse, unparse
from autoloop.core.commands import Verb
from autoloop.core.errors import UsageError
from autoloop.core.loop import MAX_TASK_BYTES, Reason
from tests.support import AWKWARD


@pytest.mark.parametrize(
    ("typed", "task", "settings"),
    [
        ('"Build it"', "Build it", {}),
        ("Build it ", "Build it", {}),
        ("“Build it” --ralph", "Build it", {"ralph": True}),
        ("'Fix the user's bug'", "Fix the user's bug", {}),
        ('"Rename "a" to "b""', 'Rename "a" to "b"', {}),
        ('"a" should equal "b"', '"a" should equal "b"', {}),
        ("Build it --max 3", "Build it", {"max_iterations": 3}),
        ("--max=0 Build it --debounce 10", "Build it", {"max_iterations": 0, "debounce_ms": 10}),
        ('"Build it" --max-iterations "7"', "Build it", {"max_iterations": 7}),
        ("--max unlimited Build it", "Build it", {"max_iterations": None}),
        ('"Build it" --max inf', "Build it", {"max_iterations": None}),
        (
            '"Build it" \\\n  --max 3 \\\n  --ralph',
            "Build it",
            {"max_iterations": 3, "ralph": True},
        ),
        ('--max 3 \\\n  "Run a \\\n b"', "Run a \\\n b", {"max_iterations": 3}),
        ('"Document --max 3"', "Document --max 3", {}),
        ('"Document --mx now"', "Document --mx now", {}),
        ("Make `--max 3` the default", "Make `--max 3` the default", {}),
        ("add support for --dry-run", "add support for --dry-run", {}),
        ("--verbose is broken", "--verbose is broken", {}),
        ("add --dry-run --max 2", "add --dry-run", {"max_iterations": 2}),
        ("status page is broken", "status page is broken", {}),
        ("resume the upload", "resume the upload", {}),
        ('"status"', "status", {}),
        ("One\r\n  two\rthree", "One\n  two\nthree", {}),
        ("-- cancel --max 3", "cancel --max 3", {}),
        (f'"{AWKWARD}" --max 2', AWKWARD, {"max_iterations": 2}),
        (AWKWARD, AWKWARD, {}),
        ('"support --max=3"', "support --max=3", {}),
        ("set up the database", "set up the database", {}),
        ("history page is slow", "history page is slow", {}),
        (
            "Build it --tokens 1.5m --cost $2.50",
            "Build it",
            {"max_tokens": 1500000, "max_cost": 2.5},
        ),
        (
            "Build it --tokens 500,000 --duration 1h30m",
            "Build it",
            {"max_tokens": 500000, "max_duration": 5400},
        ),
        (
            "--forever --stall off Build it --poll 5",
            "Build it",
            {"forever": True, "stall": None, "poll": 5},
        ),
        (
            '"Build it" --completion-promise "ALL GREEN" --max-iterations 20',
            "Build it",
            {"promise": "ALL GREEN", "max_iterations": 20},
        ),
        (
            "Build it --max-iterations 20 --completion-promise COMPLETE",
            "Build it",
            {"promise": "COMPLETE", "max_iterations": 20},
        ),
        ("--completion-promise '<promise>OK</promise>' Go", "Go", {"promise": "OK"}),
        (
            "Run\n```\nruff format --check .\n```\nnow",
            "Run\n```\nruff format --check .\n```\nnow",
            {},
        ),
        ("Build it --permissions deny", "Build it", {"permissions": "deny"}),
        ('"Build it" --notify "say hi --max 3"', "Build it", {"notify": "say hi --max 3"}),
        ("""--notify='say "a b"' "Build it\"""", "Build it", {"notify": 'say "a b"'}),
        ('--notify "mail -s "it stopped" me" Go', "Go", {"notify": 'mail -s "it stopped" me'}),
    ],
)
def test_a_task(typed, task, settings):
    assert parse(typed) == Start(task, settings)


@pytest.mark.parametrize(
    ("typed", "control"),
    [
        ("", Control(Verb.STATUS)),
        (" Status ", Control(Verb.STATUS)),
        ("pause", Control(Verb.PAUSE)),
        ("stop", Control(Verb.CANCEL)),
        ("clear", Control(Verb.CANCEL)),
        ("--help", Control(Verb.HELP)),
        ("resume", Control(Verb.RESUME)),
        ('resume "Use tabs"', Control(Verb.RESUME, "Use tabs")),
        ('resume --accept "Fine"', Control(Verb.RESUME, "Fine", accept=True)),
        ('resume "do not --accept"', Control(Verb.RESUME, "do not --accept")),
        ('cancel --as done "I did it"', Control(Verb.CANCEL, "I did it", outcome=Reason.DONE)),
        ("cancel --as blocked", Control(Verb.CANCEL, outcome=Reason.BLOCKED)),
        ("history 12", Control(Verb.HISTORY, loop=12)),
        ("settings", Control(Verb.SETTINGS)),
        (
            'set --max 9 --ralph --forever off --cost default --task "A\nb"',
            Control(
                Verb.SET,
                changes={
                    "max_iterations": 9,
                    "ralph": True,
                    "forever": False,
                    "max_cost": Reset.DEFAULT,
                    "task": "A\nb",
                },
            ),
        ),
    ],
)
def test_a_verb(typed, control):
    assert parse(typed) == control


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--max 3", "task is missing"),
        ('""', "task is missing"),
        ("Build it --max", "--max needs a value"),
        ("Build it --max -1", "not -1"),
        ("--max Build it", "not Build"),
        ("Build it --debounce 2s", "milliseconds, not 2s"),
        ("Build it --mx 3", "Did you mean --max?"),
        ("Build it —max 3", "Did you mean --max?"),
        ("Build it -max 3", "Did you mean --max?"),
        ("--maxIterations=3 Build it", "Did you mean --max"),
        ('"Build it" --rlaph', "Did you mean --ralph?"),
        ("--max 3 Build it --max 4", "given twice"),
        ("Document --max unlimited", "could be part of the task"),
        ('"Build it" --max 3 please', "before or after the whole task"),
        ("pasue", "Did you mean pause?"),
        ("resume --max 5", "To change a loop use set"),
        ('resume "note" --max 5', "To change a loop use set"),
        ("document --forever", "could be part of the task"),
        ("Build it --permissions allow", "could be part of the task"),
        ("Build it --notify ./ping", "could be part of the task"),
        ("Build it --stall off", "could be part of the task"),
        ('"Build it" --notify say hi', "needs quotes"),
        ("Build it --duration 90", "a time with a unit"),
        ("Build it --tokens 1.500", "such as 500000 or 500k"),
        ("Build it --cost 2,50", "such as 5 or 2.50"),
        ("Build it --cost 0", "above 0"),
        ('fix it --check "false" --criteria "no skips"', "--check would become part of the task"),
        ('"fix it" --check "false" --criteria "no skips"', "--check would become"),
        ("'fix the user's bug' --max 3 --criteria 'no skips'", "--max would become"),
        ("fix it --check pytest -q", "--check would become"),
        ("fix it --max 3 and be quick", "--max would become"),
        ("fix it —check false please", "—check would become"),
        ("fix it --max_iterations=3 please", "--max_iterations would become"),
        ('--criteria "no skips" --cost 5 fix it', "--cost would become"),
        ('fix it --checks "false" now', "--checks would become"),
        ("fix it --model opus", "flag of autoloop run"),
        ("fix it --host claude", "flag of autoloop run"),
        ('"fix it" --criteria "no skips"', "--criteria is not a flag"),
        ('--criteria strict "fix it"', "--criteria is not a flag"),
        ("--continue", "/auto-loop resume"),
        ("--verbose", "--verbose is not a flag"),
        ("status --json", "takes no such flags"),
        ("--judge off Fix it", "--judge=off"),
        ("Fix it --max-iterations 0", "Write --max unlimited, or --max 0"),
        ("Fix it --completion-promise BLOCKED", "other than BLOCKED"),
        ("set", "set needs a flag"),
        ("set --task new words", "set does not know words"),
        ("set --colour red", "set does not know --colour"),
        ("cancel --as finished", "done or blocked"),
        pytest.param("x" * (MAX_TASK_BYTES + 1), "over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_refused_with_the_fix(typed, message):
    with pytest.raises(UsageError) as refusal:
        parse(typed)
    assert message in str(refusal.value)


words = st.sampled_from(["--max", "3", "--ralph", "--", '"', "'", " ", "\n", "resume", "=", "a"])
typing = st.lists(words | st.text(max_size=2), max_size=12).map("".join)


@given(typing)
def test_anything_is_read_or_refused_and_what_is_read_can_be_passed_on(typed):
    try:
        request = parse(typed)
    except UsageError:
        return
    if isinstance(request, Start) or request.verb is Verb.RESUME:
        assert parse(unparse(request)) == request


@given(typing.map(str.strip))
def test_any_command_can_be_passed_on(command):
    request = Start("Task", {"notify": command, "max_cost": 0.00005, "max_duration": 5400})
    assert parse(unparse(request)) == request


pieces = ["fix", "it's", '"a b"', "'c'", "“d”", "--criteria", "-q", "3", "--max 3", '--check "x y"']


@given(st.lists(st.sampled_from(pieces), min_size=1, max_size=7).map(" ".join))
def test_a_flag_of_ours_is_applied_or_refused_and_never_becomes_text(typed):
    with suppress(UsageError):
        assert not re.search("--max|--check", parse(typed).task)


def test_the_help_names_every_command():
    for name in bundle.slash_commands():
        assert f"/{name}" in bundle.help_text()
    assert {path.name for path in bundle.SKILLS.iterdir()} == set(bundle.slash_commands())
