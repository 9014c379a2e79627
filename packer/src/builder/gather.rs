//! Turning a packer's inputs into modules: reading those that are ready, and compiling the rest.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{self, Path, PathBuf};

use kernpack_core::library::{Image, Module};
use kernpack_core::text::some_of;
use kernpack_core::tree::{folder, output};
use kernpack_core::{Context, Result, error, machine, read};
use kernpack_formats::parallel;

use super::input::Input;
use super::{Packer, sources};
use crate::compile::{Compilation, Environment};

/// What goes into a pack.
pub(super) struct Gathered {
    pub(super) modules: Vec<Module>,
    pub(super) warnings: Vec<String>,
    /// The files and folders whose change calls for packing again.
    pub(super) dependencies: BTreeSet<PathBuf>,
}

impl Packer {
    /// Reads and compiles all inputs, none of which is a pattern. `output` is the file that the pack will replace, if any.
    pub(super) fn gather(&self, output: Option<&Path>) -> Result<Gathered> {
        if self.inputs.is_empty() {
            return Err(error::invalid("there is nothing to pack: give an input"));
        }
        machine::apply_thread_limit();
        let with_metadata = |mut input: Input| {
            input.metadata.extend(self.metadata.clone());
            input
        };
        let inputs = self.inputs.iter().cloned().map(with_metadata);
        let (sources, ready): (Vec<_>, Vec<_>) = inputs.partition(Input::is_source);

        let mut warnings = Vec::new();
        let ready_modules = read_all(&ready, output, &mut warnings)?;
        let environment = Environment::current();
        let mut compilation = Compilation::new(&self.compile, &environment)?;
        if sources.is_empty() {
            let why_unused = |input: &Input| compilation.why_flags_are_unused(&input.recipe);
            warnings.extend(ready.iter().find_map(why_unused));
        }
        let from_sources = sources::compile(&mut compilation, &sources, &mut warnings)?;
        let cubins = compile_ptx(&mut compilation, &ready_modules)?;
        let byproducts = compilation.finish();
        warnings.extend(byproducts.warnings);
        let mut dependencies = byproducts.files_read;
        let from_ptx = read_all(&cubins, output, &mut warnings)?;

        let modules = ready_modules.into_iter().chain(from_ptx);
        let modules: Vec<_> = modules
            .map(|(_, module)| module)
            .chain(from_sources)
            .collect();
        if let Some(output) = output {
            let mut texts = dependencies.iter().chain(&self.watched);
            if texts.any(|path| output::is_same_file(path, output)) {
                return Err(output::replaces_input(output));
            }
            refuse_losing_code(output, &ready, &modules)?;
        }
        dependencies.extend(self.input_paths(output));
        dependencies.extend(worth_watching(byproducts.include_folders, output));
        Ok(Gathered {
            modules,
            warnings,
            dependencies,
        })
    }

    /// The absolute paths of the manifest, of the inputs, and of everything in input folders.
    pub(super) fn input_paths(&self, output: Option<&Path>) -> BTreeSet<PathBuf> {
        let on_disk = self.inputs.iter().filter(|input| input.bytes.is_none());
        let paths = on_disk.flat_map(|input| folder::paths_below(&input.path));
        worth_watching(paths.chain(self.watched.iter().cloned()), output)
    }
}

/// The paths as absolute ones, without the folders that hold `output`. Writing the pack changes those,
/// so they would never be up to date.
fn worth_watching(
    paths: impl IntoIterator<Item = PathBuf>,
    output: Option<&Path>,
) -> BTreeSet<PathBuf> {
    let output = output.and_then(|path| {
        let folder = fs::canonicalize(output::folder_of(path)).ok()?;
        Some(folder.join(path.file_name()?))
    });
    let holds_output = |path: &PathBuf| match (&output, fs::canonicalize(path)) {
        (Some(output), Ok(path)) => output.starts_with(path),
        _ => false,
    };
    let paths = paths.into_iter().filter(|path| !holds_output(path));
    paths.flat_map(path::absolute).collect()
}

/// Each module of the inputs, with the input that it is from.
fn read_all<'a>(
    inputs: &'a [Input],
    output: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Result<Vec<(&'a Input, Module)>> {
    let results = parallel::try_map(inputs, |input| input.read(output))?;
    let mut all = Vec::new();
    for (input, (modules, own_warnings)) in inputs.iter().zip(results) {
        all.extend(modules.into_iter().map(|module| (input, module)));
        warnings.extend(own_warnings);
    }
    Ok(all)
}

/// Compiles the PTX of the `ready` modules. Each result is an input in memory.
fn compile_ptx(
    compilation: &mut Compilation<'_>,
    ready: &[(&Input, Module)],
) -> Result<Vec<Input>> {
    let mut compiled = Vec::new();
    let requests = Vec::from_iter(ready.iter().map(|(input, module)| (module, &input.recipe)));
    for ((module, ptx), cubin) in compilation.compile_ptx(&requests)? {
        // Without the addition, the PTX's name would seem to state the wrong target for the cubin.
        let mut input = Input::bytes(&format!("{} (compiled).cubin", ptx.place), cubin);
        input.metadata.clone_from(&ptx.info.metadata);
        compiled.push(input.module(module));
    }
    Ok(compiled)
}

/// Refuses to replace a file in an input folder, unless all its GPU code is packed again.
///
/// Such a file is taken for the output of an earlier run, so it was not read as an input.
fn refuse_losing_code(output: &Path, inputs: &[Input], modules: &[Module]) -> Result<()> {
    let holds_output = |input: &Input| input.is_folder() && output::is_inside(&input.path, output);
    let is_in_folder = inputs.iter().any(holds_output);
    let Some(old) = is_in_folder.then(|| read::code_at(output)).flatten() else {
        return Ok(());
    };
    if old.as_pack().is_none() {
        return Err(output::replaces_input(output));
    }
    let image_names = |module: &Module| -> Vec<String> {
        let name = |image: &Image| format!("the {} of `{}`", image.info, module.name);
        module.images.iter().map(name).collect()
    };
    let packed_again: HashSet<_> = modules.iter().flat_map(image_names).collect();
    let mut lost: Vec<_> = old.modules().flat_map(image_names).collect();
    lost.retain(|name| !packed_again.contains(name));
    if lost.is_empty() {
        return Ok(());
    }
    let lost = some_of(lost);
    let message = format!("it is in an input folder, and no other input has {lost}");
    let help = "name it as an input to keep that, or delete it";
    Err(error::invalid(message).help(help).within(output.display()))
}
