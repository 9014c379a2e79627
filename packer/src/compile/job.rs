//! One run of a compiler.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use kernpack_core::text::printable;
use kernpack_core::{Context, Error, ErrorKind, Result, error, tree};
use kernpack_formats::Digest;
use kernpack_formats::target::Sm;

use super::arch::Wanted;
use super::compiler::Compiler;
use super::headers::{self, Listings};
use super::source::CudaSource;
use super::{depfile, flags};
use kernpack_core::cache::{Cache, CacheKey};

/// The file in which nvcc lists what it has read.
const DEPFILE: &str = "out.d";

/// One source compiled, or one module linked, for one target.
pub(super) struct Job {
    compiler: Compiler,
    pub(super) target: Sm,
    /// All arguments but the files.
    arguments: Vec<String>,
    input: JobInput,
    /// The source, for messages.
    pub(super) source_name: String,
}

enum JobInput {
    Cuda(Box<CudaSource>),
    Ptx { file_name: String, text: Vec<u8> },
    Link(LinkInput),
}

/// What nvlink links.
pub(super) struct LinkInput {
    /// Relocatable code, with the name of a file to put it in.
    pub(super) fatbins: Vec<(String, Vec<u8>)>,
    pub(super) libraries: Vec<PathBuf>,
}

/// What a job made.
pub(super) struct Product {
    /// A fatbin from nvcc, or a cubin from ptxas or nvlink.
    pub(super) bytes: Vec<u8>,
    /// What the compiler printed.
    pub(super) messages: String,
    /// Every file that the compiler read.
    pub(super) files_read: Vec<PathBuf>,
}

/// What is known of files and folders, so that a header which many jobs include is read once.
#[derive(Default)]
pub(super) struct KnownFiles {
    digests: HashMap<PathBuf, Option<Digest>>,
    listings: Listings,
}

impl Job {
    /// A job that makes a fatbin, which is the only output of nvcc that can hold a cubin, PTX, and
    /// the options for compiling that PTX. `output` is the flag that asks for it.
    pub(super) fn nvcc(
        (compiler, target): (Compiler, Sm),
        output: &str,
        wanted: Wanted,
        source: &CudaSource,
    ) -> Self {
        let ptx = target.virtual_name();
        let gencode = |code: &str| format!("-gencode=arch={ptx},code={code}");
        let mut arguments = vec![output.to_owned()];
        arguments.extend(wanted.cubin.then(|| gencode(&target.to_string())));
        arguments.extend(wanted.ptx.then(|| gencode(&ptx)));
        if compiler.takes_seed {
            arguments.extend(source.flags_for_stable_symbols());
        }
        arguments.extend_from_slice(&source.flags);
        Self {
            compiler,
            target,
            arguments,
            source_name: source.path.display().to_string(),
            input: JobInput::Cuda(Box::new(source.clone())),
        }
    }

