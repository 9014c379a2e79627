//! The report as Markdown, for a CI summary.

use kernpack_packer::sizes::{Node, Role};
use kernpack_packer::text::{printable, size};

use super::{LEGEND, Matrix, Report, cell};

/// How many rows the tables of targets and of kernels have at most.
const ROWS: usize = 15;
/// How many characters of a kernel's name are shown.
const NAME_LEN: usize = 120;

pub(crate) fn render(report: &Report<'_>) -> String {
    let mut parts = vec![
        format!("# GPU code in {}", escape(&report.sizes.name)),
        report.headline(),
    ];
    let problems = report.problems.iter();
    parts.extend(problems.map(|it| format!("> **Could not be read:** {}", escape(it))));
    for matrix in report.matrices() {
        parts.extend([format!("## Coverage: {}", matrix.vendor), coverage(&matrix)]);
    }
    parts.push(LEGEND.to_owned());

    let libraries = &report.sizes.children;
    let targets = libraries
        .iter()
        .flat_map(|it| it.children.iter().map(move |target| (it, target)));
    let kernels = targets.clone().flat_map(|(library, target)| {
        let kernels = target.children.iter().filter(|it| it.role == Role::Kernel);
        kernels.map(move |kernel| vec![library, target, kernel])
    });
    parts.extend([
        "## Size".to_owned(),
        largest(
            &["library"],
            libraries.iter().map(|it| vec![it]),
            usize::MAX,
        ),
        "### Largest targets".to_owned(),
        largest(
            &["library", "target"],
            targets.map(|(a, b)| vec![a, b]),
            ROWS,
        ),
        "### Largest kernels".to_owned(),
        largest(&["library", "target", "kernel"], kernels, ROWS),
    ]);
    parts.join("\n\n") + "\n"
}

fn coverage(matrix: &Matrix<'_>) -> String {
    let has_drivers =
        matrix.rows.iter().any(|row| row.0.floor.is_some()) && matrix.vendor == "NVIDIA";
    let mut headings = vec!["library".to_owned()];
    headings.extend(matrix.gpus.iter().map(|gpu| escape(&gpu.to_string())));
    headings.extend(has_drivers.then(|| "lowest driver".to_owned()));
    let rows = matrix.rows.iter().map(|(judged, cells)| {
        let mut row = vec![escape(&judged.library.name)];
        row.extend(cells.iter().map(|it| cell(it).to_owned()));
        row.extend(has_drivers.then(|| judged.floor.map(|it| it.to_string()).unwrap_or_default()));
        row
    });
    table(headings, rows)
}

/// A table of the paths whose last nodes are the largest.
fn largest<'a>(
    headings: &[&str],
    paths: impl Iterator<Item = Vec<&'a Node>>,
    most: usize,
) -> String {
    let last = |path: &[&Node]| path.last().map_or((0, 0), |node| (node.stored, node.size));
    let mut paths: Vec<_> = paths.collect();
    paths.sort_by_key(|path| std::cmp::Reverse(last(path)));
    let rows = paths.iter().take(most).map(|path| {
        let names = path
            .iter()
            .map(|node| match node.name.char_indices().nth(NAME_LEN) {
                Some((end, _)) => escape(&node.name[..end]) + "…",
                None => escape(&node.name),
            });
        names
            .chain(<[u64; 2]>::from(last(path)).map(size))
            .collect()
    });
    let headings = headings.iter().chain(&["stored", "before compression"]);
    table(headings.map(|it| it.to_string()).collect(), rows)
}

fn table(headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule = vec!["---".to_owned(); headings.len()];
    let lines = [headings, rule].into_iter().chain(rows);
    let lines: Vec<_> = lines
        .map(|cells| format!("| {} |", cells.join(" | ")))
        .collect();
    lines.join("\n")
}

/// Text that stays text: no markup, link, mention or HTML.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_word = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    for (at, &c) in chars.iter().enumerate() {
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // Inside a word, as in `sm_90`, this is no emphasis.
            '_' if at > 0 && is_word(at - 1) && is_word(at + 1) => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' => {
                out.extend(['\\', c])
            }
            ':' if chars.get(at + 1) == Some(&'/') => out += "\\:",
            _ => out.push(c),
        }
    }
    out
}
