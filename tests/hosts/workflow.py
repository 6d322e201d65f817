"""Runs a workflow for GitHub Actions on this machine, with a clone for each job."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support import git


class Workflow:
    """Does what GitHub would. Each artifact goes to a folder of its name in `downloads`."""

    def __init__(self, text, repository, environment, variables, downloads):
        self.definition = yaml.safe_load(text)
        self.repository = repository
        self.environment = environment
        self.values = dict(variables)
        self.downloads = downloads
        # The exit code of each job, by its name and its values in the matrix.
        self.exit_codes = {}

    def run(self):
        for name, job in self.definition["jobs"].items():
            matrix = job.get("strategy", {}).get("matrix")
            if not matrix:
                self._run_job(name, job)
                continue
            ((key, choices),) = matrix.items()
            for index, choice in enumerate(json.loads(self._filled(choices))):
                self.values |= {f"matrix.{key}": choice, "strategy.job-index": str(index)}
                self._run_job(f"{name} {choice}", job)
        return self.exit_codes

    def _run_job(self, name, job):
        machine = Path(self.environment["HOME"], name)
        workspace = machine / "work"
        workspace.mkdir(parents=True)
        (machine / "temp").mkdir()
        self.values["runner.temp"] = str(machine / "temp")
        self.exit_codes[name] = 0
        for step in job["steps"]:
            has_failed = self.exit_codes[name] != 0
            if has_failed and step.get("if") != "always()":
                continue
            if "uses" in step:
                self._use_action(step, workspace)
            else:
                self.exit_codes[name] += self._run_script(step, workspace)
        for key, value in job.get("outputs", {}).items():
            self.values[f"needs.{name}.outputs.{key}"] = self._filled(value)

    def _use_action(self, step, workspace):
        action = step["uses"].partition("@")[0]
        if action == "actions/checkout":
            git(workspace, "clone", "-q", "--depth=1", self.repository.as_uri(), ".")
        elif action == "actions/upload-artifact":
            artifact = self.downloads / self._filled(step["with"]["name"])
            artifact.mkdir()
            for path in map(Path, self._filled(step["with"]["path"]).splitlines()):
                if path.exists():
                    shutil.move(path, artifact)
        else:
            assert action == "astral-sh/setup-uv"  # uv is on PATH already

    def _run_script(self, step, workspace):
        output = workspace.with_name("output")
        output.write_text("")
        given = self.definition["env"] | step.get("env", {})
        environment = self.environment | {key: self._filled(text) for key, text in given.items()}
        environment["GITHUB_OUTPUT"] = str(output)
        environment["GITHUB_SHA"] = git(self.repository, "rev-parse", "HEAD").strip()
        environment["RUNNER_TEMP"] = self.values["runner.temp"]
        command = ["bash", "-e", "-o", "pipefail", "-c", step["run"]]
        result = subprocess.run(
            command, cwd=workspace, env=environment, stdin=subprocess.DEVNULL, timeout=180
        )
        for line in output.read_text().splitlines():
            key, _, value = line.partition("=")
            self.values[f"steps.{step['id']}.outputs.{key}"] = value
        return result.returncode

    def _filled(self, text):
        expression = r"\$\{\{ (?:fromJSON\()?([\w.-]+)\)? \}\}"
        return re.sub(expression, lambda found: self.values[found[1]], text)
