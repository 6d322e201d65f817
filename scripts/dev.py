"""Runs the demo, the tests or the linters from a clone, in a .venv that it sets up.

python scripts/dev.py demo
python scripts/dev.py test [pytest arguments]
python scripts/dev.py lint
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
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def call(*command: str) -> None:
    if code := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(code)


def set_up() -> None:
    inputs = b"".join(
        (ROOT / name).read_bytes() for name in ("requirements.lock", "pyproject.toml")
    )
    stamp = VENV / f"ready-{hashlib.sha256(inputs + bytes(ROOT)).hexdigest()[:16]}"
    if stamp.exists():
        return
    print("Setting up .venv", flush=True)
    venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
    install = (PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check")
    call(*install, "--require-hashes", "-r", "requirements.lock")
    call(*install, "--no-deps", "--editable", ".")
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
    if action not in ("demo", "test", "lint"):
        sys.exit(__doc__)
    if sys.hexversion < 0x030B0000:
        sys.exit("autoloop needs Python 3.11 or later.")
    set_up()
    # Ctrl-C reaches the command too, which has hosts to stop before it exits.
    signal.signal(signal.SIGINT, lambda *_: None)
    if action == "demo":
        call(PYTHON, "-m", "autoloop", "demo", *rest)
    elif action == "test":
        call(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *rest)
    else:
        lint()


if __name__ == "__main__":
    main()
