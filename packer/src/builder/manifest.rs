//! Setting a packer up from a `kernpack.toml`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use kernpack_core::coverage::gpus;
use kernpack_core::manifest::{Manifest, Value, with_slashes};
use kernpack_core::tree::output;
use kernpack_core::{Context, Result, error, machine};
use kernpack_formats::store::Level;

use super::Packer;
use super::input::Input;
use super::pattern::{folders_searched, matching};
use crate::compile::{ArchList, InputArch, flags};

impl Packer {
    /// A packer with the inputs and settings of a `kernpack.toml`. Inputs that are added to it get
    /// the manifest's common flags and metadata too.
    ///
    /// ```
    /// # let images = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/images");
    /// # let folder = tempfile::tempdir()?;
    /// # let manifest = folder.path().join("kernpack.toml");
    /// std::fs::write(&manifest, format!("inputs = '{images}/saxpy.*'\ngpus = 'A100'"))?;
    /// let (_, summary) = kernpack_packer::Packer::from_manifest(manifest)?.to_bytes()?;
    /// assert!(summary.modules().eq(["saxpy"]));
    /// # Ok::<(), kernpack_packer::Error>(())
    /// ```
    pub fn from_manifest(path: impl AsRef<Path>) -> Result<Self> {
        let manifest = Manifest::read(path.as_ref())?;
        let top = &manifest.top;
        let mut packer = Self::new().level(top.parse("level", parse_level)?.unwrap_or_default());
        packer.gpus = top.parse_list("gpus", |list| gpus::parse_served(list, machine::gpus))?;
        packer.compile.arch = top.parse_list("arch", ArchList::parse)?;
        packer.watched.push(manifest.path.clone());

        let mut defaults = with_flags_and_metadata(Input::path(""), top)?;
        defaults.recipe.folder = manifest.folder().to_owned();
        // A pattern at the top does not match the files that a `[[module]]` has taken.
        let mut taken = HashSet::new();
        for module in top.get("module").into_iter().flat_map(Value::items) {
            let mut model = with_flags_and_metadata(defaults.clone(), module)?;
            model.module = module.parse("name", |name| Ok(name.to_owned()))?;
            model.recipe.arch = module.parse_list("arch", InputArch::parse)?;
            let inputs = module.require("inputs")?;
            let paths = packer.expand(&manifest, inputs, &HashSet::new())?;
            if paths.is_empty() {
                return Err(inputs.blame(error::invalid("this module has no input")));
            }
            taken.extend(paths.iter().flat_map(fs::canonicalize));
            packer.add_like(&model, paths);
        }
        if let Some(inputs) = top.get("inputs") {
            let paths = packer.expand(&manifest, inputs, &taken)?;
            packer.add_like(&defaults, paths);
        }
        if packer.inputs.is_empty() {
            let message = "there is nothing to pack: add a line such as `inputs = [\"*.cu\"]`";
            return Err(error::invalid(message).within(manifest.path.display()));
        }
        packer.manifest_defaults = Some(defaults);
        Ok(packer)
    }

    /// The files that `inputs` names or matches, without the matches that are `taken`.
    ///
    /// The folders that have matches are watched from then on, since a new file there may match too.
    fn expand(
        &mut self,
        manifest: &Manifest,
        inputs: &Value,
        taken: &HashSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let own_files = [manifest.output()?, manifest.path.clone()];
        let mut paths = Vec::new();
        for item in inputs.items() {
            let name = with_slashes(item.text()?);
            let path = manifest.folder().join(&name);
            if !name.is_empty() && path.exists() {
                paths.push(path);
                continue;
            }
            let mut matches =
                matching(manifest.folder(), &name).map_err(|error| item.blame(error))?;
            matches.retain(|path| !own_files.iter().any(|own| output::is_same_file(path, own)));
            if name.is_empty() || matches.is_empty() {
                return Err(item.blame(error::invalid(format!("no file matches {name:?}"))));
            }
            self.watched
                .extend(folders_searched(manifest.folder(), &name, &matches));
            matches.retain(|path| fs::canonicalize(path).is_ok_and(|real| !taken.contains(&real)));
            paths.extend(matches);
        }
        Ok(paths)
    }
}

/// Adds the `flags` and `meta` of a table to an input.
fn with_flags_and_metadata(mut input: Input, table: &Value) -> Result<Input> {
    if let Some(meta) = table.get("meta") {
        for (key, _, value) in meta.entries()? {
            input = input.metadata(key, value.text()?);
        }
    }
    if let Some(value) = table.get("flags") {
        // An array has one flag in each string. A single string is split as a shell would split it.
        let own = match value.as_array() {
            Some(_) => value.texts()?,
            None => value.parse_text(|line| {
                shlex::split(line)
                    .ok_or_else(|| error::invalid("a quote in the flags is not closed"))
            })?,
        };
        flags::check_given(&own).map_err(|error| value.blame(error))?;
        input.recipe.flags.extend(own);
    }
    Ok(input)
}

fn parse_level(name: &str) -> Result<Level> {
    name.parse().map_err(error::invalid)
}
