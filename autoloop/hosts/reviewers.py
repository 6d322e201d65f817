"""Has a review done in a new process of a host: the loop's own, or the one that the person named.

Each host's folder has a module `reviewer`, whose `review(spec, request)` returns the last reply.
The reviewer runs under the person's rules for that host. Nobody is there to answer it, so what
those rules would ask about is refused, unless `--permissions allow` covers it.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace

from autoloop.core.budget import Usage
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.hook.gate import REVIEW_VARIABLE
from autoloop.hosts import catalog, confinement, prices
from autoloop.hosts.catalog import HOSTS
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.loop.state.usage import host_and_model
from autoloop.system import command
from autoloop.system.jsonrpc import Json
from autoloop.system.process import having, kill_all, stop_all, tree_of

_LONGEST_LINE = 64 * 1024**2


@dataclass(frozen=True)
class ReviewerSpec:
    """How to start a reviewer. What is empty is left to the person's config."""

    host: str
    command: Sequence[str]
    # MODEL[#EFFORT], and the agent or the mode, as the host spells them.
    model: str = ""
    agent: str = ""
    # What it takes over from the loop's session: flags, variables and Claude Code's settings.
    flags: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    settings: Json = field(default_factory=dict)


async def review(own: ReviewerSpec, request: ReviewRequest) -> str:
    """Has the request's choice review. `own` starts one like the loop's own session."""
    host, model = host_and_model(request.choice)
    if host in ("", own.host):
        spec = replace(own, model=model or own.model)
    elif host in catalog.named():
        spec = ReviewerSpec(host, [HOSTS[host].program(), *HOSTS[host].acp_words], model)
    else:
        raise UsageError(f"There is no host {host}. Write HOST or HOST:MODEL, as for --host.")
    said: str = await HOSTS[spec.host].module("reviewer").review(spec, request)
    return said


def variables_for(spec: ReviewerSpec, request: ReviewRequest, mark: str) -> dict[str, str]:
    """Returns what differs in a reviewer's environment. It is marked as a check's is."""
    return {**spec.variables, **request.variables, REVIEW_VARIABLE: "1", command.MARK: mark}


def priced(usage: Usage, model: str, request: ReviewRequest) -> Usage:
    """Adds a cost from the price list, if a cost budget needs one and the host gave none."""
    if usage.cost or request.dollars_left is None or not model:
        return usage
    return prices.priced_together(usage, model.partition("#")[0])


async def run_once(
    spec: ReviewerSpec,
    words: Sequence[str],
    request: ReviewRequest,
    take: Callable[[Json], None],
    has_result: Callable[[], bool] = lambda: False,
) -> Failure:
    """Runs the host's program on the prompt, and gives `take` each line of JSON that it prints.

    Once `has_result` says so, the program is killed, not waited for. Returns what to
    report should its lines have no result. Nothing of it is left running.
    """
    title = HOSTS[spec.host].title
    mark = command.new_mark(request.token)
    pipes: Json = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    try:
        process = await asyncio.create_subprocess_exec(
            *confinement.confined(spec.host, [*spec.command, *words], request.folder),
            cwd=request.folder,
            env=os.environ | variables_for(spec, request, mark),
            limit=_LONGEST_LINE,
            **pipes,
        )
    except OSError as error:  # as in the middle of an upgrade
        cause = f"{title} can't be started: {error.strerror}"
        raise HostError(Failure(cause, is_passing=True)) from None
    # `communicate` would read standard output too, and give it only at the end.
    output = process.stdout
    process.stdout = None
    rest = asyncio.create_task(process.communicate(request.prompt.encode(errors="replace")))
    try:
        while output and not has_result() and (line := await output.readline()):
            if line.startswith(b"{"):
                with suppress(ValueError):
                    take(json.loads(line))
        if has_result():
            kill_all(tree_of(process.pid))
        else:
            await asyncio.shield(rest)
    finally:
        family = tree_of(process.pid) if process.returncode is None else []
        await asyncio.to_thread(lambda: stop_all(family + having(command.MARK, mark.__eq__)))
        _, errors = await rest
    said = one_line(errors[-300:].decode(errors="replace"), 300)
    return Failure(f"{title} exited {process.returncode}: {said}")
