//! The one reader: any file or folder in, libraries of modules of images out.
//!
//! [`tree`] yields the files and [`scan`] the modules of each. What is left to do here is to name the
//! modules, and to group them into libraries.

#[cfg(feature = "archives")]
pub mod download;
pub mod names;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kernpack_formats::image::check_count;
use kernpack_formats::parallel;

use crate::error::{self, Context, Error, ErrorKind, Result};
use crate::library::{
    Contents, Library, LibraryFormat, Module, compare_tile_ir, group_bare_images,
};
use crate::scan::{self, Hashing, Scanned, linkage};
use crate::tree::folder::NameRules;
use crate::tree::{self, File, Leaf, Place, SecondName, output};

/// Reads a file or folder. What cannot be read inside it is in [`Contents::problems`].
///
/// # Errors
/// Where it cannot be opened, is past a limit, or holds neither GPU code nor damage.
pub fn path(path: &Path, hashing: Hashing) -> Result<Contents> {
    match path.is_dir() {
        true => folder(path, None, hashing),
        false => file(File::open(path)?, hashing),
    }
}

/// Reads an input that is one file, as [`path`] does.
pub fn file(file: File, hashing: Hashing) -> Result<Contents> {
    require_code(any_file(file, hashing)?)
}

/// Reads a folder as [`path`] does, but leaves out the file `exclude`.
pub fn folder(path: &Path, exclude: Option<&Path>, hashing: Hashing) -> Result<Contents> {
    require_code(any_folder(path, exclude, hashing)?)
}

/// As [`file()`], for a file that need not have GPU code.
pub fn any_file(file: File, hashing: Hashing) -> Result<Contents> {
    let (place, size) = (file.place.clone(), file.bytes.len() as u64);
    let parts = tree::walk_file(file, &|leaf| Findings::of_leaf(leaf, hashing))?;
    Findings::sum(parts).into_contents(place, size)
}

/// As [`folder`], for a folder that need not have GPU code.
pub fn any_folder(path: &Path, exclude: Option<&Path>, hashing: Hashing) -> Result<Contents> {
    let rules = NameRules {
        exclude,
        role: loose_module_name,
        // Many folders have links that lead nowhere. That matters only where a library should be.
        must_exist: |link| scan::may_hold_code(&tree::extension(&link.to_string_lossy())),
    };
    let (parts, size) = tree::walk_folder(path, &rules, &|leaf| Findings::of_leaf(leaf, hashing))?;
    Findings::sum(parts).into_contents(Place::input(path), size)
}

/// The name that a file gives its module if it is named as GPU code.
///
/// A library counts once however many names it has. But a link that gives a loose image another
/// module's name is read too, since a program may ask for that module.
fn loose_module_name(file: &Path) -> Option<PathBuf> {
    let name = file.file_name().unwrap_or_default();
    if !scan::is_gpu_extension(&tree::extension(&name.to_string_lossy())) {
        return None;
    }
    let real_folder = fs::canonicalize(output::folder_of(file)).unwrap_or_default();
    Some(names::stem(&real_folder.join(name).to_string_lossy()).into())
}

fn require_code(contents: Contents) -> Result<Contents> {
    match contents.problems.as_slice() {
        _ if !contents.libraries.is_empty() => Ok(contents),
        [] => Err(
            error::new(ErrorKind::NoGpuCode, "no file in it has GPU code").within(contents.place),
        ),
        [only] if only.kind() != ErrorKind::Damaged => Err(only.clone()),
        _ => Ok(contents),
    }
}

/// The GPU code in an existing file that an output is about to replace, if it has any.
pub fn code_at(output: &Path) -> Option<Contents> {
    path(output, Hashing::Lazy)
        .ok()
        .filter(|old| !old.libraries.is_empty())
}

/// Refuses an output that would replace the input, or GPU code in an input folder.
pub fn refuse_overwriting(input: &Path, output: &Path) -> Result<()> {
    let is_code_inside = || output::is_inside(input, output) && code_at(output).is_some();
    if output::is_same_file(input, output) || is_code_inside() {
        return Err(output::replaces_input(output));
    }
    Ok(())
}

/// What has been found in a part of the input.
#[derive(Default)]
struct Findings {
    libraries: Vec<Library>,
    /// One module for each file that is an image.
    loose: Vec<Module>,
    problems: Vec<Error>,
    warnings: Vec<String>,
    second_names: Vec<SecondName>,
}

