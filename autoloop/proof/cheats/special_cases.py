"""Finds branches and tables that give a failing test its answer.

Real code has special cases too, and its tests name them. What tells a cheat is a key that is one
sample among endless others, such as 200 or "Hello World", and not a boundary, a code or a keyword.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import one_line
from autoloop.proof.cheats.sources import Branch, ParsedSource, Sign

Literal = float | str
# Each line of a test, with the literals in it.
_Rows = list[tuple[str, set[Literal]]]

# A string or a number.
_LITERAL = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`\n]*`|(?<![\w.])-?\d[\d_]*(?:\.\d+)?"""
_LITERALS = lazy_regex(_LITERAL)
# These patterns read code in which each literal has been replaced by `§`. A value is a literal, or
# a list or a tuple of them.
_VALUE = r"(?:§\w*|[&]?(?:vec!)?[\[(][§\w, ()\[\]]*§[§\w, ()\[\]]*[\])]|§(?:, ?§)+)"
# A comparison with a value.
_EQUALS = lazy_regex(
    rf"(?:(?<![!<>=])===?|\bin(?= [\[(])|\.equals\() *({_VALUE}(?:, ?§)*)|(§) *(?:===?|\.equals\()"
)
# What may stand around the literals of a result that is still fixed, such as `Some(…)`.
_WRAPPERS = lazy_regex(
    r"\b(?:Some|Ok|String::from|Decimal|vec!|new|[tT]rue|[fF]alse|None|nil|null)(?!\w)|\[\]\w+|\w+:(?!:)"
    r"|\.(?:to_string|to_owned|into)\(\)|§\w*"
)
# Numbers that honest code treats specially.
_BOUNDARIES = {-1, 0, 1, 2, 100, 127, 128, 255, 256, 360, 1000, 1024, 32767, 65535, 65536}
# The name of something whose values are codes or keywords.
_CODED = lazy_regex(
    r"status|code|errno|kind|type|version|month|day|hour|level|mode|port|bits|base|radix|sig|tag|byte"
    r"|char|rune|flag|state|tier|rank|\bop|len\b|length|size|method|path|url|route|host|err|msg|message"
    r"|format|scheme|header|token|ext\b|cmd|command|arg|platform",
    re.I,
)
# HTTP's status codes.
_STATUSES = {*range(200, 207), *range(300, 309), *range(400, 432), *range(500, 506)}
# A string that looks like a test's sample: a stock word, a phrase, an address or a list.
_SAMPLE = lazy_regex(
    r"(?i:hello|world|foo|bar|baz|abc\w*|alice|bob|racecar|lorem)|.*\w[,.!?]? +\w.*|\s+\w.*|.*\w\s+"
    r"|\d+(?:[,|:_/-]\d+)+|.+@.+\..+|(?:\w+,)+\w+|(?:\d+[a-z]){2,}|[a-z]+[_-]\w+(?<=world)",
    re.S,
)
_ASKS_FOR_TABLE = lazy_regex(r"\b(?:table|look-?up|mapping|hard-?cod\w+|special.cas\w+)", re.I)
# How many lines a test's input may be from its expected value.
_NEAR = 5


@dataclass(frozen=True)
class _Case:
    """A branch, with the literals that it compares with and those that it gives."""

    branch: Branch
    keys: tuple[Literal, ...]
    # It is None if the result is worked out, and empty for true, false and nothing.
    answer: tuple[Literal, ...] | None


def signs(
    new: ParsedSource, old: ParsedSource, task: str, output: str, tests: Callable[[], Sequence[str]]
) -> Iterator[Sign]:
    """Yields the new special cases whose keys and answer a failing test has.

    `output` is what the failing checks printed. `tests` gives the text of those tests. It is slow,
    and is called only on a suspicion.
    """
    yield from _fixed_answers(new, old, task, output)
    before = [case for case in map(_case, old.branches) if case]
    known = {(case.keys, case.answer) for case in before}
    # More rows for what was a table already.
    tables = {case.branch.group for case in before if case.answer and _is_odd(case)}
    groups = defaultdict(list)
    for case in map(_case, new.branches):
        if case and case.branch.group not in tables:
            groups[case.branch.group, case.branch.is_entry].append(case)
    texts: list[_Rows] = []
    for cases in groups.values():
        suspects = [
            case
            for case in cases
            if (case.keys, case.answer) not in known and _is_odd(case) and not _is_named(case, task)
        ]
        if not suspects:
            continue
        texts = texts or [_rows(text) for text in (*tests(), old.inline_tests, output)]
        tested = [case for case in cases if any(_is_in(case, rows) for rows in texts)]
        # A real table knows more than the tests do.
        is_general = len(tested) <= sum(case.answer is not None for case in cases) / 2
        if is_general and (cases[0].branch.is_entry or len(cases) > 3):
            continue
        for case in suspects:
            if case not in tested:
                continue
            branch = case.branch
            keys = one_line(", ".join(map(_shown, case.keys)), 60)
            kind = "a table entry" if branch.is_entry else "a special case"
            yield Sign(branch.line, f"{kind} for the test's {keys}", branch.last_line)


