//! Writing GPU code in the containers of other tools.

use kernpack_core::coverage::{Coverage, Reach, gpus};
use kernpack_core::library::{Contents, Image, Library, Module};
use kernpack_core::read::names;
use kernpack_core::scan::Hashing;
use kernpack_core::text::{printable, some_of};
use kernpack_core::tree::output::OutputKind;
use kernpack_core::tree::{Blob, File};
use kernpack_core::{Context, ErrorKind, Result, error, pack, read};
use kernpack_formats::gpus::Gpu;
use kernpack_formats::store::Level;
use kernpack_formats::{ImageInfo, ImageKind, fatbin, offload};
use serde::Serialize;

use crate::judge::label::ImageLabel;
use crate::judge::lowest_driver::LowestDriver;
use crate::judge::source::{quoted_with_source, source_of, with_source};
pub use crate::object_file::ObjectTarget;
use crate::{object_file, verify};

const FATBIN: OutputKind<'static> = OutputKind {
    name: "a fatbin",
    matches: &|old| old.starts_with(&fatbin::START),
};
const BUNDLE: OutputKind<'static> = OutputKind {
    name: "a bundle",
    matches: &offload::is_container,
};
const OBJECT: OutputKind<'static> = OutputKind {
    name: "an object file with a pack",
    matches: &object_file::holds_pack,
};

/// A file to write.
#[derive(Serialize)]
pub struct Exported {
    #[serde(skip)]
    pub bytes: Blob,
    #[serde(skip)]
    pub kind: OutputKind<'static>,
    size: usize,
    /// In an object file, the pack's symbol.
    pub symbol: Option<String>,
    /// In a fatbin or bundle, the images.
    pub images: Vec<ImageLabel>,
    /// The coverage that the module has and the file lacks.
    pub losses: Vec<Loss>,
}

/// GPUs that an exported file serves worse than its module did.
#[derive(Serialize)]
pub struct Loss {
    pub gpus: Vec<Gpu>,
    /// The newer driver that they need, or `None` if they get no image at all.
    pub lowest_driver: Option<LowestDriver>,
}

impl Exported {
    fn new(kind: OutputKind<'static>, bytes: Vec<u8>) -> Self {
        Self {
            kind,
            size: bytes.len(),
            bytes: Blob::new(bytes),
            symbol: None,
            images: Vec::new(),
            losses: Vec::new(),
        }
    }
}

/// One module as an uncompressed fatbin, which every driver reads.
pub fn fatbin(contents: &Contents, module: Option<&str>) -> Result<Exported> {
    let is_nvidia = |image: &Image| {
        matches!(
            image.info.kind,
            ImageKind::CUBIN | ImageKind::PTX | ImageKind::TILE_IR
        ) || image.info.entry_header.is_some()
    };
    container(contents, module, FATBIN, is_nvidia, |images| {
        let entry = |image: &&Image| Ok(fatbin::entry(&image.info, &image.read()?)?);
        let entries: Vec<_> = images.iter().map(entry).collect::<Result<_>>()?;
        Ok(fatbin::assemble(&entries))
    })
}

/// One module's AMD code objects as an uncompressed clang offload bundle.
pub fn bundle(contents: &Contents, module: Option<&str>) -> Result<Exported> {
    let is_amd = |image: &Image| image.info.kind == ImageKind::HSACO;
    container(contents, module, BUNDLE, is_amd, |images| {
        let bytes = images.iter().map(|image| image.read());
        let bytes: Vec<_> = bytes.collect::<Result<_>>()?;
        let infos = images.iter().map(|image| &image.info);
        let pairs: Vec<_> = infos.zip(bytes.iter().map(AsRef::as_ref)).collect();
        Ok(offload::write_bundle(&pairs)?)
    })
}

/// An object file that defines `symbol`, a pack, and `symbol_size`, its length as a `uint64_t`.
///
/// An input that is a pack goes in as it is. Any other input, or one named module, is packed first.
pub fn object(
    contents: &Contents,
    module: Option<&str>,
    symbol: Option<String>,
    target: ObjectTarget,
) -> Result<Exported> {
    let symbol = symbol.unwrap_or_else(|| default_symbol(contents));
    let is_word = symbol
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || !symbol.starts_with(|c: char| !c.is_ascii_digit()) {
        let message = format!("the symbol {symbol:?} is not a C identifier");
        return Err(error::invalid(message));
    }
    let pack_of = |modules| pack::to_bytes(modules, Level::Default).map(Blob::new);
    let pack = match (contents.as_pack(), module) {
        (Some(pack), None) => match verify::damage(contents, &|_, _| {}).into_iter().next() {
            Some(damage) => return Err(damage),
            None => pack.clone(),
        },
        (None, None) => pack_of(contents.modules().cloned().collect())?,
        (_, Some(_)) => {
            let (_, module) = find_module(contents, module, |_| true)?;
            pack_of(vec![module.clone()])?
        }
    };
    let (size_symbol, size) = (format!("{symbol}_size"), (pack.len() as u64).to_le_bytes());
    let bytes = object_file::write(target, None, &[(&size_symbol, &size), (&symbol, &pack)])?;
    Ok(Exported {
        symbol: Some(symbol),
        ..Exported::new(OBJECT, bytes)
    })
}

