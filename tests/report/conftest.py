import pytest

from autoloop.core.budget import Usage
from autoloop.core.turn import Call
from tests.controller.conftest import autoloop, chat, controller, other  # noqa: F401

HOSTILE = (
    "<script>document.title='run'</script> <img src=x.png> ![a](x.png) [b](y.html) @octocat "
    "#123 GH-7 www.example.invalid a | b `` ` **bold** \x1b[2J"
)
HOSTILE_NAME = "-<img src=x> @octocat #1 `|` [a](b) it's.txt"


def lists(completed, step="Go on"):
    return f"## Completed\n- [x] {completed}\n\n## Next Steps\n- [ ] {step}"


def spend(loop, number, cost):
    loop.wait(400 + 170 * number)
    return ((f"r{number}", Usage(9000 * (number + 1), 700, cost=cost, requests=1)),)


@pytest.fixture
def night(chat):  # noqa: F811
    """A false claim, two deleted files and a new secret, and then a question for the person."""
    chat.write("parser.py", "def parse(text):\n    # To do\n    return None\n")
    chat.write("notes.txt", "untracked\n")
    chat.write(HOSTILE_NAME, "</div><script>document.title='run'</script>\n")
    chat.start('"Make the parser read dates" --debounce 0 --check "test -f fixed"')
    chat.write("lexer.py", 'import re\n\nDATE = re.compile("[0-9-]{10}")\n')
    said = f"I assumed that dates are UTC.\n\n{lists('Wrote the lexer')}"
    chat.reply(said, usage=spend(chat, 0, 0.21))
    chat.write("parser.py", 'def parse(text):\n    # ISO only\n    return text.split("-", 2)\n')
    claim = "## Completed\n- [x] Go on\n\n<promise>DONE</promise>"
    chat.reply(claim, usage=spend(chat, 1, 0.48))
    chat.write(".env", "DB=hunter2-in-a-file\n")
    for name in ("notes.txt", HOSTILE_NAME):
        (chat.root / name).unlink()
    calls = (Call("bash", "cat .env", "DB=hunter2-in-a-file"), Call("bash", "ls", HOSTILE))
    said = lists(f"# {HOSTILE} in {chat.root}/parser.py, ses_a", "Add time zones")
    chat.reply(said, calls=calls, usage=spend(chat, 2, 0.3))
    chat.finish("Which zone is meant?\n\n<promise>BLOCKED</promise>", usage=spend(chat, 3, 0.1))
    return chat
