//! Architecture lists: what to compile for.

mod pytorch;
mod range;

use std::collections::BTreeMap;
use std::fmt;

use kernpack_core::coverage::gpus::Native;
use kernpack_core::{Context, Result, error};
use kernpack_formats::gpus::list::{self, Code, Item};
use kernpack_formats::gpus::{Gpu, nvidia};
use kernpack_formats::target::{Sm, Suffix};

use self::range::ArchRange;
use super::environment::Environment;

/// The variables that may hold a list, in the order in which they count.
pub(crate) const VARIABLES: [&str; 4] = [
    ARCH_VARIABLE,
    CMAKE_VARIABLE,
    PYTORCH_VARIABLE,
    "CUDA_COMPUTE_CAP",
];
/// The one variable that is meant for kernpack alone.
pub(crate) const ARCH_VARIABLE: &str = "KERNPACK_ARCH";
const CMAKE_VARIABLE: &str = "CUDAARCHS";
const PYTORCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";

/// A list as it was written, before `all` and `native` have a meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArchList {
    text: String,
    items: Vec<Item>,
    /// `native` also asks for PTX for the newest GPU here, as it does of PyTorch.
    native_has_ptx: bool,
    range: ArchRange,
}

/// The targets of one input.
#[derive(Clone, Debug)]
pub(crate) enum InputArch {
    /// A list in place of the common one.
    List(ArchList),
    /// The part of the common list that lies in a range, and the text of that range.
    Range(ArchRange, String),
}

/// Each target, with the images that are wanted for it.
pub(super) type Targets = BTreeMap<Sm, Wanted>;

/// Which images a list asks for, for one target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) cubin: bool,
    pub(super) ptx: bool,
}

impl Wanted {
    pub(super) fn add(&mut self, other: Self) {
        self.cubin |= other.cubin;
        self.ptx |= other.ptx;
    }
}

impl InputArch {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Ok(match ArchRange::is_meant(text) {
            true => Self::Range(ArchRange::parse(text)?, text.to_owned()),
            false => Self::List(ArchList::parse(text)?),
        })
    }

    /// The input's list, given the `common` one if there is any.
    pub(super) fn within(&self, common: Option<&ArchList>) -> Option<ArchList> {
        match self {
            Self::List(own) => Some(own.clone()),
            &Self::Range(range, _) => Some(ArchList {
                range,
                ..common?.clone()
            }),
        }
    }
}

/// The text that was parsed.
impl fmt::Display for InputArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(list) => list.fmt(f),
            Self::Range(_, text) => text.fmt(f),
        }
    }
}

