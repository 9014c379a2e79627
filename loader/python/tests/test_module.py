"""The installed wheel, on the fake driver that KERNPACK_LIBCUDA names."""

import array
import ctypes
import gc
import hashlib
import json
import mmap
import os
import pickle
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import kernpack

os.environ["KERNPACK_FAKE_GPUS"] = "8.6,9.0"
IMAGES = Path(__file__).parents[3] / "fixtures/images"
COMMAND = Path(sys.executable).with_name("kernpack")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("two words") / "kernels.kpk"
    names = ["saxpy.sm_90.cubin", "saxpy.compute_75.ptx", "hopper.sm_90a.cubin"]
    inputs = [IMAGES / name for name in names]
    subprocess.run([COMMAND, "pack", *inputs, "--meta", "warps=4", "-o", path], check=True)
    return path


@pytest.fixture
def pack(path):
    return kernpack.Pack.open(path)


def test_the_command_prints_and_sets_its_status(path):
    listed = subprocess.run([COMMAND, "list", path, "--json"], capture_output=True, check=True)
    assert len(json.loads(listed.stdout)["images"]) == 3
    select = [sys.executable, "-m", "kernpack", "select", path, "--gpu", "A100"]
    assert subprocess.run(select, check=False).returncode == 1
    assert subprocess.run([COMMAND, "--no-such-flag"], check=False).returncode == 2


def test_images_come_back_with_their_bytes_and_metadata(path):
    data = path.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    cubin = (IMAGES / "hopper.sm_90a.cubin").read_bytes()
    for pack in (
        kernpack.Pack.open(str(path)),
        kernpack.Pack.open(path, digest=digest),
        kernpack.Pack.from_bytes(data),
        kernpack.Pack.from_bytes(bytearray(data)),
        kernpack.Pack.from_bytes(memoryview(b"  " + data)[2:]),
        kernpack.Pack.from_bytes(array.array("B", data)),
    ):
        assert (pack.modules, pack.digest()) == (["hopper", "saxpy"], digest)
        [image] = pack.images("hopper")
        assert (image.kind, image.target, image.metadata) == ("cubin", "sm_90a", {"warps": "4"})
        assert (image.to_bytes(), image.size) == (cubin, len(cubin))
        assert image.sha256 == hashlib.sha256(cubin).hexdigest()


def test_select_takes_a_name_or_a_device(pack):
    cubin, ptx = pack.images("saxpy")
    assert [pack.select("saxpy", name) for name in ("H100", "8.6")] == [cubin, ptx]
    assert [pack.select("saxpy", device=number) for number in (0, 1)] == [ptx, cubin]
    assert len({cubin, ptx, *pack.images("saxpy")}) == 2


def test_what_other_libraries_hold_names_a_gpu_or_driver(pack):
    cubin, ptx = pack.images("saxpy")
    assert [pack.select("saxpy", gpu) for gpu in ((9, 0), 90, (8, 6))] == [cubin, cubin, ptx]
    drivers = 580, (13, 0), 550, (12, 4), (550, 54, 14)
    assert [pack.select("saxpy", "H100", driver=it) for it in drivers] == [cubin] * 2 + [ptx] * 3
    for attributes in {"type": "cuda", "index": 1}, {"id": 1}, {"device_id": 1}:
        assert pack.load("saxpy", SimpleNamespace(**attributes)).image == cubin


