//! Instruction matching: each instruction is predicted from an earlier one with the same opcode,
//! with its registers renamed, and only the fields that come out wrong are stored.
//!
//! [`search`] chooses a [`Step`](step::Step) for each instruction, and [`track`] says what a step
//! does. [`streams`] and [`modelled`] are the two ways to store steps and corrections.

pub(crate) mod modelled;
#[cfg(feature = "encode")]
pub(crate) mod search;
mod step;
pub(crate) mod streams;
mod track;
pub(crate) mod word;
