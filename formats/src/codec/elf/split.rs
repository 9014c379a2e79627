//! Taking an ELF file apart.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use object::elf;

use super::info::{self, Attributes};
use super::records::{self, Headers, Layout, Names, Rule, section};
use super::{Isa, Treatment, column, part};
use crate::bytes::{Cursor, put_varint, slice, until_nul};
use crate::codec::difference;
use crate::elf::{EM_CUDA, SHT_DYNSYM, SHT_SYMTAB, SHT_WITHOUT_BYTES};

/// A section of constants this long is worth storing once for the whole pack.
const MIN_CONSTANTS_LEN: usize = 4096;

/// The first bytes of a 64-bit little-endian ELF file.
const IDENTITY: &[u8] = b"\x7fELF\x02\x01";

/// The types of NVIDIA's sections. The "Mercury" ones describe a second form of the code.
mod nvidia {
    pub(super) const INFO: u32 = 0x7000_0000;
    pub(super) const MERCURY_CODE: u32 = 0x7000_0016;
    pub(super) const MERCURY_RELOCATIONS: u32 = 0x7000_0082;
    pub(super) const MERCURY_INFO: u32 = 0x7000_0083;
    pub(super) const MERCURY_SYMBOLS: u32 = 0x7000_0085;
}

/// An ELF file in parts.
#[derive(Default)]
pub(crate) struct Split {
    pub(crate) isa: Isa,
    pub(crate) parts: [Vec<u8>; part::COUNT],
    /// The sections in the part [`part::CODE`].
    pub(crate) functions: Vec<Piece>,
    /// The sections in the part [`part::CONSTANTS`].
    pub(crate) constants: Vec<Piece>,
}

/// A section within a part.
#[derive(Clone)]
pub(crate) struct Piece {
    /// A hash of its name.
    pub(crate) name: u64,
    pub(crate) range: Range<usize>,
}

/// What is needed of the ELF header.
struct Outline<'a> {
    file: &'a [u8],
    /// Set for a cubin.
    isa: Option<Isa>,
    headers_at: usize,
    headers: &'a Headers,
    section_names: usize,
}

/// Splits `file`, if it is ELF. The result may not join into the same bytes: check that.
pub(crate) fn split(file: &[u8]) -> Option<Split> {
    let outline = Outline::read(file)?;
    let mut covered = BTreeMap::from([(
        outline.headers_at,
        outline.headers_at + size_of_val(outline.headers),
    )]);
    let treatments: Vec<_> = outline
        .headers
        .iter()
        .map(|header| outline.treatment(header, &mut covered))
        .collect();
    let sections = || treatments.iter().copied().zip(outline.headers);

    let symbols = sections().find(|section| section.0 == Treatment::Symbols);
    let symbol_names = symbols.map_or(0, |(_, header)| section::LINK.get(header) as usize);
    let strings = |index: usize| match sections().nth(index) {
        Some((Treatment::Strings, header)) => outline.bytes(header).map(records::string_starts),
        _ => None,
    };
    let symbol_starts = strings(symbol_names).unwrap_or_default();

    let mut split = Split {
        isa: outline.isa.unwrap_or_default(),
        ..Split::default()
    };
    let mut columns: [Vec<u8>; column::COUNT] = Default::default();
    columns[column::OUTLINE].push(split.isa as u8);
    for number in [outline.headers_at, outline.section_names, symbol_names] {
        put_varint(&mut columns[column::OUTLINE], number as u64);
    }
    for gap in gaps(&covered, file.len()) {
        if file[gap.clone()].iter().any(|&byte| byte != 0) {
            put_varint(&mut columns[column::OUTLINE], gap.start as u64);
            put_varint(&mut columns[column::OUTLINE], gap.len() as u64);
            split.parts[part::REST].extend(&file[gap]);
        }
    }
    columns[column::TREATMENTS].extend(treatments.iter().map(|&treatment| treatment as u8));
    write_headers(
        sections(),
        &strings(outline.section_names).unwrap_or_default(),
        &mut columns,
    );

    let mut attributes = Attributes::new();
    for (treatment, header) in sections() {
        let bytes = outline.bytes(header).unwrap_or_default();
        let mut table =
            |layout| write_records(bytes, layout, &mut columns, &symbol_starts, outline.headers);
        match treatment {
            Treatment::Absent | Treatment::Zeros => {}
            Treatment::Symbols => table(&records::SYMBOL),
            Treatment::Relocations => table(&records::RELOCATION),
            Treatment::RelocationsWithAddends => table(&records::RELOCATION_WITH_ADDEND),
            Treatment::Info => attributes.split(bytes, &mut columns),
            _ => split.push(treatment, outline.name(header), bytes),
        }
    }
    for column in &columns {
        put_varint(&mut split.parts[part::TABLES], column.len() as u64);
    }
    split.parts[part::TABLES].extend(columns.concat());
    Some(split)
}

