//! Filling in an ELF file's machine code, which is the last part to be decoded.

use std::hint::black_box;
use std::ops::Range;

use crate::codec::code::Isa;
use crate::codec::rope::Rope;
use crate::{Error, Result};

/// A stretch of a file that lacks only its machine code. Several threads can each fill one.
pub(crate) struct Stretch<'a> {
    isa: Isa,
    bytes: &'a mut [u8],
    /// The sections of code in `bytes`, each with its range in [`part::CODE`](super::part::CODE).
    sections: Vec<(Range<usize>, Range<u64>)>,
}

/// Cuts `file` into stretches of about [`Stretch::LEN`] bytes. `places` are its sections of code, in the order
/// of their words.
pub(super) fn stretches<'a>(
    mut file: &'a mut [u8],
    isa: Isa,
    places: Vec<Range<usize>>,
) -> Result<Vec<Stretch<'a>>> {
    let (mut sections, mut end) = (Vec::new(), 0u64);
    for place in places {
        let words_len = isa.words_len(place.len() as u64);
        let words_len =
            words_len.ok_or_else(|| Error::damaged("code ends within an instruction"))?;
        sections.push((place, end..end.saturating_add(words_len)));
        end = end.saturating_add(words_len);
    }
    // Compilers write the sections in order. A file in any other order stays in one stretch.
    let is_in_order = sections.is_sorted_by(|a, b| a.0.end <= b.0.start);
    let (mut stretches, mut start, mut open) = (Vec::new(), 0, Vec::new());
    for (place, words) in sections {
        open.push((place.start - start..place.end - start, words));
        if is_in_order && place.end - start >= Stretch::LEN {
            let bytes;
            (bytes, file) = file.split_at_mut(place.end - start);
            let sections = std::mem::take(&mut open);
            stretches.push(Stretch {
                isa,
                bytes,
                sections,
            });
            start = place.end;
        }
    }
    stretches.push(Stretch {
        isa,
        bytes: file,
        sections: open,
    });
    Ok(stretches)
}

impl Stretch<'_> {
    /// About how long a stretch is. This much is worth a thread, and is one huge page.
    pub(crate) const LEN: usize = 2 << 20;

    /// Has the system map the memory of the code, so that [`fill`](Self::fill) need not wait for it.
    pub(crate) fn touch(&mut self) {
        const PAGE: usize = 4096;
        for (place, _) in &self.sections {
            let pages = self.bytes[place.clone()].iter_mut().step_by(PAGE);
            pages.for_each(|byte| *byte = black_box(0));
        }
    }

    /// Writes the code, given all words of the file.
    pub(crate) fn fill(self, words: &Rope<'_>) -> Result<()> {
        for (place, range) in self.sections {
            self.isa
                .write_code(&words.get(range)?, &mut self.bytes[place]);
        }
        Ok(())
    }
}
