//! The message for a module in which no image fits.

use std::fmt::Write as _;

use super::{Api, Platform, Reason};
use crate::ImageKind;
use crate::gpus::driver::FIRST_WITH_MINOR_COMPATIBILITY;
use crate::gpus::{DriverVersion, nvidia};

/// What the user can do to get an image for `platform`, given why each image was passed over.
pub fn remedy<'a>(
    reasons: impl Iterator<Item = &'a Reason> + Clone,
    platform: &Platform,
) -> String {
    let cuda = match &platform.api {
        Api::Cuda(cuda) => cuda,
        Api::Optix(_) => return "add OptiX-IR, or PTX for this GPU".to_owned(),
        Api::Hip(gpu) => return format!("rebuild with `--offload-arch={}`", gpu.processor),
        Api::OpenCl(_) => {
            return "add OpenCL C source, or SPIR-V of a version that the device takes".to_owned();
        }
    };
    // No other image would help if the driver does not support the GPU.
    for reason in reasons.clone() {
        match reason {
            Reason::GpuTooNew(first) => {
                return format!("update to {} or later", first.phrase_for(cuda.gpu));
            }
            Reason::GpuTooOld(last) => {
                return format!("use {} or earlier with this GPU", last.phrase_for(cuda.gpu));
            }
            _ => {}
        }
    }

    let has = |wanted: Reason| reasons.clone().any(|reason| *reason == wanted);
    let kernpack_is_too_old = reasons
        .clone()
        .any(|reason| matches!(reason, Reason::TooNew(_)));
    let toolkit_is_too_new = reasons
        .clone()
        .any(|reason| matches!(reason, Reason::ToolkitTooNew(_)));
    let last_driver = nvidia::find(cuda.gpu)
        .and_then(|known| known.last_driver)
        .unwrap_or(DriverVersion::NEWEST);
    let newer_driver = reasons
        .clone()
        .filter_map(Reason::needed_driver)
        .min()
        .filter(|&driver| driver <= last_driver);

    let mut options = Vec::new();
    options.extend(kernpack_is_too_old.then(|| "update kernpack".to_owned()));
    options.extend(has(Reason::JitForced).then(|| "stop forcing JIT".to_owned()));
    options.extend(has(Reason::JitDisabled).then(|| "allow JIT".to_owned()));
    options.extend(
        newer_driver.map(|driver| format!("update to {} or later", driver.phrase_for(cuda.gpu))),
    );
    options.extend(has(Reason::LinkInput).then(|| "link the code with `nvcc -dlink`".to_owned()));
    options.extend(
        has(Reason::OtherKernels).then(|| "pack the Tile IR as a module of its own".to_owned()),
    );
    let gpu = cuda.gpu;
    let is_tile_ir = |reason: &Reason| matches!(reason, Reason::OtherGpus(ImageKind::TILE_IR, _));
    let cannot_run_tiles = gpu < nvidia::FIRST_WITH_TILE_IR && reasons.clone().any(is_tile_ir);
    options.push(match cuda.driver.cuda() {
        _ if cannot_run_tiles => format!(
            "use a GPU of compute capability {} or later, as tile kernels need",
            nvidia::FIRST_WITH_TILE_IR
        ),
        _ if gpu == nvidia::FUTURE => "add PTX, as with `--arch 12.0+PTX`".to_owned(),
        Some(newest) if toolkit_is_too_new && newest.major() < FIRST_WITH_MINOR_COMPATIBILITY => {
            format!("rebuild with `--arch {gpu}` and CUDA {newest} or older")
        }
        Some(newest) if toolkit_is_too_new => {
            format!(
                "rebuild with `--arch {gpu}` and CUDA {} or older",
                newest.major()
            )
        }
        _ if has(Reason::JitForced) => format!("rebuild with `--arch {gpu}+PTX`"),
        _ => format!("rebuild with `--arch {gpu}`"),
    });
    options.join(", or ")
}

/// Lays out a table of images and what happened to each. Every row starts with a line break.
pub fn explain(rows: &[(String, String)]) -> String {
    let width = rows.iter().map(|(image, _)| image.len()).max().unwrap_or(0);
    let next_line = format!("\n  {:width$}   ", "");
    let mut text = String::new();
    for (image, outcome) in rows {
        let outcome = outcome.trim_end().replace('\n', &next_line);
        _ = write!(text, "\n  {image:width$}   {outcome}");
    }
    text
}
