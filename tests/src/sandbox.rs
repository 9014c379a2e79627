//! Running the command in a folder of its own.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// An empty folder to run commands in. By default they find no GPU driver.
pub struct Sandbox {
    folder: tempfile::TempDir,
    variables: Vec<(String, OsString)>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        // Nothing can be made below a device, so no test shares a cache with another or with the user.
        (sandbox.env("XDG_CACHE_HOME", "/dev/null")).env("KERNPACK_LIBCUDA", "no-such-driver")
    }
}

impl Sandbox {
    /// A sandbox in which the fake driver poses as these GPUs.
    pub fn with_gpus(gpus: &str) -> Self {
        let sandbox = Self::default().env("KERNPACK_LIBCUDA", kernpack_fake_driver::library());
        let log = sandbox.path("driver.log");
        sandbox
            .env("KERNPACK_FAKE_GPUS", gpus)
            .env("KERNPACK_FAKE_LOG", log)
    }

    /// A sandbox that sees this machine's driver.
    pub fn with_real_driver() -> Self {
        let mut sandbox = Self::default();
        sandbox.variables.clear();
        sandbox
    }

    /// Sets a variable for all commands.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    /// The path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file, and its folders.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// The bytes of a file.
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The text of a file.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The sorted paths of all files below a folder.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path(folder)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            match format!("{folder}/{name}") {
                path if self.path(&path).is_dir() => {
                    files.extend(
                        self.files(&path)
                            .iter()
                            .map(|file| format!("{name}/{file}")),
                    );
                }
                _ => files.push(name),
            }
        }
        files.sort();
        files
    }

    /// A program with the words of `line` as its arguments. `'a b'` is one word, and `@name` stands
    /// for the path of a [fixture](crate::fixture_path).
    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        for (index, part) in line.split('\'').enumerate() {
            let words = if index % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            };
            command.args(words.into_iter().map(|word| match word.split_once('@') {
                Some((before, fixture)) => {
                    format!("{before}{}", crate::fixture_path(fixture).display())
                }
                None => word.to_owned(),
            }));
        }
        clear_cuda_variables(&mut command);
        command
            .current_dir(self.folder.path())
            .envs(self.variables.iter().cloned());
        command
    }

    /// Runs `kernpack` with a [command line](Self::command).
    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(Self::kernpack(), line))
    }

    /// Runs a bash script that stops at its first failure, and in which `kernpack` is the command
    /// under test.
    pub fn bash(&self, script: &str) -> Ran {
        let mut bash = self.command("bash", "-euo pipefail -c");
        bash.arg(format!("kernpack() {{ \"$0\" \"$@\"; }}\n{script}"));
        Ran::of(bash.arg(Self::kernpack()))
    }

    /// As [`run`](Self::run), with at most 1 GiB of address space where that can be set.
    pub fn run_capped(&self, line: &str) -> Ran {
        if !cfg!(target_os = "linux") {
            return self.run(line);
        }
        let mut shell = self.command("sh", r#"-c 'ulimit -v 1048576 && exec "$0" $1'"#);
        shell.arg(Self::kernpack()).arg(line);
        Ran::of(shell.env("RAYON_NUM_THREADS", "2"))
    }

    /// As [`run`](Self::run), for a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.run(line).exits(0)
    }

    /// The command under test: `KERNPACK_BIN`, or the one that was built with the running test.
    pub fn kernpack() -> PathBuf {
        let name = format!("../kernpack-under-test{}", std::env::consts::EXE_SUFFIX);
        let built = || std::env::current_exe().unwrap().with_file_name(name);
        std::env::var_os("KERNPACK_BIN").map_or_else(built, PathBuf::from)
    }

    /// Each image of a file as `MODULE TARGET KIND`.
    #[track_caller]
    pub fn images(&self, file: &str) -> Vec<String> {
        self.ok(&format!("list {file} --json"))
            .rows("/images", &["module", "target", "kind"])
    }
}

pub(crate) fn clear_cuda_variables(command: &mut Command) {
    for name in [
        "FORCE_JIT",
        "FORCE_PTX_JIT",
        "DISABLE_JIT",
        "DISABLE_PTX_JIT",
        "CACHE_DISABLE",
    ] {
        command.env_remove(format!("CUDA_{name}"));
    }
    command.env_remove("CLICOLOR_FORCE");
}

/// A command that has ended.
pub struct Ran {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// Its exit status, unless a signal ended it.
    pub status: Option<i32>,
    command: String,
}

impl Ran {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            status: output.status.code(),
            command: format!("{:?}", command.get_args().collect::<Vec<_>>()),
        }
    }

    #[track_caller]
    fn expect(self, holds: bool, what: &str) -> Self {
        let Self {
            stdout,
            stderr,
            status,
            command,
        } = &self;
        assert!(
            holds,
            "{command} should {what}\nstatus: {status:?}\nstdout:\n{stdout}\nstderr:\n{stderr}"
        );
        self
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let holds = self.status == Some(status);
        self.expect(holds, &format!("exit with {status}"))
    }

    /// Asserts that stdout has this text, whatever the blanks between its words.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let holds = squeeze(&self.stdout).contains(&squeeze(text));
        self.expect(holds, &format!("print {text:?}"))
    }

    /// Asserts that stderr has this text, whatever the blanks between its words.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = squeeze(&self.stderr).contains(&squeeze(text));
        self.expect(holds, &format!("say {text:?}"))
    }

    /// Asserts that neither stream has this text.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.expect(holds, &format!("not mention {text:?}"))
    }

    /// The part of the JSON on stdout that a pointer such as `/images/0` names.
    #[track_caller]
    pub fn json(&self, pointer: &str) -> Value {
        let all: Value = serde_json::from_str(&self.stdout).expect("stdout is JSON");
        let part = all.pointer(pointer).cloned();
        part.unwrap_or_else(|| panic!("no {pointer} in {}", self.stdout))
    }

    /// For each object in an array of that JSON, some of its fields with blanks between them.
    ///
    /// A field may be a path such as `chosen/target`, which is `null` if `chosen` is null. A field
    /// that does not exist fails the test, or two lists with a misspelt field would be equal.
    #[track_caller]
    pub fn rows(&self, pointer: &str, fields: &[&str]) -> Vec<String> {
        let rows = self.json(pointer);
        let rows = rows.as_array().expect("the pointer names an array").iter();
        rows.map(|row| Vec::from_iter(fields.iter().map(|path| field(row, path))).join(" "))
            .collect()
    }
}

fn field(row: &Value, path: &str) -> String {
    let mut value = row;
    for step in path.split('/') {
        if !value.is_null() {
            let next = value.pointer(&format!("/{step}"));
            value = next.unwrap_or_else(|| panic!("no {path} in {row}"));
        }
    }
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
