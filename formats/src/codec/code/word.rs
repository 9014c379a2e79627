//! The word: one instruction of any architecture, in the one layout that the matcher knows.

use crate::codec::vector::Vector;

/// The bytes of a word.
pub(crate) const WORD_LEN: usize = 16;

/// How many opcodes there are.
pub(crate) const OPCODES: usize = 1 << 12;

/// Where a word's fields are, in bytes.
pub(crate) mod byte {
    /// The guard predicate, above the top four bits of the opcode.
    pub(crate) const GUARD: usize = 1;
    pub(crate) const DESTINATION: usize = 2;
    pub(crate) const A: usize = 3;
    /// A register, or the low byte of the immediate.
    pub(crate) const B: usize = 4;
    /// The first of the immediate's three upper bytes.
    pub(crate) const IMMEDIATE: usize = 5;
    pub(crate) const C: usize = 8;
    /// The first of four bytes of modifiers.
    pub(crate) const MODIFIERS: usize = 9;
    /// Stall count, yield and operand reuse.
    pub(crate) const STALL: usize = 13;
    /// The barriers that the instruction sets.
    pub(crate) const BARRIERS: usize = 14;
    /// The barriers that the instruction waits for.
    pub(crate) const WAIT: usize = 15;
}

/// The fields that may hold a register, in the order of their bits in [`Registers`] and [`WrongFields`].
pub(crate) const OPERANDS: [usize; 4] = [byte::DESTINATION, byte::A, byte::B, byte::C];

/// The fields that are seldom wrong, in the order of their bits in [`WrongFields::rare`].
pub(crate) const RARE_FIELDS: [usize; 6] = [
    byte::GUARD,
    byte::MODIFIERS,
    byte::MODIFIERS + 1,
    byte::MODIFIERS + 2,
    byte::MODIFIERS + 3,
    byte::BARRIERS,
];

/// An instruction, as its low and high halves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Word(pub(crate) [u64; 2]);

impl Word {
    /// What stands for an opcode's last word until a block has one: all other bits are 0.
    #[inline(always)]
    pub(crate) fn of_opcode(opcode: usize) -> Self {
        Self([opcode as u64, 0])
    }

    #[inline(always)]
    pub(crate) fn from_bytes(bytes: [u8; WORD_LEN]) -> Self {
        Self::from_bits(u128::from_le_bytes(bytes))
    }

    #[inline(always)]
    pub(crate) fn to_bytes(self) -> [u8; WORD_LEN] {
        self.bits().to_le_bytes()
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64])
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> u128 {
        u128::from(self.0[0]) | u128::from(self.0[1]) << 64
    }

    #[inline(always)]
    pub(crate) fn opcode(self) -> usize {
        self.0[0] as usize % OPCODES
    }

    /// The opcode of a word in memory, of which this reads only two bytes.
    #[inline(always)]
    pub(crate) fn opcode_of(bytes: &[u8; WORD_LEN]) -> usize {
        u64::from_le_bytes(bytes.as_chunks().0[0]) as usize % OPCODES
    }

    #[inline(always)]
    pub(crate) fn get(self, byte: usize) -> u8 {
        (self.0[byte / 8] >> (byte % 8 * 8)) as u8
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, byte: usize, value: u8) {
        self.0[byte / 8] ^= u64::from(self.get(byte) ^ value) << (byte % 8 * 8);
    }

    /// The immediate, which is bytes 5 to 7 if B is a register, and else bytes 4 to 7, sign-extended.
    #[inline(always)]
    pub(crate) fn immediate(self, registers: Registers) -> i32 {
        (self.0[0] as i64 >> registers.immediate_shift()) as i32
    }
}

impl From<Word> for Vector {
    #[inline(always)]
    fn from(word: Word) -> Self {
        Self::new(word.to_bytes())
    }
}

impl From<Vector> for Word {
    #[inline(always)]
    fn from(vector: Vector) -> Self {
        Self::from_bytes(vector.bytes())
    }
}

/// Which [`OPERANDS`] of an opcode are registers, and so get renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Registers(pub(crate) u8);

impl Registers {
    pub(crate) const DESTINATION: u8 = 1 << 0;
    pub(crate) const A: u8 = 1 << 1;
    pub(crate) const B: u8 = 1 << 2;
    pub(crate) const C: u8 = 1 << 3;
    pub(crate) const ALL: u8 = Self::DESTINATION | Self::A | Self::B | Self::C;

    /// A word with ones in the register fields.
    #[inline(always)]
    pub(crate) fn mask(self) -> Word {
        static MASKS: [Word; 16] = masks(&OPERANDS);
        MASKS[usize::from(self.0 & Self::ALL)]
    }

    /// The lowest bit of the immediate.
    #[inline(always)]
    pub(crate) fn immediate_shift(self) -> usize {
        8 * if self.0 & Self::B != 0 {
            byte::IMMEDIATE
        } else {
            byte::B
        }
    }
}

