"""Adds to a check's text what reports a dropped failure. Any POSIX shell can run the result.

A failure is written to a file, which reaches autoloop from subshells, pipes and jobs alike. So the
check takes the same course as it would in a terminal, and its own tidying up still runs.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

from autoloop.core.shell.tree import Pipeline, ShellCommand, Statement, Word
from autoloop.core.text import one_line

Span = Word | ShellCommand | Pipeline | Statement
_FOR_ABSENCE = ("silence", "overrule")
# The shell's own codes, for a program that it can't start or that a signal ended, begin here.
_FIRST_SHELL_CODE = 126
_STOP = "autoloop_stop_if_failed"


@dataclass(frozen=True)
class Watched:
    text: str
    # Whether only a crash counts: a failure with no output, or one that the shell reports.
    if_silent: bool = False


@dataclass
class ShellRewrite:
    text: str
    # The file that gets a line for each failure: its index in `watched`, and its exit code.
    log: str
    # Shared with the rewrites of the shell text inside this one.
    watched: list[Watched]
    _wraps: dict[tuple[int, int, str], tuple[str, str]] = field(default_factory=dict)
    _replaced: dict[int, tuple[int, str]] = field(default_factory=dict)

    def watch(self, span: Span) -> None:
        """For what runs in the shell that holds it. `$?` stays as it was."""
        self._wrap(span, "watch", "{ ", f"; ({self._report(span)}); }}")

    def watch_apart(
        self, span: Span, *, may_be_cut_off: bool = False, is_forgiven: bool = False
    ) -> None:
        """For what has a process of its own, which `exit` or `set -e` may end at any point.

        If `is_forgiven`, the failure is only reported, and the shell sees a success.
        """
        report = self._report(span, "0|141" if may_be_cut_off else "0")
        report = shlex.quote(f"({report}) || :; exit 0" if is_forgiven else report)
        self._wrap(span, "apart", f" ( trap {report} EXIT; ( ", " ) )")

    def watch_silence(self, span: Span) -> None:
        """For a command whose output is judged. `tee` exits 141 once its reader has left."""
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
        """Keeps `pipefail` from giving its failure to the pipe."""
        self._wrap(span, "overrule", "{ ", " || :; }")

    def drain(self, span: Span) -> None:
        self._wrap(span, "drain", "( trap 'cat >/dev/null' EXIT; ( ", " ) )")

    def stop_after(self, span: Span) -> None:
        """Ends the check there if a failure has been reported. Otherwise `$?` stays as it was."""
        self._wrap(span, "stop", "{ ", f"; {_STOP} && :; }}")

    def replace(self, span: Span, text: str) -> None:
        self._replaced[span.start] = (span.end, text)

    @property
    def is_guarding(self) -> bool:
        """Whether the text as it was would drop a failure."""
        return bool(self._replaced) or any(why not in _FOR_ABSENCE for *_, why in self._wraps)

    def unlogged(self) -> ShellRewrite:
        """With only what needs no file of failures."""
        wraps = {at: wrap for at, wrap in self._wraps.items() if at[2] == "overrule"}
        return ShellRewrite(self.text, self.log, self.watched, wraps)

    def result(self, *, is_expanded: bool = False) -> str:
        """If `is_expanded`, an outer shell expands it first, and must leave the additions be."""
        # At one place: ends before starts, and the inner of two wraps nearest to what they wrap.
        edits = [(start, 2, 0, 0, text, end) for start, (end, text) in self._replaced.items()]
        for order, ((start, end, why), (before, after)) in enumerate(self._wraps.items()):
            if why == "stop" and not self.watched:
                continue
            edits += [(start, 1, -end, order, before, start), (end, 0, -start, -order, after, end)]
        pieces = [self._definitions()]
        done = 0
        for at, *_, text, end in sorted(edits):
            if at >= done:
                added = text.replace("$", "\\$") if is_expanded and end == at else text
                pieces += [self.text[done:at], added]
                done = end
        return "".join([*pieces, self.text[done:]])

    def _definitions(self) -> str:
        if not (self.watched and any(why == "stop" for *_, why in self._wraps)):
            return ""
        log = shlex.quote(self.log)
        steps = f"set -- $?; [ -s {log} ] || return $1; read _ code <{log}; exit $code"
        return f"{_STOP}() {{ {steps}; }}; "

    def _wrap(self, span: Span, why: str, before: str, after: str) -> None:
        self._wraps.setdefault((span.start, span.end, why), (before, after))

    def _report(self, span: Span, passing: str = "0", *, if_silent: bool = False) -> str:
        self.watched.append(Watched(one_line(self.text[span.start : span.end], 120), if_silent))
        tests = " || ".join(f"[ $1 = {code} ]" for code in passing.split("|"))
        line = f"echo {len(self.watched) - 1} $1 >>{shlex.quote(self.log)}"
        # `set -x` would fill the output with this.
        return f"{{ set -- $?; set +x; }} 2>/dev/null; {tests} || {line}; exit $1"
