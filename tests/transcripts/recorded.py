"""Reads a recorded transcript as its host's adapter would."""

import json
from pathlib import Path

from autoloop.hosts.claude import transcript as claude
from autoloop.hosts.codex import transcript as codex
from autoloop.hosts.hooks import transcript as hooks
from autoloop.hosts.opencode import transcript_v1, transcript_v2

FOLDER = Path(__file__).parent
OPENCODE = ("v1", "v2")
HOOK_HOSTS = ("claude", "codex")
HOSTS = (*OPENCODE, *HOOK_HOSTS)
# When the scripted usage limit ends: noon UTC on 1 January 2100.
RESETS_AT = 4_102_488_000
# The characters sent to the model, which OpenCode's adapter knows and its transcript does not.
REQUEST_SIZE = 4000


def path_of(host, name):
    return FOLDER / host / f"{name}.jsonl"


def rows(host, name):
    return rows_in(path_of(host, name))


def rows_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def tail(host, path, offset=0):
    return hooks.Tail(path, claude.facts if host == "claude" else codex.facts, offset)


def facts(host, name, kind=object):
    found = (item.fact for item in tail(host, path_of(host, name)).read())
    return [fact for fact in found if isinstance(fact, kind)]


def turn(host, name):
    (only,) = turns(host, name)
    return only


def turns(host, name):
    return turns_in(host, path_of(host, name))


def turns_in(host, path):
    """What follows each of the loop's messages, or all of it if there was no loop."""
    if host in HOOK_HOSTS:
        parts = _split(tail(host, path).read(), lambda item: isinstance(item.fact, hooks.Delivered))
        return [hooks.turn_of(items, lambda used: used.usage) for _, items in parts]
    messages = rows_in(path)
    if host == "v1":
        parts = _split(transcript_v1.work_in(messages), _is_from_loop)
        return [transcript_v1.turn_of(sent, rest, None, REQUEST_SIZE) for sent, rest in parts]
    # A loop opens with its rules and then the task, as a message of the person's.
    opening = next(message for message in messages if message["type"] == "user")
    messages = messages[messages.index(opening) :]
    parts = _split(messages, lambda message: message is opening or _is_from_loop(message))
    return [transcript_v2.turn_of(rest, REQUEST_SIZE) for _, rest in parts]


def _is_from_loop(message):
    parts = message.get("parts", [message])
    return not message.get("metadata") and any(
        part.get("text", "").startswith("[autoloop]") for part in parts
    )


def _split(things, is_start):
    starts = [at for at, thing in enumerate(things) if is_start(thing)] or [0]
    ends = [*starts[1:], None]
    return [(things[at], things[at + 1 : end]) for at, end in zip(starts, ends, strict=True)]
