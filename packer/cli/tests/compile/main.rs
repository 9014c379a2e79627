//! `pack` and `check` with sources and manifests. `tests/suites/real` runs the ignored tests,
//! which fetch NVIDIA's compilers.

#![cfg(target_os = "linux")]

mod cache;
mod manifest;
mod project;
mod sources;
mod toolkits;
