//! Cutting a large image's code into pieces, each of which becomes a block.
//!
//! The codec cannot match code in one piece against another piece, so similar functions must stay
//! together: cutting in the order of the file can double the size. A function goes to the same
//! piece for every target, so that each block finds its functions in its reference.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::{Range, RangeInclusive};

use super::images::Images;
use super::sample;
use super::survey::Survey;
use crate::codec::elf::part;
use crate::{Result, parallel};

/// The similarity of a function to a piece is rounded to this many grades.
const GRADES: usize = 64;

/// A large image has about this many pieces, unless that makes them too short or too long.
const USUAL_PIECES: usize = 5;

/// Ranges of an image's code in order, each with its piece.
type Cut = Vec<(usize, Range<usize>)>;

/// How one image was cut. Images with the same functions, for other targets, are cut the same way.
struct Pattern {
    /// The length of that image's code.
    len: usize,
    pieces: usize,
    /// The piece of each function, by the hash of the function's name.
    by_name: HashMap<u64, usize>,
}

/// Cuts the code of each of a group's `members` into pieces whose lengths are about in `piece_len`.
pub(super) fn cut_code(
    mut members: Vec<usize>,
    images: &Images<'_>,
    piece_len: &RangeInclusive<usize>,
) -> Result<HashMap<usize, Cut>> {
    members.sort_by_key(|&image| Reverse(images.surveys[image].lens[part::CODE]));
    let (mut cuts, mut patterns) = (HashMap::new(), Vec::<Pattern>::new());
    for image in members {
        let survey = &images.surveys[image];
        let len = survey.lens[part::CODE];
        let piece_len = (len / USUAL_PIECES).clamp(*piece_len.start(), *piece_len.end());
        let pieces = (len + piece_len / 2) / piece_len;
        let mut pattern = patterns.iter().find(|pattern| pattern.suits(survey));
        if pattern.is_none() && pieces > 1 && !survey.functions.is_empty() {
            patterns.push(Pattern::new(image, images, pieces)?);
            pattern = patterns.last();
        }
        cuts.insert(
            image,
            pattern.map_or_else(|| vec![(0, 0..len)], |pattern| pattern.apply(survey)),
        );
    }
    Ok(cuts)
}

impl Pattern {
    /// Clusters the functions of `image` into `pieces` pieces.
    fn new(image: usize, images: &Images<'_>, pieces: usize) -> Result<Self> {
        let survey = &images.surveys[image];
        let functions = &survey.functions;
        let slot = images
            .memo
            .slot("pieces", || (images.entries[image].sha256, pieces));
        let piece_of = slot.get_or_make(|| {
            let code = &images.parts(image)?.parts[part::CODE];
            let samples = parallel::map(functions, |function| {
                sample::of_code(&code[function.range.clone()])
            });
            let lens = Vec::from_iter(functions.iter().map(|function| function.range.len()));
            Ok(cluster(&samples, &lens, pieces))
        })?;
        let names = functions.iter().map(|function| function.name);
        Ok(Self {
            len: survey.lens[part::CODE],
            pieces,
            by_name: names.zip(piece_of).collect(),
        })
    }

    /// Whether the pattern names most of an image's code, and that code is enough to fill the pieces.
    fn suits(&self, survey: &Survey) -> bool {
        let known = survey
            .functions
            .iter()
            .filter(|function| self.by_name.contains_key(&function.name));
        let known: usize = known.map(|function| function.range.len()).sum();
        known > survey.lens[part::CODE] / 2 && known > self.len / 4
    }

    /// Cuts an image. A function that the pattern does not name is placed by its offset.
    fn apply(&self, survey: &Survey) -> Cut {
        let by_offset = |start: usize| {
            (start as u64 * self.pieces as u64 / survey.lens[part::CODE] as u64) as usize
        };
        let placed = survey.functions.iter().map(|function| {
            let piece = self.by_name.get(&function.name).copied();
            (
                piece.unwrap_or_else(|| by_offset(function.range.start)),
                function.range.clone(),
            )
        });
        placed.collect()
    }
}

/// Assigns each function to a piece, given each function's [`sample`] and length.
///
/// The pieces are filled one after the other, always with the function that is most similar to what
/// the piece holds so far. A piece ends near its fair share of the length, at the point where the
/// next function is least similar. The last piece takes what is left.
fn cluster(samples: &[Vec<u32>], lens: &[usize], pieces: usize) -> Vec<usize> {
    // Each hash with each function that has it, sorted by hash.
    let mut occurrences: Vec<(u32, u32)> = samples
        .iter()
        .zip(0..)
        .flat_map(|(sample, function)| sample.iter().map(move |&hash| (hash, function)))
        .collect();
    occurrences.sort_unstable();
    let grade = |function: usize, shared: usize| shared * GRADES / (samples[function].len() + 1);

    let last = pieces - 1;
    let mut piece_of = vec![last; lens.len()];
    let mut len_left: usize = lens.iter().sum();
    for piece in 0..last {
        let share = len_left / (pieces - piece);
        let (min_len, max_len) = (share - share / 5, share + share / 5);
        // For each function, how many of its hashes are also in the piece.
        let mut shared_hashes = vec![0; lens.len()];
        // Whether a hash is in the piece, at the index of the hash's first occurrence.
        let mut is_in_piece = vec![false; occurrences.len()];
        let unassigned = (0..lens.len()).filter(|&function| piece_of[function] == last);
        let mut queue: BinaryHeap<_> = unassigned.map(|function| (0, Reverse(function))).collect();
        let (mut members, mut len, mut best_end) = (Vec::new(), 0, None);

        while let Some((similarity, Reverse(function))) = queue.pop().filter(|_| len <= max_len) {
            // A function is queued again each time that its grade rises.
            if piece_of[function] != last {
                continue;
            }
            if len >= min_len {
                let end = (similarity, len.abs_diff(share), members.len());
                best_end = Some(best_end.map_or(end, |best| end.min(best)));
            }
            piece_of[function] = piece;
            members.push(function);
            len += lens[function];
            for &hash in &samples[function] {
                let first = occurrences.partition_point(|&(other, _)| other < hash);
                if std::mem::replace(&mut is_in_piece[first], true) {
                    continue;
                }
                let later = occurrences[first..].iter();
                for &(_, other) in later.take_while(|&&(other, _)| other == hash) {
                    let other = other as usize;
                    let old_grade = grade(other, shared_hashes[other]);
                    shared_hashes[other] += 1;
                    let new_grade = grade(other, shared_hashes[other]);
                    if piece_of[other] == last && new_grade != old_grade {
                        queue.push((new_grade, Reverse(other)));
                    }
                }
            }
        }
        let member_count = best_end.map_or(members.len(), |(_, _, count)| count);
        for function in members.split_off(member_count) {
            piece_of[function] = last;
        }
        let piece_len: usize = members.iter().map(|&function| lens[function]).sum();
        len_left -= piece_len;
    }
    piece_of
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_functions_share_a_piece_whatever_their_order() {
        // Three families take turns, and each function also has a hash of its own.
        let sample = |function: u32| {
            (0..20)
                .map(|hash| 100 * (function % 3) + hash)
                .chain([1000 + function])
                .collect()
        };
        let samples: Vec<Vec<u32>> = (0..30).map(sample).collect();
        let expected: Vec<usize> = (0..30).map(|function| function % 3).collect();
        assert_eq!(cluster(&samples, &[16; 30], 3), expected);
    }
}
