//! What `check` excuses, and what it demands besides code for a GPU.

use kernpack_tests::{Sandbox, fixture, make};

/// Writes a library with some modules for each list of fixtures.
fn library(sandbox: &Sandbox, name: &str, modules: &[(usize, &str)]) {
    let fatbins = modules.iter().map(|&(count, targets)| {
        let names = targets.split(' ').map(|target| match target {
            "75+PTX" => "saxpy.compute_75.ptx".to_owned(),
            _ => format!("saxpy.sm_{target}.cubin"),
        });
        make::fatbin_of(&Vec::from_iter(names).join(" ")).repeat(count)
    });
    sandbox.write(
        name,
        make::library(&[(".nv_fatbin", &Vec::from_iter(fatbins).concat())]),
    );
}

fn causes(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let ran = sandbox.run(&format!("check {arguments} --json"));
    let causes = ran.rows("/misses", &["cause"]);
    ran.exits((!causes.is_empty()).into());
    causes
}

#[test]
fn allow_partial_excuses_only_modules_that_are_specialised_for_other_gpus() {
    let sandbox = Sandbox::default();
    for (modules, passes_on_a100) in [
        // General modules, beside more that are for some of their GPUs.
        (
            &[(2, "80 90 120"), (6, "90a"), (5, "120"), (1, "75")][..],
            true,
        ),
        // One set of modules for each GPU, as in cuFFT.
        (&[(4, "80"), (5, "90"), (5, "120")], true),
        (&[(9, "75+PTX"), (1, "90a")], true),
        // These were built for an H100, with modules whose code happens to be older.
        (&[(9, "75+PTX"), (1, "90")], false),
        (&[(3, "75+PTX"), (4, "90")], false),
        (&[(3, "75+PTX"), (4, "90a")], false),
        (&[(1, "80 90"), (19, "90")], false),
        (&[(1, "80"), (19, "90a")], false),
        (&[(1, "80 90"), (5, "90"), (5, "90a"), (5, "100f")], false),
        // This was built for an RTX 4090.
        (&[(3, "80"), (4, "89")], false),
    ] {
        library(&sandbox, "k.so", modules);
        let ran = sandbox.run("check k.so --gpus A100 --allow-partial");
        assert_eq!(ran.status == Some(0), passes_on_a100, "{modules:?}");
        let ran = sandbox.run("check k.so --gpus A100").exits(1);
        assert_eq!(
            ran.stdout.contains("specialised for"),
            passes_on_a100,
            "{modules:?}"
        );
    }
}

#[test]
fn a_slimmed_library_passes_only_for_the_gpu_that_it_was_slimmed_for() {
    let sandbox = Sandbox::default();
    library(&sandbox, "mostly_ptx.so", &[(1, "80 90"), (3, "75+PTX")]);
    sandbox.ok("slim mostly_ptx.so --gpus H100 --in-place");
    sandbox
        .run("check mostly_ptx.so --gpus A100 --allow-partial")
        .exits(1);

    // cuFFT is like this: mostly PTX, and a set of modules for each GPU.
    library(&sandbox, "fft.so", &[(20, "75+PTX"), (1, "90"), (6, "80")]);
    sandbox.ok("slim fft.so --gpus H100 --in-place");
    sandbox.ok("check fft.so --gpus H100 --allow-partial");

    library(&sandbox, "k.so", &[(4, "80 90"), (3, "75+PTX"), (2, "80")]);
    sandbox.ok("slim k.so --gpus H100 -o h100.so");
    sandbox.ok("check k.so --gpus A100 --update-baseline b.toml");
    sandbox.ok("check h100.so --gpus H100 --allow-partial");
    for flags in [
        "",
        "--allow-partial",
        "--allow-partial --native",
        "--allow-partial --baseline b.toml",
    ] {
        sandbox
            .run(&format!("check h100.so --gpus A100 {flags}"))
            .exits(1);
    }
}

