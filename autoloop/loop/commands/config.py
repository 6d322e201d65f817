"""Chooses a loop's options.

Each of these overrides those before it: the defaults, the person's TOML file, the project's TOML
file, the session's settings, and the flags.
"""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from autoloop.core import values
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.settings import NAMES, OPTIONS, Setting, Source, letters, refuse_clashes
from autoloop.core.text import nearest, one_line
from autoloop.loop.database import Database
from autoloop.system import folders
from autoloop.workspace.project import STATE_FOLDER

PROJECT_FILE = f"{STATE_FOLDER}/autoloop.toml"
_HOST = "host"
SANDBOX_PATHS = "sandbox-paths"
_MAX_BYTES = 64 * 1024


@dataclass
class ChosenOptions:
    """A value for every option, and where it is from, both by the name of its Loop field."""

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
    """Returns the options that the defaults and the two files give."""
    defaults = {name: setting.default for name, setting in OPTIONS.items()}
    chosen = ChosenOptions({}, {})
    chosen.override(defaults, Source.DEFAULT)
    chosen.override(of_user(), Source.USER)
    # A project's file may have been cloned, so it can only tighten.
    for name, value in _options_in(root / PROJECT_FILE).items():
        setting = OPTIONS[name]
        if setting.locked:
            refusal = "set a command or a permission, or say what proves a task"
        elif setting.loosens(value, chosen.values[name]):
            refusal = "loosen a limit"
        else:
            chosen.override({name: value}, Source.PROJECT)
            continue
        chosen.warnings.append(f"Ignored {setting.name} in {PROJECT_FILE}, which can't {refusal}.")
    return chosen


def for_new_loop(
    root: Path, database: Database, session: str, flags: Mapping[str, Any]
) -> ChosenOptions:
    """Returns the options of a loop that is started in this session with these flags."""
    chosen = load(root)
    chosen.override(database.session_settings(session), Source.SESSION)
    chosen.override(dict(flags), Source.LOOP)
    return settled(chosen, sets_limit=True)


def settled(chosen: ChosenOptions, *, sets_limit: bool) -> ChosenOptions:
    """Refuses options that clash, and sets those that follow from others.

    With `sets_limit`, an iteration limit that nobody has chosen follows from `--forever`.
    """
    if sets_limit and chosen.sources["max_iterations"] == Source.DEFAULT:
        usual = OPTIONS["max_iterations"].default
        chosen.values["max_iterations"] = None if chosen.values["forever"] else usual
    # To type a model asks for a judge or a review. In a file it only says who would do that.
    typed = (Source.LOOP, Source.SESSION)
    for switch, model in (("judge", "judge_model"), ("review", "review_model")):
        model_source = chosen.sources[model]
        is_model_typed = chosen.values[model] and model_source in typed
        if is_model_typed and chosen.sources[switch] not in typed:
            chosen.override({switch: True}, Source(model_source))
    refuse_clashes(chosen.values)
    return chosen


def of_user() -> dict[str, Any]:
    """Returns the options that the person's file sets."""
    return _options_in(user_file())


def host() -> str:
    """Returns the host for `autoloop run`. It is no loop's option, and the person's to choose."""
    return str(_read_toml(user_file()).get(_HOST, ""))


def sandbox_paths() -> list[str]:
    """Returns the paths that the person has opened in every sandbox, with their links followed."""
    given = _read_toml(user_file()).get(SANDBOX_PATHS, [])
    paths = []
    for item in given if isinstance(given, list) else [given]:
        path = os.path.expanduser(str(item))  # noqa: PTH111 (Path's raises for an unknown user)
        found = f'{user_file()}: {SANDBOX_PATHS} has "{one_line(str(item), 200)}"'
        if not Path(path).is_absolute():
            raise AutoloopError(f'{found}. Write whole paths, as in ["~/.aws", "/srv/data"].')
        if not Path(path).exists():
            raise AutoloopError(f"{found}, which is not there. Make it, or take it out.")
        paths.append(os.path.realpath(path))
    return paths


def _read_toml(path: Path) -> dict[str, Any]:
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


def _options_in(path: Path) -> dict[str, Any]:
    """Returns the options that a file sets, by the names of their Loop fields."""
    options: dict[str, Any] = {}
    for key, value in _read_toml(path).items():
        if key in (_HOST, SANDBOX_PATHS) and path == user_file():
            continue
        name = one_line(key, 40)
        setting = NAMES.get(letters(key))
        if not setting:
            raise AutoloopError(f"{path}: {name} is not a setting. Write: {_names_for(key)}.")
        if setting.field in options:
            raise AutoloopError(f"{path}: {name} is set twice. Delete one.")
        try:
            options[setting.field] = _parse_value(setting, value)
        except ValueError as expected:
            found = one_line(str(value), 40)
            raise AutoloopError(f'{path}: {name} is "{found}". Write {expected}.') from None
    return options


def _names_for(unknown_key: str) -> str:
    """Names the setting that may have been meant, or else all of them."""
    if nearest(letters(unknown_key), [letters(SANDBOX_PATHS)]) and "path" in unknown_key.lower():
        return f"{SANDBOX_PATHS}, in your own config"
    near = nearest(letters(unknown_key), NAMES)
    if near:
        return NAMES[near].name
    return ", ".join(setting.name for setting in OPTIONS.values())


def _parse_value(setting: Setting, value: Any) -> Any:
    """Reads a TOML value, or raises a ValueError that says what is expected."""
    if setting.repeats:
        items = value if isinstance(value, list) else [value]
        return tuple(setting.parse(item) for item in items)
    if not isinstance(value, str | int | float):
        raise ValueError("one value")
    return setting.parse(values.spell(value).strip())
