//! A block's sequences: each copies some literals, and then a match from earlier bytes.

use super::bits::{Bits, number};
use super::fse::{Alphabet, Table};

/// Short copies take this many bytes at once, where there is room, and later ones overwrite the excess.
const CHUNK: usize = 16;

/// One of the three numbers of a sequence.
struct Field {
    alphabet: Alphabet,
    /// The predefined table.
    counts: &'static [i16],
    log: u8,
}

#[rustfmt::skip]
const FIELDS: [Field; 3] = [
    // The literals' length.
    Field {
        alphabet: Alphabet { first: 0, max_log: 9, extra_bits: &[
            0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10,
            11, 12, 13, 14, 15, 16,
        ] },
        counts: &[
            4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1,
            1, 1, -1, -1, -1, -1,
        ],
        log: 6,
    },
    // The offset.
    Field {
        alphabet: Alphabet { first: 1, max_log: 8, extra_bits: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
            25, 26, 27, 28, 29, 30,
        ] },
        counts: &[
            1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1,
        ],
        log: 5,
    },
    // The match's length.
    Field {
        alphabet: Alphabet { first: 3, max_log: 9, extra_bits: &[
            0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
            0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
        ] },
        counts: &[
            1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
            1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
        ],
        log: 6,
    },
];

/// What a frame's blocks pass on to the next.
pub(super) struct Sequences {
    tables: [Table; 3],
    /// The last offsets, the latest first.
    offsets: [usize; 3],
}

impl Sequences {
    pub(super) fn new() -> Self {
        Self {
            tables: [Table::new(), Table::new(), Table::new()],
            offsets: [1, 4, 8],
        }
    }

    /// Carries out the sequences in `stored`, and then copies the literals that are left.
    pub(super) fn run(
        &mut self,
        mut stored: &[u8],
        mut literals: &[u8],
        out: &mut Output<'_>,
    ) -> Option<()> {
        let count = match number(&mut stored, 1)? {
            count @ ..128 => count,
            255 => number(&mut stored, 2)? + 0x7f00,
            high => (high - 128) << 8 | number(&mut stored, 1)?,
        };
        if count != 0 {
            let mut modes = *stored.split_off_first()?;
            for (table, field) in self.tables.iter_mut().zip(&FIELDS) {
                match modes >> 6 {
                    0 => table.build(field.counts, field.log, &field.alphabet)?,
                    1 => table.repeat(*stored.split_off_first()?, &field.alphabet)?,
                    2 => table.read(&mut stored, &field.alphabet)?,
                    _ => {}
                }
                modes <<= 2;
            }
            literals = self.copy(count, Bits::new(stored)?, literals, out)?;
        }
        out.claim(literals.len())?.copy_from_slice(literals);
        Some(())
    }

    #[inline(never)]
    fn copy<'a>(
        &mut self,
        mut count: u64,
        mut bits: Bits<'_>,
        mut literals: &'a [u8],
        output: &mut Output<'_>,
    ) -> Option<&'a [u8]> {
        let [of_literals, of_offset, of_match] = &self.tables;
        let (bytes, mut at, mut offsets) = (&mut *output.bytes, output.len, self.offsets);
        bits.refill();
        let mut states = [
            of_literals.first(&mut bits)?,
            of_offset.first(&mut bits)?,
            of_match.first(&mut bits)?,
        ];
        loop {
            let value = |field: usize, bits: &mut Bits<'_>| {
                states[field].base as usize + bits.read(states[field].extra_bits)
            };
            bits.refill();
            let (code, match_len) = (value(1, &mut bits), value(2, &mut bits));
            bits.refill();
            let literals_len = value(0, &mut bits);

            let [first, second, third] = offsets;
            offsets = match code + usize::from(literals_len == 0) {
                _ if code > 3 => [code - 3, first, second],
                1 => offsets,
                2 => [second, first, third],
                3 => [third, first, second],
                _ => [first.wrapping_sub(1), first, second],
            };

            let place = bytes.get_mut(at..)?;
            match (place.first_chunk_mut::<CHUNK>(), literals.first_chunk()) {
                (Some(place), Some(chunk)) if literals_len <= CHUNK => *place = *chunk,
                _ => place
                    .get_mut(..literals_len)?
                    .copy_from_slice(literals.get(..literals_len)?),
            }
            (literals, at) = (literals.get(literals_len..)?, at + literals_len);

            let offset = offsets[0];
            if match_len <= 2 * CHUNK
                && (CHUNK..=at).contains(&offset)
                && at + 2 * CHUNK <= bytes.len()
            {
                bytes.copy_within(at - offset..at - offset + CHUNK, at);
                bytes.copy_within(at - offset + CHUNK..at - offset + 2 * CHUNK, at + CHUNK);
            } else {
                copy_match(output.prefix, bytes.get_mut(..at + match_len)?, at, offset)?;
            }
            at += match_len;

            count -= 1;
            if count == 0 {
                (output.len, self.offsets) = (at, offsets);
                return (bits.left == 0).then_some(literals);
            }
            states[0] = of_literals.after(states[0], &mut bits);
            states[2] = of_match.after(states[2], &mut bits);
            states[1] = of_offset.after(states[1], &mut bits);
        }
    }
}

/// Fills `bytes` from `at` on with what lies `offset` before, in them or in `prefix`.
#[inline(never)]
fn copy_match(prefix: &[u8], bytes: &mut [u8], mut at: usize, offset: usize) -> Option<()> {
    if offset == 0 {
        return None;
    } else if offset > at {
        let source = &prefix[prefix.len().checked_sub(offset - at)?..];
        let len = source.len().min(bytes.len() - at);
        bytes[at..at + len].copy_from_slice(&source[..len]);
        at += len;
    }
    // A match that overlaps itself repeats, so each copy may be twice as long as the last.
    let start = at.saturating_sub(offset);
    while at < bytes.len() {
        let len = (at - start).min(bytes.len() - at);
        bytes.copy_within(start..start + len, at);
        at += len;
    }
    Some(())
}

/// The frame's bytes, of which the first `len` are decoded.
pub(super) struct Output<'a> {
    pub(super) prefix: &'a [u8],
    pub(super) bytes: &'a mut [u8],
    pub(super) len: usize,
}

impl Output<'_> {
    /// The next `len` bytes, for the caller to fill.
    pub(super) fn claim(&mut self, len: usize) -> Option<&mut [u8]> {
        self.len += len;
        self.bytes.get_mut(self.len - len..self.len)
    }
}
