"""Kernels as the objects of the libraries that launch them. Neither is imported until it is used."""

from __future__ import annotations

import weakref
from typing import Any

from ._native import Kernel


def cupy_kernel(kernel: Kernel) -> Any:
    from cupy.cuda import Function

    # `__init__` is skipped, since it would look the kernel up in a module of CuPy's. Only a
    # subclass takes the attribute that holds the kernel.
    result = Function.__new__(type("CupyKernel", (Function,), {}))
    result.ptr = kernel.handle
    result._keeps_loaded = kernel
    return result


def cuda_core_kernel(kernel: Kernel, handle: int) -> Any:
    """`handle` is the kernel's CUkernel."""
    import cuda.core

    result = cuda.core.Kernel.from_handle(handle)
    # The result takes no attributes, so a finalizer holds the kernel for as long as it lives.
    weakref.finalize(result, lambda _: None, kernel).atexit = False
    return result
