//! The line of the second link.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Line, LinkProgram, response};

impl Line {
    /// The same link with `edits`. A line that had a response file gets one, at `response_file`.
    pub(in crate::link) fn edited(
        &self,
        edits: &LineEdits,
        response_file: &Path,
    ) -> io::Result<Vec<OsString>> {
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let (mut out, mut response_start) = (Vec::new(), None);
        let push = |out: &mut Vec<Vec<u8>>, text: Vec<u8>, for_linker: bool| {
            if for_linker && self.program != LinkProgram::Linker {
                out.push(b"-Xlinker".to_vec());
            }
            out.push(text);
        };
        let copies: BTreeMap<_, _> = (self.inputs.iter())
            .filter_map(|(words, file)| Some((words.start, (words.end, edits.copies.get(file)?))))
            .collect();
        let mut index = 0;
        while let Some(word) = self.words.get(index) {
            if self.response_start.is_some_and(|start| start <= index) {
                response_start.get_or_insert(out.len());
            }
            // Our objects go before every library, since the linker skips a library that nothing needs yet.
            if self.first_input == Some(index) {
                for object in &edits.objects {
                    push(&mut out, bytes(object), word.for_linker);
                }
            }
            index = if let Some(words) = self.dropped.iter().find(|words| words.start == index) {
                words.end
            } else if let Some(&(end, copy)) = copies.get(&index) {
                push(&mut out, bytes(copy), word.for_linker);
                end
            } else {
                push(&mut out, word.text.clone(), word.for_linker);
                index + 1
            };
        }
        // Loading the runtime takes this library where glibc is older than 2.34.
        out.push(b"-ldl".to_vec());

        if let Some(start) = response_start {
            fs::write(response_file, response::join(&out.split_off(start)))?;
            match self.program {
                LinkProgram::Nvcc => out.extend([b"--options-file".to_vec(), bytes(response_file)]),
                _ => out.push([b"@", &*bytes(response_file)].concat()),
            }
        }
        Ok(out.into_iter().map(OsString::from_vec).collect())
    }
}

/// How the second link differs from the user's.
pub(in crate::link) struct LineEdits {
    /// What to link in place of some inputs.
    pub(in crate::link) copies: BTreeMap<PathBuf, PathBuf>,
    pub(in crate::link) objects: Vec<PathBuf>,
}
