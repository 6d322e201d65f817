"""A program on a terminal, and the screen as a person would read it."""

import re
import time
from contextlib import contextmanager, suppress

import pexpect
import pyte

from autoloop.system.process import stop_tree
from tests.support import until

ROWS = 50
COLUMNS = 120
ENTER = "\r"
ESC = "\x1b"
CLEAR_LINE = "\x15"
DOWN = "\x1b[B"
# In a session of OpenCode, what is being typed is within so many rows of the bottom.
_BOX_ROWS = 6
# Queries and modes that pyte would print as text or fail on.
_UNKNOWN = re.compile(
    rb"\x1b[P_][^\x1b]*\x1b\\|\x1b\[[>=<][\d;]*[a-z]|\x1b\[\?[\d;]*(?:\$p|[nu])|\x1b\[\d* q"
)


class Screen:
    def __init__(self, process, size=(ROWS, COLUMNS)):
        self.process = process
        self._text = ""
        self._screen = pyte.Screen(*reversed(size))
        self._stream = pyte.ByteStream(self._screen)

    def read(self):
        data = b""
        try:
            while len(data) < 500_000:
                data += self.process.read_nonblocking(65536, 0.01)
        except (pexpect.TIMEOUT, pexpect.EOF):
            pass
        return data

    def text(self):
        data = self.read()
        if data:
            self._stream.feed(_UNKNOWN.sub(b"", data))
            self._text = "\n".join(row.rstrip() for row in self._screen.display)
        return self._text

    def until(self, condition):
        """Waits, and keeps reading so that the program never blocks on its output."""
        return until(lambda: (self.text(), condition())[1], explain=self.text)

    def shows(self, words):
        self.until(lambda: words in self.text())

    def colors(self):
        return {cell.fg for row in self._screen.buffer.values() for cell in row.values()}

    def hides(self, words):
        self.until(lambda: words not in self.text())

    def resize(self, rows, columns):
        self._screen.resize(rows, columns)
        self.process.setwinsize(rows, columns)

    def settle(self):
        """A TUI takes keys that come too soon after others for a paste, or for a slip."""
        deadline = time.monotonic() + 0.5
        self.until(lambda: time.monotonic() > deadline)

    def type(self, line):
        def is_typed():
            # What is typed while the TUI changes its view is lost, so type again as a person would.
            self.process.send(CLEAR_LINE + line)
            with suppress(AssertionError):
                return until(lambda: f"┃  {line}"[:40] in self.text(), seconds=5)

        def is_still_in_the_box():
            return f"┃  {line}"[:40] in "\n".join(self.text().split("\n")[-_BOX_ROWS:])

        def is_taken():
            # A busy TUI loses an Enter that it reads along with the space.
            self.process.send(ENTER)
            with suppress(AssertionError):
                return until(lambda: not is_still_in_the_box(), seconds=15)

        self.until(is_typed)
        # A space closes the list of completions, which would otherwise take the Enter.
        self.process.send(" ")
        self.until(lambda: "Keep the agent working" not in self.text())
        self.until(is_taken)

    def enter(self, line):
        """As `type`, for Claude Code and Codex."""

        def is_typed():
            prompts = [row for row in self.text().split("\n") if row.startswith(("❯", "›"))]
            return line in "".join(prompts[-1:])

        def is_taken():
            # A busy TUI takes an Enter that it reads along with the text for part of a paste.
            self.settle()
            if is_typed():  # or it was taken late, and an Enter would answer what came next
                self.process.send(ENTER)
            with suppress(AssertionError):
                return until(lambda: not is_typed(), seconds=3)

        self.process.send(f"{CLEAR_LINE}{line} ")
        self.until(is_typed)
        self.until(is_taken)

    def dialog(self, command, words):
        self.type(command)
        self.shows("esc close")
        self.until(lambda: words in self.text() or not self.process.send(DOWN))
        self.process.send(ESC)
        self.hides("esc close")

    def interrupt(self):
        self.shows("esc interrupt")
        self.process.send(ESC)
        self.shows("again to interrupt")
        self.process.send(ESC)


@contextmanager
def terminal(project, *command, size=(ROWS, COLUMNS)):
    process = pexpect.spawn(
        "env",  # pexpect would split a lone program's path at its spaces
        list(map(str, command)),
        cwd=project.folder,
        env=project.home.environment,
        dimensions=size,
    )
    try:
        yield Screen(process, size)
    finally:
        if process.isalive():
            stop_tree(process.pid)
        # Its threads may take longer to end than pexpect would wait.
        until(lambda: not process.isalive())
        process.close(force=True)


@contextmanager
def tui(project, *options, home_screen=True, size=(ROWS, COLUMNS)):
    private = ["--standalone"] if project.major == 2 else []
    with terminal(project, project.home.program, *private, *options, size=size) as screen:
        if home_screen:
            screen.shows("Ask anything")
        screen.shows("scripted")
        yield screen
