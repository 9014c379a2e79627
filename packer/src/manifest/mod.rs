//! `kernpack.toml`: what goes into a pack, and what its release must pass.

mod schema;
mod source;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use kernpack_formats::gpus::DriverVersion;
use toml::Spanned;

use self::schema::{File, Value};
use self::source::Source;
use crate::check::Policy;
use crate::compile::{Arch, Recipe, flags};
use crate::coverage::gpus;
use crate::{Error, ErrorKind, Input, Level, Packer, Result, output, text};

/// The manifest that commands look for in the current folder.
pub const FILE_NAME: &str = "kernpack.toml";

/// Whether a file is named as a manifest is.
pub fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("toml"))
}

/// A manifest whose keys are all known. Values are judged when they are asked for, so that `check`
/// needs no sources.
pub struct Manifest {
    source: Source,
    file: File,
}

impl Manifest {
    /// Reads and parses a manifest.
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let file = source.parse()?;
        Ok(Self { source, file })
    }

    fn folder(&self) -> &Path {
        let folder = self.source.path.parent().unwrap_or(Path::new(""));
        // What a pattern matches has no `./` either.
        folder.strip_prefix(".").unwrap_or(folder)
    }

    /// The pack that it describes.
    pub fn output(&self) -> Result<PathBuf> {
        let name = self.source.scalar(&self.file.output, |name| match name {
            "" => Err(Error::invalid("the output has no name")),
            _ => Ok(portable(name)),
        })?;
        Ok(self.folder().join(name.as_deref().unwrap_or("kernels.kpk")))
    }

    /// As [`output`](Self::output), and makes its folder, which a fresh checkout lacks.
    pub fn prepare_output(&self) -> Result<PathBuf> {
        let path = self.output()?;
        let made = fs::create_dir_all(output::folder_of(&path));
        made.map_err(|error| output::cannot_write(&path, error))?;
        Ok(path)
    }

    /// A packer with its settings and inputs. `each` may change each input.
    pub fn packer(&self, each: impl Fn(Input) -> Input) -> Result<Packer> {
        // A slip in the policy is better found now than at the release. `native` may lack a GPU here.
        if let Some(error) = self
            .policy()
            .err()
            .filter(|it| it.kind() != ErrorKind::Driver)
        {
            return Err(error);
        }
        let (file, source) = (&self.file, &self.source);
        let mut packer =
            Packer::new().level(source.scalar(&file.level, level)?.unwrap_or_default());
        packer.gpus = source.list(&file.gpus, gpus::parse)?;
        packer.compile.arch = source.list(&file.arch, Arch::parse)?;
        packer.watched.push(source.path.clone());

        let mut common = self.with_metadata(Input::path(""), &file.meta)?;
        common.recipe = Recipe {
            arch: None,
            flags: self.flags(&file.flags)?,
            folder: self.folder().to_owned(),
        };
        let add = |inputs: &mut Vec<Input>, paths: Vec<PathBuf>, model: &Input| {
            inputs.extend(paths.into_iter().map(|path| {
                each(Input {
                    path,
                    ..model.clone()
                })
            }));
        };
        let mut in_modules = HashSet::new();
        for module in &file.modules {
            let mut model = self.with_metadata(common.clone(), &module.meta)?;
            model.module = source.scalar(&module.name, |name| Ok(name.to_owned()))?;
            model.recipe.arch = source.list(&module.arch, Arch::parse)?;
            model.recipe.flags.extend(self.flags(&module.flags)?);
            let paths = self.paths(&module.inputs, &HashSet::new(), &mut packer.watched)?;
            if paths.is_empty() {
                let error = Error::invalid("this module has no input");
                return Err(source.blame(module.inputs.span(), error));
            }
            in_modules.extend(paths.iter().flat_map(fs::canonicalize));
            add(&mut packer.inputs, paths, &model);
        }
        if let Some(inputs) = &file.inputs {
            let paths = self.paths(inputs, &in_modules, &mut packer.watched)?;
            add(&mut packer.inputs, paths, &common);
        }
        packer.common = Some(common);
        if packer.inputs.is_empty() {
            let message = "there is nothing to pack: add a line such as `inputs = [\"*.cu\"]`";
            return Err(Error::invalid(message).within(source.path.display()));
        }
        Ok(packer)
    }

    /// The policy in its `[check]` table.
    pub fn policy(&self) -> Result<Policy> {
        let (check, source) = (&self.file.check, &self.source);
        let only = check.only.iter().flat_map(|only| source.items(only));
        Ok(Policy {
            gpus: source.list(&check.gpus, gpus::parse)?,
            driver: source.scalar(&check.driver, |it| Ok(DriverVersion::parse(it)?))?,
            native: check.native,
            allow_partial: check.allow_partial,
            max_size: source.scalar(&check.max_size, text::parse_size)?,
            only: only
                .map(|it| Ok(source.one(it)?.to_owned()))
                .collect::<Result<_>>()?,
        })
    }

    fn with_metadata(
        &self,
        mut input: Input,
        table: &BTreeMap<String, Spanned<Value>>,
    ) -> Result<Input> {
        for (key, value) in table {
            input = input.metadata(key, self.source.one(value)?);
        }
        Ok(input)
    }

    /// An array has one flag in each string. A single string is split as a shell would split it.
    fn flags(&self, value: &Option<Spanned<Value>>) -> Result<Vec<String>> {
        let Some(value) = value else {
            return Ok(Vec::new());
        };
        let flags = match value.get_ref() {
            Value::Array(items) => {
                let flags = items.iter().map(|it| Ok(self.source.one(it)?.to_owned()));
                Ok(flags.collect::<Result<_>>()?)
            }
            _ => shlex::split(self.source.one(value)?)
                .ok_or_else(|| Error::invalid("a quote in the flags is not closed")),
        };
        let flags = flags.and_then(|it: Vec<String>| {
            flags::check(&it)?;
            flags::check_quoting(&it)?;
            Ok(it)
        });
        flags.map_err(|error| self.source.blame(value.span(), error))
    }

    /// The files that `inputs` names. Patterns leave out those `taken`, and add to `watched` the
    /// folders in which they look.
    fn paths(
        &self,
        inputs: &Spanned<Value>,
        taken: &HashSet<PathBuf>,
        watched: &mut Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let (mut paths, own) = (Vec::new(), [self.output()?, self.source.path.clone()]);
        for item in self.source.items(inputs) {
            let name = portable(self.source.one(item)?);
            let path = self.folder().join(&name);
            if !name.is_empty() && path.exists() {
                paths.push(path);
                continue;
            }
            let blame = |message| self.source.blame(item.span(), Error::invalid(message));
            let folder = glob::Pattern::escape(&self.folder().to_string_lossy());
            let pattern = Path::new(&folder).join(&name);
            let options = glob::MatchOptions {
                // Editors and macOS leave files such as `.#k.cu` and `._k.cu`.
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            let matches = glob::glob_with(&pattern.to_string_lossy(), options);
            let matches = matches.map_err(|error| blame(error.msg.to_owned()))?;
            let matches: Result<Vec<_>, _> = matches.collect();
            let mut matches = matches.map_err(|error| blame(error.to_string()))?;
            matches.retain(|path| !own.iter().any(|own| output::is_same_file(path, own)));
            if name.is_empty() || matches.is_empty() {
                return Err(blame(format!("no file matches {name:?}")));
            }
            watched.extend(matches.iter().map(|it| output::folder_of(it).to_owned()));
            matches.retain(|path| fs::canonicalize(path).is_ok_and(|it| !taken.contains(&it)));
            paths.extend(matches);
        }
        Ok(paths)
    }
}

/// A manifest that was written on Windows works elsewhere.
fn portable(path: &str) -> String {
    path.replace('\\', "/")
}

fn level(name: &str) -> Result<Level> {
    match name.to_ascii_lowercase().as_str() {
        "none" => Ok(Level::None),
        "fast" => Ok(Level::Fast),
        "default" => Ok(Level::Default),
        "max" => Ok(Level::Max),
        _ => Err(Error::invalid(format!(
            "unknown level {name:?}: the levels are none, fast, default and max"
        ))),
    }
}
