//! The views of `kernpack report`, and the words that both use.

pub(crate) mod html;
pub(crate) mod markdown;

use kernpack_core::coverage::{Reach, gpus};
use kernpack_core::text::size;
use kernpack_tools::judge::breakdown::Share;
use kernpack_tools::judge::check::CheckedGpu;
use kernpack_tools::judge::report::Report;
use kernpack_tools::judge::savings::{Action, Saving};

const LEGEND: &str = "native: every module has machine code. JIT: every module loads, and \
the driver compiles at least one. partial: some modules have no image. Each GPU is shown with its \
newest driver.";

const SAVINGS_NOTE: &str = "Each row is one command, and includes what plain slim saves, so the rows do not add up. \
A GPU that is left out may still run some code. A figure with ~ is an estimate.";
const SAVINGS_HEADINGS: [&str; 5] = [
    "to do",
    ">saves",
    ">of the download",
    ">beyond plain slim",
    "GPUs left out",
];

/// The report's first sentences, on its sizes.
fn headline(report: &Report<'_>) -> String {
    let code = marked(report.download_size, report.breakdown.is_estimate);
    let [all, stored, raw] = [report.size, report.sizes.stored_size, report.sizes.size].map(size);
    format!(
        "{all} to download, of which {code} is GPU code. That code takes {stored} of its files, and is {raw} before compression."
    )
}

/// A size, with a mark if it is an estimate.
fn marked(bytes: u64, is_estimate: bool) -> String {
    format!(
        "{}{}",
        if is_estimate && bytes > 0 { "~" } else { "" },
        size(bytes)
    )
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The cells under [`SAVINGS_HEADINGS`].
fn saving_cells(saving: &Saving, report: &Report<'_>) -> Vec<String> {
    let action = match saving.action {
        Action::Slim => "drop what no GPU loads".to_owned(),
        Action::Pack => "also pack the rest".to_owned(),
        Action::DropTarget => format!("drop {}", saving.target.as_deref().unwrap_or_default()),
        Action::DropPtx => "drop the PTX for GPUs without cubins".to_owned(),
    };
    let gpus = if saving.gpus.is_empty() {
        "none".to_owned()
    } else {
        gpus::ranges(&saving.gpus)
    };
    let plain = report.savings.iter().find(|own| own.action == Action::Slim);
    let beyond = saving
        .bytes
        .saturating_sub(plain.map_or(0, |plain| plain.bytes));
    vec![
        action,
        marked(saving.bytes, saving.is_estimate),
        percent(saving.bytes, report.size),
        marked(beyond, saving.is_estimate),
        gpus,
    ]
}

/// A table of where the download bytes go.
struct SizeTable {
    title: &'static str,
    /// The first is of the names, and the others are of numbers.
    headings: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

/// The tables that have any rows. What lies past `max_rows` is summed up in one more.
fn size_tables(report: &Report<'_>, max_rows: usize) -> Vec<SizeTable> {
    let breakdown = &report.breakdown;
    let table = |(title, name, counted, shares): (_, _, Option<&'static str>, &[Share])| {
        let (named, rest) = shares.split_at(shares.len().min(max_rows));
        let rest = (!rest.is_empty()).then(|| Share {
            name: format!("({} more)", rest.len()),
            download_size: rest.iter().map(|share| share.download_size).sum(),
            size: rest.iter().map(|share| share.size).sum(),
            count: rest.iter().map(|share| share.count).sum(),
        });
        let row = |share: &Share| {
            let download = marked(
                share.download_size,
                breakdown.is_estimate && counted.is_some(),
            );
            let cells = [
                share.name.clone(),
                download,
                percent(share.download_size, report.size),
                size(share.size),
            ];
            Vec::from_iter(
                cells
                    .into_iter()
                    .chain(counted.map(|_| share.count.to_string())),
            )
        };
        SizeTable {
            title,
            headings: [name, ">download", ">share", ">before compression"]
                .into_iter()
                .chain(counted)
                .collect(),
            rows: named.iter().chain(&rest).map(row).collect(),
        }
    };
    let tables = [
        (
            "By target",
            "target",
            Some(">images"),
            &breakdown.by_target[..],
        ),
        (
            "By source file",
            "source",
            Some(">modules"),
            &breakdown.by_source,
        ),
        (
            "By template",
            "template or kernel",
            Some(">instances"),
            &breakdown.by_template,
        ),
        (
            "Large files without GPU code",
            "file",
            None,
            &breakdown.other_files,
        ),
    ];
    tables
        .into_iter()
        .map(table)
        .filter(|table| !table.rows.is_empty())
        .collect()
}

/// The word in a cell of a matrix.
fn cell_word(cell: &CheckedGpu<'_>) -> &'static str {
    match cell.coverage {
        Reach::None => "none",
        Reach::Partial => "partial",
        Reach::Full if cell.jit_modules == 0 => "native",
        Reach::Full => "JIT",
    }
}
