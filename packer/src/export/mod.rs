//! Writing GPU code in the containers of other tools.

mod object;

use std::collections::BTreeMap;

use kernpack_formats::gpus::Gpu;
use kernpack_formats::{ImageInfo, ImageKind, fatbin, offload};

pub use self::object::Platform as ObjectPlatform;
use crate::coverage::{Extent, Floor};
use crate::input::{self, Blob, Contents, Form, Image, Library, Module};
use crate::text::{printable, some_of};
use crate::{Error, ErrorKind, Level, Result, pack, verify};

/// A file to write.
pub struct Exported {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The images of a fatbin or bundle.
    pub images: Vec<ImageInfo>,
    /// The coverage that the module has and the file has not.
    pub losses: Vec<Loss>,
}

/// GPUs that an exported file serves worse than its module did.
pub struct Loss {
    /// The GPUs.
    pub gpus: Vec<Gpu>,
    /// The newer driver that they need; or none, as they get no image.
    pub floor: Option<Floor>,
}

/// One module as an uncompressed fatbin, which every driver reads.
pub fn fatbin(contents: &Contents, module: Option<&str>) -> Result<Exported> {
    let is_nvidia = |image: &Image| {
        matches!(image.info.kind, ImageKind::CUBIN | ImageKind::PTX)
            || image.info.entry_header.is_some()
    };
    container(contents, module, "a fatbin", is_nvidia, |images| {
        let entry = |image: &&Image| Ok(fatbin::entry(&image.info, &image.read()?)?);
        Ok(fatbin::assemble(
            &images.iter().map(entry).collect::<Result<Vec<_>>>()?,
        ))
    })
}

/// One module's AMD code objects as an uncompressed clang offload bundle.
pub fn bundle(contents: &Contents, module: Option<&str>) -> Result<Exported> {
    let is_amd = |image: &Image| image.info.kind == ImageKind::HSACO;
    container(contents, module, "a bundle", is_amd, |images| {
        let bytes: Vec<_> = images.iter().map(|it| it.read()).collect::<Result<_>>()?;
        let pairs = images
            .iter()
            .zip(&bytes)
            .map(|(image, bytes)| (&image.info, &**bytes));
        Ok(offload::write_bundle(&pairs.collect::<Vec<_>>())?)
    })
}

/// An object file that defines `symbol`, a pack, and `symbol_size`, its length as a `uint64_t`.
///
/// The pack is the input if that is one, and else is made of it, or of the named module.
pub fn object(
    contents: &Contents,
    module: Option<&str>,
    symbol: &str,
    platform: ObjectPlatform,
) -> Result<Exported> {
    object::check_symbol(symbol)?;
    let pack = match (contents.as_pack(), module) {
        (Some(pack), None) => match verify::damage(contents, |_, _| {}).into_iter().next() {
            Some(damage) => return Err(damage),
            None => pack.clone(),
        },
        (_, None) => Blob::new(pack::of_modules(
            contents.modules().cloned().collect(),
            Level::Default,
        )?),
        (_, Some(_)) => {
            let module = find(contents, module, |_| true)?.1.clone();
            Blob::new(pack::of_modules(vec![module], Level::Default)?)
        }
    };
    Ok(Exported {
        bytes: object::write(&pack, symbol, platform)?,
        images: Vec::new(),
        losses: Vec::new(),
    })
}

/// The symbol for an input's pack, unless the user names one: `kernels_kpk`.
pub fn default_symbol(contents: &Contents) -> String {
    let stem = input::names::stem(input::names::file_name(&contents.name)).0;
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let prefix = if stem.starts_with(|c: char| c.is_ascii_digit()) {
        "_"
    } else {
        ""
    };
    format!("{prefix}{stem}_kpk")
}

