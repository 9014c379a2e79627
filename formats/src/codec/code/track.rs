//! Tracks: a place in earlier code that the current code follows, and how their registers relate.
//!
//! Positions wrap around instead of overflowing. One that is outside the history is refused when
//! its word is fetched.

use std::hint::select_unpredictable;

use super::step::{Model, Origin, Step};
use super::word::{OPERANDS, WORD_LEN};
use crate::codec::vector::Vector;

/// A position, and which of the words around it have already served as a model.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TrackCursor {
    pub(crate) position: u32,
    /// Bit `HERE + n` is for `position + n`. Bit `HERE` is always clear.
    used: u64,
}

impl TrackCursor {
    /// How many words before the cursor the window starts.
    pub(crate) const HERE: u32 = 32;

    #[inline(always)]
    pub(crate) fn at(position: u32) -> Self {
        Self { position, used: 0 }
    }

    /// Bit `HERE + n` is set if the word `n` after the cursor is unused.
    #[inline(always)]
    pub(crate) fn unused(self) -> u64 {
        !self.used
    }

    /// Bit `n` is set if the word `n + 1` after the cursor is unused.
    #[inline(always)]
    pub(crate) fn unused_after(self) -> u32 {
        (!self.used >> (Self::HERE + 1)) as u32
    }

    /// Bit `n` is set if the word `n + 1` before the cursor is unused.
    #[inline(always)]
    pub(crate) fn unused_before(self) -> u32 {
        (!self.used as u32).reverse_bits()
    }

    /// Bit `n` is set if the word `n` after the cursor is unused. At least half of the bits are.
    #[inline(always)]
    pub(crate) fn unused_ahead(self) -> u64 {
        !(self.used >> Self::HERE)
    }

    /// The offset of the `by`-th unused word after or before the cursor, if it is in the window.
    #[inline(always)]
    pub(crate) fn offset_aside(self, by: i8) -> Option<i32> {
        let mut unused = select_unpredictable(by > 0, self.unused_after(), self.unused_before());
        // Most steps are short, and for those the loop does not run.
        let count = by.unsigned_abs();
        unused &= unused.wrapping_sub((count > 1).into());
        unused &= unused.wrapping_sub((count > 2).into());
        for _ in 3..count {
            unused &= unused.wrapping_sub(1);
        }
        let distance = unused.trailing_zeros() as i32 + 1;
        (unused != 0).then_some(select_unpredictable(by > 0, distance, -distance))
    }

    /// Marks the word at `offset` as used, and leaves the cursor where it is.
    #[inline(always)]
    pub(crate) fn marked(mut self, offset: i32) -> Self {
        self.used |= 1 << Self::HERE.wrapping_add_signed(offset);
        self
    }

    /// Marks the word at `offset` as used, and goes to the first unused word after it.
    #[inline(always)]
    pub(crate) fn past(self, offset: i32) -> Self {
        let (used, distance) = (self.marked(offset).used, offset.unsigned_abs());
        let used = select_unpredictable(offset < 0, used << distance, used >> distance);
        let skipped = (used >> Self::HERE).trailing_ones();
        Self {
            position: self.position.wrapping_add_signed(offset + skipped as i32),
            used: used >> skipped,
        }
    }

    /// Goes on to the next unused word. This is `past(0)`, but quicker.
    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        let skipped = (!self.used >> (Self::HERE + 1) | 1 << (Self::HERE - 1)).trailing_zeros() + 1;
        Self {
            position: self.position.wrapping_add(skipped),
            used: (self.used | 1 << Self::HERE) >> skipped,
        }
    }

    /// Where calling [`next`](Self::next) again and again leads, if that is `offset` words on.
    /// The offset is below 64.
    #[inline(always)]
    pub(crate) fn ahead(self, offset: u32) -> Self {
        let passed = u128::from(!(u64::MAX << offset)) << Self::HERE;
        Self {
            position: self.position.wrapping_add(offset),
            used: ((u128::from(self.used) | passed) >> (offset % u64::BITS)) as u64,
        }
    }

    /// A number that is the same for cursors that will take the same next few words.
    #[inline(always)]
    pub(crate) fn likeness(self) -> u64 {
        const BEHIND: u32 = 4;
        u64::from(self.position) << 32 ^ self.used >> (Self::HERE - BEHIND) & u64::from(u32::MAX)
    }
}

/// For each register of the model code, the register that the current code has in its place.
#[derive(Clone)]
pub(crate) struct Renaming([u8; 256]);

impl Renaming {
    /// The register that reads as zero, which allocation never touches.
    const RZ: u8 = 255;

    const IDENTITY: Self = {
        let mut map = [0; 256];
        let mut register = 0;
        while register < map.len() {
            map[register] = register as u8;
            register += 1;
        }
        Self(map)
    };

    /// The prediction that `model` gives, if its registers are the bytes that are set in `registers`.
    #[inline(always)]
    pub(crate) fn apply(&self, model: &[u8; WORD_LEN], registers: Vector) -> Vector {
        let mut renamed = Vector::ZERO;
        for byte in OPERANDS {
            renamed = renamed.with(byte, self.0[usize::from(model[byte])]);
        }
        Vector::new(*model).blend(renamed, registers)
    }