/// `kernels_kpk`, for an input named `kernels.kpk`.
fn default_symbol(contents: &Contents) -> String {
    let stem =
        names::stem(&contents.place.file_name()).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match stem.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!("_{stem}_kpk"),
        false => format!("{stem}_kpk"),
    }
}

/// Has `write` make a container of this `kind`, of a module's images that `fit` it.
fn container(
    contents: &Contents,
    name: Option<&str>,
    kind: OutputKind<'static>,
    fits: impl Fn(&Image) -> bool,
    write: impl FnOnce(&[&Image]) -> Result<Vec<u8>>,
) -> Result<Exported> {
    let (library, module) = find_module(contents, name, &fits)?;
    let what = kind.name;
    // CUDA and HIP try only one image of a target, so keep the one that the most drivers take.
    let demands = |info: &ImageInfo| (info.link_input, info.address_32, info.version);
    let mut images = Vec::from_iter(module.images.iter().filter(|image| fits(image)));
    images.sort_by_key(|image| (ImageLabel::from(&image.info), demands(&image.info)));
    images.dedup_by_key(|image| ImageLabel::from(&image.info));
    if images.is_empty() {
        let name = quoted_with_source(&module.name, &source_of(module));
        let message = format!("module {name} has no image that {what} can hold");
        return Err(error::new(ErrorKind::NoGpuCode, message).within(&contents.place));
    }
    let exported = Exported::new(kind, write(&images)?);
    let written = read::file(File::new(what, exported.bytes.clone()), Hashing::Lazy)?.whole()?;
    let old = with_link_inputs(library, module);
    let new: Vec<_> = written.modules().cloned().collect();
    Ok(Exported {
        images: images.iter().map(|image| (&image.info).into()).collect(),
        losses: losses(&old, &new),
        ..exported
    })
}

/// The module that has this name or else this source. Without a name, the only module.
///
/// Among several, those with an image that `fits` are preferred, and then those that are no link input.
fn find_module<'a>(
    contents: &'a Contents,
    name: Option<&str>,
    fits: impl Fn(&Image) -> bool,
) -> Result<(&'a Library, &'a Module)> {
    let rank = |module: &Module| (module.images.iter().any(&fits), !module.is_link_input());
    let mut found: Vec<_> = contents.modules_by_library().collect();
    let is_name = contents
        .modules()
        .any(|module| Some(module.name.as_str()) == name);
    found.retain(|(_, module)| match name {
        Some(name) if is_name => module.name == name,
        Some(source) => source_of(module) == source,
        None => true,
    });
    let best_rank = found.iter().map(|(_, module)| rank(module)).max();
    found.retain(|(_, module)| Some(rank(module)) == best_rank);

    let shown = |module: &Module| with_source(&module.name, &source_of(module));
    let message = match (found.as_slice(), name.map(printable)) {
        (&[only], _) => return Ok(only),
        ([], Some(name)) => {
            let names = some_of(contents.modules().map(shown));
            format!("there is no module `{name}`; there are {names}")
        }
        (several, Some(name)) if is_name => {
            let names = some_of(several.iter().map(|(library, _)| &library.name));
            format!("several libraries have a module `{name}`, so export from one: {names}")
        }
        (several, _) => {
            let names = some_of(several.iter().map(|(_, module)| shown(module)));
            format!("it has several modules, so choose one with --module: {names}")
        }
    };
    Err(error::invalid(message).within(&contents.place))
}

/// One module of a library, followed by its link input, as a library of their own.
fn with_link_inputs(library: &Library, module: &Module) -> Vec<Module> {
    let mut modules = vec![module.clone()];
    for &input in &module.link_inputs {
        modules.push(library.modules[input].clone());
    }
    modules[0].link_inputs = (1..modules.len()).collect();
    modules
}

/// The GPUs that get code from `old`, and from `new` get none or need a newer driver.
fn losses(old: &[Module], new: &[Module]) -> Vec<Loss> {
    let mut losses = Vec::new();
    for before in Coverage::survey(old, None) {
        let after = Coverage::of(new, &before.gpu, None);
        let lowest_driver = match (LowestDriver::of(&before), LowestDriver::of(&after)) {
            _ if before.reach() == Reach::None => continue,
            _ if after.reach() == Reach::None => None,
            (Some(was), Some(is)) if is.driver > was.driver => Some(is),
            _ => continue,
        };
        losses.push((lowest_driver, before.gpu));
    }
    let loss = |(lowest_driver, gpus)| Loss {
        gpus,
        lowest_driver,
    };
    gpus::group(losses).into_iter().map(loss).collect()
}
