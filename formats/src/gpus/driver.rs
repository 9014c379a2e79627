//! The table of NVIDIA drivers.

use std::fmt;

use super::jetpack;
use crate::target::ComputeCapability;
use crate::version::number;
use crate::{Error, Result, Version};

/// A CUDA release, the newest PTX that its driver knows, and that driver's first branch.
struct Release {
    cuda: Version,
    ptx: Version,
    branch: Option<u16>,
}

const fn release(cuda: (u16, u16), ptx: (u16, u16), branch: u16) -> Release {
    let branch = if branch == 0 { None } else { Some(branch) };
    Release {
        cuda: Version::new(cuda.0, cuda.1),
        ptx: Version::new(ptx.0, ptx.1),
        branch,
    }
}

#[rustfmt::skip]
const RELEASES: &[Release] = &[
    release((3, 0), (2, 0), 195),  release((3, 2), (2, 2), 260),  release((4, 0), (2, 3), 270),  release((4, 2), (3, 0), 295),
    release((5, 0), (3, 1), 304),  release((5, 5), (3, 2), 319),  release((6, 0), (4, 0), 331),  release((6, 5), (4, 1), 340),
    release((7, 0), (4, 2), 346),  release((7, 5), (4, 3), 352),  release((8, 0), (5, 0), 367),  release((9, 0), (6, 0), 384),
    release((9, 1), (6, 1), 387),  release((9, 2), (6, 2), 396),  release((10, 0), (6, 3), 410), release((10, 1), (6, 4), 418),
    release((10, 2), (6, 5), 440), release((11, 0), (7, 0), 450), release((11, 1), (7, 1), 455), release((11, 2), (7, 2), 460),
    release((11, 3), (7, 3), 465), release((11, 4), (7, 4), 470), release((11, 5), (7, 5), 495), release((11, 6), (7, 6), 510),
    release((11, 7), (7, 7), 515), release((11, 8), (7, 8), 520), release((12, 0), (8, 0), 525), release((12, 1), (8, 1), 530),
    release((12, 2), (8, 2), 535), release((12, 3), (8, 3), 545), release((12, 4), (8, 4), 550), release((12, 5), (8, 5), 555),
    release((12, 6), (8, 5), 560), release((12, 7), (8, 6), 565), release((12, 8), (8, 7), 570), release((12, 9), (8, 8), 575),
    release((13, 0), (9, 0), 580), release((13, 1), (9, 1), 590), release((13, 2), (9, 2), 595), release((13, 3), (9, 3), 610),
    release((13, 4), (9, 4), 615), release((13, 5), (9, 5), 0),
];

/// Branch numbers are at least this far apart. So driver 616 belongs to the branch 615.
const BRANCH_STEP: u16 = 5;

/// The branch of JetPack 6's driver, whose number stayed the same from CUDA 12.2 to 12.6.
const JETSON_BRANCH: u16 = 540;

/// From this major version of CUDA on, a driver takes the cubins of every minor version.
pub(crate) const FIRST_WITH_MINOR_COMPATIBILITY: u16 = 11;

/// An NVIDIA driver, known by the CUDA version that it implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DriverVersion(Version);

impl DriverVersion {
    /// A driver newer than every one in the table, which is assumed to take any toolkit's code.
    pub const NEWEST: Self = Self(Version::new(u16::MAX, 0));

    /// The first driver that reads zstd entries in a fatbin.
    pub const FIRST_WITH_ZSTD: Self = Self(Version::new(12, 4));

    /// The first driver that is assumed to read concatenated entries. CUDA 13.4 is the first toolkit
    /// that writes them, and driver 580 is known to skip them.
    pub const FIRST_WITH_CONCAT: Self = Self(Version::new(13, 4));

    pub const fn of_cuda(cuda: Version) -> Self {
        Self(cuda)
    }

