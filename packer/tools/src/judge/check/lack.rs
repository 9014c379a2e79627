//! The ways in which one module can fall short on a GPU.

use kernpack_core::coverage::{Coverage, Verdict};
use kernpack_formats::target::{Sm, Suffix};

/// How a module falls short, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lack {
    /// It has no image.
    Missing,
    /// It has only plain code, where `a` or `f` code is required.
    Plain,
    /// The driver has to compile it, where machine code is required.
    Jit,
}

/// A module that falls short.
#[derive(Clone, Copy)]
pub(super) struct Lacking<'a, 'b> {
    pub(super) verdict: &'b Verdict<'a>,
    pub(super) lack: Lack,
}

impl Lack {
    pub(super) const ALL: [Self; 3] = [Self::Missing, Self::Plain, Self::Jit];

    /// Its name in a baseline.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Plain => "plain",
            Self::Jit => "jit",
        }
    }
}

/// What code must be like in order to count.
#[derive(Clone, Copy)]
pub(super) struct Standard {
    pub(super) native: bool,
    pub(super) suffix: Suffix,
}

impl Standard {
    pub(super) fn lack_of(self, verdict: &Verdict<'_>) -> Option<Lack> {
        let Some(choice) = verdict.served() else {
            return Some(Lack::Missing);
        };
        if Sm::of(&choice.image.info.target).is_some_and(|sm| sm.suffix < self.suffix) {
            return Some(Lack::Plain);
        }
        (self.native && choice.jit).then_some(Lack::Jit)
    }

    /// The modules that count and fall short, the worst first.
    pub(super) fn lacking<'a, 'b>(self, coverage: &'b Coverage<'a>) -> Vec<Lacking<'a, 'b>> {
        let verdicts = coverage.missing.iter().chain(coverage.served());
        let lacking = verdicts.filter_map(|verdict| {
            let lack = self.lack_of(verdict)?;
            Some(Lacking { verdict, lack })
        });
        let mut lacking = Vec::from_iter(lacking);
        lacking.sort_by_key(|lacking| lacking.lack);
        lacking
    }
}
