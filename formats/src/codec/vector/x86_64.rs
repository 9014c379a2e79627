//! The vector operations in SSE2, which every x86-64 CPU has. The portable twin documents them.

#![allow(unsafe_code, reason = "vector instructions")]

use std::arch::x86_64 as sse2;
use std::mem::transmute;

#[derive(Clone, Copy)]
pub(crate) struct Vector(sse2::__m128i);

/// Calls `work`, compiled for AVX2 and BMI2 if this CPU has them.
///
/// Only code that is inlined into `work` gains, so the closure needs `#[inline(always)]` too.
#[inline(always)]
pub(crate) fn on_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    if has_avx2() {
        // SAFETY: the CPU has each feature that the function enables.
        unsafe { with_avx2(work) }
    } else {
        work()
    }
}

fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

/// Calls an SSE2 intrinsic that takes no pointer.
macro_rules! sse2 {
    ($intrinsic:ident($($argument:expr),*)) => {
        // SAFETY: such an intrinsic needs only that the CPU has SSE2, which is part of x86-64.
        unsafe { sse2::$intrinsic($($argument),*) }
    };
}

impl Vector {
    #[inline(always)]
    pub(crate) const fn new(bytes: [u8; 16]) -> Self {
        // SAFETY: both types are 16 bytes, for which every value is valid.
        Self(unsafe { transmute::<[u8; 16], sse2::__m128i>(bytes) })
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> [u8; 16] {
        // SAFETY: both types are 16 bytes, for which every value is valid.
        unsafe { transmute::<sse2::__m128i, [u8; 16]>(self.0) }
    }

    #[inline(always)]
    pub(crate) fn and(self, other: Self) -> Self {
        Self(sse2!(_mm_and_si128(self.0, other.0)))
    }

    #[inline(always)]
    pub(crate) fn or(self, other: Self) -> Self {
        Self(sse2!(_mm_or_si128(self.0, other.0)))
    }

    #[inline(always)]
    pub(crate) fn without(self, mask: Self) -> Self {
        Self(sse2!(_mm_andnot_si128(mask.0, self.0)))
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: Self) -> Self {
        Self(sse2!(_mm_cmpeq_epi8(self.0, other.0)))
    }

    #[inline(always)]
    pub(crate) fn add_bytes(self, other: Self) -> Self {
        Self(sse2!(_mm_add_epi8(self.0, other.0)))
    }

    #[inline(always)]
    pub(crate) fn add_halves(self, other: Self) -> Self {
        Self(sse2!(_mm_add_epi64(self.0, other.0)))
    }

    #[inline(always)]
    pub(crate) fn top_bits(self) -> u16 {
        sse2!(_mm_movemask_epi8(self.0)) as u16
    }

    #[inline(always)]
    pub(crate) fn sum(self) -> u32 {
        let halves = sse2!(_mm_sad_epu8(self.0, Self::ZERO.0));
        let high = sse2!(_mm_unpackhi_epi64(halves, halves));
        let both = sse2!(_mm_add_epi64(halves, high));
        sse2!(_mm_cvtsi128_si32(both)) as u32
    }
}
