//! The `kernpack` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    kernpack_cli::run(std::env::args_os()).into()
}
