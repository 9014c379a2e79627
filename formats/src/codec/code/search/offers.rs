//! The best ways to code one more word, given the candidates for the words before it.

use super::Effort;
use super::finder::{Finder, WINDOW};
use super::prices::{self, Price, Quote};
use crate::codec::code::step::{MAX_ASIDE, Model, Step};
use crate::codec::code::track::{Renaming, Renamings, TrackCursor, Tracks};
use crate::codec::code::word::{WORD_LEN, Word};
use crate::codec::vector::Vector;

/// A way to code the words so far.
#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) price: Price,
    pub(super) tracks: Tracks,
    pub(super) renamings: Renamings,
    /// Its last step in the beam's trail.
    pub(super) last: Option<u32>,
}

/// A way to code one more word.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub(super) price: Price,
    /// The price, less what the track promises for the words ahead. The lowest is best.
    rank: Price,
    /// The [likeness](TrackCursor::likeness) of the cursor after the step.
    likeness: u64,
    pub(super) step: Step,
    /// The index of the candidate that it continues.
    pub(super) parent: u8,
    /// The fields that it has to correct.
    pub(super) wrong: u8,
}

/// The word being coded, and the offers for it.
pub(super) struct Round<'a> {
    pub(super) words: &'a [[u8; WORD_LEN]],
    pub(super) finder: &'a Finder,
    pub(super) effort: &'a Effort,
    pub(super) here: u32,
    /// Ones in the word's register fields.
    pub(super) registers: Vector,
    pub(super) quote: Quote<'a>,
    pub(super) best: &'a mut Best,
}

/// The best offers so far.
#[derive(Default)]
pub(super) struct Best {
    /// The best first. No two have the same likeness.
    pub(super) offers: Vec<Offer>,
    /// To join them, an offer must have a lower rank than this.
    limit: Price,
    /// The most that the track of any of them has promised.
    promise: Price,
}

