"""What `record.py` puts each real host through. Each situation returns its session."""

import json
import re
from dataclasses import replace

from autoloop.demo.reply import Reply, usage_limit
from tests.hosts.hooks.world import delegate
from tests.hosts.world import ASK, FORBIDDEN, QUESTION, WORK, by_session, shell, subagent
from tests.support import DONE
from tests.transcripts.recorded import HOOK_HOSTS, HOSTS, OPENCODE, RESETS_AT

SITUATIONS = {host: {} for host in HOSTS}
COUNTS = {"prompt_tokens": 500, "cached_tokens": 200, "output_tokens": 50, "reasoning_tokens": 20}
REPORT = Reply(tool="autoloop_report", arguments={"status": "done", "evidence": "Tests pass."})


def on(*hosts):
    def register(prompt_inputs):
        for host in hosts:
            SITUATIONS[host][prompt_inputs.__name__] = prompt_inputs
        return prompt_inputs

    return register


def begin(project, *steps, flags="--max 0", **options):
    project.script(*steps)
    session = project.session(**options)
    session.start(f"{flags} Fix it")
    return session


def settled(session):
    """Waits until the loop has taken in the turn, and the host has ended it."""

    def is_taken_in():
        state = session.state
        return state.waiting.delay or state.loop.reason

    session.project.until(is_taken_in)
    session.project.until(lambda: not session.is_busy())
    return session


def play(project, *steps, **options):
    return settled(begin(project, *steps, **options))


def fail(project, reply):
    """With the host's own retries used up at once."""
    quick = replace(reply, headers={"retry-after-ms": "1"})
    last = replace(reply, headers={**reply.headers, "x-should-retry": "false"})
    project.model.otherwise = last
    return play(project, *[quick] * (5 if project.major == 1 else 0), flags="")


def with_tools(project):
    return {} if project.major else {"tools": True}


@on(*HOSTS)
def plain(project):
    first = shell("echo working | tee made", "Looking.", reasoning=f"Not yet {DONE}", **COUNTS)
    return play(project, first, f"Fixed.\n\n{DONE}")


@on(*HOSTS)
def exit_codes(project):
    return play(project, shell("echo good"), shell("echo bad; exit 3"), shell(FORBIDDEN), "Ran.")


@on("codex")
def slow_command(project):
    """It outlasts its call, and ends while the agent polls it."""

    def answer(request):
        nonlocal asked
        asked += 1
        if asked == 1:
            command = "echo early; sleep 1.5; echo late; exit 3"
            return Reply(tool="shell", arguments={"command": command, "yield_time_ms": 250})
        if asked > 2:
            return Reply("Ran.")
        number = re.findall(r"session[ _]id\W+(\d{4,})", json.dumps(request.body), re.I)[-1]
        arguments = {"session_id": int(number), "chars": "", "yield_time_ms": 9000}
        return Reply(tool="write_stdin", arguments=arguments)

    asked = 0
    session = project.session()
    project.model.otherwise = answer
    session.start("--max 0 Fix it")
    return settled(session)


@on("codex")
def slow_command_in_code_mode(project):
    project.use_real_model()
    return slow_command(project)


@on(*HOSTS)
def two_turns(project):
    return play(project, "One.", "Two.", flags="--max 1 --debounce 0")


@on(*HOSTS)
def escape(project):
    session = begin(project, WORK, Reply("Never seen.", gate=project.gate()))
    project.request(2)
    session.escape()
    return settled(session)


@on(*HOSTS)
def escape_in_tool(project):
    session = begin(project, shell("touch began; sleep 600"))
    project.until((project.folder / "began").exists)
    if project.major:
        project.until(lambda: '"running"' in json.dumps(messages(session)))
        session.extras = {"running": messages(session)}
    session.escape()
    return settled(session)


@on(*HOSTS)
def rejected(project):
    session = begin(project, shell(ASK))
    if project.major:
        path = "/permission" if session.is_v1 else f"{session.path}/permission"
        session.extras = {"asked": project.until(lambda: project.api.get(path))}
    session.answer_permission("reject")
    return settled(session)


@on(*HOSTS)
def refused(project):
    return play(project, shell(FORBIDDEN), "It is not allowed.")


@on(*OPENCODE)
def question(project):
    session = begin(project, QUESTION)
    if not session.is_v1:
        session.extras = {"forms": project.until(lambda: project.api.get(f"{session.path}/form"))}
    session.dismiss_question()
    return settled(session)


@on(*HOSTS)
def outage(project):
    return fail(project, Reply("Down", status=503))


@on(*HOSTS)
def bad_key(project):
    return fail(project, Reply("Wrong key", status=401))


@on(*HOSTS)
def bad_request(project):
    return fail(project, Reply("No such field", status=400))


