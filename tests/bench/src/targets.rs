//! The figures for which kernpack has a target, each beside NVIDIA's size mode.

use std::fs;
use std::path::{Path, PathBuf};

use kernpack_formats::elf::Elf;

use crate::compare::{Bench, Row};
use crate::load::{Contest, Phase, Pick};
use crate::{Result, measure};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// NVIDIA's `fatbinary`.
    #[arg(long, default_value = "fatbinary")]
    fatbinary: PathBuf,
    /// The folder that `tests/bench/inputs` has filled.
    inputs: PathBuf,
    /// Which figures to measure.
    #[arg(required = true)]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Load times, which need a GPU. From linalg and vision.
    Loads,
    /// Decoding and packing. From bitsandbytes and nvjpeg.
    Speed,
    /// From bitsandbytes, nvjpeg, curand and cusparse.
    Sizes,
    /// Packing with a cache. From linalg.
    Again,
    /// From torch.
    Memory,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    println!("| | size mode | kernpack | ratio | target |");
    println!("|---|--:|--:|--:|--:|");
    options.parts.iter().try_for_each(|part| match part {
        Part::Loads => options.loads(),
        Part::Speed => options.speed(),
        Part::Sizes => options.sizes(),
        Part::Again => options.again(),
        Part::Memory => options.memory(),
    })
}

fn print(what: &str, theirs: f64, ours: f64, target: &str) {
    println!(
        "| {what} | {theirs:.2} | {ours:.2} | {:.3} | {target} |",
        ours / theirs
    );
}

impl Options {
    fn bench(&self, name: &str) -> Result<Bench<'_>> {
        Bench::new(&self.inputs.join(format!("{name}.bin")), &self.fatbinary)
    }

    fn loads(&self) -> Result<()> {
        /// The times of one process vary by a fifth.
        const RUNS: usize = 11;
        let packed = |name: &str| {
            let pack = self.inputs.join(format!("{name}.default.kpk"));
            self.bench(name)?.kernpack("default", &pack).map(|_| pack)
        };
        let (linalg, vision) = (packed("linalg")?, packed("vision")?);
        for (what, pack, pick, has_two_cores, target) in [
            (
                "linalg's largest module",
                &linalg,
                Pick::Largest,
                false,
                "0.85",
            ),
            ("the same on two cores", &linalg, Pick::Largest, true, "1.1"),
            (
                "vision's largest module",
                &vision,
                Pick::Largest,
                false,
                "1.3",
            ),
            ("linalg's median module", &linalg, Pick::Median, false, "8"),
        ] {
            let contest = Contest::new(pack, pick, &self.fatbinary)?;
            let times = contest.time(&[&contest.fatbin, pack], Phase::Live, RUNS, has_two_cores)?;
            print(&format!("loading {what}, ms"), times[0], times[1], target);
        }
        Ok(())
    }

    fn speed(&self) -> Result<()> {
        for name in ["bitsandbytes", "nvjpeg"] {
            let bench = self.bench(name)?;
            let (fatbins, pack) = (bench.path("size"), bench.path("kpk"));
            let theirs = bench.fatbinary("size", &fatbins)?;
            let ours = bench.kernpack("default", &pack)?;
            let speed = |kind, file: &Path| {
                Result::Ok(bench.len() as f64 / bench.decode_lanes(kind, file)? / 1e6)
            };
            let speeds = (
                speed("decode-fatbins", &fatbins)?,
                speed("decode-pack", &pack)?,
            );
            print(
                &format!("decoding {name} on one thread, MB/s"),
                speeds.0,
                speeds.1,
                "0.8 or more",
            );
            print(
                &format!("packing {name}, CPU s"),
                theirs.cpu,
                ours.cpu,
                "0.18",
            );
        }
        Ok(())
    }

    fn sizes(&self) -> Result<()> {
        const LEVELS: [(&str, &str); 3] = [("fast", "0.75"), ("default", "0.31"), ("max", "0.22")];
        // For each input, size mode and then the levels.
        let mut inputs = Vec::new();
        for name in ["bitsandbytes", "nvjpeg", "curand", "cusparse"] {
            let bench = self.bench(name)?;
            let mut rows = vec![bench.fatbinary("size", &bench.path("size"))?];
            for (level, _) in LEVELS {
                rows.push(bench.kernpack(level, &bench.path("kpk"))?);
            }
            let ratios = rows[1..]
                .iter()
                .map(|row| row.size as f64 / rows[0].size as f64);
            eprintln!("{name}: {:.3?}", Vec::from_iter(ratios));
            inputs.push(rows);
        }
        let mean = |tool: usize, value: fn(&Row) -> f64| {
            let product: f64 = inputs.iter().map(|rows| value(&rows[tool])).product();
            product.powf(1.0 / inputs.len() as f64)
        };
        for (tool, (level, target)) in (1..).zip(LEVELS) {
            let [theirs, ours] = [0, tool].map(|tool| mean(tool, |row| row.size as f64 / 1e6));
            print(
                &format!("size at `{level}`, mean of four, MB"),
                theirs,
                ours,
                target,
            );
        }
        let [theirs, ours] = [0, 1].map(|tool| mean(tool, |row| row.cpu));
        print(
            "packing at `fast`, mean of four, CPU s",
            theirs,
            ours,
            "0.06",
        );
        Ok(())
    }

    /// Changes every tenth module in turn, and packs again after each change.
    fn again(&self) -> Result<()> {
        let bench = self.bench("linalg")?;
        let (cache, pack) = (bench.path("cache"), bench.path("kpk"));
        let first = bench.kernpack_with("default", &pack, &cache)?.cpu;
        let mut later = Vec::new();
        for module in bench.modules.iter().skip(5).step_by(10) {
            module
                .images
                .iter()
                .try_for_each(|(_, path)| change_code(path))?;
            later.push(bench.kernpack_with("default", &pack, &cache)?.cpu);
        }
        let mean = later.iter().sum::<f64>() / later.len() as f64;
        let (what, ratio) = (
            "packing linalg again after a change to one module",
            mean / first,
        );
        println!("| {what}, CPU s | | {mean:.2} | {ratio:.3} of the first time | 0.15 |");
        Ok(())
    }

    fn memory(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let [list, pack, cache] = ["list", "kpk", "cache"].map(|name| scratch.path().join(name));
        fs::write(
            &list,
            format!("\t{}\n", self.inputs.join("torch.bin").display()),
        )?;
        let peak = measure::job_on(true, &[&"pack", &"default", &list, &pack], Some(&cache))?;
        let gigabytes = peak * f64::from(1 << 20) / 1e9;
        println!(
            "| peak memory, packing `libtorch_cuda.so` on two cores, GB | | {gigabytes:.2} | | 1.5 GB |"
        );
        Ok(())
    }
}

/// Changes a register in the first instruction of a cubin. The result is only ever packed.
fn change_code(path: &Path) -> Result<()> {
    let mut file = fs::read(path)?;
    let sections = Elf::parse(&file)
        .map(|elf| elf.sections)
        .unwrap_or_default();
    if let Some(code) = sections
        .iter()
        .find(|section| section.name.starts_with(b".text."))
    {
        let destination = code.bytes.as_ptr().addr() - file.as_ptr().addr() + 2;
        file[destination] ^= 1;
    }
    Ok(fs::write(path, file)?)
}
