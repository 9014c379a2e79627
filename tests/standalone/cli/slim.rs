//! `slim`.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kernpack_tests::{Sandbox, fixture, make};
use sha2::{Digest, Sha256};

fn targets(sandbox: &Sandbox, file: &str) -> Vec<String> {
    sandbox
        .ok(&format!("list {file} --json"))
        .rows("/images", &["target", "kind", "link_input"])
}

#[test]
fn by_default_only_what_no_gpu_would_load_goes() {
    let sandbox = Sandbox::default();
    sandbox
        .ok("slim @containers/libsaxpy_rdc.so -o k.so")
        .prints("5 images")
        .prints("before and after");
    assert_eq!(
        targets(&sandbox, "k.so"),
        ["sm_90 ptx true", "sm_80 cubin false", "sm_90 cubin false"]
    );
    sandbox
        .ok("diff @containers/libsaxpy_rdc.so k.so --fail-on-loss")
        .lacks("fell back");

    // An object is not linked yet, so its link input is its only code and must stay.
    sandbox
        .ok("slim @containers/saxpy.rdc.o -o k.o")
        .prints("unchanged");
    assert!(sandbox.read("k.o") == fixture("containers/saxpy.rdc.o"));

    // The driver takes sm_90a wherever sm_90 would run.
    sandbox.ok("slim @containers/saxpy.plain.fatbin -o k.fatbin");
    let mut expected = targets(&sandbox, "@containers/saxpy.plain.fatbin");
    expected.retain(|image| image != "sm_90 cubin false");
    assert_eq!(targets(&sandbox, "k.fatbin"), expected);
    assert!(sandbox.read("k.fatbin").len() < fixture("containers/saxpy.plain.fatbin").len());
}

#[test]
fn a_library_gets_shorter_and_its_code_and_data_stay_at_their_addresses() {
    use goblin::elf::section_header::SHT_PROGBITS;
    let sandbox = Sandbox::default();
    sandbox.ok("slim @containers/libsaxpy_rdc.so -o k.so --gpus 8.0 --recompress");
    let (old, new) = (fixture("containers/libsaxpy_rdc.so"), sandbox.read("k.so"));
    assert_eq!(old.len() - new.len(), 4096);

    // Each section's name and address, and the bytes that the segments put at that address.
    let code_and_data = |file: &[u8]| {
        let elf = goblin::elf::Elf::parse(file).unwrap();
        let mut found = Vec::new();
        for section in elf
            .section_headers
            .iter()
            .filter(|section| section.is_alloc())
        {
            let (name, address) = (&elf.shdr_strtab[section.sh_name], section.sh_addr as usize);
            if section.sh_type == SHT_PROGBITS && !name.to_lowercase().contains("fatbin") {
                let mut segments = elf.program_headers.iter();
                let segment = segments
                    .find(|segment| segment.vm_range().contains(&address))
                    .unwrap();
                let bytes = &file[segment.file_range()][address - segment.p_vaddr as usize..];
                found.push((
                    name.to_owned(),
                    address,
                    bytes[..section.sh_size as usize].to_vec(),
                ));
            }
        }
        found
    };
    assert!(code_and_data(&old).len() > 5);
    assert_eq!(code_and_data(&old), code_and_data(&new));
}

#[test]
fn gpus_prune_each_module_by_selection() {
    let sandbox = Sandbox::default();
    let modules = [
        "saxpy.sm_70.cubin",
        "poly.sm_61.cubin poly.sm_75.cubin poly.sm_80.cubin poly.compute_75.ptx",
        "hopper.sm_90a.cubin",
    ];
    sandbox.write(
        "k.so",
        make::library(&[(".nv_fatbin", &modules.map(make::fatbin_of).concat())]),
    );
    sandbox
        .ok("slim k.so -o out.so --gpus 7.5")
        .prints("before")
        .prints("after cubin, some modules only sm_70, sm_75");
    assert_eq!(
        targets(&sandbox, "out.so"),
        ["sm_70 cubin false", "sm_75 cubin false"]
    );
    // The module that lost all its images is still known to be missing.
    sandbox
        .run("check out.so --gpus 7.5")
        .exits(1)
        .prints("partial, 2 of 3");
    sandbox
        .ok("pack out.so -o k.kpk")
        .prints("3 modules, 2 images")
        .lacks("warning");
    sandbox
        .run("slim k.so -o none.so --gpus K80")
        .exits(2)
        .says("no image runs on sm_37");
    assert!(!sandbox.path("none.so").exists());
}

