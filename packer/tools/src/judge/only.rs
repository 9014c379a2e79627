//! Choosing libraries by their names, and modules by their sources.

use std::collections::HashSet;

use globset::{Glob, GlobSet};
use kernpack_core::library::{Contents, Library, Module};
use kernpack_core::text::some_of;
use kernpack_core::{Context, Error, ErrorKind, Result, error, tree};

use super::source::source_of;

/// Globs for the path of a library within its input, or for its file name.
pub struct LibraryGlobs(GlobSet);

impl LibraryGlobs {
    pub fn new(globs: &[String]) -> Result<Self> {
        let parsed: Result<Vec<Glob>, _> = globs.iter().map(|glob| Glob::new(glob)).collect();
        let set = parsed.and_then(GlobSet::new);
        set.map(Self)
            .map_err(|cause| error::from_cause(ErrorKind::InvalidArgument, cause))
    }

    pub fn matches(&self, name: &str) -> bool {
        !self.matching(name).is_empty()
    }

    /// The positions of the globs that match.
    fn matching(&self, name: &str) -> Vec<usize> {
        [self.0.matches(name), self.0.matches(tree::file_name(name))].concat()
    }
}

/// The globs of `--only` and `--exclude`. One that matches no library is tried on the modules' sources.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// What to keep. Without any, everything is kept.
    pub only: Vec<String>,
    pub exclude: Vec<String>,
}

/// What [`Filter::apply`] has left out.
#[derive(Default)]
pub struct LeftOut {
    pub warnings: Vec<String>,
    /// Whether some library has lost only some of its modules.
    pub parts_of_libraries: bool,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.only.is_empty() && self.exclude.is_empty()
    }

    /// Keeps the chosen libraries and modules, and the problems that could be theirs.
    ///
    /// # Errors
    /// Where a glob of `only` matches nothing, or nothing is left, since that would let a gate pass
    /// without looking.
    pub fn apply(&self, contents: &mut Contents) -> Result<LeftOut> {
        let mut left_out = LeftOut::default();
        if self.is_empty() {
            return Ok(left_out);
        }
        let only = Matches::of(&self.only, contents)?;
        let exclude = Matches::of(&self.exclude, contents)?;
        if let Some(unused) = only.unused.first() {
            let names = some_of(contents.libraries.iter().map(|library| &library.name));
            let message =
                format!("no library matches {unused:?}, nor any source file; there are {names}");
            return Err(error::invalid(message).within(&contents.place));
        }
        let unused = exclude.unused.iter();
        left_out
            .warnings
            .extend(unused.map(|glob| format!("nothing matches --exclude {glob:?}")));

        let had_libraries = !contents.libraries.is_empty();
        let mut matches = only.modules.iter().zip(&exclude.modules);
        contents.libraries.retain_mut(|library| {
            let pairs = matches
                .next()
                .into_iter()
                .flat_map(|(only, exclude)| only.iter().zip(exclude));
            let is_chosen = Vec::from_iter(pairs.map(|(&is_named, &is_excluded)| {
                (is_named || self.only.is_empty()) && !is_excluded
            }));
            let stays = is_chosen.contains(&true);
            left_out.parts_of_libraries |= stays && is_chosen.contains(&false);
            library.retain_modules(&is_chosen);
            stays
        });

        let is_outside = |problem: &Error| {
            error::spoiled_by(problem).is_some_and(|place| {
                // A loose image belongs to a library that has another name than its own.
                let holds_library = contents.libraries.iter().any(|library| {
                    library.place.starts_with(place)
                        || (library.place.is_input() && is_named_as_image(place))
                });
                let name = place.relative();
                // A file that could not be read might have had any source file in it.
                let is_named =
                    self.only.is_empty() || only.names_sources || only.globs.matches(&name);
                let is_chosen = is_named && !exclude.globs.matches(&name);
                !(place.is_whole_tree() || holds_library || is_chosen)
            })
        };
        let (outside, inside): (Vec<_>, _) =
            contents.problems.iter().cloned().partition(is_outside);
        contents.problems = inside;
        let flag = if self.only.is_empty() {
            "left out by --exclude"
        } else {
            "outside --only"
        };
        left_out.warnings.extend(
            outside
                .iter()
                .map(|problem| format!("not read, and {flag}: {problem}")),
        );
        if had_libraries && contents.libraries.is_empty() && contents.problems.is_empty() {
            return Err(error::invalid("--exclude leaves no library").within(&contents.place));
        }
        Ok(left_out)
    }
}

/// What some globs match in an input.
struct Matches<'a> {
    globs: LibraryGlobs,
    /// By library, and then by module.
    modules: Vec<Vec<bool>>,
    /// Whether a glob has matched no library or file, and was tried on the sources.
    names_sources: bool,
    unused: Vec<&'a String>,
}

impl<'a> Matches<'a> {
    fn of(texts: &'a [String], contents: &Contents) -> Result<Self> {
        let globs = LibraryGlobs::new(texts)?;
        let matching =
            |names: Vec<String>| Vec::from_iter(names.iter().flat_map(|name| globs.matching(name)));
        let libraries = contents.libraries.iter();
        let by_library =
            Vec::from_iter(libraries.map(|library| matching(names_of(contents, library))));
        let unread = contents.problems.iter().filter_map(error::spoiled_by);
        let unread = matching(unread.map(|place| place.relative()).collect());
        let for_files: HashSet<usize> =
            by_library.iter().flatten().copied().chain(unread).collect();
        let names_sources = for_files.len() < texts.len();

        let mut used = for_files.clone();
        let respelt = LibraryGlobs::new(&Vec::from_iter(
            texts.iter().map(|glob| as_in_symbols(glob)),
        ))?;
        let mut matches_source = |module: &Module| {
            let mut names = module.origin().source_files.into_owned();
            names.extend([source_of(module), module.name.clone()]);
            let mut found = Vec::from_iter(names.iter().flat_map(|name| respelt.matching(name)));
            found.extend(matching(names));
            found.retain(|glob| !for_files.contains(glob));
            used.extend(&found);
            !found.is_empty()
        };
        let mut modules = Vec::new();
        for (library, found) in contents.libraries.iter().zip(by_library) {
            let matches = |module| (names_sources && matches_source(module)) || !found.is_empty();
            modules.push(library.modules.iter().map(matches).collect());
        }
        let unused = (0..texts.len()).filter(|glob| !used.contains(glob));
        Ok(Self {
            unused: unused.map(|glob| &texts[glob]).collect(),
            globs,
            modules,
            names_sources,
        })
    }
}

/// A glob as it matches the name that nvcc leaves of a source: `gemm-fp8.v2.cu` becomes `gemm_fp8_v2.cu`.
fn as_in_symbols(glob: &str) -> String {
    // In a class such as `[a-z]`, the dash has another meaning.
    if glob.contains('[') {
        return glob.to_owned();
    }
    let (stem, extension) = glob.split_at(glob.rfind('.').unwrap_or(glob.len()));
    stem.replace(['-', '.', '+', ' '], "_") + extension
}

/// A library's name, and those that links give it.
pub fn names_of(contents: &Contents, library: &Library) -> Vec<String> {
    let others = contents
        .second_names_of(&library.place)
        .map(|second| second.name.relative());
    [library.name.clone()].into_iter().chain(others).collect()
}

fn is_named_as_image(place: &tree::Place) -> bool {
    kernpack_core::scan::is_gpu_extension(&tree::extension(&place.file_name()))
}
