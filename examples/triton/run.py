"""Runs the kernel that build.py packed, through cuda.core and without Triton."""

from pathlib import Path

import numpy as np
import torch
from cuda.core import Device, LaunchConfig, launch

import kernpack

rows = torch.randn(512, 1000, device="cuda")
out = torch.empty_like(rows)

module = kernpack.Pack.open(Path(__file__).with_name("kernels.kpk")).load("softmax", rows.device)
meta = module.image.metadata
assert rows.shape[1] <= int(meta["columns"])

device = Device(rows.device.index)
device.set_current()
kernel = module.kernel("softmax").to_cuda_core()
config = LaunchConfig(grid=len(rows), block=32 * int(meta["warps"]), shmem_size=int(meta["shared"]))
# Triton appends two pointers to scratch memory, which this kernel does not use.
arguments = out.data_ptr(), rows.data_ptr(), np.int32(rows.shape[1]), 0, 0
launch(device.default_stream, config, kernel, *arguments)
device.sync()

torch.testing.assert_close(out, rows.softmax(dim=1))
print(f"{module.origin} with {meta}: right")
