"""An OpenCode that is still starting is waited for."""

import json

import pytest

from tests.hosts.where import V2, on
from tests.hosts.world import FINISH

# OpenCode 2 answers 503 after five seconds. Only the first start is slow, which is the fallback's.
SLOW_PLUGIN = """
import { existsSync, writeFileSync } from "node:fs"
if (!existsSync(MARK)) {
  writeFileSync(MARK, "")
  await new Promise((resolve) => setTimeout(resolve, 6000))
}
export default { id: "slow", setup() {} }
"""


@pytest.mark.on_demand
@on(V2)
def test_a_fallbacks_host_whose_plugins_are_slow_to_start_is_waited_for(own_project, tmp_path):
    mark = tmp_path / "was slow"
    plugins = own_project.home.config / "plugins"
    plugins.mkdir(parents=True, exist_ok=True)
    (plugins / "slow.js").write_text(SLOW_PLUGIN.replace("MARK", json.dumps(str(mark))))
    own_project.script(*FINISH)
    own_project.autoloop("run", "--fallback", "opencode:scripted/other", "Fix it", code=0)
    assert mark.exists()
