"""What the loader's documentation says of a real driver. Usage: loader.py TILE_PACK"""

import gc
import sys
import traceback

import cupy
import numpy as np
from cuda.core import Device, LaunchConfig, ObjectCode, launch

import kernpack

SOURCE = """
namespace { __device__ int hidden = 5; }
static __device__ int own = 6;
namespace ops { __device__ int count = 7; __constant__ int step = 1; __managed__ int shared = 8; }
namespace { __global__ void bump(int* out) { *out = (ops::count += ops::step) + hidden++ + own++; } }
void* keep() { return (void*)bump; }
__global__ void touch() { ops::shared++; }
"""


def value_of(variable: kernpack.Variable) -> int:
    return int(cupy.asarray(variable).view(np.int32).get()[0])


def each_load_has_variables_of_its_own(pack: kernpack.Pack, jit: str) -> None:
    first, second = (pack.load("k", 0, jit=jit) for _ in range(2))
    names = "hidden", "own", "ops::count", "step", "shared"
    assert [value_of(first.variable(name)) for name in names] == [5, 6, 7, 1, 8], first.variables

    # CuPy's kernel and cuda.core's see the variables of the module that they come from.
    out = cupy.asarray(np.zeros(1, np.int32))
    first.kernel("bump").to_cupy()((1,), (1,), (out,))
    assert out.get()[0] == 8 + 5 + 6
    bump = first.kernel("bump").to_cuda_core()
    launch(device.default_stream, LaunchConfig(grid=1, block=1), bump, out.data.ptr)
    device.sync()
    assert [value_of(module.variable("count")) for module in (first, second)] == [9, 7]

    del first
    gc.collect()
    launch(device.default_stream, LaunchConfig(grid=1, block=1), bump, out.data.ptr)
    device.sync()
    assert out.get()[0] == 10 + 7 + 8


def another_library_loads_through_load_with(pack: kernpack.Pack) -> None:
    def load(image: kernpack.Image, data: bytes) -> object:
        return ObjectCode.from_cubin(data).get_kernel(image.symbol("touch"))

    launch(device.default_stream, LaunchConfig(grid=1, block=1), pack.load_with("k", load))
    device.sync()


def a_linked_module_launches_from_a_kernel() -> None:
    child = "__device__ int mark; __global__ void child() { mark = 3; }"
    parent = "__global__ void child(); __global__ void parent() { child<<<1, 1>>>(); }"
    packer = kernpack.Packer(arch="native", flags=["-rdc=true"])
    packer.add_source(child, "m").add_source(parent, "m")
    module = kernpack.Pack.from_bytes(packer.to_bytes()).load("m", 0)
    module.kernel("parent").to_cupy()((1,), (1,), ())
    device.sync()
    assert value_of(module.variable("mark")) == 3


def both_kinds_of_kernel_run(path: str) -> None:
    pack = kernpack.Pack.open(path)
    x = cupy.asarray(np.arange(8, dtype=np.float32))
    increment = pack.load("both", 0).kernel("increment").to_cupy()
    triple = pack.load("both.tile", 0).kernel("triple").to_cupy()
    increment((1,), (8,), (x,))
    triple((1,), (1,), (x,))
    np.testing.assert_array_equal(x.get(), 3 * np.arange(1, 9))


device = Device(0)
device.set_current()
packed = kernpack.Packer(arch="native 8.0+PTX").add_source(SOURCE, "k").to_bytes()
checks = [
    (each_load_has_variables_of_its_own, kernpack.Pack.from_bytes(packed), "disable"),
    (each_load_has_variables_of_its_own, kernpack.Pack.from_bytes(packed), "force"),
    (another_library_loads_through_load_with, kernpack.Pack.from_bytes(packed)),
    (a_linked_module_launches_from_a_kernel,),
    (both_kinds_of_kernel_run, sys.argv[1]),
]
failures = 0
for check, *arguments in checks:
    try:
        check(*arguments)
        print(f"{check.__name__}: holds")
    except Exception:
        failures += 1
        print(f"{check.__name__}{arguments}:\n{traceback.format_exc()}")
print(f"{failures} checks fail" if failures else "all checks hold")
