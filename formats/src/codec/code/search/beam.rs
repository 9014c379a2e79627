//! The beam search. What a step costs depends on all steps before it, through the renaming, so the
//! best few ways to code the words so far are carried along, each with its own tracks.

use super::finder::Finder;
use super::prices::{self, Price};
use super::{Effort, replay};
use crate::codec::code::step::{MAX_ASIDE, Model, Step};
use crate::codec::code::track::{Cursor, Renaming, Tracks};
use crate::codec::code::word::{OPCODES, Registers, Word};

/// Jumps are also tried to this many words before the instruction, and around the anchor.
const NEARBY: u32 = 48;

/// After this many words the best way so far is settled on, which bounds the memory.
const SETTLE_EVERY: usize = 1 << 14;

/// A way to code the words so far.
#[derive(Clone)]
struct Way {
    price: Price,
    tracks: Tracks,
    /// Its last step in [`Search::trail`].
    last: Option<u32>,
}

/// A way to code one more word.
#[derive(Clone, Copy)]
struct Offer {
    price: Price,
    way: usize,
    step: Step,
    /// The cursor after the step.
    cursor: Cursor,
}

/// The word being coded, and the offers for it.
struct Round<'a> {
    words: &'a [Word],
    /// The opcode of each word, which is quicker to scan.
    opcodes: &'a [u16],
    here: u32,
    word: Word,
    registers: Registers,
    cheapest: Price,
    offers: &'a mut Vec<Offer>,
}

struct Search {
    finder: Finder,
    effort: Effort,
    ways: Vec<Way>,
    /// The ways of the word before, kept for their memory.
    spare: Vec<Way>,
    /// Each step of each way, with the step before it.
    trail: Vec<(Step, Option<u32>)>,
    /// The offers' ranks, above their indices.
    ranking: Vec<u64>,
    /// For each position, the last word for which a jump to it was offered.
    offered: Vec<u32>,
}

/// Chooses a step for each word from `start` on. `registers` has an entry for each opcode.
pub(crate) fn steps(
    words: &[Word],
    start: usize,
    registers: &[Registers],
    effort: Effort,
) -> Vec<Step> {
    let opcodes: Vec<u16> = words.iter().map(|word| word.opcode() as u16).collect();
    let mut last: Vec<Word> = (0..OPCODES as u64)
        .map(|opcode| Word([opcode, 0]))
        .collect();
    let mut search = Search {
        finder: Finder::new(words),
        effort,
        ways: vec![Way {
            price: 0,
            tracks: Tracks::new(start as u32),
            last: None,
        }],
        spare: Vec::new(),
        trail: Vec::new(),
        ranking: Vec::new(),
        offered: vec![0; words.len()],
    };
    let (mut steps, mut offers) = (Vec::new(), Vec::new());
    for (here, &word) in words.iter().enumerate().skip(start) {
        offers.clear();
        let mut round = Round {
            words,
            opcodes: &opcodes[..here],
            here: here as u32,
            word,
            registers: registers[word.opcode()],
            cheapest: Price::MAX - prices::MARGIN,
            offers: &mut offers,
        };
        search.gather(
            &mut round,
            std::mem::replace(&mut last[word.opcode()], word),
        );
        search.advance(&round);
        if (here + 1 - start).is_multiple_of(SETTLE_EVERY) {
            search.settle(&mut steps);
        }
    }
    search.settle(&mut steps);
    steps
}

impl Search {
    /// Collects the offers for a word whose opcode last occurred in `previous`.
    fn gather(&mut self, round: &mut Round<'_>, previous: Word) {
        let literal = prices::LITERAL + prices::corrections(previous, round.word, round.registers);
        let mut leader_is_exact = false;
        for (index, Way { price, tracks, .. }) in self.ways.iter().enumerate() {
            let cursor = tracks.current.cursor;
            let mut offer = Offer {
                price: *price,
                way: index,
                step: Step {
                    switch: false,
                    model: Model::Next,
                },
                cursor,
            };
            if round.follow(offer, &tracks.current.renaming) {
                leader_is_exact |= index == 0;
                continue;
            }
            round.offer(offer, literal, Model::Literal { replaces: false }, cursor);
            round.offer(
                offer,
                literal,
                Model::Literal { replaces: true },
                cursor.next(),
            );
            offer.price += prices::SWITCH;
            offer.step.switch = true;
            offer.cursor = tracks.resumed(round.here);
            round.follow(offer, &tracks.other.renaming);
        }
        if !leader_is_exact {
            self.gather_jumps(round);
        }
    }

