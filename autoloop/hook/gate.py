"""Tells by cheap signs whether a hook's call concerns autoloop. It does not parse the JSON."""

import os

# Room for a plugin's prefix before the name of a command or a tool.
_NAME_BYTES = 60
# These words are in each prompt with which Claude Code goes on by itself after a usage limit.
AUTO_CONTINUE = b". Continue the task you were working on when the "
# It is set for a reviewer's session, in which autoloop's own plugin does nothing.
REVIEW_VARIABLE = "AUTOLOOP_REVIEW"
# How the names of the processes begin that stand between a host and its hook on Windows.
_WRAPPERS = ("python", "py.", "cmd.", "powershell", "pwsh", "bash", "sh.")


def services_folder() -> str:
    """Returns the folder of the services' address files."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "autoloop", "engines")


def services_of(pid: int) -> list[str]:
    """Returns the address files of a host process: one for each project with a service."""
    folder = services_folder()
    return [os.path.join(folder, name) for name in _names(folder) if name.startswith(f"{pid}-")]


def host_pid(host: str) -> int:
    """Returns the id of the host's process, which has started this one."""
    if host == "claude" and os.environ.get("CLAUDE_PID", "").isdigit():
        return int(os.environ["CLAUDE_PID"])
    if os.name != "nt":
        return os.getppid()
    import psutil  # Windows has no exec, so a shell and Python's launcher stand in between

    parents = psutil.Process().parents()
    return next(parent.pid for parent in parents if not parent.name().lower().startswith(_WRAPPERS))


def is_command(payload: bytes) -> bool:
    """Whether the prompt may be a command or a wake-up call. The service looks closer."""
    start = _start_of_value(payload, b"prompt", _NAME_BYTES).lstrip(b' "\\n')
    is_named = b"auto-loop" in start and start.startswith((b"/", b"$", b"[$"))
    return is_named or start.startswith(b"[autoloop]")


def is_auto_continue(payload: bytes) -> bool:
    """Whether the host is going on after a limit, perhaps with a cancelled loop's work."""
    return AUTO_CONTINUE in _start_of_value(payload, b"prompt", 200)


def has_state_file(directory: str) -> bool:
    """Whether this folder, or one above it in the git work tree, has a state file."""
    while True:
        for name in _names(os.path.join(directory, ".opencode")):
            if name.startswith("auto-loop") and name.endswith(".local.md"):
                return True
        parent = os.path.dirname(directory)
        git = os.path.join(directory, ".git")  # a sandbox may leave an empty one
        is_top = os.path.isfile(git) or os.path.exists(os.path.join(git, "HEAD"))
        if is_top or parent == directory:
            return False
        directory = parent


def needs_service(payload: bytes) -> bool:
    """Whether the hook needs the service even in a project with no loop."""
    names_tool = b"autoloop__" in _start_of_value(payload, b"tool_name", _NAME_BYTES)
    return names_tool or is_command(payload) or is_auto_continue(payload)


def _start_of_value(payload: bytes, key: bytes, length: int) -> bytes:
    """Returns the bytes that follow a key in the payload, or none if it lacks the key."""
    _, _, rest = payload.partition(b'"' + key + b'":')
    return rest[:length]


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
