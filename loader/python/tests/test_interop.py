"""What CuPy and cuda.core are given. Stand-ins take their place, since both need a real driver.

tests/gpu/examples launches kernels through the libraries themselves.
"""

import ctypes
import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import kernpack

os.environ["KERNPACK_FAKE_GPUS"] = "8.6,9.0"
CUBIN = Path(__file__).parents[3] / "fixtures/images/poly.sm_90.cubin"


class StandIn:
    @classmethod
    def from_handle(cls, handle):
        kernel = cls()
        kernel.ptr = handle
        return kernel


@pytest.mark.parametrize(("convert", "is_function"), [("to_cupy", True), ("to_cuda_core", False)])
def test_a_converted_kernel_keeps_its_module_loaded(monkeypatch, convert, is_function):
    for package, part, name in ("cupy", "cuda", "Function"), ("cuda", "core", "Kernel"):
        module = SimpleNamespace(**{name: StandIn})
        monkeypatch.setitem(sys.modules, package, SimpleNamespace(**{part: module}))
        monkeypatch.setitem(sys.modules, f"{package}.{part}", module)
    module = kernpack.Pack.from_bytes(kernpack.Packer().add(CUBIN).to_bytes()).load("poly", 1)
    context, address = module.context, module.variable("coefficients").address
    driver = ctypes.CDLL(os.environ["KERNPACK_LIBCUDA"])

    def is_loaded():
        gc.collect()
        driver.cuCtxPushCurrent(ctypes.c_void_p(context))
        value = ctypes.byref(ctypes.c_void_p())
        status = driver.cuMemcpyDtoH_v2(value, ctypes.c_uint64(address), ctypes.c_size_t(4))
        driver.cuCtxPopCurrent(value)
        return status == 0

    converted = getattr(module.kernel("poly"), convert)()
    assert isinstance(converted, StandIn)
    assert (converted.ptr == module.kernel("poly").handle) == is_function
    del module
    assert is_loaded()
    del converted
    assert not is_loaded()
