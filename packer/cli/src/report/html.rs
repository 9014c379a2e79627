//! The report as one HTML page that needs no other file.

use kernpack_core::Error;
use kernpack_core::coverage::Reach;
use kernpack_core::text::{printable, some_of};
use kernpack_tools::judge::check::CheckedGpu;
use kernpack_tools::judge::report::{Matrix, Report};
use kernpack_tools::judge::source::some_sources;

use super::{
    LEGEND, SAVINGS_HEADINGS, SAVINGS_NOTE, SizeTable, cell_word, headline, saving_cells,
    size_tables,
};

/// How many parts a table of sizes names. It scrolls.
const ROWS: usize = 500;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("treemap.js");

pub(crate) fn render(report: &Report<'_>, problems: &[Error]) -> String {
    let (name, headline) = (escape(&report.sizes.name), headline(report));
    let problems = problems.iter().map(|problem| escape(&problem.to_string()));
    let problems: String = problems
        .map(|why| format!("<p class=\"problem\">Could not be read: {why}</p>\n"))
        .collect();
    let savings = savings(report);
    let tables: String = size_tables(report, ROWS).iter().map(size_table).collect();
    let matrices: String = report.matrices.iter().map(matrix).collect();
    let sizes = serde_json::to_string(&report.sizes).expect("sizes have only names and numbers");
    // Inside a script element, only `<` could end the data early.
    let sizes = sizes.replace('<', "\\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>GPU code in {name}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>GPU code in {name}</h1>
<p>{headline}</p>
{problems}{savings}<h2>What takes the space</h2>
<div class="tables">
{tables}</div>
<h3>By library, target and kernel</h3>
<div class="bar"><nav id="path" aria-label="Place in the treemap"></nav>
<label><input type="checkbox" id="raw"> before compression</label></div>
<div id="treemap"><noscript>The treemap needs JavaScript.</noscript></div>
<p class="note">Click a box to look inside. A kernel's stored size is its share of its image's.</p>
<div class="tall-table"><table id="parts"></table></div>
<h2>Coverage</h2>
{matrices}<p class="note">{LEGEND}</p>
<script type="application/json" id="sizes">{sizes}</script>
<script>
{SCRIPT}</script>
</body>
</html>
"#
    )
}

fn savings(report: &Report<'_>) -> String {
    if report.savings.is_empty() {
        return String::new();
    }
    let headings = [&SAVINGS_HEADINGS[..], &["command"]].concat();
    let rows = report.savings.iter().map(|saving| {
        let cells = cells("td", &headings, &saving_cells(saving, report));
        format!(
            "<tr>{cells}<td><code>{}</code></td></tr>\n",
            escape(&saving.command)
        )
    });
    format!(
        "<h2>What to cut</h2>\n<table class=\"sizes\" id=\"savings\">\n<tr>{}</tr>\n{}</table>\n<p class=\"note\">{SAVINGS_NOTE}</p>\n",
        heading_cells(&headings),
        String::from_iter(rows)
    )
}

fn size_table(table: &SizeTable) -> String {
    let rows = table
        .rows
        .iter()
        .map(|row| format!("<tr>{}</tr>\n", cells("td", &table.headings, row)));
    format!(
        "<section><h3>{}</h3>\n<div class=\"tall-table\"><table class=\"sizes\">\n<tr>{}</tr>\n{}</table></div></section>\n",
        table.title,
        heading_cells(&table.headings),
        String::from_iter(rows)
    )
}

fn heading_cells(headings: &[&str]) -> String {
    let texts = headings
        .iter()
        .map(|heading| heading.trim_start_matches('>').to_owned());
    cells("th", headings, &Vec::from_iter(texts))
}

/// A row's cells. A leading `>` in a heading marks a column of numbers.
fn cells(tag: &str, headings: &[&str], texts: &[String]) -> String {
    let cell = |(heading, text): (&&str, &String)| {
        let class = if heading.starts_with('>') {
            " class=\"number\""
        } else {
            ""
        };
        format!("<{tag}{class}>{}</{tag}>", escape(text))
    };
    headings.iter().zip(texts).map(cell).collect()
}

fn matrix(matrix: &Matrix<'_>) -> String {
    let has_drivers = matrix.vendor == "NVIDIA";
    let mut html = format!(
        "<div class=\"scroll\"><table class=\"matrix\">\n<tr><th>{}</th>",
        matrix.vendor
    );
    for gpu in &matrix.gpus {
        let name = escape(&gpu.to_string());
        let product = gpu.products().split(',').next().unwrap_or_default();
        html += &format!("<th scope=\"col\"><span>{name} <small>{product}</small></span></th>");
    }
    html.extend(has_drivers.then_some("<th>lowest driver</th>"));
    html += "</tr>\n";
    for row in &matrix.rows {
        html += &format!("<tr><th scope=\"row\">{}</th>", escape(row.library));
        for cell in &row.gpus {
            let (word, details) = (cell_word(cell), escape(&details(cell)));
            let shown = if word == "none" { "–" } else { word };
            html += &format!("<td class=\"{word}\" title=\"{details}\">{shown}</td>");
        }
        if has_drivers {
            let lowest = String::from_iter(row.lowest_driver.map(|lowest| lowest.to_string()));
            html += &format!("<td class=\"driver\">{lowest}</td>");
        }
        html += "</tr>\n";
    }
    html + "</table></div>\n"
}

/// A cell's tooltip.
fn details(cell: &CheckedGpu<'_>) -> String {
    if cell.coverage == Reach::None {
        return format!("{} gets nothing", cell.gpu);
    }
    let mut text = format!("{} gets {}", cell.gpu, some_of(&cell.images));
    if let Some(lowest) = cell.lowest_driver {
        text += &format!("; lowest driver {}", lowest.text_for(&cell.gpu));
    }
    if let missing @ 1.. = cell.missing_modules.len() {
        let (total, names) = (cell.total_modules(), some_sources(&cell.missing_sources));
        text += &format!("; {missing} of {total} modules are missing: {names}");
    }
    text
}

fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
