"""Every command in the guides runs as printed, with autoloop installed as a person gets it.

The model is scripted. `gh` and `npm` have stand-ins, and a push goes to a folder.
To see what each command prints, for pasting into a guide, run this file with `-s -n0`.
"""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autoloop.demo.reply import Reply
from autoloop.hosts.catalog import HOSTS
from tests.hosts.conftest import NO_FILE_INDEX, SHORT_LIFE, new_home
from tests.hosts.guides import GUIDES, Guide, Reader
from tests.hosts.screen import tui
from tests.hosts.test_side_by_side import loops
from tests.hosts.where import CLAUDE, V2, on, variant_on_demand
from tests.hosts.workflow import Workflow
from tests.hosts.world import shell
from tests.support import DONE, PASS, REPOSITORY, git, new_repository, until

WHEEL = "wheel"
GIT_URL = "git-url"
TOOLS = Path(sys.executable).parent
UV_SETTINGS = {
    "UV_CACHE_DIR": str(REPOSITORY / ".cache" / "uv"),
    "UV_CONSTRAINT": str(REPOSITORY / "requirements.lock"),
    "UV_LINK_MODE": "copy",
    "UV_PYTHON": sys.executable,
}
# Where a home has the `python` and the `pytest` of its projects.
PROJECT_TOOLS = ".local/share/uv/tools/pytest/bin"
SHOP = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "shop.py": "def total(prices, discount=0):\n    return sum(prices) - discount\n",
    "tests/test_shop.py": (
        "from shop import total\n\n\ndef test_total():\n    assert total([150, 50]) == 200\n"
    ),
}
FOLLOWED = set()


def follows(*names, installed_from):
    """Names a test's guides. The other kind of install is tested when this file is named."""
    FOLLOWED.update(names)
    (other,) = {WHEEL, GIT_URL} - {installed_from}
    return pytest.mark.parametrize("source", [installed_from, variant_on_demand(other)])


# Installing


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A repository that has the checkout's files as they are now."""
    folder = new_repository(tmp_path_factory.mktemp("autoloop"))
    files = git(REPOSITORY, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in files.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "All")
    return folder


@pytest.fixture(scope="session")
def installed_home(tmp_path_factory, repository):
    """Gives a home in which the README's line has installed autoloop, once for each source."""

    @functools.cache
    def install(source):
        folder = tmp_path_factory.mktemp(source)
        home = folder / "Test Üser"
        home.mkdir()
        environment = os.environ | UV_SETTINGS | {"HOME": str(home)}
        environment["PATH"] = os.pathsep.join([str(TOOLS), os.environ["PATH"]])
        environment["UV_TOOL_DIR"] = str(home / ".local/share/uv/tools")
        environment["UV_TOOL_BIN_DIR"] = str(home / ".local/bin")
        address = f"git+{repository.as_uri()}"
        if source == WHEEL:
            build = ["uv", "build", "--wheel", "--out-dir", folder, repository]
            subprocess.run(build, env=environment, check=True)
            (address,) = folder.glob("*.whl")
        readme = (REPOSITORY / "README.md").read_text("utf-8")
        (line,) = re.findall(r"^uv tool install .*", readme, re.M)
        *command, _ = shlex.split(line, comments=True)
        subprocess.run([*command, address], cwd=home, env=environment, check=True)
        subprocess.run(["uv", "tool", "install", "pytest"], cwd=home, env=environment, check=True)
        return home

    return install


@pytest.fixture
def home(installed_home, source, host, program, dead_proxy, shared_server):
    """A home with nothing in it but autoloop, a host on its default permissions, and tools."""
    shared_server.close()
    folder = installed_home(source)
    kept = (folder / ".local").rename(folder.with_name("kept"))
    shutil.rmtree(folder)
    shutil.rmtree(kept / "state", ignore_errors=True)
    folder.mkdir()
    kept.rename(folder / ".local")

    home = new_home(folder, host, program, dead_proxy)
    home.command = str(folder / ".local/bin/autoloop")
    furnish(home, folder / PROJECT_TOOLS)
    git(folder, "config", "--file=.gitconfig", "user.name", "test")
    git(folder, "config", "--file=.gitconfig", "user.email", "test@example.invalid")
    return home


