import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop import bundle
from autoloop.core.arguments import Control, Start, Verb, parse, unparse, unparse_resume
from autoloop.core.errors import UsageError
from autoloop.core.loop import MAX_TASK_BYTES
from autoloop.core.settings import SETTINGS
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
        ('"Document --max 3"', "Document --max 3", {}),
        ('"Document --mx now"', "Document --mx now", {}),
        ("Make --max 3 the default", "Make --max 3 the default", {}),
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
    ],
)
def test_a_verb(typed, control):
    assert parse(typed) == control


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--max 3", "task is missing"),
        ('""', "task is missing"),
        ("Build it --max", "--max needs a whole number"),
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
        ("resume --max 5", "resume takes no flags"),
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
    again = unparse(request) if isinstance(request, Start) else unparse_resume(request.note)
    assert parse(again) == (
        request if isinstance(request, Start) else Control(Verb.RESUME, request.note)
    )


def test_the_help_names_every_flag_and_command():
    flags = [setting.flags[0] for setting in SETTINGS if setting.flags]
    for name in (*flags, *(f"/{name}" for name in bundle.commands())):
        assert name in bundle.help_text()
    assert {path.name for path in bundle.SKILLS.iterdir()} == set(bundle.commands())
