"""The suggested check follows from the project's files, and is never text out of them."""

import os
import shutil

import pytest

from autoloop.proof.suggestion import check_for

NODE = {"package.json": '{"scripts": {"test": "jest; echo surprise"}}'}
PYTEST = {"tests/test_a.py": "def test_a(): ..."}


@pytest.fixture
def suggest(tmp_path, monkeypatch):
    def suggest(files, folder="", missing=()):
        def which(program):
            return os.path.exists(program) if os.sep in program else program not in missing  # noqa: PTH110

        monkeypatch.setattr(shutil, "which", which)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return check_for(tmp_path, tmp_path / folder)

    return suggest


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, ""),
        (NODE, "npm test"),
        (NODE | {"bun.lock": ""}, "bun run test"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, ""),
        ({"package.json": "[1"}, ""),
        ({"package.json": '{"scripts": []}'}, ""),
        (PYTEST, "python -m pytest"),
        (PYTEST | {"uv.lock": ""}, "uv run pytest"),
        ({"test_a.py": "class A(unittest.TestCase): ..."}, "python -m unittest"),
        ({"tests/test_a.py": "class A(TestCase): ..."}, "python -m unittest discover -s tests"),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"go.mod": ""}, "go test ./..."),
        ({"pom.xml": ""}, "mvn test"),
        ({"App.sln": ""}, "dotnet test"),
        ({"Gemfile": "", ".rspec": ""}, "bundle exec rspec"),
        ({"Makefile": "test := 1\ncheck: all\n"}, "make check"),
    ],
)
def test_it_follows_from_the_files(suggest, files, command):
    assert suggest(files) == command


def test_a_package_takes_its_workspaces_lock_file(suggest):
    assert (
        suggest({"web/package.json": NODE["package.json"], "yarn.lock": ""}, "web") == "yarn test"
    )


def test_the_projects_own_environment_comes_before_the_systems(suggest):
    python = ".venv/Scripts/python.exe" if os.name == "nt" else ".venv/bin/python"
    assert suggest(PYTEST | {python: ""}) == f"{os.path.normpath(python)} -m pytest"


def test_a_program_that_is_not_installed_is_not_suggested(suggest):
    assert suggest({"go.mod": ""}, missing=["go"]) == ""
