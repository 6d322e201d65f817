"""A new loop's options: its flags, over its session's settings, over the config files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autoloop.core.errors import UsageError
from autoloop.core.settings import OPTIONS, Source
from autoloop.loop.commands import config
from autoloop.loop.commands.config import Defaults
from autoloop.loop.database import Database


def for_new_loop(
    root: Path, database: Database, session: str, flags: Mapping[str, Any]
) -> Defaults:
    chosen = config.load(root)
    chosen.override(database.session_settings(session), Source.SESSION)
    chosen.override(dict(flags), Source.LOOP)
    return settled(chosen, sets_limit=True)


def refuse_clashes(values: Mapping[str, Any]) -> None:
    if values["forever"] and values["ralph"]:
        raise UsageError("--forever keeps the guards and --ralph lifts them. Choose one.")
    if values["until_green"] and (values["forever"] or values["ralph"]):
        raise UsageError("--until-green ends a loop, which --forever and --ralph rule out.")
    if values["plan"] and (values["forever"] or values["ralph"] or values["until_green"]):
        raise UsageError(
            "A plan's task ends on a claim. Leave out --forever, --ralph and --until-green."
        )
    if values["minimize"] and values["maximize"]:
        raise UsageError("A loop has one score. Choose --minimize or --maximize.")
    others = [name for name in ("plan", "forever", "ralph", "until_green", "judge") if values[name]]
    has_score = values["minimize"] or values["maximize"]
    if has_score and others:
        flag = OPTIONS[others[0]].flags[0]
        raise UsageError(f"With a score, the number alone decides. Leave out {flag}.")
    if values["target"] is not None and not has_score:
        raise UsageError('--target is for a score. Add --minimize "CMD" or --maximize "CMD".')
    if values["only"] and not values["plan"]:
        raise UsageError("--only names a task of a plan. Add --plan FILE.")
    if values["commit"] == "on" and (values["forever"] or values["ralph"]):
        raise UsageError(
            "--commit on commits when the loop is done, which --forever and --ralph rule out."
        )
    if values["until_green"] and not values["checks"]:
        raise UsageError('--until-green needs something to pass. Add --check "CMD".')


def settled(chosen: Defaults, *, sets_limit: bool) -> Defaults:
    values = chosen.values
    sources = chosen.sources
    limit = "max_iterations"
    refuse_clashes(values)
    if sets_limit and sources[limit] == Source.DEFAULT:
        values[limit] = None if values["forever"] else OPTIONS[limit].default
    # In a config file it only says which model judges when one is asked for.
    names_judge = values["judge_model"] and sources["judge_model"] in (Source.LOOP, Source.SESSION)
    if names_judge and sources["judge"] not in (Source.LOOP, Source.SESSION):
        chosen.override({"judge": True}, Source(sources["judge_model"]))
    return chosen
