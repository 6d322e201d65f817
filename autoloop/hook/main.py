"""The hook's entry point. It ends the process at once, unless there is a loop or a command."""

import os
import sys

from autoloop.hook import gate

# What `autoloop doctor` sends, and expects back. A host's payload is JSON, so it is never this.
PROBE = b"autoloop doctor"


def main() -> None:
    host, kind = sys.argv[1:]
    payload = sys.stdin.buffer.read()
    if payload == PROBE:
        sys.stdout.buffer.write(payload)
        return
    if gate.REVIEW_VARIABLE in os.environ:
        os._exit(0)
    # Claude Code runs hooks wherever the agent last went with `cd`.
    project = os.environ.get("CLAUDE_PROJECT_DIR") if host == "claude" else None
    directory = project or os.getcwd()
    pid = gate.host_pid(host)
    is_needed = kind == "start" or gate.needs_service(payload)
    if is_needed or gate.has_state_file(directory) or gate.services_of(pid):
        from autoloop.hook import relay

        relay.run(host, kind, pid, directory, payload)
    os._exit(0)  # a tidy exit would take a fifth of the whole time
