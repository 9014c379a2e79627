//! Which fatbins of a link move into its pack, and under which names.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use kernpack_formats::fatbin::{self, Entry, Fatbin, stub};
use kernpack_formats::pack::Reader;
use kernpack_formats::{Digest, ImageInfo, ImageKind, Target};
use rayon::prelude::*;

use super::elf::{Copy, Elf, FATBINS, LINK_INPUTS};
use super::input::Input;
use super::section::FatbinSection;
use crate::input::LINK_INPUTS_KEY;
use crate::{Error, Level, Packer, Result};

/// The fatbins of a linked file. Those of a static library's unused members are not among them.
pub(super) fn fatbins_of<'a>(linked: &Elf<'a>) -> Result<BTreeMap<Digest, Fatbin<'a>>> {
    let mut found = BTreeMap::new();
    for section in linked.sections.iter() {
        if [FATBINS, LINK_INPUTS].contains(&linked.section_name(section)) {
            let fatbins = linked.fatbins(section)?.0.into_iter();
            found.extend(fatbins.map(|(_, fatbin)| (Digest::of(fatbin.bytes), fatbin)));
        }
    }
    Ok(found)
}

/// Whether a fatbin has a kernel or variable. nvcc adds one without to every program that it links.
pub(super) fn has_code(fatbin: Fatbin<'_>) -> bool {
    fatbin
        .entries()
        .any(|(_, entry)| !entry.is_ok_and(|entry| describe(&entry).is_ok_and(|image| image.empty)))
}

/// The image of an entry, if the runtime could make the entry again from it.
fn describe(entry: &Entry<'_>) -> Result<ImageInfo, String> {
    let members = entry.payload().and_then(|payload| entry.members(&payload));
    match members.map_err(|error| error.to_string())?.as_slice() {
        [one] if [ImageKind::CUBIN, ImageKind::PTX].contains(&one.info.kind) => {
            Ok(one.info.clone())
        }
        [one] => Err(format!("it holds {}", one.info)),
        _ => Err("it holds concatenated images".to_owned()),
    }
}

/// A section that may be packed.
struct Part<'a> {
    /// The position of its file among the inputs.
    input: usize,
    /// The file name of its object.
    object: String,
    section: FatbinSection<'a>,
    /// The entries of each of its fatbins.
    entries: Vec<Vec<(ImageInfo, Entry<'a>)>>,
}

impl<'a> Part<'a> {
    fn describe(&mut self) -> Result<(), String> {
        self.section.references.as_ref().map_err(|&why| why)?;
        for (_, fatbin) in &self.section.fatbins {
            let mut entries: Vec<(ImageInfo, _)> = Vec::new();
            for (_, entry) in fatbin.entries() {
                let entry = entry.map_err(|error| error.to_string())?;
                let image = describe(&entry)?;
                if entries
                    .iter()
                    .any(|(other, _)| (other.kind, &other.target) == (image.kind, &image.target))
                {
                    return Err(format!("it holds more than one {image}"));
                }
                entries.push((image, entry));
            }
            if entries.is_empty() {
                return Err("it holds an empty fatbin".to_owned());
            }
            self.entries.push(entries);
        }
        Ok(())
    }

    fn has_cubins_for(&self, target: &Target) -> bool {
        let is_it =
            |(image, _): &(ImageInfo, _)| image.kind == ImageKind::CUBIN && image.target == *target;
        self.entries.iter().all(|entries| entries.iter().any(is_it))
    }
}

/// What will be packed, and why the rest will not.
#[derive(Default)]
pub(super) struct Plan<'a> {
    parts: Vec<Part<'a>>,
    /// Why each fatbin that was found stays, with its object's name.
    pub(super) refused: BTreeMap<Digest, String>,
}

impl<'a> Plan<'a> {
    /// Looks in `inputs` for the fatbins that the ordinary link has `linked`.
    pub(super) fn new(inputs: &'a [Input], linked: &BTreeMap<Digest, Fatbin<'_>>) -> Result<Self> {
        let mut parts = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let within = |error: Error| error.within(input.named.display());
            for (object, elf) in input.objects().map_err(within)? {
                let mut sections = FatbinSection::all_of(&elf).map_err(within)?;
                sections.retain(|section| {
                    section
                        .fatbins
                        .iter()
                        .any(|(digest, _)| linked.contains_key(digest))
                });
                parts.extend(sections.into_iter().map(|section| Part {
                    input: index,
                    object: object.clone(),
                    section,
                    entries: Vec::new(),
                }));
            }
        }
        let verdicts: Vec<_> = parts.par_iter_mut().map(Part::describe).collect();
        let mut parts: Vec<_> = parts.into_iter().zip(verdicts).collect();
        parts.sort_by_key(|(part, _)| part.section.is_link_input);

