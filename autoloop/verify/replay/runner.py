"""A process that runs one check with the environment of a scratch copy, as order.json says."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path


def main() -> None:
    order = json.loads(Path("order.json").read_bytes())
    sys.path[:] = order["imports"]
    from autoloop.core.evidence import Check  # late: only now can they be found
    from autoloop.system.command import Terms
    from autoloop.verify import checks

    os.environ.update(order["environment"])
    terms = Terms(Path(order["folder"]), order["seconds"], order["mark"])
    result = checks.run(Check(**order["check"]), terms)
    Path("result.json").write_text(json.dumps([result.failure, result.output, result.gist]))


if __name__ == "__main__":
    main()
