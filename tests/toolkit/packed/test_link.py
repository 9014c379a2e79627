"""`kernpack link` on real objects."""

import os
import sys

from common import HERE, NVCC, PROBE, SHARED, STATIC, Case


class Inputs(Case):
    def test_every_linker(self):
        for linker in ["bfd", "gold", "lld", "mold"]:
            for kind, cudart in [("static", STATIC), ("shared", SHARED)]:
                with self.subTest(linker=linker, cudart=cudart):
                    flags = f"-fuse-ld={linker} -Wl,--gc-sections,--fatal-warnings,-z,defs"
                    self.link(f"c++ {flags} ballast.o {PROBE} {cudart} -o app")
                    self.assert_packed("app", "ballast")
                    self.assert_loaded(self.drive("./app", kind), "ballast.o", "sm_90")
                    self.assertRegex(self.sh("readelf -lW app"), r"GNU_STACK.* RW ")

    def test_archives_give_only_their_used_members_and_stay_as_they_are(self):
        self.sh(
            "mkdir lib; ar rcs lib/libfat.a twice_1.o never_linked.o;"
            "ar rcsT lib/libthin.a twice_1.o never_linked.o"
        )
        before = self.sh("sha256sum *.o lib/*")
        for library in [
            "-Llib -lfat",
            "lib/libthin.a",
            "-Wl,--start-group,lib/libfat.a,--end-group",
        ]:
            self.link(f"c++ -shared -Wl,-u,_Z13launch_copy_1Pi {library} {SHARED} -o libk.so")
            self.assert_packed("libk.so", "twice_1")
        self.assertEqual(self.sh("sha256sum *.o lib/*"), before)

    def test_an_object_of_several_units(self):
        self.link("ld -r managed.o twice_1.o -o both.o")
        self.link(f"c++ -shared both.o {SHARED} -o libk.so")
        self.assert_packed("libk.so", "both", "both.2")

    def test_nvcc_as_the_linker(self):
        self.sh("echo main.o ways.o managed.o >options")
        self.link(f"{NVCC} --options-file options -o app")
        self.assertIn("managed", {image["module"] for image in self.images("app")})

    def test_gcc_wrapper_sees_the_device_link_that_nvcc_does_itself(self):
        wrapper = r"""-Xcompiler '-wrapper,"kernpack\,link\,--"'"""
        self.sh(f"{NVCC} {wrapper} main.o ways.o old_kernel.o old_function.o -o app")
        self.assertNotIn(".nv_fatbin", self.sh("size -A app"))
        self.assertNotIn("tmpxft", self.sh("kernpack list app"))

    def test_no_temporary_path_gets_into_the_output(self):
        self.sh("echo 'V { local: *; };' >v.map; echo 'int f() { return 1; }' >f.cpp")
        flags = "-shared -fPIC -fuse-ld=gold -Wl,--version-script=v.map --coverage -s"
        self.link(f"c++ {flags} f.cpp managed.o {SHARED} -o libk.so")
        self.assert_packed("libk.so", "managed")
        self.assertNotIn(b"kernpack-link", (self.folder / "libk.so").read_bytes())

    def test_the_output_is_reproducible_and_the_dependencies_are_the_users(self):
        command = f"c++ -shared managed.o {SHARED} -Wl,--dependency-file=deps,--build-id -o libk.so"
        self.sh(f"{command}; mv deps ordinary.deps")
        self.link(command)
        self.sh("mv libk.so first.so")
        self.link(command)
        self.sh("cmp libk.so first.so; cmp deps ordinary.deps")


class Runtime(Case):
    def test_it_exports_nothing_and_adds_under_600_kb(self):
        for cudart in [STATIC, SHARED]:
            command = f"c++ -s -shared bench.o {cudart} -o"
            self.sh(f"{command} ordinary.so")
            self.link(f"{command} packed.so")
            exports = [
                self.sh(f"nm -Dj --defined-only {link}.so") for link in ["ordinary", "packed"]
            ]
            self.assertIn("chevrons", exports[0])
            self.assertEqual(*exports)
            sizes = [(self.folder / f"{link}.so").stat().st_size for link in ["ordinary", "packed"]]
            self.assertLess(sizes[1] - sizes[0], 600_000)

    def test_the_output_needs_no_other_file(self):
        for cudart in ["static", "shared"]:
            ordinary, linked = (
                self.sh(f"readelf -d $OBJECTS/{cudart}/{way}/libprobe.so | grep -o 'library: .*'")
                for way in ["ordinary", "linked"]
            )
            self.assertEqual(ordinary, linked)

    def test_a_runtime_can_be_named(self):
        command = f"-- c++ -shared managed.o {SHARED} -o libk.so"
        self.sh(f"kernpack link --runtime libparts.a {command}", status=2)
        self.assertIn("does not hold the runtime of kernpack", self.said)
        self.assertFalse((self.folder / "libk.so").exists())
        for runtime in ["$RUNTIME_ARCHIVE", "$(command -v kernpack)"]:
            self.sh(f"kernpack link --runtime {runtime} {command}")
            self.assert_packed("libk.so", "managed")


