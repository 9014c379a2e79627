//! What results call a module for people: its source file.

use std::collections::HashMap;
use std::sync::OnceLock;

use kernpack_core::library::{Image, Module, ModuleFormat};
use kernpack_core::read::names;
use kernpack_core::text::{printable, some_of};
use kernpack_core::{symbol, tree};

/// The name of a module's source file, such as `attention.cu`.
///
/// A module that somebody has named keeps that name. Where the symbols name no file, one of the kernels
/// stands in, as `gemm()`. Unlike the hash in a module's name, this outlasts changes to the code.
pub fn source_of(module: &Module) -> String {
    if has_given_name(module) {
        return module.name.clone();
    }
    let origin = module.origin();
    match &*origin.source_files {
        [file] => file.clone(),
        [first, ..] => format!("{first} and others"),
        [] if module.is_emptied() => "(emptied by slim)".to_owned(),
        [] => match origin
            .kernel_names
            .iter()
            .find(|name| !is_boilerplate(name))
        {
            Some(kernel) => format!("{}()", symbol::template_name(kernel)),
            None => "(no kernels)".to_owned(),
        },
    }
}

/// Whether a module is a file of its own, or was named by whoever packed it.
pub(super) fn has_given_name(module: &Module) -> bool {
    // `slim --pack` keeps the names that a library's modules had: hashes, or for a single one the file's name.
    let is_named_after_host = |image: &Image| {
        let file = image.place.file_name();
        tree::extension(&file) != "kpk" && names::stem(&file) == module.name
    };
    match module.format {
        ModuleFormat::LooseImages => true,
        ModuleFormat::Pack(_) => {
            !names::is_hash(&module.name) && !module.images.first().is_some_and(is_named_after_host)
        }
        _ => false,
    }
}

/// Whether a kernel is CUB's empty one, which is in every module that includes CUB or Thrust.
pub(super) fn is_boilerplate(symbol: &str) -> bool {
    symbol.contains("3cub") && symbol.contains("11EmptyKernel")
}

/// The [sources](source_of) of one library's modules. Each is found when it is first needed, since in a
/// pack that means decoding an image.
pub(super) struct Sources<'a>(HashMap<&'a str, OnceLock<String>>);

impl<'a> Sources<'a> {
    pub(super) fn new(modules: &'a [Module]) -> Self {
        let names = modules.iter().map(|module| module.name.as_str());
        Self(names.map(|name| (name, OnceLock::new())).collect())
    }

    pub(super) fn of(&self, module: &Module) -> String {
        match self.0.get(module.name.as_str()) {
            Some(source) => source.get_or_init(|| source_of(module)).clone(),
            None => source_of(module),
        }
    }
}

/// The start of a list of sources, in the order of the alphabet. One that several modules have is counted.
pub fn some_sources(sources: &[impl AsRef<str>]) -> String {
    let mut sources = Vec::from_iter(sources.iter().map(AsRef::as_ref));
    sources.sort_unstable();
    some_of(sources.chunk_by(|a, b| a == b).map(|run| match run {
        [source] => (*source).to_owned(),
        _ => format!("{} x{}", run[0], run.len()),
    }))
}

/// A module's name, and its source if that name is a hash: `libk/1a2b3c4d (gemm.cu)`.
pub fn with_source(module: &str, source: &str) -> String {
    printable(&format!("{module}{}", source_note(module, source))).into_owned()
}

/// As [`with_source`], with the name in backticks, as error messages have it.
pub fn quoted_with_source(module: &str, source: &str) -> String {
    printable(&format!("`{module}`{}", source_note(module, source))).into_owned()
}

fn source_note(module: &str, source: &str) -> String {
    String::from_iter(names::is_hash(module).then(|| format!(" ({source})")))
}
