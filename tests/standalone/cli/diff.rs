//! `diff`.

use kernpack_tests::{Sandbox, make};

fn write(sandbox: &Sandbox, name: &str, modules: &[Vec<Vec<u8>>]) {
    sandbox.write(name, make::library_of(modules));
}

/// Compares two [libraries](make::library_from), and returns the GPUs and sources of each loss.
fn losses(old: &[&str], new: &[&str]) -> Vec<String> {
    let sandbox = Sandbox::default();
    sandbox.write("old.so", make::library_from(old));
    sandbox.write("new.so", make::library_from(new));
    let ran = sandbox.run("diff old.so new.so --fail-on-loss --gpus 'A100 H100' --json");
    let changes = ran.rows(
        "/libraries/0/gpu_changes",
        &["loss", "change", "gpus", "sources"],
    );
    let losses = Vec::from_iter(
        changes
            .iter()
            .filter_map(|row| Some(row.strip_prefix("true ")?.replace('"', ""))),
    );
    ran.exits((!losses.is_empty()).into());
    losses
}

#[test]
fn gains_and_falling_back_to_jit_are_reported_but_are_no_loss() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @saxpy.sm_80.cubin @saxpy.sm_90.cubin @saxpy.sm_120.cubin @saxpy.compute_90.ptx -o old.kpk");
    sandbox.ok("pack @saxpy.sm_75.cubin @saxpy.sm_80.cubin @saxpy.sm_90.cubin @saxpy.compute_90.ptx -o new.kpk");
    let ran = sandbox.ok("diff old.kpk new.kpk --fail-on-loss --json");
    let expected = [
        r#"fell_back_to_jit ["sm_120","sm_121"]"#,
        r#"gained ["sm_75"]"#,
    ];
    assert_eq!(
        ran.rows("/libraries/0/gpu_changes", &["change", "gpus"]),
        expected
    );
    sandbox
        .ok("diff old.kpk new.kpk")
        .prints("fell back to JIT: sm_120, sm_121")
        .prints("sm_75 cubin - ");
    sandbox
        .ok("diff new.kpk old.kpk")
        .prints("lost: sm_75")
        .prints("coverage was lost");
    sandbox.run("diff new.kpk old.kpk --fail-on-loss").exits(1);
    sandbox
        .ok("diff old.kpk old.kpk --fail-on-loss")
        .prints("no change");
}

#[test]
fn needing_a_newer_driver_is_a_loss() {
    let sandbox = Sandbox::default();
    write(&sandbox, "old.so", &[vec![make::saxpy_ptx("7.8", "sm_90")]]);
    write(&sandbox, "new.so", &[vec![make::saxpy_ptx("8.4", "sm_90")]]);
    let ran = sandbox.run("diff old.so new.so --fail-on-loss").exits(1);
    ran.prints("lowest driver: 520 (CUDA 11.8) -> 550 (CUDA 12.4), for PTX 8.4");
    sandbox
        .ok("diff new.so old.so --fail-on-loss")
        .prints("lowest driver fell on sm_90");
}

#[test]
fn one_module_of_many_can_lose_a_gpu() {
    let sandbox = Sandbox::default();
    let other = vec![make::ptx_of("sm_90", &["other"])];
    write(
        &sandbox,
        "old.so",
        &[vec![make::ptx_of("sm_80", &["f", "g"])], other.clone()],
    );
    // The new kernel changes the module's name, so it has to be found by the old kernels.
    write(
        &sandbox,
        "same.so",
        &[other.clone(), vec![make::ptx_of("sm_80", &["f", "g", "h"])]],
    );
    write(
        &sandbox,
        "less.so",
        &[other.clone(), vec![make::ptx_of("sm_86", &["f", "g", "h"])]],
    );
    write(&sandbox, "gone.so", &[other]);
    sandbox
        .ok("diff old.so same.so --fail-on-loss")
        .prints("1 kernel added")
        .lacks("module added");
    sandbox
        .run("diff old.so less.so --fail-on-loss")
        .exits(1)
        .prints("lost: sm_80, in 1 module");
    sandbox
        .run("diff old.so gone.so --fail-on-loss")
        .exits(1)
        .prints("1 module removed")
        .prints("2 kernels removed");
}

#[test]
fn kernels_that_came_went_and_grew_are_named() {
    let sandbox = Sandbox::default();
    let grown = String::from_utf8(make::ptx_of("sm_80", &["_Z4growv", "_Z3newv"])).unwrap();
    sandbox.write("old/k.ptx", make::ptx_of("sm_80", &["_Z4growv", "_Z3oldv"]));
    sandbox.write("new/k.ptx", grown.replacen("ret;", "trap; ret;", 1));
    let mut rows = sandbox
        .ok("diff old new --json")
        .rows("/libraries/0/kernels", &["change", "name"]);
    rows.sort();
    assert_eq!(rows, ["added new()", "grown grow()", "removed old()"]);
}

