use kernpack::{Device, Driver};
use kernpack_formats::gpus::{DriverVersion, Gpu};
use kernpack_packer::Result;
use kernpack_packer::machine::{self, JitCache};
use kernpack_packer::text::size;
use serde_json::{Value, json};

use crate::json;
use crate::table::Table;
use crate::terminal::{Status, Terminal};

/// Show this machine's NVIDIA driver, its GPUs, and the state of JIT and its cache
#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there is no GPU.

Example:
  kernpack devices --json")]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        let driver = Driver::get().ok();
        let (devices, error) = match machine::devices() {
            Ok(devices) => (devices, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        let jit = devices
            .first()
            .map(|device| (jit_state(device), JitCache::find()));
        if self.json {
            out.json(json::join(
                to_json(driver, &devices, jit.as_ref()),
                json!({"error": error}),
            ));
        } else {
            print(driver, &devices, jit.as_ref(), out);
            error.iter().for_each(|error| out.line(error));
        }
        Ok(Status::of(error.is_none()))
    }
}

/// A word for scripts and a phrase for people.
type JitState = (&'static str, String);

fn jit_state(device: &Device) -> JitState {
    if device.platform().disables_jit() {
        return ("disabled", "disabled by CUDA_DISABLE_PTX_JIT".to_owned());
    }
    match machine::probe_jit(device) {
        Err(error) => ("broken", format!("does not work: {error}")),
        Ok(()) if device.platform().forces_jit() => (
            "forced",
            "forced by CUDA_FORCE_PTX_JIT, so cubins are ignored".to_owned(),
        ),
        Ok(()) => ("works", "works".to_owned()),
    }
}

fn print(
    driver: Option<&Driver>,
    devices: &[Device],
    jit: Option<&(JitState, JitCache)>,
    out: &mut Terminal,
) {
    let Some(driver) = driver else { return };
    let version = DriverVersion::of_cuda(driver.version());
    let ptx = version.newest_ptx().map(|ptx| format!(", PTX up to {ptx}"));
    let mut table = Table::new(&[]);
    let mut row =
        |name: &str, value: String| table.row([name.to_owned(), value.replace('\n', " ")]);
    row(
        "driver",
        format!(
            "{version}{}, from {}",
            ptx.unwrap_or_default(),
            driver.path().display()
        ),
    );
    for device in devices {
        let gpu = Gpu::Nvidia(device.compute_capability());
        row(
            &format!("GPU {}", device.ordinal()),
            format!("{}, {gpu}", device.name()),
        );
    }
    if let Some(((_, state), cache)) = jit {
        row("JIT", state.clone());
        let lost = "so PTX is compiled at every start";
        row(
            "JIT cache",
            match &cache.path {
                _ if cache.disabled => format!("disabled by CUDA_CACHE_DISABLE, {lost}"),
                None => format!("none, as there is no home folder, {lost}"),
                Some(path) if !cache.writable => {
                    format!("{} is not writable, {lost}", path.display())
                }
                Some(path) => format!("{}, {}", path.display(), size(cache.size)),
            },
        );
    }
    out.line(table);
}

fn to_json(
    driver: Option<&Driver>,
    devices: &[Device],
    jit: Option<&(JitState, JitCache)>,
) -> Value {
    let driver = driver.map(|driver| {
        let version = DriverVersion::of_cuda(driver.version());
        json!({
            "version": driver.version().to_string(),
            "newest_ptx": version.newest_ptx().map(|ptx| ptx.to_string()),
            "path": driver.path().to_string_lossy(),
        })
    });
    let gpus = devices.iter().map(json::device);
    let jit = jit.map(|((state, text), cache)| {
        let cache = json!({
            "path": cache.path.as_ref().map(|path| path.to_string_lossy()),
            "disabled": cache.disabled,
            "writable": cache.writable,
            "size": cache.size,
        });
        json!({"state": state, "text": text, "cache": cache})
    });
    json!({"driver": driver, "gpus": gpus.collect::<Value>(), "jit": jit})
}
