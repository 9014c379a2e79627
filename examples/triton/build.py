"""Compiles a Triton kernel for several GPUs, none of which need be here, and packs it."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import kernpack

COLUMNS = 1024


@triton.jit  # type: ignore[untyped-decorator]
def softmax(out, rows, width, COLUMNS: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, COLUMNS)
    places, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(rows + places, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + places, powers / tl.sum(powers, axis=0), mask=inside)


signature = {"out": "*fp32", "rows": "*fp32", "width": "i32", "COLUMNS": "constexpr"}
source = triton.compiler.ASTSource(softmax, signature, constexprs={"COLUMNS": COLUMNS})

packer = kernpack.Packer(metadata={"columns": COLUMNS})
for sm, warps in (80, 4), (90, 8), (100, 8), (120, 4):
    compiled = triton.compile(source, GPUTarget("cuda", sm, 32), {"num_warps": warps})
    # Each target has a launch shape of its own, which travels with its image.
    shape = {"warps": compiled.metadata.num_warps, "shared": compiled.metadata.shared}
    packer.add(compiled.asm["cubin"], "softmax", metadata=shape)
print(packer.write(Path(__file__).with_name("kernels.kpk")))
