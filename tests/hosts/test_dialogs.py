"""Whether OpenCode's answer to a command waits for a window to show it."""

import asyncio
from types import SimpleNamespace

from autoloop.hosts.opencode import screen


def test_a_window_that_is_not_there_is_asked_once_and_again_when_it_speaks(monkeypatch):
    async def converse():
        def tell(_, drawing):
            asked.append(drawing["text"])
            if has_window:
                answers.append(
                    asyncio.create_task(tui.hear({"kind": "shown", "id": drawing["id"]}))
                )

        tui = screen.TuiScreen(SimpleNamespace(tell=tell), None)
        answers = []
        has_window = False
        shown = [await tui.dialog("s", "first"), await tui.dialog("s", "second")]
        has_window = True
        monkeypatch.setattr(screen, "_DIALOG_SECONDS", 60)
        await tui.hear({"kind": "shows", "window": "w", "session": "s"})
        return [*shown, await tui.dialog("s", "third")]

    asked = []
    monkeypatch.setattr(screen, "_DIALOG_SECONDS", 0)
    assert asyncio.run(converse()) == [False, False, True]
    assert asked == ["first", "third"]
