"""Says on which hosts a scenario runs: `@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)`.

It runs on the first ones in every full run. It holds on the `on_demand` ones too, but there it
adds too little to the other cases for its time, so it runs only when its file is named.
A case of a parametrized scenario may have fewer hosts: `pytest.param("a", marks=on(CLAUDE))`.
It still runs on demand on the scenario's others, unless it names its own `on_demand` hosts.
A variant whose sibling runs in every full run may be left out of it: `variant_on_demand("b")`.
A scenario that names no host runs on both versions of OpenCode.
"""

import pytest

MEMORY = "memory"
STAND_IN = "stand-in"
V1 = 1
V2 = 2
CLAUDE = "claude"
CODEX = "codex"
MADE_UP = (MEMORY, STAND_IN)
OPENCODE = (V1, V2)
HOOK_HOSTS = (CLAUDE, CODEX)
EVERY_HOST = (*OPENCODE, *HOOK_HOSTS)


def on(host, *more_hosts, on_demand=()):
    return pytest.mark.on(hosts=(host, *more_hosts), on_demand=on_demand)


def variant_on_demand(*values):
    return pytest.param(*values, marks=pytest.mark.on_demand)


def parametrize_by_host(metafunc):
    """Makes a case for each host of a scenario, unless it has a `host` parameter of its own."""
    for mark in metafunc.definition.iter_markers("parametrize"):
        if "host" in mark.args[0]:
            return
    mark = metafunc.definition.get_closest_marker("on") or on(*OPENCODE)
    hosts = dict.fromkeys((*mark.kwargs["hosts"], *mark.kwargs["on_demand"]))
    names = [f"v{host}" if host in OPENCODE else host for host in hosts]
    metafunc.parametrize("host", hosts, ids=names)


def host_of(item):
    """The host of a case, or None if it has none."""
    return item.callspec.params.get("host") if hasattr(item, "callspec") else None


def is_meant_for_its_host(item):
    """Is False for a case that names all of its hosts, on another host of its scenario."""
    marks = [mark for mark in item.own_markers if mark.name == "on"]
    if len(marks) < 2 or not marks[-1].kwargs["on_demand"]:
        return True
    return host_of(item) in (*marks[-1].kwargs["hosts"], *marks[-1].kwargs["on_demand"])


def is_on_demand(item):
    # A case's own mark comes after its function's.
    marks = [mark for mark in item.own_markers if mark.name == "on"]
    if not marks or host_of(item) not in (*MADE_UP, *EVERY_HOST):
        return False
    return host_of(item) not in marks[-1].kwargs["hosts"]
