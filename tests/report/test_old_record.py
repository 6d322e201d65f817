"""The report of loops that release 0.1.0 recorded."""

import pytest

from tests.record.test_migration import controller, paused  # noqa: F401


@pytest.mark.parametrize("loop", ["1", "2", "3"])
def test_every_form_works(autoloop, loop):
    text = autoloop("report", loop)
    assert "no checkpoints" in text
    assert "autoloop restore" not in text
    autoloop("report", loop, "--json", "--html", "page.html")


def test_one_that_was_resumed_can_be_undone_as_printed(paused, autoloop):  # noqa: F811
    paused.resume()
    paused.commands.pause(paused.state.id)
    paused.finish("Working.")
    text = autoloop("report", str(paused.state.id))
    autoloop(*text.split("# Go back to its first checkpoint\n")[1].split("\n")[0].split()[1:])
    assert not (paused.root / "work").exists()
