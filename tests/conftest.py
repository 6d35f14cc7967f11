import gc
import os
import sys
from pathlib import Path

import pytest

RARE_COLLECTION = 100_000, 20, 100


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that are marked full")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: a long variant, which runs only with --full")
    # Compiling is most of the cost, so workers, subprocesses and later runs share what is compiled.
    folder = str(config.rootpath / ".pytest_cache" / "jax")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
    # The workers fill the cores, and BLAS's threads would spend most of their time spinning.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Tracing makes millions of objects that stay, and would note pytest's deep stack for each.
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
    gc.set_threshold(*RARE_COLLECTION)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keep each file on one worker, where its fixtures are, unless its tests name their groups."""
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    # The slowest go first.
    turns = {"test_contract": 0, "test_tutorials": 0, "test_installed": 0, "test_examples": 0}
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
    monkeypatch.setattr("movezoo.inference.posterior.importance._BUDGET", 0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and give its status and all that it printed."""
    from movezoo.cli.app import main

    def run(words):
        monkeypatch.setattr(sys, "argv", ["movezoo", *words.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data are absent")
    return folder
