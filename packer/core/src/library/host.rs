//! What a host file needs of a machine, besides a GPU.

use kernpack_formats::Version;
use kernpack_formats::gpus::DriverVersion;
use object::read::archive::ArchiveFile;
use object::{Architecture, Object};

use super::{Library, LibraryFormat};
use crate::tree;

/// CUDA's libraries whose version, from CUDA 11 on, is that of their toolkit.
#[rustfmt::skip]
const VERSIONED_AS_CUDA: [&str; 9] = [
    "cudart", "cublas", "cublasLt", "nvblas", "nvrtc", "nvJitLink", "nvfatbin", "nvjpeg", "cupti",
];
/// The other libraries of CUDA, each with one of its versions and the first CUDA that has it.
#[rustfmt::skip]
const VERSIONED_APART: [(&str, u16, u16); 10] = [
    ("cufft", 11, 12), ("cufft", 12, 13), ("cufftw", 11, 12), ("cufftw", 12, 13),
    ("cusolver", 11, 11), ("cusolver", 12, 13), ("cusolverMg", 11, 11), ("cusolverMg", 12, 13),
    ("cusparse", 11, 11), ("cusparse", 12, 12),
];

/// What a library's host file needs. A pack or a fatbin needs nothing.
#[derive(Default)]
pub struct HostNeeds {
    /// The processor that the file was built for, unless that is one of Arm's.
    pub non_arm_processor: Option<&'static str>,
    /// Of the libraries of CUDA that the file imports or is, the one that needs the newest driver.
    pub cuda_library: Option<CudaLibrary>,
}

/// A shared library of the CUDA toolkit.
pub struct CudaLibrary {
    /// Its name, such as `libcudart.so.13`.
    pub name: String,
    /// The first driver that it works with.
    pub driver: DriverVersion,
}

impl Library {
    pub fn host_needs(&self) -> HostNeeds {
        let LibraryFormat::Host(bytes) = &self.format else {
            return HostNeeds::default();
        };
        let Some(file) = parse(bytes) else {
            return HostNeeds::default();
        };
        let imports = file.import_libraries().into_iter().flatten();
        let imports = imports.map_while(Result::ok).map(|library| library.name());
        let own = soname(&file).unwrap_or(tree::file_name(&self.name).as_bytes());
        let libraries = imports.chain([own]).filter_map(|name| {
            let name = str::from_utf8(name).ok()?;
            Some(CudaLibrary {
                driver: DriverVersion::first_with_toolkit(toolkit_of(name)?),
                name: name.to_owned(),
            })
        });
        HostNeeds {
            non_arm_processor: match file.architecture() {
                Architecture::X86_64 => Some("x86-64"),
                Architecture::I386 => Some("x86"),
                Architecture::PowerPc64 => Some("POWER"),
                _ => None,
            },
            // Of several that are equal, the first is named.
            cuda_library: libraries.min_by_key(|library| std::cmp::Reverse(library.driver)),
        }
    }
}

/// Parses a host file, or the first object of a static library.
fn parse(bytes: &[u8]) -> Option<object::File<'_>> {
    let Ok(archive) = ArchiveFile::parse(bytes) else {
        return object::File::parse(bytes).ok();
    };
    let mut members = archive.members().map_while(Result::ok);
    members.find_map(|member| object::File::parse(member.data(bytes).ok()?).ok())
}

/// The name that a shared library gives itself.
fn soname<'a>(file: &object::File<'a>) -> Option<&'a [u8]> {
    let object::File::Elf64(elf) = file else {
        return None;
    };
    let table = elf.elf_dynamic_table().ok()?;
    let entry = table
        .iter()
        .find(|entry| entry.tag == object::elf::DT_SONAME)?;
    table.string(entry).ok()
}

/// The oldest toolkit that has a shared library of this name.
fn toolkit_of(file_name: &str) -> Option<Version> {
    let (name, major, minor) = split_version(file_name)?;
    if name == "cudart" && major < 11 {
        return Some(Version::new(major, minor));
    }
    let is_as_cuda = VERSIONED_AS_CUDA.contains(&name) || name.starts_with("npp");
    if is_as_cuda && (11..100).contains(&major) {
        return Some(Version::new(major, 0));
    }
    let mut apart = VERSIONED_APART.iter();
    let &(.., cuda) = apart.find(|&&(own, version, _)| (own, version) == (name, major))?;
    Some(Version::new(cuda, 0))
}

/// Reads the name and the version of `libcudart.so.10.2`, `libcudart-1a2b3c4d.so.13` or `cudart64_102.dll`.
fn split_version(file_name: &str) -> Option<(&str, u16, u16)> {
    if let Some((name, version)) = file_name
        .strip_prefix("lib")
        .and_then(|rest| rest.split_once(".so."))
    {
        let mut numbers = version.split('.').map(str::parse);
        let (major, minor) = (numbers.next()?.ok()?, numbers.next().and_then(Result::ok));
        return Some((name.split(['-', '.']).next()?, major, minor.unwrap_or(0)));
    }
    let (name, version) = file_name.strip_suffix(".dll")?.split_once('_')?;
    let version: u16 = version.split(['_', '-']).next()?.parse().ok()?;
    let name = name.strip_suffix("64").unwrap_or(name);
    Some(match version {
        ..50 => (name, version, 0),
        _ => (name, version / 10, version % 10),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_name_gives_its_toolkit() {
        for (name, toolkit) in [
            ("libcudart.so.13", "13.0"),
            ("libcudart-1a2b3c4d.so.12.4.127", "12.0"),
            ("libnvjpeg.36e11081.so.13", "13.0"),
            ("libcudart.so.10.2", "10.2"),
            ("libcufft.so.12", "13.0"),
            ("libcusparse.so.12", "12.0"),
            ("libnppc.so.12", "12.0"),
            ("cudart64_101.dll", "10.1"),
            ("nvrtc64_130_0.dll", "13.0"),
            ("cufft64_11.dll", "12.0"),
            ("libcurand.so.10", ""),
            ("libcudnn.so.9", ""),
            ("cupti64_2025.3.1.dll", ""),
            ("libc.so.6", ""),
        ] {
            let found = toolkit_of(name).map(|version| version.to_string());
            assert_eq!(found.unwrap_or_default(), toolkit, "{name}");
        }
    }
}
