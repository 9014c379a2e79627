//! What changed between two releases.

mod gpus;
mod items;
mod kernels;
mod pair;
mod size;

use std::collections::{BTreeMap, HashSet};

use kernpack_core::coverage::gpus::shown;
use kernpack_core::library::{Contents, Library, Module};
use kernpack_core::read::download::Download;
use kernpack_core::read::names;
use kernpack_core::{Error, tree};
use kernpack_formats::gpus::{DriverVersion, Gpu};
use kernpack_formats::parallel;
use serde::Serialize;

pub use gpus::{CoverageChange, DriverChange, GpuChange};
pub use kernels::{KernelChange, SizeChange};
pub use size::{CauseOfSize, SizeCause, SizeExplanation, SourceChange};

use self::gpus::{Member, Releases};
use self::items::Side;
use self::kernels::Inventory;
use super::label::ImageLabel;
use super::lowest_driver::LowestDriver;
use super::source::source_of;

/// One side of a comparison.
pub struct Release<'a> {
    contents: &'a Contents,
    download: Download,
    /// The source of each module.
    sources: Vec<String>,
}

impl<'a> Release<'a> {
    pub fn new(contents: &'a Contents, download: Download) -> Self {
        Self {
            contents,
            download,
            sources: parallel::map(Vec::from_iter(contents.modules()), source_of),
        }
    }
}

/// What a project still promises. Whatever else a release gives up is shown, but is no loss.
#[derive(Default)]
pub struct Promise {
    /// The GPUs. Without a list, every GPU that the old release served.
    pub gpus: Option<Vec<Gpu>>,
    /// The oldest driver. Without it, the lowest drivers of the old release.
    pub driver: Option<DriverVersion>,
}

impl Promise {
    fn covers(&self, gpu: &Gpu) -> bool {
        self.gpus.as_ref().is_none_or(|gpus| gpus.contains(gpu))
    }
}

#[derive(Serialize)]
pub struct Diff<'a> {
    pub loss: bool,
    pub old_size: u64,
    pub new_size: u64,
    pub size_change: SizeExplanation,
    pub libraries: Vec<LibraryDiff<'a>>,
}

/// The changes in one library, which may be in only one of the releases.
#[derive(Serialize)]
pub struct LibraryDiff<'a> {
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
    /// Whether one of its changes counts against the release.
    pub loss: bool,
    /// What GPUs get now that they did not get before, or the other way round.
    pub gpu_changes: Vec<GpuChange<'a>>,
    pub lowest_driver: OldAndNew<Option<LowestDriver>>,
    pub driver_changes: Vec<DriverChange>,
    /// The modules that have no counterpart in the old release.
    pub modules_added: Vec<&'a str>,
    /// The modules that have no counterpart in the new release.
    pub modules_removed: Vec<&'a str>,
    /// The source of each added module.
    pub sources_added: Vec<&'a str>,
    /// The source of each removed module.
    pub sources_removed: Vec<&'a str>,
    pub targets: Vec<TargetSize>,
    /// The kernels that came, went or changed in size, the largest change first.
    pub kernels: Vec<KernelChange>,
}

#[derive(Serialize)]
pub struct OldAndNew<T> {
    pub old: T,
    pub new: T,
}

/// The bytes of all images of one kind and target, before compression.
#[derive(Serialize)]
pub struct TargetSize {
    #[serde(flatten)]
    pub label: ImageLabel,
    pub old_size: u64,
    pub new_size: u64,
}

impl LibraryDiff<'_> {
    /// Whether there is anything to tell.
    pub fn has_changes(&self) -> bool {
        let modules = self.modules_added.len() + self.modules_removed.len();
        let is_resized = |target: &TargetSize| target.old_size != target.new_size;
        modules + self.gpu_changes.len() + self.driver_changes.len() + self.kernels.len() > 0
            || self.targets.iter().any(is_resized)
    }
}

