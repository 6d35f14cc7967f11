"""Run one tutorial in this new process, as a user does, and then check what its text claims.

python tests/tutorial_process.py NAME
"""

import gc
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import conftest

TESTS = Path(__file__).parent
PAGES = runpy.run_path(TESTS.parent / "docs/site/tutorial_pages.py")


if __name__ == "__main__":
    name = sys.argv[1]
    assert not {"arviz", "jax", "movezoo", "numpyro"} & set(sys.modules)
    gc.set_threshold(*conftest.RARE_COLLECTION)
    variables = PAGES["run"](name)
    folder = PAGES["BUILT"] / name
    assert "\n![" in (folder / "index.md").read_text("utf-8")
    check = runpy.run_path(TESTS / "test_tutorials.py")[f"check_{name}"]
    check(SimpleNamespace(**variables, folder=folder))
