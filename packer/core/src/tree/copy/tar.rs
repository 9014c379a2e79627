//! Copying a tar file byte for byte, except for the members that change.

use std::io::{self, Read, Write};

use memchr::memmem;
use tar::{EntryType, Header};

use super::changes::Edit;
use super::companions::{ADDITION_MODE, Addition};
use super::compress;
use super::splice::Splice;
use crate::error::Result;
use crate::tree::archive::allowance::Allowance;
use crate::tree::archive::compression;
use crate::tree::blob::Blob;
use crate::tree::kind::{Compression, TAR_BLOCK};
use crate::tree::listing::Entry;

/// The fields of a GNU header that describe a file with holes.
const SPARSE_FIELDS: std::ops::Range<usize> = 386..495;

/// The fields of a header that have the names of the owner and the group.
const OWNER_NAMES: std::ops::Range<usize> = 265..329;

pub(super) fn write(
    old: &Blob,
    format: Option<Compression>,
    entries: &[Entry],
    splice: &Splice,
) -> Result<Blob> {
    let allowance = Allowance::for_file(old);
    Ok(match format {
        None => Blob::spool(|out| copy(&mut old.reader(), out, entries, splice))?,
        Some(format) => {
            let mut old_stream = compression::reader(old, format, &allowance)?;
            compress::like(old, format, |out| {
                copy(&mut old_stream, out, entries, splice)
            })?
        }
    })
}

fn copy(
    old: &mut dyn Read,
    out: &mut dyn Write,
    entries: &[Entry],
    splice: &Splice,
) -> io::Result<()> {
    let mut start = 0;
    for (position, entry) in entries.iter().enumerate() {
        let mut old_headers = vec![0; (entry.extent.start - start) as usize + TAR_BLOCK];
        old.read_exact(&mut old_headers)?;
        let mut headers = splice.with_new_digests(&old_headers);
        let mut content = old.take(entry.extent.end - entry.extent.start - TAR_BLOCK as u64);
        match splice.edits.get(&position) {
            None => {
                if headers != old_headers {
                    edit_header(&mut headers, |_, _| Ok(()))?;
                }
                out.write_all(&headers)?;
                io::copy(&mut content, out)?;
            }
            Some(Edit::Replace(new)) => {
                edit_header(&mut headers, |extensions, header| {
                    set_size(extensions, header, new.len())
                })?;
                out.write_all(&headers)?;
                new.write_to(out)?;
                out.write_all(
                    &[0; TAR_BLOCK][..new.len().next_multiple_of(TAR_BLOCK) - new.len()],
                )?;
            }
            Some(Edit::Remove) => {}
        }
        io::copy(&mut content, &mut io::sink())?;
        for (path, addition) in splice.additions_beside(position) {
            let neighbour = Header::from_byte_slice(&old_headers[old_headers.len() - TAR_BLOCK..]);
            out.write_all(&new_member(path, addition, neighbour)?)?;
        }
        start = entry.extent.end;
    }
    io::copy(old, out).map(drop)
}

/// The headers and the padded data of a new member, which has the owner and the time of its `neighbour`.
fn new_member(path: &[u8], addition: &Addition, neighbour: &Header) -> io::Result<Vec<u8>> {
    let (mut header, old) = (Header::new_gnu(), neighbour.as_old());
    let new = header.as_old_mut();
    (new.uid, new.gid, new.mtime) = (old.uid, old.gid, old.mtime);
    header.as_mut_bytes()[OWNER_NAMES].copy_from_slice(&neighbour.as_bytes()[OWNER_NAMES]);
    header.set_entry_type(EntryType::Regular);
    header.set_mode(ADDITION_MODE);
    header.set_size(addition.bytes.len() as u64);
    let mut builder = tar::Builder::new(Vec::new());
    let path = str::from_utf8(path).map_err(io::Error::other)?;
    builder.append_data(&mut header, path, &*addition.bytes)?;
    // Finishing the builder would add the end of an archive.
    Ok(std::mem::take(builder.get_mut()))
}

/// Calls `edit` with an entry's extended headers and with its own, and renews the checksum.
fn edit_header(
    headers: &mut [u8],
    edit: impl FnOnce(&mut [u8], &mut Header) -> io::Result<()>,
) -> io::Result<()> {
    let (extensions, own) = headers.split_at_mut(headers.len() - TAR_BLOCK);
    let mut header = Header::from_byte_slice(own).clone();
    edit(extensions, &mut header)?;
    header.set_cksum();
    own.copy_from_slice(header.as_bytes());
    Ok(())
}

fn set_size(extensions: &mut [u8], header: &mut Header, size: usize) -> io::Result<()> {
    if header.entry_type().is_gnu_sparse() {
        header.as_mut_bytes()[SPARSE_FIELDS].fill(0);
        header.set_entry_type(EntryType::Regular);
    }
    header.set_size(size as u64);
    // A pax record `LENGTH size=DIGITS` overrides the header. Leading zeros keep its length.
    for key in Vec::from_iter(memmem::find_iter(extensions, " size=")) {
        let (before, value) = extensions.split_at_mut(key + " size=".len());
        let width = value
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let mut before_length = before[..key]
            .iter()
            .rev()
            .skip_while(|byte| byte.is_ascii_digit());
        if matches!(before_length.next(), Some(b'\n' | 0)) && value.get(width) == Some(&b'\n') {
            write!(&mut value[..width], "{size:0width$}")?;
        }
    }
    Ok(())
}
