//! `slim` keeps a tree's records true, even where it is interrupted.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;

use kernpack_tests::archives::{self, compress, conda_paths, decompress, record, tar, tar_member};
use kernpack_tests::{Sandbox, fixture, make};
use serde_json::{Value, json};

const SITE: &str = "lib/python3.12/site-packages";

/// The files of a conda environment with one Python package, which vendors another.
fn environment(library: &[u8], cubins: &[(&str, &[u8])]) -> Vec<(String, Vec<u8>)> {
    let inner = record(&[("libv.so", library)]);
    let mut in_site = vec![
        ("p/lib.so", library),
        ("p/vendor/libv.so", library),
        ("p/vendor/v-1.dist-info/RECORD", inner.as_bytes()),
    ];
    in_site.extend(cubins);
    let outer = record(&[&in_site[..], &[("../../../bin/tool", library)]].concat())
        + "p-1.dist-info/RECORD,,\n";
    in_site.push(("p-1.dist-info/RECORD", outer.as_bytes()));

    let mut files = Vec::from_iter(
        in_site
            .iter()
            .map(|&(name, bytes)| (format!("{SITE}/{name}"), bytes.to_vec())),
    );
    files.push(("bin/tool".to_owned(), library.to_vec()));
    let listed = Vec::from_iter(files.iter().map(|(name, bytes)| (&**name, &**bytes)));
    let names = Vec::from_iter(listed.iter().map(|&(name, _)| name));
    let meta = json!({"files": names, "paths_data": conda_paths(&listed)});
    files.push((
        "conda-meta/p-1-0.json".to_owned(),
        format!("{meta:#}\n").into(),
    ));
    files
}

/// An environment, and what `slim --gpus A100` must make of it.
fn before_and_after() -> [Vec<(String, Vec<u8>)>; 2] {
    let sandbox = Sandbox::default();
    let [sm_80, sm_90, sm_120] =
        ["80", "90", "120"].map(|sm| fixture(&format!("images/saxpy.sm_{sm}.cubin")));
    let cubins = [
        ("p/a.sm_80.cubin", &sm_80[..]),
        ("p/a.sm_90.cubin", &sm_90),
        ("p/b.sm_120.cubin", &sm_120),
        ("p/b.sm_90.cubin", &sm_90),
    ];
    cubins
        .iter()
        .for_each(|(name, bytes)| sandbox.write(name, bytes));
    sandbox.ok("slim p -o slim --gpus A100");
    sandbox.ok("slim @containers/libsaxpy_rdc.so -o k.so --gpus A100");
    let left = [
        cubins[0],
        ("p/b.sm_120.cubin", &sandbox.read("slim/b.sm_120.cubin")),
    ];
    [
        environment(&fixture("containers/libsaxpy_rdc.so"), &cubins),
        environment(&sandbox.read("k.so"), &left),
    ]
}

pub(crate) fn write_all(sandbox: &Sandbox, folder: &str, files: &[(String, Vec<u8>)]) {
    files
        .iter()
        .for_each(|(name, bytes)| sandbox.write(&format!("{folder}/{name}"), bytes));
}

pub(crate) fn read_all(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let files = sandbox.files(folder).into_iter();
    files
        .map(|name| (name.clone(), sandbox.read(&format!("{folder}/{name}"))))
        .collect()
}

#[test]
fn every_record_of_an_environment_stays_true_in_a_folder_and_in_archives() {
    let ([before, after], sandbox) = (before_and_after(), Sandbox::default());
    write_all(&sandbox, "opt/env", &before);
    sandbox.ok("slim opt -o out --gpus A100");
    assert!(read_all(&sandbox, "out/env") == BTreeMap::from_iter(after.clone()));

    // In the image, the records are in another layer than most of the files that they list.
    let layers = |files: &[(String, Vec<u8>)]| {
        let (records, others): (Vec<_>, Vec<_>) = files
            .iter()
            .cloned()
            .partition(|(name, _)| name.contains("RECORD") || name.ends_with(".json"));
        [archives::saved(&records), archives::saved(&others)]
    };
    let image = archives::image("gz", &layers(&before));
    write_all(&sandbox, "layout", &image);
    sandbox.write("image.tar", archives::saved(&image));
    sandbox.write("env.tar", archives::saved(&before));
    for input in ["layout", "image.tar", "env.tar"] {
        sandbox.ok(&format!("slim {input} --in-place --gpus A100"));
    }
    assert!(sandbox.read("env.tar") == archives::saved(&after));
    for image in [
        Vec::from_iter(read_all(&sandbox, "layout")),
        archives::untar(&sandbox.read("image.tar")),
    ] {
        assert!(archives::checked_layers("gz", &image) == layers(&after));
    }
}

