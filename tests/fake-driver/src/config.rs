//! The settings, which the crate's documentation lists.

use std::path::PathBuf;

use crate::status::Status;

/// Major and minor.
pub(crate) type Version = (u32, u32);

pub(crate) fn parse_version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

#[derive(Clone)]
pub(crate) struct Gpu {
    /// 86 for compute capability 8.6.
    pub(crate) sm: u32,
    pub(crate) name: String,
}

pub(crate) struct Config {
    pub(crate) gpus: Vec<Gpu>,
    pub(crate) cuda: Version,
    pub(crate) stub: bool,
    pub(crate) init: Status,
    pub(crate) no_jit_library: bool,
    pub(crate) force_jit: bool,
    pub(crate) disable_jit: bool,
    /// Targets as the log spells them.
    pub(crate) refuse: Vec<(String, Status)>,
    pub(crate) log: Option<PathBuf>,
}

impl Config {
    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let on = |name| variable(name).map(|value| value == "1");
        let either = |long, short| on(long).or(on(short)).unwrap_or(false);
        let cuda = if cfg!(feature = "old") {
            "10.2"
        } else {
            "13.0"
        };

        let mut gpus = setting(&variable, "KERNPACK_FAKE_GPUS", "9.0", |v| list(v, gpu));
        if let Some(visible) = variable("CUDA_VISIBLE_DEVICES") {
            gpus = visible
                .split(',')
                .map_while(|index| gpus.get(index.parse::<usize>().ok()?).cloned())
                .collect();
        }
        Self {
            gpus,
            cuda: setting(&variable, "KERNPACK_FAKE_CUDA", cuda, parse_version),
            stub: setting(&variable, "KERNPACK_FAKE_STUB", "0", switch),
            init: setting(&variable, "KERNPACK_FAKE_INIT", "0", status),
            no_jit_library: setting(&variable, "KERNPACK_FAKE_NO_JIT", "0", switch),
            force_jit: either("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"),
            disable_jit: either("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"),
            refuse: setting(&variable, "KERNPACK_FAKE_REFUSE", "", |v| list(v, refusal)),
            log: variable("KERNPACK_FAKE_LOG").map(PathBuf::from),
        }
    }

    /// The newest PTX ISA that this driver knows.
    pub(crate) fn ptx_isa(&self) -> Version {
        match self.cuda {
            (..=7, _) => (4, 3),
            (8, _) => (5, 0),
            (9, minor) => (6, minor),
            (10, minor) => (6, minor + 3),
            (11, minor) => (7, minor),
            (12, minor @ ..=5) => (8, minor),
            (12, minor) => (8, minor - 1),
            (major, minor) => (major - 4, minor),
        }
    }
}

fn setting<T>(
    variable: impl Fn(&str) -> Option<String>,
    name: &str,
    default: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> T {
    let value = variable(name).unwrap_or_else(|| default.to_owned());
    parse(&value).unwrap_or_else(|| panic!("fake driver: {name}={value} is malformed"))
}

fn list<T>(text: &str, item: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split_terminator(',').map(item).collect()
}

fn switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then_some(text == "1")
}

fn status(text: &str) -> Option<Status> {
    text.parse().ok().map(Status)
}

fn gpu(text: &str) -> Option<Gpu> {
    let (capability, name) = text.split_once('=').unwrap_or((text, "Fake GPU"));
    let (major, minor) = parse_version(capability)?;
    Some(Gpu {
        sm: major * 10 + minor,
        name: name.to_owned(),
    })
}

fn refusal(text: &str) -> Option<(String, Status)> {
    let (target, code) = text.split_once('=')?;
    Some((target.to_owned(), status(code)?))
}
