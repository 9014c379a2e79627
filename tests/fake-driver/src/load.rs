//! The driver's verdict on an image.

use crate::arch::{Kind, pick};
use crate::config::Config;
use crate::image::{Entry, Image, Input, Symbols};
use crate::status::{Refusal, Status};

#[derive(Clone)]
pub(crate) struct Verdict {
    /// The log's fields for the image that was tried.
    pub(crate) label: String,
    pub(crate) outcome: Result<Symbols, Refusal>,
}

pub(crate) fn judge(input: &Input, gpu: u32, config: &Config) -> Verdict {
    let Image::Fatbin(entries) = &input.image else {
        return Verdict {
            label: input.label(),
            outcome: load(input, gpu, config),
        };
    };
    let candidates = (entries.iter().enumerate())
        .filter_map(|(position, entry)| Some((position, entry.arch?)))
        .filter(|(_, arch)| arch.kind == Kind::Ptx || !config.force_jit);
    let refused = |status: Status| Verdict {
        label: input.label(),
        outcome: Err(status.into()),
    };
    // One entry is tried, and no other if that fails.
    match pick(candidates, gpu).map(|position| (position, &entries[position])) {
        None => refused(Status::NO_BINARY_FOR_GPU),
        Some((_, Entry { payload: None, .. })) => refused(Status::NOT_SUPPORTED),
        Some((
            position,
            Entry {
                payload: Some(payload),
                ..
            },
        )) => Verdict {
            label: format!("entry={} {}", position + 1, payload.label()),
            outcome: load(payload, gpu, config),
        },
    }
}

fn load(input: &Input, gpu: u32, config: &Config) -> Result<Symbols, Refusal> {
    let target = input.arch().map(|arch| arch.to_string());
    if let Some(&(_, status)) = (config.refuse.iter()).find(|row| Some(&row.0) == target.as_ref()) {
        let log = match input.image {
            Image::Ptx(_) => "ptxas fatal   : refused by KERNPACK_FAKE_REFUSE".to_owned(),
            _ => String::new(),
        };
        return Err(Refusal { status, log });
    }
    let status = match &input.image {
        Image::Cubin(cubin) if !cubin.arch.fits(gpu) => Status::NO_BINARY_FOR_GPU,
        Image::Cubin(cubin) if cubin.is_64 && cubin.toolkit_major <= config.cuda.0 => {
            return Ok(cubin.symbols.clone());
        }
        Image::Cubin(_) | Image::Damaged | Image::Fatbin(_) => Status::INVALID_IMAGE,
        Image::Ptx(_) if config.disable_jit => Status::JIT_COMPILATION_DISABLED,
        Image::Ptx(_) if config.no_jit_library => Status::JIT_COMPILER_NOT_FOUND,
        Image::Ptx(ptx) => return ptx.compile(gpu, config.ptx_isa()),
        Image::Unknown => {
            return Err(Refusal {
                status: Status::INVALID_IMAGE,
                log: "error   : Binary format for key='0', ident='' is not recognized".to_owned(),
            });
        }
    };
    Err(status.into())
}

#[cfg(test)]
pub(crate) mod tests;
