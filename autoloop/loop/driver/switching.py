"""Changes the model of a loop in a host that the person has opened."""

from __future__ import annotations

from autoloop.core.errors import AutoloopError
from autoloop.loop.controller import Controller
from autoloop.loop.driver.host import ChangesModel, Host, HostError
from autoloop.loop.state.usage import host_and_model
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
