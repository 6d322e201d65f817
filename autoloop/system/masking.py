"""Keeps the values of secret-looking variables out of text. Each becomes `[$NAME]`.

A short value that reads like words is masked only where it stands alone, and a cut-off piece that
reads like words not at all. A task or command with a secret typed in it is stored as typed, so that
it still works, and masked where it is shown or sent.
"""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from autoloop.core.lazy import lazy_regex
from autoloop.core.message import Message, edit_prose

T = TypeVar("T")

# The name of a variable or a setting that holds a secret, such as GITHUB_TOKEN or DB_PASS.
_SECRET_NAME = lazy_regex(
    r"(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AP?IKEY|WEBHOOK|COOKIE)(?![A-Z])"
    r"|(?<![A-Z])(?:(?:ACCESS|SECRET|PRIVATE|ACCOUNT)?KEYS?|(?:SSH|DB|PG|SMTP|STORE|KEY)?PASS|PAT"
    r"|AUTH(?:ORIZATION)?|DSN|BEARER|CREDS|MNEMONIC)(?![A-Z])|_PWD?$|^(?:BW|OP)_SESSION",
    re.I,
)
# Names that only say where a secret is or how it is used, such as TOKEN_FILE.
_ABOUT_A_SECRET = lazy_regex(
    r"^GIT_CONFIG_KEY|_(?:FILE|PATH|DIR|SOCK|NAME|TYPE|MODE|METHOD|HOST|USER(?:NAME)?|PROVIDER"
    r"|BACKEND|HELPER|TTL(?:_MS)?|LIMIT|TIMEOUT|DOMAIN|SESSION_ID|(?:PROJECT|CACHE)_KEY)$",
    re.I,
)
# The user, the password and the first part of the path in `://user:password@host/database`.
_LOGIN_IN_URL = lazy_regex(r"://([^/@\s:]*)(?::([^@\s]*))?@[^/\s]*/?([\w-]*)")
# The name and the value in a header, a JSON member, a query or a connection string.
_SETTING = lazy_regex(
    r"""(?<![\w/-])([\w-]+)(?=\\?["']?\s*[:=]\s*\\?["']?(?:(?:bearer|basic|token) +)?"""
    r"""([^\s"'\\,;&}]{1,4096}))""",
    re.I,
)
# A setting may name the variable or the file that holds its secret.
_REFERENCE = lazy_regex(r"[${\[].*|[~.]?/[a-z/._-]+")
# As long as this with no break, a part of a URL is taken for a token.
_TOKEN = lazy_regex(r"[A-Za-z0-9]{16}")
# Plain words such as `my-shop2`, which may well be the name of a project, a file or a tool too.
_WORD = r"[A-Z]?[a-z]{1,12}\d{0,4}"
_WORDS = lazy_regex(rf"[-_. ]?{_WORD}(?:[-_. ]{_WORD})*[-_. ]?")
_LONGEST_NAME = 20
# Stock passwords hide nothing, and masking them would garble ordinary sentences.
_ORDINARY = lazy_regex(
    r"password|postgres(?:ql)?|mariadb|secret|example|change(?:me|this)|testing|develop(?:ment)?|default"
    r"|(?:dis|en)abled|required|placeholder|ollama|lm-?studio",
    re.I,
)
_SHORTEST = 6
# Of a secret that was cut short or wrapped, a piece this long is masked too.
_PIECE = 8
_CUTS = ("…", "...", "\n")

# The variables of a host that keeps some from this process.
_from_host: dict[str, str] = {}
# Those of `.env` files, where one name may have several values.
_from_files: set[tuple[str, str]] = set()


def know(environment: Mapping[str, str]) -> None:
    """Adds a host's variables, which it may keep from this process."""
    _from_host.update(environment)
    _secrets_for.cache_clear()


def know_from_files(variables: Iterable[tuple[str, str]]) -> None:
    """Adds the variables of `.env` files."""
    _from_files.update(variables)


def has_secret(name: str, value: str) -> bool:
    return any(_secrets_in(name, value.strip()))


def masked(value: T) -> T:
    """Masks the secrets in a text, or in a tuple, list, dict or dataclass that holds text."""
    # To see whether it has changed, the environment need not be decoded, which is the slow part.
    environment = tuple(getattr(os.environ, "_data", os.environ).items())
    secrets = _secrets_for(environment, len(_from_files))
    result: T = _walk(value, secrets) if secrets else value
    return result


