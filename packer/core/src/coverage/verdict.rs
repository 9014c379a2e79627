//! What one module gives one platform.

use kernpack_formats::ImageKind;
use kernpack_formats::select::{self, Platform, Reason, Rules};

use crate::library::{Image, Module};

/// The image that a module would be loaded from.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// The image. Where the driver links several, this is the one that is slowest to load.
    pub image: &'a Image,
    /// The driver has to compile it.
    pub jit: bool,
    /// It is tried, but does not count as coverage.
    pub uncertain: bool,
    /// The module has no image that fits, so the driver links it anew from its link input.
    pub from_link_input: bool,
}

/// The selection for one module on one platform.
pub struct Verdict<'a> {
    pub module: &'a Module,
    /// Whether it has code that this platform's API could need.
    pub counts: bool,
    /// What is tried first.
    pub choice: Option<Choice<'a>>,
    /// If the choice is from link input, every image that the driver links.
    pub linked_images: Vec<&'a Image>,
    /// What the loader tries next, in order.
    pub fallbacks: Vec<&'a Image>,
    /// Every other image, and the images of any link input that could not stand in.
    pub passed_over: Vec<(&'a Image, Reason)>,
}

impl<'a> Verdict<'a> {
    /// Selects for `module`, which is one of the `library`'s modules.
    pub fn of(library: &'a [Module], module: &'a Module, platform: &Platform) -> Self {
        let mut verdict = Self::of_own_images(module, platform, module.rules);
        if !verdict.counts || !verdict.finds_nothing() {
            return verdict;
        }
        let linking = Rules {
            linking: true,
            ..module.rules
        };
        let mut choices = Vec::new();
        for &input in &module.link_inputs {
            let input = Self::of_own_images(&library[input], platform, linking);
            match input.choice {
                Some(choice) => {
                    verdict.linked_images.push(choice.image);
                    choices.extend(input.counts.then_some(choice));
                }
                None if input.counts => {
                    verdict.linked_images.clear();
                    verdict.passed_over.extend(input.passed_over);
                    return verdict;
                }
                None => {}
            }
        }
        let worst = choices
            .into_iter()
            .max_by_key(|choice| (choice.uncertain, choice.jit));
        verdict.choice = worst.map(|worst| Choice {
            from_link_input: true,
            ..worst
        });
        verdict
    }

    fn of_own_images(module: &'a Module, platform: &Platform, rules: Rules) -> Self {
        let selection = select::select(&module.images, platform, rules);
        let mut candidates = selection.candidates.iter();
        let choice = candidates.next().map(|best| {
            let image = &module.images[best.image];
            Choice {
                image,
                jit: !matches!(image.info.kind, ImageKind::CUBIN | ImageKind::HSACO),
                uncertain: best.uncertain,
                from_link_input: false,
            }
        });
        // `slim` empties only modules that have kernels, and the program may still launch those.
        let is_emptied = module.is_emptied() && platform.cuda().is_some();
        Self {
            module,
            counts: select::counts(&module.images, platform, rules) || is_emptied,
            choice,
            linked_images: Vec::new(),
            fallbacks: candidates.map(|next| &module.images[next.image]).collect(),
            passed_over: (selection.passed_over.into_iter())
                .map(|(position, reason)| (&module.images[position], reason))
                .collect(),
        }
    }

    /// The choice, if it counts as coverage.
    pub fn served(&self) -> Option<Choice<'a>> {
        self.choice.filter(|choice| !choice.uncertain)
    }

    /// Whether the driver finds no image to try. Only then does it turn to link input: an image that
    /// it picks and then fails to load ends the load.
    fn finds_nothing(&self) -> bool {
        let is_picked = |reason: &Reason| match reason {
            Reason::Concatenated => false,
            Reason::JitDisabled | Reason::GpuTooOld(_) => true,
            other => other.needed_driver().is_some(),
        };
        self.choice.is_none() && !self.passed_over.iter().any(|(_, reason)| is_picked(reason))
    }

    /// Each image but the chosen one, with the reason in words.
    pub fn reasons(&self, platform: &Platform) -> impl Iterator<Item = (&'a Image, String)> {
        let chosen = self.choice.map(|choice| &choice.image.info);
        let fallbacks = self.fallbacks.iter().filter_map(move |&image| {
            let reason = format!("fits, but is tried only if the {} is refused", chosen?);
            Some((image, reason))
        });
        let is_device_linked = !self.module.link_inputs.is_empty();
        fallbacks.chain(self.passed_over.iter().map(move |&(image, ref reason)| {
            let reason = platform.text_of(reason);
            match is_device_linked && image.info.link_input {
                true => (image, format!("in the link input, {reason}")),
                false => (image, reason),
            }
        }))
    }

    /// What would give the platform an image.
    pub fn remedy(&self, platform: &Platform) -> String {
        select::remedy(self.passed_over.iter().map(|(_, reason)| reason), platform)
    }
}
