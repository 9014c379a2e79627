//! Making the GPU code of one file smaller. This layer does not know what container the file is in.
//!
//! [`prune`] drops images, and leaves zeros in a host file. [`linked`] then takes the zeros out of a
//! shared library or program, and can move its fatbins into a pack. [`stub`] moves the fatbins of
//! object files into a pack, for `link`. A packed file needs the [`runtime`].

pub mod cudart;
pub(crate) mod cut;
pub mod linked;
mod movable;
pub mod prune;
pub mod runtime;
pub mod stub;
