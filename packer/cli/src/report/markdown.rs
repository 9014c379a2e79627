//! The report as Markdown, for a CI summary.

use kernpack_core::Error;
use kernpack_core::text::size;
use kernpack_tools::judge::report::{Matrix, Report};

use super::{
    LEGEND, SAVINGS_HEADINGS, SAVINGS_NOTE, cell_word, headline, saving_cells, size_tables,
};
use crate::markdown::{code_block, escape, table};

/// How many parts a table of sizes names.
const ROWS: usize = 15;

pub(crate) fn render(report: &Report<'_>, problems: &[Error]) -> String {
    let title = format!("# GPU code in {}", escape(&report.sizes.name));
    let mut parts = vec![title, escape(&headline(report))];
    let problems = problems.iter().map(|problem| escape(&problem.to_string()));
    parts.extend(problems.map(|why| format!("> **Could not be read:** {why}")));

    if !report.savings.is_empty() {
        let rows = Vec::from_iter(
            report
                .savings
                .iter()
                .map(|saving| saving_cells(saving, report)),
        );
        let commands = (rows.iter().zip(&report.savings))
            .flat_map(|(cells, saving)| [format!("# {}", cells[0]), saving.command.clone()]);
        let commands = code_block(&Vec::from_iter(commands));
        parts.extend([
            "## What to cut".to_owned(),
            table(&SAVINGS_HEADINGS, rows),
            escape(SAVINGS_NOTE),
            commands,
        ]);
    }

    parts.push("## Size".to_owned());
    for own in size_tables(report, ROWS) {
        parts.extend([format!("### {}", own.title), table(&own.headings, own.rows)]);
    }
    let libraries = report.sizes.children.iter();
    let libraries =
        libraries.map(|node| vec![node.name.clone(), size(node.stored_size), size(node.size)]);
    parts.extend([
        "### By library".to_owned(),
        table(&["library", ">stored", ">before compression"], libraries),
    ]);

    for matrix in &report.matrices {
        parts.extend([format!("## Coverage: {}", matrix.vendor), coverage(matrix)]);
    }
    parts.push(LEGEND.to_owned());
    parts.join("\n\n") + "\n"
}

fn coverage(matrix: &Matrix<'_>) -> String {
    let has_drivers = matrix.rows.iter().any(|row| row.lowest_driver.is_some());
    let mut headings = vec!["library".to_owned()];
    headings.extend(matrix.gpus.iter().map(ToString::to_string));
    headings.extend(has_drivers.then(|| "lowest driver".to_owned()));
    let rows = matrix.rows.iter().map(|row| {
        let mut cells = vec![row.library.to_owned()];
        cells.extend(row.gpus.iter().map(|cell| cell_word(cell).to_owned()));
        let lowest = row.lowest_driver.map(|lowest| lowest.to_string());
        cells.extend(has_drivers.then(|| lowest.unwrap_or_default()));
        cells
    });
    table(&headings, rows)
}
