use std::path::PathBuf;

use kernpack_packer::check::{Policy, check};
use kernpack_packer::input::Purpose;
use kernpack_packer::text::size;
use kernpack_packer::{Result, output, sizes};
use serde_json::json;

use crate::options;
use crate::report::{Report, html, markdown};
use crate::terminal::{Status, Terminal};

/// Write a page on coverage and on what takes the space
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
    /// Report only on the libraries whose path or name matches
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Also print the tree of sizes as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let extension = self
            .output
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let render = match extension.to_str() {
            Some("html" | "htm") => html::render,
            Some("md" | "markdown") => markdown::render,
            _ => {
                out.error(format_args!(
                    "{}: a report's name ends in .html or .md",
                    self.output.display()
                ));
                return Ok(Status::Failed);
            }
        };
        output::refuse_overwriting(&self.file, &self.output)?;
        let contents = options::read(&self.file, Purpose::Report, out)?.only(&self.only)?;
        if contents.libraries.is_empty() {
            if self.json {
                out.json(json!({"output": null, "sizes": null}));
            }
            return Ok(Status::Failed);
        }
        let mut problems = Vec::new();
        let sizes = sizes::tree(&contents, &mut problems);
        out.problems(problems);
        let report = Report {
            size: contents.size,
            libraries: check(&contents, &Policy::default()).libraries,
            sizes,
            problems: out.problem_messages(),
        };
        let page = render(&report);
        output::write(&self.output, page.as_bytes())?;
        if self.json {
            let sizes = crate::json::sizes(&report.sizes);
            out.json(json!({"output": self.output.to_string_lossy(), "sizes": sizes}));
        } else {
            out.line(format_args!(
                "{}: {}",
                self.output.display(),
                size(page.len() as u64)
            ));
        }
        Ok(Status::Yes)
    }
}
