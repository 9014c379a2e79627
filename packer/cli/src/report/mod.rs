//! The views of `kernpack report`.

pub(crate) mod html;
pub(crate) mod markdown;

use kernpack_formats::gpus::Gpu;
use kernpack_packer::check::Judged;
use kernpack_packer::coverage::{Coverage, Extent};
use kernpack_packer::sizes::Node;
use kernpack_packer::text::size;

/// All that a report shows.
pub(crate) struct Report<'a> {
    /// The input's length.
    pub(crate) size: u64,
    pub(crate) libraries: Vec<Judged<'a>>,
    pub(crate) sizes: Node,
    pub(crate) problems: Vec<String>,
}

/// One vendor's GPUs against the libraries that have code for that vendor.
struct Matrix<'a> {
    vendor: &'static str,
    gpus: Vec<&'a Gpu>,
    rows: Vec<(&'a Judged<'a>, Vec<Coverage<'a>>)>,
}

impl Report<'_> {
    /// `43.1 MB in all. Its GPU code takes …`
    fn headline(&self) -> String {
        let [all, stored, raw] = [self.size, self.sizes.stored, self.sizes.size].map(size);
        format!(
            "{all} in all. GPU code takes {stored} of its files, and is {raw} before compression."
        )
    }

    fn matrices(&self) -> Vec<Matrix<'_>> {
        let mut matrices = Vec::new();
        for vendor in ["NVIDIA", "AMD", "OpenCL"] {
            let is_own = |row: &&Coverage<'_>| vendor_of(&row.gpu) == vendor;
            let libraries = self
                .libraries
                .iter()
                .filter(|it| it.gpus.iter().any(|row| is_own(&row)));
            let rows = libraries.clone().flat_map(|it| &it.gpus).filter(is_own);
            let mut gpus: Vec<&Gpu> = rows.clone().map(|row| &row.gpu).collect();
            // `gfx90a` comes before `gfx1030`.
            gpus.sort_by_key(|gpu| match gpu {
                Gpu::Amd(gfx) => (gfx.processor.len(), *gpu),
                _ => (0, *gpu),
            });
            gpus.dedup();
            // GPUs that are older than all the code would only be noise.
            let is_covered = |gpu| {
                rows.clone()
                    .any(|it| it.gpu == gpu && it.extent() != Extent::None)
            };
            let first = gpus
                .iter()
                .position(|&gpu| is_covered(gpu.clone()))
                .unwrap_or(0);
            gpus.drain(..first.saturating_sub(1));

            let rows = libraries.map(|it| {
                (
                    it,
                    gpus.iter()
                        .map(|gpu| it.library.coverage(gpu, None))
                        .collect(),
                )
            });
            let rows: Vec<_> = rows.collect();
            matrices.extend((!rows.is_empty()).then_some(Matrix { vendor, gpus, rows }));
        }
        matrices
    }
}

fn vendor_of(gpu: &Gpu) -> &'static str {
    match gpu {
        Gpu::Nvidia(_) => "NVIDIA",
        Gpu::Amd(_) => "AMD",
        Gpu::OpenCl(_) => "OpenCL",
    }
}

/// The word in a cell of a matrix.
fn cell(coverage: &Coverage<'_>) -> &'static str {
    match coverage.extent() {
        Extent::None => "none",
        Extent::Partial => "partial",
        Extent::Full if coverage.jit.is_empty() => "native",
        Extent::Full => "JIT",
    }
}

const LEGEND: &str = "native: every module has machine code. JIT: every module loads, and the \
driver compiles at least one. partial: some modules have no image. Each GPU is shown with its \
newest driver.";
