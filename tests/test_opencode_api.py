"""How autoloop takes the answers of an OpenCode server that is not ready, or that fails."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from autoloop.hosts.launch import LaunchSpec
from autoloop.hosts.opencode.launch import Api2, LaunchedOpenCode
from autoloop.hosts.opencode.messages import Choice
from autoloop.loop.driver.host import HostError

STARTING = (503, {"_tag": "ServiceUnavailableError", "message": "Not activated yet"})
HANG_UP = (None, None)


@pytest.fixture
def answers():
    """The server's, in order. The last one is repeated."""
    return []


@pytest.fixture
def api(answers, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, body = answers.pop(0) if len(answers) > 1 else answers[0]
            if status:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def do_POST(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        api = Api2(f"http://127.0.0.1:{server.server_port}", "made-up", tmp_path)
        with closing(api.http):
            yield api
        server.shutdown()


@pytest.fixture
def opencode(api, tmp_path):
    server = SimpleNamespace(process=None, version="2")
    spec = LaunchSpec("opencode", "opencode", tmp_path, {}, "", "")
    return LaunchedOpenCode(server, api, spec, Choice.parse("", "a/b"))


def test_a_session_is_not_taken_for_gone_while_the_host_starts(api, answers):
    answers += [STARTING, (200, {"id": "ses_1"})]
    assert api.has_session("ses_1")


def test_a_session_is_opened_once_the_host_has_started(api, answers):
    answers += [STARTING, STARTING, (200, {"id": "ses_1"})]
    assert api.create_session("Fix it") == "ses_1"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (STARTING, "OpenCode gave no answer: it is still starting"),
        (HANG_UP, "OpenCode gave no answer: Server disconnected"),
        ((500, {"message": "Bad config"}), r"OpenCode answered: Bad config \(HTTP 500\)"),
    ],
)
def test_a_host_that_fails_is_reported_in_words(opencode, api, answers, answer, message):
    answers.append(answer)
    api.http.timeout = 1 if answer is STARTING else 60
    with pytest.raises(HostError, match=message):
        opencode.vet()
