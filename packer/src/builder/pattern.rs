//! Inputs that are named by a pattern, such as `src/*.cu`.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use kernpack_core::manifest::with_slashes;
use kernpack_core::tree::output;
use kernpack_core::{Context, ErrorKind, Result, error};

use super::{Input, Packer};

impl Packer {
    /// This packer with an input for each file that its [patterns](Input::glob) match.
    pub(super) fn with_patterns_expanded(&self) -> Result<Self> {
        let (patterns, inputs): (Vec<_>, Vec<_>) =
            (self.inputs.iter().cloned()).partition(|input| input.is_pattern);
        let on_disk = inputs.iter().filter(|input| input.bytes.is_none());
        let mut taken: HashSet<_> = on_disk
            .flat_map(|input| fs::canonicalize(&input.path))
            .collect();
        let mut packer = Self {
            inputs,
            ..self.clone()
        };
        for model in patterns {
            let pattern = with_slashes(&model.path.to_string_lossy());
            let mut paths = matching(Path::new(""), &pattern).within(&pattern)?;
            if paths.is_empty() {
                return Err(error::invalid(format!("no file matches {pattern:?}")));
            }
            packer
                .watched
                .extend(folders_searched(Path::new(""), &pattern, &paths));
            paths.retain(|path| fs::canonicalize(path).is_ok_and(|real| taken.insert(real)));
            packer.add_like(&model, paths);
        }
        Ok(packer)
    }

    /// Adds an input for each path, with the settings of `model`.
    pub(super) fn add_like(&mut self, model: &Input, paths: Vec<PathBuf>) {
        self.inputs.extend(paths.into_iter().map(|path| Input {
            path,
            is_pattern: false,
            ..model.clone()
        }));
    }
}

/// The folders in which a new file may match a pattern: those from its fixed start down to each match.
pub(super) fn folders_searched(
    folder: &Path,
    pattern: &str,
    matches: &[PathBuf],
) -> BTreeSet<PathBuf> {
    let parts = Path::new(pattern).iter();
    let fixed = parts.take_while(|part| !part.to_string_lossy().contains(['*', '?', '[']));
    let start = folder.join(PathBuf::from_iter(fixed));
    let mut folders = BTreeSet::new();
    for path in matches {
        let between = path
            .ancestors()
            .take_while(|path| path.starts_with(&start) && *path != start);
        folders.extend(
            between
                .chain([&**path])
                .map(|path| output::folder_of(path).to_owned()),
        );
    }
    folders
}

/// The paths that match a pattern which is relative to `folder`.
pub(super) fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions {
        // Editors and macOS leave files such as `.#k.cu` and `._k.cu`.
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|cause| {
        // The full message has a position, which counts the folder that the user did not write.
        let message = cause.msg;
        error::from_cause(ErrorKind::InvalidArgument, cause).reword(|_| message.to_owned())
    })?;
    matches
        .map(|path| path.map_err(|cause| error::from_cause(ErrorKind::InvalidArgument, cause)))
        .collect()
}
