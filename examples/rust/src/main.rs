//! Runs the kernels in kernels/, which build.rs packed, on GPU 0.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use kernpack::{Device, ErrorKind, Pack};

static KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.kpk"));
const N: i32 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // cudarc panics without a driver, so open kernpack's device first.
    let context = CudaContext::new(Device::open(0)?.ordinal())?;
    let (stream, shape) = (
        context.default_stream(),
        LaunchConfig::for_num_elems(N as u32),
    );
    let pack = Pack::from_bytes(KERNELS)?;
    let ops = pack.load_cudarc("ops", &context)?;
    let count = match pack.load_cudarc("count", &context) {
        Err(error) if error.kind() == ErrorKind::NoImage => {
            println!("count: skipped");
            None
        }
        loaded => Some(loaded?),
    };

    let factors = [2_f32, 3.0].map(f32::to_ne_bytes);
    let mut constant = ops.variable("ops::factors", &stream)?;
    stream.memcpy_htod(factors.as_flattened(), &mut constant)?;
    let mut x = stream.clone_htod(&Vec::from_iter((0..N).map(|i| i as f32)))?;
    let scale = ops.kernel("ops::scale<float, 1>")?;
    // SAFETY: the kernel takes an `int` and a `float*`, and `x` holds `N` floats.
    unsafe {
        stream
            .launch_builder(&scale)
            .arg(&N)
            .arg(&mut x)
            .launch(shape)
    }?;
    assert_eq!(
        stream.clone_dtoh(&x)?,
        Vec::from_iter((0..N).map(|i| 3.0 * i as f32))
    );
    println!("ops: right, from the {}", ops.origin());

    if let Some(count) = count {
        let (kernel, mut found) = (count.kernel("count_above")?, stream.clone_htod(&[0_u32])?);
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&N).arg(&x).arg(&299_f32).arg(&mut found);
        // SAFETY: the kernel takes an `int`, a `const float*`, a `float` and an `unsigned*`. `x` holds
        // `N` floats, and `found` one number.
        unsafe { launch.launch(shape) }?;
        assert_eq!(stream.clone_dtoh(&found)?, [900]);
        println!("count: right, from the {}", count.origin());
    }
    Ok(())
}
