//! A link's command line: what it reads and writes.

mod edit;
mod response;

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use kernpack_core::{Context, Result, error};

pub(super) use edit::LineEdits;

/// How deep response files may name each other. This also ends a cycle.
const MAX_DEPTH: usize = 16;

/// Options whose next word is no input, although it may name a file.
const TAKE_A_VALUE: &[&str] = &[
    "-soname",
    "--soname",
    "-h",
    "-rpath",
    "--rpath",
    "-rpath-link",
    "--rpath-link",
    "-R",
    "--just-symbols",
    "--exclude-libs",
    "-plugin",
    "--plugin",
    "-dynamic-linker",
    "--dynamic-linker",
    "-Map",
    "--Map",
    "-T",
    "-u",
    "--wrap",
    "-wrap",
    "-z",
    "-Xcompiler",
    "-ccbin",
];

/// How the names of the C library's and the compiler's first objects begin.
const START_FILES: [&str; 9] = [
    "crt1.",
    "Scrt1.",
    "rcrt1.",
    "gcrt1.",
    "grcrt1.",
    "Mcrt1.",
    "crti.",
    "crtbegin",
    "clang_rt.crtbegin",
];

/// The program that the line runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum LinkProgram {
    /// GCC, Clang, or something that takes their options.
    #[default]
    Compiler,
    Nvcc,
    /// A linker itself, or `collect2` under GCC's `-wrapper`.
    Linker,
}

