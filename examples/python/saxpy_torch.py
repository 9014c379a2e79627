"""Runs saxpy.cu on PyTorch's tensors and stream, through CuPy. Run `kernpack pack` here first."""

from pathlib import Path

import cupy
import numpy as np
import torch

import kernpack

n = 1000
x = torch.arange(n, dtype=torch.float32, device="cuda")
y = x.clone()

# PyTorch's context is current, so that is where the module goes.
module = kernpack.Pack.open(Path(__file__).with_name("kernels.kpk")).load("saxpy")
saxpy = module.kernel("saxpy").to_cupy()

block = int(module.image.metadata["block"])
arguments = np.int32(n), np.float32(2), cupy.asarray(x), cupy.asarray(y)
stream = cupy.cuda.Stream.from_external(torch.cuda.current_stream())
saxpy(((n + block - 1) // block,), (block,), arguments, stream=stream)

torch.testing.assert_close(y, 3 * x, rtol=0, atol=0)
print(f"{module.origin}: {n} of {n} right")
