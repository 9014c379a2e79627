//! Finding a GPU by the name of a product, in any of the ways that drivers and people write it.

use std::sync::LazyLock;

use super::{Gpu, nvidia};
use crate::target::{Gfx, Sm};
use crate::version::number;

/// A line for each target, with its products. `docs/selection.md` says how it is renewed.
const TABLE: &str = include_str!("products.txt");

/// Words before a model's number that say nothing about the chip.
#[rustfmt::skip]
pub(super) const BRANDS: [&str; 10] = [
    "nvidia", "geforce", "tesla", "grid", "jetson", "agx", "amd", "radeon", "instinct", "ai",
];
/// Words that describe a board or a machine, and say nothing about the chip.
#[rustfmt::skip]
const FORMS: [&str; 39] = [
    "laptop", "embedded", "gpu", "generation", "graphics", "series", "server", "workstation", "edition",
    "pcie", "nvl", "nvl16", "sxm", "sxm2", "sxm3", "sxm4", "sxm5", "sxm6", "hbm2", "hbm2e", "hbm3", "hbm3e",
    "ac", "lc", "sff", "oam", "oem", "with", "max", "q", "design", "active", "mig", "nvgpu", "vf", "hf", "mxgpu",
    "dgxs", "fhhl",
];
/// Words that may be left out of a name, and that tell products of one model number apart.
#[rustfmt::skip]
const QUALIFIERS: [&str; 11] = [
    "ti", "super", "xtx", "xt", "gre", "quadro", "pro", "maxwell", "pascal", "ada", "blackwell",
];

/// A product that a name may stand for.
pub(super) struct Product {
    pub(super) name: &'static str,
    pub(super) gpu: Gpu,
    key: Key,
}

impl Product {
    /// Whether the GPU comes only with an Arm processor: in a Jetson, or beside NVIDIA's Grace.
    pub(super) fn is_in_arm_system(&self) -> bool {
        let is_with_grace = ["gh200", "gb200", "gb300"].contains(&self.key.model.as_str());
        is_with_grace || matches!(self.gpu, Gpu::Nvidia(gpu) if nvidia::is_integrated(gpu))
    }
}

/// What identifies a product in its name.
struct Key {
    /// Such as `rtx3080`.
    model: String,
    /// A bit for each of the [`QUALIFIERS`] that the name has.
    qualifiers: u16,
}

impl Key {
    /// Reads a name that is in lower case.
    fn of(name: &str) -> Self {
        let (mut model, mut qualifiers, mut brand) = (String::new(), 0, "");
        let words = name.split(' ').map(without_virtual_profile);
        for mut word in words.flat_map(|word| word.split(['-', '_', '.', '(', ')', '/'])) {
            // A qualifier may follow the model's number without a blank, as in `3080ti`.
            for (bit, qualifier) in QUALIFIERS.iter().enumerate() {
                if let Some(before) = word.strip_suffix(qualifier)
                    && before.chars().last().is_none_or(|c| c.is_ascii_digit())
                {
                    (word, qualifiers) = (before, qualifiers | 1 << bit);
                    brand = if *qualifier == "quadro" {
                        qualifier
                    } else {
                        brand
                    };
                }
            }
            let memory = word.strip_suffix("gb").or(word.strip_suffix('g'));
            if BRANDS.contains(&word) {
                brand = word;
            } else if !FORMS.contains(&word) && memory.and_then(number).is_none() {
                model += word;
            }
        }
        // In `rtxpro6000`, a qualifier stands inside the model's name.
        if let Some(number) = model.strip_prefix("rtxpro") {
            return Self::of(&format!("rtx pro {number}"));
        }
        // A number alone names nothing: there is a GeForce 610M and a Radeon 610M.
        if model.starts_with(|c: char| c.is_ascii_digit()) {
            model.insert_str(0, brand);
        }
        Self { model, qualifiers }
    }
}

/// A word without the profile of a virtual GPU: `a10` for `a10-4q`.
fn without_virtual_profile(word: &str) -> &str {
    let own = || {
        let (own, profile) = word.rsplit_once('-')?;
        number(profile.strip_suffix(['q', 'c', 'b', 'a'])?).map(|_| own)
    };
    own().unwrap_or(word)
}

static PRODUCTS: LazyLock<Vec<Product>> = LazyLock::new(|| {
    let mut products = Vec::new();
    let rows = TABLE.lines().filter_map(|line| line.split_once(": "));
    for (target, names) in rows {
        let nvidia = Sm::parse(target).map(|sm| Gpu::Nvidia(sm.capability()));
        if let Some(gpu) = nvidia.or_else(|| Gfx::parse(target).map(Gpu::Amd)) {
            products.extend(names.split(", ").map(|name| Product {
                name,
                gpu: gpu.clone(),
                key: Key::of(&name.to_ascii_lowercase()),
            }));
        }
    }
    products
});

/// The readings of a name that is in lower case: one product for each GPU that it could mean.
pub(super) fn find(name: &str) -> Vec<&'static Product> {
    // In a list, a brand at the end belongs to the next name.
    let last_word = name.rsplit(' ').next().unwrap_or_default();
    if BRANDS.contains(&last_word) || last_word == "quadro" {
        return Vec::new();
    }
    let key = Key::of(name);
    // People leave out the `RTX` of the professional cards, as in `A6000`.
    let with_series = format!("rtx{}", key.model);
    let named = |model: &str| {
        let has_qualifiers = |own: &Key| own.qualifiers & key.qualifiers == key.qualifiers;
        let products = PRODUCTS.iter();
        Vec::from_iter(products.filter(|own| own.key.model == model && has_qualifiers(&own.key)))
    };
    let mut products = named(&key.model);
    if products.is_empty() && key.model.starts_with('a') {
        products = named(&with_series);
    }
    let is_exact = |product: &&Product| product.key.qualifiers == key.qualifiers;
    if products.iter().any(is_exact) {
        products.retain(is_exact);
    }
    // A few products differ in nothing but their memory, as the two RX 6750 GRE do.
    let is_spelt_out = |product: &&Product| name.ends_with(&product.name.to_ascii_lowercase());
    if key.qualifiers != 0 && products.iter().any(is_spelt_out) {
        products.retain(is_spelt_out);
    }
    products.dedup_by_key(|product| &product.gpu);
    products
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpus::amd;

    #[test]
    fn each_name_in_the_table_means_only_the_gpus_that_were_sold_under_it() {
        let rows = TABLE.lines().filter(|line| !line.starts_with('#'));
        let count: usize = rows.map(|line| line.split(", ").count()).sum();
        assert_eq!(PRODUCTS.len(), count);
        for product in PRODUCTS.iter() {
            let is_known = match &product.gpu {
                Gpu::Nvidia(gpu) => nvidia::find(*gpu).is_some(),
                Gpu::Amd(gpu) => amd::find(&gpu.processor).is_some(),
                Gpu::OpenCl(_) => false,
            };
            assert!(is_known, "{}", product.name);
            let namesakes = PRODUCTS.iter().filter(|other| other.name == product.name);
            let expected = Vec::from_iter(namesakes.map(|other| &other.gpu));
            let found = find(&product.name.to_ascii_lowercase());
            let found = Vec::from_iter(found.iter().map(|other| &other.gpu));
            assert_eq!(found, expected, "{}", product.name);
        }
    }
}
