#!/usr/bin/env python3
"""torch-scatter.py build SOURCE OUT
torch-scatter.py compare OUT [STARTS]

`build` builds torch-scatter from its unpacked source, and packs a copy with `slim --pack`. It needs
PyTorch, nvcc, ninja and `kernpack` on PATH. `compare` compares the sizes, the results on the GPU, and the time
from a process's start to the end of its first kernel.
"""

import hashlib
import itertools
import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The ordinary libraries get NVIDIA's smallest fatbins.
COMPILE = {
    "FORCE_ONLY_CUDA": "1",
    "TORCH_CUDA_ARCH_LIST": "7.5;8.0;8.6;9.0;10.0;12.0+PTX",
    "NVCC_APPEND_FLAGS": "--compress-mode=size --threads 6",
}
EXTENSIONS = ["version", "scatter", "segment_coo", "segment_csr"]
LINKS = ["ordinary", "packed"]
DEVICE = "cuda"


def build_one(extension, out):
    """Runs the project's setup.py for one extension, so that all can compile at once."""
    import setuptools
    from torch.utils.cpp_extension import BuildExtension

    setup = setuptools.setup

    def setup_one(ext_modules, cmdclass, **rest):
        one = [each for each in ext_modules if f"._{extension}_" in each.name]
        # The CPU operations take minutes to optimise, and are not run.
        one[0].extra_compile_args["cxx"].append("-O0")
        with_ninja = BuildExtension.with_options(no_python_abi_suffix=True)
        setup(ext_modules=one, cmdclass={"build_ext": with_ninja}, **rest)

    setuptools.setup = setup_one
    sys.argv[1:] = [
        "-q",
        "build_ext",
        "-f",
        "-b",
        f"{out}/ordinary",
        "-t",
        f"{out}/objects/{extension}",
    ]
    runpy.run_path("setup.py", run_name="__main__")


def results():
    """Prints a digest of each output and gradient. Small integers add up alike in any order."""
    import torch
    import torch_scatter as ts

    torch.manual_seed(0)
    index = torch.randint(0, 400, (2000,)).sort().values.to(DEVICE)
    offsets = torch.searchsorted(index, torch.arange(401, device=DEVICE))
    types = [torch.half, torch.bfloat16, torch.float, torch.double, torch.int, torch.long]
    for dtype, width in itertools.product(types, [(), (33,)]):
        source = torch.randint(-2, 3, (2000, *width)).to(DEVICE, dtype)
        source.requires_grad = dtype.is_floating_point
        outputs = {
            "scatter_mul": ts.scatter(source, index, 0, reduce="mul"),
            "gather_coo": ts.gather_coo(source[:400], index),
            "gather_csr": ts.gather_csr(source[:400], offsets),
        }
        for reduce in ["sum", "mean", "min", "max"]:
            outputs[f"scatter_{reduce}"] = ts.scatter(source, index, 0, reduce=reduce)
            outputs[f"coo_{reduce}"] = ts.segment_coo(source, index, reduce=reduce)
            outputs[f"csr_{reduce}"] = ts.segment_csr(source, offsets, reduce=reduce)
        for name, output in list(outputs.items()):
            # Among equal values, which one is the minimum depends on timing.
            if source.requires_grad and not name.endswith(("min", "max", "mul")):
                (outputs[f"{name}_gradient"],) = torch.autograd.grad(output.sum(), source)
        for name, output in outputs.items():
            values = (output.detach().double() + 0.0).cpu().numpy()
            assert values.any(), name
            print(name, dtype, width, hashlib.sha256(values.tobytes()).hexdigest())


def first_kernel():
    import torch
    import torch_scatter

    source, offsets = torch.ones(8).to(DEVICE), torch.tensor([0, 8]).to(DEVICE)
    start = time.perf_counter()
    assert torch_scatter.segment_csr(source, offsets).item() == 8
    print(time.perf_counter() - start, time.time())


def child(*arguments, cwd=None, **environment):
    command = [sys.executable, Path(__file__).resolve(), *arguments]
    environment = os.environ | COMPILE | environment
    return subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True)


def output_of(process):
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{output}\n{process.args} failed")
    return output


def section_size(folder, name):
    listing = subprocess.check_output(["size", "-A", *folder.glob("*/*.so")], text=True)
    return sum(int(line.split()[1]) for line in listing.splitlines() if line.startswith(f"{name} "))


def build(source, out):
    out = Path(out).resolve()
    shutil.copytree(Path(source, "torch_scatter"), out / "ordinary/torch_scatter")
    for process in [child("build_one", name, out, cwd=source) for name in EXTENSIONS]:
        output_of(process)
    subprocess.run(
        ["kernpack", "slim", "--pack", out / "ordinary", "-o", out / "packed"], check=True
    )


def compare(out, starts="5"):
    out = Path(out).resolve()
    fatbins, packs = (
        section_size(out / "ordinary", ".nv_fatbin"),
        section_size(out / "packed", ".kernpack"),
    )
    assert packs, "nothing is packed"
    print(f"GPU code: {fatbins} bytes in NVIDIA's size mode, {packs} packed: {packs / fatbins:.3f}")
    files = {
        link: sum(file.stat().st_size for file in (out / link).glob("*/*.so")) for link in LINKS
    }
    print("libraries:", json.dumps(files), flush=True)

    runs = [child("results", PYTHONPATH=out / link, KERNPACK_VERBOSE="1") for link in LINKS]
    ordinary, packed = (output_of(run).splitlines() for run in runs)
    assert ordinary and ordinary == packed, set(ordinary) ^ set(packed)
    print(f"all {len(packed)} results are the same", flush=True)

    times = {link: [] for link in LINKS}
    for _, link in itertools.product(range(int(starts)), LINKS):
        start = time.time()
        call, end = map(float, output_of(child("first_kernel", PYTHONPATH=out / link)).split())
        times[link].append((call, end - start))
    for link, pairs in times.items():
        call, whole = (statistics.median(column) * 1000 for column in zip(*pairs))
        print(f"{link}: {whole:.0f} ms from the start to the first kernel, {call:.1f} in its call")


if __name__ == "__main__":
    steps = {step.__name__: step for step in [build, build_one, compare, results, first_kernel]}
    if len(sys.argv) < 2 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    steps[sys.argv[1]](*sys.argv[2:])