impl Round<'_> {
    /// Collects the offers for a word whose opcode last occurred in `previous`.
    #[inline(always)]
    pub(super) fn gather(&mut self, candidates: &[Candidate], previous: Word) {
        self.best.offers.clear();
        (self.best.limit, self.best.promise) = (Price::MAX, 0);
        let from = |parent: usize, price: Price, switch: bool| Offer {
            price: candidates[parent].price + price,
            rank: 0,
            likeness: 0,
            step: Step {
                switch,
                ..Step::NEXT
            },
            parent: parent as u8,
            wrong: 0,
        };
        // The likeliest steps come first, so that the limit soon rules out most of the others.
        let (mut inexact, mut is_leader_poor) = (0, false);
        for (
            index,
            Candidate {
                tracks, renamings, ..
            },
        ) in candidates.iter().enumerate()
        {
            let price = self.next(
                from(index, 0, false),
                tracks.cursor,
                renamings.current(tracks),
            );
            is_leader_poor |= index == 0 && price > self.effort.good_enough;
            inexact |= u64::from(price != 0) << index;
        }
        let (corrections, wrong) = self.quote.corrections(previous.into());
        for index in set_bits(inexact).map(|index| index as usize) {
            let Candidate {
                tracks, renamings, ..
            } = &candidates[index];
            let (cursor, resumed) = (tracks.cursor, tracks.resumed(self.here));
            self.aside(from(index, 0, false), cursor, renamings.current(tracks));
            let literal = |price| Offer {
                wrong,
                ..from(index, price + corrections, false)
            };
            let (insert, replace) = (literal(prices::INSERT), literal(prices::REPLACE));
            if self.may_pay(insert.price) {
                self.offer(insert, Model::Literal { replaces: false }, cursor);
                self.offer(replace, Model::Literal { replaces: true }, cursor.next());
            }
            let switched = from(index, self.effort.tariff.switch, true);
            if self.may_pay(switched.price) {
                self.next(switched, resumed, renamings.other(tracks));
                self.aside(switched, resumed, renamings.other(tracks));
            }
        }
        if is_leader_poor {
            // A jump forgets the renaming, so only the cheapest candidate makes any.
            let cheapest = (0..candidates.len()).min_by_key(|&index| candidates[index].price);
            let cheapest = cheapest.unwrap_or(0);
            self.jumps(from(cheapest, 0, false), &candidates[cheapest].tracks);
        }
    }

    /// Whether an offer of this price would be taken, if its track promised as much as any other.
    #[inline(always)]
    fn may_pay(&self, price: Price) -> bool {
        price - self.best.promise < self.best.limit
    }

    /// The word at `position`, if it may be this word's model.
    #[inline(always)]
    fn model(&self, position: u32) -> Option<&[u8; WORD_LEN]> {
        let (earlier, rest) = self.words.split_at(self.here as usize);
        let model = earlier.get(position as usize)?;
        (Word::opcode_of(model) == Word::opcode_of(&rest[0])).then_some(model)
    }

    /// Offers the model at the cursor, and returns the price of its corrections.
    #[inline(always)]
    fn next(&mut self, from: Offer, cursor: TrackCursor, renaming: &Renaming) -> Price {
        let Some(model) = self.model(cursor.position) else {
            return Price::MAX;
        };
        let (corrections, wrong) = self
            .quote
            .corrections(renaming.apply(model, self.registers));
        let price = from.price + corrections;
        self.offer(
            Offer {
                price,
                wrong,
                ..from
            },
            Model::Next,
            cursor.next(),
        );
        corrections
    }

    /// Offers the models around the cursor.
    #[inline(always)]
    fn aside(&mut self, from: Offer, cursor: TrackCursor, renaming: &Renaming) {
        const HERE: u32 = TrackCursor::HERE;
        let tariff = self.effort.tariff;
        if !self.may_pay(from.price + tariff.aside(1)) {
            return;
        }
        let others = cursor.unused() & !(1 << HERE);
        let window_end = cursor.position.wrapping_add(WINDOW - HERE);
        let unused_below = |bit: u32| (others & !(u64::MAX << bit)).count_ones() as i8;
        for bit in set_bits(self.finder.same_opcodes(window_end, self.here) & others) {
            let offset = bit as i32 - HERE as i32;
            let by = unused_below(bit) - unused_below(HERE) + i8::from(offset > 0);
            let price = from.price + tariff.aside(by);
            if by.abs() > MAX_ASIDE || !self.may_pay(price) {
                continue;
            }
            let Some(model) = self.model(cursor.position.wrapping_add_signed(offset)) else {
                continue;
            };
            let (corrections, wrong) = self
                .quote
                .corrections(renaming.apply(model, self.registers));
            let offer = Offer {
                price: price + corrections,
                wrong,
                ..from
            };
            if self.may_pay(offer.price) {
                self.offer(offer, Model::Aside { by, once: false }, cursor.past(offset));
                self.offer(
                    offer,
                    Model::Aside { by, once: true },
                    cursor.marked(offset),
                );
            }
        }
    }

    /// Offers jumps to similar code, and to the latest words.
    #[inline(always)]
    fn jumps(&mut self, from: Offer, tracks: &Tracks) {
        let mut similar = [self.here; _];
        for _ in 0..self.effort.depth {
            similar = self.finder.similar(similar);
            for position in similar {
                self.jump(from, tracks, position);
            }
        }
        for bit in set_bits(self.finder.same_opcodes(self.here, self.here)) {
            self.jump(from, tracks, self.here + bit - WINDOW);
        }
    }

    #[inline(always)]
    fn jump(&mut self, from: Offer, tracks: &Tracks, position: u32) {
        let (_, distance) = tracks.origin(self.here).measure(position);
        let price = from.price + self.effort.tariff.jump(distance);
        let cursor = TrackCursor::at(position).next();
        if price - self.promise(cursor) < self.best.limit
            && let Some(&model) = self.model(position)
        {
            let (corrections, wrong) = self.quote.corrections(Vector::new(model));
            let offer = Offer {
                price: price + corrections,
                wrong,
                ..from
            };
            self.offer(offer, Model::Jump(position), cursor);
        }
    }

    #[inline(always)]
    fn promise(&self, cursor: TrackCursor) -> Price {
        prices::promise(self.finder.alike_ahead(cursor.position, self.here + 1))
    }

    /// Adds an offer that leaves the track at `cursor`, if it is among the best.
    #[inline(always)]
    fn offer(&mut self, mut offer: Offer, model: Model, cursor: TrackCursor) {
        offer.rank = offer.price - self.promise(cursor);
        if offer.rank < self.best.limit {
            (offer.step.model, offer.likeness) = (model, cursor.likeness());
            self.best.insert(offer, self.effort);
        }
    }
}

impl Best {
    fn insert(&mut self, offer: Offer, effort: &Effort) {
        let offers = &mut self.offers;
        self.promise = self.promise.max(offer.price - offer.rank);
        // The new offer takes the place of one like it, or of the worst, and then moves up.
        let mut index = match offers
            .iter()
            .position(|other| other.likeness == offer.likeness)
        {
            Some(like) if offers[like].rank <= offer.rank => return,
            Some(like) => like,
            None if offers.len() == effort.width => effort.width - 1,
            None => {
                offers.push(offer);
                offers.len() - 1
            }
        };
        while index > 0 && offers[index - 1].rank > offer.rank {
            offers[index] = offers[index - 1];
            index -= 1;
        }
        offers[index] = offer;
        let limit = offers[0].rank + effort.margin;
        while offers.pop_if(|worst| worst.rank > limit).is_some() {}
        self.limit = offers
            .get(effort.width - 1)
            .map_or(limit, |worst| worst.rank);
    }
}

/// The places of the bits that are set, lowest first.
#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
