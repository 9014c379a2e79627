//! Making a pruned shared library or program smaller: by cutting it, and by packing its fatbins.

mod choose;
mod compare;

use kernpack_core::cache::Cache;
use kernpack_core::library::{Library, LibraryFormat, Module};
use kernpack_core::progress::Listener;
use kernpack_core::scan::linked::LinkedFile;
use kernpack_core::scan::sections::HostElf;
use kernpack_core::tree::copy::Companion;
use kernpack_core::tree::{Blob, file_name};
use kernpack_core::{Result, pack};
use kernpack_formats::store::Level;

use self::choose::Choice;
use super::cudart::Cudart;
use super::cut::{Cut, DynamicEdits, NewPack};
use super::runtime::{Runtime, Runtimes};

/// What is to become of a file's fatbins, and of the pack that it may have.
pub struct PackOptions<'a> {
    /// Whether fatbins move into the pack. Otherwise only a pack that is there may be written anew.
    pub moves_fatbins: bool,
    /// The level for a pack that is to be written anew even if it keeps all its images.
    pub level: Option<Level>,
    pub runtimes: &'a Runtimes,
    pub cache: Option<&'a Cache>,
}

/// What has become of a file.
#[derive(Default)]
pub struct Shrunk {
    /// Its new bytes, unless neither cutting nor packing has changed it.
    pub bytes: Option<Blob>,
    /// The runtime that must lie beside the new bytes.
    pub runtime: Option<Companion>,
    /// By how many bytes packing has made it smaller than cutting alone, if it had no pack before.
    pub gain: Option<u64>,
    /// Whether it loads the runtime from a file beside it, and did so before.
    pub had_runtime: bool,
    /// Why its fatbins, or some of them, are not in the pack, where they were asked to move.
    pub why_not_packed: Option<String>,
    /// Why a pack that it has cannot be changed.
    pub why_pack_is_fixed: Option<String>,
}

/// Shrinks a linked file. Any other file stays as it is.
///
/// `pruned` is the library's file with all its offsets, and `kept` has the images that are left of each
/// of its modules. `listener` hears of the bytes of images that are packed.
pub fn shrink(
    library: &Library,
    pruned: &Blob,
    kept: &[Module],
    options: &PackOptions<'_>,
    listener: &Listener<'_>,
) -> Result<Shrunk> {
    let (LibraryFormat::Host(original), Some(file)) = (&library.format, LinkedFile::parse(pruned))
    else {
        let why = "it is not a shared library or program for x86-64 or aarch64 Linux";
        return Ok(Shrunk {
            why_not_packed: options.moves_fatbins.then(|| why.to_owned()),
            ..Shrunk::default()
        });
    };
    let dynamic = DynamicEdits::none(&file.elf);
    let had_runtime = dynamic
        .as_ref()
        .is_some_and(|dynamic| dynamic.runtime().is_some());
    let only_cut = Cut::plan(&file, None, dynamic.clone())
        .ok()
        .filter(|cut| cut.saving() > 0);
    let mut shrunk = Shrunk {
        had_runtime,
        ..Shrunk::default()
    };

    if options.moves_fatbins || !file.stubs.is_empty() {
        let packing = Packing {
            file: &file,
            options,
            saving_of_cut: only_cut.as_ref().map_or(0, Cut::saving),
        };
        let refusal = match packing.prepare(dynamic) {
            Ok((runtime, dynamic)) => {
                let choice = Choice::new(&file, original, library, kept, options.moves_fatbins);
                match choice {
                    Ok(choice) => packing
                        .pack(choice, runtime, dynamic, listener, &mut shrunk)?
                        .err(),
                    Err(why) => Some(why),
                }
            }
            Err(why) => Some(why),
        };
        match refusal {
            Some(why) if !file.stubs.is_empty() => shrunk.why_pack_is_fixed = Some(why),
            Some(why) => shrunk.why_not_packed = Some(why),
            None => {}
        }
    }
    if let Some(cut) = only_cut.filter(|_| shrunk.bytes.is_none()) {
        let bytes = cut.write()?;
        compare::fatbins(&file, &bytes, None)?;
        shrunk.bytes = Some(bytes);
    }
    Ok(shrunk)
}

