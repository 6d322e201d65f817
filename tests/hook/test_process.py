"""The hook process by itself, with this test as its host."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from autoloop.hook import gate
from autoloop.hosts.hooks.plugin import hook_command
from autoloop.system.folders import state_folder
from tests.support import REPOSITORY, STATE_FILE, new_repository

# Beyond what Python imports to start and for `os`, which differs between its versions.
WITH_NO_LOOP = {"autoloop", "autoloop.hook", "autoloop.hook.main", "autoloop.hook.gate"}
WITH_A_LOOP = WITH_NO_LOOP | {"autoloop.hook.relay", "_socket", "zlib"}


@pytest.fixture
def root(tmp_path):
    yield new_repository(tmp_path / "project")
    for path in gate.services_of(os.getpid()):
        psutil.Process(int(address(path)[3])).kill()


def address(path):
    return Path(path).read_text().split()


def hook(root, event, *flags, **fields):
    python, *arguments = hook_command("codex")
    payload = {"session_id": "one", "transcript_path": None, "hook_event_name": event, **fields}
    return subprocess.run(
        [python, *flags, *arguments],
        cwd=root,
        input=json.dumps(payload),
        capture_output=True,
        text=True,
        check=True,
    )


def imports(root, event, **fields):
    def names(said):
        return {line.split("|")[-1].strip() for line in said.splitlines()}

    bare = [sys.executable, "-X", "importtime", "-I", "-S", "-c", "import os"]
    always = names(subprocess.run(bare, capture_output=True, text=True).stderr)
    return names(hook(root, event, "-X", "importtime", **fields).stderr) - always


def test_its_imports_are_on_an_allow_list(root):
    idle = imports(root, "Stop")
    assert "autoloop.hook.gate" in idle
    assert idle | imports(root, "UserPromptSubmit", prompt="Is auto-loop on?") <= WITH_NO_LOOP
    assert not state_folder().exists()

    hook(root, "UserPromptSubmit", prompt="$auto-loop Fix it")
    busy = imports(root, "Stop")
    assert "autoloop.hook.relay" in busy
    assert busy <= WITH_A_LOOP


def test_the_engine_answers_only_whoever_can_read_its_address(root):
    assert "No loop" in hook(root, "UserPromptSubmit", prompt="$auto-loop").stdout
    (path,) = gate.services_of(os.getpid())
    assert Path(path).stat().st_mode & 0o077 == 0
    port, secret, *_ = address(path)
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.sendall(b"x" * len(secret))
        assert connection.recv(100) == b""


def test_a_hook_that_cannot_work_lets_the_turn_stop_and_says_why(root):
    state_folder().parent.mkdir(parents=True)
    state_folder().write_text("a file in the way")
    refusal = json.loads(hook(root, "UserPromptSubmit", prompt="$auto-loop Fix it").stdout)
    assert refusal["decision"] == "block"
    assert str(state_folder()) in refusal["reason"]

    (root / STATE_FILE).parent.mkdir()
    (root / STATE_FILE).touch()
    deep = root / "deep"
    deep.mkdir()
    assert json.loads(hook(deep, "Stop").stdout) == {"systemMessage": refusal["reason"]}


def test_a_hook_whose_autoloop_has_gone_neither_blocks_nor_continues(root):
    command = [part.replace(str(REPOSITORY), str(root)) for part in hook_command("codex")[1:]]
    result = subprocess.run([sys.executable, *command], input="{}", capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stdout == ""
    assert "No module named 'autoloop'" in result.stderr


def test_a_failure_in_the_engine_pauses_the_loop_and_says_so(root):
    transcript = root / "transcript"
    transcript.touch()
    hook(root, "UserPromptSubmit", prompt="$auto-loop Fix it", transcript_path=str(transcript))
    transcript.write_text('{"type": "token_usage_record", "payload": {}}\n')
    answer = json.loads(hook(root, "Stop", last_assistant_message="One.").stdout)
    assert list(answer) == ["systemMessage"]
    assert "Paused in the first turn. autoloop failed" in answer["systemMessage"]


def test_a_reply_that_never_reaches_the_transcript_is_taken_from_the_hook(root):
    hook(root, "UserPromptSubmit", prompt="$auto-loop Fix it --debounce 0")
    reply = "## Completed\n- [x] lexer\n\n<promise>BLOCKED</promise>"
    assert "The agent needs you" in hook(root, "Stop", last_assistant_message=reply).stdout
    assert "- [x] lexer" in (root / STATE_FILE).read_text()
