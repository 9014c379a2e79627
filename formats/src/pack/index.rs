//! The index: tagged fields that name a pack's modules and describe their images.

use std::ops::Range;

use crate::bytes::Cursor;
#[cfg(feature = "encode")]
use crate::bytes::{put_blob, put_varint};
use crate::image::{ImageEntry, UnknownFeature, check_count, check_size};
use crate::select::Selectable;
use crate::{Digest, Error, ImageInfo, ImageKind, Result, Target, Version};

/// Tags of the index's sections.
mod section {
    pub(super) const MODULES: u64 = 1;
    pub(super) const BLOCKS: u64 = 3;
}

/// Tags of an image's fields.
mod field {
    pub(super) const LINK_INPUT: u64 = 1;
    pub(super) const VERSION: u64 = 2;
    pub(super) const ADDRESS_32: u64 = 3;
    pub(super) const EMPTY: u64 = 4;
    pub(super) const JIT_OPTIONS: u64 = 5;
    pub(super) const METADATA: u64 = 6;
    pub(super) const ENTRY_HEADER: u64 = 7;
    pub(super) const HAS_MODULE_KERNELS: u64 = 8;
    pub(super) const SHADER: u64 = 9;
}

/// An odd tag marks something that a reader must understand; an even one may be skipped.
fn is_required(tag: u64) -> bool {
    tag % 2 == 1
}

/// Reads pairs of a tag and a value, and checks that the tags strictly ascend.
struct Tagged<'a> {
    cursor: Cursor<'a>,
    last: Option<u64>,
}

impl<'a> Tagged<'a> {
    fn new(bytes: &'a [u8], what: &'static str) -> Self {
        Self {
            cursor: Cursor::new(bytes, what),
            last: None,
        }
    }