class PastTwoGibibytes(Case):
    """A large `.bss` stands in for the rest of a library that only its GPU code pushes over the limit."""

    def setUp(self):
        super().setUp()
        (self.folder / "pad.s").write_text(
            ".bss\n.zero 0x7fe00000\nlast: .zero 4\n.text\nmovl last(%rip), %eax\n"
            '.section .note.GNU-stack,"",@progbits\n'
        )
        self.sh("cc -c pad.s; ar rcs libunused.a twice_1.o")
        self.command = f"c++ -shared ballast.o pad.o libunused.a {SHARED} -o libk.so"

    def test_a_link_that_overflows_only_unpacked_succeeds_quietly(self):
        self.sh(self.command, status=1)
        self.assertIn("relocation truncated", self.said)
        self.link(self.command)
        self.assert_packed("libk.so", "ballast")

    def test_any_other_failure_is_the_linkers_own(self):
        self.compile("f.o", "void missing(); void f() { missing(); }")
        self.sh(f"kernpack link -- {self.command} f.o -Wl,-z,defs", status=1)
        self.assertIn("missing", self.said)
        self.assertNotIn("kernpack", self.said)
        self.assertFalse((self.folder / "libk.so").exists())


class Unchanged(Case):
    def assert_unchanged(self, command, why):
        self.sh(f"{command} -o out; mv out plain; kernpack link -- {command} -o out; cmp out plain")
        self.assertIn("out is linked unchanged", self.said)
        self.assertIn(why, self.said)

    def test_other_commands_pass_through(self):
        self.link("cc $HERE/host.c -ldl --coverage -o host")
        self.link("ar rcs libk.a managed.o")
        self.assertEqual(self.sh("kernpack link -- sh -c 'echo out; exit 7'", status=7), "out\n")
        self.sh("kernpack link -- c++ managed.o -o app", status=1)
        self.assertIn("managed.o", self.said)
        self.sh("kernpack link -- ./absent", status=2)

    def test_an_old_output_is_not_taken_for_a_new_one(self):
        self.sh(f"c++ main.o ways.o managed.o {SHARED}; cp a.out old")
        self.link("c++ --version")
        self.sh("cmp a.out old")

    def test_no_cudart(self):
        self.assert_unchanged("c++ -shared managed.o", "add `-lcudart`")

    def test_cudart_11(self):
        self.compile("old.o", "void __cudaRegisterFatBinary() {}")
        self.sh("cc -shared old.o -Wl,-soname,libcudart.so.11.0 -o libcudart.so")
        self.assert_unchanged("c++ -shared managed.o libcudart.so", "CUDA 11")

    def test_too_little_gpu_code(self):
        self.sh(f"{NVCC} -Xcompiler -fPIC -c $HERE/unit.cu")
        self.assert_unchanged(f"c++ -shared unit.o {SHARED}", "it would not get smaller")

    def test_a_fatbin_that_others_can_read(self):
        self.sh("objcopy --globalize-symbol=fatbinData managed.o")
        self.assert_unchanged(
            f"c++ -shared managed.o {SHARED}", "managed.o: the program may read it"
        )

    def test_an_input_that_can_be_read_only_once(self):
        for source in ["- <f.c", "/dev/stdin <f.c", "<(cat f.c)"]:
            self.sh("echo 'int answer() { return 42; }' >f.c")
            self.sh(f"kernpack link -- cc -shared -xc {source} -xnone managed.o {SHARED} -o out")
            self.assertIn("a second link could not read", self.said)
            self.assertIn(" answer", self.sh("nm -D out"))
        self.sh("echo 'SECTIONS { .own : { BYTE(1) } } INSERT AFTER .text;' >t.ld")
        self.sh(f"kernpack link -- cc -shared -Wl,-T,<(cat t.ld) managed.o {SHARED} -o out")
        self.assertIn(".own", self.sh("size -A out"))

    def test_a_second_link_that_fails(self):
        script = '[[ $* == *kernpack-0.o* ]] && echo broken >out && exit 1; exec c++ "$@"'
        (self.folder / "picky").write_text(script)
        self.assert_unchanged(f"bash picky -shared managed.o {SHARED}", "the pack failed")
        self.assertTrue(os.access(self.folder / "out", os.X_OK))

    def test_an_interrupted_link_leaves_no_output(self):
        (self.folder / "killer").write_text(
            '[[ $* == *kernpack-0.o* ]] && kill $PPID || exec c++ "$@"'
        )
        command = f"kernpack link -- bash killer -shared managed.o {SHARED} -o out"
        self.sh(f"TMPDIR=$PWD {command} || exit $?", status=128 + 15)
        self.assertFalse((self.folder / "out").exists())

    def test_an_object_that_only_a_script_names(self):
        self.sh("echo 'INPUT(managed.o)' >script.ld")
        self.assert_unchanged(f"c++ -shared script.ld {SHARED}", "a linker script")

    def test_rdc_code_without_its_device_link_stays_beside_what_is_packed(self):
        self.sh(f"kernpack link -- c++ -shared managed.o old_function.o {SHARED} -o libk.so")
        self.assertRegex(self.said, "some GPU code is not packed: old_function.o: .*nvcc -dlink")
        self.assertRegex(
            self.sh("size -A libk.so"),
            r"__nv_relfatbin(?s:.*)\.kernpack|\.kernpack(?s:.*)__nv_relfatbin",
        )

    def test_tile_code_stays_beside_what_is_packed(self):
        command = f"c++ -shared ballast.o $HERE/../../../fixtures/tile/scale.o {SHARED} -o"
        why = "it has the tile code of `nvcc --enable-tile`"
        self.sh(f"kernpack link --level fast -- {command} linked")
        self.assertIn(f"some GPU code is not packed: scale.o: {why}", self.said)
        said = self.sh(f"{command} plain; kernpack slim --pack --level fast plain -o slimmed")
        self.assertIn(why, said)
        digests = [image["sha256"] for image in self.images("plain")]
        for file in ["linked", "slimmed"]:
            self.assertRegex(self.sh(f"size -A {file}"), r"(?m)^\.kernpack ")
            self.assertCountEqual([image["sha256"] for image in self.images(file)], digests)


