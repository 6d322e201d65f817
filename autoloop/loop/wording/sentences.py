"""The fixed sentences of what the agent is told, with the person's version of each `Why`."""

from __future__ import annotations

from typing import NamedTuple

from autoloop.core.loop import Reason
from autoloop.loop.rules.decisions import Why

IMAGE_LEFT_OUT = "[An older image was left out here. Get it again if you need it.]"

WORK = "[autoloop] Work on this task. After each reply you are prompted again, until the loop ends."
RULES = """\
Rules of the loop:
- Nobody may be watching. Make reversible assumptions rather than ask, and list them under \
`## Assumptions`.
- Changes that you did not make are the person's: don't revert, stash or commit them. Leave the \
state file in .opencode alone.
- End each reply with `## Completed` (`- [x] item`) and `## Next Steps` (`- [ ] item`).
- If you are compacted, keep the task and these rules."""
DONE_RULE = """\
- Last, go through each part of the task and remove your scratch files. List a part that you did \
not do under `## Left Out`.
- Only when the task is done and checked, sum up, leave Next Steps empty (advice goes in the \
summary), and write {} on a line of its own, outside code. Never write it just to get out."""
PACE_RULE = "- Don't stop only to report."
FOREVER_RULE = "- This loop has no end. When the work looks finished, find the next useful step."
BLOCKED_RULE = """\
- If only a person can get you further, finish what you can, say what you need, and write \
<promise>BLOCKED</promise> on a line of its own."""
RALPH_RULE = "- This loop uses every iteration. When the task looks finished, check and improve it."

FRESH_RULE = """\
- Your reply ends this session. Put what the next one needs in files or in your lists."""
EARLIER = "This is iteration {}. You did the earlier ones in other sessions. Go on from there."

SANDBOX_RULE = """\
- You and the checks run in a sandbox. It lets you write only to the project, $TMPDIR and package \
caches, and not to git's config and hooks or any agent's settings. It hides SSH keys and cloud \
credentials. There, "Read-only file system", "Device or resource busy" or "Operation not \
permitted" is its refusal, and no fault to mend or to work around. Install packages in the \
project. If the task needs another path, say which."""

GUARD_RULE = "- Change an old test or its settings only if the task needs it, and say why."
_SAY_WHY_NOT = 'If none can, write "No test can show this, because" and why.'
TEST_RULE = f"- Add a test that fails without your change, unless one already does. {_SAY_WHY_NOT}"
WHY_NOT_SHOWN = "Why your tests show nothing (data):"

CHECKS_RULE = "- autoloop itself runs these checks {}, and all must pass:"
MEND_OLD_FAILURES = (
    "The loop can't be done until what fails already passes, even if your task did not cause it. "
    "Mend that too or, if it is not yours to mend, do the task and then promise BLOCKED."
)
# The same for the person, of one check and of several.
FAILS_ALREADY = "The loop can't be done until {} passes, and it fails already."
FAIL_ALREADY = "The loop can't be done until {} pass, and they fail already."
PINS_RULE = "- These are pinned. Changing, adding or removing such a file stops the loop:"
REFUSED = "Your promise was not accepted:"


class Explanation(NamedTuple):
    """Why the loop goes on: in a few words for the iteration's label, and for the agent."""

    to_person: str
    to_agent: str