    /// Learns from the registers that are set in `wrong`: sources first, then the destination.
    ///
    /// To spare a branch, any other operand changes the entry of `RZ`, which is then put right.
    #[inline(always)]
    pub(crate) fn learn(&mut self, model: Vector, actual: Vector, wrong: Vector) {
        let rz = Vector::splat(Self::RZ);
        let from = rz.blend(model, wrong.without(actual.equals(rz)));
        // A 64-bit value takes an even register and the next one.
        let pair = Vector::splat(1).without(from.or(actual));
        let entries = [(from.or(pair), actual.or(pair)), (from, actual)];
        let entries = entries.map(|(from, to)| (from.bytes(), to.bytes()));
        for operand in [1, 2, 3, 0] {
            for (from, to) in &entries {
                self.0[usize::from(from[OPERANDS[operand]])] = to[OPERANDS[operand]];
            }
        }
        self.0[usize::from(Self::RZ)] = Self::RZ;
    }
}

/// Where the current track and the one before it are.
#[derive(Clone, Copy)]
pub(crate) struct Tracks {
    /// The cursor of the current track.
    pub(crate) cursor: TrackCursor,
    /// The position of the other track's cursor, minus that of the instruction that left it.
    other_lead: u32,
    /// Where a track last was in the reference block, as of the last change of track.
    anchor: u32,
    /// How many words the reference block has. The block's own words have the positions after.
    reference_len: u32,
    /// Whether the current track has the second of the [`Renamings`].
    is_swapped: bool,
}

/// The renamings of the two [`Tracks`]. They stand apart so that the tracks can stay in registers.
#[derive(Clone)]
pub(crate) struct Renamings([Renaming; 2]);

impl Renamings {
    pub(crate) const NEW: Self = Self([Renaming::IDENTITY; 2]);

    #[inline(always)]
    pub(crate) fn current(&self, tracks: &Tracks) -> &Renaming {
        &self.0[usize::from(tracks.is_swapped)]
    }

    #[inline(always)]
    pub(crate) fn current_mut(&mut self, tracks: &Tracks) -> &mut Renaming {
        &mut self.0[usize::from(tracks.is_swapped)]
    }

    #[inline(always)]
    pub(crate) fn other(&self, tracks: &Tracks) -> &Renaming {
        &self.0[usize::from(!tracks.is_swapped)]
    }
}

impl Tracks {
    pub(crate) fn new(reference_len: u32) -> Self {
        Self {
            cursor: TrackCursor::default(),
            other_lead: reference_len.wrapping_neg(),
            anchor: 0,
            reference_len,
            is_swapped: false,
        }
    }

    /// What a jump by the instruction at `here` is measured from.
    #[inline(always)]
    pub(crate) fn origin(&self, here: u32) -> Origin {
        let position = self.cursor.position;
        Origin {
            here,
            anchor: select_unpredictable(position < self.reference_len, position, self.anchor),
            reference_len: self.reference_len,
        }
    }

    /// Where the other track resumes: as far on as the current code has come since leaving it.
    #[inline(always)]
    pub(crate) fn resumed(&self, here: u32) -> TrackCursor {
        TrackCursor::at(here.wrapping_add(self.other_lead))
    }

    /// Takes the step of the instruction at `here`, and returns the position of its model.
    ///
    /// The result is `here` for a literal, whose model is on no track, and for a step aside that
    /// leaves the window.
    #[inline(always)]
    pub(crate) fn take(&mut self, step: Step, here: u32, renamings: &mut Renamings) -> u32 {
        if step.switch {
            self.leave(here, self.resumed(here));
        }
        let cursor = self.cursor;
        match step.model {
            Model::Next => {
                self.cursor = cursor.next();
                cursor.position
            }
            Model::Literal { replaces } => {
                self.cursor = select_unpredictable(replaces, cursor.next(), cursor);
                here
            }
            Model::Jump(position) => {
                self.leave(here, TrackCursor::at(position).next());
                *renamings.current_mut(self) = Renaming::IDENTITY;
                position
            }
            Model::Aside { by, once } => {
                let Some(offset) = cursor.offset_aside(by) else {
                    return here;
                };
                self.cursor =
                    select_unpredictable(once, cursor.marked(offset), cursor.past(offset));
                cursor.position.wrapping_add_signed(offset)
            }
        }
    }

    /// Makes the current track the other one, and goes on at `cursor`.
    #[inline(always)]
    fn leave(&mut self, here: u32, cursor: TrackCursor) {
        self.anchor = self.origin(here).anchor;
        self.other_lead = self.cursor.position.wrapping_sub(here);
        self.cursor = cursor;
        self.is_swapped = !self.is_swapped;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn a_run_ends_where_its_steps_would(used in any::<u64>(), more in any::<u64>(), steps in 1..32) {
            let start = TrackCursor { position: 7, used: (used | more) & !(1 << TrackCursor::HERE) };
            let (mut cursor, mut ahead) = (start, start.unused_ahead());
            for _ in 0..steps {
                prop_assert_eq!(cursor.position, start.position + ahead.trailing_zeros());
                prop_assert!(cursor.next() == cursor.past(0));
                (cursor, ahead) = (cursor.next(), ahead & (ahead - 1));
            }
            prop_assert!(cursor == start.ahead(ahead.trailing_zeros()));
        }
    }
}
