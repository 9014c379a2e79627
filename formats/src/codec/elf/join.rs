//! Putting an ELF file together from its parts.

use std::ops::Range;

use super::code::{Stretch, stretches};
use super::info::AttributeCoder;
use super::records::{self, NameCoder, RecordLayout, Rule, SectionHeaders, section};
use super::{Treatment, column, part};
use crate::bytes::Cursor;
use crate::codec::add_difference;
use crate::codec::code::Isa;
use crate::codec::rope::Rope;
use crate::{Error, Result};

type Columns<'a> = [Cursor<'a>];

fn damaged(what: &str) -> Error {
    Error::damaged(format!("the ELF file cannot be put together: {what}"))
}

/// Rebuilds a file from all parts but its code, in `file`, which holds zeros.
/// Returns the file as stretches in which the code is still to come.
pub(crate) fn join<'a>(
    parts: &mut [Rope<'_>; part::COUNT],
    file: &'a mut [u8],
) -> Result<Vec<Stretch<'a>>> {
    let (tables, size) = (parts[part::TABLES].whole()?, file.len() as u64);
    let mut tables = Cursor::new(&tables, "the ELF file's tables");
    let lens: Result<Vec<u64>> = (0..column::COUNT).map(|_| tables.varint()).collect();
    let mut columns = Vec::new();
    for len in lens? {
        let column = tables.take(len)?;
        columns.push(Cursor::new(column, "a column of the ELF file's tables"));
    }

    let outline = &mut columns[column::OUTLINE];
    let isa = *Isa::ALL
        .get(usize::from(outline.u8()?))
        .ok_or_else(|| damaged("unknown instruction set"))?;
    let (headers_at, section_names, symbol_names) =
        (outline.varint()?, outline.varint()?, outline.varint()?);

    let treatments = columns[column::TREATMENTS].rest().iter();
    let treatments: Option<Vec<_>> = treatments
        .map(|&number| Treatment::ALL.get(usize::from(number)).copied())
        .collect();
    let treatments = treatments.ok_or_else(|| damaged("unknown treatment of a section"))?;
    let headers_len = (treatments.len() * section::LAYOUT.len) as u64;
    let headers_place = within(size, headers_at, headers_len)?;
    let mut headers = read_headers(&treatments, &mut columns)?;
    let sections = || treatments.iter().zip(&headers);

    let outline = &mut columns[column::OUTLINE];
    while !outline.is_empty() {
        let (offset, len) = (outline.varint()?, outline.varint()?);
        let place = within(size, offset, len)?;
        parts[part::REST].read(&mut file[place])?;
    }
    for (treatment, header) in sections() {
        if let Some(part) = treatment.verbatim_part() {
            let place = place_of(file, header)?;
            parts[part].read(&mut file[place])?;
        }
    }
    let strings = |index: u64| match usize::try_from(index)
        .ok()
        .and_then(|index| sections().nth(index))
    {
        Some((Treatment::Strings, header)) => {
            Ok(records::string_starts(&file[place_of(file, header)?]))
        }
        _ => Ok::<_, Error>(Vec::new()),
    };
    let (section_names, symbol_names) = (strings(section_names)?, strings(symbol_names)?);

    let (mut attributes, mut code) = (AttributeCoder::new(), Vec::new());
    for (treatment, header) in sections() {
        let layout = match treatment {
            Treatment::Symbols => &records::SYMBOL,
            Treatment::Relocations => &records::RELOCATION,
            Treatment::RelocationsWithAddends => &records::RELOCATION_WITH_ADDEND,
            Treatment::Info => {
                let place = place_of(file, header)?;
                attributes.join(&mut file[place], &mut columns)?;
                continue;
            }
            Treatment::Code => {
                code.push(place_of(file, header)?);
                continue;
            }
            _ => continue,
        };
        let place = place_of(file, header)?;
        let table = &mut file[place];
        read_records(table, layout, &mut columns, &symbol_names, &headers)?;
    }

    let mut names = NameCoder::new(&section_names);
    let name_column = &mut columns[column::SECTIONS + section::LAYOUT.fields.len() - 1];
    for header in &mut headers {
        section::NAME.set(header, name(&mut names, name_column.varint()?)?);
    }
    file[headers_place].copy_from_slice(headers.as_flattened());
    stretches(file, isa, code)
}

/// The range of `len` bytes at `offset`, if it lies within a file of `size` bytes.
fn within(size: u64, offset: u64, len: u64) -> Result<Range<usize>> {
    match offset.checked_add(len) {
        Some(end) if end <= size => Ok(offset as usize..end as usize),
        _ => Err(damaged("a section passes its end")),
    }
}

/// Where the section with this header lies in `file`.
fn place_of(file: &[u8], header: &[u8]) -> Result<Range<usize>> {
    let (offset, len) = (section::OFFSET.get(header), section::SIZE.get(header));
    within(file.len() as u64, offset, len)
}

fn name(names: &mut NameCoder<'_>, number: u64) -> Result<u64> {
    names
        .offset(number)
        .ok_or_else(|| damaged("a name is not in its string table"))
}

/// Reads the section headers, except for their names.
fn read_headers(
    treatments: &[Treatment],
    columns: &mut Columns<'_>,
) -> Result<Vec<[u8; section::LAYOUT.len]>> {
    const FIELDS: usize = section::LAYOUT.fields.len() - 1;
    let (mut headers, mut previous, mut end) = (Vec::new(), [0; FIELDS], 0u64);
    for &treatment in treatments {
        let mut header = [0; section::LAYOUT.len];
        for (index, field) in section::LAYOUT.fields[..FIELDS].iter().enumerate() {
            let number = columns[column::SECTIONS + index].varint()?;
            previous[index] = match field.rule {
                Rule::Delta => add_difference(previous[index], number),
                Rule::SectionOffset => {
                    add_difference(records::expected_offset(&header, end), number)
                }
                _ => number,
            };
            field.set(&mut header, previous[index]);
        }
        if treatment != Treatment::Absent {
            let start = section::OFFSET.get(&header);
            end = start.wrapping_add(section::SIZE.get(&header));
        }
        headers.push(header);
    }
    Ok(headers)
}

/// Fills a table of symbols or relocations from its columns.
fn read_records(
    table: &mut [u8],
    layout: &RecordLayout,
    columns: &mut Columns<'_>,
    string_starts: &[u32],
    headers: &SectionHeaders,
) -> Result<()> {
    let mut names = NameCoder::new(string_starts);
    let columns = &mut columns[layout.first_column..];
    for (field, column) in layout.fields.iter().zip(columns) {
        let mut value = 0;
        for record in table.chunks_exact_mut(layout.len) {
            let number = column.varint()?;
            value = match field.rule {
                Rule::Delta => add_difference(value, number),
                Rule::Name => name(&mut names, number)?,
                Rule::SymbolSize => number
                    .checked_sub(1)
                    .unwrap_or_else(|| records::expected_size(record, headers)),
                Rule::Plain | Rule::SectionOffset => number,
            };
            field.set(record, value);
        }
    }
    Ok(())
}
