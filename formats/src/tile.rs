//! CUDA Tile IR: enough of its bytecode to know an image's length, version and kernels.
//!
//! The bytecode is a header, a list of sections, and a byte that ends the list. It names no target.

use crate::bytes::Cursor;
use crate::{Error, ImageInfo, ImageKind, KernelInfo, Result, Version, target};

/// The first bytes of the bytecode.
pub const MAGIC: [u8; 8] = *b"\x7fTileIR\0";

/// What is added to the name of a source's module, to name the module of its tile kernels.
pub const MODULE_SUFFIX: &str = ".tile";

/// The ids of sections.
mod section {
    pub(super) const END: u8 = 0;
    pub(super) const STRINGS: u8 = 1;
    pub(super) const FUNCTIONS: u8 = 2;
    pub(super) const GLOBALS: u8 = 6;
    /// Set in an id if an alignment and padding follow the section's length.
    pub(super) const IS_ALIGNED: u8 = 0x80;
}

/// Set in the flags of a function that the host can launch.
const FUNCTION_IS_KERNEL: u8 = 2;
/// Set in the flags of a kernel whose body follows an attribute with optimisation hints.
const FUNCTION_HAS_HINTS: u8 = 4;
/// From this version on every kernel has hints, and every function has attributes of its arguments.
const FIXED_ATTRIBUTES_SINCE: Version = Version::new(13, 5);
/// The byte that fills up to an alignment.
const PADDING: u8 = 0xcb;

/// The tags of the attributes that precede a function's body.
mod attribute {
    pub(super) const INTEGER: u64 = 1;
    pub(super) const BOOL: u64 = 3;
    pub(super) const STRING: u64 = 5;
    pub(super) const ARRAY: u64 = 6;
    pub(super) const DICTIONARY: u64 = 10;
    pub(super) const HINTS: u64 = 11;
}

/// Hints are a dictionary of targets, each with a dictionary of values, so this is ample.
const MAX_ATTRIBUTE_DEPTH: usize = 8;

/// Bytecode whose sections all lie inside its bytes.
struct Bytecode<'a> {
    len: usize,
    version: Version,
    strings: &'a [u8],
    functions: &'a [u8],
    globals: &'a [u8],
}

impl<'a> Bytecode<'a> {
    fn parse(data: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(data, "the Tile IR");
        if cursor.array()? != MAGIC {
            return Err(Error::damaged("not Tile IR: its first bytes are wrong"));
        }
        let [major, minor, _, _] = cursor.array()?;
        let mut bytecode = Self {
            len: 0,
            version: Version::new(major.into(), minor.into()),
            strings: &[],
            functions: &[],
            globals: &[],
        };
        loop {
            let id = cursor.u8()?;
            if id == section::END {
                bytecode.len = data.len() - cursor.rest().len();
                return Ok(bytecode);
            }
            let len = cursor.varint()?;
            if id & section::IS_ALIGNED != 0 {
                let alignment = cursor.varint()?;
                align(&mut cursor, data, alignment)?;
            }
            let bytes = cursor.take(len)?;
            match id & !section::IS_ALIGNED {
                section::STRINGS => bytecode.strings = bytes,
                section::FUNCTIONS => bytecode.functions = bytes,
                section::GLOBALS => bytecode.globals = bytes,
                _ => {}
            }
        }
    }
}

/// Skips the padding up to a multiple of `alignment`, counted from the start of `whole`.
fn align(cursor: &mut Cursor<'_>, whole: &[u8], alignment: u64) -> Result<()> {
    let offset = (whole.len() - cursor.rest().len()) as u64;
    let aligned = offset
        .checked_next_multiple_of(alignment)
        .ok_or_else(|| Error::damaged("a section of the Tile IR has a bad alignment"))?;
    cursor.take(aligned - offset).map(drop)
}

/// Describes the bytecode at the start of `data`. Its size is its true length, without padding.
pub fn describe(data: &[u8]) -> Result<ImageInfo> {
    let bytecode = Bytecode::parse(data)?;
    let mut info = ImageInfo::new(ImageKind::TILE_IR, target::any(), bytecode.len as u64);
    info.version = Some(bytecode.version);
    // Both sections start with the number of their items.
    let has_no_items = |section: &[u8]| matches!(section, [] | [0, ..]);
    info.empty = has_no_items(bytecode.functions) && has_no_items(bytecode.globals);
    Ok(info)
}

/// The kernels, in the order of their definitions.
///
/// The table of functions changes with the bytecode's version, and does not say where an unknown part
/// ends. So one that cannot be followed to its end is no damage, and gives an empty list.
pub fn kernels(data: &[u8]) -> Result<Vec<KernelInfo>> {
    Ok(read_kernels(&Bytecode::parse(data)?).unwrap_or_default())
}

