//! The fatbin sections of an ELF file, and in an object file, everything that points into them.

use kernpack_formats::Digest;
use object::elf::{self, Rela64, SectionHeader64, Sym64};
use object::read::elf::{ElfFile64, ElfSection64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolIndex};

use super::describe::{self, Hashing};
use super::host::{FATBIN_SECTIONS, LINK_INPUT_SECTIONS, WRAPPER_SECTIONS};
use super::locate::{self, ContainerKind, Found};
use crate::error::{self, Result};
use crate::library::Module;
use crate::tree::{File, Place};

/// What an object calls to register a fatbin that is ready to load.
pub const REGISTER_FATBIN: &str = "__cudaRegisterFatBinary";
/// How the names start that an `-rdc` object calls to register itself, and its device link defines.
const REGISTER_LINK_INPUT: &str = "__cudaRegisterLinkedBinary";

/// The section of the wrappers through which `nvcc --enable-tile` registers tile kernels.
pub(super) const TILE_WRAPPER_SECTION: &str = ".nvFatBinSegmentAlt";
/// Why the fatbins that `nvcc --enable-tile` registers stay where they are.
pub const HAS_TILE_CODE: &str =
    "it has the tile code of `nvcc --enable-tile`, which kernpack's runtime does not load";

/// A 64-bit little-endian ELF file, as on every Linux host that CUDA 12 and 13 support.
pub type HostElf<'a> = ElfFile64<'a, LE>;

/// A `.nv_fatbin` or `__nv_relfatbin` section.
pub struct FatbinSection<'a> {
    pub header: &'a SectionHeader64<LE>,
    pub data: &'a [u8],
    /// Whether it is the section for `-rdc` code that is not linked yet.
    pub is_link_input: bool,
    pub fatbins: Vec<SectionFatbin>,
    /// For link input, the symbols through which it registers. Otherwise, those that it defines for
    /// its link input, if it was device-linked.
    pub link_symbols: Vec<&'a str>,
    /// All that points at the fatbins, or why they cannot be replaced.
    pub references: Result<References<'a>, &'static str>,
}

/// A fatbin of a [`FatbinSection`], whose images have not been read yet.
pub struct SectionFatbin {
    /// The digest of its bytes, which are the same in an object and in what is linked from it.
    pub digest: Digest,
    found: Found,
    place: Place,
}

/// What points at the fatbins of a section. Each fatbin is known by its position among them.
#[derive(Default)]
pub struct References<'a> {
    /// The local symbols that name a fatbin.
    pub symbols: Vec<(&'a Sym64<LE>, usize)>,
    /// The relocations of wrappers that give a fatbin's offset in the section.
    pub relocations: Vec<(&'a Rela64<LE>, usize)>,
    /// The section of those wrappers, unless it also has the wrappers of another section.
    pub wrappers: Option<&'a SectionHeader64<LE>>,
}

/// Whether [`of`] would find a section. This reads only the file's headers.
pub fn has_any(file: &File) -> bool {
    let names = [FATBIN_SECTIONS[0], LINK_INPUT_SECTIONS[0]];
    HostElf::parse(&*file.bytes)
        .is_ok_and(|elf| names.iter().any(|name| elf.section_by_name(name).is_some()))
}

/// The fatbin sections of `file`. There are none unless it is a [`HostElf`].
pub fn of(file: &File) -> Result<Vec<FatbinSection<'_>>> {
    let Ok(elf) = HostElf::parse(&*file.bytes) else {
        return Ok(Vec::new());
    };
    let names = [FATBIN_SECTIONS[0], LINK_INPUT_SECTIONS[0]];
    let sections =
        (elf.sections()).filter(|section| section.name().is_ok_and(|name| names.contains(&name)));
    let sections = sections.map(|section| FatbinSection::read(file, &elf, &section));
    let mut sections: Vec<_> = sections.collect::<Result<_>>()?;
    if let [
        FatbinSection {
            references: Ok(references),
            ..
        },
    ] = sections.as_mut_slice()
    {
        let wrappers = elf.section_by_name(WRAPPER_SECTIONS[0]);
        references.wrappers = wrappers.map(|section| section.elf_section_header());
    }
    Ok(sections)
}

