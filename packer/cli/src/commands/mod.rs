//! One file for each command: its arguments, and how its result is shown.

pub(crate) mod check;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod extract;
pub(crate) mod link;
pub(crate) mod list;
pub(crate) mod manual;
pub(crate) mod pack;
pub(crate) mod report;
pub(crate) mod select;
pub(crate) mod slim;
pub(crate) mod verify;
