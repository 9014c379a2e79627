//! Gets one of cudarc's own modules from a pack, so that everything else is ordinary cudarc.
//! This needs kernpack's feature `cudarc`.
//!
//!     kernpack pack fixtures/images -o kernels.kpk
//!     cargo run --release --example cudarc kernels.kpk

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use kernpack::{Device, Pack};

fn main() -> Result<(), Box<dyn Error>> {
    let pack = Pack::open(std::env::args_os().nth(1).ok_or("usage: cudarc PACK")?)?;
    // cudarc panics without a driver, so open kernpack's device first.
    let device = Device::open(0)?;
    let context = CudaContext::new(device.ordinal())?;

    let module = pack.load_cudarc("saxpy", &context)?;
    println!("{device} loaded the {}", module.origin());

    let (stream, saxpy) = (context.default_stream(), module.kernel("saxpy")?);
    let x = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?;
    let mut y = stream.clone_htod(&[10.0f32; 4])?;
    let mut launch = stream.launch_builder(&saxpy);
    launch.arg(&4i32).arg(&2.0f32).arg(&x).arg(&mut y);
    #[expect(unsafe_code, reason = "Rust cannot check a kernel's parameters")]
    // SAFETY: the arguments are those of `saxpy(int, float, const float*, float*)`, and both
    // buffers hold the 4 floats that the first argument announces.
    unsafe { launch.launch(LaunchConfig::for_num_elems(4)) }?;

    let y = stream.clone_dtoh(&y)?;
    assert_eq!(y, [12.0, 14.0, 16.0, 18.0]);
    println!("y = {y:?}");
    Ok(())
}