impl Split {
    /// Appends a section that is not a table to its part.
    fn push(&mut self, treatment: Treatment, name: &[u8], bytes: &[u8]) {
        let part = &mut self.parts[treatment.verbatim_part().unwrap_or(part::CODE)];
        let start = part.len();
        match treatment {
            Treatment::Code => self.isa.push_words(bytes, part),
            _ => part.extend(bytes),
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        let piece = Piece {
            name: hasher.finish(),
            range: start..part.len(),
        };
        match treatment {
            Treatment::Code => self.functions.push(piece),
            Treatment::Constants => self.constants.push(piece),
            _ => {}
        }
    }
}

impl<'a> Outline<'a> {
    fn read(file: &'a [u8]) -> Option<Self> {
        use object::LittleEndian as LE;
        use object::read::elf::FileHeader;

        /// From this ABI version on, the architecture is in the second byte of the flags.
        const CUDA_ABI_8: u8 = 8;
        let header: &elf::FileHeader64<LE> = object::pod::from_bytes(file).ok()?.0;
        let count = header
            .shnum(LE, file)
            .ok()
            .filter(|_| file.starts_with(IDENTITY))?;
        let headers_at = header.e_shoff.get(LE);
        let headers = slice(
            file,
            headers_at,
            (count as u64).checked_mul(section::LAYOUT.len as u64)?,
            "",
        )
        .ok()?;
        let machine = Cursor::at(file, 18, "").ok()?.u16().ok()?;
        let flags = Cursor::at(file, 48, "").ok()?.u32().ok()?;
        let sm = flags.to_le_bytes()[usize::from(header.e_ident.abi_version >= CUDA_ABI_8)];
        Some(Self {
            file,
            isa: (machine == EM_CUDA).then(|| Isa::of_sm(sm.into())),
            headers_at: headers_at as usize,
            headers: headers.as_chunks().0,
            section_names: header.shstrndx(LE, file).ok()? as usize,
        })
    }

    fn bytes(&self, header: &[u8]) -> Option<&'a [u8]> {
        slice(
            self.file,
            section::OFFSET.get(header),
            section::SIZE.get(header),
            "",
        )
        .ok()
    }

