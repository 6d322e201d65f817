"""Reads and spells the values of settings. A reader raises ValueError with what it expected."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import fields
from decimal import Decimal
from typing import Any

from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import nearest, one_line

UNLIMITED = "unlimited"
_NO_LIMIT = (UNLIMITED, "inf", "off", "none")
_PLACES = ("panel", "footer", "notices")
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?|\.[0-9]{1,6}"
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# One part of a duration, such as "1.5h" or "30 minutes": its number and its unit.
_PART = lazy_regex(
    rf"({_NUMBER}) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
)


# The keys that each kind of check may have besides its own.
_CHECK_KINDS = {
    "command": ("folder", "equals", "review"),
    "script": ("args", "equals", "review"),
    "file": ("contains", "sha256", "review"),
}
_CHECK_KEYS = [field.name for field in fields(Check)]
_IN_QUOTES = "a command that holds : or begins with [ or { in quotes"


def switch(text: str) -> bool:
    """Reads true or false, in any of their usual spellings."""
    if text.lower() in ("true", "yes", "on", "y"):
        return True
    if text.lower() in ("false", "no", "off", "n"):
        return False
    raise ValueError("true or false")


def whole(text: str, expected: str = "a whole number, 0 or more") -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(expected)
    return int(text)


def limit(text: str) -> int | None:
    """Reads a whole number, or None for no limit."""
    return None if text.lower() in _NO_LIMIT else whole(text, f"a whole number or {UNLIMITED}")


def turns(text: str) -> int | None:
    expected = "a number of turns above 0, or off"
    if text.lower() in _NO_LIMIT:
        return None
    number = whole(text, expected)
    if not number:
        raise ValueError(expected)
    return number


def milliseconds(text: str) -> int:
    return whole(text, "a whole number of milliseconds")


def tokens(text: str) -> int | None:
    """Reads a number such as 500000, 500,000 or 500k, or None for no limit."""
    if text.lower() in _NO_LIMIT:
        return None
    if re.fullmatch(r"[0-9]{1,3}(?:[,_][0-9]{3})+", text):
        text = re.sub("[,_]", "", text)
    match = re.fullmatch(rf"([0-9]{{1,12}})|({_NUMBER})([km])", text.lower())
    scale = {"k": 1000, "m": 1_000_000}
    count = 0
    if match:
        count = int(match[1]) if match[1] else int(Decimal(match[2]) * scale[match[3]])
    if not count:
        raise ValueError(f"a number above 0, such as 500000 or 500k, or {UNLIMITED}")
    return count


def dollars(text: str) -> float | None:
    if text.lower() in _NO_LIMIT:
        return None
    match = re.fullmatch(rf"\$?({_NUMBER})", text)
    if not (match and float(match[1])):
        raise ValueError(f"US dollars above 0, such as 5 or 2.50, or {UNLIMITED}")
    return float(match[1])


def quota(text: str) -> float | None:
    """Reads a percentage, or None for off. A bare 0.8 might mean 80%, so it is refused."""
    if text.lower() in _NO_LIMIT:
        return None
    match = re.fullmatch(rf"({_NUMBER}) ?(%?)", text)
    if not (match and 0 < float(match[1]) <= 100):
        raise ValueError("a percentage above 0 and up to 100, such as 80%, or off")
    number = float(match[1])
    if number <= 1 and not match[2]:
        raise ValueError(f"a percentage with its sign, such as {spell_percent(number * 100)}")
    return number


def spell_percent(value: float | None) -> str:
    return "off" if value is None else f"{spell(float(value))}%"


def seconds(text: str, expected: str = "a time with a unit, such as 30s, 45m or 1h30m") -> int:
    """Reads a duration such as 1h30m, of between a second and ten years."""
    text = text.lower()
    total = sum(Decimal(number) * _UNITS[unit[0]] for number, unit in _PART.findall(text))
    if _PART.sub("", text) or not 1 <= total <= 3650 * _UNITS["d"]:
        raise ValueError(expected)
    return int(total)


def seconds_or_none(text: str) -> int | None:
    if text.lower() in _NO_LIMIT:
        return None
    return seconds(text, f"a time with a unit, such as 45m or 1h30m, or {UNLIMITED}")


def identifier(text: str) -> str:
    """Reads a text for which YAML's null means none."""
    return "" if text.lower() in ("null", "~") else text


def promise(text: str) -> str:
    """Reads the loop's own words for the promise tag, with or without the tag around them."""
    words = " ".join(re.sub(r"(?i)^<promise>|</promise>$", "", identifier(text)).split())
    if words.lower() == "blocked" or "promise>" in words.lower() or len(words) > 200:
        raise ValueError("up to 200 characters other than BLOCKED, such as COMPLETE")
    return words


def permission_mode(text: str) -> str:
    if text.lower() not in ("ask", "deny", "allow"):
        raise ValueError("ask, deny or allow")
    return text.lower()


