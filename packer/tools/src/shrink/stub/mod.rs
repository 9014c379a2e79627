//! Moving the fatbins of object files into one pack, and leaving stubs in their place.

mod cut;
mod edit;

use std::collections::{BTreeMap, HashMap, HashSet};

use kernpack_core::cache::Cache;
use kernpack_core::library::{Module, link_users};
use kernpack_core::scan::Hashing;
use kernpack_core::scan::linkage;
use kernpack_core::scan::sections::{self, FatbinSection};
use kernpack_core::tree::{File, Place};
use kernpack_core::{Context, Result, pack};
use kernpack_formats::fatbin::stub::{self, RuntimeId, Stub};
use kernpack_formats::store::Level;
use kernpack_formats::{Digest, parallel};

use self::edit::EditedCopy;
use super::movable;
use crate::judge::keep;

/// Which fatbins move into the pack, and why the others stay.
pub struct StubPlan<'a> {
    /// The sections whose fatbins move, each with the place of its object.
    sections: Vec<(&'a Place, FatbinSection<'a>)>,
    /// The pack's modules, by the digests of their fatbins. Link input that is all superseded has none.
    modules: BTreeMap<Digest, Module>,
    /// Why each fatbin stays that does, with the name of its object.
    pub refusals: BTreeMap<Digest, String>,
}

impl<'a> StubPlan<'a> {
    /// Plans to move those fatbins of `objects` whose digests are wanted.
    ///
    /// The fatbins of one section move together or not at all.
    pub fn new(
        objects: impl Iterator<Item = &'a File>,
        is_wanted: impl Fn(Digest) -> bool,
    ) -> Result<Self> {
        let mut candidates = Vec::new();
        for object in objects {
            for section in sections::of(object).within(&object.place)? {
                if digests(&section).any(&is_wanted) {
                    candidates.push((&object.place, section));
                }
            }
        }
        // Whether link input can move depends on its device link, so that is decided first.
        candidates.sort_by_key(|(_, section)| section.is_link_input);
        let read = parallel::map(&candidates, |(_, section)| movable_modules(section));

        let (mut sections, mut modules, mut refusals) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut device_linked = HashSet::new();
        for ((place, section), read) in candidates.into_iter().zip(read) {
            match read.and_then(|own| check_device_link(&section, &mut device_linked).map(|()| own))
            {
                Ok(own) => {
                    modules.extend(own);
                    sections.push((place, section));
                }
                Err(why) => {
                    let why = format!("{}: {why}", place.file_name());
                    refusals.extend(digests(&section).map(|digest| (digest, why.clone())));
                }
            }
        }
        let modules = prepare_for_pack(&sections, modules);
        Ok(Self {
            sections,
            modules,
            refusals,
        })
    }

    /// The digests of the fatbins that move.
    pub fn moved(&self) -> HashSet<Digest> {
        let sections = self.sections.iter().map(|(_, section)| section);
        sections.flat_map(digests).collect()
    }

    /// Whether a fatbin moves out of this object or static library.
    pub fn changes(&self, file: &File) -> bool {
        self.sections_in(file).next().is_some()
    }

    fn sections_in(&self, file: &File) -> impl Iterator<Item = &FatbinSection<'a>> {
        let sections = self.sections.iter().map(|(_, section)| section);
        sections.filter(|section| file.bytes.as_ptr_range().contains(&section.data.as_ptr()))
    }

    /// How many bytes the fatbins take that move.
    pub fn moved_len(&self) -> usize {
        self.sections
            .iter()
            .map(|(_, section)| section.data.len())
            .sum()
    }

    pub fn pack(&self, level: Level, cache: &Cache) -> Result<Vec<u8>> {
        let modules = self.modules.values().cloned().collect();
        pack::to_bytes_in_order(modules, level, Some(cache), &|_, _| {})
    }

    /// The position in the [`pack`](Self::pack) of each fatbin's module, by the fatbin's [`ticket`].
    pub fn positions(&self) -> HashMap<u64, u64> {
        let mut modules = Vec::from_iter(&self.modules);
        modules.sort_by_key(|(_, module)| &module.name);
        let mut positions: HashMap<_, _> = self
            .moved()
            .into_iter()
            .map(|digest| (ticket(digest), stub::NO_MODULE))
            .collect();
        positions.extend(
            modules
                .iter()
                .zip(0..)
                .map(|((digest, _), position)| (ticket(**digest), position)),
        );
        positions
    }

    /// The bytes of an object or static library, with stubs in place of its fatbins.
    ///
    /// Where the pack lies is known only after the link. So these stubs lead nowhere yet, and have their
    /// fatbin's [`ticket`] in place of a module.
    pub fn with_stubs(&self, file: &File, runtime: RuntimeId) -> Vec<u8> {
        let stub_for = |digest| {
            Stub {
                runtime,
                module: ticket(digest),
                distance_to_pack: 0,
            }
            .to_bytes()
        };
        let mut copy = EditedCopy::of(&file.bytes);
        for section in self.sections_in(file) {
            let stubs: Vec<u8> = digests(section).flat_map(stub_for).collect();
            cut::replace_fatbins(section, &stubs, &mut copy);
        }
        copy.bytes
    }
}

