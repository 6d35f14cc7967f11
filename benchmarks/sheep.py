"""The whole command on real sheep, with nothing compiled beforehand.

uv run python benchmarks/sheep.py sheep_serrato.csv [MORE ARGUMENTS OF THE COMMAND]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import movezoo

if __name__ == "__main__":
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        command = ["movezoo", "fit", "hsmm-iou", *sys.argv[1:], "--states", "2", "--out", folder]
        subprocess.run(command, env=environment, check=True)
        seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        fit = movezoo.load(folder)
    switches = (fit.states.groupby("burst")["state"].diff().fillna(0) != 0).sum()
    days = float(fit.tree["constant_data"]["step"].sum()) / 1440
    cpu, gigabytes = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9
    print(f"{switches / days:.1f} switches a day;", fit.summary["inference"])
    print(f"{seconds:.0f} s, {cpu:.0f} s of CPU, {gigabytes:.2f} GB")
