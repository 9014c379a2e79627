//! When compilers run, and when they do not.

use std::fs;

use kernpack_tests::project::{KERNEL, Project, assert_has};
use kernpack_tests::{Sandbox, cuda13, fetch};

/// The sources that were compiled since this was last called.
fn compiled(project: &Project) -> Vec<String> {
    let calls = project.calls().into_iter();
    let calls = calls.filter(|call| call.contains("arch="));
    let mut sources: Vec<String> = calls
        .map(|call| call.rsplit(' ').nth(2).unwrap().into())
        .collect();
    sources.sort();
    sources
}

#[test]
#[ignore = "needs nvcc"]
fn only_what_changed_is_compiled_again() {
    let project = Project::with_cuda13();
    let only_hopper = "#if __CUDA_ARCH__ == 900\n#include \"hopper.h\"\n#endif\n";
    project
        .write("a.cu", format!("#include \"in c/outer.h\"\n{KERNEL}"))
        .write("b.cu", format!("#define VALUE 1\n{only_hopper}{KERNEL}"))
        .write("in c/outer.h", "#include \"in ner.h\"")
        .write("in c/in ner.h", "#define VALUE 1")
        .write("hopper.h", "")
        .copy("images/saxpy.compute_75.ptx", "c.ptx");
    let pack = || {
        project.pack(
            0,
            &["a.cu", "b.cu", "c.ptx", "--arch=8.0 9.0", "--depfile=out.d"],
        );
        project.output().digest()
    };
    let first = pack();
    assert_eq!(
        compiled(&project),
        ["a.cu", "a.cu", "b.cu", "b.cu", "c.ptx", "c.ptx"]
    );
    let rule = fs::read_to_string(project.path("out.d")).unwrap();
    assert_has(
        &rule,
        &["out.kpk:", "/in\\ c/in\\ ner.h", "/b.cu", "/c.ptx"],
    );

    // Saving the same text again compiles nothing. The compilers here are wrapper scripts, so kernpack
    // still asks each for its version.
    project.write("in c/in ner.h", "#define VALUE 1");
    assert_eq!(pack(), first);
    assert_eq!(project.calls(), ["--version", "--version"]);

    project.write("in c/in ner.h", "#define VALUE 2");
    assert_ne!(pack(), first);
    assert_eq!(compiled(&project), ["a.cu", "a.cu"]);

    project.write("hopper.h", "// changed");
    pack();
    assert_eq!(compiled(&project), ["b.cu"]);
}

#[test]
#[ignore = "needs nvcc"]
fn flags_and_the_compiler_are_part_of_the_key() {
    let project = Project::with_cuda13();
    project.write("k.cu", KERNEL).write("more", "-DVALUE=3");
    let mut digests = Vec::new();
    let mut pack = |project: &Project, flag| {
        project.pack(0, &["k.cu", "--arch=8.0", "--", flag]);
        let digest = project.output().digest();
        assert!(!digests.contains(&digest), "{flag}");
        digests.push(digest);
    };
    pack(&project, "-DVALUE=1");
    pack(&project, "-optf=more");
    pack(project.write("more", "-DVALUE=4"), "-optf=more");
    let project = project.env("NVCC_APPEND_FLAGS", "-lineinfo");
    pack(&project, "-DVALUE=1");
    let older = format!("exec '{}/bin/nvcc' \"$@\"", fetch("cuda12").display());
    pack(project.script("tool kit/bin/nvcc", &older), "-DVALUE=1");

    for value in [5, 6] {
        pack(
            project.write("more", format!("-DVALUE={value}")),
            "-Xcompiler=@more",
        );
    }
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let project = project.env("PATH", path);
    for value in [7, 80] {
        let host = format!("exec /usr/bin/gcc -DVALUE={value} \"$@\"");
        pack(project.script("bin/gcc", &host), "-O3");
    }
}

#[test]
#[ignore = "needs ptxas"]
fn the_option_file_of_ptxas_is_part_of_the_key() {
    let project = Project::with_cuda13();
    project.copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    let [first, second] = ["-O0", "-O3"].map(|option| {
        project.write("more", option);
        project.pack(0, &["saxpy.ptx", "--arch=8.0", "--", "-Xptxas=-optf,more"]);
        project.output().digest()
    });
    assert_ne!(first, second);
}

