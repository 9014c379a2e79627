//! Which sections of the runtime a set of wrappers can reach.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;
use object::read::elf::SectionHeader;
use object::{SectionIndex, SymbolIndex};

use super::{Runtime, replacement};
use crate::Result;
use crate::link::elf::{Elf, LE, damaged, is_import};

/// The symbols that each section of a member refers to, by the section's position.
type References = BTreeMap<usize, Vec<SymbolIndex>>;

#[derive(Default)]
pub(super) struct Live<'a> {
    /// The positions of the sections, by member.
    pub(super) sections: BTreeMap<usize, BTreeSet<usize>>,
    /// The global symbols that they refer to.
    pub(super) symbols: BTreeSet<&'a str>,
}

impl<'a> Live<'a> {
    pub(super) fn of(runtime: &Runtime<'a>, roots: impl Iterator<Item = &'a str>) -> Result<Self> {
        let (mut live, mut references) = (Self::default(), BTreeMap::new());
        let mut reached: Vec<_> = roots
            .filter_map(|name| runtime.definitions.get(name))
            .copied()
            .collect();
        let front: BTreeSet<_> = reached.iter().map(|&(member, _)| member).collect();
        while let Some((index, place)) = reached.pop() {
            let member = &runtime.members[index];
            let symbol = member.symbols.symbol(place).map_err(damaged)?;
            if is_import(symbol) {
                let name = replacement(member.symbol_name(symbol));
                live.symbols.insert(name);
                reached.extend(runtime.definitions.get(name));
                continue;
            }
            let sections = live.sections.entry(index).or_default();
            let mut new = Vec::from_iter(section_of(member, place));
            if sections.is_empty() {
                references.insert(index, references_of(member)?);
                // Nothing unwinds here. But a profiler's stack traces pass through the wrappers.
                let table = member.sections.section_by_name(LE, b".eh_frame");
                new.extend(
                    table
                        .filter(|_| front.contains(&index))
                        .map(|(found, _)| found),
                );
            }
            for section in new.into_iter().filter(|section| sections.insert(section.0)) {
                let symbols = references[&index].get(&section.0).into_iter().flatten();
                reached.extend(symbols.map(|&symbol| (index, symbol)));
            }
        }
        Ok(live)
    }
}

fn section_of(member: &Elf<'_>, place: SymbolIndex) -> Option<SectionIndex> {
    let symbol = member.symbols.symbol(place).ok()?;
    member.symbols.symbol_section(LE, symbol, place).ok()?
}

fn references_of(member: &Elf<'_>) -> Result<References> {
    let mut references = References::new();
    for table in member.sections.iter() {
        let Some((relocations, _)) = table.rela(LE, member.data).map_err(damaged)? else {
            continue;
        };
        let from = table.info_link(LE);
        let is_unwind_table =
            member.section_name(member.sections.section(from).map_err(damaged)?) == ".eh_frame";
        let mut function = from;
        for relocation in relocations {
            let symbol = SymbolIndex(relocation.r_sym(LE, false) as usize);
            let mut owner = from;
            // The unwind table describes every function, and the linker drops the records of those
            // that are left out. A record names its function and then that function's landing pads.
            if is_unwind_table && let Some(index) = section_of(member, symbol) {
                let to = member.sections.section(index).map_err(damaged)?;
                if to.sh_flags(LE).contains(elf::SHF_EXECINSTR) {
                    function = index;
                    continue;
                } else if member.section_name(to).starts_with(".gcc_except_table") {
                    owner = function;
                }
            }
            references.entry(owner.0).or_default().push(symbol);
        }
    }
    Ok(references)
}
