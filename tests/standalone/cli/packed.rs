//! `slim --pack` puts its runtime into every kind of tree, and into that tree's records.
//!
//! What the runtime then does is tested with real cudarts, in `tests/toolkit/packed`.

use std::collections::BTreeMap;

use kernpack_tests::archives::{self, conda_paths, decompress, record, tar};
use kernpack_tests::{Sandbox, fixture, make};
use serde_json::{Value, json};

use crate::records::{interrupted, read_all, with_interrupter, write_all};

const PACK: &str = "--pack --level fast";

/// A library that registers one fatbin as nvcc's code does, with a cudart of this name.
const SOURCE: &str = r#"
__asm__(".section .nv_fatbin, \"a\"; .balign 8; code: .incbin \"code.fatbin\"\n"
        ".section .nvFatBinSegment, \"aw\"; .balign 8; wrapper: .quad 0x1466243b1, code, 0\n .text");
extern char wrapper[] __attribute__((visibility("hidden")));
void __cudaRegisterFatBinary(void *);
__attribute__((constructor)) static void start(void) { __cudaRegisterFatBinary(wrapper); }
"#;

/// A library with about this many bytes of PTX for each of two GPUs. `libcudart.so.13` stays in the sandbox.
fn library(sandbox: &Sandbox, len: usize) -> Vec<u8> {
    let ptx = |target| [make::ptx_of(target, &["k"]), b"// more\n".repeat(len / 8)].concat();
    sandbox.write("code.fatbin", make::fatbin(&[ptx("sm_80"), ptx("sm_90")]));
    sandbox.write("k.c", SOURCE);
    let script = "echo 'void __cudaRegisterFatBinary() {}' | cc -shared -xc - -Wl,-soname,libcudart.so.13 -o libcudart.so.13
        cc -shared -fPIC k.c libcudart.so.13 -o k.so";
    sandbox.bash(script).exits(0);
    sandbox.read("k.so")
}

/// Checks that the dynamic loader finds all that a library needs.
#[track_caller]
fn assert_loads(sandbox: &Sandbox, path: &str) {
    let ran = sandbox.bash(&format!(
        "LD_LIBRARY_PATH=. LD_PRELOAD=$PWD/{path} cat /proc/self/maps"
    ));
    ran.exits(0).prints("/libkernpack-");
}

fn runtimes<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
    names
        .into_iter()
        .filter(|name| name.contains("libkernpack-"))
        .collect()
}

/// Two distributions that share a folder, and that conda has installed as one package.
fn environment(library: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::new();
    for (name, libraries) in [("a", &["lib/a1.so", "lib/a2.so"][..]), ("b", &["lib/b.so"])] {
        let own = Vec::from_iter(libraries.iter().map(|&path| (path, library)));
        files.extend(
            own.iter()
                .map(|(path, bytes)| (format!("site/{path}"), bytes.to_vec())),
        );
        files.push((
            format!("site/{name}-1.dist-info/RECORD"),
            record(&own).into(),
        ));
    }
    let listed = Vec::from_iter(files.iter().map(|(name, bytes)| (&**name, &**bytes)));
    let names = Vec::from_iter(listed.iter().map(|&(name, _)| name));
    let meta = json!({"files": names, "paths_data": conda_paths(&listed)});
    files.push(("conda-meta/p-1-0.json".to_owned(), meta.to_string().into()));
    files
}

