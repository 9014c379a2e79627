//! The fields of `--json`, which scripts depend on.

use std::collections::BTreeSet;
use std::fs;

use kernpack_tests::{Sandbox, checkout};
use serde_json::Value;

/// Adds the path and type of each value that is not null: `list images[].size number`.
fn describe(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            let path = format!("{path}[]");
            return items.iter().for_each(|item| describe(&path, item, fields));
        }
        Value::Object(object) => {
            let dot = if path.ends_with(' ') { "" } else { "." };
            let each = |(key, value)| describe(&format!("{path}{dot}{key}"), value, fields);
            return object.iter().for_each(each);
        }
    };
    fields.insert(format!("{path} {kind}"));
}

fn all_fields() -> BTreeSet<String> {
    let sandbox = Sandbox::with_gpus("8.0").env("CUDA_CACHE_PATH", "cache");
    sandbox.write("both/k.o", kernpack_tests::fixture("containers/saxpy.o"));
    sandbox.write("both/notes.txt", "a".repeat(1000));
    let mut fields = BTreeSet::new();
    for line in [
        "pack @saxpy.sm_80.cubin @saxpy.compute_75.ptx @hopper.sm_90a.cubin -o old.kpk",
        "pack @saxpy.sm_80.cubin @saxpy.compute_90.ptx @poly.sm_80.cubin -o new.kpk --gpus '8.0 12.8'",
        "list old.kpk --kernels",
        "select old.kpk",
        "extract old.kpk -o out --gpu 8.0",
        "verify old.kpk --load",
        "devices",
        "check old.kpk --gpus 8.0",
        "check old.kpk --gpus 8.0 --driver 418",
        "diff old.kpk new.kpk",
        "report old.kpk -o r.md",
        "report both -o r.md",
        "slim old.kpk -o slim.kpk --gpus 8.0",
        "slim old.kpk -o slim.kpk --exclude none",
        "export old.kpk --as object -o k.o",
        "pack @saxpy.compute_75.ptx @saxpy.compute_90.ptx -o two.kpk",
        "export two.kpk --as fatbin -o k.fatbin",
    ] {
        let ran = sandbox.run(&format!("{line} --json"));
        assert!(matches!(ran.status, Some(0 | 1)), "{line}: {}", ran.stderr);
        assert!(ran.json("/warnings").is_array() && ran.json("/problems").is_array());
        let command = line.split_inclusive(' ').next().unwrap().trim_end();
        describe(&format!("{command} "), &ran.json(""), &mut fields);
    }
    fields
}

#[test]
fn an_error_that_ends_the_command_prints_no_json() {
    let ran = Sandbox::default().run("list @formats/empty.fatbin --json");
    assert_eq!(ran.exits(2).stdout, "");
}

/// A new field needs a new line in `json-fields.txt`. The lines that are there must never change.
#[test]
fn the_fields_are_those_that_were_released() {
    let released = include_str!("../../data/json-fields.txt").lines();
    let (released, fields): (BTreeSet<_>, _) =
        (released.map(str::to_owned).collect(), all_fields());
    let differing: Vec<_> = fields.symmetric_difference(&released).collect();
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn the_manual_names_every_field() {
    let page = fs::read_to_string(checkout().join("docs/json.md")).unwrap();
    let code = page.split('`').skip(1).step_by(2);
    let words: BTreeSet<_> = code.flat_map(|span| span.split(['.', '[', ']'])).collect();
    for field in all_fields() {
        let path = field.split(' ').nth(1).unwrap();
        assert!(
            path.split(['.', '[', ']']).all(|word| words.contains(word)),
            "{field}"
        );
    }
}
