use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernpack_packer::Result;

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
    /// libkernpack_cudart.a, if it is neither beside this program nor in ../lib/kernpack/
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
}

impl Args {
    #[cfg(target_os = "linux")]
    pub(crate) fn run(self, called: &Path, out: &mut Terminal) -> Result<Status> {
        use kernpack_packer::link::{Options, link};

        let options = Options {
            level: self.level.into(),
            runtime: self.runtime.as_deref(),
            called,
        };
        let linked = link(&self.command, &options)?;
        out.warnings(
            linked
                .warnings
                .iter()
                .map(|warning| format!("kernpack: {warning}")),
        );
        Ok(Status::Passed(linked.status))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn run(self, _called: &Path, out: &mut Terminal) -> Result<Status> {
        out.error("`kernpack link` works only on Linux");
        Ok(Status::Failed)
    }
}
