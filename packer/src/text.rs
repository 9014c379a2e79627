//! Sizes, counts and names as people read and write them.

use std::borrow::Cow;
use std::fmt::Display;

use crate::{Error, Result};

/// How many items [`some_of`] spells out.
const ITEMS_SHOWN: usize = 4;

/// `text` with escapes for whatever would steer a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// `1 module`, `2 modules`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `a, b, c, d and 3 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(ITEMS_SHOWN);
    let shown: Vec<_> = shown.map(|item| item.to_string()).collect();
    let shown = printable(&shown.join(", ")).into_owned();
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `512 B`, `43.1 MB`: powers of 1000, as package indexes count.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..999_950 => format!("{:.1} kB", bytes as f64 / 1e3),
        999_950..999_950_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

/// Reads `1000`, `100MB`, `1.5 GiB` or `64k`. Only `KiB`, `MiB` and `GiB` are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    let word = text.trim().to_ascii_lowercase();
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let factor = match unit.trim_start().trim_end_matches('b') {
        "" => Some(1),
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        "ki" => Some(1 << 10),
        "mi" => Some(1 << 20),
        "gi" => Some(1 << 30),
        _ => None::<u32>,
    };
    let number = word[..word.len() - unit.len()].parse::<f64>().ok();
    let bytes = number.zip(factor).map(|(n, factor)| n * f64::from(factor));
    bytes.map(|bytes| bytes.round() as u64).ok_or_else(|| {
        Error::invalid(format!(
            "{text:?} is not a size: write one like 100MB, 1.5GiB or 4096"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_every_unit() {
        for (text, bytes) in [
            ("4096", 4096),
            ("12 B", 12),
            ("64k", 64_000),
            ("43.1MB", 43_100_000),
            ("1.5 GiB", 3 << 29),
        ] {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "MB", "-1", "1,5MB", "1.2.3", "10 parsecs"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_never_rounds_up_to_a_thousand() {
        assert_eq!(
            [999, 999_949, 999_950].map(size),
            ["999 B", "999.9 kB", "1.0 MB"]
        );
    }

    #[test]
    fn names_cannot_steer_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
