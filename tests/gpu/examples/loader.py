"""What the loader's documentation says of a real driver.

Usage: loader.py NAME TILE_PACK, which runs the function `check_NAME`.
"""

import gc
import sys

import cupy
import numpy as np
from cuda.core import Device, Kernel, LaunchConfig, ObjectCode, launch

import kernpack

SOURCE = """
namespace { __device__ int hidden = 5; }
static __device__ int own = 6;
namespace ops { __device__ int count = 7; __constant__ int step = 1; }
namespace { __global__ void bump(int* out) { *out = (ops::count += ops::step) + hidden++ + own++; } }
void* keep() { return (void*)bump; }
"""


def load(jit: str = "allow") -> kernpack.Module:
    return packed().load("k", 0, jit=jit)


def packed() -> kernpack.Pack:
    packer = kernpack.Packer(arch="native 8.0+PTX").add_source(SOURCE, "k")
    return kernpack.Pack.from_bytes(packer.to_bytes())


def value_of(variable: kernpack.Variable) -> int:
    return int(cupy.asarray(variable).view(np.int32).get()[0])


def bump_with(kernel: Kernel) -> int:
    """Launches `bump` through cuda.core, and returns what it has written."""
    out = cupy.asarray(np.zeros(1, np.int32))
    launch(device.default_stream, LaunchConfig(grid=1, block=1), kernel, out.data.ptr)
    device.sync()
    return int(out.get()[0])


def each_load_has_variables_of_its_own(jit: str, kind: str) -> None:
    first, second = load(jit), load(jit)
    assert first.image.kind == kind
    values = [value_of(first.variable(name)) for name in ("hidden", "own", "ops::count", "step")]
    assert values == [5, 6, 7, 1], values
    assert first.variable("step").size == 4

    # CuPy's kernel and cuda.core's see the variables of the module that they come from.
    out = cupy.asarray(np.zeros(1, np.int32))
    first.kernel("bump").to_cupy()((1,), (1,), (out,))
    assert out.get()[0] == 8 + 5 + 6
    assert bump_with(first.kernel("bump").to_cuda_core()) == 9 + 6 + 7
    assert [value_of(module.variable("count")) for module in (first, second)] == [9, 7]


def check_variables_of_a_cubin() -> None:
    each_load_has_variables_of_its_own("disable", "cubin")


def check_variables_of_ptx() -> None:
    each_load_has_variables_of_its_own("force", "ptx")


def check_pytorch_writes_a_variable() -> None:
    import torch

    module = load()
    torch.as_tensor(module.variable("count"), device="cuda").view(torch.int32).fill_(20)
    assert value_of(module.variable("count")) == 20


def check_a_converted_kernel_keeps_its_module() -> None:
    for_cupy, for_core = load().kernel("bump").to_cupy(), load().kernel("bump").to_cuda_core()
    gc.collect()
    out = cupy.asarray(np.zeros(1, np.int32))
    for_cupy((1,), (1,), (out,), shared_mem=16, stream=cupy.cuda.Stream.null)
    assert out.get()[0] == bump_with(for_core) == 8 + 5 + 6


def check_another_library_loads_through_load_with() -> None:
    def with_cuda_core(image: kernpack.Image, data: bytes) -> Kernel:
        return ObjectCode.from_cubin(data).get_kernel(image.symbol("bump"))

    assert bump_with(packed().load_with("k", with_cuda_core)) == 8 + 5 + 6


def check_a_linked_module_calls_and_launches_across_sources() -> None:
    child = "__device__ int mark; __global__ void child(int n) { mark = n; }"
    child += "__device__ int three() { return 3; }"
    parent = "__global__ void child(int); __device__ int three();"
    parent += "__global__ void parent() { child<<<1, 1>>>(three()); }"
    packer = kernpack.Packer(arch="native", flags=["-rdc=true"])
    packer.add_source(child, "m").add_source(parent, "m")
    module = kernpack.Pack.from_bytes(packer.to_bytes()).load("m", 0)
    module.kernel("parent").to_cupy()((1,), (1,), ())
    device.sync()
    assert value_of(module.variable("mark")) == 3


def result_of(module: str, kernel: str, block: int) -> np.ndarray:
    """What a kernel of both.cu makes of the numbers from 0 to 7."""
    x = cupy.asarray(np.arange(8, dtype=np.float32))
    loaded = kernpack.Pack.open(sys.argv[2]).load(module, 0)
    loaded.kernel(kernel).to_cupy()((1,), (block,), (x,))
    return x.get()


def check_a_tile_kernel() -> None:
    np.testing.assert_array_equal(result_of("both.tile", "triple", 1), 3 * np.arange(8))


def check_the_ordinary_kernel_beside_a_tile_kernel() -> None:
    np.testing.assert_array_equal(result_of("both", "increment", 8), 1 + np.arange(8))


device = Device(0)
device.set_current()
globals()[f"check_{sys.argv[1]}"]()
