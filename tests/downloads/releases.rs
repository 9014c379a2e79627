//! `check`, `diff` and `report` on releases of vLLM, PyTorch and onnxruntime.
//!
//! The tests named `slow_` download 2.1 GB of wheels and install 4.5 GB more, so they are run by hand.

use std::os::unix::fs::symlink;

use kernpack_tests::{Ran, Sandbox, fetch};

use crate::wheel;

const GPUS: &str = "--gpus 'T4 A100 A10 L4 H100 B200 RTX 5090'";
const LATEST: [&str; 3] = ["vllm-0.36", "torch-2.11", "onnxruntime"];

/// A sandbox with a link `NAME.whl` to each of these wheels.
fn with_wheels(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::default();
    for name in names {
        symlink(wheel(name), sandbox.path(&format!("{name}.whl"))).unwrap();
    }
    sandbox
}

/// Writes a baseline for one release, and returns the check of the next against it.
fn check_successor(sandbox: &Sandbox, old: &str, new: &str) -> Ran {
    sandbox.ok(&format!("check {old}.whl {GPUS} --update-baseline b.toml"));
    sandbox
        .ok(&format!("check {old}.whl {GPUS} --baseline b.toml"))
        .lacks("note:");
    assert!(sandbox.text("b.toml").lines().count() < 100);
    sandbox.run(&format!("check {new}.whl {GPUS} --baseline b.toml --json"))
}

