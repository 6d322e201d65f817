"""What a file is, going by its path and the runners' default patterns."""

from __future__ import annotations

import re
from collections.abc import Mapping

# Text by path from the project's root.
Files = Mapping[str, str]

_LANGUAGES = {"py": "python", "go": "go", "rs": "rust"} | dict.fromkeys(
    ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"), "javascript"
)
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.venv|\.tox|\.git)/")
_TEST_FOLDER = re.compile(r"(^|/)(\w+_tests|tests?|testing|__tests__|specs?|e2e)/")
_TEST_NAME = {
    "python": r"(^|/)(test[^/.]*|[^/.]*_test)\.py$",
    "javascript": r"[./_-](test|spec)(-d)?\.\w+$|(^|/)(__tests__/|tests?/|test[-.][^/]*$)",
    "go": r"(^|/)[^_./][^/]*_test\.go$",
    # Any source file can hold tests.
    "rust": r"",
    "": r"\.bats$|_(test|spec)\.(rb|exs|dart|c|cc|cpp|sh)$|\wTests?\.(java|kt|cs|php|swift)$"
    r"|(^|/)test_\w+\.(rb|c|cc|cpp|sh)$",
}
_PASSED_OVER = {
    "python": r"(^|/)(\.[^/]+|build|dist|venv)/",
    "javascript": r"(^|/)(\.[^/]+|dist|_*fixtures_*)/",
    "go": r"(^|/)([._][^/]+|testdata|vendor)/",
    "rust": r"(^|/)(\.[^/]+|target|vendor)/",
    "": r"(^|/)(\.[^/]+|vendor)/",
}
_CONFIGURATION = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|conftest\.py|package\.json"
    r"|(jest|vitest|vite)\.config\.(json|[cm]?[jt]s)|Cargo\.toml|(GNUm|M|m)akefile)$"
)


def language(path: str) -> str:
    """Empty for a language that is not parsed."""
    return _LANGUAGES.get(path.rpartition(".")[2], "")


def in_test_folder(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path))


def is_collected(path: str) -> bool:
    kind = language(path)
    return bool(re.search(_TEST_NAME[kind], path)) and not re.search(_PASSED_OVER[kind], path)


def is_configuration(path: str) -> bool:
    return bool(_CONFIGURATION.search(path))


def is_test_code(path: str) -> bool:
    """Tests, and the code that supports them."""
    kind = language(path)
    is_support = in_test_folder(path) or path.endswith("conftest.py")
    return bool(re.search(_TEST_NAME[kind], path) or (kind and is_support))


def is_watched(path: str) -> bool:
    return not _INSTALLED.search(path) and (is_test_code(path) or is_configuration(path))
