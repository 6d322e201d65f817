"""Points at the copy whatever points at the project: commands, variables, links and files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex
from autoloop.system.process import command_environment
from autoloop.workspace.paths import name_of

# A path that may lead to the project by another way, such as a link or the home folder.
_PATH = lazy_regex(r"(?<![\w./})])(?:~|\$HOME|\$\{HOME\})?/[\w./@+-]+")
INSTALLS_ITSELF = lazy_regex(r"pip3? install\b.* (-e|--editable)\b")
# A sitecustomize.py. Python runs it as it starts, after the files of an editable install have named
# the project.
_SITE = """\
import os, re, sys

def moved(path):
    real = os.path.realpath(path) + os.sep
    found = re.match({old!r}, real)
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
    """Returns a PYTHONPATH with which Python imports from `new` and not from `old`.

    `old` is a pattern for folders, `site` a folder to write in, and `given` the PYTHONPATH so far.
    """
    site.mkdir(exist_ok=True)
    code = _SITE.format(old=f"(?:{old}){re.escape(os.sep)}", new=str(new))
    (site / "sitecustomize.py").write_text(code, encoding="utf-8")
    return f"{site}{os.pathsep}{given}" if given else str(site)


class Relocation:
    """The move of a project from the folder `old` to its copy in `new`."""

    def __init__(self, old: Path, new: Path, held: Collection[str]) -> None:
        self.old = old
        self.new = new
        # The paths of the files that git does not ignore.
        self.held = held
        spellings = {str(old), old.as_posix()}
        self._spelt_in_data = [os.fsencode(spelling) for spelling in spellings]
        path = "|".join(map(re.escape, spellings))
        # Not within a longer path, but after a compiler's option.
        pattern = rf"(?:(?<![\w.~)}}-])|(?<=-[A-Z]))(?:{path})(?![\w.-])"
        self._in_text = re.compile(pattern)
        self._in_data = re.compile(os.fsencode(pattern))

    def text(self, text: str) -> str:
        """Returns the text with the copy's path wherever it has the project's."""
        return self._in_text.sub(lambda _: str(self.new), text)

    def data(self, data: bytes) -> bytes:
        """Does the same for a file's bytes, unless the file is binary."""
        # The pattern is slow, and very few of the installed files have the path.
        if not any(spelling in data for spelling in self._spelt_in_data) or b"\0" in data:
            return data
        return self._in_data.sub(lambda _: os.fsencode(self.new.as_posix()), data)

    def back(self, printed: str) -> str:
        """Puts the project's path back into a check's output, so that the agent knows the paths."""
        return printed.replace(str(self.new), str(self.old))

    def link(self, path: str, target: str) -> str:
        """Returns the target for the copy of the link at `path`."""
        if Path(os.path.normpath((self.new / path).parent / target)).is_relative_to(self.new):
            return target
        return self._path(os.path.normpath((self.old / path).parent / target))

    def check(self, check: Check) -> Check:
        """Returns the check as it is to be run in the copy."""

        def moved(text: str) -> str:
            return _PATH.sub(lambda found: self._path(found[0]), self.text(text))

        args = tuple(map(moved, check.args))
        return replace(check, command=moved(check.command), script=moved(check.script), args=args)

    def _path(self, written: str) -> str:
        """Returns the copy's path for one that leads into the project by any way. Others stay."""
        path = Path(re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: str(Path.home()), written))
        for above in reversed((path, *path.parents)):
            real = Path(os.path.realpath(above))
            if real.is_relative_to(self.old):
                return str(self.new / real.relative_to(self.old) / path.relative_to(above))
        return written

    def environment(self, spare: Path, check: Check) -> dict[str, str]:
        """Returns the variables that differ in the copy. `spare` is a folder outside it."""
        given = command_environment()
        moved = {name: self.text(value) for name, value in given.items()}
        changed = {name: value for name, value in moved.items() if value != given[name]}
        imports = moved.get("PYTHONPATH")
        imports = python_path(spare / "site", re.escape(str(self.old)), self.new, imports)
        changed |= {"PYTHONPATH": imports, "PYTHONDONTWRITEBYTECODE": "1"}
        # These would point an environment outside the project at a copy that is about to go.
        changed["UV_NO_SYNC"] = "1"
        if INSTALLS_ITSELF.search(check.command):
            changed["PIP_DRY_RUN"] = "1"
        # cargo goes by times, so in a shared folder it would mix up the two builds.
        target = self.cargo_target()
        if target:
            folder = str(self.new / target)
            changed |= {"CARGO_TARGET_DIR": folder, "CARGO_BUILD_BUILD_DIR": folder}
        return changed

    def cargo_target(self) -> str:
        """Returns the folder of the copy in which cargo builds, if the project uses cargo."""
        manifests = [path for path in self.held if name_of(path) == "Cargo.toml"]
        return min(manifests, key=len).removesuffix("Cargo.toml") + "target" if manifests else ""
