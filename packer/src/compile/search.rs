//! Where compilers are installed.

use std::collections::{BTreeSet, HashSet};
use std::env::consts::EXE_SUFFIX;
use std::path::{self, Path, PathBuf};
use std::{fmt, fs};

use kernpack_core::{Context, Result, error};

use super::environment::Environment;

/// The variables that name nvcc itself, and those that name a toolkit's folder.
const COMPILER_VARIABLES: [&str; 2] = ["NVCC", "CUDACXX"];
const FOLDER_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
/// Toolkits to use and no others, split as PATH is.
const TOOLKITS_VARIABLE: &str = "KERNPACK_TOOLKITS";
const LAUNCHER_VARIABLES: [&str; 2] = ["KERNPACK_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"];
/// Where pip installs packages below a prefix. The last is for Debian's own Python.
const SITE_PACKAGES: [&str; 3] = [
    "lib/python3*/site-packages",
    "Lib/site-packages",
    "local/lib/python3*/dist-packages",
];

/// The variables with which people choose a compiler.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    let all = COMPILER_VARIABLES.into_iter().chain(FOLDER_VARIABLES);
    all.chain([TOOLKITS_VARIABLE])
}

/// The two programs of a CUDA toolkit that kernpack runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CompilerKind {
    Nvcc,
    Ptxas,
}

impl fmt::Display for CompilerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvcc => "nvcc",
            Self::Ptxas => "ptxas",
        })
    }
}

/// Every copy of a program, the preferred first. Where toolkits are `named`, only theirs.
pub(super) fn find(
    program: CompilerKind,
    named: &[PathBuf],
    environment: &Environment,
) -> Result<Vec<PathBuf>> {
    let named = named_toolkits(named, environment);
    let mut found = Vec::new();
    for place in &named {
        if [CompilerKind::Nvcc, CompilerKind::Ptxas].map(|kind| in_place(kind, place))
            == [None, None]
        {
            let message = "this toolkit has neither nvcc nor ptxas, in itself or in its `bin`";
            return Err(error::invalid(message).within(place.display()));
        }
        found.extend(in_place(program, place));
    }
    if named.is_empty() {
        let places = usual_places(environment)?;
        found.extend(places.iter().filter_map(|place| in_place(program, place)));
    }
    let mut seen = HashSet::new();
    found.retain(|path| fs::canonicalize(path).is_ok_and(|real| seen.insert(real)));
    Ok(found)
}

/// The toolkits that the caller has named, or else those that the environment names.
fn named_toolkits(toolkits: &[PathBuf], environment: &Environment) -> Vec<PathBuf> {
    match toolkits {
        [] => environment.paths(TOOLKITS_VARIABLE),
        _ => toolkits.to_vec(),
    }
}

/// The program in a toolkit, which is given as its folder, its `bin` or one of its compilers.
fn in_place(program: CompilerKind, place: &Path) -> Option<PathBuf> {
    let name = format!("{program}{EXE_SUFFIX}");
    let paths = if place.is_file() {
        let is_ptxas = place
            .file_stem()
            .is_some_and(|stem| stem.to_string_lossy().starts_with("ptxas"));
        let itself = (is_ptxas == (program == CompilerKind::Ptxas)).then(|| place.to_owned());
        let real = fs::canonicalize(place).ok()?;
        vec![itself.unwrap_or_else(|| real.with_file_name(name))]
    } else {
        vec![place.join("bin").join(&name), place.join(name)]
    };
    let path = paths.into_iter().find(|path| path.is_file())?;
    path::absolute(path).ok()
}

/// Everywhere that a toolkit may be, the most explicit choice first.
fn usual_places(environment: &Environment) -> Result<Vec<PathBuf>> {
    let mut places = Vec::new();
    for name in COMPILER_VARIABLES {
        if let Some(line) = CompilerLine::in_variable(name, environment) {
            places.push(executable(&line.compiler, environment).within(name)?);
        }
    }
    for name in FOLDER_VARIABLES {
        places.extend(environment.path(name));
    }
    places.extend(environment.paths("PATH"));
    let mut site_packages = Vec::new();
    for prefix in python_prefixes(environment) {
        places.extend([prefix.clone(), prefix.join("Library")]);
        for pattern in SITE_PACKAGES {
            let folders = matching(&prefix, pattern);
            places.extend(folders.iter().flat_map(|folder| in_wheels(folder)));
            site_packages.extend(folders);
        }
    }
    for folder in environment.paths("PYTHONPATH") {
        places.extend(in_wheels(&folder));
        site_packages.push(folder);
    }
    places.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    places.extend(matching(Path::new("/usr/local"), "cuda-*"));
    if let Some(programs) = environment.path("ProgramFiles") {
        places.extend(matching(&programs, "NVIDIA GPU Computing Toolkit/CUDA/v*"));
    }
    // Triton ships no toolkit, but a ptxas, and a newer one for Blackwell.
    for folder in site_packages {
        let programs = matching(&folder, "triton/backends/nvidia/bin/ptxas*");
        places.extend(BTreeSet::from_iter(programs));
    }
    Ok(places)
}