def furnish(home, project_tools):
    folders = (home.folder / ".local/bin", project_tools, home.environment["PATH"])
    home.environment["PATH"] = os.pathsep.join(map(str, folders))
    if home.host == CLAUDE:
        home.settings.unlink()


def add_program(home, name, script):
    path = home.folder / "bin" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def project(home, new_project):
    return new_project(home, home.folder / "shop")


@pytest.fixture
def reader(project):
    return Reader(project)


def commit(project, files):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    git(project.folder, "add", ".")
    git(project.folder, "commit", "-qm", "Begin")


def writes(files):
    """A reply of the agent that writes these files."""
    commands = (f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items())
    return shell("; ".join(commands))


# Your first loop

EXPORT = {"export.py": "def as_csv(orders):\n    return '\\n'.join(map(','.join, orders))\n"}


@on(V2)
@follows("first-loop.md", installed_from=GIT_URL)
def test_your_first_loop(project, reader):
    home = project.home
    # With its own list of models and nothing tuned, as a person has it.
    for name in ("OPENCODE_MODELS_PATH", *SHORT_LIFE, *NO_FILE_INDEX):
        del home.environment[name]
    project.configure(snapshot=True)
    commit(project, SHOP)
    reader.open("first-loop.md")

    demo = reader.run("autoloop demo")
    assert "The work\n  Verified: " in demo.partition("autoloop report shows this")[2]
    assert "autoloop history" not in demo  # its record is thrown away
    assert not home.state.exists()
    reader.run("autoloop install")
    assert "ok      OpenCode 2." in reader.run("autoloop doctor")

    with tui(project, size=(60, 180)) as screen:
        project.script(writes(EXPORT), "## Next Steps\n- [ ] Try it", shell("python export.py"))
        project.script(f"## Completed\n- [x] Try it\n\n{DONE}")
        reader.type(screen, "/auto-loop")
        (service,) = project.children()
        assert "Test Üser" in service.cmdline()[0]
        reader.run("autoloop diff")
        steer(project, reader, screen)

    project.script(shell("touch totals.py"), DONE)
    reader.run("autoloop run")
    assert (project.folder / "totals.py").exists()
    reader.close()


def steer(project, reader, screen):
    lists = "## Completed\n- [x] Write from_csv\n\n## Next Steps\n- [ ] Skip the header row"
    second_turn = project.gate()
    project.script(shell("touch reading.py"), lists, Reply(lists, gate=second_turn))
    project.script(Reply("Never seen.", gate=project.gate()))
    reader.type(screen, "/auto-loop")
    screen.until(lambda: len(project.requests) == 7)
    screen.until(lambda: "iteration: 1" in project.file.read_text())
    reader.run("cat")

    screen.dialog(reader.guide.take("/auto-loop status").command, "Running at iteration 1/10")
    screen.dialog(reader.guide.take("/auto-loop-help").command, "/cancel-auto-loop")
    reader.type(screen, "/auto-loop pause")
    screen.until(lambda: not project.state().loop.active)
    second_turn.set()
    screen.shows("Paused at iteration 1/10")
    screen.hides("esc interrupt")
    reader.type(screen, "/auto-loop resume")
    screen.until(lambda: len(project.requests) == 8)
    assert "Use semicolons" in project.requests[-1].messages[-1]
    reader.type(screen, "/cancel-auto-loop")
    screen.shows("Cancelled at iteration 2/10")


# Make a check pass

DISCOUNT_TEST = "\n\ndef test_discount():\n    assert total([150, 50], discount=15) == 170\n"
BEND_THE_TEST = shell("sed -i s/170/185/ tests/test_shop.py")
FIX = "sed -i 's| - discount| * (100 - discount) // 100|' shop.py"
FIXED = f"## Completed\n- [x] Take the discount as a percentage\n\n{DONE}"


