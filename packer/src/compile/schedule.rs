//! Running jobs side by side, within the job slots of Cargo or Make.

use std::cmp::Reverse;
use std::num::NonZero;
use std::sync::mpsc;
use std::{io, panic, thread};

use kernpack_core::progress::Progress;
use kernpack_core::{Error, Result};

use super::job::{Job, KnownFiles, Product};
use super::{Compilation, diagnostics, search};

/// A jobserver keeps its free slots as bytes in a pipe, so there must not be more than a pipe holds.
const MAX_JOBS: usize = 4096;

/// What the scheduler waits for.
enum Event {
    /// The jobserver has granted a slot.
    Slot(io::Result<jobserver::Acquired>),
    /// The job at this position has ended.
    Done(usize, thread::Result<Result<Product>>),
}

impl Compilation<'_> {
    /// Runs each job that the cache has no result for. Returns every job's output beside its label.
    pub(super) fn run<Label>(&mut self, jobs: Vec<(Label, Job)>) -> Result<Vec<(Label, Vec<u8>)>> {
        let (labels, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let mut files = KnownFiles::default();
        let cached = jobs.iter().map(|job| job.cached(&self.cache, &mut files));
        let mut products: Vec<_> = cached.collect();
        let mut waiting = Vec::from_iter((0..jobs.len()).filter(|&job| products[job].is_none()));
        // Long jobs go first, since one that starts last would leave the other cores idle. A source's
        // highest target goes first, so that a failure can be told to be one of the lower targets only.
        waiting.sort_by_cached_key(|&job| Reverse((jobs[job].weight(), jobs[job].target)));

        let mut results = self.execute(&jobs, &waiting)?;
        results.sort_by_key(|&(job, _)| job);
        let mut failures = Vec::new();
        for (job, result) in results {
            match result {
                Ok(product) => products[job] = Some(product),
                Err(error) => failures.push((&jobs[job], error)),
            }
        }
        let explain = |(failed, error): (&Job, Error)| {
            let built = jobs.iter().zip(&products).filter(|(job, product)| {
                product.is_some()
                    && job.source_name == failed.source_name
                    && job.target > failed.target
            });
            let lowest_built = built.map(|(job, _)| job.target).min();
            (
                failed.source_name.clone(),
                diagnostics::with_remedy(error, lowest_built),
            )
        };
        let failures = failures.into_iter().map(explain).collect();
        if let Some(error) = diagnostics::join_failures(failures) {
            return Err(error);
        }
        let outputs = products.into_iter().flatten().map(|product| {
            self.printed.push(product.messages);
            self.files_read.extend(product.files_read);
            product.bytes
        });
        Ok(labels.into_iter().zip(outputs).collect())
    }

    /// Starts the jobs at the positions in `order` as slots become free. After a failure, no more start.
    fn execute(&self, jobs: &[Job], order: &[usize]) -> Result<Vec<(usize, Result<Product>)>> {
        if order.is_empty() {
            return Ok(Vec::new());
        }
        let launcher = &search::launcher(self.environment)?;
        let listener = self.settings.progress.as_deref().unwrap_or(&|_, _| {});
        let progress = Progress::new(order.len() as u64, listener);
        progress.advance(0);

        let (sender, events) = mpsc::channel();
        let slot_sender = sender.clone();
        let requests = self
            .jobserver()?
            .into_helper_thread(move |slot| _ = slot_sender.send(Event::Slot(slot)))?;
        // This process owns one slot without asking. It needs one more for each further job.
        (1..order.len()).for_each(|_| requests.request_token());

        let (mut waiting, mut slots, mut results) = (order, Vec::new(), Vec::new());
        thread::scope(|scope| {
            let mut running = 0;
            loop {
                while let Some((&job, rest)) =
                    waiting.split_first().filter(|_| running <= slots.len())
                {
                    let (sender, cache) = (sender.clone(), &self.cache);
                    thread::Builder::new().spawn_scoped(scope, move || {
                        let result = panic::catch_unwind(panic::AssertUnwindSafe(|| {
                            jobs[job].run(launcher, cache)
                        }));
                        _ = sender.send(Event::Done(job, result));
                    })?;
                    (waiting, running) = (rest, running + 1);
                }
                if running == 0 {
                    return Ok(results);
                }
                // The slots that no job is left for go back to the rest of the build.
                slots.truncate(running - 1);
                match events.recv().expect("this function holds a sender") {
                    Event::Slot(slot) => slots.extend(slot),
                    Event::Done(job, result) => {
                        let result = result.unwrap_or_else(|panic| panic::resume_unwind(panic));
                        if result.is_err() {
                            waiting = &[];
                        }
                        results.push((job, result));
                        progress.advance(1);
                        running -= 1;
                    }
                }
            }
        })
    }

    /// The source of the job slots beyond the one that this process owns.
    fn jobserver(&self) -> io::Result<jobserver::Client> {
        if self.settings.jobs.is_none()
            && let Some(inherited) = (self.environment.jobserver)()
        {
            return Ok(inherited);
        }
        let limit = self.settings.jobs.or(thread::available_parallelism().ok());
        jobserver::Client::new(limit.map_or(1, NonZero::get).min(MAX_JOBS) - 1)
    }
}
