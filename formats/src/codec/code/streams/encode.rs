//! Writing the chosen steps, and the corrections that they leave, as streams.

use super::entropy::{self, Histogram};
use super::{
    BASE_SHIFT, ImmediateBase, JUMP_SIZE_BITS, LONG_RUN, OTHERS, OTHERS_REGISTERS, by_class,
    shared, token,
};
use crate::Result;
use crate::bytes::put_varint;
use crate::codec::code::Isa;
use crate::codec::code::search::{self, Effort, OpcodeSurvey};
use crate::codec::code::step::{Model, Step, symbol};
use crate::codec::code::track::{Renamings, Tracks};
use crate::codec::code::word::{
    OPCODES, OPERANDS, RARE_FIELDS, Registers, WORD_LEN, Word, WrongFields, byte,
};
use crate::codec::{difference, zstd};

/// An opcode with fewer words does not repay its lines in the directory.
const MIN_CLASS_WORDS: u32 = 16;

#[derive(Default)]
struct ClassWriter {
    opcode: u16,
    streams: [Vec<u8>; by_class::COUNT],
    /// The immediates against each [`ImmediateBase`], of which the cheapest becomes the stream.
    immediates: [Vec<u8>; ImmediateBase::ALL.len()],
}

struct StreamWriter {
    shared: [Vec<u8>; shared::COUNT],
    classes: Vec<ClassWriter>,
    class_of: Vec<u8>,
    registers: Vec<Registers>,
    /// How many bits the stream of jump bits holds.
    jump_bits: usize,
}

/// Encodes `code`, whole words, as a block whose reference block holds `reference`.
pub(crate) fn encode(code: &[u8], reference: &[u8], isa: Isa, effort: Effort) -> Result<Vec<u8>> {
    let (words, start) = search::words(reference, code);
    let mut writer = StreamWriter::new(OpcodeSurvey::new(&words[start..], isa));
    let steps = search::steps(&words, start, &writer.registers, effort);
    writer.write(&words, start, &steps);
    writer.finish(zstd::Method::LongMatches {
        weighed: effort != Effort::FAST,
    })
}

impl StreamWriter {
    /// Gives each frequent opcode a class of its own.
    fn new(opcodes: OpcodeSurvey) -> Self {
        let (counts, mut registers) = (opcodes.counts, opcodes.registers);
        let mut listed: Vec<usize> = (0..OPCODES)
            .filter(|&opcode| counts[opcode] >= MIN_CLASS_WORDS)
            .collect();
        listed.sort_by_key(|&opcode| std::cmp::Reverse(counts[opcode]));
        listed.truncate(u8::MAX.into());
        // The top three bits are an operation's form; neighbouring streams should be alike.
        listed.sort_by_key(|&opcode| (opcode % (OPCODES >> 3), opcode));

        let mut classes = vec![ClassWriter::default()];
        let mut class_of = vec![OTHERS; OPCODES];
        for opcode in listed {
            class_of[opcode] = classes.len() as u8;
            classes.push(ClassWriter {
                opcode: opcode as u16,
                ..ClassWriter::default()
            });
        }
        for opcode in (0..OPCODES).filter(|&opcode| class_of[opcode] == OTHERS) {
            registers[opcode] = OTHERS_REGISTERS;
        }
        Self {
            shared: Default::default(),
            classes,
            class_of,
            registers,
            jump_bits: 0,
        }
    }

    fn write(&mut self, words: &[[u8; WORD_LEN]], start: usize, steps: &[Step]) {
        let (mut tracks, mut renamings) = (Tracks::new(start as u32), Renamings::NEW);
        let mut last: Vec<Word> = (0..OPCODES).map(Word::of_opcode).collect();
        let mut run = 0;
        for ((here, &word), &step) in (start as u32..).zip(&words[start..]).zip(steps) {
            let word = Word::from_bytes(word);
            let previous = std::mem::replace(&mut last[word.opcode()], word);
            let registers = self.registers[word.opcode()];
            let (symbol, distance) = step.model.to_symbol(tracks.origin(here));
            let predicted =
                search::replay(&mut tracks, &mut renamings, step, words, here, registers)
                    .unwrap_or(previous);
            let exact = predicted == word;
            if exact && symbol == symbol::NEXT && !step.switch {
                run += 1;
                continue;
            }
            self.put_run(std::mem::take(&mut run));
            let flags = u8::from(step.switch) * token::SWITCH + u8::from(exact) * token::EXACT;
            self.shared[shared::TOKENS].push(symbol + flags);
            match step.model {
                Model::Literal { .. } => self.put_opcode(word.opcode()),
                Model::Jump(_) => self.put_jump(distance),
                Model::Next | Model::Aside { .. } => {}
            }
            if !exact {
                self.put_corrections(word, predicted, previous);
            }
        }
        self.put_run(run);
    }

