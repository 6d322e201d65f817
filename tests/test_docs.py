"""The manual covers what the code has, and its links and commands lead somewhere."""

import re

import pytest

from autoloop.core.loop import Reason
from autoloop.loop.wording import notices
from autoloop.run.controls import EXIT_CODES
from scripts import reference
from tests.support import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
GUIDES = sorted(REPOSITORY.glob("docs/guides/*.md"))


def rows(page):
    lines = (REPOSITORY / "docs" / page).read_text(encoding="utf-8").splitlines()
    return [
        [cell.strip() for cell in line.split(" | ")] for line in lines if line.startswith("| `")
    ]


def test_every_stop_and_wait_has_a_row():
    named = " ".join(row[0] for row in rows("loop.md"))
    assert [name for name in (*Reason, *notices.WAITS) if f"`{name}`" not in named] == []


def test_every_stop_has_its_exit_code():
    for reason in Reason:
        (row,) = (row for row in rows("loop.md") if f"`{reason}`" in row[0])
        assert row[1] == str(EXIT_CODES[reason]), reason


def test_the_reference_is_what_the_code_gives():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "scripts/dev.py docs"


def test_the_phase_diagram_is_what_the_table_gives():
    page = reference.ARCHITECTURE.read_text(encoding="utf-8")
    assert "asked --> working: message sent" in page
    assert page == reference.with_diagram(page), "scripts/dev.py docs"


def test_each_name_in_the_architecture_is_in_the_file_that_it_is_said_to_be_in():
    page = reference.ARCHITECTURE.read_text(encoding="utf-8")
    before = re.findall(r"`([\w.]+)` (?:in|from|is in) \[`([\w/]+\.py)`", page)
    after = re.findall(r"([\w/]+\.py)`\]\S+, `(\w+)`", page)
    named = [*before, *((name, file) for file, name in after)]
    assert len(named) > 20
    for name, file in named:
        source = (REPOSITORY / "autoloop" / file).read_text(encoding="utf-8")
        defined = rf"^ *(?:async def |def |class )?{name.rpartition('.')[2]}[(: ]"
        assert re.search(defined, source, re.M), f"{name} in {file}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        text = target.read_text(encoding="utf-8") if anchor else ""
        titles = re.findall(r"^#+ (.*)", text, re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles),
        ], link


def test_some_page_leads_to_every_page_of_the_manual():
    linked = {
        (page.parent / name).resolve()
        for page in PAGES
        for name in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    }
    assert [page for page in PAGES if page.parent != REPOSITORY and page not in linked] == []


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_opens_with_a_command_and_its_output(page):
    _, block, *_ = page.read_text(encoding="utf-8").split("```")
    assert re.match(r"console\n\$ autoloop .+\n.", block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_uses_only_commands_and_flags_that_exist(page):
    text = page.read_text(encoding="utf-8")
    commands = re.findall(r"(?:^\$ |`)autoloop (\w+)([^`|\n]*)", text, re.M)
    for block in re.findall(r"```(?:sh|yaml)\n(.*?)```", text, re.S):
        commands += re.findall(r"^ *autoloop (\w+)([^|\n]*)", block, re.M)
    if page in GUIDES:
        assert commands
    for name, arguments in commands:
        command = reference.terminal_command(name)
        known = {flag for param in command.params for flag in param.opts}
        unquoted = re.sub(r'"[^"]*"', "", arguments)
        assert set(re.findall(r"--[\w-]+", unquoted)) <= {*known, "--help"}, name
