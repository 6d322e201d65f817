"""Chooses the way to log an agent in that needs no person: a key in the environment."""

from __future__ import annotations

import re
from collections.abc import Mapping

from autoloop.hosts.acp import wire
from autoloop.system.jsonrpc import Json

_NAMES_A_KEY = re.compile(r"api[-_]?key", re.I)


def method_with_key(hello: Json, environment: Mapping[str, str]) -> str:
    """The id of a method, from the answer to `initialize`, whose key is in the environment.

    Empty if there is none. Any other method may open a browser, or wait for somebody.
    """
    agent = wire.text(hello, "agentInfo", "name")
    for method in wire.parts(hello, "authMethods"):
        if _has_key(method, agent, environment):
            return wire.text(method, "id")
    return ""


def _has_key(method: Json, agent: str, environment: Mapping[str, str]) -> bool:
    kind = wire.text(method, "type") or "agent"
    if kind == "env_var":
        needed = [one for one in wire.parts(method, "vars") if not one.get("optional")]
        return bool(needed) and all(environment.get(wire.text(one, "name")) for one in needed)
    name = wire.text(method, "id")
    takes_key = wire.offers(method, "_meta", "api-key") or _NAMES_A_KEY.search(name)
    if kind != "agent" or not takes_key:
        return False
    # Such a method names no variable. The custom is the provider's or the agent's own name.
    provider = wire.text(method, "_meta", "api-key", "provider")
    words = re.findall(r"[A-Z0-9]+", f"{provider} {name} {agent}".upper())
    return any(environment.get(f"{word}_API_KEY") for word in words)
