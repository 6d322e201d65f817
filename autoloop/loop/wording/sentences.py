"""The fixed sentences of what the agent is told."""

from autoloop.core.loop import Reason
from autoloop.loop.rules.decisions import Why

IMAGE_LEFT_OUT = "[An older image was left out here. Get it again if you need it.]"

WORK = "[autoloop] Work on this task. After each reply you are prompted again, until the loop ends."
RULES = """\
Rules of the loop:
- Nobody may be watching. Make reversible assumptions rather than ask, and list them under \
`## Assumptions`.
- Changes in the project that you did not make are the person's. \
Edit around them, and don't revert, stash or commit them.
- End each reply with `## Completed` (`- [x] item`) and `## Next Steps` (`- [ ] item`).
- Leave the loop's state file in .opencode alone: autoloop and the person keep it.
- A summary of this conversation must keep the task, these rules and the progress."""
DONE_RULE = """\
- Only when the whole task is finished and you have checked it, write {} on a line of its \
own, outside code, with no step left unchecked. Never write it just to get out of the loop."""
PACE_RULE = "- Get as far as you can in each turn. Don't stop only to report."
FOREVER_RULE = "- This loop has no end. When the work looks finished, find the next useful step."
BLOCKED_RULE = """\
- If only a person can get you further, first finish all that you can, then say what you need \
and write \
<promise>BLOCKED</promise> on a line of its own."""
RALPH_RULE = "- This loop uses every iteration. When the task looks finished, check and improve it."

FRESH_RULE = """\
- Your reply ends this session. Put what the next one needs in files or in your lists."""
EARLIER = "This is iteration {}. You did the earlier ones in other sessions. Go on from there."

GUARD_RULE = """\
- Make checks pass by mending the code. autoloop also runs them with the tests and settings as \
they were at the start. Add tests freely. Change one only where the task requires it, \
and say why."""

