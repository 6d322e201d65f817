import json
import subprocess
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parent.parent
DONE = "<promise>DONE</promise>"
# A claim that is not questioned for want of a change or of a test.
DONE_WITH_NO_TEST = f"No test can show this, because it is scripted.\n\n{DONE}"
STATE_FILE = ".opencode/auto-loop.local.md"
AWKWARD = (
    "fix the user's (old) $HOME bug; keep *.py $1 $& $$ $ARGUMENTS !`touch ran` @opencode.json\n"
    '```sh\necho "hi"\n```\n---\n## Next Steps\n- [ ] mine\n\n## Constraints\nNo new files.'
)
POLL_SECONDS = 0.05


def until(condition, seconds=60, explain=lambda: ""):
    """Waits for `condition` to give something true, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s\n{explain()}"
        time.sleep(POLL_SECONDS)
    return value


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", str(folder), *who, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def new_repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    return folder.resolve()


def commit_files(chat, files):
    git(chat.root, "config", "user.name", "test")
    git(chat.root, "config", "user.email", "test@example.invalid")
    for name, text in files.items():
        chat.write(name, text)
    git(chat.root, "add", "-A")
    git(chat.root, "commit", "-qm", "Begin")
    return chat


def committed(chat):
    return git(chat.root, "show", "--format=", "--name-only").split()


def edit(path, old, new):
    """Saves in place, as most editors do."""
    text = path.read_bytes().decode()
    assert old in text, text
    path.write_bytes(text.replace(old, new, 1).encode())


PASS = "I ran it.\n\n## Findings\nNone.\n\n<verdict>PASS</verdict>"
UNSURE = "Only a native speaker can tell.\n\n<verdict>UNSURE</verdict>"


def fail(*findings):
    """A reviewer's reply with these findings."""
    listed = "".join(f"- {finding}\n" for finding in findings)
    return f"## Findings\n{listed}\n<verdict>FAIL</verdict>"


def ruling(verdict, reason="As I see it."):
    return json.dumps({"verdict": verdict, "reason": reason})


def is_running(pid_file):
    """Whether the process that wrote its id to this file is still there."""
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def has_written(pid_file):
    return pid_file.exists() and pid_file.read_text().endswith("\n")


def done_as(state):
    """Returns a loop's ending as the JSON spells it, or None if it has none."""
    return state.ending.grounds and state.ending.grounds.done_as.value
