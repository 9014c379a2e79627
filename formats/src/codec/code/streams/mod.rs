//! Steps and corrections as byte streams in one zstd frame: the quick way to store them.

mod decode;
mod directory;
#[cfg(feature = "encode")]
mod encode;
#[cfg(feature = "encode")]
mod entropy;

pub(crate) use decode::Unpacked;
#[cfg(feature = "encode")]
pub(crate) use encode::encode;

use super::step::symbol;
use super::word::{OPERANDS, RARE_FIELDS, Registers};

/// The streams that a block has once.
mod shared {
    pub(super) const RUNS: usize = 0;
    pub(super) const TOKENS: usize = 1;
    pub(super) const OPCODES: usize = 2;
    pub(super) const JUMP_SIZES: usize = 3;
    pub(super) const JUMP_BITS: usize = 4;
    /// The first of four streams, one for each operand.
    pub(super) const OPERANDS: usize = 5;
    pub(super) const COUNT: usize = OPERANDS + super::OPERANDS.len();
}

/// The streams that a block has for each class. A frequent opcode is a class of its own.
mod by_class {
    pub(super) const WRONG: usize = 0;
    pub(super) const IMMEDIATE: usize = 1;
    pub(super) const STALL: usize = 2;
    pub(super) const WAIT: usize = 3;
    pub(super) const WRONG_RARE: usize = 4;
    /// The first of six streams, one for each rare field.
    pub(super) const RARE: usize = 5;
    pub(super) const COUNT: usize = RARE + super::RARE_FIELDS.len();
}

/// A token is a step's symbol plus these flags.
mod token {
    pub(super) const SWITCH: u8 = 1 << super::symbol::BITS;
    /// The prediction needs no correction.
    pub(super) const EXACT: u8 = SWITCH << 1;
}

/// A run's length is a sum of bytes. This value says that another byte follows.
const LONG_RUN: u8 = 255;

/// A jump's size byte holds the place of the distance's top bit, and this many bits below that.
/// The lower bits are in the stream of jump bits.
const JUMP_SIZE_BITS: u32 = 2;

/// The class of the opcodes that are too rare for one of their own.
const OTHERS: u8 = 0;

/// The registers of the class [`OTHERS`].
const OTHERS_REGISTERS: Registers = Registers(Registers::DESTINATION | Registers::A);

/// A class's byte of traits has its [`Registers`] in the low bits, and its [`ImmediateBase`] here.
const BASE_SHIFT: u32 = 4;

/// The streams of a block hold at most this many bytes for each word, plus the directory.
const MAX_BYTES_PER_WORD: usize = 32;
const MAX_DIRECTORY_LEN: usize = 16 << 10;

/// What a class's corrected immediates are stored as a difference from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ImmediateBase {
    Zero,
    Predicted,
    /// The immediate of the block's last word with the same opcode.
    Last,
}

impl ImmediateBase {
    const ALL: [Self; 3] = [Self::Zero, Self::Predicted, Self::Last];
}
