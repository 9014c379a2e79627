"""Kernels as the objects of the libraries that launch them. Neither is imported until it is used."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from ._native import Kernel


@functools.cache
def _cupy_kernel_type() -> Any:
    from cupy.cuda import Function

    class CupyKernel(Function):  # type: ignore[misc]
        """A kernel that kernpack has loaded. CuPy's own would look it up in a module of CuPy's."""

        def __init__(self, kernel: Kernel) -> None:
            self.ptr = kernel.handle
            self._keeps_loaded = kernel

    return CupyKernel


def cupy_kernel(kernel: Kernel) -> Any:
    return _cupy_kernel_type()(kernel)


def cuda_core_kernel(kernel: Kernel, handle: int) -> Any:
    """`handle` is the kernel's CUkernel."""
    import cuda.core

    result = cuda.core.Kernel.from_handle(handle)
    # The result takes no attributes, so a finalizer holds the kernel for as long as it lives.
    weakref.finalize(result, lambda _: None, kernel).atexit = False
    return result