def test_a_pack_opens_from_a_zipped_resource_or_a_mapping(path, pack, tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        archive.write(path, "k.kpk")
    resource = zipfile.Path(tmp_path / "package.zip", "k.kpk")
    assert kernpack.Pack.open(resource, digest=pack.digest()).modules == pack.modules
    with pytest.raises(kernpack.PackError, match="pinned"):
        kernpack.Pack.open(resource, digest="0" * 64)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
        mapped = kernpack.Pack.from_bytes(mapping)
    assert mapped.digest() == pack.digest()


def test_a_pack_holds_the_names_of_its_modules(pack):
    assert list(pack) == ["hopper", "saxpy"]
    assert ["saxpy" in pack, "axpy" in pack, 1 in pack] == [True, False, False]


def test_the_jit_policy_is_an_argument(pack):
    assert pack.load("saxpy", 1, jit="force").image.kind == "ptx"
    assert pack.select("saxpy", "H100", jit="force").kind == "ptx"
    with pytest.raises(kernpack.NoImageError, match="JIT"):
        pack.load("saxpy", 0, jit="disable")


def test_load_with_goes_on_only_after_a_refusal(pack):
    def no_cubins(image, data):
        if image.kind == "cubin":
            raise kernpack.RefusedError("not today")
        return data

    assert pack.load_with("saxpy", no_cubins, (9, 0)) == pack.images("saxpy")[1].to_bytes() + b"\0"
    with pytest.raises(kernpack.NoImageError, match="was refused: not today"):
        pack.load_with("saxpy", no_cubins, device=1, jit="disable")
    with pytest.raises(ZeroDivisionError):
        pack.load_with("saxpy", lambda image, _: 1 / (image.kind == "ptx"), "H100")


def test_kernels_and_variables_have_the_names_of_the_source():
    packer = kernpack.Packer().add(IMAGES / "tiles.sm_90.cubin").add(IMAGES / "poly.sm_90.cubin")
    pack = kernpack.Pack.from_bytes(packer.to_bytes())
    tiles, poly = pack.load("tiles", 1), pack.load("poly", 1)
    symbol = tiles.image.symbol("stencil<int, 2>")
    assert symbol == "_Z7stencilIiLi2EEviPKT_S2_PS0_"
    assert tiles.kernel("stencil<int, 2>").handle == tiles.kernel(symbol).handle
    assert len({tiles.kernel(name).handle for name in tiles.kernels}) == 16
    with pytest.raises(kernpack.NotFoundError, match="several kernels"):
        tiles.kernel("stencil")

    assert poly.variables == [poly.image.symbol("coefficients")]
    variable = poly.variable("coefficients")
    interface = variable.__cuda_array_interface__
    assert (interface["data"], interface["shape"]) == ((variable.address, False), (16,))
    assert variable.size == 16


def test_the_context_outlives_its_last_module(pack):
    context = pack.load("saxpy", 0).context
    gc.collect()
    driver = ctypes.CDLL(os.environ["KERNPACK_LIBCUDA"])
    driver.cuCtxPushCurrent(ctypes.c_void_p(context))
    status = driver.cuCtxSynchronize()
    driver.cuCtxPopCurrent(ctypes.byref(ctypes.c_void_p()))
    assert status == 0


def test_an_error_has_the_drivers_code(path):
    script = f"""
import kernpack
try:
    kernpack.Pack.open({str(path)!r}).load("saxpy", 0)
except kernpack.NoGpuError as error:
    print(error.driver_code)
"""
    environment = os.environ | {"KERNPACK_FAKE_GPUS": ""}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"100\n"


@pytest.mark.parametrize("name", ["missing.kpk", "."])
@pytest.mark.parametrize("digest", [None, "0" * 64])
def test_an_unreadable_file_raises_what_open_raises(name, digest):
    with pytest.raises(OSError) as expected:
        Path(name).read_bytes()
    with pytest.raises(expected.type) as raised:
        kernpack.Pack.open(name, digest=digest)
    assert str(raised.value) == str(expected.value)


def test_the_default_is_the_current_context(pack):
    def in_a_fresh_thread():
        with pytest.raises(ValueError, match="no current CUDA context"):
            pack.load("saxpy")
        first = pack.load("saxpy", device=1)
        driver = ctypes.CDLL(os.environ["KERNPACK_LIBCUDA"])
        assert driver.cuCtxSetCurrent(ctypes.c_void_p(first.context)) == 0
        second = pack.load("saxpy")
        assert (second.context, second.origin) == (first.context, "sm_90 cubin")
        assert second.handle != first.handle
        assert pack.select("saxpy").sha256 == second.image.sha256

    with ThreadPoolExecutor(1) as thread:
        thread.submit(in_a_fresh_thread).result()


def test_a_kernel_keeps_its_module_loaded(path):
    module = kernpack.Pack.open(path).load("saxpy", 1)
    handle, context, kernel = module.handle, module.context, module.kernel("saxpy")
    driver = ctypes.CDLL(os.environ["KERNPACK_LIBCUDA"])

    def is_loaded():
        gc.collect()
        driver.cuCtxPushCurrent(ctypes.c_void_p(context))
        found = ctypes.byref(ctypes.c_void_p())
        status = driver.cuModuleGetFunction(found, ctypes.c_void_p(handle), b"saxpy")
        driver.cuCtxPopCurrent(found)
        return status == 0

    del module
    assert kernel.handle != 0
    assert is_loaded()
    del kernel
    assert not is_loaded()


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda pack: pack.load("hopper", 0), kernpack.NoImageError, "runs on sm_90 only"),
        (lambda pack: pack.select("saxpy", "A100", driver="418"), kernpack.NoImageError, "450"),
        (lambda pack: pack.load("saxpy", 2), kernpack.NoGpuError, "2"),
        (lambda pack: pack.images("axpy"), kernpack.NotFoundError, "`saxpy`"),
        (lambda pack: pack.load("saxpy", 1).kernel("axpy"), LookupError, "no kernel `axpy`"),
        (lambda pack: pack.select("saxpy", "A1000000"), ValueError, "A1000000"),
        (lambda pack: pack.select("saxpy", device=0, driver="550"), ValueError, "name"),
        (lambda pack: pack.select("saxpy", "A100", device=0), ValueError, "not both"),
        (lambda pack: pack.load("saxpy", -1), ValueError, "-1"),
        (lambda pack: pack.select("saxpy", 9.0), TypeError, "(8, 6)"),
        (lambda pack: pack.load("saxpy", 0, jit="never"), ValueError, "never"),
        (lambda pack: pack.load("saxpy", SimpleNamespace(type="cpu")), ValueError, "cpu"),
        (lambda _: kernpack.Pack.from_bytes("text"), TypeError, "bytes-like"),
        (lambda _: kernpack.Pack.from_bytes(b"not a pack"), kernpack.PackError, "pack"),
        (lambda _: kernpack.Pack.open(__file__, digest="0" * 64), kernpack.PackError, "pinned"),
        (lambda _: kernpack.Pack.open("missing.kpk"), FileNotFoundError, "missing.kpk"),
        (lambda _: kernpack.Pack.open("nul\0.kpk"), ValueError, "NUL"),
    ],
)
def test_errors_are_exceptions_that_name_the_cause(pack, call, exception, words):
    with pytest.raises(exception, match=re.escape(words)) as raised:
        call(pack)
    # multiprocessing sends them between processes.
    assert type(pickle.loads(pickle.dumps(raised.value))) is raised.type
