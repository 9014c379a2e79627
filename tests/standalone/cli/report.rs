//! `report`. The page's script is tested in a browser, by `tests/downloads/browser.rs`.

use kernpack_tests::{Sandbox, fixture, make};

#[test]
fn markdown_has_the_matrix_and_the_largest_parts() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @tiles.sm_80.cubin @tiles.compute_75.ptx @saxpy.sm_80.cubin -o k.kpk");
    sandbox.ok("report k.kpk -o k.md");
    let page = sandbox.text("k.md");
    for part in [
        "| library | sm_72 | sm_75 | sm_80 |",
        "| k.kpk | none | partial | native |",
        "| sm_80 cubin | ",
        "| tiles | ",
    ] {
        assert!(page.contains(part), "{part} in {page}");
    }
    sandbox
        .run("report k.kpk -o k.pdf")
        .exits(2)
        .says("ends in .html or .md");
}

/// A deflated wheel with one template of 16 instances, and a large file without GPU code.
fn write_wheel(sandbox: &Sandbox, name: &str) {
    let modules = [
        "tiles.sm_75.cubin tiles.sm_80.cubin tiles.sm_90.cubin tiles.sm_120.cubin tiles.compute_75.ptx",
        "saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.sm_90a.cubin",
    ];
    let library = make::library(&[(".nv_fatbin", &modules.map(make::fatbin_of).concat())]);
    let data = &fixture("packs/default.kpk")[100..];
    sandbox.write(
        name,
        make::zip(&[("k/k.so", &library), ("k/data.bin", data), ("k/a.py", b"")]),
    );
}

#[test]
#[cfg(unix)]
fn each_command_under_what_to_cut_saves_about_what_it_says() {
    let sandbox = Sandbox::default();
    let name = "my $k (1).whl";
    write_wheel(&sandbox, name);
    let ran = sandbox.ok(&format!("report '{name}' -o k.md --json"));
    let rows = ran.rows("/savings", &["action", "target", "gpus"]);
    assert_eq!(rows[0], "slim null []");
    assert!(
        rows.contains(&r#"drop_target sm_80 ["sm_80","sm_86","sm_89"]"#.to_owned()),
        "{rows:?}"
    );
    let cuts = ran.json("/savings");
    let cuts = cuts
        .as_array()
        .unwrap()
        .iter()
        .filter(|cut| cut["action"] == "drop_target");
    assert_eq!(cuts.clone().count(), 4);
    for cut in cuts {
        sandbox.bash(cut["command"].as_str().unwrap()).exits(0);
        let saved = sandbox.read(name).len() - sandbox.read(&format!("slimmed/{name}")).len();
        let error = cut["bytes"].as_f64().unwrap() / saved as f64 - 1.0;
        assert!(
            error.abs() < 0.15 && cut["is_estimate"] == true,
            "{saved} for {cut}"
        );
    }
    let page = sandbox.text("k.md");
    assert!(page.find("## What to cut").unwrap() < page.find("## Size").unwrap());
}

#[test]
fn sizes_are_summed_by_target_source_and_template() {
    let sandbox = Sandbox::default();
    write_wheel(&sandbox, "k.whl");
    let ran = sandbox.ok("report k.whl -o k.html --json");
    let rows = |list: &str| ran.rows(&format!("/breakdown/{list}"), &["name", "count"]);
    assert!(rows("by_target").contains(&"sm_80 cubin 2".to_owned()));
    assert_eq!(rows("other_files"), ["k/data.bin 1"]);
    let instances = ran.rows("/breakdown/by_template", &["count"]);
    assert_eq!(
        instances
            .iter()
            .map(|count| count.parse::<u32>().unwrap())
            .sum::<u32>(),
        17
    );
    assert!(instances.len() < 17, "{:?}", rows("by_template"));
    let sum = |list: &str| -> u64 {
        let sizes = ran.rows(&format!("/breakdown/{list}"), &["download_size"]);
        sizes.iter().map(|size| size.parse::<u64>().unwrap()).sum()
    };
    assert_eq!(sum("by_target"), sum("by_source"));
    assert!(sum("by_target") + sum("other_files") < sandbox.read("k.whl").len() as u64);
}

#[test]
#[cfg(unix)]
fn a_compressed_tar_file_shares_its_own_size_among_its_files() {
    let sandbox = Sandbox::default();
    sandbox.write("k/k.o", fixture("containers/saxpy.o"));
    sandbox.write("k/data.bin", &fixture("packs/default.kpk")[100..]);
    sandbox.bash("tar cf k.tar k; tar czf k.tar.gz k").exits(0);
    let [folder, plain, compressed] = ["k", "k.tar", "k.tar.gz"].map(|input| {
        let ran = sandbox.ok(&format!("report {input} -o k.md --json"));
        assert_eq!(ran.json("/breakdown/is_estimate"), input.ends_with("gz"));
        assert_eq!(ran.rows("/breakdown/other_files", &["count"]), ["1"]);
        ran.json("/breakdown/by_source/0/download_size")
            .as_u64()
            .unwrap()
    });
    assert!(folder == plain && compressed < plain / 2);
}

#[test]
fn the_sizes_add_up_to_the_fatbins_entries() {
    let sandbox = Sandbox::default();
    let ran = sandbox.ok("report @containers/saxpy.zstd.fatbin -o k.html --json");
    assert_eq!(
        ran.json("/sizes/stored_size"),
        fixture("containers/saxpy.zstd.fatbin").len() - 16
    );
    assert_eq!(ran.rows("/sizes/children/0/children", &["name"]).len(), 7);
}

#[test]
fn names_stay_text_and_the_page_needs_nothing_else() {
    let sandbox = Sandbox::default();
    let name = "</script><img src=x>|[a](b)*.o";
    sandbox.write(
        "k.zip",
        make::zip(&[(name, &fixture("containers/saxpy.o")), ("<b>.cubin", b"")]),
    );
    for page in ["k.html", "k.md"] {
        sandbox.run(&format!("report k.zip -o {page}")).exits(2);
        let text = sandbox.text(page);
        assert!(
            !text.contains("<img") && !text.contains("<b>") && !text.contains("http:"),
            "{text}"
        );
        assert!(text.contains("&lt;img src=x&gt;") && text.contains("Could not be read"));
    }
    assert!(sandbox.text("k.md").contains(r"\|\[a\](b)\*.o"));
}
