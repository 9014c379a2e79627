//! The report as one HTML page that needs no other file.

use kernpack_packer::coverage::{Coverage, Extent};
use kernpack_packer::text::{printable, some_of};

use super::{LEGEND, Matrix, Report, cell};
use crate::json;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("treemap.js");

pub(crate) fn render(report: &Report<'_>) -> String {
    let (name, headline) = (escape(&report.sizes.name), report.headline());
    let problem = |it: &String| {
        format!(
            "<p class=\"problem\">Could not be read: {}</p>\n",
            escape(it)
        )
    };
    let problems: String = report.problems.iter().map(problem).collect();
    let matrices: String = report.matrices().iter().map(matrix).collect();
    // Inside a script element, only `<` could end the data early.
    let sizes = json::sizes(&report.sizes)
        .to_string()
        .replace('<', "\\u003c");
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
{problems}<h2>Coverage</h2>
{matrices}<p class="note">{LEGEND}</p>
<h2>What takes the space</h2>
<div class="bar"><nav id="path" aria-label="Place in the treemap"></nav>
<label><input type="checkbox" id="raw"> before compression</label></div>
<div id="treemap"><noscript>The treemap needs JavaScript.</noscript></div>
<p class="note">Click a box to look inside. A kernel's stored size is its share of its image's.</p>
<table id="parts"></table>
<script type="application/json" id="sizes">{sizes}</script>
<script>
{SCRIPT}</script>
</body>
</html>
"#
    )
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
    html += if has_drivers {
        "<th>lowest driver</th></tr>\n"
    } else {
        "</tr>\n"
    };
    for (judged, cells) in &matrix.rows {
        html += &format!(
            "<tr><th scope=\"row\">{}</th>",
            escape(&judged.library.name)
        );
        for coverage in cells {
            let (word, details) = (cell(coverage), escape(&details(coverage)));
            let shown = if coverage.extent() == Extent::None {
                "–"
            } else {
                word
            };
            html += &format!("<td class=\"{word}\" title=\"{details}\">{shown}</td>");
        }
        if has_drivers {
            let floor = judged
                .floor
                .map(|floor| floor.to_string())
                .unwrap_or_default();
            html += &format!("<td class=\"driver\">{floor}</td>");
        }
        html += "</tr>\n";
    }
    html + "</table></div>\n"
}

fn details(coverage: &Coverage<'_>) -> String {
    if coverage.extent() == Extent::None {
        return format!("{} gets nothing", coverage.gpu);
    }
    let mut text = format!("{} gets {}", coverage.gpu, some_of(coverage.images()));
    text.extend(
        coverage
            .floor()
            .map(|floor| format!("; lowest driver {floor}")),
    );
    if !coverage.missing.is_empty() {
        let names = some_of(coverage.missing.iter().map(|it| &it.module.name));
        text += &format!(
            "; {} of {} modules are missing: {names}",
            coverage.missing.len(),
            coverage.total()
        );
    }
    text
}

fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
