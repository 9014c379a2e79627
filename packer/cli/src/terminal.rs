//! Results on stdout; progress, warnings and errors on stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, PoisonError};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernpack_packer::text::printable;
use kernpack_packer::{Error, Result};
use serde_json::{Value, json};

/// How a command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Yes,
    /// The answer is no: a module has no image, a check failed, or `verify` found damage.
    No,
    /// Bad usage, or unreadable input.
    Failed,
    /// The status of the program that the command ran.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only `link` runs one")
    )]
    Passed(u8),
}

impl Status {
    pub(crate) fn of(fine: bool) -> Self {
        if fine { Self::Yes } else { Self::No }
    }

    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Yes => 0,
            Self::No => 1,
            Self::Failed => 2,
            Self::Passed(code) => code,
        }
    }
}

pub(crate) struct Terminal {
    stdout: BufWriter<io::Stdout>,
    /// The first failure to write. The command runs on, so that its status is the same in a pipe.
    failure: Option<io::Error>,
    /// Parts of the input that could not be read, which are told after the result.
    problems: Vec<Error>,
    warnings: Vec<String>,
}

impl Terminal {
    pub(crate) fn new() -> Self {
        Self {
            stdout: BufWriter::new(io::stdout()),
            failure: None,
            problems: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Prints lines of text. Nothing in them can steer the terminal.
    pub(crate) fn line(&mut self, text: impl Display) {
        self.write(|out| writeln!(out, "{}", lines(&text)));
    }

    /// Prints a result, with the warnings and problems so far unless it has its own.
    pub(crate) fn json(&mut self, result: Value) {
        let said = json!({"warnings": self.warnings, "problems": self.problem_messages()});
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, &crate::json::join(said, result))?;
            writeln!(out)
        });
    }

    pub(crate) fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.stdout).err();
        }
    }

    pub(crate) fn warnings(&mut self, warnings: impl IntoIterator<Item = impl Display>) {
        for warning in warnings {
            self.tell("warning", AnsiColor::Yellow, &warning);
            self.warnings.push(warning.to_string());
        }
    }

    pub(crate) fn error(&mut self, error: impl Display) {
        self.tell("error", AnsiColor::Red, &error);
    }

    /// Notes damage that the command works around. It then ends with [`Status::Failed`].
    pub(crate) fn problems(&mut self, problems: impl IntoIterator<Item = Error>) {
        self.problems.extend(problems);
    }

    /// The messages of the problems so far.
    pub(crate) fn problem_messages(&self) -> Vec<String> {
        self.problems.iter().map(Error::to_string).collect()
    }

    fn tell(&mut self, label: &str, color: AnsiColor, message: &dyn Display) {
        self.write(|out| out.flush());
        let style = Style::new().bold().fg_color(Some(color.into()));
        let _ = writeln!(
            anstream::stderr(),
            "{style}{label}:{style:#} {}",
            lines(message)
        );
    }

    pub(crate) fn finish(mut self, result: Result<Status>) -> Status {
        self.write(|out| out.flush());
        let failure = self
            .failure
            .take()
            .filter(|it| it.kind() != io::ErrorKind::BrokenPipe);
        let mut errors = self.problem_messages();
        errors.extend(result.as_ref().err().map(Error::to_string));
        errors.extend(failure.map(|failure| format!("cannot write the result: {failure}")));
        errors.iter().for_each(|error| self.error(error));
        result
            .ok()
            .filter(|_| errors.is_empty())
            .unwrap_or(Status::Failed)
    }
}

fn lines(text: &dyn Display) -> String {
    let text = text.to_string();
    // Compilers quote source lines with their tabs.
    let line = |line: &str| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// A progress bar over bytes. It shows only on a terminal, and goes when the function is dropped.
pub(crate) fn progress_bar(verb: &'static str) -> impl Fn(u64, u64) + Send + Sync + 'static {
    let template = "{msg} [{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {eta} left";
    bar(verb, template)
}

/// As [`progress_bar`], over steps of uneven length. It goes once they are done.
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
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done.max(bar.position()));
    }
}
