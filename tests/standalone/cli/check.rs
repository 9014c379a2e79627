//! `check`, with the situations of public bug reports.

use kernpack_tests::{Sandbox, fixture, make};

fn library(sandbox: &Sandbox, name: &str, modules: &[&str]) {
    let fatbins: Vec<u8> = modules
        .iter()
        .flat_map(|names| make::fatbin_of(names))
        .collect();
    sandbox.write(name, make::library(&[(".nv_fatbin", &fatbins)]));
}

#[test]
fn with_no_policy_it_only_reports() {
    let ran = Sandbox::default()
        .ok("check @containers/saxpy.o")
        .lacks("check passed");
    ran.prints(
        "sm_20 to sm_75 nothing none sm_80 A100 cubin sm_80 full 580 (CUDA 13.0), for toolkit 13.0",
    )
    .prints("future JIT compute_90 PTX full 580 (CUDA 13.0), for PTX 9.0")
    .prints("lowest driver: 580 (CUDA 13.0), for toolkit 13.0");
}

#[test]
fn a_release_whose_sm_90a_code_went_missing() {
    let sandbox = Sandbox::default();
    library(
        &sandbox,
        "old.so",
        &["saxpy.sm_80.cubin saxpy.sm_90a.cubin"],
    );
    library(&sandbox, "new.so", &["saxpy.sm_80.cubin"]);
    sandbox
        .ok("check old.so --gpus 'A100 H100'")
        .prints("check passed");
    let ran = sandbox
        .run("check new.so --gpus 'A100 H100' --json")
        .exits(1);
    assert_eq!(ran.rows("/misses", &["library", "gpu"]), ["new.so sm_90"]);
    sandbox
        .run("diff old.so new.so --fail-on-loss")
        .exits(1)
        .prints("lost: sm_90,");
}

#[test]
fn ptx_only_and_newer_than_the_driver() {
    let sandbox = Sandbox::default();
    sandbox.write("k.fatbin", make::fatbin(&[make::saxpy_ptx("8.7", "sm_80")]));
    sandbox
        .ok("check k.fatbin --gpus A100 --driver 570")
        .prints("lowest driver: 570 (CUDA 12.8), for PTX 8.7");
    for policy in ["--gpus A100 --driver 550", "--driver 550"] {
        sandbox
            .run(&format!("check k.fatbin {policy}"))
            .exits(1)
            .prints("needs PTX 8.7, from driver 570");
    }
    for policy in ["--gpus A100 --native", "--native"] {
        sandbox
            .run(&format!("check k.fatbin {policy}"))
            .exits(1)
            .prints("--native does not count");
    }
}

#[test]
fn sm_120a_does_not_run_on_a_12_1_gpu_but_sm_120_and_sm_120f_do() {
    /// The offset and mask of the bit that marks a fatbin's first entry as `f` (family) code.
    const FAMILY_FLAG: (usize, u8) = (16 + 42, 0x20);
    let sandbox = Sandbox::default();
    let mut family = make::fatbin_of("saxpy.sm_120.cubin");
    family[FAMILY_FLAG.0] |= FAMILY_FLAG.1;
    sandbox.write("f.fatbin", family);
    sandbox
        .ok("check f.fatbin --gpus 'DGX Spark' --native")
        .prints("sm_120f");
    sandbox.ok("check @saxpy.sm_120.cubin --gpus 12.1 --native");
    sandbox.ok("check @formats/cuda135_sm_120a.cubin --gpus 12.0");
    sandbox
        .run("check @formats/cuda135_sm_120a.cubin --gpus 12.1")
        .exits(1);
}

#[test]
fn sm_80_only_on_a_jetson_orin() {
    let sandbox = Sandbox::default();
    library(&sandbox, "k.so", &["saxpy.sm_80.cubin"]);
    sandbox
        .run("check k.so --gpus 'Jetson Orin'")
        .exits(1)
        .prints("not certain to run on a Tegra");
    sandbox
        .ok("select k.so --gpu 'Jetson Orin'")
        .prints("is tried but may not run");
}

