//! Changing what a file asks of the dynamic loader, so that it loads kernpack's runtime and calls it.

use kernpack_core::scan::sections::HostElf;
use kernpack_core::tree::copy::Companion;
use object::elf::{self, Dyn64, DynamicTag};
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use crate::shrink::cudart::Cudart;
use crate::shrink::runtime::{self, Runtime};

/// The ways to write the file's own folder in its search path.
const ORIGIN: [&str; 6] = [
    "$ORIGIN",
    "$ORIGIN/",
    "$ORIGIN/.",
    "${ORIGIN}",
    "${ORIGIN}/",
    "${ORIGIN}/.",
];

/// The tags whose values are the addresses of tables that may move.
const TABLE_TAGS: [DynamicTag; 7] = [
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_VERSYM,
    elf::DT_VERNEED,
    elf::DT_VERDEF,
];

/// A file's dynamic section and its strings, as they are to be.
#[derive(Clone)]
pub(in crate::shrink) struct DynamicEdits {
    pub(super) section: SectionIndex,
    /// The entries, without the one that ends them.
    entries: Vec<(DynamicTag, u64)>,
    pub(super) strings_section: SectionIndex,
    pub(super) strings: Vec<u8>,
    /// The position of a symbol that is to get another name, and the offset of that name.
    pub(super) renamed: Option<(usize, u32)>,
    /// Where in the strings the runtime's file name is.
    pub(super) runtime_name: Option<usize>,
}

impl DynamicEdits {
    /// The section as it is, if the file has one.
    pub(in crate::shrink) fn none(file: &HostElf<'_>) -> Option<Self> {
        let sections = file.elf_section_table();
        let mut headers = sections.enumerate();
        let (section, header) =
            headers.find(|(_, header)| header.sh_type(LE) == elf::SHT_DYNAMIC)?;
        let entries: &[Dyn64<LE>] = header.data_as_array(LE, file.data()).ok()?;
        let entries = entries
            .iter()
            .map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let strings = sections.section(header.link(LE)).ok()?;
        Some(Self {
            section,
            entries: entries
                .take_while(|&(tag, _)| tag != elf::DT_NULL)
                .collect(),
            strings_section: header.link(LE),
            strings: strings.data(LE, file.data()).ok()?.to_vec(),
            renamed: None,
            runtime_name: None,
        })
    }

    /// The name of the runtime's file, if the file loads some version of it as a library of its own.
    pub(in crate::shrink) fn runtime(&self) -> Option<&[u8]> {
        Some(self.string(self.entries[self.runtime_entry()?].1))
    }

    /// Makes the file load this runtime, in place of any other, or says why it cannot.
    pub(in crate::shrink) fn with_runtime(
        mut self,
        file: &HostElf<'_>,
        cudart: Cudart,
        runtime: &Runtime,
    ) -> Result<Self, String> {
        // `loader/cudart` says why these are the imports that it takes over.
        let (import, export) = match cudart {
            Cudart::Static => ("dlsym", "dlsym"),
            Cudart::Shared => ("__gmon_start__", "gmon_start"),
        };
        let symbols = file.elf_dynamic_symbol_table();
        let found = symbols.iter().position(|symbol| {
            let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
            // An import with a value is one whose address the program compares or hands out.
            symbol.is_undefined(LE)
                && symbol.st_value(LE) == 0
                && (name == import.as_bytes() || runtime::is_export_of(name, export))
        });
        // A program is there from the start, so the runtime finds its cudart without being called.
        let is_program = file.elf_header().e_type.get(LE) == elf::ET_EXEC
            || self
                .value(elf::DT_FLAGS_1)
                .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
        match (found, cudart) {
            (_, Cudart::Shared) if is_program => {}
            (Some(symbol), _) if cudart == Cudart::Static || self.value(elf::DT_INIT).is_some() => {
                self.renamed = Some((
                    symbol,
                    self.add_string(runtime.export(export).as_bytes()) as u32,
                ));
            }
            (_, Cudart::Shared) => {
                return Err(
                    "it lacks the C library's start-up code, which calls kernpack's runtime".into(),
                );
            }
            (_, Cudart::Static) => return Err("it takes the address of `dlsym`".into()),
        }

        // The runtime comes last, so that all other libraries keep their order.
        let name = self.add_string(runtime.file_name(Companion::BLANK_TAG).as_bytes());
        let after_needed = self
            .entries
            .iter()
            .rposition(|&(tag, _)| tag == elf::DT_NEEDED);
        match self.runtime_entry() {
            Some(entry) => self.entries[entry].1 = name,
            None => (self.entries).insert(
                after_needed.map_or(0, |last| last + 1),
                (elf::DT_NEEDED, name),
            ),
        }
        self.runtime_name = Some(name as usize);
        self.search_own_folder(is_program);
        Ok(self)
    }