#[test]
fn allow_partial_does_not_excuse_a_driver_that_is_too_old() {
    let sandbox = Sandbox::default();
    let mut modules = vec![vec![make::saxpy_ptx("7.0", "sm_80")]; 9];
    modules.push(vec![make::saxpy_ptx("8.7", "sm_80")]);
    sandbox.write("k.so", make::library_of(&modules));
    assert_eq!(
        causes(&sandbox, "k.so --gpus A100 --driver 535 --allow-partial"),
        ["driver"]
    );
}

#[test]
fn a_library_for_one_architecture_gets_no_advice_to_build_it_for_another() {
    let sandbox = Sandbox::default();
    library(&sandbox, "in/general.so", &[(1, "75 90")]);
    library(&sandbox, "in/hopper.so", &[(1, "90")]);
    for input in ["in", "@hopper.sm_90a.cubin"] {
        let ran = sandbox
            .run(&format!("check {input} --gpus T4 --allow-partial"))
            .exits(1);
        ran.prints("the library looks specialised for sm_90")
            .lacks("--arch");
    }
    sandbox.ok("check in --gpus T4 --exclude hopper.so");
}

#[test]
fn a_suffix_asks_for_that_code() {
    let sandbox = Sandbox::default();
    assert_eq!(
        causes(&sandbox, "@saxpy.sm_90.cubin --gpus 9.0a --allow-partial"),
        ["plain_code"]
    );
    assert_eq!(
        causes(&sandbox, "@saxpy.compute_90.ptx --gpus 'H100 9.0a'"),
        ["plain_code"]
    );
    assert_eq!(
        causes(&sandbox, "@saxpy.sm_100f.cubin --gpus 10.0a"),
        ["plain_code"]
    );
    sandbox.ok("check @saxpy.sm_90a.cubin --gpus 9.0a");
    sandbox.ok("check @saxpy.sm_100f.cubin --gpus 10.0f");
}

#[test]
fn several_drivers_give_a_matrix() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @formats/cuda118_sm_90.cubin --module k @saxpy.compute_90.ptx @saxpy.sm_80.cubin -o k.kpk");
    let line = "check k.kpk --gpus 'A100 H100 B200' --driver 580,535";
    let ran = sandbox.run(&format!("{line} --json")).exits(1);
    assert_eq!(
        ran.rows("/matrix", &["gpu", "driver", "outcome"])
            .join(", "),
        "sm_80 12.2 failed, sm_80 13.0 passed, sm_90 12.2 passed, sm_90 13.0 passed, \
         sm_100 12.2 unsupported, sm_100 13.0 passed"
    );
    assert_eq!(
        ran.rows("/misses", &["cause", "gpu", "driver"]),
        ["driver sm_80 12.2"]
    );
    sandbox.run(line).prints("sm_100 B200 not supported passes");
    // A listed GPU needs one driver that supports it.
    assert_eq!(
        causes(&sandbox, "k.kpk --gpus B200 --driver 535 --driver 550"),
        ["driver"; 2]
    );
}

#[test]
fn the_lowest_driver_is_shown_where_the_given_one_fails_and_is_explained() {
    let sandbox = Sandbox::default();
    let ran = sandbox.run("check @saxpy.sm_80.cubin --gpus A100 --driver 535");
    ran.prints("nothing none 580 (CUDA 13.0), for toolkit 13.0");
    let ran = sandbox.ok("check @saxpy.compute_75.ptx --gpus 'T4 H100'");
    ran.prints("lowest driver: 520 (CUDA 11.8), for the GPU; sm_90 needs it");
}

