"""`kernpack slim` on what real linkers made, and what other tools then make of the result."""

import itertools
import shutil
import sys
import unittest
import zipfile

from common import OBJECTS, PROBE, SHARED, STATIC, Case

LONG_PATH = "'$ORIGIN:/a/folder/with/a/name/so/long/that/the/tables/have/to/move':$CUDA/lib"
CHANGES = {
    "strip": "strip",
    "llvm-strip": "llvm-strip",
    "patchelf": f"patchelf --set-rpath {LONG_PATH}",
}
CALL = "import ctypes, sys; k = ctypes.CDLL(sys.argv[1]); assert k.probe_exception() == 42; exit(k.probe_all())"
SLIMS = ["--gpus H100", "--pack --level fast"]


class Cut(Case):
    def size(self, file):
        return (self.folder / file).stat().st_size

    def assert_works(self, file, cudart, is_library):
        command = f"{sys.executable} -c '{CALL}' ./{file}" if is_library else f"./{file}"
        self.assert_loaded(self.drive(command, cudart), "original", "sm_90")

    def test_the_output_of_every_linker_survives_every_tool(self):
        kinds = ["-shared", "-pie", "-no-pie"]
        for number, (linker, kind) in enumerate(
            itertools.product(["bfd", "gold", "lld", "mold"], kinds)
        ):
            cudart, libraries = [("static", STATIC), ("shared", SHARED)][number % 2]
            self.sh(
                f"c++ -fuse-ld={linker} {kind} never_launched.o ballast.o {PROBE} {libraries} -o original"
            )
            for flags in SLIMS:
                with self.subTest(linker=linker, kind=kind, cudart=cudart, flags=flags):
                    self.sh(f"rm -f cut; kernpack slim {flags} original -o cut")
                    self.assertLess(self.size("cut"), self.size("original") - 1_000_000)
                    self.sh("readelf -aW cut >/dev/null")
                    self.assertEqual(self.said, "")
                    self.assert_works("cut", cudart, kind == "-shared")
                    for tool, change in CHANGES.items():
                        with self.subTest(tool=tool):
                            self.sh(f"cp cut changed; {change} changed")
                            self.assertEqual(self.said, "")
                            self.assert_works("changed", cudart, kind == "-shared")

    def test_files_that_other_tools_have_changed_first(self):
        for (tool, change), kind in itertools.product(CHANGES.items(), ["-shared", "-no-pie"]):
            with self.subTest(tool=tool, kind=kind):
                self.sh(f"c++ {kind} ballast.o {PROBE} {SHARED} -o original; {change} original")
                self.assertIn(
                    " packed\n", self.sh("rm -f cut; kernpack slim --pack original -o cut")
                )
                self.assert_works("cut", "shared", kind == "-shared")

    def test_unusual_layouts(self):
        for flags in [
            "-Wl,-z,max-page-size=0x200000,-z,noseparate-code",
            "-Wl,-z,now,--hash-style=sysv",
            "-fuse-ld=lld -Wl,--pack-dyn-relocs=relr,-z,pack-relative-relocs",
            "-Wl,--no-as-needed $OBJECTS/libcuda.so.1",
        ]:
            with self.subTest(flags=flags):
                self.sh(f"c++ -shared {flags} ballast.o {PROBE} {STATIC} -o original")
                self.sh("kernpack slim --pack original -o cut; strip -o stripped cut")
                self.assertLess(self.size("cut"), self.size("original") - 2_000_000)
                self.assert_works("cut", "static", True)
                self.assert_works("stripped", "static", True)

    def test_slimming_again_for_fewer_gpus(self):
        self.sh("cp $OBJECTS/shared/ordinary/libprobe.so original")
        for way, change in itertools.product(["slimmed", "linked"], ["true", *CHANGES.values()]):
            with self.subTest(way=way, change=change):
                self.sh(f"rm -rf in out; cp -r $OBJECTS/shared/{way} in; {change} in/libprobe.so")
                self.sh("kernpack slim in/libprobe.so -o out/; cmp in/libprobe.so out/libprobe.so")
                self.assert_works("out/libprobe.so", "shared", True)
                self.sh("kernpack slim in/libprobe.so --gpus H100 -o out/")
                targets = {image["target"] for image in self.images("out/libprobe.so")}
                self.assertEqual(targets, {"sm_90"})
                self.assert_works("out/libprobe.so", "shared", True)

    def test_a_fatbin_that_the_code_reads_stays_where_it_is(self):
        self.sh("""
            objcopy --redefine-sym fatbinData=own_code --globalize-symbol own_code twice_1.o
            echo 'extern long own_code[] __attribute__((visibility("hidden")));
                  long *own() { return own_code; }' >own.c
        """)
        for flags in ["-shared -fPIC", "-shared -fPIC -mcmodel=large", "-no-pie -fno-pic"]:
            with self.subTest(flags=flags):
                objects = f"ballast.o twice_1.o managed.o ways.o own.o {PROBE}"
                self.sh(f"cc {flags} -O2 -c own.c; c++ {flags} {objects} {STATIC} -o original")
                said = self.sh(
                    "rm -f cut; kernpack slim --pack original -o cut; strip -o stripped cut"
                )
                self.assertIn(
                    "for 1 fatbin, the program may read it without the CUDA runtime", said
                )
                self.assertLess(self.size("cut"), self.size("original") - 4_000_000)
                address = int(self.sh("nm original | grep own_code").split()[0], 16)
                span = f"--start-address={address} --stop-address={address + 4096}"
                dumps = {
                    self.sh(f"objdump -s {span} {file} | tail -n 250")
                    for file in ["original", "cut", "stripped"]
                }
                self.assertEqual(len(dumps), 1)
                self.assertGreater(len(dumps.pop()), 10_000)
                command = (
                    f"{sys.executable} -c '{CALL}' ./stripped"
                    if "shared" in flags
                    else "./stripped"
                )
                self.assertEqual(len(self.drive(command, "static")), 3)

    def test_programs_link_against_a_packed_library(self):
        self.compile("user.o", "int probe_all(); int main() { return probe_all(); }")
        for cudart, linker in itertools.product(
            ["static", "shared"], ["bfd", "gold", "lld", "mold"]
        ):
            folder = OBJECTS / cudart / "slimmed"
            self.sh(
                f"cc -fuse-ld={linker} user.o -L{folder} -lprobe -Wl,-rpath,{folder},--fatal-warnings"
            )
            self.assert_loaded(
                self.drive("./a.out", cudart), folder / "../ordinary/libprobe.so", "sm_90"
            )

    @unittest.skipUnless(shutil.which("gdb"), "it needs gdb")
    def test_a_debugger_follows_the_stack_through_the_runtime(self):
        for way in ["slimmed", "linked"]:
            steps = "-ex 'set breakpoint pending on' -ex 'break cuLibraryLoadData' -ex run -ex backtrace"
            self.drive(
                f"timeout 60 gdb -nx -batch {steps} $OBJECTS/shared/{way}/probe >log", "shared"
            )
            log = (self.folder / "log").read_text()
            self.assertRegex(log, r"(?s)#0 .*cuLibraryLoadData.* from .*probe_all.* in main")

    def test_auditwheel_repairs_a_packed_wheel_and_keeps_its_tag(self):
        name = "k-1-cp311-abi3-linux_x86_64.whl"
        self.sh("cp $OBJECTS/shared/ordinary/libprobe.so original")
        with zipfile.ZipFile(self.folder / name, "w") as wheel:
            wheel.write(self.folder / "original", "k/libprobe.so")
            files = {
                "METADATA": "Metadata-Version: 2.1\nName: k\nVersion: 1\n",
                "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp311-abi3-linux_x86_64\n",
                "RECORD": "k/libprobe.so,,\nk-1.dist-info/METADATA,,\nk-1.dist-info/WHEEL,,\nk-1.dist-info/RECORD,,\n",
            }
            for file, text in files.items():
                wheel.writestr(f"k-1.dist-info/{file}", text)
        self.sh(f"""
            kernpack slim --pack {name} -o packed/
            export LD_LIBRARY_PATH=$OBJECTS
            auditwheel repair {name} -w before
            auditwheel repair packed/{name} -w after
            kernpack slim --pack before/*.whl -o later/
        """)
        self.assertEqual(self.sh("ls before"), self.sh("ls after"))
        self.assertIn("manylinux", self.sh("ls after"))
        for folder in ["after", "later"]:
            self.sh(
                f"{sys.executable} -m pip install -q --no-index --target site-{folder} {folder}/*.whl"
            )
            self.assertIn(".kernpack", self.sh(f"size -A site-{folder}/k/libprobe.so"))
            self.assert_works(f"site-{folder}/k/libprobe.so", "shared", True)

    def test_an_aarch64_library_is_cut_and_names_the_runtime_that_it_lacks(self):
        self.sh("objcopy -O binary --only-section=.nv_fatbin ballast.o code.bin")
        (self.folder / "k.s").write_text("""
            .section .nv_fatbin, "a"
            .balign 8
            first: .incbin "code.bin"
            read: .incbin "code.bin"
            .section .nvFatBinSegment, "aw"
            .balign 8
            .quad 0x1466243b1, first, 0, 0x1466243b1, read, 0
            .text
            adrp x0, read
            add x0, x0, :lo12:read
            b __cudaRegisterFatBinary
        """)
        self.sh("""
            link="clang-22 --target=aarch64-linux-gnu -fuse-ld=lld -shared -nostdlib"
            $link -xc /dev/null -Wl,-soname,libcudart.so.13 -o libcudart.so
            $link k.s libcudart.so -o original
        """)
        said = self.sh(
            "kernpack slim --pack --gpus H100 original -o cut; readelf -aW cut >/dev/null"
        )
        self.assertEqual(self.said, "")
        self.assertIn("lacks the runtime for aarch64", said)
        self.assertLess(self.size("cut"), self.size("original") - 1_900_000)
        self.assertEqual([image["target"] for image in self.images("cut")], ["sm_90"] * 2)
        self.assertEqual(*(self.sh(f"nm {file} | grep read") for file in ["original", "cut"]))
