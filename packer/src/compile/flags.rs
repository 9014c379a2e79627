//! What must be known about the flags that people give nvcc.

use std::fs;
use std::path::{self, Path, PathBuf};

use kernpack_core::{Context, Result, error};

use super::environment::Environment;

/// Flags that say what to make or where to put it.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code",
    "-o", "--output-file", "-c", "--compile", "-ptx", "--ptx", "-cubin", "--cubin",
    "-MF", "--dependency-output", "-MMD", "--generate-nonsystem-dependencies-with-compile",
    "-dlink", "--device-link",
];

/// Flags that put nvcc's intermediate files under names that all targets of a source share.
const KEEPING: [&str; 4] = ["-keep", "--keep", "-save-temps", "--save-temps"];

const RELOCATABLE: [&str; 2] = ["-rdc", "--relocatable-device-code"];
const HOST_COMPILER: [&str; 2] = ["-ccbin", "--compiler-bindir"];
const OPTIONS_FILE: [&str; 2] = ["-optf", "--options-file"];
const FOR_HOST: [&str; 2] = ["-Xcompiler", "--compiler-options"];
const FOR_PTXAS: [&str; 2] = ["-Xptxas", "--ptxas-options"];
const FOR_NVLINK: [&str; 2] = ["-Xnvlink", "--nvlink-options"];

/// The variable in which CMake's users name the host compiler.
pub(super) const CMAKE_HOST_VARIABLE: &str = "CUDAHOSTCXX";
/// The variables with folders in which the host compiler looks for headers.
const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE"];

/// The variables that change what nvcc makes. The first two hold flags.
pub(crate) const VARIABLES: [&str; 7] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    CMAKE_HOST_VARIABLE,
    SEARCH_VARIABLES[0],
    SEARCH_VARIABLES[1],
    SEARCH_VARIABLES[2],
];

/// Refuses flags that are given to kernpack and that it cannot pass on to nvcc.
pub(crate) fn check_given(flags: &[String]) -> Result<()> {
    check(flags)?;
    flags
        .iter()
        .try_for_each(|flag| check_for_shell(flag, &['$', '`']))
}

/// Refuses flags that would conflict with those that kernpack gives nvcc.
fn check(flags: &[String]) -> Result<()> {
    // The word after a flag such as `-Xcompiler` is for another program, and may be anything.
    let mut is_passed_on = false;
    for flag in flags {
        let name = flag.split([' ', '=']).next().unwrap_or(flag);
        let refuse = |why| {
            Err(error::invalid(format!(
                "leave out the flag {flag:?}: {why}"
            )))
        };
        if !is_passed_on && ["-dc", "--device-c"].contains(&name) {
            return refuse("write `-rdc=true`, and kernpack links the sources of each module");
        } else if !is_passed_on && RESERVED.contains(&name) {
            return refuse("kernpack chooses the output, and takes the targets from `arch`");
        } else if !is_passed_on && KEEPING.contains(&name) {
            return refuse(
                "the targets compile side by side, and would overwrite each other's files",
            );
        }
        is_passed_on = !is_passed_on && name == flag && passes_on_its_value(name);
    }
    Ok(())
}

fn passes_on_its_value(name: &str) -> bool {
    name.starts_with("-X") || (name.starts_with("--") && name.ends_with("-options"))
}

/// All the flags that nvcc will see: the given ones, and those in variables and in files of flags.
#[derive(Clone)]
pub(super) struct EffectiveFlags {
    flags: Vec<String>,
    /// The files that hold flags, for nvcc or for a program that it runs.
    pub(super) files: Vec<PathBuf>,
}

impl EffectiveFlags {
    /// Collects the flags of an nvcc that runs in `folder`, and checks them wherever they stand.
    pub(super) fn of(given: &[String], folder: &Path, environment: &Environment) -> Result<Self> {
        let checked = |text: &str| {
            let words = || text.split_whitespace().map(str::to_owned).collect();
            let flags = shlex::split(&text.replace('\\', "/")).unwrap_or_else(words);
            check(&flags).map(|()| flags)
        };
        let of_variable = |name| checked(&environment.text(name)).within(name);
        check_given(given)?;
        let (before, after) = (of_variable(VARIABLES[0])?, of_variable(VARIABLES[1])?);
        let (mut flags, mut files) = ([&before, given, &after].concat(), Vec::new());
        while let Some(file) = (values(&flags, OPTIONS_FILE).into_iter())
            .map(|name| folder.join(name))
            .find(|file| !files.contains(file))
        {
            // nvcc says so itself if the file is missing.
            let text = fs::read_to_string(&file).unwrap_or_default();
            flags.extend(checked(&text).within(file.display())?);
            files.push(file);
        }
        for word in passed_on(&flags, FOR_HOST) {
            files.extend(word.strip_prefix('@').map(|name| folder.join(name)));
        }
        files.extend(options_files(&passed_on(&flags, FOR_PTXAS)).map(|name| folder.join(name)));
        Ok(Self { flags, files })
    }

