//! The kernels of a library, and how they changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use kernpack_core::library::Library;
use kernpack_core::{Error, symbol};
use kernpack_formats::ImageKind;
use serde::Serialize;

use super::pair::{Key, key};
use crate::demangle::{demangle, without_parameters};
use crate::judge::label::ImageLabel;
use crate::judge::list;
use crate::judge::source::is_boilerplate;

/// A kernel that came, went or changed in size.
#[derive(Serialize)]
pub struct KernelChange {
    pub change: SizeChange,
    /// Its name as in the source.
    pub name: String,
    /// Its [stable](symbol::stable) symbol.
    symbol: String,
    /// Its old size, unless it is new.
    pub old_size: Option<u64>,
    /// Its new size, unless it is gone.
    pub new_size: Option<u64>,
    /// The kind and target that the sizes are for: the one where the change is largest.
    #[serde(flatten)]
    pub label: ImageLabel,
}

/// What happened to a kernel on one target.
///
/// Of a kernel's changes on several targets, the last in this order is shown, so that removal does not
/// hide behind growth, nor growth behind shrinking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SizeChange {
    Shrunk,
    Grown,
    Added,
    Removed,
}

/// A kernel's size on each kind and target. Where several images have it, the largest counts.
type Sizes = BTreeMap<ImageLabel, u64>;

/// The kernels of a library.
pub(super) struct Inventory<'a> {
    pub(super) library: &'a Library,
    sizes_by_symbol: BTreeMap<String, Sizes>,
    /// In the order of the library's modules.
    pub(super) modules: Vec<ModuleKernels>,
}

/// The kernels of a module, for pairing it.
#[derive(Clone, Default)]
pub(super) struct ModuleKernels {
    /// Each by a name that stays the same when its parameters change.
    pub(super) kernels: BTreeSet<Key>,
    /// Each by a name that stays the same when its template arguments change too.
    pub(super) templates: BTreeSet<Key>,
}

impl<'a> Inventory<'a> {
    pub(super) fn of(library: &'a Library, problems: &mut Vec<Error>) -> Self {
        let mut sizes_by_symbol: BTreeMap<String, Sizes> = BTreeMap::new();
        let mut modules = vec![ModuleKernels::default(); library.modules.len()];
        let mut keys_by_symbol: HashMap<String, [Key; 2]> = HashMap::new();
        let positions = (library.modules.iter().enumerate())
            .flat_map(|(position, module)| module.images.iter().map(move |_| position));
        for ((module, image, kernels), position) in
            list::kernels(library, problems).into_iter().zip(positions)
        {
            // In a linked file, link input only repeats the kernels of the device-linked modules.
            if image.info.link_input && !module.rules.linking {
                continue;
            }
            for kernel in kernels {
                let symbol = symbol::stable(&kernel.name);
                if !is_boilerplate(&symbol) {
                    let keys =
                        || [without_parameters(&symbol), symbol::template_name(&symbol)].map(key);
                    let [own, template] =
                        *keys_by_symbol.entry(symbol.clone()).or_insert_with(keys);
                    modules[position].kernels.insert(own);
                    modules[position].templates.insert(template);
                }
                // PTX repeats a kernel's symbol for each parameter. If the symbol depends on the
                // build folder, so does the size.
                let is_comparable = image.info.kind != ImageKind::PTX || symbol == kernel.name;
                let sizes = sizes_by_symbol.entry(symbol).or_default();
                let size = sizes.entry(ImageLabel::from(&image.info)).or_default();
                *size = (*size).max(if is_comparable { kernel.code_size } else { 0 });
            }
        }
        // The size of a kernel's PTX or Tile IR matters only where it has no machine code.
        let is_native =
            |label: &ImageLabel| !matches!(label.kind, ImageKind::PTX | ImageKind::TILE_IR);
        for sizes in sizes_by_symbol.values_mut() {
            if sizes.keys().any(is_native) {
                sizes.retain(|label, _| is_native(label));
            }
        }
        Self {
            library,
            sizes_by_symbol,
            modules,
        }
    }
}

/// The kernels that differ between two libraries, the largest change first.
pub(super) fn changes(
    old: Option<&Inventory<'_>>,
    new: Option<&Inventory<'_>>,
) -> Vec<KernelChange> {
    let sides = [old, new].into_iter().flatten();
    let symbols = BTreeSet::from_iter(sides.flat_map(|side| side.sizes_by_symbol.keys()));
    let new_images = new.iter().flat_map(|side| side.library.images());
    let new_labels = BTreeSet::from_iter(new_images.map(|image| ImageLabel::from(&image.info)));
    let largest_change = |symbol: &String| {
        let [old, new] = [old, new].map(|side| side?.sizes_by_symbol.get(symbol));
        let sizes_on = |label| [old, new].map(|sizes| sizes?.get(label).copied());
        let rank = |label| {
            let [old, new] = sizes_on(label);
            Some((SizeChange::between(old, new)?, difference(old, new), label))
        };
        // A target that is gone altogether is reported once, and not again for each kernel that stays.
        let is_reported = |label: &&ImageLabel| new.is_none() || new_labels.contains(label);
        let labels = old.or(new)?.keys().filter(is_reported);
        let (change, _, label) = labels.filter_map(rank).max()?;
        let [old_size, new_size] = sizes_on(label);
        Some(KernelChange {
            change,
            name: demangle(symbol).into_owned(),
            symbol: symbol.clone(),
            old_size,
            new_size,
            label: label.clone(),
        })
    };
    let mut changes: Vec<_> = symbols.into_iter().filter_map(largest_change).collect();
    changes.sort_by_key(|kernel| Reverse(difference(kernel.old_size, kernel.new_size)));
    changes
}

fn difference(old_size: Option<u64>, new_size: Option<u64>) -> u64 {
    old_size.unwrap_or(0).abs_diff(new_size.unwrap_or(0))
}

impl SizeChange {
    fn between(old_size: Option<u64>, new_size: Option<u64>) -> Option<Self> {
        match (old_size, new_size) {
            _ if old_size == new_size => None,
            (None, _) => Some(Self::Added),
            (_, None) => Some(Self::Removed),
            _ if new_size > old_size => Some(Self::Grown),
            _ => Some(Self::Shrunk),
        }
    }
}
