//! The images of an input, and their kernels.

use std::collections::BTreeMap;

use kernpack_core::Error;
use kernpack_core::library::{Image, Library, Module};
use kernpack_formats::{KernelInfo, parallel};
use serde::Serialize;

use super::label::ImageIdentity;
use super::source::Sources;
use crate::demangle::demangle;

#[derive(Serialize)]
pub struct ListedImage<'a> {
    #[serde(skip)]
    pub image: &'a Image,
    member: String,
    pub module: &'a str,
    pub source: String,
    #[serde(flatten)]
    identity: ImageIdentity,
    stored_size: u64,
    compression: &'static str,
    link_input: bool,
    address_32: bool,
    shader: bool,
    empty: bool,
    jit_options: &'a str,
    metadata: &'a BTreeMap<String, String>,
    /// Its kernels, largest first, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Vec<ListedKernel>>,
}

#[derive(Serialize)]
pub struct ListedKernel {
    /// Its name as in the source.
    pub name: String,
    symbol: String,
    /// Its bytes of machine code, or of text in PTX.
    pub code_size: u64,
    /// Its registers for each thread.
    pub registers: Option<u32>,
    /// Its bytes of static shared memory.
    pub shared_memory: Option<u64>,
    /// The size of each of its parameters.
    pub parameters: Option<Vec<u32>>,
}

/// The images of a library, without their kernels.
pub fn images(library: &Library) -> Vec<ListedImage<'_>> {
    let sources = Sources::new(&library.modules);
    let listed = |(module, image)| listed_image(module, image, &sources);
    images_by_module(library).map(listed).collect()
}

/// The images of a library with their kernels. What cannot be decoded goes to `problems`.
pub fn images_with_kernels<'a>(
    library: &'a Library,
    problems: &mut Vec<Error>,
) -> Vec<ListedImage<'a>> {
    let sources = Sources::new(&library.modules);
    let listed = |(module, image, kernels): (_, _, Vec<_>)| ListedImage {
        kernels: Some(kernels.into_iter().map(listed_kernel).collect()),
        ..listed_image(module, image, &sources)
    };
    kernels(library, problems).into_iter().map(listed).collect()
}

/// Each image of a library with its module and its kernels, largest first.
///
/// An image that cannot be decoded has no kernels, and its error goes to `problems`.
pub(super) fn kernels<'a>(
    library: &'a Library,
    problems: &mut Vec<Error>,
) -> Vec<(&'a Module, &'a Image, Vec<KernelInfo>)> {
    let images: Vec<_> = images_by_module(library).collect();
    let decoded = parallel::map(images, |(module, image)| (module, image, image.kernels()));
    let sorted = decoded.into_iter().map(|(module, image, kernels)| {
        let mut kernels = kernels
            .map_err(|error| problems.push(error))
            .unwrap_or_default();
        kernels.sort_by(|a, b| (b.code_size, &a.name).cmp(&(a.code_size, &b.name)));
        (module, image, kernels)
    });
    sorted.collect()
}

fn images_by_module(library: &Library) -> impl Iterator<Item = (&Module, &Image)> {
    (library.modules.iter())
        .flat_map(|module| module.images.iter().map(move |image| (module, image)))
}

fn listed_image<'a>(
    module: &'a Module,
    image: &'a Image,
    sources: &Sources<'_>,
) -> ListedImage<'a> {
    let info = &image.info;
    ListedImage {
        image,
        member: image.place.relative(),
        module: &module.name,
        source: sources.of(module),
        identity: image.into(),
        stored_size: image.stored_size,
        compression: image.compression(),
        link_input: info.link_input,
        address_32: info.address_32,
        shader: info.shader,
        empty: info.empty,
        jit_options: &info.jit_options,
        metadata: &info.metadata,
        kernels: None,
    }
}

fn listed_kernel(kernel: KernelInfo) -> ListedKernel {
    ListedKernel {
        name: demangle(&kernel.name).into_owned(),
        symbol: kernel.name,
        code_size: kernel.code_size,
        registers: kernel.registers,
        shared_memory: kernel.shared_memory,
        parameters: kernel.parameters,
    }
}