impl<'a> FatbinSection<'a> {
    fn read(file: &File, elf: &HostElf<'a>, section: &ElfSection64<'a, '_, LE>) -> Result<Self> {
        let is_link_input = section.name() == Ok(LINK_INPUT_SECTIONS[0]);
        let data = section.data().map_err(error::damaged_object)?;
        let start = section
            .file_range()
            .filter(|_| !data.is_empty())
            .map_or(0, |(start, _)| start as usize);

        let located = locate::fatbins(&file.bytes.slice(start..start + data.len()));
        let located_count = located.len();
        let fatbins = located.into_iter().flatten().filter_map(|mut found| {
            let ContainerKind::Fatbin(site) = &mut found.kind else {
                return None;
            };
            site.in_link_input_section = is_link_input;
            let (digest, place) = (Digest::of(&found.bytes), file.place.clone());
            Some(SectionFatbin {
                digest,
                found,
                place,
            })
        });
        let fatbins: Vec<_> = fatbins.collect();

        // Link input imports its symbols, and a device link defines them.
        let link_symbols: Vec<_> = (elf.symbols())
            .filter(|symbol| symbol.is_global() && symbol.is_undefined() == is_link_input)
            .filter_map(|symbol| symbol.name().ok())
            .filter(|name| name.starts_with(REGISTER_LINK_INPUT))
            .collect();
        let is_registered = match is_link_input {
            true => !link_symbols.is_empty(),
            false => elf
                .symbol_by_name(REGISTER_FATBIN)
                .is_some_and(|symbol| symbol.is_undefined()),
        };
        let references = if elf.kind() != ObjectKind::Relocatable {
            Err("it is linked already")
        } else if !is_registered {
            Err("it is not registered with the CUDA runtime")
        } else if elf.section_by_name(TILE_WRAPPER_SECTION).is_some() {
            Err(HAS_TILE_CODE)
        } else if fatbins.len() < located_count {
            Err("its section holds more than fatbins")
        } else {
            references(elf, section, &fatbins)
                .ok_or("the program may read it without the CUDA runtime")
        };
        Ok(Self {
            header: section.elf_section_header(),
            data,
            is_link_input,
            fatbins,
            link_symbols,
            references,
        })
    }

    /// Reads the images of one of this section's fatbins. A fatbin without entries is no module.
    pub fn module(&self, fatbin: &SectionFatbin, hashing: Hashing) -> Result<Option<Module>> {
        let (mut modules, errors) = describe::container(&fatbin.found, &fatbin.place, hashing);
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
        Ok(modules.pop().map(|module| Module {
            link_symbols: self
                .link_symbols
                .iter()
                .map(|&name| name.to_owned())
                .collect(),
            ..module
        }))
    }
}

/// Finds what points at the fatbins of `section`. Returns `None` if anything but a wrapper could.
fn references<'a>(
    elf: &HostElf<'a>,
    section: &ElfSection64<'a, '_, LE>,
    fatbins: &[SectionFatbin],
) -> Option<References<'a>> {
    let position_at = |offset: u64| {
        fatbins
            .binary_search_by_key(&offset, |fatbin| fatbin.found.offset as u64)
            .ok()
    };
    let mut references = References::default();
    for symbol in elf.symbols() {
        let is_inside = symbol.section_index() == Some(section.index());
        if is_inside && symbol.elf_symbol().st_type() != elf::STT_SECTION {
            if symbol.is_global() {
                return None;
            }
            references
                .symbols
                .push((symbol.elf_symbol(), position_at(symbol.address())?));
        }
    }
    for table in elf.elf_section_table().iter() {
        let Some((relocations, _)) = table.rela(LE, elf.data()).ok()? else {
            continue;
        };
        let relocated = elf.section_by_index(table.info_link(LE)).ok()?;
        // Debug information is not loaded, so no code follows its pointers.
        if !relocated
            .elf_section_header()
            .sh_flags(LE)
            .contains(elf::SHF_ALLOC)
        {
            continue;
        }
        for relocation in relocations {
            let symbol = elf.symbol_by_index(SymbolIndex(relocation.r_sym(LE, false) as usize));
            let Some(symbol) = symbol
                .ok()
                .filter(|symbol| symbol.section_index() == Some(section.index()))
            else {
                continue;
            };
            let addend = relocation.r_addend.get(LE) as u64;
            if relocated.name() != Ok(WRAPPER_SECTIONS[0]) {
                return None;
            } else if symbol.elf_symbol().st_type() == elf::STT_SECTION {
                references
                    .relocations
                    .push((relocation, position_at(addend)?));
            } else if addend != 0 {
                return None;
            }
        }
    }
    Some(references)
}
