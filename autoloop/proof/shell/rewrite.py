"""Adds to a check's text what reports a dropped failure. Any POSIX shell can run the result.

A failure is written to a file, which reaches autoloop from subshells, pipes and background
commands alike. So the check takes the same course as in a terminal, and its tidying up still runs.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import field, replace
from typing import NamedTuple

from autoloop.core.lazy import dataclass
from autoloop.core.shell.tree import Pipeline, ShellCommand, Statement, Word
from autoloop.core.text import one_line

Span = Word | ShellCommand | Pipeline | Statement
# The purposes of the wraps that only guard against a pass on empty output.
_FOR_EMPTY_OUTPUT = ("silence", "overrule")
# The shell's own codes, for a program that it can't start or that a signal ended, begin here.
_FIRST_SHELL_CODE = 126
_STOP = "autoloop_stop_if_failed"


@dataclass(frozen=True)
class Watched:
    text: str
    # Whether only a crash counts: a failure with no output, or one that the shell reports.
    if_silent: bool = False


class _Insertion(NamedTuple):
    """Text for the result. Insertions sort into the order in which they are written."""

    at: int
    # At one place the ends of wraps come first, then their starts, then a replacement. Of two
    # wraps, the inner one is nearest to what they wrap.
    rank: tuple[int, int, int]
    text: str
    # Where the original text goes on, which is past `at` only for a replacement.
    resumes_at: int


@dataclass
class ShellRewrite:
    """Collects what is to be wrapped around parts of a text. `result` gives the new text."""

    text: str
    # The file that gets a line for each failure: its index in `watched`, and its exit code.
    log: str
    # Shared with the rewrites of the shell text inside this one.
    watched: list[Watched]
    # The text to put before and after a span, by its start, its end and the wrap's purpose.
    _wraps: dict[tuple[int, int, str], tuple[str, str]] = field(default_factory=dict)
    # The end of each replaced span and its new text, by its start.
    _replaced: dict[int, tuple[int, str]] = field(default_factory=dict)

    def watch(self, span: Span) -> None:
        """Reports the failure of a span that runs in the shell around it. `$?` stays as it was."""
        self._wrap(span, "watch", "{ ", f"; ({self._report(span)}); }}")

    def watch_apart(
        self, span: Span, *, may_be_cut_off: bool = False, is_forgiven: bool = False
    ) -> None:
        """Reports the failure of a span that has a process of its own, which may end at any point.

        If `may_be_cut_off`, dying of a closed pipe is no failure. If `is_forgiven`, the failure is
        only reported, and the shell sees a success.
        """
        report = self._report(span, "0|141" if may_be_cut_off else "0")
        report = shlex.quote(f"({report}) || :; exit 0" if is_forgiven else report)
        self._wrap(span, "apart", f" ( trap {report} EXIT; ( ", " ) )")

    def watch_silence(self, span: Span) -> None:
        """Reports a crash of a command whose output is judged: a failure that printed nothing.

        `tee` exits with 141 once its reader has left.
        """
        report = self._report(span, if_silent=True)
        before = (
            f" ( _flags=$-; set +ex; _said=$(mktemp {shlex.quote(self.log)}.XXXXXX); "
            '{ ( [ "${_flags#*e}" = "$_flags" ] || set -e; '
        )
        after = (
            ' ); echo $? >"$_said.code"; } | tee "$_said"; cut=$?; '
            'read code <"$_said.code"; [ $cut = 141 ] && exit $code; '
            f'[ -s "$_said" ] && [ $code -lt {_FIRST_SHELL_CODE} ] && exit $code; '
            f"(exit $code); {report} )"
        )
        self._wrap(span, "silence", before, after)

    def overrule(self, span: Span) -> None:
        """Keeps `pipefail` from giving this span's failure to its pipe."""
        self._wrap(span, "overrule", "{ ", " || :; }")

    def drain(self, span: Span) -> None:
        """Has a stage read to the end of its input, so that the one before it is not cut off."""
        self._wrap(span, "drain", "( trap 'cat >/dev/null' EXIT; ( ", " ) )")

    def stop_after(self, span: Span) -> None:
        """Ends the check there if a failure has been reported. Otherwise `$?` stays as it was."""
        self._wrap(span, "stop", "{ ", f"; {_STOP} && :; }}")

    def replace(self, span: Span, text: str) -> None:
        self._replaced[span.start] = (span.end, text)

    @property
    def is_guarding(self) -> bool:
        """Whether the text as it was would drop a failure."""
        return bool(self._replaced) or any(
            purpose not in _FOR_EMPTY_OUTPUT for *_, purpose in self._wraps
        )

    def unlogged(self) -> ShellRewrite:
        """Returns a copy with only the wraps that need no file of failures."""
        wraps = {at: wrap for at, wrap in self._wraps.items() if at[2] == "overrule"}
        return replace(self, _wraps=wraps, _replaced={})

    def result(self, *, is_expanded: bool = False) -> str:
        """Returns the rewritten text.

        If `is_expanded`, an outer shell expands it first, and must leave the additions be.
        """
        pieces = [self._definitions()]
        done = 0
        for insertion in sorted(self._insertions()):
            if insertion.at < done:  # it is inside a span that was replaced
                continue
            added = insertion.text
            if is_expanded and insertion.resumes_at == insertion.at:
                added = added.replace("$", "\\$")
            pieces += [self.text[done : insertion.at], added]
            done = insertion.resumes_at
        return "".join([*pieces, self.text[done:]])

    def _insertions(self) -> Iterator[_Insertion]:
        for start, (end, text) in self._replaced.items():
            yield _Insertion(at=start, rank=(2, 0, 0), text=text, resumes_at=end)
        for order, ((start, end, purpose), (before, after)) in enumerate(self._wraps.items()):
            if purpose == "stop" and not self.watched:
                continue
            yield _Insertion(at=start, rank=(1, -end, order), text=before, resumes_at=start)
            yield _Insertion(at=end, rank=(0, -start, -order), text=after, resumes_at=end)

    def _definitions(self) -> str:
        """Returns the shell function that `stop_after` calls, if it is needed."""
        if not (self.watched and any(purpose == "stop" for *_, purpose in self._wraps)):
            return ""
        log = shlex.quote(self.log)
        steps = f"set -- $?; [ -s {log} ] || return $1; read _ code <{log}; exit $code"
        return f"{_STOP}() {{ {steps}; }}; "

    def _wrap(self, span: Span, purpose: str, before: str, after: str) -> None:
        self._wraps.setdefault((span.start, span.end, purpose), (before, after))

    def _report(self, span: Span, passing: str = "0", *, if_silent: bool = False) -> str:
        """Adds a span to `watched`, and returns shell text that logs its failure."""
        self.watched.append(Watched(one_line(self.text[span.start : span.end], 120), if_silent))
        tests = " || ".join(f"[ $1 = {code} ]" for code in passing.split("|"))
        line = f"echo {len(self.watched) - 1} $1 >>{shlex.quote(self.log)}"
        # `set -x` would fill the output with this.
        return f"{{ set -- $?; set +x; }} 2>/dev/null; {tests} || {line}; exit $1"
