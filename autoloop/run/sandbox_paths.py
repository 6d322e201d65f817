"""The usual package caches, which `--sandbox` opens, and credentials, which it hides."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from autoloop.system import folders

# For each program that has caches outside the user's cache folder: the variable that moves its
# folder, that folder's usual place in HOME, and the caches in it. Its settings and the programs
# that it has installed are left out.
_CACHES = {
    "npm": ("", ".npm", ("",)),
    "yarn": ("", ".yarn", ("berry",)),
    "pnpm": ("PNPM_HOME", ".local/share/pnpm", ("store",)),
    "bun": ("BUN_INSTALL", ".bun", ("install/cache",)),
    "cargo": ("CARGO_HOME", ".cargo", ("registry", "git")),
    "go": ("GOPATH", "go", ("pkg",)),
    "mvn": ("", ".m2", ("repository", "wrapper")),
    "gradle": ("GRADLE_USER_HOME", ".gradle", ("caches", "daemon", "native", "wrapper", ".tmp")),
    "dotnet": ("", ".nuget", ("packages",)),
}
_CACHES_ON_MACOS = ("Library/Caches", "Library/pnpm/store")
_CACHE_VARIABLES = (
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "PRE_COMMIT_HOME",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "GOCACHE",
    "GOMODCACHE",
)
_CREDENTIALS_IN_HOME = (
    ".ssh",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".docker/config.json",
    ".git-credentials",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
)
_CREDENTIALS_IN_CONFIG = ("gcloud", "gh", "doctl")
_CREDENTIAL_VARIABLES = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
)


def caches() -> list[Path]:
    """Returns the caches, and makes those that are likely to be needed, as no confined tool can."""
    home = Path.home()
    needed = [folders.base("CACHE"), *_named_by(_CACHE_VARIABLES)]
    others = [home / name for name in _CACHES_ON_MACOS]
    for program, (variable, usual, names) in _CACHES.items():
        folder, *_ = *_named_by((variable,)), home / usual
        is_used = folder.exists() or shutil.which(program)
        (needed if is_used else others).extend(folder / name for name in names)
    for folder in needed:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    # A variable may name HOME itself.
    return [path for path in needed + others if not home.resolve().is_relative_to(path.resolve())]


def credentials() -> list[Path]:
    paths = [Path.home() / name for name in _CREDENTIALS_IN_HOME]
    for config in {Path.home() / ".config", folders.base("CONFIG")}:
        paths += [config / name for name in _CREDENTIALS_IN_CONFIG]
    # /dev/null is how people say that there are none.
    named = [path for path in _named_by(_CREDENTIAL_VARIABLES) if path.is_file() or path.is_dir()]
    return paths + named


def _named_by(variables: tuple[str, ...]) -> list[Path]:
    items = (item for name in variables for item in os.environ.get(name, "").split(os.pathsep))
    return [path for path in map(Path, items) if path.is_absolute()]
