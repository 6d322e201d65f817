"""The morning report as the lines that a terminal shows."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import click

from autoloop.core.lazy import dataclass
from autoloop.core.text import clip, one_line, printable
from autoloop.report.mode import Listing
from autoloop.report.morning import Facts, wording
from autoloop.report.morning.escaping import visible
from autoloop.report.morning.facts import MorningReport
from autoloop.report.morning.wording import Block

_WIDEST = 100
_MOST_ITEMS = 25
_MOST_FILES = 10
_ITEM_LENGTH = 1000
_COLOURS = {"good": "green", "bad": "red", "warn": "yellow", "plain": "blue", "muted": None}


def lines(report: MorningReport, columns: int) -> list[str]:
    return list(_Writer(report, min(columns, _WIDEST)).lines())


@dataclass(frozen=True)
class _Writer:
    report: MorningReport
    width: int

    def lines(self) -> Iterator[str]:
        facts = self.report.facts
        yield from self._styled(facts["headline"], bold=True)
        yield from self._styled(" · ".join([facts["title"], *wording.used(facts)]), dim=True)

        if facts["needs"]:
            yield from _heading("Needs you")
        else:
            yield ""
            yield wording.all_clear(facts)
        for need in facts["needs"]:
            yield from self._need(need)

        yield from _heading("Tasks" if wording.has_tasks(facts) else "The work")
        for block in wording.blocks(facts, self.report.mode):
            yield from self._block(block)
        yield from self._about_loop(facts)

        for title, key in (("Read or undo", "commands"), ("Open a pull request", "pullRequest")):
            if facts[key]:
                yield from _heading(title)
                yield from self._commands(facts[key])

    def _need(self, need: Facts) -> Iterator[str]:
        yield ""
        yield from self._styled(need["title"], bold=True, fg="yellow")
        for line in wording.without_edit_ids(need["detail"] or "").splitlines():
            prose, offers, command = line.partition(": autoloop ")
            yield from self._wrapped(f"{prose}:" if offers else prose)
            if offers:  # it must not be broken
                yield f"    autoloop {command}"
        yield from self._quoted(need["question"] or "")
        write = visible if need["itemsArePaths"] else wording.without_edit_ids
        yield from self._bullets([write(item) for item in need["items"]])
        yield from self._commands(need["commands"])

    def _block(self, block: Block) -> Iterator[str]:
        figures = wording.about_block(block)
        if block.name:
            yield ""
            yield from self._styled(block.name, bold=True)
            result = click.style(block.result, fg=_COLOURS[block.tone])
            yield f"  {result}" + (click.style(f" · {figures}", dim=True) if figures else "")
        yield from self._wrapped(block.ending)
        yield from self._quoted(block.summary)
        for listing in block.listings:
            yield from self._listing(listing)
        if block.changes and block.changes["count"]:
            yield from self._files(block.changes)
        if not block.name:
            yield from self._wrapped(figures.capitalize())
        yield from self._commands(block.commands)

    def _files(self, changes: Facts) -> Iterator[str]:
        for file in changes["files"][:_MOST_FILES]:
            size = "" if file["added"] is None else f"  +{file['added']} -{file['removed']}"
            yield f"  {file['status']:8}{visible(file['path'])}{size}"
        if changes["count"] > _MOST_FILES:
            yield f"  and {changes['count'] - _MOST_FILES:,} more: {wording.changed(changes)}"

    def _about_loop(self, facts: Facts) -> Iterator[str]:
        checks = wording.other_checks(facts)
        if checks or wording.judge(facts):
            yield from _heading("Checks")
        for check in checks:
            yield from self._wrapped(f"{wording.check_result(check)}: {check['check']}")
        if checks:
            yield from self._wrapped(wording.checks_ran(facts))
        yield from self._wrapped(wording.judge(facts))
        for listing in wording.listings_of_loop(facts):
            yield from _heading(listing.title)
            yield from self._bullets(listing.items)
        if wording.why_no_changes(facts):
            yield ""
            yield from self._wrapped(wording.why_no_changes(facts), indent="")

    def _listing(self, listing: Listing) -> Iterator[str]:
        if len(listing.items) == 1:
            yield from self._wrapped(f"{listing.title}: {one_line(listing.items[0], _ITEM_LENGTH)}")
        else:
            yield f"  {listing.title}:"
            yield from self._bullets(listing.items)

    def _bullets(self, items: Sequence[str]) -> Iterator[str]:
        for item in items[:_MOST_ITEMS]:
            yield from self._wrap(clip(item, _ITEM_LENGTH), "  • ", "    ")
        if len(items) > _MOST_ITEMS:
            yield f"  and {len(items) - _MOST_ITEMS:,} more"

    def _quoted(self, words: str) -> Iterator[str]:
        """Keeps the agent's line breaks, and marks each line so that none passes for a command."""
        for line in words.splitlines():
            margin = "  │ " + " " * min(len(line) - len(line.lstrip()), self.width // 2)
            yield from self._wrap(line.lstrip(), margin, margin) or ["  │"]

    def _commands(self, commands: Sequence[Facts]) -> Iterator[str]:
        """Never breaks a command, which could then not be copied."""
        room = max((len(command["label"]) + 1 for command in commands), default=0)
        for command in commands:
            label = f"  {printable(command['label'])}:"
            start = label.ljust(room + 3)
            if len(start + command["command"]) > self.width:
                yield click.style(label, dim=True)
                start = "    "
            yield click.style(start, dim=True) + click.style(command["command"], fg="cyan")

    def _styled(
        self, text: str, *, bold: bool = False, dim: bool = False, fg: str = ""
    ) -> list[str]:
        wrapped = self._wrapped(text, indent="")
        return [
            click.style(line, fg or None, bold=bold or None, dim=dim or None) for line in wrapped
        ]

    def _wrapped(self, text: str, indent: str = "  ") -> list[str]:
        return self._wrap(text, indent, indent)

    def _wrap(self, text: str, first_indent: str, indent: str) -> list[str]:
        return textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=first_indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _heading(title: str) -> list[str]:
    return ["", click.style(title, bold=True, underline=True)]
