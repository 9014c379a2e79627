//! A result of headings, lines and tables, for a terminal or as Markdown.

use std::fmt::{self, Display};

use kernpack_core::text::printable;

use crate::markdown;
use crate::table::Table;

/// The flags that choose how a result is printed.
#[derive(clap::Args)]
pub(crate) struct Format {
    /// Print Markdown, for a CI summary
    #[arg(long, conflicts_with = "json")]
    pub(crate) markdown: bool,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// All that is added to a page is plain text, and is escaped here.
pub(crate) struct Page {
    pub(crate) is_markdown: bool,
    lines: Vec<String>,
}

impl Page {
    pub(crate) fn new(format: &Format) -> Self {
        Self {
            is_markdown: format.markdown,
            lines: Vec::new(),
        }
    }

    fn push(&mut self, in_text: &str, in_markdown: &str, text: impl Display) {
        let text = text.to_string();
        self.lines.push(match self.is_markdown {
            true => in_markdown.replace("{}", &markdown::escape(&text)),
            false => in_text.replace("{}", &printable(&text)),
        });
    }

    /// The verdict. In Markdown it is the title.
    pub(crate) fn verdict(&mut self, text: impl Display) {
        self.push("{}", "## {}\n", text);
    }

    /// Starts a section.
    pub(crate) fn heading(&mut self, text: impl Display) {
        self.push("{}", "### {}\n", text);
    }

    /// A line within a section.
    pub(crate) fn item(&mut self, text: impl Display) {
        self.push("  {}", "- {}", text);
    }

    /// A line outside any section.
    pub(crate) fn line(&mut self, text: impl Display) {
        self.push("{}", "- {}", text);
    }

    /// A table within a section, unless it has no rows. The headings are those of [`Table::new`].
    pub(crate) fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let rows = Vec::from_iter(rows);
        if rows.is_empty() {
            return;
        }
        if self.is_markdown {
            return self
                .lines
                .push(format!("\n{}\n", markdown::table(headings, rows)));
        }
        let mut table = Table::new(headings).indented();
        rows.into_iter().for_each(|row| table.row(row));
        self.lines.push(table.to_string());
    }

    /// Ends a section.
    pub(crate) fn gap(&mut self) {
        self.lines.push(String::new());
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}
