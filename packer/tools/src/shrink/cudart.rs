//! Which CUDA runtime a linked file uses, and whether kernpack's runtime can work with it.

use kernpack_core::scan::sections::{HostElf, REGISTER_FATBIN};
use object::elf::DT_NEEDED;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};

use super::runtime::is_export_of;

/// How a file is linked to the CUDA runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cudart {
    Static,
    Shared,
}

impl Cudart {
    /// Finds out which CUDA runtime a file has. The error says why ours cannot work with it.
    pub fn of(linked: &HostElf<'_>) -> Result<Self, String> {
        let imports = |is_wanted: &dyn Fn(&[u8]) -> bool| {
            let mut undefined = linked.dynamic_symbols().filter(ObjectSymbol::is_undefined);
            undefined.any(|symbol| symbol.name_bytes().is_ok_and(is_wanted))
        };
        if imports(&|name| name == REGISTER_FATBIN.as_bytes()) {
            return match shared_major(linked) {
                Some(12 | 13) => Ok(Self::Shared),
                Some(major) => Err(format!(
                    "it uses the runtime of CUDA {major}, not of CUDA 12 or 13"
                )),
                None => Err(
                    "it is not linked to a CUDA runtime, so its version is unknown; add `-lcudart`"
                        .into(),
                ),
            };
        }
        // A static cudart holds the name of each function that it asks the driver for.
        let constants = linked.sections().filter(|section| {
            section
                .name()
                .is_ok_and(|name| name.starts_with(".rodata") || name == ".lrodata")
        });
        let constants = Vec::from_iter(constants.filter_map(|section| section.data().ok()));
        let names = |name: &str| {
            (constants.iter()).any(|bytes| memchr::memmem::find(bytes, name.as_bytes()).is_some())
        };
        let finds_driver = imports(&|name| name == b"dlsym" || is_export_of(name, "dlsym"));
        match finds_driver && names("cuGetProcAddress_v2\0") && names("cuLibraryLoadData\0") {
            true => Ok(Self::Static),
            false => Err(
                "it has no CUDA runtime, or a static one that is not of CUDA 12 or 13, or it is \
                          linked with `-static`"
                    .to_owned(),
            ),
        }
    }
}

/// 12 for `libcudart.so.12`, or for `libcudart-1a2b3c4d.so.12.4` as wheels rename it.
fn shared_major(linked: &HostElf<'_>) -> Option<u32> {
    let sections = linked.elf_section_table();
    let table = sections.dynamic_table(LE, linked.data()).ok()?;
    let mut needed = table.iter().filter(|entry| entry.tag == DT_NEEDED);
    needed.find_map(|entry| {
        let name = str::from_utf8(table.string(entry).ok()?).ok()?;
        let (_, version) = name.strip_prefix("libcudart")?.split_once(".so.")?;
        version.split('.').next()?.parse().ok()
    })
}