#[test]
fn link_input_stays_for_the_gpus_that_fall_back_on_it() {
    let sandbox = Sandbox::default();
    sandbox.ok("slim @containers/libsaxpy_rdc.so -o k.so --gpus 'A100 future'");
    assert_eq!(
        targets(&sandbox, "k.so"),
        ["sm_90 ptx true", "sm_80 cubin false"]
    );
    sandbox.ok("check k.so --gpus 'A100 future'");
    sandbox.ok("slim @containers/libsaxpy_rdc.so -o k.so --gpus H100");
    assert_eq!(targets(&sandbox, "k.so"), ["sm_90 cubin false"]);
    sandbox.ok("slim @containers/libsaxpy_rdc.so -o k.so --gpus future");
    sandbox.ok("check k.so --gpus future");
}

#[test]
fn recompressing_changes_no_image_and_names_the_driver() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "k.a",
        make::ar(&[(
            "a.obj",
            &make::coff(&[(".nv_fatbin", &make::fatbin_of("tiles.sm_61.cubin"))]),
        )]),
    );
    sandbox
        .ok("slim k.a -o out.a --recompress")
        .prints("need driver 550")
        .prints("for zstd");
    let [old, new] = ["k.a", "out.a"].map(|file| sandbox.ok(&format!("list {file} --json")));
    assert_eq!(
        old.rows("/images", &["sha256"]),
        new.rows("/images", &["sha256"])
    );
    assert_eq!(new.rows("/images", &["compression"]), ["zstd"]);
}

#[test]
fn a_wheel_stays_valid_and_is_reproducible() {
    let sandbox = Sandbox::default();
    let row = |name: &str, bytes: &[u8]| {
        format!(
            "{name},sha256={},{}\r\n",
            BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)),
            bytes.len()
        )
    };
    let record = |library: &[u8]| {
        row("\"k/a,b.so\"", library) + &row("k/x.py", b"pass") + "k-1.dist-info/RECORD,,\r\n"
    };
    let library = fixture("containers/libsaxpy_rdc.so");
    let old_record = record(&library);
    let members = [
        ("k/a,b.so", &library[..]),
        ("k/x.py", b"pass"),
        ("k-1.dist-info/RECORD", old_record.as_bytes()),
    ];
    sandbox.write("k.whl", make::zip(&members));
    sandbox.ok("slim k.whl -o 1.whl").lacks("warning");
    sandbox.ok("slim k.whl -o 2.whl");
    let wheel = sandbox.read("1.whl");
    assert!(wheel == sandbox.read("2.whl") && wheel.len() < sandbox.read("k.whl").len());
    let (new_library, mode) = make::unzip(&wheel, "k/a,b.so");
    assert_eq!(
        (mode, make::unzip(&wheel, "k/x.py")),
        (0o100_755, (b"pass".into(), 0o100_644))
    );
    assert_eq!(
        String::from_utf8(make::unzip(&wheel, "k-1.dist-info/RECORD").0).unwrap(),
        record(&new_library)
    );
}

#[test]
fn broken_signatures_are_warned_of() {
    let sandbox = Sandbox::default();
    let library = [
        &fixture("containers/libsaxpy_rdc.so")[..],
        b"~Module signature appended~\n",
    ]
    .concat();
    sandbox.write(
        "k.whl",
        make::zip(&[("k.so", &library), ("k-1.dist-info/RECORD.jws", b"{}")]),
    );
    let ran = sandbox
        .ok("slim k.whl -o out.whl")
        .says("k.so: this breaks the file's signature");
    ran.says("breaks the signature in k-1.dist-info/RECORD.jws");
}

