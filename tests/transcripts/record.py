"""Records the transcripts in this folder again, from the pinned hosts and the scripted model.

python -m tests.transcripts.record [v1 | v2 | claude | codex] [situation ...]

For a new version of a host, pin it, record, and run the tests in this folder.
"""

import json
import re
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from autoloop.demo import sandbox
from tests.hosts.hooks.world import HookHome, HookProject
from tests.hosts.world import Home, Project
from tests.support import REPOSITORY
from tests.transcripts.recorded import HOSTS, OPENCODE, path_of, rows_in, turns_in
from tests.transcripts.situations import SITUATIONS, messages
from tests.transcripts.trim import trimmed


@contextmanager
def sealed(host):
    """A scratch home with autoloop installed. Outside traffic goes to a closed port."""
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch)).resolve() / "home"
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        which = int(host[1]) if host in OPENCODE else host
        program = sandbox.fetch(which, REPOSITORY / ".cache")
        if host in OPENCODE:
            home = Home(folder, which, program, proxy)
            home.autoloop("install")
            stack.enter_context(home.serving())
            yield home
        else:
            home = HookHome(folder, host, program, proxy)
            home.environment["TZ"] = "UTC"  # both write a limit's end in local time
            yield home.installed()


def rows_of(home, session):
    if home.major:
        return messages(session)
    (path,) = home.config.glob(f"**/*{session.id}.jsonl")
    return rows_in(path)


def write(path, rows, scratch):
    """With no spaces, as the hosts write them: Codex's lines are searched for as text."""
    text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    text = text.replace(str(scratch), "/scratch").replace(str(REPOSITORY), "/autoloop")
    path.parent.mkdir(exist_ok=True)
    path.write_text(re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:1", text))


def gist(host, path):
    return [t and (t.events, t.ending, t.failure, t.refused) for t in turns_in(host, path)]


def save(host, name, rows, extras, scratch):
    whole = scratch / "whole.jsonl"
    write(whole, rows, scratch)
    path = path_of(host, name)
    write(path, trimmed(host, rows), scratch)
    if gist(host, whole) != gist(host, path):
        sys.exit(f"{path} reads differently once it is trimmed. Mend trim.py.")
    for extra, more in extras.items():
        write(path_of(host, f"{name}.{extra}"), trimmed(host, more), scratch)


def record(host, names):
    with sealed(host) as home:
        scratch = home.folder.parent
        for name in names or SITUATIONS[host]:
            print(host, name, flush=True)
            with (Project if home.major else HookProject)(home, scratch / name) as project:
                session = SITUATIONS[host][name](project)
                save(host, name, rows_of(home, session), getattr(session, "extras", {}), scratch)


if __name__ == "__main__":
    for chosen in sys.argv[1:2] or HOSTS:
        if chosen not in HOSTS or not {*sys.argv[2:]} <= {*SITUATIONS[chosen]}:
            sys.exit(__doc__)
        record(chosen, sys.argv[2:])
