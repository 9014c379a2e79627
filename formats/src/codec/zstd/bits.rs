//! Reading numbers and bits.

/// Takes a little-endian number of `len` bytes, at most 8.
pub(super) fn number(input: &mut &[u8], len: usize) -> Option<u64> {
    Some(little_endian(input.split_off(..len)?))
}

/// The number in the first 8 of `bytes`, or in as many as there are.
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .take(8)
        .rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// A stream of bits that is read from its end. Before its start it reads as zeros.
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    /// How many bits are unread; below 0 once too many have been read.
    pub(super) left: isize,
    /// The next bits, from the top.
    window: u64,
}

impl<'a> Bits<'a> {
    /// The stream ends below the highest set bit of its last byte.
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let in_last = bytes.last()?.checked_ilog2()?;
        Some(Self {
            bytes,
            left: 8 * (bytes.len() as isize - 1) + in_last as isize,
            window: 0,
        })
    }

    /// Makes the next 57 bits ready to be read.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        let start = ((self.left + 7) >> 3).wrapping_sub(8) as usize;
        self.window = match self
            .bytes
            .get(start..start.wrapping_add(8))
            .and_then(<[u8]>::first_chunk)
        {
            Some(&bytes) => u64::from_le_bytes(bytes) << (self.left.wrapping_neg() & 7),
            None => first_bits(self.bytes, self.left),
        };
    }

    #[inline(always)]
    pub(super) fn peek(&self, count: u8) -> usize {
        (self.window >> 1).wrapping_shr(u32::from(!count)) as usize
    }

    #[inline(always)]
    pub(super) fn skip(&mut self, count: u8) {
        self.window = self.window.wrapping_shl(count.into());
        self.left -= isize::from(count);
    }

    /// The next `count` bits, at most 32.
    #[inline(always)]
    pub(super) fn read(&mut self, count: u8) -> usize {
        let bits = self.peek(count);
        self.skip(count);
        bits
    }
}

/// The window when fewer than 8 bytes are left.
#[cold]
#[inline(never)]
fn first_bits(bytes: &[u8], left: isize) -> u64 {
    if left > 0 {
        little_endian(bytes) << (64 - left)
    } else {
        0
    }
}
