//! The beam search for a block's steps.
//!
//! What a step costs depends on all steps before it, through the renaming. So the search carries
//! along a few **candidates**: the best ways to code the words so far, each with its own tracks.
//! For each word, every candidate makes **offers** of steps, and the best offers become the next
//! candidates.

use super::finder::Finder;
use super::offers::{Best, Candidate, Offer, Round};
use super::prices::Prices;
use super::{Effort, replay};
use crate::codec::code::step::Step;
use crate::codec::code::track::{Renamings, Tracks};
use crate::codec::code::word::{OPCODES, Registers, WORD_LEN, Word};
use crate::codec::vector::on_best_instructions;

/// After this many words the search settles on the best candidate, which bounds the memory.
const SETTLE_EVERY: usize = 1 << 13;

struct Beam {
    /// The best first.
    candidates: Vec<Candidate>,
    /// The candidates of the word before, from which the offers continue.
    parents: Vec<Candidate>,
    /// Each step that any candidate has taken, with the index of the step before it.
    trail: Vec<(Step, Option<u32>)>,
}

/// Chooses a step for each word from `start` on. `registers` has an entry for each opcode.
pub(crate) fn steps(
    words: &[[u8; WORD_LEN]],
    start: usize,
    registers: &[Registers],
    effort: Effort,
) -> Vec<Step> {
    on_best_instructions(
        #[inline(always)]
        || search(words, start, registers, effort),
    )
}

#[inline(always)]
fn search(
    words: &[[u8; WORD_LEN]],
    start: usize,
    registers: &[Registers],
    effort: Effort,
) -> Vec<Step> {
    let finder = Finder::new(words, start);
    let mut prices = Prices::new(finder.ids, effort.tariff);
    let mut last: Vec<Word> = (0..OPCODES).map(Word::of_opcode).collect();
    let mut beam = Beam {
        candidates: vec![Candidate {
            price: 0,
            tracks: Tracks::new(start as u32),
            renamings: Renamings::NEW,
            last: None,
        }],
        parents: Vec::new(),
        trail: Vec::new(),
    };
    let (mut steps, mut best) = (Vec::with_capacity(words.len() - start), Best::default());
    for (here, &word) in (start as u32..).zip(&words[start..]) {
        let (word, id) = (Word::from_bytes(word), finder.opcode_id(here));
        let previous = std::mem::replace(&mut last[word.opcode()], word);
        let registers = registers[word.opcode()];
        if !beam.go_on(words, here, registers) {
            let mut round = Round {
                words,
                finder: &finder,
                effort: &effort,
                here,
                registers: registers.mask().into(),
                quote: prices.quote(id, word, previous, registers),
                best: &mut best,
            };
            round.gather(&beam.candidates, previous);
            beam.advance(&best.offers, words, here, registers);
            // The steps are not settled yet, so the prices learn from the best offer.
            if best.offers[0].wrong != 0 {
                prices.note(id, word, previous, best.offers[0].wrong);
            }
        }
        if (here as usize + 1 - start).is_multiple_of(SETTLE_EVERY) {
            beam.settle(&mut steps);
        }
    }
    beam.settle(&mut steps);
    steps
}

impl Beam {
    /// If there is only one candidate and its next model is exact, takes that without a search.
    #[inline(always)]
    fn go_on(&mut self, words: &[[u8; WORD_LEN]], here: u32, registers: Registers) -> bool {
        let [
            Candidate {
                tracks,
                renamings,
                last,
                ..
            },
        ] = &mut self.candidates[..]
        else {
            return false;
        };
        let model = words[..here as usize].get(tracks.cursor.position as usize);
        let predicted = model.map(|model| {
            renamings
                .current(tracks)
                .apply(model, registers.mask().into())
        });
        let is_exact = predicted.is_some_and(|predicted| predicted.bytes() == words[here as usize]);
        if is_exact {
            tracks.cursor = tracks.cursor.next();
            let before = last.replace(self.trail.len() as u32);
            self.trail.push((Step::NEXT, before));
        }
        is_exact
    }

    /// Makes the offers the new candidates.
    #[inline(always)]
    fn advance(
        &mut self,
        offers: &[Offer],
        words: &[[u8; WORD_LEN]],
        here: u32,
        registers: Registers,
    ) {
        std::mem::swap(&mut self.candidates, &mut self.parents);
        self.candidates.clear();
        for (index, offer) in offers.iter().enumerate() {
            // Unlike `push` of a clone, this copies the large candidate only once.
            let parent = usize::from(offer.parent);
            self.candidates
                .extend_from_slice(&self.parents[parent..=parent]);
            let Candidate {
                price,
                tracks,
                renamings,
                last,
            } = &mut self.candidates[index];
            replay(tracks, renamings, offer.step, words, here, registers);
            *price = offer.price;
            let before = last.replace(self.trail.len() as u32);
            self.trail.push((offer.step, before));
        }
    }

    /// Appends the steps of the best candidate, and drops the other candidates.
    fn settle(&mut self, steps: &mut Vec<Step>) {
        self.candidates.truncate(1);
        let best = &mut self.candidates[0];
        let (settled, mut at) = (steps.len(), best.last.take());
        while let Some(index) = at {
            let (step, before) = self.trail[index as usize];
            steps.push(step);
            at = before;
        }
        steps[settled..].reverse();
        self.trail.clear();
        best.price = 0;
    }
}
