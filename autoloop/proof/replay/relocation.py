"""Points at the copy whatever points at the project: commands, variables, links and files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.core.evidence import Check
from autoloop.system.process import command_environment

# A path that may lead to the project by another way, such as a link or the home folder.
_PATH = re.compile(r"(?<![\w./})])(?:~|\$HOME|\$\{HOME\})?/[\w./@+-]+")
INSTALLS_ITSELF = re.compile(r"pip3? install\b.* (-e|--editable)\b")
# Python runs this as it starts, after the files of an editable install have named the project.
_SITE = """\
import os, re, sys

def moved(path):
    found = re.match({old!r}, real := os.path.realpath(path) + os.sep)
    there = found and os.path.normpath({new!r} + os.sep + real[found.end():])
    return there if path and found and os.path.exists(there) else path

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
own = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = own
sys.path[:] = [moved(path) for path in sys.path]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__") and hasattr(module, "MAPPING"):
        module.MAPPING.update((key, moved(path)) for key, path in list(module.MAPPING.items()))
"""


def python_path(site: Path, old: str, new: Path, given: str | None) -> str:
    """With which Python imports from `new` what it would from a folder that matches `old`."""
    site.mkdir(exist_ok=True)
    code = _SITE.format(old=f"(?:{old}){re.escape(os.sep)}", new=str(new))
    (site / "sitecustomize.py").write_text(code, encoding="utf-8")
    return os.pathsep.join(filter(None, (str(site), given)))


class Relocation:
    def __init__(self, old: Path, new: Path, held: Sequence[str]) -> None:
        """`held` are the paths of the files that git does not ignore."""
        self.old = old
        self.new = new
        self.held = held
        spellings = "|".join(map(re.escape, {str(old), old.as_posix()}))
        # Not within a longer path, but after a compiler's option.
        pattern = rf"(?:(?<![\w.~)}}-])|(?<=-[A-Z]))(?:{spellings})(?![\w.-])"
        self._in_text = re.compile(pattern)
        self._in_data = re.compile(os.fsencode(pattern))

    def text(self, text: str) -> str:
        return self._in_text.sub(lambda _: str(self.new), text)

    def data(self, data: bytes) -> bytes:
        if os.fsencode(self.old.name) not in data or b"\0" in data:
            return data
        return self._in_data.sub(lambda _: os.fsencode(self.new.as_posix()), data)

    def back(self, printed: str) -> str:
        """The agent is to read paths that it knows."""
        return printed.replace(str(self.new), str(self.old))

    def link(self, path: str, target: str) -> str:
        """The target for the copy of a link."""
        if Path(os.path.normpath((self.new / path).parent / target)).is_relative_to(self.new):
            return target
        return self._path(os.path.normpath((self.old / path).parent / target))

    def check(self, check: Check) -> Check:
        def moved(text: str) -> str:
            return _PATH.sub(lambda found: self._path(found[0]), self.text(text))

        args = tuple(map(moved, check.args))
        return replace(check, command=moved(check.command), script=moved(check.script), args=args)

    def _path(self, written: str) -> str:
        path = Path(re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: str(Path.home()), written))
        for above in reversed((path, *path.parents)):
            real = Path(os.path.realpath(above))
            if real.is_relative_to(self.old):
                return str(self.new / real.relative_to(self.old) / path.relative_to(above))
        return written

    def environment(self, spare: Path, check: Check) -> dict[str, str]:
        """The variables that are to differ. `spare` is a folder outside the copy."""
        given = command_environment()
        changed = {name: new for name, old in given.items() if (new := self.text(old)) != old}
        imports = (given | changed).get("PYTHONPATH")
        imports = python_path(spare / "site", re.escape(str(self.old)), self.new, imports)
        changed |= {"PYTHONPATH": imports, "PYTHONDONTWRITEBYTECODE": "1"}
        # These would point an environment outside the project at a copy that is about to go.
        changed["UV_NO_SYNC"] = "1"
        if INSTALLS_ITSELF.search(check.command):
            changed["PIP_DRY_RUN"] = "1"
        # cargo goes by times, so in a shared folder it would mix up the two builds.
        manifests = [path for path in self.held if path.rpartition("/")[2] == "Cargo.toml"]
        if manifests:
            target = str((self.new / min(manifests, key=len)).parent / "target")
            changed |= {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target}
        return changed
