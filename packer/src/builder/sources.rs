//! Making modules of a pack's CUDA sources: what each is called, and what deserves a warning.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{self, Path, PathBuf};

use kernpack_core::library::Module;
use kernpack_core::text::{printable, some_of};
use kernpack_core::{ErrorKind, Result, error};
use kernpack_formats::{parallel, tile};

use super::input::Input;
use crate::compile::{Compilation, Compiled, Part, SourceRequest};

/// The kernel that nvcc makes up for the tile code of a source without tile kernels.
const DUMMY_KERNEL: &str = "__$dummy_kernel";

/// The code of some sources for one target, and what reading it has shown.
struct Piece {
    modules: Vec<Module>,
    warnings: Vec<String>,
    has_kernels: bool,
    names_build_folder: bool,
}

/// Compiles the sources, and returns their modules. Several of those may have one name.
pub(super) fn compile(
    compilation: &mut Compilation<'_>,
    sources: &[Input],
    warnings: &mut Vec<String>,
) -> Result<Vec<Module>> {
    sources.iter().try_for_each(Input::check_names)?;
    let names = module_names(sources, warnings);
    let requests = sources
        .iter()
        .zip(&names)
        .map(|(source, module)| SourceRequest {
            path: &source.path,
            text: source.bytes.as_ref(),
            module,
            recipe: &source.recipe,
        });
    let compiled = compilation.compile_sources(&Vec::from_iter(requests))?;
    if compiled.is_empty() && !sources.is_empty() {
        let message = "no target of the list lies in the range of any source";
        return Err(error::new(ErrorKind::NoGpuCode, message));
    }
    let pieces = parallel::try_map(&compiled, |code| read(code, sources, &names))?;

    let [mut with_code, mut with_kernels, mut naming_folder] = [(); 3].map(|()| BTreeSet::new());
    let mut modules = Vec::new();
    for (code, piece) in compiled.iter().zip(pieces) {
        let name = &names[code.sources[0]];
        with_code.insert(name);
        with_kernels.extend(piece.has_kernels.then_some(name));
        naming_folder.extend(piece.names_build_folder.then_some(name));
        if piece.has_kernels || code.part == Part::Ordinary {
            modules.extend(piece.modules);
            warnings.extend(piece.warnings);
        }
    }

    // A module without targets stays in the pack, so that loading it fails as on any GPU that it lacks.
    let without_targets = &BTreeSet::from_iter(&names) - &with_code;
    modules.extend(
        without_targets
            .iter()
            .map(|&name| Module::new(name.clone(), Vec::new())),
    );
    let mut warn = |names: BTreeSet<&String>, before: &str, after: &str| {
        let quoted = some_of(names.iter().map(|name| format!("`{}`", printable(name))));
        warnings.extend((!names.is_empty()).then(|| format!("{before} {quoted}{after}")));
    };
    warn(
        without_targets,
        "no target of the list lies in the range of",
        ", which no GPU will load",
    );
    warn(
        &with_code - &with_kernels,
        "there is no kernel in",
        "\nhelp: a template needs an instance, as in `template __global__ void scale<float>(float*);`, and \
         functions for other sources need `-rdc=true` and one module name",
    );
    warn(
        naming_folder,
        "the path of the build folder is in the code of",
        ", so a build elsewhere gives another pack\nhelp: nvcc records it for `-lineinfo` and `-G`, in Tile IR, and \
         for an `assert` in a header that is found by an absolute path",
    );
    Ok(modules)
}

fn read(code: &Compiled, sources: &[Input], names: &[String]) -> Result<Piece> {
    let (first, name) = (&sources[code.sources[0]], &names[code.sources[0]]);
    // Without the addition, a name such as `gemm_sm80.cu` would seem to state the code's target.
    let mut input = Input::bytes(
        &format!("{} (compiled)", first.path.display()),
        code.bytes.clone(),
    );
    for &source in &code.sources {
        input.metadata.extend(sources[source].metadata.clone());
    }
    let input = input.module(match code.part {
        Part::Ordinary => name.clone(),
        Part::Tile => format!("{name}{}", tile::MODULE_SUFFIX),
    });
    let (modules, warnings) = input.read(None)?;

    let folder = spellings(&path::absolute(Path::new(".").join(&first.recipe.folder))?);
    let (mut has_kernels, mut names_build_folder) = (false, false);
    for image in modules.iter().flat_map(|module| &module.images) {
        let kernels = image.kernels()?;
        has_kernels |= kernels.iter().any(|kernel| kernel.name != DUMMY_KERNEL);
        // Tile IR of an unknown version shows no kernels, although it may have some.
        has_kernels |= code.part == Part::Tile && kernels.is_empty() && !image.info.empty;
        let bytes = image.read()?;
        names_build_folder |= folder
            .iter()
            .any(|text| memchr::memmem::find(&bytes, text.as_bytes()).is_some());
    }
    Ok(Piece {
        modules,
        warnings,
        has_kernels,
        names_build_folder,
    })
}

/// The ways in which nvcc writes a folder's path: as it is, and with octal escapes for all but ASCII.
///
/// There are none for the root or a folder such as `/src`, which are too likely to be part of other text.
fn spellings(folder: &Path) -> Vec<String> {
    if folder.iter().count() <= 2 {
        return Vec::new();
    }
    let plain = PathBuf::from_iter(folder).to_string_lossy().into_owned();
    let escaped = plain.bytes().map(|byte| match byte.is_ascii() {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    vec![escaped.collect(), plain]
}

/// The name of each source's module: the one that it was given, or else its file's stem.
///
/// Different files with one stem are told apart by their folders, as `cpu/k` and `gpu/k`.
fn module_names(sources: &[Input], warnings: &mut Vec<String>) -> Vec<String> {
    // Unlike an image's name, a source's name keeps any target: `gemm_sm80` is not `gemm_sm90`.
    let stem = |source: &Input| {
        source
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let folder = |source: &Input| {
        let folder = kernpack_core::tree::output::folder_of(&source.path);
        fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned())
    };
    let mut folders_by_stem: BTreeMap<String, BTreeSet<PathBuf>> = BTreeMap::new();
    for source in sources.iter().filter(|source| source.module.is_none()) {
        folders_by_stem
            .entry(stem(source))
            .or_default()
            .insert(folder(source));
    }

    let mut renamed = BTreeSet::new();
    let name = |source: &Input| {
        if let Some(name) = &source.module {
            return name.clone();
        }
        let (stem, own) = (stem(source), folder(source));
        let folders = &folders_by_stem[&stem];
        let is_common = |above: &&Path| folders.iter().all(|folder| folder.starts_with(above));
        let common = own.ancestors().find(is_common).unwrap_or(Path::new(""));
        let parts = own
            .iter()
            .skip(common.iter().count())
            .map(|part| part.to_string_lossy());
        let name = Vec::from_iter(parts.chain([stem.into()])).join("/");
        renamed.extend((folders.len() > 1).then(|| format!("`{}`", printable(&name))));
        name
    };
    let names = sources.iter().map(name).collect();
    if !renamed.is_empty() {
        warnings.push(format!(
            "sources with the same file name are named after their folders too: {}; give them module \
             names to choose others",
            some_of(renamed)
        ));
    }
    names
}
