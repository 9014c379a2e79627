//! Writing images to files.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use kernpack_core::coverage::Verdict;
use kernpack_core::library::{Contents, Image, Module};
use kernpack_core::tree::output;
use kernpack_core::{Error, Result};
use kernpack_formats::gpus::Gpu;
use kernpack_formats::select::Platform;
use kernpack_formats::{Digest, image, parallel, target};
use serde::Serialize;

use crate::judge::label::ImageIdentity;
use crate::judge::source::source_of;

/// With a target and an extension, this stays below the 255 bytes that file systems allow.
const MAX_PART_LEN: usize = 200;

#[derive(Default, Serialize)]
pub struct Extracted<'a> {
    pub files: Vec<ExtractedFile<'a>>,
    /// The modules that have no image for one of the platforms.
    pub missing: Vec<MissingModule<'a>>,
    /// Why some images could not be decoded.
    #[serde(skip)]
    pub problems: Vec<Error>,
}

/// An image that was written to a file.
#[derive(Serialize)]
pub struct ExtractedFile<'a> {
    path: String,
    module: &'a str,
    source: String,
    #[serde(flatten)]
    pub image: ImageIdentity,
}

/// A module that has no image for a platform.
#[derive(Serialize)]
pub struct MissingModule<'a> {
    pub module: &'a str,
    pub source: String,
    gpu: Gpu,
    #[serde(skip)]
    pub platform: &'a Platform,
}

/// Writes each image below `folder` as `MODULE.TARGET.KIND`; with `platforms`, only what those get.
pub fn extract<'a>(
    contents: &'a Contents,
    folder: &Path,
    platforms: Option<&'a [Platform]>,
) -> Result<Extracted<'a>> {
    let mut extracted = Extracted::default();
    if contents.libraries.is_empty() {
        return Ok(extracted);
    }
    let chosen = platforms.map(|platforms| choose(contents, platforms, &mut extracted.missing));
    let is_wanted = |image: *const Image| chosen.as_ref().is_none_or(|set| set.contains(&image));
    let (mut planned, mut taken) = (Vec::new(), HashSet::new());
    let sources = parallel::map(Vec::from_iter(contents.modules()), source_of);
    for (module, source) in contents.modules().zip(&sources) {
        for image in &module.images {
            if is_wanted(image) {
                let relative = free_path(module, image, &mut taken)?;
                refuse_replacing_input(&contents.place.path(), &folder.join(&relative), image)?;
                planned.push((relative, module, source, image));
            }
        }
    }

    fs::create_dir_all(folder).map_err(output::cannot_write(folder))?;
    // A damaged image is a problem among the results, and a failed write ends the command.
    let written = parallel::try_map(planned, |(relative, module, source, image)| -> Result<_> {
        let bytes = match image.read() {
            Ok(bytes) => bytes,
            Err(damage) => return Ok(Err(damage)),
        };
        let path = folder.join(&relative);
        make_folders(folder, &relative)
            .and_then(|()| output::replace(&path, |file| file.write_all(&bytes)))
            .map_err(output::cannot_write(&path))?;
        let path = path.to_string_lossy().into_owned();
        Ok(Ok(ExtractedFile {
            path,
            module: &module.name,
            source: source.clone(),
            image: image.into(),
        }))
    });
    for file in written? {
        match file {
            Ok(file) => extracted.files.push(file),
            Err(damage) => extracted.problems.push(damage),
        }
    }
    Ok(extracted)
}

/// The addresses of the images that the platforms get. The modules that have none go to `missing`.
fn choose<'a>(
    contents: &'a Contents,
    platforms: &'a [Platform],
    missing: &mut Vec<MissingModule<'a>>,
) -> HashSet<*const Image> {
    let mut chosen = HashSet::new();
    for platform in platforms {
        for (library, module) in contents.modules_by_library() {
            let verdict = Verdict::of(&library.modules, module, platform);
            let images = verdict.choice.map(|choice| choice.image).into_iter();
            chosen.extend(images.chain(verdict.linked_images).map(ptr::from_ref));
            if verdict.counts && verdict.choice.is_none() {
                missing.push(MissingModule {
                    module: &module.name,
                    source: source_of(module),
                    gpu: platform.gpu(),
                    platform,
                });
            }
        }
    }
    chosen
}

/// Refuses to write an image over the input or a file in it, unless that file is this image.
fn refuse_replacing_input(input: &Path, path: &Path, image: &Image) -> Result<()> {
    if output::is_inside(input, path)
        && let Ok(old) = fs::read(path)
        && Digest::of(&old) != image.digest()?
    {
        return Err(output::replaces_input(path));
    }
    Ok(())
}

/// A relative path for an image that is not `taken` yet, even where letter case is ignored.
fn free_path(module: &Module, image: &Image, taken: &mut HashSet<String>) -> Result<PathBuf> {
    let parts = module.name.split('/').filter(|part| !part.is_empty());
    let stem = parts.map(safe_part).collect::<Vec<_>>().join("/");
    let stem = if stem.is_empty() { "_" } else { &stem };
    let target = match image.info.target_name() {
        _ if image.info.target == target::any() => String::new(),
        name => format!(".{}", safe_part(&name)),
    };
    let extension = image::extension(image.info.kind);
    let mut path = format!("{stem}{target}.{extension}");
    if taken.contains(&path.to_lowercase()) {
        let hash = image.digest()?.to_string();
        path = format!("{stem}.{}{target}.{extension}", &hash[..8]);
    }
    if taken.contains(&path.to_lowercase()) {
        path = format!("{stem}.{}{target}.{extension}", taken.len());
    }
    taken.insert(path.to_lowercase());
    Ok(path.into())
}

/// Makes one part of a name safe as a file name, on Windows too.
fn safe_part(part: &str) -> String {
    let is_special = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    let fits = part
        .char_indices()
        .take_while(|&(offset, _)| offset < MAX_PART_LEN);
    let part: String = fits
        .map(|(_, c)| if is_special(c) { '_' } else { c })
        .collect();
    let base = part
        .split('.')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let is_device = match base.as_bytes() {
        [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9'] => true,
        _ => ["con", "prn", "aux", "nul"].contains(&base.as_str()),
    };
    match part.trim_end_matches(['.', ' ']) {
        kept if kept.is_empty() || kept.starts_with('.') || is_device => format!("_{kept}"),
        kept => kept.to_owned(),
    }
}

/// Makes the folders of `relative` below `root`. A link among them could lead out, and is refused.
fn make_folders(root: &Path, relative: &Path) -> io::Result<()> {
    let mut path = root.to_owned();
    for part in relative.parent().into_iter().flatten() {
        path.push(part);
        if path.is_symlink() {
            let message = format!("{} is a symbolic link", path.display());
            return Err(io::Error::other(message));
        }
        fs::create_dir_all(&path)?;
    }
    Ok(())
}