#[test]
fn a_file_for_x86_does_not_run_on_an_arm_system() {
    /// The offset of an ELF file's `e_machine`, and its value for 64-bit Arm.
    const MACHINE: (usize, u8) = (18, 183);
    let sandbox = Sandbox::default();
    library(&sandbox, "x86.so", &[(1, "75+PTX")]);
    let mut arm = sandbox.read("x86.so");
    sandbox.write(
        "x86.a",
        make::ar(&[("k.o", &fixture("containers/saxpy.o"))]),
    );
    arm[MACHINE.0] = MACHINE.1;
    sandbox.write("arm.so", arm);
    for system in ["DGX Spark", "GH200", "Jetson Orin", "GB200"] {
        assert_eq!(
            causes(&sandbox, &format!("x86.so --gpus '{system}'")),
            ["processor"]
        );
        sandbox.ok(&format!("check arm.so --gpus '{system}'"));
    }
    assert_eq!(causes(&sandbox, "x86.a --gpus GH200"), ["processor"]);
    let remark = "sm_121 can use the code only from a build for Arm";
    sandbox.ok("check x86.so --gpus 'H200 12.1'").prints(remark);
    sandbox.ok("check arm.so --gpus 'H200 12.1'").lacks(remark);
}

#[test]
#[cfg(target_os = "linux")]
fn a_library_of_cuda_13_needs_driver_580_whatever_the_ptx_says() {
    let sandbox = Sandbox::default();
    sandbox.write("k.fatbin", make::fatbin_of("saxpy.compute_75.ptx"));
    sandbox.write("k.s", ".section .nv_fatbin,\"a\"\n.incbin \"k.fatbin\"\n");
    let script = "
        cc -shared k.s -o plain.so
        cc -shared k.s -Wl,-soname,libcufft.so.12 -o fft.so
        cc -shared k.s -Wl,--no-as-needed fft.so -o user.so";
    sandbox.bash(script).exits(0);
    sandbox.ok("check plain.so --gpus A100 --driver 535");
    for input in ["fft.so", "user.so"] {
        assert_eq!(
            causes(&sandbox, &format!("{input} --driver 535")),
            ["cuda_library"]
        );
        let ran = sandbox.ok(&format!("check {input} --gpus A100 --driver 580"));
        ran.prints("lowest driver: 580 (CUDA 13.0), for the libraries of CUDA 13.0");
        sandbox
            .run(&format!("diff plain.so {input} --fail-on-loss"))
            .exits(1);
    }
}

#[test]
fn a_jetson_is_checked_and_advised_in_terms_of_jetpack() {
    let sandbox = Sandbox::default();
    sandbox.write("k.ptx", make::saxpy_ptx("8.5", "sm_87"));
    let check = |driver| {
        sandbox.run(&format!(
            "check k.ptx --gpus 'Jetson Orin' --driver '{driver}'"
        ))
    };
    check("540.4.0").exits(2).says("give the JetPack");
    check("JetPack 6.2").exits(0);
    check("JetPack 6.0")
        .exits(1)
        .prints("needs PTX 8.5, from CUDA 12.5 (JetPack 6.1)")
        .lacks("555");
    let ran = sandbox
        .run("select k.ptx --gpu Orin --driver 12.2")
        .exits(1);
    ran.prints("update to CUDA 12.5 (JetPack 6.1) or later")
        .lacks("535");
}

#[test]
fn the_first_drivers_of_concatenated_entries_and_of_old_cubins() {
    let sandbox = Sandbox::default();
    for (input, old, first) in [
        (
            "@formats/concat.fatbin --gpus H100 --native",
            "13.3",
            "13.4",
        ),
        ("@formats/cuda91_sm_30.cubin --gpus 3.0", "384", "390"),
    ] {
        assert_eq!(
            causes(&sandbox, &format!("{input} --driver {old}")),
            ["driver"]
        );
        sandbox.ok(&format!("check {input} --driver {first}"));
    }
}

#[test]
fn markdown_starts_with_the_verdict_and_keeps_names_as_text() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "k.zip",
        make::zip(&[("<b>|[a](b)*.o", &fixture("containers/saxpy.o"))]),
    );
    let ran = sandbox
        .run("check k.zip --gpus 'T4 A100' --driver 580,590 --markdown")
        .exits(1);
    assert!(
        ran.stdout.starts_with("## k.zip: check failed\n"),
        "{}",
        ran.stdout
    );
    ran.prints(r"- miss: &lt;b&gt;\|\[a\](b)\*.o: no code for sm_75")
        .prints("| sm_80 | A100 | passes | passes |")
        .lacks("<b>");
}
