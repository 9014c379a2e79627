use std::path::PathBuf;

use kernpack::{Driver, ImageKind};
use kernpack_formats::gpus::DriverVersion;
use kernpack_packer::Result;
use kernpack_packer::check::{Check, Judged, Policy, check};
use kernpack_packer::coverage::{Coverage, Extent, gpus};
use kernpack_packer::input::Purpose;
use kernpack_packer::manifest::{self, Manifest};
use kernpack_packer::text::{self, count, printable, size, some_of};
use serde_json::{Value, json};

use crate::table::Table;
use crate::terminal::{Status, Terminal};
use crate::{json, options};

/// Show which GPUs and drivers a file runs on, and fail if that is not enough
#[derive(clap::Args)]
#[command(after_help = "Exits 1 on a miss. With no policy it only reports.

Example:
  kernpack check dist/mylib.whl --gpus 'T4 A100 H100 future' --driver 535 --max-size 100MB")]
pub(crate) struct Args {
    /// The file or folder; or a manifest, for its pack and policy [default: kernpack.toml]
    file: Option<PathBuf>,
    /// Require these GPUs
    #[arg(long, value_name = "LIST", alias = "gpu")]
    gpus: Vec<String>,
    /// Require this driver, as 12.4 or 550 [default: the newest for each GPU]
    #[arg(long, value_name = "VERSION", value_parser = options::driver)]
    driver: Option<DriverVersion>,
    /// Do not count JIT
    #[arg(long)]
    native: bool,
    /// Accept a GPU that only some modules of a library run on
    #[arg(long)]
    allow_partial: bool,
    /// Require that the file is no larger, as 100MB or 1GiB
    #[arg(long, value_name = "SIZE", value_parser = text::parse_size)]
    max_size: Option<u64>,
    /// Judge only the libraries whose path or name matches
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let of_manifest = |it: Manifest| -> Result<_> { Ok((it.output()?, it.policy()?)) };
        let (file, stated) = match self.file {
            Some(path) if manifest::is_manifest(&path) => of_manifest(Manifest::read(&path)?)?,
            Some(path) => (path, Policy::default()),
            None => of_manifest(options::manifest_here("a file")?)?,
        };
        // This machine's GPUs come with this machine's driver.
        let is_here = matches!(&self.gpus[..], [only] if only.eq_ignore_ascii_case("native"));
        let driver_here = is_here.then(Driver::get).and_then(Result::ok);
        let driver_here = driver_here.map(|it| DriverVersion::of_cuda(it.version()));
        let policy = Policy {
            gpus: options::gpu_list(&self.gpus, gpus::parse, out)?.or(stated.gpus),
            driver: self.driver.or(stated.driver).or(driver_here),
            native: self.native || stated.native,
            allow_partial: self.allow_partial || stated.allow_partial,
            max_size: self.max_size.or(stated.max_size),
            only: if self.only.is_empty() {
                stated.only
            } else {
                self.only
            },
        };
        let contents = options::read(&file, Purpose::Report, out)?.only(&policy.only)?;
        let result = check(&contents, &policy);
        let passed = result.misses.is_empty() && contents.problems.is_empty();
        if self.json {
            let whole = json!({"passed": passed, "size": contents.size});
            out.json(json::join(whole, to_json(&result)));
            return Ok(Status::of(passed));
        }
        for judged in &result.libraries {
            print(judged, policy.gpus.is_some(), out);
        }
        for miss in &result.misses {
            out.line(format_args!("miss: {}", miss.message));
        }
        if !contents.problems.is_empty() {
            out.line("check failed: the input could not be read whole");
        } else if policy.demands_something() {
            out.line(if passed {
                "check passed"
            } else {
                "check failed"
            });
        }
        Ok(Status::of(passed))
    }
}

