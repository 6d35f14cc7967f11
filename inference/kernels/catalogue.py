"""The built-in kernels, by name."""

from movezoo.inference.kernels.exact import exact
from movezoo.inference.kernels.kernel import Kernel
from movezoo.inference.kernels.mutation import multi_mutation, mutation
from movezoo.inference.kernels.rescaling import rescaling
from movezoo.inference.kernels.virtual import virtual
from movezoo.models.parts.errors import InputError

KERNELS = {kernel.name: kernel for kernel in (exact, mutation, multi_mutation, rescaling, virtual)}


def find_kernel(kernel: str | Kernel) -> Kernel:
    """The kernel of this name, or the user's own."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, str) and kernel in KERNELS:
        return KERNELS[kernel]
    raise InputError(
        f"There is no kernel {kernel!r}. Choose {', '.join(KERNELS)} or, from Python, pass a "
        "movezoo.Kernel."
    )
