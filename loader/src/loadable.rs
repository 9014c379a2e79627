//! Checking an image before it goes to an API that takes a pointer and no length.

use std::borrow::Cow;

use kernpack_formats::elf::Elf;
use kernpack_formats::store::Buffer;
use kernpack_formats::{Error, ImageInfo, ImageKind, Result, fatbin, ptx, tile};

/// A decoded image from which a driver cannot read past the end.
///
/// A cubin or AMD code object is an ELF file whose tables, segments and sections lie inside its
/// bytes, as the sections and the end marker of Tile IR do. PTX ends in a NUL. The APIs for the other
/// kinds take a length.
pub(crate) struct Loadable<'a> {
    info: &'a ImageInfo,
    bytes: Buffer,
}

impl<'a> Loadable<'a> {
    /// Checks that `bytes` are of the kind that `info` says, and terminates PTX.
    pub(crate) fn new(info: &'a ImageInfo, mut bytes: Buffer) -> Result<Self> {
        match info.kind {
            ImageKind::CUBIN | ImageKind::HSACO => _ = Elf::parse(&bytes)?,
            ImageKind::TILE_IR => _ = tile::describe(&bytes)?,
            // The driver tells formats apart by their first bytes, so it would follow the offsets
            // in an ELF file or fatbin that the index passes off as PTX.
            ImageKind::PTX if !ptx::is_ptx(&bytes) => {
                return Err(Error::damaged("it does not start with `.version`"));
            }
            ImageKind::PTX if bytes.last() != Some(&0) => {
                bytes = Buffer::Heap([&bytes[..], &[0]].concat());
            }
            _ => {}
        }
        Ok(Self { info, bytes })
    }

    pub(crate) fn info(&self) -> &ImageInfo {
        self.info
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The image in the form that carries its `ptxas` options: a fatbin for PTX that has any, and
    /// otherwise its own bytes.
    ///
    /// Many of those options have no `CUjit_option`, but the driver reads all of them from a fatbin.
    pub(crate) fn with_jit_options(&self) -> crate::Result<Cow<'_, [u8]>> {
        if self.info.kind != ImageKind::PTX || self.info.jit_options.is_empty() {
            return Ok(self.bytes().into());
        }
        // The entry's header is made anew, since the offsets in a stored one have not been checked.
        let info = ImageInfo {
            entry_header: None,
            ..self.info.clone()
        };
        let entry = fatbin::entry(&info, &self.bytes).map_err(crate::Error::from_format)?;
        Ok(fatbin::assemble(&[entry]).into())
    }
}

#[cfg(test)]
mod tests {
    use kernpack_formats::Target;

    use super::*;

    const CUBIN: &[u8] = include_bytes!("../../fixtures/images/saxpy.sm_80.cubin");

    fn check(kind: ImageKind, bytes: &[u8]) -> Result<Vec<u8>> {
        let info = ImageInfo::new(kind, Target::new("sm_80"), bytes.len() as u64);
        Ok(Loadable::new(&info, Buffer::Heap(bytes.to_vec()))?
            .bytes
            .into())
    }

    #[test]
    fn a_cubin_must_be_whole() {
        assert_eq!(check(ImageKind::CUBIN, CUBIN).unwrap(), CUBIN);
        assert!(check(ImageKind::CUBIN, &CUBIN[..CUBIN.len() - 1]).is_err());
    }

    #[test]
    fn tile_ir_must_be_whole() {
        let tile_ir = include_bytes!("../../fixtures/tile/scale.tilebc");
        assert_eq!(check(ImageKind::TILE_IR, tile_ir).unwrap(), tile_ir);
        assert!(check(ImageKind::TILE_IR, &tile_ir[..tile_ir.len() - 1]).is_err());
        assert!(check(ImageKind::TILE_IR, CUBIN).is_err());
    }

    #[test]
    fn ptx_must_be_text_and_gets_one_nul() {
        for text in [".version 8.0", ".version 8.0\0"] {
            let checked = check(ImageKind::PTX, text.as_bytes());
            assert_eq!(checked.unwrap(), b".version 8.0\0");
        }
        assert!(check(ImageKind::PTX, CUBIN).is_err());
    }
}
