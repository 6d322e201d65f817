"""Changes the model of a loop in a host that the person has opened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.loop.controller import Controller
from autoloop.loop.driver.host import ChangesModel, Host, HostError
from autoloop.loop.state.models import host_and_model
from autoloop.system import alarm


async def switch(controller: Controller, host: Host, loop: int) -> bool:
    """False under `autoloop run`, which starts another host for that."""
    state = controller.loops.database.state(loop)
    if state.owner.runner or not isinstance(host, ChangesModel):
        alarm.send()
        return False
    model = host_and_model(state.models.wanted or "")[1] or state.terms.run_model
    try:
        controller.fallbacks.switched(loop, await host.use_model(state.loop.session, model))
    except (AutoloopError, HostError) as error:
        controller.fallbacks.failed(loop, str(error))
    return True


def out_of_reach(
    host: Host, kind: str, options: Mapping[str, Any], typed: Mapping[str, Any]
) -> str:
    """Refuses a fallback that was typed and can't be used here. Names those from a config file."""
    named = ((one, *host_and_model(one)) for one in options.get("fallbacks", ()))
    can_change = isinstance(host, ChangesModel)
    beyond = [one for one, name, model in named if not (can_change and model and name == kind)]
    if not beyond:
        return ""
    can = f"only a fallback such as {kind}:MODEL" if can_change else "no fallback"
    text = f"In {host.traits.title} itself {can} works, so {', '.join(beyond)} needs autoloop run."
    if "fallbacks" in typed:
        raise UsageError(text)
    return text
