//! The runtime that packed files need: the one that this command carries, or one from a file.

use std::path::Path;

use kernpack_core::scan::sections::HostElf;
use kernpack_core::tree::Blob;
use kernpack_core::{Context, Result, error};
use kernpack_formats::elf;
use kernpack_formats::fatbin::stub::RuntimeId;
use object::LittleEndian as LE;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const HOW_TO_GET: &str = "name a `kernpack` command for that processor with `--runtime`";

/// How the names of the runtime's files start.
pub(super) const FILE_PREFIX: &str = "libkernpack-";

/// One build of `loader/cudart`.
#[derive(Clone, Debug)]
pub struct Runtime {
    pub id: RuntimeId,
    /// The shared library.
    pub library: Blob,
    /// The object file that loads that library from memory, for `link`.
    pub bootstrap: Blob,
}

/// The runtimes at hand. Each is for one processor.
#[derive(Clone, Debug, Default)]
pub struct Runtimes(Vec<Runtime>);

impl Runtimes {
    /// The runtime in `file`, if one is named, and then the one that this command carries, if any.
    pub fn new(file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| {
            let message = format!("it does not hold the runtime of kernpack {RELEASE}");
            let help = "name a `kernpack` command of this release for Linux, or the static library from \
                        `cargo build --release -p kernpack-cudart`";
            let found = Runtime::find(&Blob::open(path)?);
            found
                .ok_or_else(|| error::invalid(message).help(help))
                .within(path.display())
        };
        let own = Runtime::find(&Blob::new(kernpack_cudart::BUNDLE));
        Ok(Self(
            file.map(read).transpose()?.into_iter().chain(own).collect(),
        ))
    }

    /// The runtime for a file's processor, or why there is none.
    pub fn suiting(&self, file: &HostElf<'_>) -> Result<&Runtime, String> {
        let machine = elf::machine(file.data());
        let found = self
            .0
            .iter()
            .find(|runtime| elf::machine(&runtime.library) == machine);
        found.ok_or_else(|| {
            let processor = match file.elf_header().e_machine.get(LE) {
                object::elf::EM_X86_64 => "x86-64",
                object::elf::EM_AARCH64 => "aarch64",
                _ => return "kernpack has no runtime for its processor".to_owned(),
            };
            format!("this kernpack lacks the runtime for {processor} Linux; {HOW_TO_GET}")
        })
    }
}

impl Runtime {
    /// Finds a copy of [`kernpack_cudart::BUNDLE`] of this release among other bytes.
    fn find(file: &Blob) -> Option<Self> {
        let start = format!("kernpack runtime {RELEASE} ");
        memchr::memmem::find_iter(file, &start).find_map(|offset| {
            let fields = offset + start.len();
            let line_end = fields + memchr::memchr(b'\n', &file[fields..])?;
            let mut fields = str::from_utf8(&file[fields..line_end]).ok()?.split(' ');
            let id: RuntimeId = fields.next()?.as_bytes().try_into().ok()?;
            let mut end = line_end + 1;
            let mut next_part = || {
                let part = end..end.checked_add(fields.next()?.parse().ok()?)?;
                end = part.end;
                elf::machine(file.get(part.clone())?).map(|_| file.slice(part))
            };
            let (library, bootstrap) = (next_part()?, next_part()?);
            id.iter().all(u8::is_ascii_hexdigit).then_some(Self {
                id,
                library,
                bootstrap,
            })
        })
    }

    /// The name under which the runtime exports this function.
    pub(super) fn export(&self, function: &str) -> String {
        format!("kernpack_{}_{function}", self.id.escape_ascii())
    }

    /// The name of one copy of the shared library. `tag` tells it from other copies in its folder.
    pub(super) fn file_name(&self, tag: &str) -> String {
        format!("{FILE_PREFIX}{}-{tag}.so", self.id.escape_ascii())
    }
}

/// Whether `name` is what some runtime exports `function` as.
pub(super) fn is_export_of(name: &[u8], function: &str) -> bool {
    let rest = name
        .strip_prefix(b"kernpack_")
        .and_then(|rest| rest.get(size_of::<RuntimeId>()..));
    rest.and_then(|rest| rest.strip_prefix(b"_")) == Some(function.as_bytes())
}
