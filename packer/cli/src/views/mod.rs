//! The results of `check` and `diff` as [pages](crate::page::Page).

pub(crate) mod check;
pub(crate) mod diff;