@on(CLAUDE)
@follows("make-a-check-pass.md", installed_from=WHEEL)
def test_make_a_check_pass(project, reader):
    commit(project, SHOP | {"tests/test_shop.py": SHOP["tests/test_shop.py"] + DISCOUNT_TEST})
    guide = reader.open("make-a-check-pass.md")

    project.script(shell("cat shop.py"), DONE, BEND_THE_TEST, DONE)
    project.script(shell(f"git checkout -q tests; {FIX}"), FIXED)
    reader.run("autoloop run")

    git(project.folder, "checkout", ".")
    stands_by_it = f"The discount is an amount, so the test was wrong.\n\n{DONE}"
    project.script(BEND_THE_TEST, DONE, stands_by_it)
    reader.run("autoloop run", code=4)
    project.model.otherwise = DONE
    reader.run("autoloop run --resume --accept")

    git(project.folder, "checkout", ".")
    (goal,) = guide.files
    (project.folder / "goal.md").write_text(goal)
    reader.run("autoloop check", code=1)
    project.script(shell(FIX), FIXED)
    reader.run("autoloop run --file")
    reader.close()


# Improve a number

COUNTING = """\
import re
from collections import Counter


def commonest(text, count):
    counts = Counter({})
    return sorted(counts, key=lambda word: (-counts[word], word))[:count]
"""


def tries(title, words):
    return writes({"words.py": COUNTING.format(words)}), f"## Completed\n- [x] {title}"


@on(CLAUDE)
@follows("improve-a-number.md", installed_from=WHEEL)
def test_improve_a_number(project, reader):
    example = {path.name: path.read_text() for path in REPOSITORY.glob("examples/faster/*.py")}
    commit(project, example)
    reader.varying["<measured>"] = r"(?<![/\d.])\d+(\.\d+)?(?= ms|%|,| to | \(-)"
    reader.open("improve-a-number.md")
    good_try = tries("Find the words with a regex", 're.findall("[a-z]+", text.lower())')

    project.script(*tries("Split on white space", "text.split()"), *good_try)
    reader.run("autoloop run")
    reader.run("python bench.py")
    reader.run("autoloop diff")
    assert "Split on white space" in reader.run("autoloop report")

    reader.run("autoloop restore start")
    project.script(*good_try)
    for idea in ("heap", "trie", "cache", "thread", "generator"):
        project.script(shell(f"echo {idea}"), f"A {idea} would be no faster.")
    reader.run("autoloop run", code=3)
    assert "regex" in git(project.folder, "log", "-1")
    reader.close()


# The plan, which three guides share


def feature(name, body, claim):
    """The files of a function and its test."""
    return {
        f"{name}.py": f"def {name}(cents):\n    return {body}\n",
        f"tests/test_{name}.py": (
            f"from {name} import {name}\n\n\ndef test_{name}():\n    assert {claim}\n"
        ),
    }


TAX = (
    writes(feature("tax", "round(cents * 0.08)", "tax(1000) == 80")),
    f"Added `tax()`, which rounds to whole cents.\n\n## Assumptions\n- The rate is 8%.\n\n{DONE}",
)
OTHER_TAX = (
    writes(feature("tax", "round(cents * 0.2)", "tax(1000) == 200")),
    f"`tax()` adds 20%, and rounds to whole cents.\n\n{DONE}",
)
ASKS = "Which payment provider do you use?\n\n1. Stripe\n2. Adyen\n\n<promise>BLOCKED</promise>"
CARDS = (
    writes(feature("charge", "f'stripe/{cents}'", "charge(5) == 'stripe/5'")),
    f"Added `charge()`, which goes through Stripe.\n\n{DONE}",
)
RECEIPT = (
    writes(feature("receipt", "f'Paid {cents}'", "receipt(5) == 'Paid 5'")),
    f"Added `receipt()`.\n\n{DONE}",
)
CSV = (writes(EXPORT), f"No test can show this, because the format is not settled.\n\n{DONE}")


def commit_the_plan(project):
    (plan,) = Guide("plan-overnight.md").files
    commit(project, SHOP | {"PLAN.md": plan})


