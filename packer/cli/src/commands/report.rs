//! `kernpack report`.

use std::path::PathBuf;

use kernpack_core::read::download;
use kernpack_core::scan::Hashing;
use kernpack_core::text::size;
use kernpack_core::tree::output::{self, OutputKind};
use kernpack_core::{Context, Result, error, read};
use kernpack_tools::judge::breakdown::Breakdown;
use kernpack_tools::judge::report::report;
use kernpack_tools::judge::savings::Saving;
use kernpack_tools::judge::sizes::SizeNode;
use serde::Serialize;

use crate::options::{self, Globs};
use crate::report::{html, markdown};
use crate::terminal::{Status, Terminal};

/// Write a page on what to cut, what takes the space, and coverage
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack report dist/mylib.whl -o report.html
  kernpack report dist/mylib.whl -o summary.md && cat summary.md >> \"$GITHUB_STEP_SUMMARY\"")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// The page to write: one self-contained HTML file, or Markdown
    #[arg(short, long, value_name = "OUT.html|OUT.md")]
    output: PathBuf,
    #[command(flatten)]
    globs: Globs,
    /// Also print the savings and the sizes as JSON
    #[arg(long)]
    json: bool,
}

/// Both views have this title in their first few lines.
const REPORT: OutputKind<'static> = OutputKind {
    name: "a report",
    matches: &|old| String::from_utf8_lossy(&old[..old.len().min(1000)]).contains("GPU code in "),
};

/// The fields are `null` if nothing could be read, so that no page was written.
#[derive(Default, Serialize)]
struct ReportJson {
    output: Option<String>,
    savings: Option<Vec<Saving>>,
    breakdown: Option<Breakdown>,
    sizes: Option<SizeNode>,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let path = self.output.display();
        let extension = self.output.extension().unwrap_or_default();
        let render = match extension.to_ascii_lowercase().to_str() {
            Some("html" | "htm") => html::render,
            Some("md" | "markdown") => markdown::render,
            _ => return Err(error::invalid("a report's name ends in .html or .md").within(path)),
        };
        read::refuse_overwriting(&self.file, &self.output)?;
        let mut contents = options::read(&self.file, Hashing::Lazy, out)?;
        let filter = self.globs.into();
        let left_out = options::choose(&mut contents, &filter, out)?;
        if contents.libraries.is_empty() {
            if self.json {
                out.json(ReportJson::default());
            }
            return Ok(Status::Failed);
        }
        let filter = (!left_out.parts_of_libraries).then_some(&filter);
        let report = report(
            &contents,
            &download::measure(&contents)?,
            filter,
            &mut out.problems,
        );
        let page = render(&report, &out.problems);
        output::write(&self.output, REPORT, page.as_bytes())?;
        if self.json {
            out.json(ReportJson {
                output: Some(path.to_string()),
                savings: Some(report.savings),
                breakdown: Some(report.breakdown),
                sizes: Some(report.sizes),
            });
        } else {
            out.line(format_args!("{path}: {}", size(page.len() as u64)));
        }
        Ok(Status::Yes)
    }
}
