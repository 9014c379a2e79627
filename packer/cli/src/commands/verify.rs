use std::path::PathBuf;

use kernpack::Device;
use kernpack_packer::input::{self, Module, Purpose};
use kernpack_packer::text::{count, printable};
use kernpack_packer::verify::{self, Load};
use kernpack_packer::{Error, ErrorKind, Result, machine};
use serde_json::{Value, json};

use crate::json;
use crate::terminal::{Status, Terminal, progress_bar};

/// Decode every image and check it for damage
#[derive(clap::Args)]
#[command(after_help = "Exits 1 on damage, or if a module does not load.

Example:
  kernpack verify kernels.kpk --load")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// Also load every module on each GPU here, and look up its kernels
    #[arg(long)]
    load: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

type Loads<'a> = Vec<(Device, Vec<(&'a Module, Load)>)>;

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let contents = input::read(&self.file, Purpose::Images)?;
        out.warnings(&contents.warnings);
        let problems = verify::damage(&contents, progress_bar("decoding"));
        let mut loads = Loads::new();
        if self.load && problems.is_empty() {
            for device in machine::devices()? {
                let modules = verify::load(&contents, &device)?;
                loads.push((device, modules));
            }
        }
        let is_failure = |load: &(&Module, Load)| matches!(load.1, Load::Failed(_));
        let loaded = loads
            .iter()
            .all(|(_, all)| !all.is_empty() && !all.iter().any(is_failure));

        let images = contents.images().count();
        if self.json {
            out.json(json!({
                "passed": problems.is_empty() && loaded,
                "image_count": images,
                "problems": problems.iter().map(Error::to_string).collect::<Value>(),
                "gpus": loads.iter().map(|(device, all)| to_json(device, all)).collect::<Value>(),
            }));
        } else if problems.is_empty() {
            let (modules, images) = (
                count(contents.modules().count(), "module"),
                count(images, "image"),
            );
            out.line(format_args!(
                "{}: {modules}, {images}, no damage",
                contents.name
            ));
            loads
                .iter()
                .for_each(|(device, all)| print(device, all, out));
        }
        problems.iter().for_each(|problem| out.error(problem));
        Ok(
            match problems.iter().all(|it| it.kind() == ErrorKind::Damaged) {
                true => Status::of(problems.is_empty() && loaded),
                false => Status::Failed,
            },
        )
    }
}

fn print(device: &Device, loads: &[(&Module, Load)], out: &mut Terminal) {
    out.line(device);
    for (module, load) in loads {
        let name = printable(&module.name);
        match load {
            Load::Loaded { origin, kernels } => {
                let origin = origin.to_string().replace('\n', "\n  ");
                out.line(format_args!(
                    "  {name}: {} from {origin}",
                    count(*kernels, "kernel")
                ));
            }
            Load::NeedsLinking => {
                out.line(format_args!("  {name}: not tried, as it needs linking"))
            }
            Load::Failed(error) => out.error(error),
        }
    }
    if loads.is_empty() {
        out.error("no module has code that this GPU could load");
    }
}

fn to_json(device: &Device, loads: &[(&Module, Load)]) -> Value {
    let modules = loads.iter().map(|(module, load)| match load {
        Load::Loaded { origin, kernels } => json!({
            "module": module.name,
            "result": "loaded",
            "kind": origin.image().kind().to_string(),
            "target": origin.image().target().to_string(),
            "kernel_count": kernels,
        }),
        Load::NeedsLinking => json!({"module": module.name, "result": "needs_linking"}),
        Load::Failed(error) => {
            json!({"module": module.name, "result": "failed", "error": error.to_string()})
        }
    });
    json::join(
        json::device(device),
        json!({"modules": modules.collect::<Value>()}),
    )
}
