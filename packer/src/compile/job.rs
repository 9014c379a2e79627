//! One run of a compiler.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs};

use kernpack_formats::Digest;
use kernpack_formats::target::Sm;
use serde::{Deserialize, Serialize};

use super::arch::Forms;
use super::cache::{Cache, Key};
use super::tool::{Tool, stamp};
use super::{depfile, flags};
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

/// One source, compiled for one target.
pub(super) struct Job {
    tool: Tool,
    target: Sm,
    /// All arguments but the files.
    arguments: Vec<String>,
    source: Source,
    /// The source, for messages.
    pub(super) name: String,
}

enum Source {
    Cuda(Unit),
    Ptx { file_name: String, text: Vec<u8> },
}

/// A `.cu` file, with what all its targets are compiled under.
#[derive(Clone)]
pub(super) struct Unit {
    /// What the path and the flags are relative to.
    folder: PathBuf,
    path: PathBuf,
    flags: Vec<String>,
    flag_files: Vec<PathBuf>,
    /// Changes when the host compiler does, whose macros and headers the device code sees.
    host: String,
}

impl Unit {
    /// `path` is relative to here, and the flags to `folder`.
    pub(super) fn new(path: &Path, folder: &Path, flags: Vec<String>) -> Result<Self> {
        fs::metadata(path).map_err(|error| Error::io(path, error))?;
        flags::check_source(&fs::canonicalize(path)?)
            .and_then(|()| flags::check_source(&path::absolute(path)?))
            .map_err(|error| error.within(path.display()))?;
        let path = match path.strip_prefix(folder) {
            Ok(relative) => relative.to_owned(),
            Err(_) => path::absolute(path)?,
        };
        let folder = path::absolute(Path::new(".").join(folder))?;
        let effective = flags::Effective::of(&flags, &folder)?;
        let host = effective.host_compiler(&folder);
        Ok(Self {
            host: format!("{:?}", host.map(|path| (stamp(&path), path))),
            flag_files: effective.files,
            folder,
            path,
            flags,
        })
    }
}

/// What a job made.
pub(super) struct Product {
    /// A fatbin from nvcc, or a cubin from ptxas.
    pub(super) bytes: Vec<u8>,
    pub(super) record: Record,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// Every file that the compiler read, with its digest; or with none, which nothing matches.
    pub(super) read: Vec<(PathBuf, String)>,
    /// What the compiler printed.
    pub(super) messages: String,
}

impl Job {
    /// A fatbin is the one output in which nvcc gives both forms, and the PTX's options.
    pub(super) fn nvcc((tool, target): (Tool, Sm), forms: Forms, unit: &Unit) -> Self {
        let ptx = target.virtual_name();
        let code = [(forms.cubin, target.to_string()), (forms.ptx, ptx.clone())];
        let code = code.into_iter().filter(|(wanted, _)| *wanted);
        let mut arguments = vec!["-fatbin".to_owned()];
        arguments.extend(code.map(|(_, code)| format!("-gencode=arch={ptx},code={code}")));
        arguments.extend_from_slice(&unit.flags);
        Self {
            tool,
            target,
            arguments,
            name: unit.path.display().to_string(),
            source: Source::Cuda(unit.clone()),
        }
    }