fn print(judged: &Judged<'_>, gpus_were_named: bool, out: &mut Terminal) {
    let Judged {
        library,
        gpus: rows,
        floor,
    } = judged;
    let (name, modules) = (
        printable(&library.name),
        count(library.modules.len(), "module"),
    );
    let heading = format!("{name} ({}, {modules})", size(library.size));
    if rows.is_empty() {
        let whom = if gpus_were_named {
            "these GPUs"
        } else {
            "a GPU"
        };
        return out.line(format_args!(
            "{heading}: not judged, as it has no code that {whom} could load\n"
        ));
    }
    let has_drivers = rows.iter().any(|row| row.platform.cuda().is_some());
    let headings = [
        "GPU",
        "such as",
        "gets",
        "from",
        "coverage",
        "lowest driver",
    ];
    let mut table = Table::new(&headings[..5 + usize::from(has_drivers)]).indented();
    let is_bare = |row: &Coverage<'_>| {
        let is_nvidia = row.platform.cuda().is_some();
        !gpus_were_named && is_nvidia && row.extent() == Extent::None
    };
    for run in rows.chunk_by(|a, b| is_bare(a) && is_bare(b)) {
        let (row, names) = (&run[0], run.iter().map(|row| row.gpu.clone()));
        let mut driver = row
            .floor()
            .map(|floor| floor.to_string())
            .unwrap_or_default();
        if let Some(native) = row.native_floor() {
            driver += &format!("; JIT before {}", native.driver);
        }
        let cells = [
            gpus::ranges(&names.collect::<Vec<_>>()),
            if run.len() == 1 {
                row.gpu.products()
            } else {
                ""
            }
            .to_owned(),
            row.gets().to_owned(),
            some_of(row.images().iter().map(|image| match image.kind {
                ImageKind::CUBIN | ImageKind::HSACO => image.target.to_string(),
                _ => image.to_string(),
            })),
            extent(row),
            driver,
        ];
        table.row(cells.into_iter().take(5 + usize::from(has_drivers)));
    }
    out.line(format_args!("{heading}\n{table}"));
    print_missing(rows, out);
    if let Some(floor) = floor {
        out.line(format_args!("  lowest driver: {floor}"));
    }
    out.line("");
}

/// `full`, `none` or `partial, 170 of 179`.
pub(crate) fn extent(row: &Coverage<'_>) -> String {
    match row.extent() {
        Extent::Partial => format!("partial, {} of {}", row.served().count(), row.total()),
        other => other.name().to_owned(),
    }
}

/// Names the missing modules, once for all GPUs that miss the same ones.
fn print_missing(rows: &[Coverage<'_>], out: &mut Terminal) {
    let mut groups: Vec<(Vec<&str>, Vec<_>)> = Vec::new();
    for row in rows.iter().filter(|row| row.extent() == Extent::Partial) {
        let missing: Vec<&str> = row
            .missing
            .iter()
            .map(|it| it.module.name.as_str())
            .collect();
        match groups.iter_mut().find(|group| group.0 == missing) {
            Some(group) => group.1.push(row.gpu.clone()),
            None => groups.push((missing, vec![row.gpu.clone()])),
        }
    }
    for (missing, gpus) in groups {
        out.line(format_args!(
            "  missing on {}: {}",
            gpus::ranges(&gpus),
            some_of(missing)
        ));
    }
}

fn to_json(result: &Check<'_>) -> Value {
    let libraries = result.libraries.iter().map(|judged| {
        json!({
            "library": judged.library.name,
            "size": judged.library.size,
            "lowest_driver": json::floor(judged.floor),
            "gpus": judged.gpus.iter().map(json::coverage).collect::<Value>(),
        })
    });
    let misses = result.misses.iter().map(|miss| {
        let gpu = miss.gpu.as_ref().map(ToString::to_string);
        json!({"library": miss.library, "gpu": gpu, "message": miss.message})
    });
    json!({"misses": misses.collect::<Value>(), "libraries": libraries.collect::<Value>()})
}
