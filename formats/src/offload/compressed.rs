//! Clang's compressed bundle: a header, then a whole bundle as one zlib or zstd stream.

use md5::{Digest, Md5};

use crate::bytes::{Cursor, slice};
use crate::{Error, Result, decompress};

pub(super) const MAGIC: &[u8] = b"CCOB";

const METHOD_ZLIB: u16 = 0;
const METHOD_ZSTD: u16 = 1;

const WHAT: &str = "the compressed bundle";

struct Header {
    len: usize,
    method: u16,
    /// The stored length, with the header. Version 1 has no such field.
    total_len: Option<u64>,
    bundle_len: u64,
    hash: [u8; 8],
}

impl Header {
    fn parse(data: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::at(data, MAGIC.len() as u64, "the compressed bundle's header")?;
        let (version, method) = (cursor.u16()?, cursor.u16()?);
        let (total_len, bundle_len) = match version {
            1 => (None, cursor.u32()?.into()),
            2 => (Some(cursor.u32()?.into()), cursor.u32()?.into()),
            3 => (Some(cursor.u64()?), cursor.u64()?),
            _ => {
                return Err(Error::unsupported(format!(
                    "{WHAT} has version {version}; this release reads 1 to 3"
                )));
            }
        };
        if !matches!(method, METHOD_ZLIB | METHOD_ZSTD) {
            return Err(Error::unsupported(format!(
                "{WHAT} uses method {method}, which is neither zlib nor zstd"
            )));
        }
        let hash = cursor.array()?;
        let len = data.len() - cursor.rest().len();
        if total_len.is_some_and(|total| total < len as u64) {
            return Err(Error::damaged(format!(
                "{WHAT} claims to be shorter than its header"
            )));
        }
        Ok(Self {
            len,
            method,
            total_len,
            bundle_len,
            hash,
        })
    }
}

pub(super) fn len(data: &[u8]) -> Result<usize> {
    let header = Header::parse(data)?;
    let stream = &data[header.len..];
    match header.total_len {
        Some(total) => Ok(slice(data, 0, total, WHAT)?.len()),
        None if header.method == METHOD_ZSTD => {
            Ok(header.len + decompress::zstd_len(stream, WHAT)?)
        }
        // Only decoding finds the end of a zlib stream.
        None => Ok(header.len + decompress::zlib(stream, header.bundle_len, WHAT)?.1),
    }
}

/// Decompresses the bundle, and checks its hash.
pub(super) fn read(data: &[u8]) -> Result<Vec<u8>> {
    let header = Header::parse(data)?;
    let stream = &data[header.len..];
    let bundle = match header.method {
        METHOD_ZLIB => decompress::zlib(stream, header.bundle_len, WHAT)?.0,
        _ => decompress::zstd(stream, header.bundle_len, WHAT)?,
    };
    // Clang's zstd frames have no checksum of their own.
    // A fuzzer could not get past the hash.
    if !cfg!(fuzzing) && hash(&bundle) != header.hash {
        return Err(Error::damaged(format!("{WHAT} does not match its hash")));
    }
    Ok(bundle)
}

/// `bundle`, compressed as `old` is. Only zstd is written, and only in a version that states its length.
#[cfg(feature = "encode")]
pub(super) fn write_like(old: &[u8], bundle: &[u8]) -> Result<Option<Vec<u8>>> {
    use crate::codec::zstd;
    let header = Header::parse(old)?;
    if header.method != METHOD_ZSTD || header.total_len.is_none() {
        return Ok(None);
    }
    // The images of a bundle are far apart and much alike, so the window must span them all.
    let stream = zstd::encode(&[bundle], &[], zstd::Method::Level(zstd::STRONG))?;
    // After the magic number, the version and the method come two lengths, and then the hash.
    let (start, hash) = (&old[..MAGIC.len() + 4], hash(bundle));
    let width = (header.len - start.len() - hash.len()) / 2;
    let lengths = [header.len + stream.len(), bundle.len()].map(|len| (len as u64).to_le_bytes());
    Ok(Some(
        [
            start,
            &lengths[0][..width],
            &lengths[1][..width],
            &hash,
            &stream,
        ]
        .concat(),
    ))
}

pub(super) fn is_zlib(data: &[u8]) -> bool {
    Header::parse(data).is_ok_and(|header| header.method == METHOD_ZLIB)
}

/// The first half of the MD5.
fn hash(bundle: &[u8]) -> [u8; 8] {
    let digest = Md5::digest(bundle);
    std::array::from_fn(|index| digest[index])
}
