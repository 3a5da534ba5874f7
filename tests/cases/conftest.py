import pytest

from tests.cases.acts import RELEASE
from tests.git.project import text


@pytest.fixture
def repo(gh, repo):
    """With files that are long enough for several changes, in a first release."""
    with gh.silent():
        repo.commit("main", {"a.py": text(), "b.py": text()}, "Add the modules")
        repo.tag("v0.9.0", "main")
        repo.branch(RELEASE, "main")
    return repo
