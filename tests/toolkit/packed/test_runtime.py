"""Which bytes the runtime hands to the driver, behind real cudarts. probe.cpp says how that is seen."""

import itertools
import shutil
import sys
import textwrap

from common import OBJECTS, PROBE, SHARED, STATIC, Case

CUDARTS = {"static": STATIC, "shared": SHARED}
WAYS = ["linked", "slimmed"]


def same_hash(name):
    """Another name that leaves the hash tables of an ELF file right. Their hash multiplies by 33."""
    for at, step in itertools.product(range(len(name) - 1), [1, -1]):
        pair = chr(ord(name[at]) + step) + chr(ord(name[at + 1]) - 33 * step)
        if pair.isascii() and pair.isalnum():
            return name[:at] + pair + name[at + 2 :]
    raise ValueError(name)


class RuntimeCase(Case):
    def variants(self):
        """Each toolkit's folder, with each kind of cudart and each folder of packed files."""
        toolkits = [OBJECTS.with_name("cuda12"), OBJECTS]
        for objects, cudart, way in itertools.product(toolkits, CUDARTS, WAYS):
            yield objects, cudart, objects / cudart / way

    def builds(self, objects, flags=""):
        """Makes `ordinary` and `packed` from these objects, with each cudart and in each way."""
        for (cudart, libraries), way in itertools.product(CUDARTS.items(), WAYS):
            command = f"c++ {flags} {objects} {PROBE} {libraries} -o"
            self.sh(f"{command} ordinary")
            if way == "linked":
                self.sh(f"kernpack link -- {command} packed")
            else:
                self.assertIn(" packed\n", self.sh("kernpack slim --pack ordinary -o packed"))
            yield cudart

    def python(self, script, *arguments):
        """The command that runs a script, in which `libraries` are the arguments."""
        start = "import ctypes, _ctypes, os, sys, threading\nlibraries = sys.argv[1:]\n"
        (self.folder / "script.py").write_text(start + textwrap.dedent(script))
        return f"timeout 60 {sys.executable} script.py {' '.join(map(str, arguments))}"


class Images(RuntimeCase):
    def test_each_kind_of_gpu_gets_its_image(self):
        for objects, cudart, folder in self.variants():
            for gpus, targets in [
                ("90", ["sm_90"]),
                ("86,90,80,90", ["sm_80", "sm_90"]),
                ("120", ["compute_80"]),
            ]:
                loads = self.drive(folder / "probe", cudart, gpus, objects)
                self.assertEqual((len(loads), self.said), (2, ""))
                self.assert_loaded(loads, folder / "../ordinary/probe", *targets)

    def test_forced_jit_gets_the_ptx(self):
        loads = self.drive("CUDA_FORCE_PTX_JIT=1 $OBJECTS/static/slimmed/probe", "static")
        self.assert_loaded(loads, OBJECTS / "static/ordinary/probe", "compute_80")

    def test_link_input_is_decoded_only_where_nothing_linked_fits(self):
        for cudart in self.builds("old_kernel.o old_function.o fallback_link.o ways.o"):
            self.assert_loaded(self.drive("./packed", cudart, "80"), "ordinary", "sm_80")
            self.drive("KERNPACK_VERBOSE=1 ./packed", cudart, "80")
            self.assertRegex(self.said, r"\Akernpack: decoded the sm_80 cubin of .* in \d+ ms\n\Z")
            loads = self.drive("./packed", cudart, "90")
            self.assertEqual(self.said, "")
            self.assert_loaded(loads, "ordinary")
            self.assertEqual(
                [b".target sm_80" in fatbin for fatbin in loads[0]], [False, True, True]
            )

    def test_a_miss_is_explained_once_if_no_module_has_an_image(self):
        for cudart in self.builds("misfit.o misfit.o ways.o"):
            self.assert_loaded(self.drive("./packed", cudart), "ordinary")
            self.assertRegex(
                self.said,
                r"\Akernpack: this program: no image of module .* sm_90.*\n  sm_75 cubin: runs on .*\n\Z",
            )

    def test_a_miss_in_some_modules_is_no_cause_for_a_message(self):
        for cudart in self.builds("misfit.o ballast.o ways.o"):
            self.assertEqual(len(self.drive("./packed", cudart)), 2)
            self.assertEqual(self.said, "")

    def test_damage_is_an_error_with_one_message(self):
        script = self.python(
            """
            library, handle = ctypes.CDLL(libraries[0]), ctypes.c_void_p()
            results = [library.probe_load(n, ctypes.byref(handle)) for n in range(library.probe_start())]
            assert results == [200, 200], results
            """,
            "./packed",
        )
        for cudart in self.builds("never_launched.o ballast.o", "-shared"):
            file = bytearray((self.folder / "packed").read_bytes())
            section = int(self.sh("readelf -SW packed").split(".kernpack ")[1].split()[2], 16)
            stubs = file[section : section + 4096].count(b"kernstub")
            file[section + 48 * stubs + 20] ^= 1
            (self.folder / "packed").write_bytes(file)
            self.assertEqual(self.drive(script, cudart), [])
            self.assertRegex(
                self.said, r"\Akernpack: ./packed: .* cannot be unpacked: .*damaged.*\n\Z"
            )


