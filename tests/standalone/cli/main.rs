//! The `kernpack` command, run as a user runs it. These tests need no GPU and no download.

mod archives;
mod bad_input;
mod bare;
mod baseline;
mod check;
mod crafted;
mod diff;
mod export;
mod extract;
#[cfg(target_os = "linux")]
mod faithful;
mod formats;
mod gate;
mod json;
#[cfg(target_os = "linux")]
mod links;
mod machine;
#[cfg(target_os = "linux")]
mod manifest;
mod output;
mod pack;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod packed;
mod prune;
#[cfg(target_os = "linux")]
mod records;
mod report;
mod select;
mod slim;
mod source_files;
#[cfg(target_os = "linux")]
mod sources;
mod tile;
mod usage;
mod vendors;