    fn has(&self, names: [&str; 2]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.as_str()))
    }

    /// Whether the code must be linked before a GPU can load it.
    pub(super) fn is_relocatable(&self) -> bool {
        values(&self.flags, RELOCATABLE).last() == Some(&"true")
    }

    /// Whether there may be tile kernels that the ordinary fatbin leaves out.
    pub(super) fn has_tile_kernels_apart(&self) -> bool {
        self.has(["-enable-tile", "--enable-tile"])
            && !self.has(["-tile-only", "--tile-only"])
            && !self.has(["-simt-only", "--simt-only"])
    }

    pub(super) fn has_seed(&self) -> bool {
        !values(&self.flags, ["-frandom-seed", "--frandom-seed"]).is_empty()
    }

    /// The folders of `-I`.
    pub(super) fn include_folders(&self) -> Vec<&str> {
        attached_values(&self.flags, ["-I", "--include-path"])
    }

    /// The folders that are searched for headers, apart from those of the toolkit and the host compiler.
    pub(super) fn search_folders(&self, folder: &Path, environment: &Environment) -> Vec<PathBuf> {
        let for_host = passed_on(&self.flags, FOR_HOST);
        let mut names = self.include_folders();
        names.extend(values(&self.flags, ["-isystem", "--system-include"]));
        for flag in ["-I", "-isystem", "-iquote"] {
            names.extend(attached_values(&for_host, [flag, flag]));
        }
        let from_variables = SEARCH_VARIABLES
            .iter()
            .flat_map(|name| environment.paths(name));
        // `-include` looks in the folder that nvcc runs in.
        let all = names
            .into_iter()
            .chain([""])
            .map(PathBuf::from)
            .chain(from_variables);
        all.map(|name| folder.join(name)).collect()
    }

    /// The names of the libraries to link with.
    pub(super) fn libraries(&self) -> Vec<&str> {
        attached_values(&self.flags, ["-l", "--library"])
    }

    pub(super) fn library_folders(&self) -> Vec<&str> {
        attached_values(&self.flags, ["-L", "--library-path"])
    }

    /// The flags that nvcc would pass on to nvlink, apart from libraries.
    pub(super) fn for_nvlink(&self) -> Vec<String> {
        let mut flags = passed_on(&self.flags, FOR_NVLINK);
        flags.extend(self.has(["-G", "--device-debug"]).then(|| "-g".to_owned()));
        flags
    }

    /// The host compiler in [`CMAKE_HOST_VARIABLE`], unless nvcc is told of one in its own ways.
    pub(super) fn cmakes_host_compiler(&self, environment: &Environment) -> Option<String> {
        let is_named = !values(&self.flags, HOST_COMPILER).is_empty()
            || environment.get("NVCC_CCBIN").is_some();
        Some(environment.text(CMAKE_HOST_VARIABLE)).filter(|name| !name.is_empty() && !is_named)
    }

    /// The compiler that nvcc preprocesses with, if it can be found.
    pub(super) fn host_compiler(
        &self,
        folder: &Path,
        environment: &Environment,
    ) -> Option<PathBuf> {
        let usual = if cfg!(windows) { "cl" } else { "gcc" };
        let named = values(&self.flags, HOST_COMPILER).pop().map(PathBuf::from);
        let name = match named.or_else(|| environment.path("NVCC_CCBIN")) {
            Some(named) if folder.join(&named).is_dir() => named.join(usual),
            named => named.unwrap_or_else(|| usual.into()),
        };
        environment.which(name, folder)
    }
}

/// Refuses a source that nvcc would mangle. `path` is absolute, as nvcc makes it.
pub(super) fn check_source(path: &Path) -> Result<()> {
    check_for_shell(&path.to_string_lossy(), &['$', '`', '"'])?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains(',') {
        return Err(error::invalid("nvcc fails on a comma in a source's name"));
    }
    Ok(())
}

/// nvcc starts its own steps through `sh`, and leaves these characters for it to interpret.
fn check_for_shell(text: &str, special: &[char]) -> Result<()> {
    match text.chars().find(|c| cfg!(unix) && special.contains(c)) {
        Some(found) => Err(error::invalid(format!(
            "{text:?} has a {found}, which nvcc would hand to a shell; do without it"
        ))),
        None => Ok(()),
    }
}

