//! Lists of GPUs and architectures, as people, PyTorch and CMake write them.

use super::products::{self, BRANDS, Product};
use super::{Gpu, amd, nvidia};
use crate::target::{Gfx, Sm, Suffix};
use crate::version::{self, number};
use crate::{Error, Result};

const MAX_NAME_WORDS: usize = 10;
/// From here on, a capability that the table lacks is taken for a new GPU rather than a typo.
const NEW_GPUS: std::ops::Range<u16> = 100..300;

/// One thing that a list asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// An NVIDIA target, and which forms of code a compiler should make for it.
    Sm(Sm, Code),
    /// A GPU that no NVIDIA target stands for.
    Other(Gpu),
    /// CMake's `all`.
    All,
    /// CMake's `all-major`.
    AllMajor,
    /// The GPUs of this machine.
    Native,
}

/// The forms of code that an [`Item`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// `8.6`: a cubin; in CMake's own variables, PTX too.
    Unstated,
    /// `sm_86`, `86-real`.
    Cubin,
    /// `compute_86`, `86-virtual`.
    Ptx,
    /// `8.6+PTX`.
    Both,
}

/// One name in a list, with what it asks for.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The name as it was written.
    pub text: String,
    /// One item, or several for the name of an architecture.
    pub items: Vec<Item>,
    /// It names a product whose GPU comes only with an Arm processor, such as a Jetson or a GH200.
    pub is_arm_system: bool,
    kind: EntryKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum EntryKind {
    Product,
    Architecture,
    Other,
}

/// Reads a list split by commas, semicolons or blanks. An unknown or ambiguous name is an error.
pub fn parse(list: &str) -> Result<Vec<Item>> {
    let entries = parse_entries(list)?.into_iter();
    Ok(entries.flat_map(|entry| entry.items).collect())
}

/// As [`parse`], and keeps the names apart.
pub fn parse_entries(list: &str) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    for part in list.split([',', ';']) {
        let words: Vec<&str> = part.split_whitespace().collect();
        let (mut rest, first_of_part) = (words.as_slice(), entries.len());
        while let Some(first) = rest.first() {
            // Product names hold blanks too, so the longest run of words that is a name wins.
            let longest = (1..=rest.len().min(MAX_NAME_WORDS))
                .rev()
                .find_map(|len| Some((len, parse_words(&rest[..len])?)));
            let (len, entry) = longest.ok_or_else(|| unknown(first, part.trim()))?;
            entries.push(entry?);
            if let [.., before, entry] = &entries[first_of_part..] {
                refuse_product_beside_its_architecture(before, entry)?;
            }
            rest = &rest[len..];
        }
    }
    if entries.is_empty() {
        return Err(Error::usage("the list of GPUs is empty"));
    }
    Ok(entries)
}

/// `A100 Ampere` could be one GPU, or a list that has every GPU of the architecture.
fn refuse_product_beside_its_architecture(first: &Entry, second: &Entry) -> Result<()> {
    let (product, architecture) = match (first.kind, second.kind) {
        (EntryKind::Product, EntryKind::Architecture) => (first, second),
        (EntryKind::Architecture, EntryKind::Product) => (second, first),
        _ => return Ok(()),
    };
    let is_member = |item| architecture.items.contains(item);
    if architecture.items.len() == 1 || !product.items.iter().all(is_member) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "\"{} {}\" could mean only the {}, or every {} GPU: leave one name out, or put a comma between them",
        first.text, second.text, product.text, architecture.text
    )))
}

/// The GPUs that a list's items stand for, once each. `native` is called only if the list has the
/// word `native`.
pub fn gpus<E>(
    items: &[Item],
    mut native: impl FnMut() -> Result<Vec<Gpu>, E>,
) -> Result<Vec<Gpu>, E> {
    let mut gpus = Vec::new();
    for item in items {
        let table = nvidia::GPUS.iter().map(|known| known.capability);
        let found = match item {
            Item::Sm(sm, _) => vec![Gpu::Nvidia(sm.capability())],
            Item::Other(gpu) => vec![gpu.clone()],
            Item::All => table.map(Gpu::Nvidia).collect(),
            Item::AllMajor => table
                .filter(|gpu| gpu.minor() == 0)
                .map(Gpu::Nvidia)
                .collect(),
            Item::Native => native()?,
        };
        for gpu in found {
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
            }
        }
    }
    Ok(gpus)
}

