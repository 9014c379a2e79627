//! Taking an image apart, and measuring its parts for the layout.

use std::borrow::Cow;
use std::ops::Range;

use super::memo::{self, Record};
use crate::bytes::Cursor;
use crate::codec::code::Isa;
use crate::codec::elf::{self, Piece, Split, part};
use crate::codec::ptx;
use crate::codec::rope::Rope;
use crate::store::form::Form;
use crate::{Digest, ImageKind, Result};

/// An image with less code than this is never cut into pieces, so its functions are not listed.
const MIN_CODE_TO_LIST: usize = 512 << 10;

/// What the layout needs to know of an image.
#[derive(Clone)]
pub(super) struct Survey {
    pub(super) form: Form,
    pub(super) isa: Isa,
    pub(super) lens: [usize; part::COUNT],
    pub(super) functions: Vec<Piece>,
    pub(super) constants: Vec<(Digest, Range<usize>)>,
}

/// The form that an image of this kind gets, if it can be joined again from its parts.
pub(super) fn usual_form(kind: ImageKind) -> Form {
    match kind {
        ImageKind::PTX => Form::PTX,
        _ => Form::ELF,
    }
}

pub(super) fn take_apart(form: Form, image: Cow<'_, [u8]>) -> Option<Split> {
    let mut split = Split::default();
    split.parts[part::REST] = match form {
        Form::PLAIN => image.into_owned(),
        Form::PTX => ptx::shrink(&image),
        Form::ELF => return elf::split(&image),
        _ => return None,
    };
    Some(split)
}

/// Whether a decoder makes `image` from these parts.
fn joins(form: Form, split: &Split, image: &[u8]) -> bool {
    /// Words are up to twice as long as the code they stand for. An image whose parts grow more
    /// stays plain, which keeps it well within the decoder's limit on memory.
    const MAX_PARTS_PER_BYTE: usize = 3;
    let len: usize = split.parts.iter().map(Vec::len).sum();
    let rope = |part: usize| Rope::from_iter([&split.parts[part][..]]);
    let mut joined = vec![0; image.len()];
    let mut join = || {
        form.check_size(image.len() as u64, len as u64)?;
        let stretches = form.join(std::array::from_fn(rope), &mut joined)?;
        let words = rope(part::CODE);
        stretches
            .into_iter()
            .try_for_each(|stretch| stretch.fill(&words))
    };
    len / MAX_PARTS_PER_BYTE <= image.len() && join().is_ok() && joined == image
}

impl Survey {
    pub(super) fn plain(size: usize) -> Self {
        let mut lens = [0; part::COUNT];
        lens[part::REST] = size;
        Self {
            form: Form::PLAIN,
            isa: Isa::default(),
            lens,
            functions: Vec::new(),
            constants: Vec::new(),
        }
    }

    /// Takes the image apart, and returns the parts too. There is no result if joining them does not
    /// give the same bytes.
    pub(super) fn measure(form: Form, image: &[u8]) -> Option<(Self, Split)> {
        let mut split = take_apart(form, image.into()).filter(|split| joins(form, split, image))?;
        let lens = split.parts.each_ref().map(Vec::len);
        let constants = split.constants.iter().map(|Piece { range, .. }| {
            let bytes = &split.parts[part::CONSTANTS][range.clone()];
            (Digest::of(bytes), range.clone())
        });
        let mut survey = Self {
            form,
            isa: split.isa,
            lens,
            functions: Vec::new(),
            constants: constants.collect(),
        };
        if lens[part::CODE] > MIN_CODE_TO_LIST {
            survey.functions = std::mem::take(&mut split.functions);
        }
        Some((survey, split))
    }
}

impl Record for Survey {
    fn put(&self, out: &mut Vec<u8>) {
        (self.form.0, self.isa as u8).put(out);
        self.lens.to_vec().put(out);
        self.functions.put(out);
        self.constants.put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(Self {
            form: Form(u8::take(input)?),
            isa: *Isa::ALL
                .get(usize::take(input)?)
                .ok_or_else(memo::foreign)?,
            lens: Vec::take(input)?.try_into().map_err(|_| memo::foreign())?,
            functions: Record::take(input)?,
            constants: Record::take(input)?,
        })
    }
}

impl Record for Piece {
    fn put(&self, out: &mut Vec<u8>) {
        (self.name, self.range.clone()).put(out);
    }

    fn take(input: &mut Cursor<'_>) -> Result<Self> {
        Record::take(input).map(|(name, range)| Self { name, range })
    }
}
