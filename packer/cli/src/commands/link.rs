//! `kernpack link`.

use std::ffi::OsString;
use std::path::PathBuf;

use kernpack_core::Result;

use crate::options::LevelName;
use crate::terminal::{Status, Terminal};

/// Link a program that uses the CUDA runtime, with its GPU code in a pack
#[derive(clap::Args)]
#[command(
    after_help = "The exit status is the linker's; or 2 if packing fails, and then there is no output.

Example:
  kernpack link -- c++ main.o kernels.o -lcudart -o app
  cmake -B build -DCMAKE_{CXX,CUDA}_LINKER_LAUNCHER='kernpack;link;--'
  LDFLAGS='-wrapper kernpack,link,--' pip wheel --no-build-isolation ."
)]
pub(crate) struct Args {
    /// The link command. One that links no GPU code is only run
    #[arg(required = true, last = true, value_name = "LINKER ARGS")]
    command: Vec<OsString>,
    /// How hard to work at making the pack small
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    level: LevelName,
    /// A kernpack command for another processor, to take the runtime from
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
}

impl Args {
    #[cfg(target_os = "linux")]
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        use std::env;

        use kernpack_core::cache::{self, Cache};
        use kernpack_tools::link::{LinkOptions, link};
        use kernpack_tools::shrink::runtime::Runtimes;

        let options = LinkOptions {
            level: self.level.into(),
            runtimes: Runtimes::new(self.runtime.as_deref())?,
            cache: Cache::new(cache::named_folder()),
        };
        let variable = env::var_os("LIBRARY_PATH");
        let library_path = Vec::from_iter(variable.iter().flat_map(env::split_paths));
        let linked = link(&self.command, &library_path, &options)?;
        out.pass_on_stderr(&linked.stderr);
        // In a build's output, a warning must say which program it is from.
        out.warnings(linked.warning.map(|warning| format!("kernpack: {warning}")));
        Ok(Status::Passed(linked.status))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn run(self, _out: &mut Terminal) -> Result<Status> {
        Err(kernpack_core::error::invalid(
            "`kernpack link` works only on Linux",
        ))
    }
}
