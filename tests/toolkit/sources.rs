//! What `--arch` makes of sources, and how the compilers' messages are shown.

use std::fs;
use std::process::Command;

use kernpack_tests::cuda13;
use kernpack_tests::project::{KERNEL, Project, assert_has};

#[test]
#[ignore = "needs nvcc"]
fn a_source_gives_the_images_that_nvcc_gives() {
    let project = Project::with_cuda13();
    project.copy("kernels/saxpy.cu", "my src/saxpy.cu");
    let arch = "7.5 9.0+PTX 10.0f";
    project.pack(
        0,
        &["my src/saxpy.cu", "--arch", arch, "--", "-maxrregcount=32"],
    );
    let images = "sm_75 cubin, sm_90 cubin, sm_100f cubin, compute_90 PTX";
    assert_eq!(project.images("saxpy"), images);

    let mut nvcc = Command::new(cuda13().join("bin/nvcc"));
    nvcc.args([
        "-cubin",
        "-arch=sm_90",
        "-maxrregcount=32",
        "my src/saxpy.cu",
    ]);
    assert!(
        nvcc.current_dir(project.root.path())
            .status()
            .unwrap()
            .success()
    );
    let images = project.output().images("saxpy").unwrap();
    assert!(images[1].to_bytes().unwrap() == fs::read(project.path("saxpy.cubin")).unwrap());
    assert_has(images[3].jit_options(), &["-maxrregcount=32"]);
}

#[test]
#[ignore = "needs nvcc"]
fn without_arch_the_environment_has_the_list() {
    let project = Project::with_cuda13().env("CUDAARCHS", "80");
    project
        .copy("kernels/saxpy.cu", "saxpy.cu")
        .pack(0, &["saxpy.cu"]);
    assert_eq!(project.images("saxpy"), "sm_80 cubin, compute_80 PTX");
    project.pack(0, &["saxpy.cu", "--arch", "8.6"]);
    assert_eq!(project.images("saxpy"), "sm_86 cubin");
}

#[test]
#[ignore = "needs ptxas"]
fn ptx_is_kept_and_its_cubins_inherit_its_metadata() {
    let project = Project::with_cuda13();
    project.copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    project.pack(
        0,
        &[
            "saxpy.ptx",
            "--arch=8.0",
            "--meta=warps=4",
            "--",
            "-Xptxas",
            "-O1",
        ],
    );
    assert_has(&project.calls().concat(), &["-arch=sm_80 -O1"]);
    assert_eq!(
        project.output().images("saxpy").unwrap()[0].metadata("warps"),
        Some("4")
    );

    // PTX inside a pack is compiled too, but only for the targets that the pack lacks.
    project.pack(0, &["out.kpk", "--arch=8.0 9.0"]);
    let calls = project.calls();
    assert_eq!(calls.iter().filter(|call| *call != "--version").count(), 1);
    assert_eq!(
        project.images("saxpy"),
        "sm_80 cubin, sm_90 cubin, compute_75 PTX"
    );
}

#[test]
#[ignore = "needs ptxas"]
fn ptx_for_one_gpu_gives_that_gpus_cubin_and_no_other() {
    let project = Project::with_cuda13();
    project.copy("images/hopper.compute_90a.ptx", "hopper.ptx");
    project.pack(0, &["hopper.ptx", "--arch=9.0"]);
    assert_eq!(project.images("hopper"), "sm_90a cubin, compute_90a PTX");
    let errors = project.pack(2, &["hopper.ptx", "--arch=8.0"]);
    assert_has(&errors, &["`hopper`", "sm_80", "compute_90a"]);
}

#[test]
#[ignore = "needs nvcc"]
fn errors_appear_once_as_the_compiler_wrote_them() {
    let project = Project::with_cuda13();
    project.write("k.cu", KERNEL);
    project.pack(0, &["k.cu", "--arch=8.0", "--", "-DVALUE=1"]);
    let old = fs::read(project.path("out.kpk")).unwrap();
    let nvcc = project
        .command(cuda13().join("bin/nvcc"))
        .args(["-cubin", "k.cu"])
        .output();
    let expected = String::from_utf8(nvcc.unwrap().stderr).unwrap();
    assert_has(&expected, &["k.cu(1): error"]);
    let errors = project.pack(2, &["k.cu", "--arch=7.5 8.0 9.0", "--jobs=3"]);
    assert_has(&errors, &[&expected]);
    assert_eq!(errors.matches("is undefined").count(), 1, "{errors}");
    assert_eq!(fs::read(project.path("out.kpk")).unwrap(), old);

    project
        .write("a.cu", "#include \"k.cu\"")
        .write("b.cu", "#include \"k.cu\"");
    let errors = project.pack(2, &["a.cu", "b.cu", "--arch=8.0", "--jobs=2"]);
    assert_eq!(errors.matches("is undefined").count(), 1, "{errors}");
}

#[test]
#[ignore = "needs nvcc"]
fn warnings_appear_once_even_from_the_cache() {
    let project = Project::with_cuda13();
    project.write(
        "k.cu",
        "#warning careful\n__global__ void k() { int idle; }",
    );
    for _ in 0..2 {
        let warnings = project.pack(0, &["k.cu", "--arch=8.0 9.0"]);
        for words in ["warning: #warning careful", "\"idle\" was declared"] {
            assert_eq!(warnings.matches(words).count(), 1, "{warnings}");
        }
    }
}

