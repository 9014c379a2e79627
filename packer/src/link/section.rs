//! An object's section of fatbins, and cutting it down to stubs.

use kernpack_formats::Digest;
use kernpack_formats::fatbin::{Fatbin, stub};
use object::elf::{self, Rela64};
use object::read::elf::SectionHeader;
use object::{LittleEndian, SectionIndex, SymbolIndex};

use super::elf::{Copy, Elf, FATBINS, LE, LINK_INPUTS, Section, Symbol, damaged};
use crate::Result;

/// The section of the structures through which fatbins are registered.
const WRAPPERS: &str = ".nvFatBinSegment";
/// What an `-rdc` object calls to register itself, and the device link's object defines.
const REGISTER_LINKED: &str = "__cudaRegisterLinkedBinary";

/// A `.nv_fatbin` or `__nv_relfatbin` of an object.
pub(super) struct FatbinSection<'a> {
    header: &'a Section,
    data: &'a [u8],
    /// The section of its wrappers, unless that has others too.
    wrappers: Option<&'a Section>,
    pub(super) is_link_input: bool,
    pub(super) fatbins: Vec<(Digest, Fatbin<'a>)>,
    /// For link input, the names under which it registers. Else those that its device link serves.
    pub(super) link_names: Vec<&'a str>,
    /// What points at each fatbin, or why something else may read them.
    pub(super) references: Result<References<'a>, &'static str>,
}

/// Symbols and relocations, each with the position of its fatbin.
#[derive(Default)]
pub(super) struct References<'a> {
    symbols: Vec<(&'a Symbol, u64)>,
    relocations: Vec<(&'a Rela64<LittleEndian>, u64)>,
}

impl<'a> FatbinSection<'a> {
    pub(super) fn all_of(object: &Elf<'a>) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for (index, header) in object.sections.enumerate() {
            let (is_link_input, mut link_names): (_, Vec<_>) = match object.section_name(header) {
                FATBINS => (false, object.exports().collect()),
                LINK_INPUTS => (true, object.imports().collect()),
                _ => continue,
            };
            link_names.retain(|name| name.starts_with(REGISTER_LINKED));
            let (fatbins, only_fatbins) = object.fatbins(header)?;
            let offsets: Vec<_> = fatbins.iter().map(|(offset, _)| *offset).collect();
            let registers = match is_link_input {
                true => !link_names.is_empty(),
                false => object
                    .imports()
                    .any(|name| name == "__cudaRegisterFatBinary"),
            };
            found.push(Self {
                header,
                data: header.data(LE, object.data).map_err(damaged)?,
                wrappers: None,
                is_link_input,
                fatbins: fatbins
                    .iter()
                    .map(|(_, fatbin)| (Digest::of(fatbin.bytes), *fatbin))
                    .collect(),
                link_names,
                references: match (registers, only_fatbins) {
                    (false, _) => Err("it is not registered with the CUDA runtime"),
                    (_, false) => Err("its section holds more than fatbins"),
                    _ => references(object, index, &offsets)
                        .ok_or("the program may read it without the CUDA runtime"),
                },
            });
        }
        if let [only] = found.as_mut_slice() {
            only.wrappers = object
                .sections
                .section_by_name(LE, WRAPPERS.as_bytes())
                .map(|(_, header)| header);
        }
        Ok(found)
    }

    /// Replaces each fatbin, in a copy of the object's file, with the stub for its digest.
    pub(super) fn cut(&self, copy: &mut Copy<'_>, stub_of: impl Fn(&Digest) -> Vec<u8>) {
        let Ok(references) = &self.references else {
            return;
        };
        let stubs: Vec<u8> = self
            .fatbins
            .iter()
            .flat_map(|(digest, _)| stub_of(digest))
            .collect();
        copy.overwrite(self.data, &stubs);
        // Tools expect real fatbins under the old names. The new ones are the same without their
        // leading punctuation, since the table of names has no room to grow.
        let rename = |header: &mut Section, punctuation: &str| {
            header
                .sh_name
                .set(LE, header.sh_name.get(LE) + punctuation.len() as u32);
        };
        copy.edit(self.header, |header| {
            header.sh_size.set(LE, stubs.len() as u64);
            rename(header, if self.is_link_input { "__" } else { "." });
        });
        if let Some(wrappers) = self.wrappers {
            copy.edit(wrappers, |header| rename(header, "."));
        }
        let stub_len = stub::LEN as u64;
        for &(symbol, position) in &references.symbols {
            copy.edit(symbol, |symbol| {
                symbol.st_value.set(LE, position * stub_len);
                symbol.st_size.set(LE, symbol.st_size.get(LE).min(stub_len));
            });
        }
        for &(relocation, position) in &references.relocations {
            copy.edit(relocation, |relocation| {
                relocation.r_addend.set(LE, (position * stub_len) as i64)
            });
        }
    }
}

/// Finds what refers to the fatbins at these offsets of a section. Only wrappers may.
fn references<'a>(
    object: &Elf<'a>,
    section: SectionIndex,
    offsets: &[u64],
) -> Option<References<'a>> {
    let position = |offset| {
        offsets
            .binary_search(&offset)
            .ok()
            .map(|found| found as u64)
    };
    let is_inside = |index, symbol| {
        object
            .symbols
            .symbol_section(LE, symbol, index)
            .is_ok_and(|found| found == Some(section))
    };

    let mut found = References::default();
    for (index, symbol) in object.symbols.enumerate() {
        if is_inside(index, symbol) && symbol.st_type() != elf::STT_SECTION {
            if symbol.st_bind() != elf::STB_LOCAL {
                return None;
            }
            found
                .symbols
                .push((symbol, position(symbol.st_value.get(LE))?));
        }
    }
    for table in object.sections.iter() {
        let Some((relocations, _)) = table.rela(LE, object.data).ok()? else {
            continue;
        };
        let from = object.sections.section(table.info_link(LE)).ok()?;
        // Debug information is not loaded, and nothing runs on what it says.
        if !from.sh_flags(LE).contains(elf::SHF_ALLOC) {
            continue;
        }
        for relocation in relocations {
            let index = SymbolIndex(relocation.r_sym(LE, false) as usize);
            let Some(symbol) = object
                .symbols
                .symbol(index)
                .ok()
                .filter(|symbol| is_inside(index, symbol))
            else {
                continue;
            };
            let addend = relocation.r_addend.get(LE) as u64;
            let by_section = symbol.st_type() == elf::STT_SECTION;
            if object.section_name(from) != WRAPPERS || (!by_section && addend != 0) {
                return None;
            }
            if by_section {
                found.relocations.push((relocation, position(addend)?));
            }
        }
    }
    Some(found)
}
