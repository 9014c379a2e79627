//! Runs saxpy.cu, which build.rs packed, on GPU 0.

use cudarc::driver::result as cuda;
use kernpack::{Device, Pack};

static KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.kpk"));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::open(0)?;
    let module = Pack::from_bytes(KERNELS)?.load("saxpy", &device)?;
    let saxpy = module.kernel("saxpy")?;

    let (mut n, mut a) = (1000_u32, 2_f32);
    let mut values: Vec<f32> = (0..n).map(|i| i as f32).collect();
    // SAFETY: the arguments match the kernel's parameters, and both buffers hold `n` floats.
    unsafe {
        cuda::ctx::set_current(device.raw_context()?.cast())?;
        let mut x = cuda::malloc_sync(size_of_val(&values[..]))?;
        let mut y = cuda::malloc_sync(size_of_val(&values[..]))?;
        cuda::memcpy_htod_sync(x, &values)?;
        cuda::memcpy_htod_sync(y, &values)?;
        let (grid, block, stream) = ((n.div_ceil(256), 1, 1), (256, 1, 1), cuda::stream::null());
        let arguments = &mut [
            (&raw mut n).cast(),
            (&raw mut a).cast(),
            (&raw mut x).cast(),
            (&raw mut y).cast(),
        ];
        cuda::launch_kernel(saxpy.as_raw().cast(), grid, block, 0, stream, arguments)?;
        cuda::memcpy_dtoh_sync(&mut values, y)?;
        cuda::free_sync(x)?;
        cuda::free_sync(y)?;
    }

    let right = (0..n)
        .filter(|&i| values[i as usize] == 3.0 * i as f32)
        .count();
    println!("{}: {right} of {n} right", module.origin());
    assert_eq!(right, values.len());
    Ok(())
}
