"""Work spread over the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many this process may use, which a batch system or `taskset` can limit."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def side_by_side[T, R](work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """Map over threads. Compiled code releases the interpreter, so this uses several cores."""
    import jax  # the command asks for `cores` before it imports JAX

    def scoped(job: T) -> R:
        with jax.enable_x64():  # the caller's scope does not reach other threads
            return work(job)

    if len(jobs := list(jobs)) < 2:
        return list(map(scoped, jobs))
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(scoped, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
