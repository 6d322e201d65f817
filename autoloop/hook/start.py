"""What the host runs: `python -I -S start.py HOST KIND`. A script is compiled at each start."""

import sys

sys.path.append(__file__[: -len("/autoloop/hook/start.py")])

from autoloop.hook.gate import main

main()