    /// Reads `12.4`, `550`, `r550`, `550.54.14` or `JetPack 6.2`. `55` is refused as a likely typo.
    pub fn parse(text: &str) -> Result<Self> {
        let word = text.trim().to_ascii_lowercase();
        if let Some(version) = word.strip_prefix("jetpack").or(word.strip_prefix("jp")) {
            return Self::of_jetpack(version.trim_start_matches([' ', '-'])).ok_or_else(|| {
                Error::usage(format!("unknown JetPack {text:?}: give one such as JetPack 6.2, or its CUDA version, such as 12.6"))
            });
        }
        let digits = word
            .strip_prefix("cuda")
            .or_else(|| word.strip_prefix('r'))
            .unwrap_or(&word)
            .trim_start();
        let parts: Option<Vec<u16>> = digits.split('.').map(number).collect();
        let driver = match parts.as_deref() {
            Some(&[JETSON_BRANCH, ..]) => {
                return Err(Error::usage(format!(
                    "driver {text} is Jetson's, which comes with several versions of CUDA: give the JetPack, \
                     such as `JetPack 6.2`, or the CUDA version that nvidia-smi shows, such as 12.6"
                )));
            }
            Some(&[branch @ 100..1000, ..]) => Self::of_branch(branch),
            Some(&[major @ 3..30]) => Some(Self(Version::new(major, 0))),
            Some(&[major @ 3..30, minor, ..]) => Some(Self(Version::new(major, minor))),
            _ => (word == "newest").then_some(Self::NEWEST),
        };
        driver.ok_or_else(|| {
            Error::usage(format!("unknown driver version {text:?}: give a CUDA version such as 12.4, or a driver such as 550 or 550.54.14"))
        })
    }

    /// Reads several drivers, split by commas, semicolons or blanks. They come back oldest first.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        let mut words = (list.split([',', ';', ' '])).filter(|word| !word.is_empty());
        let mut drivers = std::collections::BTreeSet::new();
        while let Some(word) = words.next() {
            let is_prefix = ["cuda", "jetpack", "jp"].contains(&&*word.to_ascii_lowercase());
            drivers.insert(match is_prefix.then(|| words.next()).flatten() {
                Some(version) => Self::parse(&format!("{word} {version}"))?,
                None => Self::parse(word)?,
            });
        }
        match drivers.is_empty() {
            true => Err(Error::usage("the list of drivers is empty")),
            false => Ok(Vec::from_iter(drivers)),
        }
    }

    fn of_jetpack(version: &str) -> Option<Self> {
        let mut parts = version.split('.').map(number);
        let (major, minor) = (parts.next()??, parts.next()??);
        jetpack::cuda_of(Version::new(major, minor)).map(Self)
    }

    fn of_branch(branch: u16) -> Option<Self> {
        if RELEASES
            .iter()
            .filter_map(|release| release.branch)
            .all(|known| branch >= known + BRANCH_STEP)
        {
            return Some(Self::NEWEST);
        }
        RELEASES
            .iter()
            .rfind(|release| release.branch.is_some_and(|first| first <= branch))
            .map(|release| Self(release.cuda))
    }

    /// Every driver in the table, oldest first, then [`NEWEST`](Self::NEWEST).
    pub fn all() -> impl Iterator<Item = Self> {
        RELEASES
            .iter()
            .map(|release| Self(release.cuda))
            .chain([Self::NEWEST])
    }

    /// The CUDA version, unless this is [`NEWEST`](Self::NEWEST).
    pub fn cuda(self) -> Option<Version> {
        (self != Self::NEWEST).then_some(self.0)
    }

    /// The first driver branch with this CUDA version, where that is known.
    pub fn branch(self) -> Option<u16> {
        RELEASES
            .iter()
            .find(|release| release.cuda == self.0)?
            .branch
    }

    /// The newest PTX that this driver knows; `None` if it is newer than the table.
    pub fn newest_ptx(self) -> Option<Version> {
        let later = RELEASES.iter().position(|release| release.cuda >= self.0)?;
        let own = if RELEASES[later].cuda == self.0 {
            later
        } else {
            later.saturating_sub(1)
        };
        Some(RELEASES[own].ptx)
    }

    /// The first driver that knows this PTX.
    pub fn first_with_ptx(isa: Version) -> Self {
        RELEASES
            .iter()
            .find(|release| release.ptx >= isa)
            .map_or(Self::NEWEST, |release| Self(release.cuda))
    }

    /// The first driver that knows this Tile IR, whose versions are those of CUDA.
    pub fn first_with_tile_ir(version: Version) -> Self {
        Self(version)
    }

    /// The first driver that takes this toolkit's cubins: that of its major version, or before CUDA 11
    /// its own.
    pub fn first_with_toolkit(toolkit: Version) -> Self {
        match toolkit.major() {
            major @ FIRST_WITH_MINOR_COMPATIBILITY.. => Self(Version::new(major, 0)),
            _ => Self(toolkit),
        }
    }

    /// The driver as a noun phrase: `driver 570 (CUDA 12.8)`.
    pub fn phrase(self) -> String {
        match (self.branch(), self.cuda()) {
            (Some(_), _) => format!("driver {self}"),
            (None, Some(cuda)) => format!("the driver of CUDA {cuda}"),
            (None, None) => "the newest driver".to_owned(),
        }
    }

    /// What the owner of a GPU has to install to get this driver. For a Jetson, whose drivers are not
    /// those of other GPUs, that is `CUDA 12.4 (JetPack 6.1)`. Otherwise it is the [`phrase`](Self::phrase).
    pub fn phrase_for(self, gpu: ComputeCapability) -> String {
        match self.cuda().filter(|_| jetpack::is_jetson(gpu)) {
            Some(cuda) => match jetpack::first_with(gpu, cuda) {
                Some(jetpack) => format!("CUDA {cuda} (JetPack {jetpack})"),
                None => format!("CUDA {cuda}"),
            },
            None => self.phrase(),
        }
    }
}

