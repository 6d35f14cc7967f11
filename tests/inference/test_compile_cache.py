import os
import subprocess
import sys

SCRIPT = """
import warnings
from movezoo.cli import app

@app.app.command()
def double():
    import jax, numpy
    print(jax.jit(lambda x: 2 * x)(numpy.float32(4)), jax.config.jax_compilation_cache_max_size)
    warnings.warn("of another kind")

app.main()
"""


def test_a_cut_entry_is_replaced_in_silence_and_a_moved_cache_keeps_its_limit(tmp_path):
    def run():
        plain = {name: value for name, value in os.environ.items() if "JAX" not in name}
        environment = plain | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", SCRIPT, "double"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    run()
    (entry,) = tmp_path.glob("*-cache")
    size = entry.stat().st_size
    os.truncate(entry, size // 2)
    done = run()
    assert done.stdout.split() == ["8.0", "500000000"]
    assert "cache" not in done.stderr and "of another kind" in done.stderr
    assert entry.stat().st_size > 0.9 * size
