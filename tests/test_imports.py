"""ArviZ puts lazy stand-ins for JAX and NumPyro in `sys.modules`, which no order may trip over."""

import subprocess
import sys

import pytest

# A handler of ours must see NumPyro's sites, and every module must still import.
CHECK = """
movezoo.Tracks, movezoo.fit
import sys, numpyro, numpyro.distributions as dist
with numpyro.handlers.trace() as sites, movezoo.about("m"):
    numpyro.sample("x", dist.Normal(), obs=0.0)
assert sites["x"]["about"]["unit"] == "m"
for name in movezoo.__all__:
    getattr(movezoo, name)
ours = [module for name, module in sys.modules.items() if name.startswith("movezoo")]
assert {getattr(module, "Messenger", None) for module in ours} == {None, movezoo.about.__base__}
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "import arviz, movezoo",
        "import movezoo, arviz; from movezoo.models.parts import declare",
        "import arviz; from numpyro.primitives import Messenger; import movezoo",
        *(
            pytest.param(imports, marks=pytest.mark.full)
            for imports in (
                "import arviz, jax, movezoo, numpyro",
                "import arviz, jax.numpy, numpyro.distributions, movezoo",
                "import jax, arviz, movezoo",
                "import numpyro, arviz, movezoo",
                "import movezoo, arviz, numpyro.handlers",
                "import movezoo; movezoo.compare",
            )
        ),
    ],
)
def test_any_order_of_imports_leaves_one_stack_of_handlers(imports):
    run(imports + CHECK)
