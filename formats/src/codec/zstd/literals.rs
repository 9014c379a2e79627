//! A block's literals: the bytes that no match gives, mostly in Huffman codes.

use super::MAX_FRAME_BLOCK_LEN;
use super::bits::{Bits, number};
use super::fse::{Alphabet, Table};

const MAX_CODE_BITS: u8 = 11;

/// So many codes can be read after one refill.
const CODES_AT_ONCE: usize = 5;

pub(super) struct Literals {
    /// For the next bits, a byte and the length of its code.
    codes: [[u8; 2]; 1 << MAX_CODE_BITS],
    has_codes: bool,
    bytes: Vec<u8>,
}

impl Literals {
    pub(super) fn new() -> Self {
        Self {
            codes: [[0; 2]; 1 << MAX_CODE_BITS],
            has_codes: false,
            bytes: Vec::new(),
        }
    }

    /// Takes the literals off the start of `block`.
    pub(super) fn read<'a, 'b: 'a>(&'a mut self, block: &mut &'b [u8]) -> Option<&'a [u8]> {
        const RAW: u8 = 0;
        const REPEATED: u8 = 1;
        const WITH_NEW_CODES: u8 = 2;

        let (kind, format) = (block.first()? & 3, usize::from(block.first()? >> 2 & 3));
        let (len, stored_len) = if kind < WITH_NEW_CODES {
            (number(block, [1, 2, 1, 3][format])? >> (3 + format % 2), 0)
        } else {
            let (lens, width) = (
                number(block, [3, 3, 4, 5][format])? >> 4,
                [10, 10, 14, 18][format],
            );
            (lens % (1 << width), lens >> width)
        };
        let len = Some(len as usize).filter(|&len| len <= MAX_FRAME_BLOCK_LEN)?;
        if kind == RAW {
            return block.split_off(..len);
        }
        self.bytes.resize(len, 0);
        if kind == REPEATED {
            self.bytes.fill(*block.split_off_first()?);
            return Some(&self.bytes);
        }
        let mut stored = block.split_off(..stored_len as usize)?;
        if kind == WITH_NEW_CODES {
            self.read_codes(&mut stored)?;
        }
        let codes = self.has_codes.then_some(&self.codes)?;
        match format {
            0 => finish_stream(codes, Bits::new(stored)?, &mut self.bytes)?,
            _ => four_streams(codes, stored, &mut self.bytes)?,
        }
        Some(&self.bytes)
    }

    /// A byte of weight `w` has 2 to the `w - 1` shares of all codes. The last has what is left.
    fn read_codes(&mut self, input: &mut &[u8]) -> Option<()> {
        let mut weights = [0; 256];
        let count = read_weights(input, &mut weights[..255])?;
        let mut shares = [0usize; 16];
        for &weight in &weights[..count] {
            shares[usize::from(weight)] += 1 << weight >> 1;
        }
        let total: usize = shares.iter().sum();
        let bits = Some(total.checked_ilog2()? as u8 + 1).filter(|&bits| bits <= MAX_CODE_BITS)?;
        let left = Some((1usize << bits) - total).filter(|left| left.is_power_of_two())?;
        weights[count] = left.ilog2() as u8 + 1;
        shares[usize::from(weights[count])] += left;

        let (mut starts, scale) = ([0; 16], MAX_CODE_BITS - bits);
        for weight in 1..starts.len() {
            starts[weight] = starts[weight - 1] + (shares[weight - 1] << scale);
        }
        for (byte, &weight) in weights.iter().enumerate().filter(|entry| *entry.1 != 0) {
            let (start, len) = (&mut starts[usize::from(weight)], 1 << (weight - 1 + scale));
            self.codes[*start..][..len].fill([byte as u8, bits + 1 - weight]);
            *start += len;
        }
        self.has_codes = true;
        Some(())
    }
}

/// Returns how many weights there are.
fn read_weights(input: &mut &[u8], weights: &mut [u8]) -> Option<usize> {
    const WEIGHTS: Alphabet = Alphabet {
        first: 0,
        extra_bits: &[0; MAX_CODE_BITS as usize + 1],
        max_log: 6,
    };
    let header = usize::from(*input.split_off_first()?);
    if let Some(count @ 1..) = header.checked_sub(127) {
        let nibbles = input.split_off(..count.div_ceil(2))?;
        for (index, weight) in weights[..count].iter_mut().enumerate() {
            *weight = nibbles[index / 2] >> (4 - index % 2 * 4) & 15;
        }
        return Some(count);
    }
    let (mut stored, mut table) = (input.split_off(..header)?, Table::new());
    table.read(&mut stored, &WEIGHTS)?;
    let mut bits = Bits::new(stored)?;
    bits.refill();
    // Two states take turns until the bits run out.
    let mut states = (table.first(&mut bits)?, table.first(&mut bits)?);
    let mut count = 0;
    loop {
        *weights.get_mut(count)? = states.0.base as u8;
        count += 1;
        if bits.left < 0 {
            return Some(count);
        }
        bits.refill();
        states = (states.1, table.after(states.0, &mut bits));
    }
}

type Codes = [[u8; 2]; 1 << MAX_CODE_BITS];

#[inline(always)]
fn next(codes: &Codes, bits: &mut Bits<'_>) -> u8 {
    let [byte, len] = codes[bits.peek(MAX_CODE_BITS)];
    bits.skip(len);
    byte
}

#[inline(never)]
fn finish_stream(codes: &Codes, mut bits: Bits<'_>, out: &mut [u8]) -> Option<()> {
    for byte in out {
        bits.refill();
        *byte = next(codes, &mut bits);
    }
    (bits.left == 0).then_some(())
}

/// Decodes the streams side by side, since each code has to wait for the one before it.
fn four_streams(codes: &Codes, mut stored: &[u8], mut out: &mut [u8]) -> Option<()> {
    let (mut lens, quarter) = (stored.split_off(..6)?, out.len().div_ceil(4));
    let mut stream = || {
        Some((
            Bits::new(stored.split_off(..number(&mut lens, 2)? as usize)?)?,
            out.split_off_mut(..quarter)?,
        ))
    };
    let mut streams = [stream()?, stream()?, stream()?, (Bits::new(stored)?, out)];
    let together = streams[3].1.len() / CODES_AT_ONCE * CODES_AT_ONCE;
    for at in (0..together).step_by(CODES_AT_ONCE) {
        for (bits, out) in &mut streams {
            bits.refill();
            for byte in &mut out[at..at + CODES_AT_ONCE] {
                *byte = next(codes, bits);
            }
        }
    }
    for (bits, out) in streams {
        finish_stream(codes, bits, &mut out[together..])?;
    }
    Some(())
}
