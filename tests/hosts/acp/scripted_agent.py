"""An ACP agent that plays the script in a JSON file, and logs all that it is sent beside it.

A turn is a list of steps, each an object with one key. Turns are counted across its processes.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import uuid
from pathlib import Path

SCRIPT = Path(sys.argv[1])
LOG = SCRIPT.with_suffix(".log")
script = json.loads(SCRIPT.read_text())
inbox = queue.SimpleQueue()
logins = []


def put(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def read():
    for line in sys.stdin:
        with LOG.open("a") as log:
            log.write(line)
        inbox.put(json.loads(line))
    if not script.get("outstays"):
        os._exit(0)


def wait_for(fits):
    while not fits(message := inbox.get()):
        pass
    return message


def play(steps, request):
    session = request["params"]["sessionId"]
    is_answered = False
    for step in steps:
        ((verb, what),) = step.items()
        if verb == "update":
            put(method="session/update", params={"sessionId": session, "update": what})
        elif verb == "request":
            put(id="own", method=what["method"], params={"sessionId": session, **what["params"]})
            wait_for(lambda message: message.get("id") == "own")
        elif verb == "run":
            subprocess.run(what, shell=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        elif verb == "print":
            print(what, flush=True)
        elif verb == "await":
            wait_for(lambda message, method=what: message.get("method") == method)
        elif verb == "exit":
            print(what, file=sys.stderr, flush=True)
            os._exit(1)
        else:
            put(id=request["id"], **step)
            is_answered = True
    return is_answered


def has_logged_in(method):
    if method == "authenticate":
        logins.append(method)
    return bool(logins)


def answer(request):
    method = request["method"]
    if method in script.get("errors", {}):
        put(id=request["id"], error=script["errors"][method])
    elif method != "initialize" and script.get("needs_login") and not has_logged_in(method):
        put(id=request["id"], error={"code": -32000, "message": "Authentication required"})
    elif method == "initialize":
        about = {"name": script.get("name", "scripted"), "version": "1.0.0"}
        hello = {"protocolVersion": 1, "agentInfo": about, "agentCapabilities": {}}
        put(id=request["id"], result=hello | script.get("hello", {}))
    elif method == "session/new":
        put(id=request["id"], result={"sessionId": uuid.uuid4().hex, **script.get("session", {})})
    elif method == "session/prompt":
        number = LOG.read_text().count('"method": "session/prompt"')
        if not play(script["turns"][number - 1], request):
            put(id=request["id"], result={"stopReason": "end_turn"})
    elif not (method == "session/load" and play(script.get("load", []), request)):
        put(id=request["id"], result={})


if "--version" in sys.argv:
    print("1000.0.0")
    sys.exit()
threading.Thread(target=read, daemon=True).start()
while True:
    answer(wait_for(lambda message: "id" in message and "method" in message))