/// The text that was parsed.
impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl ArchList {
    fn new(text: &str, items: Vec<Item>) -> Self {
        Self {
            text: text.to_owned(),
            items,
            native_has_ptx: false,
            range: ArchRange::default(),
        }
    }

    pub(crate) fn parse(list: &str) -> Result<Self> {
        if ArchRange::is_meant(list) {
            return Err(error::invalid(format!(
                "{list:?} is a range, which limits one input; the common targets are a list such as \"8.0 9.0+PTX\""
            )));
        }
        let items = list::parse(&pytorch::expand(list))?;
        match items.iter().find(|item| matches!(item, Item::Other(_))) {
            Some(Item::Other(Gpu::Nvidia(_))) => Err(error::invalid(
                "`future` is no target; PTX serves future GPUs, as in 12.0+PTX",
            )),
            Some(Item::Other(gpu)) => Err(error::invalid(format!(
                "kernpack compiles for NVIDIA GPUs only; compile for {gpu} first, and pack the result"
            ))),
            _ => Ok(Self::new(list, items)),
        }
    }

    /// The list in the first of these variables that has one.
    pub(crate) fn from_variables(
        names: &[&str],
        environment: &Environment,
    ) -> Result<Option<Self>> {
        for &name in names {
            let list = environment.text(name);
            // Windows' `set` and Docker's `--env-file` keep the quotes.
            let list = list.trim().trim_matches(['"', '\'']);
            let is_cmake = name == CMAKE_VARIABLE;
            if list.is_empty() || (is_cmake && list.eq_ignore_ascii_case("off")) {
                continue;
            }
            let mut arch = Self::parse(list).within(name)?;
            // To CMake, a number without `-real` or `-virtual` asks for both a cubin and PTX.
            for item in &mut arch.items {
                if let (Item::Sm(_, code @ Code::Unstated), true) = (item, is_cmake) {
                    *code = Code::Both;
                }
            }
            arch.native_has_ptx = name == PYTORCH_VARIABLE;
            return Ok(Some(arch));
        }
        Ok(None)
    }

    /// Each target, with the images that are wanted for it.
    ///
    /// `all` and `all-major` mean what they mean to nvcc, and choose from the `supported` targets.
    pub(super) fn targets(
        &self,
        supported: impl Fn() -> Result<Vec<Sm>>,
        native: Native,
    ) -> Result<Targets> {
        let mut targets = Targets::new();
        let mut add = |sm, code| {
            let wanted = targets.entry(sm).or_default();
            wanted.cubin |= code != Code::Ptx;
            wanted.ptx |= matches!(code, Code::Ptx | Code::Both);
        };
        for item in &self.items {
            match item {
                Item::Sm(sm, code) => add(*sm, *code),
                Item::Native => {
                    let mut newest = None;
                    for gpu in native()? {
                        if let Gpu::Nvidia(capability) = gpu {
                            add(Sm::plain(capability), Code::Cubin);
                            newest = newest.max(Some(capability));
                        }
                    }
                    if let Some(newest) = newest.filter(|_| self.native_has_ptx) {
                        add(Sm::plain(newest), Code::Ptx);
                    }
                }
                Item::All | Item::AllMajor => {
                    let mut all = supported()?;
                    all.retain(|sm| sm.suffix == Suffix::Plain);
                    let is_major = |sm: &Sm| sm.capability().minor() == 0;
                    let lowest = all.iter().find(|sm| !nvidia::is_tegra(sm.capability()));
                    for sm in &all {
                        if *item == Item::All || is_major(sm) || Some(sm) == lowest {
                            add(*sm, Code::Cubin);
                        }
                    }
                    if let Some(&highest) = all.iter().rfind(|sm| is_major(sm)) {
                        add(highest, Code::Ptx);
                    }
                }
                Item::Other(_) => {}
            }
        }
        Ok(self.range.limit(targets))
    }
}

