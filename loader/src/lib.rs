//! Loads the best GPU code in a **pack** for the GPU at hand.
//!
//! A pack, made by `kernpack pack` or a build script, holds **modules**. Each module has **images**
//! of the same source for several **targets**. [`Pack::load`] picks the best cubin for a device or
//! has the driver compile PTX. If the driver refuses an image, it tries the next. If no image is
//! left, its error says why each one was passed over.
//!
//! ```
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
//! let pack = kernpack::Pack::open(path)?; // or Pack::from_bytes(include_bytes!("kernels.kpk"))
//! match kernpack::Device::open(0) {
//!     Ok(device) => {
//!         let module = pack.load("saxpy", &device)?;
//!         println!("{}", module.origin()); // "sm_90 cubin"
//!         let kernel = module.kernel("saxpy")?; // `as_raw` gives the CUfunction for cuLaunchKernel
//!     }
//!     Err(error) if error.is_no_gpu() => println!("using the CPU: {error}"),
//!     Err(error) => return Err(error),
//! }
//! # Ok::<(), kernpack::Error>(())
//! ```
//!
//! This crate only loads modules and finds their kernels and variables. For memory, streams and
//! launches, use a library such as cudarc, which shares the device's primary context. With the
//! feature `cudarc`, `Pack::load_cudarc` gives that library's own types. To get another library's,
//! or to load through HIP, OpenCL or OptiX, use [`Pack::load_with`].
//!
//! The crate builds without CUDA and finds the driver at run time; see [`Driver`]. It never prints or
//! panics, and every type can be used from many threads. A pack is trusted code, like a shared
//! library: its hashes catch damage, and [`Pack::open_pinned`] catches substitution.

#[cfg(feature = "cudarc")]
mod cudarc_module;
mod device;
mod driver;
mod error;
mod image;
mod load;
mod loadable;
mod module;
mod pack;
mod pack_file;
mod platform;
mod prefetch;
mod selection;
mod storage;
mod symbols;

#[cfg(feature = "cudarc")]
pub use cudarc_module::CudarcModule;
pub use device::Device;
pub use driver::Driver;
pub use error::{Error, ErrorKind, Result};
pub use image::Image;
pub use kernpack_formats::select::Jit;
pub use kernpack_formats::target::ComputeCapability;
pub use kernpack_formats::{ImageKind, Target, Version};
pub use load::{Origin, Rejection};
pub use module::{Kernel, Module, Variable};
pub use pack::Pack;
pub use platform::Platform;
pub use selection::{PassedOver, Selection};
pub use symbols::{Symbol, Symbols};
