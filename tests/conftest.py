import os
from pathlib import Path

import pytest


def pytest_configure(config):
    # Compiling is most of the cost, so workers, subprocesses and later runs share what is compiled.
    folder = str(config.rootpath / ".pytest_cache" / "jax")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file on one worker, where its fixtures are, unless its tests name their groups."""
    turns = {"test_contract": 0, "test_installed": 2}  # the slowest, and one that reuses its work
    items.sort(key=lambda item: turns.get(item.path.stem, 1))
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def x64():
    import jax  # it reads its settings when it is first imported

    with jax.enable_x64():
        yield


@pytest.fixture
def quick_compiling():
    """For code that takes longer to optimise than to run."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def brief_checks(monkeypatch):
    """Check each approximation with the fewest draws."""
    monkeypatch.setattr("movezoo.inference.importance._BUDGET", 0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data are absent")
    return folder
