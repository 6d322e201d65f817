"""Finds out whether a turn has failed. No stop reason says so, and `end_turn` is no success."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from autoloop.core.failures import Failure, FailureKind
from autoloop.core.text import one_line
from autoloop.hosts.acp import json_fields
from autoloop.system.jsonrpc import Json

_NEEDS_LOGIN = -32000
_STATUS = re.compile(r"(?:^|\bHTTP |\berror:? |\bstatus(?: code)?:? )([45]\d\d)\b", re.I)
_ERROR_OPENING = re.compile(r"\W*(?:api |provider |request )?error(?::| [45]\d\d\b)", re.I)
_LONGEST_ERROR = 600
_STOPPED_SHORT = {
    "max_tokens": Failure("The reply or the conversation got too long", code="max_tokens"),
    "refusal": Failure("The model refused to go on", code="refusal"),
    "cancelled": Failure("The agent cancelled its own turn"),
}
NO_REPLY = Failure("The agent ended its turn with no reply")
NEVER_REPLIED = Failure(
    "The agent ended its first turn with no reply, as some do when their key is refused",
    code="authentication",
)


def of_error(error: Json) -> Failure:
    """From a JSON-RPC error, whose code is an HTTP status for some agents."""
    code = error.get("code")
    data = error.get("data")
    details = (
        json_fields.text(data)
        or json_fields.text(data, "details")
        or json_fields.text(data, "message")
    )
    message = re.sub(r"^Internal error\b:? ?", "", json_fields.text(error, "message"))
    words = ": ".join(filter(None, (message, "" if details in message else details)))
    return of_words(
        words or f"The agent failed with error {code}",
        code if isinstance(code, int) and 400 <= code < 600 else None,
        "authentication" if code == _NEEDS_LOGIN else "",
        json.dumps(data) if data else "",
    )


def of_words(words: str, status: int | None = None, code: str = "", data: str = "") -> Failure:
    """The words may be the whole body of the provider's response."""
    message = words
    with suppress(ValueError, RecursionError):
        message = json_fields.text(json.loads(words), "error", "message") or words
    if not status and (named := _STATUS.search(message)):
        status = int(named[1])
        message = message.removeprefix(f"{status} ").replace(f" (HTTP {status})", "")
    return Failure.of_response(one_line(message, 2000), status, code=code, body=f"{words} {data}")


def of_stop(reason: str) -> Failure | None:
    return _STOPPED_SHORT.get(reason)


def is_worded_as_reply(text: str) -> bool:
    """It has a promise or a list's heading, as no message of the agent's program does."""
    return "<promise>" in text or "\n#" in text


def in_reply(reply: str) -> Failure | None:
    """An error in the place of a whole reply. An agent may well write about errors, too."""
    if len(reply) > _LONGEST_ERROR or is_worded_as_reply(reply):
        return None
    failure = of_words(reply.strip()) if _ERROR_OPENING.match(reply) else None
    is_providers = failure and (failure.status or failure.kind is not FailureKind.UNKNOWN)
    return failure if is_providers else None
