"""The manual's tables cover what the code has."""

import re

import pytest

from autoloop.core import notices
from autoloop.core.loop import Reason
from autoloop.run.outcome import EXIT_CODES
from scripts import reference
from tests.support import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def rows(page):
    lines = (REPOSITORY / "docs" / page).read_text(encoding="utf-8").splitlines()
    return [
        [cell.strip() for cell in line.split(" | ")] for line in lines if line.startswith("| `")
    ]


def test_every_stop_and_wait_has_a_row():
    named = " ".join(row[0] for row in rows("loop.md"))
    assert [name for name in (*Reason, *notices.WAITS) if f"`{name}`" not in named] == []


def test_every_stop_has_its_exit_code():
    page = (REPOSITORY / "docs" / "commands.md").read_text(encoding="utf-8")
    for reason in Reason:
        (row,) = (
            line for line in page.splitlines() if line.startswith(f"| {EXIT_CODES[reason]} |")
        )
        assert f"`{reason}`" in row


def test_the_reference_is_what_the_code_gives():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "scripts/dev.py docs"


def test_the_phase_diagram_is_what_the_table_gives():
    page = reference.ARCHITECTURE.read_text(encoding="utf-8")
    assert "asked --> working: message sent" in page
    assert page == reference.with_diagram(page), "scripts/dev.py docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        text = (page.parent / name if name else page).read_text(encoding="utf-8")
        titles = re.findall(r"^#+ (.*)", text, re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles),
        ], link
