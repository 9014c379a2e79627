//! What a release must do to pass `check`.

use std::path::PathBuf;

use bytesize::ByteSize;
use kernpack_core::coverage::gpus::{self, Native};
use kernpack_core::manifest::{self, Manifest, Value};
use kernpack_core::{Result, error};
use kernpack_formats::gpus::list::{self, Item};
use kernpack_formats::gpus::{DriverVersion, Gpu};
use kernpack_formats::target::Suffix;

use super::only::Filter;

/// What a release must do. The default asks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    /// The GPUs that it must run on. Without them, `drivers` and `native` apply to the GPUs that
    /// each library was built for.
    pub gpus: Option<Vec<RequiredGpu>>,
    /// The GPUs as the user has written them.
    pub gpu_list: Option<String>,
    /// The drivers that it must run under, oldest first.
    pub drivers: Vec<DriverVersion>,
    /// Code that the driver has to compile does not count.
    pub native: bool,
    /// Modules that are specialised for other GPUs may be missing.
    pub allow_partial: bool,
    /// The most bytes that the input may have.
    pub max_size: Option<u64>,
    /// The libraries and modules to judge.
    pub filter: Filter,
    /// The file of the [baseline](super::check::Baseline).
    pub baseline: Option<PathBuf>,
}

/// A GPU that a release must run on.
#[derive(Clone, Debug)]
pub struct RequiredGpu {
    pub gpu: Gpu,
    /// Its code must be at least this specific, as `9.0a` asks.
    pub suffix: Suffix,
    /// The name that the user gave it, if that product comes only with an Arm processor.
    pub arm_system: Option<String>,
}

impl RequiredGpu {
    pub(super) fn plain(gpu: Gpu) -> Self {
        Self {
            gpu,
            suffix: Suffix::Plain,
            arm_system: None,
        }
    }

    /// Reads a list. A GPU that it names twice has to meet both demands.
    pub fn parse_list(text: &str, native: Native) -> Result<Vec<Self>> {
        let gpus = gpus::parse_served(text, native)?;
        let mut required = Vec::from_iter(gpus.into_iter().map(Self::plain));
        for entry in list::parse_entries(text)? {
            if let [Item::Sm(sm, _)] = entry.items[..]
                && let Some(own) =
                    (required.iter_mut()).find(|own| own.gpu == Gpu::Nvidia(sm.capability()))
            {
                own.suffix = own.suffix.max(sm.suffix);
                if entry.is_arm_system {
                    own.arm_system = Some(entry.text);
                }
            }
        }
        Ok(required)
    }
}

impl Requirements {
    /// The requirements in a manifest's `[check]` table.
    pub fn of_manifest(manifest: &Manifest, native: Native) -> Result<Self> {
        let Some(table) = manifest.top.get("check") else {
            return Ok(Self::default());
        };
        let flag = |key| {
            let parse = |text: &str| {
                text.parse()
                    .map_err(|_| error::invalid("expected `true` or `false`"))
            };
            table.parse(key, parse).map(Option::unwrap_or_default)
        };
        let globs = |key| table.get(key).map_or(Ok(Vec::new()), Value::texts);
        let drivers = table.parse_list("driver", |list| Ok(DriverVersion::parse_list(list)?))?;
        let in_folder = |name: &str| Ok(manifest.folder().join(manifest::with_slashes(name)));
        Ok(Self {
            drivers: drivers.unwrap_or_default(),
            native: flag("native")?,
            allow_partial: flag("allow-partial")?,
            max_size: table.parse("max-size", parse_size)?,
            filter: Filter {
                only: globs("only")?,
                exclude: globs("exclude")?,
            },
            baseline: table.parse("baseline", in_folder)?,
            gpus: table.parse_list("gpus", |list| RequiredGpu::parse_list(list, native))?,
            gpu_list: table.parse_list("gpus", |list| Ok(list.to_owned()))?,
        })
    }

    /// These requirements, with those of `defaults` wherever these state none.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        fn or<T>(own: Vec<T>, default: Vec<T>) -> Vec<T> {
            if own.is_empty() { default } else { own }
        }
        Self {
            gpus: self.gpus.or(defaults.gpus),
            gpu_list: self.gpu_list.or(defaults.gpu_list),
            drivers: or(self.drivers, defaults.drivers),
            native: self.native || defaults.native,
            allow_partial: self.allow_partial || defaults.allow_partial,
            max_size: self.max_size.or(defaults.max_size),
            filter: Filter {
                only: or(self.filter.only, defaults.filter.only),
                exclude: or(self.filter.exclude, defaults.filter.exclude),
            },
            baseline: self.baseline.or(defaults.baseline),
        }
    }

    /// Whether the code has to run on some GPUs, be they listed or each library's own.
    pub fn demand_coverage(&self) -> bool {
        self.gpus.is_some() || !self.drivers.is_empty() || self.native
    }

    /// Whether there is anything to miss.
    pub fn demand_something(&self) -> bool {
        self.demand_coverage() || self.max_size.is_some()
    }
}

/// Reads a size such as `1000`, `100MB` or `1.5 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err(error::invalid(format!(
            "{text:?} is not a size: write one like 100MB, 1.5GiB or 4096"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_units_with_an_i_are_powers_of_1024() {
        let sizes =
            ["4096", "12 B", "64k", "43.1MB", "1.5 GiB"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [4096, 12, 64_000, 43_100_000, 3 << 29]);
        for text in ["", "big", "-1", "1 parsec"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
