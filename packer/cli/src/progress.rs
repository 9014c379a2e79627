//! Progress bars. Where stderr is no terminal, as in a Docker build, long work prints a line now and then.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

const SECONDS_BETWEEN_LINES: u64 = 30;

/// A progress bar over bytes. It disappears when the returned function is dropped.
pub(crate) fn byte_bar(verb: &'static str) -> impl Fn(u64, u64) + Send + Sync + 'static {
    let template = "{msg} [{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {eta} left";
    bar(verb, template)
}

/// As [`byte_bar`], over steps of uneven length. It disappears after the last step.
pub(crate) fn step_bar(verb: &'static str) -> impl Fn(u64, u64) + Send + Sync + 'static {
    let bar = Mutex::new(None);
    move |done, total| {
        let mut slot = bar.lock().unwrap_or_else(PoisonError::into_inner);
        slot.get_or_insert_with(|| self::bar(verb, "{msg} [{bar:30}] {pos} of {len}"))(done, total);
        slot.take_if(|_| done == total);
    }
}

fn bar(verb: &'static str, template: &'static str) -> impl Fn(u64, u64) + Send + Sync + 'static {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style.progress_chars("=> "));
    let bar = bar.with_message(verb).with_finish(ProgressFinish::AndClear);
    let lines = AtomicU64::new(0);
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done.max(bar.position()));
        let due = bar.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if bar.is_hidden() && lines.fetch_max(due, Ordering::Relaxed) < due {
            _ = writeln!(io::stderr(), "{verb}: {}", line(done, total, bar.elapsed()));
        }
    }
}

fn line(done: u64, total: u64, elapsed: Duration) -> String {
    let share = (done as f64 / total.max(1) as f64).clamp(0.001, 1.0);
    let left = HumanDuration(elapsed.mul_f64(1.0 / share - 1.0));
    format!("{:.0}%, about {left} left", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_says_how_long_the_rest_takes_at_the_pace_so_far() {
        assert_eq!(
            line(25, 100, Duration::from_secs(60)),
            "25%, about 3 minutes left"
        );
    }
}
