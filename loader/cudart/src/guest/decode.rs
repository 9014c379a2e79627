//! Making a module's fatbin for the GPUs that are present.

use std::env;
use std::ops::Range;
use std::time::Instant;

use kernpack_formats::fatbin::{self, stub};
use kernpack_formats::pack::Reader;
use kernpack_formats::select::{self, Platform, Rules};
use kernpack_formats::store::Buffer;
use kernpack_formats::{ImageInfo, ImageKind};

use super::{driver, packs, say};

/// The real fatbins that replace a module's stubs.
pub(super) struct Fatbins {
    /// The fatbin of the module itself.
    pub(super) own: Buffer,
    /// The fatbin of each `-rdc` input, or `None` where the program's own stays. The list is empty
    /// if every GPU has an image that is linked already.
    pub(super) link_inputs: Vec<Option<Buffer>>,
}

/// Decodes from one pack. Images are known by their positions in its catalog.
pub(super) struct Decoder<'a> {
    pack: &'a Reader,
    pack_address: usize,
    platforms: Vec<Platform>,
    is_verbose: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(pack: &'a Reader, pack_address: usize) -> Result<Self, String> {
        Ok(Self {
            pack,
            pack_address,
            platforms: driver::platforms()?,
            is_verbose: env::var_os("KERNPACK_VERBOSE").is_some_and(|value| value == "1"),
        })
    }

    /// Decodes the module at this position in the pack, and its `-rdc` inputs if a GPU needs them.
    ///
    /// `inputs` has the position of each input's module, or `None` for an input that is no stub.
    pub(super) fn fatbins(&self, module: u64, inputs: &[Option<u64>]) -> Result<Fatbins, String> {
        let (name, images) = self.module(module)?;
        let (mut wanted, mut unserved) = (Vec::new(), Vec::new());
        for platform in &self.platforms {
            match self.candidates(&images, platform, Rules::default()).first() {
                Some(&best) => wanted.push(best),
                None => unserved.push(platform),
            }
        }
        if wanted.is_empty() {
            self.explain_miss(name, &images);
            // The driver gets the PTX anyway, so that the program gets the driver's own error for PTX
            // that is too new or may not be compiled.
            wanted.extend(images.filter(|&image| self.info(image).kind == ImageKind::PTX));
        }

        let mut link_inputs = Vec::new();
        for input in inputs.iter().filter(|_| !unserved.is_empty()) {
            link_inputs.push(
                input
                    .map(|input| self.link_input(input, &unserved))
                    .transpose()?,
            );
        }
        let own = self.assemble(name, &wanted)?;
        Ok(Fatbins { own, link_inputs })
    }

    /// The fatbin of all the images of an `-rdc` input that the driver could link for these platforms.
    fn link_input(&self, module: u64, platforms: &[&Platform]) -> Result<Buffer, String> {
        let (name, images) = self.module(module)?;
        let linkable = |platform: &&Platform| self.candidates(&images, platform, LINKING);
        self.assemble(name, &Vec::from_iter(platforms.iter().flat_map(linkable)))
    }

    /// A module's name and images.
    fn module(&self, module: u64) -> Result<(&'a str, Range<usize>), String> {
        match self.pack.catalog().modules.get(module as usize) {
            Some(entry) => Ok((&entry.name, entry.images.clone())),
            None if module == stub::NO_MODULE => Ok(("", 0..0)),
            None => Err("a stub names a module that its pack does not have".to_owned()),
        }
    }

    fn info(&self, image: usize) -> &'a ImageInfo {
        &self.pack.catalog().images[image].info
    }

    fn infos(&self, images: &Range<usize>) -> Vec<ImageInfo> {
        images
            .clone()
            .map(|image| self.info(image).clone())
            .collect()
    }

    /// The images that a platform could get, best first.
    fn candidates(&self, images: &Range<usize>, platform: &Platform, rules: Rules) -> Vec<usize> {
        let candidates = select::select(&self.infos(images), platform, rules).candidates;
        candidates
            .iter()
            .map(|found| images.start + found.image)
            .collect()
    }

    /// Says why no GPU gets an image of a module, if that is so for the whole pack.
    ///
    /// A miss in only some modules is no failure: NCCL, for one, loads modules for other GPUs and never
    /// uses them.
    fn explain_miss(&self, name: &str, images: &Range<usize>) {
        let serves = |images: &Range<usize>, platform| {
            let candidates = self.candidates(images, platform, LINKING);
            candidates.iter().any(|&image| !self.info(image).empty)
        };
        let mut modules = self.pack.catalog().modules.iter();
        let is_any_served = modules.any(|module| {
            self.platforms
                .iter()
                .any(|platform| serves(&module.images, platform))
        });
        let infos = self.infos(images);
        let Some(platform) = self
            .platforms
            .first()
            .filter(|_| infos.iter().any(|info| !info.empty))
        else {
            return;
        };
        let passed_over = select::select(&infos, platform, Rules::default()).passed_over;
        let mut why = format!("no image of module `{name}` runs on {platform}");
        for (image, reason) in passed_over {
            if infos[image].kind != ImageKind::OTHER {
                why += &format!("\n  {}: {reason}", infos[image]);
            }
        }
        if !is_any_served {
            packs::explain(self.pack_address, &why);
        } else if self.is_verbose {
            say(why);
        }
    }

    /// Decodes images into one fatbin. Several GPUs may have asked for the same image.
    fn assemble(&self, module: &str, images: &[usize]) -> Result<Buffer, String> {
        let is_first = |&(index, image): &(usize, &usize)| !images[..index].contains(image);
        let images = Vec::from_iter(
            images
                .iter()
                .enumerate()
                .filter(is_first)
                .map(|(_, &image)| image),
        );
        let infos = Vec::from_iter(images.iter().map(|&image| self.info(image)));
        let (mut fatbin, places) =
            fatbin::with_room_for(&infos).map_err(|error| format!("module `{module}`: {error}"))?;
        for (image, place) in images.into_iter().zip(places) {
            let (info, start) = (self.info(image), Instant::now());
            let decoded = self.pack.image_into(image, &mut fatbin[place]);
            decoded.map_err(|error| format!("the {info} of module `{module}`: {error}"))?;
            if self.is_verbose {
                let millis = start.elapsed().as_millis();
                say(format_args!(
                    "decoded the {info} of module `{module}` in {millis} ms"
                ));
            }
        }
        Ok(fatbin)
    }
}

const LINKING: Rules = Rules {
    chooser: select::Chooser::Loader,
    linking: true,
};