    fn name(&self, header: &[u8]) -> &'a [u8] {
        /// Enough to tell functions apart, and a bound on the time for a table without NULs.
        const MAX_LEN: usize = 4096;
        let names = self
            .headers
            .get(self.section_names)
            .and_then(|names| self.bytes(names));
        let name = names
            .and_then(|names| names.get(section::NAME.get(header) as usize..))
            .unwrap_or_default();
        until_nul(&name[..name.len().min(MAX_LEN)])
    }

    /// Decides on a section, and adds it to `covered`, which maps starts to ends without overlap.
    fn treatment(&self, header: &[u8], covered: &mut BTreeMap<usize, usize>) -> Treatment {
        const STRINGS: u32 = 3;
        const RELOCATIONS_WITH_ADDENDS: u32 = 4;
        const RELOCATIONS: u32 = 9;
        const EXECUTABLE: u64 = 4;

        let kind = section::TYPE.get(header) as u32;
        let has_bytes = !SHT_WITHOUT_BYTES.contains(&kind);
        let Some(bytes) = self
            .bytes(header)
            .filter(|bytes| has_bytes && !bytes.is_empty())
        else {
            return Treatment::Absent;
        };
        let start = section::OFFSET.get(header) as usize;
        if covered
            .range(..start + bytes.len())
            .next_back()
            .is_some_and(|(_, &end)| end > start)
        {
            return Treatment::Absent;
        }
        covered.insert(start, start + bytes.len());

        let holds = |layout: &Layout| bytes.len().is_multiple_of(layout.len);
        let is_code = section::FLAGS.get(header) & EXECUTABLE != 0;
        match kind {
            _ if bytes.iter().all(|&byte| byte == 0) => Treatment::Zeros,
            STRINGS => Treatment::Strings,
            SHT_SYMTAB | SHT_DYNSYM | nvidia::MERCURY_SYMBOLS if holds(&records::SYMBOL) => {
                Treatment::Symbols
            }
            RELOCATIONS if holds(&records::RELOCATION) => Treatment::Relocations,
            RELOCATIONS_WITH_ADDENDS | nvidia::MERCURY_RELOCATIONS
                if holds(&records::RELOCATION_WITH_ADDEND) =>
            {
                Treatment::RelocationsWithAddends
            }
            nvidia::INFO | nvidia::MERCURY_INFO if info::is_whole_records(bytes) => Treatment::Info,
            nvidia::MERCURY_CODE => Treatment::Mercury,
            _ if is_code
                && self
                    .isa
                    .and_then(|isa| isa.words_len(bytes.len() as u64))
                    .is_some() =>
            {
                Treatment::Code
            }
            _ if bytes.len() >= MIN_CONSTANTS_LEN && is_constant(self.name(header)) => {
                Treatment::Constants
            }
            _ => Treatment::Rest,
        }
    }
}

/// Whether a section holds the program's own data, which is the same for every architecture.
/// Bank 0 holds a kernel's parameters.
fn is_constant(name: &[u8]) -> bool {
    let is_bank = name.starts_with(b".nv.constant") && !name.starts_with(b".nv.constant0");
    is_bank || name == b".nv.global.init"
}

/// The ranges of a file of `len` bytes that `covered` leaves.
fn gaps(covered: &BTreeMap<usize, usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = std::iter::once(0).chain(covered.values().copied());
    starts
        .zip(covered.keys().copied().chain([len]))
        .map(|(start, end)| start..end)
}

fn write_headers<'a>(
    sections: impl Iterator<Item = (Treatment, &'a [u8; section::LAYOUT.len])>,
    string_starts: &[u32],
    columns: &mut [Vec<u8>],
) {
    let mut names = Names::new(string_starts);
    let (mut previous, mut end) = (&[0; section::LAYOUT.len], 0);
    for (treatment, header) in sections {
        for (field, column) in section::LAYOUT
            .fields
            .iter()
            .zip(&mut columns[column::SECTIONS..])
        {
            let value = field.get(header);
            let number = match field.rule {
                Rule::Delta => difference(value, field.get(previous)),
                Rule::Name => names.number(value),
                Rule::SectionOffset => difference(value, records::expected_offset(header, end)),
                Rule::Plain | Rule::SymbolSize => value,
            };
            put_varint(column, number);
        }
        if treatment != Treatment::Absent {
            end = section::OFFSET.get(header) + section::SIZE.get(header);
        }
        previous = header;
    }
}

fn write_records(
    table: &[u8],
    layout: &Layout,
    columns: &mut [Vec<u8>],
    string_starts: &[u32],
    headers: &Headers,
) {
    let mut names = Names::new(string_starts);
    for (field, column) in layout
        .fields
        .iter()
        .zip(&mut columns[layout.first_column..])
    {
        let mut previous = 0;
        for record in table.chunks_exact(layout.len) {
            let value = field.get(record);
            let number = match field.rule {
                Rule::Delta => difference(value, std::mem::replace(&mut previous, value)),
                Rule::Name => names.number(value),
                Rule::SymbolSize if value == records::expected_size(record, headers) => 0,
                Rule::SymbolSize => value.wrapping_add(1),
                Rule::Plain | Rule::SectionOffset => value,
            };
            put_varint(column, number);
        }
    }
}