/// A word of a command line, or a flag together with its value.
enum Argument<'a> {
    /// The value of the flag that was looked for.
    Value(&'a str),
    Other(&'a str),
}

/// Picks out the flag with these `names`, which is written as `-Xptxas a` or `-Xptxas=a`.
fn arguments<'a>(flags: &'a [String], names: [&str; 2]) -> Vec<Argument<'a>> {
    let (mut flags, mut found) = (flags.iter().map(String::as_str), Vec::new());
    while let Some(flag) = flags.next() {
        match flag.split_once('=') {
            Some((name, value)) if names.contains(&name) => found.push(Argument::Value(value)),
            None if names.contains(&flag) => {
                found.push(flags.next().map_or(Argument::Other(flag), Argument::Value))
            }
            _ => found.push(Argument::Other(flag)),
        }
    }
    found
}

/// The values of a flag that takes a list: `-Xptxas a,b`.
fn values<'a>(flags: &'a [String], names: [&str; 2]) -> Vec<&'a str> {
    let mut values = Vec::new();
    for argument in arguments(flags, names) {
        if let Argument::Value(list) = argument {
            values.extend(list.split(','));
        }
    }
    values
}

/// As [`values`], for a flag whose short name can also be joined to its value: `-Iinclude`.
fn attached_values<'a>(flags: &'a [String], names: [&str; 2]) -> Vec<&'a str> {
    let lists = arguments(flags, names)
        .into_iter()
        .filter_map(|argument| match argument {
            Argument::Value(list) => Some(list),
            Argument::Other(flag) => flag.strip_prefix(names[0]),
        });
    lists.flat_map(|list| list.split(',')).collect()
}

/// Whether any flag is for nvcc itself, and so of no use where only ptxas runs.
pub(super) fn has_any_for_nvcc(flags: &[String]) -> bool {
    let is_for_nvcc = |argument| matches!(argument, Argument::Other(_));
    arguments(flags, FOR_PTXAS).into_iter().any(is_for_nvcc)
}

/// The words that nvcc passes on to another program with a flag of these names.
fn passed_on(flags: &[String], names: [&str; 2]) -> Vec<String> {
    let words = values(flags, names)
        .into_iter()
        .flat_map(str::split_whitespace);
    words.map(str::to_owned).collect()
}

/// The flags that nvcc would pass on to ptxas with `-Xptxas`.
///
/// The files of flags among them are made absolute, from `folder`, since ptxas runs elsewhere.
pub(super) fn for_ptxas(flags: &[String], folder: &Path) -> Vec<String> {
    let absolute = |name| path::absolute(folder.join(name)).unwrap_or_default();
    let respell = |argument| match argument {
        Argument::Value(file) => format!("-optf={}", absolute(file).display()),
        Argument::Other(flag) => flag.to_owned(),
    };
    let flags = passed_on(flags, FOR_PTXAS);
    arguments(&flags, OPTIONS_FILE)
        .into_iter()
        .map(respell)
        .collect()
}

/// The files from which ptxas reads more of its flags.
pub(super) fn options_files(flags: &[String]) -> impl Iterator<Item = PathBuf> {
    values(flags, OPTIONS_FILE).into_iter().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(flags: &str) -> Vec<String> {
        flags.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn ptxas_gets_only_its_own_flags() {
        let flags = split("-O3 -Xptxas -O2,-v -DA=1 --ptxas-options=--fmad=false -Xptxas");
        assert_eq!(
            for_ptxas(&flags, ".".as_ref()),
            ["-O2", "-v", "--fmad=false"]
        );
    }

    #[test]
    fn flags_that_choose_the_output_are_refused() {
        assert!(check(&split("-O3 -Xptxas -c -ccbin g++ -DNAME=\"a\"")).is_ok());
        assert!(check(&split("--compiler-options -c -rdc=false")).is_ok());
        for flags in [
            "-arch=sm_80",
            "-O3 -gencode x",
            "-o out",
            "-Xcompiler=-fPIC -arch=sm_90",
            "-Xcompiler -Xclang -c",
            "--keep",
            "-dc",
        ] {
            assert!(check(&split(flags)).is_err(), "{flags}");
        }
    }

    #[test]
    fn files_of_flags_are_followed_and_checked() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::write(path("a"), "-optf b,a -Xcompiler @host").unwrap();
        fs::write(path("b"), "-Xptxas -optf,ptxas").unwrap();
        let environment = Environment::with_variables(&[]);
        let of = || EffectiveFlags::of(&split("--options-file=a"), folder.path(), &environment);
        assert_eq!(of().unwrap().files, ["a", "b", "host", "ptxas"].map(path));
        fs::write(path("b"), r"-DA=it\'s -save-temps").unwrap();
        assert!(of().err().unwrap().to_string().contains("-save-temps"));
    }
}
