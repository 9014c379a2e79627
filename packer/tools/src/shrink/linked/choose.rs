//! Choosing which fatbins of a linked file move into its pack, and what that pack holds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kernpack_core::library::{Image, Library, Module, ModuleFormat};
use kernpack_core::read::names;
use kernpack_core::scan::linked::{LinkedFile, Pointer};
use kernpack_core::scan::sections::HAS_TILE_CODE;
use kernpack_core::text::count;
use kernpack_core::tree::Blob;
use kernpack_formats::fatbin::stub::NO_MODULE;
use kernpack_formats::parallel;
use object::{Object, ObjectSymbol};

use crate::shrink::movable;

pub(super) struct Choice {
    /// The new pack's modules, in the order in which the file had their fatbins.
    pub(super) modules: Vec<Module>,
    /// For each stub, old or new, the pointers that lead to it and the position of its module.
    pub(super) stubs: Vec<(Vec<Pointer>, u64)>,
    /// The positions, among the file's fatbins, of those that move.
    pub(super) moved: BTreeSet<usize>,
    /// The file's pack, if it neither loses nor gains an image.
    pub(super) unchanged_pack: Option<Blob>,
    /// How many fatbins with kernels or variables stay for each reason.
    refusals: BTreeMap<String, usize>,
}

/// A stub that is to be, with its module's position in the library and the images that it has left.
type Source<'a> = (&'a [Pointer], Option<(usize, Vec<Image>)>);

impl Choice {
    /// `original` is the library's file, whose offsets are also those of `file`. `kept` has the images
    /// that are left of each module. The error says why the file's stubs cannot be served.
    pub(super) fn new(
        file: &LinkedFile<'_>,
        original: &Blob,
        library: &Library,
        kept: &[Module],
        moves_fatbins: bool,
    ) -> Result<Self, String> {
        let mut modules_by_offset: HashMap<usize, Vec<usize>> = HashMap::new();
        for (index, module) in library.modules.iter().enumerate() {
            if let ModuleFormat::Fatbin(bytes, _) | ModuleFormat::Pack(bytes) = &module.format {
                modules_by_offset
                    .entry(bytes.range_in(original).start)
                    .or_default()
                    .push(index);
            }
        }
        let mut choice = Self {
            modules: Vec::new(),
            stubs: Vec::new(),
            moved: BTreeSet::new(),
            unchanged_pack: None,
            refusals: BTreeMap::new(),
        };

        let mut sources: Vec<Source<'_>> = Vec::new();
        if let Some(first) = file.stubs.first() {
            const DAMAGED: &str = "its stubs do not lead to its pack";
            let packed = file
                .offset_of(first.pack)
                .and_then(|offset| modules_by_offset.get(&offset));
            let mut packed = packed.ok_or(DAMAGED)?.clone();
            packed.sort_by_key(|&index| &library.modules[index].name);
            for stub in &file.stubs {
                let index = packed.get(stub.stub.module as usize).copied();
                if stub.pack != first.pack || (index.is_none() && stub.stub.module != NO_MODULE) {
                    return Err(DAMAGED.to_owned());
                }
                sources.push((
                    &stub.pointers,
                    index.map(|index| (index, kept[index].images.clone())),
                ));
            }
            let keeps_all =
                |&index: &usize| kept[index].images.len() == library.modules[index].images.len();
            if let ModuleFormat::Pack(bytes) = &library.modules[packed[0]].format {
                choice.unchanged_pack = packed.iter().all(keeps_all).then(|| bytes.clone());
            }
        }
        if moves_fatbins {
            let module_of = |offset| modules_by_offset.get(&offset).map(|indices| indices[0]);
            sources.extend(choice.choose_fatbins(file, kept, &module_of));
        }
        choice.unchanged_pack.take_if(|_| !choice.moved.is_empty());
        choice.make_modules(library, sources);
        Ok(choice)
    }

