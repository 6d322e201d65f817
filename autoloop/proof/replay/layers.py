"""The yardsticks that a scratch copy is tried with."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from autoloop.proof import syntax, yardstick
from autoloop.proof.outline import Part, Shape, nodes
from autoloop.proof.replay import additions, inline
from autoloop.proof.replay.model import Edit, Layer, Use
from autoloop.proof.yardstick import Role
from autoloop.workspace.checkpoints.copying import File

_GO_HOOK = re.compile(rb"^func (TestMain|init)\(", re.M)


def original(edits: Sequence[Edit]) -> Layer:
    return {edit.path: edit.original for edit in edits if not edit.is_lost}


def original_settings(edits: Sequence[Edit]) -> Layer:
    return original([edit for edit in edits if edit.use is Use.SETTINGS])


def original_without(edits: Sequence[Edit], tests: Collection[tuple[str, Part]]) -> Layer:
    """The original, but for some of its tests. Each is given with its file."""
    layer = original(edits)
    for path, file in layer.items():
        if file and (cuts := [_cut(path, file.data, part) for p, part in tests if p == path]):
            layer[path] = replace(file, data=inline.spliced(file.data, cuts))
    return layer


def _cut(path: str, data: bytes, test: Part) -> tuple[int, int, bytes]:
    text = data[test.start : test.end]
    language = syntax.language(path)
    if language == "python":
        rest = text[: len(text) - len(text.lstrip())] + b"pass\n"
    elif language == "go":  # which refuses imports that nothing uses
        rest = text.replace(test.name.encode(), b"_", 1)
    else:
        rest = b"void 0" if language == "javascript" else b""
    return test.start, test.end, rest


def with_added_tests(edits: Sequence[Edit]) -> Layer:
    """The original, and beside it every new test. A demand for coverage needs them."""
    layer = original(edits)
    restored = [edit for edit in edits if edit.original and not edit.is_addition]
    names = {edit.path.rpartition("/")[2] for edit in restored if not edit.current}
    for edit in edits:
        file = edit.current
        if not file or edit.is_shadow:
            continue
        is_moved = not edit.original and edit.path.rpartition("/")[2] in names
        if edit.use is Use.CODE and edit.path.endswith("_test.go"):
            is_whole = edit.is_addition or not edit.original
            layer[edit.path if is_whole else _beside(edit.path)] = _go_apart(edit, file, restored)
        elif (edit.is_addition and not is_moved) or additions.only_gains_fixtures(edit):
            layer[edit.path] = file
        elif edit.use is not Use.CODE or any(additions.meddling(edit.path, edit.new_parts)):
            continue
        elif edit.path.endswith(".rs") and edit.original:
            layer[edit.path] = _rust_beside(edit, edit.original)
        elif yardstick.role(edit.path) is Role.TEST and syntax.language(edit.path):
            layer[_beside(edit.path)] = file
    return layer


def _beside(path: str) -> str:
    """Another name that the same patterns collect. pytest refuses two files of one name."""
    folder, slash, name = path.rpartition("/")
    is_prefixed = name.startswith("test") and not name.endswith("_test.go")
    return folder + slash + (name.replace(".", "_added.", 1) if is_prefixed else f"added_{name}")


def _go_apart(edit: Edit, file: File, restored: Sequence[Edit]) -> File:
    """Without hooks, and with other names for what the package's original tests declare too."""
    folder = edit.path.rpartition("/")[0]
    taken = {
        part.name
        for other in restored
        if other.path.endswith(".go") and other.path.rpartition("/")[0] == folder
        for part in other.old_parts
        if part.shape in (Shape.TEST, Shape.DEFINITION)
    }
    if edit.original and edit.is_addition:
        return file
    data = _GO_HOOK.sub(b"func _(", file.data)
    clashing = taken & {part.name for part in edit.new_parts if part.shape is not Shape.IMPORT}
    renames = [
        (node.end_byte, node.end_byte, b"_added")
        for node in syntax.walk(nodes.root(edit.path, data))
        if node.type in ("identifier", "type_identifier") and syntax.text(node) in clashing
    ]
    return replace(file, data=inline.spliced(data, renames))


def _rust_beside(edit: Edit, file: File) -> File:
    tested = {part.scope[:1] for part in edit.new_parts if part.shape is Shape.TEST}
    modules = [
        edit.after[part.start : part.end].replace(b"mod ", b"mod added_", 1)
        for part in edit.new_parts
        if part.shape is Shape.GROUP and not part.scope and (part.name,) in tested
    ]
    return replace(file, data=b"\n".join([file.data, *modules]))
