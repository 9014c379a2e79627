//! Tests that run NVIDIA's and LLVM's tools, which `tests/fetch` downloads.
//!
//! They are ignored by default. `tests/full ignored` runs them.

#![cfg(target_os = "linux")]

mod cache;
mod linking;
mod manifest;
mod names;
mod peers;
mod released;
mod sources;
mod targets;
mod tile;
mod toolkits;
