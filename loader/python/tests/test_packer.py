"""Packing from Python. The tests with sources need nvcc."""

from pathlib import Path

import pytest

import kernpack

IMAGES = Path(__file__).parents[3] / "fixtures/images"
SOURCE = '#include "value.h"\n__global__ void fill(int* p) { *p = VALUE + MORE; }\n'


def targets(pack, module):
    return [image.target for image in pack.images(module)]


def test_bytes_and_paths_join_one_module_each_with_its_metadata(tmp_path):
    packer = kernpack.Packer(metadata={"release": 1.4}, level="fast", gpus=[(8, 0), "H100"])
    cubin = memoryview((IMAGES / "saxpy.sm_80.cubin").read_bytes())
    packer.add(cubin, "saxpy", metadata={"warps": 4}).add(IMAGES / "saxpy.sm_90.cubin")
    packer.add(str(IMAGES / "saxpy.sm_75.cubin"))
    assert packer.write(tmp_path / "k.kpk").startswith("1 module, 2 images")
    assert (tmp_path / "k.kpk").read_bytes() == packer.to_bytes()
    metadata = [image.metadata for image in kernpack.Pack.open(tmp_path / "k.kpk").images("saxpy")]
    assert metadata == [{"release": "1.4", "warps": "4"}, {"release": "1.4"}]


def test_sources_are_compiled_from_files_and_from_text(tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    (tmp_path / "file.cu").write_text(SOURCE)
    packer = kernpack.Packer(arch=["7.5", (9, 0)], include=[tmp_path], flags=["-DMORE=1"])
    packer.add(tmp_path / "file.cu", arch=">=8.0").add_source(SOURCE, "from text", arch=(8, 6))
    pack = kernpack.Pack.from_bytes(packer.to_bytes())
    assert [targets(pack, module) for module in pack] == [["sm_90"], ["sm_86"]]
    assert pack.images("from text")[0].symbol("fill") == "_Z4fillPi"


def test_a_manifest_is_a_start(tmp_path):
    (tmp_path / "kernpack.toml").write_text(f"inputs = '{IMAGES}/poly.*'\ngpus = 'A100'")
    packer = kernpack.Packer(tmp_path / "kernpack.toml").add(IMAGES / "saxpy.sm_80.cubin")
    assert kernpack.Pack.from_bytes(packer.to_bytes()).modules == ["poly", "saxpy"]


def test_the_compilers_messages_become_exceptions_and_warnings():
    with pytest.raises(kernpack.CompileError, match=r'k\.cu\(2\): error: identifier "x"'):
        kernpack.Packer(arch=80).add_source("\n__global__ void k() { x; }", "k").to_bytes()
    with pytest.warns(UserWarning, match="no kernel in `k`"):
        kernpack.Packer(arch=80).add_source("", "k").to_bytes()


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda: kernpack.Packer().to_bytes(), ValueError, "nothing to pack"),
        (lambda: kernpack.Packer().add(b"code"), ValueError, "module"),
        (lambda: kernpack.Packer().add(b"junk", "k").to_bytes(), kernpack.PackError, "buffer of k"),
        (lambda: kernpack.Packer().add("missing.cu").to_bytes(), FileNotFoundError, "missing.cu"),
        (lambda: kernpack.Packer(arch="banana"), ValueError, "banana"),
        (lambda: kernpack.Packer(level="best"), ValueError, "best"),
        (lambda: kernpack.Packer(flags="-O3"), TypeError, "str"),
    ],
)
def test_mistakes_are_named(call, exception, words):
    with pytest.raises(exception, match=words):
        call()
