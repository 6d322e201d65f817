"""Keeps the values of secret-looking environment variables out of text. Each becomes `[$NAME]`."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|WEBHOOK|COOKIE)(?![A-Z])"
    r"|(?<![A-Z])(?:(?:ACCESS|SECRET|PRIVATE)?KEYS?|PASS|PAT|AUTH(?:ORIZATION)?|DSN|BEARER)(?![A-Z])"
    r"|_PWD?$",
    re.I,
)
# These only say where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(
    r"^GIT_CONFIG_KEY|_(?:FILE|PATH|DIR|SOCK|NAME|TYPE|MODE|METHOD|HOST|USER(?:NAME)?|PROVIDER"
    r"|BACKEND|HELPER|TTL(?:_MS)?|LIMIT|TIMEOUT|DOMAIN)$",
    re.I,
)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:([^@\s]+)@")
# Stock passwords hide nothing, and masking them would garble ordinary sentences.
_ORDINARY = re.compile(
    r"password|postgres(?:ql)?|mariadb|secret|example|changeme|testing|develop(?:ment)?|default"
    r"|(?:dis|en)abled|required|placeholder",
    re.I,
)
_SHORTEST = 6
# Of a secret that was cut short or wrapped, a piece this long is masked too.
_PIECE = 8
_CUTS = ("…", "...", "\n")

# The variables of a host that keeps some from this process.
_also: dict[str, str] = {}


def know(environment: Mapping[str, str]) -> None:
    _also.update(environment)


def masked(value: T) -> T:
    """Text, or whatever holds text: a tuple, a list, a dict's values, a dataclass."""
    result: T = _walk(value, secrets) if (secrets := _secrets()) else value
    return result


def _secrets() -> dict[str, str]:
    return _secrets_among(tuple((_also | dict(os.environ)).items()))


@lru_cache(maxsize=1)
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Each form in which one may be printed, the longest first, with its variable's name."""
    found = {
        form: name
        for name, value in variables
        for secret in _secrets_in(name, value.strip())
        if len(secret) >= _SHORTEST and not _ORDINARY.fullmatch(secret)
        for form in _forms(secret)
    }
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def _secrets_in(name: str, value: str) -> Iterator[str]:
    for password in _PASSWORD_IN_URL.findall(value):
        yield from (password, unquote(password))
    if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
        yield value
        yield re.sub(r"(?i)^(?:bearer|basic|token) +", "", value)
        # The lines of a key in PEM form, which may be printed indented.
        yield from (line.strip() for line in value.splitlines()[1:] if len(line) > 4 * _PIECE)


def _forms(secret: str) -> Iterator[str]:
    data = os.fsencode(secret)
    yield from (secret, json.dumps(secret)[1:-1], quote(data, safe=""))
    # Without the last group, which depends on whether a newline was encoded with it.
    yield base64.b64encode(data[: len(data) // 3 * 3]).decode()


def _walk(value: Any, secrets: Mapping[str, str]) -> Any:
    if type(value) is str:
        return _mask(value, secrets) if len(value) >= _SHORTEST else value
    if isinstance(value, dict):
        return {key: _walk(item, secrets) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_walk(item, secrets) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: _walk(getattr(value, field.name), secrets) for field in fields(value)}
        return replace(value, **parts)
    return value


def _mask(text: str, secrets: Mapping[str, str]) -> str:
    for secret, name in secrets.items():
        text = text.replace(secret, f"[${name}]")
    for cut in (cut for cut in _CUTS if cut in text):
        parts = text.split(cut)
        for secret, name in secrets.items():
            if secret[:_PIECE] in text or secret[-_PIECE:] in text:
                parts = [_mask_ends(part, secret, f"[${name}]") for part in parts]
        text = cut.join(parts)
    return text


def _mask_ends(part: str, secret: str, mask: str) -> str:
    """Where the text between two cuts ends with the secret's start, or starts with its end."""
    start = part.rfind(secret[:_PIECE])
    if start >= 0 and secret.startswith(part[start:]):
        part = part[:start] + mask
    end = part.find(secret[-_PIECE:])
    if end >= 0 and secret.endswith(part[: end + _PIECE]):
        part = mask + part[end + _PIECE :]
    return part