class Guest(RuntimeCase):
    def test_nothing_starts_before_cuda_is_used(self):
        script = """
            ctypes.CDLL(libraries[0])
            maps = open("/proc/self/maps").read()
            assert "libkernpack" in maps and "libcuda.so" not in maps, maps
            assert len(os.listdir("/proc/self/task")) == 1
        """
        for objects, cudart, folder in self.variants():
            self.drive(self.python(script, folder / "libprobe.so"), cudart, objects=objects)

    def test_without_a_driver_a_program_gets_the_usual_error(self):
        for cudart in CUDARTS.values():
            command = f"c++ main.o ways.o managed.o {cudart} -o"
            self.sh(f"{command} app; kernpack slim --pack app -o slimmed")
            self.link(f"{command} linked")
            expected = self.sh("CUDA_VISIBLE_DEVICES= ./app", status=1)
            self.assertRegex(expected, r"managed: cudaError(InsufficientDriver|NoDevice)")
            for way in WAYS:
                self.assertEqual(self.sh(f"CUDA_VISIBLE_DEVICES= ./{way}", status=1), expected)
                self.assertEqual(self.said, "")

    def test_rtld_next_finds_what_it_found(self):
        self.compile("f.o", "int only_behind() { return 7; }")
        self.sh("cc -shared f.o -o libbehind.so")
        script = """
            library = ctypes.CDLL(libraries[0])
            library.probe_next.restype = ctypes.c_void_p
            assert ctypes.CFUNCTYPE(ctypes.c_int)(library.probe_next(b"only_behind"))() == 7
        """
        for cudart in self.builds("ballast.o -Wl,--no-as-needed ./libbehind.so", "-shared"):
            self.drive(self.python(script, "./packed"), cudart)

    def test_many_threads_and_forks(self):
        script = """
            library = ctypes.CDLL(libraries[0])
            count = library.probe_start()
            def work(rounds):
                for fatbin in list(range(count)) * rounds:
                    handle = ctypes.c_void_p()
                    if library.probe_load(fatbin, ctypes.byref(handle)) or library.probe_unload(fatbin, handle):
                        os._exit(1)
            threads = [threading.Thread(target=work, args=[3]) for _ in range(8)]
            for thread in threads: thread.start()
            forks = 0
            while forks < 4 or (forks < 20 and any(thread.is_alive() for thread in threads)):
                forks += 1
                if not (child := os.fork()):
                    work(1)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        """
        for objects, cudart, folder in self.variants():
            loads = self.drive(self.python(script, folder / "libprobe.so"), cudart, objects=objects)
            self.assertGreaterEqual(len(loads), 2 * (8 * 3 + 4))
            distinct = set(map(tuple, loads))
            self.assertEqual(len(distinct), 2)
            self.assert_loaded(distinct, folder / "../ordinary/libprobe.so", "sm_90")

    def test_a_library_is_really_unloaded_and_another_goes_on(self):
        script = """
            ctypes.CDLL("libstdc++.so.6")
            for _ in range(3):
                first, second = map(ctypes.CDLL, libraries)
                assert first.probe_all() == 0
                _ctypes.dlclose(first._handle)
                assert os.path.realpath(libraries[0]) not in open("/proc/self/maps").read()
                assert second.probe_all() == 0
                _ctypes.dlclose(second._handle)
        """
        for objects, cudart, folder in self.variants():
            other = folder.with_name(next(way for way in WAYS if way != folder.name))
            command = self.python(script, folder / "libprobe.so", other / "libprobe.so")
            loads = self.drive(command, cudart, objects=objects)
            self.assertEqual(len(loads), 12)
            self.assert_loaded(loads, folder / "../ordinary/libprobe.so", "sm_90")

    def test_a_constructor_may_load_code_that_takes_several_threads_to_decode(self):
        source = "".join(
            f"__global__ void k{n}(double *x) {{ *x = tgamma(pow(*x, {n}.5)) * erfinv(j0(*x)) + yn({n}, *x); }}\n"
            for n in range(24)
        )
        (self.folder / "large.cu").write_text(f'#include "ballast.h"\n{source}')
        self.sh("$CUDA/bin/nvcc -I$HERE -arch=sm_90 --no-compress -Xcompiler -fPIC -c large.cu")
        for cudart in self.builds("large.o", "-shared"):
            # A static cudart's own constructors come after those of the program's objects.
            early = "PROBE_IN_CONSTRUCTOR=1" if cudart == "shared" else ""
            script = "ctypes.CDLL(libraries[0]).probe_all()"
            loads = self.drive(f"{early} {self.python(script, './packed')}", cudart)
            self.assertEqual(len(loads), 2 if early else 1)
            self.assert_loaded(loads, "ordinary", "sm_90")

    def test_it_runs_with_the_glibc_of_manylinux2014(self):
        (runtime,) = (OBJECTS / "static/slimmed").glob("libkernpack-*.so")
        self.sh("echo 'void f() {}' | cc -shared -nostdlib -xc - -o libgcc_s.so.1")
        said = self.sh(
            "LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1 "
            f"$OLD_GLIBC/ld-2.17.so --library-path $OLD_GLIBC:. {runtime} 2>&1"
        )
        self.assertIn("sysroot/lib64/libc.so.6", said)
        missing = [line for line in said.splitlines() if "undefined" in line or "not found" in line]
        # These are the standard functions of libgcc_s, for which an empty library stands in.
        self.assertTrue(missing)
        self.assertEqual([line for line in missing if " _Unwind_" not in line], [])
        self.assertIn("No version information", self.sh(f"readelf -V {runtime}"))


