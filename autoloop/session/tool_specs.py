"""The agent's tools. None of them can loosen, pause or end a loop.

Every session's MCP server loads this, loop or no loop, so it imports next to nothing.
"""

from collections import namedtuple

STATUS = "autoloop_status"
REPORT = "autoloop_report"
START = "autoloop_start"
_TEXT = {"type": "string"}

# `arguments` has a JSON Schema for each. All are required, as one host has no optional ones.
ToolSpec = namedtuple("ToolSpec", "name description arguments")

# Every model request carries these, in any project, so they are short.
TOOLS = (
    ToolSpec(STATUS, "Read the state of this session's autoloop.", {}),
    ToolSpec(
        REPORT,
        "In an autoloop, stands in for a promise tag that you can't write. Call it last.",
        {"status": _TEXT | {"enum": ["done", "blocked"]}, "evidence": _TEXT},
    ),
    ToolSpec(
        START,
        "Start an autoloop, which prompts you until a task is done. Only if the user asks for one.",
        {
            "task": _TEXT,
            # Not a list, which a host's permission prompt would not show.
            "check": _TEXT | {"description": "Empty, or a command that must pass"},
            "limits": _TEXT | {"description": "Empty, or like --max 10 --cost 2 --plan PLAN.md"},
        },
    ),
)