#[test]
fn zstd_entries_on_driver_535() {
    let sandbox = Sandbox::default();
    library(&sandbox, "plain.so", &["formats/cuda129_sm_90a.cubin"]);
    sandbox.ok("slim plain.so --recompress -o zstd.so");
    sandbox.ok("pack zstd.so -o k.kpk");
    for policy in ["--gpus H100 --driver 535", "--driver 535"] {
        sandbox
            .ok(&format!("check plain.so {policy}"))
            .prints("525 (CUDA 12.0), for toolkit 12.9");
        sandbox.ok(&format!("check k.kpk {policy}"));
        let ran = sandbox.run(&format!("check zstd.so {policy}")).exits(1);
        ran.prints("lowest driver: 550 (CUDA 12.4), for zstd")
            .prints("compressed with zstd, which needs driver 550");
    }
}

#[test]
fn a_dropped_ptx_entry_loses_every_future_gpu() {
    let sandbox = Sandbox::default();
    library(
        &sandbox,
        "old.so",
        &["saxpy.sm_120.cubin saxpy.compute_90.ptx"],
    );
    library(&sandbox, "new.so", &["saxpy.sm_120.cubin"]);
    sandbox.ok("check old.so --gpus 'future 14.0'");
    sandbox
        .run("check new.so --gpus future")
        .exits(1)
        .prints("no code for future GPUs");
    sandbox
        .run("diff old.so new.so --fail-on-loss")
        .exits(1)
        .prints("lost: sm_90 to sm_110, future,");
}

#[test]
fn a_driver_must_support_the_gpu() {
    let sandbox = Sandbox::default();
    sandbox
        .run("check @saxpy.sm_35.cubin --gpus K40 --driver 535")
        .exits(1)
        .prints("support for this GPU ended");
    sandbox
        .run("check @saxpy.sm_35.cubin --driver 535")
        .exits(1)
        .prints("supports no GPU that it has code for");
    sandbox
        .run("check @saxpy.compute_75.ptx --gpus B200 --driver 535")
        .exits(1)
        .prints("this GPU needs driver 565");
}

#[test]
fn partial_coverage_is_a_miss_unless_it_is_allowed() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @saxpy.sm_80.cubin @saxpy.sm_90.cubin @hopper.sm_90a.cubin -o k.kpk");
    let ran = sandbox
        .run("check k.kpk --gpus A100")
        .exits(1)
        .prints("missing on sm_80: hopper");
    ran.prints("partial, 1 of 2")
        .prints("a miss without --allow-partial");
    sandbox.ok("check k.kpk --gpus A100 --allow-partial");
    sandbox
        .run("check k.kpk --gpus T4 --allow-partial")
        .exits(1);
    sandbox.ok("check k.kpk --driver 580 --native");
}

#[test]
fn modules_with_nothing_to_load_do_not_count() {
    let sandbox = Sandbox::default();
    sandbox.write("empty.ptx", make::ptx_of("sm_90", &[]));
    sandbox.ok("pack @saxpy.sm_80.cubin empty.ptx @formats/a.ltoir @formats/rdc.o amd=@vendors/saxpy.hipfb -o k.kpk");
    let ran = sandbox.ok("check k.kpk --gpus A100 --json");
    assert_eq!(
        ran.rows("/libraries/0/gpus", &["coverage", "native_modules"]),
        ["full 1"]
    );
    sandbox
        .run("check @formats/a.ltoir --gpus A100")
        .exits(1)
        .prints("no library has code that sm_80 could load");
}