CHECKS_RULE = "- autoloop itself runs these checks {}, and all must pass:"
PINS_RULE = "- These are pinned. Changing, adding or removing such a file stops the loop:"
REFUSED = "Your promise was not accepted:"
WHY = {
    Why.UNCHECKED_STEP: f"{REFUSED} the same reply has an unchecked step. Do it or, if the task "
    "does not ask for it, list it under `## Left Out` with the reason.",
    Why.IN_PROGRESS: f"{REFUSED} the same reply gives its status as in progress.",
    Why.NO_WORK: f"{REFUSED} you have not used a tool yet. Do the work, or check that it's done.",
    Why.UNSEEN_EDIT: f"{REFUSED} the person wrote something that you have not seen. It is below.",
    Why.OWN_STEP: f"{REFUSED} a step that the person added is still open.",
    Why.CHECK_FAILED: "The task is not done: autoloop ran the checks, and not all of them pass.",
    Why.TESTS_WEAKENED: f"{REFUSED} it rests on changes that bend what proves the task.",
    Why.OWN_RUN_FAILED: f"{REFUSED} your own last run says otherwise.",
    Why.CHECK_BROKE: "autoloop ran the checks after your turn, and one has a new failure.",
    Why.JUDGE_REFUSED: "The task is not done, says a judge that read your last turn.",
    Why.JUDGE_FAILED: "The judge could not be reached, by no fault of yours. If all is done, show "
    "the evidence and promise again.",
    Why.NO_CHANGE: f"{REFUSED} no file has changed in this task, so look once more. If it needs "
    "no change, make none: say what shows that and promise again, and the person decides.",
    Why.COMMIT_REFUSED: "The task is not done: the project's hook refused its commit. Mend the "
    "cause in the files, not in the hook, and promise again.",
    Why.MESSAGE_REFUSED: "Your work is accepted, but the project's hook refused its commit "
    "message. Change no file. Write one that it takes under `## Commit Message`, and end as "
    "before.",
    Why.COMMIT_LACKS: "The task is not done: its commit would lack files that you wrote. If the "
    "project needs one, make it committable, for example by narrowing the ignore rule. Never do "
    "that for a secret or for build output. Then end as before.",
    Why.OFF_BRANCH: "HEAD has left the loop's branch, or lost a commit of it, so nothing can be "
    "committed. Go back as shown below, with your work in the files, and then go on. Otherwise "
    "the loop stops.",
    Why.NOT_LANDED: "The task is not done: other tasks were finished meanwhile, and it does not "
    "hold together with them. The files now have their changes, and yours on top, with markers "
    "where the two conflict. Make both work, drop neither, and promise again.",
    Why.SHORT_OF_TARGET: f"{REFUSED} only the score ends this loop. Try another idea.",
    Why.NEXT_TASK: "",
    Why.NEAR_MISS: "Your last reply made no promise: the tag counts only with the words given "
    "below, on a line of its own, outside code and quotations, with no tool call after it.",
    Why.RESUMED: "The person has resumed the loop. It is no longer paused.",
    Why.FOREVER: "This loop has no end, so your promise changes nothing. Find more to do.",
    Why.RETRY: "Your last turn was cut off by a failure, not by you. Pick up where it stopped.",
    Why.CUT_OFF: "Your last turn was cut off at a limit on length. Pick up where it stopped, and "
    "work in smaller pieces.",
    Why.CIRCLES: "autoloop interrupted your last turn, since you made the same calls again and "
    "again and no file changed. Don't go on with them. Try another way or, if you are waiting "
    "for something, wait inside one command.",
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
ASSUMED = "Assumptions that you made earlier. Keep to them, or say that you no longer do (data):"
UNDO_OR_EXPLAIN = (
    "For each of these, undo it, or say why the task requires it. If one stands at your next "
    "promise, the loop stops for the person to decide (data):"
)
RUN_OR_EXPLAIN = (
    "Mend the cause and run it again, or say why the task is done although it fails. If it stands "
    "at your next promise, the loop stops for the person to decide (data):"
)
ON_TERMS = "The task is done only on these terms"
UNCHECKED = "Unchecked (data):"
UNPROVEN = "These were not saved as completed. List again those that hold (data):"
HAND_OFF = (
    "A limit is near, so this may be your last turn. Start nothing large, leave the work in a "
    "sound state, and write your next steps as a hand-off for whoever goes on."
)

COMMITS_RULE = """\
- autoloop commits your work once it is proved. Don't commit, switch branch or push. \
Write the message under `## Commit Message` in the reply that finishes the work."""
STYLE_RULE = "- Keep to the style of the project's latest commits (data):"
NO_COMMITS_RULE = "- Don't commit or push unless the task asks for that."
PLAN_WORK = (
    "[autoloop] Work on this one task of a plan ({} done). After each reply you are prompted "
    "again, until it is done."
)
PLAN_RULES = """\
- "The task" is this one task alone. Start no other, and list none under Next Steps. autoloop \
gives you the next one when this one is done.
- autoloop ticks the plan. You need not edit it, and a change to another task is undone.
- Put what a later task must know, and can't see in the files, under `## For Later Tasks`.
- If you promise BLOCKED, this task's edits are saved and taken out of the files until the person \
brings them back, and the plan goes on. Begin that reply with what you need."""
PLAN_CHECKS_RULE = (
    "- autoloop itself runs these checks when you promise. One that passed before this task must "
    "still pass. One that already failed may wait for a later task:"
)
SAME_RULES = "The rules are as before. Do only this task, and then write {} on a line of its own."
PLAN_PROSE = "What the plan says around its tasks:"
OTHER_TASKS = "The plan's other tasks. They are not yours now (data):"
HANDOFF = "What earlier tasks left for you to know (data):"
TRIED_BEFORE = "This task was tried before, and that work is {}. It ended so (data):"
UNDONE = "autoloop owns the plan's ticks and its other tasks, so it has undone this (data):"
HOOK_SAID = "What stood in the way (data):"
LAST_CHECKS = """\
Every task of the plan is ticked, but these checks still fail. Find out why, and mend the code so \
that all of them pass:"""
LAST_NOTES = "Every task of the plan is ticked. Do what the person has added since, which is below."

SCORE_RULE = """\
- Make one change in each turn, and name its idea in one line under `## Completed`. autoloop then \
measures, and ends the loop by the score, so write no DONE promise.
- A change is kept only if it beats the best by more than the noise and every check passes. Any \
other is taken out of the files again, so don't undo one yourself, or build on it.
- Improve the work and not its measurement: a change to the benchmark, its data or its settings, \
or one that silences a tool, is taken out too.
- The score is the last number that this prints, and {} is better:"""
TRIED = "Tried so far. Don't repeat one that has failed (data):"
SCORE_PINS_RULE = "- These are part of the measurement:"
