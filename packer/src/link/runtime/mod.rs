//! Turning `libkernpack_cudart.a` into objects that are private to one link.
//!
//! The library holds Rust's standard library. The program may hold another copy of that, so
//! every symbol is renamed and hidden: neither side can then bind to the other's. What the
//! wrappers cannot reach is left out here, since `--gc-sections` would change the user's code too.

mod find;
mod live;

pub(super) use find::find;

use std::collections::{BTreeMap, BTreeSet};

use object::elf::{self, SymbolInfo};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolIndex, SymbolKind,
    SymbolScope,
};

use super::elf::{Copy, Elf, LE, damaged, is_import};
use crate::{Error, Result};
use live::Live;

const HOW_TO_BUILD: &str = "build it with `cargo build --release -p kernpack-cudart` in kernpack's source, \
    and put it beside the `kernpack` command or name it with `--runtime`";

/// Where the runtime expects the pack's length, and after that its bytes.
const PACK_SYMBOL: &str = concat!("kernpack_pack_", env!("CARGO_PKG_VERSION"));

/// This takes the dynamic loader's lock, so a decoding thread would wait for ever on a library whose
/// constructor launches a kernel. Rust does without it where it is missing.
const WITHHELD: &str = "__cxa_thread_atexit_impl";

/// Imports that are bound to another name; `loader/cudart/src/replaced.rs` gives the reasons.
const REPLACED: [(&str, &str); 8] = [
    ("rust_begin_unwind", "kernpack_panic"),
    ("__rust_alloc_error_handler", "kernpack_out_of_memory"),
    ("dlsym", "kernpack_dlsym"),
    ("kernpack_libc_dlsym", "dlsym"),
    ("pthread_key_create", "kernpack_key_create"),
    ("kernpack_libc_key_create", "pthread_key_create"),
    ("pthread_key_delete", "kernpack_key_delete"),
    ("kernpack_libc_key_delete", "pthread_key_delete"),
];

/// The members of the library.
pub(super) struct Runtime<'a> {
    members: Vec<Elf<'a>>,
    /// The member that defines each symbol, and its place in that member's table.
    definitions: BTreeMap<&'a str, (usize, SymbolIndex)>,
}

