//! Estimating what streams take as Huffman codes, which is how zstd stores nearly all of them.
//!
//! All arithmetic is on integers, so that every machine makes the same choices.

/// A number of bits, times [`ONE_BIT`].
type Bits = u64;

const ONE_BIT: Bits = 1 << 8;

/// How often each byte occurs in a stream.
#[derive(Clone)]
pub(super) struct Histogram([u32; 256]);

/// The binary logarithm of a number that is not 0, to within a hundredth of a bit.
fn logarithm(number: u32) -> Bits {
    let whole = number.ilog2();
    let fraction = ((Bits::from(number) * ONE_BIT) >> whole) - ONE_BIT;
    // Between two powers of two, a parabola is close to the logarithm.
    let bulge = fraction * (ONE_BIT - fraction) * 89 / (ONE_BIT * ONE_BIT);
    Bits::from(whole) * ONE_BIT + fraction + bulge
}

impl Histogram {
    pub(super) fn of(stream: &[u8]) -> Self {
        let mut counts = [0; 256];
        for &byte in stream {
            counts[usize::from(byte)] += 1;
        }
        Self(counts)
    }

    fn merged(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|byte| self.0[byte] + other.0[byte]))
    }

    /// The length of the stream in a zstd block of its own.
    pub(super) fn cost(&self) -> Bits {
        /// What the table of a Huffman code takes for each value that occurs.
        const PER_VALUE: Bits = 5 * ONE_BIT;
        /// The headers of a block, and an allowance for the time that its table takes to decode.
        const PER_BLOCK: Bits = 30 * 8 * ONE_BIT;
        let total: u32 = self.0.iter().sum();
        if total == 0 {
            return 0;
        }
        let all = logarithm(total);
        let counts = self.0.iter().filter(|&&count| count != 0);
        let coded: Bits = counts
            .map(|&count| Bits::from(count) * (all - logarithm(count)).max(ONE_BIT) + PER_VALUE)
            .sum();
        coded.min(Bits::from(total) * 8 * ONE_BIT) + PER_BLOCK
    }
}

/// Joins neighbouring streams wherever one Huffman code for both costs less than one for each.
/// Returns the lengths of the runs that are left.
pub(super) fn run_lens<'a>(streams: impl Iterator<Item = &'a [u8]>) -> Vec<usize> {
    struct Run {
        histogram: Histogram,
        len: usize,
        cost: Bits,
        /// What joining it to the next run saves.
        saving: i64,
    }
    let saving = |runs: &[Run], index: usize| match &runs[index..] {
        [a, b, ..] => (a.cost + b.cost) as i64 - a.histogram.merged(&b.histogram).cost() as i64,
        _ => 0,
    };
    let mut runs = Vec::new();
    for stream in streams.filter(|stream| !stream.is_empty()) {
        let histogram = Histogram::of(stream);
        runs.push(Run {
            len: stream.len(),
            cost: histogram.cost(),
            histogram,
            saving: 0,
        });
    }
    for index in 0..runs.len() {
        runs[index].saving = saving(&runs, index);
    }
    while let Some(best) = (0..runs.len())
        .max_by_key(|&index| runs[index].saving)
        .filter(|&best| runs[best].saving > 0)
    {
        let next = runs.remove(best + 1);
        let run = &mut runs[best];
        run.histogram = run.histogram.merged(&next.histogram);
        run.len += next.len;
        run.cost = run.cost + next.cost - run.saving as Bits;
        for index in best.saturating_sub(1)..=best {
            runs[index].saving = saving(&runs, index);
        }
    }
    runs.iter().map(|run| run.len).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_streams_with_like_bytes_share_a_run() {
        let [low, high] =
            [0, 100].map(|first| Vec::from_iter((0..1000).map(|n| first + (n % 4) as u8)));
        let streams = [&low[..], &[], &low, &high, &[100]];
        assert_eq!(run_lens(streams.into_iter()), [2000, 1001]);
    }
}
