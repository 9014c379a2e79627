//! The names that PyTorch has for architectures.

use kernpack_formats::gpus::list;

/// Each name with the targets that it stands for in `torch.utils.cpp_extension`.
const NAMES: [(&str, &str); 15] = [
    ("Kepler+Tesla", "3.7"),
    ("Kepler", "3.5+PTX"),
    ("Maxwell+Tegra", "5.3"),
    ("Maxwell", "5.0 5.2+PTX"),
    ("Pascal", "6.0 6.1+PTX"),
    ("Volta+Tegra", "7.2"),
    ("Volta", "7.0+PTX"),
    ("Turing", "7.5+PTX"),
    ("Ampere+Tegra", "8.7"),
    ("Ampere", "8.0 8.6+PTX"),
    ("Ada", "8.9+PTX"),
    ("Hopper", "9.0+PTX"),
    ("Blackwell+Tegra", "11.0"),
    ("Blackwell", "10.0 10.3 12.0 12.1+PTX"),
    ("Rubin", "10.7+PTX"),
];

/// A list with targets in place of PyTorch's names.
pub(super) fn expand(list: &str) -> String {
    let expand_part = |part: &str| {
        let words: Vec<&str> = part.split_whitespace().collect();
        let expanded = words.iter().enumerate().map(|(position, &word)| {
            let targets = targets_of(word).filter(|_| !ends_product_name(&words[..position], word));
            targets.unwrap_or_else(|| word.to_owned())
        });
        Vec::from_iter(expanded).join(" ")
    };
    Vec::from_iter(list.split([',', ';']).map(expand_part)).join(",")
}

/// The targets that a name stands for. A `+PTX` after the name adds PTX for the last of them.
fn targets_of(word: &str) -> Option<String> {
    let name = word.strip_suffix("+PTX").unwrap_or(word);
    let (_, targets) = NAMES
        .iter()
        .find(|(own, _)| own.eq_ignore_ascii_case(name))?;
    let suffix = if targets.ends_with("+PTX") {
        ""
    } else {
        &word[name.len()..]
    };
    Some(format!("{targets}{suffix}"))
}

/// Whether `word` belongs to the words before it, as in `RTX 6000 Ada`.
fn ends_product_name(before: &[&str], word: &str) -> bool {
    (0..before.len()).any(|start| {
        let before = before[start..].join(" ");
        let [together, apart] =
            [" ", ","].map(|gap| list::parse(&format!("{before}{gap}{word}")).ok());
        together.is_some() && together != apart
    })
}
