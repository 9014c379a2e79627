//! Sources with CUDA Tile kernels.

use kernpack_tests::fetch;
use kernpack_tests::project::{Project, assert_has};

#[test]
#[ignore = "needs nvcc 13.5"]
fn tile_kernels_are_packed_as_a_module_beside_the_ordinary_one() {
    let project = Project::default().env("CUDA_HOME", fetch("cuda135").join("nvidia/cu13"));
    let ordinary = "__global__ void simt(float*) {}\n";
    project
        .write(
            "both.cu",
            format!("{ordinary}__tile_global__ void tiled(float*) {{}}"),
        )
        .write("plain.cu", ordinary);
    let arguments = [
        "both.cu",
        "plain.cu",
        "--arch=7.5 9.0+PTX",
        "--",
        "-std=c++20",
        "--enable-tile",
    ];
    // Tile IR always records its folder.
    let warnings = project.pack(0, &arguments);
    assert_has(&warnings, &["build folder is in the code of `both`,"]);
    assert_eq!(warnings.matches("warning:").count(), 1, "{warnings}");
    let pack = project.output();
    assert!(pack.modules().eq(["both", "both.tile", "plain"]));
    assert_eq!(project.images("both.tile"), "sm_90a cubin, sm_90 Tile IR");
    for image in pack.images("both.tile").unwrap() {
        assert_eq!(
            image.symbols().unwrap().kernel("tiled").unwrap().name(),
            "tiled(float*)"
        );
    }
    let symbols = pack.images("both").unwrap()[0].symbols().unwrap();
    assert_eq!(symbols.kernel("simt").unwrap().name(), "simt(float*)");
    assert_has(
        &symbols.kernel("tiled").unwrap_err().to_string(),
        &["module `both.tile`"],
    );

    let errors = project.pack(2, &[&arguments[..], &["-rdc=true"]].concat());
    assert_has(&errors, &["cannot be device-linked"]);
}
