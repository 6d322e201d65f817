"""The report of loops that release 0.1.0 recorded."""

import re

import pytest

from tests.record.test_migration import controller, paused  # noqa: F401
from tests.report.terminal import on_terminal


@pytest.mark.parametrize("loop", ["1", "2", "3"])
def test_every_form_works(autoloop, loop):
    assert "## What changed" in autoloop("report", loop)
    text = on_terminal(autoloop, loop)
    assert "no checkpoints" in text
    assert "autoloop restore" not in text
    autoloop("report", loop, "--json", "--html", "page.html")


def test_one_that_was_resumed_can_be_undone_as_printed(paused, autoloop):  # noqa: F811
    paused.resume()
    paused.commands.pause(paused.state.id)
    paused.finish("Working.")
    text = on_terminal(autoloop, str(paused.state.id))
    command = re.search("Put all files back as at its first checkpoint: +autoloop (.*)", text)[1]
    autoloop(*command.split())
    assert not (paused.root / "work").exists()
