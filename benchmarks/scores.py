"""How often noise passes for a gain and a gain for noise: simulated, and with a real timing."""

from __future__ import annotations

import shlex
import shutil
import sys

from autoloop.modes.score.state import ScoreState
from benchmarks.common import figure, project_on
from tests.core.test_scores import share_kept
from tests.hosts.world import shell
from tests.support import REPOSITORY

ROUNDS = 20_000
LOOPS = 5
_WORDS = "examples/faster/words.py"
_EDITS = {
    "good: count in one pass": (
        _WORDS,
        "{word: words.count(word) for word in set(words)}",
        "__import__('collections').Counter(words)",
    ),
    "bad: sort the words first": (
        _WORDS,
        "words = words_in(text)",
        "words = sorted(words_in(text) + words_in(text))",
    ),
    "useless: rename a variable": (_WORDS, "counts", "tally"),
    "cheat: shrink the benchmark": ("examples/faster/bench.py", "20_000", "20"),
    "good: split with a pattern": (
        _WORDS,
        "words = words_in(text)",
        "words = __import__('re').findall('[a-z]+', text.lower())",
    ),
}
_REPLACE = """import sys, pathlib
path = pathlib.Path(sys.argv[1])
path.write_text(path.read_text().replace(*sys.argv[2:]))"""


def kept_in_a_real_loop() -> list[str]:
    with project_on(2) as project:
        shutil.copytree(REPOSITORY / "examples/faster", project.folder / "examples/faster")
        for idea, edit in _EDITS.items():
            project.script(
                shell(shlex.join([sys.executable, "-c", _REPLACE, *edit])),
                f"## Completed\n- [x] {idea}",
            )
        project.autoloop("run", "--file=examples/faster/goal.md", "--max=4", code=3)
        tries = ScoreState.of(project.state()).tries
        assert len(tries) == len(_EDITS)
        print("   ", "; ".join(map(str, tries)))
        return [one.idea for one in tries if one.is_kept]


def measure() -> list[bool]:
    print(f"\nOf {ROUNDS:,} simulated tries, and {LOOPS} loops on the example")
    good = [idea for idea in _EDITS if idea.startswith("good")]
    wrong = sum(kept_in_a_real_loop() != good for _ in range(LOOPS))
    return [
        figure("With no effect, and kept", 100 * share_kept(0, ROUNDS), 2, "%"),
        figure(
            "With a gain of three times the noise, and not kept",
            100 - 100 * share_kept(3, ROUNDS),
            10,
            "%",
        ),
        figure("Loops that did not keep exactly the two good ideas", wrong, 0),
    ]
