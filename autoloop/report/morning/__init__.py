"""`autoloop report`: what a loop did while the person was away.

It is made in three steps:

1. file_changes.py asks the checkpoints and git what became of the files.
2. facts.py gathers all that the report says as plain data, with needs.py, tasks.py, iterations.py
   and commands.py.
3. terminal.py, page.py and description.py each draw those facts, with the phrases in wording.py.
"""

from typing import Any

# The report, or any part of it, as `report --json` prints it.
Facts = dict[str, Any]
