//! Size, packing time and decoding speed, beside `fatbinary` and solid archives.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kernpack_formats::parallel;
use kernpack_formats::{ImageInfo, ImageKind};
use tempfile::TempDir;

use crate::loose::{self, Module};
use crate::measure::{self, children_cpu, job, job_on, timed};
use crate::{Result, job::lane};

/// The solid archivers would take a quarter of an hour for each GB.
const MAX_SOLID_LEN: u64 = 256 << 20;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// NVIDIA's `fatbinary`.
    #[arg(long, default_value = "fatbinary")]
    fatbinary: PathBuf,
    /// A folder to leave the packs in.
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Files with GPU code.
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
}

/// What packing with one tool gave.
pub(crate) struct Row {
    pub(crate) size: u64,
    /// Seconds on the clock, and of CPU time.
    wall: f64,
    pub(crate) cpu: f64,
    /// In MiB.
    memory: Option<f64>,
}

/// An input's images as files, and the tools that pack them.
pub(crate) struct Bench<'a> {
    fatbinary: &'a Path,
    scratch: TempDir,
    pub(crate) modules: Vec<Module>,
    lanes: BTreeSet<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    println!("| input | tool | bytes | size | pack s | CPU s | peak MiB | decode MB/s |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for input in &options.inputs {
        Bench::new(input, &options.fatbinary)?.print(input, options.keep.as_deref())?;
    }
    Ok(())
}

/// Times `pack`, which writes `out` and returns its peak memory.
fn row(out: &Path, pack: impl FnOnce() -> Result<Option<f64>>) -> Result<Row> {
    let before = children_cpu()?;
    let (memory, wall) = timed(pack)?;
    Ok(Row {
        size: fs::metadata(out)?.len(),
        wall,
        cpu: children_cpu()? - before,
        memory,
    })
}

/// The least of the seconds that five runs take.
fn quickest(run: impl Fn() -> Result<f64>) -> Result<f64> {
    (0..5).try_fold(f64::MAX, |least, _| Ok(least.min(run()?)))
}

fn xz(flags: &[&str], file: &Path) -> Result<()> {
    let mut command = Command::new("xz");
    command.arg("--threads=1").args(flags).arg(file);
    measure::output(command.stdin(Stdio::null())).map(drop)
}

impl<'a> Bench<'a> {
    pub(crate) fn new(input: &Path, fatbinary: &'a Path) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let modules = loose::unpack(input, scratch.path())?;
        let images = modules.iter().flat_map(|module| &module.images);
        Ok(Self {
            fatbinary,
            lanes: images.map(|image| lane(&image.0)).collect(),
            scratch,
            modules,
        })
    }

    /// The path of a scratch file.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn images(&self) -> impl Iterator<Item = &(ImageInfo, PathBuf)> {
        self.modules.iter().flat_map(|module| &module.images)
    }

    /// The bytes of all images.
    pub(crate) fn len(&self) -> u64 {
        self.images().map(|image| image.0.size).sum()
    }

    /// Sizes are given against `fatbinary`'s smallest, or for AMD code against the input.
    fn print(&self, input: &Path, keep: Option<&Path>) -> Result<()> {
        let (name, len) = (input.file_stem().unwrap_or_default().display(), self.len());
        let is_amd = self.images().any(|image| image.0.kind == ImageKind::HSACO);
        // Each tool, with the seconds that decoding each lane from nothing takes in all.
        let mut rows = Vec::new();
        for mode in ["size", "speed"].into_iter().filter(|_| !is_amd) {
            let out = self.path(mode);
            let row = self.fatbinary(mode, &out)?;
            rows.push((
                format!("fatbinary {mode}"),
                row,
                self.decode_lanes("decode-fatbins", &out)?,
            ));
        }
        let baseline = rows
            .first()
            .map_or(fs::metadata(input)?.len(), |(_, row, _)| row.size);
        if len <= MAX_SOLID_LEN {
            // A solid archive is decoded whole for each lane.
            let (solid, lanes) = (self.path("solid"), self.lanes.len() as f64);
            concatenate(self.images().map(|image| &image.1), &solid)?;
            let out = solid.with_extension("zst");
            let packed = row(&out, || job(&[&"zstd", &solid, &out]).map(Some))?;
            let decode = quickest(|| job(&[&"decode-zstd", &out]))?;
            rows.push(("solid zstd".to_owned(), packed, decode * lanes));
            let out = solid.with_extension("xz");
            let packed = row(&out, || xz(&["-9e", "--keep"], &solid).map(|()| None))?;
            let decode = quickest(|| Ok(timed(|| xz(&["--test"], &out))?.1))?;
            rows.push(("solid xz".to_owned(), packed, decode * lanes));
        }
        for level in ["fast", "default", "max"] {
            let out = keep
                .unwrap_or(self.scratch.path())
                .join(format!("{name}.{level}.kpk"));
            let row = self.kernpack(level, &out)?;
            rows.push((
                format!("kernpack {level}"),
                row,
                self.decode_lanes("decode-pack", &out)?,
            ));
        }

        let ratio = |size: u64| size as f64 / baseline as f64;
        println!(
            "| {name} | uncompressed | {len} | {:.3} | | | | |",
            ratio(len)
        );
        for (
            tool,
            Row {
                size,
                wall,
                cpu,
                memory,
            },
            decode,
        ) in rows
        {
            let memory = memory
                .map(|memory| format!("{memory:.0}"))
                .unwrap_or_default();
            let (ratio, speed) = (ratio(size), len as f64 / decode / 1e6);
            println!(
                "| {name} | {tool} | {size} | {ratio:.3} | {wall:.2} | {cpu:.2} | {memory} | {speed:.0} |"
            );
        }
        Ok(())
    }

    /// The seconds that a job of this `kind` takes to decode each lane from nothing, summed.
    pub(crate) fn decode_lanes(&self, kind: &str, file: &Path) -> Result<f64> {
        let decode = |lane: &String| quickest(|| job(&[&kind, &file, lane]));
        self.lanes.iter().map(decode).sum()
    }

    /// `fatbinary` has one thread, so the modules run side by side, as in a parallel build.
    pub(crate) fn fatbinary(&self, mode: &str, out: &Path) -> Result<Row> {
        row(out, || {
            let paths = Vec::from_iter(
                (0..self.modules.len()).map(|index| out.with_extension(index.to_string())),
            );
            parallel::try_map(
                Vec::from_iter(self.modules.iter().zip(&paths)),
                |(module, path)| loose::fatbin(self.fatbinary, mode, &module.images, path),
            )?;
            concatenate(paths.iter(), out).map(|()| None)
        })
    }

    /// Packs with an empty cache.
    pub(crate) fn kernpack(&self, level: &str, out: &Path) -> Result<Row> {
        self.kernpack_with(level, out, tempfile::tempdir()?.path())
    }

    pub(crate) fn kernpack_with(&self, level: &str, out: &Path, cache: &Path) -> Result<Row> {
        let (list, mut lines) = (self.path("list"), String::new());
        for Module { name, images } in &self.modules {
            lines.extend(
                images
                    .iter()
                    .map(|(_, path)| format!("{name}\t{}\n", path.display())),
            );
        }
        fs::write(&list, lines)?;
        row(out, || {
            job_on(false, &[&"pack", &level, &list, &out], Some(cache)).map(Some)
        })
    }
}

fn concatenate<'a>(paths: impl Iterator<Item = &'a PathBuf>, out: &Path) -> Result<()> {
    let mut out = File::create(out)?;
    for path in paths {
        io::copy(&mut File::open(path)?, &mut out)?;
    }
    Ok(())
}
