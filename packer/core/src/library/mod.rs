//! What an input holds: libraries of modules of images.
//!
//! These values say where each image lies, and do not hold its bytes, so gigabytes of GPU code are
//! described in little memory.

mod host;
mod image;
mod origin;
mod relate;

pub use host::{CudaLibrary, HostNeeds};
pub(crate) use image::{EMPTIED_KEY, kernel_set};
pub use image::{Image, Location, offload_container};
pub use origin::Origin;
pub(crate) use origin::{kernel_names, source_files};
pub(crate) use relate::{compare_tile_ir, group_bare_images};

use kernpack_formats::select::{Chooser, Rules};

use crate::error::{Context, Error, Result};
use crate::tree::{Blob, File, Place, SecondName};

/// All that was read from one input.
pub struct Contents {
    /// The input, as the user named it.
    pub place: Place,
    /// The input's length. For a folder, the sum of its files' lengths.
    pub size: u64,
    /// The parts that have GPU code, sorted by name.
    pub libraries: Vec<Library>,
    /// Why some files or entries could not be read. Everything else is in `libraries`.
    pub problems: Vec<Error>,
    /// What was repaired, or is odd.
    pub warnings: Vec<String>,
    /// The other names of the files that have GPU code.
    pub second_names: Vec<SecondName>,
}

/// Modules that are used together: those of one host file, static library, fatbin or pack.
///
/// All the images that are files by themselves form one library too.
pub struct Library {
    /// Its file. For loose images, the input.
    pub place: Place,
    /// What views call it: its place, relative to the input.
    pub name: String,
    pub size: u64,
    pub modules: Vec<Module>,
    pub format: LibraryFormat,
}

/// How a [`Library`] holds its modules, with the bytes of its file where they can be rewritten.
#[derive(Clone)]
pub enum LibraryFormat {
    /// Each image is a file.
    LooseImages,
    /// The file is a pack.
    Pack(Blob),
    /// The file is nothing but fatbins or offload containers.
    Containers(Blob),
    /// The file is an ELF, PE or COFF file, or a static library.
    Host(Blob),
    /// The file has an unknown format, which may keep checksums of the GPU code in it.
    Unknown,
}

/// The images of one source.
#[derive(Clone)]
pub struct Module {
    pub name: String,
    /// The end of the name, which tells it from the other modules of its file, if there are others.
    pub name_suffix: Option<String>,
    /// Its images, in the order of the file. A module that `slim` has emptied has none.
    pub images: Vec<Image>,
    /// How one of the images is chosen: by our loader, or by NVIDIA's driver or linker.
    pub rules: Rules,
    /// If it was device-linked, the positions in its library of the modules that went into it.
    pub link_inputs: Vec<usize>,
    pub format: ModuleFormat,
    /// The sorted [stable](crate::symbol::stable) names of its kernels. Packs do not show them.
    pub(crate) kernel_names: Vec<String>,
    /// The sorted names of the source files that its symbols name. Packs do not show them.
    pub(crate) source_files: Vec<String>,
    /// In an object file, the symbols through which `-rdc` code registers with its device link.
    pub(crate) link_symbols: Vec<String>,
}

/// What holds the images of a [`Module`].
#[derive(Clone)]
pub enum ModuleFormat {
    /// Each image is a file, or the module was put together in memory.
    LooseImages,
    /// The pack with these bytes.
    Pack(Blob),
    /// The fatbin with these bytes.
    Fatbin(Blob, FatbinSite),
    /// A clang offload bundle or binary.
    Offload,
    /// Nothing: each image lies by itself among the other bytes of its file.
    Bare,
}

/// What a fatbin's position in a host file says about it.
#[derive(Clone, Copy, Default)]
pub struct FatbinSite {
    /// It is in the section for `-rdc` code that is not linked yet.
    pub in_link_input_section: bool,
    /// It is the result of `nvcc -dlink`.
    pub device_linked: bool,
    /// If zeros took the place of its entries, a later scan would still find it, as a module without
    /// images. Elsewhere that takes a mark.
    pub visible_if_emptied: bool,
}