#[test]
fn names_that_change_with_the_build_folder_are_no_change() {
    let sandbox = Sandbox::default();
    for (name, hash) in [("old.so", "0123abcd"), ("new.so", "deadbeef")] {
        let kernel = format!("_ZN36_GLOBAL__N__{hash}_4_k_cu_{hash}4fillEv");
        write(
            &sandbox,
            name,
            &[
                vec![make::ptx_of("sm_80", &[&kernel])],
                vec![make::ptx_of("sm_80", &["f"])],
            ],
        );
    }
    sandbox
        .ok("diff old.so new.so --fail-on-loss")
        .prints("no change");
}

#[test]
fn the_libraries_of_wheels_are_paired_in_spite_of_their_versions() {
    let sandbox = Sandbox::default();
    let library = |images| make::library(&[(".nv_fatbin", &make::fatbin_of(images))]);
    let (saxpy, poly) = (library("saxpy.sm_80.cubin"), library("poly.sm_80.cubin"));
    sandbox.write(
        "1.whl",
        make::zip(&[("k/libs.so.1", &saxpy), ("k.libs/libp-1a2b.so", &poly)]),
    );
    sandbox.write(
        "2.whl",
        make::zip(&[("k/libs.so.2", &saxpy), ("k.libs/libp-9f8e.so", &poly)]),
    );
    sandbox.write("3.whl", make::zip(&[("k/libs.so.2", &saxpy)]));
    sandbox
        .ok("diff 1.whl 2.whl --fail-on-loss")
        .prints("no change");
    sandbox
        .ok("diff 2.whl 3.whl --fail-on-loss")
        .prints("k.libs/libp-9f8e.so (removed)");
    sandbox
        .ok("diff 3.whl 2.whl --fail-on-loss")
        .prints("(added)")
        .prints("gained: sm_80");
}

#[test]
fn a_kernel_that_gains_a_parameter_keeps_its_module() {
    let sandbox = Sandbox::default();
    for (name, kernel) in [("old.so", "_Z4fillPf"), ("new.so", "_Z4fillPfi")] {
        write(
            &sandbox,
            name,
            &[
                vec![make::ptx_of("sm_80", &[kernel])],
                vec![make::ptx_of("sm_80", &["f"])],
            ],
        );
    }
    sandbox
        .ok("diff old.so new.so --fail-on-loss")
        .prints("1 kernel added")
        .lacks("module");
}

#[test]
fn a_kernel_or_a_new_module_that_misses_one_gpu_is_reported() {
    let sandbox = Sandbox::default();
    let both = || {
        vec![
            make::ptx_of("sm_80", &["f", "g"]),
            make::ptx_of("sm_90", &["f", "g"]),
        ]
    };
    write(&sandbox, "old.so", &[both()]);
    write(
        &sandbox,
        "less.so",
        &[vec![
            make::ptx_of("sm_80", &["f", "g"]),
            make::ptx_of("sm_90", &["f"]),
        ]],
    );
    write(
        &sandbox,
        "more.so",
        &[both(), vec![make::ptx_of("sm_86", &["h"])]],
    );
    let kernels = sandbox.ok("diff old.so less.so --json").rows(
        "/libraries/0/kernels",
        &["change", "name", "target", "kind"],
    );
    assert_eq!(kernels, ["removed g sm_90 ptx"]);
    sandbox
        .ok("diff old.so more.so --fail-on-loss")
        .prints("new code does not run on: sm_80,");
}

#[test]
fn many_renamed_modules_with_one_kernel_name_are_paired() {
    let sandbox = Sandbox::default();
    for (release, number) in ["old", "new"]
        .iter()
        .flat_map(|release| (0..100).map(move |n| (release, n)))
    {
        sandbox.write(
            &format!("{release}/{release}{number}.ptx"),
            make::ptx_of("sm_80", &["triton_"]),
        );
    }
    sandbox
        .ok("diff old new --fail-on-loss")
        .prints("no change");
}

#[test]
fn modules_are_paired_by_their_source_files_first() {
    let old = ["a.cu: 80: _Z1fILi1EEvv", "b.cu: 80: g"];
    assert!(losses(&old, &["b.cu: 80: g", "a.cu: 80: renamed"]).is_empty());
    assert_eq!(
        losses(&old, &["a.cu: 90: renamed", "b.cu: 80: g"]),
        ["lost [sm_80] [a.cu]"]
    );
    // One file that is built once for each GPU.
    let twice = ["a.cu: 80: f", "a.cu: 90a: f"];
    assert!(losses(&twice, &["a.cu: 90a: f g", "a.cu: 80: f g"]).is_empty());
}

