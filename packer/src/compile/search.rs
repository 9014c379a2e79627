//! Where compilers are installed.

use std::collections::HashSet;
use std::env::{self, consts::EXE_SUFFIX};
use std::fs;
use std::path::{self, Path, PathBuf};

use super::tool::Program;
use crate::{Error, Result};

/// The variables that name nvcc itself, and those that name a toolkit's folder.
const COMPILER_VARIABLES: [&str; 2] = ["NVCC", "CUDACXX"];
const FOLDER_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
/// Toolkits to use and no others, split as PATH is.
const TOOLKITS_VARIABLE: &str = "KERNPACK_TOOLKITS";
const LAUNCHER_VARIABLES: [&str; 2] = ["KERNPACK_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"];

/// The variables with which people choose a compiler.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    let all = COMPILER_VARIABLES.into_iter().chain(FOLDER_VARIABLES);
    all.chain([TOOLKITS_VARIABLE])
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

fn paths_in(name: &str) -> Vec<PathBuf> {
    let value = env::var_os(name).unwrap_or_default();
    let paths = env::split_paths(&value).filter(|path| path != Path::new(""));
    paths.collect()
}

/// Every copy of a program, the preferred first. Where toolkits are `named`, only theirs.
pub(super) fn find(program: Program, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let named = or_from_variable(named);
    let mut found = Vec::new();
    for place in &named {
        if [Program::Nvcc, Program::Ptxas].map(|it| in_place(it, place)) == [None, None] {
            let message = "this toolkit has neither nvcc nor ptxas, in itself or in its `bin`";
            return Err(Error::invalid(message).within(place.display()));
        }
        found.extend(in_place(program, place));
    }
    if named.is_empty() {
        let places = usual_places()?;
        found.extend(places.iter().filter_map(|place| in_place(program, place)));
    }
    let mut seen = HashSet::new();
    found.retain(|path| fs::canonicalize(path).is_ok_and(|real| seen.insert(real)));
    Ok(found)
}

fn or_from_variable(toolkits: &[PathBuf]) -> Vec<PathBuf> {
    match toolkits {
        [] => paths_in(TOOLKITS_VARIABLE),
        _ => toolkits.to_vec(),
    }
}

/// The program in a toolkit, which is given as its folder, its `bin` or one of its compilers.
fn in_place(program: Program, place: &Path) -> Option<PathBuf> {
    let name = format!("{program}{EXE_SUFFIX}");
    let paths = if place.is_file() {
        let is_ptxas = place.file_stem().is_some_and(|stem| stem == "ptxas");
        let itself = (is_ptxas == (program == Program::Ptxas)).then(|| place.to_owned());
        let real = fs::canonicalize(place).ok()?;
        vec![itself.unwrap_or_else(|| real.with_file_name(name))]
    } else {
        vec![place.join("bin").join(&name), place.join(name)]
    };
    let path = paths.into_iter().find(|path| path.is_file())?;
    path::absolute(path).ok()
}

fn usual_places() -> Result<Vec<PathBuf>> {
    let mut places = Vec::new();
    for name in COMPILER_VARIABLES {
        if let Some(line) = CompilerLine::in_variable(name) {
            places.push(executable(&line.compiler).map_err(|it| it.within(name))?);
        }
    }
    places.extend(FOLDER_VARIABLES.into_iter().filter_map(variable));
    places.extend(paths_in("PATH"));
    for prefix in environments() {
        places.extend([prefix.clone(), prefix.join("Library")]);
        for pattern in ["lib/python3*/site-packages", "Lib/site-packages"] {
            let folders = matching(&prefix, pattern);
            places.extend(folders.iter().flat_map(|folder| in_wheels(folder)));
        }
    }
    places.extend(paths_in("PYTHONPATH").iter().flat_map(|it| in_wheels(it)));
    places.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    places.extend(matching(Path::new("/usr/local"), "cuda-*"));
    if let Some(programs) = variable("ProgramFiles") {
        places.extend(matching(&programs, "NVIDIA GPU Computing Toolkit/CUDA/v*"));
    }
    Ok(places)
}

/// Where conda and pip install: the environment that we run from, the active ones, the user's.
fn environments() -> Vec<PathBuf> {
    let prefix_of = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    // Under the wheel's command, this is the environment's Python, before links are followed.
    let running = env::args_os().next().map(PathBuf::from);
    let running = running.filter(|path| path.is_absolute());
    let python = which::which("python3").or_else(|_| which::which("python"));
    let prefixes = [
        running.and_then(prefix_of),
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        python.ok().and_then(prefix_of),
        env::home_dir().map(|home| home.join(".local")),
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
    fn in_variable(name: &str) -> Option<Self> {
        variable(name).map(Self::parse)
    }

    fn parse(line: PathBuf) -> Self {
        let Some(text) = line.to_str().filter(|_| !line.exists()) else {
            return Self {
                compiler: line,
                ..Self::default()
            };
        };
        let (programs, flags) = text.split_at(text.find(" -").unwrap_or(text.len()));
        let launched = programs
            .split_once(' ')
            .filter(|it| it.0.ends_with("cache"));
        Self {
            launcher: launched.map(|it| it.0.into()),
            compiler: launched.map_or(programs, |it| it.1).trim().into(),
            flags: flags.split_whitespace().map(str::to_owned).collect(),
        }
    }
}

/// The flags that come with nvcc's name in a variable. Where toolkits are `named`, none.
pub(super) fn nvcc_flags(named: &[PathBuf]) -> Vec<String> {
    let line = COMPILER_VARIABLES
        .into_iter()
        .find_map(CompilerLine::in_variable);
    let line = line.filter(|_| or_from_variable(named).is_empty());
    line.unwrap_or_default().flags
}

/// The program that runs the compilers, and its arguments; empty if there is none.
pub(super) fn launcher() -> Result<Vec<PathBuf>> {
    let own = LAUNCHER_VARIABLES.map(|name| (name, variable(name)));
    let prefixed = COMPILER_VARIABLES.map(|name| {
        (
            name,
            CompilerLine::in_variable(name).and_then(|it| it.launcher),
        )
    });
    let mut all = own.into_iter().chain(prefixed);
    let Some((name, line)) = all.find_map(|(name, line)| Some((name, line?))) else {
        return Ok(Vec::new());
    };
    // CMake writes a command as a list, which our CMake function passes on with tabs.
    let mut words: Vec<PathBuf> = match line.to_str().filter(|_| !line.exists()) {
        Some(list) => list.split([';', '\t']).map(PathBuf::from).collect(),
        None => vec![line],
    };
    words[0] = executable(&words[0]).map_err(|error| error.within(name))?;
    Ok(words)
}

fn executable(name: &Path) -> Result<PathBuf> {
    let found = which::which(name)
        .ok()
        .and_then(|it| path::absolute(it).ok());
    found.ok_or_else(|| Error::invalid(format!("there is no program {name:?}")))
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
        names.iter().for_each(|it| fs::create_dir_all(it).unwrap());
        assert_eq!(matching(&folder, "cuda-*"), names);
    }
}
