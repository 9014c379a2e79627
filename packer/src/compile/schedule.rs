//! Running jobs side by side, and saying what they printed only once.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use super::cache::Cache;
use super::job::{Job, Product, digest_of};
use super::search;
use crate::pack::Progress;
use crate::{Error, ErrorKind, Result};

/// The product of each job, in order. After a failure no more are started.
pub(super) fn run(
    jobs: &[Job],
    threads: usize,
    cache: &Cache,
    progress: Option<&Progress>,
) -> Result<Vec<Product>> {
    let mut known = HashMap::new();
    let mut digests = |path: &Path| {
        let entry = known.entry(path.to_owned());
        entry.or_insert_with(|| digest_of(path)).clone()
    };
    let cached = jobs
        .iter()
        .map(|job| job.cached(cache, &mut digests).map(Ok));
    let mut results: Vec<Option<Result<Product>>> = cached.collect();

    let mut waiting: Vec<_> = jobs.iter().zip(&mut results).collect();
    waiting.retain(|(_, result)| result.is_none());
    // A long job that starts last would leave the other cores idle.
    waiting.sort_by_cached_key(|(job, _)| Reverse(job.weight()));
    let total = waiting.len();
    let launcher = if total > 0 {
        search::launcher()?
    } else {
        Vec::new()
    };
    let (queue, failed) = (Mutex::new(waiting.into_iter()), AtomicBool::new(false));
    let next = || {
        queue
            .lock()
            .ok()?
            .next()
            .filter(|_| !failed.load(Ordering::Relaxed))
    };
    let done = AtomicU64::new(0);
    let report = |done| progress.inspect(|progress| progress(done, total as u64));
    thread::scope(|scope| {
        for _ in 0..threads.min(total) {
            scope.spawn(|| {
                report(done.load(Ordering::Relaxed));
                while let Some((job, result)) = next() {
                    let result = result.insert(job.run(&launcher, cache));
                    failed.fetch_or(result.is_err(), Ordering::Relaxed);
                    report(done.fetch_add(1, Ordering::Relaxed) + 1);
                }
            });
        }
    });

    // A source's other targets would only repeat its errors.
    let mut sources = HashSet::new();
    let failures: Vec<&Error> = (jobs.iter().zip(&results))
        .filter_map(|(job, result)| Some((job, result.as_ref()?.as_ref().err()?)))
        .filter_map(|(job, error)| sources.insert(&job.name).then_some(error))
        .collect();
    if failures.len() > 1 {
        let mut bodies = HashSet::new();
        let mut messages: Vec<String> = failures.iter().map(ToString::to_string).collect();
        // So would other sources, where the fault is in a header that they share.
        messages.retain(|message| bodies.insert(diagnostics(message)));
        return Err(Error::new(ErrorKind::Compile, messages.join("\n\n")));
    }
    results.into_iter().flatten().collect()
}

/// The lines of a failure that point at a fault.
fn diagnostics(message: &str) -> Vec<String> {
    let lines = message.lines().skip(1);
    let lines = lines.filter(|line| line.contains("error") || line.contains("fatal"));
    let lines = lines.filter(|line| !line.contains("detected in the compilation of"));
    lines.map(str::to_owned).collect()
}

/// What compilers printed, without the messages that an earlier target or step printed too.
pub(super) fn once_each<'a>(outputs: impl Iterator<Item = &'a str>) -> String {
    let mut messages: Vec<String> = Vec::new();
    for line in outputs.flat_map(str::lines) {
        // A message goes on over indented and empty lines.
        let goes_on = line.chars().next().is_none_or(char::is_whitespace);
        match messages.last_mut().filter(|_| goes_on) {
            Some(message) => *message += &format!("{line}\n"),
            None => messages.push(format!("{line}\n")),
        }
    }
    // Each kernel has its own statistics, even where the numbers are the same.
    let mut seen = HashSet::new();
    messages.retain(|it| it.starts_with("ptxas info") || seen.insert(it.trim_end().to_owned()));
    messages.concat().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_shown_once_and_statistics_always() {
        let warning = |line| format!("k.cu({line}): warning: unused\n  int x;\n      ^\n\n");
        let statistics = "ptxas info    : Used 8 registers\n";
        let outputs = [
            warning(1) + statistics,
            warning(1) + &warning(2) + statistics,
        ];
        assert_eq!(
            once_each(outputs.iter().map(String::as_str)) + "\n",
            warning(1) + statistics + &warning(2) + statistics
        );
    }
}