#[test]
fn a_module_without_a_source_outlasts_a_changed_template_argument() {
    let sandbox = Sandbox::default();
    for (name, target, kernel) in [
        ("old.so", "sm_80", "_Z1fILi1EEvv"),
        ("new.so", "sm_90", "_Z1fILi2EEvv"),
    ] {
        let modules = [
            make::ptx_of(target, &[kernel]),
            make::ptx_of("sm_80", &["g"]),
        ];
        write(&sandbox, name, &modules.map(|image| vec![image]));
    }
    let ran = sandbox.run("diff old.so new.so --fail-on-loss").exits(1);
    ran.prints("in 1 module (f())").lacks("module removed");
}

#[test]
fn removed_or_moved_code_has_lost_no_gpu_unless_its_new_place_lacks_one() {
    let old = ["a.cu: 80: f g", "b.cu: 80: h"];
    assert!(losses(&old, &["b.cu: 80: h"]).is_empty());
    assert!(losses(&old, &["a.cu: 80: f", "b.cu: 80: g h"]).is_empty());
    assert!(
        losses(
            &old,
            &["a_sm90.cu: 90a: f g", "a_sm80.cu: 80: f g", "b.cu: 80: h"]
        )
        .is_empty()
    );
    assert_eq!(
        losses(&old, &["a.cu: 80: f", "b.cu: 80: h", "c.cu: 90: g"]),
        ["lost [sm_80] [a.cu]"]
    );
    assert_eq!(losses(&old, &["c.cu: 90: i"]), ["lost [sm_80] [a.cu,b.cu]"]);
}

#[test]
fn code_is_followed_into_another_library() {
    let sandbox = Sandbox::default();
    let stays = "stays.cu: 80: f";
    for (release, first, second) in [
        (
            "old",
            &[stays, "moves.cu: 80: g"][..],
            &["other.cu: 80: h"][..],
        ),
        ("same", &[stays], &["other.cu: 80: h", "moves.cu: 80: g2"]),
        ("less", &[stays], &["other.cu: 80: h", "moves.cu: 90: g2"]),
    ] {
        sandbox.write(&format!("{release}/a.so"), make::library_from(first));
        sandbox.write(&format!("{release}/b.so"), make::library_from(second));
    }
    sandbox.ok("diff old same --fail-on-loss").lacks("module");
    sandbox
        .run("diff old less --fail-on-loss")
        .exits(1)
        .prints("in 1 module (moves.cu)");
}

#[test]
fn a_library_that_is_rebuilt_without_gpu_code_has_lost_its_gpus() {
    let sandbox = Sandbox::default();
    for release in ["old", "removed", "rebuilt"] {
        sandbox.write(
            &format!("{release}/a.so"),
            make::library_from(&["a.cu: 80: f"]),
        );
    }
    sandbox.write("old/b.so", make::library_from(&["b.cu: 80: g"]));
    sandbox.write("removed/b.py", "");
    sandbox.write("rebuilt/b.so", make::library(&[(".text", b"code")]));
    sandbox.ok("diff old removed --fail-on-loss");
    let ran = sandbox.run("diff old rebuilt --fail-on-loss");
    ran.exits(1).prints("in 1 module (b.cu)");
}

#[test]
fn code_that_moves_to_a_new_library_must_not_need_a_newer_driver() {
    let sandbox = Sandbox::default();
    let stays = vec![make::ptx_of("sm_80", &["f"])];
    let moves = |version| vec![make::saxpy_ptx(version, "sm_90")];
    write(&sandbox, "old/a.so", &[stays.clone(), moves("7.8")]);
    for (release, version, status) in [("same", "7.8", 0), ("newer", "9.0", 1)] {
        write(
            &sandbox,
            &format!("{release}/a.so"),
            std::slice::from_ref(&stays),
        );
        write(&sandbox, &format!("{release}/b.so"), &[moves(version)]);
        let ran = sandbox.run(&format!("diff old {release} --fail-on-loss --gpus H100"));
        ran.exits(status);
    }
}

#[test]
fn a_module_that_slim_has_emptied_has_lost_its_gpus() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "old.so",
        make::library_from(&["a.cu: 80: f", "b.cu: 90a: g"]),
    );
    sandbox.ok("slim old.so --gpus A100 -o new.so");
    sandbox
        .run("diff old.so new.so --fail-on-loss")
        .exits(1)
        .prints("lost: sm_90, in 1 module (b.cu)");
    sandbox.ok("diff old.so new.so --fail-on-loss --gpus A100");
}

#[test]
fn falling_from_specific_code_to_plain_code_is_a_loss() {
    let fell = ["fell_back_to_generic [sm_90] [a.cu]"];
    assert_eq!(losses(&["a.cu: 80 90a: f"], &["a.cu: 80: f"]), fell);
    let sandbox = Sandbox::default();
    for plain in ["@saxpy.sm_90.cubin", "@saxpy.compute_90.ptx"] {
        let ran = sandbox.run(&format!("diff @saxpy.sm_90a.cubin {plain} --fail-on-loss"));
        ran.exits(1).prints("lost its `a` or `f` code: sm_90");
    }
}

