//! What libraries and modules are known by when they are paired.

use std::collections::BTreeSet;

use kernpack_core::library::Module;
use kernpack_core::read::names;

use super::kernels::{Inventory, ModuleKernels};
use super::pair::{Item, Key, key};
use crate::judge::label::ImageLabel;
use crate::judge::source::has_given_name;

pub(super) fn of_library(inventory: &Inventory<'_>) -> Item {
    let name = &inventory.library.name;
    let kernels = inventory.modules.iter().flat_map(|module| &module.kernels);
    let kernels = BTreeSet::from_iter(kernels.copied());
    let mut keys = Vec::from_iter(
        [name.clone(), names::stem(name), names::stable_path(name)].map(|name| Some(key(name))),
    );
    keys.push((!kernels.is_empty()).then(|| key(&kernels)));
    Item {
        keys,
        kernels,
        ..Item::default()
    }
}

/// The side of a comparison that a library is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Old,
    New,
}

/// The modules of a library. The library's counterpart has the same number `library`.
pub(super) fn of_modules(inventory: &Inventory<'_>, library: usize, side: Side) -> Vec<Item> {
    let modules = &inventory.library.modules;
    let item = |(module, own): (&Module, &ModuleKernels)| {
        let is_named = has_given_name(module);
        let files = (!is_named)
            .then(|| module.origin().source_files)
            .filter(|files| !files.is_empty());
        // Link input has the source and the kernels of the module that it is linked into.
        let role = module.is_link_input() && !module.rules.linking;
        let source = files
            .map(key)
            .or(is_named.then(|| key(&module.name)))
            .map(|source| key((source, role)));
        let kernels = (!own.kernels.is_empty()).then(|| key((&own.kernels, role)));
        let targets = module
            .images
            .iter()
            .map(|image| ImageLabel::from(&image.info));
        let targets = key(BTreeSet::from_iter(targets));
        let templates = (!own.templates.is_empty()).then(|| key((&own.templates, role)));
        let name_suffix = module.name_suffix.as_ref().filter(|_| !module.is_emptied());

        // These keys match only a module of the library's counterpart.
        let in_library = |part: Option<Key>| part.map(|part| key((library, part)));
        let with = |part: Option<Key>, more: Key| in_library(part.map(|part| key((part, more))));
        let any_if = |condition: bool| in_library(condition.then_some(0));
        Item {
            // Several modules can have one source: files of one name, or one file that is built for each GPU.
            keys: vec![
                with(source, key((kernels, targets))),
                with(source, key(kernels)),
                with(source, targets),
                in_library(source),
                with(kernels, targets),
                in_library(kernels),
                source,
                kernels,
            ],
            kernels: own.kernels.clone(),
            last_keys: vec![
                in_library(templates),
                // These have only variables, or `slim` has emptied them.
                in_library(own.kernels.is_empty().then_some(targets)),
                in_library(name_suffix.map(key)),
                any_if(modules.len() == 1 && !is_named),
                // An emptied module shows nothing of what it was, but the program can still launch its kernels.
                any_if(side == Side::Old || module.is_emptied()),
            ],
            library,
        }
    };
    modules.iter().zip(&inventory.modules).map(item).collect()
}
