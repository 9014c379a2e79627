//! Sixteen bytes in one of the CPU's vector registers, which is exactly one [word](super::code::word).
//!
//! [`portable`] defines what each operation does, in plain Rust that the compiler may vectorise.
//! x86-64 has a twin that names the instructions. Both give the same bytes.

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::{Vector, on_best_instructions};
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::{Vector, on_best_instructions};

impl Vector {
    pub(crate) const ZERO: Self = Self::new([0; 16]);
    pub(crate) const ONES: Self = Self::new([0xff; 16]);

    #[inline(always)]
    pub(crate) const fn splat(byte: u8) -> Self {
        Self::new([byte; 16])
    }

    /// `low` in the low eight bytes, and zeros above.
    #[inline(always)]
    pub(crate) fn from_low(low: u64) -> Self {
        Self::new(u128::from(low).to_le_bytes())
    }

    /// This vector with one byte replaced.
    #[inline(always)]
    pub(crate) fn with(self, index: usize, byte: u8) -> Self {
        let mut bytes = self.bytes();
        bytes[index] = byte;
        Self::new(bytes)
    }

    /// This vector, with the bits of `other` where `mask` has ones.
    #[inline(always)]
    pub(crate) fn blend(self, other: Self, mask: Self) -> Self {
        self.without(mask).or(other.and(mask))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The results of every operation of one implementation.
    macro_rules! results {
        ($vector:ty, $a:expr, $b:expr) => {{
            let (a, b) = (<$vector>::new($a), <$vector>::new($b));
            let vectors = [
                a.and(b),
                a.or(b),
                a.without(b),
                a.equals(b),
                a.add_bytes(b),
                a.add_halves(b),
            ];
            (vectors.map(<$vector>::bytes), a.top_bits(), a.sum())
        }};
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn this_cpu_computes_what_the_portable_code_does(
            [a, b] in prop::array::uniform2(prop::array::uniform16(prop_oneof![any::<u8>(), Just(255)])),
        ) {
            let expected = portable::on_best_instructions(|| results!(portable::Vector, a, b));
            prop_assert_eq!(results!(Vector, a, b), expected);
            prop_assert_eq!(on_best_instructions(|| results!(Vector, a, b)), expected);
        }
    }
}
