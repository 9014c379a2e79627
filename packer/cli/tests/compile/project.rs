//! A folder with sources, in which the command runs with a bare environment.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub(crate) const KERNEL: &str = "extern \"C\" __global__ void k(int* p) { *p = VALUE; }\n";

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The folder of something that `tests/fetch` knows.
pub(crate) fn fetch(name: &str) -> PathBuf {
    let output = Command::new(repository().join("tests/fetch"))
        .arg(name)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

pub(crate) fn cuda13() -> PathBuf {
    fetch("cuda13").join("nvidia/cu13")
}

pub(crate) struct Project {
    /// Has a blank and an accent in its name.
    pub(crate) root: TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Project {
    pub(crate) fn new() -> Self {
        let root = tempfile::Builder::new()
            .prefix("café au lait")
            .tempdir()
            .unwrap();
        let variables = vec![
            ("HOME", root.path().into()),
            ("PATH", "/usr/bin:/bin".into()),
        ];
        Self { root, variables }
    }

    /// With CUDA 13's compilers behind scripts that log each call.
    pub(crate) fn with_cuda13() -> Self {
        let project = Self::new();
        for name in ["nvcc", "ptxas"] {
            let real = cuda13().join("bin").join(name);
            project.script(
                &format!("tool kit/bin/{name}"),
                &format!("exec '{}' \"$@\"", real.display()),
            );
        }
        let toolkit = project.path("tool kit");
        project.env("KERNPACK_TOOLKITS", toolkit)
    }

    pub(crate) fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub(crate) fn copy(&self, fixture: &str, name: &str) -> &Self {
        self.write(
            name,
            fs::read(repository().join("fixtures").join(fixture)).unwrap(),
        )
    }

    /// Writes a program that logs its arguments for [`Self::calls`], then runs `body`.
    pub(crate) fn script(&self, name: &str, body: &str) -> &Self {
        let log = self.path("calls");
        self.write(
            "script",
            format!("#!/bin/sh\necho \"$*\" >>'{}'\n{body}\n", log.display()),
        );
        // A file that this process wrote could be open in another test's child, and so not run.
        let mut install = Command::new("install");
        install
            .args(["-D", "script", name])
            .current_dir(self.root.path());
        assert!(install.status().unwrap().success());
        self
    }

    /// The scripts' calls since the last look.
    pub(crate) fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.path("calls")).unwrap_or_default();
        self.write("calls", "");
        log.lines().map(str::to_owned).collect()
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root.path())
            .env_clear()
            .envs(self.variables.clone());
        command
    }

    /// Runs the command, checks its exit status, and returns its stderr.
    #[track_caller]
    pub(crate) fn run(&self, status: i32, arguments: &[&str]) -> String {
        let output = self
            .command(env!("CARGO_BIN_EXE_kernpack"))
            .args(arguments)
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            output.status.code(),
            Some(status),
            "{arguments:?}\n{stderr}"
        );
        stderr
    }

    /// Packs into `out.kpk`.
    #[track_caller]
    pub(crate) fn pack(&self, status: i32, arguments: &[&str]) -> String {
        self.run(status, &[&["pack", "-o", "out.kpk"], arguments].concat())
    }

    pub(crate) fn output(&self) -> kernpack::Pack {
        kernpack::Pack::from_bytes(fs::read(self.path("out.kpk")).unwrap()).unwrap()
    }

    /// The images of a module of `out.kpk`, as `sm_80 cubin, compute_80 PTX`.
    pub(crate) fn images(&self, module: &str) -> String {
        let images = self.output().images(module).unwrap();
        images
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}
