//! The benchmarks behind `docs/performance.md`. `tests/bench/run` fetches their inputs.

mod compare;
mod job;
mod load;
mod loose;
mod measure;
mod targets;

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures kernpack beside NVIDIA's fatbinary and driver, and prints tables in Markdown.
#[derive(Parser)]
enum Command {
    /// Size, packing time and decoding speed.
    Compare(compare::Options),
    /// Load times on GPU 0.
    Load(load::Options),
    /// The figures for which kernpack has a target.
    Targets(targets::Options),
    /// One measurement, in a process of its own.
    #[command(hide = true, subcommand)]
    Job(job::Job),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare(options) => compare::run(&options),
        Command::Load(options) => load::run(&options),
        Command::Targets(options) => targets::run(&options),
        Command::Job(job) => job.run(),
    }
}
