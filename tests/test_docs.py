"""The manual's tables cover what the code has."""

from autoloop.cli.run import EXIT_CODES
from autoloop.core import notices
from autoloop.core.loop import Reason
from autoloop.core.settings import OPTIONS
from tests.support import REPOSITORY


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


def test_every_setting_has_a_row_with_its_key_and_default():
    documented = [
        (row[0].split("`")[1].split()[0], row[1], row[-1].split("|")[-2].strip())
        for row in rows("settings.md")
    ]
    assert documented == [(s.flags[0], f"`{s.key}`", s.spell(s.default)) for s in OPTIONS.values()]
