//! Device linking: making one cubin of several sources that were compiled with `-rdc=true`.
//!
//! nvlink is run directly, because `nvcc -dlink` gives it the toolkit's folders with `-L`, and nvlink
//! copies its flags into the cubin.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernpack_core::{Context, ErrorKind, Result, error};
use kernpack_formats::target::Sm;

use super::compiler::Compiler;
use super::job::{Job, LinkInput};
use super::source::CudaSource;

/// The library that kernels need in order to launch kernels.
const DEVICE_RUNTIME: &str = "cudadevrt";

/// The linker of one toolkit.
pub(super) struct Linker {
    nvlink: Compiler,
    library_folders: Vec<PathBuf>,
}

impl Linker {
    /// Asks nvcc where its linker and libraries are, since a script may stand in for nvcc itself.
    pub(super) fn of(nvcc: &Compiler, source: &CudaSource) -> Result<Self> {
        let mut command = Command::new(&nvcc.path);
        command
            .args(["--dryrun", "-dlink", "input.fatbin"])
            .args(&source.flags);
        let output = command
            .current_dir(&source.folder)
            .output()
            .within(nvcc.path.display())?;
        let printed = String::from_utf8_lossy(&output.stderr);
        let setting = |name: &str| {
            let prefix = format!("#$ {name}=");
            let last = printed
                .lines()
                .rev()
                .find_map(|line| line.strip_prefix(&prefix));
            last.unwrap_or_default().trim()
        };

        let search_path = env::split_paths(setting("PATH")).chain([setting("_HERE_").into()]);
        let mut programs =
            search_path.map(|folder| folder.join(format!("nvlink{}", env::consts::EXE_SUFFIX)));
        let path = programs.find(|path| path.is_file()).ok_or_else(|| {
            let message = format!("found no nvlink, which `-rdc=true` needs\n{printed}");
            error::new(ErrorKind::Compile, message.trim_end()).within(nvcc.path.display())
        })?;

        let words = shlex::split(&setting("LIBRARIES").replace('\\', "/")).unwrap_or_default();
        let folders = (words.iter())
            .filter_map(|word| word.strip_prefix("-L").or(word.strip_prefix("/LIBPATH:")));
        let mut library_folders = Vec::from_iter(folders.map(PathBuf::from));
        // pip's toolkit has its libraries here, although its nvcc looks in `lib64`.
        library_folders.push(Path::new(setting("_HERE_")).join("../lib"));
        Ok(Self {
            nvlink: nvcc.companion(path),
            library_folders,
        })
    }

    /// A job that links the `fatbins` of the sources of `module`, with the libraries that their flags name.
    pub(super) fn job(
        &self,
        module: &str,
        target: Sm,
        fatbins: Vec<(&CudaSource, Vec<u8>)>,
    ) -> Job {
        let (mut arguments, mut libraries) = (Vec::new(), Vec::new());
        for (source, _) in &fatbins {
            let own = source.effective.for_nvlink();
            if !arguments.contains(&own) {
                arguments.push(own);
            }
            let given = source.effective.library_folders().into_iter();
            let folders = given.map(|folder| source.folder.join(folder));
            let folders = Vec::from_iter(folders.chain(self.library_folders.iter().cloned()));
            for name in source
                .effective
                .libraries()
                .into_iter()
                .chain([DEVICE_RUNTIME])
            {
                // A name without a static library is that of a host library, which has no device code.
                let library = find_library(name, &folders);
                libraries.extend(library.filter(|library| !libraries.contains(library)));
            }
        }
        let named = |(position, (source, fatbin)): (usize, (&CudaSource, Vec<u8>))| {
            let name = source.path.file_name().unwrap_or_default().display();
            (format!("{position}-{name}.fatbin"), fatbin)
        };
        let input = LinkInput {
            fatbins: fatbins.into_iter().enumerate().map(named).collect(),
            libraries,
        };
        Job::nvlink(
            (self.nvlink.clone(), target),
            module,
            arguments.concat(),
            input,
        )
    }
}

fn find_library(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let file = match cfg!(windows) {
        true => format!("{name}.lib"),
        false => format!("lib{name}.a"),
    };
    let mut paths = folders.iter().map(|folder| folder.join(&file));
    paths.find(|path| path.is_file())
}
