//! The compilers of this machine, and which one builds a target.

use std::cell::OnceCell;
use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use kernpack_core::{Context, Error, ErrorKind, Result, error};
use kernpack_formats::gpus::{DriverVersion, nvidia};
use kernpack_formats::target::{Sm, Suffix};
use kernpack_formats::{Version, version};

use super::search::CompilerKind;
use kernpack_core::cache::{Cache, CacheKey};

/// A compiler that has said what it is.
#[derive(Clone, Debug)]
pub(super) struct Compiler {
    pub(super) path: PathBuf,
    /// Changes when the compiler does.
    pub(super) identity: CacheKey,
    /// It has `-frandom-seed`, and so can make symbols that do not depend on the build folder.
    pub(super) takes_seed: bool,
    version: Version,
    /// The targets that it builds, sorted.
    targets: Vec<Sm>,
}

impl Compiler {
    /// Asks a compiler for its version and targets, unless the cache knows these files.
    fn probe(path: &Path, cache: &Cache) -> Result<Self> {
        let real = fs::canonicalize(path)?;
        // nvcc runs these two programs, and they make the code.
        let [ptxas, cicc] = ["ptxas", "../nvvm/bin/cicc"]
            .map(|part| real.with_file_name(format!("{part}{EXE_SUFFIX}")));
        let stamps = [&ptxas, &cicc, &real].map(|part| stamp(part));
        // A script stays the same when the toolkit that it starts is replaced.
        let script_version = is_script(&real).then(|| ask(path, "--version"));
        let key = CacheKey::of((path, stamps, script_version.transpose()?));
        let answers = match cache.get(&key) {
            Some(answers) => answers,
            None => {
                let answers = vec![ask(path, "--help")?, ask(path, "--version")?];
                cache.put(&key, &answers);
                answers
            }
        };
        let answer =
            |position| String::from_utf8_lossy(answers.get(position).map_or(&[], Vec::as_slice));
        let (help, about) = (answer(0), answer(1));
        let release = about.split_once("release ");
        let version = release.and_then(|(_, rest)| version::parse(rest.split(',').next()?));
        // The help lists the allowed values of `-arch`, each in single quotes.
        let quoted = help.split('\'').filter(|word| word.starts_with("sm_"));
        let mut targets: Vec<Sm> = quoted.flat_map(Sm::parse).collect();
        targets.sort_unstable();
        targets.dedup();
        // pip upgrades the parts of a toolkit one by one, which nvcc's version does not show.
        let sizes = stamps.map(|stamp| stamp.map(|(size, _)| size));
        Ok(Self {
            path: path.to_owned(),
            identity: CacheKey::of((path, &about, sizes)),
            takes_seed: help.contains("--frandom-seed"),
            version: version
                .filter(|_| !targets.is_empty())
                .ok_or_else(|| error::invalid("does not answer as NVIDIA's compiler does"))?,
            targets,
        })
    }

    /// Another program of this compiler's toolkit.
    pub(super) fn companion(&self, path: PathBuf) -> Self {
        Self {
            identity: CacheKey::of((self.identity, &path, stamp(&path))),
            path,
            ..self.clone()
        }
    }

    /// This compiler's name for a target: sm_110 was sm_101 before CUDA 13.
    fn spelling(&self, sm: Sm) -> Option<Sm> {
        let mut targets = self.targets.iter().copied();
        targets.find(|own| (own.capability(), own.suffix) == (sm.capability(), sm.suffix))
    }

    fn newest_ptx(&self) -> Option<Version> {
        DriverVersion::of_cuda(self.version).newest_ptx()
    }
}

/// A file's length and time, which tell one installed program from the next.
pub(super) fn stamp(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let file = fs::metadata(path).ok()?;
    Some((file.len(), file.modified().ok()))
}

fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"#!"
}

/// What a program prints when it is run with one flag.
fn ask(program: &Path, flag: &str) -> Result<Vec<u8>> {
    let output = Command::new(program).arg(flag).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let message = format!("`{flag}` ended with {}: {}", output.status, said.trim());
        return Err(error::invalid(message));
    }
    Ok(output.stdout)
}

/// The installed copies of one compiler, in order of preference. Each is probed when it is first needed.
pub(super) struct Compilers<'a> {
    kind: CompilerKind,
    cache: &'a Cache,
    found: Vec<(PathBuf, OnceCell<Result<Compiler>>)>,
}

impl<'a> Compilers<'a> {
    pub(super) fn new(kind: CompilerKind, paths: Vec<PathBuf>, cache: &'a Cache) -> Result<Self> {
        if paths.is_empty() {
            let searched = "in KERNPACK_TOOLKITS or `--toolkit`, or else in NVCC, CUDA_HOME, CUDA_PATH, PATH, \
                            conda's and pip's folders and /usr/local/cuda";
            let message = format!(
                "found no {kind} {searched}\n\
                 help: install a CUDA toolkit, as with `pip install \"cuda-toolkit[nvcc,cccl]\"`; it needs no GPU"
            );
            return Err(error::new(ErrorKind::NoCompiler, message));
        }
        let found = paths.into_iter().map(|path| (path, OnceCell::new()));
        Ok(Self {
            kind,
            cache,
            found: found.collect(),
        })
    }

