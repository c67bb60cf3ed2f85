import pytest

from babysit.config.project import load_project


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """The built-in rules, with no config."""
    return load_project(tmp_path_factory.mktemp("empty"))