    /// Sets which fatbins move, and why the others stay. Returns the stubs for those that move.
    fn choose_fatbins<'a>(
        &mut self,
        file: &'a LinkedFile<'_>,
        kept: &[Module],
        module_of: &(dyn Fn(usize) -> Option<usize> + Sync),
    ) -> Vec<Source<'a>> {
        let verdicts = parallel::map(&file.fatbins, |fatbin| {
            match module_of(fatbin.range.start) {
                _ if fatbin.pointers.is_empty() => {
                    Err("it is not registered with the CUDA runtime".to_owned())
                }
                _ if fatbin.pointers.iter().any(|pointer| pointer.is_tile) => {
                    Err(HAS_TILE_CODE.to_owned())
                }
                _ if fatbin.is_pinned => {
                    Err("the program may read it without the CUDA runtime".to_owned())
                }
                Some(index) => {
                    movable::images(&kept[index].images).map(|images| Some((index, images)))
                }
                None => Ok(None),
            }
        });

        // The driver gets link input together with its device link, and reports relate the two only if
        // they are in one kind of container. So all `-rdc` code moves, or none.
        let rdc = || {
            file.fatbins
                .iter()
                .zip(&verdicts)
                .filter(|(fatbin, _)| fatbin.is_rdc)
        };
        let is_linked_elsewhere = file.elf.dynamic_symbols().any(|symbol| {
            symbol.is_undefined()
                && symbol
                    .name()
                    .is_ok_and(|name| name.starts_with("__cudaRegisterLinkedBinary"))
        });
        let why_rdc_stays = match rdc().find_map(|(_, verdict)| verdict.as_ref().err()) {
            Some(why) => Some(why.clone()),
            None => is_linked_elsewhere
                .then(|| "its `-rdc` code is device-linked in another file".to_owned()),
        };
        let mut sources = Vec::new();
        for (position, (fatbin, verdict)) in file.fatbins.iter().zip(verdicts).enumerate() {
            match why_rdc_stays
                .clone()
                .filter(|_| fatbin.is_rdc)
                .map_or(verdict, Err)
            {
                Ok(module) => {
                    self.moved.insert(position);
                    sources.push((&fatbin.pointers[..], module));
                }
                Err(why) => {
                    let images =
                        module_of(fatbin.range.start).map_or(&[][..], |index| &kept[index].images);
                    if images.iter().any(|image| !image.info.empty) {
                        *self.refusals.entry(why).or_default() += 1;
                    }
                }
            }
        }
        if !sources
            .iter()
            .flat_map(|(_, module)| module)
            .any(|(_, images)| !images.is_empty())
        {
            self.moved.clear();
            return Vec::new();
        }
        sources
    }

    /// Names the pack's modules, notes their link input, and gives each stub its module's position.
    fn make_modules(&mut self, library: &Library, mut sources: Vec<Source<'_>>) {
        let (stem, mut taken) = (names::stem(&library.place.file_name()), HashSet::new());
        let mut modules = BTreeMap::new();
        for (index, images) in sources.iter_mut().flat_map(|(_, module)| module) {
            let mut old = library.modules[*index].clone();
            // No report misses link input that is gone, but it does miss any other emptied module.
            if modules.contains_key(index) || (images.is_empty() && old.is_link_input()) {
                continue;
            }
            if old.is_fatbin() {
                old.rename(&stem);
            }
            let name = movable::free_name(&old.name, &mut taken);
            modules.insert(*index, Module::new(name, std::mem::take(images)));
        }
        let names: BTreeMap<usize, String> = modules
            .iter()
            .map(|(&index, module)| (index, module.name.clone()))
            .collect();
        let mut sorted = Vec::from_iter(names.values());
        sorted.sort();
        for (pointers, source) in sources {
            let index = source.map(|(index, _)| index);
            if let Some((index, mut module)) = index.and_then(|index| modules.remove_entry(&index))
            {
                let inputs = library.modules[index].link_inputs.iter();
                movable::name_link_inputs(
                    &mut module,
                    inputs.filter_map(|input| Some(names.get(input)?.as_str())),
                );
                self.modules.push(module);
            }
            // A pack lists its modules by name.
            let position = index.and_then(|index| sorted.binary_search(&names.get(&index)?).ok());
            self.stubs.push((
                pointers.to_vec(),
                position.map_or(NO_MODULE, |position| position as u64),
            ));
        }
    }

    /// Why fatbins with kernels or variables stay in NVIDIA's format, if any do.
    pub(super) fn why_left(&self) -> Option<String> {
        let reasons = self
            .refusals
            .iter()
            .map(|(why, &n)| format!("for {}, {why}", count(n, "fatbin")));
        let reasons = Vec::from_iter(reasons).join("; ");
        let is_idle = self
            .stubs
            .is_empty()
            .then(|| "it registers no GPU code with the CUDA runtime".to_owned());
        Some(reasons)
            .filter(|reasons| !reasons.is_empty())
            .or(is_idle)
    }
}
