//! The `kernpack` command, for the tests of this package to run.

use std::process::ExitCode;

fn main() -> ExitCode {
    kernpack_cli::run(std::env::args_os()).into()
}