@on(*HOSTS)
def limit(project):
    if project.host == "claude":
        home = project.home
        project.hosts.callback(home.environment.update, dict(home.environment))
        home.subscribe()
        project.hosts.callback((home.config / ".credentials.json").unlink)
    return fail(project, usage_limit(RESETS_AT))


@on("v1", *HOOK_HOSTS)
def broken_stream(project):
    return fail(project, Reply("Oops", reasoning="Hm.", breaks="error" if project.major else "end"))


@on(*HOSTS)
def filtered(project):
    return fail(project, Reply("Half of", cut="content_filter"))


@on(*HOSTS)
def cut(project):
    return play(project, Reply("Half of", cut="length"), "the reply.")


@on("v2", "claude")
def retried(project):
    if project.host == "claude":
        project.hosts.callback(project.home.environment.update, dict(project.home.environment))
        project.home.environment["CLAUDE_CODE_MAX_RETRIES"] = "1"
    return play(project, Reply("Down", status=503, headers={"retry-after": "1"}), "Back.")


@on(*OPENCODE)
def escape_in_retry(project):
    session = begin(project, Reply("Down", status=503, headers={"retry-after": "20"}))
    where = "/session/status" if session.is_v1 else f"{session.path}/message"
    project.until(lambda: '"retry"' in json.dumps(project.api.get(where)))
    session.escape()
    project.until(lambda: session.state.loop.reason)
    return settled(session)


@on(*HOSTS)
def compaction(project):
    project.model.summary = f"## Objective\n- Carry on.\n\n{DONE}"
    full = shell("echo full", prompt_tokens=199_000 if project.major else 990_000)
    return play(project, WORK, WORK, full, "Going on.")


@on(*OPENCODE, "claude")
def compacted_by_hand(project):
    project.model.summary = f"## Objective\n- Carry on.\n\n{DONE}"
    session = play(project, WORK, "One.")
    session.stopped("max-iterations")
    if project.major == 2:  # the agent would answer the notice that waits there
        for item in project.api.get(f"{session.path}/inbox"):
            project.api.http.delete(f"{session.path}/inbox/{item['id']}").raise_for_status()
    session.compact()
    project.until(lambda: any(request.kind == "summary" for request in project.model.requests))
    return settled(session)


@on(*HOSTS)
def person(project):
    slow = shell("touch began; until test -f go; do sleep 0.05; done", DONE)
    session = begin(project, slow, "Noted.")
    project.until((project.folder / "began").exists)
    session.say("Mind the docs")
    project.until(lambda: session.has_queued("Mind the docs"))
    (project.folder / "go").touch()
    return settled(session)


@on("v1")
def persons_shell(project):
    session = play(project, "One.")
    session.stopped("max-iterations")
    project.api.post(f"{session.path}/shell", agent="build", command=f"echo '{DONE}'")
    return session


@on(*HOSTS)
def report(project):
    return play(project, WORK, REPORT, "Reported.", **with_tools(project))


@on(*HOSTS)
def no_usage(project):
    steps = shell("echo working", reports_usage=False), Reply("Going on.", reports_usage=False)
    return play(project, *steps)


@on("claude")
def streamed(project):
    gate = project.gate()
    slow = Reply("Thought through.", reasoning="Hm.", output_tokens=3000, thinks_until=gate)
    session = begin(project, slow)
    project.until(lambda: any(row["type"] == "assistant" for row in session.transcript()))
    gate.set()
    return settled(session)


@on(*OPENCODE, "codex")
def plan(project):
    project.model.otherwise = "A plan."
    session = project.session()
    session.say("Plan it", agent="plan")
    project.request(1)
    project.until(lambda: not session.is_busy())
    return session


@on(*HOSTS)
def delegated(project):
    """The subagent's reply has a promise, and comes after the agent's own turn has ended."""
    session = project.session()
    gate = project.gate()
    theirs = Reply(DONE, gate=gate)
    if project.major:
        own = [subagent("Dig", background=True), "Started.", "Back."]
        by_session(project, session, own, [theirs])
    else:
        delegate(project, theirs, "Back.")
    session.start("--max 0 Fix it")
    session.waits_for("background")
    gate.set()
    project.until(lambda: session.state.loop.reason)
    return settled(session)


@on("codex")
def code_mode(project):
    project.use_real_model()
    look = Reply(tool="view_image", arguments={"path": "missing.png"})
    steps = WORK, WORK, shell(FORBIDDEN), look, REPORT, "&lt;promise&gt;DONE&lt;/promise&gt;"
    return play(project, *steps, tools=True)


@on("claude")
def stopped_by_hook(project):
    command = """echo '{"continue": false, "stopReason": "Not today"}'"""
    hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": command}]}]}
    (project.folder / ".claude").mkdir()
    (project.folder / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    return play(project, WORK, flags="")


def messages(session):
    query = "" if session.is_v1 else "?order=asc&limit=200"
    return session.api.get(f"{session.path}/message{query}")