EXPLANATIONS = {
    Why.UNCHECKED_STEP: Explanation(
        "DONE refused: a step is unchecked",
        f"{REFUSED} the same reply has an unchecked step. Do it or, if the task does not ask for "
        "it, list it under `## Left Out` with the reason.",
    ),
    Why.IN_PROGRESS: Explanation(
        "DONE refused: the reply says in progress",
        f"{REFUSED} the same reply gives its status as in progress.",
    ),
    Why.NO_WORK: Explanation(
        "DONE refused: no tool was used",
        f"{REFUSED} you have not used a tool yet. Do the work, or check that it's done.",
    ),
    Why.UNSEEN_EDIT: Explanation(
        "DONE refused: the agent had not seen your edit",
        f"{REFUSED} the person wrote something that you have not seen. It is below.",
    ),
    Why.OWN_STEP: Explanation(
        "DONE refused: your step is open",
        f"{REFUSED} a step that the person added is still open.",
    ),
    Why.CHECK_FAILED: Explanation(
        "DONE refused",
        "The task is not done: autoloop ran the checks, and not all of them pass.",
    ),
    Why.TESTS_WEAKENED: Explanation(
        "DONE refused: tests weakened",
        f"{REFUSED} it rests on changes that bend what proves the task.",
    ),
    Why.OWN_RUN_FAILED: Explanation("DONE refused", f"{REFUSED} your own last run says otherwise."),
    Why.NO_CHANGE: Explanation(
        "DONE questioned: no file changed",
        "No file has changed, so the checks show nothing new. Look once more, and do what "
        "the task still needs. If it needs no change, say what shows that. Then promise again.",
    ),
    Why.NO_TEST: Explanation(
        "DONE questioned: no test shows the change",
        "Nothing in the checks shows your change. Finish whatever is missing, and "
        f"add a test that fails without the change and passes with it. {_SAY_WHY_NOT} Then "
        "promise again. You are asked this only once.",
    ),
    Why.CHECK_BROKE: Explanation(
        "a check has a new failure",
        "autoloop ran the checks after your turn, and one has a new failure.",
    ),
    Why.JUDGE_REFUSED: Explanation(
        "DONE refused", "The task is not done, says a judge that read your last turn."
    ),
    Why.JUDGE_FAILED: Explanation(
        "DONE refused",
        "The judge could not be reached, by no fault of yours. If all is done, show the evidence "
        "and promise again.",
    ),
    Why.REVIEW_FAILED: Explanation(
        "DONE refused by the reviewer",
        "The task is not done, says a reviewer that has read your changes.",
    ),
    Why.COMMIT_REFUSED: Explanation(
        "DONE refused: a hook refused the commit",
        "The task is not done: the project's hook refused its commit. Mend the cause in the "
        "files, not in the hook, and promise again.",
    ),
    Why.MESSAGE_REFUSED: Explanation(
        "a hook refused the commit's message",
        "Your work is accepted, but the project's hook refused its commit message. Change no "
        "file. Write one that it takes under `## Commit Message`, and end as before.",
    ),
    Why.COMMIT_LACKS: Explanation(
        "DONE refused: the commit would lack a file",
        "The task is not done: its commit would lack files that you wrote. If the project needs "
        "one, make it committable, for example by narrowing the ignore rule. Never do that for a "
        "secret or for build output. Then end as before.",
    ),
    Why.OFF_BRANCH: Explanation(
        "told to go back to the loop's branch",
        "HEAD has left the loop's branch, or lost a commit of it, so nothing can be committed. Go "
        "back as shown below, with your work in the files, and then go on. Otherwise the loop "
        "stops.",
    ),
    Why.NEAR_MISS: Explanation(
        "the DONE tag did not count",
        "Your last reply made no promise: the tag counts only with the words given below, on a "
        "line of its own, outside code and quotations, with no tool call after it.",
    ),
    Why.RESUMED: Explanation("resumed", "The person has resumed the loop. It is no longer paused."),
    Why.FOREVER: Explanation(
        "DONE ignored: the loop runs forever",
        "This loop has no end, so your promise changes nothing. Find more to do.",
    ),
    Why.RETRY: Explanation(
        "retry", "Your last turn was cut off by a failure, not by you. Pick up where it stopped."
    ),
    Why.CUT_OFF: Explanation(
        "retry: the reply was cut off",
        "Your last turn was cut off at a limit on length. Pick up where it stopped, and work in "
        "smaller pieces.",
    ),
    Why.CIRCLES: Explanation(
        "the last turn went in circles",
        "autoloop interrupted your last turn, since you made the same calls again and again and "
        "no file changed. Don't go on with them. Try another way or, if you are waiting for "
        "something, wait inside one command.",
    ),
}
OR_STOP = "or promise BLOCKED and say what you need. Otherwise the loop stops."
NUDGES = {
    Reason.NEEDS_PERMISSION: f"Your tool calls are refused. Use what is permitted, {OR_STOP}",
    Reason.STALLED: f"You are not using any tool. Take a concrete step with one, {OR_STOP}",
    Reason.REPEATING: f"You repeat a reply and change nothing. Try another way, {OR_STOP}",
    Reason.POLLING: "Your tools return what they did before, and nothing changes. Do other work, "
    f"wait inside one command, {OR_STOP}",
}
OWN_STEPS = (
    "Steps that the person added. When one is done, list it under `## Completed` in the same words:"
)
RESTORED = (
    "The person has put files back as they were earlier. Read a file again before you edit it, "
    "and do not simply redo what was taken back (data):"
)
BROUGHT_BACK = (
    "The person has brought a task's saved work back into these files. Keep it, and read a file "
    "again before you edit it (data):"
)
ASSUMED = "Assumptions that you made earlier. Keep to them, or say that you no longer do (data):"
UNDO_OR_EXPLAIN = (
    "For each of these, undo it, or say why the task requires it. If one stands at your next "
    "promise, the loop stops for the person to decide (data):"
)
RUN_OR_EXPLAIN = (
    "Mend the cause and run it again, or say why the task is done although it fails. If it stands "
    "at your next promise, the loop stops for the person to decide (data):"
)
MEND_ONLY_THESE = (
    "The reviewer's findings. Mend only these, and change nothing else. If one is mistaken, say "
    "what shows that. Then promise again (data):"
)
STILL_RUNNING = "Still running in the background, and no longer waited for:"
UNCHECKED = "Unchecked (data):"
UNPROVEN = "These were not saved as completed. List again those that hold (data):"
HAND_OFF = (
    "A limit is near, so this may be your last turn. Start nothing large, leave the work in a "
    "sound state, and write your next steps as a hand-off for whoever goes on."
)

COMMITS_RULE = """\
- Don't commit, switch branch or push. autoloop commits, with what your last reply has under \
`## Commit Message`."""
STYLE_RULE = "- Keep to the log's style (data):"
NO_COMMITS_RULE = "- Don't commit or push unless the task asks for that."
HOOK_SAID = "What stood in the way (data):"
