//! Targets for one source, and who has the last word on the common ones.

use kernpack::{ErrorKind, Pack, Platform};
use kernpack_packer::{Input, Packer};
use kernpack_tests::project::{KERNEL, Project, assert_has};
use kernpack_tests::{cuda13, in_own_process};

const COPY: &str = r#"__global__ void copy() { asm volatile("cp.async.wait_all;"); }"#;

#[test]
#[ignore = "needs nvcc"]
fn a_range_follows_the_common_list() {
    let project = Project::with_cuda13();
    let manifest = "inputs = '*.cu'\narch = '7.5+PTX 9.0'\nflags = '-DVALUE=1'\n\
                    [[module]]\ninputs = 'copy.cu'\narch = '>=8.0'";
    project
        .write("k.cu", KERNEL)
        .write("copy.cu", COPY)
        .write("kernpack.toml", manifest);
    assert_eq!(project.pack(0, &[]), "");
    assert_eq!(
        project.images("k"),
        "sm_75 cubin, sm_90 cubin, compute_75 PTX"
    );
    assert_eq!(project.images("copy"), "sm_90 cubin, compute_80 PTX");

    // A program sees the same error for the module on an old GPU, whichever list it was built with.
    assert_has(&project.pack(0, &["--arch=7.5"]), &["range of `copy`"]);
    let selection = project
        .output()
        .select("copy", &Platform::named("T4", None).unwrap());
    assert_eq!(
        selection.unwrap().best().unwrap_err().kind(),
        ErrorKind::NoImage
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_source_that_fails_only_for_old_gpus_gets_the_remedy() {
    let project = Project::with_cuda13();
    let sum = "__global__ void sum(int* p) { *p = __reduce_add_sync(~0, *p); }";
    for source in [COPY, sum] {
        let errors = project
            .write("k.cu", source)
            .pack(2, &["k.cu", "--arch=7.5 8.0"]);
        assert_has(&errors, &["failed for sm_75", "help: ", "\">=8.0\""]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn kernpack_arch_replaces_every_list_but_the_command_lines() {
    let project = Project::with_cuda13().env("KERNPACK_ARCH", "8.6");
    project.write("k.cu", KERNEL).write(
        "kernpack.toml",
        "inputs = 'k.cu'\narch = 9.0\nflags = '-DVALUE=1'",
    );
    project.pack(0, &[]);
    assert_eq!(project.images("k"), "sm_86 cubin");
    project.pack(0, &["--arch=8.0"]);
    assert_eq!(project.images("k"), "sm_80 cubin");
}

#[test]
#[ignore = "needs nvcc"]
fn the_builder_takes_patterns_folders_texts_and_settings_for_one_input()
-> kernpack_packer::Result<()> {
    let cache = tempfile::tempdir()?;
    if !in_own_process(&[
        ("KERNPACK_ARCH", "7.5 8.0"),
        ("KERNPACK_CACHE_DIR", cache.path().to_str().unwrap()),
    ]) {
        return Ok(());
    }
    let project = Project::default();
    let includes = format!("#include <v.h>\n{KERNEL}");
    project
        .write("src/deep/k.cu", &includes)
        .write("src/copy.cu", COPY)
        .write("h/v.h", "");
    let (bytes, summary) = Packer::new()
        .toolkits([cuda13()])
        .arch("9.0")?
        .include(project.path("h"))
        .input(Input::glob(project.path("src/**/*.cu").to_str().unwrap()).flags(["-DVALUE=1"]))
        .input(Input::path(project.path("src/copy.cu")).arch(">=8.0")?)
        .input(
            Input::bytes("text.cu", includes)
                .arch("8.9")?
                .flags(["-DVALUE=2"]),
        )
        .to_bytes()?;
    assert_eq!(Vec::from_iter(summary.warnings()), [""; 0]);
    let pack = Pack::from_bytes(bytes)?;
    let targets = |module| {
        Vec::from_iter(
            pack.images(module)
                .unwrap()
                .iter()
                .map(|image| image.target().to_string()),
        )
        .join(" ")
    };
    assert_eq!(
        ["k", "copy", "text"].map(targets),
        ["sm_75 sm_80", "sm_80", "sm_89"]
    );

    let error = Packer::new()
        .input(Input::glob("none/*.cu"))
        .to_bytes()
        .unwrap_err();
    assert_has(&error.to_string(), &["no file matches \"none/*.cu\""]);
    Ok(())
}
