//! What a new pack holds.

use std::fmt;

use kernpack_formats::gpus::Gpu;

use crate::coverage::{Extent, gpus};
use crate::input::{Form, Library, Module};
use crate::text::{count, size};

/// What was packed. Its `Display` is a few lines: the size, the ratio, and what each GPU gets.
#[derive(Clone, Debug)]
pub struct Summary {
    size: u64,
    images_size: u64,
    modules: Vec<String>,
    images: usize,
    warnings: Vec<String>,
    coverage: Vec<(Gpu, &'static str, Extent)>,
}

impl Summary {
    pub(super) fn new(modules: Vec<Module>, size: u64, warnings: Vec<String>) -> Self {
        let library = Library {
            name: String::new(),
            size,
            modules,
            form: Form::Loose,
        };
        let survey = library.survey(None);
        Self {
            size,
            images_size: library.images().map(|image| image.info.size).sum(),
            modules: library.modules.iter().map(|it| it.name.clone()).collect(),
            images: library.images().count(),
            warnings,
            coverage: (survey
                .iter()
                .map(|it| (it.gpu.clone(), it.gets(), it.extent())))
            .collect(),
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

    /// Each GPU, what it gets, and for how much of the pack.
    #[doc(hidden)]
    pub fn coverage(&self) -> &[(Gpu, &'static str, Extent)] {
        &self.coverage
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
        let mut groups: Vec<_> = self.coverage.iter().map(|row| (row.2, row.1)).collect();
        groups.sort_by_key(|&(extent, gets)| (std::cmp::Reverse(extent), gets == "JIT", gets));
        groups.dedup();
        // What an OpenCL device compiles is no PTX.
        let has_opencl = self
            .coverage
            .iter()
            .any(|row| matches!(row.0, Gpu::OpenCl(_)));
        let label = |&(extent, gets): &(Extent, &str)| {
            let gets = gets.replace("JIT", if has_opencl { "JIT" } else { "PTX" });
            match extent {
                Extent::Partial => format!("{gets}, some modules only"),
                _ => gets,
            }
        };
        let width = groups
            .iter()
            .map(|group| label(group).len())
            .max()
            .unwrap_or(0);
        for group in &groups {
            let members = self.coverage.iter().filter(|row| (row.2, row.1) == *group);
            let members: Vec<Gpu> = members.map(|row| row.0.clone()).collect();
            write!(
                f,
                "\n  {:width$}   {}",
                label(group),
                gpus::ranges(&members)
            )?;
        }
        if groups.is_empty() {
            f.write_str("\n  no module has code that a GPU can load as it is")?;
        }
        Ok(())
    }
}
