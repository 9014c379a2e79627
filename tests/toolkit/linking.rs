//! Device linking: several sources as one module.

use kernpack_tests::project::{Project, assert_has};
use kernpack_tests::{cuda13, fetch};

const CALLER: &str = "__device__ float twice(float);
    static __global__ void child(float* p) { *p = twice(*p); }
    __global__ void parent(float* p) { child<<<1, 1>>>(p); }";
const CALLEE: &str =
    "__constant__ float factor; __device__ float twice(float x) { return factor * x; }";

#[test]
#[ignore = "needs nvcc"]
fn sources_of_one_module_are_linked_with_the_device_runtime() {
    let pack = |project: Project, sources: [&str; 2]| {
        project.write("a.cu", CALLER).write("b.cu", CALLEE);
        let warnings = project.pack(
            0,
            &[
                sources[0],
                sources[1],
                "--module=m",
                "--arch=9.0+PTX",
                "--",
                "-rdc=true",
            ],
        );
        assert_has(&warnings, &["no PTX", "`m`"]);
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
        assert_eq!(project.images("m"), "sm_90 cubin");
        project.output()
    };
    let first = pack(Project::with_cuda13(), ["a.cu", "b.cu"]);
    let image = &first.images("m").unwrap()[0];
    assert!(!image.is_link_input());
    let symbols = image.symbols().unwrap();
    assert_eq!(symbols.kernel("child").unwrap().name(), "child(float*)");
    assert_eq!(symbols.variable("factor").unwrap().symbol(), "factor");

    // Neither the order, the build folder nor the toolkit's folder shows in the result.
    assert_eq!(
        pack(Project::with_cuda13(), ["b.cu", "a.cu"]).digest(),
        first.digest()
    );
    let text = String::from_utf8_lossy(&image.to_bytes().unwrap()).into_owned();
    assert!(!text.contains(cuda13().to_str().unwrap()));
    pack(
        Project::default().env("CUDA_HOME", fetch("cuda12")),
        ["a.cu", "b.cu"],
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_target_that_one_source_adds_has_the_other_sources_too() {
    let project = Project::with_cuda13();
    project
        .write("base.cu", "__global__ void base() {}")
        .write("newer.cu", "__global__ void newer() {}")
        .write(
            "kernpack.toml",
            r#"arch = "7.5 8.0 9.0"
            flags = ["-rdc=true"]
            module = [
                { name = "m", inputs = "base.cu" },
                { name = "m", inputs = "newer.cu", arch = ">=8.6" },
            ]"#,
        );
    project.pack(0, &["kernpack.toml"]);
    let pack = project.output();
    let kernels = pack
        .images("m")
        .unwrap()
        .iter()
        .map(|image| {
            let symbols = image.symbols().unwrap();
            let found = ["base", "newer"].map(|name| symbols.kernel(name).is_ok());
            format!("{} {found:?}", image.target())
        })
        .collect::<Vec<_>>();
    assert_eq!(
        kernels,
        [
            "sm_75 [true, false]",
            "sm_80 [true, false]",
            "sm_86 [true, true]",
            "sm_90 [true, true]"
        ]
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_static_library_is_linked_and_watched() {
    let project = Project::with_cuda13();
    project.write("a.cu", CALLER).write("lib/b.cu", CALLEE);
    let mut nvcc = project.command(cuda13().join("bin/nvcc"));
    nvcc.args([
        "-lib",
        "-rdc=true",
        "-arch=sm_90",
        "lib/b.cu",
        "-o",
        "lib/libb.a",
    ]);
    assert!(nvcc.status().unwrap().success());
    project.pack(
        0,
        &[
            "a.cu",
            "--arch=9.0",
            "--depfile=out.d",
            "--",
            "-rdc=true",
            "-Llib",
            "-lb",
        ],
    );
    assert_eq!(project.images("a"), "sm_90 cubin");
    assert_has(
        &std::fs::read_to_string(project.path("out.d")).unwrap(),
        &["/libb.a"],
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_call_that_is_not_linked_gets_the_remedy() {
    let project = Project::with_cuda13();
    project.write("a.cu", CALLER).write("b.cu", CALLEE);
    let errors = project.pack(2, &["a.cu", "b.cu", "--arch=9.0"]);
    assert_has(&errors, &["help: ", "`-rdc=true`"]);
    let errors = project.pack(2, &["a.cu", "b.cu", "--arch=9.0", "--", "-rdc=true"]);
    assert_has(
        &errors,
        &["module `a`", "_Z5twicef", "the same module name"],
    );
}
