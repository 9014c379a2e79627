//! Dependency files, in Make's syntax.

use std::path::{Path, PathBuf};

/// The prerequisites in what `nvcc -MD` wrote, which has one on each line.
pub(super) fn parse(text: &str) -> Vec<PathBuf> {
    let prerequisites = text.split_once(": ").map_or("", |(_, rest)| rest);
    let lines = prerequisites.lines().map(str::trim);
    let lines = lines.map(|line| line.strip_suffix(" \\").unwrap_or(line));
    let paths = lines.take_while(|line| !line.is_empty());
    paths
        .map(|path| path.replace("\\ ", " ").replace("\\#", "#").into())
        .collect()
}

/// A rule that Make, Ninja and CMake read.
pub(crate) fn rule(target: &Path, prerequisites: &[PathBuf]) -> String {
    // A `=` would make the line an assignment, so it gets a wildcard as the signs in `escape` do.
    let names = Vec::from_iter(
        prerequisites
            .iter()
            .map(|path| escape(path).replace('=', "?")),
    );
    let mut rule = escape(target) + ":";
    for name in &names {
        rule += &format!(" \\\n  {name}");
    }
    rule += "\n";
    // Without a rule of its own, a header that is deleted would stop Make for good.
    for name in &names {
        rule += &format!("\n{}:\n", name.replace('%', "\\%"));
    }
    rule
}

/// Whether a text is a [`rule`] for `target`.
pub(crate) fn is_rule(text: &[u8], target: &Path) -> bool {
    text.starts_with((escape(target) + ":").as_bytes())
}

/// Whether a text starts with a rule for one target, and has no recipe as a Makefile would.
pub(crate) fn starts_with_rule(text: &[u8]) -> bool {
    let text = str::from_utf8(text).unwrap_or_default().replace("\\ ", "_");
    let first_word = text.split_whitespace().next().unwrap_or_default();
    first_word.ends_with(':') && !text.contains("\n\t")
}

/// A path as a word of a rule.
fn escape(path: &Path) -> String {
    let mut word = String::new();
    for character in path.to_string_lossy().chars() {
        match character {
            std::path::MAIN_SEPARATOR => word.push('/'),
            '$' => word.push_str("$$"),
            // The colon of a Windows drive is understood as it is.
            ' ' | '#' | ':' if character != ':' || cfg!(unix) => word.extend(['\\', character]),
            // No escape for these works everywhere. Make expands the wildcard, and Ninja, which
            // finds no such file, packs again at each build.
            ';' | '|' | '\\' | '\t' | '\r' | '\n' => word.push('?'),
            _ => word.push(character),
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_and_signs_survive_both_ways() {
        let paths = parse("out : a\\ b/s.cu \\\r\n    C:/x.h \\\n    a\\ b/h\\ #$.h\n\nC:/x.h:\n");
        let expected = ["a b/s.cu", "C:/x.h", "a b/h #$.h"];
        assert_eq!(paths, expected.map(PathBuf::from));
        assert_eq!(
            rule("k 1.kpk".as_ref(), &paths[2..]),
            "k\\ 1.kpk: \\\n  a\\ b/h\\ \\#$$.h\n\na\\ b/h\\ \\#$$.h:\n"
        );
    }
}
