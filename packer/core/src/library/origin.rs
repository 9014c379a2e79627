//! Where a module came from, as far as its symbols show.

use std::borrow::Cow;
use std::collections::BTreeSet;

use kernpack_formats::elf::Elf;
use kernpack_formats::select::is_cubin_or_ptx_with_code;
use kernpack_formats::{ImageKind, KernelInfo, amdgpu, cubin, ptx, spirv, tile};

use super::{Module, ModuleFormat};
use crate::error::Result;
use crate::symbol;

/// The source files and the kernels of a module.
#[derive(Default)]
pub struct Origin<'a> {
    /// The sorted names of its source files. Only a device-linked module has several.
    pub source_files: Cow<'a, [String]>,
    /// The sorted [stable](symbol::stable) names of its kernels.
    pub kernel_names: Cow<'a, [String]>,
}

impl Module {
    /// Where the module came from. A pack's index does not say, so there one image is decoded.
    ///
    /// An image that cannot be decoded shows nothing, and has been reported as damage already.
    pub fn origin(&self) -> Origin<'_> {
        if !matches!(self.format, ModuleFormat::Pack(_)) {
            return Origin {
                source_files: self.source_files.as_slice().into(),
                kernel_names: self.kernel_names.as_slice().into(),
            };
        }
        let decoded = || {
            let images = self.images.iter();
            let image = images
                .filter(|image| is_cubin_or_ptx_with_code(&image.info))
                .min_by_key(|image| (image.info.kind, image.info.size))?;
            let bytes = image.read().ok()?;
            let kernel_names = kernel_names(image.info.kind, &bytes).ok()??;
            Some(Origin {
                source_files: Vec::from_iter(source_files(image.info.kind, &bytes)).into(),
                kernel_names: kernel_names.into(),
            })
        };
        decoded().unwrap_or_default()
    }
}

/// The source files that an image's symbols name.
pub(crate) fn source_files(kind: ImageKind, bytes: &[u8]) -> BTreeSet<String> {
    let symbols = match kind {
        ImageKind::CUBIN => Elf::parse(bytes)
            .ok()
            .and_then(|elf| Some(elf.section(".strtab")?.bytes)),
        ImageKind::PTX => Some(bytes),
        _ => None,
    };
    symbol::source_files(symbols.unwrap_or_default())
}

/// The sorted [stable](symbol::stable) names of an image's kernels, if its kind shows them.
pub(crate) fn kernel_names(kind: ImageKind, bytes: &[u8]) -> Result<Option<Vec<String>>> {
    let names_of =
        |kernels: Vec<KernelInfo>| kernels.into_iter().map(|kernel| kernel.name).collect();
    let names: Vec<String> = match kind {
        ImageKind::CUBIN => cubin::kernel_names(bytes)?,
        ImageKind::HSACO => amdgpu::kernel_names(bytes)?,
        ImageKind::PTX => names_of(ptx::kernels(bytes)?),
        ImageKind::TILE_IR => names_of(tile::kernels(bytes)?),
        ImageKind::SPIRV => names_of(spirv::kernels(bytes)?),
        _ => return Ok(None),
    };
    let mut names: Vec<String> = names.iter().map(|name| symbol::stable(name)).collect();
    names.sort_unstable();
    Ok(Some(names))
}
