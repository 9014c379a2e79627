//! A committed pack for builds without a compiler, and the record that shows whether it is stale.
//!
//! The record is a text file beside the pack. Each line has a kind, a SHA-256 and a name. Without a
//! compiler there is no way to learn which headers a source includes, so their names come from there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use kernpack_core::tree::output::{self, OutputKind};
use kernpack_core::{Result, pack};
use kernpack_formats::Digest;

use super::{Input, Packer, Summary};

const FIRST_LINE: &str =
    "# What kernpack made the pack of this name from. Commit both, and edit neither.";
/// Stands for the build script's output folder in a name.
const OUT_DIR: &str = "$OUT_DIR";

/// A committed pack, as one run of a build script sees it.
pub(super) struct Fallback<'a> {
    /// A packer whose patterns are expanded.
    pub(super) packer: &'a Packer,
    pub(super) pack: &'a Path,
    pub(super) crate_folder: &'a Path,
    pub(super) out_folder: &'a Path,
}

impl Fallback<'_> {
    pub(super) fn record_path(&self) -> PathBuf {
        let mut path = self.pack.as_os_str().to_owned();
        path.push(".sources");
        path.into()
    }

    /// Replaces the pack with `bytes`, and records what they were made from.
    pub(super) fn renew(&self, bytes: &[u8], summary: &Summary) -> Result<()> {
        // Cargo watches both files, so writing them without need would run the build script for ever.
        if fs::read(self.pack).ok().as_deref() != Some(bytes) {
            output::write(self.pack, pack::OUTPUT_KIND, bytes)?;
        }
        let lines = self.lines(&self.own_headers(summary));
        let record = String::from_iter(
            [FIRST_LINE.to_owned()]
                .iter()
                .chain(&lines)
                .flat_map(|line| [line, "\n"]),
        );
        if self.record().as_ref() == Some(&record) {
            return Ok(());
        }
        let kind = OutputKind {
            name: "the record of a pack's sources",
            matches: &|old| old.starts_with(b"# What kernpack"),
        };
        output::write(&self.record_path(), kind, record.as_bytes())
    }

    /// Why the pack is not what compiling would give, or `None` if it is up to date.
    pub(super) fn why_stale(&self) -> Option<String> {
        let Some(record) = self.record() else {
            let path = self.record_path();
            return Some(format!(
                "{} is missing, which says what it was made from",
                path.display()
            ));
        };
        let then = BTreeSet::from_iter(record.lines().skip(1).map(str::to_owned));
        let now = self.lines(&self.recorded_headers());
        let subjects = |lines: &BTreeSet<String>| {
            BTreeSet::from_iter(lines.iter().map(|line| subject(line).to_owned()))
        };
        let differing = subject(now.symmetric_difference(&then).next()?).to_owned();
        Some(
            match (
                subjects(&then).contains(&differing),
                subjects(&now).contains(&differing),
            ) {
                (false, _) => format!("{differing} is new"),
                (_, false) => format!("{differing} is gone"),
                _ => format!("{differing} has changed"),
            },
        )
    }

    /// The headers that the record names.
    pub(super) fn recorded_headers(&self) -> BTreeSet<PathBuf> {
        let record = self.record().unwrap_or_default();
        let names = record
            .lines()
            .filter(|line| line.starts_with("header "))
            .map(subject);
        let path = |name: &str| match Path::new(name).strip_prefix(OUT_DIR) {
            Ok(generated) => self.out_folder.join(generated),
            Err(_) => self.crate_folder.join(name),
        };
        names.map(path).collect()
    }

    fn record(&self) -> Option<String> {
        fs::read_to_string(self.record_path()).ok()
    }

    /// The headers that belong to the crate. Those of the system and the toolkit differ from one
    /// machine to the next, and the toolkit may well be installed inside the crate's folder.
    fn own_headers(&self, summary: &Summary) -> BTreeSet<PathBuf> {
        let marks = summary
            .dependencies
            .iter()
            .filter(|path| path.ends_with("cuda_runtime.h") || path.ends_with("libcudadevrt.a"));
        let toolkits = Vec::from_iter(marks.filter_map(|path| path.parent()));
        let inputs = self.packer.input_paths(None);
        let is_own = |path: &&PathBuf| {
            (path.starts_with(self.crate_folder) || path.starts_with(self.out_folder))
                && !toolkits.iter().any(|toolkit| path.starts_with(toolkit))
                && !inputs.contains(*path)
        };
        summary
            .dependencies
            .iter()
            .filter(is_own)
            .cloned()
            .collect()
    }

    /// The record's lines, for the files as they are now.
    fn lines(&self, headers: &BTreeSet<PathBuf>) -> BTreeSet<String> {
        let line =
            |kind: &str, name: &str, bytes: &[u8]| format!("{kind} {} {name}", text_digest(bytes));
        let of_file =
            |kind: &str, path: &Path| Some(line(kind, &self.name(path), &fs::read(path).ok()?));
        let is_fallback = |path: &Path| {
            [self.pack, &self.record_path()]
                .iter()
                .any(|own| output::is_same_file(own, path))
        };

        let mut lines = BTreeSet::from([line(
            "settings",
            "a flag, target or other setting",
            self.settings().as_bytes(),
        )]);
        lines
            .extend(fs::read(self.pack).map(|pack| format!("pack {} the pack", Digest::of(&pack))));
        let inputs = self
            .packer
            .input_paths(None)
            .into_iter()
            .filter(|path| !is_fallback(path));
        lines.extend(inputs.filter_map(|path| of_file("input", &path)));
        for input in &self.packer.inputs {
            let name = input.path.to_string_lossy();
            lines.extend(
                input
                    .bytes
                    .as_ref()
                    .map(|bytes| line("input", &name, bytes)),
            );
        }
        lines.extend(headers.iter().filter_map(|path| of_file("header", path)));
        lines
    }

    /// The settings that decide what the pack holds, as text that is the same on every machine.
    fn settings(&self) -> String {
        let packer = self.packer;
        let of_input = |input: &Input| {
            let recipe = &input.recipe;
            let flags = self.portable(&[&recipe.flags[..], &recipe.own_flags].concat().join(" "));
            let arch = recipe.arch.as_ref().map(ToString::to_string);
            let name = self.name(&self.crate_folder.join(&input.path));
            format!(
                "{name} {:?} {:?} {arch:?} {flags}",
                input.module, input.metadata
            )
        };
        let inputs = BTreeSet::from_iter(packer.inputs.iter().map(of_input));
        let compile = &packer.compile;
        let flags = self.portable(
            &[&compile.source_flags[..], &compile.flags]
                .concat()
                .join(" "),
        );
        let arch = compile.arch.as_ref().map(ToString::to_string);
        let gpus = Vec::from_iter(packer.gpus.iter().flatten().map(ToString::to_string));
        format!("{inputs:?} {:?} {arch:?} {gpus:?} {flags}", packer.metadata)
    }

    /// A file's name in the record. Of a file outside the crate, only the last part is the same everywhere.
    fn name(&self, path: &Path) -> String {
        let name = match (
            path.strip_prefix(self.out_folder),
            path.strip_prefix(self.crate_folder),
        ) {
            (Ok(generated), _) => Path::new(OUT_DIR).join(generated),
            (_, Ok(own)) => own.to_owned(),
            _ => path.file_name().unwrap_or_default().into(),
        };
        Vec::from_iter(name.iter().map(|part| part.to_string_lossy())).join("/")
    }

    /// Flags without the folders that differ from one checkout to the next.
    fn portable(&self, flags: &str) -> String {
        let flags = flags.replace(&*self.out_folder.to_string_lossy(), OUT_DIR);
        flags
            .replace(&*self.crate_folder.to_string_lossy(), ".")
            .replace('\\', "/")
    }
}

/// What a line of the record is about.
fn subject(line: &str) -> &str {
    line.splitn(3, ' ').last().unwrap_or_default()
}

/// A digest that stays the same when Git changes a text's line ends.
fn text_digest(bytes: &[u8]) -> Digest {
    let lines = bytes.split(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    Digest::of(&Vec::from_iter(lines).join(&b'\n'))
}
