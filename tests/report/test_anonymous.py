"""A piped report names no session."""

import pytest

from autoloop.report.morning.escaping import Anonymous

LONG = "01a2d5e2-14b8-70a2"


@pytest.mark.parametrize("session", ["s", "1", "main", "session", "."])
def test_a_short_id_is_masked_only_where_it_is_an_id(session):
    anonymous = Anonymous("/project", [session])
    prose = "pytest -s passes in 1 s on main. It's this session's work."
    assert anonymous(prose) == prose
    assert anonymous(f"autoloop pause --session {session}") == "autoloop pause --session [session]"
    assert anonymous(f"auto-loop.{session}.local.md") == "auto-loop.[session].local.md"


def test_a_long_id_is_masked_wherever_it_stands_whole():
    anonymous = Anonymous("/project", ["", LONG])
    assert anonymous(f"See log_{LONG}.jsonl ({LONG})") == "See log_[session].jsonl ([session])"
    assert anonymous(f"{LONG}f") == f"{LONG}f"