fn unknown(word: &str, part: &str) -> Error {
    // If the first word is a brand, the mistake is in the rest of the name, so quote all of it.
    let word = if BRANDS.contains(&&*word.to_ascii_lowercase()) {
        part
    } else {
        word
    };
    let place = if word == part {
        String::new()
    } else {
        format!(" in {part:?}")
    };
    Error::usage(format!(
        "unknown GPU {word:?}{place}: write one like 8.6, sm_90a, A100, RTX 4090, hopper or gfx942"
    ))
}

/// Reads words that are one name, unless they are none.
fn parse_words(words: &[&str]) -> Option<Result<Entry>> {
    let written = words.join(" ");
    let text = written.to_ascii_lowercase();
    let (text, code) = match text.strip_suffix("+ptx") {
        Some(rest) => (rest.trim_end(), Code::Both),
        None => (text.as_str(), Code::Unstated),
    };
    let (mut kind, mut is_arm_system) = (EntryKind::Other, false);
    let items = if let Some((sm, own_code)) = parse_sm(text) {
        vec![Item::Sm(
            sm,
            if code == Code::Both { code } else { own_code },
        )]
    } else if let Some(item) = parse_keyword(text).filter(|_| code == Code::Unstated) {
        vec![item]
    } else if let Some(gpus) = parse_architecture(text) {
        kind = EntryKind::Architecture;
        gpus.iter().map(|gpu| item_of(gpu, code)).collect()
    } else {
        match products::find(text).as_slice() {
            [] => return None,
            [product] => {
                (kind, is_arm_system) = (EntryKind::Product, product.is_in_arm_system());
                vec![item_of(&product.gpu, code)]
            }
            several => return Some(Err(ambiguous(&written, several))),
        }
    };
    Some(Ok(Entry {
        text: written,
        items,
        is_arm_system,
        kind,
    }))
}

fn item_of(gpu: &Gpu, code: Code) -> Item {
    match gpu {
        Gpu::Nvidia(gpu) => Item::Sm(Sm::plain(*gpu), code),
        other => Item::Other(other.clone()),
    }
}

fn ambiguous(name: &str, readings: &[&Product]) -> Error {
    let readings = readings
        .iter()
        .map(|own| format!("{} ({})", own.gpu, own.name));
    Error::usage(format!(
        "{name:?} could mean {}: write the target that you mean",
        Vec::from_iter(readings).join(" or ")
    ))
}

fn parse_sm(word: &str) -> Option<(Sm, Code)> {
    let prefixed = |prefix| {
        word.strip_prefix(prefix)
            .map(|rest: &str| rest.strip_prefix('_').unwrap_or(rest))
    };
    let cubin = word
        .strip_suffix("-real")
        .or_else(|| prefixed("sm"))
        .map(|digits| (digits, Code::Cubin));
    let ptx = word
        .strip_suffix("-virtual")
        .or_else(|| prefixed("compute"))
        .map(|digits| (digits, Code::Ptx));
    let (digits, code) = cubin.or(ptx).unwrap_or((word, Code::Unstated));
    let sm = match digits.split_once('.') {
        Some((major, minor)) => {
            let minor = Sm::parse_number(minor).filter(|minor| minor.number < 10)?;
            Sm {
                number: number(major)?.checked_mul(10)?.checked_add(minor.number)?,
                ..minor
            }
        }
        None => Sm::parse_number(digits)?,
    };
    let exists = nvidia::find(sm.capability()).is_some() || NEW_GPUS.contains(&sm.number);
    let first_with_suffix = match sm.suffix {
        Suffix::Plain => 0,
        Suffix::Arch => 90,
        Suffix::Family => 100,
    };
    (exists && sm.number >= first_with_suffix).then_some((sm, code))
}

