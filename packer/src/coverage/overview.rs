//! A library's coverage in a few lines.

use std::cmp::Reverse;
use std::fmt;

use kernpack_formats::gpus::Gpu;

use super::{Extent, gpus};
use crate::input::Library;

/// The GPUs, grouped by what they get from a library under their newest drivers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overview {
    /// The groups, best first.
    pub groups: Vec<Group>,
}

/// GPUs that get the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// What they get; see [`Coverage::gets`](super::Coverage::gets).
    pub gets: &'static str,
    /// Whether some module gets machine code.
    pub native: bool,
    /// Whether some module is compiled by the driver.
    pub jit: bool,
    /// For how much of the library.
    pub extent: Extent,
    /// The GPUs, in order.
    pub gpus: Vec<Gpu>,
}

impl Library {
    /// What each GPU gets.
    pub fn overview(&self) -> Overview {
        let mut groups: Vec<Group> = Vec::new();
        for row in self.survey(None) {
            let (gets, extent) = (row.gets(), row.extent());
            match groups
                .iter_mut()
                .find(|it| (it.gets, it.extent) == (gets, extent))
            {
                Some(group) => group.gpus.push(row.gpu),
                None => groups.push(Group {
                    gets,
                    native: !row.native.is_empty(),
                    jit: !row.jit.is_empty(),
                    extent,
                    gpus: vec![row.gpu],
                }),
            }
        }
        groups.sort_by_key(|group| (Reverse(group.extent), group.gets == "JIT", group.gets));
        Overview { groups }
    }
}

impl Group {
    fn label(&self) -> String {
        // What an OpenCL device compiles is no PTX.
        let has_opencl = self.gpus.iter().any(|gpu| matches!(gpu, Gpu::OpenCl(_)));
        let gets = self
            .gets
            .replace("JIT", if has_opencl { "JIT" } else { "PTX" });
        match self.extent {
            Extent::Partial => format!("{gets}, some modules only"),
            _ => gets,
        }
    }
}

/// One line for each group.
impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(width) = self.groups.iter().map(|it| it.label().len()).max() else {
            return f.write_str("no code that a GPU can load as it is");
        };
        let line = |it: &Group| format!("{:width$}   {}", it.label(), gpus::ranges(&it.gpus));
        f.write_str(&self.groups.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
