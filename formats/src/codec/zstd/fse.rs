//! The tables of finite state entropy coding.

use super::bits::{Bits, little_endian};

const MAX_STATES: usize = 1 << 9;
const MAX_SYMBOLS: usize = 64;

/// The count of a symbol that is rarer than one state in the table.
const RARE: i16 = -1;

/// What a state means, and how the next is found.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// Its value is `base` plus so many bits.
    pub(super) base: u32,
    pub(super) extra_bits: u8,
    next_bits: u8,
    next_base: u16,
}

/// What a table's symbols stand for: symbol 0 starts at `first`, and each next where the last ends.
pub(super) struct Alphabet {
    pub(super) first: u32,
    pub(super) extra_bits: &'static [u8],
    /// A table has at most 2 to this many states.
    pub(super) max_log: u8,
}

pub(super) struct Table {
    states: [State; MAX_STATES],
    /// It has 2 to this many states, or is not set up.
    log: Option<u8>,
}

impl Table {
    pub(super) fn new() -> Self {
        Self {
            states: [State::default(); MAX_STATES],
            log: None,
        }
    }

    /// Sets the table up from the description at the start of `input`.
    pub(super) fn read(&mut self, input: &mut &[u8], alphabet: &Alphabet) -> Option<()> {
        let bytes = *input;
        let peek = |at: usize| Some((little_endian(bytes.get(at / 8..)?) >> (at % 8)) as u32);
        let log = Some(peek(0)? as u8 % 16 + 5).filter(|&log| log <= alphabet.max_log)?;
        let (mut counts, mut symbols, mut at, mut left) = ([0; MAX_SYMBOLS], 0, 4, 1u32 << log);
        while left > 0 {
            // A value is from 0 to `left + 1`, and the small ones take a bit less.
            let width = (left + 1).ilog2();
            let (bits, short) = (peek(at)?, (2 << width) - 2 - left);
            let is_short = bits % (1 << width) < short;
            at += (width + u32::from(!is_short)) as usize;
            let value = match bits % (2 << width) {
                value if is_short => value % (1 << width),
                value if value >> width != 0 => value - short,
                value => value,
            };
            let count = value as i16 - 1;
            *counts.get_mut(symbols)? = count;
            symbols += 1;
            left = left.checked_sub(count.unsigned_abs().into())?;
            let mut zeros_follow = count == 0;
            while zeros_follow {
                let zeros = peek(at)? % 4;
                (at, symbols, zeros_follow) = (at + 2, symbols + zeros as usize, zeros == 3);
            }
        }
        input.split_off(..at.div_ceil(8))?;
        self.build(counts.get(..symbols)?, log, alphabet)
    }

    /// Sets the table up to give one symbol, from no bits.
    pub(super) fn repeat(&mut self, symbol: u8, alphabet: &Alphabet) -> Option<()> {
        let mut counts = [0; MAX_SYMBOLS];
        let counts = counts.get_mut(..=usize::from(symbol))?;
        counts[usize::from(symbol)] = 1;
        self.build(counts, 0, alphabet)
    }

    /// Sets the table up from `counts`, whose magnitudes add up to 2 to the `log`.
    #[inline(never)]
    pub(super) fn build(&mut self, counts: &[i16], log: u8, alphabet: &Alphabet) -> Option<()> {
        let (len, extra_bits) = (1 << log, alphabet.extra_bits.get(..counts.len())?);
        let (mut symbols, mut end) = ([0; MAX_STATES], len);
        // For each symbol, its base and the number of its next state.
        let (mut meanings, mut base) = ([(0, 0); MAX_SYMBOLS], alphabet.first);
        for (symbol, &count) in counts.iter().enumerate() {
            meanings[symbol] = (base, count.unsigned_abs());
            base = base.wrapping_add(1 << extra_bits[symbol]);
            if count == RARE {
                end -= 1;
                symbols[end] = symbol as u8;
            }
        }
        let (mut at, stride) = (0, len / 2 + len / 8 + 3);
        for (symbol, &count) in counts.iter().enumerate() {
            for _ in 0..count {
                symbols[at] = symbol as u8;
                at = (at + stride) & (len - 1);
                while at >= end {
                    at = (at + stride) & (len - 1);
                }
            }
        }
        for (state, &symbol) in self.states[..len].iter_mut().zip(&symbols) {
            let (base, number) = &mut meanings[usize::from(symbol)];
            let next_bits = log - number.ilog2() as u8;
            *state = State {
                base: *base,
                extra_bits: extra_bits[usize::from(symbol)],
                next_bits,
                next_base: (*number << next_bits) - len as u16,
            };
            *number += 1;
        }
        self.log = Some(log);
        Some(())
    }

    #[inline(always)]
    pub(super) fn first(&self, bits: &mut Bits<'_>) -> Option<State> {
        Some(self.states[bits.read(self.log?) % MAX_STATES])
    }

    #[inline(always)]
    pub(super) fn after(&self, state: State, bits: &mut Bits<'_>) -> State {
        self.states[(usize::from(state.next_base) + bits.read(state.next_bits)) % MAX_STATES]
    }
}
