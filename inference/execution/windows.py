"""Cutting the rows into overlapping windows of one length, which are filtered in parallel.

A window gives the results for its own rows, and has a margin on either side as long as the filter's
depth. The margin before lets the filter forget its initial state, and the margin after gives the
smoother the later data that it needs. So one compiled shape serves any data, memory does not grow
with them, and one long track divides as evenly as many short ones.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from movezoo.inference.execution.threads import thread_map
from movezoo.inference.filters.forward import BLOCK
from movezoo.inference.target import Target

SHORTEST = 4096
MANY = 2**17
"""Above this many rows, longer windows save enough on margins to repay their compilation."""
_MARGINS = 16, 128  # a window's greatest length in margins: up to `MANY` rows, and above
_ACCELERATOR_WIDTH = 256
# Windows already occupy every core, so XLA should schedule for low memory, not for concurrency.
_IN_ORDER = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


class Window(NamedTuple):
    """A window holds rows `first:last`, and gives the results for rows `begin:end`."""

    first: int
    begin: int
    end: int
    last: int


class Share(NamedTuple):
    """Part `number` of the windows, of `among` nearly equal parts. By default, all of them."""

    number: int = 0
    among: int = 1

    def of(self, windows: list[Window]) -> list[Window]:
        first, end = (-(-len(windows) * n // self.among) for n in (self.number, self.number + 1))
        return windows[first:end]


ALL = Share()


def width() -> int:
    """How many windows a device takes at once. A CPU core is fastest with one."""
    return 1 if jax.default_backend() == "cpu" else _ACCELERATOR_WIDTH


def cut(target: Target) -> tuple[list[Window], int]:
    """The windows, and their length with any padding."""
    rows, margin = target.rows, BLOCK * -(-target.cutoffs.depth // BLOCK)
    longest = margin * _MARGINS[rows > MANY and width() == 1]
    length = min(max(SHORTEST, 1 << (rows - 1).bit_length()), longest)
    if rows <= length:
        return [Window(0, 0, rows, rows)], length
    seams = [0, *range(length - margin, rows - margin, length - 2 * margin), rows]
    windows = [
        Window(max(begin - margin, 0), begin, end, min(end + margin, rows))
        for begin, end in pairwise(seams)
    ]
    return windows, length


def map_windows(
    work: Callable[..., Any],
    target: Target,
    *shared: Any,
    own: Callable[[Window, Any], Any] = lambda *_: (),
    hindsight: bool = False,
    share: Share = ALL,
) -> list[tuple[Window, Any]]:
    """Call `work(window's target, own arrays, *shared)` on each window, giving (window, result).

    Args:
        work: a jitted function.
        target: if it is not local, its data are one window, with no padding.
        shared: arrays that every window gets.
        own: gives a window's own arrays, from the window and an index of its rows.
        hindsight: whether `work` needs the rows after the window's own.
        share: the windows to work on, if the target is local.
    """
    if not target.local:
        whole = Window(0, 0, target.rows, target.rows)
        return [(whole, jax.device_get(work(target, own(whole, slice(None)), *shared)))]

    windows, length = cut(target)
    windows = share.of(windows)
    # Sharded calls run one after another, so small data keep to one device and use threads.
    devices = jax.local_devices()[: None if target.rows > MANY else 1]
    slots = len(devices) * min(width(), 1 << ((len(windows) - 1) // len(devices)).bit_length())
    mesh, bare = Mesh(np.array(devices), "window"), replace(target, data=None)
    # Cutting out a window and moving it to the device can take longer than the pass over it.
    kept = target.windows.setdefault(target.data, {})

    def rows_of(window: Window) -> np.ndarray:
        rows = window.first + np.arange(length)
        return np.where(rows < (window.last if hindsight else window.end), rows, -1)

    def stacked(each: list) -> Any:
        return jax.tree.map(lambda *x: np.stack(x + x[:1] * (slots - len(x))), *each)

    def chunk(first: int) -> list[tuple[Window, Any]]:
        held = windows[first : first + slots]
        rows, key = list(map(rows_of, held)), (*held, length, slots, hindsight)
        if (cut_out := kept.get(key)) is None:
            cut_out = np.arange(slots) < len(held), stacked([target.take(x).data for x in rows])
            if target.rows <= MANY:
                cut_out = kept[key] = jax.device_put(cut_out)
        inputs = cut_out[1], stacked(list(map(own, held, rows)))
        found = jax.device_get(_sharded(work, mesh, bare, cut_out[0], inputs, shared))
        return [(w, jax.tree.map(lambda x, i=i: x[i], found)) for i, w in enumerate(held)]

    return [pair for done in thread_map(chunk, range(0, len(windows), slots)) for pair in done]


@partial(jax.jit, static_argnums=(0, 1), compiler_options=_IN_ORDER)
def _sharded(
    work: Any, mesh: Mesh, bare: Target, filled: Array, stacked: tuple, shared: tuple
) -> Any:
    def on_device(bare: Target, filled: Array, stacked: tuple, shared: tuple) -> Any:
        def one(inputs: tuple) -> Any:
            arguments = replace(bare, data=inputs[0]), inputs[1], *shared
            return work(*arguments)

        if len(filled) > 1:
            return jax.vmap(one)(stacked)
        inputs = jax.tree.map(lambda x: x[0], stacked)
        nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(one, inputs))
        return jax.tree.map(lambda x: x[None], lax.cond(filled[0], one, lambda _: nothing, inputs))

    split, same = PartitionSpec("window"), PartitionSpec()
    each = jax.shard_map(
        on_device, mesh=mesh, in_specs=(same, split, split, same), out_specs=split, check_vma=False
    )
    return each(bare, filled, stacked, shared)


def joined(done: list[tuple[Window, Any]]) -> Any:
    """Join each window's per-row arrays, without their margins, into arrays over all the rows."""
    own = [
        jax.tree.map(lambda x, w=w: x[w.begin - w.first : w.end - w.first], found)
        for w, found in done
    ]
    return jax.tree.map(lambda *x: np.concatenate(x), *own)


def spliced(done: list[tuple[Window, np.ndarray]]) -> np.ndarray:
    """Join each window's sampled state sequences into (draw, row) sequences over all the rows.

    Two draws that begin the same state at the same row can exchange all that follows, so one
    window's draw gives way to the next's at the first such row after the boundary. Failing that,
    the join is where the later draw enters the earlier one's state, which cuts no bout short, or
    else where they first agree.
    """
    whole = np.empty((len(done[0][1]), done[-1][0].last), dtype=np.int8)
    for window, states in done:
        margin = window.begin - window.first
        shared = slice(window.begin, window.begin + margin // 2)
        old = whole[:, shared].copy()
        whole[:, window.begin : window.last] = states[:, margin : window.last - window.first]
        if margin:
            new = whole[:, shared]
            old_begins, new_begins = (np.diff(x, prepend=x[:, :1]) != 0 for x in (old, new))
            at = ((old == new) * (1 + new_begins * (1 + old_begins))).argmax(axis=1)
            whole[:, shared] = np.where(np.arange(margin // 2) < at[:, None], old, new)
    return whole
