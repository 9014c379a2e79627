//! `check --baseline` and `--update-baseline`.

use kernpack_tests::{Sandbox, make};

const GPUS: &str = "--gpus 'A100 H100'";
const MODULES: [&str; 2] = ["common.cu: 80: f", "hopper.cu: 90a: g"];

/// Writes a wheel with a library of these modules, and one that is for Hopper only.
fn wheel(sandbox: &Sandbox, name: &str, tag: &str, modules: &[&str], hopper_only: &[&str]) {
    let [main, hopper] = [modules, hopper_only].map(make::library_from);
    let names = ["_C", "_hopper"].map(|library| format!("k/{library}.{tag}.so"));
    sandbox.write(name, make::zip(&[(&names[0], &main), (&names[1], &hopper)]));
}

fn with_baseline() -> Sandbox {
    let sandbox = Sandbox::default();
    wheel(
        &sandbox,
        "1.whl",
        "cpython-311",
        &MODULES,
        &["a.cu: 90a: a"],
    );
    sandbox
        .run(&format!("check 1.whl {GPUS}"))
        .exits(1)
        .prints("--update-baseline FILE");
    sandbox
        .ok(&format!("check 1.whl {GPUS} --update-baseline b.toml"))
        .prints("b.toml: 2 gaps added, 0 dropped");
    sandbox
}

fn misses(sandbox: &Sandbox, modules: &[&str]) -> Vec<String> {
    wheel(
        sandbox,
        "2.whl",
        "cpython-312",
        modules,
        &["a.cu: 90a: a", "b.cu: 90a: b"],
    );
    let ran = sandbox.run(&format!("check 2.whl {GPUS} --baseline b.toml --json"));
    let misses = ran.rows("/misses", &["gpu", "sources"]);
    ran.exits((!misses.is_empty()).into());
    misses
}

#[test]
fn the_file_has_a_line_for_each_source_and_one_for_a_whole_library() {
    let text = with_baseline().text("b.toml");
    let tables = "\n[\"k/_C\".missing]\n\"hopper.cu\" = \"sm_80\"\n\n[\"k/_hopper\".missing]\n\"*\" = \"sm_80\"\n";
    assert!(text.ends_with(tables), "{text}");
}

