"""work.py SUITE

Does one suite of GPU work, and prints a digest of each step's result on a line. Times go to stderr.
The same lines must come from an environment before and after `kernpack slim --pack`.
"""

import hashlib
import os
import resource
import sys
import time

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"


def torch_steps():
    """Each step is the first to use some library or mechanism."""
    import torch
    import torchvision
    from torch.nn import functional

    torch.backends.cudnn.deterministic = True
    torch.empty(1, device="cuda")
    half = torch.bfloat16

    def noise(*shape, dtype=torch.float32):
        return torch.randn(*shape).to("cuda", dtype)

    def training():
        model = torchvision.models.resnet18().cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        with torch.autocast("cuda", half):
            labels = torch.arange(8, device="cuda")
            loss = functional.cross_entropy(model(noise(8, 3, 64, 64)), labels)
        loss.backward()
        optimizer.step()
        return model.fc.weight

    def transformer():
        layer = torch.nn.TransformerEncoderLayer(256, 8, batch_first=True).to("cuda", half)
        words = torch.nn.Embedding(999, 256).to("cuda", half)
        states = layer(words(torch.randint(999, (4, 128), device="cuda")))
        return torch.multinomial(states[:, -1].float().softmax(-1).topk(20).values, 1)

    def solvers():
        linalg = torch.linalg
        square = noise(99, 99)
        return linalg.svdvals(square) + linalg.inv(square)[0] + linalg.eigvalsh(square)

    def graph():
        values, recording = noise(1000), torch.cuda.CUDAGraph()
        with torch.cuda.graph(recording):
            result = torch.lgamma(values.abs()).erfinv().nan_to_num().roll(3).flip(0)
        recording.replay()
        return result

    def nccl():
        group, values = torch.distributed, noise(4096)
        group.init_process_group("nccl", store=group.HashStore(), rank=0, world_size=1)
        group.all_reduce(values, group.ReduceOp.AVG)
        torch.cuda.synchronize()
        group.destroy_process_group()
        return values

    def profiler():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            noise(99, 99).tril().cummax(0)
            torch.cuda.synchronize()
        kernels = sum("triu_tril" in event.name for event in profile.events())
        assert kernels, "the profiler saw no kernel"
        return torch.tensor(kernels)

    steps = {
        "elementwise": lambda: (noise(9999).sin() * 2 + 1).sort().values.sum(),
        "random": lambda: torch.rand(9, device="cuda").max(),
        "cublas": lambda: noise(512, 512) @ noise(512, 512),
        "cublaslt": lambda: functional.linear(
            noise(512, 512, dtype=half), noise(512, 512, dtype=half), noise(512, dtype=half)
        ),
        "training": training,
        "transformer": transformer,
        "lstm": lambda: torch.nn.LSTM(32, 32).cuda()(noise(5, 3, 32))[0],
        "cufft": lambda: torch.fft.rfft2(noise(256, 300)).abs(),
        "cusolver": solvers,
        # cuSPARSE adds in no fixed order, which makes no difference to small integers.
        "cusparse": lambda: noise(99, 99).round().to_sparse_csr() @ noise(99, 9).round(),
        "torchvision": lambda: torchvision.ops.nms(
            torch.rand(99, 4).cumsum(1).cuda(), noise(99), 0.5
        ),
        "graph": graph,
        "nccl": nccl,
        "profiler": profiler,
    }
    for name, step in steps.items():
        torch.manual_seed(1)
        yield name, lambda step=step: step().detach().float().cpu().numpy()


def compile_steps():
    import torch

    def compiled():
        torch.manual_seed(1)
        left, right = torch.randn(256, 256).cuda(), torch.randn(256, 256).cuda()
        function = torch.compile(lambda a, b: (a @ b).sin().mul(2).sort().values.relu())
        return function(left, right).cpu().numpy()

    yield "compile", compiled


def fork_steps():
    """Data loaders fork while another thread is the first to use many modules."""
    import threading

    import torch

    torch.manual_seed(1)
    values, results = torch.rand(64, 64).cuda(), []
    names = "sin cos tan erf exp log sqrt sigmoid tanh ceil floor rsqrt asin atan sinh frac"

    def use_modules():
        results.extend(getattr(torch, name)(values) for name in names.split())

    def loaders():
        thread = threading.Thread(target=use_modules)
        thread.start()
        for _ in range(4):
            batches = torch.utils.data.DataLoader(
                range(64), batch_size=8, num_workers=4, multiprocessing_context="fork", timeout=60
            )
            total = sum(batch.cuda().sum() for batch in batches)
        thread.join()
        return (torch.stack(results) + total).cpu().numpy()

    yield "loaders", loaders


def jax_steps():
    import jax
    import numpy
    from jax import numpy as jnp

    assert jax.default_backend() == "gpu"
    square = jax.random.normal(jax.random.key(1), (128, 128))
    image = square.reshape(1, 4, 64, 64)
    steps = {
        "gradient": lambda: jax.grad(lambda w: jnp.tanh(square @ w).sum())(square),
        "convolution": lambda: jax.lax.conv(
            image, square[:8, :36].reshape(8, 4, 3, 3), (1, 1), "SAME"
        ),
        "solve": lambda: jnp.linalg.solve(square, square.T),
        "fft": lambda: jnp.abs(jnp.fft.fft2(square)),
        "sort": lambda: jnp.sort(jnp.tile(square.ravel(), 16)),
        "top_k": lambda: jax.lax.top_k(square.reshape(4, -1), 8)[0],
    }
    for name, step in steps.items():
        yield name, lambda step=step: numpy.asarray(step())


def cupy_steps():
    import cupy

    square = cupy.random.default_rng(1).standard_normal((128, 128), dtype="float32")
    steps = {
        "random": lambda: square + cupy.random.RandomState(1).rand(128),
        "thrust": lambda: cupy.sort(square.ravel()),
        "cub": lambda: square.ravel().sum() + square.ravel().argmax(),
        "cublas": lambda: square @ square,
        "cusolver": lambda: cupy.linalg.inv(square),
        "cufft": lambda: cupy.fft.fft2(square),
    }
    for name, step in steps.items():
        yield name, lambda step=step: step().get()


def main(suite):
    total = 0
    for name, step in globals()[f"{suite}_steps"]():
        start = time.perf_counter()
        result = step()
        total += time.perf_counter() - start
        print(name, hashlib.sha256(result.tobytes()).hexdigest(), flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"steps took {total:.2f} s, with at most {peak} MB", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