    /// A job that makes a cubin of PTX `text`, which is from the file `name`.
    pub(super) fn ptxas<'a>(
        (compiler, target): (Compiler, Sm),
        name: &str,
        text: Vec<u8>,
        options: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut arguments = vec![format!("-arch={target}")];
        arguments.extend(options.map(str::to_owned));
        // ptxas gets a copy, whose name its messages show.
        let file_name = tree::file_name(name);
        let stem = file_name.strip_suffix(".ptx").unwrap_or(file_name);
        Self {
            compiler,
            target,
            arguments,
            source_name: name.to_owned(),
            input: JobInput::Ptx {
                file_name: format!("{stem}.ptx"),
                text,
            },
        }
    }

    /// A job that makes one cubin of the relocatable code of `module`.
    pub(super) fn nvlink(
        (compiler, target): (Compiler, Sm),
        module: &str,
        flags: Vec<String>,
        input: LinkInput,
    ) -> Self {
        Self {
            compiler,
            target,
            arguments: [vec![format!("--arch={target}")], flags].concat(),
            source_name: format!("module `{module}`"),
            input: JobInput::Link(input),
        }
    }

    /// A guess at how long it takes, in no unit.
    pub(super) fn weight(&self) -> u64 {
        match &self.input {
            JobInput::Cuda(source) => source.len(),
            JobInput::Ptx { text, .. } => text.len() as u64,
            JobInput::Link(input) => input
                .fatbins
                .iter()
                .map(|(_, bytes)| bytes.len() as u64)
                .sum(),
        }
    }

    /// Stands for all that decides the product, except the contents of the files that the compiler reads.
    fn key(&self) -> CacheKey {
        let command = (self.compiler.identity, &self.arguments);
        match &self.input {
            JobInput::Cuda(source) => CacheKey::of((command, source.key())),
            JobInput::Ptx { file_name, text } => {
                CacheKey::of((command, file_name, Digest::of(text)))
            }
            JobInput::Link(LinkInput { fatbins, libraries }) => {
                let digests = Vec::from_iter(fatbins.iter().map(|(_, bytes)| Digest::of(bytes)));
                CacheKey::of((command, digests, libraries))
            }
        }
    }

    /// The other files that the includes of a source could find.
    fn namesakes(&self, files_read: &[PathBuf], listings: &mut Listings) -> BTreeSet<PathBuf> {
        match &self.input {
            JobInput::Cuda(source) => {
                headers::namesakes(files_read, &source.search_folders, listings)
            }
            _ => BTreeSet::new(),
        }
    }

    /// The product of an earlier run, if the compiler would read the same files with the same contents.
    pub(super) fn cached(&self, cache: &Cache, files: &mut KnownFiles) -> Option<Product> {
        let mut fields = cache.get(&self.key())?.into_iter();
        let mut product = Product {
            bytes: fields.next()?,
            messages: String::from_utf8(fields.next()?).ok()?,
            files_read: Vec::new(),
        };
        let earlier_namesakes = fields.next()?;
        while let Some((path, earlier)) = fields.next().zip(fields.next()) {
            let path = PathBuf::from(String::from_utf8(path).ok()?);
            let current = (files.digests.entry(path.clone())).or_insert_with(|| digest_of(&path));
            if earlier != current.as_ref()?.0 {
                return None;
            }
            product.files_read.push(path);
        }
        let namesakes = self.namesakes(&product.files_read, &mut files.listings);
        (earlier_namesakes == CacheKey::of(namesakes).as_bytes()).then_some(product)
    }

    /// Stores a product as [`cached`](Self::cached) reads it, with the digest of each file that was read.
    ///
    /// If a file was saved after the compiler `started`, the compiler may have seen its old text, or
    /// missed it, so nothing is stored.
    fn store(&self, product: &Product, started: SystemTime, cache: &Cache) -> Option<()> {
        let namesakes = self.namesakes(&product.files_read, &mut Listings::default());
        let mut fields = vec![
            product.bytes.clone(),
            product.messages.clone().into(),
            CacheKey::of(&namesakes).as_bytes().into(),
        ];
        for path in &product.files_read {
            fields.extend([path.to_str()?.into(), digest_of(path)?.0.into()]);
        }
        for path in product.files_read.iter().chain(&namesakes) {
            if (started..SystemTime::now()).contains(&last_change(path)?) {
                return None;
            }
        }
        cache.put(&self.key(), &fields);
        Some(())
    }

    /// Runs the compiler, behind the words of a `launcher` such as sccache.
    pub(super) fn run(&self, launcher: &[PathBuf], cache: &Cache) -> Result<Product> {
        let scratch = tempfile::Builder::new().prefix("kernpack").tempdir()?;
        let scratch = scratch.path();
        let mut command = self.command(launcher, scratch)?;
        // This comes last, since sccache takes the word before `-o` for the input of ptxas.
        command.arg("-o").arg(scratch.join("out"));

        let started = SystemTime::now();
        let messages = self.execute(command)?;
        let missing = |what| self.failure(format_args!("wrote no {what}"), &messages);
        let bytes = fs::read(scratch.join("out")).map_err(|_| missing("output"))?;
        let files_read = match &self.input {
            JobInput::Cuda(source) => {
                let text =
                    fs::read(scratch.join(DEPFILE)).map_err(|_| missing("list of headers"))?;
                let mut paths = depfile::parse(&String::from_utf8_lossy(&text));
                // A source in memory is listed both under its name and as its temporary copy.
                paths.retain(|path| {
                    source.text.is_none() || !(path.starts_with(scratch) || *path == source.path)
                });
                let paths = paths.iter().map(|path| source.folder.join(path));
                paths
                    .chain(source.effective.files.iter().cloned())
                    .collect()
            }
            JobInput::Ptx { .. } => flags::options_files(&self.arguments).collect(),
            JobInput::Link(input) => input.libraries.clone(),
        };
        let product = Product {
            bytes,
            messages,
            files_read,
        };
        self.store(&product, started, cache);
        Ok(product)
    }

    /// The command without its output. Inputs that are in memory are written to `scratch`.
    fn command(&self, launcher: &[PathBuf], scratch: &Path) -> Result<Command> {
        // Launchers are for compilers, and sccache refuses a program that it does not know.
        let launcher = launcher
            .iter()
            .filter(|_| !matches!(self.input, JobInput::Link(_)));
        let mut words = launcher.chain([&self.compiler.path]);
        let mut command = Command::new(words.next().unwrap_or(&self.compiler.path));
        command.args(words).args(&self.arguments);
        match &self.input {
            JobInput::Cuda(source) => {
                let path = source.file_for_nvcc(scratch)?;
                command.current_dir(&source.folder).args(["-MD", "-MF"]);
                command.arg(scratch.join(DEPFILE));
                if path.extension().is_none_or(|extension| extension != "cu") {
                    command.args(["-x", "cu"]);
                }
                command.arg(as_operand(&path));
            }
            JobInput::Ptx { file_name, text } => {
                fs::write(scratch.join(file_name), text)?;
                command
                    .current_dir(scratch)
                    .arg(as_operand(file_name.as_ref()));
            }
            JobInput::Link(LinkInput { fatbins, libraries }) => {
                for (file_name, bytes) in fatbins {
                    fs::write(scratch.join(file_name), bytes)?;
                    command.arg(file_name);
                }
                command.current_dir(scratch).args(libraries);
            }
        }
        Ok(command)
    }

    /// Runs the command, and returns what it printed on either stream.
    fn execute(&self, mut command: Command) -> Result<String> {
        // A launcher's server may inherit the streams, and would keep a pipe open for good.
        let mut log = tempfile::tempfile()?;
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let status = command.status();
        let status = status.within(command.get_program().display())?;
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
        let name = printable(&self.source_name);
        let (compiler, target) = (self.compiler.path.display(), self.target);
        let message = format!("{name}: {compiler} {what} for {target}\n{printed}");
        error::new(ErrorKind::Compile, message.trim_end())
    }
}

/// A path that no program takes for a flag or a file of flags.
fn as_operand(path: &Path) -> PathBuf {
    match path.as_os_str().as_encoded_bytes() {
        [b'-' | b'@', ..] => Path::new(".").join(path),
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
    super::compiler::stamp(path)?.1
}

fn digest_of(path: &Path) -> Option<Digest> {
    Some(Digest::of(&fs::read(path).ok()?))
}