#[test]
fn a_gpu_or_a_driver_can_be_dropped_on_purpose() {
    let sandbox = Sandbox::default();
    write(&sandbox, "old.so", &[vec![make::saxpy_ptx("7.8", "sm_75")]]);
    write(&sandbox, "new.so", &[vec![make::saxpy_ptx("8.4", "sm_80")]]);
    let diff = |flags| sandbox.run(&format!("diff old.so new.so --fail-on-loss {flags}"));
    diff("--driver 550").exits(1);
    diff("--gpus A100 --driver 535").exits(1);
    diff("--gpus 'A100 future' --driver 550")
        .exits(0)
        .prints("dropped, outside --gpus: sm_75");
    let ran = diff("--markdown")
        .exits(1)
        .prints("- lost: sm_75, in 1 module");
    assert!(ran.stdout.starts_with("## coverage was lost"));
}

#[test]
fn the_causes_of_a_change_in_size_add_up() {
    let sandbox = Sandbox::default();
    let causes = |old: &str, new: &str| {
        let ran = sandbox.ok(&format!("diff {old} {new} --json"));
        let changes = ran.rows("/size_change/causes", &["change"]);
        let sum: i64 = changes
            .iter()
            .map(|change| change.parse::<i64>().unwrap())
            .sum();
        let [old, new] = ["/old_size", "/new_size"].map(|size| ran.json(size).as_i64().unwrap());
        assert_eq!(sum, new - old);
        ran.rows("/size_change/causes", &["cause", "detail"])
    };
    let fatbins = [
        "@containers/saxpy.lz4.fatbin",
        "@containers/saxpy.zstd.fatbin",
    ];
    assert_eq!(causes(fatbins[0], fatbins[1]), ["compression lz4 to zstd"]);

    let library = make::library_from(&["a.cu: 80: f"]);
    sandbox.write("old.whl", make::zip(&[("k.so", &library)]));
    let library = make::library_from(&["a.cu: 80 90: f", "b.cu: 80: g"]);
    let data = kernpack_tests::fixture("packs/default.kpk");
    sandbox.write(
        "new.whl",
        make::zip(&[("k.so", &library), ("data.bin", &data[100..])]),
    );
    let found = causes("old.whl", "new.whl");
    assert_eq!(found[0], "other_files null");
    for cause in ["target_added compute_90 PTX", "sources_added null"] {
        assert!(found.contains(&cause.to_owned()), "{found:?}");
    }
    sandbox
        .ok("diff old.whl new.whl")
        .prints("(estimated)")
        .prints("b.cu (added)");
}

#[test]
fn a_misleading_sample_of_gpu_code_is_not_blamed_on_host_code() {
    let sandbox = Sandbox::default();
    let host = &kernpack_tests::fixture("packs/default.kpk")[100..];
    let fatbin = make::fatbin_of("tiles.sm_80.cubin tiles.sm_90.cubin");
    for (name, code) in [("old.whl", fatbin.clone()), ("new.whl", fatbin.repeat(100))] {
        let library = make::library(&[(".rodata", host), (".nv_fatbin", &code)]);
        sandbox.write(name, make::zip(&[("k.so", &library)]));
    }
    let ran = sandbox.ok("diff old.whl new.whl --json");
    let causes = ran.rows("/size_change/causes", &["cause", "change"]);
    let of_host = causes.iter().find_map(|row| row.strip_prefix("host_code "));
    let of_host: i64 = of_host.map_or(0, |change| change.parse().unwrap());
    assert!(of_host.abs() < 5000, "{causes:?}");
}

#[test]
fn splitting_a_module_takes_about_as_long_as_joining_it() {
    let sandbox = Sandbox::default();
    let kernels = Vec::from_iter((0..1500).map(|number| format!("k{number}")));
    let kernels = Vec::from_iter(kernels.iter().map(String::as_str));
    sandbox.write("whole.ptx", make::ptx_of("sm_80", &kernels));
    for kernel in kernels {
        sandbox.write(
            &format!("parts/{kernel}.ptx"),
            make::ptx_of("sm_80", &[kernel]),
        );
    }
    let [joining, splitting] = ["parts whole.ptx", "whole.ptx parts"].map(|inputs| {
        let start = std::time::Instant::now();
        sandbox
            .ok(&format!("diff {inputs} --fail-on-loss"))
            .lacks("module");
        start.elapsed()
    });
    // The margin is for a busy machine. Cubic time would be hundreds of times as long.
    assert!(splitting < 20 * joining, "{splitting:?} and {joining:?}");
}