        let mut plan = Self::default();
        for (mut part, verdict) in parts {
            match verdict.and_then(|()| plan.thin_link_input(&mut part)) {
                Ok(()) => plan.parts.push(part),
                Err(why) => {
                    let refusal =
                        |(digest, _): &(Digest, _)| (*digest, format!("{}: {why}", part.object));
                    plan.refused
                        .extend(part.section.fatbins.iter().map(refusal));
                }
            }
        }
        Ok(plan)
    }

    /// Link input is only read where the linked fatbin has nothing for the GPU. So the runtime must
    /// be the one to find that out, and a cubin for a target that was linked is never needed.
    fn thin_link_input(&self, part: &mut Part<'a>) -> Result<(), String> {
        if !part.section.is_link_input {
            return Ok(());
        }
        let mut users = Vec::new();
        for name in &part.section.link_names {
            let serves = |user: &&Part<'_>| {
                !user.section.is_link_input && user.section.link_names.contains(name)
            };
            let before = users.len();
            users.extend(self.parts.iter().filter(serves));
            if users.len() == before {
                return Err("its `-rdc` code is not device-linked by a packed object; \
                    run `nvcc -dlink` first, and link its output"
                    .to_owned());
            }
        }
        for entries in &mut part.entries {
            entries.retain(|(image, _)| {
                image.kind != ImageKind::CUBIN
                    || !users.iter().all(|user| user.has_cubins_for(&image.target))
            });
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn packs(&self) -> BTreeSet<Digest> {
        let fatbins = self.parts.iter().flat_map(|part| &part.section.fatbins);
        fatbins.map(|(digest, _)| *digest).collect()
    }

    /// A module is named after its object, and numbered where that is not enough.
    fn names(&self) -> BTreeMap<Digest, String> {
        let (mut names, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for part in &self.parts {
            let stem = module_stem(&part.object);
            for ((digest, _), entries) in part.section.fatbins.iter().zip(&part.entries) {
                if !entries.is_empty() && !names.contains_key(digest) {
                    let numbered = (2..).map(|number| format!("{stem}.{number}"));
                    let free = iter::once(stem.clone())
                        .chain(numbered)
                        .find(|name| taken.insert(name.clone()));
                    names.extend(free.map(|name| (*digest, name)));
                }
            }
        }
        names
    }

    /// The modules that a device-linked part falls back on, if the pack has all of them.
    fn fallback(&self, part: &Part<'_>, names: &BTreeMap<Digest, String>) -> Option<String> {
        let mut modules = BTreeSet::new();
        for name in part
            .section
            .link_names
            .iter()
            .filter(|_| !part.section.is_link_input)
        {
            let mut sections = self.parts.iter().map(|input| &input.section);
            let input =
                sections.find(|input| input.is_link_input && input.link_names.contains(name))?;
            for (digest, _) in &input.fatbins {
                modules.insert(names.get(digest)?.as_str());
            }
        }
        (!modules.is_empty()).then(|| Vec::from_iter(modules).join(" "))
    }

    pub(super) fn pack(&self, level: Level) -> Result<Packed> {
        let (mut packer, names, mut added) =
            (Packer::new().level(level), self.names(), BTreeSet::new());
        for part in &self.parts {
            for ((digest, _), entries) in part.section.fatbins.iter().zip(&part.entries) {
                let Some(name) = names.get(digest).filter(|_| added.insert(digest)) else {
                    continue;
                };
                let fatbin = fatbin::assemble(&Vec::from_iter(
                    entries.iter().map(|(_, entry)| entry.bytes),
                ));
                let mut input = crate::Input::bytes(&part.object, fatbin).module(name);
                if let Some(modules) = self.fallback(part, &names) {
                    input = input.metadata(LINK_INPUTS_KEY, modules);
                }
                packer = packer.input(input);
            }
        }
        let pack = Reader::new(Box::new(packer.to_bytes()?.0))?;
        let position = |(digest, name): (Digest, String)| match pack.catalog().find(&name) {
            Some(position) => Ok((digest, position as u64)),
            None => Err(Error::damaged(format!(
                "module `{name}` is missing from its pack"
            ))),
        };
        let modules = names.into_iter().map(position).collect::<Result<_>>()?;
        Ok(Packed { pack, modules })
    }

    pub(super) fn changes(&self, input: usize) -> bool {
        self.parts.iter().any(|part| part.input == input)
    }

    /// An input's bytes with stubs in place of its packed fatbins.
    pub(super) fn with_stubs(&self, input: usize, bytes: &[u8], packed: &Packed) -> Vec<u8> {
        let mut copy = Copy::of(bytes);
        for part in self.parts.iter().filter(|part| part.input == input) {
            part.section.cut(&mut copy, |digest| {
                let module = packed.modules.get(digest).copied();
                stub::to_bytes(packed.pack.bytes(), module.unwrap_or(stub::NO_MODULE))
            });
        }
        copy.bytes
    }
}

/// An object's name up to its first dot, in letters that any tool takes.
fn module_stem(object: &str) -> String {
    // nvcc calls its own objects `tmpxft_PROCESS_00000000-STEP_NAME.o`.
    let temporary = object.strip_prefix("tmpxft_");
    let name = temporary.and_then(|rest| rest.splitn(3, '_').nth(2));
    let stem = name.unwrap_or(object).split('.').find(|it| !it.is_empty());
    let is_odd = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
    stem.unwrap_or("module").replace(is_odd, "_")
}

/// A link's pack, and the position of each fatbin's module in it.
pub(super) struct Packed {
    pub(super) pack: Reader,
    modules: BTreeMap<Digest, u64>,
}
