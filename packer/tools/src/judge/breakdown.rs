//! What takes the download bytes across a whole input: by target, by source and by template.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernpack_core::library::{Image, Module};
use kernpack_core::read::download::{Download, FileSize};
use kernpack_core::symbol;
use kernpack_formats::KernelInfo;
use serde::Serialize;

use super::label::ImageLabel;
use super::source::Sources;

/// How many files without GPU code are named.
const FILES_NAMED: usize = 20;
/// A file without GPU code is large if it takes at least one part in this many of the download.
const LARGE_FILE: u64 = 200;

/// Each list has its largest part first.
#[derive(Serialize)]
pub struct Breakdown {
    /// Whether the input is compressed, so that the download bytes of GPU code are estimates.
    pub is_estimate: bool,
    /// Each count is of images.
    pub by_target: Vec<Share>,
    /// Each count is of modules.
    pub by_source: Vec<Share>,
    /// Each count is of instances. A kernel that is no template has one.
    pub by_template: Vec<Share>,
    /// The large files that have no GPU code.
    pub other_files: Vec<Share>,
}

/// A part of an input, over all its libraries.
#[derive(Clone, Default, Serialize)]
pub struct Share {
    pub name: String,
    pub download_size: u64,
    /// Its bytes before any compression.
    pub size: u64,
    pub count: usize,
}

/// A [`Breakdown`] in the making.
#[derive(Default)]
pub(super) struct Tally {
    targets: BTreeMap<String, Share>,
    sources: BTreeMap<String, Share>,
    templates: BTreeMap<String, Share>,
    template_of_symbol: HashMap<String, String>,
    /// The stable symbols of the kernels that have been counted.
    instances: HashSet<String>,
}

impl Tally {
    pub(super) fn add_modules(&mut self, modules: &[Module], sources: &Sources<'_>) {
        for module in modules {
            self.sources.entry(sources.of(module)).or_default().count += 1;
        }
    }

    /// Adds an image. Its kernels share all its bytes by their code, since most tables grow with the kernels.
    pub(super) fn add_image(
        &mut self,
        source: String,
        image: &Image,
        download_size: u64,
        kernels: &[KernelInfo],
    ) {
        let size = image.info.size;
        let target = self
            .targets
            .entry(ImageLabel::from(&image.info).to_string())
            .or_default();
        target.add(download_size, size);
        target.count += 1;
        self.sources
            .entry(source)
            .or_default()
            .add(download_size, size);

        let code: u128 = kernels
            .iter()
            .map(|kernel| u128::from(kernel.code_size))
            .sum();
        for kernel in kernels {
            let mut is_new = false;
            if !self.template_of_symbol.contains_key(&kernel.name) {
                is_new = self.instances.insert(symbol::stable(&kernel.name));
                self.template_of_symbol
                    .insert(kernel.name.clone(), symbol::template_name(&kernel.name));
            }
            let part = |whole: u64| {
                (u128::from(whole) * u128::from(kernel.code_size) / code.max(1)) as u64
            };
            let template = self
                .templates
                .entry(self.template_of_symbol[&kernel.name].clone())
                .or_default();
            template.add(part(download_size), part(size));
            template.count += usize::from(is_new);
        }
    }

    /// `other_files` are sorted by size, and `input_size` says which of them are large.
    pub(super) fn finish(
        self,
        download: &Download,
        other_files: &[FileSize],
        input_size: u64,
    ) -> Breakdown {
        let large = other_files
            .iter()
            .take_while(|file| file.download_size >= input_size / LARGE_FILE);
        let other_files = large.take(FILES_NAMED).map(|file| Share {
            name: file.name.clone(),
            download_size: file.download_size,
            size: file.size,
            count: 1,
        });
        Breakdown {
            is_estimate: download.is_estimate,
            by_target: largest_first(self.targets),
            by_source: largest_first(self.sources),
            by_template: largest_first(self.templates),
            other_files: other_files.collect(),
        }
    }
}

impl Share {
    fn add(&mut self, download_size: u64, size: u64) {
        self.download_size += download_size;
        self.size += size;
    }
}

fn largest_first(shares: BTreeMap<String, Share>) -> Vec<Share> {
    let mut shares = Vec::from_iter(
        shares
            .into_iter()
            .map(|(name, share)| Share { name, ..share }),
    );
    shares.sort_by_key(|share| std::cmp::Reverse(share.download_size));
    shares
}
