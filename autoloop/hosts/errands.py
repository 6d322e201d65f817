"""Has a host show the notices, and make the interrupts, that the record holds for it."""

from __future__ import annotations

import logging

from autoloop.controller.loops import Loops
from autoloop.hosts import Host, HostError, Screen
from autoloop.store.entry import Seat
from autoloop.store.record import ErrandKind

_log = logging.getLogger(__name__)


async def run_errands(
    loops: Loops,
    host: Host,
    seat: Seat,
    session: str,
    kinds: tuple[ErrandKind, ...] = ("interrupt", "toast", "tick", "line"),
    screen: Screen | None = None,
) -> bool:
    """True if a toast was shown."""
    record, has_toasted = loops.record, False
    for errand in record.errands(loops.root):
        if errand.session != session or errand.kind not in kinds:
            continue
        if not (entry := record.entry(errand.loop)).seat.is_same(seat):
            if entry.ended and not entry.seat.host.is_alive():
                record.take_errand(errand)  # no host will ever come for it
            continue
        try:
            if errand.kind == "line" and not await host.can_write_line(session):
                continue
            if not record.take_errand(errand):
                continue
            if errand.kind == "interrupt":
                await host.interrupt(session)
            elif errand.kind == "line":
                await host.write_line(session, errand.notice)
            elif errand.kind == "toast" or not (screen and screen.replaces_notices(entry)):
                await host.toast(session, errand.notice)
                has_toasted = True
        except HostError as error:  # as when the session has been deleted
            record.take_errand(errand)
            _log.warning("no %s in %s: %s", errand.kind, session, error)
    return has_toasted
