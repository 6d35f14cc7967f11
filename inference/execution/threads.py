"""Running work in threads, over the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any


def cores() -> int:
    """How many cores this process may use, which a batch system or `taskset` can limit."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def thread_map[T, R](work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """Map over threads. Compiled code releases the GIL, so this uses several cores."""
    if len(jobs := list(jobs)) < 2:
        return [_in_double_precision(work, job) for job in jobs]
    # Each call has its own pool: calls nest, and a shared pool would deadlock once it was full.
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(partial(_in_double_precision, work), jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def in_background[R](work: Callable[..., R], *arguments: Any) -> Future[R]:
    """Start one job in a thread of its own."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_in_double_precision, work, *arguments)
    pool.shutdown(wait=False)
    return future


def _in_double_precision[R](work: Callable[..., R], *arguments: Any) -> R:
    import jax  # the command asks for `cores` before it imports JAX

    with jax.enable_x64():  # the caller's setting does not apply in other threads
        return work(*arguments)