#[test]
fn only_what_is_worse_or_new_and_incomplete_fails() {
    let sandbox = with_baseline();
    let changed = [
        "common.cu: 80: f2",
        "hopper.cu: 90a: g2 g3",
        "new.cu: 80: h",
    ];
    assert!(misses(&sandbox, &changed).is_empty());
    assert_eq!(
        misses(&sandbox, &["common.cu: 90: f", MODULES[1]]),
        [r#"sm_80 ["common.cu"]"#]
    );
    assert_eq!(
        misses(&sandbox, &[MODULES[0], "hopper.cu: 100a: g"]),
        [r#"sm_90 ["hopper.cu"]"#]
    );
    assert_eq!(
        misses(&sandbox, &[MODULES[0], MODULES[1], "new.cu: 90a: h"]),
        [r#"sm_80 ["new.cu"]"#]
    );
    // One line excuses one module, although two files can have one name.
    assert_eq!(
        misses(&sandbox, &[MODULES[0], MODULES[1], "hopper.cu: 90a: h"]).len(),
        1
    );
}

#[test]
fn an_update_drops_what_is_cured_and_keeps_what_it_has_not_looked_at() {
    let sandbox = with_baseline();
    wheel(
        &sandbox,
        "2.whl",
        "abi3",
        &["common.cu: 80: f", "hopper.cu: 80: g"],
        &["a.cu: 90a: a"],
    );
    sandbox
        .ok(&format!("check 2.whl {GPUS} --baseline b.toml"))
        .prints("has 1 gap that the input has not");
    let before = sandbox.text("b.toml");
    sandbox.ok("check 2.whl --gpus H100 --update-baseline b.toml");
    sandbox.run(&format!(
        "check 2.whl {GPUS} --only _hopper* --update-baseline b.toml"
    ));
    sandbox
        .run(&format!(
            "check 2.whl {GPUS} --only hopper.cu --update-baseline b.toml"
        ))
        .exits(2);
    assert_eq!(sandbox.text("b.toml"), before);
    sandbox
        .ok(&format!("check 2.whl {GPUS} --update-baseline b.toml"))
        .prints("0 gaps added, 1 dropped");
    assert!(!sandbox.text("b.toml").contains("hopper.cu"));
}

#[test]
fn it_excuses_neither_a_driver_nor_a_gpu_that_nothing_serves() {
    let sandbox = with_baseline();
    for (policy, cause) in [
        ("--gpus A100 --driver 470", "driver"),
        ("--gpus T4", "no_code"),
    ] {
        let ran = sandbox.run(&format!(
            "check 1.whl {policy} --update-baseline b.toml --json"
        ));
        assert_eq!(ran.exits(1).rows("/misses", &["cause"]), [cause]);
    }
}

#[test]
fn a_module_that_may_need_jit_may_not_go_missing() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @saxpy.sm_80.cubin @poly.compute_75.ptx -o k.kpk");
    sandbox.ok("check k.kpk --gpus A100 --native --update-baseline b.toml");
    assert!(
        sandbox
            .text("b.toml")
            .contains("[\"k\".jit]\n\"poly\" = \"sm_80\"")
    );
    sandbox.ok("pack @saxpy.sm_80.cubin @poly.sm_90.cubin -o k.kpk");
    sandbox
        .run("check k.kpk --gpus A100 --native --baseline b.toml")
        .exits(1);
}

#[test]
fn the_file_may_be_saved_on_windows_and_named_in_a_manifest() {
    let sandbox = with_baseline();
    let text = sandbox.text("b.toml").replace('\n', "\r\n");
    sandbox.write("ci/b.toml", format!("\u{feff}{text}"));
    let manifest = "output = '../1.whl'\n[check]\ngpus = 'A100 H100'\ndriver = [535, 580]\nbaseline = 'b.toml'\n";
    sandbox.write("ci/kernpack.toml", manifest);
    sandbox
        .ok("check ci/kernpack.toml")
        .prints("GPUs by drivers");
}

#[test]
fn odd_names_come_back_from_the_file() {
    let sandbox = Sandbox::default();
    let names = ["*", "a\"b\\c", "d x2"];
    let inputs = Vec::from_iter(names.map(|name| format!("'{name}=@hopper.sm_90a.cubin'")));
    sandbox.ok(&format!(
        "pack @saxpy.sm_80.cubin {} -o k.kpk",
        inputs.join(" ")
    ));
    sandbox.ok("check k.kpk --gpus A100 --update-baseline b.toml");
    sandbox
        .ok("check k.kpk --gpus A100 --baseline b.toml")
        .lacks("note");
    sandbox.ok("pack k.kpk @poly.sm_90.cubin -o more.kpk");
    std::fs::rename(sandbox.path("more.kpk"), sandbox.path("k.kpk")).unwrap();
    sandbox
        .run("check k.kpk --gpus A100 --baseline b.toml")
        .exits(1);
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_is_not_replaced() {
    let sandbox = with_baseline();
    sandbox
        .run(&format!("check 1.whl {GPUS} --baseline none.toml"))
        .exits(2)
        .says("none.toml");
    sandbox
        .run("check 1.whl --baseline b.toml")
        .exits(2)
        .says("--gpus");
    for (text, why) in [
        (
            "[package]\nname = 'k'\n",
            "other.toml:2: unknown key `name`",
        ),
        (
            "[k.missing]\n'a.cu' = 'A10000'\n",
            "other.toml:2: unknown GPU",
        ),
    ] {
        sandbox.write("other.toml", text);
        sandbox
            .run(&format!("check 1.whl {GPUS} --update-baseline other.toml"))
            .exits(2)
            .says(why);
        assert_eq!(sandbox.text("other.toml"), text);
    }
}
