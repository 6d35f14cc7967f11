"""Run `movezoo` in a process of its own, and measure it."""

import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu: float
    gigabytes: float

    def __str__(self) -> str:
        return "{:6.1f} s {:6.1f} s of CPU {:5.2f} GB".format(*self)


def run(*arguments: object, cache: Path) -> Cost:
    """`cache` holds compiled code, so an empty folder gives a first run. Linux only."""
    command = ["movezoo", *map(str, arguments)]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    seconds = time.perf_counter() - began
    return Cost(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)


def fit(*arguments: object, cache: Path) -> Cost:
    return run("fit", *arguments, cache=cache)
