"""What the tests of this folder share. `run` sets the environment.

OBJECTS is the Makefile's folder for the CUDA 13 toolkit in CUDA. `kernpack` and the linkers, build
systems and ELF tools that the tests call are on PATH.
"""

import functools
import json
import os
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
OBJECTS = Path(os.environ["OBJECTS"])
STATIC = "-L$CUDA/lib -lcudart_static -ldl -lrt -lpthread"
SHARED = "$CUDA/lib/libcudart.so.13 -Wl,-rpath,$CUDA/lib"
NVCC = "$CUDA/bin/nvcc -L$CUDA/lib -I$HERE -arch=sm_90 --no-compress"
PROBE = "probe.o -Wl,--wrap=__cudaRegisterFatBinary"


def entries(fatbin):
    """The entries of a fatbin, as bytes."""
    found, offset = [], 16
    while offset < len(fatbin):
        header_len, payload_len = struct.unpack_from("<IQ", fatbin, offset + 4)
        found.append(fatbin[offset : offset + header_len + payload_len])
        offset += header_len + payload_len
    return found


def target(entry):
    kind, number = entry[0], entry[28]
    return f"{'compute' if kind == 1 else 'sm'}_{number}"


@functools.cache
def slots(objects, cudart):
    """Where this cudart keeps its pointers to the driver: see probe.cpp."""
    program = objects / cudart / "ordinary/probe"
    found = subprocess.check_output(program, env={"LD_LIBRARY_PATH": objects}, text=True)
    assert len(found.split()) == 4, found
    return found


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="link test ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for file in [*OBJECTS.glob("*.o"), OBJECTS / "libparts.a"]:
            shutil.copy(file, self.folder)

    def sh(self, script, status=0):
        """Runs a script, checks its status, returns its stdout and keeps stderr in `self.said`."""
        environment = os.environ | {"HERE": str(HERE)}
        ran = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        self.said = ran.stderr
        self.assertEqual(ran.returncode, status, f"{script}\n{ran.stdout}{ran.stderr}")
        return ran.stdout

    def compile(self, name, source):
        self.sh(f"echo '{source}' | cc -fPIC -c -xc - -o {name}")

    def link(self, command):
        self.sh(f"kernpack link --level fast -- {command}")
        self.assertEqual(self.said, "")

    def images(self, file):
        return json.loads(self.sh(f"kernpack list --json {file}"))["images"]

    def assert_packed(self, file, *modules):
        self.assertEqual({image["module"] for image in self.images(file)}, set(modules))
        self.assertRegex(self.sh(f"size -A {file}"), r"(?m)^\.kernpack ")

    def drive(self, command, cudart, gpus="90", objects=OBJECTS, status=0):
        """Runs a command that has probe.cpp in it, and returns the fatbins of each load."""
        driver = f"LD_LIBRARY_PATH={objects} GPUS={gpus} SLOTS='{slots(objects, cudart)}'"
        self.sh(f"rm -f *-?????.?; {driver} {command}", status)
        loads = {}
        for file in sorted(self.folder.glob("*-?????.?")):
            loads.setdefault(file.stem, []).append(file.read_bytes())
        return list(loads.values())

    def assert_loaded(self, loads, original, *targets):
        """Each load had entries for these targets, and each is byte for byte one of the original's."""
        original = (self.folder / original).read_bytes()
        self.assertTrue(loads)
        for fatbins in loads:
            self.assertEqual([target(entry) for entry in entries(fatbins[0])], list(targets))
            for entry in (entry for fatbin in fatbins for entry in entries(fatbin)):
                self.assertTrue(entry in original, f"the {target(entry)} entry has changed")
