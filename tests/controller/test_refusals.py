import os

from autoloop.statefile import disk
from tests.statefile.test_refusals import refuse_twice


def test_a_loop_goes_on_when_a_rename_is_refused_for_a_moment(chat, monkeypatch):
    monkeypatch.setattr(disk, "_exchange", lambda *_: False)  # Windows has none
    calls = refuse_twice(monkeypatch, os, "replace")
    chat.start()
    chat.reply("One.")
    assert calls
    assert chat.state.loop.active
    assert "iteration: 1\n" in chat.file.read_text()
