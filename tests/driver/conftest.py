import pytest

from tests.driver.world import MemoryProject


@pytest.fixture
def home(memory_home):
    return memory_home


@pytest.fixture
def project(home, tmp_path):
    with MemoryProject(home, tmp_path / "my project") as project:
        yield project.open()


@pytest.fixture
def session(project):
    return project.session()
