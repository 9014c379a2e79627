//! Naming a module by its source file, and choosing modules by it.

use kernpack_tests::{Sandbox, make};

fn with_library() -> Sandbox {
    let sandbox = Sandbox::default();
    let modules = [
        vec![make::ptx_from("common.cu", "sm_80", &["f"])],
        vec![make::ptx_from("gemm_sm90.cu", "sm_90", &["g"])],
        vec![make::ptx_of("sm_90", &["_ZN2ns4fillIfEEvPT_"])],
    ];
    sandbox.write("k.so", make::library_of(&modules));
    sandbox
}

#[test]
fn every_view_shows_the_source_file_or_else_a_kernel() {
    let sandbox = with_library();
    sandbox.ok("pack k.so -o k.kpk");
    for input in ["k.so", "k.kpk"] {
        let mut sources = sandbox
            .ok(&format!("list {input} --json"))
            .rows("/images", &["source"]);
        sources.sort();
        assert_eq!(sources, ["common.cu", "gemm_sm90.cu", "ns::fill()"]);
        sandbox
            .ok(&format!("list {input}"))
            .prints("gemm_sm90.cu compute_90");
        sandbox
            .ok(&format!("list {input} --kernels"))
            .prints("(common.cu), compute_80 PTX");
        sandbox
            .run(&format!("select {input} --gpu A100"))
            .prints("(gemm_sm90.cu): no image");
        sandbox
            .run(&format!("check {input} --gpus A100"))
            .prints("missing on sm_80: gemm_sm90.cu, ns::fill()");
    }
}

#[test]
fn a_glob_that_matches_no_library_chooses_modules() {
    let sandbox = with_library();
    sandbox.ok("check k.so --gpus A100 --only common.cu");
    sandbox.ok("check k.so --gpus A100 --exclude *_sm90.cu --exclude ns::*");
    sandbox
        .run("check k.so --gpus A100 --exclude *_sm90.cu")
        .exits(1)
        .lacks("gemm");
    let name = sandbox.images("k.so").remove(0);
    let name = name.split(' ').next().unwrap();
    assert_eq!(sandbox.images(&format!("k.so --only {name}")).len(), 1);
    sandbox
        .run("check k.so --only other.cu")
        .exits(2)
        .says("nor any source file");
    sandbox
        .ok("check k.so --exclude other.cu")
        .says("nothing matches");
    sandbox
        .run("check k.so --gpus A100 --exclude *")
        .exits(2)
        .says("leaves no library");
}

#[test]
fn a_glob_that_matches_a_library_is_not_tried_on_sources() {
    let sandbox = with_library();
    sandbox.write("in/k.so", sandbox.read("k.so"));
    sandbox.write("in/libk_sm90.so", make::library_from(&["other.cu: 90: h"]));
    assert_eq!(sandbox.images("in --only *sm90*").len(), 1);
    assert_eq!(sandbox.images("in --exclude *sm90*").len(), 3);
}

#[test]
fn a_chosen_module_keeps_its_link_input() {
    let sandbox = Sandbox::default();
    sandbox.ok("check @containers/libsaxpy_rdc.so --gpus future --exclude *-rdc");
}

#[test]
fn extract_verify_and_export_name_the_source_too() {
    let sandbox = Sandbox::with_gpus("8.0");
    sandbox.write("k.so", with_library().read("k.so"));
    let ran = sandbox
        .run("extract k.so -o out --gpu A100 --json")
        .exits(1);
    assert_eq!(ran.rows("/files", &["source"]), ["common.cu"]);
    ran.says("` (gemm_sm90.cu) runs on sm_80");
    sandbox
        .run("verify k.so --load")
        .exits(1)
        .prints("(common.cu): 1 kernel")
        .says("` (gemm_sm90.cu) runs on");
    let export = "export k.so --as fatbin -o k.fatbin";
    sandbox.run(export).exits(2).says("(common.cu)");
    sandbox.ok(&format!("{export} --module gemm_sm90.cu"));
    sandbox
        .ok("list k.fatbin --kernels")
        .prints("compute_90")
        .lacks("fill");
}

#[test]
fn a_source_is_found_by_its_real_name_and_is_listed_for_a_lone_module() {
    let sandbox = Sandbox::default();
    sandbox.write("k.so", make::library_from(&["gemm_fp8_v2.cu: 80: f"]));
    for glob in ["gemm-fp8.v2.cu", "gemm-fp8*"] {
        let ran = sandbox.ok(&format!("list k.so --only {glob}"));
        ran.prints("gemm_fp8_v2.cu");
    }
}
