"""Packs ops.cu and count.cu, and runs them on GPU 0: one through CuPy, one through cuda.core."""

from pathlib import Path

import cupy
import numpy as np
from cuda.core import Device, LaunchConfig, launch

import kernpack

# A project does this when it is built, and ships the result of `packer.write("kernels.kpk")`.
here = Path(__file__).parent
packer = kernpack.Packer(arch="7.5+PTX 8.0 9.0")
packer.add(here / "ops.cu").add(here / "count.cu", arch=">=8.0")
pack = kernpack.Pack.from_bytes(packer.to_bytes())

n, grid, block = 1000, 4, 256
x = cupy.asarray(np.arange(n, dtype=np.float32))

ops = pack.load("ops", device=x.device)
cupy.asarray(ops.variable("ops::factors")).view(np.float32).set(np.array([2, 3], np.float32))
scale = ops.kernel("ops::scale<float, 1>").to_cupy()
scale((grid,), (block,), (np.int32(n), x))
np.testing.assert_array_equal(x.get(), 3 * np.arange(n))
print(f"ops: right, from the {ops.origin}")

device = Device(x.device.id)
device.set_current()
try:
    count = pack.load("count", device)
except kernpack.NoImageError:
    print("count: skipped")
else:
    found = cupy.asarray(np.zeros(1, np.uint32))
    count_above = count.kernel("count_above").to_cuda_core()
    arguments = np.int32(n), x.data.ptr, np.float32(299), found.data.ptr
    launch(device.default_stream, LaunchConfig(grid=grid, block=block), count_above, *arguments)
    device.sync()
    assert found.get()[0] == 900
    print(f"count: right, from the {count.origin}")
