//! The modules that a project expects to fall short, and the file in which it records them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kernpack_core::library::{Library, LibraryFormat};
use kernpack_core::manifest::Value;
use kernpack_core::read::names;
use kernpack_core::text::printable;
use kernpack_core::{Result, error};
use kernpack_formats::gpus::{Gpu, list};

use super::lack::Lack;

/// The first line of a baseline's file.
const TITLE: &str =
    "# The modules that `kernpack check --baseline` expects to fall short, each with its GPUs.";
/// What a baseline calls the library of all loose images, which has the input's name elsewhere.
const LOOSE_IMAGES: &str = "(loose images)";

/// For each library and GPU, the modules that may fall short.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Baseline(BTreeMap<(String, Gpu), Expected>);

/// How many modules of each source may fall short in each way.
pub(super) type Expected = BTreeMap<(Lack, Modules), usize>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Modules {
    /// The whole library, with any modules that it will gain.
    All,
    OfSource(String),
}

impl Baseline {
    /// Reads a baseline's file.
    pub fn parse(file: &Value) -> Result<Self> {
        let mut baseline = Self::default();
        let no_native = || {
            Err(error::invalid(
                "a baseline cannot depend on this machine's GPUs",
            ))
        };
        for (library, _, lacks) in file.entries()? {
            lacks.check_keys(&Lack::ALL.map(Lack::word))?;
            for lack in Lack::ALL {
                for (key, _, gpus) in lacks.get(lack.word()).map_or(Ok(&[][..]), Value::entries)? {
                    let (modules, count) = parse_key(key);
                    for gpu in gpus.parse_text(|text| list::gpus(&list::parse(text)?, no_native))? {
                        let expected = baseline.0.entry((library.clone(), gpu)).or_default();
                        let sum = expected.entry((lack, modules.clone())).or_default();
                        *sum = sum.saturating_add(count);
                    }
                }
            }
        }
        Ok(baseline)
    }

    /// What the baseline calls each library: its path without versions, unless that is ambiguous.
    pub(super) fn names(&self, libraries: &[Library]) -> Vec<String> {
        let stable = |library: &Library| match library.format {
            LibraryFormat::LooseImages => LOOSE_IMAGES.to_owned(),
            _ => printable(&names::stable_path(&library.name)).into_owned(),
        };
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for library in libraries {
            *counts.entry(stable(library)).or_default() += 1;
        }
        let recorded = BTreeSet::from_iter(self.0.keys().map(|(library, _)| library));
        let name = |library: &Library| {
            let (full, stable) = (printable(&library.name).into_owned(), stable(library));
            if counts[&stable] > 1 || recorded.contains(&full) {
                full
            } else {
                stable
            }
        };
        libraries.iter().map(name).collect()
    }

    pub(super) fn insert(&mut self, library: &str, gpu: &Gpu, expected: Expected) {
        self.0.insert((library.to_owned(), gpu.clone()), expected);
    }

    /// What is left for one library and GPU to [spend](Allowance::spend).
    pub(super) fn allowance(&self, library: &str, gpu: &Gpu) -> Allowance {
        let expected = self.0.get(&(library.to_owned(), gpu.clone()));
        Allowance(expected.cloned().unwrap_or_default())
    }

    /// This baseline, with what a check has `found` in place of what it has looked at.
    ///
    /// If it has looked at the whole input, the libraries that it has not seen are gone.
    #[must_use]
    pub fn updated(&self, found: &Self, is_whole_input: bool) -> Self {
        let gpus = BTreeSet::from_iter(found.0.keys().map(|(_, gpu)| gpu));
        let mut updated = self.clone();
        updated
            .0
            .retain(|(_, gpu), _| !(is_whole_input && gpus.contains(gpu)));
        updated.0.extend(found.0.clone());
        updated.0.retain(|_, expected| !expected.is_empty());
        updated
    }

    /// How many pairs of a source and a GPU this baseline excuses, and `other` does not.
    pub fn count_beyond(&self, other: &Self) -> usize {
        let beyond = |((library, gpu), expected): (&(String, Gpu), &Expected)| {
            let mut allowance = other.allowance(library, gpu);
            let entries = expected.iter();
            entries
                .filter(|&((lack, modules), &count)| !allowance.take(*lack, modules, count))
                .count()
        };
        self.0.iter().map(beyond).sum()
    }
}

/// The part of a baseline that one library's modules on one GPU have not used yet.
pub(super) struct Allowance(Expected);

impl Allowance {
    /// Whether one more module of this source may fall short in this way.
    pub(super) fn spend(&mut self, lack: Lack, source: &str) -> bool {
        self.take(lack, &Modules::of_source(source), 1)
    }

    fn take(&mut self, lack: Lack, modules: &Modules, count: usize) -> bool {
        // A module that is expected to be missing may also be there, and need JIT.
        let as_bad_or_worse = Lack::ALL
            .into_iter()
            .rev()
            .filter(|&recorded| recorded <= lack);
        for recorded in as_bad_or_worse {
            if self.0.contains_key(&(recorded, Modules::All)) {
                return true;
            }
            if let Some(left) = self.0.get_mut(&(recorded, modules.clone()))
                && *left >= count
            {
                *left -= count;
                return true;
            }
        }
        false
    }
}

impl Modules {
    pub(super) fn of_source(source: &str) -> Self {
        Self::OfSource(printable(source).into_owned())
    }
}

/// Reads `*`, `a.cu`, or `a.cu x3` for three modules of one source.
fn parse_key(key: &str) -> (Modules, usize) {
    let counted = key.rsplit_once(" x");
    match counted.and_then(|(source, count)| Some((source, count.parse().ok()?))) {
        Some((source, count)) => (Modules::OfSource(source.to_owned()), count),
        None if key == "*" => (Modules::All, 1),
        None => (Modules::OfSource(key.to_owned()), 1),
    }
}

/// The text that [`parse_key`] reads back.
fn key_of(modules: &Modules, count: usize) -> String {
    match modules {
        Modules::All => "*".to_owned(),
        Modules::OfSource(source) if parse_key(source) == (modules.clone(), count) => {
            source.clone()
        }
        Modules::OfSource(source) => format!("{source} x{count}"),
    }
}

/// The file, in TOML: a table for each library, with a line for each source.
impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names have no control characters here, so these are all the escapes that they need.
        let quoted = |text: &str| {
            format!(
                "\"{}\"",
                printable(text).replace('\\', "\\\\").replace('"', "\\\"")
            )
        };
        let mut tables: BTreeMap<_, BTreeMap<String, Vec<String>>> = BTreeMap::new();
        for ((library, gpu), expected) in &self.0 {
            for ((lack, modules), &count) in expected {
                let table = tables.entry((library, lack)).or_default();
                table
                    .entry(key_of(modules, count))
                    .or_default()
                    .push(gpu.to_string());
            }
        }
        writeln!(
            f,
            "{TITLE}\n# `--update-baseline` writes this file. \"*\" stands for a whole library."
        )?;
        for ((library, lack), lines) in tables {
            writeln!(f, "\n[{}.{}]", quoted(library), lack.word())?;
            for (key, gpus) in lines {
                writeln!(f, "{} = {}", quoted(&key), quoted(&gpus.join(" ")))?;
            }
        }
        Ok(())
    }
}