/// Compares each library with its counterpart. What cannot be decoded goes to `problems`.
pub fn diff<'a>(
    old: &'a Release<'_>,
    new: &'a Release<'_>,
    promise: &Promise,
    problems: &mut Vec<Error>,
) -> Diff<'a> {
    let [old_libraries, new_libraries] = [old, new].map(|side| {
        let libraries = side.contents.libraries.iter();
        Vec::from_iter(libraries.map(|library| Inventory::of(library, problems)))
    });
    let pairs = pair_libraries(&old_libraries, &new_libraries);
    let (old_members, old_items) = members(old, &old_libraries, &pairs, Side::Old);
    let (new_members, new_items) = members(new, &new_libraries, &pairs, Side::New);
    let successors = pair::successors(&old_items, &new_items);
    let releases = Releases {
        old: old_members,
        new: new_members,
        continued: successors.iter().flatten().flatten().copied().collect(),
        successors,
        without_gpu_code: without_gpu_code(old, new, &pairs),
    };

    let mut gpus = shown(old.contents.images().chain(new.contents.images()));
    let promised = promise.gpus.iter().flatten();
    gpus.extend(Vec::from_iter(
        promised.filter(|gpu| !gpus.contains(gpu)).cloned(),
    ));
    let mut libraries = parallel::map(&pairs, |[old, new]| {
        compare(
            old.map(|old| &old_libraries[old]),
            new.map(|new| &new_libraries[new]),
            &gpus,
            promise,
        )
    });
    // A library that is split off from another must not need a newer driver than that one did.
    for (pair, donor) in releases.main_donors() {
        if let [None, Some(new)] = pairs[pair] {
            libraries[pair].driver_changes =
                gpus::driver_changes(donor, new_libraries[new].library, &gpus, promise);
        }
    }
    add_modules(&mut libraries, &releases);
    add_gpu_changes(&mut libraries, &releases, &gpus, promise);
    for library in &mut libraries {
        library.loss = library.gpu_changes.iter().any(|change| change.loss)
            || library.driver_changes.iter().any(|change| change.loss);
    }
    Diff {
        loss: libraries.iter().any(|library| library.loss),
        old_size: old.contents.size,
        new_size: new.contents.size,
        size_change: size::explain(old, new),
        libraries,
    }
}

/// The positions of a library in the old and in the new release.
type Pair = [Option<usize>; 2];

/// Each old library with its counterpart, and then the libraries that are new.
fn pair_libraries(old: &[Inventory<'_>], new: &[Inventory<'_>]) -> Vec<Pair> {
    // Where each release has one library, those two are counterparts whatever their names.
    if old.len() == 1 && new.len() == 1 {
        return vec![[Some(0); 2]];
    }
    let [old, new] = [old, new].map(|side| Vec::from_iter(side.iter().map(items::of_library)));
    let counterparts = pair::one_to_one(&old, &new);
    let taken: HashSet<usize> = counterparts.iter().flatten().copied().collect();
    let added = (0..new.len()).filter(|new| !taken.contains(new));
    let kept_or_removed = (0..).zip(counterparts).map(|(old, new)| [Some(old), new]);
    kept_or_removed
        .chain(added.map(|new| [None, Some(new)]))
        .collect()
}

/// The pairs whose old library has become a file without GPU code, as after a build that found no nvcc.
fn without_gpu_code(old: &Release<'_>, new: &Release<'_>, pairs: &[Pair]) -> HashSet<usize> {
    // The extension tells a library from a Python file of the same name.
    let known_by = |name: &str| (names::stable_path(name), tree::extension(name));
    let files = new.download.other_files.iter();
    let files: HashSet<_> = files.map(|file| known_by(&file.name)).collect();
    let is_left = |pair: &Pair| match *pair {
        [Some(position), None] => files.contains(&known_by(&old.contents.libraries[position].name)),
        _ => false,
    };
    (0..pairs.len())
        .filter(|&pair| is_left(&pairs[pair]))
        .collect()
}

/// All modules of a release, and what each is known by.
fn members<'a>(
    release: &'a Release<'_>,
    libraries: &[Inventory<'a>],
    pairs: &[Pair],
    side: Side,
) -> (Vec<Member<'a>>, Vec<pair::Item>) {
    let pair_of_library =
        (pairs.iter().enumerate()).filter_map(|(pair, sides)| Some((sides[side as usize]?, pair)));
    let (mut members, mut items, mut sources) = (Vec::new(), Vec::new(), release.sources.iter());
    for (position, pair) in BTreeMap::from_iter(pair_of_library) {
        let library = libraries[position].library;
        let modules = library.modules.iter().zip(&mut sources);
        members.extend(modules.map(|(module, source)| Member {
            library,
            pair,
            module,
            source,
        }));
        items.extend(items::of_modules(&libraries[position], pair, side));
    }
    (members, items)
}

