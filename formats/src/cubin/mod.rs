//! Cubins: NVIDIA's machine code in an ELF file, from sm_20 on.

mod attributes;
mod kernels;
mod target;

pub use kernels::{kernel_names, kernels, variable_names};

use crate::elf::Elf;
use crate::{ImageInfo, ImageKind, Result};

/// Describes the cubin at the start of `data`. Its size is its true length, without padding.
pub fn describe(data: &[u8]) -> Result<ImageInfo> {
    let elf = Elf::parse(data)?;
    let (sm, toolkit) = target::read(&elf)?;
    let mut info = ImageInfo::new(ImageKind::CUBIN, sm.into(), elf.bytes.len() as u64);
    info.version = toolkit;
    info.link_input = elf.file_type == object::elf::ET_REL;
    info.address_32 = !elf.is_64;
    info.empty = !kernels::defines_something(&elf)?;
    Ok(info)
}