impl Contents {
    /// The other ways to the file at `place`: through its own second names, or those of an archive around it.
    pub fn second_names_of<'a>(
        &'a self,
        place: &'a Place,
    ) -> impl Iterator<Item = SecondName> + 'a {
        self.second_names.iter().filter_map(move |second| {
            let name = place.moved(&second.first, &second.name)?;
            Some(SecondName {
                name,
                first: place.clone(),
                ..*second
            })
        })
    }

    /// Fails unless all of the input was read.
    pub fn whole(self) -> Result<Self> {
        match self.problems.as_slice() {
            [] => Ok(self),
            [only] => Err(only.clone()),
            [first, others @ ..] => Err(first.clone().reword(|first| {
                format!(
                    "{first}\nnote: and {} more, which `kernpack verify` lists",
                    others.len()
                )
            })),
        }
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.libraries.iter().flat_map(|library| &library.modules)
    }

    /// The modules of all libraries, each with its library.
    pub fn modules_by_library(&self) -> impl Iterator<Item = (&Library, &Module)> {
        (self.libraries.iter())
            .flat_map(|library| library.modules.iter().map(move |module| (library, module)))
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.libraries.iter().flat_map(Library::images)
    }

    /// The pack's bytes, if the input itself is a pack.
    pub fn as_pack(&self) -> Option<&Blob> {
        let library = self
            .libraries
            .first()
            .filter(|library| library.place.is_input())?;
        match &library.format {
            LibraryFormat::Pack(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl Library {
    pub(crate) fn new(file: &File, format: LibraryFormat, modules: Vec<Module>) -> Self {
        Self {
            place: file.place.clone(),
            name: file.place.relative(),
            size: file.bytes.len() as u64,
            modules,
            format,
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.modules.iter().flat_map(|module| &module.images)
    }

    /// Keeps the chosen modules, and the link input that they fall back on.
    pub fn retain_modules(&mut self, is_chosen: &[bool]) {
        let mut stays = is_chosen.to_vec();
        for (module, _) in self
            .modules
            .iter()
            .zip(is_chosen)
            .filter(|(_, chosen)| **chosen)
        {
            module
                .link_inputs
                .iter()
                .for_each(|&input| stays[input] = true);
        }
        let kept = Vec::from_iter((0..stays.len()).filter(|&position| stays[position]));
        let mut stays = stays.into_iter();
        self.modules.retain(|_| stays.next() == Some(true));
        for module in &mut self.modules {
            let inputs = module.link_inputs.iter();
            module.link_inputs = inputs
                .filter_map(|old| kept.binary_search(old).ok())
                .collect();
        }
    }

    /// How many bytes of its file the images take.
    pub fn stored_size(&self) -> u64 {
        self.images().map(|image| image.stored_size).sum()
    }
}

impl Module {
    /// A module that has no name yet.
    pub(crate) fn unnamed(format: ModuleFormat, images: Vec<Image>) -> Self {
        let chooser = match format {
            ModuleFormat::Fatbin(..) => Chooser::Driver,
            _ => Chooser::Loader,
        };
        Self {
            name: String::new(),
            name_suffix: None,
            images,
            rules: Rules {
                chooser,
                linking: false,
            },
            link_inputs: Vec::new(),
            format,
            kernel_names: Vec::new(),
            source_files: Vec::new(),
            link_symbols: Vec::new(),
        }
    }

    /// A module for a pack that is being put together.
    pub fn new(name: String, images: Vec<Image>) -> Self {
        Self {
            name,
            ..Self::unnamed(ModuleFormat::LooseImages, images)
        }
    }

    /// Whether `slim` has dropped all its images. It does that only to modules with CUDA kernels or variables.
    pub fn is_emptied(&self) -> bool {
        self.images.is_empty()
    }

    /// Whether it is `-rdc` code that is not linked yet.
    pub fn is_link_input(&self) -> bool {
        self.images.iter().any(|image| image.info.link_input)
    }

    pub fn is_fatbin(&self) -> bool {
        matches!(self.format, ModuleFormat::Fatbin(..))
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.format, ModuleFormat::Pack(_))
    }

    /// Replaces the part of the name that comes from the file's name.
    pub fn rename(&mut self, stem: &str) {
        self.name = match &self.name_suffix {
            Some(suffix) => format!("{stem}/{suffix}"),
            None => stem.to_owned(),
        };
    }
}

/// For each module of a library, the device-linked modules that it went into.
pub fn link_users(modules: &[Module]) -> Vec<Vec<&Module>> {
    let mut users = vec![Vec::new(); modules.len()];
    for user in modules {
        user.link_inputs
            .iter()
            .for_each(|&input| users[input].push(user));
    }
    users
}
