"""Runs the demo and the development tools from a clone, in a .venv that it sets up.

python scripts/dev.py setup
python scripts/dev.py demo
python scripts/dev.py test [--all] [pytest arguments]
python scripts/dev.py lint
python scripts/dev.py docs
python scripts/dev.py bench [names]
python scripts/dev.py soak [--host HOST] [--opencode 1] [--iterations N | --tasks N] [--jobs N]
python scripts/dev.py soak --sharing N [--seed N]
"""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# DEV_VENV names another folder, for a second version of Python.
VENV = ROOT / os.environ.get("DEV_VENV", ".venv")
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
COMMANDS = {
    "demo": ("-m", "autoloop", "demo"),
    # More workers than cores, since a host's test spends much of its time waiting.
    "test": ("-m", "pytest", "--numprocesses=4", "--dist=worksteal"),
    "docs": ("scripts/reference.py",),
    "bench": ("-m", "benchmarks"),
    "soak": ("-m", "benchmarks.soak"),
}


def call(*command: str) -> None:
    code = subprocess.run(command, cwd=ROOT).returncode
    if code:
        sys.exit(code)


def set_up() -> None:
    inputs = b"".join(
        (ROOT / name).read_bytes() for name in ("requirements.lock", "pyproject.toml")
    )
    stamp = VENV / f"ready-{hashlib.sha256(inputs + bytes(ROOT)).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Setting up {VENV.name}", flush=True)
    venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
    # The lock file names every package. Left to follow dependencies, the pip that comes with
    # Python 3.11.7 would take the newest release of one that is asked for with an extra.
    install = (PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check", "--no-deps")
    call(*install, "--require-hashes", "-r", "requirements.lock")
    call(*install, "--editable", ".")
    stamp.touch()


def lint() -> None:
    call(PYTHON, "-m", "ruff", "check", ".")
    call(PYTHON, "-m", "ruff", "format", "--check", ".")
    call(PYTHON, "-m", "mypy")
    npm = shutil.which("npm") or sys.exit("npm is not on PATH.")
    call(npm, "ci", "--no-audit", "--no-fund")
    call(npm, "run", "lint")


def main() -> None:
    action, *rest = sys.argv[1:] or [""]
    if action not in ("setup", "lint", *COMMANDS):
        sys.exit(__doc__)
    if sys.hexversion < 0x030B0000:
        sys.exit("autoloop needs Python 3.11 or later.")
    set_up()
    # Ctrl-C reaches the command too, which has hosts to stop before it exits.
    signal.signal(signal.SIGINT, lambda *_: None)
    if action == "lint":
        lint()
    elif action in COMMANDS:
        call(PYTHON, *COMMANDS[action], *rest)


if __name__ == "__main__":
    main()