#[test]
fn the_libraries_of_a_wheel_are_judged_one_by_one() {
    let sandbox = Sandbox::default();
    library(&sandbox, "11.so", &["saxpy.sm_70.cubin"]);
    library(&sandbox, "13.so", &["saxpy.sm_90.cubin"]);
    let (old, new, amd) = (
        sandbox.read("11.so"),
        sandbox.read("13.so"),
        fixture("vendors/saxpy.hip.o"),
    );
    sandbox.write(
        "k.whl",
        make::zip(&[
            ("k/cuda11.so", &old),
            ("k/cuda13.so", &new),
            ("k/rocm.so", &amd),
        ]),
    );
    let ran = sandbox
        .run("check k.whl --gpus 'H100 MI300X' --json")
        .exits(1);
    assert_eq!(
        ran.rows("/misses", &["library", "gpu"]),
        ["k/cuda11.so sm_90"]
    );
    sandbox
        .ok("check k.whl --gpus H100 --only *13*")
        .lacks("cuda11");
    sandbox.ok("check k.whl --gpus 'V100 MI300X' --only cuda11.so --only k/rocm*");
    sandbox
        .run("check k.whl --gpus H100 --only rocm.so")
        .exits(1);
    sandbox
        .run("check k.whl --only *13* --only *12*")
        .exits(2)
        .says("no library matches \"*12*\"");
}

#[test]
fn the_size_limit_applies_to_the_whole_file() {
    let sandbox = Sandbox::default();
    let size = fixture("containers/saxpy.o").len();
    sandbox.ok(&format!("check @containers/saxpy.o --max-size {size}"));
    sandbox
        .run(&format!(
            "check @containers/saxpy.o --max-size {}",
            size - 1
        ))
        .exits(1)
        .prints("1 B over");
    sandbox
        .run("check @containers/saxpy.o --max-size big")
        .exits(2)
        .says("not a size");
}

#[test]
fn a_driver_without_gpus_is_checked_on_every_gpu_that_a_library_covers() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @saxpy.sm_120.cubin @saxpy.compute_75.ptx -o old-ptx.kpk");
    sandbox.ok("check old-ptx.kpk --driver 535");
    sandbox.ok("pack m=@formats/cuda118_sm_90.cubin m=@tiles.compute_75.ptx -o new-ptx.kpk");
    sandbox
        .run("check new-ptx.kpk --driver 535")
        .exits(1)
        .prints("no code for sm_75");
}

#[test]
fn this_machines_gpus_are_judged_with_its_driver() {
    let sandbox = Sandbox::with_gpus("9.0").env("KERNPACK_FAKE_CUDA", "12.2");
    sandbox
        .run("check @saxpy.sm_90.cubin --gpus native")
        .exits(1)
        .prints("driver 535");
    sandbox.ok("pack @saxpy.sm_90.cubin -o k.kpk");
    sandbox.write(
        "kernpack.toml",
        "output = 'k.kpk'\n[check]\ngpus = 'native'\n",
    );
    sandbox.run("check").exits(1).prints("driver 535");
}

#[test]
fn a_cuda_version_in_a_gpus_place_is_warned_of() {
    Sandbox::default()
        .ok("check @saxpy.sm_120.cubin --gpus 12.8")
        .says("belongs behind --driver");
}

#[test]
fn shipped_ptx_that_the_driver_would_refuse_is_a_miss() {
    let sandbox = Sandbox::default();
    let ptx = [b"\xef\xbb\xbf", &fixture("saxpy.compute_75.ptx")[..]].concat();
    sandbox.write("k.whl", make::zip(&[("k/k.ptx", &ptx)]));
    sandbox
        .run("check k.whl --gpus H100")
        .exits(1)
        .prints("the driver refuses k/k.ptx as it is saved");
}

#[test]
fn the_lowest_driver_is_that_of_the_named_gpus() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @saxpy.compute_20.ptx -o k.kpk");
    sandbox.ok("check k.kpk").prints("lowest driver: 346");
    sandbox
        .ok("check k.kpk --gpus 'T4 H100'")
        .prints("lowest driver: 520");
}
