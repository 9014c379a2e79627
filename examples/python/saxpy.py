"""Runs saxpy.cu on GPU 0 with nothing but the driver. Run `kernpack pack` here first."""

import ctypes
import sys
from pathlib import Path

import kernpack

module = kernpack.Pack.open(Path(__file__).with_name("kernels.kpk")).load("saxpy", device=0)
kernel = module.kernel("saxpy")
driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if status := driver[name](*arguments):
        raise RuntimeError(f"{name} returned {status}")


n, block = 1000, int(module.image.metadata["block"])
values = (ctypes.c_float * n)(*range(n))
size = ctypes.c_size_t(ctypes.sizeof(values))
x, y = ctypes.c_uint64(), ctypes.c_uint64()
call("cuCtxSetCurrent", ctypes.c_void_p(module.context))
for buffer in x, y:
    call("cuMemAlloc_v2", ctypes.byref(buffer), size)
    call("cuMemcpyHtoD_v2", buffer, values, size)

count, a = ctypes.c_int(n), ctypes.c_float(2)
addresses = ctypes.addressof(count), ctypes.addressof(a), ctypes.addressof(x), ctypes.addressof(y)
pointers = (ctypes.c_void_p * 4)(*addresses)
shape = (n + block - 1) // block, 1, 1, block, 1, 1
call("cuLaunchKernel", ctypes.c_void_p(kernel.handle), *shape, 0, None, pointers, None)
call("cuMemcpyDtoH_v2", values, y, size)

right = sum(value == 3 * i for i, value in enumerate(values))
print(f"{module.origin}: {right} of {n} right")
sys.exit(right != n)
