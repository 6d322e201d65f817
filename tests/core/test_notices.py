import pytest

from autoloop.loop.wording import notices


@pytest.mark.parametrize("command", ["go test ./...", "ruff check .", "make -C ..", "pytest"])
def test_a_wait_for_a_check_names_its_whole_command(command):
    assert f": {command}" in notices.waiting("checks", command, "").text