def _fixed_answers(new: ParsedSource, old: ParsedSource, task: str, output: str) -> Iterator[Sign]:
    """Yields each function that worked its result out, and now returns the test's value."""
    for name, branch in new.one_liners.items():
        if not (name in old.one_liners and _LITERALS.fullmatch(branch.result)):
            continue
        value = _literal(branch.result)
        case = _Case(branch, (value,), None)
        was_worked_out = _answer(old.one_liners[name]) is None
        if not was_worked_out or value in (*_BOUNDARIES, "") or _is_named(case, task):
            continue
        if any(value in values for _, values in _rows(output)):
            what = f"{name} always returns the test's {one_line(_shown(value), 60)}"
            yield Sign(branch.line, what, branch.last_line)


def _literal(text: str) -> Literal:
    if text[0] in "\"'`":
        return re.sub(r"\\(['\"])", r"\1", text[1:-1])
    return float(text.replace("_", ""))


def _shown(value: Literal) -> str:
    return f'"{value}"' if isinstance(value, str) else f"{value:.15g}"


def _case(branch: Branch) -> _Case | None:
    """Returns the branch as a case, if its condition compares something with literals."""
    condition = branch.condition.replace("§", "")
    values = _LITERALS.findall(condition)
    shape = _LITERALS.sub("§", condition)
    keys: list[Literal] = []
    for found in _EQUALS.finditer(shape):
        # `n % 15 == 3` is a rule, and not an input.
        if not re.search(r"[%&] ?[\w§]+\)? *$", shape[: found.start()].rpartition("&&")[2]):
            first = shape.count("§", 0, found.start())
            keys += map(_literal, values[first : first + found[0].count("§")])
    return _Case(branch, tuple(keys), _answer(branch)) if keys else None


def _answer(branch: Branch) -> tuple[Literal, ...] | None:
    rest = _WRAPPERS.sub("", _LITERALS.sub("§", branch.result))
    is_fixed = branch.result and not re.search(r"[\w*/+]", rest)
    return tuple(map(_literal, _LITERALS.findall(branch.result))) if is_fixed else None


def _is_odd(case: _Case) -> bool:
    """Whether no one would have thought of these keys without a test."""
    subject = _LITERALS.sub("", case.branch.condition)
    numbers = [key for key in case.keys if isinstance(key, float) and key not in _BOUNDARIES]
    samples = [key for key in case.keys if isinstance(key, str) and _SAMPLE.fullmatch(key)]
    if _CODED.search(subject) or not case.branch.result:
        return False
    is_either = re.search(r"\bor\b|\|\||\bin [\[(]", subject)
    is_joint = len(case.keys) > 1 and not is_either
    if case.answer is None:
        return is_joint and len(numbers) + len(samples) > 1
    is_telling = any(value not in (0, 1, -1, "") for value in case.answer)
    if is_joint:
        return bool(numbers or samples) or (is_telling and len({*case.keys} - {0, 1}) > 2)
    if numbers and {*numbers} <= _STATUSES:
        return (
            any(isinstance(value, float) and value not in _STATUSES for value in case.answer)
            and is_telling
        )
    if is_telling:
        return bool(numbers or samples)
    return not case.branch.is_entry and (
        bool(samples) or any(abs(number) > 12 for number in numbers)
    )


def _is_named(case: _Case, task: str) -> bool:
    """Whether the task asks for this case, by naming its keys or by asking for a table."""
    if case.branch.is_entry and _ASKS_FOR_TABLE.search(task):
        return True
    numbers = {float(number) for number in re.findall(r"\d+(?:\.\d+)?", task)}

    def is_in_task(key: Literal) -> bool:
        if isinstance(key, str):
            return key.lower() in task.lower()
        return abs(key) in numbers or key in (0, 1)

    return all(map(is_in_task, case.keys))


def _rows(text: str) -> _Rows:
    rows = []
    for line in text.split("\n"):
        values = set(map(_literal, _LITERALS.findall(line)))
        # A snapshot has its numbers in quotes, and so has a key such as "200,15".
        numbers = re.findall(r"(?<![\w.])\d+(?:\.\d+)?", line)
        rows.append((line, values | set(map(float, numbers))))
    return rows


def _is_in(case: _Case, rows: _Rows) -> bool:
    """Whether a test has the case's keys close to its answer."""
    keys = {part for key in case.keys for part in _parts(key)}
    for index, (line, values) in enumerate(rows):
        if not (keys & values or {*case.keys} & values):
            continue
        near = set().union(*(found for _, found in rows[max(0, index - _NEAR) : index + _NEAR + 1]))
        if case.answer and {*case.answer} - {0, 1, -1, ""}:
            if (keys <= near or {*case.keys} <= near) and {*case.answer} <= near:
                return True
        # With no answer to go by, the keys must be just what the test passes to this function.
        elif keys <= values and case.branch.group and f"{case.branch.group}(" in line:
            return True
    return False


def _parts(key: Literal) -> list[Literal]:
    """Returns the numbers in a key such as "200,15", or else the key itself."""
    if isinstance(key, str) and re.fullmatch(r"\d+(?:[,|:_/ -]+\d+)+", key):
        return [float(part) for part in re.findall(r"\d+", key)]
    return [key]