/// What can be told of a library and its counterpart without pairing their modules.
fn compare<'a>(
    old: Option<&Inventory<'a>>,
    new: Option<&Inventory<'a>>,
    gpus: &[Gpu],
    promise: &Promise,
) -> LibraryDiff<'a> {
    let kernels = kernels::changes(old, new);
    let [old, new]: [Option<&'a Library>; 2] = [old, new].map(|side| Some(side?.library));
    let driver_changes = (old.zip(new)).map_or(Vec::new(), |(old, new)| {
        gpus::driver_changes(old, new, gpus, promise)
    });
    let lowest = |library: &Library| {
        Some(LowestDriver::of_library(&library.modules)?.with_host(&library.host_needs()))
    };
    LibraryDiff {
        old: old.map(|library| library.name.as_str()),
        new: new.map(|library| library.name.as_str()),
        loss: false,
        gpu_changes: Vec::new(),
        lowest_driver: OldAndNew {
            old: old.and_then(lowest),
            new: new.and_then(lowest),
        },
        driver_changes,
        modules_added: Vec::new(),
        modules_removed: Vec::new(),
        sources_added: Vec::new(),
        sources_removed: Vec::new(),
        targets: target_sizes(
            [old, new].map(|side| side.map_or(&[][..], |library| &library.modules)),
        ),
        kernels,
    }
}

/// Lists the modules that came and went, without those that `slim` has emptied.
fn add_modules<'a>(libraries: &mut [LibraryDiff<'a>], releases: &Releases<'a>) {
    for (member, successors) in releases.old.iter().zip(&releases.successors) {
        if successors.is_empty() && !member.module.is_emptied() {
            libraries[member.pair]
                .modules_removed
                .push(&member.module.name);
            libraries[member.pair].sources_removed.push(member.source);
        }
    }
    for (position, member) in releases.new.iter().enumerate() {
        if !releases.continued.contains(&position) && !member.module.is_emptied() {
            libraries[member.pair]
                .modules_added
                .push(&member.module.name);
            libraries[member.pair].sources_added.push(member.source);
        }
    }
}

/// Lists what each GPU gains and loses, once for all GPUs on which the same happens to the same modules.
fn add_gpu_changes<'a>(
    libraries: &mut [LibraryDiff<'a>],
    releases: &Releases<'a>,
    gpus: &[Gpu],
    promise: &Promise,
) {
    let mut gpus_by_change: BTreeMap<_, Vec<Gpu>> = BTreeMap::new();
    for (gpu, changes) in gpus
        .iter()
        .zip(parallel::map(gpus, |gpu| releases.changes_on(gpu)))
    {
        for ((pair, change), modules) in changes {
            let is_accepted = !(change.is_loss() && promise.covers(gpu));
            gpus_by_change
                .entry((pair, change, is_accepted, modules))
                .or_default()
                .push(gpu.clone());
        }
    }
    for ((pair, change, is_accepted, modules), gpus) in gpus_by_change {
        let (modules, sources) = modules.into_iter().unzip();
        libraries[pair].gpu_changes.push(GpuChange {
            change,
            loss: !is_accepted,
            gpus,
            modules,
            sources,
        });
    }
}

fn target_sizes(old_and_new: [&[Module]; 2]) -> Vec<TargetSize> {
    let mut sizes: BTreeMap<ImageLabel, [u64; 2]> = BTreeMap::new();
    for (side, modules) in old_and_new.into_iter().enumerate() {
        for image in modules.iter().flat_map(|module| &module.images) {
            sizes.entry(ImageLabel::from(&image.info)).or_default()[side] += image.info.size;
        }
    }
    let row = |(label, [old_size, new_size]): (_, [u64; 2])| TargetSize {
        label,
        old_size,
        new_size,
    };
    sizes.into_iter().map(row).collect()
}
