//! Which `-rdc` modules of a library went into which device link.

use super::{Container, Module};

/// Tells each device-linked module which link input went into it.
///
/// Kernels show that. Input without a kernel in any of them is taken to be part of all.
pub(super) fn attach(modules: &mut [Module]) {
    let is_linked = |module: &Module| {
        matches!(
            module.container,
            Container::Fatbin { role, .. } if role.device_linked)
    };
    let linked: Vec<usize> = (0..modules.len())
        .filter(|&at| is_linked(&modules[at]))
        .collect();
    for input in 0..modules.len() {
        if linked.is_empty() || !modules[input].is_fatbin() || !modules[input].is_link_input() {
            continue;
        }
        let mut users = linked.clone();
        users.retain(|&user| {
            let has = |name| modules[user].kernel_names.binary_search(name).is_ok();
            modules[input].kernel_names.iter().any(has)
        });
        for &user in if users.is_empty() { &linked } else { &users } {
            modules[user].link_inputs.push(input);
        }
    }
}

/// The same for a program from `kernpack link`, whose runtime falls back as the driver would.
pub(super) fn attach_packed(modules: &mut [Module]) {
    for user in 0..modules.len() {
        let image = modules[user].images.first();
        let names = image.and_then(|image| image.info.metadata.get(super::LINK_INPUTS_KEY));
        let position = |name| modules.iter().position(|module| module.name == name);
        if let Some(inputs) = names.and_then(|names| names.split(' ').map(position).collect()) {
            modules[user].link_inputs = inputs;
        }
    }
}