fn container(
    contents: &Contents,
    name: Option<&str>,
    what: &str,
    fits: impl Fn(&Image) -> bool,
    write: impl FnOnce(&[&Image]) -> Result<Vec<u8>>,
) -> Result<Exported> {
    let (library, module) = find(contents, name, &fits)?;
    // Their runtimes try one image of a target, so it had better be the one that most drivers take.
    let mut oldest: BTreeMap<_, &Image> = BTreeMap::new();
    let rank = |image: &Image| {
        (
            image.info.link_input,
            image.info.address_32,
            image.info.version,
        )
    };
    for image in module.images.iter().filter(|image| fits(image)) {
        let kept = oldest
            .entry((image.info.kind, &image.info.target))
            .or_insert(image);
        if rank(image) < rank(kept) {
            *kept = image;
        }
    }
    let images: Vec<&Image> = oldest.into_values().collect();
    if images.is_empty() {
        let message = format!(
            "module `{}` has no image that {what} can hold",
            printable(&module.name)
        );
        return Err(Error::new(ErrorKind::NoGpuCode, message).within(&contents.name));
    }
    let bytes = write(&images)?;
    let written = input::read_blob(what, Blob::new(bytes.clone()))?.whole()?;
    Ok(Exported {
        bytes,
        images: images.iter().map(|image| image.info.clone()).collect(),
        losses: (written.libraries.iter())
            .flat_map(|new| losses(library, module, new))
            .collect(),
    })
}

/// The named module; or the only one with an image that `fits`, link input aside.
fn find<'a>(
    contents: &'a Contents,
    name: Option<&str>,
    fits: impl Fn(&Image) -> bool,
) -> Result<(&'a Library, &'a Module)> {
    let libraries = contents.libraries.iter();
    let all = libraries.flat_map(|library| library.modules.iter().map(move |it| (library, it)));
    let mut found: Vec<_> = all
        .filter(|it| name.is_none_or(|name| it.1.name == name))
        .collect();
    let narrowings: [&dyn Fn(&Module) -> bool; 2] =
        [&|module| module.images.iter().any(&fits), &|module| {
            !module.is_link_input()
        }];
    for narrow in narrowings {
        if found.iter().any(|it| narrow(it.1)) {
            found.retain(|it| narrow(it.1));
        }
    }
    let message = match (found.as_slice(), name) {
        ([only], _) => return Ok(*only),
        ([], Some(name)) => {
            let names = some_of(contents.modules().map(|module| &module.name));
            format!(
                "there is no module `{}`; there are {names}",
                printable(name)
            )
        }
        (several, Some(name)) => {
            let names = some_of(several.iter().map(|it| &it.0.name));
            format!(
                "several libraries have a module `{}`, so export from one: {names}",
                printable(name)
            )
        }
        (several, None) => {
            let names = some_of(several.iter().map(|it| &it.1.name));
            format!("it has several modules, so choose one with --module: {names}")
        }
    };
    Err(Error::invalid(message).within(&contents.name))
}

/// What GPUs get from `module` and not from the exported library, or only with a newer driver.
fn losses(library: &Library, module: &Module, new: &Library) -> Vec<Loss> {
    let mut alone = vec![module.clone()];
    alone.extend(
        module
            .link_inputs
            .iter()
            .map(|&input| library.modules[input].clone()),
    );
    alone[0].link_inputs = (1..alone.len()).collect();
    let old = Library {
        name: String::new(),
        size: 0,
        modules: alone,
        form: Form::Loose,
    };
    let mut losses: Vec<Loss> = Vec::new();
    for before in old
        .survey(None)
        .iter()
        .filter(|it| it.extent() != Extent::None)
    {
        let after = new.coverage(&before.gpu, None);
        let floor = match (before.floor(), after.floor()) {
            _ if after.extent() == Extent::None => None,
            (Some(was), Some(is)) if is.driver > was.driver => Some(is),
            _ => continue,
        };
        let gpu = before.gpu.clone();
        match losses.iter_mut().find(|loss| loss.floor == floor) {
            Some(loss) => loss.gpus.push(gpu),
            None => losses.push(Loss {
                gpus: vec![gpu],
                floor,
            }),
        }
    }
    losses
}
