//! Which code a GPU takes, and which the driver likes best.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Ptx,
    Cubin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Suffix {
    None,
    F,
    A,
}

/// The kind and target of an image. The driver prefers the greater of two that fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arch {
    pub(crate) kind: Kind,
    pub(crate) sm: u32,
    pub(crate) suffix: Suffix,
}

pub(crate) fn is_tegra(sm: u32) -> bool {
    matches!(sm, 32 | 53 | 62 | 72 | 87 | 88)
}

/// CUDA 13 renamed sm_101.
fn renamed(sm: u32) -> u32 {
    if sm == 101 { 110 } else { sm }
}

impl Arch {
    /// Reads what follows the underscore in `sm_90a`.
    pub(crate) fn parse(kind: Kind, name: &str) -> Option<Self> {
        let (_, name) = name.split_once('_')?;
        let digits = name.trim_end_matches(['a', 'f']);
        let suffix = match &name[digits.len()..] {
            "" => Suffix::None,
            "f" => Suffix::F,
            "a" => Suffix::A,
            _ => return None,
        };
        let sm = digits.parse().ok()?;
        Some(Self { kind, sm, suffix })
    }

    pub(crate) fn fits(self, gpu: u32) -> bool {
        let (code, gpu) = (renamed(self.sm), renamed(gpu));
        let in_family = code / 10 == gpu / 10 && code <= gpu;
        match (self.kind, self.suffix) {
            (Kind::Cubin, Suffix::A) => code == gpu,
            (Kind::Cubin, _) if is_tegra(code) || is_tegra(gpu) => code == gpu,
            (Kind::Cubin, _) | (Kind::Ptx, Suffix::F) => in_family,
            (Kind::Ptx, Suffix::A) => self.sm == gpu,
            (Kind::Ptx, Suffix::None) => self.sm <= gpu,
        }
    }

    /// `90a`.
    pub(crate) fn number(self) -> String {
        let letter = match self.suffix {
            Suffix::None => "",
            Suffix::F => "f",
            Suffix::A => "a",
        };
        format!("{}{letter}", self.sm)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Ptx => write!(f, "compute_{}", self.number()),
            Kind::Cubin => write!(f, "sm_{}", self.number()),
        }
    }
}

/// The position of the one entry of a fatbin that the driver tries.
pub(crate) fn pick(entries: impl Iterator<Item = (usize, Arch)>, gpu: u32) -> Option<usize> {
    // Of equal entries the first wins, except for plain PTX of the GPU's own target.
    let last_wins = Arch {
        kind: Kind::Ptx,
        sm: gpu,
        suffix: Suffix::None,
    };
    let (position, _) = entries
        .filter(|(_, arch)| arch.fits(gpu))
        .reduce(|best, next| {
            let better = next.1 > best.1 || (next.1 == best.1 && next.1 == last_wins);
            if better { next } else { best }
        })?;
    Some(position)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(name: &str) -> Arch {
        let kind = if name.starts_with("ptx") {
            Kind::Ptx
        } else {
            Kind::Cubin
        };
        Arch::parse(kind, name).unwrap()
    }

    #[test]
    fn picks_what_the_true_linker_picked() {
        let mut compared = 0;
        for row in crate::load::tests::rows("linker-selection.tsv") {
            let gpu = row[0].trim_end_matches(['a', 'f']).parse().unwrap();
            let entries: Vec<_> = row[1].split(' ').map(arch).collect();
            // The linker can prefer PTX to a cubin that fits, which the module loader was never
            // seen to do.
            if entries.iter().any(|entry| entry.kind != entries[0].kind) {
                continue;
            }
            let picked = pick(entries.iter().copied().enumerate(), gpu).map(|at| entries[at]);
            let expected = (row[2] != "none").then(|| arch(&row[2]));
            assert_eq!(picked, expected, "{row:?}");
            compared += 1;
        }
        assert!(compared > 2000, "{compared}");
    }
}
