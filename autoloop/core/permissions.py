"""Who answers when the agent needs a permission, or asks a question."""

from __future__ import annotations

from autoloop.core.lazy import dataclass


@dataclass(frozen=True)
class PermissionPrompt:
    """A request for permission, or a question, on which the agent is waiting."""

    id: str
    session: str
    # What the person would be shown, such as `shell npm install`.
    name: str
    is_question: bool = False
    # It reaches outside the project, or would switch one of the host's own guards off.
    is_off_limits: bool = False
    # Some hosts let nobody but the person answer once it is on the screen.
    can_be_answered: bool = True
    # Although off limits now, it would not have come up under `--permissions allow`.
    allow_prevents: bool = False


@dataclass(frozen=True)
class Refusal:
    """A tool call that did not run for want of a permission."""

    name: str
    # Whether `--permissions allow` would let it through.
    could_be_allowed: bool = False


@dataclass(frozen=True)
class Answer:
    """What autoloop says to a prompt in the person's place."""

    approves: bool
    # For the agent, with a refusal.
    feedback: str = ""


_DECLINE = (
    "Nobody is here to answer. Make a reversible assumption, say which you made, and go on. "
    "If there is none, say what you need and promise BLOCKED."
)
_REFUSE = (
    "Nobody is here to approve this, so it is refused. Find another way that is permitted. "
    "If there is none, say what you need and promise BLOCKED."
)


def answer(prompt: PermissionPrompt, mode: str, *, planning: bool) -> Answer | None:
    """Returns the answer that `--permissions` gives, or None to leave it to the person.

    What a deny rule of the host's covers never gets here.
    """
    if mode == "ask" or not prompt.can_be_answered:
        return None
    if prompt.is_question:
        return Answer(approves=False, feedback=_DECLINE)
    if mode == "allow" and not planning and not prompt.is_off_limits:
        return Answer(approves=True)
    return Answer(approves=False, feedback=_REFUSE)
