"""Finds out whether a turn has failed. No stop reason says so, and `end_turn` is no success."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from autoloop.core.failures import Failure, FailureKind
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import one_line
from autoloop.hosts.acp import json_fields
from autoloop.system.jsonrpc import Json

# The protocol's error code for an agent that is not logged in.
_NEEDS_LOGIN = -32000
# An HTTP status in words: "429 ...", "HTTP 429", "error: 429" or "status code 429".
_STATUS = lazy_regex(r"(?:^|\bHTTP |\berror:? |\bstatus(?: code)?:? )([45]\d\d)\b", re.I)
# The start of a text such as "Error: ..." or "API error 500".
_ERROR_OPENING = lazy_regex(r"\W*(?:api |provider |request )?error(?::| [45]\d\d\b)", re.I)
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
    """Reads a JSON-RPC error, whose code is an HTTP status for some agents."""
    code = error.get("code")
    data = error.get("data")
    details = (
        json_fields.text(data)
        or json_fields.text(data, "details")
        or json_fields.text(data, "message")
    )
    words = re.sub(r"^Internal error\b:? ?", "", json_fields.text(error, "message"))
    if details not in words:
        words = f"{words}: {details}" if words else details
    return of_words(
        words or f"The agent failed with error {code}",
        status=code if isinstance(code, int) and 400 <= code < 600 else None,
        code="authentication" if code == _NEEDS_LOGIN else "",
        data=json.dumps(data) if data else "",
    )


def of_words(words: str, status: int | None = None, code: str = "", data: str = "") -> Failure:
    """Reads an error's words, which may be the whole body of the provider's response."""
    message = words
    with suppress(ValueError, RecursionError):
        message = json_fields.text(json.loads(words), "error", "message") or words
    named = _STATUS.search(message)
    if named and not status:
        status = int(named[1])
        message = message.removeprefix(f"{status} ").replace(f" (HTTP {status})", "")
    return Failure.of_response(one_line(message, 2000), status, code=code, body=f"{words} {data}")


def of_stop(reason: str) -> Failure | None:
    """Returns the failure that a stop reason stands for, if it stands for one."""
    return _STOPPED_SHORT.get(reason)


def is_worded_as_reply(text: str) -> bool:
    """Whether the text has a promise or a heading, which only the model would write."""
    return "<promise>" in text or "\n#" in text


def in_reply(reply: str) -> Failure | None:
    """Returns the provider's error, if that stands in the place of the whole reply.

    An agent may well write about errors too, so it has to be short and of a known kind.
    """
    if len(reply) > _LONGEST_ERROR or is_worded_as_reply(reply) or not _ERROR_OPENING.match(reply):
        return None
    failure = of_words(reply.strip())
    is_providers = failure.status or failure.kind is not FailureKind.UNKNOWN
    return failure if is_providers else None