/// `570 (CUDA 12.8)`, `CUDA 13.5` or `newest`.
impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.branch(), self.cuda()) {
            (Some(branch), _) => write!(f, "{branch} (CUDA {})", self.0),
            (None, Some(cuda)) => write!(f, "CUDA {cuda}"),
            (None, None) => f.write_str("newest"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> DriverVersion {
        DriverVersion::parse(text).unwrap()
    }

    #[test]
    fn every_spelling_names_the_same_driver() {
        for text in [
            "12.4",
            "12.4.1",
            "CUDA 12.4",
            "550",
            "r550",
            "R550",
            "550.54.14",
            "552.22",
        ] {
            assert_eq!(parse(text).to_string(), "550 (CUDA 12.4)", "{text}");
        }
        for text in ["", "55", "r", "12.x", "1", "100", "12040", "-550"] {
            assert!(DriverVersion::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_jetson_has_a_jetpack_in_place_of_a_driver() {
        assert_eq!(["JetPack 6.2.1", "jp6.1"].map(parse), [parse("12.6"); 2]);
        assert_eq!(parse("jetpack 5.1"), parse("11.4"));
        for text in ["540.4.0", "540", "JetPack 6", "JetPack 9.9"] {
            let message = DriverVersion::parse(text).unwrap_err().to_string();
            assert!(message.contains("JetPack 6.2"), "{message}");
        }
        let phrases = [(8, 7), (7, 2), (8, 6)]
            .map(|(major, minor)| parse("12.4").phrase_for(ComputeCapability::new(major, minor)));
        assert_eq!(
            phrases,
            [
                "CUDA 12.4 (JetPack 6.1)",
                "CUDA 12.4",
                "driver 550 (CUDA 12.4)"
            ]
        );
    }

    #[test]
    fn a_list_has_each_driver_once() {
        let drivers = DriverVersion::parse_list("580, CUDA 12.4 550;JetPack 6.2").unwrap();
        assert_eq!(drivers, ["550", "560", "580"].map(parse));
        assert!(DriverVersion::parse_list(" ,").is_err());
    }

    #[test]
    fn minor_versions_are_compatible_only_from_cuda_11() {
        let first = |major, minor| DriverVersion::first_with_toolkit(Version::new(major, minor));
        assert_eq!([first(10, 2), first(11, 8)], ["440", "450"].map(parse));
    }

    #[test]
    fn a_driver_past_the_table_is_offered_every_ptx() {
        assert_eq!(parse("570").newest_ptx(), Some(Version::new(8, 7)));
        assert_eq!(parse("616.10").newest_ptx(), Some(Version::new(9, 4)));
        assert_eq!(parse("14.0").newest_ptx(), None);
        assert_eq!(parse("700").newest_ptx(), None);
    }
}
