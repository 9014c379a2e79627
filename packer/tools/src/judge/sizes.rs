//! What takes the space: by library, target and kernel.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use kernpack_core::library::{Contents, Image, Library, Module};
use kernpack_formats::KernelInfo;
use serde::Serialize;

use super::label::ImageLabel;
use crate::demangle::demangle;

/// How many kernels of a target are named. The others are summed up.
const KERNELS_NAMED: usize = 100;

/// A part of an input with its size, and the parts that it consists of.
#[derive(Default, Serialize)]
pub struct SizeNode {
    #[serde(flatten)]
    pub part: Part,
    pub name: String,
    /// Its bytes in the file. A kernel has a share of its image's, in proportion to its size.
    pub stored_size: u64,
    /// Its bytes before compression.
    pub size: u64,
    /// Its parts, largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<SizeNode>,
}

/// What a [`SizeNode`] stands for.
#[derive(Default, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Part {
    Input,
    Library,
    Target {
        /// Whether they are link input, which is counted apart.
        link_input: bool,
        #[serde(flatten)]
        label: ImageLabel,
    },
    Kernel,
    /// The kernels that are not named, or all that is no kernel.
    #[default]
    Rest,
}

/// The node of a whole input, given those of its libraries.
pub(super) fn input_node(contents: &Contents, libraries: Vec<SizeNode>) -> SizeNode {
    SizeNode::sum(contents.place.file_name(), Part::Input, libraries)
}

/// Breaks a library down, given each of its images with its kernels.
pub(super) fn library_node(
    library: &Library,
    images: Vec<(&Module, &Image, Vec<KernelInfo>)>,
) -> SizeNode {
    let mut targets: BTreeMap<(ImageLabel, bool), TargetSizes> = BTreeMap::new();
    for (_, image, kernels) in images {
        let key = (ImageLabel::from(&image.info), image.info.link_input);
        targets.entry(key).or_default().add(image, kernels);
    }
    let targets = targets.into_iter().map(|((label, link_input), sizes)| {
        let name = format!("{label}{}", if link_input { ", link input" } else { "" });
        SizeNode::sum(name, Part::Target { link_input, label }, sizes.into_nodes())
    });
    SizeNode::sum(library.name.clone(), Part::Library, targets.collect())
}

/// The sizes in all images of one kind and target.
#[derive(Default)]
struct TargetSizes {
    by_symbol: HashMap<String, SizeNode>,
    outside_kernels: SizeNode,
}

impl TargetSizes {
    fn add(&mut self, image: &Image, kernels: Vec<KernelInfo>) {
        let (mut size_left, mut stored_left) = (image.info.size, image.stored_size);
        for kernel in kernels {
            let size = kernel.code_size.min(size_left);
            let share = u128::from(image.stored_size) * u128::from(size)
                / u128::from(image.info.size.max(1));
            let node = self.by_symbol.entry(kernel.name).or_default();
            node.add(share as u64, size);
            (size_left, stored_left) = (size_left - size, stored_left - share as u64);
        }
        self.outside_kernels.add(stored_left, size_left);
    }

    fn into_nodes(self) -> Vec<SizeNode> {
        let mut kernels = Vec::from_iter(self.by_symbol);
        kernels.sort_by(|(a_symbol, a), (b_symbol, b)| (b.size, a_symbol).cmp(&(a.size, b_symbol)));
        let unnamed = kernels.split_off(kernels.len().min(KERNELS_NAMED));
        let named = kernels.into_iter().map(|(symbol, node)| SizeNode {
            name: demangle(&symbol).into_owned(),
            part: Part::Kernel,
            ..node
        });
        let mut smaller = SizeNode {
            name: format!("({} smaller kernels)", unnamed.len()),
            ..SizeNode::default()
        };
        for (_, node) in unnamed {
            smaller.add(node.stored_size, node.size);
        }
        let outside = SizeNode {
            name: "(outside kernels: functions, data and tables)".to_owned(),
            ..self.outside_kernels
        };
        named
            .chain([smaller, outside])
            .filter(|node| node.size > 0)
            .collect()
    }
}

impl SizeNode {
    fn sum(name: String, part: Part, mut children: Vec<Self>) -> Self {
        children.sort_by_key(|child| Reverse(child.stored_size));
        Self {
            part,
            name,
            stored_size: children.iter().map(|child| child.stored_size).sum(),
            size: children.iter().map(|child| child.size).sum(),
            children,
        }
    }

    fn add(&mut self, stored_size: u64, size: u64) {
        self.stored_size += stored_size;
        self.size += size;
    }
}
