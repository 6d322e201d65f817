"""A review waits for the quota. The other rules of `--quota` are in `tests/controller/`."""

import time

from autoloop.core.allowance import Allowance, Window
from tests.driver.memory import MemoryHost
from tests.driver.test_review import GREET, START, commit, reviews
from tests.support import PASS


class FillsUp(MemoryHost):
    async def allowance(self, session, *, patient):
        if not self.model.requests:
            return None
        return Allowance(time.time(), (Window("5-hour", 85, self.resets_at, 300),))


def test_the_reviewer_is_asked_only_once_the_quota_allows_it(project):
    session = project.open(FillsUp).session()
    project.adapter.resets_at = time.time() + 3600
    project.script(*GREET)
    project.model.reviews += [PASS]
    session.start(f"--quota 80% {START}")
    assert "The reviewer is asked after the reset" in session.waits_for("quota").detail
    assert not reviews(project)
    session.control("set --quota 90%")
    assert "The reviewer passed it." in session.stopped("done").ending.detail


def test_a_task_whose_reviewer_was_not_asked_needs_no_other_turn(project):
    commit(project, PLAN_dot_md="- [ ] T1 Greet\n")
    session = project.open(FillsUp).session()
    project.adapter.resets_at = time.time() + 3 * 86400
    project.script(*GREET)
    project.model.reviews += [PASS]
    session.start("--quota 80% --plan PLAN.md --debounce 0 --review --max 0")
    assert "The reviewer was not asked" in session.stopped("error").ending.detail
    session.control("resume")
    assert "The reviewer was not asked" in session.stopped("error").ending.detail
    session.control("set --quota 90%")
    session.control("resume")
    session.stopped("done")
    assert [request.kind for request in project.model.requests] == ["work", "work", "review"]