    /// `name` is the file that the text is in.
    pub(super) fn ptxas<'a>(
        (tool, target): (Tool, Sm),
        name: &str,
        text: Vec<u8>,
        options: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut arguments = vec![format!("-arch={target}")];
        arguments.extend(options.map(str::to_owned));
        // ptxas gets a copy, whose name its messages show.
        let file_name = crate::input::names::file_name(name);
        let stem = file_name.strip_suffix(".ptx").unwrap_or(file_name);
        Self {
            tool,
            target,
            arguments,
            name: name.to_owned(),
            source: Source::Ptx {
                file_name: format!("{stem}.ptx"),
                text,
            },
        }
    }

    /// A guess at how long it takes, in no unit.
    pub(super) fn weight(&self) -> u64 {
        match &self.source {
            Source::Cuda(Unit { folder, path, .. }) => {
                fs::metadata(folder.join(path)).map_or(0, |it| it.len())
            }
            Source::Ptx { text, .. } => text.len() as u64,
        }
    }

    /// All that decides the product, but for the files in its [`Record`].
    fn key(&self) -> Key {
        let key = self.arguments.iter().fold(self.tool.identity, Key::with);
        match &self.source {
            Source::Cuda(unit) => {
                let key = key.with(&unit.folder).with(&unit.path).with(&unit.host);
                let values = flags::VARIABLES.map(|name| env::var_os(name).unwrap_or_default());
                values.iter().fold(key, Key::with)
            }
            Source::Ptx { file_name, text } => key.with(file_name).with_bytes(text),
        }
    }

    /// The product of an earlier run, if the files that it read have these `digests` still.
    pub(super) fn cached(
        &self,
        cache: &Cache,
        mut digests: impl FnMut(&Path) -> Option<String>,
    ) -> Option<Product> {
        let (record, bytes) = cache.get::<Record>(&self.key())?;
        let mut read = record.read.iter();
        let is_fresh = read.all(|(path, then)| digests(path).as_ref() == Some(then));
        is_fresh.then_some(Product { bytes, record })
    }

    pub(super) fn run(&self, launcher: &[PathBuf], cache: &Cache) -> Result<Product> {
        let scratch = tempfile::Builder::new().prefix("kernpack").tempdir()?;
        let (output, dependencies) = (scratch.path().join("out"), scratch.path().join("out.d"));
        let mut words = launcher.iter().chain([&self.tool.path]);
        let mut command = Command::new(words.next().unwrap_or(&self.tool.path));
        command.args(words).args(&self.arguments);
        match &self.source {
            Source::Cuda(Unit { folder, path, .. }) => {
                command.current_dir(folder).args(["-MD", "-MF"]);
                command.arg(&dependencies);
                if path.extension().is_none_or(|extension| extension != "cu") {
                    command.args(["-x", "cu"]);
                }
                command.arg(as_operand(path));
            }
            Source::Ptx { file_name, text } => {
                fs::write(scratch.path().join(file_name), text)?;
                command.current_dir(scratch.path());
                command.arg(as_operand(file_name.as_ref()));
            }
        }
        // sccache finds the input of ptxas by its place before these.
        command.arg("-o").arg(&output);

        let started = SystemTime::now();
        let messages = self.execute(command)?;
        let missing = |what| self.failure(format_args!("wrote no {what}"), &messages);
        let bytes = fs::read(output).map_err(|_| missing("output"))?;
        let files: Vec<PathBuf> = match &self.source {
            Source::Cuda(unit) => {
                let text = fs::read(dependencies).map_err(|_| missing("list of headers"))?;
                let paths = depfile::parse(&String::from_utf8_lossy(&text)).into_iter();
                let paths = paths.map(|path| unit.folder.join(path));
                paths.chain(unit.flag_files.iter().cloned()).collect()
            }
            Source::Ptx { .. } => flags::options_files(&self.arguments).collect(),
        };

        let read = files.into_iter().map(|path| {
            let digest = digest_of(&path);
            // The compiler may have seen the old text of a file that was saved while it ran.
            let saved = last_change(&path);
            let is_settled = saved.is_some_and(|at| !(started..SystemTime::now()).contains(&at));
            (path, digest.filter(|_| is_settled).unwrap_or_default())
        });
        let record = Record {
            read: read.collect(),
            messages,
        };
        cache.put(&self.key(), &record, &bytes);
        Ok(Product { bytes, record })
    }

    /// Runs the command, and returns what it printed on either stream.
    fn execute(&self, mut command: Command) -> Result<String> {
        // A launcher's server may inherit the streams, and would keep a pipe open for good.
        let mut log = tempfile::tempfile()?;
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let status = command.status();
        let status = status.map_err(|error| Error::io(command.get_program().as_ref(), error))?;
        let mut printed = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut printed)?;
        let printed = String::from_utf8_lossy(&printed).replace("\r\n", "\n");
        match status.code() {
            Some(0) => Ok(printed),
            Some(_) => Err(self.failure("failed", &printed)),
            None => Err(self.failure(format_args!("ended with {status}"), &printed)),
        }
    }

    fn failure(&self, what: impl std::fmt::Display, printed: &str) -> Error {
        let (name, tool, target) = (printable(&self.name), self.tool.path.display(), self.target);
        let message = format!("{name}: {tool} {what} for {target}\n{printed}");
        Error::new(ErrorKind::Compile, message.trim_end())
    }
}

/// A path that no program takes for a flag or a file of flags.
fn as_operand(path: &Path) -> OsString {
    match path.as_os_str().as_encoded_bytes() {
        [b'-' | b'@', ..] => Path::new(".").join(path).into(),
        _ => path.into(),
    }
}

/// When a file last changed. `mv` and `cp -p` keep the time of modification, but not this one.
#[cfg(unix)]
fn last_change(path: &Path) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let file = fs::metadata(path).ok()?;
    let (seconds, nanos) = (file.ctime().try_into(), file.ctime_nsec().try_into());
    SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds.ok()?, nanos.ok()?))
}

#[cfg(not(unix))]
fn last_change(path: &Path) -> Option<SystemTime> {
    stamp(path)?.1
}

pub(super) fn digest_of(path: &Path) -> Option<String> {
    Some(Digest::of(&fs::read(path).ok()?).to_string())
}