    /// Puts the file's own folder at the end of its search path, unless it is there.
    fn search_own_folder(&mut self, is_program: bool) {
        let entry_of = |wanted| self.entries.iter().rposition(|&(tag, _)| tag == wanted);
        let entry = entry_of(elf::DT_RUNPATH).or(entry_of(elf::DT_RPATH));
        let old = entry.map_or(&[][..], |entry| self.string(self.entries[entry].1));
        let mut folders =
            Vec::from_iter(old.split(|&byte| byte == b':').filter(|_| !old.is_empty()));
        if ORIGIN
            .iter()
            .any(|origin| folders.contains(&origin.as_bytes()))
        {
            return;
        }
        folders.push(ORIGIN[0].as_bytes());
        let new = folders.join(&b':');
        let new = self.add_string(&new);
        match entry {
            Some(entry) => self.entries[entry].1 = new,
            // `DT_RUNPATH` comes after `LD_LIBRARY_PATH`, and the program's libraries do not inherit it.
            None if is_program => self.entries.push((elf::DT_RUNPATH, new)),
            // It would stop a library from using the search path of the program that loads it.
            None => self.entries.push((elf::DT_RPATH, new)),
        }
    }

    fn runtime_entry(&self) -> Option<usize> {
        self.entries.iter().position(|&(tag, name)| {
            tag == elf::DT_NEEDED
                && self
                    .string(name)
                    .starts_with(runtime::FILE_PREFIX.as_bytes())
        })
    }

    fn value(&self, wanted: DynamicTag) -> Option<u64> {
        self.entries
            .iter()
            .find_map(|&(tag, value)| (tag == wanted).then_some(value))
    }

    fn string(&self, offset: u64) -> &[u8] {
        kernpack_formats::bytes::until_nul(self.strings.get(offset as usize..).unwrap_or_default())
    }

    /// The offset of a string, which is added unless the table has it.
    fn add_string(&mut self, text: &[u8]) -> u64 {
        let whole = [b"\0", text, b"\0"].concat();
        let found = memchr::memmem::find(&self.strings, &whole).map(|before| before + 1);
        found.unwrap_or_else(|| {
            self.strings.extend(&whole[1..]);
            self.strings.len() - text.len() - 1
        }) as u64
    }

    /// How many bytes the entries take, with the one that ends them.
    pub(super) fn len(&self) -> u64 {
        ((self.entries.len() + 1) * size_of::<Dyn64<LE>>()) as u64
    }

    /// The section's bytes, where `new_address` tells where the table at each old address now is.
    pub(super) fn to_bytes(&self, new_address: impl Fn(u64) -> u64) -> Vec<u8> {
        let entries = self.entries.iter().chain([&(elf::DT_NULL, 0)]);
        let words = entries.flat_map(|&(tag, value)| {
            let value = match tag {
                elf::DT_STRSZ => self.strings.len() as u64,
                _ if TABLE_TAGS.contains(&tag) => new_address(value),
                _ => value,
            };
            [tag.0 as u64, value]
        });
        words.flat_map(u64::to_le_bytes).collect()
    }
}
