//! What the headers of an ELF, PE or COFF file say about the GPU code in it.

use std::collections::HashMap;
use std::ops::Range;

use kernpack_formats::bytes::Cursor;
use kernpack_formats::fatbin::WRAPPER_MAGIC;
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{FileKind, Object, ObjectKind, ObjectSection};

use crate::error::{self, Context, Result};

// Each section has its name in ELF and COFF, and that name cut to the eight characters of a PE file.

/// The section of the fatbins that the driver loads.
pub(super) const FATBIN_SECTIONS: [&str; 2] = [".nv_fatbin", ".nv_fatb"];
/// The section of `-rdc` code as it was before the device link.
pub(super) const LINK_INPUT_SECTIONS: [&str; 2] = ["__nv_relfatbin", "__nv_rel"];
/// The section of the wrappers: the structures that point at fatbins, and register them.
pub(super) const WRAPPER_SECTIONS: [&str; 2] = [".nvFatBinSegment", ".nvFatBi"];

/// The version of the wrapper that `nvcc -dlink` writes.
pub(super) const DEVICE_LINKED_WRAPPER: u32 = 2;

/// Section names are cut to this length, which is more than any name that we look for has.
const MAX_NAME_LEN: usize = 128;

/// A host file's layout.
#[derive(Default)]
pub(super) struct Host {
    /// It is an object file, and not a linked program or library.
    pub(super) is_object: bool,
    pub(super) sections: Vec<HostSection>,
    /// Where the fatbins start that were device-linked.
    pub(super) device_linked: Vec<usize>,
}

/// A section that has bytes in the file.
pub(super) struct HostSection {
    pub(super) name: String,
    pub(super) range: Range<usize>,
    address: u64,
}

impl HostSection {
    pub(super) fn holds_fatbins(&self) -> bool {
        FATBIN_SECTIONS.contains(&self.name.as_str()) || self.holds_link_input()
    }

    pub(super) fn holds_link_input(&self) -> bool {
        LINK_INPUT_SECTIONS.contains(&self.name.as_str())
    }
}

/// Reads a host file's headers; `None` if `data` is no such file.
pub(super) fn parse(data: &[u8], extension: &str) -> Result<Option<Host>> {
    let format = match FileKind::parse(data) {
        _ if data.starts_with(&object::elf::ELFMAG) => "ELF",
        Ok(FileKind::Pe32 | FileKind::Pe64) => "PE",
        // PE and COFF have only two bytes of magic, which other files may start with by chance. So
        // broken headers count as damage only if the extension agrees.
        _ if data.starts_with(b"MZ") && ["dll", "exe", "pyd"].contains(&extension) => "PE",
        Ok(FileKind::Coff | FileKind::CoffBig) if ["obj", "o"].contains(&extension) => "COFF",
        Ok(FileKind::Coff | FileKind::CoffBig) => return Ok(layout(data).ok()),
        _ => return Ok(None),
    };
    (layout(data).map(Some).map_err(error::damaged_object))
        .reword(|why| format!("the {format} file is cut off or damaged ({why})"))
}

fn layout(data: &[u8]) -> object::Result<Host> {
    let file = object::File::parse(data)?;
    let mut host = Host {
        is_object: file.kind() == ObjectKind::Relocatable,
        ..Host::default()
    };
    for section in file.sections() {
        if let Some((start, _)) = section.file_range()
            && let len @ 1.. = section.data()?.len()
        {
            let name = section.name_bytes()?;
            host.sections.push(HostSection {
                name: String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_LEN)]).into_owned(),
                range: start as usize..start as usize + len,
                address: section.address(),
            });
        }
    }
    if !host.is_object && host.sections.iter().any(HostSection::holds_link_input) {
        host.device_linked = device_linked(&file, &host.sections, data);
    }
    Ok(host)
}

/// The file offsets of the fatbins that the wrappers of `nvcc -dlink` point at.
fn device_linked(file: &object::File<'_>, sections: &[HostSection], data: &[u8]) -> Vec<usize> {
    let head = [WRAPPER_MAGIC, DEVICE_LINKED_WRAPPER].map(u32::to_le_bytes);
    let head = head.as_flattened();
    // The address of each wrapper's pointer to its fatbin, and that pointer's value.
    let mut pointers = HashMap::new();
    for section in sections {
        if WRAPPER_SECTIONS.contains(&section.name.as_str()) {
            let bytes = &data[section.range.clone()];
            for at in memchr::memmem::find_iter(bytes, head).map(|at| (at + head.len()) as u64) {
                let pointer = Cursor::at(bytes, at, "").and_then(|mut cursor| cursor.u64());
                pointers.insert(section.address.wrapping_add(at), pointer.unwrap_or(0));
            }
        }
    }
    // Some linkers leave a pointer zero in the file, and have its value only in the relocation.
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        if let Some(pointer @ 0) = pointers.get_mut(&address) {
            *pointer = relocation.addend() as u64;
        }
    }
    let offset_of = |address: u64| {
        let mut fatbin_sections = sections.iter().filter(|section| section.holds_fatbins());
        fatbin_sections.find_map(|section| {
            let inside = usize::try_from(address.checked_sub(section.address)?).ok()?;
            (inside < section.range.len()).then(|| section.range.start + inside)
        })
    };
    pointers.into_values().filter_map(offset_of).collect()
}

/// Whether the file carries a signature that any change to it breaks.
pub fn is_signed(data: &[u8]) -> bool {
    fn has_certificate<Headers: ImageNtHeaders>(data: &[u8]) -> bool {
        PeFile::<Headers>::parse(data).is_ok_and(|file| {
            let table = file.data_directory(object::pe::IMAGE_DIRECTORY_ENTRY_SECURITY);
            table.is_some()
        })
    }
    data.ends_with(b"~Module signature appended~\n")
        || has_certificate::<object::pe::ImageNtHeaders64>(data)
        || has_certificate::<object::pe::ImageNtHeaders32>(data)
}
