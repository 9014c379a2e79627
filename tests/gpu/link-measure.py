#!/usr/bin/env python3
"""link-measure.py --launch FOLDER
link-measure.py --start FOLDER PROGRAM [ARGUMENT...]

Times a program in FOLDER/ordinary against the same in FOLDER/linked, on a GPU. They take turns.
"""

import ctypes
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

BATCHES = 500
STARTS = 9


def compare(
    title: str, turns: int, ordinary: Callable[[], float], packed: Callable[[], float]
) -> None:
    columns: dict[Callable[[], float], list[float]] = {ordinary: [], packed: []}
    for turn in range(turns):
        for run in [ordinary, packed][:: -1 if turn % 2 else 1]:
            columns[run].append(run())
    old, new = (statistics.quantiles(column) for column in columns.values())
    quartiles = f"quartiles {old[0]:.0f} to {old[2]:.0f}, and {new[0]:.0f} to {new[2]:.0f}"
    print(f"{title}: {old[1]:.0f} -> {new[1]:.0f} ({new[1] / old[1] - 1:+.1%}); {quartiles}")


def start(folder: Path, program: str, *arguments: str) -> float:
    """The first line is printed when the first kernel is done, and before the driver shuts down."""
    begin = time.perf_counter()
    with subprocess.Popen(
        [folder / program, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        assert run.stdout and run.stdout.readline()
        elapsed = time.perf_counter() - begin
    assert run.returncode == 0
    return elapsed * 1000


def main(what: str, folder: str, *command: str) -> None:
    links = [Path(folder, link).resolve() for link in ["ordinary", "linked"]]
    if what == "--start":
        runs = (partial(start, link, *command) for link in links)
        compare(f"{folder}: ms from the start to the first kernel", STARTS, *runs)
        return
    # Both are in this process, since two processes differ by more than the links do.
    libraries = [ctypes.CDLL(str(link / "libbench.so")) for link in links]
    for call in ["chevrons", "launch_kernel"]:
        batches = [getattr(library, call) for library in libraries]
        for batch in batches:
            batch.restype = ctypes.c_double
        compare(f"{folder}: ns a launch, {call}", BATCHES, *(partial(batch) for batch in batches))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
