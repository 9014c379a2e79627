//! Markdown in which names from an input stay text.

use kernpack_core::text::printable;

/// A table of plain text. A leading `>` in a heading aligns its column to the right.
pub(crate) fn table(
    headings: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let rows = rows
        .into_iter()
        .map(|cells| Vec::from_iter(cells.iter().map(|cell| escape(cell))));
    let (headings, rule) = (headings.iter().map(AsRef::as_ref))
        .map(|heading| match heading.strip_prefix('>') {
            Some(heading) => (escape(heading), "--:".to_owned()),
            None => (escape(heading), "---".to_owned()),
        })
        .unzip();
    let lines = [headings, rule].into_iter().chain(rows);
    let lines = lines.map(|cells: Vec<String>| format!("| {} |", cells.join(" | ")));
    Vec::from_iter(lines).join("\n")
}

/// A block of code. Its fence is longer than any run of backticks in it.
pub(crate) fn code_block(lines: &[String]) -> String {
    let text = Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}sh\n{text}\n{fence}")
}

/// Text that stays text: no markup, link, mention or HTML.
pub(crate) fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_word = |index: usize| chars.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    for (index, &c) in chars.iter().enumerate() {
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // Inside a word, as in `sm_90`, this is no emphasis.
            '_' if index > 0 && is_word(index - 1) && is_word(index + 1) => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' => {
                out.extend(['\\', c])
            }
            ':' if chars.get(index + 1) == Some(&'/') => out += "\\:",
            _ => out.push(c),
        }
    }
    out
}
