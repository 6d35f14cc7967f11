"""Run one tutorial in this new process, as a user does, and then check what its text claims.

python tests/tutorial_process.py NAME [--full]
"""

import gc
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import conftest
import pytest

TESTS = Path(__file__).parent
PAGES = runpy.run_path(TESTS.parent / "docs/site/tutorial_pages.py")


def save_time():
    """Without --full: half the starts, the fewest draws, no cut-off check and no replicates.

    This imports movezoo, so it must follow the tutorial's own imports.
    """
    if "--full" not in sys.argv:
        patch = pytest.MonkeyPatch()
        patch.setattr("movezoo.inference.posterior.importance._BUDGET", 0)
        patch.setattr("movezoo.inference.optimise.starts._BATCH", 2)
        patch.setattr("movezoo.inference.optimise.starts._ENOUGH", 2)
        patch.setattr("movezoo.inference.cutoffs.truncates", lambda _: False)
        patch.setattr("movezoo.groups.finish.replicate", lambda *_: lambda *_: None)


if __name__ == "__main__":
    name = sys.argv[1]
    assert not {"arviz", "jax", "movezoo", "numpyro"} & set(sys.modules)
    gc.set_threshold(*conftest.RARE_COLLECTION)
    variables = PAGES["run"](name, after_imports=save_time)
    folder = PAGES["BUILT"] / name
    assert "\n![" in (folder / "index.md").read_text("utf-8")
    check = runpy.run_path(TESTS / "test_tutorials.py")[f"check_{name}"]
    check(SimpleNamespace(**variables, folder=folder))