/// The name of the runtime's file that a packed file loads from its own folder, if it loads one.
pub fn runtime_name(file: &[u8]) -> Option<String> {
    let dynamic = DynamicEdits::none(&HostElf::parse(file).ok()?)?;
    let name = str::from_utf8(dynamic.runtime()?).ok()?;
    (file_name(name) == name).then(|| name.to_owned())
}

/// The packing of one file.
struct Packing<'a> {
    file: &'a LinkedFile<'a>,
    options: &'a PackOptions<'a>,
    saving_of_cut: u64,
}

impl<'a> Packing<'a> {
    /// The runtime for the file and the dynamic section that loads it, or why the file cannot have one.
    fn prepare(
        &self,
        dynamic: Option<DynamicEdits>,
    ) -> Result<(&'a Runtime, DynamicEdits), String> {
        let elf = &self.file.elf;
        let cudart = Cudart::of(elf)?;
        let runtime = self.options.runtimes.suiting(elf)?;
        let dynamic = dynamic.ok_or("it has no dynamic section")?;
        let has_pack_section =
            object::Object::section_by_name(elf, super::cut::PACK_SECTION).is_some();
        if dynamic.runtime().is_some() || !has_pack_section && self.file.stubs.is_empty() {
            return Ok((runtime, dynamic.with_runtime(elf, cudart, runtime)?));
        }
        // The output of `link` has its runtime inside, where it cannot be replaced.
        match self.file.stubs.first() {
            Some(first) if first.stub.runtime == runtime.id && has_pack_section => {
                Ok((runtime, dynamic))
            }
            _ => Err("another build of `kernpack link` has packed it".to_owned()),
        }
    }

    /// Puts the file with a new pack into `shrunk`, unless the pack stays as it is, or says why not.
    fn pack(
        &self,
        choice: Choice,
        runtime: &Runtime,
        dynamic: DynamicEdits,
        listener: &Listener<'_>,
        shrunk: &mut Shrunk,
    ) -> Result<Result<(), String>> {
        let is_new = self.file.stubs.is_empty();
        shrunk.why_not_packed = choice.why_left();
        let old_pack = choice.unchanged_pack.clone();
        let encode = |level| {
            let modules = choice.modules.clone();
            pack::to_bytes_in_order(modules, level, self.options.cache, listener).map(Blob::new)
        };
        let bytes = match old_pack.clone().filter(|_| self.options.level.is_none()) {
            _ if is_new && choice.moved.is_empty() => return Ok(Ok(())),
            Some(unchanged) => unchanged,
            None => encode(self.options.level.unwrap_or_default())?,
        };
        let mut pack = NewPack {
            bytes,
            runtime: runtime.id,
            stubs: choice.stubs,
            moved: choice.moved,
        };
        // The new pack has only the old one's room, and that one may have been made at `max`.
        let is_level_free = !is_new && self.options.level.is_none();
        if is_level_free && Cut::plan(self.file, Some(&pack), Some(dynamic.clone())).is_err() {
            pack.bytes = encode(Level::Max)?;
        }
        let cut = match Cut::plan(self.file, Some(&pack), Some(dynamic)) {
            Ok(cut) if is_new && cut.saving() <= self.saving_of_cut => {
                return Ok(Err("it would not get smaller".to_owned()));
            }
            Ok(cut) => cut,
            Err(why) => return Ok(Err(why.to_owned())),
        };
        if old_pack.is_some_and(|old| *old == *pack.bytes)
            && cut.saving() == 0
            && self.saving_of_cut == 0
        {
            return Ok(Ok(()));
        }
        let bytes = cut.write()?;
        compare::fatbins(self.file, &bytes, Some((&pack, &choice.modules)))?;
        shrunk.bytes = Some(bytes);
        shrunk.gain = is_new.then(|| cut.saving() - self.saving_of_cut);
        shrunk.runtime = cut.runtime_name_offset().map(|name_offset| Companion {
            name: runtime.file_name(Companion::BLANK_TAG),
            name_offset,
            bytes: runtime.library.clone(),
        });
        Ok(Ok(()))
    }
}