#[test]
#[ignore = "needs nvcc"]
fn a_script_is_asked_which_toolkit_it_starts() {
    let project = Project::with_cuda13();
    let script = "exec \"$(cat \"$HOME/toolkit\")/bin/nvcc\" \"$@\"";
    project
        .script("tool kit/bin/nvcc", script)
        .write("k.cu", KERNEL);
    for (toolkit, major) in [(fetch("cuda12"), 12), (cuda13(), 13)] {
        project.write("toolkit", toolkit.to_str().unwrap());
        project.pack(0, &["k.cu", "--arch=8.0", "--", "-DVALUE=1"]);
        let image = &project.output().images("k").unwrap()[0];
        assert_eq!(image.version().unwrap().major(), major);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_header_that_is_saved_during_the_run_is_compiled_again() {
    let project = Project::with_cuda13().env("KERNPACK_LAUNCHER", "./edit;new.h");
    project
        // The launcher replaces the header after nvcc has read it. `mv` keeps the older time of
        // `new.h`, so the header's time does not show the change.
        .script(
            "edit",
            "new=$1; shift; \"$@\" && [ ! -e $new ] || mv $new v.h",
        )
        .write("new.h", "#define VALUE 2")
        .write("v.h", "#define VALUE 1")
        .write("k.cu", format!("#include \"v.h\"\n{KERNEL}"));
    let [first, second] = [(); 2].map(|()| {
        project.pack(0, &["k.cu", "--arch=8.0"]);
        project.output().digest()
    });
    assert_ne!(first, second);
}

#[test]
#[ignore = "needs ptxas"]
fn targets_compile_side_by_side() {
    let project = Project::with_cuda13();
    // Each run waits until the other has started.
    let started = project.path("started");
    let wait = format!(
        "touch '{0}'/$$; for _ in $(seq 600); do [ $(ls '{0}' | wc -l) = 2 ] && exec \"$@\"; sleep 0.1; done; exit 1",
        started.display()
    );
    fs::create_dir(started).unwrap();
    project
        .script("wait", &wait)
        .copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    let project = project.env("KERNPACK_LAUNCHER", "./wait");
    project.pack(0, &["saxpy.ptx", "--arch=8.0 9.0", "--jobs=2"]);
}

#[test]
#[ignore = "needs ptxas"]
fn a_cache_that_cannot_be_written_is_a_warning() {
    let project = Project::with_cuda13().env("KERNPACK_CACHE_DIR", "saxpy.ptx/cache");
    project.copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    assert_has(
        &project.pack(0, &["saxpy.ptx", "--arch=8.0"]),
        &["KERNPACK_CACHE_DIR"],
    );
}

#[test]
#[ignore = "needs nvcc and sccache"]
fn sccache_serves_a_second_build() {
    /// Stops the server, which listens in the project's folder.
    struct Server<'a>(&'a Project, &'a std::path::Path);
    impl Drop for Server<'_> {
        fn drop(&mut self) {
            _ = self.0.command(self.1).arg("--stop-server").output();
        }
    }

    let (project, sccache) = (Project::default(), fetch("sccache").join("bin/sccache"));
    let socket = project.path("socket");
    let project = project
        .env("CUDA_HOME", cuda13())
        .env("SCCACHE_SERVER_UDS", socket)
        .env("KERNPACK_CACHE_DIR", "cache")
        .env("KERNPACK_LAUNCHER", &sccache);
    let _server = Server(&project, &sccache);
    project
        .copy("kernels/saxpy.cu", "saxpy.cu")
        .copy("images/poly.compute_75.ptx", "poly.ptx");
    let [first, second] = [(); 2].map(|()| {
        project.pack(0, &["saxpy.cu", "poly.ptx", "--arch=9.0+PTX"]);
        fs::remove_dir_all(project.path("cache")).unwrap();
        project.output().digest()
    });
    assert_eq!(first, second);
    assert_eq!(project.images("saxpy"), "sm_90 cubin, compute_90 PTX");
    let stats = project
        .command(&sccache)
        .args(["--show-stats", "--stats-format=json"])
        .output();
    let stats: serde_json::Value = serde_json::from_slice(&stats.unwrap().stdout).unwrap();
    assert_eq!(stats["stats"]["cache_hits"]["counts"]["PTX"], 1, "{stats}");
}

#[test]
#[ignore = "needs ptxas and make"]
fn compilers_take_as_many_job_slots_as_make_has() {
    // The launcher logs how many runs are under way, after giving the others time to start.
    let project = Project::with_cuda13();
    let (running, log) = (project.path("running"), project.path("log"));
    fs::create_dir(&running).unwrap();
    let count = format!(
        "cd '{}'; touch $$; sleep 2; ls | wc -l >> '{}'; sleep 1; rm $$; cd - >/dev/null; exec \"$@\"",
        running.display(),
        log.display()
    );
    let rule = format!(
        "all:\n\t+'{}' pack saxpy.ptx --arch=$(ARCH) -o k.kpk\n",
        Sandbox::kernpack().display()
    );
    project.script("count", &count).write("Makefile", rule);
    project.copy("images/saxpy.compute_75.ptx", "saxpy.ptx");
    let project = project.env("KERNPACK_LAUNCHER", "./count");

    for (slots, arch) in [(2, "75,80,86"), (3, "87,89,90,100")] {
        fs::write(&log, "").unwrap();
        let mut make = project.command("make");
        make.args([format!("-j{slots}"), format!("ARCH={arch}")]);
        assert!(make.status().unwrap().success());
        let counts = fs::read_to_string(&log).unwrap();
        assert_eq!(counts.lines().max(), Some(&*slots.to_string()));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_new_header_that_hides_another_is_noticed() {
    let project = Project::with_cuda13();
    project
        .write("src/k.cu", format!("#include \"lib/v.h\"\n{KERNEL}"))
        .write("last/lib/v.h", "#define VALUE 1");
    let pack = || {
        project.pack(
            0,
            &[
                "src/k.cu",
                "--arch=8.0",
                "--depfile=out.d",
                "--",
                "-Ifirst",
                "-I",
                "last",
            ],
        );
        (project.output().digest(), compiled(&project).len())
    };
    let (mut digest, _) = pack();
    project
        .write("first/other.h", "")
        .write("src/lib/other.h", "");
    assert_eq!(pack(), (digest.clone(), 0));
    // The folders are prerequisites, so that Make notices the new file too.
    assert_has(
        &fs::read_to_string(project.path("out.d")).unwrap(),
        &["/first:", "/src:"],
    );
    for (value, hiding) in [(2, "first/lib/v.h"), (3, "src/lib/v.h")] {
        project.write(hiding, format!("#define VALUE {value}"));
        assert_ne!(std::mem::replace(&mut digest, pack().0), digest, "{hiding}");
    }
}
