"""What the person is shown of a job, whenever its notices happen to be read."""

from unittest.mock import Mock

import pytest

from autoloop.core.attempt import TaskName
from autoloop.modes.plan import wording
from autoloop.run.jobs import Job

TASK = TaskName("T3", "T3", "Round the prices")


@pytest.mark.parametrize(
    "notice",
    [
        wording.brought_back(TASK, ["prices.py"], []),
        wording.brought_back(TASK, [], ["prices.py"]),
        wording.not_brought_back(TASK, "It was pruned."),
    ],
    ids=["whole", "conflict", "gone"],
)
def test_what_became_of_saved_work_is_shown_before_the_agent_is_at_work(notice):
    observer = Mock()
    Job(TASK, observer, later=lambda show: show(), told=set()).notice(notice)
    assert [call.args[0].text for call in observer.notice.mock_calls] == [f"[T3] {notice.text}"]
