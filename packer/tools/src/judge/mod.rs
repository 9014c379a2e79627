//! Answers about libraries: what they hold, what they run on, how they differ, and what they can lose.
//!
//! These functions open no file and read no environment. What one GPU gets from one library comes
//! from [`kernpack_core::coverage`].

pub mod breakdown;
pub mod check;
pub mod diff;
pub mod keep;
pub mod label;
pub mod list;
pub mod lowest_driver;
pub mod only;
pub mod report;
pub mod requirements;
pub mod savings;
pub mod select;
pub mod sizes;
pub mod source;
