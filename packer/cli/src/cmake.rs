//! The hidden options through which `kernpack_add_kernels()` gives `pack` a CMake project's settings.

use std::fs;
use std::path::{Path, PathBuf};

use kernpack_core::{Context, Result};
use kernpack_packer::{Input, Packer};

/// The C++ standard of every nvcc that a project is likely to have.
const DEFAULT_STANDARD: u32 = 17;

#[derive(clap::Args)]
#[group(id = "cmake_settings")]
pub(crate) struct Args {
    /// An item of the list of settings. An item `@INPUT:KIND` says what those after it are. INPUT is
    /// the position of an input, or empty for all
    #[arg(long, hide = true)]
    cmake: Vec<String>,
    /// A file with more items, and semicolons between them
    #[arg(long, hide = true)]
    cmake_file: Option<PathBuf>,
}

pub(crate) struct Settings(Vec<Setting>);

struct Setting {
    input: Option<usize>,
    kind: String,
    value: String,
}

impl Args {
    pub(crate) fn read(&self) -> Result<Settings> {
        let read = |path: &PathBuf| fs::read_to_string(path).within(path.display());
        let file = self
            .cmake_file
            .as_ref()
            .map(read)
            .transpose()?
            .unwrap_or_default();
        let (mut settings, mut heading) = (Vec::<Setting>::new(), ("", ""));
        let items = self.cmake.iter().map(String::as_str).chain(file.split(';'));
        for item in items.filter(|item| !item.is_empty()) {
            if let Some(new) = item.strip_prefix('@').and_then(|rest| rest.split_once(':')) {
                heading = new;
                continue;
            }
            let setting = Setting {
                input: heading.0.parse().ok(),
                kind: heading.1.to_owned(),
                value: item.to_owned(),
            };
            // A value counts once, and not at all after `no-more-KIND` has named it. Only a flag may
            // be meant twice, as `-Xptxas` is.
            let rules_out = |earlier: &Setting| {
                let kind = earlier.kind.trim_start_matches("no-more-");
                (earlier.input, kind, &earlier.value)
                    == (setting.input, &setting.kind, &setting.value)
            };
            if setting.kind == "flag" || !settings.iter().any(rules_out) {
                settings.push(setting);
            }
        }
        Ok(Settings(settings))
    }
}

impl Settings {
    pub(crate) fn apply(&self, mut packer: Packer) -> Result<Packer> {
        if let Some(list) = self.values(None, "arch").last() {
            packer = packer.arch(list)?;
        }
        if let Some(list) = self.values(None, "default-arch").last() {
            packer = packer.default_arch(list)?;
        }
        Ok(packer
            .source_flags(self.flags(None))
            .source_flags(self.standard()))
    }

    pub(crate) fn apply_to_input(&self, position: usize, mut input: Input) -> Result<Input> {
        if let Some(range_or_list) = self.values(Some(position), "arch").last() {
            input = input.arch(range_or_list)?;
        }
        if let Some(name) = self.values(Some(position), "module").last() {
            input = input.module(name);
        }
        Ok(input.flags(self.flags(Some(position))))
    }

    fn values(&self, input: Option<usize>, kind: &str) -> impl Iterator<Item = &str> {
        let own =
            (self.0.iter()).filter(move |setting| setting.input == input && setting.kind == kind);
        own.map(|setting| setting.value.as_str())
    }

    fn flags(&self, input: Option<usize>) -> Vec<String> {
        // nvcc would take a comma for the start of another definition.
        let define = |definition: &str| format!("-D{}", definition.replace(',', "\\,"));
        let include = |folder: &str| match is_of_a_toolkit(folder.as_ref()) {
            true => format!("-isystem={folder}"),
            false => format!("-I{folder}"),
        };
        // A target's other options may be meant for the host compiler alone.
        let in_options = (self.values(input, "option"))
            .filter_map(|option| option.strip_prefix("-D").filter(|rest| !rest.is_empty()));
        let mut flags = Vec::from_iter(self.values(input, "define").chain(in_options).map(define));
        flags.extend(self.values(input, "include").map(include));
        flags.extend(self.values(input, "flag").map(str::to_owned));
        flags
    }

    /// The flag for `CUDA_STANDARD`, or for a later standard that a feature such as `cuda_std_20` needs.
    fn standard(&self) -> Option<String> {
        let number = |text: &str| {
            text.parse::<u32>()
                .ok()
                .map(|year| if year == 98 { 3 } else { year })
        };
        let stated = self.values(None, "standard").last().and_then(number);
        let features = self.values(None, "feature");
        let needed = features.filter_map(|feature| number(feature.strip_prefix("cuda_std_")?));
        let needed = needed
            .filter(|&year| year > stated.unwrap_or(DEFAULT_STANDARD))
            .max();
        Some(format!("-std=c++{:02}", needed.or(stated)?))
    }
}

/// Whether a folder has a toolkit's headers, as those of `CUDA::cuda_driver` do. They must not come
/// before the headers of the nvcc that runs, which may be of another version.
fn is_of_a_toolkit(folder: &Path) -> bool {
    let is_cccl = folder.ends_with("cccl");
    folder
        .join(if is_cccl {
            "../cuda_runtime.h"
        } else {
            "cuda_runtime.h"
        })
        .exists()
}
