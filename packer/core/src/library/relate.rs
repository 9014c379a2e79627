//! Which images belong together, as their kernels show.

use std::collections::{HashMap, HashSet};

use kernpack_formats::select::is_cubin_or_ptx_with_code;
use kernpack_formats::{Digest, ImageKind};

use super::{Image, Module, ModuleFormat, kernel_set};
use crate::symbol;

/// Regroups the bare images of one library, so that those of the same kernels form one module.
///
/// A second image of one kind and target starts another module. Other modules keep their order, and
/// come first.
pub(crate) fn group_bare_images(modules: &mut Vec<Module>) {
    let is_bare = |module: &mut Module| matches!(module.format, ModuleFormat::Bare);
    let bare: Vec<Module> = modules.extract_if(.., is_bare).collect();
    let first_bare = modules.len();
    let (mut seen_by_target, mut positions) = (HashMap::new(), HashMap::new());
    for module in bare {
        for image in module.images {
            let info = &image.info;
            let kernels = (image.kernel_set.map(|set| set.0), info.link_input);
            let seen = seen_by_target
                .entry((kernels, info.kind, info.target.clone()))
                .or_insert(0usize);
            *seen += 1;
            let position = *positions.entry((kernels, *seen)).or_insert_with(|| {
                modules.push(Module {
                    kernel_names: module.kernel_names.clone(),
                    source_files: module.source_files.clone(),
                    ..Module::unnamed(ModuleFormat::Bare, Vec::new())
                });
                modules.len() - 1
            });
            modules[position].images.push(image);
        }
    }
    for module in &mut modules[first_bare..] {
        compare_tile_ir(&mut module.images);
    }
}

/// Records in a module's Tile IR whether it can stand in for the module's cubins and PTX.
///
/// It can if each of those has the same kernels as one of the Tile IR images.
pub(crate) fn compare_tile_ir(images: &mut [Image]) {
    let is_tile_ir = |image: &Image| image.info.kind == ImageKind::TILE_IR;
    let tile_ir = images.iter().filter(|image| is_tile_ir(image));
    let tile_kernels: HashSet<_> = tile_ir.filter_map(kernels_of).map(|set| set.0).collect();
    let mut others = (images.iter())
        .filter(|image| is_cubin_or_ptx_with_code(&image.info))
        .peekable();
    let has_module_kernels = !tile_kernels.is_empty()
        && others.peek().is_some()
        && others.all(|image| kernels_of(image).is_some_and(|set| tile_kernels.contains(&set.0)));
    for image in images.iter_mut().filter(|image| is_tile_ir(image)) {
        image.info.has_module_kernels = has_module_kernels;
    }
}

/// The digest of an image's kernels, unless it shows none. An image in a pack is decoded for this.
fn kernels_of(image: &Image) -> Option<Digest> {
    let set = image.kernel_set.or_else(|| {
        let kernels = image.kernels().ok()?;
        let mut names = Vec::from_iter(kernels.iter().map(|kernel| symbol::stable(&kernel.name)));
        names.sort_unstable();
        Some(kernel_set(&names))
    });
    set.filter(|&set| set != kernel_set(&[]))
}