#[test]
fn a_conda_package_lists_the_new_hash_for_a_library_and_for_the_links_to_it() {
    let (sandbox, old) = (Sandbox::default(), fixture("containers/libsaxpy_rdc.so"));
    let paths = |library: &[u8]| {
        conda_paths(&[
            ("lib/libk.so.1", library),
            ("lib/libk.so", library),
            ("lib64/libk.so", library),
            ("README", b"text"),
        ])
    };
    let files = tar(&[
        ("lib/libk.so.1", &old),
        ("lib/libk.so -> libk.so.1", b""),
        ("lib64 -> lib", b""),
        ("README", b"text"),
    ]);
    sandbox.write(
        "k.conda",
        archives::conda(
            &tar(&[("info/paths.json", paths(&old).to_string().as_bytes())]),
            &files,
        ),
    );
    sandbox.ok("slim k.conda -o out.conda --gpus A100");

    let layer = |name| decompress("zst", &make::unzip(&sandbox.read("out.conda"), name).0);
    let new = tar_member(&layer("pkg-k-1-0.tar.zst"), "lib/libk.so.1");
    let listed: Value =
        serde_json::from_slice(&tar_member(&layer("info-k-1-0.tar.zst"), "info/paths.json"))
            .unwrap();
    assert!(new != old);
    assert_eq!(listed, paths(&new));
}

#[test]
fn the_checksums_of_dpkg_stay_true_and_a_compressed_library_stays_compressed() {
    let (sandbox, library) = (Sandbox::default(), fixture("containers/libsaxpy_rdc.so"));
    sandbox.write("root/usr/lib/libk.so", &library);
    sandbox.write("root/usr/lib/libk.so.xz", compress("xz", &library));
    sandbox.write("root/var/lib/dpkg/info/k.md5sums", "");
    let script = "cd root; md5sum usr/lib/* > var/lib/dpkg/info/k.md5sums
        kernpack slim . --in-place --gpus A100; md5sum --check var/lib/dpkg/info/k.md5sums";
    sandbox.bash(script).exits(0);
    let new = sandbox.read("root/usr/lib/libk.so");
    assert!(new != library && decompress("xz", &sandbox.read("root/usr/lib/libk.so.xz")) == new);
}

/// Sends the process a signal before its Nth call of some functions, and gives that time to act.
const INTERRUPTER: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
static void count(void) {
    static int calls;
    if (++calls == atoi(getenv("CALL"))) { kill(getpid(), atoi(getenv("SIGNAL"))); sleep(20); }
}
#define NEXT(name) ((int (*)())dlsym(RTLD_NEXT, #name))
#ifdef AT_CHANGES
int rename(const char *from, const char *to) { count(); return NEXT(rename)(from, to); }
int unlink(const char *path) { count(); return NEXT(unlink)(path); }
#else
int lchown(const char *path, uid_t user, gid_t group) { count(); return NEXT(lchown)(path, user, group); }
#endif
"#;

/// Runs `slim`, and returns the signal that ended it, unless it made fewer calls than that.
pub(crate) fn interrupted(
    sandbox: &Sandbox,
    arguments: &str,
    signal: i32,
    call: usize,
) -> Option<i32> {
    let mut command = sandbox.command("env", "--default-signal");
    command.args([
        format!("LD_PRELOAD={}", sandbox.path("interrupter.so").display()),
        format!("SIGNAL={signal}"),
        format!("CALL={call}"),
    ]);
    let ran = command
        .arg(Sandbox::kernpack())
        .args(["slim", "--gpus=A100"])
        .args(arguments.split(' '))
        .output();
    ran.unwrap().status.signal()
}

pub(crate) fn with_interrupter(flag: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("interrupter.c", INTERRUPTER);
    sandbox
        .bash(&format!(
            "cc -std=gnu11 -shared -fPIC {flag} interrupter.c -o interrupter.so -ldl"
        ))
        .exits(0);
    sandbox
}

#[test]
fn after_a_kill_at_any_step_every_file_is_whole_and_a_second_run_finishes() {
    const SIGKILL: i32 = 9;
    let ([before, after], sandbox) = (before_and_after(), with_interrupter("-DAT_CHANGES"));
    let kills = (1..).take_while(|&call| {
        let folder = format!("env{call}");
        write_all(&sandbox, &folder, &before);
        let was_killed =
            interrupted(&sandbox, &format!("{folder} --in-place"), SIGKILL, call) == Some(SIGKILL);
        for file in read_all(&sandbox, &folder) {
            assert!(
                before.contains(&file)
                    || after.contains(&file)
                    || file.0.contains(".kernpack-draft-"),
                "{}",
                file.0
            );
        }
        sandbox.ok(&format!("slim {folder} --in-place --gpus A100"));
        assert!(
            read_all(&sandbox, &folder) == BTreeMap::from_iter(after.clone()),
            "killed at {call}"
        );
        was_killed
    });
    // Three records, three libraries and three loose images change.
    assert_eq!(kills.count(), 9);
}

#[test]
fn ctrl_c_leaves_no_draft_behind() {
    const SIGINT: i32 = 2;
    let ([before, _], sandbox) = (before_and_after(), with_interrupter(""));
    write_all(&sandbox, "env", &before);
    let files = sandbox.files(".");
    for (arguments, call) in [
        ("env -o out", 3),
        ("env/bin/tool -o out", 1),
        ("env --in-place", 1),
    ] {
        assert_eq!(interrupted(&sandbox, arguments, SIGINT, call), Some(SIGINT));
        assert_eq!(sandbox.files("."), files, "{arguments}");
        sandbox
            .bash("! find . -name '.kernpack*' | grep .")
            .exits(0);
    }
}
