"""A plan's loop and its jobs with no host."""

from autoloop.core.arguments import parse
from autoloop.core.world import Worktree
from autoloop.loop.controller import Controller
from autoloop.workspace import worktrees
from tests.controller.chat import Chat
from tests.support import git


def chat_in(root, database):
    return Chat(Controller(root, database), root.name)


def plan_loop(chat, flags=""):
    root, _ = worktrees.add(Worktree(str(chat.root), "", jobs=2), "plan", "HEAD")
    plan = chat_in(root, chat.controller.loops.database)
    plan.commands.start(plan.origin(), parse(f"--plan PLAN.md --debounce 0 --stall off {flags}"))
    return plan


def job(plan, task):
    tree = Worktree(plan.state.project, "", plan_loop=plan.state.id, task=task)
    root, _ = worktrees.add(tree, task, git(plan.root, "rev-parse", "HEAD").strip())
    own = chat_in(root, plan.controller.loops.database)
    own.start(f"--plan PLAN.md --only {task}")
    return own
