//! The `kernpack` command, as a function for the launchers that embed it.
//!
//! It only parses and prints: each command gets a typed result from `kernpack-tools` or
//! `kernpack-packer`, and shows it as text or JSON.

mod cmake;
mod commands;
#[cfg(unix)]
mod interrupt;
mod markdown;
mod options;
mod page;
mod progress;
mod report;
mod table;
mod terminal;
mod views;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use kernpack_core::machine;

use crate::terminal::{Status, Terminal};

/// Packs GPU code for every architecture into one small file, and says what runs where.
#[derive(Parser)]
#[command(name = "kernpack", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Exit status: 0 fine; 1 the answer is no; 2 bad usage or unreadable input.

Example:
  kernpack pack build/*.cubin build/*.ptx -o kernels.kpk
  kernpack check kernels.kpk --gpus 'T4 A100 H100' --driver 535";

#[derive(Subcommand)]
enum Command {
    Pack(commands::pack::Args),
    List(commands::list::Args),
    Select(commands::select::Args),
    Extract(commands::extract::Args),
    Verify(commands::verify::Args),
    Devices(commands::devices::Args),
    Check(commands::check::Args),
    Diff(commands::diff::Args),
    Report(commands::report::Args),
    Slim(commands::slim::Args),
    Export(commands::export::Args),
    Link(commands::link::Args),
    Completions(commands::manual::Completions),
    Man(commands::manual::Man),
}

/// Runs a command line, whose first word is the program's name, and returns the exit status.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return match usage.use_stderr() {
                true => Status::Failed.code(),
                false => Status::Yes.code(),
            };
        }
    };
    machine::apply_thread_limit();
    #[cfg(unix)]
    interrupt::remove_drafts_on_signals();
    let mut terminal = Terminal::new();
    let out = &mut terminal;
    let result = match cli.command {
        Command::Pack(args) => args.run(out),
        Command::List(args) => args.run(out),
        Command::Select(args) => args.run(out),
        Command::Extract(args) => args.run(out),
        Command::Verify(args) => args.run(out),
        Command::Devices(args) => args.run(out),
        Command::Check(args) => args.run(out),
        Command::Diff(args) => args.run(out),
        Command::Report(args) => args.run(out),
        Command::Slim(args) => args.run(out),
        Command::Export(args) => args.run(out),
        Command::Link(args) => args.run(out),
        Command::Completions(args) => args.run(Cli::command(), out),
        Command::Man(args) => args.run(Cli::command(), out),
    };
    terminal.finish(result).code()
}
