//! `kernpack list`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernpack_core::Result;
use kernpack_core::library::{Image, Library};
use kernpack_core::read::names::is_hash;
use kernpack_core::scan::Hashing;
use kernpack_core::text::{count, printable, size};
use kernpack_tools::judge::list::{self, ListedImage};
use kernpack_tools::judge::source::with_source;

use crate::options::{self, Globs};
use crate::table::Table;
use crate::terminal::{Status, Terminal};

/// List the images in a pack, library, wheel or any other file
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack list dist/mylib-1.0-py3-none-manylinux_2_28_x86_64.whl
  kernpack list kernels.kpk --kernels")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// List each image's kernels, largest first
    #[arg(long)]
    kernels: bool,
    #[command(flatten)]
    globs: Globs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        // Only JSON shows digests.
        let hashing = match self.json {
            true => Hashing::Eager,
            false => Hashing::Lazy,
        };
        let mut contents = options::read(&self.file, hashing, out)?;
        options::choose(&mut contents, &self.globs.into(), out)?;
        let mut all_images = Vec::new();
        for library in &contents.libraries {
            let images = match self.kernels {
                true => list::images_with_kernels(library, &mut out.problems),
                false => list::images(library),
            };
            if self.json {
                all_images.extend(images);
            } else if self.kernels {
                images.iter().for_each(|image| print_kernels(image, out));
            } else {
                print_images(library, &images, out);
            }
        }
        if self.json {
            out.json(BTreeMap::from([("images", all_images)]));
        }
        Ok(Status::Yes)
    }
}

fn print_images(library: &Library, images: &[ListedImage<'_>], out: &mut Terminal) {
    let mut headings = vec![
        "module", "target", "kind", "version", ">size", ">stored", "notes",
    ];
    let has_sources = images
        .iter()
        .any(|listed| is_hash(listed.module) || listed.source.ends_with(".cu"));
    headings.splice(1..1, has_sources.then_some("source"));
    let mut table = Table::new(&headings).indented();
    for ListedImage {
        module,
        source,
        image,
        ..
    } in images
    {
        let names = [module.to_string()]
            .into_iter()
            .chain(has_sources.then(|| source.clone()));
        table.row(names.chain([
            image.info.target_name(),
            image.info.kind.to_string(),
            String::from_iter(image.info.version.map(|version| version.to_string())),
            size(image.info.size),
            size(image.stored_size),
            notes(image).join(", "),
        ]));
    }
    out.line(format_args!(
        "{}: {}, {} of {}, stored in {}\n{table}",
        printable(&library.name),
        count(library.modules.len(), "module"),
        count(images.len(), "image"),
        size(library.images().map(|image| image.info.size).sum()),
        size(library.stored_size()),
    ));
}

fn notes(image: &Image) -> Vec<String> {
    let (info, compression) = (&image.info, image.compression());
    let flags = [
        (!["none", "pack"].contains(&compression)).then_some(compression),
        info.link_input.then_some("link input"),
        info.address_32.then_some("32-bit"),
        info.empty.then_some("empty"),
        info.shader.then_some("shader"),
        (!info.jit_options.is_empty()).then_some(&*info.jit_options),
    ];
    let flags = flags.into_iter().flatten().map(String::from);
    let metadata = (info.metadata.iter()).map(|(key, value)| format!("{key}={value}"));
    flags.chain(metadata).collect()
}

fn print_kernels(listed: &ListedImage<'_>, out: &mut Terminal) {
    let kernels = listed.kernels.as_deref().unwrap_or_default();
    let (name, how_many) = (
        with_source(listed.module, &listed.source),
        count(kernels.len(), "kernel"),
    );
    out.line(format_args!("{name}, {}: {how_many}", listed.image.info));
    let mut table =
        Table::new(&[">code", ">registers", ">shared", ">parameters", "kernel"]).indented();
    for kernel in kernels {
        let parameters = kernel.parameters.as_ref().map(|sizes| {
            let bytes: u64 = sizes.iter().copied().map(u64::from).sum();
            format!("{} in {bytes} B", sizes.len())
        });
        let cells = [
            Some(size(kernel.code_size)),
            kernel.registers.map(|registers| registers.to_string()),
            kernel.shared_memory.map(size),
            parameters,
            Some(kernel.name.clone()),
        ];
        table.row(cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())));
    }
    if !table.is_empty() {
        out.line(table);
    }
}
