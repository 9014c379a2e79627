//! What a new pack holds.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::compile::depfile;
use crate::coverage::Overview;
use crate::input::{Form, Library, Module};
use crate::text::{count, size};
use crate::{Error, Result, output};

/// What was packed. Its `Display` is a few lines: the size, the ratio, and what each GPU gets.
#[derive(Clone, Debug)]
pub struct Summary {
    size: u64,
    images_size: u64,
    modules: Vec<String>,
    images: usize,
    warnings: Vec<String>,
    pub(super) dependencies: Vec<PathBuf>,
    overview: Overview,
}

impl Summary {
    pub(super) fn new(modules: Vec<Module>, size: u64, warnings: Vec<String>) -> Self {
        let library = Library {
            name: String::new(),
            size,
            modules,
            form: Form::Loose,
        };
        Self {
            size,
            images_size: library.images().map(|image| image.info.size).sum(),
            modules: library.modules.iter().map(|it| it.name.clone()).collect(),
            images: library.images().count(),
            warnings,
            dependencies: Vec::new(),
            overview: library.overview(),
        }
    }

    /// The pack's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The sum of its images' lengths.
    pub fn images_size(&self) -> u64 {
        self.images_size
    }

    /// The names of its modules, sorted.
    pub fn modules(&self) -> impl ExactSizeIterator<Item = &str> {
        self.modules.iter().map(String::as_str)
    }

    /// How many images it has.
    pub fn image_count(&self) -> usize {
        self.images
    }

    /// What was repaired or left out, or looks unintended. Show these to the user.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// The files and folders whose change calls for packing again.
    pub(crate) fn dependencies(&self) -> &[PathBuf] {
        &self.dependencies
    }

    /// Writes the dependencies of the pack at `pack`, as a rule for Make or Ninja.
    #[doc(hidden)]
    pub fn write_depfile(&self, path: &Path, pack: &Path) -> Result<()> {
        // An earlier run's may lie in an input folder.
        let is_earlier = fs::read(path).is_ok_and(|text| depfile::is_rule(&text, pack));
        let mut others = self.dependencies.clone();
        others.retain(|it| !output::is_same_file(it, path));
        if output::is_same_file(path, pack) {
            let message = "the dependency file would replace the pack; give it another name";
            return Err(Error::invalid(message).within(path.display()));
        }
        if others.len() < self.dependencies.len() && !is_earlier {
            return Err(output::replaces_input(path));
        }
        output::write(path, depfile::rule(pack, &others).as_bytes())
    }

    /// What each GPU gets.
    #[doc(hidden)]
    pub fn overview(&self) -> &Overview {
        &self.overview
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}: {} packed into {} ({:.1}%)",
            count(self.modules.len(), "module"),
            count(self.images, "image"),
            size(self.images_size),
            size(self.size),
            self.size as f64 * 100.0 / self.images_size.max(1) as f64,
        )?;
        let overview = self.overview.to_string();
        overview
            .lines()
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}