@lru_cache(maxsize=1)
def _secrets_for(_environment: object, _count_from_files: int) -> dict[str, str]:
    """Returns each form in which a secret may be printed, longest first, with its variable's name.

    The arguments only tell the cache when to look again.
    """
    variables = sorted(_from_files.copy())
    variables += (_from_host | dict(os.environ)).items()
    found = {}
    for name, value in variables:
        for secret in _secrets_in(name, value.strip()):
            if len(secret) >= _SHORTEST and not _ORDINARY.fullmatch(secret):
                for form in _forms(secret):
                    found[form] = name
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def _is_secret(name: str, value: str) -> bool:
    """Whether the name says that the value is a secret, and that is no plain web address."""
    is_address = re.match(r"https?://", value) and not _TOKEN.search(value)
    if is_address and not re.search("WEBHOOK|DSN", name, re.I):
        return False
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """Yields the secrets in a variable: a URL's login, its settings', or its whole value."""
    for user, password, database in _LOGIN_IN_URL.findall(value):
        if password not in (user, database):
            yield from (password, unquote(password))
        if _TOKEN.search(user) or not (password or _WORDS.fullmatch(user)):
            yield user
    for key, given in _SETTING.findall(value) + _SETTING.findall(unquote(value)):
        # These two also name what is no secret, as in `"key": "colour"` and `auth=kerberos`.
        is_vague = key.lower() in ("key", "auth") and _WORDS.fullmatch(given)
        spelt = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key)  # apiKey and api-key, as api_key
        if _is_secret(spelt, given) and not (is_vague or _REFERENCE.fullmatch(given)):
            yield given
    if _is_secret(name, value):
        yield value
        yield re.sub(r"(?i)^(?:bearer|basic|token) +", "", value)
        # The lines of a key in PEM form, which may be printed indented.
        yield from (line.strip() for line in value.splitlines()[1:] if len(line) > 4 * _PIECE)


def _forms(secret: str) -> Iterator[str]:
    """Yields a secret as it is, and as it is written in JSON, in a URL and in base64."""
    data = secret.encode(errors="surrogateescape")
    yield from (secret, json.dumps(secret)[1:-1], quote(data, safe=""))
    # Without the last group, which depends on whether a newline was encoded with it.
    yield base64.b64encode(data[: len(data) // 3 * 3]).decode()


def _walk(value: Any, secrets: Mapping[str, str]) -> Any:
    if type(value) is str:
        return _mask(value, secrets) if len(value) >= _SHORTEST else value
    if isinstance(value, Message):
        return edit_prose(value, lambda prose: _walk(prose, secrets))
    if isinstance(value, dict):
        return {key: _walk(item, secrets) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_walk(item, secrets) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: _walk(getattr(value, field.name), secrets) for field in fields(value)}
        return replace(value, **parts)
    return value


def _mask(text: str, secrets: Mapping[str, str]) -> str:
    """Masks each whole secret, and each piece of one beside a place where text was cut."""
    for secret, name in secrets.items():
        if secret in text:
            text = _mask_whole(text, secret, f"[${name}]")
    for cut in (cut for cut in _CUTS if cut in text):
        parts = text.split(cut)
        for secret, name in secrets.items():
            if secret[:_PIECE] in text or secret[-_PIECE:] in text:
                parts = [_mask_ends(part, secret, f"[${name}]") for part in parts]
        text = cut.join(parts)
    return text


def _mask_whole(text: str, secret: str, mask: str) -> str:
    if len(secret) > _LONGEST_NAME or not _WORDS.fullmatch(secret):
        return text.replace(secret, mask)
    # Not as part of a longer name or a path. An escaped line break or a colour code is neither.
    before = r"(?:(?<![\w/\\-])(?<!\w\.)|(?<=\\[nt])|(?<=[\d\[]m))"
    after = r"(?![\w/-]|\.\w|\\(?![nrt]\b|n)\w)"
    return re.sub(before + re.escape(secret) + after, lambda _: mask, text)


def _mask_ends(part: str, secret: str, mask: str) -> str:
    """Masks a secret's start at the end of the text between two cuts, and its end at the start."""
    start = part.rfind(secret[:_PIECE])
    if start >= 0:
        piece = part[start:]
        if secret.startswith(piece) and not _WORDS.fullmatch(piece):
            part = part[:start] + mask
    end = part.find(secret[-_PIECE:])
    if end >= 0:
        piece = part[: end + _PIECE]
        if secret.endswith(piece) and not _WORDS.fullmatch(piece):
            part = mask + part[end + _PIECE :]
    return part
