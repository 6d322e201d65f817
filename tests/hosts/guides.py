"""Reads the commands out of a guide, and runs them as its reader would."""

import re
import shlex
from collections import deque
from dataclasses import dataclass

import pexpect
import pyte
from markdown_it import MarkdownIt

from tests.hosts.test_side_by_side import loops, over
from tests.support import REPOSITORY

GUIDES = REPOSITORY / "docs" / "guides"
# So large that nothing wraps or scrolls away.
ROWS = 200
COLUMNS = 320
# Code in a sentence or a table is a command if it is a slash command, or a word with more after it.
_INLINE_COMMAND = re.compile(r"/[\w-]+( .+)?|[a-z][\w-]* .+")
# What differs from one run to the next.
_VARYING = {
    "<id>": r"\b[0-9a-f]{7}\b|\bses_\w+",
    "<cost>": r"(under )?\$\d+\.\d+",
    "<time>": r"\b(\d+m )?\d+s\b",
}


@dataclass(frozen=True)
class Step:
    command: str
    # The output that the guide gives. A `…` stands for anything.
    shown: str = ""


class Guide:
    """The commands of one guide, which have to be taken in order."""

    def __init__(self, name):
        self.steps = deque()
        # The markdown that it has its reader save.
        self.files = []
        for block in MarkdownIt().enable("table").parse((GUIDES / name).read_text("utf-8")):
            if block.type in ("fence", "code_block"):
                self._add_block(block.info, block.content)
            for span in block.children or []:
                if span.type == "code_inline" and _INLINE_COMMAND.fullmatch(span.content):
                    self.steps.append(Step(span.content))

    def _add_block(self, language, text):
        if language == "markdown":
            self.files.append(text)
        elif language == "yaml":
            self.steps.append(Step(text))
        elif language == "sh":
            self.steps.extend(Step(line) for line in text.splitlines() if line)
        else:
            start = r"^\$ " if language == "console" else "^(?=/)"
            before, *parts = re.split(start, text, flags=re.M)
            assert not before, f"This output follows no command:\n{before}"
            self.steps.extend(Step(*part.split("\n", 1)) for part in parts)

    def take(self, beginning):
        """Returns the next command, which the test knows by its beginning."""
        step = self.steps.popleft()
        assert step.command.startswith(beginning), f"The guide's next command is: {step.command}"
        return step


class Reader:
    """Someone who follows guides in a project, on a terminal."""

    def __init__(self, project):
        self.project = project
        self.guide = None
        # Patterns for more that varies, by the word that takes their place.
        self.varying = dict(_VARYING)

    def open(self, name):
        self.close()
        self.guide = Guide(name)
        return self.guide

    def close(self):
        left = [step.command for step in self.guide.steps] if self.guide else []
        assert left == [], "The guide has commands that were not run."

    def run(self, beginning, code=0):
        """Runs the guide's next command in a shell, checks it, and returns what it printed."""
        step = self.guide.take(beginning)
        answers = re.findall(r"^(.* \[y/N\]: )(.+)", step.shown, re.M)
        data, exit_code = pexpect.run(
            shlex.join(["bash", "-o", "pipefail", "-c", step.command]),
            cwd=self.project.folder,
            env=self.project.home.environment,
            events={re.escape(question): f"{answer}\n" for question, answer in answers},
            dimensions=(ROWS, COLUMNS),
            withexitstatus=True,
            timeout=180,
        )
        printed = _as_on_screen(data).replace(str(self.project.home.folder), "~")
        print(f"$ {step.command}\n{printed}")  # for a failure, and with -s to paste from
        assert exit_code == code
        assert re.fullmatch(_pattern(self.steady(step.shown or "…\n")), self.steady(printed)), (
            f"The guide shows:\n{step.shown}\nThe command printed:\n{printed}"
        )
        return printed

    def type(self, screen, beginning):
        """Types the guide's next command into a host, and waits for each line that it shows."""
        step = self.guide.take(beginning)
        screen.type(step.command)
        for line in step.shown.splitlines():
            screen.shows(line)

    def sleep(self):
        """Waits for the end of a loop that goes on in the background."""
        self.project.until(lambda: not loops(self.project)[0].loop.active)
        over(self.project)

    def steady(self, text):
        for word, pattern in self.varying.items():
            text = re.sub(pattern, word, text)
        return text


def _as_on_screen(data):
    screen = pyte.Screen(COLUMNS, ROWS)
    pyte.ByteStream(screen).feed(data)
    rows = (screen.buffer[number] for number in range(screen.cursor.y + 1))
    lines = ("".join(row[x].data for x in range(max(row, default=-1) + 1)) for row in rows)
    return "\n".join(line.rstrip() for line in lines).rstrip() + "\n"


def _pattern(shown):
    """A line of `…` matches any lines, and a `…` within a line any part of it."""
    lines = (
        r"(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + "\n"
        for line in shown.splitlines()
    )
    return "".join(lines)