class Reports(Case):
    def setUp(self):
        super().setUp()
        objects = f"main.o ways.o old_kernel.o old_function.o fallback_link.o {SHARED}"
        self.sh(f"c++ {objects} -o ordinary; kernpack slim --pack ordinary -o slimmed")
        self.link(f"c++ {objects} -o linked")

    def test_the_pack_holds_the_linked_images(self):
        def linked(file):
            return {image["sha256"] for image in self.images(file) if not image["link_input"]}

        self.assertTrue(linked("ordinary"))
        self.assertEqual(linked("ordinary"), linked("linked"))
        self.assertEqual(linked("ordinary"), linked("slimmed"))

    def test_the_ptx_fallback_of_rdc_code_counts_as_coverage(self):
        for file in ["linked", "slimmed"]:
            self.sh(f"kernpack check {file} --gpus A100 --native")
            self.sh(f"kernpack check {file} --gpus 'A100 H100 12.0'")
            self.sh(f"kernpack check {file} --gpus T4", status=1)

    def test_diff_finds_no_loss_and_report_names_the_kernels(self):
        for file in ["linked", "slimmed"]:
            self.sh(f"kernpack diff --fail-on-loss ordinary {file}")
            self.assertIn("scaled", self.sh(f"kernpack report {file} -o r.md; cat r.md"))


class BuildSystems(Case):
    """Users have these settings in their builds since release 0.1.0, so they must not change."""

    def test_cmake(self):
        (self.folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.27)
            project(example CXX CUDA)
            add_library(parts STATIC {HERE}/rdc_function.cu)
            add_executable(app main.o ways.o {HERE}/rdc_kernel.cu)
            set_target_properties(app parts PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
            target_link_libraries(app parts)
        """)
        self.sh("""
            export CUDACXX=$CUDA/bin/nvcc CUDAARCHS=90 LIBRARY_PATH=$CUDA/lib
            export CUDAFLAGS="--no-compress -include $HERE/ballast.h"
            cmake -GNinja -B build -DCMAKE_{CXX,CUDA}_LINKER_LAUNCHER='kernpack;link;--'
            ninja -C build
        """)
        self.assert_packed("build/app", "cmake_device_link", "rdc_function", "rdc_kernel")
        self.assertIn("no work to do", self.sh("ninja -C build"))

    def test_setuptools(self):
        (self.folder / "setup.py").write_text(
            "from setuptools import Extension, setup\n"
            "setup(name='k', ext_modules=[Extension('k', ['k.cpp'], extra_objects=['managed.o'],"
            " libraries=['cudart_static'])])\n"
        )
        self.sh(f"""
            touch k.cpp
            export LIBRARY_PATH=$CUDA/lib
            LDFLAGS='-wrapper kernpack,link,--' {sys.executable} setup.py build_ext -i
        """)
        self.assert_packed("k.*.so", "managed")