/// Checks that each distribution lists its libraries and a runtime of its own, and that conda lists all.
#[track_caller]
fn assert_records_are_true(files: &BTreeMap<String, Vec<u8>>) {
    let mut unowned = runtimes(files.keys());
    for name in ["a", "b"] {
        let text =
            String::from_utf8(files[&format!("site/{name}-1.dist-info/RECORD")].clone()).unwrap();
        let paths = text.lines().map(|line| line.split(',').next().unwrap());
        let listed = Vec::from_iter(paths.map(|path| (path, &*files[&format!("site/{path}")])));
        assert_eq!(text, record(&listed));
        let (runtime, _) = listed.last().unwrap();
        let position = unowned.iter().position(|path| path.ends_with(runtime));
        unowned.remove(position.expect("the runtime has no other owner"));
        let name = runtime.strip_prefix("lib/").unwrap().as_bytes();
        for (_, library) in &listed[..listed.len() - 1] {
            make::position(library, name);
        }
    }
    assert!(unowned.is_empty(), "{unowned:?}");

    let meta: Value = serde_json::from_slice(&files["conda-meta/p-1-0.json"]).unwrap();
    let names = meta["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap());
    let listed = Vec::from_iter(names.map(|name| (name, &*files[name])));
    assert_eq!(listed.len(), files.len() - 1);
    assert_eq!(meta["paths_data"], conda_paths(&listed));
}

#[test]
fn each_distribution_owns_a_runtime_in_a_folder_and_in_every_archive() {
    let sandbox = Sandbox::default();
    let before = environment(&library(&sandbox, 400_000));
    write_all(&sandbox, "env", &before);
    let ran = sandbox.ok(&format!("slim env -o out {PACK} --json"));
    let after = read_all(&sandbox, "out");
    assert_records_are_true(&after);
    assert_eq!(
        ran.json("/new_size"),
        after.values().map(Vec::len).sum::<usize>()
    );
    assert_eq!(ran.json("/libraries/0/new/packed_image_count"), 2);
    assert_loads(&sandbox, "out/site/lib/a2.so");
    assert_loads(&sandbox, "out/site/lib/b.so");

    let members = Vec::from_iter(before.iter().map(|(name, bytes)| (&**name, &**bytes)));
    let (records, others): (Vec<_>, Vec<_>) =
        members.iter().partition(|(name, _)| !name.ends_with(".so"));
    sandbox.write("env.zip", make::zip(&members));
    sandbox.write("env.tar", tar(&members));
    sandbox.write(
        "image.tar",
        archives::saved(&archives::image("gz", &[tar(&records), tar(&others)])),
    );
    for input in ["env", "env.zip", "env.tar", "image.tar"] {
        sandbox.ok(&format!("slim {input} --in-place {PACK}"));
    }
    assert!(read_all(&sandbox, "env") == after);
    assert!(BTreeMap::from_iter(archives::untar(&sandbox.read("env.tar"))) == after);
    let layers = archives::checked_layers("gz", &archives::untar(&sandbox.read("image.tar")));
    assert!(BTreeMap::from_iter(layers.iter().flat_map(|layer| archives::untar(layer))) == after);
    for (name, bytes) in &after {
        let (member, mode) = make::unzip(&sandbox.read("env.zip"), name);
        assert!(
            member == *bytes && (!name.contains("libkernpack") || mode & 0o777 == 0o755),
            "{name}"
        );
    }
}

#[test]
fn a_second_run_changes_nothing_and_fewer_gpus_need_no_second_runtime() {
    let sandbox = Sandbox::default();
    write_all(&sandbox, "env", &environment(&library(&sandbox, 400_000)));
    sandbox.ok("slim env --in-place --pack");
    let once = read_all(&sandbox, "env");
    sandbox.ok("slim env --in-place --pack");
    assert!(read_all(&sandbox, "env") == once);

    sandbox.ok("slim env --in-place --gpus A100");
    let fewer = read_all(&sandbox, "env");
    assert!(fewer.keys().eq(once.keys()));
    assert_records_are_true(&fewer);
    assert_eq!(sandbox.images("env/site/lib/b.so").len(), 1);
    assert_loads(&sandbox, "env/site/lib/b.so");
}

#[test]
fn after_a_kill_at_any_step_every_library_loads_and_a_second_run_finishes() {
    const SIGKILL: i32 = 9;
    let sandbox = with_interrupter("-DAT_CHANGES");
    // Each library alone saves less than a runtime takes.
    let before = environment(&library(&sandbox, 200_000));
    write_all(&sandbox, "whole", &before);
    sandbox.ok("slim whole --in-place --pack --level fast --gpus 'A100 H100'");
    let kills = (1..).take_while(|&call| {
        let folder = format!("env{call}");
        write_all(&sandbox, &folder, &before);
        let arguments = format!("{folder} --in-place {PACK} --gpus=H100");
        let was_killed = interrupted(&sandbox, &arguments, SIGKILL, call) == Some(SIGKILL);
        let script = format!("for k in {folder}/site/lib/[ab]*.so; do LD_LIBRARY_PATH=. LD_PRELOAD=$k /bin/true; done");
        sandbox.bash(&script).exits(0);
        sandbox.ok(&format!("slim {arguments} --gpus=A100"));
        assert!(read_all(&sandbox, &folder) == read_all(&sandbox, "whole"), "killed at {call}");
        was_killed
    });
    // Two runtimes are added, and three records and three libraries change.
    assert_eq!(kills.count(), 8);
}

#[test]
fn a_link_in_another_folder_gets_a_runtime_beside_it_too() {
    let sandbox = Sandbox::default();
    let library = library(&sandbox, 600_000);
    let paths = conda_paths(&[("targets/libk.so.1", &library), ("lib/libk.so", &library)]);
    let files = tar(&[
        ("targets/libk.so.1", &library),
        ("lib/libk.so -> ../targets/libk.so.1", b""),
    ]);
    let info = tar(&[("info/paths.json", paths.to_string().as_bytes())]);
    sandbox.write("k.conda", archives::conda(&info, &files));
    sandbox.ok(&format!("slim k.conda --in-place {PACK}"));
    for layer in ["info", "pkg"] {
        let (member, _) = make::unzip(&sandbox.read("k.conda"), &format!("{layer}-k-1-0.tar.zst"));
        sandbox.write("layer.tar", decompress("zst", &member));
        sandbox
            .bash("mkdir -p env; tar -C env -xf layer.tar")
            .exits(0);
    }
    assert_loads(&sandbox, "env/lib/libk.so");
    assert_loads(&sandbox, "env/targets/libk.so.1");
    let mut files = read_all(&sandbox, "env");
    let listed: Value = serde_json::from_slice(&files.remove("info/paths.json").unwrap()).unwrap();
    let names = listed["paths"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["_path"].as_str().unwrap());
    let expected = Vec::from_iter(names.map(|name| (name, &*files[name])));
    assert_eq!(
        (expected.len(), &listed),
        (files.len(), &conda_paths(&expected))
    );
}

#[test]
fn dpkg_lists_the_runtime() {
    let sandbox = Sandbox::default();
    sandbox.write("root/usr/lib/libk.so", library(&sandbox, 400_000));
    sandbox.write(
        "root/var/lib/dpkg/info/k.list",
        "/.\n/usr\n/usr/lib/libk.so",
    );
    let script = format!(
        "cd root; info=var/lib/dpkg/info; md5sum usr/lib/* >$info/k.md5sums
        kernpack slim . --in-place {PACK}
        diff <(sort -k2 $info/k.md5sums) <(md5sum usr/lib/* | sort -k2)
        diff <(tail -n 2 $info/k.list | sort) <(printf '/%s\\n' usr/lib/* | sort)"
    );
    sandbox.bash(&script).exits(0);
}

#[test]
fn a_lone_library_gets_its_runtime_wherever_it_is_written() {
    let sandbox = Sandbox::default();
    library(&sandbox, 400_000);
    sandbox
        .ok(&format!("slim k.so --dry-run {PACK}"))
        .prints("2 images in 800.3 kB -> 2 images in");
    assert!(runtimes(&sandbox.files(".")).is_empty());
    sandbox.ok(&format!("slim k.so -o first/ {PACK}"));
    sandbox.ok("slim first/k.so -o second/");
    assert!(read_all(&sandbox, "first") == read_all(&sandbox, "second"));
    assert_loads(&sandbox, "second/k.so");
    sandbox
        .run(&format!("slim k.so -o /dev/null {PACK}"))
        .exits(2)
        .says("cannot go to a stream");
}

#[test]
fn a_library_that_is_only_slimmed_says_why() {
    let sandbox = Sandbox::default();
    sandbox.write("in/small/k.so", library(&sandbox, 50_000));
    sandbox.write(
        "in/k.so.gz",
        archives::compress("gz", &library(&sandbox, 400_000)),
    );
    sandbox
        .bash("cp k.so in/setuid; chmod u+s in/setuid; cp code.fatbin in/")
        .exits(0);
    let ran = sandbox.ok(&format!("slim in -o out {PACK} --gpus H100"));
    ran.prints("not packed: packing would save")
        .prints("not packed: it is in a compressed file")
        .prints("not packed: it is setuid")
        .prints("not packed: it is not a shared library or program");
    assert!(runtimes(&sandbox.files("out")).is_empty());
    assert!(sandbox.read("out/small/k.so").len() < sandbox.read("in/small/k.so").len() - 40_000);
}

/// Each function is the last of its library, so its instruction is among the last bytes of `.text`.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_fatbin_stays_whichever_way_the_code_comes_by_its_address() {
    let sandbox = Sandbox::default();
    library(&sandbox, 400_000);
    for address in ["code", "code + 80", "((char **)wrapper)[1]"] {
        let getter = format!(
            "extern char code[] __attribute__((visibility(\"hidden\"))); char *get(void) {{ return {address}; }}"
        );
        sandbox.write("get.c", [SOURCE, &getter].concat());
        let script = "cc -O2 -shared -fPIC get.c libcudart.so.13 -o get.so";
        sandbox.bash(script).exits(0);
        sandbox
            .ok(&format!("slim get.so --dry-run {PACK}"))
            .prints("the program may read it without the CUDA runtime");
    }
}

#[test]
fn a_program_searches_its_folder_only_after_the_library_path() {
    let sandbox = Sandbox::default();
    library(&sandbox, 400_000);
    let script = "echo 'int main() {}' | cc k.c -xc - -xnone libcudart.so.13 -o program";
    sandbox.bash(script).exits(0);
    sandbox.ok(&format!("slim program -o out/ {PACK}"));
    sandbox.write("out/libcudart.so.13", "not a library");
    sandbox.bash("LD_LIBRARY_PATH=. out/program").exits(0);
}

#[test]
fn a_pack_at_max_takes_the_place_of_another_with_little_less_in_it() {
    let sandbox = Sandbox::default();
    library(&sandbox, 0);
    let cubins = ["tiles.sm_80", "tiles.sm_90", "tiles.sm_120", "saxpy.sm_75"];
    let mut images = Vec::from(cubins.map(|name| fixture(&format!("images/{name}.cubin"))));
    images.push([make::ptx_of("sm_100", &["k"]), b"// more\n".repeat(100_000)].concat());
    sandbox.write("code.fatbin", make::fatbin(&images));
    let script = "cc -shared -fPIC k.c libcudart.so.13 -o k.so";
    sandbox.bash(script).exits(0);
    sandbox.ok("slim k.so --pack --level max -o max/");
    let ran = sandbox.ok("slim max/k.so --gpus '8.0 9.0 10.0 12.0' -o fewer/ --json");
    assert_eq!(sandbox.images("fewer/k.so").len(), 4);
    // The runtime was there before, and is no growth.
    assert!(ran.json("/new_size").as_u64() <= ran.json("/old_size").as_u64());
}

#[test]
fn report_offers_packing_only_where_it_saves_more_than_the_runtime_takes() {
    let sandbox = Sandbox::default();
    let offered = |input: &str| {
        let ran = sandbox.ok(&format!("report {input} -o k.md --json"));
        let rows = ran.rows("/savings", &["action", "bytes"]);
        let bytes = rows.iter().find_map(|row| row.strip_prefix("pack "));
        bytes.map(|bytes| bytes.parse::<u64>().unwrap())
    };
    sandbox.write("in/small/k.so", library(&sandbox, 50_000));
    assert_eq!(offered("in"), None);
    sandbox.write("in/large/k.so", library(&sandbox, 1_000_000));
    assert_eq!(offered("code.fatbin"), None);
    sandbox.ok("slim in -o out --pack");
    let [old, new] = ["in", "out"].map(|folder| {
        let ran = sandbox.ok(&format!("check {folder} --json"));
        ran.json("/size").as_u64().unwrap()
    });
    let offered = offered("in").unwrap();
    assert!(
        offered.abs_diff(old - new) < offered / 10,
        "{offered} for {}",
        old - new
    );
}

/// Whichever byte of its headers is wrong, a library is packed, left alone or refused, without a panic.
#[test]
fn damaged_headers_are_no_cause_for_a_panic() {
    let sandbox = Sandbox::default();
    let library = library(&sandbox, 20_000);
    let sections = u64::from_le_bytes(library[40..48].try_into().unwrap()) as usize;
    for offset in (16..640).chain(sections..library.len()) {
        sandbox.write(&format!("in/{offset}.so"), make::flipped(&library, offset));
    }
    // The first segment, made to end among the fatbins of a later one.
    let (mut overlapping, first_file_len) = (library.clone(), 64 + 32);
    let inside = make::position(&library, b".target sm_80") as u64;
    overlapping[first_file_len..][..8].copy_from_slice(&inside.to_le_bytes());
    sandbox.write("in/overlapping.so", overlapping);
    sandbox.ok(&format!("slim in --dry-run {PACK} --gpus H100"));
}

#[test]
fn slim_keeps_a_cache_only_where_it_is_told_to_and_pack_keeps_the_users() {
    let sandbox = Sandbox::default();
    library(&sandbox, 600_000);
    let script = format!(
        "export XDG_CACHE_HOME=$PWD/users; kernpack slim k.so -o plain/ {PACK}; test ! -e users
        for out in first second; do KERNPACK_CACHE_DIR=named kernpack slim k.so -o $out/ {PACK}; done
        for entry in named/*; do echo damage >> $entry; done
        KERNPACK_CACHE_DIR=named kernpack slim k.so -o third/ {PACK}
        for out in first second; do kernpack pack k.so --level fast -o $out.kpk; done"
    );
    sandbox.bash(&script).exits(0);
    for out in ["first", "second", "third"] {
        assert!(
            read_all(&sandbox, out) == read_all(&sandbox, "plain"),
            "{out}"
        );
    }
    assert!(sandbox.read("first.kpk") == sandbox.read("second.kpk"));
    assert!(!sandbox.files("named").is_empty() && !sandbox.files("users/kernpack").is_empty());
}
