"""Passes a hook's payload to the service, which it starts if need be, and prints the answer.

The service listens on loopback, as Python has no Unix sockets on Windows. Its address file, which
only the owner can read, holds the port and two secrets, so each side proves itself to the other.
"""

import _socket
import os
import sys
import time
import zlib

from autoloop.hook import gate

# The file in a run's plugin folder in which the hook that starts the service names its address.
ADDRESS_NOTE = "address"
# How often a hook starts the service before it gives up.
_STARTS = 3
# A bell is the hook that waits in the background, perhaps all night, to wake the session.
_BELL_STARTS = 100
_GREETING_SECONDS = 60
_BELL_POLLS = 600
_POLL_SECONDS = 0.05


class ServiceError(Exception):
    """The service does not start, or does not stay."""


def run(host: str, kind: str, pid: int, directory: str, payload: bytes) -> None:
    """Prints the service's answer, or an apology, and ends this process."""
    try:
        answer = _answer(host, kind, pid, directory, payload)
    except (ServiceError, OSError) as error:
        answer = b"0" + apology(payload, str(error))
    # The first byte is the exit code. Any but 0 goes with standard error.
    code = int(answer[:1])
    stream = sys.stderr.buffer if code else sys.stdout.buffer
    stream.write(answer[1:])
    stream.flush()
    os._exit(code)


def address_file(pid: int, directory: str) -> str:
    """Returns the path of the address file for one host process in one project."""
    project = zlib.crc32(os.fsencode(directory))
    return os.path.join(gate.services_folder(), f"{pid}-{project:08x}")


def ask(address: str, kind: str, payload: bytes) -> bytes:
    """Returns the service's answer, however long it takes, or b"" if there is none or it died."""
    connection = _socket.socket()
    try:
        with open(address, "rb") as file:
            port, hooks_secret, services_secret, *_ = file.read().split()
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        connection.settimeout(_GREETING_SECONDS)
        connection.connect(("127.0.0.1", int(port)))
        connection.sendall(hooks_secret)
        if connection.recv(len(services_secret)) != services_secret:
            return b""
        connection.settimeout(None)
        connection.sendall(b"%s %d\n%s" % (kind.encode(), len(payload), payload))
        answer = b""
        while True:
            chunk = connection.recv(65536)
            if not chunk:
                return answer
            answer += chunk
    except (OSError, ValueError):
        return b""
    finally:
        connection.close()


def _answer(host: str, kind: str, pid: int, directory: str, payload: bytes) -> bytes:
    """Asks the service, and starts one whenever none answers."""
    address = address_file(pid, directory)
    if kind == "start":
        with open(os.path.join(os.environ["CLAUDE_PLUGIN_ROOT"], ADDRESS_NOTE), "wb") as note:
            note.write(os.fsencode(address))
    if kind == "bell":  # the hook that runs beside this one is starting the service
        for _ in range(_BELL_POLLS):
            if os.path.exists(address):
                break
            time.sleep(_POLL_SECONDS)
    for _ in range(_BELL_STARTS if kind == "bell" else _STARTS):
        answer = ask(address, kind, payload)
        if answer:
            return answer
        start_service(host, pid, directory)
    raise ServiceError("its service keeps stopping")


def start_service(host: str, pid: int, directory: str) -> None:
    """Starts a service and returns when it listens, or raises with its last words."""
    import subprocess

    from autoloop.hook import door

    is_confined = os.environ.get(door.VARIABLE)
    command_for = door.command_through_door if is_confined else door.service_command
    command = command_for("autoloop.hosts.hooks")
    service = subprocess.Popen(
        [*command, host, str(pid), directory],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    said = "its service did not start"
    for line in service.stdout or ():
        if line == "ready\n":
            return
        said = line.strip().rstrip(".") or said
    raise ServiceError(said)


def apology(payload: bytes, cause: str) -> bytes:
    """Returns the hook's answer for when no service can run."""
    import json

    text = f"autoloop can't run, so no loop goes on here: {cause}. Run: autoloop doctor"
    if gate.is_command(payload):  # it must not reach the model as if it were a message
        return json.dumps({"decision": "block", "reason": text}).encode()
    return json.dumps({"systemMessage": text}).encode()
