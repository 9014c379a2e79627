//! Going through folders and archives, and gathering their files into libraries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernpack_formats::image::check_count;
use rayon::prelude::*;

use super::archive::{self, Allowance, MAX_DEPTH, Zip};
use super::{
    Blob, Contents, FileName, Form, Library, Module, Purpose, file, folder, link_input, names,
    no_gpu_code,
};
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

/// What has been found in a part of the input.
#[derive(Default)]
struct Findings {
    libraries: Vec<Library>,
    /// One module for each file that is an image.
    loose: Vec<Module>,
    problems: Vec<Error>,
    warnings: Vec<String>,
}

/// A file on the way down.
struct Node<'a> {
    name: Arc<FileName>,
    /// The path that its modules are named after.
    path: String,
    bytes: Blob,
    /// How many archives it is inside.
    depth: usize,
    /// Whether it is the input itself.
    is_top: bool,
    purpose: Purpose,
    allowance: &'a Allowance,
}

pub(super) fn path(path: &Path, exclude: Option<&Path>, purpose: Purpose) -> Result<Contents> {
    let name = path.display().to_string();
    if !path.is_dir() {
        return blob(&name, Blob::open(path)?, purpose);
    }
    let (files, problems) = folder::files(path, exclude);
    let mut findings = Findings {
        problems,
        ..Findings::default()
    };
    let read = |(file, _): &(PathBuf, u64)| {
        let member = names::of_path(file.strip_prefix(path).unwrap_or(file));
        match Blob::open(file) {
            Ok(bytes) => visit_root(member, file.display().to_string(), bytes, false, purpose),
            Err(error) => Findings::problem(error),
        }
    };
    findings.merge(files.par_iter().map(read).collect::<Result<_>>()?)?;
    findings.finish(name, files.iter().map(|file| file.1).sum(), None)
}

pub(super) fn blob(name: &str, bytes: Blob, purpose: Purpose) -> Result<Contents> {
    let member = Path::new(name).file_name().unwrap_or(name.as_ref());
    let findings = visit_root(
        member.display().to_string(),
        name.to_owned(),
        bytes.clone(),
        true,
        purpose,
    )?;
    findings.finish(name.to_owned(), bytes.len() as u64, Some(bytes))
}

fn visit_root(
    member: String,
    place: String,
    bytes: Blob,
    is_top: bool,
    purpose: Purpose,
) -> Result<Findings> {
    let allowance = Allowance::for_file(&bytes);
    visit(&Node {
        path: member.clone(),
        name: Arc::new(FileName { member, place }),
        bytes,
        depth: 0,
        is_top,
        purpose,
        allowance: &allowance,
    })
}

/// Fails only at a limit on archives, which ends the whole read at once. Other errors are findings.
fn visit(node: &Node<'_>) -> Result<Findings> {
    // macOS leaves the attributes of `k.cubin` in `._k.cubin`.
    if !node.is_top && names::file_name(&node.path).starts_with("._") {
        return Ok(Findings::default());
    }
    if archive::is_zip(&node.bytes) {
        return visit_zip(node).or_else(|error| match error.kind() {
            ErrorKind::Limit => Err(error),
            _ => Findings::problem(error.within(&node.name.place)),
        });
    }
    let mut findings = Findings::default();
    let (form, mut modules) = findings.read_file(node)?;
    let (stem, stated) = names::stem(&node.path);
    let stem = if stem.is_empty() {
        folder_name(node)
    } else {
        stem
    };
    names::assign(&mut modules, &stem);
    if let Form::Loose = form {
        let stated = stated.or_else(|| names::stem(&node.name.place).1.filter(|_| node.is_top));
        for image in modules.iter().flat_map(|module| &module.images) {
            if let Some(stated) = stated.as_ref().filter(|it| it.contradicts(&image.info)) {
                findings.warnings.push(format!(
                    "{}: the name says {stated}, but the bytes are {}",
                    printable(&node.name.place),
                    image.info
                ));
            }
        }
        findings.loose = modules;
    } else if !modules.is_empty() {
        link_input::attach(&mut modules);
        if let Form::Host(_) = form {
            link_input::attach_packed(&mut modules);
        }
        findings.libraries.push(Library {
            name: node.name.member.clone(),
            size: node.bytes.len() as u64,
            modules,
            form,
        });
    }
    Ok(findings)
}