    /// The compilers in order. One that does not run is an error, since taking the next in its place
    /// would change the code unnoticed.
    fn iter(&self) -> impl Iterator<Item = Result<&Compiler>> {
        self.found.iter().map(|(path, compiler)| {
            let probe = || Compiler::probe(path, self.cache).within(path.display());
            compiler.get_or_init(probe).as_ref().map_err(Error::clone)
        })
    }

    /// The targets of the preferred compiler.
    pub(super) fn targets(&self) -> Result<Vec<Sm>> {
        let first = self.iter().next().transpose()?;
        Ok(first.map_or_else(Vec::new, |compiler| compiler.targets.clone()))
    }

    /// The first compiler that builds `sm`, and that compiler's name for the target.
    ///
    /// With `isa`, the compiler must also read PTX of that version.
    pub(super) fn choose(&self, sm: Sm, isa: Option<Version>) -> Result<(Compiler, Sm)> {
        let mut message = format!("no {} here builds {sm}", self.kind);
        if let Some(isa) = isa {
            message += &format!(" from PTX {isa}");
        }
        for compiler in self.iter() {
            let compiler = compiler?;
            let too_old = compiler.newest_ptx().filter(|&newest| Some(newest) < isa);
            let limit = match (compiler.spelling(sm), too_old, compiler.targets.as_slice()) {
                (Some(spelling), None, _) => return Ok((compiler.clone(), spelling)),
                (Some(_), Some(newest), _) => format!("reads PTX up to {newest}"),
                (None, _, [first, .., last]) if !(first..=last).contains(&&sm) => {
                    format!("builds {first} to sm_{}", last.number)
                }
                (None, ..) => format!("lacks {sm}"),
            };
            let (path, version) = (compiler.path.display(), compiler.version);
            message += &format!("\n  {path} (CUDA {version}) {limit}");
        }
        let message = format!("{message}\nhelp: {}", remedy(sm, isa));
        Err(error::new(ErrorKind::Compile, message))
    }
}

/// Names the toolkits that build a target.
fn remedy(sm: Sm, isa: Option<Version>) -> String {
    const HOW: &str =
        "install one and name it with `--toolkit` or KERNPACK_TOOLKITS, beside the others";
    let Some(gpu) = nvidia::find(sm.capability()).and_then(|gpu| gpu.first_driver.cuda()) else {
        return format!(
            "this release of kernpack knows of no toolkit with {sm}; if there is, {HOW}"
        );
    };
    let first = gpu.max(match (sm.suffix, sm.number) {
        (Suffix::Family, _) => Version::new(12, 9),
        (_, 100..) => Version::new(12, 8),
        (Suffix::Arch, _) => Version::new(12, 0),
        (Suffix::Plain, _) => gpu,
    });
    let last = match sm.number {
        ..30 => Some(Version::new(8, 0)),
        30..35 => Some(Version::new(10, 2)),
        35..50 => Some(Version::new(11, 8)),
        50..75 => Some(Version::new(12, 9)),
        75.. => None,
    };
    let for_ptx = isa.and_then(|isa| DriverVersion::first_with_ptx(isa).cuda());
    let first = for_ptx.map_or(first, |for_ptx| for_ptx.max(first));
    match last {
        Some(last) if last < first => {
            format!(
                "CUDA {last} is the last with {sm}, and this PTX is newer; make it with an older compiler"
            )
        }
        Some(last) => format!("CUDA {first} to {last} can; {HOW}"),
        None => format!("CUDA {first} and later can; {HOW}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_names_toolkits_that_build_the_target() {
        for (target, isa, words) in [
            ("sm_35", None, "CUDA 5.0 to 11.8 can"),
            ("sm_70", Some((8, 4)), "CUDA 12.4 to 12.9 can"),
            ("sm_70", Some((9, 0)), "CUDA 12.9 is the last"),
            ("sm_90", None, "CUDA 11.8 and later"),
            ("sm_90a", None, "CUDA 12.0 and later"),
            ("sm_100", None, "CUDA 12.8 and later"),
            ("sm_120f", None, "CUDA 12.9 and later"),
            ("sm_130", None, "this release of kernpack knows of no"),
        ] {
            let isa = isa.map(|(major, minor)| Version::new(major, minor));
            let remedy = remedy(Sm::parse(target).unwrap(), isa);
            assert!(remedy.starts_with(words), "{target}: {remedy}");
        }
    }
}
