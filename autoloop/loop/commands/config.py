"""Defaults from the person's TOML file and the project's."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autoloop.core import values
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import NAMES, OPTIONS, Source, letters, refuse_clashes
from autoloop.core.text import nearest, one_line
from autoloop.loop.database import Database
from autoloop.system import folders
from autoloop.workspace.project import STATE_FOLDER

PROJECT_FILE = f"{STATE_FOLDER}/autoloop.toml"
_HOST = "host"
_MAX_BYTES = 64 * 1024


@dataclass
class ChosenOptions:
    """A value for every option, by the name of its Loop field."""

    values: dict[str, Any]
    sources: dict[str, str]
    # What the project's file asked for and may not have.
    warnings: list[str] = field(default_factory=list)

    def override(self, chosen: dict[str, Any], source: Source) -> None:
        self.values |= chosen
        self.sources |= dict.fromkeys(chosen, source.value)


def user_file() -> Path:
    return folders.base("CONFIG") / "autoloop" / "config.toml"


def load(root: Path) -> ChosenOptions:
    defaults = ChosenOptions({}, {})
    defaults.override({name: setting.default for name, setting in OPTIONS.items()}, Source.DEFAULT)
    defaults.override(of_user(), Source.USER)
    # A project's file may have been cloned, so it can only tighten.
    for name, value in _read(root / PROJECT_FILE).items():
        setting = OPTIONS[name]
        if setting.locked:
            refusal = "set a command or a permission, or say what proves a task"
        elif setting.loosens(value, defaults.values[name]):
            refusal = "loosen a limit"
        else:
            defaults.override({name: value}, Source.PROJECT)
            continue
        warning = f"Ignored {setting.name} in {PROJECT_FILE}, which can't {refusal}."
        defaults.warnings.append(warning)
    return defaults


def of_user() -> dict[str, Any]:
    return _read(user_file())


def host() -> str:
    """The host for `autoloop run`. It is no setting of a loop, and only the person's to choose."""
    return str(_table(user_file()).get(_HOST, ""))


def _table(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > _MAX_BYTES:
        raise AutoloopError(f"{path} is over 64 KiB. Shorten it.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise AutoloopError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = 'Each line reads like max = 50, ralph = true or duration = "2h".'
        raise AutoloopError(f"{path}: {error}. {hint}") from None


def _read(path: Path) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for key, value in _table(path).items():
        if key == _HOST and path == user_file():
            continue
        name = one_line(key, 40)
        setting = NAMES.get(letters(key))
        if not setting:
            near = NAMES.get(nearest(letters(key), NAMES) or "")
            known = near.name if near else ", ".join(option.name for option in OPTIONS.values())
            raise AutoloopError(f"{path}: {name} is not a setting. Write: {known}.")
        if setting.field in chosen:
            raise AutoloopError(f"{path}: {name} is set twice. Delete one.")
        try:
            if setting.repeats:
                items = value if isinstance(value, list) else [value]
                chosen[setting.field] = tuple(map(setting.parse, items))
            elif isinstance(value, str | int | float):
                chosen[setting.field] = setting.parse(values.spell(value).strip())
            else:
                raise ValueError("one value")
        except ValueError as expected:
            found = one_line(str(value), 40)
            raise AutoloopError(f'{path}: {name} is "{found}". Write {expected}.') from None
    return chosen


def for_new_loop(
    root: Path, database: Database, session: str, flags: Mapping[str, Any]
) -> ChosenOptions:
    chosen = load(root)
    chosen.override(database.session_settings(session), Source.SESSION)
    chosen.override(dict(flags), Source.LOOP)
    return settled(chosen, sets_limit=True)


def settled(chosen: ChosenOptions, *, sets_limit: bool) -> ChosenOptions:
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
