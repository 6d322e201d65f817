"""Finds a check among results that have been stored."""

from __future__ import annotations

from collections.abc import Iterable

from autoloop.core.evidence import Check, Result
from autoloop.system.masking import masked


def result_of(check: Check, stored: Iterable[Result]) -> Result | None:
    """Returns a check's stored result, in which any secret of the check's own is masked."""
    spellings = (check, masked(check))
    return next((result for result in stored if result.check in spellings), None)
