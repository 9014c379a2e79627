//! How the code and the driver that each GPU needs have changed.

use std::collections::{BTreeMap, HashSet};

use kernpack_core::coverage::{Choice, Coverage, Verdict};
use kernpack_core::library::{Library, Module};
use kernpack_formats::gpus::{Gpu, nvidia};
use kernpack_formats::select::Platform;
use serde::Serialize;

use super::Promise;
use super::pair::Successors;
use crate::judge::label::is_specific;
use crate::judge::lowest_driver::LowestDriver;

/// What happened to some modules on a GPU, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CoverageChange {
    /// They had code, and have none.
    Lost,
    /// They had code for exactly this GPU or its family, as `sm_90a` is, and now have code without its features.
    FellBackToGeneric,
    /// They are new, and have no image for a GPU that the library serves otherwise.
    NewWithoutImage,
    /// They had machine code, and are now compiled by the driver.
    FellBackToJit,
    /// They were compiled by the driver, and now have machine code.
    NowNative,
    /// They had no code, and have some.
    Gained,
}

impl CoverageChange {
    pub(super) fn is_loss(self) -> bool {
        matches!(self, Self::Lost | Self::FellBackToGeneric)
    }
}

/// One change, with the GPUs and modules that it affects.
#[derive(Serialize)]
pub struct GpuChange<'a> {
    pub change: CoverageChange,
    /// Whether it counts against the release.
    pub loss: bool,
    pub gpus: Vec<Gpu>,
    /// The modules, by their old names where they had any.
    pub modules: Vec<&'a str>,
    /// The source of each of them.
    pub sources: Vec<&'a str>,
}

/// GPUs whose lowest driver has changed in the same way.
#[derive(Serialize)]
pub struct DriverChange {
    pub gpus: Vec<Gpu>,
    /// Whether they need a newer driver than before.
    pub rose: bool,
    /// Whether it counts against the release.
    pub loss: bool,
    pub old: LowestDriver,
    pub new: LowestDriver,
}

/// One module of a release.
pub(super) struct Member<'a> {
    pub(super) library: &'a Library,
    /// The same number for a library and its counterpart.
    pub(super) pair: usize,
    pub(super) module: &'a Module,
    pub(super) source: &'a str,
}

/// The modules of both releases, and where the code of each old one is now.
pub(super) struct Releases<'a> {
    pub(super) old: Vec<Member<'a>>,
    pub(super) new: Vec<Member<'a>>,
    pub(super) successors: Vec<Successors>,
    /// The positions of the new modules that have code of an old one.
    pub(super) continued: HashSet<usize>,
    /// The pairs whose old library is still there as a file, but without any GPU code.
    pub(super) without_gpu_code: HashSet<usize>,
}

/// The names and the sources of the modules that each change affects, by their pair of libraries.
pub(super) type Changes<'a> = BTreeMap<(usize, CoverageChange), Vec<(&'a str, &'a str)>>;

/// How many modules of a library count on a platform, and how many of those get code.
#[derive(Clone, Copy, Default)]
struct Tally {
    counting: usize,
    served: usize,
}

impl<'a> Releases<'a> {
    pub(super) fn changes_on(&self, gpu: &Gpu) -> Changes<'a> {
        let platform = Platform::named(gpu, None);
        let [(before, old_tallies), (after, new_tallies)] = [&self.old, &self.new].map(|side| {
            let verdict =
                |own: &Member<'a>| Verdict::of(&own.library.modules, own.module, &platform);
            let verdicts = Vec::from_iter(side.iter().map(verdict));
            let mut tallies: BTreeMap<usize, Tally> = BTreeMap::new();
            for (member, verdict) in side
                .iter()
                .zip(&verdicts)
                .filter(|(_, verdict)| verdict.counts)
            {
                let tally = tallies.entry(member.pair).or_default();
                tally.counting += 1;
                tally.served += usize::from(verdict.served().is_some());
            }
            (verdicts, tallies)
        });
        let is_gpu_gone = new_tallies.values().all(|tally| tally.served == 0);

