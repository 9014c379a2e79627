"""Packs GPU code for every architecture into one file, and loads the best for the GPU at hand.

    kernpack.Packer(arch="8.0 9.0+PTX").add("ops.cu").write("kernels.kpk")

    pack = kernpack.Pack.open("kernels.kpk")
    scale = pack.load("ops").kernel("ops::scale<float, 0>").to_cupy()

For memory, streams and launches, use PyTorch, CuPy or cuda.core, which share the GPU's primary
context.
"""

from ._errors import (
    CompileError,
    Error,
    NoGpuError,
    NoImageError,
    NoJitLibraryError,
    NotFoundError,
    PackError,
    RefusedError,
)
from ._native import Image, Kernel, Module, Pack, Packer, Variable, __version__

__all__ = [
    "CompileError",
    "Error",
    "Image",
    "Kernel",
    "Module",
    "NoGpuError",
    "NoImageError",
    "NoJitLibraryError",
    "NotFoundError",
    "Pack",
    "PackError",
    "Packer",
    "RefusedError",
    "Variable",
    "__version__",
]