/// Every GPU that the toolkit knows, in the fewest cubins, and PTX for later ones.
impl Default for ArchList {
    fn default() -> Self {
        Self::new("all-major", vec![Item::AllMajor])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(arch: &ArchList) -> String {
        let supported = "75 80 86 87 90 90a 100 100f 103 120 121".split(' ');
        let targets = arch.targets(
            || Ok(supported.clone().flat_map(Sm::parse_number).collect()),
            || list::gpus(&list::parse("8.9 8.0")?, || Err(error::invalid(""))),
        );
        let mut names = Vec::new();
        for (sm, wanted) in targets.unwrap() {
            names.extend(wanted.cubin.then(|| sm.to_string()));
            names.extend(wanted.ptx.then(|| sm.virtual_name()));
        }
        names.join(" ")
    }

    fn from(variables: &[(&str, &str)]) -> Result<Option<String>> {
        let environment = Environment::with_variables(variables);
        let arch = ArchList::from_variables(&VARIABLES, &environment)?;
        Ok(arch.as_ref().map(spelt))
    }

    #[test]
    fn lists_name_each_image_once() {
        for (list, images) in [
            ("9.0+PTX 7.5,H100", "sm_75 sm_90 compute_90"),
            ("90-virtual;90a-real", "compute_90 sm_90a"),
            ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_120 compute_120"),
            (
                "all",
                "sm_75 sm_80 sm_86 sm_87 sm_90 sm_100 sm_103 sm_120 compute_120 sm_121",
            ),
        ] {
            assert_eq!(spelt(&ArchList::parse(list).unwrap()), images);
        }
    }

    #[test]
    fn pytorchs_spellings_mean_what_they_mean_to_pytorch() {
        for (list, images) in [
            ("Hopper", "sm_90 compute_90"),
            (
                "7.5 Ampere;Ampere+Tegra",
                "sm_75 sm_80 sm_86 compute_86 sm_87",
            ),
            ("Turing Ada", "sm_75 compute_75 sm_89 compute_89"),
            ("Blackwell", "sm_100 sm_103 sm_120 sm_121 compute_121"),
            ("Blackwell+Tegra Kepler+Tesla", "sm_37 sm_110"),
            (
                "Maxwell;Pascal",
                "sm_50 sm_52 compute_52 sm_60 sm_61 compute_61",
            ),
            (
                "Volta Volta+Tegra Maxwell+Tegra",
                "sm_53 sm_70 compute_70 sm_72",
            ),
            ("Kepler Rubin", "sm_35 compute_35 sm_107 compute_107"),
            ("9.0a+PTX", "sm_90a compute_90a"),
            (
                "Ampere+Tegra+PTX Hopper+PTX",
                "sm_87 compute_87 sm_90 compute_90",
            ),
            ("native", "sm_80 sm_89 compute_89"),
            ("T4 NVIDIA RTX 6000 Ada Generation", "sm_75 sm_89"),
        ] {
            assert_eq!(
                from(&[(PYTORCH_VARIABLE, list)]).unwrap().unwrap(),
                images,
                "{list}"
            );
        }
        assert_eq!(
            spelt(&ArchList::parse("A100 hopper").unwrap()),
            "sm_80 sm_90 compute_90"
        );
        assert_eq!(spelt(&ArchList::parse("native").unwrap()), "sm_80 sm_89");
    }

    #[test]
    fn a_range_keeps_the_code_of_every_gpu_in_it() {
        for (common, range, images) in [
            ("7.5 8.0 9.0+PTX", ">=8.0", "sm_80 sm_90 compute_90"),
            ("7.5+PTX 8.0", ">= 8.6", "sm_86 compute_86"),
            ("7.5+PTX 9.0a", ">=sm_80", "compute_80 sm_90a"),
            ("10.0f 10.0a 9.0a+PTX", ">=10.3", "sm_103f"),
            ("all-major", ">=80,<100", "sm_80 sm_90"),
            ("7.5+PTX 9.0", "<9.0", "sm_75 compute_75"),
            ("7.5", ">=8.0", ""),
        ] {
            let common = ArchList::parse(common).unwrap();
            let own = InputArch::parse(range).unwrap().within(Some(&common));
            assert_eq!(spelt(&own.unwrap()), images, "{range}");
        }
        for range in [
            ">8.0",
            "<=9.0",
            ">=",
            ">=8.0 9.0",
            ">=9.0 <8.0",
            ">=9.0a",
            ">=8.0+PTX",
            ">=8.0 >=9.0",
        ] {
            assert!(InputArch::parse(range).is_err(), "{range}");
        }
        assert!(ArchList::parse(">=8.0").is_err());
    }

    #[test]
    fn a_bare_number_adds_ptx_only_in_cmakes_variable() {
        for name in VARIABLES {
            let expected = match name {
                "CUDAARCHS" => "sm_80 sm_86 compute_86",
                _ => "sm_80 sm_86",
            };
            assert_eq!(from(&[(name, "80-real;86")]).unwrap().unwrap(), expected);
        }
    }

    #[test]
    fn the_first_variable_with_a_list_counts() {
        let variables = [
            ("KERNPACK_ARCH", " "),
            ("CUDAARCHS", "OFF"),
            ("TORCH_CUDA_ARCH_LIST", "\"8.0\""),
            ("CUDA_COMPUTE_CAP", "90"),
        ];
        assert_eq!(from(&variables).unwrap().unwrap(), "sm_80");
        assert_eq!(from(&[]).unwrap(), None);
        let error = from(&[("CUDA_COMPUTE_CAP", "gfx942")]).unwrap_err();
        assert!(error.to_string().starts_with("CUDA_COMPUTE_CAP: "));
    }
}