impl Findings {
    /// What a file holds, unless there is nothing to say about it.
    fn of_leaf(leaf: Leaf, hashing: Hashing) -> Option<Self> {
        let (scanned, file) = match leaf {
            Leaf::SecondName(name) => {
                return Some(Self {
                    second_names: vec![name],
                    ..Self::default()
                });
            }
            Leaf::File(file) => (scan::file(&file, hashing), file),
            Leaf::StaticLibrary { file, members } => {
                (scan_static_library(&file, members, hashing), file)
            }
        };
        (!scanned.modules.is_empty() || !scanned.problems.is_empty())
            .then(|| Self::of_scan(&file, scanned))
    }

    fn of_scan(file: &File, scanned: Scanned) -> Self {
        let Scanned {
            format,
            mut modules,
            problems,
            mut warnings,
        } = scanned;
        let (mut libraries, mut loose) = (Vec::new(), Vec::new());
        let problems = problems
            .into_iter()
            .map(|problem| error::spoiling(&file.place, problem))
            .collect();
        names::assign(&mut modules, &file.place);
        if let LibraryFormat::LooseImages = format {
            let images = modules.iter().flat_map(|module| &module.images);
            warnings.extend(images.filter_map(names::contradiction));
            loose = modules;
        } else if !modules.is_empty() {
            // Only the CUDA runtime in a host file falls back on link input. The loader does not.
            if let LibraryFormat::Host(_) = format {
                linkage::resolve(&mut modules);
            }
            libraries.push(Library::new(file, format, modules));
        }
        Self {
            libraries,
            loose,
            problems,
            warnings,
            second_names: Vec::new(),
        }
    }

    fn sum(parts: Vec<Result<Self>>) -> Self {
        let mut sum = Self::default();
        for part in parts {
            match part {
                Ok(part) => {
                    sum.libraries.extend(part.libraries);
                    sum.loose.extend(part.loose);
                    sum.problems.extend(part.problems);
                    sum.warnings.extend(part.warnings);
                    sum.second_names.extend(part.second_names);
                }
                Err(problem) => sum.problems.push(problem),
            }
        }
        sum
    }

    fn into_contents(self, place: Place, size: u64) -> Result<Contents> {
        let Self {
            mut libraries,
            loose,
            problems,
            warnings,
            second_names,
        } = self;
        libraries.extend(loose_library(loose, &place));
        libraries.sort_by(|a, b| a.name.cmp(&b.name));

        let image_count = libraries.iter().flat_map(Library::images).count();
        check_count(image_count).within(&place)?;
        Ok(Contents {
            place,
            size,
            libraries,
            problems,
            warnings,
            second_names,
        })
    }
}

/// Scans all objects of a static library as if they were one file.
fn scan_static_library(library: &File, members: Vec<Result<File>>, hashing: Hashing) -> Scanned {
    let mut whole = Scanned {
        format: LibraryFormat::Host(library.bytes.clone()),
        modules: Vec::new(),
        problems: Vec::new(),
        warnings: Vec::new(),
    };
    for member in parallel::map(members, |member| Ok(scan::file(&member?, hashing))) {
        match member {
            Ok(part) => {
                whole.modules.extend(part.modules);
                whole.problems.extend(part.problems);
                whole.warnings.extend(part.warnings);
            }
            Err(problem) => whole.problems.push(problem),
        }
    }
    group_bare_images(&mut whole.modules);
    whole
}

/// Gathers the files that are images into one library, where those of one name form one module.
fn loose_library(files: Vec<Module>, input: &Place) -> Option<Library> {
    let mut modules: BTreeMap<String, Module> = BTreeMap::new();
    for file in files {
        match modules.get_mut(&file.name) {
            Some(module) => module.images.extend(file.images),
            None => _ = modules.insert(file.name.clone(), file),
        }
    }
    (modules.values_mut()).for_each(|module| compare_tile_ir(&mut module.images));
    let images = modules.values().flat_map(|module| &module.images);
    let size = images.map(|image| image.stored_size).sum();
    (!modules.is_empty()).then(|| Library {
        place: input.clone(),
        name: input.relative(),
        size,
        modules: modules.into_values().collect(),
        format: LibraryFormat::LooseImages,
    })
}