fn read_kernels(bytecode: &Bytecode<'_>) -> Option<Vec<KernelInfo>> {
    let has_fixed_attributes = bytecode.version >= FIXED_ATTRIBUTES_SINCE;
    let (mut kernels, mut names_len) = (Vec::new(), 0);
    let mut cursor = Cursor::new(bytecode.functions, "");
    for _ in 0..number(&mut cursor)? {
        let (name, _signature) = (number(&mut cursor)?, number(&mut cursor)?);
        let (flags, _location) = (cursor.u8().ok()?, number(&mut cursor)?);
        let is_kernel = flags & FUNCTION_IS_KERNEL != 0;
        if is_kernel && (has_fixed_attributes || flags & FUNCTION_HAS_HINTS != 0) {
            skip_attribute(&mut cursor, MAX_ATTRIBUTE_DEPTH)?;
        }
        if has_fixed_attributes {
            skip_attribute(&mut cursor, MAX_ATTRIBUTE_DEPTH)?;
        }
        let body = cursor.blob().ok()?;
        if is_kernel {
            let name = string(bytecode.strings, name)?;
            // Each kernel has a name of its own, so together the names fit in the table of strings.
            names_len += name.len();
            if names_len > bytecode.strings.len() {
                return None;
            }
            kernels.push(KernelInfo {
                name: String::from_utf8_lossy(name).into_owned(),
                code_size: body.len() as u64,
                ..KernelInfo::default()
            });
        }
    }
    (cursor.rest().iter().all(|&byte| byte == PADDING)).then_some(kernels)
}

/// Moves past an attribute; `None` if a part of it is cut off or of an unknown type.
fn skip_attribute(cursor: &mut Cursor<'_>, depth_left: usize) -> Option<()> {
    match number(cursor)? {
        attribute::INTEGER => {
            let (_type, _value) = (number(cursor)?, number(cursor)?);
        }
        attribute::BOOL | attribute::STRING => _ = number(cursor)?,
        tag @ (attribute::ARRAY | attribute::DICTIONARY | attribute::HINTS) => {
            for _ in 0..number(cursor)? {
                if tag != attribute::ARRAY {
                    let _key = number(cursor)?;
                }
                skip_attribute(cursor, depth_left.checked_sub(1)?)?;
            }
        }
        _ => return None,
    }
    Some(())
}

/// The next varint. Inlined at each of its uses, this would add several kB to the loader.
#[inline(never)]
fn number(cursor: &mut Cursor<'_>) -> Option<u64> {
    cursor.varint().ok()
}

/// A string of the table, which is a count, the `u32` offset of each string, and their text.
fn string(table: &[u8], index: u64) -> Option<&[u8]> {
    let mut cursor = Cursor::new(table, "");
    let count = number(&mut cursor)?;
    align(&mut cursor, table, 4).ok()?;
    let (offsets, _) = cursor.take(count.saturating_mul(4)).ok()?.as_chunks();
    let (text, index) = (cursor.rest(), usize::try_from(index).ok()?);
    let offset = |index: usize| Some(u32::from_le_bytes(*offsets.get(index)?) as usize);
    text.get(offset(index)?..offset(index + 1).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HINTED: &[u8] = include_bytes!("../../fixtures/tile/hinted.tilebc");

    #[test]
    fn kernels_are_found_behind_optimisation_hints() {
        let older = include_bytes!("../../fixtures/formats/cuda133_hinted.tilebc");
        for bytecode in [HINTED, older] {
            let names = kernels(bytecode)
                .unwrap()
                .into_iter()
                .map(|kernel| kernel.name);
            assert_eq!(Vec::from_iter(names), ["hinted", "plain"]);
        }
    }

    #[test]
    fn a_hint_of_an_unknown_type_hides_the_kernels_and_is_no_damage() {
        let hints = memchr::memmem::find(HINTED, &[attribute::HINTS as u8, 2]).unwrap();
        let mut bytes = HINTED.to_vec();
        bytes[hints] = 99;
        assert_eq!(kernels(&bytes).unwrap(), []);
        assert!(!describe(&bytes).unwrap().empty);
    }

    #[test]
    fn the_bytecode_ends_at_its_marker_and_not_before() {
        let info = describe(&[HINTED, b"more"].concat()).unwrap();
        assert_eq!(info.size, HINTED.len() as u64);
        assert!((0..HINTED.len()).all(|len| describe(&HINTED[..len]).is_err()));
    }
}
