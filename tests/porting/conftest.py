import pytest

from support.porting import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