    /// A jump forgets the renaming, so only the cheapest way is worth jumping from.
    fn gather_jumps(&mut self, round: &mut Round<'_>) {
        let (way, here) = (self.cheapest_way(), round.here);
        let origin = self.ways[way].tracks.origin(here);
        let mut offer = |position: u32| {
            if !round.has_opcode(position)
                || std::mem::replace(&mut self.offered[position as usize], here) == here
            {
                return;
            }
            let model = round.words[position as usize];
            // A jump pays off later, so it is not held to the margin before it is ranked.
            round.offers.push(Offer {
                price: self.ways[way].price
                    + prices::jump(origin.measure(position).1)
                    + prices::corrections(model, round.word, round.registers),
                way,
                step: Step {
                    switch: false,
                    model: Model::Jump(position),
                },
                cursor: Cursor::at(position).next(),
            });
        };
        self.finder
            .similar(here, self.effort.depth)
            .for_each(&mut offer);
        (here.saturating_sub(NEARBY)..here).for_each(&mut offer);
        let ahead = origin.reference_len.min(origin.anchor + 2 * NEARBY);
        (origin.anchor.saturating_sub(NEARBY)..ahead).for_each(&mut offer);
    }

    /// Makes the most promising offers the new ways.
    fn advance(&mut self, round: &Round<'_>) {
        /// Keeps ranks positive.
        const BIAS: Price = 1 << 16;
        self.ranking.clear();
        self.ranking
            .extend(round.offers.iter().zip(0..).map(|(offer, index)| {
                let alike = self
                    .finder
                    .alike_ahead(offer.cursor.position, round.here + 1);
                ((BIAS + offer.price - prices::PROMISE * alike as Price) as u64) << 32 | index
            }));
        let best = self.ranking.iter().min().map_or(0, |rank| rank >> 32);
        self.ranking
            .retain(|rank| rank >> 32 <= best + prices::MARGIN as u64);
        self.ranking.sort_unstable();

        std::mem::swap(&mut self.ways, &mut self.spare);
        self.ways.clear();
        for &rank in &self.ranking {
            let offer = round.offers[rank as u32 as usize];
            if self
                .ways
                .iter()
                .any(|way| way.tracks.current.cursor.is_like(offer.cursor))
            {
                continue;
            }
            let index = self.ways.len();
            self.ways
                .extend_from_slice(&self.spare[offer.way..=offer.way]);
            let way = &mut self.ways[index];
            replay(
                &mut way.tracks,
                offer.step,
                round.words,
                round.here,
                round.registers,
            );
            way.price = offer.price;
            let before = way.last.replace(self.trail.len() as u32);
            self.trail.push((offer.step, before));
            if self.ways.len() == self.effort.width {
                break;
            }
        }
    }

    fn cheapest_way(&self) -> usize {
        (0..self.ways.len())
            .min_by_key(|&way| self.ways[way].price)
            .unwrap_or(0)
    }

    /// Appends the steps of the cheapest way, and drops the other ways.
    fn settle(&mut self, steps: &mut Vec<Step>) {
        let way = self.ways.swap_remove(self.cheapest_way());
        let (settled, mut at) = (steps.len(), way.last);
        while let Some(index) = at {
            let (step, before) = self.trail[index as usize];
            steps.push(step);
            at = before;
        }
        steps[settled..].reverse();
        self.trail.clear();
        self.ways = vec![Way {
            price: 0,
            last: None,
            ..way
        }];
    }
}

impl Round<'_> {
    #[inline]
    fn has_opcode(&self, position: u32) -> bool {
        self.opcodes.get(position as usize) == Some(&(self.word.opcode() as u16))
    }

    /// Offers the models at and around the cursor of `from`. Returns whether the next one is exact,
    /// in which case nothing else is worth trying.
    #[inline]
    fn follow(&mut self, from: Offer, renaming: &Renaming) -> bool {
        let cursor = from.cursor;
        let corrections = |round: &Self, offset: i32| {
            let position = cursor.position.wrapping_add_signed(offset);
            round.has_opcode(position).then(|| {
                let predicted = renaming.apply(round.words[position as usize], round.registers);
                prices::corrections(predicted, round.word, round.registers)
            })
        };
        if let Some(price) = corrections(self, 0) {
            self.offer(from, price, Model::Next, cursor.next());
            if price == 0 {
                return true;
            }
        }
        if from.price + prices::aside(1) > self.cheapest + prices::MARGIN {
            return false;
        }
        for (sign, mut unused) in [(1, cursor.unused_after()), (-1, cursor.unused_before())] {
            for count in 1..=MAX_ASIDE {
                if unused == 0 {
                    break;
                }
                let (by, offset) = (
                    sign * count,
                    i32::from(sign) * (unused.trailing_zeros() as i32 + 1),
                );
                unused &= unused - 1;
                if let Some(price) = corrections(self, offset) {
                    let price = price + prices::aside(by);
                    self.offer(
                        from,
                        price,
                        Model::Aside { by, once: false },
                        cursor.past(offset),
                    );
                    self.offer(
                        from,
                        price,
                        Model::Aside { by, once: true },
                        cursor.marked(offset),
                    );
                }
            }
        }
        false
    }

    #[inline]
    fn offer(&mut self, from: Offer, price: Price, model: Model, cursor: Cursor) {
        let price = from.price + price;
        if price <= self.cheapest + prices::MARGIN {
            self.cheapest = self.cheapest.min(price);
            let step = Step { model, ..from.step };
            self.offers.push(Offer {
                price,
                step,
                cursor,
                ..from
            });
        }
    }
}