    fn next(&mut self) -> Result<Option<(u64, &'a [u8])>> {
        if self.cursor.is_empty() {
            return Ok(None);
        }
        let tag = self.cursor.varint()?;
        if self.last.replace(tag) >= Some(tag) {
            return Err(Error::damaged("the index has tags that are out of order"));
        }
        Ok(Some((tag, self.cursor.blob()?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// The modules, in ascending order of their names.
    pub modules: Vec<ModuleEntry>,
    /// The images of all modules, module by module.
    pub images: Vec<ImageEntry>,
}

impl Selectable for ImageEntry {
    fn info(&self) -> &ImageInfo {
        &self.info
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleEntry {
    pub name: String,
    /// Its part of [`Catalog::images`].
    pub images: Range<usize>,
}

impl Catalog {
    /// Appends a module, whose name must come after all earlier ones.
    pub fn push(&mut self, name: &str, images: impl IntoIterator<Item = ImageEntry>) -> Result<()> {
        let start = self.images.len();
        self.images.extend(images);
        self.close_module(name, start)
    }

    fn close_module(&mut self, name: &str, start: usize) -> Result<()> {
        if self
            .modules
            .last()
            .is_some_and(|last| last.name.as_str() >= name)
        {
            return Err(Error::damaged(format!(
                "module {name:?} is out of order or named twice"
            )));
        }
        self.modules.push(ModuleEntry {
            name: name.to_owned(),
            images: start..self.images.len(),
        });
        check_count(self.images.len().max(self.modules.len()))
    }

    /// The position of the module of this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.modules
            .binary_search_by(|module| module.name.as_str().cmp(name))
            .ok()
    }
}

/// Splits an index into its catalog and its block table.
pub(super) fn parse(index: &[u8]) -> Result<(Catalog, &[u8])> {
    let (mut catalog, mut blocks) = (None, None);
    let mut sections = Tagged::new(index, "the index");
    while let Some(section) = sections.next()? {
        match section {
            (section::MODULES, body) => catalog = Some(parse_catalog(body)?),
            (section::BLOCKS, body) => blocks = Some(body),
            (tag, _) if is_required(tag) => {
                return Err(Error::unsupported(format!(
                    "the pack's index has section {tag}, which needs a newer release of kernpack"
                )));
            }
            _ => {}
        }
    }
    catalog
        .zip(blocks)
        .ok_or_else(|| Error::damaged("the index lacks its modules or its blocks"))
}

fn parse_catalog(body: &[u8]) -> Result<Catalog> {
    /// About what an image's record takes. Growing the list would be a good part of the time to open.
    const RECORD_LEN: usize = 48;
    let mut catalog = Catalog::default();
    _ = catalog.images.try_reserve(body.len() / RECORD_LEN);
    let mut cursor = Cursor::new(body, "the list of modules");
    while !cursor.is_empty() {
        let (name, count) = (cursor.text()?, cursor.varint_as::<usize>()?);
        let start = catalog.images.len();
        check_count(start.saturating_add(count))?;
        for _ in 0..count {
            catalog.images.push(parse_image(cursor.blob()?)?);
        }
        catalog.close_module(name, start)?;
    }
    Ok(catalog)
}

fn parse_image(record: &[u8]) -> Result<ImageEntry> {
    let mut cursor = Cursor::new(record, "an image's record");
    let (kind, target) = (ImageKind(cursor.varint_as()?), Target::new(cursor.text()?));
    let mut image = ImageInfo::new(kind, target, cursor.varint()?);
    let sha256 = Digest(cursor.array()?);
    check_size(image.size)?;
    let mut fields = Tagged::new(cursor.rest(), "an image's record");
    while let Some((tag, body)) = fields.next()? {
        let mut value = Cursor::new(body, "an image's field");
        match tag {
            field::LINK_INPUT => image.link_input = true,
            field::VERSION => {
                image.version = Some(Version::new(value.varint_as()?, value.varint_as()?))
            }
            field::ADDRESS_32 => image.address_32 = true,
            field::EMPTY => image.empty = true,
            field::JIT_OPTIONS => image.jit_options = value.text()?.to_owned(),
            field::METADATA => {
                while !value.is_empty() {
                    image
                        .metadata
                        .insert(value.text()?.to_owned(), value.text()?.to_owned());
                }
            }
            field::ENTRY_HEADER => image.entry_header = Some(value.take_rest().to_vec()),
            field::HAS_MODULE_KERNELS => image.has_module_kernels = true,
            field::SHADER => image.shader = true,
            _ => {
                image.unknown_fields.push((tag, value.take_rest().to_vec()));
                let unknown_feature = is_required(tag).then_some(UnknownFeature::Field(tag));
                image.unknown_feature = image.unknown_feature.or(unknown_feature);
            }
        }
        if !value.is_empty() {
            return Err(Error::damaged("an image's field is too long"));
        }
    }
    Ok(ImageEntry {
        info: image,
        sha256,
    })
}

/// The bytes that [`parse`] reads.
#[cfg(feature = "encode")]
pub(super) fn to_bytes(catalog: &Catalog, block_table: &[u8]) -> Vec<u8> {
    let mut modules = Vec::new();
    for module in &catalog.modules {
        put_blob(&mut modules, &module.name);
        put_varint(&mut modules, module.images.len() as u64);
        for image in &catalog.images[module.images.clone()] {
            put_blob(&mut modules, image_record(image));
        }
    }
    let mut index = Vec::new();
    for (tag, body) in [
        (section::MODULES, modules.as_slice()),
        (section::BLOCKS, block_table),
    ] {
        put_varint(&mut index, tag);
        put_blob(&mut index, body);
    }
    index
}

#[cfg(feature = "encode")]
fn image_record(entry: &ImageEntry) -> Vec<u8> {
    let image = &entry.info;
    let mut fields: std::collections::BTreeMap<u64, Vec<u8>> =
        image.unknown_fields.iter().cloned().collect();
    for (tag, set) in [
        (field::LINK_INPUT, image.link_input),
        (field::ADDRESS_32, image.address_32),
        (field::EMPTY, image.empty),
        (field::HAS_MODULE_KERNELS, image.has_module_kernels),
        (field::SHADER, image.shader),
    ] {
        if set {
            fields.insert(tag, Vec::new());
        }
    }
    if let Some(version) = image.version {
        let body = fields.entry(field::VERSION).or_default();
        put_varint(body, version.major().into());
        put_varint(body, version.minor().into());
    }
    if !image.jit_options.is_empty() {
        put_blob(
            fields.entry(field::JIT_OPTIONS).or_default(),
            &image.jit_options,
        );
    }
    for text in image.metadata.iter().flat_map(|(key, value)| [key, value]) {
        put_blob(fields.entry(field::METADATA).or_default(), text);
    }
    if let Some(header) = &image.entry_header {
        fields.insert(field::ENTRY_HEADER, header.clone());
    }

    let mut record = Vec::new();
    put_varint(&mut record, image.kind.0.into());
    put_blob(&mut record, image.target.to_string());
    put_varint(&mut record, image.size);
    record.extend(entry.sha256.0);
    for (tag, body) in fields {
        put_varint(&mut record, tag);
        put_blob(&mut record, body);
    }
    record
}