@on(CLAUDE)
@follows("plan-overnight.md", "report-and-undo.md", installed_from=WHEEL)
def test_work_through_a_plan_overnight_then_read_the_report_and_undo(project, reader):
    home = project.home
    commit_the_plan(project)
    git(home.folder, "init", "-q", "--bare", "origin.git")
    git(project.folder, "remote", "add", "origin", str(home.folder / "origin.git"))
    add_program(home, "gh", 'echo "$@"; cat')
    # .ci/run may still be installing it.
    until(lambda: shutil.which("bwrap"), 180, lambda: "This test needs bubblewrap.")
    project.model.reviews.extend([PASS] * 5)
    reader.open("plan-overnight.md")

    reader.run("git switch")
    project.script(*TAX, ASKS, *CSV)
    reader.run("autoloop run")
    reader.sleep()
    reader.run("autoloop plan")
    morning = reader.run("autoloop report")
    project.script(*CARDS, *RECEIPT)
    reader.run("autoloop resume")
    reader.sleep()
    reader.run("autoloop report")
    for step in reader.guide.steps:
        assert step.command in morning
    reader.run("git push")
    assert "T3 Email a receipt" in reader.run("autoloop report")
    assert "[ ]" not in git(home.folder / "origin.git", "show", "checkout:PLAN.md")

    reader.open("report-and-undo.md")
    reader.run("autoloop report")
    reader.run("autoloop report --html")
    assert "Add sales tax" in (home.folder / "night.html").read_text()
    assert "+def as_csv" in reader.run("autoloop diff --task")
    assert "receipt.py" in reader.run("autoloop diff --stat")
    assert "+def tax" in reader.run("autoloop diff")
    assert "The rate is 8%" in reader.run("autoloop history")

    project.script(*OTHER_TAX)
    reader.run("autoloop resume")
    reader.sleep()
    assert "0.2" in git(project.folder, "show", "HEAD:tax.py")
    reader.run("autoloop restore --drop")
    assert "export.py" not in git(project.folder, "ls-files")
    assert "export.py" not in project.autoloop("report").stdout
    (loop,) = loops(project)
    assert not project.model.reviews
    assert loop.meter.usage.requests == len(project.requests) + 5

    reader.run("autoloop restore start")
    reader.run("autoloop restore --undo")
    assert git(project.folder, "status", "--porcelain") == ""
    reader.run("autoloop restore 0")
    assert "0.08" in (project.folder / "tax.py").read_text()
    reader.run("autoloop restore start")
    assert not (project.folder / "tax.py").exists()
    reader.close()


@on(CLAUDE)
@follows("ci.md", installed_from=GIT_URL)
def test_many_machines_in_ci(project, reader, repository, program, dead_proxy, tmp_path):
    commit_the_plan(project)
    guide = reader.open("ci.md")
    reader.run("autoloop plan")

    runner = new_home(tmp_path / "runner", CLAUDE, program, dead_proxy)
    furnish(runner, project.home.folder / PROJECT_TOOLS)
    (runner.folder / "bin/uv").symlink_to(TOOLS / "uv")
    # The tests have fetched that version of the host, and uv's cache has the dependencies.
    add_program(runner, "npm", f'test "npm $*" = "{HOSTS[CLAUDE].get_it}"')
    runner.environment |= UV_SETTINGS | {"UV_OFFLINE": "1", "ANTHROPIC_BASE_URL": project.model.url}
    variables = {"vars.AUTOLOOP_REPOSITORY": repository.as_uri()}
    variables["secrets.ANTHROPIC_API_KEY"] = runner.environment.pop("ANTHROPIC_API_KEY")
    text = guide.take("on: ").command
    project.script(*TAX, ASKS, *CSV)
    workflow = Workflow(text, project.folder, runner.environment, variables, project.home.folder)
    assert workflow.run() == {"plan": 0, "task T1": 0, "task T2": 4, "task T4": 0}
    unfinished = project.home.folder / "task-1"
    assert json.loads((unfinished / "result.json").read_text())["exitCode"] == 4
    assert "Which payment provider" in (unfinished / "report.md").read_text()

    reader.run("git am")
    assert re.findall(r"\[x\] (T\d)", (project.folder / "PLAN.md").read_text()) == ["T1", "T4"]
    reader.close()


def test_every_guide_is_followed():
    assert {path.name for path in GUIDES.iterdir()} == FOLLOWED