fn parse_keyword(word: &str) -> Option<Item> {
    let spirv = || version::parse(word.strip_prefix("spirv")?.trim_start_matches('-'));
    let is_gpu = |gfx: &Gfx| match amd::find(&gfx.processor) {
        Some(known) => !known.is_generic(),
        // A GPU newer than the table has a longer or higher number than all in it.
        None => u16::from_str_radix(&gfx.processor["gfx".len()..], 16)
            .is_ok_and(|model| model >= 0x1100),
    };
    Some(match word {
        "all" => Item::All,
        "all-major" => Item::AllMajor,
        "native" => Item::Native,
        "future" => Item::Other(Gpu::Nvidia(nvidia::FUTURE)),
        "opencl" => Item::Other(Gpu::OpenCl(None)),
        _ if word.starts_with("gfx") => Item::Other(Gpu::Amd(Gfx::parse(word).filter(is_gpu)?)),
        _ => Item::Other(Gpu::OpenCl(Some(spirv()?))),
    })
}

/// The GPUs of an architecture, such as `hopper`, `NVIDIA Ada Lovelace` or `CDNA 3`.
fn parse_architecture(text: &str) -> Option<Vec<Gpu>> {
    let words = text.split([' ', '-', '_']);
    let name: String = words.skip_while(|word| BRANDS.contains(word)).collect();
    let has_name = |names: &str| !name.is_empty() && names.split(' ').any(|known| known == name);
    let nvidia = (nvidia::GPUS.iter())
        .filter(|known| has_name(known.architecture))
        .map(|known| Gpu::Nvidia(known.capability));
    let amd = (amd::PROCESSORS.iter())
        .filter(|known| has_name(known.architecture))
        .filter_map(|known| Gfx::parse(known.name).map(Gpu::Amd));
    Some(Vec::from_iter(nvidia.chain(amd))).filter(|gpus| !gpus.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> String {
        let gpus = gpus::<Error>(&parse(list).unwrap(), || unreachable!()).unwrap();
        gpus.iter()
            .map(Gpu::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn every_spelling_of_a_gpu_is_read() {
        for list in [
            "8.6",
            "86",
            "sm_86",
            "SM86",
            "compute_86",
            "8.6+PTX",
            "86-real",
            "86-virtual",
            "A10",
            "rtx3090",
            "NVIDIA GeForce RTX 3080 Ti",
            "RTX 3080ti",
        ] {
            assert_eq!(names(list), "sm_86", "{list}");
        }
        assert_eq!(
            names("9.0a; 10.1,A100-SXM4-80GB RTX 4090 GTX 580 hopper"),
            "sm_90 sm_110 sm_80 sm_89 sm_20"
        );
        assert_eq!(
            names("Jetson Orin Nano, Jetson Nano, Ampere 13.0 future"),
            "sm_87 sm_53 sm_80 sm_86 sm_130 future"
        );
        assert_eq!(
            names("MI300X gfx90a:xnack+ RX 7900 XTX spirv1.2 opencl"),
            "gfx942 gfx90a:xnack+ gfx1100 spirv1.2 opencl"
        );
    }

    #[test]
    fn the_names_that_nvidia_smi_prints_are_read() {
        let list = "Tesla V100-SXM2-16GB, Quadro RTX 6000, NVIDIA RTX A4500, NVIDIA RTX 6000 Ada Generation, \
                    NVIDIA H100 80GB HBM3, NVIDIA RTX PRO 6000 Blackwell Server Edition";
        assert_eq!(names(list), "sm_70 sm_75 sm_86 sm_89 sm_90 sm_120");
    }

    #[test]
    fn products_are_known_in_all_their_forms() {
        for (name, target) in [
            ("NVIDIA B300 SXM6 AC", "sm_103"),
            ("NVIDIA GH200 144G HBM3e", "sm_90"),
            ("NVIDIA H20-3e", "sm_90"),
            ("NVIDIA GeForce RTX 5090 D v2", "sm_120"),
            (
                "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
                "sm_120",
            ),
            ("RTX 6000 Blackwell", "sm_120"),
            ("RTX PRO 6000", "sm_120"),
            ("rtxpro6000", "sm_120"),
            ("NVIDIA RTX 6000D", "sm_120"),
            ("RTX 4000 SFF Ada", "sm_89"),
            ("NVIDIA GeForce RTX 3050 A Laptop GPU", "sm_89"),
            ("NVIDIA GeForce RTX 2050", "sm_86"),
            ("A6000", "sm_86"),
            ("NVIDIA A10-4Q", "sm_86"),
            ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "sm_80"),
            ("GeForce GTX 1660 Ti with Max-Q Design", "sm_75"),
            ("TITAN X (Pascal)", "sm_61"),
            ("GeForce GTX TITAN X", "sm_52"),
            ("GTX 750 Ti", "sm_50"),
            ("Tesla K20Xm", "sm_35"),
            ("K40", "sm_35"),
            ("Quadro K420", "sm_30"),
            ("GRID M10-8Q", "sm_50"),
            ("GRID V100DX-32C", "sm_70"),
            ("NVIDIA H100XM-80C", "sm_90"),
            ("Quadro 600", "sm_21"),
            ("Orin (nvgpu)", "sm_87"),
            ("NVIDIA Thor", "sm_110"),
            ("NVIDIA Tegra X1", "sm_53"),
            ("Xavier", "sm_72"),
            ("AMD Instinct MI300X VF", "gfx942"),
            ("AMD Radeon AI PRO R9700", "gfx1201"),
            ("AMD Radeon 780M Graphics", "gfx1103"),
            ("RX 6800M", "gfx1031"),
            ("gfx1170", "gfx1170"),
        ] {
            assert_eq!(names(name), target, "{name}");
        }
    }

    #[test]
    fn each_product_that_reports_show_means_the_gpu_of_its_row() {
        let nvidia = (nvidia::GPUS.iter())
            .map(|own| (own.headline, Gpu::Nvidia(own.capability).to_string()));
        let amd = (amd::PROCESSORS.iter()).map(|own| (own.headline, own.name.to_owned()));
        for (headline, gpu) in nvidia
            .chain(amd)
            .filter(|(headline, _)| !headline.is_empty())
        {
            assert_eq!(names(headline), gpu, "{headline}");
        }
    }

    #[test]
    fn a_name_with_several_readings_is_refused_with_all_of_them() {
        for (name, readings) in [
            (
                "RTX 6000",
                &["sm_75 (Quadro RTX 6000)", "sm_89", "sm_120"][..],
            ),
            ("GeForce GT 730", &["sm_21", "sm_30", "sm_35"]),
            ("TITAN X", &["sm_52", "sm_61"]),
            ("A100 Ampere", &["only the A100", "every Ampere GPU"]),
            ("Blackwell B200", &["only the B200"]),
        ] {
            let message = parse(name).unwrap_err().to_string();
            assert!(
                readings.iter().all(|own| message.contains(own)),
                "{message}"
            );
        }
        assert_eq!(names("A100, Ampere"), "sm_80 sm_86");
        assert_eq!(names("H100 Hopper T4 Ampere"), "sm_90 sm_75 sm_80 sm_86");
    }

    #[test]
    fn only_a_products_name_says_which_processor_is_beside_it() {
        let entries =
            parse_entries("GH200 GB200 DGX Spark Jetson Orin Thor H100 B200 12.1").unwrap();
        let arm = entries.iter().filter(|entry| entry.is_arm_system);
        let arm = Vec::from_iter(arm.map(|entry| entry.text.as_str()));
        assert_eq!(arm, ["GH200", "GB200", "DGX Spark", "Jetson Orin", "Thor"]);
    }

    #[test]
    fn each_spelling_asks_for_its_form_of_code() {
        let items = parse("7.5 sm_80 86-real compute_89 90-virtual 9.0a+PTX").unwrap();
        let codes = items.iter().map(|item| match item {
            Item::Sm(_, code) => *code,
            other => panic!("{other:?}"),
        });
        assert!(codes.eq([
            Code::Unstated,
            Code::Cubin,
            Code::Cubin,
            Code::Ptx,
            Code::Ptx,
            Code::Both
        ]));
    }

    #[test]
    fn an_unknown_word_is_never_dropped() {
        for list in [
            "",
            "8.6 banana",
            "RTX",
            "RTX 9999",
            "4090",
            "580",
            "8.5",
            "8.60",
            "8.6a",
            "nvidia",
            "gfx11-generic",
            "gfx90x",
            "8 6",
        ] {
            assert!(parse(list).is_err(), "{list:?}");
        }
    }
}