        let mut changes = Changes::new();
        let mut note = |change: Option<CoverageChange>, member: &Member<'a>| {
            if let Some(change) = change {
                let names = changes.entry((member.pair, change)).or_default();
                names.push((&member.module.name, member.source));
            }
        };
        for ((member, was), successors) in self.old.iter().zip(&before).zip(&self.successors) {
            // A part of the old module fares as well as the best of the modules that it is in now.
            let change_of_part = |holders: &Vec<usize>| {
                let counting = holders
                    .iter()
                    .filter(|&&new| has_code(self.new[new].module));
                counting
                    .map(|&new| change(code(was), code(&after[new])))
                    .max_by_key(merit)
            };
            let parts = Vec::from_iter(successors.iter().filter_map(change_of_part));
            // Code that was removed has lost no GPU, unless a whole library or the release has lost it too.
            let is_library_lost = || {
                let (old, new) = (old_tallies.get(&member.pair), new_tallies.get(&member.pair));
                old.is_some_and(|old| old.served == old.counting)
                    && (new.is_some_and(|new| new.served == 0)
                        || self.without_gpu_code.contains(&member.pair))
            };
            note(
                match parts.is_empty() {
                    true => change(code(was), None).filter(|_| is_gpu_gone || is_library_lost()),
                    false => parts.into_iter().flatten().min(),
                },
                member,
            );
        }
        for (position, (member, is)) in self.new.iter().zip(&after).enumerate() {
            // A new module is a gain for a GPU only where the library had nothing for that GPU.
            let was_served = old_tallies
                .get(&member.pair)
                .is_some_and(|old| old.served > 0);
            let change = match is.served() {
                _ if self.continued.contains(&position) || !is.counts || is.module.is_emptied() => {
                    None
                }
                Some(_) => (!was_served).then_some(CoverageChange::Gained),
                None => was_served.then_some(CoverageChange::NewWithoutImage),
            };
            note(change, member);
        }
        changes
    }

    /// For each pair, the old library from which most of the code in its new library comes.
    pub(super) fn main_donors(&self) -> BTreeMap<usize, &'a Library> {
        let mut counts: BTreeMap<(usize, usize), (usize, &'a Library)> = BTreeMap::new();
        for (member, successors) in self.old.iter().zip(&self.successors) {
            for &new in successors.iter().flatten() {
                let to_and_from = (self.new[new].pair, member.pair);
                counts.entry(to_and_from).or_insert((0, member.library)).0 += 1;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, (count, _))| count);
        // Of several entries for one pair, the last stays.
        (counts
            .into_iter()
            .map(|((pair, _), (_, donor))| (pair, donor)))
        .collect()
    }
}

/// Whether a module has kernels or variables for some GPU, or had them until `slim` emptied it.
fn has_code(module: &Module) -> bool {
    module.is_emptied() || module.images.iter().any(|image| !image.info.empty)
}

/// The image that a GPU gets, unless the source has left out all its code for that GPU.
fn code<'a>(verdict: &Verdict<'a>) -> Option<Choice<'a>> {
    (verdict.served()).filter(|choice| verdict.counts && !choice.image.info.empty)
}

fn change(was: Option<Choice<'_>>, is: Option<Choice<'_>>) -> Option<CoverageChange> {
    let is_specific = |choice: Choice<'_>| is_specific(&choice.image.info.target);
    match (was, is) {
        (Some(_), None) => Some(CoverageChange::Lost),
        (None, Some(_)) => Some(CoverageChange::Gained),
        (Some(was), Some(is)) if is_specific(was) && !is_specific(is) => {
            Some(CoverageChange::FellBackToGeneric)
        }
        (Some(was), Some(is)) if !was.jit && is.jit => Some(CoverageChange::FellBackToJit),
        (Some(was), Some(is)) if was.jit && !is.jit => Some(CoverageChange::NowNative),
        _ => None,
    }
}

/// Orders what can happen to a module, the best last. No change lies between the bad and the good ones.
fn merit(change: &Option<CoverageChange>) -> (bool, Option<CoverageChange>) {
    (
        change.is_none_or(|change| change >= CoverageChange::NowNative),
        *change,
    )
}

/// How the lowest driver of each GPU differs between a library and its counterpart.
pub(super) fn driver_changes(
    old: &Library,
    new: &Library,
    gpus: &[Gpu],
    promise: &Promise,
) -> Vec<DriverChange> {
    let sides = [old, new].map(|library| (library, library.host_needs()));
    let mut changes: Vec<DriverChange> = Vec::new();
    // A GPU that is yet to come will come with a driver that is new enough.
    for gpu in gpus
        .iter()
        .filter(|&gpu| *gpu != Gpu::Nvidia(nvidia::FUTURE))
    {
        let [Some(old), Some(new)] = sides.each_ref().map(|(library, host)| {
            LowestDriver::of(&Coverage::of(&library.modules, gpu, None))
                .map(|lowest| lowest.with_host(host))
        }) else {
            continue;
        };
        let rose = new.driver > old.driver;
        let loss = rose
            && promise.covers(gpu)
            && promise.driver.is_none_or(|promised| new.driver > promised);
        let mut same = changes.iter_mut();
        match same
            .find(|other| (other.old.driver, other.new, other.loss) == (old.driver, new, loss))
        {
            _ if old.driver == new.driver => {}
            Some(same) => same.gpus.push(gpu.clone()),
            None => changes.push(DriverChange {
                gpus: vec![gpu.clone()],
                rose,
                loss,
                old,
                new,
            }),
        }
    }
    changes
}