/// In a list for [`masks`], stands for a bit that selects no byte.
const NO_BYTE: usize = usize::MAX;

/// A table of masks, indexed by a set of bits. Bit `n` of the index selects the byte `bytes[n]`.
const fn masks<const SETS: usize>(bytes: &[usize]) -> [Word; SETS] {
    let mut masks = [Word([0; 2]); SETS];
    let mut set = 1;
    while set < SETS {
        masks[set] = masks[set & (set - 1)];
        let byte = bytes[set.trailing_zeros() as usize];
        if byte != NO_BYTE {
            masks[set].0[byte / 8] |= 0xff << (byte % 8 * 8);
        }
        set += 1;
    }
    masks
}

/// The fields in which a prediction is wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WrongFields {
    /// A bit for each of the [`OPERANDS`], then the constants below.
    pub(crate) common: u8,
    /// A bit for each of the [`RARE_FIELDS`].
    pub(crate) rare: u8,
}

impl WrongFields {
    pub(crate) const IMMEDIATE: u8 = 1 << 4;
    pub(crate) const STALL: u8 = 1 << 5;
    pub(crate) const WAIT: u8 = 1 << 6;
    /// Some bit of [`rare`](Self::rare) is set.
    pub(crate) const RARE: u8 = 1 << 7;

    /// A word with ones in the single bytes that `common` names.
    #[inline(always)]
    pub(crate) fn common_mask(common: u8) -> Word {
        use byte::{A, B, C, DESTINATION, STALL, WAIT};
        static MASKS: [Word; 128] = masks(&[DESTINATION, A, B, C, NO_BYTE, STALL, WAIT]);
        MASKS[usize::from(common) % MASKS.len()]
    }

    /// A word with ones in the bytes that `rare` names.
    #[inline(always)]
    pub(crate) fn rare_mask(rare: u8) -> Word {
        static MASKS: [Word; 64] = masks(&RARE_FIELDS);
        MASKS[usize::from(rare) % MASKS.len()]
    }

    /// Compares two words of one opcode.
    #[inline(always)]
    pub(crate) fn between(predicted: Word, actual: Word, registers: Registers) -> Self {
        let right = Vector::from(predicted).equals(actual.into());
        Self::of_bytes(!right.top_bits(), registers)
    }

    /// The fields to which some bytes of a word belong, given a bit for each byte.
    #[inline(always)]
    pub(crate) fn of_bytes(bytes: u16, registers: Registers) -> Self {
        static LOW: [[[u8; 2]; 256]; 2] = [fields_of_half(0, false), fields_of_half(0, true)];
        static HIGH: [[u8; 2]; 256] = fields_of_half(8, false);
        let [low, high] = bytes.to_le_bytes().map(usize::from);
        let low = LOW[usize::from(registers.0 & Registers::B != 0)][low];
        Self {
            common: low[0] | HIGH[high][0],
            rare: low[1] | HIGH[high][1],
        }
    }
}

/// For each set of the eight bytes from `first` on, [`WrongFields::common`] and [`WrongFields::rare`].
const fn fields_of_half(first: usize, b_is_register: bool) -> [[u8; 2]; 256] {
    let (mut table, mut set) = ([[0; 2]; 256], 1usize);
    while set < table.len() {
        let [common, rare] = match first + set.trailing_zeros() as usize {
            byte::DESTINATION => [Registers::DESTINATION, 0],
            byte::A => [Registers::A, 0],
            byte::B if b_is_register => [Registers::B, 0],
            byte::B..byte::C => [WrongFields::IMMEDIATE, 0],
            byte::C => [Registers::C, 0],
            byte::STALL => [WrongFields::STALL, 0],
            byte::WAIT => [WrongFields::WAIT, 0],
            byte::GUARD => [WrongFields::RARE, 1],
            byte @ byte::MODIFIERS..byte::STALL => {
                [WrongFields::RARE, 2 << (byte - byte::MODIFIERS)]
            }
            byte::BARRIERS => [WrongFields::RARE, 1 << 5],
            _ => [0, 0],
        };
        let others = table[set & (set - 1)];
        table[set] = [others[0] | common, others[1] | rare];
        set += 1;
    }
    table
}

/// The words that may serve as models: those of the reference block, then the block's own.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub(crate) reference: &'a [[u8; WORD_LEN]],
    pub(crate) own: &'a [[u8; WORD_LEN]],
}

impl<'a> History<'a> {
    #[inline(always)]
    pub(crate) fn bytes(&self, position: u32) -> Option<&'a [u8; WORD_LEN]> {
        let position = position as usize;
        let (words, index) = std::hint::select_unpredictable(
            position < self.reference.len(),
            (self.reference, position),
            (self.own, position.wrapping_sub(self.reference.len())),
        );
        words.get(index)
    }

    #[inline(always)]
    pub(crate) fn get(&self, position: u32) -> Option<Word> {
        self.bytes(position).copied().map(Word::from_bytes)
    }
}
