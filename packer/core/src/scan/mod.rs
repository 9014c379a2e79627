//! Finding the GPU code in the bytes of one file.
//!
//! `format` first identifies the file, which is then read as what it is. In a file that holds
//! containers (fatbins, packs, offload bundles), `locate` finds each one, and `describe` lists
//! its images. `bare` finds the images that lie between the containers.
//! [`linkage`], `sections` and `linked` find out what points to a fatbin.
//!
//! This layer opens no archive, and decides nothing about which images are needed.

mod bare;
mod describe;
mod format;
mod host;
pub mod linkage;
#[cfg(feature = "sections")]
pub mod linked;
mod locate;
#[cfg(feature = "sections")]
pub mod sections;

pub use describe::Hashing;
pub use format::{REMOVED_IMAGE, is_gpu_extension, may_hold_code};
pub use host::is_signed;

use kernpack_formats::{ImageInfo, image, pack, parallel, ptx};

use self::format::FileFormat;
use self::host::Host;
use self::locate::Found;
use crate::error::{self, Context, Error, Result};
use crate::library::{LibraryFormat, Module, ModuleFormat, group_bare_images};
use crate::text::printable;
use crate::tree::{self, Blob, File};

/// What one file holds.
pub struct Scanned {
    pub format: LibraryFormat,
    /// Its modules. Only those of a pack have names yet.
    pub modules: Vec<Module>,
    /// Why some or all of it could not be read.
    pub problems: Vec<Error>,
    /// What was repaired.
    pub warnings: Vec<String>,
}

/// Scans a file that is no archive.
///
/// That it has no GPU code is a problem only if it is the input itself, or if its name promises some.
pub fn file(file: &File, hashing: Hashing) -> Scanned {
    let mut scanned = Scanned {
        format: LibraryFormat::Unknown,
        modules: Vec::new(),
        problems: Vec::new(),
        warnings: Vec::new(),
    };
    let extension = tree::extension(&file.place.file_name());
    let read = format::identify(&file.bytes, &extension).and_then(|format| {
        scanned.read(file, &format, &extension, hashing)?;
        let is_expected = file.place.is_input() || format::promises_code(&file.bytes, &extension);
        match is_expected && scanned.modules.is_empty() && scanned.problems.is_empty() {
            true => Err(format::why_no_code(&file.bytes, &extension, &format)),
            false => Ok(()),
        }
    });
    let problems = scanned.problems.into_iter().chain(read.err());
    scanned.problems = problems
        .map(|problem| problem.within(&file.place))
        .collect();
    scanned
}

impl Scanned {
    fn read(
        &mut self,
        file: &File,
        format: &FileFormat,
        extension: &str,
        hashing: Hashing,
    ) -> Result<()> {
        let bytes = &file.bytes;
        let (library_format, mut containers) = match format {
            FileFormat::Pack => return self.read_pack(file),
            FileFormat::RemovedImage => {
                self.format = LibraryFormat::LooseImages;
                self.modules = vec![Module::unnamed(ModuleFormat::LooseImages, Vec::new())];
                return Ok(());
            }
            FileFormat::Image(describe) => {
                image::check_size(bytes.len() as u64)?;
                let info = describe(bytes)?;
                refuse_trailing_bytes(&info, bytes)?;
                return self.read_image(file, info, bytes, hashing);
            }
            FileFormat::Ptx { text, repairs } => {
                return self.read_ptx(file, text, repairs, hashing);
            }
            FileFormat::Fatbins => (
                LibraryFormat::Containers(bytes.clone()),
                locate::fatbins(bytes),
            ),
            FileFormat::Offload => (
                LibraryFormat::Containers(bytes.clone()),
                locate::offload(bytes),
            ),
            FileFormat::Host(host) => (
                LibraryFormat::Host(bytes.clone()),
                locate::anywhere(bytes, host),
            ),
            FileFormat::Unknown { damage } => {
                // What can still be found in a damaged host file is listed too.
                self.problems.extend(damage.clone());
                (
                    LibraryFormat::Unknown,
                    locate::anywhere(bytes, &Host::default()),
                )
            }
        };
        containers.extend(match format {
            FileFormat::Host(host) => bare::find(bytes, Some(host), &containers),
            FileFormat::Unknown { damage: None } if format::may_hold_bare_images(extension) => {
                bare::find(bytes, None, &containers)
            }
            _ => Vec::new(),
        });
        self.format = library_format;
        self.read_containers(file, containers, hashing);
        group_bare_images(&mut self.modules);
        // The fatbins of an object file are still to go through the linker.
        if matches!(format, FileFormat::Host(host) if host.is_object) {
            (self.modules.iter_mut()).for_each(|module| module.rules.linking = module.is_fatbin());
        }
        Ok(())
    }

    fn read_pack(&mut self, file: &File) -> Result<()> {
        let (modules, damage) = describe::pack(&file.bytes, &file.place)?;
        self.format = LibraryFormat::Pack(file.bytes.clone());
        self.modules = modules;
        self.problems.extend(damage);
        match file.bytes.len() as u64 - pack::Header::parse(&file.bytes)?.total_len {
            0 => Ok(()),
            extra => Err(error::damaged(format!(
                "{extra} stray bytes follow the pack; to merge packs, pack them"
            ))),
        }
    }

    /// Reads a file that is one image, which `bytes` start with.
    fn read_image(
        &mut self,
        file: &File,
        info: ImageInfo,
        bytes: &Blob,
        hashing: Hashing,
    ) -> Result<()> {
        self.format = LibraryFormat::LooseImages;
        self.modules = describe::loose_image(info, bytes, &file.place, hashing)?;
        Ok(())
    }

    fn read_ptx(
        &mut self,
        file: &File,
        text: &Blob,
        repairs: &[String],
        hashing: Hashing,
    ) -> Result<()> {
        image::check_size(text.len() as u64)?;
        self.read_image(file, ptx::describe(text)?, text, hashing)?;
        for image in self
            .modules
            .iter_mut()
            .flat_map(|module| &mut module.images)
        {
            image.is_repaired = !repairs.is_empty();
        }
        let place = file.place.to_string();
        self.warnings.extend(repairs.iter().map(|repair| {
            let place = printable(&place);
            format!("{place}: {repair} while reading, since the driver refuses PTX like this")
        }));
        Ok(())
    }

    fn read_containers(&mut self, file: &File, containers: Vec<Result<Found>>, hashing: Hashing) {
        let described = parallel::map(containers, |found| match found {
            Ok(found) => describe::container(&found, &file.place, hashing),
            Err(damage) => (Vec::new(), vec![damage]),
        });
        for (modules, problems) in described {
            self.modules.extend(modules);
            self.problems.extend(problems);
        }
    }
}

/// If two images were joined into one file, packing the first would lose the second unnoticed.
fn refuse_trailing_bytes(info: &ImageInfo, file: &[u8]) -> Result<()> {
    if file[info.size as usize..].iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    Err(error::damaged(format!(
        "the {info} ends after {} of the file's {} bytes, and the rest is not padding",
        info.size,
        file.len()
    )))
}