fn visit_zip(node: &Node<'_>) -> Result<Findings> {
    node.check_depth()?;
    let zip = Zip::open(&node.bytes)?;
    let read = |(index, name): &(usize, String)| match zip.read(*index, node.allowance) {
        Ok(bytes) => visit(&node.child(name, bytes)),
        Err(error) => Findings::problem(error.within(format_args!("{}!{name}", node.name.place))),
    };
    let mut findings = Findings::default();
    findings.merge(zip.files()?.par_iter().map(read).collect::<Result<_>>()?)?;
    Ok(findings)
}

/// What a file such as `saxpy/sm_80.cubin` is named after.
fn folder_name(node: &Node<'_>) -> String {
    let path = std::path::absolute(&node.name.place).unwrap_or_default();
    let stem = names::stem(&path.to_string_lossy()).0;
    let name = names::file_name(&stem);
    if name.is_empty() { "module" } else { name }.to_owned()
}

impl Node<'_> {
    fn child(&self, name: &str, bytes: Blob) -> Self {
        let inside_input = self.is_top && archive::is_zip(&self.bytes);
        let (member, path) = match inside_input {
            true => (name.to_owned(), name.to_owned()),
            false => (
                format!("{}!{name}", self.name.member),
                format!("{}/{name}", names::stem(&self.path).0),
            ),
        };
        let place = format!("{}!{name}", self.name.place);
        Self {
            name: Arc::new(FileName { member, place }),
            path,
            bytes,
            depth: self.depth + 1,
            is_top: false,
            ..*self
        }
    }

    fn check_depth(&self) -> Result<()> {
        if self.depth < MAX_DEPTH {
            return Ok(());
        }
        let message = format!("archives are nested deeper than the limit of {MAX_DEPTH}");
        Err(Error::new(ErrorKind::Limit, message).within(&self.name.place))
    }
}

impl Findings {
    fn problem(error: Error) -> Result<Self> {
        if error.kind() == ErrorKind::Limit {
            return Err(error);
        }
        Ok(Self {
            problems: vec![error],
            ..Self::default()
        })
    }

    fn merge(&mut self, parts: Vec<Self>) -> Result<()> {
        for part in parts {
            self.libraries.extend(part.libraries);
            self.loose.extend(part.loose);
            self.problems.extend(part.problems);
            self.warnings.extend(part.warnings);
        }
        Ok(check_count(self.libraries.len() + self.loose.len())?)
    }

    /// The modules of a file; or of all objects of a static library, which is one library.
    fn read_file(&mut self, node: &Node<'_>) -> Result<(Form, Vec<Module>)> {
        if !archive::is_ar(&node.bytes) {
            let file = file::read(&node.name, &node.bytes, node.is_top, node.purpose);
            self.problems.extend(file.problems);
            self.warnings.extend(file.warnings);
            return Ok((file.form, file.modules));
        }
        node.check_depth()?;
        let (members, result) = archive::ar_members(&node.bytes);
        let read = |(name, bytes): (String, Blob)| {
            let mut findings = Self::default();
            let (_, modules) = findings.read_file(&node.child(&name, bytes))?;
            Ok((findings, modules))
        };
        let (parts, modules): (Vec<_>, Vec<_>) =
            members.into_par_iter().map(read).collect::<Result<_>>()?;
        self.merge(parts)?;
        self.problems
            .extend(result.err().map(|error| error.within(&node.name.place)));
        Ok((
            Form::Host(node.bytes.clone()),
            modules.into_iter().flatten().collect(),
        ))
    }

    fn finish(mut self, name: String, size: u64, bytes: Option<Blob>) -> Result<Contents> {
        let mut loose: BTreeMap<String, Module> = BTreeMap::new();
        for module in self.loose {
            match loose.get_mut(&module.name) {
                Some(first) => first.images.extend(module.images),
                None => _ = loose.insert(module.name.clone(), module),
            }
        }
        if !loose.is_empty() {
            let images = loose.values().flat_map(|module| &module.images);
            self.libraries.push(Library {
                name: names::file_name(name.trim_end_matches(['/', '\\'])).to_owned(),
                size: images.map(|image| image.stored_size).sum(),
                modules: loose.into_values().collect(),
                form: Form::Loose,
            });
        }
        self.libraries.sort_by(|a, b| a.name.cmp(&b.name));

        let images = self.libraries.iter().flat_map(Library::images).count();
        check_count(images).map_err(|error| Error::from(error).within(&name))?;
        match self.problems.as_slice() {
            [] if images == 0 => Err(no_gpu_code("no file in it has GPU code").within(name)),
            [only] if images == 0 && only.kind() != ErrorKind::Damaged => Err(only.clone()),
            _ => Ok(Contents {
                name,
                size,
                libraries: self.libraries,
                problems: self.problems,
                warnings: self.warnings,
                bytes,
            }),
        }
    }
}