    fn put_run(&mut self, len: usize) {
        let runs = &mut self.shared[shared::RUNS];
        runs.extend(std::iter::repeat_n(LONG_RUN, len / usize::from(LONG_RUN)));
        runs.push((len % usize::from(LONG_RUN)) as u8);
    }

    fn put_opcode(&mut self, opcode: usize) {
        let stream = &mut self.shared[shared::OPCODES];
        stream.push(self.class_of[opcode]);
        if self.class_of[opcode] == OTHERS {
            stream.extend((opcode as u16).to_le_bytes());
        }
    }

    fn put_jump(&mut self, distance: u32) {
        let count = distance.ilog2().saturating_sub(JUMP_SIZE_BITS);
        let size = (count << JUMP_SIZE_BITS) + (distance >> count);
        self.shared[shared::JUMP_SIZES].push(size as u8);
        let stream = &mut self.shared[shared::JUMP_BITS];
        for bit in 0..count {
            stream.resize(self.jump_bits / 8 + 1, 0);
            stream[self.jump_bits / 8] |= (distance >> bit & 1) as u8 * (1 << (self.jump_bits % 8));
            self.jump_bits += 1;
        }
    }

    fn put_corrections(&mut self, word: Word, predicted: Word, previous: Word) {
        let registers = self.registers[word.opcode()];
        let class = &mut self.classes[usize::from(self.class_of[word.opcode()])];
        let wrong = WrongFields::between(predicted, word, registers);
        let is_wrong = |flag: u8| wrong.common & flag != 0;

        class.streams[by_class::WRONG].push(wrong.common);
        for (index, field) in OPERANDS.into_iter().enumerate() {
            if is_wrong(1 << index) {
                let step = word.get(field).wrapping_sub(previous.get(field));
                self.shared[shared::OPERANDS + index].push(step);
            }
        }
        for (flag, stream, value) in [
            (WrongFields::STALL, by_class::STALL, word.get(byte::STALL)),
            (WrongFields::WAIT, by_class::WAIT, word.get(byte::WAIT)),
            (WrongFields::RARE, by_class::WRONG_RARE, wrong.rare),
        ] {
            if is_wrong(flag) {
                class.streams[stream].push(value);
            }
        }
        for (index, field) in RARE_FIELDS.into_iter().enumerate() {
            if wrong.rare >> index & 1 != 0 {
                class.streams[by_class::RARE + index].push(word.get(field));
            }
        }
        if is_wrong(WrongFields::IMMEDIATE) {
            for (base, stream) in ImmediateBase::ALL.into_iter().zip(&mut class.immediates) {
                let base = match base {
                    ImmediateBase::Zero => 0,
                    ImmediateBase::Predicted => predicted.immediate(registers),
                    ImmediateBase::Last => previous.immediate(registers),
                };
                let offset = word.immediate(registers).wrapping_sub(base);
                put_varint(stream, difference(offset as u64, 0));
            }
        }
    }

    /// Puts the directory before the streams, and compresses them all.
    fn finish(mut self, method: zstd::Method) -> Result<Vec<u8>> {
        let mut directory = vec![(self.classes.len() - 1) as u8];
        for class in &self.classes[1..] {
            directory.extend(class.opcode.to_le_bytes());
        }
        for (index, class) in self.classes.iter_mut().enumerate() {
            let mut base = ImmediateBase::Zero as usize;
            if index != usize::from(OTHERS) {
                base = cheapest(&class.immediates);
                directory
                    .push(self.registers[usize::from(class.opcode)].0 | (base as u8) << BASE_SHIFT);
            }
            class.streams[by_class::IMMEDIATE] = std::mem::take(&mut class.immediates[base]);
        }

        for stream in &self.shared {
            put_varint(&mut directory, stream.len() as u64);
        }
        let kind = |kind: usize| {
            self.classes
                .iter()
                .map(move |class| &class.streams[kind][..])
        };
        for stream in (0..by_class::COUNT).flat_map(kind) {
            put_varint(&mut directory, stream.len() as u64);
        }

        let whole = [&directory]
            .into_iter()
            .chain(&self.shared)
            .map(Vec::as_slice);
        let mut lens: Vec<usize> = whole.clone().map(<[u8]>::len).collect();
        lens.extend((0..by_class::COUNT).flat_map(|index| entropy::run_lens(kind(index))));
        let bytes = Vec::from_iter(whole.chain((0..by_class::COUNT).flat_map(kind))).concat();
        let mut rest = &bytes[..];
        let runs = Vec::from_iter(lens.into_iter().flat_map(|len| rest.split_off(..len)));
        let mut out = Vec::new();
        put_varint(&mut out, bytes.len() as u64);
        out.extend(zstd::encode(&runs, &[], method)?);
        Ok(out)
    }
}

/// Which of `streams` compresses best.
fn cheapest(streams: &[Vec<u8>]) -> usize {
    let cost = |&index: &usize| Histogram::of(&streams[index]).cost();
    (0..streams.len()).min_by_key(cost).unwrap_or(0)
}