#[test]
#[ignore = "needs two wheels of vLLM"]
fn slow_vllm_gains_one_module_for_hopper_and_loses_nothing() {
    let sandbox = with_wheels(&["vllm-0.35", "vllm-0.36"]);
    let checked = check_successor(&sandbox, "vllm-0.35", "vllm-0.36").exits(1);
    let expected = [75, 80, 86, 89, 120].map(|sm| format!(r#"sm_{sm} ["allreduce_norm.cu"]"#));
    assert_eq!(checked.rows("/misses", &["gpu", "sources"]), expected);
    let ran = sandbox.ok("diff vllm-0.35.whl vllm-0.36.whl --fail-on-loss");
    ran.prints("1 module added: allreduce_norm.cu")
        .lacks("module removed");
}

#[test]
#[ignore = "needs a wheel of vLLM"]
fn slow_vllm_slimmed_for_an_h100_fails_for_an_a100() {
    let sandbox = with_wheels(&["vllm-0.36"]);
    sandbox.ok("check vllm-0.36.whl --gpus A100 --update-baseline b.toml");
    sandbox.ok("slim vllm-0.36.whl --gpus H100 -o h100.whl");
    for flags in [
        "",
        "--native",
        "--baseline b.toml",
        "--only *_C_stable*",
        "--only _moe_C*",
    ] {
        sandbox
            .run(&format!(
                "check h100.whl --gpus A100 --allow-partial {flags}"
            ))
            .exits(1);
    }
    sandbox.ok("check h100.whl --gpus H100 --allow-partial --exclude _deepselect*");
}

#[test]
#[ignore = "needs two wheels of PyTorch"]
fn slow_torch_loses_old_gpus_and_shrinks_through_zstd() {
    let sandbox = with_wheels(&["torch-2.10", "torch-2.11"]);
    // The linear algebra of 2.11 has no code for a T4.
    let checked = check_successor(&sandbox, "torch-2.10", "torch-2.11").exits(1);
    assert_eq!(
        checked.rows("/misses", &["library", "gpu"]),
        ["torch/lib/libtorch_cuda_linalg.so sm_75"]
    );

    let diff = "diff torch-2.10.whl torch-2.11.whl --fail-on-loss";
    let ran = sandbox.ok(&format!(
        "{diff} --gpus 'A100 H100 B200' --driver 580 --json"
    ));
    let changes = ran.rows("/libraries/0/gpu_changes", &["change", "gpus"]);
    assert_eq!(
        changes,
        [r#"lost ["sm_70"]"#, r#"new_without_image ["sm_70"]"#]
    );
    assert_eq!(
        ran.rows("/size_change/causes", &["cause", "detail"])[..2],
        ["compression lz4 to zstd", "target_removed sm_70 cubin"]
    );
    // Deflating all that lies outside `.nv_fatbin` shows that the host code has grown by about 2 MB.
    let causes = ran.rows("/size_change/causes", &["cause", "change"]);
    let of_host = causes.iter().find_map(|row| row.strip_prefix("host_code "));
    assert!(
        of_host.unwrap().parse::<i64>().unwrap().abs() < 8_000_000,
        "{causes:?}"
    );
}

#[test]
#[ignore = "needs a wheel of onnxruntime"]
fn slow_onnxruntime_fails_for_a_b200() {
    let sandbox = with_wheels(&["onnxruntime"]);
    for flags in ["", "--allow-partial"] {
        sandbox
            .run(&format!("check onnxruntime.whl --gpus B200 {flags}"))
            .exits(1);
    }
}

#[test]
#[ignore = "needs an environment of PyTorch"]
fn slow_a_pytorch_environment_passes_on_its_own_gpu() {
    let sandbox = Sandbox::default();
    symlink(fetch("torch-environment"), sandbox.path("env")).unwrap();
    sandbox.ok("check env --gpus 'A100 H100' --allow-partial");
    let ran = sandbox
        .run("check env/nvidia/cu13/lib/libcufft.so.12 --gpus H100 --allow-partial --driver 535");
    ran.exits(1).prints("libcufft.so.12 needs driver 580");
    sandbox.ok("slim env --gpus H100 -o h100");
    sandbox.ok("check h100 --gpus H100 --allow-partial");
    let ran = sandbox.run("check h100 --gpus A100 --allow-partial");
    ran.exits(1);
}

/// Runs each wheel's first command for an action, and compares what it saves with the report's estimate.
fn compare_estimates(action: &str, names: &[&str]) {
    for name in names {
        let (sandbox, wheel) = (with_wheels(&[name]), format!("{name}.whl"));
        let savings = sandbox
            .ok(&format!("report {wheel} -o report.md --json"))
            .json("/savings");
        let mut savings = savings.as_array().unwrap().iter();
        let saving = savings.find(|own| own["action"] == action).unwrap();
        sandbox.bash(saving["command"].as_str().unwrap()).exits(0);
        let [old, new] = [&wheel, &format!("slimmed/{wheel}")]
            .map(|name| sandbox.path(name).metadata().unwrap().len());
        let error = saving["bytes"].as_f64().unwrap() / (old - new) as f64 - 1.0;
        println!("{} bytes for {saving}", old - new);
        assert!(error.abs() < 0.15);
    }
}

#[test]
#[ignore = "needs wheels of vLLM, PyTorch and onnxruntime"]
fn slow_the_estimates_for_dropping_a_target_are_within_15_percent() {
    compare_estimates("drop_target", &LATEST);
}

#[test]
#[ignore = "needs wheels of vLLM, PyTorch and onnxruntime, and 20 minutes of CPU time"]
fn slow_the_estimates_for_packing_are_within_15_percent() {
    compare_estimates("pack", &LATEST);
}

/// The estimate has a factor for the codec's gain over zstd, which a change to the codec can outdate.
#[test]
#[ignore = "needs the corpus"]
fn the_estimate_for_packing_a_small_wheel_is_within_15_percent() {
    compare_estimates("pack", &["nvjpeg"]);
}

#[test]
#[ignore = "needs a wheel of PyTorch and a browser"]
fn slow_the_page_for_torch_opens_within_seconds() {
    let sandbox = with_wheels(&["torch-2.11"]);
    sandbox.ok("report torch-2.11.whl -o report.html");
    crate::browser::drive(&sandbox, "torch");
}
