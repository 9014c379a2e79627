//! The vector operations in plain Rust.

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Vector([u8; 16]);

/// Calls `work`. Only x86-64 has instructions that are worth choosing at run time.
#[inline(always)]
pub(crate) fn on_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl Vector {
    #[inline(always)]
    pub(crate) const fn new(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> [u8; 16] {
        self.0
    }

    #[inline(always)]
    fn zip(self, other: Self, operation: impl Fn(u8, u8) -> u8) -> Self {
        Self(std::array::from_fn(|index| {
            operation(self.0[index], other.0[index])
        }))
    }

    #[inline(always)]
    pub(crate) fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    #[inline(always)]
    pub(crate) fn or(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }

    /// Clears the bits that are set in `mask`.
    #[inline(always)]
    pub(crate) fn without(self, mask: Self) -> Self {
        self.zip(mask, |a, mask| a & !mask)
    }

    /// 255 in each byte that is the same in both vectors, and 0 in the others.
    #[inline(always)]
    pub(crate) fn equals(self, other: Self) -> Self {
        self.zip(other, |a, b| u8::from(a == b).wrapping_neg())
    }

    /// Adds byte to byte, modulo 256.
    #[inline(always)]
    pub(crate) fn add_bytes(self, other: Self) -> Self {
        self.zip(other, u8::wrapping_add)
    }

    /// Adds the two halves as little-endian numbers, modulo 2^64.
    #[inline(always)]
    pub(crate) fn add_halves(self, other: Self) -> Self {
        let [a, b] = [self.0, other.0].map(u128::from_le_bytes);
        let half = |shift: u32| u128::from(((a >> shift) as u64).wrapping_add((b >> shift) as u64));
        Self((half(0) | half(64) << 64).to_le_bytes())
    }

    /// Bit `n` is the top bit of byte `n`.
    #[inline(always)]
    pub(crate) fn top_bits(self) -> u16 {
        /// Multiplying by this gathers the top bit of each of eight bytes in the top byte.
        const GATHER: u64 = 0x0002_0408_1020_4081;
        let bits = u128::from_le_bytes(self.0) & u128::from_ne_bytes([0x80; 16]);
        let half = |shift: u32| (((bits >> shift) as u64).wrapping_mul(GATHER) >> 56) as u16;
        half(0) | half(64) << 8
    }

    /// The sum of the bytes.
    #[inline(always)]
    pub(crate) fn sum(self) -> u32 {
        self.0.into_iter().map(u32::from).sum()
    }
}
