"""Reads a test runner's output into a tally. Output that is not understood gives none.

Each reader is given the whole output, and yields a tally for each run of its runner in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from autoloop.core.tally import Tally
from autoloop.core.text import both_ends
from autoloop.proof.runners import compiled, javascript, python, tap

# Some patterns take time that grows faster than a line's length.
_LONGEST_LINE = 2000
_READERS = (
    python.pytest_runs,
    python.unittest_runs,
    compiled.go_runs,
    compiled.cargo_runs,
    javascript.jest_runs,
    javascript.vitest_runs,
    javascript.mocha_runs,
    tap.tap_runs,
    tap.node_spec_runs,
)


def runs_in(output: str) -> list[Tally]:
    """Returns a tally for each run of tests in the output, which has to be plain text."""
    text = "\n".join(both_ends(line, _LONGEST_LINE) for line in output.split("\n"))
    return [tally for reader in _READERS for tally in reader(text)]


def joined(runs: Sequence[Tally]) -> Tally:
    """Adds up runs into one tally, in which no two failures have the same name."""
    failed = [failure for run in runs for failure in run.failed]
    names = _numbered(failure.name for failure in failed)
    # Of two tests with one name, the one that passes says nothing of the other.
    passes = Counter(name for run in runs for name in run.passed_names)
    passes -= Counter({failure.name: passes[failure.name] for failure in failed})
    is_counted = all(run.passed is not None for run in runs)
    return Tally(
        failed=tuple(replace(one, name=name) for one, name in zip(failed, names, strict=True)),
        passed=sum(run.passed or 0 for run in runs) if is_counted else None,
        skipped=sum(run.skipped or 0 for run in runs) if is_counted else None,
        is_whole=all(run.is_whole for run in runs),
        passed_names=tuple(_numbered(passes.elements())),
        hidden_in=tuple(start for run in runs if not run.is_whole for start in run.hidden_in),
    )


def _numbered(names: Iterable[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"