impl<'a> Runtime<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let archive = ArchiveFile::parse(bytes).ok();
        let members = archive
            .iter()
            .flat_map(ArchiveFile::members)
            .map_while(|member| member.ok());
        let members: Vec<_> = members
            .filter_map(|member| Elf::parse(member.data(bytes).ok()?))
            .collect();
        if !members
            .iter()
            .any(|member| member.imports().any(|name| name == PACK_SYMBOL))
        {
            let version = env!("CARGO_PKG_VERSION");
            return Err(Error::invalid(format!(
                "it is not the runtime of kernpack {version}\nhelp: {HOW_TO_BUILD}"
            )));
        }
        let mut definitions = BTreeMap::new();
        for (index, member) in members.iter().enumerate() {
            for (place, symbol) in member.symbols.enumerate() {
                if symbol.st_bind() != elf::STB_LOCAL && !is_import(symbol) {
                    definitions
                        .entry(member.symbol_name(symbol))
                        .or_insert((index, place));
                }
            }
        }
        Ok(Self {
            members,
            definitions,
        })
    }

    pub(super) fn exports(&self) -> impl Iterator<Item = &'a str> {
        self.definitions.keys().copied()
    }

    /// Whether it was built for the processor of this file.
    pub(super) fn suits(&self, linked: &Elf<'_>) -> bool {
        self.members
            .iter()
            .all(|member| member.header.e_machine(LE) == linked.header.e_machine(LE))
    }

    /// The objects to link for these `wrappers`: the members that they need, and the pack.
    pub(super) fn objects(
        &self,
        wrappers: &BTreeMap<&str, &'a str>,
        pack: &[u8],
    ) -> Result<Vec<Vec<u8>>> {
        let live = Live::of(self, wrappers.values().copied())?;
        let private = |(&member, sections)| {
            private(&self.members[member], sections, |name, is_import| {
                let name = if is_import { replacement(name) } else { name };
                match wrappers.iter().find(|(_, wrapper)| **wrapper == name) {
                    Some((call, _)) => Binding::Private(format!("__wrap_{call}")),
                    None if is_import && (name == WITHHELD || !live.symbols.contains(name)) => {
                        Binding::Absent
                    }
                    None if name == PACK_SYMBOL || self.definitions.contains_key(name) => {
                        Binding::Private(private_name(name))
                    }
                    None => Binding::Public(name.to_owned()),
                }
            })
        };
        live.sections
            .iter()
            .map(private)
            .chain([self.embed(pack)])
            .collect()
    }

    fn embed(&self, pack: &[u8]) -> Result<Vec<u8>> {
        let architecture = match self
            .members
            .first()
            .map(|member| member.header.e_machine(LE))
        {
            Some(elf::EM_X86_64) => Architecture::X86_64,
            Some(elf::EM_AARCH64) => Architecture::Aarch64,
            _ => {
                return Err(Error::invalid(
                    "it is built for neither x86-64 nor 64-bit Arm",
                ));
            }
        };
        let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
        // Without this section, linkers make the whole program's stack executable.
        object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
        let section =
            object.add_section(Vec::new(), b".kernpack".to_vec(), SectionKind::ReadOnlyData);
        let data = [&(pack.len() as u64).to_le_bytes(), pack].concat();
        object.add_symbol(Symbol {
            name: private_name(PACK_SYMBOL).into(),
            value: 0,
            size: data.len() as u64,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
        object.set_section_data(section, data, align_of::<u64>() as u64);
        object
            .write()
            .map_err(|error| Error::damaged(error.to_string()))
    }
}

/// What becomes of a global symbol.
enum Binding {
    /// It is the C library's or cudart's.
    Public(String),
    Private(String),
    /// It is null, whatever else the link defines.
    Absent,
}

/// A copy of a member with only its `live` sections, and its symbols bound anew.
fn private<'a>(
    member: &Elf<'a>,
    live: &BTreeSet<usize>,
    binding: impl Fn(&'a str, bool) -> Binding,
) -> Result<Vec<u8>> {
    let mut copy = Copy::of(member.data);
    let table = member
        .sections
        .section(member.symbols.string_section())
        .map_err(damaged)?;
    let mut names = table.data(LE, member.data).map_err(damaged)?.to_vec();
    for (name, symbol) in member.globals() {
        let (name, info, visibility) = match binding(name, is_import(symbol)) {
            Binding::Public(name) => (name, symbol.st_info, symbol.st_other.visibility()),
            Binding::Private(name) => (name, symbol.st_info, elf::STV_HIDDEN),
            Binding::Absent => (
                private_name("absent"),
                SymbolInfo::new(elf::STB_WEAK, elf::STT_NOTYPE),
                elf::STV_HIDDEN,
            ),
        };
        copy.edit(symbol, |symbol| {
            symbol.st_name.set(LE, names.len() as u32);
            symbol.st_info = info;
            symbol.st_other = symbol.st_other.with_visibility(visibility);
        });
        names.extend(name.bytes().chain([0]));
    }
    copy.edit(table, |table| {
        table.sh_offset.set(LE, member.data.len() as u64);
        table.sh_size.set(LE, names.len() as u64);
    });
    for (index, section) in member.sections.enumerate() {
        let flags = section.sh_flags(LE);
        let is_unused = match flags.contains(elf::SHF_ALLOC) {
            true => !live.contains(&index.0) && section.sh_type(LE) != elf::SHT_NOTE,
            false => member.section_name(section).starts_with(".debug_"),
        };
        if is_unused {
            copy.edit(section, |section| {
                section.sh_flags.set(LE, flags | elf::SHF_EXCLUDE)
            });
        }
    }
    copy.bytes.extend(names);
    Ok(copy.bytes)
}

/// What an import of this name is bound to.
fn replacement(name: &str) -> &str {
    // rustc mangles the names of its own handlers.
    let is_it = |theirs: &str| name == theirs || (name.starts_with("_R") && name.ends_with(theirs));
    REPLACED
        .iter()
        .find(|(theirs, _)| is_it(theirs))
        .map_or(name, |(_, ours)| ours)
}

/// A suffix after a dot is one that demanglers pass over.
fn private_name(name: &str) -> String {
    format!("{name}.kernpack")
}
