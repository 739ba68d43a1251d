"""Fixtures for all the suites, and the line that ends their output."""

import os

import pytest

from harness.object_store import MISSING, ObjectStore, find_minio
from harness.programs import bundles_in
from harness.project import Project
from harness.standin import CUDA, LIBRARIES, Standin


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test reads or changes the logins of whoever runs it, or their machine's service."""
    home = tmp_path_factory.mktemp("home")
    os.environ.update(XDG_CONFIG_HOME=str(home / "config"), XDG_DATA_HOME=str(home / "data"))
    os.environ["LULL_SERVICE_DIR"] = str(home / "no service")
    os.environ.pop("LULL_LINK", None)


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """Workers that run side by side share them, so a test changes only a copy."""
    base = tmp_path_factory.getbasetemp()
    return bundles_in((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "bundles")


@pytest.fixture
def make_project(tmp_path):
    made = []

    def make(*init_args, **settings):
        made.append(Project(tmp_path / f"project {len(made)}", *init_args, **settings))
        made[-1].server.start()
        return made[-1]

    yield make
    problems = [problem for project in made for problem in project.close()]
    assert not problems


@pytest.fixture
def project(make_project):
    return make_project()


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    if not find_minio():
        (pytest.fail if os.environ.get("LULL_REQUIRE_STORE") else pytest.skip)(MISSING)
    store = ObjectStore(tmp_path_factory.mktemp("store"))
    yield store
    store.stop()


@pytest.fixture
def object_store(shared_store):
    """A running S3 store. A test may stop it, and keeps to buckets that it makes."""
    return shared_store if shared_store.process else shared_store.start()


@pytest.fixture
def standin(tmp_path, bundles, monkeypatch):
    """A stand-in NVIDIA driver of this test's own, with no GPU yet."""
    if not (LIBRARIES / CUDA).exists():
        pytest.skip("the stand-in driver was not built: it needs the CUDA Toolkit's cuda.h")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Standin.create(tmp_path / "stand-in driver", bundles)


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, skipped = len(stats.get("passed", [])), len(stats.get("skipped", []))
    failed = len(stats.get("failed", [])) + len(stats.get("error", []))
    if skipped:
        print(f"{skipped} skipped, for the reasons above")
    print(f"{passed} passed, {failed} failed")