impl LinkProgram {
    /// Tells the program from the words before the first option, which may start with `ccache` or `env`.
    fn of(command: &[OsString]) -> Self {
        // `mold -run` starts the command that follows, as `env` does.
        let command = match command {
            [_, flag, rest @ ..] if flag == "-run" || flag == "--run" => rest,
            _ => command,
        };
        let is_no_option = |word: &&OsString| !word.as_bytes().starts_with(b"-");
        let known = |word: &OsString| {
            let name = Path::new(word).file_name()?.to_str()?.rsplit('-').next()?;
            match name {
                "nvcc" => Some(Self::Nvcc),
                "collect2" | "ld" | "ld.bfd" | "ld.gold" | "ld.lld" | "ld.mold" | "mold" => {
                    Some(Self::Linker)
                }
                _ => None,
            }
        };
        let mut before_options = command.iter().take_while(is_no_option);
        before_options.find_map(known).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
struct Word {
    text: Vec<u8>,
    /// It came in `-Wl,` or after `-Xlinker`.
    for_linker: bool,
}

/// A command line with its response files read and its options understood, as far as they matter.
#[derive(Debug, Default)]
pub(super) struct Line {
    program: LinkProgram,
    pub(super) output: PathBuf,
    /// An input that only the first link can read: stdin or a pipe.
    pub(super) stream: Option<PathBuf>,
    words: Vec<Word>,
    /// The first word that came from a response file.
    response_start: Option<usize>,
    /// The words that name each object or static library, and the file that they stand for.
    inputs: Vec<(Range<usize>, PathBuf)>,
    /// The words of `--dependency-file`. The second link must not repeat it, or it would list our copies.
    dropped: Vec<Range<usize>>,
    /// The first of the user's objects or libraries.
    first_input: Option<usize>,
}

impl Line {
    pub(super) fn parse(command: &[OsString], library_path: &[PathBuf]) -> Self {
        let mut line = Self {
            program: LinkProgram::of(command),
            output: "a.out".into(),
            ..Self::default()
        };
        let words = command.iter().map(|word| word.as_bytes().to_vec());
        line.expand(words.collect(), false, 0);
        line.stream = (line.words.iter()).find_map(|word| stream_in(&word.text));
        line.interpret(library_path);
        line
    }

    /// The objects and static libraries, in order. A file may come more than once.
    pub(super) fn linkable_files(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().map(|(_, path)| path.as_path())
    }

    /// Adds words, with the lists in `-Wl,` and its like split, and response files read.
    fn expand(&mut self, words: Vec<Vec<u8>>, for_linker: bool, depth: usize) {
        let nvcc = self.program == LinkProgram::Nvcc && !for_linker;
        let mut words = words.into_iter();
        while let Some(text) = words.next() {
            let mut value = |names: &[&str]| {
                let mut rests = names
                    .iter()
                    .filter_map(|name| text.strip_prefix(name.as_bytes()));
                rests.find_map(|rest| match rest {
                    [] => words.next(),
                    _ => Some(rest.strip_prefix(b"=")?.to_vec()),
                })
            };
            if nvcc && let Some(list) = value(&["-Xlinker", "--linker-options"]) {
                self.expand(commas(&list), true, depth);
            } else if nvcc && let Some(list) = value(&["-optf", "--options-file"]) {
                for file in commas(&list) {
                    self.include(&file, false, depth);
                }
            } else if nvcc
                && let Some((option @ (b"-l" | b"-L"), list)) = text.split_at_checked(2)
                && list.contains(&b',')
            {
                let each = commas(list)
                    .into_iter()
                    .map(|value| [option, &value].concat());
                self.expand(each.collect(), false, depth);
            } else if !for_linker && let Some(word) = value(&["-Xlinker"]) {
                self.expand(vec![word], true, depth);
            } else if !for_linker && let Some(list) = text.strip_prefix(b"-Wl,") {
                self.expand(commas(list), true, depth);
            } else if !text
                .strip_prefix(b"@")
                .is_some_and(|file| self.include(file, for_linker, depth))
            {
                self.words.push(Word { text, for_linker });
            }
        }
    }

    /// Reads a response file, if there is one. A pipe is left unread, since the linker needs its text.
    fn include(&mut self, file: &[u8], for_linker: bool, depth: usize) -> bool {
        let file = Some(path(file)).filter(|file| depth < MAX_DEPTH && file.is_file());
        let Some(text) = file.and_then(|file| fs::read(file).ok()) else {
            return false;
        };
        self.response_start.get_or_insert(self.words.len());
        self.expand(response::split(&text), for_linker, depth + 1);
        true
    }

    /// The value of the option at `index`, if that has one of these names, and the words it takes.
    fn option(&self, index: usize, names: &[&str]) -> Option<(&[u8], Range<usize>)> {
        let text = &self.words[index].text;
        names.iter().find_map(|name| {
            // nvcc has other options that start with `-o` and `-l`.
            let is_other = |value: &[u8]| {
                self.program == LinkProgram::Nvcc
                    && (*name == "-o" || [&b"ib"[..], b"to"].contains(&value))
            };
            match text.strip_prefix(name.as_bytes())? {
                [] => Some((&*self.words.get(index + 1)?.text, index..index + 2)),
                [b'=', value @ ..] if name.len() > 2 || self.program == LinkProgram::Nvcc => {
                    Some((value, index..index + 1))
                }
                value if name.len() == 2 && !is_other(value) => Some((value, index..index + 1)),
                _ => None,
            }
        })
    }

    /// Finds the output, the objects and static libraries, and the options that concern us.
    fn interpret(&mut self, library_path: &[PathBuf]) {
        let (mut folders, mut libraries) = (Vec::new(), Vec::new());
        let (mut only_static, mut pushed) = (false, Vec::new());
        let mut index = 1;
        while index < self.words.len() {
            let mut taken = index..index + 1;
            if let Some((file, words)) = self.option(index, &["--output-file", "--output", "-o"]) {
                self.output = path(file).into();
                taken = words;
            } else if let Some((_, words)) = self.option(index, &["--dependency-file"]) {
                self.dropped.push(words.clone());
                taken = words;
            } else if let Some((folder, words)) = self.option(index, &["--library-path", "-L"]) {
                folders.push(path(folder).to_owned());
                taken = words;
            } else if let Some((name, words)) = self.option(index, &["--library", "-l"]) {
                libraries.push((words.clone(), name.to_vec(), only_static));
                self.first_input.get_or_insert(index);
                taken = words;
            } else {
                let text = &self.words[index].text;
                match str::from_utf8(text).unwrap_or_default() {
                    "-static" | "-Bstatic" | "-dn" | "-non_shared" => only_static = true,
                    "-Bdynamic" | "-dy" | "-call_shared" => only_static = false,
                    // Objects after this are linked only if something needs them, and nothing needs ours.
                    "--start-lib" => _ = self.first_input.get_or_insert(index),
                    "--push-state" => pushed.push(only_static),
                    "--pop-state" => only_static = pushed.pop().unwrap_or(only_static),
                    option if TAKE_A_VALUE.contains(&option) => taken.end += 1,
                    option if option.starts_with('-') && option != "-" => {}
                    _ => self.add_file(index),
                }
            }
            index = taken.end;
        }

        folders.extend_from_slice(library_path);
        for (words, name, only_static) in libraries {
            self.inputs
                .extend(find_library(&folders, &name, only_static).map(|file| (words, file)));
        }
        self.inputs.sort_by_key(|(words, _)| words.start);
    }

    fn add_file(&mut self, index: usize) {
        let file = path(&self.words[index].text);
        if file == Path::new("-") {
            self.stream.get_or_insert(file.to_owned());
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_start_file = START_FILES.iter().any(|start| name.starts_with(start));
        let is_linkable = super::files::is_linkable(file);
        if (is_linkable && !is_start_file) || name.ends_with(".so") || name.contains(".so.") {
            self.first_input.get_or_insert(index);
        }
        if is_linkable {
            self.inputs.push((index..index + 1, file.to_owned()));
        }
    }
}

/// Runs a command line with `start`, such as [`Command::output`].
pub(super) fn run<T>(
    command: &[OsString],
    start: impl FnOnce(&mut Command) -> io::Result<T>,
) -> Result<T> {
    let Some((program, arguments)) = command.split_first() else {
        return Err(error::invalid("no linker is named"));
    };
    let ran = start(Command::new(program).args(arguments));
    ran.within(format_args!("cannot run {}", program.display()))
}

/// The items of a list that has commas between them.
fn commas(list: &[u8]) -> Vec<Vec<u8>> {
    list.split(|&byte| byte == b',').map(Vec::from).collect()
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Stdin or a pipe, if a word names one: as a file, a response file or an option's value.
fn stream_in(word: &[u8]) -> Option<PathBuf> {
    let value = word.splitn(2, |&byte| byte == b'=').nth(1);
    let names = [
        Some(word),
        word.strip_prefix(b"@"),
        word.strip_prefix(b"-T"),
        value,
    ];
    let is_stream = |file: &&Path| {
        ["/dev/stdin", "/dev/fd/0"].map(Path::new).contains(file)
            || (!file.starts_with("/dev/stdout")
                && !file.starts_with("/dev/stderr")
                && fs::metadata(file).is_ok_and(|found| found.file_type().is_fifo()))
    };
    let mut files = names.into_iter().flatten().map(path);
    files.find(is_stream).map(Path::to_owned)
}

/// The static library that `-lNAME` stands for, unless a shared one comes first.
fn find_library(folders: &[PathBuf], name: &[u8], only_static: bool) -> Option<PathBuf> {
    let with_extension = |extension: &[u8]| [b"lib", name, extension].concat();
    let names = match name {
        [b':', exact @ ..] => vec![exact.to_vec()],
        _ if only_static => vec![with_extension(b".a")],
        _ => vec![with_extension(b".so"), with_extension(b".a")],
    };
    let candidates =
        |folder: &PathBuf| Vec::from_iter(names.iter().map(|name| folder.join(path(name))));
    let found = folders
        .iter()
        .flat_map(candidates)
        .find(|file| file.is_file());
    found.filter(|file| super::files::is_linkable(file))
}

#[cfg(test)]
mod tests;