#[test]
#[ignore = "needs nvcc"]
fn names_and_flags_arrive_as_they_were_written() {
    let project = Project::with_cuda13();
    let name = "-it's; a & b (1).cu";
    project
        .write("my headers/v.h", "")
        .write(name, format!("#include <v.h>\n{KERNEL}"));
    let input = format!("k={name}");
    project.pack(
        0,
        &[
            &input,
            "--arch=8.0",
            "--",
            "-I",
            "my headers",
            "-DVALUE=1 << 2",
        ],
    );
    assert_eq!(project.images("k"), "sm_80 cubin");
}

#[test]
#[ignore = "needs nvcc"]
fn no_output_replaces_a_source_a_header_or_the_manifest() {
    let project = Project::with_cuda13();
    let source = format!("#include \"v.h\"\n{KERNEL}");
    let files = [
        ("k.cu", &*source),
        ("v.h", "#define VALUE 1"),
        ("kernpack.toml", "inputs = 'k.cu'\narch = 8.0"),
    ];
    for (name, text) in files {
        project.write(name, text);
    }
    for (name, text) in files {
        assert_has(
            &project.run(2, &["pack", "-o", name]),
            &[name, "would replace"],
        );
        assert_has(
            &project.pack(2, &["--depfile", name]),
            &[name, "would replace"],
        );
        assert_eq!(fs::read_to_string(project.path(name)).unwrap(), text);
    }
    project.pack(2, &["--depfile=out.kpk"]);
    assert_eq!(project.images("k"), "sm_80 cubin");
}

#[test]
#[ignore = "needs nvcc"]
fn sources_with_one_stem_are_modules_of_their_own() {
    let project = Project::with_cuda13();
    project
        .write("src/a/k.cu", KERNEL)
        .write("src/k.cu", KERNEL);
    let warnings = project.pack(
        0,
        &[
            "src/a/k.cu",
            "src/k.cu",
            "./src/k.cu",
            "--arch=8.0",
            "--",
            "-DVALUE=1",
        ],
    );
    assert_has(&warnings, &["`a/k`"]);
    assert!(project.output().modules().eq(["a/k", "k"]));
}

#[test]
#[ignore = "needs nvcc"]
fn a_source_without_kernels_is_reported() {
    let project = Project::with_cuda13();
    project.write("k.cu", "template <class T> __global__ void k(T*) {}");
    let warnings = project.pack(0, &["k.cu", "--arch=8.0"]);
    assert_has(&warnings, &["no kernel in `k`", "needs an instance"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_build_folder_stays_out_of_the_pack_or_is_reported() {
    // Without a symbol that other files can see, nvcc would add its process id to the names too.
    let source = "#include <cassert>\n\
        namespace { __global__ void hidden(int* p) { assert(*p); } void* volatile use = (void*)hidden; }";
    let [first, second] = [(); 2].map(|()| {
        let project = Project::with_cuda13();
        let path = project.write("k.cu", source).path("k.cu");
        assert_eq!(
            project.pack(0, &[path.to_str().unwrap(), "--arch=8.0+PTX"]),
            ""
        );
        project
    });
    assert_eq!(first.output().digest(), second.output().digest());
    let warnings = first.pack(0, &["k.cu", "--arch=8.0", "--", "-lineinfo"]);
    assert_has(
        &warnings,
        &["the path of the build folder is in the code of `k`"],
    );
}

#[test]
#[ignore = "needs nvcc"]
fn cmakes_variable_names_the_host_compiler_unless_a_flag_does() {
    let project = Project::with_cuda13().env("CUDAHOSTCXX", "./bin/g++");
    project
        .write("k.cu", KERNEL)
        .script("bin/g++", "exec g++ -DVALUE=1 \"$@\"");
    project.pack(0, &["k.cu", "--arch=8.0"]);
    let errors = project.pack(2, &["k.cu", "--arch=8.0", "--", "-ccbin=g++"]);
    assert_has(&errors, &["\"VALUE\" is undefined"]);
}

#[test]
#[ignore = "needs Triton"]
fn the_ptxas_of_triton_is_found() {
    let project = Project::default().env("PYTHONPATH", kernpack_tests::fetch("triton"));
    project.copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    // Only the newer of its two programs builds sm_103.
    project.pack(0, &["saxpy.ptx", "--arch=8.0 10.3"]);
    assert_eq!(
        project.images("saxpy"),
        "sm_80 cubin, sm_103 cubin, compute_75 PTX"
    );
}

#[test]
#[ignore = "needs make"]
fn make_follows_a_depfile_whatever_the_names_hold() {
    let names = [
        "a b", "a#b", "a$b", "a:b", "a%b", "a=b", "a;b", "a|b", "a\\b", "a*b", "a\tb",
    ];
    for name in names {
        let (project, name) = (Project::default(), format!("{name}.cubin"));
        project
            .copy("images/saxpy.sm_80.cubin", &name)
            .pack(0, &[&name, "--depfile=out.d"]);
        project.write("Makefile", "out.kpk:\n\t@true\ninclude out.d\n");
        // `make -q` ends with 0 if nothing is to be done, with 1 if something is, and with 2 on an error.
        let status = || {
            project
                .command("make")
                .args(["-q", "out.kpk"])
                .output()
                .unwrap()
                .status
                .code()
        };
        assert_eq!(status(), Some(0), "{name}");
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(9);
        fs::File::open(project.path(&name))
            .unwrap()
            .set_modified(later)
            .unwrap();
        assert_eq!(status(), Some(1), "{name} was changed");
        fs::remove_file(project.path(&name)).unwrap();
        assert_eq!(status(), Some(1), "{name} was deleted");
    }
}