/// The number by which a fatbin's stub is known in the linker's output.
pub fn ticket(fatbin: Digest) -> u64 {
    u64::from_le_bytes(fatbin.0.as_chunks().0[0])
}

fn digests(section: &FatbinSection<'_>) -> impl Iterator<Item = Digest> {
    section.fatbins.iter().map(|fatbin| fatbin.digest)
}

/// The module of each fatbin in a section, or why the runtime could not make those fatbins again.
fn movable_modules(section: &FatbinSection<'_>) -> Result<Vec<Module>, String> {
    section.references.as_ref().map_err(|&why| why)?;
    let read = |fatbin| {
        let module = section
            .module(fatbin, Hashing::Lazy)
            .map_err(|error| error.to_string())?;
        let mut module = module.ok_or("it holds an empty fatbin")?;
        module.images = movable::images(&module.images)?;
        Ok(module)
    };
    section.fatbins.iter().map(read).collect()
}

/// Link input is read only when its device-linked module is loaded, so it can move only if that does.
///
/// `device_linked` gathers the link symbols of the device links that move.
fn check_device_link<'a>(
    section: &FatbinSection<'a>,
    device_linked: &mut HashSet<&'a str>,
) -> Result<(), String> {
    let symbols = &section.link_symbols;
    if !section.is_link_input {
        device_linked.extend(symbols);
    } else if !symbols.iter().all(|symbol| device_linked.contains(symbol)) {
        let why = "its `-rdc` code is not device-linked by a packed object; run `nvcc -dlink` first, and link its output";
        return Err(why.to_owned());
    }
    Ok(())
}

/// Drops superseded link input, names the modules, and notes in each what its link input is.
///
/// `modules` has one module for each fatbin of `sections`, in the same order.
fn prepare_for_pack(
    sections: &[(&Place, FatbinSection<'_>)],
    mut modules: Vec<Module>,
) -> BTreeMap<Digest, Module> {
    linkage::resolve(&mut modules);
    let mut fatbins = Vec::new();
    for (place, section) in sections {
        fatbins.extend(digests(section).map(|digest| (digest, place, section)));
    }

    let (mut packed, mut taken) = (BTreeMap::new(), HashSet::new());
    for ((module, users), (digest, place, _)) in
        modules.iter().zip(link_users(&modules)).zip(&fatbins)
    {
        let mut images = module.images.clone();
        images.retain(|image| !keep::is_superseded(image, &users));
        if !images.is_empty() && !packed.contains_key(digest) {
            let name = movable::free_name(&module_name(&place.file_name()), &mut taken);
            packed.insert(*digest, Module::new(name, images));
        }
    }

    // Reports count on the fallback only if the pack has all the link input that it takes.
    let moved_link_input = sections.iter().filter(|(_, section)| section.is_link_input);
    let moved_symbols: HashSet<_> = moved_link_input
        .flat_map(|(_, section)| &section.link_symbols)
        .collect();
    for (module, (digest, _, section)) in modules.iter().zip(&fatbins) {
        let name_of = |&input: &usize| Some(packed.get(&fatbins[input].0)?.name.clone());
        let names: Option<Vec<String>> = module.link_inputs.iter().map(name_of).collect();
        let has_moved = |symbol| moved_symbols.contains(symbol);
        if let Some(names) = names.filter(|names| !names.is_empty())
            && section.link_symbols.iter().all(has_moved)
            && let Some(device_linked) = packed.get_mut(digest)
        {
            movable::name_link_inputs(device_linked, names.iter().map(String::as_str));
        }
    }
    packed
}

/// What to call the module of an object: the object's name up to the first dot.
fn module_name(object: &str) -> String {
    // nvcc calls its own objects `tmpxft_PROCESS_00000000-STEP_NAME.o`.
    let temporary = object.strip_prefix("tmpxft_");
    let own_name = temporary.and_then(|rest| rest.splitn(3, '_').nth(2));
    let mut parts = own_name.unwrap_or(object).split('.');
    let stem = parts.find(|part| !part.is_empty()).unwrap_or("module");
    stem.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