def commit_mode(text: str) -> str:
    try:
        return "auto" if text.lower() == "auto" else spell_on_off(switch(text))
    except ValueError:
        raise ValueError("on, off or auto") from None


def images(text: str) -> int | None:
    return None if text.lower() in _NO_LIMIT else whole(text, "a whole number, 0 or more, or off")


def places(text: str) -> str:
    """Reads where a loop is displayed, and returns that in a fixed order."""
    words = set(text.lower().replace(",", " ").split())
    if words in ({"none"}, {"off"}):
        return "none"
    if not words or not words <= {*_PLACES, "all"}:
        raise ValueError(f"some of {','.join(_PLACES)}, or all, or none")
    return ",".join(place for place in _PLACES if words & {place, "all"})


def model(text: str) -> str:
    """Reads a model's name. Which names there are is for the host to say."""
    if re.search(r"\s", text):
        raise ValueError("a model, such as provider/model or provider/model#variant")
    return text


def target(text: str) -> float | None:
    if text.lower() in ("", "none", "off"):
        return None
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if math.isfinite(number):
            return number
    raise ValueError("a number, in the unit that the command prints")


def spell_target(value: float | None) -> str:
    return "" if value is None else repr(value).removesuffix(".0")


def fallback(text: object) -> str:
    if not (isinstance(text, str) and re.fullmatch(r"[a-z]+(?::\S+)?", text)):
        raise ValueError("a host, and a model after a colon if you like")
    return text


def reviewer(text: str) -> str:
    """Reads HOST or HOST:MODEL. With none, the agent's own model reviews."""
    return fallback(text) if text else ""


def spell_on_off(value: bool) -> str:
    return "on" if value else "off"


def spell_all(items: tuple[object, ...]) -> str:
    return ", ".join(map(str, items))


def spell(value: object) -> str:
    """Returns a value as it is typed after its flag or key."""
    if value is None:
        return UNLIMITED
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".")
    return str(value).lower() if isinstance(value, bool) else str(value)


def spell_turns(value: int | None) -> str:
    return "off" if value is None else str(value)


def spell_seconds(value: float | None) -> str:
    if value is None:
        return UNLIMITED
    minutes, rest = divmod(round(value), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (rest, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"


def spell_dollars(value: float) -> str:
    return f"${value:.2f}" if value >= 0.1 or not value else f"${value:.4f}"


def read_check(item: object) -> Check:
    """Reads a command, or a mapping in which every value is text or a list of it."""
    if isinstance(item, str):
        return Check(_required_text(item, "a command"))
    if not isinstance(item, dict):
        raise ValueError(_IN_QUOTES)
    given: dict[str, Any] = {key.lower(): value for key, value in item.items()}
    unknown = next((key for key in given if key not in _CHECK_KEYS), None)
    if unknown:
        meant = nearest(unknown, _CHECK_KEYS)
        raise ValueError(meant or f"one of {', '.join(_CHECK_KEYS)} as the key, or {_IN_QUOTES}")
    kinds = [kind for kind in _CHECK_KINDS if kind in given]
    if len(kinds) != 1:
        raise ValueError("exactly one of command, script and file, after a - of its own")
    kind = kinds[0]
    stray = [key for key in given if key != kind and key not in _CHECK_KINDS[kind]]
    if stray:
        raise ValueError(f"no {stray[0]}: a {kind} takes {', '.join(_CHECK_KINDS[kind])}")
    return Check(**{key: _check_value(key, value) for key, value in given.items()})


def read_pin(item: object) -> str:
    return _required_text(item, "a path or a glob, such as tests/**")


def check_as_mapping(check: Check) -> dict[str, Any]:
    """Returns the mapping that `read_check` reads back as this check."""
    blank = Check()
    return {key: value for key, value in vars(check).items() if value != getattr(blank, key)}


def _check_value(key: str, value: object) -> Any:
    if key == "args":
        if not (isinstance(value, list) and all(isinstance(argument, str) for argument in value)):
            raise ValueError("args as a list, such as [--strict, out.txt]")
        return tuple(value)
    if not isinstance(value, str):
        raise ValueError(f"one value after {key}, in quotes if it begins with [ or {{")
    if key == "review":
        return switch(value.strip())
    if key == "folder":
        return _check_folder(value)
    if key == "sha256":
        value = value.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", value):
            raise ValueError(f"64 hex digits after sha256, not {one_line(value, 20) or 'none'}")
    if key == "contains" and not value:
        raise ValueError("the text to look for after contains")
    return _required_text(value, f"a value after {key}") if key in _CHECK_KINDS else value


def _check_folder(value: str) -> str:
    path = _required_text(value, "a path after folder")
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or re.match(r"[/\\]|[A-Za-z]:[/\\]", path):
        raise ValueError("a folder inside the project, from its root, such as packages/web")
    return "/".join(names)


def _required_text(item: object, expected: str) -> str:
    if not (isinstance(item, str) and item.strip()) or "\0" in item:
        raise ValueError(expected)
    return item.strip()