#[test]
fn folders_nested_archives_and_packs_are_slimmed_too() {
    let sandbox = Sandbox::default();
    let object = fixture("containers/saxpy.o");
    sandbox.write(
        "in/deep/k.zip",
        make::zip(&[("k.whl", &make::zip(&[("k.o", &object)]))]),
    );
    sandbox.write("in/notes.txt", "kept");
    sandbox.write("in/amd.o", fixture("vendors/saxpy.hip.o"));
    sandbox.ok("pack @poly.sm_80.cubin @poly.sm_90.cubin -o in/k.kpk");
    sandbox
        .ok("slim in -o out --gpus A100")
        .prints("amd.o: 5 images in 2.4 kB -> 1 image");
    assert_eq!(sandbox.files("out"), sandbox.files("in"));
    assert_eq!(sandbox.images("out/deep/k.zip"), ["k/k sm_80 cubin"]);
    assert_eq!(sandbox.images("out/k.kpk"), ["poly sm_80 cubin"]);
    sandbox
        .run("slim in -o out")
        .exits(2)
        .says("must be a new folder");
}

#[test]
fn a_module_that_no_named_gpu_gets_is_still_reported_as_missing() {
    let sandbox = Sandbox::default();
    let (saxpy, hopper) = (
        make::fatbin_of("saxpy.sm_80.cubin"),
        make::fatbin_of("hopper.sm_90a.cubin"),
    );
    let object = make::elf(&[(".nv_fatbin", &saxpy)]);
    sandbox.write(
        "rodata.so",
        make::library(&[(".nv_fatbin", &saxpy), (".rodata", &hopper)]),
    );
    sandbox.write("bare.fatbin", [saxpy, hopper].concat());
    sandbox.write(
        "rdc.a",
        make::ar(&[("a.o", &object), ("b.o", &fixture("formats/rdc.o"))]),
    );
    sandbox.ok("pack @saxpy.sm_80.cubin @hopper.sm_90a.cubin -o k.kpk");
    for file in ["rodata.so", "bare.fatbin", "rdc.a", "k.kpk"] {
        sandbox.ok(&format!("slim {file} --gpus A100 -o out/"));
        sandbox
            .run(&format!("check out/{file} --gpus A100"))
            .exits(1)
            .prints("partial, 1 of 2");
    }
}

#[test]
fn a_list_from_pytorch_keeps_its_ptx() {
    let sandbox = Sandbox::default();
    sandbox
        .ok("slim @containers/saxpy.o --gpus 8.0;9.0+PTX -o with.o")
        .prints("unchanged");
    sandbox.ok("slim @containers/saxpy.o --gpus 8.0;9.0 -o without.o");
    sandbox
        .run("check without.o --gpus 8.0;9.0+PTX")
        .exits(1)
        .prints("no code for future GPUs");
    sandbox.ok("select without.o --gpu 9.0+PTX");
}

#[test]
fn gpus_whose_drivers_end_before_zstd_keep_plain_entries() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "k.fatbin",
        make::fatbin_of("saxpy.sm_35.cubin saxpy.sm_61.cubin"),
    );
    sandbox.ok("slim k.fatbin --recompress -o out.fatbin");
    assert_eq!(
        sandbox
            .ok("list out.fatbin --json")
            .rows("/images", &["compression"]),
        ["none", "zstd"]
    );
    sandbox.ok("check out.fatbin --gpus K80");
}

#[test]
fn a_file_of_unknown_format_is_not_patched() {
    let sandbox = Sandbox::default();
    let bytes = [
        b"#!/bin/sh\n",
        &fixture("containers/saxpy.plain.fatbin")[..],
    ]
    .concat();
    sandbox.write("k.run", &bytes);
    sandbox
        .ok("slim k.run --gpus A100 -o out")
        .prints("unchanged: its file has an unknown format");
    assert!(sandbox.read("out") == bytes);
}