class SharedCudart(RuntimeCase):
    SCRIPT = """
        loaded = []
        for path in libraries:
            loaded.append(ctypes.CDLL(path))
            assert loaded[-1].probe_all() == 0
        assert all(library.probe_all() == 0 for library in loaded)
    """

    def copy(self, name, other_version=False):
        """A copy of the slimmed library with a runtime of its own, as another distribution has."""
        source, folder = OBJECTS / "shared/slimmed", self.folder / name
        (runtime,) = source.glob("libkernpack-*.so")
        old_id = runtime.name.split("-")[1]
        folder.mkdir()
        for file in [runtime, source / "libprobe.so"]:
            data = file.read_bytes().replace(b"-00000000.so", f"-{name:0>8}.so".encode())
            (folder / file.name.replace("00000000", f"{name:0>8}")).write_bytes(data)
        if other_version:
            new_id = same_hash(old_id)
            for file in list(folder.iterdir()):
                data = file.read_bytes().replace(old_id.encode(), new_id.encode())
                file.unlink()
                (folder / file.name.replace(old_id, new_id)).write_bytes(data)
        return f"./{name}/libprobe.so"

    def test_a_cudart_that_has_met_the_driver_already(self):
        for objects, cudart, folder in self.variants():
            first = folder / "../ordinary/libprobe.so"
            script = "assert all(ctypes.CDLL(path).probe_all() == 0 for path in libraries)"
            loads = self.drive(
                self.python(script, first, folder / "libprobe.so"), cudart, "90", objects
            )
            self.assert_loaded(loads[:2], first, "sm_80", "compute_80", "sm_90")
            self.assert_loaded(loads[2:], first, "sm_90")

    def test_copies_and_versions_of_the_runtime_share_a_cudart(self):
        libraries = [self.copy("a"), self.copy("b", other_version=True), self.copy("c")]
        loads = self.drive(self.python(self.SCRIPT, *libraries), "shared")
        self.assertEqual((len(loads), self.said), (12, ""))
        self.assert_loaded(loads, OBJECTS / "shared/ordinary/libprobe.so", "sm_90")

    def test_two_versions_attach_again_to_a_cudart_that_is_loaded_anew(self):
        script = """
            ctypes.CDLL("libstdc++.so.6"), ctypes.CDLL("libcuda.so.1")
            for _ in range(3):
                loaded = list(map(ctypes.CDLL, libraries))
                assert all(library.probe_all() == 0 for library in loaded)
                for library in loaded: _ctypes.dlclose(library._handle)
        """
        libraries = [self.copy("a"), self.copy("b", other_version=True)]
        loads = self.drive(self.python(script, *libraries), "shared")
        self.assertEqual((len(loads), self.said), (12, ""))
        self.assert_loaded(loads, OBJECTS / "shared/ordinary/libprobe.so", "sm_90")

    def test_two_cudarts_in_one_process(self):
        shutil.copy(OBJECTS / "libcudart.so.13", self.folder / "libcudart-1a2b.so.13")
        self.sh("""
            patchelf --set-soname libcudart-1a2b.so.13 libcudart-1a2b.so.13
            cp $OBJECTS/shared/ordinary/libprobe.so .
            patchelf --replace-needed libcudart.so.13 libcudart-1a2b.so.13 libprobe.so
            kernpack slim --pack --in-place libprobe.so
        """)
        command = self.python(self.SCRIPT, OBJECTS / "shared/slimmed/libprobe.so", "./libprobe.so")
        loads = self.drive(command, "shared")
        self.assertEqual(len(loads), 8)
        self.assert_loaded(loads, OBJECTS / "shared/ordinary/libprobe.so", "sm_90")

    def test_read_only_pages_are_so_again(self):
        script = """
            ctypes.CDLL(libraries[0])
            print(*(line.split()[1] for line in open("/proc/self/maps") if "libcudart" in line), file=sys.stderr)
        """
        self.drive(self.python(script, OBJECTS / "shared/ordinary/libprobe.so"), "shared")
        expected = self.said
        self.drive(self.python(script, OBJECTS / "shared/slimmed/libprobe.so"), "shared")
        self.assertEqual(self.said, expected)
