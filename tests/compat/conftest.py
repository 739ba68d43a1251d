import platform

import pytest

from harness.compat import StoredProject, sets_with, unpack


@pytest.fixture(params=sets_with("stored.tar.xz"))
def name(request):
    return request.param


@pytest.fixture
def stored(name, tmp_path):
    unpack(name, tmp_path)
    project = StoredProject(tmp_path)
    yield project
    assert not project.close()


@pytest.fixture
def x86_64():
    if platform.machine() != "x86_64":
        pytest.skip("the stored bundles' CPU variants are for x86-64")
