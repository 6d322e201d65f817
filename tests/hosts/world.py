"""A person's home, projects and sessions, on a real OpenCode of either version."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from autoloop.core.world import Process
from autoloop.demo import sandbox
from autoloop.demo.model import ScriptedModel
from autoloop.demo.reply import Reply
from autoloop.hosts.opencode.launch import serve
from autoloop.hosts.opencode.messages import Choice
from autoloop.loop import headlines
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import file_of
from autoloop.record.connection import FILE_NAME
from autoloop.system.process import is_alive, stop_tree
from tests.support import DONE, STATE_FILE, new_repository, until

AUTOLOOP = str(Path(sys.executable).with_name("autoloop"))
ASK = "touch asked"
FORBIDDEN = "touch forbidden"


def shell(command, text="", **more):
    return Reply(text, tool="shell", arguments={"command": command}, **more)


WORK = shell("echo working")
FINISH = (WORK, DONE)
QUESTION = Reply(
    tool="question",
    arguments={
        "questions": [
            {
                "question": "Which?",
                "header": "Pick",
                "options": [{"label": "a", "description": "a"}],
            }
        ]
    },
)


def subagent(prompt, **more):
    arguments = {"agent": "general", "description": "Side job", "prompt": prompt}
    return Reply(tool="subagent", arguments=arguments | more)


def by_session(project, session, own, others):
    """Scripts this session's replies and everyone else's apart, since they may overlap."""
    own = list(own)
    others = list(others)

    def answer(request):
        is_named = session.id in request.headers.values()
        is_own = is_named and "x-parent-session-id" not in request.headers
        return (own if is_own else others).pop(0)

    project.model.otherwise = answer


class Home:
    def __init__(self, folder, major, program, proxy):
        self.folder = folder
        self.host = "opencode"
        self.major = major
        self.environment = sandbox.seal(
            folder, {"permission": {"bash": {ASK: "ask", FORBIDDEN: "deny"}}}
        )
        (folder / "bin").mkdir()
        self.program = folder / "bin" / "opencode"
        self.program.symlink_to(program)
        (folder / "bin" / "git").symlink_to(shutil.which("git"))
        self.environment |= {
            # Neither autoloop nor its Python is on the host's PATH.
            "PATH": os.pathsep.join([str(folder / "bin"), os.defpath]),
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
            "OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS": "1",
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        }
        self.config = folder / ".config" / "opencode"
        self.state = folder / ".local" / "state" / "autoloop"
        self.command = AUTOLOOP
        self.server = None

    def run(self, *command, cwd=None, code=0, input=""):
        result = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.environment,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result

    def autoloop(self, *arguments, **options):
        return self.run(self.command, *arguments, **options)

    def installed(self):
        self.autoloop("install")
        return self

    @contextmanager
    def serving(self):
        with serve(str(self.program), self.folder, self.environment) as self.server:
            try:
                yield self.server
            finally:
                self.server = None

    def errors(self):
        log = self.state / "errors.log"
        return log.read_text() if log.exists() else ""


class Project:
    def __init__(self, home, folder):
        self.home = home
        self.host = home.host
        self.major = home.major
        self.folder = new_repository(folder)
        self.file = self.folder / STATE_FILE
        self.model = ScriptedModel(otherwise="Unscripted reply.")
        self.configure()
        self._gates = []
        self._apis = {}
        self._database = None

    def __enter__(self):
        self.model.__enter__()
        self._earlier_errors = len(self.home.errors())
        return self

    def __exit__(self, *_):
        errors = self.home.errors()[self._earlier_errors :]
        controller = Controller(self.folder, self.database)
        controller.loops.notifies = False
        for state in self.states():
            controller.commands.cancel(state.id)
        self.database.close()
        for gate in self._gates:
            gate.set()
        if self.home.server:
            self.unload()
        for api in self._apis.values():
            api.http.close()
        self.model.__exit__()
        assert "Traceback" not in errors, errors

    @property
    def api(self):
        return self.api_for(self.folder)

    def api_for(self, folder):
        key = (self.home.server.url, folder)
        if key not in self._apis:
            self._apis[key] = self.home.server.api(folder)
        return self._apis[key]

    def load(self):
        """Has a host that has just started load the project, as opening a window does."""
        self.api.get("/command")

    def unload(self):
        for api in (api for (url, _), api in self._apis.items() if url == self.home.server.url):
            if self.major == 1:
                api.post("/instance/dispose")
            else:
                api.http.delete("/debug/location").raise_for_status()

    def script(self, *steps):
        self.model.steps.extend(steps)

    def failing(self, text, status, **headers):
        """The responses that make one turn fail, with the host's own retries used up."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        last = Reply(text, status=status, headers=headers | {"x-should-retry": "false"})
        quick = Reply(text, status=status, headers={"retry-after-ms": "1"})
        return [*[quick] * (5 if self.major == 1 else 0), last]

    def configure(self, **settings):
        # Without this key OpenCode 1 would add it, and so change the file during the test.
        schema = {"$schema": "https://opencode.ai/config.json"}
        config = schema | self.model.opencode_config() | settings
        (self.folder / "opencode.json").write_text(json.dumps(config))

    def use_real_model(self):
        """One that has prices, as the scripted one has here."""

    @contextmanager
    def running(self, *arguments):
        """`autoloop run`, in a process group of its own as under a shell."""
        process = subprocess.Popen(
            [self.home.command, "run", *arguments],
            cwd=self.folder,
            env=self.home.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        with process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    stop_tree(process.pid)

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    @property
    def requests(self):
        """What the agent's model was asked, without titles and summaries."""
        return [request for request in self.model.requests if request.kind == "work"]

    def request(self, number):
        """Waits for the request with this number, counted from 1."""
        self.until(lambda: len(self.requests) >= number)
        return self.requests[number - 1]

    def until(self, condition):
        def explain():
            said = [request.messages[-1][:200] for request in self.model.requests]
            return f"{self.states()}\n{self.notices()}\n{said}\n{self.home.errors()[-3000:]}"

        def holds():
            # A bug in the child would otherwise show only as a minute's wait.
            assert "Traceback" not in self.home.errors()[self._earlier_errors :], explain()
            return condition()

        return until(holds, explain=explain)

    def autoloop(self, *arguments, **options):
        return self.home.autoloop(*arguments, **{"cwd": self.folder} | options)

    def busy_sessions(self, folder=None):
        api = self.api_for(folder or self.folder)
        return list(api.get("/session/status" if self.major == 1 else "/session/active"))

    @property
    def database(self):
        path = self.home.state / FILE_NAME
        if not (self._database and path.exists() and path.stat().st_ino == self._database._inode):
            self._database = Database(self.home.state)
        return self._database

    def states(self):
        return self.database.live(self.folder)

    def state(self, session=None):
        """The session's newest loop, ended or not."""
        live = [state for state in self.states() if session in (None, state.loop.session)]
        return live[-1] if live else self.database.last_ended(self.folder, session)

    def notices(self, session=None):
        session = session or ((state := self.state()) and state.loop.session)
        return [notice.text for *_, notice in self.database.notices(session, 0)]

    def notice(self, words, session=None):
        """Waits for a notice. Another may follow it at once, so any of them counts."""
        return self.until(lambda: next((x for x in self.notices(session) if words in x), None))

    def children(self):
        """The Python children that listen for this project."""
        rows = self.database._db.execute("SELECT pid, started, seat FROM listeners").fetchall()
        here = [row for row in rows if json.loads(row[2])["directory"] == str(self.folder)]
        return [psutil.Process(pid) for pid, started, _ in here if is_alive(Process(pid, started))]

    def session(self, folder=None):
        return Session(self, self.api_for(folder or self.folder).create_session("test"), folder)

    def current_session(self):
        """The session that the newest loop has moved to."""
        return Session(self, self.state().loop.session)


class Session:
    def __init__(self, project, identifier, folder=None):
        self.project = project
        self.id = identifier
        self.folder = folder or project.folder
        self.path = f"/session/{identifier}"
        self.is_v1 = project.major == 1

    @property
    def api(self):
        return self.project.api_for(self.folder)

    @property
    def state(self):
        return self.project.state(self.id)

    def control(self, arguments, name="auto-loop", **choice):
        """A command that starts no turn. OpenCode 1 can only answer those with an error."""
        try:
            self.api.command(self.id, name, arguments, Choice(**choice))
        except httpx.HTTPStatusError:
            if not self.is_v1:
                raise

    def start(self, arguments, **choice):
        """A command that starts a turn, which OpenCode 1 answers only when that has ended."""

        def send():
            with suppress(httpx.HTTPError, RuntimeError):  # the test has stopped the host
                self.control(arguments, **choice)

        before = len(self.project.notices(self.id))
        threading.Thread(target=send, daemon=True).start()
        self.project.until(lambda: len(self.project.notices(self.id)) > before)

    def say(self, text, agent=None, model=None):
        if self.is_v1:
            parts = [{"type": "text", "text": text}]
            named = model and {"providerID": "scripted", "modelID": model}
            self.api.post(f"{self.path}/prompt_async", parts=parts, agent=agent, model=named)
        else:
            if model:
                self.api.post(f"{self.path}/model", model={"providerID": "scripted", "id": model})
            if agent:
                self.api.post(f"{self.path}/agent", agent=agent)
            self.api.post(f"{self.path}/prompt", text=text)

    def escape(self):
        self.api.interrupt(self.id)

    def undo(self):
        """As the TUI does: back to the last message that shows as the person's."""
        if self.is_v1:
            messages = self.api.get(f"{self.path}/message")
            turns = [m["info"] for m in messages if any(p.get("synthetic") for p in m["parts"])]
            self.api.post(f"{self.path}/revert", messageID=turns[-1]["id"])
        else:
            (last,) = self.api.get(f"{self.path}/message?type=user&order=desc&limit=1")
            self.api.post(f"{self.path}/revert/stage", messageID=last["id"])

    def compact(self):
        if self.is_v1:
            self.api.post(f"{self.path}/summarize", providerID="scripted", modelID="main")
        else:
            self.api.post(f"{self.path}/compact")

    def compact_soon(self):
        """Asks for a compaction during a turn, and waits until the host has the request."""
        threading.Thread(target=self.compact, daemon=True).start()
        self.project.until(lambda: self.has_queued('"type": "compaction"'))

    def has_queued(self, words):
        queue = self.api.get(f"{self.path}/{'message' if self.is_v1 else 'inbox'}")
        return words in json.dumps(queue)

    def answer_permission(self, word):
        path = "/permission" if self.is_v1 else f"{self.path}/permission"
        (asked,) = self.project.until(lambda: self.api.get(path))
        self.api.post(
            f"{path}/{asked['id']}/reply", **{"reply" if self.is_v1 else "decision": word}
        )

    def dismiss_question(self):
        path = "/question" if self.is_v1 else f"{self.path}/form"
        (asked,) = self.project.until(lambda: self.api.get(path))
        if self.is_v1:
            self.api.post(f"{path}/{asked['id']}/reject")
        else:
            self.api.http.delete(f"{path}/{asked['id']}").raise_for_status()

    def delete(self):
        self.api.http.delete(self.path).raise_for_status()

    def is_busy(self):
        return self.id in self.project.busy_sessions(self.folder)

    def lines(self):
        """The one-line notices that a person sees in the transcript."""
        if self.is_v1:
            parts = [
                p for message in self.api.get(f"{self.path}/message") for p in message["parts"]
            ]
            return [part["text"] for part in parts if part.get("ignored")]
        messages = self.api.get(f"{self.path}/message?order=asc&limit=200")
        waiting = [item["payload"] for item in self.api.get(f"{self.path}/inbox")]
        return [item["description"] for item in messages + waiting if item.get("description")]

    def line(self, words):
        return self.project.until(lambda: next((x for x in self.lines() if words in x), None))

    def waits_for(self, kind):
        return self.project.until(lambda: (d := self.state.waiting.delay) and d.kind == kind and d)

    def in_phase(self, phase):
        state = self.project.until(lambda: (e := self.state) and e.phase == phase and e)
        # The file is written just after the record.
        self.project.until(lambda: file_of(state).read_bytes() == self.state.document.text.encode())
        self.project.until(lambda: not list(file_of(state).parent.glob("*.tmp")))
        return state

    def stopped(self, reason):
        """Waits until the loop has stopped, said so in the transcript, and the session is idle."""
        state = self.project.until(
            lambda: (
                (e := self.state)
                and (e.ending.ended or (e.loop.reason, e.phase) == (reason, "stopped"))
                and e
            )
        )
        assert state.loop.reason == reason, state.ending.detail
        self.line(re.split("[.,]", headlines.headline(state))[0])
        self.project.until(lambda: not self.is_busy())
        return self.state