#[test]
fn a_level_alone_writes_a_pack_anew() {
    let sandbox = Sandbox::default();
    sandbox.ok("pack @tiles.sm_80.cubin -o none.kpk --level none");
    sandbox.ok("pack @tiles.sm_80.cubin -o fast.kpk --level fast");
    sandbox.ok("slim none.kpk -o slim.kpk --level fast");
    assert!(sandbox.read("slim.kpk") == sandbox.read("fast.kpk"));
}

#[test]
fn an_unpacked_wheel_gets_a_new_record_and_keeps_its_loose_images() {
    let sandbox = Sandbox::default();
    sandbox.write("in/k/k.so", fixture("containers/libsaxpy_rdc.so"));
    sandbox.write("in/k.cubin", fixture("saxpy.sm_80.cubin"));
    sandbox.write(
        "in/k-1.dist-info/RECORD",
        "k/k.so,sha256=old,1\nk.cubin,sha256=same,2\n",
    );
    sandbox.ok("slim in/k/.. -o out").lacks("no image");
    let record = sandbox.text("out/k-1.dist-info/RECORD");
    let end = format!(
        ",{}\nk.cubin,sha256=same,2\n",
        sandbox.read("out/k/k.so").len()
    );
    assert!(
        record.ends_with(&end) && !record.contains("=old"),
        "{record}"
    );
}

#[test]
#[cfg(unix)]
fn a_linked_folder_counts_once_and_one_outside_the_input_stays() {
    use std::os::unix::fs::symlink;
    let (sandbox, library) = (Sandbox::default(), fixture("containers/libsaxpy_rdc.so"));
    sandbox.write("venv/lib64/k.so", &library);
    symlink("lib64", sandbox.path("venv/lib")).unwrap();
    let checked = sandbox.ok("check venv --json");
    assert_eq!(checked.json("/size"), library.len());
    assert_eq!(checked.rows("/libraries", &["library"]), ["lib64/k.so"]);
    sandbox.ok("slim venv -o slim");
    assert!(sandbox.read("slim/lib/k.so") != library);

    sandbox.write("other/notes", "");
    symlink(sandbox.path("venv/lib64"), sandbox.path("other/lib")).unwrap();
    sandbox
        .ok("slim other --in-place")
        .prints("unchanged: it is in a folder outside the input");
    assert!(sandbox.read("venv/lib64/k.so") == library);
}

#[test]
fn a_file_whose_name_looks_like_a_members_place_is_a_file_of_its_own() {
    let (inner, outer) = (
        fixture("containers/libsaxpy_rdc.so"),
        fixture("containers/saxpy.o"),
    );
    let archive = make::zip(&[("k.so", &inner)]);
    let sandbox = Sandbox::default();
    sandbox.write("inner.so", &inner);
    sandbox.write("outer.so", &outer);
    sandbox.write("folder/a.zip", &archive);
    sandbox.write("folder/a.zip!k.so", &outer);
    sandbox.write(
        "in.zip",
        make::zip(&[("a.zip", &archive), ("a.zip!k.so", &outer)]),
    );
    for input in ["inner.so", "outer.so", "folder", "in.zip"] {
        sandbox.ok(&format!("slim {input} -o slim-{input} --gpus 8.0"));
    }

    let (inner, outer) = (sandbox.read("slim-inner.so"), sandbox.read("slim-outer.so"));
    assert!(sandbox.read("slim-folder/a.zip!k.so") == outer);
    assert!(make::unzip(&sandbox.read("slim-folder/a.zip"), "k.so").0 == inner);
    let zip = sandbox.read("slim-in.zip");
    assert!(make::unzip(&zip, "a.zip!k.so").0 == outer);
    assert!(make::unzip(&make::unzip(&zip, "a.zip").0, "k.so").0 == inner);
}
