//! Compares kernpack's selection with what NVIDIA's driver and its linker were seen to do.
//!
//! In the tables, `sm_90@13.5` is a cubin from toolkit 13.5, `ptx_80@7.0` is PTX of that version,
//! `!bad` marks a syntax error, and `#2` says that the second image ran.

use std::collections::BTreeSet;

use kernpack_formats::select::{Chooser, Jit, Platform, Reason, Rules, Selection, select};
use kernpack_formats::target::{ComputeCapability, Sm, Suffix};
use kernpack_formats::{ImageInfo, ImageKind, Version, version};

const DRIVER: Version = Version::new(13, 0);
const H100: ComputeCapability = ComputeCapability::new(9, 0);

fn rows(table: &str) -> impl Iterator<Item = [&str; 3]> {
    let rows = table.lines().skip(1);
    rows.map(|line| line.split('\t').collect::<Vec<_>>().try_into().unwrap())
}

fn images(list: &str) -> Vec<ImageInfo> {
    let image = |word: &str| {
        let (kind, rest) = word.trim_end_matches("!bad").split_once('_').unwrap();
        let (kind, usual) = if kind == "sm" {
            (ImageKind::CUBIN, "13.0")
        } else {
            (ImageKind::PTX, "9.0")
        };
        let (target, version) = rest.split_once('@').unwrap_or((rest, usual));
        let mut info = ImageInfo::new(kind, Sm::parse_number(target).unwrap().into(), 0);
        info.version = version::parse(version);
        info
    };
    list.split(' ').map(image).collect()
}

fn on_h100(list: &str, variable: &str, chooser: Chooser) -> Selection {
    let rules = Rules {
        chooser,
        ..Rules::default()
    };
    let jit = match (variable.contains("FORCE"), variable.contains("DISABLE")) {
        (false, false) => Jit::Allow,
        (true, false) => Jit::Force,
        (false, true) => Jit::Disable,
        (true, true) => Jit::ForceAndDisable,
    };
    select(
        &images(list),
        &Platform::detected(H100, DRIVER).with_jit(jit),
        rules,
    )
}

#[test]
fn reports_on_fatbins_predict_the_driver() {
    let mut count = 0;
    for [list, variable, result] in rows(include_str!("../../data/driver-selection.tsv")) {
        let selection = on_h100(list, variable, Chooser::Driver);
        let has =
            |is: fn(&Reason) -> bool| selection.passed_over.iter().any(|(_, reason)| is(reason));
        let predicted = match selection.candidates.as_slice() {
            [only] => match list.split(' ').nth(only.image).unwrap() {
                word if word.ends_with("!bad") => "error 218".to_owned(),
                _ => format!("#{} ", only.image + 1),
            },
            [] if has(|reason| *reason == Reason::JitDisabled) => "error 223".to_owned(),
            [] if has(|reason| matches!(reason, Reason::PtxTooNew { .. })) => {
                "error 222".to_owned()
            }
            [] => "error 209".to_owned(),
            several => panic!("the driver tries one image, not {several:?}"),
        };
        assert!(
            result.starts_with(&predicted),
            "{list} with {variable}: {result}, not {predicted}"
        );
        count += 1;
    }
    assert_eq!(count, 336);
}

#[test]
fn the_loader_differs_from_the_driver_only_on_purpose() {
    let mut differences = BTreeSet::new();
    for [list, variable, result] in rows(include_str!("../../data/driver-selection.tsv")) {
        let (words, images) = (list.split(' ').collect::<Vec<_>>(), images(list));
        let mut tried = on_h100(list, variable, Chooser::Loader)
            .candidates
            .into_iter()
            .map(|candidate| candidate.image);
        let ours = tried
            .find(|&image| !words[image].ends_with("!bad"))
            .map(|image| &images[image]);
        let number = result
            .strip_prefix('#')
            .map(|rest| rest[..1].parse::<usize>().unwrap());
        differences.insert(match (number.map(|number| &images[number - 1]), ours) {
            (theirs, ours) if theirs == ours => continue,
            (None, Some(_)) if result.starts_with("error 222") => {
                "too new PTX gives way to older PTX"
            }
            (None, Some(_)) if result.starts_with("error 218") => {
                "broken PTX gives way to the next image"
            }
            (Some(theirs), Some(ours))
                if (theirs.kind, &theirs.target) == (ours.kind, &ours.target)
                    && ours.version > theirs.version =>
            {
                "of two images for one target, the newer wins, and not the first or last"
            }
            _ => panic!("{list} with {variable}: the driver gave {result}, the loader {ours:?}"),
        });
    }
    assert_eq!(differences.len(), 3, "{differences:?}");
}

#[test]
fn the_rules_differ_from_the_linker_only_on_purpose() {
    let mut differences = BTreeSet::new();
    for [target, list, result] in rows(include_str!("../../data/linker-selection.tsv")) {
        let gpu = Sm::parse_number(target).unwrap();
        let images = images(list);
        let selection = select(
            &images,
            &Platform::detected(gpu.capability(), DRIVER),
            Rules::default(),
        );
        let best = selection
            .candidates
            .iter()
            .find(|candidate| !candidate.uncertain)
            .map(|candidate| candidate.image);
        let ours = best.map_or("none", |image| list.split(' ').nth(image).unwrap());
        let suffix = best.map(|image| Sm::of(&images[image].target).unwrap().suffix);
        differences.insert(match ours {
            _ if ours == result => continue,
            _ if suffix.is_some_and(|suffix| suffix > gpu.suffix) && gpu.suffix != Suffix::Arch => {
                "a GPU runs `a` and `f` code, which the linker takes only for a target with that suffix"
            }
            _ if ours.starts_with("sm_") && result.starts_with("ptx_") => {
                "a cubin that fits beats PTX for a higher architecture, as that needs no JIT"
            }
            "ptx_101a" if target == "110a" => "sm_101a is sm_110a under its old name, and ptxas compiles it so",
            _ => panic!("{list} for {target}: the linker took {result}, the rules {ours}"),
        });
    }
    assert_eq!(differences.len(), 3, "{differences:?}");
}
