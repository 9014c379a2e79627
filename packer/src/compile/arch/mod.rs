//! Architecture lists: what to compile for.

use std::collections::BTreeMap;

use kernpack_core::coverage::gpus::Native;
use kernpack_core::{Context, Result, error};
use kernpack_formats::gpus::list::{self, Code, Item};
use kernpack_formats::gpus::{Gpu, nvidia};
use kernpack_formats::target::{Sm, Suffix};

use super::environment::Environment;

/// The variables that may hold a list, in the order in which they count.
pub(crate) const VARIABLES: [&str; 4] = [
    OWN_VARIABLE,
    CMAKE_VARIABLE,
    "TORCH_CUDA_ARCH_LIST",
    "CUDA_COMPUTE_CAP",
];
/// The one variable that is meant for kernpack alone.
pub(crate) const OWN_VARIABLE: &str = "KERNPACK_ARCH";
const CMAKE_VARIABLE: &str = "CUDAARCHS";

/// A list as it was written, before `all` and `native` have a meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArchList(Vec<Item>);

/// Which images a list asks for, for one target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) cubin: bool,
    pub(super) ptx: bool,
}

impl ArchList {
    pub(crate) fn parse(list: &str) -> Result<Self> {
        let items = list::parse(list)?;
        match items.iter().find(|item| matches!(item, Item::Other(_))) {
            Some(Item::Other(Gpu::Nvidia(_))) => Err(error::invalid(
                "`future` is no target; PTX serves future GPUs, as in 12.0+PTX",
            )),
            Some(Item::Other(gpu)) => Err(error::invalid(format!(
                "kernpack compiles for NVIDIA GPUs only; compile for {gpu} first, and pack the result"
            ))),
            _ => Ok(Self(items)),
        }
    }

    /// A list with all that these lists ask for, or `None` if there are no lists.
    pub(super) fn union<'a>(lists: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let mut items = Vec::new();
        for item in lists.flat_map(|list| &list.0) {
            if !items.contains(item) {
                items.push(item.clone());
            }
        }
        (!items.is_empty()).then_some(Self(items))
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
            for item in &mut arch.0 {
                if let (Item::Sm(_, code @ Code::Unstated), true) = (item, is_cmake) {
                    *code = Code::Both;
                }
            }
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
    ) -> Result<BTreeMap<Sm, Wanted>> {
        let mut targets = BTreeMap::<Sm, Wanted>::new();
        let mut add = |sm, code| {
            let wanted = targets.entry(sm).or_default();
            wanted.cubin |= code != Code::Ptx;
            wanted.ptx |= matches!(code, Code::Ptx | Code::Both);
        };
        for item in &self.0 {
            match item {
                Item::Sm(sm, code) => add(*sm, *code),
                Item::Native => {
                    for gpu in native()? {
                        if let Gpu::Nvidia(capability) = gpu {
                            add(Sm::plain(capability), Code::Cubin);
                        }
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
        Ok(targets)
    }
}

/// Every GPU that the toolkit knows, in the fewest cubins, and PTX for later ones.
impl Default for ArchList {
    fn default() -> Self {
        Self(vec![Item::AllMajor])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(arch: &ArchList) -> String {
        let supported = "75 80 86 87 90 90a 100 100f 103 120 121".split(' ');
        let targets = arch.targets(
            || Ok(supported.clone().flat_map(Sm::parse_number).collect()),
            || Ok(Vec::new()),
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
