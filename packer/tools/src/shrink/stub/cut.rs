//! Cutting an object's section of fatbins down to stubs.

use kernpack_core::scan::sections::FatbinSection;
use kernpack_formats::fatbin::stub::Stub;
use object::LittleEndian as LE;
use object::elf::SectionHeader64;

use super::edit::EditedCopy;

/// Replaces a section's fatbins with `stubs`, one for each, and moves all that points at them.
pub(super) fn replace_fatbins(
    section: &FatbinSection<'_>,
    stubs: &[u8],
    copy: &mut EditedCopy<'_>,
) {
    let Ok(references) = &section.references else {
        return;
    };
    copy.overwrite(section.data, stubs);
    copy.edit(section.header, |header| {
        header.sh_size.set(LE, stubs.len() as u64);
        strip_name_prefix(header, if section.is_link_input { "__" } else { "." });
    });
    if let Some(wrappers) = references.wrappers {
        copy.edit(wrappers, |header| strip_name_prefix(header, "."));
    }
    for &(symbol, fatbin) in &references.symbols {
        copy.edit(symbol, |symbol| {
            symbol.st_value.set(LE, (fatbin * Stub::LEN) as u64);
            let size = symbol.st_size.get(LE).min(Stub::LEN as u64);
            symbol.st_size.set(LE, size);
        });
    }
    for &(relocation, fatbin) in &references.relocations {
        copy.edit(relocation, |relocation| {
            relocation.r_addend.set(LE, (fatbin * Stub::LEN) as i64)
        });
    }
}

/// Renames a section, since tools expect real fatbins under the old name.
///
/// The new name is the end of the old one, because the table of names has no room to grow.
fn strip_name_prefix(header: &mut SectionHeader64<LE>, prefix: &str) {
    let old_start = header.sh_name.get(LE);
    header.sh_name.set(LE, old_start + prefix.len() as u32);
}
