"""Codex's own sandbox, which holds inside that of `--sandbox`.

It is given the package caches as further folders to work in. Codex adds those to the person's
writable roots, and opens none where it is read-only. All else that it refuses is the person's to
change, so the start names it.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from autoloop.core.text import names
from autoloop.hosts.codex import install
from autoloop.hosts.codex.app_server import AppServer
from autoloop.system import sandbox
from autoloop.system.jsonrpc import Json


def caches() -> list[str]:
    """Returns the package caches that this run's sandbox opens. With no sandbox there are none."""
    current = sandbox.current()
    return current.caches if current else []


def thread_choices(directory: Path) -> Json:
    """Returns what a thread that works in this folder is started or resumed with."""
    roots = {"runtimeWorkspaceRoots": [str(directory), *caches()]} if caches() else {}
    return {"cwd": str(directory), **roots}


def limits(server: AppServer, thread: Json) -> str:
    """Says what a thread that has been opened is refused, of all that autoloop's sandbox allows.

    Only a thread tells that, since it depends on trust and on several layers of settings.
    """
    current = sandbox.current()
    if not current:
        return ""
    config = server.call("config/read", cwd=thread["cwd"])["config"]
    profile = config.get("default_permissions") or ""
    return worded(thread["sandbox"], [*current.caches, *current.added], profile)


def worded(policy: Json, paths: Sequence[str], profile: str) -> str:
    """Says what a thread's policy refuses of the network and of writes to `paths`, with the fix.

    `profile` names the person's permission profile, which outranks the settings of the sandbox.
    """
    if policy["type"] not in ("readOnly", "workspaceWrite"):
        return ""
    roots = policy.get("writableRoots", ())
    closed = [path for path in paths if not any(map(Path(path).is_relative_to, roots))]
    refused = []
    settings = []
    if policy["type"] == "readOnly":
        refused.append("write any file")
        settings.append('sandbox_mode = "workspace-write" at the top')
    elif closed:
        refused.append(f"write to {names(closed)}")
        settings.append("those paths as writable_roots under [sandbox_workspace_write]")
    if not policy.get("networkAccess"):
        refused.append("reach the network, as to download a package")
        settings.append("network_access = true under [sandbox_workspace_write]")
    if not refused:
        return ""
    file = install.user_folder() / "config.toml"
    fix = f"write {' and '.join(settings)} in {file}"
    if profile:
        fix = f"change the permission profile {profile} in {file}"
    return (
        f"Codex's own sandbox holds too, so the agent's commands can't {' or '.join(refused)}. "
        f"To allow that, {fix}"
    )
