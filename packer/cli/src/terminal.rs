//! Results on stdout; warnings and errors on stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use kernpack_core::text::printable;
use kernpack_core::{Error, Result};
use serde::Serialize;

/// How a command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Yes,
    /// The answer is no: a module has no image, or a check failed.
    No,
    /// The input is damaged, which for `verify` is an answer and not a failure.
    Damaged,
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
            Self::No | Self::Damaged => 1,
            Self::Failed => 2,
            Self::Passed(code) => code,
        }
    }
}

pub(crate) struct Terminal {
    stdout: BufWriter<io::Stdout>,
    /// The first failure to write. The command runs on, so that its status is the same in a pipe.
    failure: Option<io::Error>,
    /// Why parts of the input could not be read. They are shown after the result, and fail the command.
    pub(crate) problems: Vec<Error>,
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

    /// Prints a result as JSON, with the warnings and problems so far.
    pub(crate) fn json(&mut self, result: impl Serialize) {
        self.print_json(None, result);
    }

    /// As [`json`](Self::json), for a command that has written the file or folder `output`.
    pub(crate) fn json_with_output(&mut self, output: &Path, result: impl Serialize) {
        self.print_json(Some(output.display().to_string()), result);
    }

    fn print_json(&mut self, output: Option<String>, result: impl Serialize) {
        #[derive(Serialize)]
        struct Object<T> {
            warnings: Vec<String>,
            problems: Vec<Error>,
            #[serde(skip_serializing_if = "Option::is_none")]
            output: Option<String>,
            #[serde(flatten)]
            result: T,
        }
        let object = Object {
            warnings: self.warnings.clone(),
            problems: self.problems.clone(),
            output,
            result,
        };
        self.write(|out| Ok(serde_json::to_writer_pretty(out, &object)?));
        self.line("");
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

    /// Shows what another program has said on stderr, as it said it.
    #[cfg(target_os = "linux")]
    pub(crate) fn pass_on_stderr(&mut self, said: &[u8]) {
        self.write(|out| out.flush());
        _ = io::stderr().write_all(said);
    }

    pub(crate) fn error(&mut self, error: impl Display) {
        self.tell("error", AnsiColor::Red, &error);
    }

    fn tell(&mut self, label: &str, color: AnsiColor, message: &dyn Display) {
        self.write(|out| out.flush());
        let style = Style::new().bold().fg_color(Some(color.into()));
        let message = lines(message);
        _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {message}");
    }

    /// Shows the problems and any error, and returns how the command ends.
    pub(crate) fn finish(mut self, result: Result<Status>) -> Status {
        self.write(|out| out.flush());
        let mut status = *result.as_ref().unwrap_or(&Status::Failed);
        if !self.problems.is_empty() && status != Status::Damaged {
            status = Status::Failed;
        }
        self.problems.extend(result.err());
        for error in mem::take(&mut self.problems) {
            self.error(error);
        }
        if let Some(failure) = self.failure.take()
            && failure.kind() != io::ErrorKind::BrokenPipe
        {
            self.error(format_args!("cannot write the result: {failure}"));
            status = Status::Failed;
        }
        status
    }
}

/// Text with escapes for whatever would steer a terminal, except for line breaks and tabs.
fn lines(text: &dyn Display) -> String {
    let text = text.to_string();
    // Compilers quote source lines with their tabs.
    let line = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t");
    Vec::from_iter(text.split('\n').map(line)).join("\n")
}
