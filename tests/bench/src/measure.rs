//! Running processes, and timing them.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Result;

/// Runs a command, which must succeed, and returns its output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a [`Job`](crate::job::Job), and returns the number that it prints.
pub(crate) fn job(arguments: &[&dyn AsRef<OsStr>]) -> Result<f64> {
    job_on(false, arguments, None)
}

/// As [`job`], on two cores if asked, and with a folder for the packer's cache.
pub(crate) fn job_on(
    has_two_cores: bool,
    arguments: &[&dyn AsRef<OsStr>],
    cache: Option<&Path>,
) -> Result<f64> {
    let mut command = Command::new(if has_two_cores { "taskset" } else { "env" });
    command.args(["--cpu-list", "0,1"].iter().filter(|_| has_two_cores));
    command
        .arg(std::env::current_exe()?)
        .arg("job")
        .args(arguments);
    command.envs(cache.map(|folder| (kernpack_core::cache::VARIABLE, folder)));
    Ok(output(&mut command)?.trim().parse()?)
}

/// The result of `work`, and the seconds that it took.
pub(crate) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

/// The CPU seconds of the child processes that have ended.
pub(crate) fn children_cpu() -> Result<f64> {
    /// `cutime` and `cstime` in proc(5), counted from the field after the name.
    const FIELDS: [usize; 2] = [13, 14];
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields: Vec<&str> = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    Ok((fields[FIELDS[0]].parse::<f64>()? + fields[FIELDS[1]].parse::<f64>()?) / TICKS_PER_SECOND)
}

/// The most memory that this process has held, in MiB.
pub(crate) fn peak_memory() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .ok_or("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
