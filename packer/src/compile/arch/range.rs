//! Limits on the targets of one input, such as `>=8.0`.

use kernpack_core::{Result, error};
use kernpack_formats::gpus::list::{self, Code, Item};
use kernpack_formats::target::{ComputeCapability, Sm, Suffix};

use super::{Targets, Wanted};

/// The GPUs that an input can be compiled for. The default has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ArchRange {
    from: Option<ComputeCapability>,
    below: Option<ComputeCapability>,
}

impl ArchRange {
    /// Whether a text is meant as a range, and not as a list.
    pub(super) fn is_meant(text: &str) -> bool {
        text.contains(['<', '>'])
    }

    /// Reads `>=8.0`, `<9.0`, or both.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            error::invalid(format!(
                "{text:?} is no range of targets: write one like \">=8.0\", \"<9.0\" or \">=8.0 <9.0\""
            ))
        };
        let capability = |word: Option<&str>| match list::parse(word?).ok()?[..] {
            [Item::Sm(sm, Code::Unstated | Code::Cubin)] if sm.suffix == Suffix::Plain => {
                Some(sm.capability())
            }
            _ => None,
        };
        let spaced = text
            .replace(">=", " >= ")
            .replace('<', " < ")
            .replace([',', ';'], " ");
        let (mut words, mut range) = (spaced.split_whitespace(), Self::default());
        while let Some(sign) = words.next() {
            let limit = match sign {
                ">=" if range.from.is_none() => &mut range.from,
                "<" if range.below.is_none() => &mut range.below,
                _ => return Err(invalid()),
            };
            *limit = Some(capability(words.next()).ok_or_else(invalid)?);
        }
        match range.from.zip(range.below) {
            Some((from, below)) if from >= below => Err(invalid()),
            _ => Ok(range),
        }
    }

    /// The targets that lie in the range.
    ///
    /// A lower target that serves GPUs in the range is raised to its start, so that those GPUs keep
    /// their code: from 8.6 on, `7.5+PTX 8.0` becomes `8.6+PTX`.
    pub(super) fn limit(&self, targets: Targets) -> Targets {
        let mut kept = Targets::new();
        for (sm, wanted) in targets {
            let (sm, wanted) = match self.from.filter(|&from| sm.capability() < from) {
                None => (sm, wanted),
                Some(from) => {
                    let is_same_major = sm.capability().major() == from.major();
                    let (cubin, ptx) = match sm.suffix {
                        Suffix::Plain => (is_same_major, true),
                        Suffix::Family => (is_same_major, is_same_major),
                        Suffix::Arch => (false, false),
                    };
                    let raised = Wanted {
                        cubin: wanted.cubin && cubin,
                        ptx: wanted.ptx && ptx,
                    };
                    let suffix = sm.suffix;
                    (
                        Sm {
                            suffix,
                            ..Sm::plain(from)
                        },
                        raised,
                    )
                }
            };
            if wanted != Wanted::default() && self.below.is_none_or(|below| sm.capability() < below)
            {
                kept.entry(sm).or_default().add(wanted);
            }
        }
        kept
    }
}
