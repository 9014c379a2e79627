//! What changed between two releases.

mod coverage;
mod inventory;
mod pair;

use std::collections::BTreeMap;

use kernpack_formats::ImageInfo;

pub use coverage::{Change, FloorChange, GpuChange};
pub use inventory::KernelChange;

use self::inventory::Inventory;
use crate::Error;
use crate::coverage::Floor;
use crate::input::{Contents, Library, names};

/// The changes in one library, which may be in only one of the releases.
#[derive(Default)]
pub struct LibraryDiff<'a> {
    /// The library as it was.
    pub old: Option<&'a Library>,
    /// The library as it is.
    pub new: Option<&'a Library>,
    /// What GPUs get now that they did not, or the other way round.
    pub gpus: Vec<GpuChange<'a>>,
    /// The lowest driver as it was and as it is.
    pub floors: (Option<Floor>, Option<Floor>),
    /// The GPUs whose lowest driver has changed.
    pub gpu_floors: Vec<FloorChange>,
    /// Each kind and target of either release.
    pub targets: Vec<TargetSize<'a>>,
    /// The modules that have no counterpart in the old release.
    pub modules_added: Vec<&'a str>,
    /// The modules that have no counterpart in the new release.
    pub modules_removed: Vec<&'a str>,
    /// The kernels that came, went or changed in size, by the size of the change.
    pub kernels: Vec<KernelChange<'a>>,
}

/// The bytes of the images of one kind and target, before compression.
pub struct TargetSize<'a> {
    /// One of them.
    pub image: &'a ImageInfo,
    /// In the old release.
    pub old: u64,
    /// In the new release.
    pub new: u64,
}

impl LibraryDiff<'_> {
    /// Whether a module has lost a GPU, or a GPU needs a newer driver.
    pub fn has_loss(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.change == Change::Lost)
            || self.gpu_floors.iter().any(FloorChange::has_risen)
    }

    /// Whether there is anything to tell.
    pub fn has_changes(&self) -> bool {
        let modules = self.modules_added.len() + self.modules_removed.len();
        modules + self.gpus.len() + self.gpu_floors.len() + self.kernels.len() > 0
            || self.targets.iter().any(|target| target.old != target.new)
    }
}

/// Compares each library with its counterpart. What cannot be decoded goes to `problems`.
pub fn diff<'a>(
    old: &'a Contents,
    new: &'a Contents,
    problems: &mut Vec<Error>,
) -> Vec<LibraryDiff<'a>> {
    let [old, new] = [old, new].map(|contents| -> Vec<Inventory<'a>> {
        contents
            .libraries
            .iter()
            .map(|it| Inventory::of(it, problems))
            .collect()
    });
    let [old_items, new_items] = [&old, &new].map(|all| -> Vec<pair::Item<'_>> {
        let items = all.iter().map(|inventory| pair::Item {
            keys: [
                Some(inventory.library.name.clone()),
                Some(names::stem(&inventory.library.name).0),
                (old.len() == 1 && new.len() == 1).then(String::new),
            ],
            kernels: inventory.all_kernels(),
        });
        items.collect()
    });
    let counterparts = pair::one_to_one(&old_items, &new_items);
    let added = (0..new.len()).filter(|at| !counterparts.contains(&Some(*at)));
    let pairs = old
        .iter()
        .zip(&counterparts)
        .map(|(old, at)| (Some(old), at.map(|at| &new[at])));
    let pairs = pairs.chain(added.map(|at| (None, Some(&new[at]))));
    pairs.map(|(old, new)| compare(old, new)).collect()
}

fn compare<'a>(old: Option<&Inventory<'a>>, new: Option<&Inventory<'a>>) -> LibraryDiff<'a> {
    let [old_modules, new_modules] =
        [old, new].map(|it| it.map(Inventory::modules).unwrap_or_default());
    let successors = pair::one_to_many(&old_modules, &new_modules);
    let mut has_predecessor = vec![false; new_modules.len()];
    successors
        .iter()
        .flatten()
        .for_each(|&at| has_predecessor[at] = true);

    let kernels = inventory::kernel_changes(old, new);
    let (old, new) = (old.map(|it| it.library), new.map(|it| it.library));
    let names = |library: Option<&'a Library>, is_listed: &dyn Fn(usize) -> bool| {
        let modules = library.iter().flat_map(|it| it.modules.iter().enumerate());
        modules
            .filter(|it| is_listed(it.0) && !it.1.images.is_empty())
            .map(|it| it.1.name.as_str())
            .collect()
    };
    let (gpus, gpu_floors) = coverage::changes(old, new, &successors);
    LibraryDiff {
        old,
        new,
        gpus,
        floors: (old.and_then(Library::floor), new.and_then(Library::floor)),
        gpu_floors,
        targets: target_sizes([old, new]),
        modules_added: names(new, &|at| !has_predecessor[at]),
        modules_removed: names(old, &|at| successors[at].is_empty()),
        kernels,
    }
}

fn target_sizes(libraries: [Option<&Library>; 2]) -> Vec<TargetSize<'_>> {
    let mut sizes = BTreeMap::new();
    for (side, library) in libraries.into_iter().enumerate() {
        for info in library
            .into_iter()
            .flat_map(Library::images)
            .map(|image| &image.info)
        {
            let (_, sums) = sizes
                .entry((info.kind, &info.target))
                .or_insert((info, [0; 2]));
            sums[side] += info.size;
        }
    }
    let sizes = sizes.into_values().map(|(info, [old, new])| TargetSize {
        image: info,
        old,
        new,
    });
    sizes.collect()
}
