import pytest

from tests.support.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    space = Workspace(root.resolve())
    yield space
    space.close()
