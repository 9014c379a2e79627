//! Measurements that need a fresh process: no cache is warm, and no memory is mapped yet.

use std::fs::{self, File};
use std::hint::black_box;
use std::io;
use std::path::{Path, PathBuf};

use kernpack_formats::fatbin::{Compression, Entry, Fatbin};
use kernpack_formats::pack::Reader;
use kernpack_formats::store::in_memory;
use kernpack_formats::{ImageInfo, Target};
use kernpack_packer::{Input, Level, Packer};

use crate::measure::{peak_memory, timed};
use crate::{Result, load};

/// Each prints one number: seconds, or for those that pack, peak MiB.
#[derive(clap::Subcommand)]
pub(crate) enum Job {
    /// Packs the files of a list whose lines are a module's name if any, a tab and a path.
    Pack {
        level: String,
        list: PathBuf,
        out: PathBuf,
    },
    /// Decodes the images of a lane.
    DecodePack {
        pack: PathBuf,
        lane: String,
    },
    /// Likewise, from a file of fatbins.
    DecodeFatbins {
        fatbins: PathBuf,
        lane: String,
    },
    Zstd {
        input: PathBuf,
        out: PathBuf,
    },
    DecodeZstd {
        input: PathBuf,
    },
    Load(load::Once),
}

/// What tells apart the images that one GPU needs from all others.
pub(crate) fn lane(info: &ImageInfo) -> String {
    info.target_name()
}

impl Job {
    pub(crate) fn run(self) -> Result<()> {
        let number = match self {
            Self::Pack { level, list, out } => pack(&level, &list, &out)?,
            Self::DecodePack { pack, lane } => decode_pack(&pack, &lane)?,
            Self::DecodeFatbins { fatbins, lane } => decode_fatbins(&fatbins, &lane)?,
            Self::Zstd { input, out } => solid_zstd(&input, &out)?,
            Self::DecodeZstd { input } => {
                let stored = fs::read(input)?;
                timed(|| Ok(zstd::stream::copy_decode(&stored[..], io::sink())?))?.1
            }
            Self::Load(once) => once.run()?,
        };
        println!("{number}");
        Ok(())
    }
}

fn pack(level: &str, list: &Path, out: &Path) -> Result<f64> {
    let mut packer = Packer::new().level(match level {
        "fast" => Level::Fast,
        "max" => Level::Max,
        _ => Level::Default,
    });
    for (name, path) in fs::read_to_string(list)?
        .lines()
        .filter_map(|line| line.split_once('\t'))
    {
        packer = packer.input(match name {
            "" => Input::path(path),
            name => Input::path(path).module(name),
        });
    }
    packer.write(out)?;
    peak_memory()
}

fn solid_zstd(input: &Path, out: &Path) -> Result<f64> {
    let mut encoder = zstd::Encoder::new(File::create(out)?, 22)?;
    encoder.set_pledged_src_size(Some(fs::metadata(input)?.len()))?;
    encoder.long_distance_matching(true)?;
    io::copy(&mut File::open(input)?, &mut encoder)?;
    encoder.finish()?;
    peak_memory()
}

fn decode_pack(pack: &Path, wanted: &str) -> Result<f64> {
    let reader = Reader::new(Box::new(fs::read(pack)?))?;
    reader.store().set_threads(1);
    let images = reader.catalog().images.iter().enumerate();
    let is_wanted = |info: &ImageInfo| lane(info) == wanted;
    let images: Vec<usize> = images
        .filter(|image| is_wanted(&image.1.info))
        .map(|image| image.0)
        .collect();
    let decode = |&image: &usize| {
        black_box(
            reader
                .store()
                .image_from(&in_memory(reader.payload()), image)?,
        );
        Ok(())
    };
    Ok(timed(|| images.iter().try_for_each(decode))?.1)
}

/// Calls the decompressors directly, so that the peer pays for no check of ours.
fn decode_fatbins(fatbins: &Path, wanted: &str) -> Result<f64> {
    const CUBIN: u16 = 2;
    let bytes = fs::read(fatbins)?;
    let (mut rest, mut entries) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let fatbin = Fatbin::parse(rest)?;
        rest = &rest[fatbin.bytes.len()..];
        for (_, entry) in fatbin.entries() {
            entries.push(entry?);
        }
    }
    entries.retain(|entry| {
        let prefix = if entry.header.kind == CUBIN {
            "sm_"
        } else {
            "compute_"
        };
        entry
            .header
            .target()
            .is_some_and(|sm| Target::from(sm).to_string().replace("sm_", prefix) == wanted)
    });
    if entries.is_empty() {
        return Err(format!("fatbinary wrote no {wanted}").into());
    }
    let mut zstd = zstd::bulk::Decompressor::new()?;
    let decode = |entry: &Entry<'_>| {
        let header = entry.header;
        let payload = &entry.bytes[header.payload_offset as usize..];
        let (stored, len) = (
            &payload[..header.compressed_len as usize],
            header.decompressed_len as usize,
        );
        black_box(match header.compression()? {
            Compression::Zstd => zstd.decompress(stored, len)?,
            Compression::Lz4 => lz4_flex::block::decompress(stored, len)?,
            _ => payload.to_vec(),
        });
        Ok(())
    };
    Ok(timed(|| entries.iter().try_for_each(decode))?.1)
}
