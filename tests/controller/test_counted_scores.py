"""A loop whose score counts the findings of a tool that exits 2, as tsc does."""

from autoloop.modes.score.state import ScoreState
from tests.controller.test_scores import attempt, begin

COUNT = "--minimize \"sh tool 2>&1 | grep -c 'error TS'\""
TOOL = "test -f settings || { echo 'No settings' >&2; exit 2; }\n! grep . errors || exit 2\n"


def test_fewer_findings_are_kept_and_a_crash_is_taken_back(chat):
    begin(chat, COUNT, tool=TOOL, settings="", errors="error TS1\nerror TS2\n")
    assert ScoreState.of(chat.state).best == 2
    assert ", kept" in attempt(chat, "Mend one", errors="error TS1\n")
    (chat.root / "settings").unlink()
    assert "failed with exit 2" in attempt(chat, "Remove the settings")
    assert ScoreState.of(chat.state).best == 1
