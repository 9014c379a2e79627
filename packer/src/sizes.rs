//! What takes the space: by library, target and kernel.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use kernpack_formats::ImageInfo;

use crate::input::{Contents, Library};
use crate::{Error, kernels, symbol};

/// How many kernels of a target are named. The others are summed up.
const KERNELS_NAMED: usize = 100;

/// A library, a kind and target, or a kernel.
#[derive(Default)]
pub struct Node {
    /// Its name; a kernel's is demangled.
    pub name: String,
    /// Its bytes in the file. A kernel has a share of its image's, by its size.
    pub stored: u64,
    /// Its bytes before compression.
    pub size: u64,
    /// What it stands for.
    pub role: Role,
    /// Its parts, largest first.
    pub children: Vec<Node>,
}

/// What a [`Node`] stands for.
#[derive(Default, PartialEq, Eq)]
pub enum Role {
    /// The whole input.
    Input,
    /// One library.
    Library,
    /// A library's images of the kind and target of this one; link input counts apart.
    Target(Box<ImageInfo>),
    /// One kernel.
    Kernel,
    /// The kernels that are not named, or all that is no kernel.
    #[default]
    Rest,
}

/// The input's libraries, their targets, and those targets' kernels.
pub fn tree(contents: &Contents, problems: &mut Vec<Error>) -> Node {
    let libraries = contents.libraries.iter().map(|it| library(it, problems));
    Node::of(
        crate::input::names::file_name(&contents.name).to_owned(),
        Role::Input,
        libraries.collect(),
    )
}

fn library(library: &Library, problems: &mut Vec<Error>) -> Node {
    let mut targets: BTreeMap<String, (&ImageInfo, Node, HashMap<String, Node>)> = BTreeMap::new();
    for listed in kernels::list(&library.modules, problems) {
        let (info, stored) = (&listed.image.info, listed.image.stored_size);
        let name = format!(
            "{info}{}",
            if info.link_input { ", link input" } else { "" }
        );
        let (_, rest, kernels) =
            (targets.entry(name)).or_insert_with(|| (info, Node::default(), HashMap::new()));
        let (mut size_left, mut stored_left) = (info.size, stored);
        for kernel in listed.kernels {
            let size = kernel.code_size.min(size_left);
            let share =
                (u128::from(stored) * u128::from(size) / u128::from(info.size.max(1))) as u64;
            kernels.entry(kernel.name).or_default().add(share, size);
            (size_left, stored_left) = (size_left - size, stored_left - share);
        }
        rest.add(stored_left, size_left);
    }
    let targets = targets
        .into_iter()
        .map(|(name, (info, rest, kernels))| target(name, info, rest, kernels));
    Node::of(library.name.clone(), Role::Library, targets.collect())
}

fn target(name: String, info: &ImageInfo, rest: Node, kernels: HashMap<String, Node>) -> Node {
    let mut kernels = Vec::from_iter(kernels);
    kernels.sort_by(|a, b| (b.1.size, &a.0).cmp(&(a.1.size, &b.0)));
    let others = kernels.split_off(kernels.len().min(KERNELS_NAMED));
    let named = kernels.into_iter().map(|(name, node)| Node {
        name: symbol::demangle(&name).into_owned(),
        role: Role::Kernel,
        ..node
    });
    let mut smaller = Node {
        name: format!("({} smaller kernels)", others.len()),
        ..Node::default()
    };
    others
        .iter()
        .for_each(|(_, node)| smaller.add(node.stored, node.size));
    let rest = Node {
        name: "(outside kernels: functions, data and tables)".to_owned(),
        ..rest
    };
    let children = named.chain([smaller, rest]).filter(|node| node.size > 0);
    Node::of(name, Role::Target(info.clone().into()), children.collect())
}

impl Node {
    fn of(name: String, role: Role, mut children: Vec<Self>) -> Self {
        children.sort_by_key(|child| Reverse(child.stored));
        Self {
            name,
            stored: children.iter().map(|child| child.stored).sum(),
            size: children.iter().map(|child| child.size).sum(),
            role,
            children,
        }
    }

    fn add(&mut self, stored: u64, size: u64) {
        self.stored += stored;
        self.size += size;
    }
}