/// Where conda and pip install: the environment that we run from, the active ones, the user's.
fn python_prefixes(environment: &Environment) -> Vec<PathBuf> {
    let prefix_of = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    // When the command comes from our wheel, the program is the Python of the wheel's environment.
    let running =
        (environment.program.as_ref()).and_then(|name| executable(name, environment).ok());
    let on_path = |name| environment.which(name, Path::new("."));
    let python = on_path("python3").or_else(|| on_path("python"));
    let prefixes = [
        running.and_then(prefix_of),
        environment.path("VIRTUAL_ENV"),
        environment.path("CONDA_PREFIX"),
        python.and_then(prefix_of),
        environment.home.as_ref().map(|home| home.join(".local")),
    ];
    prefixes.into_iter().flatten().collect()
}

/// NVIDIA's wheels use `nvidia/cu13` since CUDA 13, and `nvidia/cuda_nvcc` before.
fn in_wheels(site_packages: &Path) -> Vec<PathBuf> {
    let mut folders = matching(site_packages, "nvidia/cu[0-9]*");
    folders.push(site_packages.join("nvidia/cuda_nvcc"));
    folders
}

/// The paths in `folder` that match, the highest version first.
fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let paths = glob::glob(&format!("{folder}/{pattern}"));
    let mut paths: Vec<PathBuf> = paths.into_iter().flatten().flatten().collect();
    paths.sort_by_cached_key(|path| {
        let text = path.to_string_lossy();
        let numbers = text.split(|c: char| !c.is_ascii_digit());
        std::cmp::Reverse(numbers.flat_map(str::parse).collect::<Vec<u64>>())
    });
    paths
}

/// What people write in `NVCC` and `CUDACXX`: `nvcc`, `sccache nvcc`, `nvcc -std=c++17`.
#[derive(Debug, Default, PartialEq, Eq)]
struct CompilerLine {
    launcher: Option<PathBuf>,
    compiler: PathBuf,
    flags: Vec<String>,
}

impl CompilerLine {
    fn in_variable(name: &str, environment: &Environment) -> Option<Self> {
        environment.path(name).map(Self::parse)
    }

    fn parse(line: PathBuf) -> Self {
        let Some(text) = line.to_str().filter(|_| !line.exists()) else {
            return Self {
                compiler: line,
                ..Self::default()
            };
        };
        let (programs, flags) = text.split_at(text.find(" -").unwrap_or(text.len()));
        let (launcher, compiler) = match programs.split_once(' ') {
            Some((launcher, compiler)) if launcher.ends_with("cache") => (Some(launcher), compiler),
            _ => (None, programs),
        };
        Self {
            launcher: launcher.map(PathBuf::from),
            compiler: compiler.trim().into(),
            flags: flags.split_whitespace().map(str::to_owned).collect(),
        }
    }
}

/// The flags that come with nvcc's name in a variable. Where toolkits are `named`, none.
pub(super) fn nvcc_flags(named: &[PathBuf], environment: &Environment) -> Vec<String> {
    let line = COMPILER_VARIABLES
        .into_iter()
        .find_map(|name| CompilerLine::in_variable(name, environment));
    let line = line.filter(|_| named_toolkits(named, environment).is_empty());
    line.unwrap_or_default().flags
}

/// The program that runs the compilers, and its arguments; empty if there is none.
pub(super) fn launcher(environment: &Environment) -> Result<Vec<PathBuf>> {
    let own = LAUNCHER_VARIABLES.map(|name| (name, environment.path(name)));
    let before_compiler = |name| CompilerLine::in_variable(name, environment)?.launcher;
    let prefixed = COMPILER_VARIABLES.map(|name| (name, before_compiler(name)));
    let mut all = own.into_iter().chain(prefixed);
    let Some((name, line)) = all.find_map(|(name, line)| Some((name, line?))) else {
        return Ok(Vec::new());
    };
    // CMake writes a command as a list, which our CMake function passes on with tabs.
    let mut words: Vec<PathBuf> = match line.to_str().filter(|_| !line.exists()) {
        Some(list) => list.split([';', '\t']).map(PathBuf::from).collect(),
        None => vec![line],
    };
    words[0] = executable(&words[0], environment).within(name)?;
    Ok(words)
}

fn executable(name: &Path, environment: &Environment) -> Result<PathBuf> {
    let found = environment
        .which(name, Path::new("."))
        .and_then(|found| path::absolute(found).ok());
    found.ok_or_else(|| error::invalid(format!("there is no program {name:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_may_hold_a_launcher_and_flags() {
        let line = CompilerLine::parse("sccache /my cuda/nvcc -std=c++17 -O3".into());
        let expected = CompilerLine {
            launcher: Some("sccache".into()),
            compiler: "/my cuda/nvcc".into(),
            flags: vec!["-std=c++17".into(), "-O3".into()],
        };
        assert_eq!(line, expected);
    }

    #[test]
    fn installed_versions_are_ordered_by_number() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("[opt]");
        let names = ["cuda-12.10", "cuda-12.9", "cuda-9.2"].map(|name| folder.join(name));
        names
            .iter()
            .for_each(|name| fs::create_dir_all(name).unwrap());
        assert_eq!(matching(&folder, "cuda-*"), names);
    }
}
